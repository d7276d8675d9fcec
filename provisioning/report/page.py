"""The site as one HTML page, with no script and nothing to fetch."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from itertools import pairwise
from typing import Any

import jinja2

from provisioning.model.findings import first_blocking_cause
from provisioning.model.names import fold, natural_order
from provisioning.model.status import STEP_NAMES, State
from provisioning.model.watch import Party
from provisioning.report import jobs
from provisioning.report.terminal import duration, grouped, harmless
from provisioning.report.triage import WHO
from provisioning.rules.overview import mean_time_between_failures
from provisioning.rules.tickets.wording import earlier_repair
from provisioning.workflows.fleet.overview import AVAILABILITY_DAYS, DAY, REPAIR_DAYS, NodeOverview, Overview

_SHORTEST_RACK = 42
_TALLEST_SERVER = 6
_TICKS = 4


def _moment(at: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at)) if at else "never"


def _racks(nodes: Sequence[NodeOverview]) -> list[dict[str, Any]]:
    """A sheet gives no heights, so a server is as tall as the closest two in any rack allow."""
    members = defaultdict(list)
    for each in nodes:
        members[(each.node.rack or "").lower()].append(each)
    units = [
        sorted(each.node.unit for each in rack if each.node.unit is not None) for key, rack in members.items() if key
    ]
    height = min([_TALLEST_SERVER, *(upper - lower for of in units for lower, upper in pairwise(of))])
    top, racks = max([_SHORTEST_RACK, *(unit + height - 1 for of in units for unit in of)]), []
    for key in sorted(members, key=lambda each: (not each, natural_order(each))):
        placed = [(each, each.node.unit) for each in members[key] if key and each.node.unit is not None]
        loose = [each for each in members[key] if not key or each.node.unit is None]
        servers = [(each, 100 * max(unit - 1, 0) / top, 100 * height / top) for each, unit in placed]
        racks.append({"name": members[key][0].node.rack or "no rack", "servers": servers, "loose": loose})
    return racks


def _timeline(nodes: Sequence[NodeOverview]) -> dict[str, Any] | None:
    begun = sorted((each for each in nodes if each.bring_up), key=lambda each: each.bring_up[-1].end)
    if not begun:
        return None
    start = min(each.bring_up[0].start for each in begun)
    length = max(begun[-1].bring_up[-1].end - start, 1)
    scale = 1000 / length
    rows = [
        (each, [(one.step, (one.start - start) * scale, (one.end - one.start) * scale) for one in each.bring_up])
        for each in begun
    ]
    return {"start": start, "rows": rows, "ticks": [duration(length * each / _TICKS) for each in range(_TICKS + 1)]}


def _drift(nodes: Sequence[NodeOverview]) -> dict[str, Any]:
    seen = [(each.node.name, each.versions) for each in nodes if each.versions]
    versions = grouped((name, (each.model, each.bios_version, each.bmc_version)) for name, each in seen)
    differences = grouped((name, line) for name, each in seen for found in each.drift for line in found.evidence)
    return {
        "versions": sorted(versions.items(), key=lambda each: -len(each[1])),
        "differences": sorted(differences.items(), key=lambda each: -len(each[1])),
        "oldest": min((each.at for _, each in seen), default=None),
        "unseen": [each.node.name for each in nodes if each.versions is None],
    }


def _morning(overview: Overview) -> dict[str, Any]:
    """The same event on several nodes in the same minute is one line."""
    events = [(name, (at // 60 * 60, text)) for at, name, text in overview.events]
    for ticket in {each.key: each for node in overview.nodes for each in node.tickets}.values():
        for at, what in ((ticket.opened_at, "opened"), (ticket.closed_at, "closed")):
            if at and overview.at - at < DAY:
                events += [(name, (at // 60 * 60, f"{what} the ticket {ticket.key}")) for name in ticket.nodes]
    waiting = grouped((each.node.name, (party, why)) for each, party, why in overview.waiting)
    heartbeat = overview.heartbeat
    return {
        "events": sorted(grouped(events).items(), key=lambda each: each[0][0]),
        "waiting": sorted(waiting.items(), key=lambda each: list(Party).index(each[0][0])),
        "spares": [each.node.name for each in overview.nodes if each.is_spare],
        "knows_spares": overview.knows_spares,
        "is_stalled": heartbeat is not None and overview.at - heartbeat.at > 3 * heartbeat.interval,
        "days": {"availability": AVAILABILITY_DAYS, "repair": REPAIR_DAYS},
    }


def page(overview: Overview) -> str:
    nodes = overview.nodes
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    jinja.filters |= {
        "fold": fold,
        "duration": duration,
        "moment": _moment,
        "repair": earlier_repair,
        "cause": first_blocking_cause,
        "causes": jobs.causes,
        "effective": jobs.effective,
    }
    pairs = {(each.node.name, found.cause): None for each in nodes for found in each.status.findings if found.blocks}
    states = Counter(each.status.state for each in nodes)
    template = jinja.from_string(files("provisioning.report").joinpath("page.html.j2").read_text(encoding="utf-8"))
    text = template.render(
        overview=overview,
        states=[(each, states[each]) for each in (State.READY, State.FAILED, State.HELD, State.RUNNING, State.PENDING)],
        steps=STEP_NAMES[:-1],
        morning=_morning(overview),
        racks=_racks(nodes),
        timeline=_timeline(nodes),
        causes=sorted(grouped(pairs).items(), key=lambda each: -len(each[1])),
        drift=_drift(nodes),
        who=WHO,
        offenders=[each for each in nodes if each.is_repeat_offender],
        between_failures=mean_time_between_failures(each.service for each in nodes),
        served=sum(each.service.seconds for each in nodes),
        failures=sum(each.service.failures for each in nodes),
    )
    return harmless(text)
