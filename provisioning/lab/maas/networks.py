"""The fabrics, VLANs, subnets and ranges of the lab's MAAS, with the refusals that MAAS 3.4.10 gives."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network

from provisioning.lab.maas.refusals import refusal

RACK_ID = "rack01"


@dataclass
class Vlan:
    id: int
    vid: int = 0
    fabric: int = 0
    mtu: int = 1500
    dhcp_on: bool = False
    primary_rack: str | None = None
    external_dhcp: str | None = None
    relay: "Vlan | None" = None


@dataclass
class Subnet:
    id: int
    network: IPv4Network
    vlan: Vlan
    gateway: IPv4Address | None = None
    dns_servers: list[str] = field(default_factory=list)


@dataclass
class IpRange:
    id: int
    kind: str
    first: IPv4Address
    last: IPv4Address
    comment: str = ""


class Networks:
    """As in a new MAAS, which knows the subnet that its rack controller is on."""

    def __init__(self, boot: IPv4Network) -> None:
        self.boot = Subnet(1, boot, Vlan(1), boot[1])
        self.uncabled = Vlan(4000, fabric=1)
        """Where commissioning leaves the ports that had no address."""
        self.vlans = {each.id: each for each in (self.boot.vlan, self.uncabled)}
        self.subnets = {self.boot.id: self.boot}
        self.ranges: list[IpRange] = []
        self._vlan_ids, self._subnet_ids, self._range_ids = itertools.count(2), itertools.count(2), itertools.count(1)

    @property
    def rack_address(self) -> str:
        return str(self.boot.network[2])

    def subnet_of(self, ip: IPv4Address) -> Subnet | None:
        return next((each for each in self.subnets.values() if ip in each.network), None)

    def ranges_of(self, kind: str, subnet: Subnet) -> list[IpRange]:
        return [each for each in self.ranges if each.kind == kind and each.first in subnet.network]

    def add_vlan(self, vid: int, fabric: int = 0, mtu: int = 1500) -> Vlan:
        if any((each.fabric, each.vid) == (fabric, vid) for each in self.vlans.values()):
            raise refusal(400, {"__all__": ["A VLAN with the specified VID already exists in the destination fabric."]})
        vlan = Vlan(next(self._vlan_ids), vid, fabric, mtu)
        self.vlans[vlan.id] = vlan
        return vlan

    def add_subnet(self, network: IPv4Network, vlan: Vlan, gateway: IPv4Address | None = None) -> Subnet:
        if any(each.network == network for each in self.subnets.values()):
            raise refusal(400, {"cidr": ["Subnet with this Cidr already exists."]})
        self.set_gateway(subnet := Subnet(next(self._subnet_ids), network, vlan), gateway)
        self.subnets[subnet.id] = subnet
        return subnet

    def set_gateway(self, subnet: Subnet, gateway: IPv4Address | None) -> None:
        if gateway and gateway not in subnet.network:
            raise refusal(400, {"gateway_ip": ["Gateway IP must be within CIDR range."]})
        subnet.gateway = gateway

    def add_range(
        self, kind: str, first: IPv4Address, last: IPv4Address, comment: str = "", held: Collection[str] = ()
    ) -> IpRange:
        self.require_room(new := IpRange(next(self._range_ids), kind, first, last, comment), held)
        self.ranges.append(new)
        return new

    def require_room(self, new: IpRange, held: Collection[str]) -> None:
        """Only a reserved range may hold addresses that are in use."""
        if (subnet := self.subnet_of(new.first)) is None or new.last not in subnet.network:
            raise refusal(400, {"subnet": ["This field is required."]})
        taken = [(each.first, each.last) for each in self.ranges if each.id != new.id]
        if new.kind == "dynamic":
            single = [*map(IPv4Address, (self.rack_address, *held)), *filter(None, [subnet.gateway])]
            taken += [(each, each) for each in single]
        if any(new.first <= last and first <= new.last for first, last in taken):
            other = "IP address or range" if new.kind == "dynamic" else "range"
            problem = [f"Requested {new.kind} range conflicts with an existing {other}."]
            raise refusal(400, {"start_ip": problem, "end_ip": problem})

    def serve_dhcp(self, vlan: Vlan, rack: str | None) -> None:
        if not any(self.ranges_of("dynamic", each) for each in self.subnets.values() if each.vlan is vlan):
            raise refusal(400, {"dhcp_on": ["dhcp can only be turned on when a dynamic IP range is defined."]})
        if not (rack or vlan.primary_rack):
            raise refusal(400, {"__all__": ["dhcp can only be turned on when a primary rack controller is set."]})
        vlan.dhcp_on, vlan.primary_rack = True, rack or vlan.primary_rack
