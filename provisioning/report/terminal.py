"""What every command's output is made of. Nodes that are alike share a line, and remote text is escaped."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from provisioning.model.findings import Finding, Severity, any_blocks
from provisioning.model.names import fold

Key = TypeVar("Key", bound=Hashable)
Document = dict[str, Any]
_MOST_EVIDENCE = 6


@dataclass(frozen=True)
class Output:
    document: Document
    """For --json. Keys may be added, never renamed."""
    lines: Sequence[str]
    has_problems: bool = False
    """The command exits with 1."""


def values_of(item: object, keys: str) -> Document:
    return {key: getattr(item, key) for key in keys.split()}


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}" if seconds >= 10 * size else f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def findings_json(findings: Iterable[Finding]) -> list[Document]:
    return [each.to_json() for each in findings]


def per_node(
    nodes: Iterable[tuple[str, Document, Sequence[Finding]]],
    above: Sequence[str],
    below: Sequence[str] = (),
    **more: Any,
) -> Output:
    """The usual output: each node's name, values and findings. The text has the findings between the given lines."""
    nodes = list(nodes)
    listed = [{"name": name, **values, "findings": findings_json(found)} for name, values, found in nodes]
    lines = [*above, *finding_lines({name: found for name, _, found in nodes}), *below]
    return Output({"nodes": listed, **more}, lines, any(any_blocks(found) for _, _, found in nodes))


def harmless(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


def grouped(pairs: Iterable[tuple[str, Key]]) -> dict[Key, list[str]]:
    groups: dict[Key, list[str]] = defaultdict(list)
    for name, key in pairs:
        groups[key].append(name)
    return groups


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["-" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows]
    # One very long cell must not push every other row's columns off the screen.
    widths = [min(max(map(len, column)), 44) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def finding_lines(findings: Mapping[str, Sequence[Finding]]) -> list[str]:
    """Worst first, with the nodes that share a cause and a part under one heading."""
    groups: dict[tuple[Severity, str, str | None], dict[str, Finding]] = defaultdict(dict)
    for name, found in findings.items():
        for each in found:
            groups[each.severity, each.cause, each.part][name] = each
    lines = []
    for (severity, cause, part), members in sorted(groups.items(), key=lambda group: list(Severity).index(group[0][0])):
        names = fold(members)
        evidence = grouped((name, line) for name, each in members.items() for line in each.evidence)
        shown = [
            line if len(of) == len(members) or of[0] in line else f"{fold(of)}: {line}" for line, of in evidence.items()
        ]
        if len(members) > 1 and len(shown) > _MOST_EVIDENCE:
            shown[_MOST_EVIDENCE:] = [f"and {len(shown) - _MOST_EVIDENCE} more lines; --json has them all"]
        lines += ["", f"{severity}: {cause}{f' at {part}' if part else ''}: {names}"]
        lines += [f"    {' '.join(line.split())}" for line in shown]
        lines.append(f"    Next: {next(iter(members.values())).advice.replace('NODE', names)}")
    return lines


def unattributed(found: Finding, whose: str = "") -> list[str]:
    heading = f"{found.severity}: {found.cause}{f' at {found.part}' if found.part else ''}{whose}"
    return ["", heading, *(f"    {line}" for line in found.evidence), f"    Next: {found.advice}"]
