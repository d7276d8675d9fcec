"""The interfaces that a node gets in MAAS from its profile's network, and the next step towards them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provisioning.model.findings import Finding
from provisioning.model.maas import Interface, Machine, Subnet
from provisioning.model.network import BOND, LACP, Bond, Network
from provisioning.model.node import Node
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import subnet_of

_LONGEST_NAME = 15


@dataclass(frozen=True)
class MovePort:
    port: Interface
    vlan_id: int

    def __str__(self) -> str:
        return f"put {self.port.name} on the VLAN of the bond"


@dataclass(frozen=True)
class MakeBond:
    members: tuple[Interface, ...]
    bond: Bond
    mtu: int | None

    def __str__(self) -> str:
        return f"make {BOND} of {', '.join(each.name for each in self.members)}"


@dataclass(frozen=True)
class MakeVlan:
    parent: Interface
    subnet: Subnet
    mtu: int | None

    def __str__(self) -> str:
        return f"make the VLAN {self.subnet.vid} on {self.parent.name}"


@dataclass(frozen=True)
class SetMtu:
    interface: Interface
    mtu: int

    def __str__(self) -> str:
        return f"set the MTU of {self.interface.name} to {self.mtu}"


@dataclass(frozen=True)
class SetAddress:
    interface: Interface
    subnet: Subnet
    ip: str | None
    """None for an automatic one."""
    is_default_route: bool = False

    def __str__(self) -> str:
        return f"give {self.interface.name} {self.ip or f'an address of {self.subnet.network}'}"


Step = MovePort | MakeBond | MakeVlan | SetMtu | SetAddress


def why_not_buildable(node: Node, network: Network, subnets: Sequence[Subnet]) -> Iterator[str]:
    """Each completes a sentence that starts with the node's name. Whether an address is free is asked elsewhere."""
    cells = node.addresses
    for column in (each for each in network.columns if each not in cells):
        yield f"has no address in the column {column}, which its profile's network needs. Add it to the sheet"
    own = cells.get(network.bond.column) if network.bond and network.bond.column else node.ip
    below = subnet_of(subnets, own) if own else None
    for each in network.interfaces:
        ip = cells.get(each.column) if each.column else node.ip
        if (subnet := subnet_of(subnets, ip) if ip else None) is None:
            continue
        if each.default_route and subnet.gateway is None:
            yield f"has its default route in {subnet.network}, which has no gateway in MAAS. Give it one"
        if not isinstance(each, Bond) and subnet.vid != each.id:
            has = f"the VLAN {subnet.vid}" if subnet.vid else "an untagged VLAN"
            yield f"needs {subnet.network} on the VLAN {each.id}, and MAAS has it on {has}. Correct one of them"
        elif below and subnet.fabric_id != below.fabric_id:
            yield f"needs {subnet.network} and {below.network} in one fabric of MAAS. Move one of them"


