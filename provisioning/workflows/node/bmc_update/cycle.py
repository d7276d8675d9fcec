"""A reboot cycle: stage all that can share a reboot, reboot, wait for the jobs, and read everything back.

The phase is in the journal, and each is safe to repeat, so a new run goes on where a killed one was.
"""

from collections.abc import Callable
from contextlib import suppress

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.control import ac_cycle_request
from provisioning.model.changes import Change, Flash, SetBios, UpdateOrder
from provisioning.model.findings import Finding
from provisioning.model.jobs import Job, JobKind, Post
from provisioning.model.node_state import Checkpoint, Phase
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.workflows.engine.outcomes import Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.bmc_update import job_queue
from provisioning.workflows.node.bmc_update.diff import Diff, read_diff
from provisioning.workflows.node.bmc_update.sending import find_own_jobs, send, withdraw_staged_jobs
from provisioning.workflows.node.task import NodeTask

_FAILED_JOB = {
    JobKind.FIRMWARE: "firmware.job_failed",
    JobKind.BIOS: "bios.job_failed",
    JobKind.ADAPTER: "adapter.mode_not_set",
    JobKind.STORAGE: "drive.mirror_not_made",
}
_POLLS_FOR_THE_BMC_TO_GO = 3


def continue_cycle(task: NodeTask) -> Outcome | None:
    """None between cycles."""
    return _PHASES[task.updates.progress.phase](task) if task.updates.progress.is_in_a_cycle else None


def start_cycle(task: NodeTask, diff: Diff) -> Outcome:
    """For a diff that has changes, and no problem."""
    if again := [each for each in diff.changes if each.key in task.updates.progress.sent]:
        return Failed([_not_in_effect(each) for each in again])
    first, task.updates.diff = diff.changes[0], diff
    # BIOS values can be read with the power off, which saves a POST where nothing else follows.
    only_values = isinstance(first, SetBios) and len(diff.changes) == 1 and task.updates.boots_to is not None
    task.updates.record(
        is_shared=first.order is UpdateOrder.SHARED_REBOOT,
        needs_reboot=not (isinstance(first, Flash) and first.activation == "immediate"),
        needs_ac_cycle=isinstance(first, Flash) and first.activation == "ac_cycle",
        needs_post=not only_values or bool((boot := task.updates.target().boot) and boot.order),
    )
    return send(task, first, task.bmc.jobs())


def _move(task: NodeTask, phase: Phase, reason: str, seconds: float = 0) -> Wait:
    task.timers.stop_all()
    task.updates.record(phase=phase)
    return Wait(seconds, reason)


def _stage(task: NodeTask) -> Outcome:
    jobs = task.bmc.jobs()
    if wait := find_own_jobs(task, jobs):
        return wait
    if not task.updates.progress.cycle:
        return Wait(0, "sending a request again that made no job")
    job_queue.drop_own_dead_jobs(task, jobs)
    own = task.updates.own_jobs(jobs)
    if failed := _failures(task, own):
        return _give_up(task, failed)
    if unsettled := _await_settled(task, own):
        return unsettled
    if task.updates.progress.is_shared:
        task.updates.diff = task.updates.diff or read_diff(task.bmc, task.updates.target())
        for change in task.updates.diff.changes:
            is_other_values = isinstance(change, SetBios) and task.updates.progress.has_sent(JobKind.BIOS)
            is_new = change.key not in task.updates.progress.sent
            if change.order is UpdateOrder.SHARED_REBOOT and is_new and not is_other_values:
                outcome = send(task, change, jobs)
                return _give_up(task, list(outcome.findings)) if isinstance(outcome, Failed) else outcome
    task.updates.record(request=None)
    progress = task.updates.progress
    if any(not each.finished for each in own) or progress.needs_ac_cycle or progress.needs_restart:
        return _move(task, Phase.STOP, "rebooting")
    return _move(task, Phase.READ_BACK, "reading back")


