"""Makes the chosen port the BIOS's network boot port, through a BIOS job."""

from provisioning.drivers.redfish import dell, errors
from provisioning.model.hardware import Job
from provisioning.rules.boot_port import bios_changes, boot_values
from provisioning.rules.causes import finding
from provisioning.workflows.bringup.node_walk import NodeWalk
from provisioning.workflows.engine.outcomes import Failed, Outcome, Wait

# UEFI mode, the device and its port can each be read-only until the one before is set.
_MOST_JOBS = 3


def set_boot_port(walk: NodeWalk) -> Outcome | None:
    """Done means that no BIOS job is unfinished and the values read back: they can show before their job ends."""
    jobs = [job for job in walk.bmc.jobs() if job.changes_bios]
    if unfinished := next((job for job in jobs if not job.finished), None):
        return _see_through(walk, unfinished)
    # At once, because a server restarts by itself after a job and may be on its way to PXE.
    if outcome := walk.turn_off() or _judge_last_job(walk, jobs):
        return outcome
    port = str(walk.memo.boot_port)
    changes = bios_changes(walk.bmc.bios(), walk.boot, port)
    if changes is None:
        walk.note(finding("bios.boot_port_not_set", "this BIOS lacks Dell's settings for the boot port", part=port))
    return _stage(walk, changes) if changes else None


def _foreign_values(walk: NodeWalk) -> list[str] | None:
    """The staged values that are not ours, or None if nothing is staged."""
    ours, pending = boot_values(walk.boot, str(walk.memo.boot_port)), walk.bmc.pending_bios()
    return (
        [f"{name} is staged as {value}" for name, value in pending.items() if ours.get(name) != value]
        if pending
        else None
    )


def _see_through(walk: NodeWalk, job: Job) -> Outcome:
    if job.id != walk.memo.bios_job:
        # The reply that named our job may have been lost; a job that holds just our values is as good.
        if (foreign := _foreign_values(walk)) != []:
            return Failed([finding("bios.foreign_change", f"the job {job.id} is {job.state}", *(foreign or ()))])
        walk.remember(bios_job=job.id)
    walk.reach("bios job", job.id)
    if job.scheduled and not job.writing:
        if walk.reached("booted for") != job.id:
            if outcome := walk.turn_off():
                return outcome
            walk.reach("booted for", job.id)
        if outcome := walk.turn_on("setup"):
            return outcome
    late = finding("bios.job_failed", f"the job {job.id} is still {job.state} after {walk.deadlines.bios_job:g} s")
    return walk.wait(f"waiting for the BIOS job {job.id}", walk.polling.bmc, walk.deadlines.bios_job, late)


def _judge_last_job(walk: NodeWalk, jobs: list[Job]) -> Outcome | None:
    if (job_id := walk.reached("bios job")) is None:
        return None
    job = next((each for each in jobs if each.id == job_id), None)
    if job is None and walk.reached("booted for") != job_id and not walk.overdue(job_id, walk.deadlines.power):
        return Wait(walk.polling.power, f"waiting for the BIOS job {job_id} to appear")
    if job and not job.succeeded:
        return Failed([finding("bios.job_failed", f"the job {job.id} is {job.state}: {job.message}")])
    walk.reach("bios job", None)
    return None


def _stage(walk: NodeWalk, changes: dict[str, str]) -> Outcome:
    staged = int(walk.reached("bios jobs") or 0)
    wanted = ", ".join(f"{name}={value}" for name, value in changes.items())
    if staged >= _MOST_JOBS:
        return Failed([finding("bios.job_failed", f"after {staged} jobs the BIOS still lacks {wanted}")])
    if foreign := _foreign_values(walk):
        return Failed([finding("bios.foreign_change", *foreign)])
    walk.check_before_write()
    walk.announce(f"stage the BIOS values {wanted}")
    try:
        job_id = walk.bmc.stage_bios(changes)
    except errors.Refused as error:
        if len(changes) == 1 or not error.message_ids & dell.DEPENDS_ON_ANOTHER_VALUE:
            raise
        job_id = walk.bmc.stage_bios(dict([next(iter(changes.items()))]))
    with walk.journal.transaction():
        walk.remember(bios_job=job_id)
        walk.reach("bios job", job_id)
        walk.reach("bios jobs", str(staged + 1))
    return Wait(walk.polling.power, "waiting for the BIOS job to be scheduled")
