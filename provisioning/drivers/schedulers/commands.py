"""Any other scheduler, through the site's own commands."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from provisioning.drivers.schedulers.base import as_one_word, output_of
from provisioning.model.clock import Clock
from provisioning.model.scheduling import Scheduled, SchedulerState

_DOWN, _ABSENT, _ALLOCATED = "down", "absent", "allocated"


class SiteCommands:
    def __init__(
        self, commands: Mapping[str, str], folder: Path, timeout: float, keeps_for: float, clock: Clock
    ) -> None:
        self._commands, self._folder, self._timeout, self._keeps_for = commands, folder, timeout, keeps_for
        self._clock = clock
        self._answers: dict[tuple[str, str], tuple[float, str]] = {}

    def _run(self, what: str, name: str = "", reason: str = "") -> str:
        words = shlex.split(self._commands[what])
        command = [word.replace("{node}", name).replace("{reason}", as_one_word(reason)) for word in words]
        return output_of(command, self._folder, self._timeout)

    def _ask(self, what: str, name: str = "", *, fresh: bool) -> str:
        asked_at, answer = self._answers.get((what, name), (float("-inf"), ""))
        if fresh or self._clock.monotonic() - asked_at > self._keeps_for:
            asked_at, answer = self._answers[what, name] = self._clock.monotonic(), self._run(what, name)
        return answer

    def state_of(self, name: str, *, fresh: bool) -> SchedulerState:
        takes_jobs = name not in self.down(fresh=fresh) if _DOWN in self._commands else None
        is_absent = self._is_listed(name, _ABSENT, fresh=fresh)
        busy_with = " ".join(self._ask("busy", name, fresh=fresh).split())[:200] or None
        return SchedulerState(takes_jobs, busy_with, is_absent=is_absent)

    def down(self, *, fresh: bool) -> set[str]:
        return set(self._ask(_DOWN, fresh=fresh).split()) if _DOWN in self._commands else set()

    def summary_of(self, name: str) -> tuple[Scheduled, str | None]:
        """`busy` costs a command for each node, so it is asked only of those that are out."""
        if _DOWN not in self._commands:
            return Scheduled.UNKNOWN, None
        if name in self.down(fresh=False) or self._is_listed(name, _ABSENT):
            return self.state_of(name, fresh=False).summary, None
        if _ALLOCATED not in self._commands:
            return Scheduled.IN_SERVICE, None
        return Scheduled.ALLOCATED if self._is_listed(name, _ALLOCATED) else Scheduled.IDLE, None

    def _is_listed(self, name: str, what: str, *, fresh: bool = False) -> bool:
        return what in self._commands and name in self._ask(what, fresh=fresh).split()

    def drain(self, name: str, reason: str) -> None:
        self._run("drain", name, reason)

    def resume(self, name: str) -> None:
        self._run("resume", name)
