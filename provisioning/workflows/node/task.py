"""One node's way through the steps of a command, under the node's lease."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.findings import Finding, merge
from provisioning.model.node import Node
from provisioning.model.node_state import Checkpoint, Record
from provisioning.model.profile import Profile
from provisioning.model.status import LAST_STEP, VERIFY, NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.lifecycle import Refusal
from provisioning.workflows import failures
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Halt, Held, Outcome, Paused, Wait
from provisioning.workflows.engine.timers import Timer, Timers
from provisioning.workflows.node.bmc_update.updates import BmcUpdates, Uploads
from provisioning.workflows.node.drain import Drain
from provisioning.workflows.node.host import Host
from provisioning.workflows.node.power import PowerControl
from provisioning.workflows.node.roles import Roles
from provisioning.workflows.node.state import Arguments, Transition, change, skipped
from provisioning.workflows.playbooks.runs import PlaybookRuns

AnyTask = TypeVar("AnyTask", bound="NodeTask")
Steps = Mapping[str, Callable[[AnyTask], Outcome]]
"""By name, in order. A step observes before it acts, and never sleeps."""
_REFUSALS_TO_GIVE_UP = 3


@dataclass(frozen=True)
class Options:
    """How a command drives all its nodes."""

    on_status: Callable[[NodeStatus], None]
    on_end: Callable[[Any], None] = lambda _task: None
    uses_bmc: bool = True
    obeys_holds: bool = False
    assumes_idle: bool = False
    """--in-service: a node that is unknown to the scheduler counts as idle."""
    remediates: bool = False
    rollout: str | None = None
    """Its kind, if the command is one."""
    uploads: Uploads | None = None
    """None if the command gives the BMC no jobs."""
    playbooks: PlaybookRuns | None = None


class NodeTask:
    def __init__(self, context: Context, options: Options, node: Node, steps: Steps[Self], start: NodeStatus) -> None:
        self.context, self.options, self.node, self.status = context, options, node, start
        self.site, self.journal = context.site, context.journal
        self.profile = context.site.profile_of(node) or Profile()
        self.deadlines, self.polling = context.settings.deadlines, context.settings.polling
        self.state, self.notes, self.timers = self.record.state, list(start.findings), Timers(context.clock)
        self.power, self.host, self.drain, self.updates = PowerControl(self), Host(self), Drain(self), BmcUpdates(self)
        self.roles, self.is_recorded = Roles(self), False
        """Whether the task's progress is stored as the node's status."""
        self.refusals = 0
        """How many ticks in a row have ended with a refusal."""
        self.on_close = ExitStack()
        self.on_close.callback(options.on_end, self)
        self.on_close.callback(self.journal.end_lease, node.name)
        if options.uses_bmc:
            self.session = context.leased_session(node)
            self.bmc = Control(self.session, self.state.service_tag or node.service_tag)
            self.on_close.callback(self.session.close)
        self.on_close.callback(self.updates.give_back_slot)
        if options.playbooks:
            self.on_close.callback(options.playbooks.leave, node.name)
        self._steps: Steps[Any] = steps
        self._hold: Refusal | None = None
        self._has_old_login = options.uses_bmc and bool(self.journal.login_ledger(str(node.endpoint)).left_open())

    def tick(self) -> Wait | None:
        if self.status.state is not State.RUNNING:
            self._move(state=State.RUNNING)
        match outcome := self.attempt(self._steps[self.status.step]):
            case Wait():
                self._move(detail=outcome.reason)
                return outcome
            case Done():
                self.timers.stop_all()
                names = list(self._steps)
                if following := names[names.index(self.status.step) + 1 :]:
                    self._move(step=following[0], detail="")
                    return Wait(0)
                self._move(step=LAST_STEP, state=State.READY, detail="")
            case Paused():
                self._move(state=State.PENDING, detail="")
            case Failed(findings) | Held(findings):
                self.note(*findings)
                self._move(state=State.FAILED if isinstance(outcome, Failed) else State.HELD, detail="")
        self.close()
        return None

    def close(self) -> None:
        self.on_close.close()

    def _move(self, **changes: Any) -> None:
        if (status := replace(self.status, findings=merge(self.notes), **changes)) != self.status:
            self.status = status
            self.publish(status)

    def publish(self, status: NodeStatus) -> None:
        # An operator's hold is kept apart from the status, so that a released node goes on where it was.
        if self.is_recorded and self._hold is None:
            self.change(transitions.moved, status)
        self.options.on_status(status)

    @property
    def unrecorded_outcome(self) -> NodeStatus:
        """For a task that stored nothing. A hold that stopped it leaves no finding of its own."""
        return skipped(self.status, self._hold)

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        """Runs the step once. After an error it gets another tick, and so reads again before it writes again."""
        if self._is_held():
            return Held([])
        began = self.context.clock.monotonic()
        try:
            outcome = self._run(step)
            self.timers.stop(Timer.OUTAGE)
            self.refusals = 0
        except (Cancelled, RackctlError):
            raise
        except Exception as error:
            outcome = self._after_error(error)
        finally:
            if self.options.uses_bmc:
                self.session.rest()
        if not (isinstance(outcome, Wait) and outcome.until):
            # It may have been given a slot, and then found something else to wait for.
            self.updates.give_back_slot()
        if isinstance(outcome, Failed) and self.status.step == VERIFY and self.is_recorded:
            return self.host.store_bmc_troubles(outcome, began)
        return outcome

    def _is_held(self) -> bool:
        playbooks = self.options.playbooks
        if self.options.obeys_holds and not (playbooks and playbooks.has_started(self.node.name)):
            self._hold = lifecycle.held_by_an_operator(self.node, self.record)
        return self._hold is not None

    def _run(self, step: Callable[[Any], Outcome]) -> Outcome:
        if self.refusals:
            self.power.forget_requests()
        if self.options.uses_bmc:
            self.session.may_be_restarting = self.updates.bmc_may_restart
        if self._has_old_login:
            # A new login closes the one that a killed command left. The steps that remain may need none.
            self._has_old_login = False
            with suppress(BmcError):
                self.bmc.service_tag()
        if conflict := lifecycle.tag_conflict(self.node, self.state):
            return Failed([conflict])
        try:
            return step(self)
        except Halt as halt:
            return halt.outcome

    def _after_error(self, error: Exception) -> Outcome:
        found, may_restart = failures.as_finding(error), self.updates.bmc_may_restart
        self.journal.log(self.node.name, "error", f"{found.cause}: {found.evidence[0]}")
        if failures.is_outage(error, bmc_may_restart=may_restart):
            self.timers.stop(Timer.READ_BACK)
            # An iDRAC is away for minutes after its own update.
            deadline = self.deadlines.flash if may_restart else self.deadlines.outage
            return self.timers.wait(Timer.OUTAGE, f"waiting out {found.cause}", self.polling.bmc, deadline, found)
        if isinstance(error, failures.REFUSALS) and not self.is_last_refusal:
            self.refusals += 1
            return Wait(self.polling.power, f"looking again after {found.cause}")
        return Failed([found])

    @property
    def is_last_refusal(self) -> bool:
        return self.refusals + 1 >= _REFUSALS_TO_GIVE_UP

    def check_before_write(self) -> None:
        """Raises Halt if the machine must be left alone. Bring-ups and rollouts each have their reasons."""

    @property
    def counts_as_idle(self) -> bool:
        """For a node that is unknown to the scheduler."""
        return self.options.assumes_idle or not lifecycle.may_be_in_service(self.record)

    def note(self, *findings: Finding) -> None:
        """Keeps findings with the node, though they do not stop it."""
        self.notes += findings

    def drop_notes(self, is_outdated: Callable[[Finding], bool]) -> None:
        self.notes = [each for each in self.notes if not is_outdated(each)]

    @property
    def record(self) -> Record:
        return self.journal.record(self.node.name)

    def change(self, transition: Transition[Arguments], /, *values: Arguments.args, **named: Arguments.kwargs) -> None:
        self.state = change(self.journal, self.node.name, transition, *values, **named).state

    def update(self, **changes: Any) -> None:
        if replace(self.state, **changes) != self.state:
            self.change(transitions.progressed, **changes)

    def log_intent(self, intent: str) -> None:
        """It is on disk before the action that it names."""
        self.journal.log(self.node.name, "intent", intent)

    def reached(self, checkpoint: Checkpoint) -> int:
        return self.state.attempt.get(checkpoint, 0)

    def reach(self, checkpoint: Checkpoint, count: int = 1) -> None:
        self.update(attempt=self.state.attempt | {checkpoint: count})

    def take_back(self, *checkpoints: Checkpoint) -> None:
        self.update(attempt={key: each for key, each in self.state.attempt.items() if key not in checkpoints})
