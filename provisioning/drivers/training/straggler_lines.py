"""The lines of Megatron's --log-straggler, which name the fastest and the slowest rank of the whole job."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from provisioning.drivers.training.rank_times import SLOW, longest_stretch
from provisioning.model.speed import RankComparison
from provisioning.model.training import Straggler, Worker

_EXTREME = re.compile(r"(M[nx](?:Rtt|Clk))/Rnk: (\d{1,12}(?:\.\d{1,9})?)(?:ms|MHz)/(\d{1,7})")
_ARGUMENT = re.compile(r" \.{3,60} ([1-9]\d{0,6})\b")
_STAGES, _WORLD = " pipeline_model_parallel_size", " world_size"
_FEWEST_REPORTS, _MOST_REPORTS, _LONGEST = 5, 10_000, 1000


@dataclass(frozen=True)
class _Report:
    slowest: int
    fastest: int
    ratio: float
    is_throttled: bool
    """The slowest rank's GPU has a much lower clock than others."""


class StragglerLines:
    """Of one log. It costs a block two plain searches, since `job why` reads every log with it."""

    def __init__(self) -> None:
        self.reports: deque[_Report] = deque(maxlen=_MOST_REPORTS)
        self._stages: int | None = None
        self._world: int | None = None

    def read(self, block: str) -> None:
        start = 0
        # The arguments are printed at each start, after which a rank may be on another node.
        for at, stages in _arguments(block, _STAGES):
            self.reports.clear()
            self._stages, self._world, start = stages, None, at
        if self._stages and not self._world:
            self._world = next((size for _, size in _arguments(block[start:], _WORLD)), None)
        for at in _places(block, "MnRtt/Rnk", start):
            line = block[at : at + _LONGEST].partition("\n")[0]
            found = {name: (float(value), int(rank)) for name, value, rank in _EXTREME.findall(line)}
            (least, fastest), (most, slowest) = found.get("MnRtt", (0, 0)), found.get("MxRtt", (0, 0))
            (clock, whose), (top_clock, _) = found.get("MnClk", (0, None)), found.get("MxClk", (0, 0))
            if least and most:
                is_throttled = whose == slowest and 0 < clock * SLOW <= top_clock
                self.reports.append(_Report(slowest, fastest, most / least, is_throttled))

    def compared(self) -> RankComparison:
        reports = list(self.reports)
        rank = next((each for each, _ in Counter(e.slowest for e in reports if e.ratio >= SLOW).most_common(1)), None)
        stretch = longest_stretch([each.slowest == rank and each.ratio >= SLOW for each in reports], _FEWEST_REPORTS)
        if not stretch:
            behind = median(each.ratio for each in reports)
            note = f"in Megatron's reports, the slowest rank is {behind - 1:.1%} behind the fastest"
            return RankComparison(has_evidence=behind < SLOW or len(reports) >= _FEWEST_REPORTS, notes=[note])
        own = [each for each in reports[stretch] if each.slowest == rank]
        said = [
            f"Megatron names rank {rank} as the slowest in {len(own)} of {len(reports)} reports, "
            f"at {median(each.ratio for each in own):.2f} times the time of the fastest"
        ]
        if is_throttled := sum(each.is_throttled for each in own) * 2 > len(own):
            said.append(f"the GPU of rank {rank} also has the lowest clock")
        if is_throttled or sum(each.ratio >= SLOW and self._share_a_stage(each) for each in own) >= _FEWEST_REPORTS:
            return RankComparison([Straggler(Worker(rank), tuple(said))], has_evidence=True)
        said.append("the log does not show that the two are in one pipeline stage, and stages differ in their work")
        return RankComparison((), [Straggler(Worker(rank), tuple(said))], has_evidence=True)

    def _share_a_stage(self, report: _Report) -> bool:
        """Megatron gives each stage a block of consecutive ranks."""
        if not (self._stages and self._world):
            return self._stages == 1
        return report.slowest * self._stages // self._world == report.fastest * self._stages // self._world


def _places(block: str, word: str, start: int = 0) -> Iterator[int]:
    while (at := block.find(word, start)) >= 0:
        yield at
        start = at + len(word)


def _arguments(block: str, name: str) -> Iterator[tuple[int, int]]:
    return ((at, int(found[1])) for at in _places(block, name) if (found := _ARGUMENT.match(block, at + len(name))))
