"""A BMC's collection of logs for its vendor's support."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Collection:
    """Recorded before it is requested. A collection job that was not there before is its job."""

    at: float
    jobs_before: tuple[str, ...]
    selectors: tuple[str, ...]
    uri: str | None = None
    """Of its job, if the reply came."""
