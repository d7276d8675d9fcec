"""`drain` and `resume`: what `watch` does, for nodes that an operator names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioning.checks import bmc
from provisioning.checks.registry import checks_of
from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.node import Node
from provisioning.model.node_state import OperatorDrain, Record
from provisioning.model.profile import Profile
from provisioning.model.scheduling import SchedulerState
from provisioning.model.status import NodeStatus, State
from provisioning.model.watch import EVENT
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Obstacle, Operation, Refusal
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.locks import take_nodes
from provisioning.workflows.node.scheduler import (
    needing_the_scheduler,
    record_state,
    require_visible_drains,
)
from provisioning.workflows.node.state import change, skipped, status_of
from provisioning.workflows.node.task import Options
from provisioning.workflows.tickets.filing import file_tickets
from provisioning.workflows.watch.steps import STEPS
from provisioning.workflows.watch.task import Order, ReturnTask

_UNKNOWN = Refusal(Obstacle.NOT_READY, "the scheduler does not know it", "Check its name in the scheduler.")


@dataclass(frozen=True)
class HandPlan:
    nodes: Sequence[Node]
    actions: Mapping[str, str]
    refusals: Mapping[str, Refusal]
    busy: Mapping[str, str]
    """What each runs."""

    def names(self, action: str) -> list[str]:
        return [name for name, each in self.actions.items() if each == action]


def require_scheduler(context: Context) -> Scheduler:
    """A new one, so that all its answers are current."""
    require_visible_drains(context.site)
    if (scheduler := context.new_scheduler()) is None:
        raise RackctlError(
            "site.yml names no scheduler, so rackctl can neither drain a node nor see its jobs. "
            "Add one, such as `scheduler: {slurm: true}`."
        )
    return scheduler


def _read(context: Context, nodes: Sequence[Node]) -> dict[str, SchedulerState | None]:
    scheduler = require_scheduler(context)
    with needing_the_scheduler():
        return {node.name: scheduler.state_of(node.name, fresh=False) for node in nodes}


def _is_ours(record: Record) -> bool:
    return record.state.drained or record.state.maintenance.drained or record.state.operator_drain is not None


def _others_reason(record: Record, scheduled: SchedulerState) -> str | None:
    """A site's own commands give no reason, so there only the journal tells whose a drain is."""
    if scheduled.needs_our_drain or scheduled.our_reason:
        return None
    return scheduled.others_reason or (None if _is_ours(record) else "no reason is known")


def _plan(
    context: Context, nodes: Sequence[Node], decide: Callable[[Node, Record, SchedulerState], str | Refusal]
) -> HandPlan:
    states, found = _read(context, nodes), {}
    for node in nodes:
        scheduled = states[node.name]
        found[node.name] = decide(node, context.journal.record(node.name), scheduled) if scheduled else _UNKNOWN
    refusals = {name: each for name, each in found.items() if isinstance(each, Refusal)}
    actions = {name: "skip" if isinstance(each, Refusal) else each for name, each in found.items()}
    return HandPlan(
        nodes, actions, refusals, {name: of.busy_with for name, of in states.items() if of and of.busy_with}
    )


def plan_drain(context: Context, nodes: Sequence[Node]) -> HandPlan:
    def decide(_node: Node, record: Record, scheduled: SchedulerState) -> str | Refusal:
        # `resume` could not check it, and so would never give it back.
        if not (record.state.was_ready or record.state.reprovision):
            return Refusal(Obstacle.NOT_READY, "it has never been ready", "Drain it in the scheduler, or adopt it.")
        if scheduled.is_rebooting and _others_reason(record, scheduled):
            return Refusal(Obstacle.DRIVEN, "somebody else is having it rebooted", "Drain it after the reboot.")
        return "drained" if _others_reason(record, scheduled) else "drain"

    return _plan(context, nodes, decide)


