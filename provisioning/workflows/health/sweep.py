"""Checks many nodes at once, and brings their status in line. It changes nothing on a node or a BMC."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from provisioning.checks import bmc
from provisioning.checks.infiniband import FABRIC_NO_SUBNET_MANAGER
from provisioning.checks.registry import checks_of
from provisioning.checks.system import as_the_controllers
from provisioning.journal.journal import Journal
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.findings import Finding, Severity, any_blocks, first_blocking_cause, merge
from provisioning.model.host import Answers
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.status import LAST_STEP, VERIFY, State
from provisioning.model.verdicts import Fit, NodeHealth, SiteHealth, Source
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.health.fleet import WIDESPREAD, Shared, agree_against_the_controller, in_doubt, shared_troubles
from provisioning.rules.lifecycle import Obstacle, Operation
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.assessment import Assessment, Conclusion, require_known_silences, unreached
from provisioning.workflows.node.bmc_check import check_bmc
from provisioning.workflows.node.recording import begin_assessment
from provisioning.workflows.node.scheduler import record_states
from provisioning.workflows.node.state import change, refusal_of
from provisioning.workflows.tickets.filing import file_tickets
from provisioning.workflows.triage.correlation import share_causes


def installed_address(journal: Journal, node: Node) -> str | None:
    """None while `up` is installing it, when whatever answers there is not the node's own system."""
    state = journal.record(node.name).state
    is_installed = state.was_ready or not state.claimed or journal.host_keys.get(node.name)
    return state.address_given(node.ip) if is_installed else None


