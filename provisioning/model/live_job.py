"""What a look at a running job's nodes shows."""

from dataclasses import dataclass

from provisioning.model.training import Stack, Worker


@dataclass(frozen=True)
class RankLook:
    worker: Worker
    program: str
    state: str
    """The kernel's letter."""
    channel: str
    """Where in the kernel it waits."""
    switches: int
    """How often its main thread has left a CPU."""
    world_size: int
    stacks: tuple[Stack, ...]
    """Samples in quick succession."""
    threads: str
    """The last sample with all threads, as py-spy's JSON."""
    complaint: str
    """Why there is no stack."""

    @property
    def is_stopped(self) -> bool:
        return self.state in "Tt"


@dataclass(frozen=True)
class NodeLook:
    ranks: tuple[RankLook, ...]
    has_py_spy: bool
    has_ras: bool
    has_recorder: bool
    stuck: tuple[int, ...]
    """Processes of the job's owner that are stuck so that their environment cannot be read."""


@dataclass(frozen=True)
class AlikeRanks:
    """They have the same stack, and are stopped or in the kernel alike."""

    workers: tuple[Worker, ...]
    state: str | None
    """T or D, and None for any other."""
    frames: tuple[str, ...]
    """The innermost first. Empty if there is no stack."""
