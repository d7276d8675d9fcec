"""Sets a Ready machine's interfaces and addresses in MAAS, and reads them back."""

from ipaddress import ip_address

from provisioning.drivers.maas.errors import Refused
from provisioning.drivers.maas.installation import Subnets
from provisioning.model.findings import Finding
from provisioning.model.maas import Machine
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import (
    interface_for,
    judge_vlan,
    names_on_the_bond,
    subnet_of,
    usb_ports,
    with_the_address,
)
from provisioning.rules.network_plan import MakeBond, MakeVlan, MovePort, NetworkPlan, SetAddress, SetMtu, Step
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Failed

_ADDRESS_IN_USE = 404


def set_network(task: BringUpTask, machine: Machine) -> Failed | None:
    machine = _hide_usb_ports(task, machine)
    if left := [f"MAAS still lists the USB port {each.name}" for each in usb_ports(machine, task.state.boot_mac)]:
        return Failed([finding("maas.refused", *left)])
    done = _build(task, machine) if task.profile.network.has_ethernet else _set_only_the_address(task, machine)
    trouble = done if isinstance(done, Finding) else _protect_the_sheets_addresses(task, done)
    return Failed([trouble]) if trouble else None


def _hide_usb_ports(task: BringUpTask, machine: Machine) -> Machine:
    for port in (ports := usb_ports(machine, task.state.boot_mac)):
        task.log_intent(f"hide from the installer the USB port {port.name}")
        task.maas.network.forget(machine.system_id, port)
    return task.machine() if ports else machine


def _set_only_the_address(task: BringUpTask, machine: Machine) -> Machine | Finding:
    if all(each.kind == "physical" and not each.mtu for each in machine.interfaces):
        task.update(built_interfaces=[])
    if not (ip := task.node.ip) or with_the_address(machine, ip):
        return machine
    subnets = task.installation.subnets
    if isinstance(interface := interface_for(machine, task.state.boot_mac, ip, subnets), Finding):
        return interface
    subnet = subnet_of(subnets, ip)
    assert subnet
    if refusal := _take(task, machine, SetAddress(interface, subnet, ip)):
        return refusal
    if with_the_address(machine := task.machine(), ip):
        return machine
    return finding("maas.refused", f"the machine did not get the address {ip}")


def _build(task: BringUpTask, machine: Machine) -> Machine | Finding:
    node, network, state, subnets = task.node, task.profile.network, task.state, task.installation.subnets
    boot_port, macs = machine.interface(state.boot_mac), [each.mac for each in state.bond_members]
    if boot_port and node.ip and (elsewhere := judge_vlan(boot_port, node.ip, subnets)):
        return elsewhere
    if network.bond and not macs:
        return finding("network.not_built", "the profile got its bond after the node's ports were read")
    ports = [each.name for each in machine.interfaces if each.mac in (state.boot_mac, *macs)]
    on_the_port = [] if network.bond else [f"{port}.{each.id}" for port in ports for each in network.vlans]
    made = [each.name for each in machine.interfaces if each.name in state.built_interfaces]
    task.update(built_interfaces=sorted({*ports, *on_the_port, *names_on_the_bond(network), *made}))
    plan, taken = NetworkPlan(node, network, subnets, state.boot_mac, macs), set[str]()
    while step := plan.next_step(machine):
        if isinstance(step, Finding):
            return step
        if str(step) in taken:
            return finding("maas.refused", f"it was asked to {step}, and has not")
        taken.add(str(step))
        if refusal := _take(task, machine, step):
            return refusal
        machine = task.machine()
    return machine


def _take(task: BringUpTask, machine: Machine, step: Step) -> Finding | None:
    maas, system_id = task.maas.network, machine.system_id
    task.log_intent(str(step))
    match step:
        case MovePort():
            maas.move_to_vlan(system_id, step.port, step.vlan_id)
        case MakeBond():
            maas.make_bond(system_id, step.members, step.bond, step.mtu)
        case MakeVlan():
            maas.make_vlan(system_id, step.parent, step.subnet.vlan_id, step.mtu)
        case SetMtu():
            maas.set_mtu(system_id, step.interface, step.mtu)
        case SetAddress():
            return _set_address(task, machine, step)
    return None


def _set_address(task: BringUpTask, machine: Machine, step: SetAddress) -> Finding | None:
    try:
        task.maas.network.set_address(
            machine.system_id, step.interface, step.subnet.id, step.ip, is_default_route=step.is_default_route
        )
    except Refused as error:
        if step.ip is None or error.status != _ADDRESS_IN_USE:
            raise
        holder = Subnets(task.context.maas_api).holders(step.subnet).get(ip_address(step.ip))
        if holder is None or holder.system_id == machine.system_id:
            raise
        return finding("address.unusable", f"{step.ip} belongs to {holder.name} in MAAS")
    return None


def _protect_the_sheets_addresses(task: BringUpTask, machine: Machine) -> Finding | None:
    links = [each for interface in machine.interfaces for each in interface.addresses]
    if not links:
        return finding("address.unusable", "it has none in the sheet, and MAAS is set to give its boot port none")
    automatic = {each.subnet_id for each in links if each.mode == "auto" and each.subnet_id is not None}
    troubles = (task.maas_access.reservations.protect(each, task.log_intent) for each in sorted(automatic))
    return next(filter(None, troubles), None)
