"""Takes nodes that are already running into the journal. Writes to no BMC, MAAS or node."""

from collections.abc import Callable, Sequence

from provisioning.checks.system import judge_host
from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Link, NicKind, Power
from provisioning.model.maas import Status
from provisioning.model.node import Node
from provisioning.model.node_state import Lock
from provisioning.model.status import NodeStatus
from provisioning.rules import transitions
from provisioning.rules.bond import members_to_keep
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Obstacle, Operation
from provisioning.rules.parts_inventory import inventory_of
from provisioning.workflows.bringup.host_steps import verify
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.case_notes import list_parts
from provisioning.workflows.node.identity import record_sighting
from provisioning.workflows.node.locks import take_nodes
from provisioning.workflows.node.recording import note_versions
from provisioning.workflows.node.state import refusal_of, skipped, status_of
from provisioning.workflows.node.task import NodeTask, Options, Steps
from provisioning.workflows.tickets.filing import file_tickets

ADOPT = "adopt"


def plan_adopt(context: Context, nodes: Sequence[Node]) -> dict[str, str]:
    refusals = {node.name: refusal_of(context.journal, node, Operation.ADOPT) for node in nodes}
    return {name: each.obstacle.value if each else ADOPT for name, each in refusals.items()}


def adopt(context: Context, nodes: Sequence[Node], on_status: Callable[[NodeStatus], None]) -> list[NodeStatus]:
    context.bmc_logins(nodes)
    context.ssh.public_keys()
    journal, maas = context.journal, context.maas if context.settings.maas else None
    steps: Steps[NodeTask] = {"audit": lambda task: _identify(task, maas), "verify": verify}
    refusals = take_nodes(journal, nodes, Operation.ADOPT, {node.name for node in nodes})
    taken, options = [node for node in nodes if node.name not in refusals], Options(on_status, obeys_holds=True)
    tasks = [NodeTask(context, options, node, steps, NodeStatus(node.name)) for node in taken]
    context.executor().run(tasks)
    refused = {task.node.name: task.unrecorded_outcome for task in tasks if not task.is_recorded}
    failures = {name: each for name, each in refusals.items() if each.obstacle is not Obstacle.KNOWN}
    found = [refused.get(each.name) or skipped(status_of(journal, each), failures.get(each.name)) for each in nodes]
    file_tickets(context, lights=False)
    return found


def _identify(task: NodeTask, maas: Machines | None) -> Outcome:
    """The BMC and the running system must give the same service tag. What does not answer is not waited for."""
    try:
        task.bmc.service_tag()
        hardware = read_hardware(task.session)
        task.session.close()
        if duplicate := record_sighting(task, hardware.service_tag, hardware.power):
            return Failed([duplicate])
        if hardware.power is not Power.ON:
            return Failed([finding("node.not_running", f"its power is {hardware.power or 'unknown'}")])
        linked = [nic.mac for nic in hardware.ports(NicKind.ETHERNET) or () if nic.link is Link.UP]
        task.update(boot_mac=linked[0] if len(linked) == 1 else None)
        address = _address(task, maas, hardware.ethernet_macs)
        if isinstance(address, Finding):
            return Failed([address])
        facts, host_key = task.host.probe("os_release", "disks", address=address)
    except (BmcError, SshError) as error:
        return Failed([as_finding(error)])
    if facts.service_tag is None or hardware.service_tag is None:
        return Failed([finding("host.unreadable", *(facts.unreadable.values() or ["the BMC gives no service tag"]))])
    # Once adopted it is never reinstalled, so what only a reinstall could fix must stop it here.
    found = judge_host(task.node.name, facts, task.profile)
    if lasting := [each for each in found if each.blocks and each.cause != "drive.missing"]:
        return Failed(lasting)
    task.journal.host_keys.pin(task.node.name, host_key)
    with task.journal.transaction():
        task.log_intent(f"adopt the system at {address}")
        task.update(data_serials=[each.serial for each in facts.disks or () if each.serial and not each.holds_root])
        task.update(bond_members=members_to_keep(hardware, task.profile.network.bond))
        note_versions(task.context, task.node.name, hardware, task.profile)
        task.journal.parts.set(task.node.name, inventory_of(task.node, hardware))
        list_parts(task.journal, task.node.name, hardware)
        task.change(transitions.adopted, address, hardware.ethernet_macs)
    # Until now, a node that could not be adopted kept the status that it had.
    task.is_recorded = True
    return Done()


def _address(task: NodeTask, maas: Machines | None, macs: Sequence[str]) -> str | Finding:
    """The sheet's, else that of its MAAS record, else its name."""
    machines = maas.with_any_mac(macs) if maas else []
    if unsettled := [each for each in machines if each.status is not Status.DEPLOYED]:
        return finding("node.not_running", f"{unsettled[0]}, so MAAS may wipe it or give its address away")
    task.update(system_id=machines[0].system_id if machines else None)
    for machine in machines[:1]:
        # After a lost journal, MAAS still knows which locks are rackctl's.
        task.change(transitions.locked, Lock.OURS if machine.locked and machine.has_our_mark else None)
        with_address = (each.mac for each in machine.interfaces if any(one.ip for one in each.addresses))
        task.update(installation_id=machine.installation_id, boot_mac=task.state.boot_mac or next(with_address, None))
    in_maas = (machine.address(None) for machine in machines)
    return task.node.ip or next(filter(None, in_maas), task.node.name)