def _await_settled(task: NodeTask, own: list[Job]) -> Outcome | None:
    """None once each job has ended, or waits for the reboot."""
    progress = task.updates.progress
    for job_id in progress.jobs.keys() - progress.dead_jobs.keys() - {each.id for each in own}:
        if not task.updates.has_waited_for_a_job((Timer.JOB_MISSING, job_id)):
            return Wait(task.polling.bmc, f"waiting for the job {job_id} to appear")
    for job in own:
        # One that should need no reboot can pass through Scheduled. If it stays there, it does need one.
        timer = Timer.JOB_SCHEDULED, job.id
        is_staged = job.scheduled and (progress.needs_reboot or task.updates.has_waited_for_a_job(timer))
        if job.writing:
            return _wait_for(task, job, task.polling.bmc)
        if not (job.finished or job.awaits or is_staged):
            return _await_scheduled(task, job)
    return None


def _await_scheduled(task: NodeTask, job: Job) -> Outcome:
    """The BIOS setup may hold a job back, whatever the Lifecycle Controller has said."""
    is_held = job.is_held or (not job.scheduled and task.updates.has_waited_for_a_job((Timer.JOB_NEW, job.id)))
    if is_held and (outcome := job_queue.leave_the_setup(task)):
        return outcome
    if job.is_held:
        deadline, reason = task.deadlines.post, f"waiting for the job {job.id} to be scheduled"
        late = finding("bmc.lifecycle_busy", f"after {deadline:g} s, {job}")
        outcome = task.timers.wait((Timer.JOB_HELD, job.id), reason, task.polling.power, deadline, late)
    else:
        outcome = _wait_for(task, job, task.polling.power)
    # Left in the queue, it would run at somebody's next reboot.
    return _give_up(task, list(outcome.findings)) if isinstance(outcome, Failed) else outcome


def _wait_for(task: NodeTask, job: Job, seconds: float) -> Outcome:
    deadline = task.deadlines.flash if task.updates.progress.flashes else task.deadlines.bios_job
    late = finding(_cause(task, job), f"after {deadline:g} s, {job}")
    return task.timers.wait((Timer.JOB, job.id), f"waiting for {job.name} {job.id}", seconds, deadline, late)


def _cause(task: NodeTask, job: Job) -> str:
    return _FAILED_JOB[task.updates.progress.change_of(job.id).job_kind]


def _failures(task: NodeTask, own: list[Job]) -> list[Finding]:
    """BIOS values that fail beside a flash get a boot of their own."""
    progress = task.updates.progress
    dead = progress.dead_jobs.values() if progress.dead_cycles > job_queue.MOST_RESTARTS else ()
    tried = f"jobs still die after {job_queue.MOST_RESTARTS} restarts of the BMC and the host"
    retries_bios = progress.flashes and progress.phase is not Phase.STAGE
    return [finding("bmc.dead_job", each, tried) for each in dead] + [
        finding(_cause(task, job), f"could not {progress.change_of(job.id)}", str(job))
        for job in own
        if job.finished and not job.succeeded and not (job.kind is JobKind.BIOS and retries_bios)
    ]


def _give_up(task: NodeTask, found: list[Finding]) -> Wait:
    task.updates.record(failure=tuple(found))
    return _move(task, Phase.WITHDRAW, "withdrawing its jobs")


def _withdraw(task: NodeTask) -> Outcome:
    failure = task.updates.progress.failure
    return withdraw_staged_jobs(task) or (Failed(failure) if failure else Wait(0, "withdrawing its jobs"))


def _stop(task: NodeTask) -> Outcome:
    jobs = task.bmc.jobs()
    job_queue.drop_own_dead_jobs(task, jobs)
    own = task.updates.own_jobs(jobs)
    if not any(each.scheduled for each in own) or any(each.writing for each in own):
        # They need no boot, or somebody else's has started them.
        return _move(task, Phase.RUN, "waiting for its jobs")
    return _make_way(task, jobs) or task.updates.stop_host() or _move(task, Phase.RUN, "rebooting")


def _make_way(task: NodeTask, jobs: list[Job]) -> Outcome | None:
    outcome = job_queue.make_way(task, jobs)
    return _give_up(task, list(outcome.findings)) if isinstance(outcome, Failed) else outcome


