"""The output of `health`, `burn-in` and `explain`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from provisioning.model.findings import any_blocks
from provisioning.model.names import fold
from provisioning.model.verdicts import Fit, NodeHealth, SiteHealth
from provisioning.report.terminal import (
    Document,
    Output,
    findings_json,
    grouped,
    per_node,
    table,
    unattributed,
    values_of,
)

if TYPE_CHECKING:
    from provisioning.workflows.health.burn_in import BurnInPlan
    from provisioning.workflows.health.explain import Explanation

_SPEEDS = {
    "tflops": "TFLOP/s of the slowest GPU",
    "nvlink_gb_per_second": "GB/s all-reduce in a node",
    "rdma_gbit": "Gb/s of the slowest adapter",
    "group_gb_per_second": "GB/s all-reduce in a group",
}
_TESTS = {
    "stress": "memory and matrix products for {seconds:g} s, then an all-reduce over NVLink",
    "dcgm": "DCGM's diagnostics at level {dcgm_level}",
    "rdma": "ib_write_bw from GPU memory, on every adapter",
    "group": "all-reduce in groups of up to {group_size} nodes, with a search for the culprits if one fails",
}


def verdicts(health: SiteHealth) -> Output:
    in_order = sorted(health.nodes, key=lambda each: list(Fit).index(each.fit))
    groups = grouped((each.name, (each.fit, each.reason)) for each in in_order)
    rows = [(len(names), fit, fold(names), reason) for (fit, reason), names in groups.items()]
    above = [*table([("COUNT", "FIT", "NODES", ""), *rows]), *_speeds(health)]
    above += [line for each in health.findings for line in unattributed(each, ": the site")]
    counts = Counter(each.fit for each in health.nodes)
    total = f"{counts[Fit.YES]} fit to train, {counts[Fit.NO]} not, {counts[Fit.UNKNOWN]} unknown."
    return _output(health, above, ["", total])


def local_verdict(health: SiteHealth) -> Output:
    """The first line is short enough to be a drain's reason."""
    [node] = health.nodes
    return _output(health, [f"{node.name} fit: {node.fit} {node.reason}".strip()], [])


def _output(health: SiteHealth, above: list[str], below: list[str]) -> Output:
    nodes = ((each.name, _values(each), each.findings) for each in health.nodes)
    output = per_node(nodes, above, below, findings=findings_json(health.findings))
    return replace(output, has_problems=output.has_problems or any_blocks(health.findings))


def _values(node: NodeHealth) -> Document:
    measured = {"measured": node.measured} if node.measured else {}
    return values_of(node, "step state fit") | {"detail": node.reason} | measured


def _speeds(health: SiteHealth) -> list[str]:
    rows = []
    for kind, words in _SPEEDS.items():
        if speeds := sorted((each.measured[kind], each.name) for each in health.nodes if kind in each.measured):
            (lowest, name), middle = speeds[0], median(speed for speed, _ in speeds)
            rows.append((words, f"{middle:.4g}", f"{lowest:.4g} on {name}"))
    return ["", *table([("SPEED", "MEDIAN", "LOWEST"), *rows])] if rows else []


def explanation(result: Explanation) -> Output:
    verdict = {Fit.YES: "shows no fault", Fit.NO: "shows a fault", Fit.UNKNOWN: "cannot be judged in full"}
    lines = [f"This {result.kind} output {verdict[Fit.given(result.findings)]}."]
    lines += [line for each in result.findings for line in unattributed(each)]
    return Output({"kind": result.kind, "findings": findings_json(result.findings)}, lines, any_blocks(result.findings))


def burn_in_plan(plan: BurnInPlan) -> Output:
    values = plan.site.settings.burn_in.model_dump()
    lines = [
        f"Put full load on {len(plan.nodes)} nodes: {fold(node.name for node in plan.nodes)}",
        *table([(f"{test}:", _TESTS[test].format(**values)) for test in plan.tests]),
        "The load would crash a job on these nodes, so a node whose GPUs are in use is skipped.",
        *([f"Left out, for lack of GPUs: {fold(plan.without_gpus)}"] if plan.without_gpus else []),
    ]
    return Output({"plan": {node.name: plan.tests for node in plan.nodes}}, lines)
