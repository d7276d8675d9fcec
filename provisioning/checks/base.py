"""What a health check is made of. docs/adding-a-check.md has an example."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from provisioning.model.findings import Cause, Finding
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.model.verdicts import HealthHistory

Reading = TypeVar("Reading")
REBOOT_FIRST = "Drain the node and reboot it. If the fault comes back, the node needs repair."


@dataclass(frozen=True, eq=False)
class Probe(Generic[Reading]):
    """A command for a node, and the parser of its output. Several checks may share one."""

    name: str
    tool: str
    """What messages call the command."""
    command: str | Callable[[Profile], str]
    """One line for `sh`. It may use $LIMIT, which is its seconds, and put $ROOT before what needs root."""
    parse: Callable[[str], Reading]
    """Raises ValueError for text that it cannot read."""
    any_status: bool = False
    """Parse the output whatever the exit status, since the tool also fails when it has found something."""
    answer: str | None = None
    """A pattern. Output that has it is parsed although the tool failed."""
    names_what_hung: str | None = None
    """Output that has these words is parsed although the command timed out."""
    if_hung: Cause | None = None
    """What a timeout proves. Without it, a timeout is `check.unreadable`."""
    keeps: tuple[Cause, ...] = ()
    """Earlier faults that stay while it cannot be read, so that their tickets stay open."""


@dataclass(frozen=True)
class Readings:
    """What the probes of one node brought back. The last two give the reason for each probe that brought nothing."""

    values: Mapping[Probe[Any], Any] = field(default_factory=dict)
    unreadable: Mapping[Probe[Any], str] = field(default_factory=dict)
    hung: Mapping[Probe[Any], str] = field(default_factory=dict)

    def __getitem__(self, probe: Probe[Reading]) -> Reading | None:
        """None if it was not run, or could not be read. The node is then reported as unknown without the rule."""
        return self.values.get(probe)

    def was_run(self, probe: Probe[Any]) -> bool:
        return probe in self.values or probe in self.unreadable or probe in self.hung


@dataclass
class Inspection:
    """All that a rule may know about a node."""

    readings: Readings
    profile: Profile
    history: HealthHistory = field(default_factory=HealthHistory)
    """From the node's last check. A rule that follows counters replaces it, and the caller stores it."""
    now: float = 0
    quiet_period: float = 0
    defers_links: bool = False
    ignored_kernel_errors: Sequence[str] = ()
    state: NodeState = field(default_factory=NodeState)
    """What the journal has of its install."""


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    """For a profile's health.skip."""
    summary: str
    probes: tuple[Probe[Any], ...]
    rule: Callable[[Inspection], Iterable[Finding]]
    faults: tuple[Cause, ...]
    """If the site switches the check off, a fault with one of these causes is set aside. It has not passed."""
    applies: Callable[[Profile], bool] = lambda _: True


def has_gpus(profile: Profile) -> bool:
    """What the profile is silent about is checked. Only a count of 0 leaves a check out."""
    return not profile.gpus or profile.gpus.count > 0


def has_fabric_ports(profile: Profile) -> bool:
    return not profile.infiniband_ports or profile.infiniband_ports.count > 0


@dataclass(frozen=True, eq=False)
class Format(Generic[Reading]):
    """An output that `rackctl explain` recognises. With no profile, its rule finds only what the text proves."""

    kind: str
    sign: str
    """A pattern that lies within one line, and matches whatever that line's digits are."""
    parse: Callable[[str], Reading]
    rule: Callable[[Reading, Profile | None], Iterable[Finding]]
    each_starts: str | None = None
    """For a tool whose later report would hide an earlier one."""
    unless: str | None = None
    """The sign of an output that tells the same thing better."""

    def is_in(self, text: str) -> bool:
        return re.search(self.sign, text, re.MULTILINE) is not None

    def applies_to(self, text: str) -> bool:
        return self.is_in(text) and not (self.unless and re.search(self.unless, text))

    def reports(self, text: str) -> list[str]:
        pieces = re.split(f"(?={self.each_starts})", text) if self.each_starts else [text]
        return list(filter(self.is_in, pieces))
