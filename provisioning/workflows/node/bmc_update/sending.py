"""Hands one change to the BMC, so that a crash or a lost reply never has it made twice."""

from urllib.parse import urlsplit

from provisioning.drivers.redfish import errors, refusals, updates
from provisioning.drivers.redfish.settings import stage_mirror, stage_port_mode
from provisioning.model.changes import Change, Flash, MakeMirror, SetBios, SetPortMode
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.jobs import Job
from provisioning.model.node_state import Request, SentChange
from provisioning.rules.causes import finding
from provisioning.rules.foreign_jobs import foreign_values
from provisioning.workflows.engine.outcomes import Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.bmc_update.job_queue import await_lifecycle_controller, delete_leftovers, make_way
from provisioning.workflows.node.task import NodeTask

_MOST_WITHOUT_A_JOB = 3
_MOST_BROKEN_OFF = 8
_POLLS_IN_THE_QUEUE = 10


def _obstacle(task: NodeTask, change: Change, jobs: list[Job]) -> Outcome | None:
    if task.updates.progress.unanswered >= _MOST_WITHOUT_A_JOB:
        return Failed([finding("bmc.refused", f"{_MOST_WITHOUT_A_JOB} requests to {change} made no job")])
    if len(broken := task.updates.broken_requests) >= _MOST_BROKEN_OFF:
        return Failed([finding("bmc.busy", f"{len(broken)} requests to {change} broke off", broken[-1])])
    return make_way(task, jobs) or await_lifecycle_controller(task)


def send(task: NodeTask, change: Change, jobs: list[Job]) -> Outcome:
    if outcome := _obstacle(task, change, jobs):
        return outcome
    count = task.updates.diff.devices.get(change.key, 0) if task.updates.diff else 0
    request = Request(SentChange(change.key, str(change), change.job_kind, count), [each.id for each in jobs])
    if isinstance(change, Flash) and (until := task.updates.uploads.slots.take(task.node.name)):
        return Wait(task.polling.bmc * _POLLS_IN_THE_QUEUE, "waiting for its turn to upload", until)
    try:
        task.check_before_write()
        if isinstance(change, SetBios) and (failed := _clear_own_pending_values(task, change)):
            return failed
        with task.journal.transaction():
            task.log_intent(str(change))
            task.updates.record(request=request)
        task.timers.stop(Timer.CHANGE_SENT)
        job_id = _request(task, change)
    except (Cancelled, RackctlError):
        # Only reads and an unfinished upload are broken off, so no job that appears later is ours.
        task.updates.record(request=None)
        raise
    except errors.Unsupported as error:
        task.updates.record(request=None)
        return Failed([as_finding(error)])
    except errors.Refused as error:
        task.updates.record(request=None)
        task.updates.is_held_by_its_setup |= bool(error.message_ids & refusals.LIFECYCLE_IN_USE)
        if not task.is_last_refusal:
            raise
        return Failed([as_finding(error)])
    except errors.BmcError as error:
        if task.updates.progress.request == request:
            task.updates.broken_requests.append(str(error))
        raise
    finally:
        task.updates.give_back_slot()
    task.timers.start(Timer.CHANGE_SENT)
    if job_id:
        _take_as_ours(task, [job_id])
    return Wait(task.polling.power, f"waiting for the job to {change}")


def _clear_own_pending_values(task: NodeTask, change: SetBios) -> Failed | None:
    """An iDRAC makes no job for values that are pending already."""
    if pending := task.bmc.pending_bios():
        if others := foreign_values(pending, change.values):
            return Failed(others)
        task.log_intent("drop staged values that have no job")
        task.bmc.clear_pending_bios()
    return None


