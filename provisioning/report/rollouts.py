"""The output of `rackctl firmware`, `bios` and `software`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from provisioning.model.findings import Finding
from provisioning.model.names import expand, fold
from provisioning.model.rollout import CANARY_WAVE, Group, RolloutNode, RolloutPlan, RolloutStage
from provisioning.model.software import EVERYTHING, NOT_RECORDED
from provisioning.report import fabric, fleet
from provisioning.report.terminal import (
    Document,
    Output,
    finding_lines,
    findings_json,
    grouped,
    per_node,
    table,
    values_of,
)
from provisioning.rules.census import counted

if TYPE_CHECKING:
    from provisioning.workflows.rollout.baseline import Proposal
    from provisioning.workflows.rollout.firmware_and_bios import BmcReading
    from provisioning.workflows.rollout.planning import Planned
    from provisioning.workflows.rollout.skip import Skipped
    from provisioning.workflows.rollout.status import RolloutStatus


_HEADINGS = {"software": ("Up to date", "Not updated"), "rollback": ("As before already", "Cannot go back")}
_MOST_INPUTS = 8


def plan(planned: Planned, file: Path | None = None) -> Output:
    return per_node(
        ((name, {}, found) for name, found in planned.left_out.items()),
        _plan_lines(planned),
        ["", f"Wrote {file}."] if file else [],
        plan=planned.plan.model_dump(mode="json", by_alias=True),
        **({"file": str(file)} if file else {}),
    )


def _plan_lines(planned: Planned) -> list[str]:
    plan, policy, budget, left = planned.plan, planned.policy, planned.budget, planned.remaining
    lines, groups = [], plan.group_by_node
    for group in plan.groups:
        if not (names := [name for name in expand(group.nodes) if name in left]):
            continue
        cycles = f", AC cycles: {group.ac_cycles}" if group.ac_cycles else ""
        use = ("in service" if group.drains else "not drained") if group.in_service else "not in service"
        lines.append(f"{fold(names)} ({len(names)}, {group.model}, {use}; reboots: {group.reboots}{cycles})")
        rows = _change_lines(group) or ["Nothing to change. It is only checked and resumed."]
        lines += [f"    {row}" for row in rows]
    is_current, is_unfixed = _HEADINGS.get(plan.kind, ("As the profile says", "No package fixes"))
    lines += [f"{is_current}: {plan.current}"] if plan.current else []
    lines += [f"Left out: {each.nodes}: {each.reason}" for each in plan.left_out]
    lines += [f"{is_unfixed}: {each.nodes}: {each.reason}" for each in plan.cannot_mend]
    lines += [f"Halted until you apply a plan with --go-on: {', '.join(plan.halted)}"] if plan.halted else []
    lines += [f"Dealt with in an earlier run: {fold(ended)}"] if (ended := groups.keys() - set(left)) else []
    if not left:
        return [*lines, "There is nothing to do."]
    first = f"Canaries: {plan.canaries}, soaked for {policy.soak:g} s" if plan.canaries else "No canary is needed"
    widest = max(budget, sum(not each.in_service for each in groups.values()), 1)
    limits = (
        f"At most {counted(budget, 'node')} in service may be unavailable at once, and {policy.max_per_rack} in a rack."
    )
    return [
        *lines,
        *([] if ended else [f"{first}{_waves(sum(plan.waves), widest)}."]),
        f"{limits} It halts at a failed canary, or past {policy.max_failures} failures.",
    ]


def _change_lines(group: Group) -> list[str]:
    versions = [each for each in group.changes if not each.role]
    rows = [
        (
            each.component,
            each.was,
            "->",
            each.to,
            each.activation,
            "DOWNGRADE" * each.downgrade or "security" * each.is_security_update,
        )
        for each in versions
    ]
    return [*table(rows), *(f"Role {each}: {_what_differs(group, each)}" for each in group.roles)]


def _what_differs(group: Group, role: str) -> str:
    changes = [each for each in group.changes if each.role == role]
    names = [each.component.removeprefix(f"{role}: ") for each in changes]
    if names == [EVERYTHING]:
        return "its last run is not recorded" if changes[0].was == NOT_RECORDED else "new"
    more = f", and {len(names) - _MOST_INPUTS} more" if len(names) > _MOST_INPUTS else ""
    return ", ".join(names[:_MOST_INPUTS]) + more or "runs again with the same variables"


def after_rollback(output: Output, plan: RolloutPlan) -> Output:
    """What the profiles must say, or the next plan would bring the change back."""
    edits = {(each.profile, change.component): change.to for each in plan.groups for change in each.changes}
    lines = [f"Cannot go back: {each.nodes}: {each.reason}" for each in plan.cannot_mend if plan.groups]
    for profile in dict.fromkeys(profile for profile, _ in edits):
        listed = ", ".join(f"{name} to {to}" for (of, name), to in edits.items() if of == profile)
        lines.append(
            f"In the profile {profile}, set {listed}, or delete those entries. Until then the nodes differ from it."
        )
    listed_edits = [{"profile": profile, "component": name, "to": to} for (profile, name), to in edits.items()]
    more = {"profile_changes": listed_edits, "cannot_go_back": [each.model_dump() for each in plan.cannot_mend]}
    return Output(output.document | more, [*output.lines, *lines], output.has_problems or bool(plan.cannot_mend))


def _waves(nodes: int, widest: int) -> str:
    sizes: list[int] = []
    while nodes > 0 and (size := 2 << len(sizes)) < widest:
        sizes.append(min(size, nodes))
        nodes -= size
    doubling = f", then waves of {', '.join(map(str, sizes))}" if sizes else ""
    return doubling + (f", then the other {nodes}, at most {min(widest, nodes)} at a time" if nodes > 0 else "")


def status(rollout: RolloutStatus, left_out: Mapping[str, Sequence[Finding]]) -> Output:
    if (planned := rollout.plan) is None:
        none = "There has been no rollout. `rackctl firmware plan` or `rackctl software plan` plans one."
        return per_node((), [none], rollout=None, drained=[], findings=[])
    in_order = sorted(rollout.nodes, key=lambda each: (-list(RolloutStage).index(each.stage), each.wave or 0))
    groups = grouped((each.name, _stage_of(each)) for each in in_order)
    rows = [(len(names), stage, wave, fold(names), now) for (stage, wave, now), names in groups.items()]
    counts = Counter(each.stage for each in rollout.nodes)
    total = ", ".join(f"{counts[stage]} {stage}" for stage in RolloutStage if counts[stage]) or "no node"
    state = f" Halted, since {rollout.halted}." if rollout.halted else " It is running." * rollout.is_running
    summary = f"The {planned.kind}{' rollout' * (planned.kind != 'rollback')} of {planned.made}: {total}.{state}"
    below = [*fabric.finding_lines(rollout.findings), "", summary, *filter(None, [rollout.way_back])]
    if rollout.drained and not rollout.is_running:
        below.append(f"Still drained: {fold(rollout.drained)}. `rackctl why NODE` says how to return one to service.")
    deferred = (RolloutNode(name, RolloutStage.DEFERRED, findings=tuple(found)) for name, found in left_out.items())
    return per_node(
        ((each.name, values_of(each, "stage wave step detail"), each.findings) for each in (*rollout.nodes, *deferred)),
        table([("COUNT", "STAGE", "WAVE", "NODES", ""), *rows]),
        below,
        rollout={"kind": planned.kind, "made": planned.made, "running": rollout.is_running, "halted": rollout.halted},
        drained=list(rollout.drained),
        way_back=rollout.way_back,
        findings=findings_json(rollout.findings),
    )


def _stage_of(entry: RolloutNode) -> tuple[RolloutStage, object, str]:
    cause = next((each.cause for each in entry.findings if each.blocks), entry.step)
    wave = "canary" if entry.wave == CANARY_WAVE else entry.wave
    return entry.stage, wave, entry.detail.partition(" JID_")[0] or cause


def skip_plan(names: Sequence[str]) -> Output:
    note = "One that has failed or was changed stays drained until it passes `rackctl up`."
    return Output({"plan": dict.fromkeys(names, "skip")}, [f"Out of the rollout: {fold(names)}", note])


def skipped(results: Sequence[Skipped]) -> Output:
    output = fleet.statuses([each.status for each in results])
    names = fold(each.status.name for each in results if each.has_left)
    return replace(output, lines=[f"Skipped: {names or 'no node'}", "", *output.lines])


def bios_differences(readings: Sequence[BmcReading]) -> Output:
    def differences(reading: BmcReading) -> Document:
        listed = [{"name": name, "is": now, "wanted": to} for name, (now, to) in reading.diff.bios_drift.items()]
        return {"differences": None if reading.error else listed}

    drift = grouped((each.node.name, (name, *pair)) for each in readings for name, pair in each.diff.bios_drift.items())
    rows = [(*key, fold(names)) for key, names in sorted(drift.items(), key=str)]
    same = [each.node.name for each in readings if not (each.error or each.diff.bios_drift)]
    others = {each.node.name: [one for one in each.findings if one.cause != "bios.differs"] for each in readings}
    lines = table([("NAME", "IS", "PROFILE", "NODES"), *rows]) if rows else []
    lines += [f"As the profile says: {fold(same)}"] if same else []
    output = per_node(((each.node.name, differences(each), each.findings) for each in readings), ())
    return replace(output, lines=[*lines, *finding_lines(others)])


def baseline(proposals: Sequence[Proposal], uncovered: Sequence[str]) -> Output:
    entries = [each.entry.model_dump(mode="json") for each in proposals]
    lines = ["firmware:" if proposals else "firmware: []"]
    for each, entry in zip(proposals, entries, strict=True):
        needs = f" Dell asks for another package first: {each.prerequisite}." if each.prerequisite else ""
        lines.append(_comment(f"Installed: {', '.join(each.installed)}.{needs}"))
        text = yaml.safe_dump([entry], sort_keys=False, default_flow_style=None, width=500)
        lines += [f"  {line}" for line in text.splitlines()]
    lines += [_comment(f"The catalogue has nothing for: {', '.join(uncovered)}")] if uncovered else []
    return Output({"firmware": entries, "uncovered": list(uncovered)}, lines)


def _comment(text: str) -> str:
    return f"  # {' '.join(text.split())}"
