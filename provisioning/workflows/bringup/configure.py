"""Runs the playbooks again on nodes that have been ready. It needs neither their BMCs nor MAAS."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from provisioning.drivers.ansible.local import offered_tags
from provisioning.drivers.ansible.playbook import Playbook, UnusablePlaybook
from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.findings import any_blocks, merge
from provisioning.model.node import Node
from provisioning.model.status import CONFIGURE, VERIFY, NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.lifecycle import Obstacle, Operation, Refusal
from provisioning.rules.software import roles_behind
from provisioning.workflows.bringup import host_steps, joining
from provisioning.workflows.context import Context
from provisioning.workflows.node.bmc_update.canaries import halts_of
from provisioning.workflows.node.locks import nothing_to_do, take_nodes
from provisioning.workflows.node.roles import halted_software, reached_by, refuse_halted_software, tags_of
from provisioning.workflows.node.scheduler import require_idle
from provisioning.workflows.node.state import change, refusal_of, skipped, status_of
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.playbooks.runs import (
    PlaybookRuns,
    playbooks_of,
    require_readable,
    require_sound_variables,
    secrets_at_hand,
)
from provisioning.workflows.playbooks.wanted import WantedSoftware
from provisioning.workflows.tickets.filing import TicketFiler

UP_TO_DATE = "up to date"


@dataclass(frozen=True)
class ConfigureRequest:
    tags: Sequence[str] = ()
    check: bool = False
    in_service: bool = False
    """The operator has drained the nodes."""
    variables: Mapping[str, str] = field(default_factory=dict)
    only_changed: bool = False


@dataclass(frozen=True)
class ConfigurePlan:
    nodes: Sequence[Node]
    actions: dict[str, str]
    playbooks: Sequence[Playbook]
    are_named: bool
    """The nodes were chosen, so each one that is left alone is a failure of the command."""
    roles: Mapping[str, Sequence[str]] | None = None
    """Those that each node needs, if only they are to run."""


@dataclass(frozen=True)
class Configured:
    status: NodeStatus
    changed_tasks: Sequence[str] = ()


def plan_configure(
    context: Context, nodes: Sequence[Node], request: ConfigureRequest, *, are_named: bool = False
) -> ConfigurePlan:
    refusals = {node.name: refusal_of(context.journal, node, Operation.CONFIGURE) for node in nodes}
    if all(refusals.values()):
        raise nothing_to_do("configured", refusals)
    actions = {name: each.obstacle.value if each else CONFIGURE for name, each in refusals.items()}
    playbooks = requested_playbooks(context, request)
    wanted, roles, halts, halted = WantedSoftware(context.site, playbooks), {}, halts_of(context.journal), {}
    for node in (each for each in nodes if not refusals[each.name] and (request.only_changed or halts)):
        record = context.journal.record(node.name)
        due = reached_by(wanted.roles(node, record.state, fresh=False), tags_of(playbooks))
        roles[node.name] = [each.name for each in roles_behind(due, record.state.roles)]
        halted[node.name] = halted_software(context.journal, wanted, node, due, {} if request.check else halts)
        has_finished = record.status.step != CONFIGURE and not record.state.owes_configure
        if request.only_changed and has_finished and not roles[node.name]:
            actions[node.name] = UP_TO_DATE
    refuse_halted_software(halted)
    _require_drained(context, actions, playbooks[0])
    if CONFIGURE in actions.values():
        require_readable(playbooks)
    require_known_tags(playbooks)
    return ConfigurePlan(nodes, actions, playbooks, are_named, roles if request.only_changed else None)


def _require_drained(context: Context, actions: Mapping[str, str], playbook: Playbook) -> None:
    if playbook.variables.get("rackctl_may_disrupt") and not playbook.check:
        require_idle(context, (name for name, action in actions.items() if action == CONFIGURE), drained=True)


def requested_playbooks(context: Context, request: ConfigureRequest) -> list[Playbook]:
    require_sound_variables(context.site, request.variables)
    context.ssh.public_keys()
    variables = {**request.variables, **({"rackctl_may_disrupt": True} if request.in_service else {})}
    return playbooks_of(context.site, secrets_at_hand(context), request.tags, request.check, variables)


def require_known_tags(playbooks: Sequence[Playbook]) -> None:
    """Ansible takes a misspelt tag as an order to do nothing, and calls that a success."""
    tags = playbooks[0].tags
    offered = {tag for playbook in playbooks for tag in offered_tags(playbook)} if tags else set()
    if unknown := set(tags) - offered:
        choice = f"The tags are: {', '.join(sorted(offered))}." if offered else "The playbooks have no tags."
        raise RackctlError(f"No task has the tag {', '.join(sorted(unknown))}. {choice}")


def configure(context: Context, plan: ConfigurePlan, on_status: Callable[[NodeStatus], None]) -> list[Configured]:
    _require_drained(context, plan.actions, plan.playbooks[0])
    journal, executor, tickets = context.journal, context.executor(), TicketFiler(context, lights=False)
    planned = {name for name, action in plan.actions.items() if action == CONFIGURE}
    with closing(PlaybookRuns(context, plan.playbooks, only_changed=plan.roles is not None)) as runs:
        options = Options(on_status, uses_bmc=False, obeys_holds=True, playbooks=runs)
        if not (is_check := plan.playbooks[0].check):
            options = replace(options, on_end=tickets.after_failures(executor))
        nodes = [node for node in plan.nodes if plan.actions[node.name] != UP_TO_DATE]
        refusals = take_nodes(journal, nodes, Operation.CONFIGURE, planned)
        taken = [node for node in nodes if node.name not in refusals]
        before = {node.name: journal.record(node.name).status for node in taken}
        tasks = {node.name: _task_for(context, options, node, plan.playbooks[0]) for node in taken}
        runs.expect(tasks)
        try:
            executor.run(list(tasks.values()))
        except UnusablePlaybook:
            _put_back(journal, [before[name] for name, task in tasks.items() if task.status.state is State.RUNNING])
            raise
    # With no choice of nodes, the command is for those that are ready and not held.
    expected = () if plan.are_named else (Obstacle.HELD, Obstacle.NOT_READY)
    failures = {name: each for name, each in refusals.items() if each.obstacle not in expected}
    found = [_outcome(journal, node, tasks.get(node.name), failures.get(node.name)) for node in plan.nodes]
    if not is_check:
        tickets.finish()
    return found


def _put_back(journal: Journal, statuses: Sequence[NodeStatus]) -> None:
    with journal.leasing(each.name for each in statuses) as leased:
        for status in (each for each in statuses if each.name in leased):
            change(journal, status.name, transitions.configure_called_off, status)


def _task_for(context: Context, options: Options, node: Node, playbook: Playbook) -> NodeTask:
    record = context.journal.record(node.name)
    before = record.status
    start = NodeStatus(node.name, CONFIGURE, findings=lifecycle.kept_while_retested(before.findings))
    # Some tags prove nothing about the task at which the last run failed or was interrupted.
    is_left_to_up = record.state.reprovision is not None or not record.state.was_ready
    if playbook.check or is_left_to_up or (playbook.tags and before.step == CONFIGURE):
        return NodeTask(context, options, node, {CONFIGURE: host_steps.configure}, start)
    task = NodeTask(context, options, node, {CONFIGURE: host_steps.configure, VERIFY: joining.verify_and_join}, start)
    task.is_recorded = True
    return task


def _outcome(journal: Journal, node: Node, task: NodeTask | None, refusal: Refusal | None) -> Configured:
    status = status_of(journal, node)
    if task and task.status.state is State.HELD and not any_blocks(status.findings):
        refusal = refusal_of(journal, node, Operation.CONFIGURE)
    status = skipped(status, refusal)
    if task and not task.is_recorded and task.status.state is State.FAILED:
        status = task.status
    elif task and not task.is_recorded:
        status = replace(status, findings=merge([*status.findings, *task.status.findings]))
    return Configured(status, task.roles.changed_tasks if task else ())
