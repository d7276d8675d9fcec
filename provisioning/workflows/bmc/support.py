"""Collects what a vendor's support asks for: the BMC's logs, and nvidia-bug-report from the node."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from provisioning.checks.base import has_gpus
from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.ssh import bug_report
from provisioning.drivers.ssh.errors import SshError, Unreachable
from provisioning.model.findings import Finding, Severity, merge
from provisioning.model.host import TIMED_OUT
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.status import NodeStatus, State
from provisioning.rules import lifecycle
from provisioning.rules.causes import finding
from provisioning.workflows.bmc.collection import Collector
from provisioning.workflows.bmc.support_files import SupportFiles
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.locks import require_leases
from provisioning.workflows.node.scheduler import why_busy
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.tickets.filing import file_tickets

_KILLED = 137


@dataclass(frozen=True)
class Collected:
    name: str
    collection: Path | None
    selectors: Sequence[str]
    bug_report: Path | None
    findings: Sequence[Finding]


def collect_for_support(
    context: Context, nodes: Sequence[Node], on_status: Callable[[NodeStatus], None], *, accepts_terms: bool
) -> list[Collected]:
    context.bmc_logins(nodes)
    if any(_host_of(context, node) for node in nodes):
        context.ssh.public_keys()
    require_leases(context.journal, [node.name for node in nodes])
    files = {node.name: SupportFiles(context, node.name) for node in nodes}

    def report(node: Node) -> tuple[Path | None, list[Finding]]:
        on_status(NodeStatus(node.name, "bug report", State.RUNNING))
        return _bug_report(context, node, files[node.name])

    # The driver's state is worth most straight after the fault, and the BMC's logs keep.
    reports = context.in_parallel(report, nodes)
    collectors = [Collector(files[node.name], accepts_terms=accepts_terms) for node in nodes]
    options = Options(lambda status: on_status(replace(status, step="done") if status.state is State.READY else status))
    tasks = [
        NodeTask(context, options, node, collector.steps, NodeStatus(node.name, "terms"))
        for node, collector in zip(nodes, collectors, strict=True)
    ]
    context.executor().run(tasks)
    if any(context.journal.record(node.name).status.state is State.FAILED for node in nodes):
        file_tickets(context, lights=False)
    return [
        Collected(
            task.node.name, of.file, of.selectors if of.file else (), path, merge([*task.status.findings, *found])
        )
        for task, of, (path, found) in zip(tasks, collectors, reports, strict=True)
    ]


def _host_of(context: Context, node: Node) -> tuple[str, str] | None:
    """Its address and host key, if it has GPUs and a system that is known to be its own."""
    state, key = context.journal.record(node.name).state, context.journal.host_keys.get(node.name)
    address = None if lifecycle.tag_conflict(node, state) else state.address_given(node.ip)
    return (address, key) if address and key and has_gpus(context.site.profile_of(node) or Profile()) else None


def _bug_report(context: Context, node: Node, files: SupportFiles) -> tuple[Path | None, list[Finding]]:
    if (host := _host_of(context, node)) is None:
        return None, [_none("it has no known system with GPUs", Severity.INFO)]
    try:
        context.ssh.presented_key(host[0])
    except Unreachable as error:
        return None, [_none(str(error), Severity.INFO)]
    seconds, is_idle = context.settings.deadlines.bug_report, _is_idle(context, node)
    with files.writing() as write:
        try:
            script = bug_report.script(seconds, safe_mode=not is_idle)
            said = context.ssh.fetch(*host, script, write, 2 * seconds, context.cancel)
        except SshError as error:
            return None, [_none(str(error)) if isinstance(error, Unreachable) else as_finding(error)]
        with files.unfinished.open("rb") as written:
            is_a_report = written.read(len(bug_report.GZIP)) == bug_report.GZIP
        is_late = said.status in (TIMED_OUT, _KILLED)
        what = f"had not finished after {seconds:g} s" if is_late else f"exited with {said.status}: {said.text.strip()}"
        if not is_a_report:
            return None, [_none(f"nvidia-bug-report left no report, and {what}")]
        gaps = [f"nvidia-bug-report {what}"] if said.status else []
        gaps += [] if is_idle else ["nvidia-bug-report ran in its safe mode, since the node may be running jobs"]
        path = files.keep(f"nvidia-bug-report-{node.name}.log.gz")
    return path, [finding("support.incomplete", *gaps)] if gaps else []


def _none(why: str, severity: Severity | None = None) -> Finding:
    return finding("support.no_bug_report", why, severity=severity)


def _is_idle(context: Context, node: Node) -> bool:
    with suppress(SchedulerError):
        is_new = not lifecycle.may_be_in_service(context.journal.record(node.name))
        return why_busy(context.scheduler, node.name, assumes_idle=is_new) is None
    return False
