"""Judges the NVLinks and the paths that they form."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from provisioning.model.findings import Finding
from provisioning.model.readings.gpus import NvLinks, Topology
from provisioning.rules.causes import finding


def judge_nvlinks(gpus: Sequence[NvLinks], wanted: int | None, gpu_count: int = 0) -> Iterator[Finding]:
    if wanted == 0:
        return
    if wanted and len(gpus) < gpu_count:
        yield finding("nvlink.down", f"only {len(gpus)} of {gpu_count} GPUs list any NVLink")
    most = max((len(each.speeds) for each in gpus), default=0)
    fastest = max((speed for each in gpus for speed in each.speeds.values()), default=0)
    for each in gpus:
        inactive = [str(link) for link, speed in each.speeds.items() if not speed]
        active = len(each.speeds) - len(inactive)
        if each.complaint:
            yield finding("gpu.unreadable", each.complaint, part=each.gpu)
        elif each.all_inactive:
            yield finding("nvlink.down", "all its links are inactive", part=each.gpu)
        elif wanted and active < wanted:
            yield finding("nvlink.down", f"{active} links are active; the profile says {wanted}", part=each.gpu)
        elif inactive and not wanted:
            yield finding("nvlink.down", f"inactive links: {', '.join(inactive)}", part=each.gpu)
        elif len(each.speeds) < most:
            yield finding("check.unreadable", f"it lists {len(each.speeds)} links, and another {most}", part=each.gpu)
        if slow := [str(link) for link, speed in each.speeds.items() if 0 < speed < fastest]:
            yield finding("nvlink.degraded", f"links below {fastest:g} GB/s: {', '.join(slow)}", part=each.gpu)


def nvlink_counters(gpus: Sequence[NvLinks]) -> dict[str, int]:
    return {f"{each.gpu} {name}": count for each in gpus for name, count in each.errors.items() if count}


def judge_nvlink_errors(gpus: Sequence[NvLinks], before: Mapping[str, int]) -> Iterator[Finding]:
    """The link resends, so errors only warn. One that loses data raises an Xid."""
    for each in gpus:
        for name, count in each.errors.items():
            if count > (earlier := before.get(f"{each.gpu} {name}", 0)):
                evidence = f"{name}: {count}" + (f", up from {earlier}" if earlier else "")
                yield finding("nvlink.errors", evidence, part=each.gpu)


def judge_topology(topology: Topology, wanted: int | None, *, is_switched: bool) -> Iterator[Finding]:
    """Behind NVSwitches every pair is alike. Bridges and direct meshes join only some pairs."""
    cells = Counter(cell for row in topology.values() for cell in row.values())
    usual = cells.most_common(1)[0][0] if cells else ""
    if not (is_switched or (usual.startswith("NV") and cells[usual] > cells.total() * 0.7)):
        return
    right = f"NV{wanted}" if wanted else usual if usual.startswith("NV") else "NVLink"
    wrong = {gpu: {other: cell for other, cell in row.items() if cell != right} for gpu, row in topology.items()}
    # One bad GPU shows once in every other's row.
    worst = max(map(len, wrong.values()), default=0)
    for gpu, paths in wrong.items():
        if paths and len(paths) == worst:
            evidence = f"not by {right}: " + ", ".join(f"{other} by {cell}" for other, cell in paths.items())
            yield finding("nvlink.down", evidence, part=gpu.replace("GPU", "GPU "))
