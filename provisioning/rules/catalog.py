"""Chooses from Dell's catalogue the newest package for each device of a server."""

import re
from collections.abc import Iterable, Sequence

from provisioning.model.baseline import Activation, FirmwareVersion, Release
from provisioning.model.hardware import Firmware
from provisioning.rules.versions import compare

_BASEBOARD = re.compile(r"HGX|baseboard", re.IGNORECASE)


def newest_releases(installed: Sequence[Firmware], releases: Iterable[Release]) -> list[tuple[Release, list[Firmware]]]:
    newest: dict[Firmware, Release] = {}
    for release in releases:
        for device in installed:
            if device.updateable and _id(device) in release.ids and _is_newer(release, newest.get(device)):
                newest[device] = release
    return [(each, [device for device in newest if newest[device] == each]) for each in dict.fromkeys(newest.values())]


def _id(device: Firmware) -> str | None:
    return device.software_id or device.pci_id


def _is_newer(release: Release, other: Release | None) -> bool:
    if other is None:
        return True
    order = compare(other.version, release.version)
    return order < 0 if order else release.date > other.date


def as_baseline(release: Release, devices: Sequence[Firmware], base: str) -> FirmwareVersion:
    name = devices[0].name or devices[0].id
    # The catalogue does not say which packages need an AC cycle. Dell's notes on the GPU baseboard's do.
    is_baseboard = _BASEBOARD.search(f"{name} {release.name}")
    activation: Activation = "ac_cycle" if is_baseboard else "reboot" if release.needs_reboot else "immediate"
    # A device's own name holds its MAC or its slot.
    label = re.sub(r" - ([0-9A-F]{2}:){5}[0-9A-F]{2}.*| in Slot .*|\.Slot\.\d+$|, .*", "", name)
    return FirmwareVersion.model_validate(
        {
            "component": label,
            "version": release.version,
            "ids": sorted({str(_id(each)) for each in devices}),
            "package": f"{base.rstrip('/')}/{release.path.lstrip('/')}",
            "checksum": release.checksum,
            "activation": activation,
        }
    )
