"""Reads a failed node's BMC once, so that the first version of its ticket names the part."""

from collections.abc import Container
from contextlib import suppress

from provisioning.checks import bmc
from provisioning.checks.registry import checks_of
from provisioning.journal.outbox import Locator
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.status import State
from provisioning.model.tickets import Incident, Route
from provisioning.model.triage import Evidence
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.case_notes import notes_of
from provisioning.workflows.tickets.locators import is_ours
from provisioning.workflows.tickets.queueing import present_incidents, present_statuses
from provisioning.workflows.triage.archive import note_failure
from provisioning.workflows.triage.gathering import read_the_bmc

_NEEDED = ("hardware", "slots", "log", "screenshot")


def look_up_parts(context: Context, unsettled: Container[str]) -> None:
    """If a BMC cannot be read, the ticket has what was recorded before."""
    site, journal = context.site, context.journal
    records = {
        each.status.name: each
        for each in journal.records([node.name for node in site.nodes])
        if each.status.state is State.FAILED
    }
    statuses = present_statuses(site, records, unsettled)
    about_parts = {each.subject for each in present_incidents(site, statuses) if _is_about_a_part(each)}
    nodes = [
        node
        for node in site.nodes
        if node.name in about_parts
        and is_ours(record := records[node.name], statuses[node.name])
        and not record.is_driven
        and bmc.CHECK in checks_of(site.profile_of(node) or Profile())
        and notes_of(journal, node.name).read_for != record.status.updated
    ]

    def look_up(node: Node) -> None:
        try:
            evidence = read_the_bmc(context, node, records[node.name], _NEEDED)
        except (Cancelled, RackctlError):
            raise
        except Exception as error:
            # One odd BMC must not hold up every ticket.
            evidence = Evidence(bmc_trouble=as_finding(error))
        is_refused = evidence.bmc_trouble and evidence.bmc_trouble.cause == "bmc.login_refused"
        if is_refused and node.name not in journal.outbox.locators():
            # Or the same password would be tried again for the LED.
            journal.outbox.set_locator(node.name, Locator.IMPOSSIBLE)
        note_failure(site, journal, node, records[node.name].status, evidence)

    # A command that needs no BMC may have no password for one.
    with suppress(RackctlError):
        if nodes:
            context.bmc_logins(nodes)
            context.in_parallel(look_up, nodes, beside_tasks=True)


def _is_about_a_part(incident: Incident) -> bool:
    if incident.is_shared:
        return False
    found = (each for each in incident.findings[incident.subject] if each.blocks)
    return incident.route is not Route.US or any(each.part or each.device for each in found)
