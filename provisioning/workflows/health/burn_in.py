"""Runs the long tests on nodes that have no jobs, and checks their health before and after."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioning.checks import infiniband
from provisioning.checks.base import has_gpus
from provisioning.checks.bmc import FAN_FAILED
from provisioning.checks.common import THERMAL_OVERHEATING
from provisioning.checks.gpus import GPU_DRIVER_DOWN, GPU_HUNG, GPU_OVERHEATING, REPORT
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, Severity, any_blocks
from provisioning.model.host import Output
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.status import NodeStatus, State
from provisioning.model.verdicts import SiteHealth, Source
from provisioning.rules.causes import finding
from provisioning.rules.group_search import Group
from provisioning.rules.lifecycle import Operation
from provisioning.site.folder import Site
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.failures import as_finding
from provisioning.workflows.health.group_test import GROUP, GroupTest
from provisioning.workflows.health.single_node_tests import (
    RETEST,
    TESTS,
    Result,
    flag_the_slow,
    run_rdma,
    until_retested,
)
from provisioning.workflows.health.sweep import Sweep
from provisioning.workflows.node.assessment import Assessment, observation
from provisioning.workflows.node.locks import leasing_all
from provisioning.workflows.node.recording import record_observation
from provisioning.workflows.node.scheduler import require_idle
from provisioning.workflows.node.state import refusal_of
from provisioning.workflows.tickets.filing import file_tickets

_RETEST_IN_A_GROUP = "Afterwards, `rackctl burn-in NODE` retests it, if you also name good nodes that are drained."
_UNSAFE = {each.id for each in (GPU_HUNG, GPU_DRIVER_DOWN, GPU_OVERHEATING, THERMAL_OVERHEATING, FAN_FAILED)}


@dataclass(frozen=True)
class BurnInPlan:
    site: Site
    nodes: Sequence[Node]
    tests: Sequence[str]
    without_gpus: Sequence[str] = ()
    """Chosen, and left out."""


def plan_burn_in(context: Context, nodes: Sequence[Node], tests: Sequence[str] = ()) -> BurnInPlan:
    if not nodes:
        raise RackctlError("No node is chosen. `rackctl status` shows the nodes and their states.")
    without_gpus = [node.name for node in nodes if not has_gpus(context.site.profile_of(node) or Profile())]
    if not (nodes := [node for node in nodes if node.name not in without_gpus]):
        raise RackctlError(
            f"The profile of {fold(without_gpus)} has no GPUs to test. `rackctl health` checks the rest."
        )
    if GROUP in tests and len(nodes) < 2:
        raise RackctlError(
            "The group test needs at least two nodes. With four, it can also tell which one is at fault."
        )
    require_idle(context, (node.name for node in nodes), drained=True)
    offered = [*TESTS, *([GROUP] if len(nodes) > 1 else [])]
    return BurnInPlan(context.site, nodes, [each for each in offered if each in tests or not tests], without_gpus)


def burn_in(context: Context, plan: BurnInPlan, on_status: Callable[[NodeStatus], None]) -> SiteHealth:
    with leasing_all(context.journal, {node.name for node in plan.nodes}):
        health = _BurnIn(context, plan, on_status).run()
    file_tickets(context, lights=False)
    return health


class _NodeTests:
    """The engine's task for one node. It runs one test in each tick, and waits for no other node."""

    def __init__(self, node: Assessment, tests: Sequence[str], run_test: Callable[[Assessment, str], None]) -> None:
        self._node, self._left, self._run_test = node, list(tests), run_test

    def tick(self) -> Wait | None:
        if self._left:
            self._run_test(self._node, self._left.pop(0))
        return Wait(0) if self._left else None

    def close(self) -> None:
        """A test on the node ends with its connection."""


