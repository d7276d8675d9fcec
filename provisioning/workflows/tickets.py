"""Keeps a node's ticket in step with its status."""

from collections.abc import Iterable
from dataclasses import replace

from provisioning.drivers.trackers.markdown import MarkdownFolder
from provisioning.journal.journal import Journal
from provisioning.journal.memo import Memo
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus, State, TicketState
from provisioning.rules.ticket_text import word_ticket
from provisioning.site.folder import Site


def record_status(journal: Journal, node: Node, memo: Memo, status: NodeStatus) -> None:
    with journal.transaction():
        journal.set_status(status)
        _queue_ticket(journal, node, memo, status)


def _queue_ticket(journal: Journal, node: Node, memo: Memo, status: NodeStatus) -> None:
    if status.state is State.FAILED:
        ours = (
            memo.claimed
            and not memo.was_ready
            and not any(each.cause.startswith("identity.") for each in status.findings)
        )
        text = word_ticket(node, memo.service_tag, status.step, status.findings, ours=ours)
        journal.outbox.report(node.name, text.cause, text.title, text.body)
    elif status.state is State.READY:
        journal.outbox.close(node.name)


def deliver_tickets(site: Site, journal: Journal, name: str) -> None:
    """Only for the holder of the node's lease."""
    folder = MarkdownFolder(site.path(site.settings.tickets.folder))
    for ticket in journal.outbox.undelivered(name):
        delivered = replace(ticket, state=TicketState.OPEN) if ticket.state is TicketState.QUEUED else ticket
        folder.deliver(delivered)
        journal.outbox.mark_delivered(delivered)


def deliver_left_over_tickets(site: Site, journal: Journal, nodes: Iterable[Node]) -> None:
    """Those that a crash, or a folder that could not be written, left in the outbox."""
    for name in journal.lease([node.name for node in nodes if journal.outbox.undelivered(node.name)]):
        deliver_tickets(site, journal, name)
