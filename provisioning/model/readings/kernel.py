"""What a kernel log holds, boiled down."""

from dataclasses import dataclass
from enum import StrEnum


class EventKind(StrEnum):
    XID = "xid"
    SXID = "sxid"
    OFF_THE_BUS = "off the bus"
    GPU_DID_NOT_START = "gpu did not start"
    ADAPTER_DOWN = "adapter down"
    CRASH = "crash"
    FABRIC_MANAGER_FAILED = "fabric manager failed"
    NARROW_LINK = "narrow link"
    PCIE_FATAL = "pcie fatal"
    MEMORY_UNCORRECTED = "memory uncorrected"
    DRIVE_DOWN = "drive down"
    OOM_KILL = "oom kill"
    PEERMEM = "peermem"
    CARRIER_LOST = "carrier lost"
    OTHER_ERROR = "other error"


@dataclass(frozen=True)
class KernelEvent:
    """All the lines that say one thing of one device."""

    kind: EventKind
    device: str | None
    code: int | None
    qualifier: str
    """What else in the message decides its class, in lower case: such as fatal, or the recovery action."""
    line: str
    count: int = 1
    last_uptime: float | None = None


@dataclass(frozen=True)
class KernelLog:
    events: tuple[KernelEvent, ...]
    kernel_lines: int
    overflowed: bool = False
