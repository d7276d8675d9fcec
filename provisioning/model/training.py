"""What the files of a training job show, and the verdict on its failure."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from provisioning.model.findings import Findings


class FailureClass(StrEnum):
    HARDWARE = auto()
    SOFTWARE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Worker:
    """A process of the job, as far as it is known."""

    rank: int | None = None
    """The global one."""
    host: str | None = None
    pid: int | None = None

    def __str__(self) -> str:
        who = f"rank {self.rank}" if self.rank is not None else f"process {self.pid}" if self.pid else None
        return " on ".join(filter(None, (who, self.host))) or "a rank that is not named"


class Symptom(StrEnum):
    """What a line of a log says."""

    ECC = auto()
    NODE_LOST = auto()
    HOST_OOM = auto()
    ASSERTION = auto()
    GPU_OOM = auto()
    MISMATCH = auto()
    GPU_ERROR = auto()
    STORAGE = auto()
    PYTHON_ERROR = auto()
    NAN = auto()
    KILLED = auto()
    CRASHED = auto()
    ABORTED = auto()
    """By SIGABRT, with which NCCL's watchdog also ends a rank that only waited."""
    TRANSPORT = auto()
    NCCL_ERROR = auto()
    DESYNC = auto()
    UNKILLABLE = auto()
    WAITED = auto()
    PEER_GONE = auto()
    EXITED = auto()
    """A launcher says that a process has ended badly, and not why."""
    STOPPED = auto()
    """From outside: a cancel, a requeue or the time limit."""


@dataclass(frozen=True)
class LogEvent:
    symptom: Symptom
    worker: Worker
    line: str
    source: str
    """The file and the line's number."""
    at: int | None = None
    """In seconds of its year, since glog names none."""
    other: Worker | None = None
    """The other end of a connection, or the rank that it differs from."""
    operation: tuple[str, ...] = ()
    """The sequence number, and then what tells one collective from another."""
    other_operation: tuple[str, ...] = ()
    is_outlived: bool = False
    """The job made further steps after it."""


@dataclass(frozen=True)
class Collective:
    number: int
    operation: str
    """With its sizes, for those that must be the same on every rank."""


@dataclass(frozen=True)
class GroupState:
    """One rank's part in a process group. Send and receive are left out."""

    waits_in: Collective | None
    last_enqueued: int
    last_finished: int
    numbers: "array[int]"
    enqueued_at: "array[int]"
    """In nanoseconds, for each of `numbers`."""


@dataclass(frozen=True)
class Dump:
    """What the flight recorder of one rank held."""

    rank: int
    members: Mapping[str, tuple[int, ...]]
    """By the group's name, where the dump lists them."""
    groups: Mapping[str, GroupState]
    is_waiting: bool
    """In any operation, a send or a receive too."""
    completed: frozenset[int]
    """The last finished number of each group, which the dump does not name."""
    newest: float
    """The time of its last entry, or else of its file."""


@dataclass(frozen=True)
class Stack:
    """Of a process's main thread."""

    worker: Worker
    frames: tuple[str, ...]
    """The innermost first, each as `function (file:line)`."""


@dataclass(frozen=True)
class ProcessState:
    worker: Worker
    state: str
    """The kernel's letter, such as R, S, D or T."""
    line: str


@dataclass(frozen=True)
class RasReport:
    missing: tuple[Worker, ...]
    counts: tuple[str, ...]
    """Of the communicators whose ranks differ. Two reports with the same ones show a hang."""
    behind: tuple[Worker, ...]


@dataclass(frozen=True)
class Straggler:
    worker: Worker
    evidence: tuple[str, ...]


@dataclass
class JobEvidence:
    """Of one attempt."""

    events: list[LogEvent] = field(default_factory=list)
    dumps: dict[int, Dump] = field(default_factory=dict)
    unread_ranks: set[int] = field(default_factory=set)
    """Those whose dumps are damaged."""
    stacks: list[Stack] = field(default_factory=list)
    processes: list[ProcessState] = field(default_factory=list)
    refused_stacks: set[int] = field(default_factory=set)
    """The processes that py-spy could not stop."""
    ras: list[RasReport] = field(default_factory=list)
    stragglers: list[Straggler] = field(default_factory=list)
    placed: set[Worker] = field(default_factory=set)
    """Each links two or three of a rank, a host and a process."""
    world_size: int | None = None
    silent: dict[Worker, str] = field(default_factory=dict)
    """Those that did not log a line that all the others did, with that line."""
    last_step: int | None = None
    attempts: int = 1
    has_gone_on: bool = False
    """A later attempt has not failed."""
    kinds: dict[str, int] = field(default_factory=dict)
    """How many files of each kind were read."""
    unread: list[str] = field(default_factory=list)
    """Files that are damaged, each with the reason."""


