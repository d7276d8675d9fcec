"""A BMC's jobs, and the power-on self-test in which most of them run."""

from dataclasses import dataclass
from enum import StrEnum

from provisioning.model.baseline import Activation


class Post(StrEnum):
    """How far the power-on self-test has come."""

    RUNNING = "running"
    APPLYING = "applying"
    """Jobs are being run, so power must stay on."""
    FINISHED = "finished"
    HALTED = "halted"


class Lifecycle(StrEnum):
    """Why an iDRAC's Lifecycle Controller, which runs the jobs, takes none now."""

    IN_USE = "in use"
    STARTING = "starting"
    DISABLED = "disabled"


class JobKind(StrEnum):
    BIOS = "bios"
    FIRMWARE = "firmware"
    ADAPTER = "adapter"
    STORAGE = "storage"
    OTHER = "other"
    HARMLESS = "harmless"
    """It changes nothing on the server."""


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    state: str
    message: str
    kind: JobKind
    finished: bool
    succeeded: bool
    scheduled: bool
    """It waits for its time, which is mostly the next boot."""
    writing: bool
    """Firmware or settings are being written now, so power must stay on."""
    awaits: Activation | None = None
    """Its firmware is written, and takes effect after this. The job itself may never end."""
    is_held: bool = False
    """It is not scheduled until the Lifecycle Controller is free."""
    is_dead: bool = False
    """It reads as scheduled, and will never run."""
    uri: str | None = None
    collects_logs: bool = False

    def __str__(self) -> str:
        return f"the job {self.id} ({self.name}) is {self.state}" + (f": {self.message}" if self.message else "")
