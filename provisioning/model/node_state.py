"""What rackctl must remember about a node to go on after a crash.

Field names and enum values are stored in the journal, so to rename one takes a migration.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from provisioning.model.erasure import DriveErasure, Erasure
from provisioning.model.findings import Findings
from provisioning.model.holder import Holder
from provisioning.model.jobs import JobKind
from provisioning.model.network import BondMember
from provisioning.model.software import AppliedRoles
from provisioning.model.status import NodeStatus
from provisioning.model.triage import Remediation


class Checkpoint(StrEnum):
    """How far the present attempt at a bring-up has come."""

    BMC_SET_UP = auto()
    BOOTED_TO_INSPECT = auto()
    INSPECTED = auto()
    MATCHES_PROFILE = auto()
    KEEPS_ITS_SYSTEM = auto()
    COMMISSIONING = auto()
    BOOTED_TO_COMMISSION = auto()
    COMMISSIONED_TO_NEW = auto()
    DEPLOYING = auto()
    DEPLOYS_UNDONE = auto()
    BOOTED_TO_INSTALL = auto()
    DEPLOYED = auto()
    POWERING_ON = auto()
    SYSTEM_IS_UP = auto()


class Phase(StrEnum):
    """How far a reboot cycle has come."""

    STAGE = auto()
    STOP = auto()
    RUN = auto()
    POST = auto()
    RESTART = auto()
    AC_CYCLE = auto()
    READ_BACK = auto()
    WITHDRAW = auto()


@dataclass(frozen=True)
class SentChange:
    """What is kept of a change until it has been read back."""

    key: str
    text: str
    """For messages only."""
    job_kind: JobKind
    devices: int = 0
    """How many devices must report a package's version."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Request:
    """Recorded before it is sent. A job of its kind that was not there before is its job."""

    change: SentChange
    jobs_before: list[str]


@dataclass(frozen=True)
class BmcUpdate:
    """Changes to firmware and settings, which are made in reboot cycles."""

    sent: list[str] = field(default_factory=list)
    """The keys of the changes that this attempt has sent. None is sent a second time."""
    cycle: dict[str, SentChange] = field(default_factory=dict)
    """The changes that are not read back yet, by key."""
    jobs: dict[str, str] = field(default_factory=dict)
    """The key of the change that each job of ours makes, by the job's id."""
    request: Request | None = None
    unanswered: int = 0
    phase: Phase = Phase.STAGE
    is_shared: bool = False
    needs_reboot: bool = False
    needs_ac_cycle: bool = False
    unconfirmed_ac_cycles: int = 0
    needs_post: bool = False
    needs_restart: bool = False
    """One more boot, after the one that runs the jobs."""
    needs_bmc_restart: bool = False
    dead_jobs: dict[str, str] = field(default_factory=dict)
    """What the BMC said of each job of this cycle that will never run, by its id."""
    dead_cycles: int = 0
    """How many cycles of this attempt had such a job."""
    spent_jobs: list[str] = field(default_factory=list)
    """Ours, from earlier cycles. Their firmware is in effect, though they may never end."""
    failure: Findings = ()
    """The findings for which the cycle's jobs are being deleted."""

    @property
    def is_in_a_cycle(self) -> bool:
        return bool(self.cycle or self.request)

    @property
    def flashes(self) -> bool:
        is_requested = self.request is not None and self.request.change.job_kind is JobKind.FIRMWARE
        return is_requested or self.has_sent(JobKind.FIRMWARE)

    def has_sent(self, kind: JobKind) -> bool:
        """In the present cycle."""
        return any(each.job_kind is kind for each in self.cycle.values())

    def change_of(self, job_id: str) -> SentChange:
        return self.cycle[self.jobs[job_id]]

    @property
    def job_ids(self) -> list[str]:
        return [*self.jobs, *self.spent_jobs]

    def between_cycles(self) -> "BmcUpdate":
        return BmcUpdate(sent=self.sent, dead_cycles=self.dead_cycles, spent_jobs=self.spent_jobs)

    def for_a_new_attempt(self) -> "BmcUpdate":
        """A cycle that has begun is finished first. Jobs that never started get another boot."""
        phase = Phase.STOP if self.phase is Phase.RUN else self.phase
        return replace(self, sent=list(self.cycle), unanswered=0, dead_cycles=0, phase=phase)

    def called_off(self) -> "BmcUpdate":
        """Jobs that wait for their boot are deleted instead."""
        return replace(self, sent=[], phase=Phase.WITHDRAW) if self.phase in (Phase.STAGE, Phase.STOP) else self


