"""The changes that a BMC makes to its server through a job."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from provisioning.model.baseline import Activation, FirmwareVersion, PreviousFirmware
from provisioning.model.hardware import BiosValue, Controller, Firmware, NicKind
from provisioning.model.jobs import JobKind


class UpdateOrder(IntEnum):
    """Dell's order of updates. All SHARED_REBOOT changes are made in one reboot, and every other is made alone."""

    WITHOUT_REBOOT = 1
    SHARED_REBOOT = 2
    BMC = 3
    OWN_REBOOT = 4
    CPLD = 5


@dataclass(frozen=True)
class Flash:
    wanted: FirmwareVersion
    devices: tuple[Firmware, ...]
    """Those that are at another version."""
    activation: Activation
    order: UpdateOrder
    may_downgrade: bool
    previous: PreviousFirmware | None = None
    """In place of a package. It is for one device, or one adapter."""
    job_kind = JobKind.FIRMWARE

    def __str__(self) -> str:
        return f"roll {self.previous.device} back to {self.wanted}" if self.previous else f"flash {self.wanted}"

    @property
    def key(self) -> str:
        return self.key_of(self.wanted) + (f" on {self.previous.device}" if self.previous else "")

    @staticmethod
    def key_of(wanted: FirmwareVersion) -> str:
        return f"{JobKind.FIRMWARE}:{wanted.component} {wanted.version}"


@dataclass(frozen=True)
class SetBios:
    values: Mapping[str, BiosValue]
    locked_for_now: frozenset[str] = frozenset()
    """Those that are read-only until another of these values is set."""
    order = UpdateOrder.SHARED_REBOOT
    job_kind = JobKind.BIOS
    KEY_PREFIX = f"{JobKind.BIOS}:"

    def __str__(self) -> str:
        return f"set {self.key.removeprefix(self.KEY_PREFIX)}"

    @property
    def key(self) -> str:
        return self.KEY_PREFIX + ", ".join(f"{name}={value}" for name, value in self.values.items())


@dataclass(frozen=True)
class SetPortMode:
    port: str
    mode: NicKind
    order = UpdateOrder.SHARED_REBOOT
    job_kind = JobKind.ADAPTER

    def __str__(self) -> str:
        return f"put {self.port} in {self.mode} mode"

    @property
    def key(self) -> str:
        return f"{self.job_kind}:{self.port}={self.mode}"


@dataclass(frozen=True)
class MakeMirror:
    controller: Controller
    order = UpdateOrder.SHARED_REBOOT
    job_kind = JobKind.STORAGE

    def __str__(self) -> str:
        return f"make a mirror on {self.controller.id}"

    @property
    def key(self) -> str:
        return f"{self.job_kind}:{self.controller.id}"


Change = Flash | SetBios | SetPortMode | MakeMirror
"""The journal knows it by its `key`, so its text may be reworded."""
