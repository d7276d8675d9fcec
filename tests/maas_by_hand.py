"""What an operator does in the lab's MAAS behind rackctl's back."""

from ipaddress import IPv4Address

from provisioning.lab.maas.records import Interface, Link


def add_tagged_subnet(region, network, vid=100):
    networks = region.setup.networks
    return networks.add_subnet(network, networks.add_vlan(vid), network[1])


def give_address(region, interface, ip):
    subnet = region.setup.networks.subnet_of(IPv4Address(ip))
    interface.links, interface.vlan = [Link(region.next_id(), "static", subnet, ip)], subnet.vlan


def make_bond(region, record, ip, tagged_ip):
    """Of the first two ports, with the VLAN 100 on it."""
    members = record.interfaces[:2]
    for port in record.interfaces:
        port.links = []
    bond = Interface(
        region.next_id(), "bond0", members[0].mac, kind="bond", parents=tuple(each.name for each in members)
    )
    tagged = Interface(region.next_id(), "bond0.100", members[0].mac, kind="vlan", parents=("bond0",))
    give_address(region, bond, ip)
    give_address(region, tagged, tagged_ip)
    record.interfaces += [bond, tagged]
