"""The plans and results of `site rename` and `site retire`, and what was done to each erased drive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from provisioning.model.erasure import DriveErasure
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.report import plans
from provisioning.report.terminal import Document, Output, grouped, per_node, table, values_of

if TYPE_CHECKING:
    from provisioning.workflows.records.rename import RenamePlan
    from provisioning.workflows.records.retire import Retired, RetirePlan

_MOST_PAIRS = 20


def _about(text: str, names: Iterable[str]) -> list[str]:
    return [f"{text}: {folded}"] if (folded := fold(names)) else []


def _left_to_the_user(reason: str | None) -> list[str]:
    return [f"You will have to change the sheet yourself, since {reason}."] if reason else []


def rename_plan(plan: RenamePlan) -> Output:
    pairs = [("Rename:", old, "to", new) for old, new in plan.due.items()]
    if len(pairs) > _MOST_PAIRS:
        pairs[_MOST_PAIRS - 1 : -1] = [("", "...", "", "...")]
    lines = [*table(pairs), *_about("Already renamed", plan.names.keys() - plan.due.keys())]
    lines += _about("Renamed in MAAS, whose DNS then drops the old name", plan.in_maas)
    lines += _left_to_the_user(plan.not_editable) or _about("Renamed in the sheet", plan.in_sheet)
    lines += _about("Renamed in host_vars", plan.host_vars)
    lines += ["History, tickets, evidence and pins go with each node. No server is changed."] if plan.due else []
    lines += _about("The host name and the scheduler's name stay, and rackctl asks about both names", plan.in_scheduler)
    return Output({"plan": dict(plan.names)}, [*lines, *(f"Caution: {each}" for each in plan.cautions)])


def renamed(plan: RenamePlan, stopped: Mapping[str, Finding]) -> Output:
    done = {old: new for old, new in plan.names.items() if old not in stopped}
    nodes = (
        (
            new if old in done else old,
            {"old": old, "new": new, "renamed": old in done},
            [] if old in done else [stopped[old]],
        )
        for old, new in plan.names.items()
    )
    return per_node(nodes, [f"Renamed {fold(done)} to {fold(done.values())}."] if done else [])


def forgetting_plan(names: Mapping[str, str]) -> Output:
    line = f"rackctl will no longer ask the scheduler about {fold(names)} before it disturbs {fold(names.values())}."
    return Output({"plan": dict(names)}, [line])


def forgotten(names: Mapping[str, str]) -> Output:
    nodes = ((new, {"old": old, "new": new, "renamed": True}, ()) for old, new in names.items())
    return per_node(nodes, [f"{fold(names.values())} is no longer known as {fold(names)}."])


def retire_plan(plan: RetirePlan) -> Output:
    order, names = plan.order, [node.name for node in plan.nodes]
    actions = dict.fromkeys(names, "retire") | dict.fromkeys(plan.done, "already retired")
    actions |= {name: each.obstacle.value for name, each in plan.refusals.items()}
    lines = []
    if touched := fold(set(names) - set(plan.untouched)):
        stop = "" if order.is_gone else " shut down,"
        lines.append(f"Will be drained,{stop} and deleted from MAAS: {touched}")
        lost = "LOST: all that is on EVERY drive, the boot card's too. Nothing can bring it back."
        lines.append(
            lost if order.erases else "Kept: the system and the data, on all drives. --erase would erase them."
        )
    lines += _about("The server and MAAS are not touched", plan.untouched)
    lines += [f"Waits for {jobs}: {fold(of)}" for jobs, of in grouped(plan.running.items()).items()]
    lines += ["Its tickets are closed, its row leaves the sheet, and its history is put aside."] if names else []
    lines += _left_to_the_user(plan.not_editable) + _about("Moved from host_vars to .rackctl/removed", plan.host_vars)
    return plans.actions(actions, *lines, *(f"Caution: {each}" for each in plan.cautions))


def _drives_json(drives: Iterable[DriveErasure]) -> list[Document]:
    return [values_of(each, "slot serial model state method detail") for each in drives]


def _drive_lines(drives: Mapping[str, Sequence[DriveErasure]]) -> list[str]:
    rows = [
        (name, each.serial, each.slot, each.state, each.method or None, each.detail)
        for name, of in drives.items()
        for each in of
    ]
    return ["", *table([("NODE", "SERIAL", "DRIVE", "RESULT", "HOW", "DETAIL"), *rows])] if rows else []


def retired(results: Sequence[Retired]) -> Output:
    lines = _about("Retired", (each.name for each in results if each.is_retired))
    lines += _about("Not retired", (each.name for each in results if not each.is_retired))
    lines += [f"The record of {each.name} is in {each.record}" for each in results if each.record]
    lines += _drive_lines({each.name: each.drives for each in results})

    def values(one: Retired) -> Document:
        return {"retired": one.is_retired, "drives": _drives_json(one.drives), "record": one.record and str(one.record)}

    return per_node(((each.name, values(each), each.findings) for each in results), lines)


def cancelled(names: Sequence[str]) -> Output:
    nodes = ((name, {"retired": False, "drives": [], "record": None}, ()) for name in names)
    return per_node(nodes, [f"{fold(names)} stays. Run `rackctl up {fold(names)}` to put it back in service."])


def with_wiped_drives(statuses: Output, drives: Mapping[str, Sequence[DriveErasure]]) -> Output:
    nodes = [each | {"drives": _drives_json(drives[each["name"]])} for each in statuses.document["nodes"]]
    return Output(statuses.document | {"nodes": nodes}, [*statuses.lines, *_drive_lines(drives)], statuses.has_problems)
