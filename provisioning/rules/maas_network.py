"""A node's network in MAAS: whether it can have the sheet's address, and which interfaces it keeps."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address

from provisioning.model.findings import Finding
from provisioning.model.maas import Holder, Interface, IpAddress, Machine, Range, Subnet
from provisioning.model.network import BOND, Network
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.rules.causes import finding

# Dell's name for it, and the names that Linux gives any network device on USB. MAAS does not tell the bus.
_USB_NAME = re.compile(r"idrac|usb\d+|enx[0-9a-f]{12}|en\w*\du\d\w*")
_USB_PRODUCT = re.compile(r"\bUSB\b|RNDIS|Virtual (NIC|Ethernet)")


def usb_ports(machine: Machine, boot_mac: str | None) -> list[Interface]:
    """A BMC's comes and goes, and the first boot waits for every port that MAAS has a record of."""
    unused = (each for each in machine.interfaces if each.mac not in (None, boot_mac) and not each.addresses)
    return [each for each in unused if _USB_NAME.fullmatch(each.name) or _USB_PRODUCT.search(each.product or "")]


def set_up_by_hand(machine: Machine, ip: str | None) -> list[Interface]:
    """The interfaces that a plain commissioning would reset, and that rackctl could not make again."""

    def is_plain(port: Interface) -> bool:
        if port.kind != "physical" or port.mtu or (port.addresses and port.id != machine.boot_interface_id):
            return False
        is_static = any(each.mode == "static" for each in port.addresses)
        return not is_static or (ip is not None and len(port.addresses) == 1)

    return [each for each in machine.interfaces if not is_plain(each)]


def without_ours(machine: Machine, node: Node, state: NodeState, network: Network) -> Machine:
    """The machine without what rackctl has built for it, or builds from its profile."""
    in_the_sheet = {node.ip, *node.addresses.values()}

    def is_ours(each: Interface) -> bool:
        if each.name in state.built_interfaces:
            return len(each.addresses) <= 1
        return is_in(each, network) and all(one.ip in in_the_sheet for one in each.addresses if one.mode == "static")

    ours = [each for each in machine.interfaces if is_ours(each)]
    left = (each for each in machine.interfaces if each not in ours or each.kind == "physical")
    bare = (replace(each, addresses=(), mtu=None) if each in ours else each for each in left)
    return replace(machine, interfaces=tuple(bare))


def is_in(interface: Interface, network: Network) -> bool:
    if interface.kind == "vlan":
        return any(interface.name.endswith(f".{each.id}") for each in network.vlans)
    return network.has_ethernet if interface.kind == "physical" else interface.kind == "bond" and bool(network.bond)


def names_on_the_bond(network: Network) -> set[str]:
    return {BOND, *(f"{BOND}.{each.id}" for each in network.vlans)} if network.bond else set()


def judge_mixture(machine: Machine, ip: str | None, network: Network) -> Finding | None:
    """For a machine `without_ours`. Keeping a network means building none."""
    if network.has_ethernet and (by_hand := set_up_by_hand(machine, ip)):
        return finding("network.not_kept", f"MAAS has {described(by_hand)} for it, which its profile's network lacks")
    return None


def described(interfaces: Sequence[Interface]) -> str:
    return ", ".join(" ".join([each.name, *(one.ip for one in each.addresses if one.ip)]) for each in interfaces)


def with_the_address(machine: Machine, ip: str) -> Interface | None:
    holding = (each for each in machine.interfaces for one in each.addresses if (one.mode, one.ip) == ("static", ip))
    return next(holding, None)


def interface_for(machine: Machine, boot_mac: str | None, ip: str, subnets: Sequence[Subnet]) -> Interface | Finding:
    """The one whose address is to be replaced with the sheet's."""
    if (subnet := subnet_of(subnets, ip)) is None:
        return finding("address.unusable", f"{ip} is in no subnet that MAAS knows")
    if by_hand := set_up_by_hand(machine, ip):
        fitting = [each for each in machine.interfaces if [one.subnet_id for one in each.addresses] == [subnet.id]]
        evidence = f"{ip} has no one place in the network that the node keeps: {described(by_hand)}"
        return fitting[0] if len(fitting) == 1 else finding("network.not_kept", evidence)
    if (port := machine.interface(boot_mac)) is None:
        return finding("maas.record_conflict", f"{machine}, but lacks the boot port's MAC {boot_mac}")
    return judge_vlan(port, ip, subnets) or port


def judge_vlan(boot_port: Interface, ip: str, subnets: Sequence[Subnet]) -> Finding | None:
    """MAAS takes an address of any VLAN, and deletes it at the next network boot."""
    subnet = subnet_of(subnets, ip)
    if subnet is None or boot_port.vlan_id in (None, subnet.vlan_id, subnet.relayed_to):
        return None
    there = ", ".join(str(each.network) for each in subnets if each.vlan_id == boot_port.vlan_id)
    return finding("address.unusable", f"{ip} is on another VLAN than the boot port, which is on that of {there}")


