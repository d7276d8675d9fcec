"""Each rank's own time for a step, compared with that of the other ranks in its pipeline stage."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from provisioning.model.speed import RankComparison, RankTime
from provisioning.model.training import Straggler, Worker

SLOW, SUSPECT = 1.1, 1.04
"""Times the time of its peers."""
_FEWEST_STEPS, _LEAST_SHARE = 10, 0.2
_SAME = 0.001
_MOST_ROWS = 2**20


def longest_stretch(are_slow: Sequence[bool], fewest: int) -> slice | None:
    """Where at least three in four are slow, if that is no small part of the whole."""
    best, found, score, start = 0, slice(0), 0, 0
    for at, is_slow in enumerate(are_slow):
        score += 1 if is_slow else -3
        if score <= 0:
            score, start = 0, at + 1
        elif score > best:
            best, found = score, slice(start, at + 1)
    return found if best >= fewest and found.stop - found.start >= _LEAST_SHARE * len(are_slow) else None


@dataclass
class _Rank:
    stage: str | None
    host: str | None
    steps: "array[int]" = field(default_factory=lambda: array("q"))
    seconds: "array[float]" = field(default_factory=lambda: array("d"))


class RankTimes:
    """Of a long table, it keeps each rank's last steps."""

    def __init__(self) -> None:
        self._ranks: dict[int, _Rank] = {}

    def add(self, number: int, host: str | None, stage: str | None, step: int, seconds: float) -> None:
        rank = self._ranks.get(number)
        # On another host, it is another attempt's process.
        if rank is None or (host and rank.host != host):
            rank = self._ranks[number] = _Rank(stage, host)
        rank.steps.append(step)
        rank.seconds.append(seconds)
        if len(rank.steps) > 2 * (kept := max(_MOST_ROWS // len(self._ranks), 2 * _FEWEST_STEPS)):
            del rank.steps[:-kept], rank.seconds[:-kept]

    def slowest_by_step(self) -> dict[int, float]:
        found: dict[int, float] = {}
        for rank in self._ranks.values():
            for step, seconds in dict(zip(rank.steps, rank.seconds, strict=True)).items():
                found[step] = max(seconds, found.get(step, 0))
        return found

    def compared(self) -> RankComparison:
        stages: dict[str | None, dict[int, _Rank]] = defaultdict(dict)
        for number, rank in sorted(self._ranks.items()):
            stages[rank.stage][number] = rank
        slow, suspects, has_evidence = dict[int, str](), dict[int, str](), False
        for stage, ranks in stages.items():
            ratios = _against_peers(ranks)
            # Times that are all the same include the waiting for the slowest, and so tell nothing.
            spreads = (
                median(abs(one - 1) for one in each.values()) for each in ratios.values() if len(each) >= _FEWEST_STEPS
            )
            has_evidence |= any(each > _SAME for each in spreads)
            # Where batches differ in length, any rank is slow in some steps.
            changes = [abs(b / a - 1) for each in ratios.values() for a, b in pairwise(each.values())]
            noise = 1 + 2 * median(changes or [0])
            for number, of_rank in ratios.items():
                if said := _told(number, stage, of_rank, max(SLOW, noise)):
                    slow[number] = said
                elif said := _told(number, stage, of_rank, max(SUSPECT, noise)):
                    suspects[number] = said
        if None in stages and slow and sorted(slow) == sorted(self._ranks)[-len(slow) :]:
            doubt = "; the table has no column for the stage, and the last pipeline stage often has more work"
            slow, suspects = {}, suspects | {number: said + doubt for number, said in slow.items()}
        times = [
            RankTime(Worker(number, rank.host), rank.stage, median(rank.seconds))
            for number, rank in sorted(self._ranks.items())
        ]
        notes = [f"none of the {len(times)} ranks is slower than the others of its stage"] if has_evidence else []
        return RankComparison(
            self._named(slow.items()), self._named(suspects.items()), times, has_evidence or bool(slow), notes
        )

    def _named(self, found: Iterable[tuple[int, str]]) -> list[Straggler]:
        return [Straggler(Worker(number, self._ranks[number].host), (said,)) for number, said in found]


def _against_peers(ranks: Mapping[int, _Rank]) -> dict[int, dict[int, float]]:
    """For each rank and step, its time over the median of the others'."""
    by_step: dict[int, dict[int, float]] = defaultdict(dict)
    for number, rank in ranks.items():
        for step, seconds in zip(rank.steps, rank.seconds, strict=True):
            by_step[step][number] = seconds
    ratios: dict[int, dict[int, float]] = defaultdict(dict)
    for step in sorted(by_step):
        ordered = sorted((times := by_step.pop(step)).values())
        middle = (len(ordered) - 1) // 2
        for number, seconds in times.items() if len(times) > 1 else ():
            ratios[number][step] = seconds / ordered[middle + (seconds <= ordered[middle])]
    return ratios


def _told(rank: int, stage: str | None, ratios: Mapping[int, float], limit: float) -> str | None:
    if not (stretch := longest_stretch([each >= limit for each in ratios.values()], _FEWEST_STEPS)):
        return None
    steps, peers = list(ratios)[stretch], "the other ranks" + (f" of stage {stage[:20]}" if stage else "")
    times = median(ratios[each] for each in steps)
    return f"rank {rank} took {times:.2f} times as long as {peers}, from step {steps[0]} to {steps[-1]}"