def _request(task: NodeTask, change: Change) -> str | None:
    match change:
        case Flash(previous=previous) if previous:
            return updates.roll_back(task.bmc, previous)
        case Flash():
            return _hand_over(task, change)
        case SetPortMode(port, mode):
            return stage_port_mode(task.bmc, port, mode)
        case MakeMirror(controller):
            return stage_mirror(task.bmc, controller)
    try:
        return task.bmc.stage_bios(change.values)
    except errors.Refused as error:
        if not (change.locked_for_now and error.message_ids & refusals.DEPENDS_ON_ANOTHER_VALUE):
            raise
        # The rest follows in another cycle.
        unlocked = {name: each for name, each in change.values.items() if name not in change.locked_for_now}
        with refusals.following(error):
            return task.bmc.stage_bios(unlocked)


def _hand_over(task: NodeTask, flash: Flash) -> str | None:
    wanted, file = flash.wanted, task.updates.uploads.packages[flash.wanted]
    if file and task.site.settings.bmc.firmware_transfer == "upload" and updates.takes_uploads(task.bmc):
        name = (urlsplit(str(wanted.package)).path if wanted.scheme else file.name).rpartition("/")[2]
        return updates.upload(task.bmc, file, name, str(wanted.checksum), task.deadlines.upload)
    if wanted.scheme is None:
        raise errors.Unsupported(f"this BMC takes no upload, so the package of {wanted} must be a URL")
    return updates.pull(task.bmc, str(wanted.package))


def find_own_jobs(task: NodeTask, jobs: list[Job]) -> Wait | None:
    """Those of the last request: its reply may have been lost, and one package can make a job for each device."""
    if (request := task.updates.progress.request) is None:
        return None
    progress, key = task.updates.progress, request.change.key
    known = {*request.jobs_before, *progress.jobs}
    new = [each for each in jobs if each.id not in known and each.kind == request.change.job_kind]
    was_sent = task.timers.is_running(Timer.CHANGE_SENT)
    if key in progress.cycle and (not was_sent or task.updates.has_waited_for_a_job(Timer.CHANGE_SENT)):
        # By now anybody may have added one.
        names = {each.name for each in jobs if progress.jobs.get(each.id) == key and each.scheduled}
        new = [each for each in new if each.name in names]
    if new:
        _take_as_ours(task, [each.id for each in new])
    if key in task.updates.progress.cycle:
        return None
    if not task.updates.has_waited_for_a_job(Timer.NO_JOB_YET):
        return Wait(task.polling.bmc, f"looking for the job to {request.change}")
    task.timers.stop(Timer.NO_JOB_YET)
    # One that broke off does not show that the BMC ignores such requests.
    task.updates.record(request=None, unanswered=progress.unanswered + was_sent)
    task.updates.diff = None
    return None


def _take_as_ours(task: NodeTask, job_ids: list[str]) -> None:
    bmc_update = task.updates.progress
    assert bmc_update.request
    change = bmc_update.request.change
    task.updates.broken_requests.clear()
    task.updates.record(
        jobs=bmc_update.jobs | dict.fromkeys(job_ids, change.key),
        cycle=bmc_update.cycle | {change.key: change},
        sent=list(dict.fromkeys([*bmc_update.sent, change.key])),
        unanswered=0,
    )


def withdraw_staged_jobs(task: NodeTask) -> Outcome | None:
    """Ends the cycle, so that no later reboot applies half of it. None once no job of ours is left."""
    jobs = task.bmc.jobs()
    if wait := find_own_jobs(task, jobs):
        return wait
    left = [each for each in task.updates.own_jobs(jobs) if not (each.finished or each.awaits or each.is_dead)]
    for job in (each for each in left if not each.writing):
        task.log_intent(f"delete the job {job.id}")
        task.bmc.delete_job(job)
    if left:
        late, reason = finding("bmc.job_running", str(left[0])), "withdrawing its jobs"
        return task.timers.wait(Timer.BMC_WRITING, reason, task.polling.power, task.deadlines.flash, late)
    task.updates.record(spent_jobs=delete_leftovers(task, jobs))
    task.update(bmc_update=task.updates.progress.between_cycles())
    return None
