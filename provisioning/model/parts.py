"""A server's parts: as Linux names them, and as a technician finds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class PartKind(StrEnum):
    GPU = "gpu"
    DRIVE = "drive"
    ADAPTER = "adapter"
    DIMM = "dimm"
    PSU = "psu"


@dataclass(frozen=True)
class Device:
    """A part as Linux shows it."""

    kind: PartKind
    serial: str | None = None
    model: str | None = None
    address: str | None = None
    """On the PCI bus."""
    wwn: str | None = None
    names: tuple[str, ...] = ()
    """Such as GPU 3, /dev/nvme3 or mlx5_3. After the next boot they may be another device's."""
    is_gone: bool = False


@dataclass(frozen=True)
class Part:
    """A part as the BMC lists it."""

    kind: PartKind
    slot: str
    model: str | None = None
    serial: str | None = None
    firmware: str | None = None
    is_gone: bool = False
    """The BMC listed it earlier, and no longer does."""


@dataclass(frozen=True)
class PartList:
    """What a ticket says of a server. Unlike `PartsInventory` it follows each reading, with no `accept`."""

    model: str | None = None
    bios_version: str | None = None
    bmc_version: str | None = None
    parts: tuple[Part, ...] = ()
    """The latest part of each slot comes before the one that it replaced."""
    slots: Mapping[str, str] = field(default_factory=dict)
    """By PCI address."""