@dataclass(frozen=True)
class JobVerdict:
    failure_class: FailureClass = FailureClass.UNKNOWN
    culprits: tuple[Worker, ...] = ()
    """Where the evidence proves that the trouble began. That is not always a node to drain."""
    suspects: tuple[Worker, ...] = ()
    findings: Findings = ()
    """The first is the cause."""
    first_error: str | None = None
    last_step: int | None = None

    @property
    def faulty_hosts(self) -> list[str]:
        hosts = (each.host for each in self.culprits if each.host and self.failure_class is FailureClass.HARDWARE)
        return list(dict.fromkeys(hosts))


class JobState(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    ENDING = auto()
    """Its processes are being ended, or it is suspended."""
    FAILED = auto()
    COMPLETED = auto()
    ENDED = auto()
    """It was cancelled, or reached its time limit."""


@dataclass(frozen=True)
class Job:
    """As the scheduler shows it. Its name, comment and paths are its owner's text."""

    id: str
    state: JobState
    state_name: str
    user: str = ""
    uid: int = 0
    name: str = ""
    comment: str = ""
    attempt: int = 0
    nodes: tuple[str, ...] = ()
    required_nodes: tuple[str, ...] = ()
    excluded_nodes: tuple[str, ...] = ()
    may_requeue: bool = True
    is_held_by_requeue: bool = False
    """And not by a person."""
    reason: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    folder: str = ""
    logs: tuple[str, ...] = ()
    array_task: str = ""
    """Such as `4711_2`. One task of an array has the array's own id, by which Slurm means them all."""

    def dump_folder(self, attempt: int) -> str:
        """Where the recommended settings have the flight recorder write."""
        return f"{self.folder}/flight-recorder-{self.id}/attempt-{attempt}"


@dataclass(frozen=True)
class Mark:
    """A place in a log that a new attempt may append to, or write anew."""

    size: int = 0
    digest: str = ""
    """Of the bytes just before it."""


@dataclass(frozen=True)
class Progress:
    """Of one attempt, as it was seen from outside."""

    attempt: int
    started_at: float
    nodes: tuple[str, ...] = ()
    """By Slurm's names."""
    seen_at: float = 0
    resumed_from: int | None = None
    """The first step in its log, which may be older than our first look."""
    first_step: int | None = None
    first_at: float | None = None
    last_step: int | None = None
    last_at: float | None = None
    wrote_at: float = 0
    """When its log last grew, or it was last found to be at work."""
    quiet: float = 0
    """The longest silence since its last step."""
    longest_quiet: float = 0
    """Of the silences that a step followed."""
    may_be_old: bool = False
    """Its last step may be an earlier run's, in a log that both append to."""
    has_counted_anew: bool = False
    """Its steps began again, as with each epoch, so their numbers do not say how far it is."""


@dataclass(frozen=True)
class Interruption:
    attempt: int
    at: float
    verdict: JobVerdict
    nodes: tuple[str, ...] = ()
    drained: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()
    """By Slurm's names: nodes that are in doubt and not drained, which the job is to do without."""
    is_stall: bool = False
    is_acted_on: bool = False
    """False if it was only watched. A later `--act` takes it up again."""
    outcome: str = ""
    """What was done about it, in words."""

    @property
    def cause(self) -> str:
        return self.verdict.findings[0].cause


@dataclass(frozen=True)
class WatchedJob:
    id: str
    user: str = ""
    name: str = ""
    since: float = 0
    attempts: tuple[Progress, ...] = ()
    interruptions: tuple[Interruption, ...] = ()
    marks: Mapping[str, Mark] = field(default_factory=dict)
    """Where the present attempt begins in each log."""
    read_to: Mapping[str, Mark] = field(default_factory=dict)
    is_restarting: bool = False
    """Set before Slurm is told, so that the next look finishes what a killed command began."""
    state: str = ""
    """Slurm's last word for it."""
    ended_at: float | None = None
    has_failed: bool = False
    """Or nobody knows how it has ended."""
