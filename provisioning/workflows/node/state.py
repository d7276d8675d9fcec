"""The only writer of a node's record."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Concatenate, ParamSpec

from provisioning.journal.journal import Journal
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.status import NodeStatus
from provisioning.rules import lifecycle
from provisioning.rules.lifecycle import Operation, Refusal

_log = logging.getLogger(__name__)
Arguments = ParamSpec("Arguments")
Transition = Callable[Concatenate[Record, Arguments], Record]


def change(
    journal: Journal,
    name: str,
    transition: Transition[Arguments],
    /,
    *values: Arguments.args,
    **named: Arguments.kwargs,
) -> Record:
    """Applies one of `rules.transitions` to the record as it is now, so that no other write is lost."""
    with journal.transaction():
        before = journal.record(name)
        after = transition(before, *values, **named)
        if after != before or _sources(after) != _sources(before):
            journal.save_record(before, after)
    for each in after.status.findings:
        if each not in before.status.findings:
            _log.debug("%s %s: %s", name, each.severity, "; ".join([each.cause, *each.evidence]))
    return after


def move(journal: Journal, old: str, new: str, transition: Callable[[Record, str], Record]) -> None:
    """Takes the record and the node's history to another name. The transition is told the old one."""
    with journal.transaction():
        journal.names.move(old, new)
        change(journal, new, transition, old)


def _sources(record: Record) -> list[bool]:
    return [each.is_from_check for each in record.status.findings]


def refusal_of(journal: Journal, node: Node, operation: Operation) -> Refusal | None:
    return lifecycle.refusal(node, journal.record(node.name), operation)


def status_of(journal: Journal, node: Node) -> NodeStatus:
    return lifecycle.shown_status(node, journal.record(node.name))


def skipped(status: NodeStatus, refusal: Refusal | None) -> NodeStatus:
    """For the result of a command that left the node alone. It is not stored."""
    return replace(status, findings=(*status.findings, refusal.finding)) if refusal else status