class Sweep:
    def __init__(self, context: Context, timeout: float | None = None) -> None:
        self.context, self.site, self.journal, self.cancel = context, context.site, context.journal, context.cancel
        self._timeout, self._ssh = timeout, context.ssh
        self._ssh.public_keys()
        require_known_silences(context.settings.health)

    def profile(self, node: Node) -> Profile:
        return self.site.profile_of(node) or Profile()

    def address(self, node: Node) -> str | None:
        return installed_address(self.journal, node)

    def run(self, node: Node, commands: Mapping[str, str], seconds: float | None) -> Answers:
        host_key = self.journal.host_keys.get(node.name)
        return self._ssh.run(str(self.address(node)), host_key, commands, seconds, self.cancel)

    def examine(
        self,
        nodes: Sequence[Node],
        *,
        asks_bmc: bool,
        busy_bmcs: Container[str] = (),
        mended: bool = False,
        on_done: Callable[[], None] = lambda: None,
    ) -> list[Assessment]:
        with_bmc = (node for node in nodes if bmc.CHECK in checks_of(self.profile(node)))
        logins = self.context.bmc_logins(with_bmc if asks_bmc else ())

        def examine_one(node: Node) -> Assessment:
            assessment = begin_assessment(self.context, node, mended=mended)
            if self.address(node) is None:
                assessment.add_unreached(finding("node.not_installed", "no installed system of it is known"))
            else:
                with self._unknown_on_error(assessment, Source.HOST):
                    answers = self.run(node, assessment.commands(), self._timeout)
                    assessment.assess(answers)
                if assessment.was_reached and self.journal.host_keys.get(node.name) is None:
                    self.journal.host_keys.pin(node.name, answers.host_key)
                if node.name in logins and node.name not in busy_bmcs:
                    with self._unknown_on_error(assessment, Source.BMC), self.context.reading_session(node) as session:
                        check_bmc(assessment, session, self.site)
            on_done()
            return assessment

        assessments = self.context.in_parallel(examine_one, nodes)
        self._excuse_agreeing_clocks(assessments)
        return assessments

    @contextmanager
    def _unknown_on_error(self, assessment: Assessment, source: Source) -> Iterator[None]:
        began = self.context.clock.monotonic()
        try:
            yield
        except (Cancelled, RackctlError):
            raise
        except Exception as error:
            assessment.add(source, unreached(as_finding(error), began))

    def _excuse_agreeing_clocks(self, assessments: Sequence[Assessment]) -> None:
        """Nodes without a time server cannot vouch for their clocks, but most of a site can for each other's."""
        installed = sum(self.address(node) is not None for node in self.site.nodes)
        agreeing = agree_against_the_controller({each.node.name: each.clock_ahead for each in assessments}, installed)
        for assessment in (each for each in assessments if each.node.name in agreeing):
            seen = assessment.seen[Source.HOST]
            assessment.add(Source.HOST, replace(seen, findings=tuple(map(as_the_controllers, seen.findings))))

    def conclude(
        self, assessments: Sequence[Assessment], more: Mapping[str, Sequence[Finding]] | None = None
    ) -> SiteHealth:
        """`more` is about the command and not the node, so it is reported and not stored."""
        site, journal = self.site, self.journal
        with journal.transaction():
            conclusions = {each.node.name: each.conclude() for each in assessments}
            others = (journal.verdicts.last(node.name) for node in site.nodes if node.name not in conclusions)
            shared = shared_troubles(
                {name: each.findings for name, each in conclusions.items()},
                len(site.nodes),
                site.settings.health.most_removed,
                [each.findings for each in others if each],
            )
            stored = {each.node.name for each in assessments if self._store(each, conclusions[each.node.name], shared)}
            share_causes(site, journal)
            nodes = []
            for node in (each.node for each in assessments):
                verdict = None if node.name in stored else in_doubt(conclusions[node.name].findings, shared)
                nodes.append(self._result(node, verdict, (more or {}).get(node.name, ())))
        # A cause that the nodes are known to share, such as a power feed, is not left in doubt.
        in_doubt_still = {
            one.part if one.cause == WIDESPREAD else one.cause
            for each in nodes
            for one in each.findings
            if one.severity is Severity.UNKNOWN
        }
        of_the_site = (each for each in shared.findings if each.cause != WIDESPREAD or each.part in in_doubt_still)
        return SiteHealth(tuple(nodes), tuple(of_the_site))

    def _store(self, assessment: Assessment, conclusion: Conclusion, shared: Shared) -> bool:
        """Returns whether the node's state follows from the check."""
        node, record = assessment.node, self.journal.record(assessment.node.name)
        if self.address(node) is None or lifecycle.refusal(node, record, Operation.RECORD_CHECK):
            return False
        # What may be the profile's fault must not count as the node's when it returns after a reboot.
        assessment.record(replace(conclusion, findings=tuple(in_doubt(conclusion.findings, shared))))
        if assessment.confirms_tag and record.state.service_tag:
            change(self.journal, node.name, transitions.tag_read, node, record.state.service_tag)
        reached = assessment.was_reached and conclusion.is_new
        change(self.journal, node.name, transitions.checked, conclusion.findings, reached_host=reached)
        return lifecycle.takes_verdicts(record)

    def _result(self, node: Node, verdict: Sequence[Finding] | None, more: Sequence[Finding]) -> NodeHealth:
        """With no verdict of its own, it is the node's status."""
        record = self.journal.record(node.name)
        status = lifecycle.present_status(node, record)
        # That the journal has not taken a node in says nothing against its health.
        of_its_status = status.findings if record.state.claimed else ()
        found = merge([*(verdict or ()), *of_its_status, *more])
        step, state = status.step, status.state
        if not record.state.claimed or (state is State.READY and any_blocks(verdict or ())):
            step, state = (VERIFY, State.FAILED) if any_blocks(found) else (LAST_STEP, State.READY)
        own = tuple(each for each in found if each.cause != FABRIC_NO_SUBNET_MANAGER.id)
        state = state if record.hold is None else State.HELD
        return NodeHealth(node.name, own, Fit.given(found), first_blocking_cause(found), step, state)


def check_health(
    context: Context,
    nodes: Sequence[Node],
    timeout: float | None = None,
    *,
    asks_bmc: bool = True,
    mended: bool = False,
    on_done: Callable[[], None] = lambda: None,
) -> SiteHealth:
    sweep = Sweep(context, timeout)
    unread: dict[str, list[Finding]] = {}
    for node in (each for each in nodes if asks_bmc and bmc.CHECK in checks_of(sweep.profile(each))):
        refusal = refusal_of(context.journal, node, Operation.RECORD_CHECK)
        # The command that is changing the node needs the few requests that its BMC takes at once.
        if refusal and refusal.obstacle is Obstacle.DRIVEN:
            unread[node.name] = [replace(refusal.finding, evidence=(f"its BMC was not read: {refusal.reason}",))]
    examined = sweep.examine(nodes, asks_bmc=asks_bmc, busy_bmcs=unread, mended=mended, on_done=on_done)
    health = sweep.conclude(examined, unread)
    record_states(context, nodes)
    file_tickets(context, lights=False, asks_bmcs=asks_bmc)
    return health
