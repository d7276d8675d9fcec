"""The burn-in's tests that need one node: what each runs there, and what it makes of the output."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioning.checks import bandwidth, dcgm_diag, stress
from provisioning.checks.bandwidth import RDMA_FAILED, RDMA_NO_CUDA, RDMA_SLOW
from provisioning.checks.base import Reading
from provisioning.checks.common import CHECK_UNREADABLE
from provisioning.checks.dcgm_diag import GPU_DIAGNOSTIC_FAILED, judge_diagnostic
from provisioning.checks.gpudirect import MODULES
from provisioning.checks.gpus import REPORT
from provisioning.checks.infiniband import PORTS, fabric_ports
from provisioning.checks.pcie import BUS, nearest_gpu
from provisioning.checks.stress import GPU_SLOW, GPU_STRESS_FAILED, NVLINK_SLOW
from provisioning.checks.text import quoted
from provisioning.drivers.ssh import load_commands
from provisioning.model.findings import Cause, Finding, Retest, Severity
from provisioning.model.host import TIMED_OUT, Output
from provisioning.model.profile import Floors
from provisioning.site.settings import BurnIn
from provisioning.workflows.node.assessment import Assessment, observation

Run = Callable[[Mapping[str, str], float], Mapping[str, Output]]
"""Runs named commands on the node, for at most so many seconds."""
RETEST = "Afterwards, `rackctl burn-in NODE` retests it."
_SHORT_DCGM_LEVEL = 2
SHORT_SHARE = 0.1
"""Of burn_in.seconds, for a test of bandwidth."""


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    speeds: dict[tuple[str, str | None], float] = field(default_factory=dict)
    """By the name of its floor in the profile, and the part."""
    lacks_pytorch: bool = False

    @property
    def tested_nothing(self) -> bool:
        """For want of a tool, which says nothing about the node."""
        return bool(self.findings) and not self.speeds and all(each.cause == RDMA_NO_CUDA.id for each in self.findings)

    def read(
        self, tool: str, output: Output | None, parse: Callable[[str], Reading], if_hung: Cause, part: str | None = None
    ) -> Reading | None:
        if output is None:
            self.findings.append(CHECK_UNREADABLE(f"the connection ended during {tool}", part=part or tool))
            return None
        try:
            return parse(output.text)
        except ValueError:
            if output.status == TIMED_OUT:
                self.findings.append(if_hung(f"{tool} did not finish in time", part=part))
            else:
                evidence = f"{tool} exited with {output.status}: {quoted(output.text[-300:])}"
                self.findings.append(CHECK_UNREADABLE(evidence, part=part or tool))
        return None


def run_stress(how: BurnIn, node: Assessment, run_there: Run) -> Result:
    result = Result()
    command = load_commands.stress(how.python, how.device, how.seconds, how.grace, how.port)
    outputs = run_there({"stress": command}, how.seconds * (1 + SHORT_SHARE) + how.grace)
    if (run := result.read("the stress test", outputs.get("stress"), stress.parse, GPU_STRESS_FAILED)) is None:
        result.lacks_pytorch = "stress" in outputs and "No module named 'torch'" in outputs["stress"].text
        return result
    addresses = sorted(each.address for each in report.gpus) if (report := node.readings[REPORT]) else []
    if len(addresses) == len(run.devices) and how.device == "cuda":
        run = replace(
            run, devices=tuple(replace(each, name=at) for each, at in zip(run.devices, addresses, strict=True))
        )
    elif addresses and how.device == "cuda":
        result.findings.append(GPU_STRESS_FAILED(f"PyTorch sees {len(run.devices)} of {len(addresses)} GPUs"))
    result.findings += stress.judge_stress(run)
    result.speeds |= {("tflops", each.name): each.tflops for each in run.devices if each.tflops is not None}
    if run.all_reduce and run.all_reduce.speed is not None:
        result.speeds["nvlink_gb_per_second", None] = run.all_reduce.speed
    return result


def run_dcgm(how: BurnIn, node: Assessment, run_there: Run) -> Result:
    result = Result()
    outputs = run_there({"dcgm": load_commands.diagnostic(how.dcgm_level)}, how.dcgm_deadline)
    if diagnostic := result.read("dcgmi diag", outputs.get("dcgm"), dcgm_diag.parse, GPU_DIAGNOSTIC_FAILED):
        result.findings += judge_diagnostic(diagnostic)
    return result


def run_rdma(how: BurnIn, node: Assessment, run_there: Run) -> Result:
    readings, result = node.readings, Result()
    used = fabric_ports(found, node.profile, readings[BUS] or ()) if (found := readings[PORTS]) else []
    ports = [each for each in used if each.is_active]
    by_dma_buf, seconds = not ((modules := readings[MODULES]) and modules.has_peermem), how.seconds * SHORT_SHARE
    commands = {
        port.name: load_commands.rdma_write(port.name, gpu, seconds, how.port + number, by_dma_buf=by_dma_buf)
        for number, port in enumerate(ports, 1)
        if (gpu := nearest_gpu(readings[BUS] or (), port.address))
    }
    if not commands:
        return Result([CHECK_UNREADABLE("no port is active, or lspci shows no GPU", part="ib_write_bw")])
    outputs = run_there(commands, seconds + how.grace)
    for name in commands:
        if transfer := result.read("ib_write_bw", outputs.get(name), bandwidth.parse_perftest, RDMA_FAILED, name):
            result.findings += bandwidth.judge_transfer(transfer, RDMA_FAILED, name)
            result.speeds |= {} if transfer.speed is None else {("rdma_gbit", name): transfer.speed}
    return result


TESTS = {"stress": run_stress, "dcgm": run_dcgm, "rdma": run_rdma}
_SPEEDS = {
    "tflops": (GPU_SLOW, "TFLOP/s"),
    "nvlink_gb_per_second": (NVLINK_SLOW, "GB/s"),
    "rdma_gbit": (RDMA_SLOW, "Gb/s"),
}


def run_short_load(full: BurnIn, seconds: float, node: Assessment, run_there: Run) -> dict[str, Result]:
    """By the name of the test. A node without PyTorch runs DCGM's diagnostics instead."""
    short = full.model_copy(update={"seconds": seconds, "dcgm_level": _SHORT_DCGM_LEVEL})
    stressed = run_stress(short, node, run_there)
    return {"dcgm": run_dcgm(short, node, run_there)} if stressed.lacks_pytorch else {"stress": stressed}


