"""A finding: one thing that is wrong, doubtful or worth knowing about a node."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from provisioning.model.parts import Device


class Severity(StrEnum):
    FAULT = "fault"
    UNKNOWN = "unknown"
    WARNING = "warning"
    INFO = "info"


class Action(StrEnum):
    NONE = "none"
    RETRY = "retry"
    REBOOT = "reboot"
    REPAIR = "repair"
    INVESTIGATE = "investigate"


class Retest(StrEnum):
    """A command that must follow the repair, since an ordinary health check does not clear the finding."""

    MENDED = "mended"
    BURN_IN = "burn_in"
    ACCEPT = "accept"
    RESUME = "resume"


# Short names, for tables of causes.
FAULT, UNKNOWN, WARNING, INFO = Severity.FAULT, Severity.UNKNOWN, Severity.WARNING, Severity.INFO
NONE, RETRY, REBOOT = Action.NONE, Action.RETRY, Action.REBOOT
REPAIR, INVESTIGATE = Action.REPAIR, Action.INVESTIGATE
Causes = dict[str, tuple[Severity, Action, str]]
"""By id: the usual severity, the action and the advice."""
_WORST_FIRST = list(Severity)


@dataclass(frozen=True)
class Finding:
    cause: str
    severity: Severity
    action: Action
    part: str | None
    evidence: tuple[str, ...]
    advice: str
    subject: str | None = None
    """What the node shares this cause with others by: a switch, a rack, the site, or the nodes of a swap."""
    symptoms: tuple["Finding", ...] = ()
    """What the node itself showed of a shared cause."""
    is_silenced: bool = False
    """It would block, and the site's settings set it aside. It has not passed."""
    is_from_check: bool = field(default=False, compare=False)
    """A health check raised it, so only a health check ends it. Any other is ended by the step that raised it."""
    retest: Retest | None = None
    peer_speed: float = 0.0
    """What the peers of a slow part reached. Retested alone, the part would otherwise be its own measure."""
    is_of_several: bool = False
    """It stands for several missing parts, so no fault of one part explains it."""
    device: Device | None = field(default=None, compare=False)
    """What `part` stood for when this was found."""

    @property
    def blocks(self) -> bool:
        """Whether the node must stay out of service."""
        return self.severity in (Severity.FAULT, Severity.UNKNOWN)

    def to_json(self) -> dict[str, Any]:
        """As `--json` prints it."""
        shared = {"subject": self.subject, "symptoms": [each.to_json() for each in self.symptoms]}
        return {
            "cause": self.cause,
            "severity": self.severity.value,
            "action": self.action.value,
            "part": self.part,
            "evidence": list(self.evidence),
            "advice": self.advice,
            **(shared if self.subject else {}),
            **({"silenced": True} if self.is_silenced else {}),
        }


Findings = tuple[Finding, ...]


@dataclass(frozen=True)
class Cause:
    """One thing that can be wrong, with its usual severity. Calling it makes a finding."""

    id: str
    severity: Severity
    action: Action
    advice: str
    retest: Retest | None = None

    def __call__(self, *evidence: str, part: str | None = None, severity: Severity | None = None) -> Finding:
        # What is not known to be broken sends nobody to the rack.
        is_in_doubt = severity is Severity.UNKNOWN and self.action is Action.REPAIR
        action = Action.INVESTIGATE if is_in_doubt else self.action
        return Finding(self.id, severity or self.severity, action, part, evidence, self.advice, retest=self.retest)


def any_blocks(findings: Iterable[Finding]) -> bool:
    return any(finding.blocks for finding in findings)


def with_symptoms(findings: Iterable[Finding]) -> list[Finding]:
    """Also what a shared cause has taken the place of."""
    return [one for each in findings for one in (each, *each.symptoms)]


def first_blocking_cause(findings: Iterable[Finding]) -> str:
    return next((finding.cause for finding in findings if finding.blocks), "")


def merge(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding per cause and part, worst first. One that names no part joins one of its cause that does."""
    merged: dict[tuple[str, str | None], Finding] = {}
    for finding in sorted(findings, key=lambda each: each.part is None):
        key = (finding.cause, finding.part)
        if finding.part is None:
            key = next((known for known in merged if known[0] == finding.cause), key)
        first = merged.setdefault(key, finding)
        evidence = tuple(dict.fromkeys(first.evidence + finding.evidence))
        symptoms = tuple(dict.fromkeys(first.symptoms + finding.symptoms))
        worst, other = sorted((first, finding), key=_rank)
        retest = worst.retest or (other.retest if other.blocks else None)
        both = replace(worst, part=key[1], evidence=evidence, symptoms=symptoms, retest=retest)
        both = replace(both, device=other.device) if other.device and not worst.device else both
        merged[key] = replace(both, is_of_several=True) if other.is_of_several else both
    return tuple(sorted(merged.values(), key=_rank))


def _rank(finding: Finding) -> int:
    return _WORST_FIRST.index(finding.severity)
