"""What was done to a drive that was to be erased."""

from dataclasses import dataclass
from enum import StrEnum


class EraseState(StrEnum):
    WAITING = "waiting"
    SENT = "sent"
    SANITIZED = "sanitized"
    """By the drive itself, and the outcome was read back."""
    WIPED = "wiped"
    """Only its signatures are known to be gone."""
    NOT_ERASED = "not erased"


@dataclass(frozen=True)
class DriveErasure:
    slot: str
    """The BMC's id, or Linux's name."""
    serial: str | None
    model: str | None = None
    state: EraseState = EraseState.WAITING
    method: str = ""
    detail: str = ""
    """The proof, or the reason."""
    job: str | None = None
    at: float | None = None

    @classmethod
    def unknown(cls, why: str) -> "DriveErasure":
        """Stands for drives of which not even the slot is known."""
        return cls("unknown", None, state=EraseState.NOT_ERASED, detail=why)


@dataclass(frozen=True)
class EraseRequest:
    """One write to a BMC. It may erase several drives."""

    method: str
    uri: str
    deletes_volume: bool = False
    """It erases nothing, and must come first."""


@dataclass(frozen=True)
class ErasableDrive:
    slot: str
    serial: str | None
    model: str | None
    size_bytes: int | None
    request: EraseRequest | None
    """None if the BMC cannot erase it."""


@dataclass(frozen=True)
class SentErase:
    """Recorded before it is sent. A job that was not there before is its job."""

    request: EraseRequest
    slots: list[str]
    jobs_before: list[str]


@dataclass(frozen=True)
class Erasure:
    """Of all drives of a server, through its BMC."""

    drives: tuple[DriveErasure, ...] = ()
    unanswered: SentErase | None = None
    deletions: tuple[str, ...] = ()
    """The jobs that only delete a volume."""
    deleted_volumes: tuple[str, ...] = ()

    def those(self, state: EraseState) -> list[DriveErasure]:
        return [each for each in self.drives if each.state is state]

    @property
    def has_begun(self) -> bool:
        return bool(self.deletions) or any(each.job for each in self.drives)

    @property
    def is_under_way(self) -> bool:
        """The BMC may have a job that erases a drive at the next boot."""
        return bool(self.unanswered or self.those(EraseState.SENT))
