"""Makes the locator LED blink on the servers that somebody must find, and on no others."""

from collections.abc import Container

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError, LoginRefused, Refused, Unsupported
from provisioning.drivers.redfish.settings import set_locator
from provisioning.journal.journal import Journal
from provisioning.journal.outbox import Locator
from provisioning.model.errors import RackctlError
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.status import NodeStatus, State
from provisioning.model.tickets import Route
from provisioning.site.folder import Site
from provisioning.workflows.context import Context
from provisioning.workflows.tickets.queueing import present_incidents, present_statuses

_NOT_AT_A_SERVER = ("switch.down", "power.feed_lost", "rack.overheating")
_KEEP_US_OUT = ("bmc.", "identity.", "network.", "rack.unreachable", "node.in_use")


def locator_changes(site: Site, journal: Journal, unsettled: Container[str] = ()) -> dict[str, bool]:
    """A node that has failed otherwise since keeps its light until it passes."""
    records, lit = {node.name: journal.record(node.name) for node in site.nodes}, journal.outbox.locators()
    statuses = present_statuses(site, records, unsettled)
    physical = (each for each in present_incidents(site, statuses) if each.route is not Route.US)
    wanted = {name for each in physical if each.worst.cause not in _NOT_AT_A_SERVER for name in each.findings}
    on = {
        name
        for name in wanted
        if site.settings.tickets.locator
        and lit.get(name, Locator.UNSURE) is Locator.UNSURE
        and is_ours(records[name], statuses[name])
    }
    off = {name for name in lit if name in records and statuses[name].state is State.READY}
    return dict.fromkeys(sorted(on), True) | dict.fromkeys(sorted(off), False)


def is_ours(record: Record, status: NodeStatus) -> bool:
    is_in_doubt = any(each.blocks and each.cause.startswith(_KEEP_US_OUT) for each in status.findings)
    return record.state.claimed and record.hold is None and not is_in_doubt


def set_locators(context: Context, unsettled: Container[str]) -> list[str]:
    """Returns what went wrong."""
    journal = context.journal
    changes = locator_changes(context.site, journal, unsettled)
    if not (nodes := [node for node in context.site.nodes if node.name in changes]):
        return []
    try:
        context.bmc_logins(nodes)
    except RackctlError as error:
        return [f"No locator LED was set. {error}"]

    def set_one(node: Node) -> str | None:
        name, blinking = node.name, changes[node.name]
        with journal.leasing([name]) as leased:
            if not leased:
                return None
            if not blinking and journal.outbox.locators()[name] is Locator.IMPOSSIBLE:
                journal.outbox.set_locator(name, None)
                return None
            journal.outbox.set_locator(name, Locator.UNSURE)
            try:
                with context.leased_session(node) as session:
                    tag = node.service_tag or journal.record(name).state.service_tag
                    set_locator(Control(session, tag), blinking=blinking)
            except BmcError as error:
                if isinstance(error, Unsupported | LoginRefused | Refused):
                    journal.outbox.set_locator(name, Locator.IMPOSSIBLE if blinking else None)
                return None if isinstance(error, Unsupported) else f"The locator LED of {name} was not set: {error}"
            journal.outbox.set_locator(name, Locator.LIT if blinking else None)
        return None

    return list(filter(None, context.in_parallel(set_one, nodes, beside_tasks=True)))
