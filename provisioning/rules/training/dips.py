"""Short dips in a job's speed, and whether they are regular, frequent or rare."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_low

from provisioning.model.findings import INFO, Finding
from provisioning.model.speed import Run
from provisioning.rules.causes import finding

_LOOK_BACK, _LONGEST, _LONGEST_PAUSE = 20, 15, 2
"""In samples."""
_LEAST_DEPTH, _DEEP = 0.15, 0.55
_FREQUENT, _FEWEST_FREQUENT, _COSTLY = 0.03, 5, 0.02
_SHORTEST_PERIOD = 20
"""Steps. Shallow dips that come more often are no checkpoints."""


@dataclass(frozen=True)
class Dip:
    step: int
    samples: range
    share: float
    """Of the speed before it."""
    is_logged: bool
    """The log tells of a checkpoint or an evaluation there."""


def noise_of(speeds: Sequence[float]) -> float:
    """A relative standard deviation, from the smaller changes between neighbours, which dips and shifts leave alone."""
    changes = sorted(abs(a - b) / max(a, b) for a, b in pairwise(speeds))
    # Among a few changes, most may belong to one shift.
    return changes[len(changes) // 3 if len(changes) > 5 else 0] / 0.61 if changes else 0


def dips_in(run: Run) -> list[Dip]:
    """The run's values are speeds."""
    speeds, found, at = run.values, [], 1
    limit = 1 - max(_LEAST_DEPTH, 4 * noise_of(speeds))
    logged = {bisect_left(run.steps, step) + later for step in run.pauses for later in (0, 1)}
    start = 0
    while at < len(speeds):
        before = sorted(speeds[max(at - _LOOK_BACK, start) : at])
        level, end = before[len(before) * 3 // 4], at
        while end < len(speeds) and end - at <= _LONGEST and speeds[end] < level * limit:
            end += 1
        if end - at > _LONGEST or (end == len(speeds) and end - at > 1):
            # It has not come back, so this is the new level.
            start = at
        elif end > at:
            is_logged = at in logged and end - at <= _LONGEST_PAUSE
            found.append(Dip(run.steps[at], range(at, end), min(speeds[at:end]) / level, is_logged))
        at = max(end, at + 1)
    return found


def judge_dips(runs: Sequence[Run], dips: Sequence[Sequence[Dip]]) -> Iterator[Finding]:
    """`dips` has those of each run."""
    pauses, others, periods = list[Dip](), list[Dip](), set[int]()
    for run, of_run in zip(runs, dips, strict=True):
        regular = _regular(run, of_run)
        periods |= set(regular.values())
        for each in of_run:
            (pauses if each.is_logged or each in regular else others).append(each)
    count = sum(len(run.steps) for run in runs)
    if others:
        share = sum(len(each.samples) for each in others) / count
        said = f"{_told(others)}; they are {share:.1%} of the samples"
        if share >= _FREQUENT and len(others) >= _FEWEST_FREQUENT and _depth(others) >= _DEEP:
            yield finding("speed.frequent_dips", said)
        else:
            lost = sum(len(each.samples) * (1 / each.share - 1) for each in others) / count
            # A few may be the checkpoints of a short run.
            yield finding(
                "speed.random_dips", said, severity=INFO if lost < _COSTLY or len(others) < _FEWEST_FREQUENT else None
            )
    if pauses:
        lines = [_told(pauses), *(f"they come every {each} steps" for each in sorted(periods)[:3])]
        if logged := sum(each.is_logged for each in pauses):
            lines.append(f"the log shows a checkpoint, an evaluation or a profile at {logged} of them")
        yield finding("speed.regular_dips", *lines)


def _depth(dips: Sequence[Dip]) -> float:
    return median(each.share for each in dips)


def _told(dips: Sequence[Dip]) -> str:
    steps, many = ", ".join(str(each.step) for each in dips[:4]) + ", ..." * (len(dips) > 4), "s" * (len(dips) > 1)
    return f"{len(dips)} dip{many} to about {_depth(dips):.0%} of the speed, at step{many} {steps}"


def _regular(run: Run, dips: Sequence[Dip]) -> dict[Dip, int]:
    """With the period. Checkpoints and evaluation may each have their own, with random dips between them."""
    single = [each for each in dips if len(each.samples) <= _LONGEST_PAUSE]
    if len(single) < 2:
        return {}
    interval, found = median_low(b - a for a, b in pairwise(run.steps)), dict[Dip, int]()
    gaps = Counter(b.step - a.step for at, a in enumerate(single) for b in single[at + 1 : at + 9])
    for period in sorted(period for period, _ in gaps.most_common(12)):
        phase, count = Counter(each.step % period for each in single).most_common(1)[0]
        due = (run.steps[-1] - phase) // period - (run.steps[0] - phase) // period
        members = [each for each in single if each.step % period == phase]
        is_round = phase <= interval and period % 10 == 0
        fewest = min(len(single), 3) if is_round else 4
        if count >= max(0.75 * due, fewest) and _may_be_pauses(members, period):
            found = dict.fromkeys(members, period) | found
    # Checkpoints by the clock come after about the same number of steps.
    if len(left := [each for each in single if each not in found]) >= 4:
        usual = median_low(between := [b.step - a.step for a, b in pairwise(left)])
        if sum(abs(each - usual) <= 0.1 * usual for each in between) >= 0.8 * len(between):
            found |= dict.fromkeys(left, usual) if _may_be_pauses(left, usual) else {}
    # Every tenth step of a short period also falls on a long one.
    is_short = _depth(single) >= _DEEP and median(b.step - a.step for a, b in pairwise(single)) < _SHORTEST_PERIOD
    return {each: period for each, period in found.items() if not is_short or each.share < _DEEP}


def _may_be_pauses(dips: Sequence[Dip], period: int) -> bool:
    return period >= _SHORTEST_PERIOD or _depth(dips) < _DEEP
