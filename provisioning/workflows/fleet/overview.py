"""The whole site as the journal knows it. It contacts nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from provisioning.checks.base import has_gpus
from provisioning.model.cables import FabricIssue
from provisioning.model.findings import first_blocking_cause
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.scheduling import Scheduled
from provisioning.model.status import NodeStatus, State
from provisioning.model.tickets import Route, Ticket
from provisioning.model.training import WatchedJob
from provisioning.model.triage import ObservedVersions
from provisioning.model.verdicts import Condition, Fit
from provisioning.model.watch import EVENT, Breaker, Decision, Heartbeat, Party, WatchAction
from provisioning.rules import lifecycle
from provisioning.rules.overview import Service, Span, availability, first_attempt, service_of, time_to_repair
from provisioning.rules.watch.decisions import PARTIES
from provisioning.workflows.context import Context
from provisioning.workflows.fabric.task import read_issues
from provisioning.workflows.triage.history import RepairHistory

DAY, AVAILABILITY_DAYS, REPAIR_DAYS = 86400, 7, 30


@dataclass(frozen=True)
class NodeOverview:
    node: Node
    status: NodeStatus
    service_tag: str | None
    versions: ObservedVersions | None
    bring_up: Sequence[Span]
    service: Service
    tickets: Sequence[Ticket]
    repairs: Sequence[Ticket]
    is_repeat_offender: bool
    condition: Condition
    is_out: bool
    """By the journal, it takes no jobs or should take none."""
    has_recent_check: bool
    has_gpus: bool

    @property
    def is_spare(self) -> bool:
        is_idle = self.condition.scheduler is not None and self.condition.scheduler.state is Scheduled.IDLE
        is_fit = self.condition.fit is Fit.YES and self.has_recent_check
        return self.has_gpus and is_idle and is_fit and not self.is_out


@dataclass(frozen=True)
class Overview:
    site: str
    at: float
    nodes: Sequence[NodeOverview]
    cases: Sequence[FabricIssue] = ()
    """The fabric's. They are left out when only some nodes are chosen."""
    fabric_tickets: Sequence[Ticket] = ()
    events: Sequence[tuple[float, str, str]] = ()
    """What was done to take nodes out and give them back in the last day, each with its time and node."""
    heartbeat: Heartbeat | None = None
    breaker: Breaker = Breaker()  # noqa: RUF009
    jobs: Sequence[WatchedJob] = ()
    """The newest first. They too are left out when only some nodes are chosen."""

    @property
    def knows_spares(self) -> bool:
        """Whether the scheduler has told which nodes are idle."""
        states = {each.condition.scheduler.state for each in self.nodes if each.condition.scheduler}
        return bool(states) and states.isdisjoint((Scheduled.IN_SERVICE, Scheduled.UNKNOWN))

    @property
    def availability(self) -> float | None:
        return availability((each.service for each in self.nodes), self.at - AVAILABILITY_DAYS * DAY, self.at)

    @property
    def time_to_repair(self) -> float | None:
        return time_to_repair((each.service for each in self.nodes), self.at - REPAIR_DAYS * DAY)

    @property
    def waiting(self) -> list[tuple[NodeOverview, Party, str]]:
        """Each node that is out or has a fault, whom it waits for, and why."""
        decisions = self.heartbeat.decisions if self.heartbeat else {}
        found = ((each, _waits_for(each, decisions.get(each.node.name), self.heartbeat)) for each in self.nodes)
        return [(each, *wait) for each, wait in found if wait]

    @property
    def open_tickets(self) -> list[Ticket]:
        tickets = (*(each for node in self.nodes for each in node.tickets), *self.fabric_tickets)
        return list({each.key: each for each in tickets if not each.is_closed}.values())


def _waits_for(of: NodeOverview, decision: Decision | None, heartbeat: Heartbeat | None) -> tuple[Party, str] | None:
    """The last pass knows best, unless the node has changed since."""
    status, scheduler = of.status, of.condition.scheduler
    if (
        decision
        and heartbeat
        and (status.updated or 0) <= heartbeat.at
        and (of.is_out or status.state is not State.READY)
    ):
        is_done_by_watch = heartbeat.acts or decision.action is WatchAction.WAIT
        return (
            (decision.waits_for, decision.why)
            if is_done_by_watch
            else (Party.OPERATORS, f"{decision.action}: {decision.why}")
        )
    if status.state is State.RUNNING:
        return Party.RACKCTL, status.detail or f"a command is at its {status.step} step"
    if status.state is State.FAILED:
        routes = [each.route for each in of.tickets if not each.is_closed and each.still_shows] or [Route.US]
        return PARTIES[min(routes, key=list(Route).index)], first_blocking_cause(status.findings)
    if of.is_out and of.service.first_ready:
        notes = (each.evidence[0] for each in status.findings if each.cause in ("node.held", "node.drained"))
        return Party.OPERATORS, next(notes, status.detail or first_blocking_cause(status.findings) or "it is drained")
    if scheduler and scheduler.state in (Scheduled.DRAINED, Scheduled.DOWN):
        return Party.OPERATORS, f"the scheduler has it as {scheduler.state}: {scheduler.reason or 'no reason is known'}"
    return None


def read_overview(context: Context, nodes: Sequence[Node]) -> Overview:
    site, journal = context.site, context.journal
    now, found = context.clock.now(), []
    tickets = journal.outbox.tickets()
    history, of_node = RepairHistory(context, tickets), defaultdict(list)
    checks, readings = journal.verdicts.last_checks(), journal.scheduler_readings.by_node()
    for ticket in tickets:
        for name in ticket.nodes:
            of_node[name].append(ticket)
    for node in nodes:
        name = node.name
        record, changes = journal.record(name), journal.status_changes(name)
        found.append(
            NodeOverview(
                node=node,
                status=lifecycle.shown_status(node, record),
                service_tag=record.state.service_tag or node.service_tag,
                versions=journal.versions.get(name),
                bring_up=first_attempt(changes),
                service=service_of(changes, now),
                tickets=of_node[name],
                repairs=history.of(name),
                is_repeat_offender=history.is_offender(name, record.status.findings),
                condition=lifecycle.condition_of(node, record, checks.get(name), readings.get(name)),
                is_out=lifecycle.is_unavailable(record),
                has_recent_check=now - checks.get(name, 0) <= context.settings.health.pick_within,
                has_gpus=has_gpus(site.profile_of(node) or Profile()),
            )
        )
    names = {node.name for node in nodes}
    events = [each for each in journal.watch.events_since(now - DAY, EVENT) if each[1] in names]
    overview = Overview(
        site.folder.name, now, found, (), (), events, journal.watch.heartbeat(), journal.watch.breaker()
    )
    if len(nodes) < len(site.nodes):
        return overview
    jobs = sorted(journal.jobs.all(), key=lambda each: -(each.ended_at or now))
    fabric_tickets = [each for each in tickets if each.case]
    return replace(overview, cases=read_issues(context), fabric_tickets=fabric_tickets, jobs=jobs)
