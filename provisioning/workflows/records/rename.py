"""Gives nodes new names in MAAS, the sheet, host_vars and the journal. It changes no server.

Both names are kept from all other commands until the journal has changed, which it does last and in one transaction.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from provisioning.drivers.maas.errors import MaasError, Refused, Unavailable
from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.errors import RackctlError, working_in
from provisioning.model.findings import Finding
from provisioning.model.maas import Machine
from provisioning.model.names import fold, spelled_out
from provisioning.model.node import Node
from provisioning.model.node_state import Lock, Renaming
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Operation
from provisioning.rules.ownership import claim_to, in_use_in_maas
from provisioning.site import sheet_edits
from provisioning.site.node_files import host_vars_of, other_mentions
from provisioning.site.rack_columns import RACK_SHEET, read_cell
from provisioning.workflows.bringup.locking import lock
from provisioning.workflows.context import Context
from provisioning.workflows.engine.executor import in_parallel
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.locks import leasing_all, leasing_site
from provisioning.workflows.node.scheduler import needing_the_scheduler, require_idle
from provisioning.workflows.node.state import change, move, refusal_of
from provisioning.workflows.records.shared import is_that_server, kept_by_the_rollout, move_evidence
from provisioning.workflows.tickets.filing import file_tickets

_EVENT = "renamed"
_WAIT_FOR_TICKETS = 600


@dataclass(frozen=True)
class RenamePlan:
    names: Mapping[str, str]
    """The new by the old."""
    due: Mapping[str, str]
    """Without those that an earlier command has finished."""
    in_maas: Sequence[str] = ()
    in_sheet: Sequence[str] = ()
    not_editable: str | None = None
    """Why the sheet is left to the user."""
    host_vars: Sequence[str] = ()
    in_scheduler: Sequence[str] = ()
    """Those that may run jobs."""
    cautions: Sequence[str] = field(default_factory=list)


def pairs_of(old: str, new: str) -> dict[str, str]:
    """Paired in the order in which they are written."""
    olds, news = _names_in(old), _names_in(new)
    if len(olds) != len(news):
        raise RackctlError(f"{old} is {len(olds)} names, and {new} is {len(news)}. Give one new name for each.")
    if len({each.lower() for each in (*olds, *news)}) < 2 * len(olds):
        raise RackctlError(
            "A name is given twice. To swap names, or to change only their case, rename to temporary names first."
        )
    return dict(zip(olds, news, strict=True))


def _names_in(written: str) -> list[str]:
    try:
        return [str(read_cell("name", each, None)) for each in spelled_out(written, RACK_SHEET.most_rows)]
    except ValueError as error:
        raise RackctlError(f"'{written}' is not a name, or a range like gpu[001-008]: {error}.") from None


def plan_rename(context: Context, names: Mapping[str, str], *, live: bool) -> RenamePlan:
    site, journal = context.site, context.journal
    rows = {node.name: node for node in site.nodes}
    due = {old: new for old, new in names.items() if not _is_done(journal, rows, old, new)}
    _refuse({old: _why_not(context, rows, Renaming(old, new)) for old, new in due.items()})
    in_maas = _to_rename_in_maas(context, due)
    in_scheduler = [old for old in due if lifecycle.may_run_jobs(journal.record(old))]
    if not live:
        _require_no_jobs(context, [old for old in in_maas if old in in_scheduler])
    in_sheet = {old: new for old, new in due.items() if old in rows}
    not_editable = sheet_edits.why_not_editable(site, in_sheet) if in_sheet else None
    host_vars = [old for old in due if host_vars_of(site, old)]
    cautions = list(other_mentions(site, due)) if due else []
    return RenamePlan(names, due, in_maas, list(in_sheet), not_editable, host_vars, in_scheduler, cautions)


def _require_no_jobs(context: Context, names: Sequence[str]) -> None:
    serving = [name for name in names if lifecycle.may_be_in_service(context.journal.record(name))]
    try:
        require_idle(context, names, drained=True)
        scheduler = context.scheduler
        with needing_the_scheduler():
            unseen = [name for name in serving if not (scheduler and scheduler.state_of(name, fresh=False))]
        if unseen:
            raise RackctlError(f"No scheduler has {fold(unseen)}, so its jobs cannot be seen.")
    except RackctlError as error:
        raise RackctlError(
            f"{error} MAAS's DNS drops the old name, which a job or the scheduler may need. If nothing needs it, "
            "add --live."
        ) from None


def _refuse(reasons: Mapping[str, str | None]) -> None:
    if lines := [f"{name}: {why.replace('NODE', name)}" for name, why in reasons.items() if why]:
        raise RackctlError.listing("Nothing was renamed", lines)


def _is_done(journal: Journal, rows: Mapping[str, Node], old: str, new: str) -> bool:
    if old in rows or new not in rows or journal.record(new).state.renaming:
        return False
    return any((each.source, each.text) == (_EVENT, _news(old, new)) for each in journal.events(new))


def _news(old: str, new: str) -> str:
    return f"renamed from {old} to {new}"


def _why_not(context: Context, rows: Mapping[str, Node], order: Renaming) -> str | None:
    """The user may have changed the sheet already."""
    journal, old, new = context.journal, order.old, order.new
    state, other = journal.record(old).state, journal.record(new).state
    if (row := rows.get(old) or (rows.get(new) if state.bmc or state.renaming else None)) is None:
        return "the sheet has no such node. `rackctl nodes` lists the names."
    if earlier := next((each for each in (state.renaming, other.renaming) if each not in (None, order)), None):
        return f"first finish `rackctl site rename {earlier.old} {earlier.new}`."
    if row.name == new and not is_that_server(row, state):
        return f"the sheet's {new} is another server. Correct its row, or choose another name."
    for name in (old, new):
        node = replace(row, name=name, service_tag=row.service_tag if name == old else None)
        if refusal := refusal_of(journal, node, Operation.RENAME) or kept_by_the_rollout(journal, name):
            return f"{'' if name == old else f'as for {new}, '}{refusal.reason}. {refusal.advice.replace('NODE', name)}"
    return _why_taken(context, row, order)


def _why_taken(context: Context, row: Node, order: Renaming) -> str | None:
    site, journal, old, new = context.site, context.journal, order.old, order.new
    hosts = (
        *(node.name for node in site.nodes if node is not row),
        *(each.name for each in site.settings.service_hosts),
    )
    if new.lower() in map(str.lower, hosts):
        return f"the site already has a {new}. Choose another name."
    if (other := journal.record(new).state).claimed or other.service_tag not in (
        None,
        journal.record(old).state.service_tag,
    ):
        return f"the journal knows another server as {new}. Run `rackctl site retire {new}`, or choose another name."
    if holder := next((name for name, of in journal.names.former().items() if new in of and name != old), None):
        return f"the scheduler may still call {holder} that. Run `rackctl site rename {new} {holder} --forget` first."
    if other.renaming is None and host_vars_of(site, old) and (there := host_vars_of(site, new)):
        return f"host_vars/{there[0].name} exists, beside that of {old}. Merge them into one."
    return None


def _machine_of(context: Context, name: str) -> Machine | None:
    system_id = context.journal.record(name).state.system_id
    return context.maas.get(system_id) if system_id else None


def _to_rename_in_maas(context: Context, due: Mapping[str, str]) -> list[str]:
    journal = context.journal
    if not (olds := [old for old in due if journal.record(old).state.system_id]):
        return []

    def look(old: str) -> tuple[bool, str | None]:
        if (machine := _machine_of(context, old)) is None or machine.hostname == due[old]:
            return False, None
        if in_use_in_maas(machine, user, claim_to(machine, journal.record(old).state)):
            return True, f"{machine}, and somebody else has locked or deployed it. Ask them, or `rackctl adopt` it."
        holder = context.maas.named(due[old])
        return True, f"{holder}. Rename or delete that machine in MAAS, or choose another name." if holder else None

    try:
        user = context.maas.our_user()
        seen = dict(zip(olds, context.in_parallel(look, olds), strict=True))
    except MaasError as error:
        raise RackctlError(f"MAAS cannot be asked, so nothing was renamed: {error}. Try again.") from None
    _refuse({old: why for old, (_, why) in seen.items()})
    return [old for old, (is_due, _) in seen.items() if is_due]


def rename(
    context: Context, names: Mapping[str, str], confirm: Callable[[RenamePlan], None], *, live: bool
) -> tuple[RenamePlan, dict[str, Finding]]:
    """Returns what stopped each node, by its old name."""
    journal = context.journal
    confirm(plan := plan_rename(context, names, live=live))
    with leasing_all(journal, [*plan.due, *plan.due.values()]):
        # The question may have waited long for its answer.
        due = plan_rename(context, plan.due, live=live).due
        with journal.transaction():
            for old, new in due.items():
                for name in (old, new):
                    change(journal, name, transitions.renaming_ordered, Renaming(old, new))
        at_once = context.settings.limits.maas_requests
        found = in_parallel(lambda old: _rename_in_maas(context, old, due[old]), due, at_once, context.cancel)
        stopped = {old: each for old, each in zip(due, found, strict=True) if each}
        if_taken = "The tickets are LOCKED. Wait for that to end, then run this command again."
        with leasing_site(context, SiteLease.TICKETS, _WAIT_FOR_TICKETS, if_taken):
            stopped |= _rename_in_sheet(context, {old: new for old, new in due.items() if old not in stopped})
            for old in (each for each in due if each not in stopped):
                _rename_the_rest(context, old, due[old])
    context.site = replace(context.site, nodes=tuple(sheet_edits.nodes_now(context.site).values()))
    if len(stopped) < len(names):
        file_tickets(context, lights=False)
    return plan, stopped


def _rename_in_maas(context: Context, old: str, new: str) -> Finding | None:
    journal, found = context.journal, None
    try:
        if (machine := _machine_of(context, old)) is None:
            return None
        if machine.hostname != new:
            found = _write_name(context, old, machine, new)
    except MaasError as error:
        return _to_be_run_again(as_finding(error))
    record = journal.record(old)
    owes_lock = record.state.lock is Lock.PENDING and lifecycle.runs_its_system(record)
    if owes_lock and (troubles := lock(journal, context.maas, old)):
        return _to_be_run_again(finding("maas.refused", *troubles[0].evidence, "so it was not locked again"))
    if found:
        # Nothing else has changed yet, so the node goes on under its old name.
        with journal.transaction():
            for name in (old, new):
                change(journal, name, transitions.renaming_called_off)
    return found and _to_be_run_again(found)


def _to_be_run_again(found: Finding) -> Finding:
    return replace(found, advice="Fix that, then run the same `rackctl site rename` again.")


def _write_name(context: Context, old: str, machine: Machine, new: str) -> Finding | None:
    """A finding if MAAS refuses. A write whose reply was lost may have worked, so each is read back."""
    journal, maas, system_id = context.journal, context.maas, machine.system_id
    try:
        if machine.locked:
            with journal.transaction():
                journal.log(old, "intent", "unlock the machine in MAAS")
                change(journal, old, transitions.locked, Lock.PENDING)
            with suppress(Unavailable):
                maas.unlock(system_id)
            if (maas.get(system_id) or machine).locked:
                raise Unavailable(f"{machine}, and stays locked")
        journal.log(old, "intent", f"rename the machine in MAAS to {new}")
        with suppress(Unavailable):
            maas.rename(system_id, new)
    except Refused as error:
        return as_finding(error)
    if (maas.get(system_id) or machine).hostname != new:
        return finding("maas.refused", f"{machine}, though it was renamed to {new}")
    return None


def _rename_in_sheet(context: Context, due: Mapping[str, str]) -> dict[str, Finding]:
    site, rows = context.site, sheet_edits.nodes_now(context.site)
    changes = {old: new for old, new in due.items() if old in rows}
    try:
        if changes:
            sheet_edits.edit_sheet(site, changes)
    except sheet_edits.NotEditable as reason:
        why = f"rackctl does not edit {site.settings.sheet}, since {reason}"
        return {old: finding("site.sheet_not_changed", why, f"change {old} to {new}") for old, new in changes.items()}
    return {}


def _rename_the_rest(context: Context, old: str, new: str) -> None:
    site, journal = context.site, context.journal
    with working_in(site.folder):
        for path in host_vars_of(site, old):
            if (renamed := path.with_name(new + path.suffix)).exists():
                raise RackctlError(f"{renamed} exists, beside {path.name}. Merge them, and run this command again.")
            path.rename(renamed)
    if key := journal.host_keys.get(old):
        journal.host_keys.pin(new, key)
        journal.host_keys.forget(old)
    move_evidence(site, old, new)
    with journal.transaction():
        move(journal, old, new, transitions.renamed)
        journal.log(new, _EVENT, _news(old, new))


def plan_forgetting(context: Context, names: Mapping[str, str]) -> None:
    """Raises unless each old name may be forgotten. Jobs under one that the sheet has again may be that node's."""
    journal, in_sheet = context.journal, {node.name for node in context.site.nodes}
    if unknown := set(names.values()) - in_sheet:
        raise RackctlError(f"The sheet has no {fold(unknown)}. Rename the nodes first, without --forget.")
    if unfinished := [new for new in names.values() if journal.record(new).state.renaming]:
        raise RackctlError(f"The renaming of {fold(unfinished)} is unfinished. Finish it first, without --forget.")
    olds = [old for old, new in names.items() if old in journal.record(new).state.former_names and old not in in_sheet]
    if scheduler := context.plain_scheduler():
        with needing_the_scheduler():
            busy = [old for old in olds if (seen := scheduler.state_of(old, fresh=False)) and seen.busy_with]
        if busy:
            raise RackctlError(f"The scheduler still has jobs on {fold(busy)}. Wait for them to end.")


def forget(context: Context, names: Mapping[str, str]) -> None:
    journal = context.journal
    with leasing_all(journal, list(names.values())):
        plan_forgetting(context, names)
        with journal.transaction():
            for old, new in names.items():
                if old in journal.record(new).state.former_names:
                    change(journal, new, transitions.name_forgotten, old)
                    journal.log(new, _EVENT, f"the former name {old} is forgotten")
