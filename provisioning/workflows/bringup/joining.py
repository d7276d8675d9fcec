"""Lets a node into Slurm once it has passed verify.

The controller drains each node that is new to it, with a reason of ours. That reason is the whole record that the
node waits, so it does not matter which command comes first, or where one is killed.
"""

from collections.abc import Callable
from dataclasses import replace

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.schedulers.slurm import OURS, Slurm
from provisioning.model.node import Node
from provisioning.model.scheduling import SchedulerState
from provisioning.model.status import LAST_STEP, VERIFY, NodeStatus
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Obstacle, Operation
from provisioning.workflows.bringup import host_steps
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.locks import take_nodes
from provisioning.workflows.node.state import skipped, status_of
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.playbooks.slurm_cluster import offer_of

NOT_JOINED = "scheduler.not_joined"
_NEW, _ROLE = "new", "slurm"
_ADD_IT = "Add it to your controller's slurm.conf and to a partition. Then run `rackctl configure NODE`."


def _is_drained_as(scheduled: SchedulerState | None, reason: str) -> bool:
    """Slurm adds its own words to a reason, as in "rackctl:new : Not responding"."""
    return scheduled is not None and (scheduled.our_reason or "").partition(" : ")[0] == OURS + reason


def _is_new(scheduled: SchedulerState | None) -> bool:
    return _is_drained_as(scheduled, _NEW)


def require_entry(task: NodeTask) -> Failed | None:
    """A controller of the site's own would give the node jobs as soon as somebody added it, verified or not."""
    if offer_of(task.site, task.node) and not task.site.settings.slurm_host and task.drain.read(fresh=True) is None:
        return Failed([finding("scheduler.node_unlisted", "Slurm has no node of this name")])
    return None


def await_slurmd(task: NodeTask) -> Outcome | None:
    """For a node that has passed. None once a drain of ours may be undone, and Done if the node cannot join yet."""
    if not offer_of(task.site, task.node):
        return None
    is_waiting = task.timers.is_running(Timer.REJOIN)
    scheduled = task.drain.read(fresh=not is_waiting)
    task.drop_notes(lambda old: old.cause == NOT_JOINED)
    if scheduled is None:
        task.change(transitions.drained, is_drained=False)
        return _not_joined(task, "Slurm does not have it yet", None if task.site.settings.slurm_host else _ADD_IT)
    if not is_waiting and (outcome := _require_its_address(task, scheduled)):
        return outcome
    # A new server may have the name of a retired one that is still in slurm.conf.
    is_left_over = _is_drained_as(scheduled, "retired") and not task.state.was_ready
    if not (_is_new(scheduled) or is_left_over or task.state.drained):
        return None
    if scheduled.is_absent and _ROLE not in task.state.roles.fingerprints and not task.state.drained:
        return _not_joined(task, "it has no slurmd yet", "Run `rackctl configure NODE`.")
    task.change(transitions.drained, is_drained=True)
    if scheduled.is_absent:
        late = finding("scheduler.node_absent", f"Slurm has not accepted its slurmd in {task.deadlines.rejoin:g} s")
        reason = "waiting for the scheduler to see it"
        return task.timers.wait(Timer.REJOIN, reason, task.polling.scheduler, task.deadlines.rejoin, late)
    return None


def _require_its_address(task: NodeTask, scheduled: SchedulerState) -> Outcome | None:
    """MAAS may give a reimaged node another. Its slurmd would register, and its jobs would go to the old one."""
    slurm, name = task.context.plain_scheduler(), task.node.name
    if not (task.site.settings.slurm_host and isinstance(slurm, Slurm)) or task.state.former_names:
        return None
    listed, own = slurm.address_of(name), task.state.address_given(task.node.ip)
    if listed == own:
        return None
    if task.state.drained and scheduled.our_reason and not task.record.state.operator_drain:
        task.log_intent("leave it drained until Slurm has its address")
        slurm.drain(name, _NEW)
    task.change(transitions.drained, is_drained=False)
    return _not_joined(task, f"Slurm has it at {listed}, and it is at {own}")


def _not_joined(task: NodeTask, why: str, advice: str | None = None) -> Done:
    found = finding(NOT_JOINED, why)
    task.note(replace(found, advice=advice or found.advice))
    return Done()


def _awaits_joining(task: NodeTask) -> bool:
    if not offer_of(task.site, task.node) or task.state.fault_drain:
        return False
    try:
        scheduled = task.drain.read(fresh=False)
    except SchedulerError:
        # A silent controller does not fail the nodes that are configured meanwhile.
        return False
    if task.state.drained and not _is_new(scheduled):
        # For a repair or a rollout, which `up` undoes. Or the drain was ours, and a killed command has lifted it.
        return scheduled is not None and bool(scheduled.takes_jobs)
    return scheduled is None or _is_new(scheduled) or any(each.cause == NOT_JOINED for each in task.notes)


def verify_and_join(task: NodeTask) -> Outcome:
    """The verify step of `configure`. It undoes no other drain than that of a new node."""
    if not task.timers.is_running(Timer.REJOIN):
        outcome = host_steps.verify(task)
        if not (isinstance(outcome, Done) and _awaits_joining(task)):
            return outcome
    if waiting := await_slurmd(task):
        return waiting
    if others_reason := task.drain.undo():
        task.note(finding("rollout.left_drained", f"it is drained for: {others_reason}"))
    return Done()


def _waits(context: Context, node: Node) -> bool:
    record, scheduler = context.journal.record(node.name), context.scheduler
    has_passed = record.status.step in (VERIFY, LAST_STEP) and record.status.state not in lifecycle.ENDED
    if not (scheduler and offer_of(context.site, node) and has_passed) or lifecycle.unfinished_configure(record):
        return False
    is_noted = any(each.cause == NOT_JOINED for each in record.status.findings)
    return is_noted or _is_new(scheduler.state_of(node.name, fresh=False))


def join_waiting_nodes(context: Context, on_status: Callable[[NodeStatus], None]) -> list[NodeStatus]:
    """Those that were ready before the controller had them. That may be long ago, so each is verified again."""
    journal, nodes = context.journal, [node for node in context.site.nodes if _waits(context, node)]
    refusals = take_nodes(journal, nodes, Operation.KEEP_IN_SERVICE, {node.name for node in nodes})
    options, tasks = Options(on_status, uses_bmc=False, obeys_holds=True), []
    for node in (each for each in nodes if each.name not in refusals):
        kept = lifecycle.kept_while_retested(journal.record(node.name).status.findings)
        task = NodeTask(context, options, node, {VERIFY: verify_and_join}, NodeStatus(node.name, VERIFY, findings=kept))
        task.is_recorded = True
        tasks.append(task)
    context.executor().run(tasks)
    left_alone = {name for name, each in refusals.items() if each.obstacle in (Obstacle.HELD, Obstacle.NOT_READY)}
    return [skipped(status_of(journal, node), refusals.get(node.name)) for node in nodes if node.name not in left_alone]
