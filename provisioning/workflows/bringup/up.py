"""Brings nodes from the sheet to ready, and remediates or tickets those that fail."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

from provisioning.journal.journal import Journal
from provisioning.model.findings import any_blocks
from provisioning.model.node import Node
from provisioning.model.node_state import Checkpoint, Record
from provisioning.model.status import VERIFY, NodeStatus, State
from provisioning.model.triage import Remediation
from provisioning.rules import lifecycle, transitions
from provisioning.rules.lifecycle import Operation, Refusal
from provisioning.workflows.bringup import audit, host_steps, install, joining, maas_record, prepare, return_to_service
from provisioning.workflows.bringup.locking import lock_ready_nodes
from provisioning.workflows.bringup.plan import WORKED_ON, BringUpPlan, PlannedAction, Resources, action_for
from provisioning.workflows.bringup.remediation import remediate
from provisioning.workflows.bringup.take_out_of_service import take_out_of_service
from provisioning.workflows.bringup.task import BringUp, BringUpTask
from provisioning.workflows.bringup.wipe import erase_data_drives
from provisioning.workflows.context import Context
from provisioning.workflows.engine.limits import Slots
from provisioning.workflows.engine.outcomes import Done, Outcome, Paused
from provisioning.workflows.node.bmc_update.canaries import PackageCanaries
from provisioning.workflows.node.bmc_update.updates import Uploads
from provisioning.workflows.node.locks import CHANGED_MEANWHILE
from provisioning.workflows.node.state import change, skipped
from provisioning.workflows.node.task import Options, Steps
from provisioning.workflows.playbooks.runs import PlaybookRuns
from provisioning.workflows.tickets.filing import Failures, TicketFiler
from provisioning.workflows.triage.run import order_remediations, triage

_HEAD_START = 120
"""Installs are the bottleneck, so a busy controller gets some nodes there early rather than all of them late."""


def _install(task: BringUpTask) -> Outcome:
    outcome = install.install(task)
    return (erase_data_drives(task) or outcome) if isinstance(outcome, Done) else outcome


def _configure(task: BringUpTask) -> Outcome:
    has_begun = task.roles.runs.has_joined(task.node.name)
    return (None if has_begun else joining.require_entry(task)) or host_steps.configure(task, task.may_disrupt)


STEPS: Steps[BringUpTask] = {
    "audit": lambda task: take_out_of_service(task) or remediate(task, Remediation.BMC_RESET) or audit.audit(task),
    "prepare": prepare.prepare,
    "enlist": maas_record.enlist,
    "commission": maas_record.commission,
    "install": _install,
    "configure": _configure,
    "verify": return_to_service.verify,
}
_KEEPING_THE_SYSTEM = {name: STEPS[name] for name in ("audit", "prepare", "enlist", "verify")}
_UP_TO_THE_RECORD: Steps[BringUpTask] = {**STEPS, "commission": lambda _task: Paused()}


def bring_up(context: Context, plan: BringUpPlan, on_status: Callable[[NodeStatus], None]) -> list[NodeStatus]:
    tickets, refusals, unrecorded = TicketFiler(context, lights=plan.resources is not None), dict(plan.refusals), {}
    if plan.resources:
        unrecorded = _Run(context, plan, plan.resources, tickets, refusals, on_status).run()
    if not plan.reimage:
        lock_ready_nodes(context, plan.nodes)
    found = [unrecorded.get(node.name) or _result(context, plan, node, refusals.get(node.name)) for node in plan.nodes]
    if not plan.installs_nothing:
        tickets.finish()
    return found


def _result(context: Context, plan: BringUpPlan, node: Node, refusal: Refusal | None) -> NodeStatus:
    """A node that was left alone counts against the command, unless nothing was wanted of it."""
    record = context.journal.record(node.name)
    status, is_ready = lifecycle.shown_status(node, record), record.status.state is State.READY and not plan.reimage
    was_wanted = plan.actions[node.name] is not PlannedAction.READY
    if record.hold is not None and was_wanted and (refusal or record.status.state is State.PENDING):
        is_a_failure = plan.are_named and not is_ready
        return skipped(status, lifecycle.refusal(node, record, Operation.BRING_UP) if is_a_failure else None)
    is_done = is_ready and not lifecycle.is_in_a_rollout(record) and record.state.reprovision is None
    return status if is_done or (any_blocks(status.findings) and not plan.reimage) else skipped(status, refusal)


class _Run:
    """A node that fails is triaged, and then retested or ticketed, while the others go on."""

    def __init__(
        self,
        context: Context,
        plan: BringUpPlan,
        resources: Resources,
        tickets: TicketFiler,
        refusals: dict[str, Refusal],
        on_status: Callable[[NodeStatus], None],
    ) -> None:
        self._context, self._plan, self._tickets, self._refusals = context, plan, tickets, refusals
        self._executor, self._playbooks = context.executor(), PlaybookRuns(context, resources.playbooks)
        self._failures = Failures(context, self._executor, self._triage)
        self._unrecorded: dict[str, NodeStatus] = {}
        self._triage_errors: list[Exception] = []
        self._options = Options(
            on_status,
            self._ended,
            obeys_holds=True,
            assumes_idle=plan.in_service,
            uploads=Uploads(resources.packages, Slots(context.settings.limits.uploads)),
            playbooks=self._playbooks,
        )
        self._shared = BringUp(
            resources.maas,
            resources.cloud_init,
            Slots(context.settings.limits.installs),
            plan.take_over,
            PackageCanaries(context.journal.canaries),
            plan.halted,
            frozenset(plan.actions if plan.reimage and plan.reimage.wipes_data else ()),
        )

    def run(self) -> dict[str, NodeStatus]:
        """Returns the outcomes that are no part of a node's record, since nothing was changed."""
        actions = self._plan.actions
        nodes = [node for node in self._plan.nodes if actions[node.name] in WORKED_ON]
        with closing(self._playbooks):
            if self._plan.begins_with_remediations:
                nodes = order_remediations(self._context, nodes)
            self._start(nodes, actions)
            self._executor.run()
            while self._failures.nodes:
                # No other node is left that could share their cause.
                self._failures.handle_now()
                self._executor.run()
        if self._triage_errors:
            raise self._triage_errors[0]
        return self._unrecorded

    def _ended(self, task: BringUpTask) -> None:
        if not task.is_recorded:
            self._unrecorded[task.node.name] = task.unrecorded_outcome
        if task.is_recorded and task.status.state is State.FAILED:
            self._failures.add(task.node)
        else:
            self._tickets.unsettled.discard(task.node.name)

    def _triage(self, failed: Sequence[Node]) -> None:
        # Another `up` may want to retest them, and a BMC takes few requests at once.
        with self._context.journal.leasing(node.name for node in failed) as leased:
            try:
                triage(self._context, ours := [node for node in failed if node.name in leased])
            except Exception as error:
                # The other nodes finish first. These get no remediation, since their evidence may not be saved.
                self._triage_errors.append(error)
                return
        cured = order_remediations(self._context, ours)
        self._tickets.unsettled -= {node.name for node in failed if node not in cured}
        self._start(cured, {node.name: PlannedAction.RETEST for node in cured})
        if not self._plan.installs_nothing:
            self._executor.call_later(0, self._tickets.file_meanwhile)

    def _start(self, nodes: Sequence[Node], actions: Mapping[str, PlannedAction]) -> None:
        leased, tasks = set(self._context.journal.lease(node.name for node in nodes)), []
        for node in nodes:
            if isinstance(task := self._task_for(node, actions[node.name], is_leased=node.name in leased), BringUpTask):
                tasks.append(task)
                self._tickets.unsettled.add(node.name)
            elif task:
                self._refusals[node.name] = task
        self._playbooks.expect(task.node.name for task in tasks)
        self._executor.add(_across_the_racks(tasks), _HEAD_START)

    def _task_for(self, node: Node, planned: PlannedAction, *, is_leased: bool) -> BringUpTask | Refusal | None:
        """Looks again under the lease: another run may have finished the node while the question was open."""
        plan, journal, shared = self._plan, self._context.journal, self._shared
        record, reimage = journal.record(node.name), None if planned is PlannedAction.RETEST else plan.reimage
        action = action_for(node, record, reimage, may_wipe=node.name in shared.wipes)
        is_as_planned = action is not PlannedAction.REIMAGE or planned is action
        if isinstance(action, PlannedAction) and action in WORKED_ON and is_leased and is_as_planned:
            steps = _UP_TO_THE_RECORD if plan.installs_nothing else STEPS
            steps = _KEEPING_THE_SYSTEM if record.state.was_ready and action is not PlannedAction.REIMAGE else steps
            start = _first_status(journal, shared, plan, record, action)
            return BringUpTask(self._context, self._options, shared, node, steps, start)
        if is_leased:
            journal.end_lease(node.name)
        return action if isinstance(action, Refusal) else None if action is PlannedAction.READY else CHANGED_MEANWHILE


