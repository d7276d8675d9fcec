"""Takes one drained node back into service: restart it if need be, check it, load it, check it again, resume it."""

from contextlib import suppress
from dataclasses import replace

from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.drivers.ssh import errors as ssh
from provisioning.drivers.ssh import install_commands
from provisioning.model.findings import Finding, Retest, any_blocks
from provisioning.model.hardware import Power
from provisioning.model.maas import Status
from provisioning.model.secret import redact
from provisioning.model.triage import Remediation
from provisioning.model.verdicts import Source
from provisioning.model.watch import EVENT
from provisioning.rules import lifecycle, parts_inventory, transitions
from provisioning.rules.causes import finding
from provisioning.rules.health.history import without_repairs
from provisioning.rules.watch.decisions import returns_in_the_last_day, would_not_start
from provisioning.workflows.engine.outcomes import Done, Failed, Halt, Outcome, Paused, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.assessment import Assessment, observation
from provisioning.workflows.node.bmc_update.job_queue import make_way
from provisioning.workflows.node.remediation import send_remediation
from provisioning.workflows.node.task import Steps
from provisioning.workflows.triage.archive import save_files
from provisioning.workflows.watch import load
from provisioning.workflows.watch.task import ReturnTask

_SWITCHED_OFF = "somebody has just switched it off"
_SWAPS = (parts_inventory.PART, parts_inventory.ADAPTER, parts_inventory.MAC, parts_inventory.BOARD)


def _prepare(task: ReturnTask) -> Outcome:
    """Nothing is counted or recorded until all that could stop a restart has been looked at."""
    order = task.order
    try:
        is_off = task.options.uses_bmc and task.bmc.power() is Power.OFF
        if is_off and not (order.powers_on or task.is_restarting or would_not_start(task.record)):
            return Failed([finding("node.skipped", _SWITCHED_OFF)])
        if (is_off or order.remediation) and (outcome := _reason_not_to_boot(task)):
            return outcome
    except BmcError as error:
        return Failed([as_finding(error)])
    if not order.is_by_hand:
        task.require_drained_and_idle()
    if order.remediation and not is_off:
        _save_logs(task)
    with task.journal.transaction():
        if order.remediation:
            task.change(transitions.restart_ordered, order.remediation, task.context.clock.now())
            task.journal.log(task.node.name, EVENT, f"tried: {order.remediation}")
        elif is_off and order.powers_on:
            task.change(transitions.power_on_ordered, task.context.clock.now())
            task.journal.log(task.node.name, EVENT, "switched on for a retest")
    task.is_recorded, task.has_booted = True, is_off or task.is_restarting
    return Done()


def _reason_not_to_boot(task: ReturnTask) -> Outcome | None:
    machines = task.context.maas.with_any_mac(task.state.macs) if task.context.settings.maas else []
    if unsettled := [each for each in machines if each.status is not Status.DEPLOYED]:
        return Failed([finding("node.needs_reimage", f"it is not booted, since {unsettled[0]}")])
    return make_way(task, task.bmc.jobs())


def _save_logs(task: ReturnTask) -> None:
    """A reboot loses the kernel's log. A node that does not answer has none to give."""
    with suppress(ssh.SshError):
        task.host.probe()
        outputs, secrets = task.host.run(install_commands.LOGS), task.context.secrets
        logs = {f"{log}.log": redact(each.text, secrets) for log, each in outputs.items()}
        folder = save_files(task.site, task.node.name, "restart", logs)
        task.journal.log(task.node.name, "saved", f"saved the logs in {folder.name}")


def _remediate(task: ReturnTask) -> Outcome:
    if (due := task.state.remediation_due) is None or not task.is_restarting:
        return Done()
    if due.is_sent:
        # This fails until the BMC is back.
        task.bmc.power()
    elif due.kind is not Remediation.REBOOT:
        return send_remediation(task, due.kind)
    elif outcome := task.power.shut_down():
        return outcome
    task.update(remediation_due=None)
    return Done()


def _boot(task: ReturnTask) -> Outcome:
    if not task.has_booted:
        return Done()
    if task.is_on and task.bmc.power() is Power.OFF:
        task.change(transitions.restart_ended)
        return Failed([finding("node.skipped", _SWITCHED_OFF)])
    if not task.is_on and (outcome := task.power.turn_on("disk")):
        return outcome
    task.is_on = True
    return task.power.await_post() or Done()


