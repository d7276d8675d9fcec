"""Turns the rows of a rack sheet into nodes, or lists everything that is wrong with them."""

import re
from collections.abc import Callable, Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from provisioning.model.errors import RackctlError
from provisioning.model.node import Endpoint, Node
from provisioning.model.secret import Secret
from provisioning.site.sheet_table import Row, read_rows


def read_sheet(path: Path) -> tuple[Node, ...]:
    nodes: dict[int, Node] = {}
    problems: list[str] = []
    for row in read_rows(path):
        values, faults = _read_row(row)
        problems += faults
        if "name" in values and "bmc" in values:
            nodes[row.line] = Node(**values)
    problems += _duplicates(nodes)
    if problems:
        raise RackctlError.listing(f"Mend {path}", problems)
    if not nodes:
        raise RackctlError(f"{path} lists no nodes. Add a row for each below the header.")
    return tuple(nodes.values())


def _read_row(row: Row) -> tuple[dict[str, Any], list[str]]:
    if row.overflows:
        return {}, [f"line {row.line} has more cells than the header; quote a value that holds the separator"]
    values = {}
    problems = [f"line {row.line}, column {key}: it is empty" for key in ("name", "bmc") if key not in row.cells]
    for column, cell in row.cells.items():
        try:
            values[column] = _READERS.get(column, _one_line)(cell)
        except ValueError as error:
            shown = "the value" if "@" in cell else repr(cell[:80])
            problems.append(f"line {row.line}, column {column}: {shown} is refused, because {error}")
    return values, problems


def _name(cell: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?", cell):
        raise ValueError("a host name has up to 63 letters, digits and inner hyphens, and no domain")
    if re.fullmatch(r"\d+(-\d+){3}|\d+", cell):
        raise ValueError("it would be taken for an address; put a letter in it")
    return cell


def _bmc(cell: str) -> str:
    Endpoint.parse(cell)
    return cell


def _service_tag(cell: str) -> str:
    if re.fullmatch(r"\d+([.,]\d+)?E[+-]\d+|\d+[.,]\d+(E\d+)?", cell, re.IGNORECASE):
        raise ValueError("a spreadsheet turned it into a number; format the column as text and type it again")
    return _one_line(cell).upper()


def _unit(cell: str) -> int:
    found = re.fullmatch(r"U?\s*(\d{1,3})(?:[.,]0+)?", cell, re.IGNORECASE)
    if not found:
        raise ValueError("a unit is a whole number, the lowest that the server takes up")
    return int(found[1])


def _ip(cell: str) -> str:
    try:
        return str(ip_address(cell))
    except ValueError:
        raise ValueError("it is not an IP address (leave out any /prefix)") from None


def _one_line(cell: str) -> str:
    if re.search(r"[\r\n]", cell):
        raise ValueError("it has a line break")
    return cell


_READERS: dict[str, Callable[[str], object]] = {
    "name": _name,
    "bmc": _bmc,
    "service_tag": _service_tag,
    "unit": _unit,
    "ip": _ip,
    "password": Secret,
}


def _duplicates(nodes: dict[int, Node]) -> Iterator[str]:
    first_lines: dict[tuple[str, str], int] = {}
    for line, node in nodes.items():
        unique = {
            "name": node.name,
            "BMC": str(node.endpoint),
            "service tag": node.service_tag,
            "address": node.ip,
            "position": f"{node.rack} unit {node.unit}" if node.rack and node.unit is not None else None,
        }
        for label, value in unique.items():
            if value and (first := first_lines.setdefault((label, value.lower()), line)) != line:
                yield f"line {line}: the {label} {value} is already on line {first}"
