"""`dcgmi diag`, as the JSON of DCGM 3 or 4, or as its table."""

import re
from collections.abc import Iterator
from typing import Any

from provisioning.drivers.parsers.spelling import json_objects, quoted
from provisioning.model.readings.loads import Diagnostic, DiagnosticResult

_ROOTS = ("DCGM GPU Diagnostic", "DCGM Diagnostic")
TABLE_HEADING = r"\| Diagnostic +\| Result"
_RESULT = re.compile(r"(?:GPU ?(\d+): )?(Pass|Fail|Warn|Skip)\b(?: - GPUs?: ([\d, ]+))?")


def parse(text: str) -> Diagnostic:
    roots = [(each, each[key]) for each in json_objects(text) for key in _ROOTS if isinstance(each.get(key), dict)]
    if roots:
        complaints = [holder["runtime_error"] for pair in roots for holder in pair if holder.get("runtime_error")]
        complaints += ["a report is not whole"] * (sum(text.count(f'"{key}"') for key in _ROOTS) > len(roots))
        results = tuple(each for _, root in roots for each in _from_json(root))
        return Diagnostic(results, quoted(str(complaints[0])) if complaints else None)
    if heading := re.search(TABLE_HEADING, text):
        is_whole = re.search(r"^ *\+-+\+-+\+", text[heading.end() :], re.MULTILINE)
        return Diagnostic(tuple(_from_table(text)), None if is_whole else "the table is cut short")
    raise ValueError("it has no whole report")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _objects(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return [each for each in _listed(holder.get(key)) if isinstance(each, dict)]


def _from_json(root: dict[str, Any]) -> Iterator[DiagnosticResult]:
    for test in (each for category in _objects(root, "test_categories") for each in _objects(category, "tests")):
        results = _objects(test, "results")
        # DCGM 4 keeps an error that is about no one GPU in the summary.
        statuses = {each.get("status") for each in results if isinstance(each.get("status"), str)}
        results += [each for each in _objects(test, "test_summary") if str(each.get("status")) not in statuses]
        for result in results:
            gpu = next((str(result[key]) for key in ("entity_id", "gpu_id", "gpu_ids") if key in result), None)
            warnings = (
                each.get("warning") if isinstance(each, dict) else each for each in _listed(result.get("warnings"))
            )
            yield DiagnosticResult(
                quoted(str(test.get("name"))),
                gpu and quoted(f"{result.get('entity_group', 'GPU')} {gpu}"),
                quoted(str(result.get("status"))).lower(),
                tuple(quoted(str(each)) for each in warnings),
            )


def _from_table(text: str) -> list[DiagnosticResult]:
    """A message is wrapped over rows, at any letter, and follows the result that it is about."""
    rows: list[tuple[str, str | None, str, list[str]]] = []
    test, is_message = "", False
    for label, cell in re.findall(r"^ *\|([^|\n]*)\| ([^|\n]*)\|", text, re.MULTILINE):
        label = label.strip()
        if result := _RESULT.match(cell):
            test, gpu, is_message = label or test, result[1] or result[3], False
            if rows and not label and gpu and rows[-1][:3] == (test, None, result[2].lower()):
                rows.pop()
            rows.append((test, gpu and f"GPU {gpu.strip()}", result[2].lower(), []))
        elif rows and (is_message := label.startswith(("Warning", "Error")) or (is_message and not label)):
            about = next((row for row in reversed(rows[-16:]) if row[0] == test and row[2] != "pass"), rows[-1])
            about[3].append(("\n" if label else "") + cell.removesuffix(" "))
    return [
        DiagnosticResult(quoted(name), gpu, status, tuple(map(quoted, "".join(words).strip().splitlines())))
        for name, gpu, status, words in rows
    ]
