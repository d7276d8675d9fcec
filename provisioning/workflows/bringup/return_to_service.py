"""The verify step of `up`: switches a repaired node on, checks it, and gives it back to the scheduler."""

from provisioning.drivers.ssh import errors as ssh
from provisioning.drivers.ssh import install_commands
from provisioning.model.findings import any_blocks
from provisioning.model.hardware import Power
from provisioning.model.maas import Status
from provisioning.model.node_state import Checkpoint
from provisioning.model.verdicts import Source
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.workflows.bringup import host_steps, joining
from provisioning.workflows.bringup.locking import NOT_LOCKED, lock
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.bmc_update.job_queue import make_way


def verify(task: BringUpTask) -> Outcome:
    if task.state.lost_network:
        return Failed([finding("node.needs_reimage", "its system was installed for a MAC that it no longer has")])
    if not task.is_verified:
        if outcome := _wake(task):
            return outcome
        take_back_pools(task)
        if not isinstance(outcome := host_steps.verify(task), Done):
            return outcome
        if task.run.maas:
            task.drop_notes(lambda old: old.cause == NOT_LOCKED)
            task.note(*lock(task.journal, task.maas, task.node.name))
        task.is_verified = True
    return _rejoin(task)


def _wake(task: BringUpTask) -> Outcome | None:
    """A technician leaves a server off."""
    if not task.state.was_ready or (task.state.reprovision is None and "bmc" in task.profile.health.skip):
        return None
    if task.reached(Checkpoint.SYSTEM_IS_UP):
        return None
    if not task.reached(Checkpoint.POWERING_ON):
        if task.bmc.power() is not Power.OFF:
            return None
        if refusal := _reason_to_stay_off(task):
            return refusal
        task.reach(Checkpoint.POWERING_ON)
    if not task.timers.is_running(Timer.HEALTH) and (outcome := task.power.turn_on("disk") or task.power.await_post()):
        return outcome
    return _await_the_system(task)


def _reason_to_stay_off(task: BringUpTask) -> Outcome | None:
    if unsettled := [each for each in task.machines() if each.status is not Status.DEPLOYED]:
        return Failed([finding("node.needs_reimage", f"it is off, and {unsettled[0]}")])
    return make_way(task, task.bmc.jobs())


def _await_the_system(task: BringUpTask) -> Outcome | None:
    try:
        take_back_pools(task)
        assessment = task.host.examine(asks_bmc=False)
    except ssh.Unreachable as error:
        return task.timers.wait(Timer.SSH, "waiting for SSH", task.polling.ssh, task.deadlines.ssh, as_finding(error))
    at_the_host = {(each.cause, each.part) for each in assessment.seen[Source.HOST].findings}
    own = [each for each in assessment.conclude().findings if (each.cause, each.part) in at_the_host]
    if any_blocks(own) and not task.timers.overdue(Timer.HEALTH, task.deadlines.read_back):
        return Wait(task.polling.ssh, "waiting for its services")
    task.reach(Checkpoint.SYSTEM_IS_UP)
    return None


def take_back_pools(task: BringUpTask) -> None:
    """After a reimage that was called off. A boot does not import a pool that was exported."""
    if task.state.reprovision and task.state.reprovision.pools_are_exported:
        task.host.probe()
        task.log_intent("import the pools")
        task.host.run({"import": install_commands.IMPORT_POOLS}, task.deadlines.read_back)
        task.change(transitions.reprovision_progressed, pools_are_exported=False)


def _rejoin(task: BringUpTask) -> Outcome:
    task.drop_notes(lambda old: old.cause == "rollout.left_drained")
    if outcome := joining.await_slurmd(task):
        return outcome
    scheduled = task.drain.read(fresh=False) if task.state.reprovision else None
    if not task.state.drained:
        if scheduled and scheduled.takes_jobs is False:
            task.note(finding("rollout.left_drained", f"it is drained for: {scheduled.others_reason or 'some reason'}"))
        return Done()
    # A new node is not waited for: its site may install the scheduler's agent later.
    if scheduled and scheduled.is_absent:
        late = finding("scheduler.node_absent", f"the scheduler has not heard from it in {task.deadlines.rejoin:g} s")
        reason = "waiting for the scheduler to see it"
        return task.timers.wait(Timer.REJOIN, reason, task.polling.scheduler, task.deadlines.rejoin, late)
    if others_reason := task.drain.undo():
        task.note(finding("rollout.left_drained", f"it is drained for: {others_reason}"))
    return Done()
