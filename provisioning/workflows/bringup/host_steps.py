"""The configure and verify steps."""

from collections.abc import Callable

from provisioning.model.status import State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.software import roles_behind
from provisioning.workflows.engine.outcomes import Done, Failed, Held, Outcome, Wait
from provisioning.workflows.node.bmc_update.canaries import halts_of
from provisioning.workflows.node.roles import findings_of, halted_software, reached_by, tags_for, tags_of
from provisioning.workflows.node.task import NodeTask


def configure(task: NodeTask, may_disrupt: Callable[[], bool] = lambda: False) -> Outcome:
    """`may_disrupt` says, just before the roles run, whether they may reboot the node and restart what jobs use."""
    roles, runs = task.roles, task.roles.runs
    if not runs.has_joined(task.node.name):
        # It may be days since the install, and the machine someone's or another at its address.
        task.check_before_write()
        task.host.probe()
        wanted = roles.wanted()
        tags = tags_for(roles_behind(wanted, task.state.roles)) if runs.only_changed else tags_of(runs.playbooks)
        halts = {} if runs.playbooks[0].check else halts_of(task.journal)
        if halted := halted_software(task.journal, runs.wanted, task.node, reached_by(wanted, tags), halts):
            return Failed(halted)
        roles.start(wanted, tags, may_disrupt=may_disrupt())
    if isinstance(result := roles.result(), Wait):
        return result
    task.drop_notes(lambda old: roles.outdates(old, result))
    if not result.succeeded:
        return Failed(findings_of(result))
    task.note(*findings_of(result))
    if task.is_recorded:
        is_deferred = any(each.cause == "configure.deferred" for each in task.notes)
        task.change(transitions.roles_applied, is_whole=(roles.ran_all or runs.only_changed) and not is_deferred)
    return Done()


def verify(task: NodeTask) -> Outcome:
    assessment = task.host.examine(asks_bmc=task.options.uses_bmc)
    if task.options.uses_bmc:
        # Before the node is ready: no later run would come back for a login that a crash left open.
        task.session.close()
    task.host.take_verdict(assessment)
    if (state := lifecycle.state_given(task.notes)) is None:
        return Done()
    return Held(task.notes) if state is State.HELD else Failed(task.notes)
