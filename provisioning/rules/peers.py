"""Names the odd one out among nodes of one model."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeVar

from provisioning.model.findings import Finding
from provisioning.model.hardware import Hardware, NicKind
from provisioning.model.names import natural_order
from provisioning.rules.causes import finding
from provisioning.rules.census import Part, counted, shortfall, slots_of

Value = TypeVar("Value", bound=Hashable)
Group = Mapping[str, Hardware]
SMALLEST_MAJORITY = 3
# The boot port follows the cable, and the BIOS version is compared as firmware.
_is_each_ones_own = cache(re.compile(r"Tag|^SystemBiosVersion$|^(Pxe|Http)Dev\dInterface$").search)

_PARTS: dict[str, tuple[str, Callable[[Hardware], Sequence[Part] | None]]] = {
    "GPU": ("gpu.missing", lambda each: each.gpus),
    "drive": ("drive.missing", lambda each: each.drives),
    "PSU": ("psu.missing", lambda each: each.psus),
    "DIMM": ("memory.missing", lambda each: each.dimms),
    "Ethernet port": ("nic.missing", lambda each: each.ports(NicKind.ETHERNET)),
    "InfiniBand port": ("nic.missing", lambda each: each.ports(NicKind.INFINIBAND)),
}


def judge_among_peers(hardware: Group, profiles: Mapping[str, str | None]) -> dict[str, list[Finding]]:
    """Nodes with different profiles are meant to differ, so they are not compared."""
    groups: dict[tuple[str, str | None], dict[str, Hardware]] = defaultdict(dict)
    for name, each in hardware.items():
        if each.model:
            groups[each.model, profiles.get(name)][name] = each
    findings: dict[str, list[Finding]] = defaultdict(list)
    for group in groups.values():
        for name, odd in (*_parts(group), *_values(group)):
            findings[name].append(odd)
    return findings


def _odd_ones(values: Mapping[str, Value]) -> Iterator[tuple[str, Value, str]]:
    """Each node that differs from the majority, with the majority's value and words for its size."""
    for usual, size in Counter(values.values()).most_common(1):
        if size >= SMALLEST_MAJORITY and size * 2 > len(values):
            others = f"the other {size}" if size == len(values) - 1 else f"{size} of the other {len(values) - 1}"
            yield from ((name, usual, others) for name, value in values.items() if value != usual)


def _parts(group: Group) -> Iterator[tuple[str, Finding]]:
    for noun, (cause, parts_of) in _PARTS.items():
        ids = {name: found for name, each in group.items() if (found := slots_of(parts_of(each))) is not None}
        yield from _unlisted(group, noun, ids)
        seen = Counter(slot for slots in ids.values() for slot in slots)
        usual_slots = sorted((slot for slot, times in seen.items() if times * 2 > len(ids)), key=natural_order)
        for name, usual, others in _odd_ones({name: len(slots) for name, slots in ids.items()}):
            evidence = f"{name} has {counted(len(ids[name]), noun)}; {others} have {usual}"
            if (short := usual - len(ids[name])) > 0:
                yield from (
                    (name, each) for each in shortfall(cause, evidence, group[name], ids[name], usual_slots, short)
                )
            else:
                yield name, finding("hardware.differs", evidence)


def _unlisted(group: Group, noun: str, ids: Mapping[str, list[str]]) -> Iterator[tuple[str, Finding]]:
    """A BMC whose list is blank where the others have one. A read that failed has its own finding."""
    for name, is_usual, others in _odd_ones({name: bool(ids.get(name)) for name in group}):
        if is_usual and name not in ids and group[name].unreadable.keys() <= {"neighbours"}:
            yield name, finding("bmc.unreadable", f"the BMC of {name} lists no {noun}; {others} do")


def _values(group: Group) -> Iterator[tuple[str, Finding]]:
    columns: dict[tuple[str, str, str | None], dict[str, object]] = defaultdict(dict)
    for name, hardware in group.items():
        for column, value in _comparable(hardware):
            if value is not None:
                columns[column][name] = value
    for (cause, label, part), values in columns.items():
        for name, usual, others in _odd_ones(values):
            yield name, finding(cause, f"{name} has {label} {values[name]}; {others} have {usual}", part=part)


def _comparable(hardware: Hardware) -> Iterator[tuple[tuple[str, str, str | None], object]]:
    yield ("firmware.differs", "BIOS", "BIOS"), hardware.bios_version
    yield ("firmware.differs", "BMC firmware", "BMC"), hardware.bmc_version
    yield ("hardware.differs", "a memory size in GiB of", None), hardware.memory_gib
    for gpu in hardware.gpus or ():
        yield ("hardware.differs", f"in {gpu.slot} a", gpu.slot), gpu.model
    for drive in hardware.drives or ():
        yield ("hardware.differs", f"in {drive.id} a size in GB of", drive.id), (drive.size_bytes or 0) // 10**9 or None
    for device in hardware.firmware or ():
        if device.version not in (hardware.bios_version, hardware.bmc_version):
            yield ("firmware.differs", f"{device.id} firmware", device.id), device.version
    for setting, value in (hardware.bios or {}).items():
        if not _is_each_ones_own(setting):
            yield ("bios.differs", f"the BIOS value {setting}", setting), value
