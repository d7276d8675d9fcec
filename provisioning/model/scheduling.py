"""A node's state in the scheduler."""

from dataclasses import dataclass
from enum import StrEnum


class Scheduled(StrEnum):
    IDLE = "idle"
    ALLOCATED = "allocated"
    IN_SERVICE = "in service"
    """The site's commands do not tell whether it runs a job."""
    DRAINING = "draining"
    DRAINED = "drained"
    DOWN = "down"
    MISSING = "missing"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class SchedulerState:
    takes_jobs: bool | None
    """None where the scheduler cannot tell."""
    busy_with: str | None = None
    others_reason: str | None = None
    """Why somebody else has taken it out of service, where the scheduler can tell."""
    is_absent: bool = False
    """The scheduler has no contact with it."""
    is_out_by_itself: bool = False
    """Only for that, so the scheduler may take it back at any moment."""
    is_rebooting: bool = False
    """The scheduler reboots it, now or once it is idle, and may then give it jobs whatever its drain."""
    is_powered_down: bool = False
    """To save energy. The scheduler switches it on when a job needs it."""
    our_reason: str | None = None
    """The reason of a drain that bears rackctl's name, where the scheduler can tell."""

    has_unkillable_job: bool = False
    """The scheduler itself has drained it for that, in place of any earlier reason."""

    @property
    def is_only_down(self) -> bool:
        """Nobody has drained it, so it may get jobs as soon as it answers."""
        return self.is_out_by_itself and not self.is_rebooting

    @property
    def is_drained_by_another(self) -> bool:
        return bool(self.others_reason) and not self.is_only_down

    @property
    def needs_our_drain(self) -> bool:
        """To stay out until rackctl gives it back."""
        return bool(self.takes_jobs) or self.is_only_down

    @property
    def summary(self) -> Scheduled:
        if self.takes_jobs is None:
            return Scheduled.UNKNOWN
        if self.is_out_by_itself or (self.takes_jobs and self.is_absent):
            return Scheduled.DOWN
        if self.takes_jobs:
            return Scheduled.ALLOCATED if self.busy_with else Scheduled.IDLE
        return Scheduled.DRAINING if self.busy_with else Scheduled.DRAINED


@dataclass(frozen=True)
class SchedulerReading:
    """What the journal keeps of it, for the views that contact nothing."""

    state: Scheduled
    at: float
    reason: str | None = None
