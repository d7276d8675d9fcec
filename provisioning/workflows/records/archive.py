"""Puts a retired server's history aside, and frees its name."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from provisioning.journal.journal import Journal
from provisioning.model.erasure import DriveErasure, EraseState
from provisioning.model.errors import working_in
from provisioning.model.findings import Finding
from provisioning.model.names import is_retired, retired_name
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.tickets import TicketState
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.tickets.wording import as_text
from provisioning.site import sheet_edits
from provisioning.site.folder import Site
from provisioning.site.node_files import host_vars_of
from provisioning.workflows.context import Context
from provisioning.workflows.node.state import change, move
from provisioning.workflows.records.shared import is_that_server, move_evidence, move_into


def _retired_before(journal: Journal, name: str) -> int:
    return next(number for number in count() if not journal.record(retired_name(name, number + 1)).state.retirement)


def last_retired(journal: Journal, name: str) -> str | None:
    return retired_name(name, number) if (number := _retired_before(journal, name)) else None


def next_retired(journal: Journal, name: str) -> str:
    return retired_name(name, _retired_before(journal, name) + 1)


def record_path(site: Site, kept_as: str) -> Path:
    return site.state_folder / "retired" / f"{kept_as}.json"


def drives_of(state: NodeState) -> list[DriveErasure]:
    """As the result of a command, in which all that is not known to be erased is not erased."""
    return [
        replace(each, state=EraseState.NOT_ERASED, detail="the command ended before its erasure was read back")
        if each.state in (EraseState.WAITING, EraseState.SENT)
        else each
        for each in (state.retirement.erasure.drives if state.retirement else ())
    ]


def _moment(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def save_record(context: Context, node: Node, reason: str) -> None:
    """For people, and for whoever gets the server. It holds no secret."""
    journal, name = context.journal, node.name
    state, parts = journal.record(name).state, journal.parts.get(name)
    tickets = [each for each in journal.outbox.tickets() if name in each.nodes]
    document = {
        "name": name,
        "service_tag": state.service_tag or node.service_tag,
        "former_tags": state.former_tags,
        "rack": node.rack,
        "unit": node.unit,
        "reason": reason,
        "written": _moment(context.clock.now()),
        "drives": [asdict(each) | {"at": _moment(each.at)} for each in drives_of(state)],
        "parts": parts and dict(parts.serials),
        "tickets": [
            {"key": each.key, "title": each.title, "opened": _moment(each.opened_at), "closed": _moment(each.closed_at)}
            for each in tickets
        ],
        "events": [{"at": _moment(each.at), "kind": each.source, "text": each.text} for each in journal.events(name)],
    }
    _save(record_path(context.site, next_retired(journal, name)), json.dumps(document, indent=2) + "\n")


def _save(path: Path, text: str) -> None:
    with working_in(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(f".{path.name}")).write_text(text, encoding="utf-8")
        draft.replace(path)


def free_the_name(context: Context, node: Node, reason: str) -> Finding | None:
    """Under the leases of the node and of the tickets. The journal changes last, and in one transaction."""
    site, journal, name = context.site, context.journal, node.name
    state, kept_as = journal.record(name).state, next_retired(journal, name)
    # Apart from the record, since a row and host_vars may hold passwords.
    removed, rows = site.state_folder / "removed" / kept_as, sheet_edits.nodes_now(site)
    row = rows.pop(name, None)
    if is_its_row := row is not None and is_that_server(row, state):
        try:
            sheet_edits.edit_sheet(site, {name: None}, lambda text: _save(removed / "row.csv", text))
        except sheet_edits.NotEditable as why:
            not_edited = f"rackctl does not edit {site.settings.sheet}, since {why}"
            return finding("site.sheet_not_changed", not_edited, f"take {name} out of it")
    if is_its_row or row is None:
        move_into(removed / "host_vars", host_vars_of(site, name))
    journal.host_keys.forget(name)
    if (bmc := str(node.endpoint)) not in (each.state.bmc for each in journal.records(list(rows))):
        journal.certificates.forget(bmc)
        journal.password_log(context.settings.limits.login_window).forget(bmc)
    move_evidence(site, name, kept_as)
    with journal.transaction():
        _close_tickets(journal, name, reason)
        journal.log(name, "retired", f"retired: {reason}")
        move(journal, name, kept_as, transitions.retired)
        if (state.drained or state.maintenance.drained or state.operator_drain) and not state.former_names:
            # The scheduler keeps the name drained, and `up` resumes it once the next server has passed.
            change(journal, name, transitions.drained, is_drained=True)
    return None


def _close_tickets(journal: Journal, name: str, reason: str) -> None:
    """One that is about other nodes too, or about a cable, stays open. With no time of closing, none is a repair."""
    news = f"Closed: {as_text(name)} was retired: {as_text(reason)}"
    for ticket in journal.outbox.tickets():
        is_only_its = name in ticket.nodes and all(each == name or is_retired(each) for each in ticket.nodes)
        if is_only_its and not (ticket.is_closed or ticket.case):
            journal.outbox.save(replace(ticket, state=TicketState.CLOSED, news=news, revision=ticket.revision + 1))
