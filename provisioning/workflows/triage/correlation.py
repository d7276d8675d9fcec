"""Compares the failed nodes with one another, and writes the causes that they share into their statuses."""

from dataclasses import replace

from provisioning.journal.journal import Journal
from provisioning.model.findings import merge
from provisioning.model.status import State
from provisioning.model.triage import TriageSnapshot
from provisioning.rules import transitions
from provisioning.rules.triage.consequences import without_consequences
from provisioning.rules.triage.correlation import Case, with_shared_causes
from provisioning.rules.triage.diagnosis import in_its_slot
from provisioning.site.folder import Site
from provisioning.workflows.node.state import change


def share_causes(site: Site, journal: Journal) -> None:
    """It needs no lease: within the transaction, only a node that is still failed is written."""
    with journal.transaction():
        records = {node.name: journal.record(node.name) for node in site.nodes}
        cases = []
        for node in site.nodes:
            status, snapshot = records[node.name].status, TriageSnapshot()
            if status.state is State.FAILED:
                snapshot = journal.snapshots.get(node.name) or snapshot
                placed = merge(in_its_slot(each, snapshot.slots) for each in status.findings)
                status = replace(status, findings=merge(without_consequences(placed)))
            cases.append(Case(node, status, records[node.name].state.service_tag, snapshot))
        for name, findings in with_shared_causes(cases, site.settings.health.most_removed).items():
            if findings != records[name].status.findings:
                change(journal, name, transitions.diagnosed, findings)
