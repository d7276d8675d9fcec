"""How fast a training job has run, and the verdict on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

from provisioning.model.findings import Findings
from provisioning.model.training import Straggler, Worker


class Measure(StrEnum):
    """In the order of preference, where a log has several."""

    MFU = auto()
    """In percent."""
    STEP_SECONDS = auto()
    TFLOPS = auto()
    TOKENS_PER_SECOND = auto()
    SAMPLES_PER_SECOND = auto()

    def speed(self, value: float) -> float:
        """More is faster. It also turns a speed back into a value."""
        return 1 / value if self is Measure.STEP_SECONDS else value

    def told(self, value: float) -> str:
        number = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        return number + _UNITS[self]


_UNITS = dict(zip(Measure, ("% MFU", " s a step", " TFLOP/s", " tokens/s", " samples/s"), strict=True))


@dataclass(frozen=True)
class Run:
    """One attempt's samples, one for each logged step, in their order."""

    steps: Sequence[int]
    values: Sequence[float]
    pauses: frozenset[int] = frozenset()
    """The steps after which the log tells of a checkpoint, an evaluation or a profile."""


@dataclass(frozen=True)
class Series:
    measure: Measure
    runs: Sequence[Run]


@dataclass(frozen=True)
class RankTime:
    worker: Worker
    stage: str | None
    seconds: float
    """Its median."""


@dataclass(frozen=True)
class RankComparison:
    stragglers: Sequence[Straggler] = ()
    suspects: Sequence[Straggler] = ()
    """Slow by little, or perhaps only because of their pipeline stage."""
    times: Sequence[RankTime] = ()
    has_evidence: bool = False
    notes: Sequence[str] = ()
    """What to say if nobody is slow."""


@dataclass(frozen=True)
class SpeedVerdict:
    findings: Findings
    ranks: RankComparison
    series: Series | None = None
    pattern: str | None = None
    reference: float | None = None
    """What stands for 100%, in the series' measure."""
    is_expected: bool = False
    """The user gave the reference. Otherwise it is the run's best stretch."""
    latest: float | None = None
    """The median of the last stretch."""

    def share(self, value: float) -> float:
        assert self.series
        assert self.reference
        return self.series.measure.speed(value) / self.series.measure.speed(self.reference)
