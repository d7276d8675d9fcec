"""How many nodes a rollout may take out of service, given those that are down already."""

from collections.abc import Iterable

from provisioning.model.errors import RackctlError
from provisioning.model.names import fold
from provisioning.model.node_state import Record
from provisioning.model.rollout import RolloutPlan, RolloutPolicy, names_in, share_of
from provisioning.rules import lifecycle
from provisioning.rules.census import counted
from provisioning.rules.waves import Availability
from provisioning.workflows.context import Context


def _in_service(context: Context) -> dict[str, Record]:
    records = (context.journal.record(node.name) for node in context.site.nodes)
    return {each.status.name: each for each in records if each.state.was_ready}


def budget_of(context: Context, policy: RolloutPolicy) -> int:
    return share_of(policy.max_unavailable, len(_in_service(context)))


def read_availability(context: Context, policy: RolloutPolicy, plan: RolloutPlan | None) -> Availability:
    """Raises SchedulerError."""
    scheduler, (off, canaries) = context.scheduler, (plan.off, plan.canaries) if plan else (None, None)

    def is_busy(name: str) -> bool:
        scheduled = scheduler.state_of(name, fresh=False) if scheduler else None
        return bool(scheduled and scheduled.busy_with)

    down = {*names_in(off), *(scheduler.down(fresh=True) if scheduler else ())}
    in_service = _in_service(context)
    down |= {name for name, each in in_service.items() if lifecycle.is_taken_out(each)}
    serving = {name for name, each in in_service.items() if lifecycle.is_unavailable(each)} - down
    budget = share_of(policy.max_unavailable, len(in_service))
    taken_back = plan.group_by_node if plan and plan.goes_back else ()
    failed = {name for name, each in in_service.items() if name in taken_back and each.state.maintenance.failure}
    down = (down | serving) & set(in_service)
    return Availability(policy, budget, down, is_busy, set(names_in(canaries)), serving, failed)


def no_budget(fleet: Availability) -> str:
    verb = "is" if len(fleet.down) == 1 else "are"
    down = f", and {len(fleet.down)} {verb} down already: {fold(fleet.down)}" if fleet.down else ""
    return f"{counted(fleet.budget, 'node')} may be unavailable at once{down}"


def refuse_without_budget(fleet: Availability, in_service: Iterable[str]) -> None:
    """Nodes that are down anyway need none."""
    if len(set(fleet.down) - fleet.to_take_back) >= fleet.budget and set(in_service) - fleet.down:
        raise RackctlError(f"No budget is left: {no_budget(fleet)}. Bring nodes back, or raise --max-unavailable.")
