"""A finding: one thing that is wrong, doubtful or worth knowing about a node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any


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


_WORST_FIRST = list(Severity)


@dataclass(frozen=True)
class Finding:
    cause: str
    severity: Severity
    action: Action
    part: str | None
    evidence: tuple[str, ...]
    advice: str

    @property
    def blocks(self) -> bool:
        """Whether the node must stay out of service."""
        return self.severity in (Severity.FAULT, Severity.UNKNOWN)

    def to_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "severity": self.severity.value,
            "action": self.action.value,
            "part": self.part,
            "evidence": list(self.evidence),
            "advice": self.advice,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Finding":
        severity, action = Severity(data["severity"]), Action(data["action"])
        return cls(data["cause"], severity, action, data["part"], tuple(data["evidence"]), data["advice"])


def any_blocks(findings: Iterable[Finding]) -> bool:
    return any(finding.blocks for finding in findings)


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
        merged[key] = replace(min(first, finding, key=_rank), part=key[1], evidence=evidence)
    return tuple(sorted(merged.values(), key=_rank))


def _rank(finding: Finding) -> int:
    return _WORST_FIRST.index(finding.severity)
