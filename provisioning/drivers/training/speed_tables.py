"""CSV files of a job's speed: a row for each step, or for each step and rank."""

import csv
import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

from provisioning.drivers.training.series import is_usable
from provisioning.model.speed import Measure

_HEADING_WITHIN, _LONGEST_HEADING = 10, 2**16
_KEYS = {
    "step": r"(?:(?:trainer|train|global) )*(?:steps?|iter|iteration)(?: (?:id|no|number))?",
    "rank": r"(?:global |world )?rank(?: id)?",
    "stage": r"(?:pp |pipeline )?stage(?: id)?|(?:pp|pipeline(?: parallel)?)(?: rank)?",
    "host": r"host(?: ?name)?|node(?: name)?",
}
_UNIT = r"(?:s|secs?|seconds|ms|milliseconds)"
# A rank's own work tells more than its step time, which includes its waiting.
_MEASURES = (
    (Measure.STEP_SECONDS, rf"(?:.* )?compute(?: time)?(?: {_UNIT})?"),
    (Measure.STEP_SECONDS, rf"(?:.* )?(?:(?:step|iter|iteration) ?(?:tim(?:e|ing)|duration|{_UNIT})|"
        rf"(?:time|{_UNIT})(?: per)? (?:step|it|iter|iteration)|end to end)(?: in)?(?: {_UNIT})?"),
    (Measure.STEP_SECONDS, rf"{_UNIT}|(?:duration|time|elapsed)(?: {_UNIT})?"),
    (Measure.MFU, r"(?:.* )?mfu(?: percent| pct)?"),
    (Measure.TFLOPS, r"(?:.* )?tflop ?s(?: per)?(?: gpu)?"),
    (Measure.TOKENS_PER_SECOND, r"(?:.* )?(?:tps|wps|tokens(?: per)? s(?:ec(?:ond)?)?(?: per)?(?: gpu)?)"),
    (Measure.SAMPLES_PER_SECOND, r"(?!.*eval)(?:.* )?samples(?: per)? s(?:ec(?:ond)?)?"),
)  # fmt: skip
_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,100}")
_NO_VALUE = ("", "nan", "na", "n/a", "null", "none", "-")


@dataclass(frozen=True, slots=True)
class Row:
    step: int
    measure: Measure
    value: float
    rank: int | None
    stage: str | None
    host: str | None


@dataclass(frozen=True)
class _Column:
    at: int
    measure: Measure
    scale: float = 1
    rank: int | None = None


class Table:
    def __init__(self, heading: Sequence[str], separator: str, line: int, name: str) -> None:
        names = [_words(each) for each in heading]
        self._heading, self._separator, self._line, self._name = list(heading), separator, line, name
        self._keys = {key: at for key, of in _KEYS.items() if (at := _index(names, of)) is not None}
        # TensorBoard calls the column Value, and the file after the metric.
        names = [_words(name.rpartition(".")[0]) if each == "value" else each for each in names]
        columns: dict[Measure, _Column] = {}
        for measure, pattern in _MEASURES:
            if (at := _index(names, pattern)) is not None:
                is_in_ms = measure is Measure.STEP_SECONDS and re.search(r"\b(?:ms|milliseconds)\b", names[at])
                columns.setdefault(measure, _Column(at, measure, 0.001 if is_in_ms else 1))
        ranks = ((at, re.fullmatch(r"rank ?(\d{1,7})", each)) for at, each in enumerate(names))
        of_ranks = [_Column(at, Measure.STEP_SECONDS, rank=int(found[1])) for at, found in ranks if found]
        self._columns = of_ranks or list(columns.values())
        is_plain = len(names) == 1 or any(each.measure is not Measure.STEP_SECONDS for each in self._columns)
        self.is_of_speed = bool(self._columns) and ("step" in self._keys or is_plain)
        self.is_in_percent = any("%" in each for each in heading)
        self._lines, self._bad, self._first_bad = 0, 0, ""

    def rows(self, block: str) -> Iterator[Row]:
        """Each block goes on where the last one ended."""
        for line in block.splitlines():
            self._lines += 1
            try:
                cells = _cells(line, self._separator) if self._lines > self._line else []
                if any(cells) and cells != self._heading and cells[0][:1] != "#":
                    yield from self._rows_in(cells, self._lines - self._line)
            except (ValueError, IndexError, csv.Error):
                self._bad, self._first_bad = self._bad + 1, self._first_bad or f"line {self._lines} is '{line[:60]}'"

    def troubles(self) -> list[str]:
        rows = f"{self._bad} row{'s' * (self._bad > 1)}"
        return [f"{self._name}: left out {rows} without a step and a number; {self._first_bad}"] if self._bad else []

    def _rows_in(self, cells: Sequence[str], position: int) -> Iterator[Row]:
        if any(cells[len(self._heading) :]):
            raise ValueError(cells)
        key = {name: cells[at] for name, at in self._keys.items()}
        step = _whole(key["step"]) if "step" in key else position
        rank = _whole(key["rank"]) if "rank" in key else None
        # It ends up in commands to paste.
        host = key["host"] if _HOST.fullmatch(key.get("host", "")) else None
        for column in self._columns:
            if (cell := cells[column.at]).lower() in _NO_VALUE:
                continue
            if is_usable(value := self._number(cell, column) * column.scale):
                whose = rank if column.rank is None else column.rank
                yield Row(step, column.measure, value, whose, key.get("stage") or None, host)

    def _number(self, cell: str, column: _Column) -> float:
        self.is_in_percent |= "%" in cell
        text = re.sub(r"[\s%']", "", cell)
        if "," not in text:
            return float(text)
        is_large = column.measure is Measure.TOKENS_PER_SECOND or column.scale != 1
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text)
        if is_grouped and ("." in text or (is_large and self._separator != ";")):
            return float(text.replace(",", ""))
        return float(text.replace(".", "").replace(",", "."))


def table_in(start: str, name: str) -> Table | None:
    """If a text begins like one. A title may stand above the heading."""
    for number, line in enumerate(start[:_LONGEST_HEADING].splitlines()[:_HEADING_WITHIN], 1):
        separator = max(",;\t", key=line.count)
        try:
            table = Table(_cells(line, separator), separator, number, name)
        except csv.Error:
            continue
        is_named = name.lower().endswith((".csv", ".tsv"))
        if table.is_of_speed and (is_named or (separator in line and any(copy(table).rows(start)))):
            return table
    return None


def _cells(line: str, separator: str) -> list[str]:
    """A line at a time, so that a stray quote spoils only its own row."""
    return [each.strip() for each in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[a-z\d]+", heading[-100:].lower()))


def _index(names: Sequence[str], pattern: str) -> int | None:
    return next((at for at, each in enumerate(names) if re.fullmatch(pattern, each)), None)


def _whole(cell: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9}|\d{1,3}(?:[,. \xa0\u202f']\d{3}){1,2})(?:[.,]00?)?", cell)):
        raise ValueError(cell)
    return int(re.sub(r"\D", "", found[1]))
