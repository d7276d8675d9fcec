"""A job's speed: the verdict, and its graph in the terminal or on a page."""

from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from statistics import median

import jinja2

from provisioning.model.errors import RackctlError
from provisioning.model.findings import any_blocks
from provisioning.model.speed import SpeedVerdict
from provisioning.report.terminal import Document, Output, findings_json, harmless, unattributed, values_of

_COLUMNS, _ROWS, _ON_A_PAGE, _MOST_BARS, _MOST_NAMED = 68, 8, 480, 64, 8
_BLOCKS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class _Column:
    step: int
    share: float
    """The median of its samples, against the reference."""
    lowest: float
    is_restart: bool


def _columns(of: SpeedVerdict, most: int) -> list[_Column]:
    """Attempts follow each other, so a step that was made twice is drawn twice."""
    runs = of.series.runs if of.series else ()
    samples = [
        (step, of.share(value), number > 0 and step == run.steps[0])
        for number, run in enumerate(runs)
        for step, value in zip(run.steps, run.values, strict=True)
    ]
    count = min(most, len(samples))
    parts = (samples[a:b] for a, b in pairwise(len(samples) * each // (count or 1) for each in range(count + 1)))
    return [
        _Column(part[0][0], median(shares := [each[1] for each in part]), min(shares), any(each[2] for each in part))
        for part in parts
    ]


def _axis(columns: list[_Column]) -> tuple[float, float]:
    """It starts above 0 where a drop of 5% would not show, and always spans at least 20%."""
    top, lowest = max(1, *(round(each.share, 1) for each in columns)), min(each.share for each in columns)
    return next((bottom for bottom in (0.8, 0.6) if top <= 1.2 and lowest > bottom + 0.02), 0), top


def _graph(of: SpeedVerdict) -> list[str]:
    if not (of.series and len(columns := _columns(of, _COLUMNS)) > 1):
        return []
    width, (bottom, top) = min(_COLUMNS // len(columns), 8), _axis(columns)
    heights = [max(round((each.share - bottom) / (top - bottom) * _ROWS * 8), 1) for each in columns]
    lines = [""]
    for row in reversed(range(_ROWS)):
        label = f"{bottom + (top - bottom) * (row + 1) / _ROWS:.0%}" if row % 2 else ""
        cells = "".join(_BLOCKS[min(max(each - row * 8, 0), 8)] * width for each in heights)
        lines.append(f"{label:>5} │{cells}".rstrip())
    marks = ["R" if each.is_restart else "v" if each.lowest < 0.85 * each.share else "─" for each in columns]
    first, last = f"step {columns[0].step}", str(of.series.runs[-1].steps[-1])
    lines.append(f"{bottom:>5.0%} └{''.join(each.ljust(width, '─') for each in marks)}")
    lines.append(f"{'':7}{first} {last.rjust(len(columns) * width - len(first) - 1)}")
    legend = [f"{mark} {meaning}" for mark, meaning in (("v", "a dip"), ("R", "a restart")) if mark in marks]
    return [*lines, *([f"{'':7}{'   '.join(legend)}"] if legend else [])]


def _summary(of: SpeedVerdict) -> dict[str, str]:
    lines = {}
    if (series := of.series) and of.reference and of.latest:
        count, attempts = sum(len(run.steps) for run in series.runs), len(series.runs)
        lines["Pattern"] = (of.pattern or "").removeprefix("speed.").replace("_", " ")
        lines["Samples"] = f"{count}, up to step {series.runs[-1].steps[-1]}" + f", in {attempts} attempts" * (
            attempts > 1
        )
        lines["100%"] = (
            f"{series.measure.told(of.reference)}, {'as expected' if of.is_expected else 'its best stretch'}"
        )
        lines["Latest"] = f"{series.measure.told(of.latest)}, or {of.share(of.latest):.0%}"
    slow = [str(each.worker) for each in of.ranks.stragglers]
    more = f", and {len(slow) - _MOST_NAMED} more" if len(slow) > _MOST_NAMED else ""
    nobody = "none" if of.ranks.has_evidence else "unknown: that needs each rank's own times over many steps"
    return lines | {"Straggler": ", ".join(slow[:_MOST_NAMED]) + more or nobody}


def _json(of: SpeedVerdict) -> Document:
    runs = of.series.runs if of.series else ()
    return {
        "pattern": of.pattern,
        "measure": of.series.measure if of.series else None,
        "reference": of.reference,
        "reference_is": None if of.reference is None else "expected" if of.is_expected else "best_stretch",
        "latest": of.latest,
        "share": of.share(of.latest) if of.latest else None,
        "attempts": [{"steps": list(run.steps), "values": list(run.values)} for run in runs],
        "ranks_compared": of.ranks.has_evidence,
        "culprits": [values_of(each.worker, "rank host") for each in of.ranks.stragglers],
        "suspects": [values_of(each.worker, "rank host") for each in of.ranks.suspects],
        "findings": findings_json(of.findings),
    }


def verdict(of: SpeedVerdict, page: Path | None = None) -> Output:
    lines = [f"{name + ':':11}{text}" for name, text in _summary(of).items()]
    lines += [*_graph(of), *(line for each in of.findings for line in unattributed(each))]
    lines += ["", f"Wrote {page}"] if page else []
    return Output(_json(of) | {"page": str(page) if page else None}, lines, any_blocks(of.findings))


def write_page(of: SpeedVerdict, title: str, path: Path) -> None:
    """One file, with no script and nothing to fetch."""
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    template = jinja.from_string(files("provisioning.report").joinpath("job_speed.html.j2").read_text(encoding="utf-8"))
    columns, slowest = _columns(of, _ON_A_PAGE), sorted(of.ranks.times, key=lambda each: -each.seconds)[:_MOST_BARS]
    text = template.render(
        title=title,
        summary=_summary(of),
        findings=of.findings,
        columns=columns,
        top=max([1.1, *(each.share for each in columns)]),
        ranks=sorted(slowest, key=lambda each: each.worker.rank or 0),
        count_of_ranks=len(of.ranks.times),
        slow={each.worker.rank for each in of.ranks.stragglers},
    )
    try:
        path.write_text(harmless(text), encoding="utf-8", errors="replace")
    except OSError as error:
        raise RackctlError(f"{path} cannot be written: {error.strerror}. Give --out another file.") from None
