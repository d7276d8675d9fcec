"""The lines of a log that give a speed: Megatron's, torchtitan's, DeepSpeed's, progress bars and the like."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from provisioning.drivers.training.series import Samples, Track
from provisioning.model.speed import Measure

_NUMBER = r"(?P<number>\d{1,3}(?:,\d{3}){1,4}(?![\d.])|\d{1,15}(?:\.\d{1,20})?(?:e[+-]?\d{1,2})?)"
_IS = r"""['"]?[:= ]{1,12}"""
_MEASURES = {
    Measure.STEP_SECONDS: (
        ("tim",),
        r"(?:elapsed time per iteration|(?:step|iter|iteration)[ _-]tim(?:e|ing)|time[ _/](?:per[ _])?(?:step|iter)"
        r"|(?<=, )time(?= [\d.]+ms))"
        rf"(?:[ _]?(?:in |\()?(?P<before>ms|s|sec|seconds)\b\)?)?{_IS}{_NUMBER} ?(?P<after>ms\b)?",
    ),
    Measure.MFU: (("mfu",), rf"(?<![a-z])mfu(?: ?\(%\))?{_IS}{_NUMBER}"),
    Measure.TFLOPS: (("tflop",), rf"tflop(?:s|/s)(?:/gpu|_per_gpu)?\)?{_IS}{_NUMBER}"),
    Measure.TOKENS_PER_SECOND: (
        ("tps", "wps", "tok"),
        rf"(?:\b[tw]ps|tok(?:ens)?(?:[ _]per[ _]|/)s(?:ec(?:ond)?)?(?:[ _]per[ _]gpu|/gpu)?){_IS}{_NUMBER}",
    ),
    # DeepSpeed's RunningAvgSamplesPerSec hides every change, and eval_samples_per_second is not the training's.
    Measure.SAMPLES_PER_SECOND: (
        ("samples",),
        rf"\b(?:(?:curr)?samplespersec|samples(?:[ _]per[ _]|/)sec(?:ond)?){_IS}{_NUMBER}",
    ),
}
_PATTERNS = [(measure, words, re.compile(pattern)) for measure, (words, pattern) in _MEASURES.items()]
_GLOBAL_STEP = re.compile(rf"global_step{_IS}(\d{{1,9}})\b")
_STEP = re.compile(rf"""(?<![\w/-])(?<!per )(?:steps?|iteration|iter){_IS}(\d{{1,9}})\b(?![.:]\d)""")
_BATCH = re.compile(r"global[ _]batch[ _]size: {0,12}(\d{1,9})")
_BAR = re.compile(
    r"\| *(\d{1,9})/(\d{1,12}) \[((?:\d{1,4}:){1,2}\d\d)<[\d:?]{1,12}, *(\d{1,9}(?:\.\d{1,9})?) ?(s/it|it/s)"
)
_OTHER_BAR = re.compile(r"load|map\b|fetch|tokeniz|generat|filter|convert|valid|eval|sanity|test")
_SPEAKER = re.compile(r" {0,6}(?:\d{1,6}: ?)?(?:[a-z][\w.-]{0,60}\d: )?(?:\[[a-z][\w.:-]{0,70}\]:)*")
_PAUSE = re.compile(
    r"sav(?:ing|ed)\b.{0,40}checkpoint|checkpoint.{0,80}\bsaved|eval_(?:loss|runtime)|evaluating|running evaluation"
    r"|validat(?:ion loss|ing|e step)|val[ _]loss|dumping profiler"
)
_START = re.compile(r"load(?:ing|ed) (?:the )?checkpoint (?:from|at)|resum(?:ing|ed) from|training starts at step")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_LONGEST, _BEFORE_A_WORD = 2000, 10
_SMOOTHING = 0.3
"""tqdm's weight of the newest step in the rate that it shows."""


@dataclass
class _Bar:
    track: Track = field(default_factory=Track)
    longest: int = 0
    last: tuple[int, int, float] = (-1, 0, 0)

    def add(self, step: int, elapsed: int, shown: float, speaker: str) -> None:
        """The shown rate would smear one slow step over ten. It is undone where the bar's clock agrees."""
        last_step, last_elapsed, last_shown = self.last
        if step == last_step:
            return
        own = (shown - (1 - _SMOOTHING) * last_shown) / _SMOOTHING
        has_jumped = step == last_step + 1 and abs(shown - last_shown) > 0.01 * shown
        is_borne_out = has_jumped and own > 0 and abs(own - (elapsed - last_elapsed)) <= 1 + 0.02 * shown
        self.track.add(step, own if is_borne_out else shown, speaker)
        self.last, self.longest = (step, elapsed, shown), max(self.longest, elapsed)


class SpeedLines:
    """Of one log."""

    def __init__(self) -> None:
        self._tracks: dict[Measure, Track] = defaultdict(Track)
        self._bars: dict[str, _Bar] = defaultdict(_Bar)
        self._batches: set[int] = set()
        self._main_bar: _Bar | None = None
        self._is_in_percent = False

    def read(self, block: str) -> None:
        for whole in _ESCAPES.sub("", block).lower().splitlines():
            line = whole[:_LONGEST]
            if "it/s" in line or "s/it" in line:
                self._read_bars(line)
            if ("step" in line or "iter" in line) and self._read_measures(line):
                continue
            if any(word in line for word in ("checkpoint", "val", "profiler", "resum", "starts at")):
                self._read_news(line)

    def _read_measures(self, line: str) -> bool:
        if not (step := _GLOBAL_STEP.search(line) or _near(("step", "iter"), _STEP, line)) or "validate step" in line:
            return False
        values = {}
        for measure, words, pattern in _PATTERNS:
            if found := _near(words, pattern, line):
                self._is_in_percent |= measure is Measure.MFU and "%" in line[found.start() : found.end() + 2]
                is_in_ms = "ms" in found.groups()
                values[measure] = float(found["number"].replace(",", "")) / (1000 if is_in_ms else 1)
        if (seconds := values.get(Measure.STEP_SECONDS)) and (batch := _BATCH.search(line)):
            self._batches.add(int(batch[1]))
            values[Measure.SAMPLES_PER_SECOND] = int(batch[1]) / seconds
        for measure, value in values.items():
            self._tracks[measure].add(int(step[1]), value, _speaker(line))
        return bool(values)

    def _read_bars(self, line: str) -> None:
        start = 0
        for found in _BAR.finditer(line):
            label, start = line[start : found.start()], found.end()
            step, total, clock, rate, unit = found.groups()
            if _OTHER_BAR.search(label) or not float(rate):
                continue
            elapsed = sum(int(each) * 60**power for power, each in enumerate(reversed(clock.split(":"))))
            bar = self._bars[total]
            bar.add(int(step), elapsed, float(rate) if unit == "s/it" else 1 / float(rate), _speaker(line))
            # An evaluation's bar has no label either. The training's is the one that runs longest.
            if self._main_bar is None or bar.longest > self._main_bar.longest:
                self._main_bar = bar
            elif bar is not self._main_bar:
                self._main_bar.track.note_a_pause()

    def _read_news(self, line: str) -> None:
        tracks = [*self._tracks.values(), *([self._main_bar.track] if self._main_bar else [])]
        if _START.search(line):
            for each in tracks:
                each.note_a_start()
        elif _PAUSE.search(line):
            for each in tracks:
                each.note_a_pause()

    def add_to(self, samples: Samples) -> None:
        samples.add(self._tracks, self._main_bar.track if self._main_bar else None, is_in_percent=self._is_in_percent)
        samples.has_batch_changed |= len(self._batches) > 1


def _near(words: Sequence[str], pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """A plain search first, since trying a pattern at each character is slow."""
    places = [at for word in words if (at := line.find(word)) >= 0]
    return pattern.search(line, max(min(places) - _BEFORE_A_WORD, 0)) if places else None


def _speaker(line: str) -> str:
    found = _SPEAKER.match(line)
    return found[0] if found else ""