class SoftwarePhase(StrEnum):
    """How far a software rollout has come on a node."""

    INSTALL = auto()
    STOP = auto()
    START = auto()
    FINISH = auto()


@dataclass(frozen=True)
class Maintenance:
    """A node's time out of service for a rollout. It lasts until the node is given back, across rollouts too."""

    drained: bool = False
    """The drain is ours."""
    borrowed: bool = False
    """It was off and unused, and a rollout may have powered it on."""
    is_changed: bool = False
    """It was left halfway, so it must pass its checks before it is given back."""
    failure: Findings = ()
    is_half_changed: bool = False
    """It failed before the change had read back, which no health check can make up for."""
    findings_before: list[str] | None = None
    bios_before: dict[str, str] = field(default_factory=dict)
    """The values to keep through a flash."""
    is_for_software: bool = False
    software_phase: SoftwarePhase | None = None
    speeds_before: dict[str, float] | None = None
    """A canary's, by test."""


class Progress(StrEnum):
    """How far a reimage or a refit has come in taking its node out of service. The steps of `up` follow."""

    ORDERED = auto()
    """The node is still as it was found."""
    BEGUN = auto()
    LOGS_SAVED = auto()
    """Only a reimage saves them."""
    OUT_OF_SERVICE = auto()
    """The node is off, and its machine in MAAS is released or deleted if it had to be."""


class Wipe(StrEnum):
    """Whether a reimage erases the data drives."""

    NONE = auto()
    ORDERED = auto()
    ORDERED_AGAIN = auto()
    """An earlier order to wipe got past the release, so no other command may call this one off."""
    DONE = auto()


@dataclass(frozen=True)
class Reprovision:
    """A reimage, or a refit after a swap. It lasts until the node is ready again."""

    reinstalls: bool
    progress: Progress = Progress.ORDERED
    wipe: Wipe = Wipe.NONE
    ordered_at: float | None = None
    """The same for all nodes of one reimage."""
    flashes: bool = False
    """The firmware is brought to the profile: always in a refit, and in a reimage if that was asked for."""
    resets_network: bool = False
    """Bonds, VLANs and further addresses are given up."""
    pools_are_exported: bool = False
    discards_record: bool = False
    """The machine in MAAS has MACs that the node no longer has."""

    @property
    def has_begun(self) -> bool:
        return self.progress is not Progress.ORDERED

    @property
    def is_out_of_service(self) -> bool:
        return self.progress is Progress.OUT_OF_SERVICE

    @property
    def wipes_data(self) -> bool:
        return self.wipe is not Wipe.NONE

    @property
    def options(self) -> tuple[bool, ...]:
        """A reimage with the same ones goes on with this."""
        return self.wipes_data, self.flashes, self.resets_network


@dataclass(frozen=True)
class DueRemediation:
    """A restart of the BMC or an AC cycle that triage has ordered, until the BMC answers again."""

    kind: Remediation
    is_sent: bool = False


@dataclass(frozen=True)
class Failure:
    step: str
    findings: Findings


@dataclass(frozen=True)
class FaultDrain:
    """`watch` took the node out of service. It lasts until the node is given back."""

    cause: str
    at: float
    restarted_at: float | None = None
    """`watch` began a remediation or a power-on then, and has not checked the node since."""
    was_off: bool = False
    """Somebody else has had it switched off since its last check, as a technician does."""
    may_retest: bool = False
    """The same, since its last load. So a test that it has failed may be run again."""
    loaded_at: float | None = None
    """When it last passed its load, if it has not been restarted since."""
    power_ons: list[float] = field(default_factory=list)
    failed_loads: int = 0


@dataclass(frozen=True)
class OperatorDrain:
    reason: str
    is_confirmed: bool = False
    """It was read back, so if the node takes jobs now, somebody has resumed it."""


@dataclass(frozen=True)
class PowerOrder:
    """The last `bmc power`, until the node is seen to answer again."""

    at: float
    leaves_it_off: bool


