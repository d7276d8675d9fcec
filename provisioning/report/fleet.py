"""The output of the commands that show nodes: their sheet, hardware, status and readiness."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from provisioning.model.findings import first_blocking_cause
from provisioning.model.hardware import Hardware, Link, NicKind
from provisioning.model.names import fold
from provisioning.model.status import NodeStatus, State
from provisioning.report.terminal import Document, Output, grouped, per_node, table, values_of

if TYPE_CHECKING:
    from provisioning.model.node import Node
    from provisioning.workflows.bringup.configure import Configured
    from provisioning.workflows.fleet.audit import NodeAudit
    from provisioning.workflows.fleet.doctor import Check
    from provisioning.workflows.fleet.learn import Learnt


def sheet(nodes: Sequence[Node]) -> Output:
    keys = "name bmc service_tag rack unit profile ip switch switch_port"
    listed = [values_of(each, keys) | ({"network": dict(each.network)} if each.network else {}) for each in nodes]
    rows = [(each.name, each.bmc, each.service_tag, each.rack, each.unit, each.profile, each.ip) for each in nodes]
    return Output({"nodes": listed}, table([("NAME", "BMC", "SERVICE TAG", "RACK", "UNIT", "PROFILE", "IP"), *rows]))


def audits(results: Sequence[NodeAudit]) -> Output:
    groups = grouped((each.node.name, _hardware_row(each.hardware)) for each in results)
    header = ("NODES", "MODEL", "BIOS", "BMC", "POWER", "GPUS", "GIB", "DRIVES", "PSUS", "ETH UP", "IB UP")
    lines = table([header, *((fold(names), *row) for row, names in groups.items())])
    if len(results) == 1 and (nics := results[0].hardware.nics):
        ports = [(nic.id, nic.kind, nic.mac, nic.link, nic.switch, nic.switch_port) for nic in nics]
        lines += ["", *table([("PORT", "KIND", "MAC", "LINK", "SWITCH", "SWITCH PORT"), *ports])]
    lines += [] if any(each.findings for each in results) else ["", "No findings."]
    return per_node(((each.node.name, _hardware_json(each.hardware), each.findings) for each in results), lines)


def _hardware_json(hardware: Hardware) -> Document:
    values = values_of(hardware, "service_tag manufacturer model bios_version bmc_version power health memory_gib")
    for kind, parts in values_of(hardware, "nics gpus dimms drives psus firmware faults").items():
        values[kind] = None if parts is None else [vars(part) for part in parts]
    return values | {"bios": hardware.bios}


def _hardware_row(hardware: Hardware) -> tuple[object, ...]:
    def count(parts: Sized | None) -> int | None:
        return None if parts is None else len(parts)

    def up(kind: NicKind) -> str | None:
        ports = hardware.ports(kind)
        return None if ports is None else f"{sum(port.link is Link.UP for port in ports)}/{len(ports)}"

    versions = (hardware.model, hardware.bios_version, hardware.bmc_version, hardware.power)
    memory = hardware.memory_gib and f"{hardware.memory_gib:g}"
    return *versions, count(hardware.gpus), memory, count(hardware.drives), count(hardware.psus), *map(up, NicKind)


def status_rows(found: Sequence[NodeStatus]) -> list[str]:
    in_order = sorted(found, key=lambda each: list(State).index(each.state))
    groups = grouped((each.name, (each.state, each.step, _what_now(each))) for each in in_order)
    rows = [(len(names), state, step, fold(names), what) for (state, step, what), names in groups.items()]
    return table([("COUNT", "STATE", "STEP", "NODES", ""), *rows])


def _what_now(status: NodeStatus) -> str:
    # Job ids differ from node to node, and would keep the lines from folding.
    detail = status.detail.partition(" JID_")[0]
    return detail if status.state is State.RUNNING else first_blocking_cause(status.findings) or detail


def statuses(found: Sequence[NodeStatus]) -> Output:
    counts = Counter(each.state for each in found)
    total = ", ".join(f"{counts[state]} {state}" for state in State if counts[state]) or "No node matches"
    latest = max((each.updated or 0 for each in found), default=0)
    age = f" Last change: {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(latest))}." if latest else ""
    nodes = ((each.name, values_of(each, "step state detail"), each.findings) for each in found)
    return per_node(nodes, status_rows(found), ["", f"{total}.{age}"])


def configured(results: Sequence[Configured], *, check: bool) -> Output:
    changes = grouped((each.status.name, task) for each in results for task in dict.fromkeys(each.changed_tasks))
    verb = "would change" if check else "changed"
    rows = table([(verb, fold(names), task) for task, names in changes.items()]) or [f"No task {verb} anything."]
    output = statuses([each.status for each in results])
    for node, each in zip(output.document["nodes"], results, strict=True):
        node["changed"] = list(each.changed_tasks)
    return replace(output, lines=[*rows, "", *output.lines])


def doctor(checks: Sequence[Check]) -> Output:
    lines = []
    for each in checks:
        lines.append(f"{'FAILED' if each.problems else 'ok':<7}{each.name}")
        lines += [f"         {line}" for text in (*each.problems, *each.cautions) for line in text.splitlines()]
    failed = ", ".join(each.name for each in checks if each.problems)
    verdict = f"Fix these, then run `rackctl doctor` again: {failed}." if failed else "`rackctl up` has what it needs."
    listed = [vars(each) | {"ok": not each.problems} for each in checks]
    return Output({"checks": listed}, [*lines, "", verdict], bool(failed))


def learnt_profile(learnt: Learnt, out: Path | None) -> Output:
    """The lines say how the profile came about. They do not hold its text."""
    lines = [*([f"Wrote {out}."] if out else []), f"Learnt from {fold(learnt.learnt_from)}.", *learnt.cautions]
    lines += [] if any(learnt.findings.values()) else ["No node differs."]
    nodes = ((name, Document(), found) for name, found in learnt.findings.items())
    return per_node(nodes, lines, **values_of(learnt, "profile learnt_from cautions"))
