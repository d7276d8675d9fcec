"""Judges the PCIe links and ACS on the way to each GPU and adapter. Other devices are often slow by design."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from provisioning.model.findings import Finding, Severity
from provisioning.model.profile import Profile
from provisioning.model.readings.devices import PciFunction, PciKind, PciLink
from provisioning.rules.causes import finding

_ENDPOINTS = (PciKind.GPU, PciKind.INFINIBAND, PciKind.RDMA_ETHERNET)
_GIGATRANSFERS = (0, 2.5, 5, 8, 16, 32, 64, 128)
_IDLE_GIGATRANSFERS = 5
_KEEPS_ITS_SPEED_WHEN_IDLE = re.compile(r"\bG?H[128]00\b|\b233[0-9a-f]\b")
Path = tuple[PciFunction, ...]


def paths(functions: Sequence[PciFunction]) -> list[Path]:
    """From each GPU and adapter up to its root port."""
    by_address = {each.address: each for each in functions}

    def upward(function: PciFunction) -> Path:
        return (function, *(upward(by_address[function.parent]) if function.parent else ()))

    return [upward(each) for each in functions if each.kind in _ENDPOINTS]


def _carrying_jobs(found: Sequence[Path]) -> list[Path]:
    """An Ethernet adapter counts only if it shares a switch with a GPU."""
    near = _beside_gpus(found)
    return [path for path in found if path[0].kind is not PciKind.RDMA_ETHERNET or path[0].address in near]


def judge_links(functions: Sequence[PciFunction], profile: Profile | None) -> Iterator[Finding]:
    found = paths(functions)
    carrying = _carrying_jobs(found)
    floor = PciLink(0, 0)
    if profile:
        floor = PciLink(_GIGATRANSFERS[profile.health.pcie_generation or 0], profile.health.pcie_width or 0)
    is_verbose = profile is not None or any(each.is_detailed for each in functions)
    # Once enough adapters reach the profile's speed, the rest are taken to be for storage.
    fast = [
        path
        for path in carrying
        if path[0].kind is PciKind.GPU or (path[0].link and _weakest([path[0].link, floor]) == floor)
    ]
    adapters = sum(path[0].kind is not PciKind.GPU for path in fast)
    if profile and profile.infiniband_ports and adapters >= profile.infiniband_ports.count:
        carrying = fast
    for switch in (each for each in functions if each.kind is PciKind.NVSWITCH and not each.answers):
        yield finding("nvlink.down", "this NVSwitch does not answer on the bus", part=switch.address)
    for path in found:
        end = path[0]
        if not end.answers:
            cause = "gpu.lost" if end.kind is PciKind.GPU else "nic.missing"
            yield finding(cause, f"it does not answer on the bus: {end.name}", part=end.address)
        elif end.is_narrowed and end.capability is None:
            yield finding("pcie.degraded", f"the {end.kind} runs at {end.link}, below its width", part=end.address)
        elif end.link is None or end.capability is None:
            severity = None if is_verbose else Severity.INFO
            yield finding("pcie.unreadable", f"no link is shown for the {end.kind} {end.address}", severity=severity)
        else:
            yield from _judge_path(path, floor if path in carrying else PciLink(0, 0))
    if not found and not profile:
        yield finding("pcie.unreadable", "it lists no GPU and no RDMA adapter", severity=Severity.INFO)


def _judge_path(path: Path, floor: PciLink) -> Iterator[Finding]:
    end = path[0]
    links = [(below, above) for below, above in pairwise(path) if not below.faces_down] or [(end, end)]
    for below, above in links:
        capabilities = [each.capability for each in (below, above) if each.capability]
        actuals = [each.link for each in (below, above) if each.link]
        if not (capabilities and actuals):
            continue
        actual, capable = _weakest(actuals), _weakest(capabilities)
        due = PciLink(max(capable.gigatransfers, floor.gigatransfers), max(capable.width, floor.width))
        if actual.width >= due.width and actual.gigatransfers >= due.gigatransfers:
            continue
        where = "its link" if below is end else f"the link from {above.address} to {below.address}, above it,"
        slot = f" in slot {end.slot}" if end.slot else ""
        may_be_idle = (
            below is end
            and end.kind is PciKind.GPU
            and actual.width >= due.width
            and actual.gigatransfers <= _IDLE_GIGATRANSFERS
            and not (floor.gigatransfers or _KEEPS_ITS_SPEED_WHEN_IDLE.search(end.name))
        )
        yield finding(
            "pcie.idle" if may_be_idle else "pcie.degraded",
            f"the {end.kind} {end.address}{slot}: {where} runs at {actual}, not {due}",
            part=below.address,
        )


def _weakest(links: Sequence[PciLink]) -> PciLink:
    return PciLink(min(each.gigatransfers for each in links), min(each.width for each in links))


def judge_acs(functions: Sequence[PciFunction]) -> Iterator[Finding]:
    bridges = {each.address for path in _carrying_jobs(paths(functions)) for each in path[1:] if each.acs}
    if bridges:
        yield finding("pcie.acs_on", f"ACS is on above GPUs or adapters, at {', '.join(sorted(bridges))}")


def beside_gpus(functions: Sequence[PciFunction]) -> set[str]:
    """The adapters that share a switch with a GPU."""
    return _beside_gpus(paths(functions))


def _beside_gpus(found: Sequence[Path]) -> set[str]:
    roots = {path[-1].address for path in found if path[0].kind is PciKind.GPU}
    return {path[0].address for path in found if path[0].kind is not PciKind.GPU and path[-1].address in roots}


def nearest_gpu(functions: Sequence[PciFunction], adapter: str | None) -> str | None:
    """The one that shares the most bridges with it."""
    found = {path[0]: {each.address for each in path} for path in paths(functions)}
    bridges = next((above for end, above in found.items() if end.address == adapter), set())
    gpus = [end for end in found if end.kind is PciKind.GPU]
    return max(gpus, key=lambda gpu: len(found[gpu] & bridges)).address if gpus else None