def judge_replaced_ports(machine: Machine, ip: str | None, macs: Sequence[str]) -> Finding | None:
    """A network that is kept names its ports by MAC, so it does not outlive an adapter. `macs` are the BMC's."""
    ports = [each for each in machine.interfaces if each.mac and each not in usb_ports(machine, None)]
    gone = [f"{each.name} ({each.mac})" for each in ports if each.mac not in macs]
    # A BMC does not list every port, so one that is missing proves nothing unless another has come.
    if not (gone and set(macs) - {each.mac for each in ports} and (by_hand := set_up_by_hand(machine, ip))):
        return None
    return finding(
        "network.not_kept",
        f"MAAS has {described(by_hand)} for it, and it no longer has {', '.join(gone)}",
        f"give the record {machine.system_id} the new MACs, or delete it to do without that network",
    )


def judge_before_release(
    machine: Machine, ip: str | None, network: Network, macs: Sequence[str], subnets: Sequence[Subnet]
) -> Finding | None:
    """Whether the node will have its network again after a reimage. `machine` is `without_ours`."""
    if trouble := judge_mixture(machine, ip, network) or judge_replaced_ports(machine, ip, macs):
        return trouble
    boot_mac = next((each.mac for each in machine.interfaces if each.id == machine.boot_interface_id), None)
    if ip is None or boot_mac is None or with_the_address(machine, ip):
        return None
    if isinstance(found := interface_for(machine, boot_mac, ip, subnets), Interface):
        return None
    return finding("network.not_kept", *found.evidence)


def subnet_of(subnets: Sequence[Subnet], ip: str) -> Subnet | None:
    holding = (subnet for subnet in subnets if ip_address(ip) in subnet.network)
    return max(holding, key=lambda subnet: subnet.network.prefixlen, default=None)


def _bmc_addresses(nodes: Iterable[Node]) -> list[IpAddress]:
    found = []
    for node in nodes:
        # A BMC may be given by name.
        with suppress(ValueError):
            found.append(ip_address(node.endpoint.host))
    return found


def holds_a_bmc(subnet: Subnet, nodes: Iterable[Node]) -> bool:
    return any(each in subnet.network for each in _bmc_addresses(nodes))


def boot_subnets(subnets: Sequence[Subnet], nodes: Sequence[Node]) -> list[Subnet]:
    """Those from which MAAS gives nodes their addresses. One that holds a BMC is left out if there is another."""
    served = [each for each in subnets if each.dhcp_on]
    others = [each for each in served if not holds_a_bmc(each, nodes)]
    # DHCP is on for a whole VLAN, so also for its IPv6 subnet, or any other from which nothing can boot.
    return others if any(each.network.version == 4 and each.dynamic_ranges for each in others) else served


def why_unusable(
    subnets: Sequence[Subnet], ip: str, holder: Holder | None, *, is_own: bool, boots: bool = True
) -> str | None:
    """Completes "The address ...". One that the node's own machine holds has been made to work, on whatever VLAN."""
    subnet, address = subnet_of(subnets, ip), ip_address(ip)
    if subnet is None:
        return "is in no subnet that MAAS knows. Correct the sheet, or add it with `rackctl maas setup`"
    if any(address in each for each in subnet.dynamic_ranges):
        return "is in a dynamic range. Choose one outside it"
    if address == subnet.gateway:
        return f"is the gateway of {subnet.network}. Choose another"
    if address in (subnet.network[0], subnet.network[-1]):
        return f"is the first or the last of {subnet.network}, which no host may have. Choose another"
    if holder and not is_own:
        return f"belongs to {holder.name} in MAAS. Choose another, or `rackctl adopt` the node if that is this server"
    if boots and not (subnet.dhcp_on or holder) and any(each.dhcp_on for each in subnets):
        return (
            f"is in {subnet.network}, on a VLAN where MAAS serves no DHCP. If the nodes boot from that VLAN, turn DHCP "
            "on there. If not, choose an address on the one that they boot from"
        )
    return None


def promised(nodes: Sequence[Node]) -> set[IpAddress]:
    """Every address in the sheet."""
    of_hosts = (each for node in nodes for each in (node.ip, *node.addresses.values()) if each)
    return {*map(ip_address, of_hosts), *_bmc_addresses(nodes)}


def unprotected(subnet: Subnet, nodes: Sequence[Node]) -> list[Range]:
    """The sheet's addresses that MAAS may hand out as automatic ones.

    Those that are held count too, since a commissioning frees them.
    """

    def is_in_the_pool(ip: IpAddress) -> bool:
        is_reserved = any(ip in each for each in subnet.reserved_ranges)
        is_dynamic = any(ip in each for each in subnet.dynamic_ranges)
        return not (is_reserved or is_dynamic) if subnet.is_managed else is_reserved

    hosts = {each for each in promised(nodes) if each in subnet.network} - {subnet.network[0], subnet.network[-1]}
    ranges: list[Range] = []
    for ip in sorted(filter(is_in_the_pool, hosts), key=int):
        follows = ranges and int(ranges[-1].last) + 1 == int(ip)
        ranges.append(Range(ranges.pop().first if follows else ip, ip))
    return ranges
