"""Turns the rows of a rack sheet into nodes, or lists everything that is wrong with them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from provisioning.model.errors import RackctlError
from provisioning.model.names import has_range, spelled_out
from provisioning.model.node import Endpoint, Node
from provisioning.site.rack_columns import COLUMNS, RACK_SHEET, kind_of, read_cell, with_columns
from provisioning.site.sheet_columns import NO_VALUE, Search
from provisioning.site.sheet_grid import too_many_rows
from provisioning.site.sheet_table import Row, Warn, quietly, read_rows
from provisioning.site.stray_rows import stray_servers

_IN_RANGES = ("name", "bmc", "ip", "unit", "switch_port")
_MOST_PROBLEMS = 1000
_is_dotted_address = re.compile(r"\d{1,4}(\.\d{1,4}){3}(:\d{1,5})?").fullmatch


def read_sheet(
    path: Path,
    columns: Mapping[str, str] | None = None,
    *,
    needs_bmc: bool = True,
    default_profile: str | None = None,
    further: Collection[str] = (),
    warn: Warn = quietly,
) -> tuple[Node, ...]:
    """Without `needs_bmc`, a node's BMC may be an empty text, and its service tag is needed in its place.

    `further` are the columns that the profiles' networks add.
    """
    required = ("name", "bmc" if needs_bmc else "service_tag")
    problems: list[str] = []
    read: list[tuple[Row, dict[str, Any]]] = []
    rows = read_rows(path, Search(with_columns(further), columns or {}, required), stray_servers, warn)
    for row in _with_their_racks(rows, problems):
        read += [(each, _values(each, required, problems)) for each in _spelled_out(row, problems)]
        if len(read) > RACK_SHEET.most_rows:
            raise too_many_rows(path, RACK_SHEET.most_rows)
    problems = list(dict.fromkeys((*problems, *_duplicates(read))))
    if problems:
        more = [f"and {len(problems) - _MOST_PROBLEMS} more"] if len(problems) > _MOST_PROBLEMS else []
        raise RackctlError.listing(f"Fix these problems in {path}", [*problems[:_MOST_PROBLEMS], *more])
    if not read:
        raise RackctlError(f"{path} lists no nodes. Add a row for each below the header.")
    return tuple(_node({"bmc": "", "profile": default_profile, **values}, further) for _, values in read)


def _node(values: dict[str, Any], further: Collection[str]) -> Node:
    network = tuple((column, cell) for column in further if (cell := values.pop(column, None)))
    return Node(**values, network=network)


def _with_their_racks(rows: Sequence[Row], problems: list[str]) -> Iterator[Row]:
    """Merged cells come out of a spreadsheet as one name with blanks below. So does a row that heads a rack."""
    is_merged = max(Counter(row.cells["rack"] for row in rows if "rack" in row.cells).values(), default=0) == 1
    above = None
    for row in rows:
        above = row.cells.get("rack", above)
        if set(row.cells) == {"rack"}:
            continue
        if above and "rack" not in row.cells and "rack" in row.headings:
            if is_merged and "unit" in row.cells:
                row = replace(row, cells=row.cells | {"rack": above})
            elif "unit" in row.cells or (is_merged and "unit" not in row.headings):
                meant = "the rack above" if row.may_hold_a_password else repr(above[:40])
                problems.append(f"{row.at('rack')}: it is empty, and may mean {meant}; fill it in, or write - for none")
        kept = {key: cell for key, cell in row.cells.items() if key == "password" or cell.lower() not in NO_VALUE}
        yield row if kept == row.cells else replace(row, cells=kept)


def _spelled_out(row: Row, problems: list[str]) -> list[Row]:
    """A row whose name is a range stands for several, paired in the order in which they are written."""
    if row.problem:
        problems.append(row.problem)
        return []
    if "[" not in "".join(row.cells.values()):
        return [row]
    lists = {}
    for column in (each for each, cell in row.cells.items() if kind_of(each) in _IN_RANGES and has_range(cell[:255])):
        try:
            lists[column] = spelled_out(row.cells[column], RACK_SHEET.most_rows)
        except ValueError as error:
            problems.append(f"{row.at(column)}: the range is refused, because {error}")
            return []
    count = len(lists.get("name", [None]))
    lengths = {
        column: len(lists.get(column, [None]))
        for column in row.cells
        if column in lists or kind_of(column) in ("bmc", "ip", "service_tag")
    }
    if odd := {column: length for column, length in lengths.items() if length != count}:
        problems += [
            f"{row.at(key)}: it has {length} values for {count} names; give one for each" for key, length in odd.items()
        ]
        return []
    return [replace(row, cells=row.cells | {key: each[at] for key, each in lists.items()}) for at in range(count)]


def _values(row: Row, required: Sequence[str], problems: list[str]) -> dict[str, Any]:
    values = {}
    problems += [f"{row.at(column)}: it is empty" for column in required if column not in row.cells]
    for column, cell in row.cells.items():
        try:
            values[column] = read_cell(kind_of(column), cell, row.kinds.get(column))
        except ValueError as error:
            # A cell that does not fit its column may be a password from another.
            shown = repr(cell) if column != "password" and _is_dotted_address(cell) else "the value"
            problems.append(f"{row.at(column)}: {shown} is refused, because {error}")
    return values


def _duplicates(read: Sequence[tuple[Row, Mapping[str, Any]]]) -> Iterator[str]:
    first: dict[tuple[str, str], tuple[Row, str]] = {}
    for row, values in read:
        bmc = Endpoint.parse(values["bmc"]) if "bmc" in values else None
        position = f"{values['rack']} unit {values['unit']}" if {"rack", "unit"} <= set(values) else None
        unique = (
            ("name", "name", values.get("name")),
            ("bmc", "BMC", bmc and str(bmc)),
            ("service_tag", "service tag", values.get("service_tag")),
            ("ip", "address", values.get("ip")),
            ("unit", "position", position),
            *(
                (each, "address", cell)
                for each, cell in values.items()
                if each not in COLUMNS and kind_of(each) == "ip"
            ),
        )
        for column, label, value in unique:
            earlier, its_column = first.setdefault((label, value.lower()), (row, column)) if value else (row, column)
            if value and (earlier is not row or its_column != column):
                shown = "" if row.may_hold_a_password and not _is_dotted_address(value) else f" {value}"
                yield f"{row.at(column)}: the {label}{shown} is already on {earlier.place}"
