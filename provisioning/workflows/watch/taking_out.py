"""Drains the nodes that have a fault, as far as the circuit breaker and the budget allow."""

from collections.abc import Mapping, Set
from dataclasses import replace

from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.node import Node
from provisioning.model.rollout import share_of
from provisioning.model.watch import EVENT, Decision, Party, WatchAction
from provisioning.rules import transitions
from provisioning.rules.census import counted
from provisioning.rules.lifecycle import Operation
from provisioning.rules.watch import breaker as breakers
from provisioning.rules.watch.decisions import has_doubted_fault
from provisioning.workflows.context import Context
from provisioning.workflows.node.scheduler import record_state
from provisioning.workflows.node.state import change, refusal_of
from provisioning.workflows.rollout.budget import read_availability

_BUDGET_IF_UNSET, _LEAST_BUDGET_IF_UNSET = "15%", 4
_TRIPPED = "the circuit breaker has tripped; `rackctl watch --reset-breaker` resets it"


def held_back(context: Context, faulty: Mapping[str, str], seen: Set[str], *, acts: bool) -> dict[str, Decision]:
    """Those of the `faulty` nodes, each with its cause, that may not be drained. If it `acts`, the rest are counted."""
    journal, how, now = context.journal, context.settings.watch, context.clock.now()
    records = [each for each in journal.records([node.name for node in context.site.nodes]) if each.state.was_ready]
    doubted = {each.status.name for each in records if has_doubted_fault(each) and not each.state.drained}
    most = breakers.most_drains(how.breaker_count, how.breaker_share, len(records))
    held = _beyond_the_budget(context, faulty, len(records)) if faulty else {}
    with journal.transaction():
        before = journal.watch.breaker()
        breaker = breakers.after_pass(before, {*faulty, *doubted}, seen, now, how.breaker_window, most)
        if breaker.tripped_at:
            held = dict.fromkeys(faulty, _TRIPPED if acts or before.tripped_at else "the circuit breaker would trip")
        breaker = breakers.with_drains(breaker, faulty.keys() - held.keys(), now)
        if acts and breaker != before:
            journal.watch.set_breaker(breaker)
        for name in sorted({*breaker.held} - {*before.held}) if acts else ():
            journal.log(name, EVENT, "left in service by the circuit breaker")
    return {
        name: Decision(WatchAction.WAIT, f"it has {faulty[name]} and is not drained: {why}", Party.OPERATORS)
        for name, why in held.items()
    }


def _beyond_the_budget(context: Context, faulty: Mapping[str, str], fleet: int) -> dict[str, str]:
    """Unless the site sets the budget, faults may use more of it than rollouts: a broken node is no use in service."""
    policy = context.settings.rollout
    availability = read_availability(context, policy, None)
    is_set = "max_unavailable" in policy.model_fields_set
    budget = availability.budget if is_set else max(share_of(_BUDGET_IF_UNSET, fleet), _LEAST_BUDGET_IF_UNSET)
    out = set(availability.down) - set(availability.serving)
    in_service = [name for name in faulty if name not in out]
    why = f"only {counted(budget, 'node')} may be out at once; rollout.max_unavailable in site.yml sets that"
    return dict.fromkeys(in_service[max(budget - len(out), 0) :], why)


def drain_for_a_fault(context: Context, scheduler: Scheduler, node: Node, cause: str) -> bool:
    """Raises SchedulerError. False if another command has taken the node meanwhile."""
    journal, name = context.journal, node.name
    with journal.leasing([name]) as leased:
        if not leased or refusal_of(journal, node, Operation.KEEP_IN_SERVICE):
            return False
        # Somebody may have drained it since the pass looked, and their reason must not become ours.
        before = scheduler.state_of(name, fresh=True)
        if before is None or not (before.needs_our_drain or before.has_unkillable_job or before.our_reason):
            return False
        with journal.transaction():
            if before.takes_jobs:
                forget_lifted_drain(context, name)
            journal.log(name, "intent", "drain")
            journal.watch.notes.set(name, replace(journal.watch.notes_of(name), obstacle=""))
            change(journal, name, transitions.drained_for_a_fault, cause, context.clock.now())
        try:
            scheduler.drain(name, cause)
        finally:
            after = scheduler.state_of(name, fresh=True)
            record_state(context, name, after)
            if after is None or after.takes_jobs:
                change(journal, name, transitions.drained, is_drained=False)
        if after is None or after.needs_our_drain:
            raise SchedulerError(f"the drain of {name} does not read back")
        journal.log(name, EVENT, f"drained for {cause}")
        return True


def forget_drains(context: Context, scheduler: Scheduler, node: Node) -> None:
    """Of a node that somebody has resumed in the scheduler."""
    journal, name = context.journal, node.name
    with journal.leasing([name]) as leased:
        before = journal.record(name).state
        if leased and (scheduled := scheduler.state_of(name, fresh=True)) and scheduled.takes_jobs:
            with journal.transaction():
                if journal.record(name).state.operator_drain == before.operator_drain:
                    forget_lifted_drain(context, name)
                if before.fault_drain:
                    change(journal, name, transitions.drained, is_drained=False)
                journal.log(name, EVENT, "resumed by somebody else")


def forget_lifted_drain(context: Context, name: str) -> None:
    if (drain := context.journal.record(name).state.operator_drain) and drain.is_confirmed:
        change(context.journal, name, transitions.drained_by_an_operator, None)
