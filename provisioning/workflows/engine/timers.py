"""The deadlines of a step. They are kept in memory, so a resumed command starts them afresh."""

from enum import Enum, auto

from provisioning.model.clock import Clock
from provisioning.model.findings import Finding
from provisioning.workflows.engine.outcomes import Failed, Wait


class Timer(Enum):
    OUTAGE = auto()
    READERS = auto()
    DRAIN = auto()
    REJOIN = auto()
    POWER_ON = auto()
    POWER_OFF = auto()
    RESET_SENT = auto()
    BOOT_OVERRIDE_SENT = auto()
    POST = auto()
    POST_JOBS = auto()
    BMC_WRITING = auto()
    LIFECYCLE_CONTROLLER = auto()
    CHANGE_SENT = auto()
    NO_JOB_YET = auto()
    JOB = auto()
    JOB_MISSING = auto()
    JOB_NEW = auto()
    JOB_HELD = auto()
    JOB_SCHEDULED = auto()
    JOB_DELETED = auto()
    READ_BACK = auto()
    MAAS_RECORD = auto()
    MAAS_UNLOCK = auto()
    MAAS_RELEASE = auto()
    MAAS_DELETE = auto()
    COMMISSION = auto()
    INSTALL = auto()
    ERASE = auto()
    TICKETS = auto()
    SSH = auto()
    HEALTH = auto()
    COLLECTION = auto()


Key = Timer | tuple[Timer, str]
"""The text tells several of one kind apart, such as a job's id."""


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._started = clock, dict[Key, float]()

    def overdue(self, timer: Key, seconds: float) -> bool:
        """A timer starts when it is first asked."""
        now = self._clock.monotonic()
        return now - self._started.setdefault(timer, now) >= seconds

    def due(self, timer: Key, interval: float) -> bool:
        """True the first time, and then once in each interval."""
        if is_due := not self.is_running(timer) or self.overdue(timer, interval):
            self.start(timer)
        return is_due

    def wait(self, timer: Key, reason: str, seconds: float, deadline: float, too_late: Finding) -> Wait | Failed:
        return Failed([too_late]) if self.overdue(timer, deadline) else Wait(seconds, reason)

    def start(self, timer: Key) -> None:
        self._started[timer] = self._clock.monotonic()

    def is_running(self, timer: Key) -> bool:
        return timer in self._started

    def stop(self, *timers: Key) -> None:
        for timer in timers:
            self._started.pop(timer, None)

    def stop_all(self) -> None:
        self._started.clear()
