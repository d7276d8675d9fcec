"""Decides which nodes of a rollout start now: canaries first, then growing waves within the budget."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from provisioning.model.node import Node
from provisioning.model.rollout import CANARY_WAVE, UNDER_WAY, Group, RolloutPolicy, RolloutStage

Need = tuple[str, str, str]
"""A model, a profile and a change. Each is tried on a canary before any other node gets it."""


@dataclass(frozen=True)
class Candidate:
    name: str
    rack: str
    needs: frozenset[Need]
    in_service: bool
    stage: RolloutStage = RolloutStage.WAITING
    wave: int | None = None
    is_unfit: bool = False
    """It had a fault before its change, which could hide what the change did, or the change passed it over."""
    drains: bool = True


def candidate(node: Node, group: Group) -> Candidate:
    """Nodes without a rack are not known to share one."""
    needs = frozenset((group.model, group.profile, str(each)) for each in group.changes or group.roles)
    if group.drains and group.roles:
        # Beside jobs, a role leaves out what would disturb them.
        needs |= {(model, profile, f"{change}, drained") for model, profile, change in needs}
    rack = node.rack.lower() if node.rack else f"\n{node.name}"
    return Candidate(node.name, rack, needs, group.in_service, drains=group.drains)


@dataclass(frozen=True)
class Availability:
    policy: RolloutPolicy
    budget: int
    down: Set[str]
    """The site's nodes that are out of service, for whatever reason."""
    is_busy: Callable[[str], bool]
    """Asked sparingly, since it can cost a command."""
    planned_canaries: Set[str] = frozenset()
    serving: Set[str] = frozenset()
    """Those of `down` that have failed or are held, and that the scheduler still gives jobs."""
    to_take_back: Set[str] = frozenset()
    """Those of `down` that have failed in a rollout, if this one goes back. They go first, and so make room."""


def choose_canaries(candidates: Sequence[Candidate], fleet: Availability) -> list[Candidate]:
    """Those that are still wanted. A healthy node in service proves the most."""
    proving = [each for each in candidates if each.stage in UNDER_WAY]
    proving += [each for each in candidates if each.stage is RolloutStage.DONE and not each.is_unfit]
    tried = Counter(need for each in proving for need in each.needs)
    left, chosen = [each for each in candidates if each.stage is RolloutStage.WAITING], []

    def worth(each: Candidate) -> tuple[int, ...]:
        untried = sum(tried[need] < fleet.policy.canaries for need in each.needs)
        preferred = each.name in fleet.planned_canaries, each.name in fleet.to_take_back, each.name not in fleet.down
        return untried > 0, *preferred, each.in_service, untried

    while left and (best := max(map(worth, left)))[0]:
        chosen.append(canary := next(_idle_first((each for each in left if worth(each) == best), fleet)))
        left.remove(canary)
        tried.update(canary.needs)
    return chosen


def _idle_first(candidates: Iterable[Candidate], fleet: Availability) -> Iterator[Candidate]:
    busy = []
    for each in candidates:
        if each.in_service and fleet.is_busy(each.name):
            busy.append(each)
        else:
            yield each
    yield from busy


def wave_sizes(candidates: Sequence[Candidate], canaries: int, budget: int) -> list[int]:
    """How many nodes are changed at once, at most, from the canaries on."""
    left, sizes, widest = len(candidates) - canaries, list[int](), max(_widest(candidates, budget), 1)
    while left > 0:
        sizes.append(min(2 << len(sizes), widest, left))
        left -= sizes[-1]
    return sizes


def _widest(candidates: Sequence[Candidate], budget: int) -> int:
    return max(budget, sum(not each.in_service for each in candidates))


def _size(wave: int, candidates: Sequence[Candidate], budget: int) -> int:
    """Waves double until they reach the budget. The last takes the rest, starting a node whenever one is back."""
    return 1 << wave if 1 << wave < _widest(candidates, budget) else len(candidates)


def admit(candidates: Sequence[Candidate], fleet: Availability) -> tuple[int, list[str]]:
    """The wave, and the nodes that start in it now."""
    under_way = [each for each in candidates if each.stage in UNDER_WAY]
    queue, wave, room = choose_canaries(candidates, fleet), CANARY_WAVE, len(candidates)
    if not queue and not any(each.wave == CANARY_WAVE for each in under_way):
        queue = [each for each in candidates if each.stage is RolloutStage.WAITING]
        taken = Counter(
            each.wave or 0 for each in candidates if each.stage in (RolloutStage.DONE, RolloutStage.FAILED, *UNDER_WAY)
        )
        wave = max([1, *taken])
        if taken[wave] >= _size(wave, candidates, fleet.budget) and not under_way:
            wave += 1
        room = _size(wave, candidates, fleet.budget) - taken[wave]
    return wave, list(itertools.islice(_within_limits(queue, under_way, fleet), max(room, 0)))


def _within_limits(queue: Sequence[Candidate], under_way: Sequence[Candidate], fleet: Availability) -> Iterator[str]:
    working = [each for each in under_way if each.in_service and each.stage is RolloutStage.WORKING]
    out, at_once = [each for each in working if each.drains], len(working)
    unavailable, in_rack = {*fleet.down, *(each.name for each in out)}, Counter(each.rack for each in out)
    serving = set(fleet.serving) - {each.name for each in out}

    def fits(each: Candidate) -> bool:
        if not each.drains:
            # It takes no node from the users, unless the change is bad.
            return at_once < max(fleet.budget, 1)
        if each.name in serving:
            # It counts against the budget already, and yet draining it takes a node from the users.
            affordable = len(unavailable - serving) < fleet.budget
        else:
            affordable = each.name in unavailable or len(unavailable) < fleet.budget
        return not each.in_service or (affordable and in_rack[each.rack] < fleet.policy.max_per_rack)

    for each in filter(fits, _idle_first(filter(fits, queue), fleet)):
        at_once += each.in_service
        if each.in_service and each.drains:
            unavailable.add(each.name)
            serving.discard(each.name)
            in_rack[each.rack] += 1
        yield each.name
