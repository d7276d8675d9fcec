"""Names the pattern in a job's speed. It works with medians, since even sound runs have spikes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median, median_high

from provisioning.model.findings import INFO, Finding, Findings
from provisioning.model.speed import Measure, RankComparison, Run, Series, SpeedVerdict
from provisioning.rules.causes import finding
from provisioning.rules.training.dips import dips_in, judge_dips, noise_of
from provisioning.rules.training.leads import few, ranks_in_words
from provisioning.rules.training.verdict import about

_FEWEST, _FEWEST_FOR_A_SHAPE, _FEWEST_NOISY, _WARM_UP = 4, 20, 100, 10
"""In samples."""
_LEAST_CHANGE, _NOISY, _UNEVEN = 0.04, 0.02, 1.15
_BANDS = (
    (0, 0.125, "speed.under_10_percent"),
    (0.2, 0.4, "speed.about_30_percent"),
    (0.55, 0.85, "speed.60_to_80_percent"),
)


@dataclass(frozen=True)
class _Stretch:
    first: int
    last: int
    speeds: Sequence[float]
    level: float


def judge_speed(series: Series | None, expected: float | None, ranks: RankComparison) -> SpeedVerdict:
    """`expected` is in the series' measure."""
    of_ranks = tuple(_judge_ranks(ranks))
    if series is None:
        doubt = finding(
            "speed.too_few_steps", *ranks.notes, "the files hold no step times, and too little on the ranks"
        )
        even = finding("speed.no_straggler", *ranks.notes or ["no rank keeps coming last"])
        return SpeedVerdict(of_ranks or (even if ranks.has_evidence else doubt,), ranks)
    measure = series.measure
    runs = [_warm(replace(run, values=[measure.speed(each) for each in run.values])) for run in series.runs]
    # An attempt that has only just begun would pass for a slow one.
    runs = [run for run in runs if len(run.steps) >= _FEWEST] or runs
    dips = [dips_in(run) for run in runs]
    calm = [_without(run, {at for dip in of for at in dip.samples}) for run, of in zip(runs, dips, strict=True)]
    levels = _Levels(measure, calm, expected)
    count = sum(len(run.steps) for run in runs)
    if count < _FEWEST and not expected:
        found: Findings = (finding("speed.too_few_steps", f"the files give the speed of only {count} of the steps"),)
    else:
        found = _weighed(_beside(each, ranks) for each in (*levels.findings(), *judge_dips(runs, dips))) or (
            levels.steady(),
        )
    reference, latest = measure.speed(levels.reference), measure.speed(levels.latest)
    return SpeedVerdict(_weighed((*of_ranks, *found)), ranks, series, found[0].cause, reference, bool(expected), latest)


def _weighed(findings: Iterable[Finding]) -> Findings:
    return tuple(sorted(findings, key=lambda each: each.severity is INFO))


def _beside(found: Finding, ranks: RankComparison) -> Finding:
    """A slowdown in all the ranks' own times is no slow GPU's doing."""
    if found.cause != "speed.slower" or not (ranks.times and ranks.has_evidence) or ranks.stragglers or ranks.suspects:
        return found
    return finding("speed.all_ranks_slower", *found.evidence, *ranks.notes)


