"""The command that holds a lock."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Holder:
    command: str
    operator: str
    started: str
    """As in `at 14:02`."""


def locked_by(holder: Holder | None) -> str:
    if holder is None:
        return "locked by another command"
    return f"locked by `{holder.command}`, which {holder.operator} started {holder.started}"