def _run(task: NodeTask) -> Outcome:
    job_queue.drop_own_dead_jobs(task, jobs := task.bmc.jobs())
    own = task.updates.own_jobs(jobs)
    left = [each for each in own if not (each.finished or each.awaits)]
    if not left:
        if any(each.awaits == "ac_cycle" for each in own):
            task.updates.record(needs_ac_cycle=True)
        elif any(each.awaits for each in own):
            task.updates.record(needs_restart=True)
        if not task.updates.progress.needs_post:
            # At once, because a server restarts by itself after a job and may be on its way to PXE.
            return task.power.turn_off() or _move(task, Phase.READ_BACK, "reading back")
        return _move(task, Phase.POST, "waiting for POST")
    if writing := [each for each in left if each.writing]:
        _keep_from_pxe(task)
    elif outcome := task.power.turn_on(task.updates.boots_to):
        return outcome
    elif (progress := task.bmc.post_progress()) and progress[0] is Post.HALTED:
        return Failed([finding("post.halted", f"the BMC says {progress[1]}", str(left[0]))])
    return _wait_for(task, (writing or left)[0], task.polling.bmc)


def _keep_from_pxe(task: NodeTask) -> None:
    """The boot that runs the jobs may use up the one-time target."""
    if not (target := task.updates.boots_to) or task.bmc.will_boot_once_from(target):
        return
    if task.timers.due(Timer.BOOT_OVERRIDE_SENT, task.deadlines.power):
        task.log_intent(f"boot from {target} after the jobs")
        with suppress(errors.Refused):
            task.bmc.boot_once_from(target)


def _post(task: NodeTask) -> Outcome:
    if outcome := task.power.turn_on(task.updates.boots_to) or task.power.await_post():
        return outcome
    is_wanted = task.updates.progress.needs_ac_cycle and not _failures(task, task.updates.own_jobs(task.bmc.jobs()))
    if is_wanted and ac_cycle_request(task.bmc.server()):
        return _move(task, Phase.AC_CYCLE, "cycling the AC power")
    if task.updates.progress.needs_restart:
        return _move(task, Phase.RESTART, "rebooting")
    return _move(task, Phase.READ_BACK, "reading back")


def _restart(task: NodeTask) -> Outcome:
    """For firmware that waits for a reboot, and to rid the BMC of dead jobs."""
    if outcome := _make_way(task, task.bmc.jobs()) or task.updates.stop_host() or task.power.await_no_writing():
        return outcome
    if not task.updates.progress.needs_bmc_restart:
        task.updates.record(needs_restart=False, phase=Phase.POST)
        return _move(task, Phase.POST, "rebooting")
    task.check_before_write()
    with task.journal.transaction():
        task.log_intent("restart the BMC, since a job has died")
        task.updates.record(needs_restart=False, needs_bmc_restart=False, phase=Phase.POST)
    # The BMC can go down before it answers. The next job shows whether it has helped.
    with suppress(errors.Unreachable, errors.Busy, errors.Refused, errors.Unsupported):
        task.bmc.restart_bmc()
    return _await_the_bmc(task)


def _await_the_bmc(task: NodeTask) -> Wait:
    return _move(task, Phase.POST, "waiting for the BMC to restart", task.polling.bmc * _POLLS_FOR_THE_BMC_TO_GO)


def _cycle_ac(task: NodeTask) -> Outcome:
    if outcome := _make_way(task, task.bmc.jobs()) or task.updates.stop_host() or task.power.await_no_writing():
        return outcome
    unconfirmed = task.updates.progress.unconfirmed_ac_cycles + 1
    with task.journal.transaction():
        task.log_intent("cycle the AC power")
        task.updates.record(needs_ac_cycle=False, unconfirmed_ac_cycles=unconfirmed, phase=Phase.POST)
        # It serves as the reboot too, though not as a restart of the BMC that is known to have happened.
        task.updates.record(needs_restart=task.updates.progress.needs_bmc_restart)
    # The BMC can go down before it answers. Only if the version then reads back wrong is it asked once more.
    with suppress(errors.Unreachable, errors.Busy, errors.Refused):
        task.bmc.cycle_ac()
        task.updates.record(unconfirmed_ac_cycles=0)
    return _await_the_bmc(task)


