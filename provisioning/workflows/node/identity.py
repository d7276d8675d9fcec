"""Ties a node to the server whose service tag was first read at its BMC."""

from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.workflows.node.task import NodeTask


def record_sighting(task: NodeTask, tag: str | None, power: Power | None) -> Finding | None:
    """Keeps what must never be forgotten about a first look, whatever stops the node next."""
    with task.journal.transaction():
        if not (duplicate := record_tag(task, tag)):
            task.change(transitions.sighted, is_off=power is Power.OFF)
    return duplicate


def record_tag(task: NodeTask, tag: str | None) -> Finding | None:
    with task.journal.transaction():
        others = set(task.journal.names_with_tag(tag) if tag else ()) - {task.node.name}
        if twins := others and others.intersection(node.name for node in task.site.nodes):
            return finding("identity.duplicate", f"the service tag {tag} was first seen at {min(twins)}")
        task.change(transitions.tag_read, task.node, tag)
    return None
