"""Hands each of a job's texts to the readers of speed, and joins what they find about the ranks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from provisioning.drivers.training.rank_times import RankTimes
from provisioning.drivers.training.series import Samples, Track
from provisioning.drivers.training.speed_lines import SpeedLines
from provisioning.drivers.training.speed_tables import Table
from provisioning.drivers.training.straggler_lines import StragglerLines
from provisioning.model.speed import Measure, RankComparison
from provisioning.model.training import Worker

_Point = tuple[int, float, int | None]
"""A step, its value and the rank."""


class Timings:
    def __init__(self, samples: Samples | None = None) -> None:
        """Without `samples` to fill, it reads only what is about single ranks, which costs a long log little."""
        self._samples, self._ranks = samples, RankTimes()
        self._reports: list[StragglerLines] = []
        self.files = 0
        """How many tables and logs with Megatron's reports were read."""
        self.troubles: list[str] = []
        self.ranks = RankComparison()
        """Once it has finished."""

    def passing(self, blocks: Iterable[str], table: Table | None, own: Worker) -> Iterator[str]:
        """Reads a text while the log's reader does: a pipe can be read only once, and a job may print a table."""
        return self._read_table(blocks, table, own) if table else self._read_log(blocks)

    def _read_table(self, blocks: Iterable[str], table: Table, own: Worker) -> Iterator[str]:
        points: dict[Measure, list[_Point]] = defaultdict(list)
        for block in blocks:
            for row in table.rows(block):
                rank = own.rank if row.rank is None else row.rank
                if rank is not None and row.measure is Measure.STEP_SECONDS:
                    self._ranks.add(rank, row.host or own.host, row.stage, row.step, row.value)
                elif self._samples:
                    points[row.measure].append((row.step, row.value, rank))
            yield block
        self.files += 1
        self.troubles += table.troubles()
        if self._samples:
            tracks = {measure: _track(each) for measure, each in points.items() if not _is_a_clock(measure, each)}
            self._samples.add(tracks, is_in_percent=table.is_in_percent)

    def _read_log(self, blocks: Iterable[str]) -> Iterator[str]:
        reports, lines = StragglerLines(), SpeedLines()
        for block in blocks:
            reports.read(block)
            if self._samples:
                lines.read(block)
            yield block
        if reports.reports:
            self._reports.append(reports)
            self.files += 1
        if self._samples:
            lines.add_to(self._samples)

    def finish(self) -> None:
        if self._samples and (slowest := self._ranks.slowest_by_step()):
            self._samples.add({Measure.STEP_SECONDS: _track([(*each, None) for each in sorted(slowest.items())])})
        found = [self._ranks.compared(), *(each.compared() for each in self._reports)]
        slow = {one.worker.rank: one for each in reversed(found) for one in each.stragglers}
        suspects = {one.worker.rank: one for each in found for one in each.suspects if one.worker.rank not in slow}
        notes = [one for each in found for one in each.notes]
        has_evidence = any(each.has_evidence for each in found)
        self.ranks = RankComparison([*slow.values()], [*suspects.values()], found[0].times, has_evidence, notes)


def _track(points: list[_Point]) -> Track:
    """Steps that go back now and then are attempts. Where many do, the table is sorted by something else."""
    track, falls = Track(), sum(b[0] < a[0] for a, b in pairwise(points))
    for step, value, rank in sorted(points, key=lambda each: each[0]) if falls * 4 > len(points) else points:
        track.add(step, value, str(rank))
    return track


def _is_a_clock(measure: Measure, points: list[_Point]) -> bool:
    """A column called time may count from the start, or from 1970."""
    is_rising = len(points) > 3 and all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(points))
    return measure is Measure.STEP_SECONDS and is_rising and (points[-1][1] > 3 * points[0][1] or points[0][1] > 1e9)
