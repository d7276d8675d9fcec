"""Takes nodes out of the rollout: withdraws our staged jobs, and gives back the nodes that need no retest."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.model.findings import merge
from provisioning.model.node import Node
from provisioning.model.rollout import RolloutNode, RolloutStage
from provisioning.model.status import NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.workflows.context import Context
from provisioning.workflows.engine.limits import Slots
from provisioning.workflows.engine.outcomes import Done, Outcome
from provisioning.workflows.node.bmc_update.updates import Uploads
from provisioning.workflows.node.locks import require_leases
from provisioning.workflows.node.scheduler import require_visible_drains
from provisioning.workflows.node.state import status_of
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.rollout.kinds import KINDS
from provisioning.workflows.rollout.task import taken_in_maas


@dataclass(frozen=True)
class Skipped:
    status: NodeStatus
    """The node's own, which being skipped does not make ready."""
    has_left: bool


def skip(context: Context, nodes: Sequence[Node], on_status: Callable[[NodeStatus], None]) -> list[Skipped]:
    names = [node.name for node in nodes]

    def report(status: NodeStatus) -> None:
        on_status(replace(status, step="skipped") if status.state is State.READY else status)

    def restore_power(task: NodeTask) -> Outcome:
        """As the rollout found it, unless the machine has become someone's."""
        state = task.state
        if lifecycle.runs_its_system(task.record):
            return (task.power.turn_on(None) if state.maintenance.is_changed else None) or Done()
        maas = context.maas if context.settings.maas and state.maintenance.borrowed else None
        is_ours = state.maintenance.borrowed and not taken_in_maas(maas, state)
        return (task.power.turn_off() if is_ours else None) or Done()

    def give_back(task: NodeTask) -> Outcome:
        if task.node.name not in untouched or task.record.status.state is not State.READY:
            task.change(transitions.kept_out_after_rollout)
        elif reason := task.drain.undo():
            task.note(finding("rollout.left_drained", f"somebody has drained it for: {reason}"))
        with task.journal.transaction():
            entry = task.journal.rollouts.node(task.node.name)
            if entry and entry.stage not in (RolloutStage.DONE, RolloutStage.FAILED):
                task.journal.rollouts.set_node(RolloutNode(entry.name, RolloutStage.SKIPPED, step=entry.step))
            task.change(transitions.rollout_left)
        return Done()

    require_visible_drains(context.site)
    context.bmc_logins(nodes)
    require_leases(context.journal, names)
    untouched = {name for name in names if lifecycle.may_return_unchecked(context.journal.record(name))}
    options = Options(report, rollout="skip", uploads=Uploads({}, Slots(0)))
    steps = {"withdraw": _withdraw, "power": restore_power, "resume": give_back}
    tasks = [NodeTask(context, options, node, steps, NodeStatus(node.name, "withdraw")) for node in nodes]
    context.executor().run(tasks)
    return [_outcome(task) for task in tasks]


def _outcome(task: NodeTask) -> Skipped:
    status, notes = status_of(task.journal, task.node), list(task.status.findings)
    with suppress(SchedulerError):
        scheduled = None if notes else task.drain.read(fresh=True)
        if scheduled and scheduled.takes_jobs is False:
            how = "until `rackctl up` finds it fit" if task.state.drained else "by somebody else"
            notes.append(finding("rollout.left_drained", f"it stays drained {how}"))
    return Skipped(replace(status, findings=merge([*notes, *status.findings])), task.status.state is State.READY)


def _withdraw(task: NodeTask) -> Outcome:
    """Every kind is asked, since an earlier rollout or `up` may have staged something too."""
    return next(filter(None, (kind.cancel(task) for kind in KINDS.values())), Done())
