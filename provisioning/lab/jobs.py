"""The job queue of a server's iDRAC."""

from collections.abc import Callable
from dataclasses import dataclass

DEAD = "Dead"
"""It reads as Scheduled, and never runs."""
COLLECTING = "Collecting"
"""It reads as Running, and writes nothing to the server."""
UNFINISHED = ("New", "Downloading", "Scheduling", "Scheduled", DEAD, "Running", "UserIntervention")
MESSAGES = {
    "New": ("RED023", "Lifecycle Controller in use. This job will start when Lifecycle Controller is available."),
    DEAD: ("PR30", "Job processing initialization failure."),
    COLLECTING: ("SRV006", "The SupportAssist System information collection operation is started."),
    "Downloading": ("RED003", "Downloading package."),
    "Scheduling": ("JCP000", "New"),
    "Scheduled": ("JCP001", "Task successfully scheduled."),
    "Running": ("PR20", "Job in progress."),
    "Completed": ("PR19", "Job completed successfully."),
    "CompletedWithErrors": ("PR31", "Job completed with errors."),
    "Failed": ("PR21", "Job failed."),
    "UserIntervention": (
        "SUP0545",
        "To make it run with newly updated firmware, manually AC power cycle the server.",
    ),
}
AWAITS_REBOOT = ("SUP0200", "The firmware updated on the device will become effective after restarting the server.")
BIOS = "BIOSConfiguration"


def _nothing() -> None:
    pass


@dataclass
class Job:
    id: str
    state: str = "Scheduling"
    kind: str = BIOS
    name: str = "Configure: BIOS.Setup.1-1"
    minutes: float = 0
    message: tuple[str, str] | None = None
    """In place of the usual one for its state."""
    on_start: Callable[[], None] = _nothing
    on_end: Callable[[], None] = _nothing
    """Called once the state is Completed, which it may overrule."""
    on_delete: Callable[[], None] = _nothing

    def fail(self, message_id: str, message: str) -> None:
        self.state, self.message = "Failed", (message_id, message)


class Queue(list[Job]):
    def __init__(self, server_number: int) -> None:
        self._server_number, self._made = server_number, 0

    def add(self, kind: str, name: str, minutes: float, state: str = "Scheduling") -> Job:
        self._made += 1
        self.append(job := Job(f"JID_{self._server_number:06}{self._made:06}", state, kind, name, minutes))
        return job

    def first_in(self, *states: str, kind: str | None = None) -> Job | None:
        return next((job for job in self if job.state in states and kind in (None, job.kind)), None)

    def delete(self, job: Job) -> None:
        self.remove(job)
        job.state = "Deleted"
        job.on_delete()