@dataclass(frozen=True)
class NetworkPlan:
    node: Node
    network: Network
    subnets: Sequence[Subnet]
    boot_mac: str | None
    member_macs: Sequence[str]

    def next_step(self, machine: Machine) -> Step | Finding | None:
        """One at a time, since most need the id of what the last one made."""
        return next(self._steps(machine), None)

    def _steps(self, machine: Machine) -> Iterator[Step | Finding]:
        network, cells = self.network, self.node.addresses
        # `up` has asked the same, unless it did not expect to install this node.
        yield from (_trouble(f"it {each}") for each in why_not_buildable(self.node, network, self.subnets))
        for ip in filter(None, (self.node.ip, *map(cells.get, network.ethernet_columns))):
            if subnet_of(self.subnets, ip) is None:
                yield finding("address.unusable", f"{ip} is in no subnet that MAAS knows")
        macs = [self.boot_mac, *self.member_macs]
        if lacking := [str(each) for each in macs if machine.interface(each) is None]:
            yield _trouble(f"{machine}, but has no port with the MAC {', '.join(lacking)}")
        boot_port, *members = filter(None, map(machine.interface, macs))
        bond = next((each for each in machine.interfaces if each.name == BOND), None)
        boot_subnet = self._boot_subnet(boot_port, bond)
        if isinstance(boot_subnet, Finding):
            yield boot_subnet
            return
        booted, parent = boot_port, boot_port
        if network.bond:
            subnet = self._subnet(cells[network.bond.column]) if network.bond.column else None
            yield from self._bond_steps(network.bond, bond, members, subnet.vlan_id if subnet else boot_port.vlan_id)
            assert bond
            booted, parent = boot_port if subnet else bond, bond
            if subnet:
                yield from _addressed(bond, subnet, cells[str(network.bond.column)], network.bond.default_route)
        if network.mtu and parent.mtu != network.mtu:
            yield SetMtu(parent, network.mtu)
        # Left to itself, MAAS would prefer the gateway of a bond to that of the boot port.
        others = [each for each in network.interfaces if each.column]
        is_default = bool(others and boot_subnet.gateway) and not any(each.default_route for each in others)
        yield from _addressed(booted, boot_subnet, self.node.ip, is_default)
        for vlan in network.vlans:
            subnet, name = self._subnet(cells[vlan.column]), f"{parent.name}.{vlan.id}"
            if len(name) > _LONGEST_NAME:
                yield _trouble(f"Linux takes no name as long as {name}, so this VLAN needs a bond below it")
            made = next((each for each in machine.interfaces if each.name == name), None)
            if made is None:
                yield MakeVlan(parent, subnet, vlan.mtu or network.mtu)
                return
            if (mtu := vlan.mtu or network.mtu) and made.mtu != mtu:
                yield SetMtu(made, mtu)
            yield from _addressed(made, subnet, cells[vlan.column], vlan.default_route)

    def _subnet(self, ip: str) -> Subnet:
        subnet = subnet_of(self.subnets, ip)
        assert subnet
        return subnet

    def _boot_subnet(self, port: Interface, bond: Interface | None) -> Subnet | Finding:
        """A port that joins a bond loses its address, so after that only its VLAN tells."""
        if self.node.ip:
            return self._subnet(self.node.ip)
        held = port.addresses or (bond.addresses if bond and self.network.boots_from_the_bond else ())
        linked = [each for each in self.subnets if any(one.subnet_id == each.id for one in held)]
        served = [each for each in self.subnets if each.vlan_id == port.vlan_id and each.dynamic_ranges]
        found = linked or [each for each in served if each.network.version == 4]
        if len(found) != 1:
            return finding("address.unusable", "it has none in the sheet, and its boot VLAN has no one subnet for it")
        return found[0]

    def _bond_steps(
        self, wanted: Bond, bond: Interface | None, members: Sequence[Interface], vlan_id: int | None
    ) -> Iterator[Step | Finding]:
        if vlan_id is None:
            yield _trouble("MAAS has its boot port on no VLAN")
        elif bond is None:
            yield from (MovePort(each, vlan_id) for each in members if each.vlan_id != vlan_id)
            # The bond takes the MAC of the first, and MAAS knows the node by that of the boot port.
            ordered = sorted(members, key=lambda each: each.mac != self.boot_mac)
            yield MakeBond(tuple(ordered), wanted, self.network.mtu)
        elif (set(bond.parents), bond.bond_options) != (
            {each.name for each in members},
            (LACP, wanted.lacp_rate, wanted.hash_policy),
        ):
            yield _trouble(f"MAAS has a {BOND} of {', '.join(bond.parents)} that is not the profile's")


def _addressed(interface: Interface, subnet: Subnet, ip: str | None, is_default_route: bool) -> Iterator[SetAddress]:
    held = [(each.mode, each.subnet_id, each.ip if ip else None) for each in interface.addresses]
    has_its_route = not is_default_route or any(each.is_default_route for each in interface.addresses)
    if held != [("static" if ip else "auto", subnet.id, ip)] or not has_its_route:
        yield SetAddress(interface, subnet, ip, is_default_route)


def _trouble(evidence: str) -> Finding:
    return finding("network.not_built", evidence)
