"""Plans a rollout of any kind: who needs what, who is left out, and who goes first."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.rollout import UNFINISHED, Group, KindName, LeftOut, NodeDiff, RolloutPlan, RolloutPolicy
from provisioning.rules import lifecycle, waves
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Obstacle, Operation, Refusal
from provisioning.rules.ownership import in_use_by_power
from provisioning.site.plan_file import default_path, write_plan
from provisioning.workflows.context import Context
from provisioning.workflows.node.scheduler import needing_the_scheduler
from provisioning.workflows.rollout.budget import budget_of, read_availability, refuse_without_budget
from provisioning.workflows.rollout.kinds import KINDS

ReadProgress = Callable[[int], AbstractContextManager[Callable[[], None]]]
"""Given the number of nodes, it yields what to call when one has been read."""


@dataclass(frozen=True)
class RolloutRequest:
    kind: KindName
    nodes: Sequence[Node] | None = None
    """None to apply a plan that was made earlier."""
    policy: Mapping[str, object] = field(default_factory=dict)
    """Settings that win over the site's and the plan's."""
    plan_file: Path | None = None
    resume: bool = False
    allow_downgrade: bool = False
    security_updates: bool = False
    plan_only: bool = False
    go_on: bool = False
    in_service: bool = False


@dataclass(frozen=True)
class Planned:
    plan: RolloutPlan
    policy: RolloutPolicy
    budget: int
    remaining: Collection[str]
    """The nodes that no earlier run of the plan has finished with."""
    left_out: Mapping[str, Sequence[Finding]]


def plan_to_file(context: Context, request: RolloutRequest, reading: ReadProgress) -> tuple[Planned, Path]:
    planned = make_plan(context, request, reading)
    write_plan(path := request.plan_file or default_path(context.site.folder, request.kind), planned.plan)
    return planned, path


def from_earlier_plan(context: Context, request: RolloutRequest, plan: RolloutPlan) -> Planned:
    present, policy = context.journal.rollouts.present(), plan.pace.with_settings(request.policy)
    remaining = present.names(*UNFINISHED) if present and present.plan == plan else plan.group_by_node
    return Planned(plan, policy, budget_of(context, policy), set(remaining), {})


def make_plan(context: Context, request: RolloutRequest, reading: ReadProgress) -> Planned:
    kind, nodes = KINDS[request.kind], request.nodes or ()
    policy = context.settings.rollout.with_settings(request.policy)
    with reading(len(nodes)) as on_read:
        diffs = kind.diff(
            context, nodes, on_read, allow_downgrade=request.allow_downgrade, security_updates=request.security_updates
        )
    alike: dict[Group, list[Node]] = defaultdict(list)
    left_out, current, off = {}, [], []
    for diff in diffs:
        record = context.journal.record(name := diff.node.name)
        if lifecycle.runs_its_system(record) and diff.power is Power.OFF and not record.state.maintenance.is_changed:
            off.append(name)
        # One that an earlier rollout still has is checked and given back, even if nothing is left to change.
        is_due = bool(diff.changes or diff.roles) or lifecycle.is_in_a_rollout(record)
        if reasons := diff.obstacles or (_reasons_to_defer(request.kind, diff, record) if is_due else ()):
            left_out[name] = reasons
        elif is_due:
            alike[_group_of(diff, record)].append(diff.node)
        elif not diff.unfixable:
            current.append(name)
    candidates = [waves.candidate(node, group) for group, listed in alike.items() for node in listed]
    plan = RolloutPlan(
        format="1",
        kind=request.kind,
        made=time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(context.clock.now())),
        profiles=digest_of_profiles(context, request.kind, alike),
        pace=policy,
        groups=tuple(each.model_copy(update={"nodes": fold(node.name for node in alike[each])}) for each in alike),
        current=fold(current) or None,
        off=fold(off) or None,
        left_out=tuple(_folded({name: found[:1] for name, found in left_out.items()})),
        cannot_mend=tuple(_folded({each.node.name: each.unfixable for each in diffs})),
    )
    plan = kind.add_to_plan(
        context, _with_waves(context, plan, candidates), [each for each in diffs if each.node.name not in left_out]
    )
    return Planned(plan, policy, budget_of(context, policy), plan.group_by_node, left_out)


def digest_of_profiles(context: Context, kind: KindName, groups: Iterable[Group]) -> str:
    asked = {
        each.profile: profile.model_dump(mode="json", include=set(KINDS[kind].profile_keys))
        for each in groups
        if (profile := context.site.profiles.get(each.profile))
    }
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]


def refusal_to_join(kind: KindName, node: Node, record: Record) -> Refusal | None:
    of_its_kind = lifecycle.left_to_another_kind(record, is_for_software=kind == "software")
    return of_its_kind or lifecycle.refusal(node, record, Operation.ROLL_OUT)


def _reasons_to_defer(kind: KindName, diff: NodeDiff, record: Record) -> list[Finding]:
    refusal = refusal_to_join(kind, diff.node, record)
    if refusal and refusal.obstacle is not Obstacle.DRIVEN:
        return [finding("rollout.deferred", refusal.reason)]
    return list(filter(None, [judge_power(diff.power, record)]))


def judge_power(power: Power | None, record: Record) -> Finding | None:
    """A node in service must be on, and any other must be ours or off."""
    state = record.state
    if lifecycle.runs_its_system(record):
        is_left_off = power is not Power.ON and not state.maintenance.is_changed
        return finding("rollout.deferred", "it is switched off, and stays so") if is_left_off else None
    is_ours = state.claimed or state.maintenance.borrowed
    return None if is_ours else in_use_by_power(power, found_running_before=state.found_running)


def _group_of(diff: NodeDiff, record: Record) -> Group:
    return Group(
        nodes="",
        model=diff.model,
        profile=str(diff.node.profile),
        in_service=lifecycle.runs_its_system(record),
        reboots=diff.reboots,
        ac_cycles=diff.ac_cycles,
        changes=diff.changes,
        roles=diff.roles,
        drains=diff.drains,
    )


def _with_waves(context: Context, plan: RolloutPlan, candidates: list[waves.Candidate]) -> RolloutPlan:
    if not candidates:
        return plan
    with needing_the_scheduler():
        fleet = read_availability(context, plan.pace, plan)
        refuse_without_budget(fleet, (each.name for each in candidates if each.in_service and each.drains))
        canaries = [each.name for each in waves.choose_canaries(candidates, fleet)]
    sizes = tuple(waves.wave_sizes(candidates, len(canaries), fleet.budget))
    return plan.model_copy(update={"canaries": fold(canaries) or None, "waves": sizes})


def _folded(left_out: Mapping[str, Sequence[Finding]]) -> Iterator[LeftOut]:
    by_reason = defaultdict(list)
    for name, found in left_out.items():
        for each in found:
            by_reason[f"{each.cause}: {each.evidence[0]}"].append(name)
    return (LeftOut(nodes=fold(names), reason=reason) for reason, names in by_reason.items())
