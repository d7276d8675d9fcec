"""Whether a node is fit to train, and what is remembered from one check to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import Field, field_validator

from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, Severity
from provisioning.model.names import expand
from provisioning.model.parts import Device
from provisioning.model.scheduling import SchedulerReading
from provisioning.model.section import Section
from provisioning.model.software import SoftwareVersions
from provisioning.model.status import State


class Fit(StrEnum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    @classmethod
    def given(cls, findings: Iterable[Finding]) -> "Fit":
        severities = {each.severity for each in findings}
        return cls.NO if Severity.FAULT in severities else cls.UNKNOWN if Severity.UNKNOWN in severities else cls.YES


@dataclass(frozen=True)
class Verdict:
    """Checks in a row that came to the same, in one boot of one chassis."""

    findings: tuple[Finding, ...]
    boot: str | None
    service_tag: str | None
    first_at: float
    last_at: float
    checks: int = 1

    @property
    def fit(self) -> Fit:
        return Fit.given(self.findings)


@dataclass(frozen=True)
class ErrorEpisode:
    """Trouble on a port that has not been quiet for long enough yet."""

    count: int
    began: float
    last_at: float
    is_fault: bool = False


class Source(StrEnum):
    """What can raise a finding on an installed node. Each burn-in test is a further one, under its own name."""

    HOST = "host"
    BMC = "bmc"
    AUDIT = "audit"
    TRIAGE = "triage"
    REPAIRS = "repairs"
    """Faults that show only once. They last until somebody runs `health --mended`."""
    PARTS = "parts"
    """The comparison of serial numbers before a node is given back."""
    LOAD = "load"
    """The short load before a node is given back."""


@dataclass(frozen=True)
class Observation:
    """One run of one check."""

    findings: tuple[Finding, ...]
    began: float
    """By the controller's monotonic clock, which all its processes share and nobody sets."""
    ended: float = 0
    """Set when it is added to an assessment."""
    blind_to: tuple[str, ...] = ()
    """The starts of the causes that it could not look for."""


@dataclass(frozen=True)
class HealthHistory:
    boot: str | None = None
    read_at: float = 0
    counters: Mapping[str, int] = field(default_factory=dict)
    nvlink_errors: Mapping[str, int] = field(default_factory=dict)
    error_episodes: Mapping[str, ErrorEpisode] = field(default_factory=dict)
    ports_down: tuple[str, ...] = ()
    latched_findings: Mapping[str, tuple[Finding, ...]] = field(default_factory=dict)
    """What each source has found. It holds until that source passes on a newer observation."""
    observed: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """When the latest observation of each source began and ended."""
    skipped: tuple[str, ...] = ()
    """The checks that the site's settings left out of the latest probe."""
    mended_at: float = 0
    mended_uptime: float = -1
    """Kernel messages of this boot up to here are from before the repair."""
    devices: tuple[Device, ...] = ()
    """Those that Linux has shown. One that has vanished stays for as long as the node has a fault."""
    versions: SoftwareVersions = field(default_factory=SoftwareVersions)


@dataclass(frozen=True)
class NodeHealth:
    name: str
    findings: tuple[Finding, ...]
    fit: Fit
    reason: str
    """The worst cause that keeps it out of service, which may be the site's."""
    step: str
    state: State
    measured: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Condition:
    """What every view shows of a node beside its status."""

    fit: Fit = Fit.UNKNOWN
    checked_at: float | None = None
    warnings: tuple[str, ...] = ()
    scheduler: SchedulerReading | None = None
    behind: tuple[str, ...] | None = None
    """The roles whose variables or files differ from what it last got. None if that is not known."""


@dataclass(frozen=True)
class SiteHealth:
    nodes: tuple[NodeHealth, ...]
    findings: tuple[Finding, ...] = ()
    """Those that are about no one node."""


class Silence(Section):
    """From site.yml: a cause that is ignored on some nodes until a date."""

    nodes: str
    cause: str
    part: str | None = None
    reason: str = Field(pattern=r"\S")
    until: datetime

    @field_validator("nodes")
    @classmethod
    def _is_a_host_range(cls, nodes: str) -> str:
        try:
            expand(nodes)
        except RackctlError as error:
            raise ValueError(str(error)) from None
        return nodes

    @field_validator("until", mode="before")
    @classmethod
    def _is_a_date(cls, until: object) -> datetime:
        try:
            moment = datetime.fromisoformat(str(until))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            raise ValueError("write it like 2027-01-31, or 2027-01-31 18:00") from None

    def covers(self, name: str, now: float) -> bool:
        return now < self.until.timestamp() and name in expand(self.nodes)
