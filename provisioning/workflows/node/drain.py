"""Takes a node out of the scheduler, and gives it back only if the drain is ours."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.node_state import NodeState, OperatorDrain
from provisioning.model.scheduling import SchedulerState
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.workflows.engine.outcomes import Failed, Halt, Outcome
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.scheduler import record_state, require_visible_drains, unseen_jobs, why_busy

if TYPE_CHECKING:
    from provisioning.workflows.node.task import NodeTask


def _busy_while_rebooting(scheduled: SchedulerState) -> SchedulerState:
    """Such a reboot would cut into our work, and its end can put the node back in service."""
    if scheduled.is_rebooting and not scheduled.busy_with:
        return replace(scheduled, busy_with="a reboot by the scheduler")
    return scheduled


def _purpose(state: NodeState) -> str:
    return "retired" if state.retirement else "repair" if state.reprovision else "bring-up"


class Drain:
    """A rollout's drain is stored apart from a bring-up's, so that neither gives back a node that the other has."""

    def __init__(self, task: NodeTask) -> None:
        self._task, self._name, self._rollout = task, task.node.name, task.options.rollout
        self.was_made = False
        """By this very command."""

    @property
    def _is_ours(self) -> bool:
        return self._task.state.maintenance.drained if self._rollout else self._task.state.drained

    def _record(self, *, drained: bool) -> None:
        if self._rollout:
            self._task.change(transitions.rollout_progressed, drained=drained)
        else:
            self._task.change(transitions.drained, is_drained=drained)

    def _is_needed(self, scheduled: SchedulerState) -> bool:
        """A node that is only down would get jobs as soon as its new system answers. A reboot is waited for instead."""
        return scheduled.takes_jobs is not False or (scheduled.is_only_down and not self._rollout)

    def read(self, *, fresh: bool) -> SchedulerState | None:
        """None if there is no scheduler, or it does not know the node."""
        scheduler = self._task.context.scheduler
        return scheduler.state_of(self._name, fresh=fresh) if scheduler else None

    def require_no_jobs(self) -> None:
        """Every command stops a host through here."""
        task = self._task
        if lifecycle.may_run_jobs(task.record) and (
            found := why_busy(task.context.scheduler, self._name, assumes_idle=task.counts_as_idle)
        ):
            raise Halt(Failed([found]))

    def await_idle(self, *, fresh: bool, assumes_idle: bool) -> Outcome | None:
        """None once it takes no jobs and runs none. Somebody, or a health check, may have resumed it meanwhile."""
        task, scheduler = self._task, self._task.context.scheduler
        scheduled = self.read(fresh=fresh)
        if scheduler is None or scheduled is None:
            return None if assumes_idle else Failed([unseen_jobs()])
        if scheduled.takes_jobs is None:
            require_visible_drains(task.site)
        scheduled = _busy_while_rebooting(scheduled)
        # An old answer is good only for going on waiting.
        if not fresh and (scheduled.takes_jobs or not scheduled.busy_with):
            return self.await_idle(fresh=True, assumes_idle=assumes_idle)
        if fresh:
            scheduled = self.take(scheduler, scheduled)
        if not scheduled.busy_with:
            task.timers.stop(Timer.DRAIN)
            return None
        cause, deadline = "rollout.deferred" if self._rollout else "node.not_withdrawn", task.deadlines.drain
        late = finding(cause, f"after {deadline:g} s it still runs {scheduled.busy_with}")
        return task.timers.wait(
            Timer.DRAIN, f"waiting for {scheduled.busy_with}", task.polling.scheduler, deadline, late
        )

    def take(self, scheduler: Scheduler, scheduled: SchedulerState) -> SchedulerState:
        """Drains the node unless it is out already, and returns what is read back."""
        if not self._is_needed(scheduled):
            return _busy_while_rebooting(scheduled)
        self._begin(scheduler)
        after = scheduler.state_of(self._name, fresh=True)
        if after is None or after.takes_jobs:
            raise SchedulerError(f"{self._name} was drained, and still takes jobs")
        record_state(self._task.context, self._name, after)
        return _busy_while_rebooting(after)

    def _begin(self, scheduler: Scheduler) -> None:
        with self._task.journal.transaction():
            self._task.log_intent("drain")
            self._record(drained=True)
        self.was_made = True
        scheduler.drain(self._name, self._rollout or _purpose(self._task.state))

    def begin_if_possible(self) -> None:
        """For a node that has failed while in service."""
        scheduler = self._task.context.scheduler
        with suppress(SchedulerError):
            scheduled = self.read(fresh=True)
            if scheduler and scheduled and scheduled.takes_jobs:
                self._begin(scheduler)

    def undo(self, *, also_an_operators: bool = False) -> str | None:
        """Returns the other reason, if somebody has drained the node over ours."""
        task, scheduler = self._task, self._task.context.scheduler
        lifted = task.record.state.operator_drain if also_an_operators else None
        if not (self._is_ours or lifted):
            return None
        if scheduler is None:
            raise SchedulerError("rackctl drained it, and site.yml names no scheduler any more")
        scheduled = scheduler.state_of(self._name, fresh=True)
        if scheduled and scheduled.takes_jobs is None:
            require_visible_drains(task.site)
        if scheduled and not (scheduled.takes_jobs or scheduled.others_reason or self._operators_reason(lifted)):
            scheduled = self._resume(scheduler, lifted)
        with task.journal.transaction():
            self._record(drained=False)
            if lifted and not self._operators_reason(lifted):
                task.change(transitions.drained_by_an_operator, None)
            record_state(task.context, self._name, scheduled)
        return self._operators_reason(None) or (scheduled.others_reason if scheduled else None)

    def _operators_reason(self, lifted: OperatorDrain | None) -> str | None:
        drain = self._task.record.state.operator_drain
        return drain.reason if drain and drain != lifted else None

    def _resume(self, scheduler: Scheduler, lifted: OperatorDrain | None) -> SchedulerState | None:
        self._task.log_intent("resume")
        scheduler.resume(self._name)
        # `rackctl drain` takes no lease, so it may have come between the look and the resume.
        if reason := self._operators_reason(lifted):
            scheduler.drain(self._name, reason)
        scheduled = scheduler.state_of(self._name, fresh=True)
        if scheduled and scheduled.takes_jobs is False and not (scheduled.others_reason or reason):
            raise SchedulerError(f"{self._name} was resumed, and is still drained")
        return scheduled
