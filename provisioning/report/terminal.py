"""Plain text for people. Nodes that are alike share a line, and remote text cannot steer the terminal."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from provisioning.model.findings import Finding, Severity
from provisioning.model.names import fold

Key = TypeVar("Key", bound=Hashable)
_MOST_EVIDENCE = 6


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