def _across_the_racks(tasks: Sequence[BringUpTask]) -> list[BringUpTask]:
    """The first of each rack, then the second, since a rack powers on only a few at a time."""
    places: dict[str | None, Iterator[int]] = defaultdict(itertools.count)
    return sorted(tasks, key=lambda task: next(places[task.node.rack]))


def _first_status(
    journal: Journal, run: BringUp, plan: BringUpPlan, record: Record, action: PlannedAction
) -> NodeStatus:
    status = record.status
    name, kept = status.name, lifecycle.kept_while_retested(status.findings)
    if action is PlannedAction.REIMAGE:
        assert plan.reimage
        change(journal, name, transitions.reimage_ordered, plan.reimage, plan.os_disks[name].data_serials)
    elif action is PlannedAction.VERIFY:
        change(journal, name, transitions.verify_started)
        return NodeStatus(name, VERIFY, findings=kept)
    elif action in (PlannedAction.RETEST, PlannedAction.REFIT):
        change(journal, name, transitions.retest_started)
    else:
        change(journal, name, transitions.reimage_called_off)
        if Checkpoint.DEPLOYING in record.state.attempt and Checkpoint.DEPLOYED not in record.state.attempt:
            run.install_slots.count(name)
        # What an earlier attempt found is shown from the record until it is disproved, and is not this one's.
        return NodeStatus(
            name,
            status.step,
            findings=tuple(each for each in status.findings if not each.blocks and action is PlannedAction.RESUME),
        )
    return NodeStatus(name)
