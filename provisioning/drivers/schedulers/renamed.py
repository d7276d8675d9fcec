"""Asks a scheduler about a renamed node under each name that it has had."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.scheduling import Scheduled, SchedulerState


class WithFormerNames:
    def __init__(self, scheduler: Scheduler, former: Mapping[str, Sequence[str]], in_sheet: Container[str]) -> None:
        self._scheduler, self._former = scheduler, former
        reused = [(name, old) for name, olds in former.items() for old in olds if name in in_sheet and old in in_sheet]
        self._clashes = {each: pair for pair in reused for each in pair}

    def _names(self, name: str) -> list[str]:
        if name in self._clashes:
            new, old = self._clashes[name]
            raise SchedulerError(
                f"{old} is a node of the sheet, and the former name of {new}. Once the scheduler calls that one "
                f"{new}, run `rackctl site rename {old} {new} --forget`"
            )
        return [*self._former.get(name, ()), name]

    def _states(self, name: str, *, fresh: bool) -> dict[str, SchedulerState]:
        """Under the names that the scheduler has. The first is the oldest that it is in contact with."""
        known = [(each, state) for each in self._names(name) if (state := self._scheduler.state_of(each, fresh=fresh))]
        return dict(sorted(known, key=lambda pair: pair[1].is_absent))

    def state_of(self, name: str, *, fresh: bool) -> SchedulerState | None:
        if not (states := list(self._states(name, fresh=fresh).values())):
            return None
        busy_with = next(filter(None, (each.busy_with for each in states)), None)
        return replace(states[0], busy_with=busy_with, is_rebooting=any(each.is_rebooting for each in states))

    def _name_in_use(self, name: str) -> str:
        return next(iter(self._states(name, fresh=False)), name) if len(self._names(name)) > 1 else name

    def down(self, *, fresh: bool) -> set[str]:
        down, renamed = self._scheduler.down(fresh=fresh), self._former.keys() - self._clashes.keys()
        return down - renamed | {name for name in renamed if self._name_in_use(name) in down} | set(self._clashes)

    def summary_of(self, name: str) -> tuple[Scheduled, str | None]:
        if name in self._clashes:
            return Scheduled.UNKNOWN, None
        return self._scheduler.summary_of(self._name_in_use(name))

    def drain(self, name: str, reason: str) -> None:
        """Under its other names too, since it comes back from a reimage under the newest."""
        others = list(self._states(name, fresh=True).items())[1:] if name in self._former else []
        self._scheduler.drain(self._name_in_use(name), reason)
        for each, state in others:
            if state.takes_jobs or state.is_out_by_itself:
                self._scheduler.drain(each, reason)

    def resume(self, name: str) -> None:
        others = list(self._states(name, fresh=True).items())[1:] if name in self._former else []
        for each, state in others:
            if state.takes_jobs is False and not state.others_reason:
                self._scheduler.resume(each)
        self._scheduler.resume(self._name_in_use(name))
