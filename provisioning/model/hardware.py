"""What a BMC says about its server. None means unreadable; an empty tuple means that there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

BiosValue = str | int | float | bool | None


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    CRITICAL = "critical"


class Link(StrEnum):
    UP = "up"
    DOWN = "down"


class NicKind(StrEnum):
    ETHERNET = "ethernet"
    INFINIBAND = "infiniband"


class Power(StrEnum):
    ON = "on"
    OFF = "off"
    CHANGING = "changing"


@dataclass(frozen=True)
class Nic:
    id: str
    kind: NicKind
    mac: str | None
    link: Link | None
    permanent_mac: str | None = None
    guid: str | None = None
    switch: str | None = None
    switch_port: str | None = None
    model: str | None = None
    serial: str | None = None
    """Both are its adapter's."""


@dataclass(frozen=True)
class Gpu:
    id: str
    model: str | None
    serial: str | None = None
    """The GPUs of one module can share it."""
    health: Health | None = None
    location: str | None = None
    """Its slot, where the id is only a place in a list."""

    @property
    def slot(self) -> str:
        return self.location or self.id


@dataclass(frozen=True)
class Dimm:
    id: str
    size_mib: int | None
    serial: str | None = None
    health: Health | None = None
    model: str | None = None


@dataclass(frozen=True)
class Drive:
    id: str
    model: str | None = None
    serial: str | None = None
    size_bytes: int | None = None
    health: Health | None = None
    failure_predicted: bool = False
    location: str | None = None


@dataclass(frozen=True)
class Psu:
    id: str
    name: str
    health: Health | None
    serial: str | None = None
    input_lost: bool = False
    model: str | None = None


class FirmwareKind(StrEnum):
    BMC = "bmc"
    BIOS = "bios"
    CPLD = "cpld"
    ADAPTER = "adapter"


@dataclass(frozen=True)
class Firmware:
    id: str
    name: str | None
    version: str | None
    software_id: str | None = None
    pci_id: str | None = None
    """Vendor, device, subsystem vendor and subsystem, with colons."""
    updateable: bool = True
    kind: FirmwareKind | None = None


@dataclass(frozen=True)
class Controller:
    id: str
    has_volume: bool
    drives: tuple[Drive, ...]
    volumes_uri: str
    drive_uris: tuple[str, ...]


@dataclass(frozen=True)
class Fault:
    """An entry in the BMC's list of faults that are present now."""

    message_id: str
    message: str
    health: Health | None
    part: str | None = None


@dataclass(frozen=True)
class Hardware:
    service_tag: str | None = None
    manufacturer: str | None = None
    model: str | None = None
    bios_version: str | None = None
    bmc_version: str | None = None
    power: Power | None = None
    health: Health | None = None
    memory_gib: float | None = None
    nics: tuple[Nic, ...] | None = None
    gpus: tuple[Gpu, ...] | None = None
    dimms: tuple[Dimm, ...] | None = None
    drives: tuple[Drive, ...] | None = None
    psus: tuple[Psu, ...] | None = None
    firmware: tuple[Firmware, ...] | None = None
    bios: Mapping[str, BiosValue] | None = None
    faults: tuple[Fault, ...] | None = None
    failing_subsystems: tuple[str, ...] = ()
    board_serial: str | None = None
    portless_adapters: tuple[str, ...] = ()
    """Those that the BMC lists without their ports."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Why each section that the BMC offers could not be read whole, by the name of its field."""

    def ports(self, kind: NicKind) -> tuple[Nic, ...] | None:
        """The ports of one kind, or None where the list may be incomplete."""
        if self.nics is None or "nics" in self.unreadable:
            return None
        return tuple(nic for nic in self.nics if nic.kind is kind)

    @property
    def ethernet_macs(self) -> tuple[str, ...]:
        ports = [nic for nic in self.nics or () if nic.kind is NicKind.ETHERNET]
        return tuple(dict.fromkeys(mac for nic in ports for mac in (nic.mac, nic.permanent_mac) if mac))


@dataclass(frozen=True)
class Temperature:
    name: str
    celsius: float | None
    warning: float | None
    critical: float | None
    health: Health | None


@dataclass(frozen=True)
class Fan:
    name: str
    rpm: float | None
    percent: float | None
    health: Health | None


@dataclass(frozen=True)
class Cooling:
    temperatures: tuple[Temperature, ...]
    fans: tuple[Fan, ...]