class _BurnIn:
    def __init__(self, context: Context, plan: BurnInPlan, on_status: Callable[[NodeStatus], None]) -> None:
        self._context, self._plan, self._sweep, self._on_status = context, plan, Sweep(context), on_status
        self._not_run: dict[str, list[Finding]] = defaultdict(list)
        self._measured: dict[str, dict[str, float]] = defaultdict(dict)
        self._peers: dict[tuple[str, str | None], list[Assessment]] = defaultdict(list)
        """By test and profile, the nodes whose speeds are compared."""
        self._results: dict[tuple[str, str | None], dict[str, Result]] = defaultdict(dict)
        self._began: dict[str, float] = {}
        self._lock = threading.Lock()

    def run(self) -> SiteHealth:
        # The counters as they are now, so that their growth under load shows.
        self._sweep.conclude(before := self._check_health())
        loadable = [each for each in before if self._may_load(each)]
        self._context.executor().run([_NodeTests(each, self._enrol(each), self._test_singly) for each in loadable])
        if GROUP in self._plan.tests:
            grouped = [each for each in loadable if self._may_join_a_group(each)]
            for profile in dict.fromkeys(each.node.profile for each in grouped):
                self._test_in_groups([each for each in grouped if each.node.profile == profile])
        health = self._sweep.conclude(self._check_health(), self._not_run)
        return replace(health, nodes=tuple(replace(each, measured=self._measured[each.name]) for each in health.nodes))

    def _check_health(self) -> list[Assessment]:
        self._show("health", [node.name for node in self._plan.nodes])
        return self._sweep.examine(self._plan.nodes, asks_bmc=False)

    def _may_load(self, assessment: Assessment) -> bool:
        node, report, why = assessment.node, assessment.readings[REPORT], None
        if not assessment.was_reached:
            why = f"it has {assessment.seen[Source.HOST].findings[0].cause}"
        elif unsafe := [each for each in assessment.conclude().findings if each.blocks and each.cause in _UNSAFE]:
            why = f"it has {unsafe[0].cause}"
        elif report and report.is_busy:
            why = "its GPUs are in use"
        elif report and any(each.in_mig_mode for each in report.gpus):
            why = "a GPU is in MIG mode, and the tests need whole GPUs"
        elif refusal := refusal_of(self._context.journal, node, Operation.LOAD):
            why = refusal.reason
        self._not_run[node.name] += [finding("burn_in.not_run", why)] if why else []
        return not why

    def _enrol(self, node: Assessment) -> list[str]:
        """Returns the tests that the node runs alone."""
        has_links = infiniband.CHECK in node.checks and not node.defers_links
        tests = [test for test in self._plan.tests if test in TESTS and (has_links or TESTS[test] is not run_rdma)]
        for test in tests:
            self._peers[test, node.node.profile].append(node)
        return tests

    def _test_singly(self, assessment: Assessment, test: str) -> None:
        node = assessment.node

        def run_there(commands: Mapping[str, str], seconds: float) -> Mapping[str, Output]:
            return self._sweep.run(node, commands, seconds).outputs

        self._begin(test, [node.name])
        try:
            result = TESTS[test](self._context.settings.burn_in, assessment, run_there)
        except SshError as error:
            result = Result([as_finding(error)])
        with self._lock:
            peers, results = self._peers[test, node.profile], self._results[test, node.profile]
            results[node.name] = result
            if len(results) == len(peers):
                earlier = {each.node.name: each.stored.latched_findings.get(test, ()) for each in peers}
                flag_the_slow(results, assessment.profile.burn_in, earlier)
                self._keep(test, peers, results)

    def _may_join_a_group(self, node: Assessment) -> bool:
        if node.defers_links and infiniband.CHECK in node.checks:
            return False
        # A node that is known to be bad would only spoil its groups.
        if bad := [each for each in node.conclude(without=GROUP).findings if each.severity is Severity.FAULT]:
            why = f"it is left out of the groups for {bad[0].cause}"
            self._not_run[node.node.name].append(finding("burn_in.not_run", why, severity=Severity.INFO))
        return not bad

    def _test_in_groups(self, nodes: Sequence[Assessment]) -> None:
        def before_round(groups: Sequence[Group]) -> None:
            self._begin(GROUP, [name for group in groups for name in group], f"{len(groups)} groups")

        if len(nodes) > 1:
            self._keep(GROUP, nodes, GroupTest(self._sweep, nodes, before_round).run())
        else:
            self._not_run[nodes[0].node.name].append(finding("burn_in.not_run", "no node is left to form a group with"))

    def _begin(self, test: str, names: Sequence[str], detail: str = "") -> None:
        # Somebody may have given a node back to the scheduler since the last test.
        require_idle(self._context, names, drained=True)
        self._began.setdefault(test, self._context.clock.monotonic())
        self._show(test, names, detail)

    def _show(self, step: str, names: Sequence[str], detail: str = "") -> None:
        for name in names:
            self._on_status(NodeStatus(name, step, State.RUNNING, detail=detail))

    def _keep(self, test: str, nodes: Sequence[Assessment], results: Mapping[str, Result]) -> None:
        """As soon as all peers have run the test, so that Ctrl-C does not lose it."""
        journal, retest = self._context.journal, _RETEST_IN_A_GROUP if test == GROUP else RETEST
        with journal.transaction():
            for node in (each.node for each in nodes):
                name, result = node.name, results[node.name]
                if result.tested_nothing:
                    self._not_run[name] += result.findings
                    journal.log(name, "burn-in", f"{test} could not run")
                    continue
                found = until_retested(result.findings, retest)
                record_observation(self._context, node, test, observation(found, self._began[test]))
                for (kind, _), speed in result.speeds.items():
                    self._measured[name][kind] = min(speed, self._measured[name].get(kind, speed))
                journal.log(name, "burn-in", f"{test} {'failed' if any_blocks(result.findings) else 'passed'}")
