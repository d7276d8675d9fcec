"""Commands for nodes that failed."""

import click

from provisioning.cli.invocation import ALL_WELL, Invocation, exit_status, invoked
from provisioning.report import documents, summaries


@click.group()
def tickets() -> None:
    """List the tickets of failed nodes."""


@tickets.command("list")
@invoked(chooses=True)
def list_tickets(call: Invocation) -> int:
    """List tickets, closed ones too."""
    from provisioning.workflows.status import read_tickets

    site = call.site()
    others = {node.name for node in site.nodes} - {node.name for node in call.chosen(site)}
    found = [ticket for ticket in read_tickets(site) if not others.issuperset(ticket.nodes)]
    where = ["", f"The files are in {site.path(site.settings.tickets.folder)}."] if found else []
    call.show(documents.tickets(found), [*summaries.tickets(found), *where])
    return ALL_WELL


@click.command()
@invoked(chooses=True, asks=True)
def accept(call: Invocation) -> int:
    """Take on a changed certificate, host key or service tag."""
    from provisioning.workflows import accept as workflow

    site = call.site()
    reviews = workflow.review(site, call.chosen(site, must_be_named=True))
    document, lines = documents.reviews(reviews), summaries.reviews(reviews)
    if not any(each.changes for each in reviews):
        call.show(document, lines)
    elif call.goes_ahead(lines, document):
        workflow.accept(site, reviews)
        call.show(document, ["Accepted. `rackctl up` retests the nodes that had failed."])
    return exit_status(each.findings for each in reviews)
