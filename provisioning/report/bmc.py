"""The output of the `bmc` commands."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from provisioning.model.names import fold
from provisioning.report import plans
from provisioning.report.terminal import Document, Output, grouped, per_node, table, values_of

if TYPE_CHECKING:
    from provisioning.workflows.bmc.capture import Captured
    from provisioning.workflows.bmc.jobs import Queue
    from provisioning.workflows.bmc.locate import Search
    from provisioning.workflows.bmc.password import Rotation, RotationPlan
    from provisioning.workflows.bmc.power import PowerResult
    from provisioning.workflows.bmc.screenshot import Screenshot
    from provisioning.workflows.bmc.support import Collected


def located(search: Search) -> Output:
    rows = [(each.node.name, each.node.service_tag, each.bmc) for each in search.nodes]
    lines = table([("NAME", "SERVICE TAG", "BMC"), *rows])
    lines += [f"Not in the sheet: {tag} at {address}" for tag, address in search.others.items()]
    nodes = ((of.node.name, {"service_tag": of.node.service_tag, "bmc": of.bmc}, of.findings) for of in search.nodes)
    return per_node(nodes, lines, others=search.others)


def captured(result: Captured, path: Path) -> Output:
    lines = [
        f"Wrote {result.resources} resources to {path}; {len(result.unread)} could not be read.",
        "It has no passwords, keys or sessions. It does have service tags, addresses, user names and logs.",
        f"To replay it:  rackctl lab start --site replay --nodes 1 --tree {path}",
    ]
    return Output({"file": str(path), "resources": result.resources, "unread": result.unread}, lines)


def power(results: Sequence[PowerResult]) -> Output:
    groups = grouped((each.name, each.power or "unknown") for each in results)
    lines = table([(state, fold(names)) for state, names in groups.items()])
    return per_node(((each.name, {"power": each.power}, each.findings) for each in results), lines)


def job_queues(queues: Sequence[Queue], *notes: str) -> Output:
    rows: list[Sequence[object]] = []
    for queue in queues:
        name = queue.node.name
        rows += [(name, job.id, job.state, "ours" if job.id in queue.ours else "other", job.name) for job in queue.jobs]
        rows += [(name, None, "staged", None, f"{key}={value}") for key, value in queue.staged_bios.items()]
    lines = table([("NODE", "JOB", "STATE", "WHOSE", ""), *rows]) if rows else ["No unfinished jobs or staged values."]
    return per_node(((each.node.name, _queue_json(each), each.findings) for each in queues), lines, notes)


def _queue_json(queue: Queue) -> Document:
    jobs = [values_of(job, "id name state") | {"ours": job.id in queue.ours} for job in queue.jobs]
    return {"jobs": jobs, "staged_bios": dict(queue.staged_bios)}


def clearing_plan(queues: Sequence[Queue]) -> Output:
    notes = ["rackctl will delete the jobs that can never run, and other people's that have not started to write."]
    if any(each.stuck for each in queues):
        notes.append("If a BMC refuses to delete a stuck job, and has no other job, its queue is cleared by force.")
    return job_queues(queues, *notes)


def rotation_plan(plan: RotationPlan) -> Output:
    planned = {node.name: "check" if node.name in plan.done else "change" for node in plan.order}
    canary = plan.order[0].name
    planned |= {canary: "canary"} if planned[canary] == "change" else {}
    words = {"canary": "Change first, as the canary", "change": "Change", "check": "Only check the new password"}
    rows = [(f"{words[action]}:", len(names), fold(names)) for action, names in grouped(planned.items()).items()]
    skipped = grouped((name, each.reason) for name, each in plan.refusals.items())
    lines = [*table(rows), *(f"Skip {fold(names)}: {reason}" for reason, names in skipped.items())]
    lines.append(
        "Only the BMCs' password changes. The hosts run on. Give the new one to whatever else logs in to them."
    )
    return Output({"plan": planned | {name: each.obstacle for name, each in plan.refusals.items()}}, lines)


def rotation(result: Rotation) -> Output:
    groups = grouped((each.name, each.has or "unknown") for each in result.nodes)
    lines = table([("PASSWORD", "NODES"), *((has, fold(names)) for has, names in groups.items())])
    nodes = ((each.name, {"password": each.has}, each.findings) for each in result.nodes)
    return per_node(nodes, lines, ["", result.advice], old_password_needed_by=list(result.old_is_needed_by))


def support_plan(names: Sequence[str], *, accepts_terms: bool) -> Output:
    notes = [
        "Each iDRAC collects its logs, and each node that answers runs nvidia-bug-report. Nothing is sent to Dell."
    ]
    if accepts_terms:
        notes.append("In your name, rackctl accepts Dell's SupportAssist terms on each iDRAC where nobody has yet.")
    return plans.actions(dict.fromkeys(names, "collect"), *notes)


def _named(path: Path | None) -> str | None:
    return str(path) if path else None


def collected(results: Sequence[Collected]) -> Output:
    def values(of: Collected) -> Document:
        return {
            "collection": _named(of.collection),
            "selectors": list(of.selectors),
            "bug_report": _named(of.bug_report),
        }

    lines = [f"{each.name}  {path}" for each in results for path in (each.collection, each.bug_report) if path]
    return per_node(((each.name, values(each), each.findings) for each in results), lines or ["Nothing was saved."])


def screenshots(results: Sequence[Screenshot]) -> Output:
    lines = [f"{each.name}  {each.file}" for each in results if each.file] or ["Nothing was saved."]
    return per_node(((each.name, {"file": _named(each.file)}, each.findings) for each in results), lines)