def can_be_loaded(node: Assessment) -> bool:
    report = node.readings[REPORT]
    return report is not None and not any(each.in_mig_mode for each in report.gpus)


def judge_alone(results: Mapping[str, Result], node: Assessment) -> None:
    """Adds what is too slow to the results of one node, which has no peers but those of its last burn-in."""
    for test, result in results.items():
        earlier = {node.node.name: node.stored.latched_findings.get(test, ())}
        flag_the_slow({node.node.name: result}, node.profile.burn_in, earlier)


def add_results(node: Assessment, results: Mapping[str, Result], began: float) -> None:
    for test, result in results.items():
        known = until_retested(each for each in result.findings if each.severity is not Severity.UNKNOWN)
        node.add(test, replace(observation(result.findings, began), findings=tuple(known)))


def until_retested(found: Iterable[Finding], how: str = RETEST) -> list[Finding]:
    """No health check clears what a test has found."""
    return [replace(each, advice=f"{each.advice} {how}", retest=Retest.BURN_IN) for each in found]


def flag_the_slow(results: Mapping[str, Result], floors: Floors, earlier: Mapping[str, Sequence[Finding]]) -> None:
    """Among the nodes of one profile. `earlier` is what this test last found on each."""
    for kind, (cause, unit) in _SPEEDS.items():
        speeds = {
            (name, part): at for name, each in results.items() for (of, part), at in each.speeds.items() if of == kind
        }
        of_peers = bandwidth.usual_speed(list(speeds.values()))
        for (name, part), speed in speeds.items():
            usual = max(of_peers, bandwidth.speed_missed(earlier[name], cause))
            if why := bandwidth.too_slow(speed, unit, getattr(floors, kind), usual, floors.share_of_peers):
                results[name].findings.append(replace(cause(why, part=part), peer_speed=usual))
