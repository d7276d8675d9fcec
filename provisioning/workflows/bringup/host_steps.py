"""The configure and verify steps."""

from collections.abc import Callable

from provisioning.drivers.ansible.playbook import HostResult
from provisioning.model.findings import Finding
from provisioning.model.status import State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.workflows.engine.outcomes import Done, Failed, Held, Outcome, Wait
from provisioning.workflows.node.task import NodeTask

_LONGEST_POLL = 2
_REPORTED = ("configure.deferred", "configure.attention")


def configure(task: NodeTask, may_disrupt: Callable[[], bool] = lambda: False) -> Outcome:
    """`may_disrupt` says, just before the roles run, whether they may reboot the node and restart what jobs use."""
    runs, name = task.options.playbooks, task.node.name
    assert runs
    if not runs.has_joined(name):
        # It may be days since the install, and the machine someone's or another at its address.
        task.check_before_write()
        task.host.probe()
        runs.set_may_disrupt(name, may_disrupt())
    if (result := runs.result(name)) is None:
        return Wait(min(task.polling.ssh, _LONGEST_POLL), runs.current_task(name))
    task.host.changed_tasks = result.changed
    outcome = f"passed, with {len(result.changed)} changes" if result.succeeded else findings_of(result)[0].evidence[0]
    task.journal.log(name, "ansible", outcome)
    # What a role reported stands until that role has run again.
    whole = result.succeeded and not runs.is_partial
    task.drop_notes(
        lambda old: old.cause == "relay.lost" or (old.cause in _REPORTED and (whole or old.part in result.roles))
    )
    if not result.succeeded:
        return Failed(findings_of(result))
    task.note(*findings_of(result))
    if task.is_recorded:
        is_deferred = any(each.cause == "configure.deferred" for each in task.notes)
        task.change(transitions.roles_applied, is_whole=whole and not is_deferred)
    return Done()


def findings_of(result: HostResult) -> list[Finding]:
    found = [
        finding("configure.deferred" if each.is_deferred else "configure.attention", each.text, part=each.role)
        for each in result.reports
    ]
    found += [finding("relay.lost", each) for each in result.relay_troubles]
    if result.succeeded:
        return found
    what = f"the task '{result.task}' failed: {result.message}" if result.task else result.message
    cause = "ssh.unreachable" if result.unreachable else "configure.failed"
    return [finding(cause, what, f"log: {result.log}"), *found]


def verify(task: NodeTask) -> Outcome:
    assessment = task.host.examine(asks_bmc=task.options.uses_bmc)
    if task.options.uses_bmc:
        # Before the node is ready: no later run would come back for a login that a crash left open.
        task.session.close()
    task.host.take_verdict(assessment)
    if (state := lifecycle.state_given(task.notes)) is None:
        return Done()
    return Held(task.notes) if state is State.HELD else Failed(task.notes)
