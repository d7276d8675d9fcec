"""A node's fitness, its last check, its warnings and its state in the scheduler, as `status` and `why` show them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from provisioning.model.names import fold
from provisioning.report.terminal import Document, Output, duration, grouped, iso_time, table

if TYPE_CHECKING:
    from provisioning.model.verdicts import Condition


def condition_json(of: Condition) -> Document:
    seen = of.scheduler
    return {
        "fit": of.fit,
        "checked_at": of.checked_at and iso_time(of.checked_at),
        "warnings": list(of.warnings),
        "scheduler": seen and {"state": seen.state, "reason": seen.reason, "read_at": iso_time(seen.at)},
        "behind": None if of.behind is None else list(of.behind),
    }


def with_conditions(output: Output, conditions: Mapping[str, Condition], now: float) -> Output:
    """The table goes before the last line, which is the total."""
    for node in output.document["nodes"]:
        node |= condition_json(conditions[node["name"]])
    return replace(
        output, lines=[*output.lines[:-1], *_rows(conditions, now), *_behind(conditions), *output.lines[-1:]]
    )


def _rows(conditions: Mapping[str, Condition], now: float) -> list[str]:
    """A row shows the age of its oldest check. Nodes whose checks are of another order of age get their own."""

    def key(of: Condition) -> tuple[object, ...]:
        age = None if of.checked_at is None else sum(now - of.checked_at > each for each in (3600, 86400))
        return of.fit, of.scheduler and of.scheduler.state, ", ".join(of.warnings) or None, age

    if not any(each.checked_at or each.scheduler for each in conditions.values()):
        return []
    rows = []
    for (fit, state, warnings, _), names in grouped((name, key(each)) for name, each in conditions.items()).items():
        oldest = min(conditions[name].checked_at or 0 for name in names)
        checked = f"{duration(max(now - oldest, 0))} ago" if oldest else "never"
        rows.append((len(names), fit, checked, state, fold(names), warnings))
    return [*table([("COUNT", "FIT", "CHECKED", "SCHEDULER", "NODES", "WARNINGS"), *rows]), ""]


def _behind(conditions: Mapping[str, Condition]) -> list[str]:
    alike = grouped((name, ", ".join(each.behind)) for name, each in conditions.items() if each.behind)
    lines = [f"Behind on {roles}: {fold(names)}" for roles, names in alike.items()]
    return [*lines, "`rackctl software plan` shows what has changed.", ""] if lines else []
