"""The files of `report`: the page, an acceptance sheet, and metrics for the node exporter's textfile collector."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from provisioning.model.permissions import undo_sharing_outside
from provisioning.model.status import State
from provisioning.model.tickets import Route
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


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Mapping[str, object], float]]) -> list[str]:
    def quoted(value: object) -> str:
        return re.sub(r'["\\]', r"\\\g<0>", harmless(str(value or "")).replace("\n", " "))

    lines = [f"# HELP rackctl_{name} {meaning}", f"# TYPE rackctl_{name} gauge"]
    for labels, value in samples:
        pairs = ",".join(f'{key}="{quoted(each)}"' for key, each in labels.items())
        lines.append(f"rackctl_{name}{f'{{{pairs}}}' if pairs else ''} {value:.0f}")
    return lines


def metrics(overview: Overview) -> str:
    nodes = overview.nodes
    states, routes = Counter(each.status.state for each in nodes), Counter(each.route for each in overview.open_tickets)
    causes = Counter(cause for each in nodes for cause in {one.cause for one in each.status.findings if one.blocks})
    places = (({"node": each.node.name, "rack": each.node.rack, "state": each.status.state}, 1) for each in nodes)
    failing = (({"cause": cause}, count) for cause, count in causes.items())
    drifting = sum(bool(each.versions and each.versions.drift) for each in nodes)
    disabled = sum(each.stage.is_out for each in overview.cases)
    totals = {
        "repeat_offenders": ("Nodes that fail again and again.", sum(each.is_repeat_offender for each in nodes)),
        "drifting_nodes": ("Nodes whose firmware or BIOS values differ.", drifting),
        "fabric_faults": ("Cases of the fabric that have a fault.", sum(bool(each.faults) for each in overview.cases)),
        "fabric_ports_disabled": ("Fabric ports that rackctl has disabled.", disabled),
        "service_seconds": ("Time in service, summed over the nodes.", sum(each.service.seconds for each in nodes)),
        "service_failures": ("Failures of nodes in service.", sum(each.service.failures for each in nodes)),
        "report_timestamp_seconds": ("When this was written.", overview.at),
    }
    lines = [
        *_gauge("nodes", "Nodes in each state.", (({"state": each}, states[each]) for each in State)),
        *_gauge("node_state", "1 for the state that a node is in.", places),
        *_gauge("failing_nodes", "Nodes that have each cause.", failing),
        *_gauge("open_tickets", "Tickets that are not closed.", (({"route": each}, routes[each]) for each in Route)),
        *(line for name, (meaning, value) in totals.items() for line in _gauge(name, meaning, [({}, value)])),
    ]
    return "\n".join([*lines, ""])
