"""Keeps `up` away from nodes, or lets it go on."""

from collections.abc import Sequence

from provisioning.journal.journal import Journal
from provisioning.model.node import Node
from provisioning.site.folder import Site


def set_hold(site: Site, nodes: Sequence[Node], reason: str | None) -> None:
    """Needs no lease: a run that is driving one of these nodes sees the hold before the node's next turn."""
    with Journal(site.state_folder) as journal, journal.transaction():
        for node in nodes:
            journal.set_hold(node.name, reason)
