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
from provisioning.rules.health.fleet import WIDESPREAD
from provisioning.rules.lifecycle import Obstacle, Operation
from provisioning.rules.triage.correlation import SITE
from provisioning.rules.triage.remedies import cures_of, remedy_for
from provisioning.rules.watch.silence import Sighting, is_off_on_purpose

UNRESPONSIVE, LOAD_FAILED = "node.unresponsive", "node.load_failed"
PARTIES = {Route.HANDS: Party.HANDS, Route.VENDOR: Party.VENDOR, Route.US: Party.OPERATORS}
_DAY = 86400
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
    seen: Sighting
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
    is_others = scheduled.others_reason and not scheduled.is_out_by_itself
    if state.fault_drain and not is_others:
        return _while_out(of, state.fault_drain, scheduled, policy)
    if state.drained and not is_others:
        return _wait(Party.OPERATORS, "another command left it drained; `rackctl resume` gives it back")
    # A node that is only down gets jobs again as soon as it answers.
    if faults and not scheduled.is_rebooting and (scheduled.is_out_by_itself or scheduled.our_reason):
        return Decision(WatchAction.DRAIN, faults[0].cause)
    return _wait(Party.OPERATORS, f"somebody else has drained it: {scheduled.others_reason or 'no reason is known'}")


def _while_out(of: Situation, drain: FaultDrain, scheduled: SchedulerState, policy: Policy) -> Decision:
    state, blockers = of.record.state, [each for each in of.record.status.findings if each.blocks]
    if scheduled.busy_with:
        return _wait(Party.JOBS, f"it is drained, and still runs {scheduled.busy_with}")
    if refusal := lifecycle.unfinished_configure(of.record):
        return _wait(Party.OPERATORS, refusal.reason)
    if is_off_on_purpose(of.seen, state.power_order):
        return _wait(Party.OPERATORS, "it was switched off on purpose; `rackctl resume` switches it on")
    if drain.is_restarting and not any(map(_keeps_us_out, blockers)):
        return Decision(WatchAction.REMEDIATE, "its restart was interrupted")
    if of.is_booting or scheduled.is_rebooting:
        return _wait(Party.RACKCTL, "it is booting")
    remediation = next_remediation(blockers, state.remediations, policy.tries)
    if of.seen.is_off and not (remediation and would_not_start(of.record)):
        return _while_off(of, drain, policy)
    may_pass = of.seen.answers and all(_may_pass_a_retest(each, drain) for each in blockers)
    if of.seen.gpus_are_in_use and (may_pass or remediation):
        return _wait(Party.OPERATORS, "its GPUs are in use, though the scheduler has no job there")
    if may_pass:
        return _once_it_passes(of, drain, policy)
    if remediation:
        return Decision(WatchAction.REMEDIATE, blockers[0].cause, remediation=remediation)
    routes = [remedy_for(each, policy.routes).route for each in blockers] or [Route.US]
    causes = ", ".join(dict.fromkeys(each.cause for each in blockers)) or "it does not answer"
    if any(each.retest is Retest.ACCEPT for each in blockers):
        return _wait(Party.OPERATORS, "a part was replaced, which `rackctl accept` must record")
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
        return drain.was_off or drain.failed_loads < _MOST_FAILED_LOADS
    needs_hands = found.retest is Retest.MENDED and found.action is Action.REPAIR
    return drain.was_off and (needs_hands or found.retest is Retest.BURN_IN)


def _once_it_passes(of: Situation, drain: FaultDrain, policy: Policy) -> Decision:
    recent = [each for each in of.record.state.returns if 0 <= of.now - each < _DAY]
    if len(recent) >= policy.returns_a_day and not drain.was_off:
        return _wait(
            Party.OPERATORS, f"it has failed again after {len(recent)} returns in a day, and stays out for now"
        )
    return Decision(WatchAction.RESUME, "it passes its checks")


def next_remediation(blockers: Sequence[Finding], tried: Sequence[Remediation], most_tries: int) -> Remediation | None:
    """A node that needs a technician anyway is left as it is."""
    needs_hands = any(each.action is Action.REPAIR and not cures_of(each.cause) for each in blockers)
    if needs_hands or any(map(_keeps_us_out, blockers)):
        return None
    wanted = {each for found in blockers for each in _asked_by(found)}
    return next((each for each in Remediation if each in wanted and tried.count(each) < most_tries), None)


def _keeps_us_out(found: Finding) -> bool:
    return found.cause.startswith(_KEEP_US_OUT) and not cures_of(found.cause)


def _asked_by(found: Finding) -> Sequence[Remediation]:
    if found.cause == UNRESPONSIVE:
        return Remediation.REBOOT, Remediation.AC_CYCLE
    if found.action is Action.REBOOT and found.severity is Severity.FAULT:
        return (Remediation.REBOOT,)
    return [each for each in cures_of(found.cause) if each is not Remediation.RETRY]