def drain(context: Context, nodes: Sequence[Node], reason: str) -> tuple[list[NodeStatus], bool]:
    """And whether all are drained. It takes no lease, so it also works on a node that a command is about to resume."""
    journal, plan, scheduler = context.journal, plan_drain(context, nodes), require_scheduler(context)
    problems: dict[str, Finding] = {name: each.finding for name, each in plan.refusals.items()}
    for name in plan.names("drained"):
        context.notices.append(f"Somebody else has drained {name}. Their drain stays, and is theirs to undo.")
    for name in plan.names("drain"):
        with journal.transaction():
            journal.log(name, "intent", "drain")
            change(journal, name, transitions.drained_by_an_operator, OperatorDrain(reason))
        try:
            scheduler.drain(name, reason)
        except SchedulerError as error:
            problems[name] = as_finding(error)
    for name, after in _read(context, [node for node in nodes if plan.actions[node.name] == "drain"]).items():
        is_drained = after is not None and not after.needs_our_drain
        with journal.transaction():
            record_state(context, name, after)
            change(
                journal, name, transitions.drained_by_an_operator, OperatorDrain(reason, True) if is_drained else None
            )
            if is_drained:
                journal.log(name, EVENT, f"drained by hand: {reason}")
                problems.pop(name, None)
            else:
                problems.setdefault(name, finding("scheduler.unreachable", "the drain does not read back"))
    return [_with(status_of(journal, node), problems.get(node.name)) for node in nodes], not problems


def _with(status: NodeStatus, found: Finding | None) -> NodeStatus:
    return replace(status, findings=(*status.findings, found)) if found else status


def plan_resume(context: Context, nodes: Sequence[Node]) -> HandPlan:
    def decide(node: Node, record: Record, scheduled: SchedulerState) -> str | Refusal:
        if reason := _others_reason(record, scheduled):
            return Refusal(Obstacle.HELD, f"somebody else has drained it: {reason}", "Resume it in the scheduler.")
        if scheduled.takes_jobs and record.status.state is State.READY and not _is_ours(record):
            return "in service"
        if not (scheduled.takes_jobs or scheduled.our_reason or _is_ours(record)):
            return Refusal(Obstacle.HELD, "the journal has no drain of it", "Resume it in the scheduler.")
        refusal = lifecycle.refusal(node, record, Operation.KEEP_IN_SERVICE)
        return refusal or lifecycle.unfinished_configure(record) or "resume"

    return _plan(context, nodes, decide)


def resume(context: Context, plan: HandPlan, order: Order, on_status: Callable[[NodeStatus], None]) -> list[NodeStatus]:
    journal, wanted = context.journal, set(plan.names("resume"))
    chosen = [node for node in plan.nodes if node.name in wanted]
    context.bmc_logins(node for node in chosen if checks_bmc(context, node))
    refusals = {**plan.refusals, **take_nodes(journal, chosen, Operation.KEEP_IN_SERVICE, wanted)}
    for name, scheduled in _read(context, [node for node in chosen if node.name not in refusals]).items():
        if scheduled and scheduled.our_reason and not _is_ours(journal.record(name)):
            # The journal has lost this drain in a restore, or the site's health check script made it.
            change(journal, name, transitions.drained_by_an_operator, OperatorDrain(scheduled.our_reason, True))
    tasks = [
        ReturnTask(
            context, Options(on_status, uses_bmc=checks_bmc(context, node), obeys_holds=True), node, STEPS, order
        )
        for node in chosen
        if node.name not in refusals
    ]
    context.executor().run(tasks)
    file_tickets(context, lights=True)
    problems = {task.node.name: task.obstacle or task.unfinished for task in tasks}
    return [
        skipped(_with(status_of(journal, node), problems.get(node.name)), refusals.get(node.name))
        for node in plan.nodes
    ]


def checks_bmc(context: Context, node: Node) -> bool:
    return bmc.CHECK in checks_of(context.site.profile_of(node) or Profile())
