"""Notes which device a finding is about while its name still holds: Linux numbers its devices anew at each boot."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from provisioning.checks.base import Readings
from provisioning.checks.gpus import REPORT
from provisioning.checks.infiniband import PORTS
from provisioning.checks.smart import DRIVES
from provisioning.checks.system import HostDisk
from provisioning.model.findings import Finding
from provisioning.model.parts import Device, PartKind

MISSING = {"gpu.missing": PartKind.GPU, "drive.missing": PartKind.DRIVE, "nic.missing": PartKind.ADAPTER}
# A member that could not be opened keeps the name that it had in an earlier boot.
_WAS_OPENED = re.compile(r" (ONLINE|DEGRADED|REMOVED) |too many errors")


@dataclass(frozen=True)
class Devices:
    present: tuple[Device, ...] = ()
    gone: tuple[Device, ...] = ()
    unread: tuple[Device, ...] = ()
    """Earlier ones of a kind that could not be listed now."""

    @property
    def known(self) -> tuple[Device, ...]:
        return (*self.present, *self.unread, *self.gone)

    def to_keep(self, *, has_faults: bool) -> tuple[Device, ...]:
        return self.known if has_faults else (*self.present, *self.unread)


def devices_of(
    readings: Readings, disks: Sequence[HostDisk] | None, earlier: Sequence[Device], *, is_same_boot: bool
) -> Devices:
    listed = {PartKind.GPU: _gpus(readings), PartKind.ADAPTER: _adapters(readings)}
    listed[PartKind.DRIVE] = None if disks is None else list(_drives(readings, disks))
    present = {_identity(each): each for found in listed.values() for each in found or ()}
    taken = {name for each in present.values() for name in each.names}
    serials, gone, unread = {each.serial for each in present.values()}, [], []
    for each in earlier:
        names = tuple(name for name in each.names if is_same_boot and name not in taken)
        if now := present.get(_identity(each)):
            # A drive that hangs no longer says which controller it is.
            if names and each.kind is PartKind.DRIVE:
                present[_identity(each)] = replace(now, names=(*now.names, *names))
        elif listed[each.kind] is None:
            unread.append(replace(each, names=names))
        elif each.serial not in serials if each.serial else is_same_boot or each.is_gone:
            # The GPUs behind a lost one move up at once. The addresses behind a lost adapter can, at the next boot.
            gone.append(replace(each, names=() if each.kind is PartKind.GPU else names, is_gone=True))
    return Devices(tuple(present.values()), tuple(gone), tuple(unread))


def _identity(device: Device) -> tuple[PartKind, str | None, str | None]:
    return device.kind, device.serial, device.address


def _gpus(readings: Readings) -> list[Device] | None:
    if (report := readings[REPORT]) is None or not report.gpus:
        return None
    is_whole = not report.lost and report.attached in (None, len(report.gpus))
    return [
        Device(PartKind.GPU, gpu.serial, gpu.model, gpu.address, names=(f"GPU {index}",) if is_whole else ())
        for index, gpu in enumerate(report.gpus)
    ]


def _adapters(readings: Readings) -> list[Device] | None:
    if (ports := readings[PORTS]) is None:
        return None
    # A second port of one function has the address of the first.
    own = (each for each in ports.ports if each.address and "/" not in each.name)
    return [Device(PartKind.ADAPTER, None, each.adapter_type, each.address, names=(each.name,)) for each in own]


def _drives(readings: Readings, disks: Sequence[HostDisk]) -> Iterator[Device]:
    controllers = {each.serial: each for each in readings[DRIVES] or () if each.serial}
    for disk in (each for each in disks if each.serial):
        smart = controllers.pop(str(disk.serial), None)
        names = (_short(disk.name), *([_short(smart.device)] if smart else []))
        yield Device(PartKind.DRIVE, disk.serial, disk.model, wwn=disk.wwn, names=names)
    for each in controllers.values():
        yield Device(PartKind.DRIVE, each.serial, each.model, names=(_short(each.device),))


def _short(name: str) -> str:
    return name.removeprefix("/dev/")


def with_device(found: Finding, devices: Devices) -> Finding:
    """A name that fits several devices names none."""
    fitting = list(_fitting(found, devices))
    return replace(found, device=fitting[0]) if len(fitting) == 1 and not found.device else found


def _fitting(found: Finding, devices: Devices) -> Iterable[Device]:
    if found.part is None:
        return (each for each in devices.gone if each.kind is MISSING.get(found.cause))
    name = _short(found.part)
    if link := pool_link(found):
        if by_id := [each for each in devices.known if each.kind is PartKind.DRIVE and _is_called(each, link)]:
            return by_id
        if not any(_WAS_OPENED.search(line) for line in found.evidence):
            return ()
        name = re.sub(r"(?<=\d)p\d+$|(?<=^sd[a-z])\d+$", "", name)
    present = [each for each in devices.present if name == each.address or name in each.names]
    return present or [each for each in devices.known if name == each.address or name in each.names]


def pool_link(found: Finding) -> str | None:
    """The name under /dev/disk/by-id of a pool's member. For one that is gone, ZFS shows a number and what it was."""
    if found.cause not in ("zpool.degraded", "zpool.errors") or not found.part:
        return None
    was = (re.search(r" was (/dev/\S+)", line) for line in found.evidence if line.startswith(f"{found.part} "))
    path = next((each[1] for each in was if each), found.part)
    return re.sub(r"-part\d+$", "", path.rpartition("/")[2])


def _is_called(drive: Device, link: str) -> bool:
    has_its_wwn = bool(drive.wwn) and link.lower() in (f"{each}-{drive.wwn}".lower() for each in ("nvme", "wwn"))
    return has_its_wwn or has_serial(link, drive.serial)


def has_serial(link: str, serial: str | None) -> bool:
    """udev writes BUS-MODEL_SERIAL, and may add the namespace's number."""
    return bool(serial and re.search(rf"[-_]{re.escape('_'.join(serial.split()))}(_\d+)?$", link))
