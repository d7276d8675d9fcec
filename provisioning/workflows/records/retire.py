"""Plans the retirement of nodes, carries it out, or calls it off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioning.drivers.maas.errors import MaasError
from provisioning.model.erasure import DriveErasure
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import expand, fold, is_retired
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.lifecycle import Operation, Refusal
from provisioning.site import sheet_edits
from provisioning.site.node_files import host_vars_of, other_mentions
from provisioning.workflows.context import Context
from provisioning.workflows.node.locks import leasing_all, nothing_to_do, take_nodes
from provisioning.workflows.node.scheduler import needing_the_scheduler
from provisioning.workflows.node.state import change, refusal_of
from provisioning.workflows.node.task import Options
from provisioning.workflows.records.archive import drives_of, last_retired, next_retired, record_path
from provisioning.workflows.records.erase import findings_of
from provisioning.workflows.records.retire_task import RetireOrder, RetireTask, has_work_left
from provisioning.workflows.records.shared import is_that_server, kept_by_the_rollout
from provisioning.workflows.tickets.filing import file_tickets


@dataclass(frozen=True)
class RetirePlan:
    order: RetireOrder
    nodes: Sequence[Node]
    """Those to work on."""
    refusals: Mapping[str, Refusal]
    done: Sequence[str]
    untouched: Sequence[str] = ()
    """Only their records change."""
    running: Mapping[str, str] = field(default_factory=dict)
    not_editable: str | None = None
    host_vars: Sequence[str] = ()
    cautions: Sequence[str] = ()


@dataclass(frozen=True)
class Retired:
    name: str
    is_retired: bool
    findings: Sequence[Finding]
    drives: Sequence[DriveErasure]
    record: Path | None


def with_those_out_of_the_sheet(context: Context, host_ranges: Sequence[str]) -> None:
    """Lets a node be chosen by name after its row has gone, if the journal knows it."""
    journal, site = context.journal, context.site
    named = {name for each in host_ranges for name in expand(each)} - {node.name for node in site.nodes}
    states = {name: journal.record(name).state for name in sorted(named) if not is_retired(name)}
    known = (name for name, state in states.items() if state.bmc or state.retirement or last_retired(journal, name))
    # One whose BMC was never read is never contacted either.
    rowless = (Node(name, states[name].bmc or f"{name}.invalid", states[name].service_tag) for name in known)
    context.site = replace(site, nodes=(*site.nodes, *rowless))


def _the_old_server(context: Context, row: Node) -> Node:
    """Its row may describe its successor already."""
    state = context.journal.record(row.name).state
    return row if is_that_server(row, state) else Node(row.name, state.bmc or row.bmc, state.service_tag)


def plan_retire(context: Context, chosen: Sequence[Node], order: RetireOrder, *, many: bool = False) -> RetirePlan:
    site, journal, rows = context.site, context.journal, sheet_edits.nodes_now(context.site)
    if order.erases and order.is_gone:
        raise RackctlError("The drives of a server that is gone cannot be erased. Leave out --erase or --gone.")
    states = {node.name: journal.record(node.name).state for node in chosen}
    done = [name for name, state in states.items() if not (name in rows or state.bmc or state.retirement)]
    nodes = [_the_old_server(context, node) for node in chosen if node.name not in done]
    if len(nodes) > (most := context.settings.limits.reimages) and not many:
        raise RackctlError(f"You chose {len(nodes)} nodes, but limits.reimages is {most}. To allow more, add --many.")
    reasons = {
        each.name: refusal_of(journal, each, Operation.RETIRE) or kept_by_the_rollout(journal, each.name)
        for each in nodes
    }
    refusals = {name: each for name, each in reasons.items() if each}
    if not (nodes := [node for node in nodes if node.name not in refusals]) and not done:
        raise nothing_to_do("retired", refusals)
    names = [node.name for node in nodes]
    if order.erases and (strangers := [name for name in names if not states[name].claimed]):
        raise RackctlError(
            f"rackctl has neither installed nor adopted {fold(strangers)}, so it erases nothing there. "
            "Run `rackctl adopt` first, or leave out --erase."
        )
    if not (order.erases or order.is_gone):
        _require_no_erase_under_way(context, names)
    in_sheet = dict.fromkeys(name for name in names if name in rows and is_that_server(rows[name], states[name]))
    cautions = list(other_mentions(site, names)) if names else []
    if successors := [name for name in names if name in rows and name not in in_sheet]:
        cautions.append(f"The sheet gives {fold(successors)} another server, so that row and its host_vars stay.")
    return RetirePlan(
        order,
        nodes,
        refusals,
        done,
        untouched=[name for name in names if not has_work_left(context, name, order)],
        running=_running_jobs(context, [name for name in names if has_work_left(context, name, order)]),
        not_editable=sheet_edits.why_not_editable(site, in_sheet) if in_sheet else None,
        host_vars=[name for name in names if name not in successors and host_vars_of(site, name)],
        cautions=cautions,
    )


def _require_no_erase_under_way(context: Context, names: Sequence[str]) -> None:
    retirements = {name: context.journal.record(name).state.retirement for name in names}
    if erasing := fold(name for name, each in retirements.items() if each and each.erasure.is_under_way):
        raise RackctlError(
            f"The BMC of {erasing} has been told to erase drives, and may do so at the next boot. "
            f"Finish that with `rackctl site retire {erasing} --erase`."
        )


def _running_jobs(context: Context, names: Sequence[str]) -> dict[str, str]:
    if (scheduler := context.new_scheduler()) is None:
        return {}
    with needing_the_scheduler():
        asked = (name for name in names if lifecycle.may_run_jobs(context.journal.record(name)))
        scheduled = {name: scheduler.state_of(name, fresh=False) for name in asked}
    return {name: each.busy_with for name, each in scheduled.items() if each and each.busy_with}


def retire(context: Context, plan: RetirePlan, on_status: Callable[[NodeStatus], None]) -> list[Retired]:
    journal, order = context.journal, plan.order
    context.bmc_logins(node for node in plan.nodes if not (order.is_gone or node.name in plan.untouched))
    try:
        user = context.maas.our_user() if plan.nodes and context.settings.maas else ""
    except MaasError as error:
        raise RackctlError(f"MAAS cannot be asked, so nothing was changed: {error}. Try again.") from None
    refusals = {
        **plan.refusals,
        **take_nodes(journal, plan.nodes, Operation.RETIRE, {each.name for each in plan.nodes}),
    }
    if not (order.erases or order.is_gone):
        _require_no_erase_under_way(context, [node.name for node in plan.nodes])
    options = Options(lambda status: on_status(_as_shown(status)), obeys_holds=True)
    tasks = [RetireTask(context, options, node, order, user) for node in plan.nodes if node.name not in refusals]
    context.executor().run(tasks)
    context.site = replace(context.site, nodes=tuple(sheet_edits.nodes_now(context.site).values()))
    file_tickets(context, lights=False)
    ended = {task.node.name: task.unrecorded_outcome for task in tasks}
    ended |= {name: NodeStatus(name, findings=(each.finding,)) for name, each in refusals.items()}
    ended |= {name: NodeStatus(name, state=State.READY) for name in plan.done}
    return [_result(context, ended[name], order) for name in sorted(ended)]


def _as_shown(status: NodeStatus) -> NodeStatus:
    return replace(status, step="retired") if status.state is State.READY else status


def _result(context: Context, status: NodeStatus, order: RetireOrder) -> Retired:
    journal, name, is_done = context.journal, status.name, status.state is State.READY
    kept_as = str(last_retired(journal, name)) if is_done else next_retired(journal, name)
    drives, findings = drives_of(journal.record(kept_as if is_done else name).state), list(status.findings)
    if is_done and order.erases:
        # An earlier command may have retired it without erasing.
        never = [DriveErasure.unknown("it was retired before, without --erase")]
        findings += findings_of(drives or never)
    path = record_path(context.site, kept_as)
    return Retired(name, is_done, findings, drives, path if path.exists() else None)


def plan_cancel(context: Context, chosen: Sequence[Node]) -> list[str]:
    retirements = {node.name: context.journal.record(node.name).state.retirement for node in chosen}
    if others := [name for name, each in retirements.items() if each is None]:
        raise RackctlError(f"{fold(others)} is not being retired, so there is nothing to cancel.")
    _require_no_erase_under_way(context, list(retirements))
    if lost := fold(name for name, each in retirements.items() if each and (each.is_out or each.erasure.has_begun)):
        raise RackctlError(
            f"It is too late for {lost}: erasing has begun, or its machine in MAAS is gone. Finish with "
            f"`rackctl site retire {lost}`. To use the server again, add its row, and run `rackctl up`."
        )
    return list(retirements)


def cancel(context: Context, chosen: Sequence[Node]) -> None:
    journal = context.journal
    with leasing_all(journal, [node.name for node in chosen]), journal.transaction():
        for name in plan_cancel(context, chosen):
            change(journal, name, transitions.retirement_called_off)
            journal.log(name, "retired", "its retirement was cancelled")
