"""Gathers samples of a job's speed into one series: a value for each step, and a run for each attempt."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

from provisioning.model.speed import Measure, Run, Series

_SMALLEST, _LARGEST = 1e-9, 1e15
_MOST_SAMPLES = 2**20
_MAY_LAG = 3
"""Samples by which one rank's lines may trail another's, where they cannot be told apart."""
_ALIKE = 0.25


def is_usable(value: float) -> bool:
    """Not NaN, nor the 0 or -100 that some loops log before they have measured."""
    return _SMALLEST < value < _LARGEST


class Track:
    """One measure in one file. Every rank logs the same step, so the first to do so counts."""

    def __init__(self) -> None:
        self._runs: list[tuple[dict[int, float], set[int]]] = [({}, set())]
        self._last: dict[str, int] = {}
        self._interval = 1

    def add(self, step: int, value: float, speaker: str = "") -> None:
        if not is_usable(value):
            return
        if (behind := self._last.get(speaker, step) - step) > 0:
            known = self._runs[-1][0].get(step)
            if behind > _MAY_LAG * self._interval or (known and abs(value / known - 1) > _ALIKE):
                self._begin()
        elif behind:
            self._interval = -behind
        self._last[speaker] = max(step, self._last.get(speaker, step))
        if len(values := self._runs[-1][0]) >= _MOST_SAMPLES:
            for old in sorted(values)[: _MOST_SAMPLES // 2]:
                del values[old]
        values.setdefault(step, value)

    def note_a_pause(self) -> None:
        values, pauses = self._runs[-1]
        if values:
            pauses.add(next(reversed(values)))

    def note_a_start(self) -> None:
        """A slow rank may still tell of this start after the first steps."""
        if len(self._runs[-1][0]) > _MAY_LAG:
            self._begin()

    def _begin(self) -> None:
        self._runs.append(({}, set()))
        self._last.clear()

    def runs(self) -> list[Run]:
        ordered = ((sorted(values), values, pauses) for values, pauses in self._runs if values)
        return [Run(steps, [values[each] for each in steps], frozenset(pauses)) for steps, values, pauses in ordered]


class Samples:
    """Of all the files."""

    def __init__(self) -> None:
        self._files: dict[Measure, list[list[Run]]] = defaultdict(list)
        self._bars: list[list[Run]] = []
        self.has_batch_changed = False

    def add(self, tracks: Mapping[Measure, Track], bar: Track | None = None, *, is_in_percent: bool = False) -> None:
        """An MFU without a percent sign may be a fraction."""
        for measure, track in tracks.items():
            if runs := track.runs():
                if measure is Measure.MFU and not is_in_percent and all(max(run.values) <= 1 for run in runs):
                    runs = [Run(run.steps, [each * 100 for each in run.values], run.pauses) for run in runs]
                self._files[measure].append(runs)
        if bar and (runs := bar.runs()):
            self._bars.append(runs)

    def series(self) -> dict[Measure, Series]:
        """The most telling first."""
        files = self._files | ({Measure.STEP_SECONDS: self._bars} if self._prefers_bars() else {})
        found = {measure: Series(measure, _joined(files[measure])) for measure in Measure if measure in files}
        counts = {measure: sum(len(run.steps) for run in each.runs) for measure, each in found.items()}

        def drawbacks(measure: Measure) -> tuple[bool, bool]:
            # While the batch grows, a step takes longer although nothing is slower.
            misleads = measure is Measure.STEP_SECONDS and self.has_batch_changed
            return misleads, counts[measure] * 2 < max(counts.values())

        return {measure: found[measure] for measure in sorted(found, key=drawbacks)}

    def _prefers_bars(self) -> bool:
        return bool(self._bars) and Measure.STEP_SECONDS not in self._files


def _joined(files: Sequence[Sequence[Run]]) -> list[Run]:
    """Files may hold the same attempt as different hosts saw it, or one attempt each."""
    runs: list[Run] = []
    for file in sorted(files, key=lambda each: each[0].steps[0]):
        others = len(runs)
        for run in file:
            at = next((at for at in range(others) if _are_one(runs[at], run)), None)
            if at is None:
                runs.append(run)
            else:
                longer = max(runs[at], run, key=lambda each: len(each.steps))
                runs[at] = Run(longer.steps, longer.values, runs[at].pauses | run.pauses)
    return runs


def _are_one(first: Run, second: Run) -> bool:
    known = dict(zip(first.steps, first.values, strict=True))
    pairs = zip(second.steps, second.values, strict=True)
    ratios = [value / known[step] for step, value in pairs if step in known]
    return len(ratios) >= 0.9 * min(len(known), len(second.steps)) and abs(median(ratios) - 1) < 0.05
