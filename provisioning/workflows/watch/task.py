"""The task that takes one drained node back into service."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from provisioning.model.findings import Finding, any_blocks
from provisioning.model.hardware import Power
from provisioning.model.node import Node
from provisioning.model.status import LAST_STEP, VERIFY, NodeStatus, State
from provisioning.model.triage import Remediation
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Failed, Halt, Outcome, Paused
from provisioning.workflows.node.assessment import Assessment
from provisioning.workflows.node.task import NodeTask, Options, Steps

_FAILED_BOOTS = ("power.stuck", "post.halted", "ssh.unreachable")


@dataclass(frozen=True)
class Order:
    remediation: Remediation | None = None
    powers_on: bool = False
    """If the node is off."""
    is_by_hand: bool = False
    loads: bool = True
    is_mended: bool = False


class ReturnTask(NodeTask):
    def __init__(self, context: Context, options: Options, node: Node, steps: Steps[ReturnTask], order: Order) -> None:
        findings = context.journal.record(node.name).status.findings
        super().__init__(context, options, node, steps, NodeStatus(node.name, "prepare", findings=findings))
        self.order, self.power.staggers_reboots = order, True
        self.obstacle: Finding | None = None
        """What stopped it, if that says nothing about the node's health."""
        self.has_booted = self.is_on = False
        self.assessment: Assessment | None = None

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        if not isinstance(outcome := super().attempt(step), Failed):
            return outcome
        if any(each.cause in _FAILED_BOOTS for each in outcome.findings) and self.is_recorded:
            self.change(transitions.restart_ended)
            return outcome
        self.obstacle = next((each for each in outcome.findings if not each.is_from_check), None)
        return Failed([]) if any_blocks(self.notes) else Paused()

    def publish(self, status: NodeStatus) -> None:
        """Its steps are all part of `verify` to the other commands."""
        super().publish(status if status.step == LAST_STEP else replace(status, step=VERIFY))

    def check_before_write(self) -> None:
        """A host that is off runs no job, and must get its power back even if the scheduler is away."""
        if self.bmc.power() is not Power.OFF:
            self.require_drained_and_idle()

    def require_drained_and_idle(self) -> None:
        if (why := self.why_in_use()) is not None:
            raise Halt(Failed([finding("node.runs_jobs", why)]))

    def why_in_use(self) -> str | None:
        if (scheduled := self.drain.read(fresh=True)) is None:
            return "the scheduler does not know it, so its jobs cannot be seen"
        if scheduled.busy_with:
            return f"it is busy with {scheduled.busy_with}"
        if scheduled.takes_jobs is not False or scheduled.is_out_by_itself:
            return "the scheduler may give it a job at any moment"
        is_an_operators = self.record.state.operator_drain and not self.order.is_by_hand
        return "somebody else has drained it too" if scheduled.others_reason or is_an_operators else None

    def take_verdict(self, assessment: Assessment) -> None:
        """A host that answers has got past whatever stopped an earlier boot."""
        verdict = self.host.record_verdict(assessment)
        self.notes = list(lifecycle.after_check(self.state, self.notes, verdict, clears_steps=assessment.was_reached))
        self.change(transitions.diagnosed, self.notes)

    @property
    def unfinished(self) -> Finding | None:
        """Once it has ended: why the node takes no jobs, if no finding says so."""
        left_drained = next((each for each in self.notes if each.cause == "rollout.left_drained"), None)
        if self.status.state is State.READY and left_drained:
            return finding("node.skipped", *left_drained.evidence)
        is_stopped = self.status.state in (State.HELD, State.PENDING)
        return finding("node.skipped", "it was put on hold") if is_stopped else None

    @property
    def may_retest(self) -> bool:
        """Whether a test that the node has failed may be run again."""
        drain = self.state.fault_drain
        return self.order.loads and (self.order.is_by_hand or (drain is not None and drain.may_retest))

    @property
    def is_restarting(self) -> bool:
        return self.state.fault_drain is not None and self.state.fault_drain.restarted_at is not None
