"""Starts a rollout's nodes when the waves allow, as one more task on the engine."""

from dataclasses import replace

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.model.changes import Flash
from provisioning.model.findings import any_blocks
from provisioning.model.jobs import JobKind
from provisioning.model.names import is_retired
from provisioning.model.node import Node
from provisioning.model.node_state import BmcUpdate
from provisioning.model.rollout import UNDER_WAY, RolloutNode, RolloutStage
from provisioning.rules import lifecycle, transitions, waves
from provisioning.rules.causes import finding
from provisioning.workflows.context import Context
from provisioning.workflows.engine.executor import Executor
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.node.locks import CHANGED_MEANWHILE
from provisioning.workflows.node.state import change
from provisioning.workflows.rollout.budget import no_budget, read_availability
from provisioning.workflows.rollout.planning import refusal_to_join
from provisioning.workflows.rollout.task import RolloutRun, RolloutTask


def _proves_nothing(entry: RolloutNode) -> bool:
    """A node on which a role has run, and left a part for a drain, has tried all that the others will get."""
    return entry.is_untried or any_blocks(each for each in entry.findings if each.cause != "software.unfinished")


class WaveScheduler:
    def __init__(self, context: Context, executor: Executor, run: RolloutRun) -> None:
        self._context, self._executor, self._run = context, executor, run
        self._record = context.journal.rollouts
        self._nodes, self._groups = {node.name: node for node in context.site.nodes}, run.plan.group_by_node
        self._nodes |= {name: Node(name, "") for name in self._groups if is_retired(name)}
        self._candidates = {name: waves.candidate(self._nodes[name], each) for name, each in self._groups.items()}
        self._last_check: tuple[object, float] = (None, 0)
        self._stalled_since: float | None = None
        self.stalled: str | None = None
        """Why nodes were left waiting, though the rollout is not halted."""
        # Their leases were taken before the run.
        for entry in (each for each in self._record.nodes() if each.stage in UNDER_WAY):
            self._add_task(entry)

    def tick(self) -> Wait | None:
        nodes, settings = self._record.nodes(), self._context.settings
        now = self._context.clock.monotonic()
        under_way = [each for each in nodes if each.stage in UNDER_WAY]
        if self._record.halted() or not any(each.stage is RolloutStage.WAITING for each in nodes):
            return None
        # The scheduler is asked when a node has moved on, and otherwise only at its own interval.
        stages, (seen, seen_at) = [each.stage for each in nodes], self._last_check
        if stages != seen or now - seen_at >= settings.polling.scheduler:
            self._last_check = stages, now
            if self._start_next(nodes) or under_way:
                self._stalled_since = self.stalled = None
            else:
                self._stalled_since = self._stalled_since or now
        # A node that was just resumed can look down for a while yet.
        has_waited = self._stalled_since and now - self._stalled_since >= settings.deadlines.read_back
        return None if has_waited else Wait(settings.polling.power)

    def close(self) -> None:
        """It holds nothing."""

    def _start_next(self, nodes: tuple[RolloutNode, ...]) -> bool:
        candidates = [
            replace(self._candidates[each.name], stage=each.stage, wave=each.wave, is_unfit=_proves_nothing(each))
            for each in nodes
        ]
        try:
            availability = read_availability(self._context, self._run.policy, self._run.plan)
            wave, names = waves.admit(candidates, availability)
        except SchedulerError as error:
            self.stalled = f"the scheduler cannot be asked: {error}"
            return False
        self.stalled = f"no budget is left: {no_budget(availability)}"
        for name in names:
            if not self._context.cancel.is_set():
                self._start(name, wave)
        return bool(names)

    def _start(self, name: str, wave: int) -> None:
        journal = self._context.journal
        is_leased = bool(journal.lease([name]))
        with journal.transaction():
            record, entry = journal.record(name), self._record.node(name)
            refusal = refusal_to_join(self._run.plan.kind, self._nodes[name], record)
            refusal = refusal or (None if is_leased else CHANGED_MEANWHILE)
            reason = refusal and refusal.reason
            if reason is None and lifecycle.runs_its_system(record) != self._groups[name].in_service:
                reason = "it has gone into or out of service since the plan was made; make a new plan"
            is_wanted = entry and entry.stage is RolloutStage.WAITING and not self._record.halted()
            if is_wanted and reason:
                deferred = finding("rollout.deferred", reason)
                self._record.set_node(RolloutNode(name, RolloutStage.DEFERRED, findings=(deferred,)))
            elif is_wanted:
                is_software, wants = self._run.plan.kind == "software", self._wants(name, record.state.bmc_update)
                change(journal, name, transitions.rollout_joined, is_for_software=is_software, wants_staged=wants)
                self._record.set_node(entry := RolloutNode(name, RolloutStage.WORKING, wave))
                self._add_task(entry)
                return
        if is_leased:
            journal.end_lease(name)

    def _wants(self, name: str, staged: BmcUpdate) -> bool:
        """Whether the plan goes on with what an earlier one has sent to the node's BMC."""
        plan, group = self._run.plan, self._groups[name]
        packages = set(map(Flash.key_of, plan.packages.get(group.profile, ())))
        flashes = {key for key, each in staged.cycle.items() if each.job_kind is JobKind.FIRMWARE}
        return bool(group.changes) and plan.kind != "rollback" and flashes <= packages

    def _add_task(self, entry: RolloutNode) -> None:
        node, group = self._nodes[entry.name], self._groups[entry.name]
        self._executor.add([RolloutTask(self._context, self._run, node, entry, group)])
