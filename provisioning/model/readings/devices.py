"""PCI functions, InfiniBand ports and the BMC's sensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from provisioning.model.hardware import Health


class PciKind(StrEnum):
    GPU = "GPU"
    NVSWITCH = "NVSwitch"
    INFINIBAND = "InfiniBand adapter"
    RDMA_ETHERNET = "Ethernet adapter"
    OTHER = "device"


@dataclass(frozen=True)
class PciLink:
    gigatransfers: float
    width: int

    def __str__(self) -> str:
        return f"{self.gigatransfers:g} GT/s x{self.width}"


@dataclass(frozen=True)
class PciFunction:
    address: str
    kind: PciKind
    name: str
    answers: bool = True
    is_detailed: bool = False
    faces_down: bool = False
    """A root port or a switch's downstream port: its link is the one to its children."""
    parent: str | None = None
    capability: PciLink | None = None
    link: PciLink | None = None
    is_narrowed: bool = False
    """lspci's own word, for output that shows no capability."""
    acs: bool = False
    slot: str | None = None


@dataclass(frozen=True)
class Port:
    name: str
    state: str | None = None
    physical: str | None = None
    gbit: float | None = None
    layer: str | None = None
    adapter_type: str | None = None
    firmware: str | None = None
    address: str | None = None
    counters: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_active(self) -> bool:
        return self.state == "active"


@dataclass(frozen=True)
class Ports:
    ports: tuple[Port, ...]
    complaints: tuple[str, ...] = ()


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