def _warm(run: Run) -> Run:
    """Without the first steps, while they are slow from compiling and filling caches."""
    most = min(_WARM_UP, len(run.steps) // 2)
    level = median(run.values[most : most + _WARM_UP]) * (1 - _LEAST_CHANGE)
    first = next((at for at in range(most) if run.values[at] >= level), most)
    return Run(run.steps[first:], run.values[first:], frozenset(s for s in run.pauses if s >= run.steps[first]))


def _without(run: Run, samples: set[int]) -> Run:
    kept = [at for at in range(len(run.steps)) if at not in samples]
    return Run([run.steps[at] for at in kept], [run.values[at] for at in kept])


def _cut(run: Run, parts: int) -> list[_Stretch]:
    ends = pairwise(len(run.steps) * each // parts for each in range(parts + 1))
    return [_Stretch(run.steps[a], run.steps[b - 1], run.values[a:b], median_high(run.values[a:b])) for a, b in ends]


class _Levels:
    """The speed between the dips."""

    def __init__(self, measure: Measure, runs: Sequence[Run], expected: float | None) -> None:
        self._measure, self._runs, self._is_expected = measure, runs, bool(expected)
        self._count = sum(len(run.steps) for run in runs)
        width = 2 if self._count < 15 else min(max(self._count // 40, 5), 50)
        self._of_runs = [_cut(run, max(len(run.steps) // width, 1)) for run in runs]
        self._stretches = [each for of_run in self._of_runs for each in of_run]
        self._noise = noise_of([each for run in runs for each in run.values])
        self._margin = min(max(_LEAST_CHANGE, 6 * self._noise / width**0.5), 0.4)
        # Among many stretches, the very best is luck.
        ordered = sorted((each.level for each in self._stretches), reverse=True)
        self._best = ordered[min(len(ordered) // 12, 2)]
        self.reference = measure.speed(expected) if expected else self._best
        self.latest = self._stretches[-1].level

    def _told(self, speed: float) -> str:
        return self._measure.told(self._measure.speed(speed))

    def _against(self, speed: float) -> str:
        whose = "the expected" if self._is_expected else "its best stretch, at"
        return f"{self._told(speed)}, or {speed / self.reference:.0%} of {whose} {self._told(self.reference)}"

    def findings(self) -> Iterator[Finding]:
        sinking, is_noisy = list(self._sinking()), self._noise >= _NOISY and self._count >= _FEWEST_FOR_A_SHAPE
        # A run that sinks is judged by where it began, and a noisy one by its peaks.
        top = self._best if sinking else self.latest * (1 + 2 * self._noise * is_noisy)
        if top < self.reference * (1 - (_LEAST_CHANGE if self._is_expected else self._margin)):
            yield self._slow()
        if sinking:
            yield finding("speed.sinking", *few(sinking))
        if is_noisy:
            said = f"the speed varies by about {self._noise:.1%} from one sample to the next"
            yield finding("speed.noisy", said, severity=INFO if self._count < _FEWEST_NOISY else None)
        if not sinking and (passed := list(self._passed())):
            yield finding("speed.recovered", *few(passed))

    def steady(self) -> Finding:
        doubt = "no expected speed was given, so a run that was slow from its start would look the same"
        level = median(each.level for each in self._stretches)
        return finding("speed.steady", *([self._against(level)] if self._is_expected else [self._told(level), doubt]))

    def _slow(self) -> Finding:
        alike = self._stretches[-1:]
        for each in reversed(self._stretches[:-1]):
            if abs(each.level / self.latest - 1) > self._margin:
                break
            alike.append(each)
        level = median(each.level for each in alike)
        cause = next((cause for low, high, cause in _BANDS if low <= level / self.reference < high), "speed.slower")
        count = sum(len(each.speeds) for each in alike)
        doubt = [f"that is only {count} of the samples, so it may pass"] if count < _WARM_UP else []
        return finding(cause, f"since about step {alike[-1].first}: {self._against(level)}", *doubt)

    def _passed(self) -> Iterator[str]:
        limit = self._best * (1 - self._margin)
        groups = [(is_slow, list(of)) for is_slow, of in groupby(self._stretches, lambda each: each.level < limit)]
        for is_slow, of in groups[:-1]:
            if is_slow and len(of) > 1:
                share = median(each.level for each in of) / self._best
                yield f"from about step {of[0].first} to {of[-1].last} it ran at {share:.0%} of its best speed"

    def _sinking(self) -> Iterator[str]:
        for at, run in enumerate(self._runs):
            pieces = self._between_recoveries(run, self._of_runs[at])
            for piece in pieces if any(map(self._sinks, pieces)) else [run]:
                if not (parts := self._sinks(piece)):
                    continue
                first, last = parts[0].level, parts[-1].level
                said = f"from step {piece.steps[0]} to {piece.steps[-1]} it sank from {self._told(first)}"
                later = self._of_runs[at + 1 : at + 2] if piece.steps[-1] == run.steps[-1] else []
                is_back = bool(later) and later[0][0].level > (first + last) / 2
                yield f"{said} to {self._told(last)}{', and it recovered at the restart' * is_back}"

    def _between_recoveries(self, run: Run, stretches: Sequence[_Stretch]) -> list[Run]:
        """A table may not show a restart in any other way."""
        jumps = {b.first for a, b in pairwise(stretches) if a.level < b.level * (1 - self._margin)}
        starts = [0, *(at for at, step in enumerate(run.steps) if step in jumps), len(run.steps)]
        return [Run(run.steps[a:b], run.values[a:b]) for a, b in pairwise(starts)]

    def _sinks(self, run: Run) -> list[_Stretch]:
        """Its parts, if it falls through most of them and not in one step."""
        if len(run.steps) < _FEWEST_FOR_A_SHAPE:
            return []
        parts = _cut(run, 6)
        total, falls = parts[0].level - parts[-1].level, [a.level - b.level for a, b in pairwise(parts)]
        least = parts[0].level * max(_LEAST_CHANGE, 6 * self._noise / len(parts[0].speeds) ** 0.5)
        is_gradual = max(falls) < 0.6 * total and min(falls) > -0.15 * total
        return parts if total >= least and is_gradual and sum(each > 0.08 * total for each in falls) >= 3 else []


def _judge_ranks(ranks: RankComparison) -> Iterator[Finding]:
    for cause, slow in (("job.straggler", ranks.stragglers), ("job.suspect", ranks.suspects)):
        if slow:
            lines = few(line for each in slow for line in each.evidence)
            yield about(finding(cause, *lines), [each.worker for each in slow])
    stages = defaultdict(list)
    for each in ranks.times:
        stages[each.stage].append(each)
    # By its fastest rank, so that a straggler does not make its stage look heavy.
    times = {stage: min(each.seconds for each in of) for stage, of in stages.items() if stage is not None}
    for stage, seconds in times.items():
        usual = median([each for other, each in times.items() if other != stage] or [seconds])
        if seconds >= _UNEVEN * usual and len(stages[stage]) > 1:
            members = ranks_in_words(each.worker.rank or 0 for each in stages[stage])
            said = f"all its ranks take at least {seconds / usual:.2f} times as long as the other stages: {members}"
            yield finding("speed.uneven_stages", said, part=f"stage {stage[:20]}")
