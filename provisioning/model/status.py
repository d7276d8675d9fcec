"""Where a node stands, and the ticket about it."""

from dataclasses import dataclass
from enum import StrEnum

from provisioning.model.findings import Finding

FIRST_STEP = "audit"
LAST_STEP = "ready"


class State(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    READY = "ready"
    FAILED = "failed"
    HELD = "held"


@dataclass(frozen=True)
class NodeStatus:
    name: str
    step: str = FIRST_STEP
    state: State = State.PENDING
    findings: tuple[Finding, ...] = ()
    detail: str = ""
    updated: float | None = None


class TicketState(StrEnum):
    QUEUED = "queued"
    OPEN = "open"
    CLOSED = "closed"


@dataclass(frozen=True)
class Ticket:
    key: str
    state: TicketState
    cause: str
    nodes: tuple[str, ...]
    title: str
    body: str
