"""Recognises a tool's output by its content, and judges it. A paste may hold that of several tools."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from provisioning.drivers.parsers import (
    dcgm_diag,
    gpu_summaries,
    infiniband,
    kernel_log,
    lspci,
    nvidia_smi,
    nvlink,
    storage,
    stress,
    transfers,
)
from provisioning.drivers.parsers.spelling import first_line, plain
from provisioning.drivers.pasted_text import read_lines
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, merge
from provisioning.model.profile import Profile
from provisioning.model.readings.gpus import GpuReport, NvLinks
from provisioning.model.readings.loads import Transfer
from provisioning.rules.causes import finding
from provisioning.rules.health import loads, pcie
from provisioning.rules.health.gpus import judge_gpus, judge_metrics
from provisioning.rules.health.kernel import judge_kernel
from provisioning.rules.health.nvlink import judge_nvlink_errors, judge_nvlinks, judge_topology
from provisioning.rules.health.ports import judge_ports
from provisioning.rules.health.storage import judge_pools, judge_smart, judge_space

_MOST_KEPT = 8 * 2**20
KERNEL_LOG = "dmesg"


@dataclass(frozen=True)
class Explanation:
    kind: str
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Tool:
    kind: str
    sign: str
    parse: Callable[[str], Any]
    judge: Callable[[Any, Profile | None], Iterable[Finding]]
    each_starts: str | None = None
    """For a tool whose later report would hide an earlier one."""

    def reports(self, text: str) -> list[str]:
        pieces = re.split(f"(?={self.each_starts})", text) if self.each_starts else [text]
        return [each for each in pieces if re.search(self.sign, each, re.MULTILINE)]


def _gpus(report: GpuReport, profile: Profile | None) -> list[Finding]:
    return judge_gpus(report, profile, needs_fabric=bool(profile and profile.health.fabric_manager))


def _gpu_summary(report: GpuReport, _profile: Profile | None) -> list[Finding]:
    return [*judge_gpus(report, None), finding("check.partial", "this view leaves out most of what can be wrong")]


def _nvlinks(gpus: tuple[NvLinks, ...], profile: Profile | None) -> list[Finding]:
    with_status = [each for each in gpus if not each.errors]
    return [*judge_nvlinks(with_status, profile.health.nvlinks if profile else None), *judge_nvlink_errors(gpus, {})]


def _speed(transfer: Transfer, test: str, unit: str, floor: float | None) -> Iterator[Finding]:
    yield from loads.judge_transfer(transfer, f"{test}.failed")
    if transfer.speed is not None:
        slow = loads.too_slow(transfer.speed, unit, floor, (), 0)
        measured = f"{transfer.speed:.2f} {unit} with messages of {transfer.message_bytes} bytes"
        yield finding(f"{test}.slow", slow) if slow else finding("speed.measured", measured)


_WATCHDOG = r"Watchdog caught collective operation timeout"
_TOOLS = (
    _Tool(
        "nvidia-smi",
        rf"<nvidia_smi_log|=NVSMI LOG=|^ *Attached GPUs +:|^ *GPU [0-9A-F]{{8}}:[0-9A-F:.]{{7}} *$|{nvidia_smi.LOST}"
        rf"|{nvidia_smi.DRIVER_ERRORS}",
        nvidia_smi.parse,
        _gpus,
        "=NVSMI LOG=|<nvidia_smi_log",
    ),
    _Tool("nvidia-smi", r"\| NVIDIA-SMI \d", gpu_summaries.parse_table, _gpu_summary),
    _Tool("nvidia-smi", r", pci\.bus_id\b|^pci\.bus_id, ", gpu_summaries.parse_csv, _gpu_summary),
    _Tool(
        "nvidia-smi nvlink",
        r"^[ \t]*Link \d+: (\d.{0,20} GB/s|<inactive>|[A-Za-z ]{1,30} Errors: \d)|all links are in[aA]ctive",
        nvlink.parse_links,
        _nvlinks,
    ),
    _Tool(
        "nvidia-smi topo",
        r"^ *GPU0[ \t]+X[ \t]",
        nvlink.parse_topology,
        lambda matrix, profile: judge_topology(matrix, (profile or Profile()).health.nvlinks, is_switched=False),
    ),
    _Tool("ibstat", rf"{infiniband.IBSTAT_HEADING}|^ibpanic: ", infiniband.parse_ibstat, judge_ports),
    _Tool("ibstatus", infiniband.IBSTATUS_HEADING, infiniband.parse_ibstatus, judge_ports),
    _Tool("sysfs infiniband", r"^\S{1,90}/ports/\d+/state:", infiniband.parse_sysfs, judge_ports),
    _Tool(
        "lspci",
        r"^ *[0-9a-f:]{5,14}\.[0-7] [^:\n]{0,60}(?i:controller|bridge|peripheral|device|adapter)[^:\n]{0,20}: ",
        lspci.parse,
        lambda bus, profile: [*pcie.judge_links(bus, profile), *pcie.judge_acs(bus)],
    ),
    _Tool(
        "zpool status",
        rf"^[ \t]*pool: \S+ *\n *(state|id): |{storage.NO_DETAILS}",
        storage.parse_pools,
        lambda pools, _: judge_pools(pools) if pools else [finding("check.partial", "it shows no pool")],
    ),
    _Tool("smartctl", r'"smartctl" *: *\{', storage.parse_smart, lambda drives, _: judge_smart(drives)),
    _Tool(
        "df", r"^ *Filesystem .{0,80}(Use%|Capacity) +Mounted on", storage.parse_df, lambda rows, _: judge_space(rows)
    ),
    _Tool(
        "dcgmi diag",
        rf'"DCGM (GPU )?Diagnostic"|{dcgm_diag.TABLE_HEADING}',
        dcgm_diag.parse,
        lambda diagnostic, _: loads.judge_diagnostic(diagnostic),
    ),
    _Tool(
        "dcgm-exporter",
        r'^DCGM_FI_\w+\{.{0,200}UUID="',
        gpu_summaries.parse_metrics,
        lambda gpus, _: judge_metrics(gpus),
    ),
    _Tool(
        "nccl-tests",
        rf"algbw +busbw|# nThread \d|# Out of bounds values|{transfers.NCCL_FAILURES}",
        transfers.parse_nccl,
        lambda run, profile: _speed(run, "collective", "GB/s", (profile or Profile()).burn_in.group_gb_per_second),
        "# nThread ",
    ),
    _Tool(
        "ib_write_bw",
        rf"BW average\[|RDMA_\w+ .{{0,20}}BW Test|{transfers.PERFTEST_FAILURES}",
        transfers.parse_perftest,
        lambda run, profile: _speed(run, "rdma", "Gb/s", (profile or Profile()).burn_in.rdma_gbit),
    ),
    _Tool("stress", r"^rackctl-stress \{", stress.parse, lambda run, _: loads.judge_stress(run)),
    _Tool(
        "torch",
        _WATCHDOG,
        lambda text: first_line(_WATCHDOG, text),
        lambda line, _: [finding("collective.timed_out", line)],
    ),
    # Its errors are read with the kernel's.
    _Tool("fabricmanager", r"^\[\w{3} \d\d \d{4} [\d:]{8}\] \[\w+\] \[tid \d+\]", str, lambda *_: ()),
)


def explain(stream: IO[bytes], name: str, profile: Profile | None = None) -> Explanation:
    start = _Start()
    log = kernel_log.parse(map(start.keep, read_lines(stream, name)))
    text = plain("".join(start.lines))
    tools = [each for each in _TOOLS if re.search(each.sign, text, re.MULTILINE)]
    is_log = bool(log.events or log.kernel_lines)
    if not (tools or is_log):
        kinds = ", ".join(dict.fromkeys([KERNEL_LOG, *(each.kind for each in _TOOLS)]))
        what = "is not output that rackctl knows" if text.strip() else "is empty"
        raise RackctlError(f"{name} {what}, so nothing was judged. Give it the output of one of: {kinds}.")
    found = judge_kernel(log)
    for tool, report in ((each, piece) for each in tools for piece in each.reports(text)):
        try:
            reading = tool.parse(report)
        except ValueError as error:
            found.append(finding("check.unreadable", f"this looks like {tool.kind}, but: {error}"))
        else:
            found += tool.judge(reading, profile)
    if tools and start.is_cut and tools[0].kind != "fabricmanager":
        found.append(finding("check.unreadable", f"past {_MOST_KEPT // 2**20} MiB, only kernel messages were read"))
    return Explanation(tools[0].kind if tools else KERNEL_LOG, merge(found))


class _Start:
    """Only logs are long, and they are judged as they pass."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._size = 0

    @property
    def is_cut(self) -> bool:
        return self._size > _MOST_KEPT

    def keep(self, line: str) -> str:
        self._size += len(line)
        if self._size <= _MOST_KEPT:
            self.lines.append(line)
        return line
