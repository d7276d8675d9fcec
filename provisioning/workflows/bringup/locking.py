"""Locks the machine of a ready node in MAAS, which then refuses to release, recommission or delete it."""

from collections.abc import Sequence
from contextlib import suppress

from provisioning.drivers.maas.errors import MaasError, Unavailable
from provisioning.drivers.maas.machines import Machines
from provisioning.journal.journal import Journal
from provisioning.model.findings import Finding
from provisioning.model.maas import Machine, Status
from provisioning.model.node import Node
from provisioning.model.node_state import Lock
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.ownership import claim_to
from provisioning.workflows.context import Context
from provisioning.workflows.engine.executor import in_parallel
from provisioning.workflows.node.state import change

NOT_LOCKED = "maas.not_locked"


def lock(journal: Journal, maas: Machines, name: str) -> list[Finding]:
    """Under the node's lease. A healthy node stays in service if this fails, and the next `up` tries again."""
    state = journal.record(name).state
    if state.system_id is None:
        return []
    try:
        machine = maas.get(state.system_id)
        claim = machine and claim_to(machine, state)
        if not (machine and claim and claim.is_of(machine) and machine.status is Status.DEPLOYED):
            why = f"{machine}, and not as rackctl left it" if machine else "its record is gone from MAAS"
            return [finding(NOT_LOCKED, why)]
        if machine.locked:
            is_ours = machine.has_our_mark or state.lock is Lock.OURS
            change(journal, name, transitions.locked, Lock.OURS if is_ours else Lock.THEIRS)
            return []
        with journal.transaction():
            journal.log(name, "intent", "lock the machine in MAAS")
            change(journal, name, transitions.locked, Lock.PENDING)
        _write_lock(maas, machine)
    except MaasError as error:
        return [finding(NOT_LOCKED, str(error))]
    change(journal, name, transitions.locked, Lock.OURS)
    return []


def _write_lock(maas: Machines, machine: Machine) -> None:
    """A write whose reply was lost may have worked, so the machine is read after each, and none is sent again."""
    for write in (*([] if machine.has_our_mark else [maas.mark]), maas.lock):
        with suppress(Unavailable):
            write(machine.system_id)
        machine = maas.get(machine.system_id) or machine
        if not machine.has_our_mark:
            break
    if not machine.locked:
        raise Unavailable(f"{machine}, and the lock does not read back")


def lock_ready_nodes(context: Context, nodes: Sequence[Node]) -> None:
    """For those that were adopted, or whose lock could not be set when they became ready."""
    journal = context.journal
    names = [node.name for node in nodes if lifecycle.needs_lock(node, journal.record(node.name))]
    if not (names and context.settings.maas):
        return

    def lock_one(name: str) -> None:
        with journal.leasing([name]) as leased:
            if leased:
                change(journal, name, transitions.lock_reported, lock(journal, maas, name))

    maas = context.maas
    in_parallel(lock_one, names, context.settings.limits.maas_requests, context.cancel)