class Lock(StrEnum):
    """Who has locked the node's machine in MAAS."""

    OURS = "ours"
    PENDING = "pending"
    """Ours, if there is one: a request to lock or unlock has not been read back."""
    THEIRS = "theirs"


@dataclass(frozen=True)
class Renaming:
    """It is in the records of both names, until the one has taken the other's place."""

    old: str
    new: str


@dataclass(frozen=True)
class Retirement:
    ordered_at: float
    erasure: Erasure = field(default_factory=Erasure)
    is_out: bool = False
    """All that was asked of the server and of MAAS is done."""


@dataclass(frozen=True)
class NodeState:
    service_tag: str | None = None
    """The tag first seen at this node."""
    bmc: str | None = None
    """The address at which that tag was last read."""
    seen: bool = False
    claimed: bool = False
    """The machine was found unused, or was taken over."""
    found_running: bool = False
    """It was on at first sight, so it stays held even if it is off later."""
    was_ready: bool = False
    is_configured: bool = False
    """The playbooks have run to their end on its present system."""
    roles: AppliedRoles = field(default_factory=AppliedRoles)
    owes_configure: bool = False
    """Its last `configure` had not finished when a refit or a reimage took it."""
    drained: bool = False
    """We drained it, and `up` resumes it once it passes. A rollout's own drain is in `maintenance`."""
    fault_drain: FaultDrain | None = None
    """Set only beside `drained`."""
    operator_drain: OperatorDrain | None = None
    """By `rackctl drain`. Only `rackctl resume` undoes it."""
    power_order: PowerOrder | None = None
    returns: list[float] = field(default_factory=list)
    """When `watch` last gave it back."""
    lock: Lock | None = None
    retesting: Failure | None = None
    """The last failure, until the retest has passed its step."""
    awaits_roles: bool = False
    """It was adopted, and the whole playbook has not run on it yet."""
    macs: list[str] = field(default_factory=list)
    boot_port: str | None = None
    boot_mac: str | None = None
    bond_members: list[BondMember] = field(default_factory=list)
    built_interfaces: list[str] = field(default_factory=list)
    """Those in MAAS that rackctl set up from the profile's network."""
    system_id: str | None = None
    deploy_requested: bool = False
    """A deployment of this machine in MAAS is ours."""
    installation_id: int | None = None
    os_disk_serial: str | None = None
    os_disk_path: str | None = None
    second_os_serial: str | None = None
    """The other drive of a software mirror."""
    data_serials: list[str] = field(default_factory=list)
    """The disks that were beside the OS disk when the node was installed, adopted or reimaged."""
    address: str | None = None
    attempt: dict[Checkpoint, int] = field(default_factory=dict)
    """The checkpoints of the present attempt, each with a count. Cleared when a failed node is retested."""
    bmc_update: BmcUpdate = field(default_factory=BmcUpdate)
    maintenance: Maintenance = field(default_factory=Maintenance)
    former_tags: list[str] = field(default_factory=list)
    remediations: list[Remediation] = field(default_factory=list)
    """Those tried since it was last ready."""
    remediation_due: DueRemediation | None = None
    reprovision: Reprovision | None = None
    last_reimage: float | None = None
    """When the last one that it finished was ordered."""
    lost_network: bool = False
    """Its system was installed for a MAC that it no longer has."""
    wiped_drives: list[DriveErasure] = field(default_factory=list)
    """By the last `reimage --wipe-data`."""
    former_names: list[str] = field(default_factory=list)
    """The oldest first. Its system and the scheduler may still use them."""
    renaming: Renaming | None = None
    retirement: Retirement | None = None
    is_restored: bool = False
    """Its findings come from a backup, and nothing has checked it since."""

    @property
    def os_serials(self) -> list[str]:
        return [each for each in (self.os_disk_serial, self.second_os_serial) if each]

    def address_given(self, in_sheet: str | None) -> str | None:
        """Once a node has been ready, the sheet is how an operator says that it has moved."""
        return (in_sheet or self.address) if self.was_ready else (self.address or in_sheet)


@dataclass(frozen=True)
class Record:
    status: NodeStatus
    state: NodeState = NodeState()
    hold: str | None = None
    """The reason, if an operator holds the node."""
    is_driven: bool = False
    """Another command has its lease."""
    holder: Holder | None = None
    """Which, if that is known."""
