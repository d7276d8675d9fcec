"""Who holds which address in the lab's MAAS, and which one it hands out next."""

from collections.abc import Iterable
from ipaddress import IPv4Address

from provisioning.lab.maas.networks import Networks, Subnet
from provisioning.lab.maas.records import Interface, Link, Record
from provisioning.lab.maas.refusals import refusal

Holder = tuple[Record, Interface, Link]


def holders(records: Iterable[Record]) -> dict[str, Holder]:
    return {
        link.ip: (record, port, link)
        for record in records
        for port in record.interfaces
        for link in port.links
        if link.ip
    }


def next_automatic(networks: Networks, subnet: Subnet, records: Iterable[Record]) -> str:
    """The first of the smallest gap, which is likely to lie between two static addresses."""
    network = subnet.network
    taken = (network[0], subnet.gateway or network[0], networks.rack_address, network[-1], *holders(records))
    ranges = [(each.first, each.last) for each in networks.ranges if each.first in network]
    ranges += [(each, each) for each in map(IPv4Address, taken) if each in network]
    gaps, following = [], int(network[0])
    for first, last in sorted((int(first), int(last)) for first, last in ranges):
        if first > following:
            gaps.append((first - following, following))
        following = max(following, last + 1)
    return str(IPv4Address(min(gaps)[1]))


def require_usable(networks: Networks, records: Iterable[Record], subnet: Subnet, ip: str) -> None:
    """As a static address. The gateway's passes, and so does one in a reserved range."""
    if IPv4Address(ip) not in (network := subnet.network):
        problem = f"IP address is not in the given subnet '{network}:{network}(vid={subnet.vlan.vid})'."
        raise refusal(400, {"ip_address": [problem]})
    for each in networks.ranges_of("dynamic", subnet):
        if each.first <= IPv4Address(ip) <= each.last:
            raise refusal(400, {"ip_address": [f"IP address is inside a dynamic range {each.first} to {each.last}."]})
    if ip == networks.rack_address or ip in holders(records):
        raise refusal(404, "IP address is already in use.")