def _check(task: ReturnTask) -> Outcome:
    try:
        if task.has_booted and (outcome := _await_its_services(task)):
            return outcome
        assessment = task.host.examine(asks_bmc=task.options.uses_bmc, mended=task.order.is_mended)
    except ssh.Unreachable as error:
        deadline = task.deadlines.ssh if task.has_booted else 0
        return task.timers.wait(Timer.SSH, "waiting for SSH", task.polling.ssh, deadline, as_finding(error))
    if assessment.confirms_tag:
        assessment.add(Source.PARTS, observation(_swapped_parts(task), assessment.began))
    with task.journal.transaction():
        _take_verdict(task, assessment)
    task.assessment = assessment
    return Failed([]) if any(each.blocks and not load.may_clear(task, each) for each in task.notes) else Done()


def _await_its_services(task: ReturnTask) -> Wait | None:
    """Links and services take a while after a boot."""
    found = task.host.examine(asks_bmc=False).seen[Source.HOST].findings
    if any_blocks(found) and not task.timers.overdue(Timer.HEALTH, task.deadlines.read_back):
        return Wait(task.polling.ssh, "waiting for its services")
    return None


def _swapped_parts(task: ReturnTask) -> list[Finding]:
    if (before := task.journal.parts.get(task.node.name)) is None:
        return []
    hardware = read_hardware(task.session)
    changes = parts_inventory.replaced(before, parts_inventory.inventory_of(task.node, hardware, before), hardware)
    lines = [
        f"{each.part or 'the board'} was {each.old}, and is now {each.new}" for each in changes if each.kind in _SWAPS
    ]
    if unread := sorted(hardware.unreadable.keys() & {"gpus", "dimms", "drives", "psus", "nics"}):
        raise Halt(Failed([finding("bmc.unreadable", f"its {', '.join(unread)} could not be compared")]))
    return [replace(finding("node.needs_accept", *lines), retest=Retest.ACCEPT)] if lines else []


def _take_verdict(task: ReturnTask, assessment: Assessment) -> None:
    """Faults that show only once are forgotten once a technician has been at the server. The checks then start anew."""
    verdicts, name, drain = task.journal.verdicts, task.node.name, task.state.fault_drain
    if assessment.was_reached and (task.order.is_mended or (drain and drain.was_off)):
        history = without_repairs(verdicts.health_history(name), lambda _: True, task.context.clock.now())
        verdicts.set_health_history(name, history)
        assessment.count_as_mended(history.mended_at)
        task.change(transitions.retested_after_a_repair)
    task.change(transitions.restart_ended)
    task.take_verdict(assessment)


def _limit_returns(task: ReturnTask) -> Outcome:
    """A restart cures some faults for just long enough to ruin the next job."""
    recent = returns_in_the_last_day(task.record, task.context.clock.now())
    return Done() if task.order.is_by_hand or recent < task.context.settings.watch.returns_a_day else Paused()


def _resume(task: ReturnTask) -> Outcome:
    if lifecycle.state_given(task.notes):
        return Failed([])
    if (scheduled := task.drain.read(fresh=True)) and scheduled.is_absent:
        late = finding("scheduler.node_absent", f"the scheduler has not heard from it in {task.deadlines.rejoin:g} s")
        reason = "waiting for the scheduler to see it"
        return task.timers.wait(Timer.REJOIN, reason, task.polling.scheduler, task.deadlines.rejoin, late)
    if task.options.uses_bmc:
        task.session.close()
    task.drop_notes(lambda old: old.cause in ("rollout.left_drained", "scheduler.not_joined"))
    was_ours = task.state.drained or task.record.state.operator_drain is not None
    if others_reason := task.drain.undo(also_an_operators=task.order.is_by_hand):
        task.note(finding("rollout.left_drained", f"it is drained for: {others_reason}"))
    elif was_ours:
        with task.journal.transaction():
            task.journal.log(task.node.name, EVENT, "resumed by hand" if task.order.is_by_hand else "resumed")
            if not task.order.is_by_hand:
                task.change(transitions.returned, task.context.clock.now())
    return Done()


STEPS: Steps[ReturnTask] = {
    "prepare": _prepare,
    "remediate": _remediate,
    "boot": _boot,
    "check": _check,
    "limit returns": _limit_returns,
    "load": load.put_under_load,
    "resume": _resume,
}
