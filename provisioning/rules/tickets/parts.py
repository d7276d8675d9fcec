"""Says where a finding's part sits, and what it is. A slot that is in doubt is left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from provisioning.model.findings import Finding
from provisioning.model.hardware import Hardware
from provisioning.model.names import spellings
from provisioning.model.parts import Part, PartKind, PartList
from provisioning.rules.health.devices import MISSING, has_serial, pool_link
from provisioning.rules.triage.diagnosis import slot_at

_KEPT_OF_A_SLOT = 2
_LISTS = {
    PartKind.GPU: "gpus",
    PartKind.DRIVE: "drives",
    PartKind.ADAPTER: "nics",
    PartKind.DIMM: "dimms",
    PartKind.PSU: "psus",
}


@dataclass(frozen=True)
class Named:
    slot: str | None = None
    model: str | None = None
    serial: str | None = None
    firmware: str | None = None
    linux_name: str | None = None
    now_holds: str | None = None
    """The serial of another part that has taken its slot."""


def _parts_in(hardware: Hardware) -> Iterator[Part]:
    firmware = {name: each for each in hardware.firmware or () for name in spellings(each.id)}

    def part(kind: PartKind, slot: str, model: str | None, serial: str | None) -> Part:
        own = firmware.get(slot)
        # An iDRAC can leave an adapter's model blank, and name it in its firmware, before the MAC.
        by_firmware = own.name.partition(" - ")[0] if own and own.name and kind is PartKind.ADAPTER else None
        return Part(kind, slot, model or by_firmware, serial, own.version if own else None)

    yield from (part(PartKind.GPU, each.slot, each.model, each.serial) for each in hardware.gpus or ())
    yield from (part(PartKind.DRIVE, each.id, each.model, each.serial) for each in hardware.drives or ())
    yield from (part(PartKind.ADAPTER, each.id, each.model, each.serial or each.mac) for each in hardware.nics or ())
    yield from (part(PartKind.DIMM, each.id, each.model, each.serial) for each in hardware.dimms or ())
    yield from (part(PartKind.PSU, each.id, each.model, each.serial) for each in hardware.psus or ())


def after_reading(before: PartList, hardware: Hardware, slots: Mapping[str, str]) -> PartList:
    """A part that is gone, or too dead to tell its serial, keeps what was read of it before."""
    latest = _latest(before.parts)
    now = [
        replace(latest[each.slot], is_gone=False) if not each.serial and each.slot in latest else each
        for each in _parts_in(hardware)
    ]
    read = {kind for kind, name in _LISTS.items() if getattr(hardware, name) and name not in hardware.unreadable}
    listed, serials, counts = set(now), {(each.kind, each.serial) for each in now}, Counter(each.slot for each in now)
    for each in (one for one in before.parts if one not in listed):
        # Its serial shows elsewhere if it was moved, or if it is one of several ports of an adapter.
        if (each.kind, each.serial) not in serials and counts[each.slot] < _KEPT_OF_A_SLOT:
            counts[each.slot] += 1
            now.append(replace(each, is_gone=each.is_gone or each.kind in read))
    return PartList(
        hardware.model or before.model,
        hardware.bios_version or before.bios_version,
        hardware.bmc_version or before.bmc_version,
        tuple(now),
        {**before.slots, **slots},
    )


def _latest(parts: Iterable[Part]) -> dict[str, Part]:
    return {each.slot: each for each in reversed(list(parts))}


def name_part(found: Finding, listed: PartList, serials: Mapping[str, str]) -> Named:
    """`serials` are by slot, for the slots that are not `listed`."""
    latest = {name: part for slot, part in _latest(listed.parts).items() for name in spellings(slot)}
    known = [(each.slot, each.serial) for each in listed.parts]
    known += [(slot, serial) for slot, serial in serials.items() if slot not in latest]
    device, serial = found.device, _serial(found, [serial for _, serial in known])
    slot = found.part if found.part in latest or found.part in serials else _slot(found, serial, known, listed)
    part = latest.get(slot or "")
    in_the_slot = part.serial if part else serials.get(slot or "")
    # The BMC's serial of a GPU can be its board's, which the driver does not show.
    is_replaced = serial and in_the_slot != serial and (slot, serial) in known
    return Named(
        slot,
        (part.model if part and not is_replaced else None) or (device.model if device else None),
        serial or in_the_slot,
        part.firmware if part and not is_replaced else None,
        found.part if slot != found.part and (slot or device) else None,
        in_the_slot if is_replaced else None,
    )


def _serial(found: Finding, known: Iterable[str | None]) -> str | None:
    if found.device:
        return found.device.serial
    link = pool_link(found)
    return _only({each for each in known if has_serial(link, each)}) if link else None


def _slot(found: Finding, serial: str | None, known: list[tuple[str, str | None]], listed: PartList) -> str | None:
    by_serial = {slot for slot, own in known if serial and own == serial}
    if by_address := slot_at((found.device and found.device.address) or found.part, listed.slots):
        # The GPUs of one module share a serial.
        return by_address if not by_serial or by_address in by_serial else None
    if found.part is None and not found.device and not found.is_of_several:
        empty = (each for each in _latest(listed.parts).values() if each.is_gone)
        return _only({each.slot for each in empty if each.kind is MISSING.get(found.cause)})
    return _only(by_serial)


def _only(found: set[str | None] | set[str]) -> str | None:
    return next(iter(found)) if len(found) == 1 else None
