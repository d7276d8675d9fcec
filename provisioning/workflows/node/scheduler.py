"""Asks the site's scheduler whether nodes may be disturbed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.scheduling import Scheduled, SchedulerReading, SchedulerState
from provisioning.rules.causes import finding
from provisioning.site.folder import Site
from provisioning.workflows.context import Context


@contextmanager
def needing_the_scheduler() -> Iterator[None]:
    try:
        yield
    except SchedulerError as error:
        message = f"The scheduler cannot be asked, so every node counts as busy: {error}. Fix that first."
        raise RackctlError(message) from None


def require_idle(context: Context, names: Iterable[str], *, drained: bool) -> None:
    """Nodes that are unknown to the scheduler pass: the operator has said that they are idle."""
    # Tasks that each ask about one node at the same time share a new answer.
    fresh = len(names := list(names)) == 1
    if (scheduler := context.scheduler if fresh else context.new_scheduler()) is None:
        return
    with needing_the_scheduler():
        scheduled = {name: each for name in names if (each := scheduler.state_of(name, fresh=fresh))}
    if busy := [name for name, each in scheduled.items() if each.busy_with]:
        raise RackctlError(f"{fold(busy)} is busy, as with {scheduled[busy[0]].busy_with}. Wait for that, or end it.")
    if drained and (taking := [name for name, each in scheduled.items() if each.takes_jobs]):
        raise RackctlError(f"{fold(taking)} still takes jobs. Drain it in the scheduler first.")
    if drained and (rebooting := [name for name, each in scheduled.items() if each.is_rebooting]):
        raise RackctlError(f"The scheduler is rebooting {fold(rebooting)}, and may then give it jobs. Wait for that.")


def require_visible_drains(site: Site) -> None:
    """For a command that drains. It could not tell its own drain from somebody else's, and would undo both."""
    if (commands := site.settings.scheduler.commands) and commands.down is None:
        raise RackctlError(
            "scheduler.commands in site.yml has no 'down', so rackctl cannot see who has drained a node. "
            "Add a command that prints the names of the nodes that are out of service."
        )


def why_busy(scheduler: Scheduler | None, name: str, *, assumes_idle: bool) -> Finding | None:
    """Asks afresh, and raises SchedulerError. `assumes_idle` applies only if the scheduler does not know the node."""
    scheduled = scheduler.state_of(name, fresh=True) if scheduler else None
    if scheduled is None:
        return None if assumes_idle else unseen_jobs()
    return finding("node.runs_jobs", f"it is busy with {scheduled.busy_with}") if scheduled.busy_with else None


def unseen_jobs() -> Finding:
    return finding("node.may_run_jobs", "no scheduler has this node, so its jobs cannot be seen")


def record_state(context: Context, name: str, state: SchedulerState | None) -> None:
    summary, reason = (state.summary, state.our_reason or state.others_reason) if state else (Scheduled.MISSING, None)
    context.journal.scheduler_readings.set(name, SchedulerReading(summary, context.clock.now(), reason))


def record_states(context: Context, nodes: Sequence[Node]) -> str | None:
    """For the views that contact nothing. Returns why the scheduler could not be asked."""
    scheduler, at, problem = context.new_scheduler(), context.clock.now(), None
    if scheduler is None:
        return None
    try:
        summaries = {node.name: scheduler.summary_of(node.name) for node in nodes}
    except SchedulerError as error:
        summaries, problem = {node.name: (Scheduled.UNKNOWN, None) for node in nodes}, str(error)
    with context.journal.transaction():
        for name, (state, reason) in summaries.items():
            context.journal.scheduler_readings.set(name, SchedulerReading(state, at, reason))
    return problem
