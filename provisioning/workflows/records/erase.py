"""Erases every drive of a server through its BMC, with the drive's own sanitize.

It goes in rounds: with the host off it asks for as many jobs as the BMC takes, and then boots to the BIOS setup, which
runs them. A drive counts as erased only once its job has been read back as completed.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.erasing import erasable_drives, send_erase
from provisioning.model.erasure import DriveErasure, ErasableDrive, EraseRequest, EraseState, Erasure, SentErase
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.jobs import Job, JobKind, Post
from provisioning.model.names import natural_order
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.foreign_jobs import living_foreign_jobs
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.task import NodeTask

_MOST_SENDS = 3


def findings_of(drives: Sequence[DriveErasure]) -> list[Finding]:
    left = (each for each in drives if each.state is EraseState.NOT_ERASED)
    return [
        finding("drive.not_erased", f"{each.serial or 'no serial'}: {each.detail}", part=each.slot) for each in left
    ]


class Eraser:
    def __init__(self, task: NodeTask) -> None:
        self._task = task
        self._has_listed = self._is_round_full = self._has_booted = False
        self._sends = Counter[str]()

    @property
    def _erasure(self) -> Erasure:
        assert self._task.state.retirement
        return self._task.state.retirement.erasure

    def _record(self, **changes: Any) -> None:
        self._task.change(transitions.retirement_progressed, erasure=replace(self._erasure, **changes))

    def _set(self, slots: Container[str], state: EraseState, **changes: Any) -> None:
        changes |= {"state": state, "at": self._task.context.clock.now()}
        self._record(
            drives=tuple(replace(one, **changes) if one.slot in slots else one for one in self._erasure.drives)
        )

    def step(self) -> Outcome:
        task = self._task
        if self._erasure.unanswered and (outcome := self._find_job(self._erasure.unanswered)):
            return outcome
        jobs = {each.id: each for each in task.bmc.jobs()}
        self._read_back(jobs)
        sent = [jobs[each.job] for each in self._erasure.those(EraseState.SENT) if each.job in jobs]
        if self._erasure.those(EraseState.SENT):
            if task.bmc.power() is not Power.OFF or self._is_round_full or not self._erasure.those(EraseState.WAITING):
                return self._run(sent, list(jobs.values()))
        else:
            self._is_round_full = self._has_booted = False
            task.timers.stop(Timer.ERASE)
            if outcome := task.power.turn_off():
                return outcome
        shown = erasable_drives(task.bmc.server())
        if not self._has_listed:
            self._list(shown)
        if self._erasure.those(EraseState.WAITING):
            return self._await_lifecycle_controller() or self._send_next(shown, list(jobs.values()))
        return Failed(found) if (found := findings_of(self._erasure.drives)) else Done()

    def _list(self, shown: Sequence[ErasableDrive]) -> None:
        """Each command tries again what an earlier one could not erase."""
        settled = (EraseState.SANITIZED, EraseState.SENT)
        earlier = {(each.slot, each.serial): each for each in self._erasure.drives if each.state in settled}
        in_order = sorted(shown, key=lambda each: natural_order(each.slot))
        drives = {(each.slot, each.serial): DriveErasure(each.slot, each.serial, each.model) for each in in_order}
        self._record(drives=(*(drives | earlier).values(), *self._unseen(shown, earlier)), deleted_volumes=())
        self._has_listed = True

    def _unseen(self, shown: Sequence[ErasableDrive], settled: Container[object]) -> Iterator[DriveErasure]:
        """A dead drive may be hidden from the BMC, and still holds its data."""
        task, slots = self._task, {each.slot for each in shown}
        parts, wanted = task.journal.parts.get(task.node.name), task.profile.data_drives
        known = (parts.serials if parts else {}).items()
        gone = [(slot, serial) for slot, serial in known if slot.startswith("Disk.") and slot not in slots]
        for slot, serial in (each for each in gone if each not in settled):
            yield DriveErasure(slot, serial, state=EraseState.NOT_ERASED, detail="the BMC no longer shows this drive")
        large = sum(wanted.includes(each.size_bytes or 0) for each in shown) if wanted else 0
        if wanted and large + len(gone) < wanted.count:
            yield DriveErasure.unknown(f"the BMC shows {large} data drives, and the profile says {wanted.count}")
        elif not (shown or gone):
            yield DriveErasure.unknown("the BMC shows no drive")

    def _await_lifecycle_controller(self) -> Outcome | None:
        """It refuses storage jobs while it is busy, as it is for a while after each boot."""
        task, timer = self._task, Timer.LIFECYCLE_CONTROLLER
        if (trouble := task.bmc.lifecycle_trouble()) is None:
            task.timers.stop(timer)
            return None
        late = finding("drive.not_erased", f"the Lifecycle Controller is {trouble[0]}: {trouble[1]}")
        return task.timers.wait(timer, "waiting for the BMC", task.polling.bmc, task.deadlines.read_back, late)

    def _send_next(self, shown: Sequence[ErasableDrive], jobs: Sequence[Job]) -> Outcome:
        waiting = [(each.slot, each.serial) for each in self._erasure.those(EraseState.WAITING)]
        requests = {each.slot: each.request for each in shown if (each.slot, each.serial) in waiting}
        # A boot card's request is for several drives. With it first, the old system never starts again.
        slot = max((slot for slot, _ in waiting), key=lambda one: list(requests.values()).count(requests.get(one)))
        if (request := requests.get(slot)) is None:
            why = (
                "it has no sanitize that the BMC can start"
                if slot in requests
                else "the BMC no longer shows this drive"
            )
            self._set([slot], EraseState.NOT_ERASED, detail=why)
            return Wait(0)
        slots = [each for each, its in requests.items() if its == request]
        if request.uri in self._erasure.deleted_volumes:
            self._set(slots, EraseState.NOT_ERASED, detail="its volume was deleted, and is still there")
        elif self._sends[request.uri] >= _MOST_SENDS:
            self._set(slots, EraseState.NOT_ERASED, detail=f"the BMC made no job for {request.method}")
        else:
            self._send(request, slots, jobs)
        return Wait(0, "asking the BMC to erase the drives")

    def _send(self, request: EraseRequest, slots: list[str], jobs: Sequence[Job]) -> None:
        task, sent = self._task, SentErase(request, slots, [each.id for each in jobs])
        task.check_before_write()
        with task.journal.transaction():
            task.log_intent(f"ask for {request.method}: {', '.join(slots)}")
            self._record(unanswered=sent)
        task.timers.stop(Timer.NO_JOB_YET)
        try:
            if job_id := send_erase(task.bmc, request):
                self._take_job(sent, job_id)
        except errors.Refused as error:
            self._record(unanswered=None)
            # A controller may take one job at a time, so this counts only if the BMC has no other.
            self._is_round_full = bool(self._erasure.those(EraseState.SENT))
            if not self._is_round_full:
                self._set(slots, EraseState.NOT_ERASED, detail=f"the BMC refused {request.method}: {error}")

    def _find_job(self, sent: SentErase) -> Outcome | None:
        """After a lost reply. It is sent again only once the BMC has had time to show its job."""
        task = self._task
        made = [each for each in task.bmc.jobs() if each.id not in sent.jobs_before]
        if len(made := [each for each in made if each.kind in (JobKind.STORAGE, JobKind.OTHER)]) == 1:
            self._take_job(sent, made[0].id)
        elif made or task.timers.overdue(Timer.NO_JOB_YET, task.deadlines.read_back):
            self._sends[sent.request.uri] += 1
            self._record(unanswered=None)
        else:
            return Wait(task.polling.power, "looking for the job")
        return None

    def _take_job(self, sent: SentErase, job_id: str) -> None:
        with self._task.journal.transaction():
            self._set(sent.slots, EraseState.SENT, job=job_id, method=sent.request.method, detail="")
            self._record(unanswered=None)
            if sent.request.deletes_volume:
                erasure = self._erasure
                volumes = (*erasure.deleted_volumes, sent.request.uri)
                self._record(deletions=(*erasure.deletions, job_id), deleted_volumes=volumes)

    def _read_back(self, jobs: dict[str, Job]) -> None:
        task, sent = self._task, self._erasure.those(EraseState.SENT)
        for job_id in {str(each.job) for each in sent}:
            slots, job = [each.slot for each in sent if each.job == job_id], jobs.get(job_id)
            if job is None:
                if task.timers.overdue((Timer.JOB_MISSING, job_id), task.deadlines.read_back):
                    self._set(
                        slots, EraseState.NOT_ERASED, detail=f"the job {job_id} is gone, and its end was not seen"
                    )
            elif job.succeeded and job_id in self._erasure.deletions:
                self._set(slots, EraseState.WAITING, job=None, method="")
            elif job.finished:
                self._set(slots, EraseState.SANITIZED if job.succeeded else EraseState.NOT_ERASED, detail=str(job))
            elif job.is_dead:
                self._withdraw([job])

    def _run(self, ours: Sequence[Job], jobs: Sequence[Job]) -> Outcome:
        task = self._task
        if why := self._why_give_up(ours):
            self._withdraw([each for each in ours if not each.writing])
            return Failed([finding("drive.not_erased", why, *dict.fromkeys(map(str, ours)))])
        # A job that is not scheduled yet would miss the boot.
        is_ready = ours and all(each.scheduled or each.writing for each in ours)
        if is_ready and not self._has_booted:
            if foreign := living_foreign_jobs(jobs, [each.id for each in ours]):
                self._withdraw([each for each in ours if not each.writing])
                return Failed(foreign)
            if outcome := task.power.turn_on("setup"):
                return outcome
            self._has_booted = True
        return Wait(task.polling.bmc, "erasing the drives")

    def _why_give_up(self, ours: Sequence[Job]) -> str | None:
        task = self._task
        awaits_post = self._has_booted and ours and all(each.scheduled for each in ours)
        if awaits_post and (post := task.bmc.post_progress()) and post[0] is Post.HALTED:
            return f"POST has stopped before the jobs ran: the BMC says {post[1]}"
        is_late = task.timers.overdue(Timer.ERASE, task.deadlines.erase)
        return f"the jobs have not ended after {task.deadlines.erase:g} s" if is_late else None

    def _withdraw(self, jobs: Sequence[Job]) -> None:
        """So that no later boot erases a drive unseen. One that cannot be deleted stays on record as sent."""
        for job in {each.id: each for each in jobs}.values():
            self._task.log_intent(f"delete the job {job.id}")
            with suppress(errors.Refused):
                self._task.bmc.delete_job(job)
            if job.is_dead or job.id not in (each.id for each in self._task.bmc.jobs()):
                slots = [each.slot for each in self._erasure.drives if each.job == job.id]
                self._set(slots, EraseState.NOT_ERASED, detail=f"{job}, and never ran")
