"""What MAAS says about machines and about itself."""

import re
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

IpAddress = IPv4Address | IPv6Address


class Status(IntEnum):
    """The states that rackctl acts on. A machine in any other is someone's."""

    OTHER = -1
    NEW = 0
    COMMISSIONING = 1
    FAILED_COMMISSIONING = 2
    READY = 4
    DEPLOYED = 6
    DEPLOYING = 9
    ALLOCATED = 10
    FAILED_DEPLOYMENT = 11
    RELEASING = 12
    TESTING = 21
    FAILED_TESTING = 22


UNUSED = frozenset(
    {Status.NEW, Status.COMMISSIONING, Status.FAILED_COMMISSIONING, Status.TESTING, Status.FAILED_TESTING, Status.READY}
)
INSTALL_STATES = frozenset(
    {Status.ALLOCATED, Status.DEPLOYING, Status.DEPLOYED, Status.FAILED_DEPLOYMENT, Status.RELEASING}
)


@dataclass(frozen=True)
class Partition:
    id: int
    file_system: str | None
    """It is `raid` for a member of an array."""
    mount_point: str | None


@dataclass(frozen=True)
class Disk:
    id: int
    name: str
    model: str | None
    serial: str | None
    id_path: str | None
    size_bytes: int
    mount_points: tuple[str, ...] = ()
    partitions: tuple[Partition, ...] = ()
    file_system: str | None = None

    def __str__(self) -> str:
        return f"{self.model or 'no model'}, {self.size_bytes / 1e9:.0f} GB, serial {self.serial or 'none'}"


@dataclass(frozen=True)
class ScriptFailure:
    name: str
    status: str
    log: tuple[str, ...]
    disk: Disk | None = None
    """A disk test has a result for each drive, all with the same name."""


@dataclass(frozen=True)
class InstallerDisk:
    """A disk that the installer is told to wipe. It looks for it by serial, or else by path."""

    serial: str | None
    path: str | None
    model: str | None


@dataclass(frozen=True)
class Address:
    mode: str
    ip: str | None
    subnet_id: int | None = None
    is_default_route: bool = False


@dataclass(frozen=True)
class Interface:
    id: int
    mac: str | None
    """Of a physical port only."""
    addresses: tuple[Address, ...]
    """A port that is merely brought up has none."""
    name: str = ""
    kind: str = "physical"
    product: str | None = None
    vlan_id: int | None = None
    mtu: int | None = None
    """If one was set for this interface."""
    parents: tuple[str, ...] = ()
    bond_options: tuple[str | None, ...] = ()
    """The mode, the LACP rate and the hash policy."""


@dataclass(frozen=True)
class Machine:
    system_id: str
    hostname: str
    status: Status
    status_name: str
    owner: str | None
    locked: bool
    power_type: str
    netboot: bool
    installation_id: int | None
    """New with each deployment, and None once it is released."""
    series: str | None
    """Like the kernel, it is set from the deploy to the release."""
    kernel: str | None
    passed_commissioning: bool
    service_tag: str | None
    boot_disk_id: int | None
    disks: tuple[Disk, ...]
    interfaces: tuple[Interface, ...]
    boot_interface_id: int | None
    """The one that it last booted from."""
    has_our_mark: bool = False
    """rackctl notes on a machine that it is the one to lock it."""
    virtual_disks: tuple[Disk, ...] = ()

    def interface(self, mac: str | None) -> Interface | None:
        return next((each for each in self.interfaces if mac and each.mac == mac), None)

    def address(self, preferred_mac: str | None) -> str | None:
        """Not from `ip_addresses`, which can show the lease that it had while commissioning."""
        ports = sorted(self.interfaces, key=lambda each: each.mac != preferred_mac)
        return next((each.ip for port in ports for each in port.addresses if each.ip), None)

    def __str__(self) -> str:
        owner = f", owned by {self.owner}" if self.owner else ""
        return f"{self.hostname} ({self.system_id}) is {self.status_name} in MAAS{owner}"


@dataclass(frozen=True)
class Range:
    first: IpAddress
    last: IpAddress

    def __contains__(self, ip: IpAddress) -> bool:
        return ip.version == self.first.version and int(self.first) <= int(ip) <= int(self.last)

    def overlaps(self, other: "Range") -> bool:
        return self.first in other or other.first in self

    @property
    def size(self) -> int:
        return int(self.last) - int(self.first) + 1

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


@dataclass(frozen=True)
class Subnet:
    id: int
    network: IPv4Network | IPv6Network
    vlan_id: int
    dhcp_on: bool
    """On its VLAN, or on the one that this is relayed to."""
    relayed_to: int | None = None
    gateway: IpAddress | None = None
    is_managed: bool = True
    """If not, automatic addresses come from inside the reserved ranges."""
    dynamic_ranges: tuple[Range, ...] = ()
    reserved_ranges: tuple[Range, ...] = ()
    vid: int = 0
    """The tag of its VLAN, or 0."""
    fabric_id: int = 0
    dns_servers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Holder:
    """Whoever has an address in MAAS: a machine, a controller, a BMC, a DNS record or a user."""

    name: str
    system_id: str | None = None


@dataclass(frozen=True)
class Image:
    name: str
    kernel: str
    is_complete: bool


@dataclass(frozen=True)
class RackController:
    hostname: str
    connected: bool
    dead_services: tuple[str, ...]
    images: frozenset[str] | None
    """None from 3.5 on, where a rack fetches an image when a server asks for it."""


@dataclass(frozen=True)
class Installation:
    """What the check before a bring-up needs to know about a MAAS."""

    version: str
    clock_ahead_seconds: float | None
    user: str
    is_admin: bool
    commissioning_series: str
    images: tuple[Image, ...]
    """Those for commissioning and for the install."""
    rack_controllers: tuple[RackController, ...]
    subnets: tuple[Subnet, ...]
    ssh_keys: frozenset[str]
    erases_on_release: bool
    node_timeout_minutes: int


def version_of(text: str | None) -> tuple[int, ...] | None:
    found = re.match(r"(\d+)\.(\d+)\.?(\d*)", text or "")
    return tuple(int(part or 0) for part in found.groups()) if found else None