def _read_back(task: NodeTask) -> Outcome:
    jobs, bmc_update = task.bmc.jobs(), task.updates.progress
    own, never_ran = task.updates.own_jobs(jobs), {bmc_update.jobs[each] for each in bmc_update.dead_jobs}
    task.updates.diff = read_diff(task.bmc, task.updates.target())
    # A flash can reset BIOS values, so after one they are set once more.
    missing = [
        each
        for each in task.updates.diff.changes
        if each.key in bmc_update.cycle.keys() - never_ran and not (isinstance(each, SetBios) and bmc_update.flashes)
    ]
    found, gone = _failures(task, own), _devices_gone(task, task.updates.diff)
    # The inventory lags behind the job, and an iDRAC restarts only after its job has ended.
    if (missing or gone) and not found and not task.timers.overdue(Timer.READ_BACK, task.deadlines.read_back):
        return Wait(task.polling.bmc, "reading back")
    if missing and not found and bmc_update.unconfirmed_ac_cycles == 1:
        return _move(task, Phase.AC_CYCLE, "cycling the AC power")
    found = found or [*(_not_in_effect(each, *map(str, own)) for each in missing), *gone]
    if found := found or [finding(_cause(task, each), str(each)) for each in own if not (each.finished or each.awaits)]:
        return _give_up(task, found)
    return _end_cycle(task, jobs, never_ran)


def _end_cycle(task: NodeTask, jobs: list[Job], never_ran: set[str]) -> Wait:
    spent, bmc_update = job_queue.delete_leftovers(task, jobs), task.updates.progress
    reset_by_a_flash = {key for key in bmc_update.sent if bmc_update.flashes and key.startswith(SetBios.KEY_PREFIX)}
    sent = [key for key in bmc_update.sent if key not in never_ran | reset_by_a_flash]
    with task.journal.transaction():
        if made := [each.text for each in bmc_update.cycle.values() if each.key not in never_ran]:
            task.journal.log(task.node.name, "read back", "; ".join(made))
        task.updates.record(sent=sent, spent_jobs=spent)
        if bmc_update.needs_post:
            # New firmware can lose a part, so a bring-up judges the server again.
            task.take_back(Checkpoint.INSPECTED)
        if bmc_update.dead_jobs and task.options.rollout:
            # A cycle of dead jobs leaves nothing sent, and yet has rebooted the host.
            task.change(transitions.rollout_progressed, is_changed=True)
        task.update(bmc_update=task.updates.progress.between_cycles())
    task.timers.stop_all()
    return Wait(0, "reading back")


def _devices_gone(task: NodeTask, diff: Diff) -> list[Finding]:
    """A version that is not listed has not been read back. A change of mode can regroup an adapter's ports."""
    regrouped = task.updates.progress.has_sent(JobKind.ADAPTER)
    return [
        finding("firmware.not_applied", f"after the job to {each}, the BMC lists {now} of its {each.devices} devices")
        for each in task.updates.progress.cycle.values()
        if each.devices and (now := diff.devices.get(each.key, each.devices)) < (1 if regrouped else each.devices)
    ]


def _not_in_effect(change: Change, *jobs: str) -> Finding:
    if isinstance(change, Flash):
        versions = (f"{each.id} is still at {each.version}, not {change.wanted.version}" for each in change.devices)
        return finding("firmware.not_applied", *versions, *jobs, part=change.wanted.component)
    return finding(_FAILED_JOB[change.job_kind], f"the job to {change} ended without doing so", *jobs)


_PHASES: dict[Phase, Callable[[NodeTask], Outcome]] = {
    Phase.STAGE: _stage,
    Phase.STOP: _stop,
    Phase.RUN: _run,
    Phase.POST: _post,
    Phase.RESTART: _restart,
    Phase.AC_CYCLE: _cycle_ac,
    Phase.READ_BACK: _read_back,
    Phase.WITHDRAW: _withdraw,
}
