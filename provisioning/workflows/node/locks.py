"""Takes the leases of a command's nodes, and accounts for each one that it must leave alone."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager

from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.errors import RackctlError
from provisioning.model.holder import Holder, locked_by
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.rules.lifecycle import Obstacle, Operation, Refusal
from provisioning.workflows.context import Context
from provisioning.workflows.node.state import refusal_of

CHANGED_MEANWHILE = Refusal(Obstacle.DRIVEN, "another command had it a moment ago", "Run this command again.")


def take_nodes(
    journal: Journal, nodes: Sequence[Node], operation: Operation, planned: Container[str]
) -> dict[str, Refusal]:
    """Looks again under each lease, since the plan may have waited for an answer. Keeps the leases of the others."""
    leased, refusals = set(journal.lease(node.name for node in nodes if node.name in planned)), {}
    for node in nodes:
        refusal = refusal_of(journal, node, operation)
        if refusal or node.name not in leased:
            refusals[node.name] = refusal or CHANGED_MEANWHILE
        if refusal and node.name in leased:
            journal.end_lease(node.name)
    return refusals


def require_leases(journal: Journal, names: Collection[str]) -> None:
    """For a command that acts on all its nodes or on none."""
    if driven := set(names) - set(journal.lease(names)):
        groups: dict[Holder | None, list[str]] = defaultdict(list)
        for record in journal.records(sorted(driven)):
            groups[record.holder].append(record.status.name)
        locked = " ".join(f"{fold(of)} is {locked_by(holder)}." for holder, of in groups.items())
        raise RackctlError(f"{locked} Wait for that to end, then run this command again.")


@contextmanager
def leasing_all(journal: Journal, names: Collection[str]) -> Iterator[None]:
    require_leases(journal, names)
    try:
        yield
    finally:
        for name in names:
            journal.end_lease(name)


def site_is_locked(journal: Journal, lease: SiteLease, if_taken: str) -> RackctlError:
    """In `if_taken`, LOCKED stands for the words that name the other command."""
    return RackctlError(if_taken.replace("LOCKED", locked_by(journal.site_lease_holder(lease))))


@contextmanager
def leasing_site(context: Context, lease: SiteLease, wait_seconds: float, if_taken: str) -> Iterator[Journal]:
    give_up = context.clock.monotonic() + wait_seconds
    while not context.journal.lease_site(lease):
        if context.clock.monotonic() >= give_up:
            raise site_is_locked(context.journal, lease, if_taken)
        context.clock.sleep(0.1, context.cancel)
    try:
        yield context.journal
    finally:
        context.journal.end_site_lease(lease)


def nothing_to_do(done: str, refusals: Mapping[str, Refusal | None]) -> RackctlError:
    groups: dict[Refusal, list[str]] = defaultdict(list)
    for name, refusal in refusals.items():
        if refusal:
            groups[refusal].append(name)
    if not groups:
        return RackctlError("No node is chosen. `rackctl status` shows the nodes and their states.")
    lines = (
        f"{fold(names)}: {each.reason}. {each.advice.replace('NODE', fold(names))}" for each, names in groups.items()
    )
    return RackctlError.listing(f"None of the chosen nodes can be {done}", lines)
