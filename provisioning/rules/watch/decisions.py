"""What `watch` does next with one node, or whom the node waits for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioning.model.findings import Action, Finding, Retest, Severity
from provisioning.model.node import Node
from provisioning.model.node_state import FaultDrain, Record
from provisioning.model.scheduling import SchedulerState
from provisioning.model.tickets import Route
from provisioning.model.triage import Remediation
from provisioning.model.watch import Decision, Party, WatchAction, WatchNotes
from provisioning.rules import lifecycle
from provisioning.rules.census import counted
from provisioning.rules.health.fleet import WIDESPREAD
from provisioning.rules.lifecycle import Obstacle, Operation
from provisioning.rules.triage.correlation import SITE
from provisioning.rules.triage.remedies import cures_of, remedy_for
from provisioning.rules.watch.silence import Sighting, is_off_on_purpose

UNRESPONSIVE, LOAD_FAILED = "node.unresponsive", "node.load_failed"
PARTIES = {Route.HANDS: Party.HANDS, Route.VENDOR: Party.VENDOR, Route.US: Party.OPERATORS}
_DAY, _LONGEST_RESTART = 86400, 3600
_MOST_POWER_ONS_A_DAY = 3
_MOST_FAILED_LOADS = 2
_OF_ANOTHER_MACHINE = ("identity.", "host.wrong_machine")
_KEEP_US_OUT = (*_OF_ANOTHER_MACHINE, "bmc.", "network.", "rack.unreachable", "ssh.host_key_changed")


@dataclass(frozen=True)
class Policy:
    tries: int
    off_for: float
    returns_a_day: int
    routes: Mapping[str, Route]


@dataclass(frozen=True)
class Situation:
    node: Node
    record: Record
    scheduled: SchedulerState | None
    seen: Sighting | None
    """None if this pass has not checked it."""
    notes: WatchNotes
    now: float
    is_booting: bool = False


def own_faults(record: Record) -> list[Finding]:
    """Those that a check of this very node has shown."""
    return [each for each in record.status.findings if _is_own_fault(each)]


def _is_own_fault(found: Finding) -> bool:
    is_shown = found.severity is Severity.FAULT and found.is_from_check
    return is_shown and found.subject != SITE and not found.cause.startswith(_OF_ANOTHER_MACHINE)


def has_doubted_fault(record: Record) -> bool:
    """One that so many nodes have that it is not believed. It drains no node, but it trips the breaker."""
    widespread = (each for each in record.status.findings if each.cause == WIDESPREAD)
    return any(_is_own_fault(symptom) for each in widespread for symptom in each.symptoms)


def is_of_interest(record: Record) -> bool:
    """The scheduler is asked about such a node."""
    return bool(own_faults(record) or record.state.drained or record.state.operator_drain)


def would_not_start(record: Record) -> bool:
    """It is off because our own power-on failed, and not because somebody is at work on it."""
    return any(each.cause == "power.stuck" for each in record.status.findings)


def _wait(party: Party, why: str, due: float | None = None) -> Decision:
    return Decision(WatchAction.WAIT, why, party, due=due)


def decide(of: Situation, policy: Policy) -> Decision | None:
    """For a node that `is_of_interest`."""
    state, scheduled, faults = of.record.state, of.scheduled, own_faults(of.record)
    if refusal := lifecycle.refusal(of.node, of.record, Operation.KEEP_IN_SERVICE):
        return _wait(Party.RACKCTL if refusal.obstacle is Obstacle.DRIVEN else Party.OPERATORS, refusal.reason)
    if scheduled is None:
        return _wait(Party.OPERATORS, "the scheduler does not know it, so its jobs cannot be seen")
    if scheduled.takes_jobs and faults:
        return Decision(WatchAction.DRAIN, faults[0].cause)
    if scheduled.takes_jobs and state.operator_drain and not state.operator_drain.is_confirmed:
        return _wait(Party.OPERATORS, "its `rackctl drain` has not finished, and it takes jobs")
    if scheduled.takes_jobs:
        is_ours = state.fault_drain or state.operator_drain
        return Decision(WatchAction.FORGET, "somebody has resumed it") if is_ours else None
    if state.operator_drain:
        return _wait(Party.OPERATORS, f"drained by an operator: {state.operator_drain.reason}")
    if scheduled.is_only_down or scheduled.has_unkillable_job:
        if state.fault_drain or (faults and not state.drained):
            return Decision(WatchAction.DRAIN, state.fault_drain.cause if state.fault_drain else faults[0].cause)
    elif state.fault_drain and not scheduled.others_reason:
        return _while_out(of, state.fault_drain, scheduled, policy)
    if state.drained and not scheduled.is_drained_by_another:
        return _wait(Party.OPERATORS, "another command left it drained; `rackctl resume` gives it back")
    if faults and scheduled.our_reason and not scheduled.is_rebooting:
        return Decision(WatchAction.DRAIN, faults[0].cause)
    return _wait(Party.OPERATORS, f"somebody else has drained it: {scheduled.others_reason or 'no reason is known'}")


def _while_out(of: Situation, drain: FaultDrain, scheduled: SchedulerState, policy: Policy) -> Decision:
    state, seen, blockers = of.record.state, of.seen, [each for each in of.record.status.findings if each.blocks]
    if scheduled.busy_with:
        return _wait(Party.JOBS, f"it is drained, and still runs {scheduled.busy_with}")
    if refusal := lifecycle.unfinished_configure(of.record):
        return _wait(Party.OPERATORS, refusal.reason)
    if seen is None:
        return _wait(Party.RACKCTL, "another command had it during this pass")
    if is_off_on_purpose(seen, state.power_order):
        return _wait(Party.OPERATORS, "it was switched off on purpose; `rackctl resume` switches it on")
    if seen.gpus_are_in_use:
        return _wait(Party.OPERATORS, "its GPUs are in use, though the scheduler has no job there")
    # After so long, whoever has switched it off may be at work on it.
    is_abandoned = seen.is_off and of.now - (drain.restarted_at or 0) > _LONGEST_RESTART
    if drain.restarted_at and not (is_abandoned or any(map(_keeps_us_out, blockers))):
        return Decision(WatchAction.REMEDIATE, "its restart was interrupted")
    if of.is_booting or scheduled.is_rebooting:
        return _wait(Party.RACKCTL, "it is booting")
    remediation = next_remediation(blockers, state.remediations, policy.tries)
    if seen.is_off and not (remediation and would_not_start(of.record)):
        return _while_off(of, drain, policy)
    if seen.answers and all(_may_pass_a_retest(each, drain) for each in blockers):
        return _once_it_passes(of, drain, scheduled, policy)
    if remediation:
        return Decision(WatchAction.REMEDIATE, blockers[0].cause, remediation=remediation)
    if any(each.retest is Retest.ACCEPT for each in blockers):
        return _wait(Party.OPERATORS, "a part was replaced, which `rackctl accept` must record")
    routes = [remedy_for(each, policy.routes).route for each in blockers] or [Route.US]
    causes = ", ".join(dict.fromkeys(each.cause for each in blockers)) or "it does not answer"
    return _wait(PARTIES[min(routes, key=list(Route).index)], causes)


def _while_off(of: Situation, drain: FaultDrain, policy: Policy) -> Decision:
    """A technician shuts a server down some minutes before the cords come out."""
    if sum(of.now - each < _DAY for each in drain.power_ons) >= _MOST_POWER_ONS_A_DAY:
        return _wait(Party.OPERATORS, f"it is off again, after {_MOST_POWER_ONS_A_DAY} power-ons in a day")
    if of.now < (due := (of.notes.off_since or of.now) + policy.off_for):
        return _wait(Party.RACKCTL, "it is off, and somebody may be working on it", due)
    return Decision(WatchAction.POWER_ON, "it is off, as after a repair")


def _may_pass_a_retest(found: Finding, drain: FaultDrain) -> bool:
    """No sweep clears these. Only a load does, or the sign that a technician has been at the server."""
    if found.cause == LOAD_FAILED:
        return drain.may_retest or drain.failed_loads < _MOST_FAILED_LOADS
    if found.retest is Retest.BURN_IN:
        return drain.may_retest
    return drain.was_off and found.retest is Retest.MENDED and found.action is Action.REPAIR


def returns_in_the_last_day(record: Record, now: float) -> int:
    return sum(0 <= now - each < _DAY for each in record.state.returns)


def _once_it_passes(of: Situation, drain: FaultDrain, scheduled: SchedulerState, policy: Policy) -> Decision:
    recent = returns_in_the_last_day(of.record, of.now)
    if recent >= policy.returns_a_day and not drain.was_off:
        return _wait(Party.OPERATORS, f"it has failed again after {counted(recent, 'return')} in a day")
    if scheduled.is_absent:
        why = "it passes its checks, and the scheduler has no contact with it"
        return Decision(WatchAction.WAIT, why, Party.OPERATORS, is_stuck=True)
    return Decision(WatchAction.RESUME, "it passes its checks")


def next_remediation(blockers: Sequence[Finding], tried: Sequence[Remediation], most_tries: int) -> Remediation | None:
    """A node that needs a technician anyway is left as it is."""
    needs_hands = any(each.action is Action.REPAIR and not cures_of(each.cause) for each in blockers)
    if needs_hands or any(map(_keeps_us_out, blockers)):
        return None
    # Whoever works on another fault may have the server in its BIOS setup, or its cable out.
    has_other_work = any(each.severity is Severity.FAULT and each.action is not Action.REBOOT for each in blockers)
    asking = (each for each in blockers if not (has_other_work and each.cause == UNRESPONSIVE))
    wanted = {each for found in asking for each in _asked_by(found)}
    return next((each for each in Remediation if each in wanted and tried.count(each) < most_tries), None)


def _keeps_us_out(found: Finding) -> bool:
    return found.cause.startswith(_KEEP_US_OUT) and not cures_of(found.cause)


def _asked_by(found: Finding) -> Sequence[Remediation]:
    if found.cause == UNRESPONSIVE:
        return Remediation.REBOOT, Remediation.AC_CYCLE
    if found.action is Action.REBOOT and found.severity is Severity.FAULT:
        return (Remediation.REBOOT,)
    return [each for each in cures_of(found.cause) if each is not Remediation.RETRY]
