"""How far the site's rollout has come, from the journal alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from provisioning.model.findings import Finding
from provisioning.model.node import Node
from provisioning.model.rollout import RolloutNode, RolloutPlan, RolloutStage
from provisioning.rules.rollout_report import explained, judge_adapters, way_back
from provisioning.rules.software import judge_drivers
from provisioning.workflows.context import Context


@dataclass(frozen=True)
class RolloutStatus:
    plan: RolloutPlan | None = None
    is_running: bool = False
    halted: str | None = None
    nodes: Sequence[RolloutNode] = ()
    findings: Sequence[Finding] = ()
    """About the fleet as a whole."""
    drained: Sequence[str] = ()
    """By rackctl, in this rollout or an earlier one."""
    way_back: str | None = None
    """After a halt."""


def read_rollout_status(context: Context, chosen: Sequence[Node], stalled: str | None = None) -> RolloutStatus:
    site = context.site
    if not site.state_folder.exists() or (rollout := context.journal.rollouts.present()) is None:
        return RolloutStatus()
    is_running = context.journal.rollout_is_running()
    mixed = list(judge_adapters(rollout, {node.name: node.profile for node in site.nodes}))
    mixed += _mixed_drivers(context, rollout.plan) if rollout.plan.kind == "software" else []
    states = {node.name: context.journal.record(node.name).state for node in site.nodes}
    done, names = rollout.names(RolloutStage.DONE), {node.name for node in chosen}
    drained = [name for name, each in states.items() if each.maintenance.drained or (each.drained and name in done)]
    nodes = [each for each in explained(rollout, is_running=is_running, stalled=stalled) if each.name in names]
    return RolloutStatus(
        rollout.plan, is_running, rollout.halted, nodes, mixed, drained, way_back(rollout) if rollout.halted else None
    )


def _mixed_drivers(context: Context, plan: RolloutPlan) -> list[Finding]:
    """In each profile of the plan, by every node's last check."""
    found: list[Finding] = []
    for profile in sorted({each.profile for each in plan.groups}):
        names = (node.name for node in context.site.nodes if node.profile == profile)
        drivers = {name: context.journal.verdicts.health_history(name).versions.driver for name in names}
        found += judge_drivers({name: each for name, each in drivers.items() if each})
    return found
