"""What site.yml asks of MAAS itself, what MAAS has, and the changes that lead from the one to the other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import IPvAnyAddress, IPvAnyNetwork, model_validator

from provisioning.model.maas import Installation, Range
from provisioning.model.network import Mtu, Vid
from provisioning.model.section import Section

RangeKind = Literal["dynamic", "reserved"]
SETTINGS = ("ntp_servers", "upstream_dns", "http_proxy", "use_peer_proxy", "enable_http_proxy")


class WantedSubnet(Section):
    cidr: IPvAnyNetwork
    gateway: IPvAnyAddress | None = None
    dns_servers: tuple[IPvAnyAddress, ...] = ()
    dynamic_range: tuple[IPvAnyAddress, IPvAnyAddress] | None = None
    """With it, MAAS serves DHCP on the subnet's VLAN."""
    vlan: Vid | None = None
    mtu: Mtu | None = None
    fabric: str | None = None

    @property
    def leases(self) -> Range | None:
        return Range(*self.dynamic_range) if self.dynamic_range else None

    @model_validator(mode="after")
    def _holds_its_addresses(self) -> Self:
        for each in filter(None, (self.gateway, *(self.dynamic_range or ()))):
            if each not in self.cidr or each in (self.cidr[0], self.cidr[-1]):
                raise ValueError(f"{each} is not the address of a host in {self.cidr}")
        if self.leases and self.leases.size < 1:
            raise ValueError("write dynamic_range as [first, last], with the lower address first")
        if self.leases and self.gateway and self.gateway in self.leases:
            raise ValueError("the gateway is inside dynamic_range; leave it out of the range")
        return self


@dataclass(frozen=True)
class Vlan:
    id: int
    fabric_id: int
    fabric: str
    vid: int
    mtu: int
    dhcp_on: bool
    primary_rack: str | None = None
    other_dhcp_server: str | None = None
    is_relayed: bool = False


@dataclass(frozen=True)
class IpRange:
    id: int
    kind: RangeKind
    subnet_id: int
    addresses: Range
    is_ours: bool


@dataclass(frozen=True)
class Configuration:
    """All that `maas setup` reads."""

    installation: Installation
    vlans: tuple[Vlan, ...]
    ranges: tuple[IpRange, ...]
    racks: Mapping[str, frozenset[int]]
    """The VLANs on which each rack controller has a port, by its id."""
    settings: Mapping[str, object]
    image_source: int | None
    selected: Mapping[str, bool]
    """Whether the selection of each series has amd64."""
    is_importing: bool


@dataclass(frozen=True)
class ServedVlans:
    """The ids of those on which rackctl has turned DHCP on. If it is off there now, somebody meant that."""

    ids: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class SetSetting:
    name: str
    value: str


@dataclass(frozen=True)
class AddVlan:
    fabric_id: int
    vid: int
    mtu: int | None


@dataclass(frozen=True)
class SetVlanMtu:
    vlan: Vlan
    mtu: int


@dataclass(frozen=True)
class AddSubnet:
    wanted: WantedSubnet
    fabric_id: int


@dataclass(frozen=True)
class UpdateSubnet:
    wanted: WantedSubnet
    id: int


@dataclass(frozen=True)
class AddRange:
    kind: RangeKind
    addresses: Range


@dataclass(frozen=True)
class MoveRange:
    id: int
    addresses: Range


@dataclass(frozen=True)
class ServeDhcp:
    vlan: Vlan
    rack: str


@dataclass(frozen=True)
class AddKey:
    key: str


@dataclass(frozen=True)
class SelectImage:
    source: int
    series: str


@dataclass(frozen=True)
class ImportImages:
    pass


Write = (
    SetSetting
    | AddVlan
    | SetVlanMtu
    | AddSubnet
    | UpdateSubnet
    | AddRange
    | MoveRange
    | ServeDhcp
    | AddKey
    | SelectImage
    | ImportImages
)


@dataclass(frozen=True)
class Change:
    write: Write
    text: str
    overwrites: str | None = None
    """What somebody else has set, and would lose."""
