"""Compares firmware with the baseline, orders packages as Dell does, and chooses the newest from its catalogue."""

import re
from collections.abc import Iterable, Iterator, Sequence

from provisioning.model.baseline import Activation, FirmwareVersion, PreviousFirmware, Release
from provisioning.model.changes import Flash, UpdateOrder
from provisioning.model.findings import Finding
from provisioning.model.hardware import Firmware, FirmwareKind
from provisioning.rules.causes import finding

_ORDERS = {
    "immediate": UpdateOrder.WITHOUT_REBOOT,
    "reboot": UpdateOrder.SHARED_REBOOT,
    "ac_cycle": UpdateOrder.OWN_REBOOT,
}
_OWN_ORDERS = {FirmwareKind.BMC: UpdateOrder.BMC, FirmwareKind.CPLD: UpdateOrder.CPLD}
_BASEBOARD = re.compile(r"HGX|baseboard", re.IGNORECASE)


def judge_firmware(installed: Sequence[Firmware], baseline: Sequence[FirmwareVersion]) -> Iterator[Finding]:
    for wanted in baseline:
        if not any(map(wanted.covers, installed)):
            yield finding(
                "firmware.differs", f"no installed firmware is called {wanted.component}", part=wanted.component
            )
        for device in _differing(installed, wanted):
            evidence = f"{device.name} is at {device.version}; the profile says {wanted.version}"
            yield finding("firmware.differs", evidence, part=device.id)


def _differing(installed: Sequence[Firmware], wanted: FirmwareVersion) -> list[Firmware]:
    return [each for each in installed if wanted.covers(each) and compare(each.version or "", wanted.version) != 0]


def flashes_for(
    installed: Sequence[Firmware], baseline: Sequence[FirmwareVersion], kept: Sequence[PreviousFirmware] = ()
) -> list[Flash]:
    """`kept` serve for a version that has no package."""
    flashes = []
    for wanted in baseline:
        devices = tuple(each for each in _differing(installed, wanted) if each.updateable)
        # One package goes to every device that it fits, so a single newer one makes it a downgrade.
        may_downgrade = any(compare(each.version or "", wanted.version) != -1 for each in devices)
        activation: Activation = wanted.activation or ("immediate" if _is(devices, FirmwareKind.BMC) else "reboot")
        order = next((own for kind, own in _OWN_ORDERS.items() if _is(devices, kind)), _ORDERS[activation])
        if devices and wanted.package:
            flashes.append(Flash(wanted, devices, activation, order, may_downgrade))
        elif devices:
            ways_back = _previous_entries(devices, wanted, kept)
            flashes += (Flash(wanted, of, activation, order, may_downgrade, entry) for entry, of in ways_back.items())
    return sorted(flashes, key=lambda each: each.order)


def _previous_entries(
    devices: Sequence[Firmware], wanted: FirmwareVersion, kept: Sequence[PreviousFirmware]
) -> dict[PreviousFirmware, tuple[Firmware, ...]]:
    """None unless every device can go back. The ports of an adapter are listed apart, and share their firmware."""
    units: dict[str, list[Firmware]] = {}
    for each in devices:
        units.setdefault(each.id.partition("-")[0] if is_adapter(each) else each.id, []).append(each)
    fitting = {each.device: each for each in kept if compare(each.version, wanted.version) == 0}
    entries = [next((fitting[each.id] for each in of if each.id in fitting), None) for of in units.values()]
    found = {entry: tuple(of) for entry, of in zip(entries, units.values(), strict=True) if entry}
    return found if all(entries) else {}


def judge_overlaps(installed: Sequence[Firmware], baseline: Sequence[FirmwareVersion]) -> Iterator[Finding]:
    for device in installed:
        covering = [each for each in baseline if each.package and each.covers(device)]
        if len(covering) > 1:
            yield finding("firmware.baseline_overlaps", f"{device.id} matches {' and '.join(map(str, covering))}")


def judge_downgrade(flash: Flash) -> Finding:
    installed = ", ".join(sorted({str(each.version) for each in flash.devices}))
    evidence = f"{flash.wanted} is not known to be newer than {installed}"
    return finding("firmware.needs_downgrade", evidence, part=flash.wanted.component)


def is_of_the_bios(flash: Flash) -> bool:
    return _is(flash.devices, FirmwareKind.BIOS)


def is_adapter(device: Firmware) -> bool:
    return device.kind is FirmwareKind.ADAPTER


def _is(devices: Sequence[Firmware], kind: FirmwareKind) -> bool:
    return any(each.kind is kind for each in devices)


def compare(installed: str, wanted: str) -> int | None:
    """Negative if the installed one is older, 0 if they are the same, and None where their order cannot be told."""
    ours, theirs = (re.split(r"[._-]", each.strip().upper()) for each in (installed, wanted))
    if sorted(map(len, (ours, theirs))) == [3, 4] and all(map(_is_mellanox, (ours, theirs))):
        ours, theirs = ([*each[:2], "".join(each[2:])] for each in (ours, theirs))
    if all(part.isdecimal() for part in ours + theirs):
        width = max(len(ours), len(theirs))
        return _order(*([*map(int, each), *[0] * (width - len(each))] for each in (ours, theirs)))
    if len(ours) == len(theirs) > 1 and all(re.fullmatch("[0-9A-F]{2}", part) for part in ours + theirs):
        return _order(*([int(part, 16) for part in each] for each in (ours, theirs)))
    # Such as 4301A56 and 4301A70: the numbers tell only if the letters are the same.
    letters, numbers = (
        [re.findall(pattern, ".".join(each)) for each in (ours, theirs)] for pattern in (r"\D+|(?<!\d)(?=\d)", r"\d+")
    )
    return _order(*([*map(int, each)] for each in numbers)) if letters[0] == letters[1] else None


def _is_mellanox(parts: list[str]) -> bool:
    """One version is 28.39.10.02 to an older iDRAC and 28.39.1002 to a newer one."""
    return re.fullmatch(r"\d\d\.\d\d\.\d\d\.?\d\d", ".".join(parts)) is not None


def _order(ours: list[int], theirs: list[int]) -> int:
    return (ours > theirs) - (ours < theirs)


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
    return FirmwareVersion(
        component=label,
        version=release.version,
        ids=tuple(sorted({str(_id(each)) for each in devices})),
        package=f"{base.rstrip('/')}/{release.path.lstrip('/')}",
        checksum=release.checksum,
        activation=activation,
    )
