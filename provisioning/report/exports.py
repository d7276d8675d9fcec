"""The files of `report`: the page, an acceptance sheet and the metrics."""

import csv
import io
import os
import re
from pathlib import Path

from provisioning.model.permissions import undo_sharing_outside
from provisioning.model.status import State
from provisioning.report.metrics import metrics
from provisioning.report.page import page
from provisioning.report.terminal import harmless, iso_time
from provisioning.workflows.fleet.overview import NodeOverview, Overview

_VERDICTS = {State.READY: "accepted", State.FAILED: "failed"}
_COLUMNS = (
    *("service_tag", "name", "rack", "unit", "verdict", "state", "step", "causes", "parts"),
    *("model", "bios_version", "bmc_version", "first_ready", "open_tickets"),
)


def write_report(overview: Overview, folder: Path, metrics_file: Path | None = None) -> dict[str, str]:
    """Returns the path of each kind of file."""
    files = {
        "page": (folder / "report.html", page(overview)),
        "acceptance": (folder / "acceptance.csv", acceptance_sheet(overview)),
        "metrics": (metrics_file or folder / "rackctl.prom", metrics(overview)),
    }
    for path, text in files.values():
        # The collector must never see half a file.
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", errors="replace", newline="")
            undo_sharing_outside(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return {kind: str(path) for kind, (path, _) in files.items()}


def _as_text(value: object) -> str:
    """A spreadsheet would run a cell that starts like a formula, and turn a tag such as 12E4567 into a number."""
    text = harmless(" ".join(str("" if value is None else value).split()))
    return f"'{text}" if re.match(r"[=+\-@]|\d+E\d+$|0\d+$", text) else text


def _row(each: NodeOverview) -> tuple[object, ...]:
    node, status, seen, ready = each.node, each.status, each.versions, each.service.first_ready
    failures = [found for found in status.findings if found.blocks or found.is_silenced]
    # A silenced fault keeps a node in service, but the delivery must not be signed off with it.
    verdict = None if status.state is State.READY and failures else _VERDICTS.get(status.state)
    return (
        *(each.service_tag, node.name, node.rack, node.unit),
        *(verdict or "undecided", status.state, status.step),
        " ".join(dict.fromkeys(found.cause for found in failures)),
        " ".join(found.part for found in failures if found.part),
        *((seen.model, seen.bios_version, seen.bmc_version) if seen else (None,) * 3),
        ready and iso_time(ready),
        " ".join(ticket.filing.url or ticket.key for ticket in each.tickets if not ticket.is_closed),
    )


def acceptance_sheet(overview: Overview) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_COLUMNS, *([*map(_as_text, _row(each))] for each in overview.nodes)])
    return text.getvalue()
