"""Shows a node's changed certificate, host key or service tag, and takes it on."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from provisioning.drivers.redfish import dell
from provisioning.drivers.redfish.connection import presented_certificate
from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError, Unreachable
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.ssh import errors as ssh
from provisioning.journal.journal import Journal
from provisioning.journal.memo import Memo
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus
from provisioning.rules.conformance import judge_identity
from provisioning.site.folder import Site
from provisioning.workflows.bmc_access import bmc_access
from provisioning.workflows.clients import ssh_client
from provisioning.workflows.engine.scheduler import in_parallel
from provisioning.workflows.failures import as_finding

CERTIFICATE, HOST_KEY, SERVICE_TAG = "certificate", "host_key", "service_tag"


@dataclass(frozen=True)
class Change:
    kind: str
    old: str
    new: str


@dataclass(frozen=True)
class Review:
    node: Node
    changes: Sequence[Change]
    findings: Sequence[Finding]


def review(site: Site, nodes: Sequence[Node]) -> list[Review]:
    cancel = threading.Event()
    with Journal(site.state_folder) as journal:

        def review_one(node: Node) -> Review:
            found = [*_at_the_bmc(site, journal, node, cancel), *_at_the_host(site, journal, node)]
            changes = [each for each in found if isinstance(each, Change)]
            return Review(node, changes, [each for each in found if isinstance(each, Finding)])

        return in_parallel(review_one, nodes, site.settings.limits.workers, cancel)


def _at_the_bmc(site: Site, journal: Journal, node: Node, cancel: threading.Event) -> Iterator[Change | Finding]:
    pinned = None if site.settings.bmc.ca_file else journal.certificates.get(str(node.endpoint))
    try:
        try:
            shown = presented_certificate(node.endpoint, site.settings.bmc.timeout)
        except OSError as error:
            raise Unreachable(f"{node.endpoint}: {error.strerror or 'no answer'}") from None
        changed = pinned is not None and shown != pinned
        access = bmc_access(site, None if changed else journal, cancel)
        with Session(node.endpoint, site.bmc_logins([node])[node.name], access) as session:
            # No password goes to a certificate that is not accepted yet.
            tag = dell.tag_without_login(session.root) or (None if changed else Control(session, None).service_tag())
    except BmcError as error:
        yield as_finding(error)
        return
    if tag and (strangers := judge_identity(node, tag, None)):
        yield from strangers
        return
    if changed and pinned and shown:
        yield Change(CERTIFICATE, pinned, shown)
    first_seen = journal.record(node.name).memo.service_tag
    if tag and first_seen and tag.upper() != first_seen.upper():
        yield Change(SERVICE_TAG, first_seen, tag)


def _at_the_host(site: Site, journal: Journal, node: Node) -> Iterator[Change | Finding]:
    pinned, address = journal.host_keys.get(node.name), journal.record(node.name).memo.address_given(node.ip)
    if pinned is None or address is None:
        return
    try:
        if (shown := ssh_client(site).presented_key(address)) != pinned:
            yield Change(HOST_KEY, pinned, shown)
    except ssh.SshError as error:
        yield as_finding(error)


def accept(site: Site, reviews: Sequence[Review]) -> None:
    """Pins exactly what was shown, not whatever answers next."""
    names = [each.node.name for each in reviews if each.changes]
    with Journal(site.state_folder) as journal:
        if driven := set(names) - set(journal.lease(names)):
            raise RackctlError(f"Another command is driving {fold(driven)}. Wait for it to end.")
        for each in reviews:
            for change in each.changes:
                journal.log(each.node.name, "accepted", f"{change.kind} {change.new} in place of {change.old}")
                _take_on(journal, each.node, change)


def _take_on(journal: Journal, node: Node, change: Change) -> None:
    if change.kind == CERTIFICATE:
        journal.certificates.pin(str(node.endpoint), change.new)
    elif change.kind == HOST_KEY:
        journal.host_keys.pin(node.name, change.new)
    elif (memo := journal.record(node.name).memo).was_ready:
        with journal.transaction():
            journal.set_memo(node.name, replace(memo, service_tag=change.new))
            journal.set_status(NodeStatus(node.name, "verify"))
    else:
        # Another machine: nothing known of the old one holds, not even that it was unused.
        with journal.transaction():
            journal.set_memo(node.name, Memo(service_tag=change.new))
            journal.set_status(NodeStatus(node.name))
