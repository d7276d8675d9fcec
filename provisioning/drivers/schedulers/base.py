"""What every scheduler offers, and how its commands are run."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from provisioning.drivers.programs import run_program
from provisioning.model.scheduling import Scheduled, SchedulerState


class SchedulerError(Exception):
    """It could not be asked or told, so its nodes count as busy."""


class Scheduler(Protocol):
    def state_of(self, name: str, *, fresh: bool) -> SchedulerState | None:
        """None for a node that it does not have."""

    def down(self, *, fresh: bool) -> set[str]: ...

    def summary_of(self, name: str) -> tuple[Scheduled, str | None]:
        """With the reason, if it is out. It is cheap enough to ask of every node."""

    def drain(self, name: str, reason: str) -> None: ...

    def resume(self, name: str) -> None: ...


def as_one_word(reason: str) -> str:
    """For a command that may hand it to a shell, as ssh does."""
    return re.sub(r"[^A-Za-z0-9.,:/@+=-]+", "_", reason).strip("_-") or "_"


def output_of(
    command: Sequence[str], folder: Path, timeout: float, environment: Mapping[str, str] | None = None
) -> str:
    shown = _shown(command)
    # In a session of its own, so that Ctrl-C does not cut it off halfway.
    done = run_program(
        command, "scheduler", shown, timeout, SchedulerError, cwd=folder, env=environment, start_new_session=True
    )
    if done.returncode:
        raise SchedulerError(f"`{shown}` exited with {done.returncode}: {done.stderr.strip()[-300:]}")
    return done.stdout


def _shown(command: Sequence[str]) -> str:
    """Without its options, which can hold a token."""
    words = [word for word, before in zip(command, ["", *command], strict=False) if "-" not in (word[:1], before[:1])]
    return shlex.join(word for word in words[:4] if "=" not in word)
