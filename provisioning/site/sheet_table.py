"""Finds the table in a CSV rack sheet: its separator, its header and what each column means."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from provisioning.model.errors import RackctlError
from provisioning.site.text_file import read_text

_SPELLINGS = {
    "name": ("name", "hostname", "node", "nodename"),
    "bmc": ("bmc", "bmcip", "bmcaddress", "idrac", "idracip", "idracaddress"),
    "service_tag": ("servicetag",),
    "rack": ("rack",),
    "unit": ("unit", "rackunit", "u"),
    "profile": ("profile",),
    "ip": ("ip", "ipaddress", "hostip"),
    "switch": ("switch",),
    "switch_port": ("switchport",),
    "password": ("password", "bmcpassword", "idracpassword"),
}
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 30
_INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    overflows: bool


def read_rows(path: Path) -> list[Row]:
    text = read_text(path)
    for separator in _SEPARATORS:
        try:
            records = _records(text, separator, strict=False)
            header = next((each for each in islice(records, _HEADER_WITHIN_ROWS) if _is_header(each[1])), None)
        except csv.Error:
            continue
        if header:
            return _rows_below(path, text, separator, *header)
    raise RackctlError(f"{path} has no header row with the columns 'name' and 'bmc'. Start it with: name,bmc")


def _records(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    for record in reader:
        cells = [cell.strip(_INVISIBLE) for cell in record]
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def _spelling(cell: str) -> str:
    return re.sub(r"[^a-z0-9]", "", cell.lower())


def _is_header(cells: list[str]) -> bool:
    return {"name", "bmc"} <= {_COLUMNS.get(_spelling(cell)) for cell in cells}


def _rows_below(path: Path, text: str, separator: str, header_line: int, header: list[str]) -> list[Row]:
    columns = _columns(path, header)
    try:
        records = [each for each in _records(text, separator, strict=False) if each[0] > header_line]
    except csv.Error as error:
        raise RackctlError(f"{path} is not valid CSV ({error}). Look for a quote that is never closed.") from None
    rows = []
    for line, cells in records:
        # A rack or a password may start with #, but a name or an address cannot.
        is_comment = cells[0].startswith("#") and (columns[0] in ("name", "bmc") or not any(cells[1:]))
        if cells == header or is_comment:
            continue
        if any(_swallows_rows(cell, separator, len(header)) for cell in cells):
            raise RackctlError(f"{path}, line {line}: a quote opens here and takes in the next rows. Close it.")
        named = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        rows.append(Row(line, named, overflows=any(cells[len(header) :])))
    return rows


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    return any(line.count(separator) >= width - 1 for line in cell.splitlines()[1:])


def _columns(path: Path, header: list[str]) -> list[str | None]:
    """Other columns are the user's own notes, unless one looks like a slip for a column that is missing."""
    columns = [_COLUMNS.get(_spelling(cell)) for cell in header]
    missing = {spelling: column for spelling, column in _COLUMNS.items() if column not in columns}
    problems = [f"two columns mean '{each}'; keep one" for each in _SPELLINGS if columns.count(each) > 1]
    for cell, column in zip(header, columns, strict=True):
        nearest = get_close_matches(_spelling(cell), missing, n=1, cutoff=0.85) if column is None else []
        if nearest:
            problems.append(f"column '{cell}' is not known. Did you mean '{missing[nearest[0]]}'?")
    if problems:
        raise RackctlError.listing(f"Mend the header of {path}", problems)
    return columns
