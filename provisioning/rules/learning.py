"""Works out a profile from what most nodes have."""

import glob
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

from provisioning.model.hardware import Drive, FirmwareKind, Hardware, Link, NicKind
from provisioning.model.names import natural_order
from provisioning.rules.census import Part, slots_of

Value = TypeVar("Value", bound=Hashable)
# Most of a BIOS's values follow from these few, or differ from one server to the next.
_BIOS_VALUES = (
    *("SysProfile", "LogicalProc", "ProcVirtualization", "SubNumaCluster", "NodeInterleave"),
    *("SriovGlobalEnable", "SecureBoot", "ErrPrompt", "AcPwrRcvry"),
)
_BOOT_CARD = "BOSS"


def usual(values: Iterable[Value | None]) -> Value | None:
    """What more than half of those that can tell have."""
    counts = Counter(each for each in values if each is not None)
    return next((value for value, count in counts.most_common(1) if count * 2 > counts.total()), None)


def learn_profile(fleet: Sequence[Hardware]) -> dict[str, Any]:
    """As the file would have it. What has no majority is left out, and so is not checked."""
    sizes = [drive.size_bytes for each in fleet for drive in each.drives or () if _BOOT_CARD not in drive.id]
    largest = usual(max((drive.size_bytes or 0 for drive in each.drives or ()), default=0) or None for each in fleet)
    least_gb = math.floor(largest * 0.8 / 1e9) if largest and any(sizes) else None

    def is_data(drive: Drive) -> bool:
        return (drive.size_bytes or math.inf) >= (least_gb or math.inf) * 1e9

    gpu_model = usual(gpu.model for each in fleet for gpu in each.gpus or ())
    data_drives = (
        _parts(each.drives and [one for one in each.drives if is_data(one)] for each in fleet) if least_gb else None
    )
    gpus = _parts(each.gpus for each in fleet)
    profile = {
        "model": _literal(usual(each.model for each in fleet)),
        "gpus": gpus and gpus | ({"model": _literal(gpu_model)} if gpu_model else {}),
        "infiniband_ports": _parts(each.ports(NicKind.INFINIBAND) for each in fleet if not each.portless_adapters),
        "data_drives": data_drives and data_drives | {"min_gb": least_gb},
        "psus": _parts(each.psus for each in fleet),
        "memory_gib": usual(_memory_gib(each) for each in fleet),
        "boot": _boot(fleet),
        "os_disk": _os_disk(fleet, least_gb),
        "bios": {
            name: str(value) for name in _BIOS_VALUES if (value := usual((each.bios or {}).get(name) for each in fleet))
        },
        "firmware": _firmware(fleet),
    }
    return {key: value for key, value in profile.items() if value}


def _literal(text: str | None) -> str | None:
    return text and glob.escape(text)


def _parts(lists: Iterable[Sequence[Part] | None]) -> dict[str, Any] | None:
    """Slot by slot, so that nodes which each lack another part still teach the whole."""
    ids = [set(each) for each in map(slots_of, lists) if each is not None]
    slots = [slot for slot, count in Counter(slot for each in ids for slot in each).items() if count * 2 > len(ids)]
    count = usual(map(len, ids))
    if count is not None and count > len(slots):
        return {"count": count}
    return {"count": len(slots), **({"slots": sorted(slots, key=natural_order)} if slots else {})} if ids else None


def _memory_gib(hardware: Hardware) -> float | None:
    sizes = [each.size_mib for each in hardware.dimms or ()]
    total = sum(filter(None, sizes)) / 1024 if sizes and all(sizes) else hardware.memory_gib
    return int(total) if total and total == int(total) else total


def _boot(fleet: Sequence[Hardware]) -> dict[str, Any] | None:
    """Every port that is the cabled one on a fair share of the nodes."""
    linked = Counter(nic.id for each in fleet for nic in each.ports(NicKind.ETHERNET) or () if nic.link is Link.UP)
    ports = [port for port, count in linked.most_common() if count * 4 >= max(linked.values())]
    return {"ports": list(map(_literal, ports))} if ports else None


def _os_disk(fleet: Sequence[Hardware], least_gb: int | None) -> dict[str, Any] | None:
    """Only a boot card is taken for it: this disk is erased, so it is never guessed."""
    size = usual(
        max((one.size_bytes or 0 for one in each.drives or () if _BOOT_CARD in one.id), default=0) for each in fleet
    )
    most_gb = math.ceil((size or 0) * 1.1 / 1e9)
    return {"model": f"*{_BOOT_CARD}*", "max_gb": most_gb} if 0 < most_gb < (least_gb or math.inf) else None


def _firmware(fleet: Sequence[Hardware]) -> list[dict[str, str]]:
    found = []
    for kind in (FirmwareKind.BIOS, FirmwareKind.BMC):
        devices = [one for each in fleet for one in each.firmware or () if one.kind is kind]
        if version := usual(each.version for each in devices):
            found.append({"component": f"{devices[0].id.rpartition('.')[0]}.*", "version": version})
    return found
