"""Reads a node's history of states: how its bring-up went, and how long it has served between failures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from provisioning.model.status import State

Change = tuple[float, str, str]
"""A time, a step and a state."""


@dataclass(frozen=True)
class Span:
    step: str
    start: float
    end: float


@dataclass(frozen=True)
class Outage:
    start: float
    end: float | None = None


@dataclass(frozen=True)
class Service:
    first_ready: float | None = None
    seconds: float = 0
    outages: tuple[Outage, ...] = ()

    @property
    def failures(self) -> int:
        return len(self.outages)


def first_attempt(changes: Sequence[Change]) -> list[Span]:
    """Up to where it first came to rest. A retest may be days later, and would squash the picture."""
    spans: list[Span] = []
    for (at, step, state), following in pairwise(changes):
        if state != State.RUNNING:
            break
        start = spans.pop().start if spans and spans[-1].step == step else at
        spans.append(Span(step, start, following[0]))
    return spans


def service_of(changes: Sequence[Change], now: float) -> Service:
    """A node serves from being ready until it fails. What fails before it was ever ready is no failure in service."""
    turns = [changes[place][0] for place in _turning_points(changes)]
    outages = tuple(Outage(*turns[place : place + 2]) for place in range(1, len(turns), 2))
    seconds = now - turns[0] - sum((each.end or now) - each.start for each in outages) if turns else 0
    return Service(turns[0] if turns else None, seconds, outages)


def _turning_points(changes: Sequence[Change]) -> list[int]:
    """The places at which it became ready, then failed, then ready again, and so on."""
    places: list[int] = []
    for place, (_, _, state) in enumerate(changes):
        if state == (State.FAILED if len(places) % 2 else State.READY):
            places.append(place)
    return places


def needless_changes(changes: Sequence[Change], before: float) -> list[int]:
    """The places of the old ones that neither `first_attempt` nor `service_of` needs."""
    at_rest = next((place for place, (_, _, state) in enumerate(changes) if state != State.RUNNING), len(changes))
    needed = {*range(at_rest + 1), *_turning_points(changes), len(changes) - 1}
    return [place for place, (at, _, _) in enumerate(changes) if at < before and place not in needed]


def availability(services: Iterable[Service], since: float, now: float) -> float | None:
    """The share of their time since then that the nodes were not in an outage. None if none has been ready."""
    served = [each for each in services if each.first_ready is not None]
    total = sum(max(now - max(each.first_ready or 0, since), 0) for each in served)
    lost = sum(max((one.end or now) - max(one.start, since), 0) for each in served for one in each.outages)
    return 1 - lost / total if total else None


def time_to_repair(services: Iterable[Service], since: float) -> float | None:
    """The median length of the outages that have ended since then."""
    lengths = [one.end - one.start for each in services for one in each.outages if one.end and one.end >= since]
    return median(lengths) if lengths else None


def mean_time_between_failures(services: Iterable[Service]) -> float | None:
    """In seconds of one node. None until there has been a failure."""
    listed = list(services)
    failures = sum(each.failures for each in listed)
    return sum(each.seconds for each in listed) / failures if failures else None
