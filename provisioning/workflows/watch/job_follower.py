"""One look at a watched job. All that it remembers is in the journal, so any command can take the next look."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from provisioning.drivers.training.steps import first_step, last_step
from provisioning.model.errors import RackctlError
from provisioning.model.names import fold
from provisioning.model.training import Interruption, Job, JobState, Progress, WatchedJob
from provisioning.model.watch import EVENT
from provisioning.rules.training.progress import after_output, is_stalled, why_not_restart
from provisioning.rules.training.settling import has_failed
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import JobLogs, ask_for
from provisioning.workflows.watch.job_failure import FailedAttempt, TakenOut

_FORGOTTEN = "forgotten by Slurm"
_TOO_LATE = 300


@dataclass(frozen=True)
class Seen:
    has_ended: bool = False
    is_restarting: bool = False
    has_checked_nodes: bool = False


class JobLook:
    """Call it with the job's lease. It raises RackctlError or SchedulerError, and the next look tries again."""

    def __init__(
        self, context: Context, job_id: str, say: Callable[[str], None], *, acts: bool, is_named: bool
    ) -> None:
        """A job `is_named` by a person, and has not just opted in."""
        self._context, self._slurm, self._acts, self._is_named = context, context.slurm_jobs, acts, is_named
        self._id, self._say_plainly, self._has_checked_nodes = job_id, say, False
        self._watched = context.journal.jobs.get(job_id) or WatchedJob(job_id)
        self._scheduler = context.plain_scheduler()

    def take(self, job: Job | None) -> Seen:
        """`job` is as Slurm has shown it since the lease was taken."""
        if job is None:
            if self._watched.since and not self._watched.ended_at:
                self._say("has ended, and Slurm has forgotten how")
                self._keep(state=_FORGOTTEN, ended_at=self._context.clock.now(), is_restarting=False, has_failed=True)
            return Seen(has_ended=True)
        if not self._is_the_same(job):
            self._watched = WatchedJob(job.id, job.user, job.name, self._context.clock.now())
        try:
            self._follow(job)
        except OSError as error:
            logs = " and ".join(job.logs)
            raise RackctlError(f"its log, {logs}, cannot be read or saved: {error.strerror}") from None
        has_ended, is_restarting = self._watched.ended_at is not None, self._watched.is_restarting
        return Seen(has_ended and not is_restarting, is_restarting and self._acts, self._has_checked_nodes)

    def _is_the_same(self, job: Job) -> bool:
        """Slurm uses its ids again once they have wrapped, or its state was lost."""
        last = self._watched.attempts[-1] if self._watched.attempts else Progress(-1, 0)
        is_between = job.attempt == last.attempt and job.state in (JobState.PENDING, JobState.ENDING)
        is_later = job.attempt > last.attempt or is_between
        return job.user == self._watched.user and (is_later or job.started_at == last.started_at)

    def _say(self, text: str) -> None:
        self._say_plainly(f"Job {self._id} {text}")

    def _keep(self, **changes: object) -> None:
        before, self._watched = self._watched, replace(self._watched, **changes)  # type: ignore[arg-type]
        if self._watched != before:
            self._context.journal.jobs.set(self._id, self._watched)

    def _follow(self, job: Job) -> None:
        attempts, before = self._watched.attempts, self._watched.state
        is_requeued = bool(attempts) and job.attempt > attempts[-1].attempt
        if self._watched.is_restarting and not is_requeued and job.state in (JobState.RUNNING, JobState.FAILED):
            # The order never reached Slurm, or was refused. The verdict stands, unless the job has changed since.
            if self._is_still_due(job):
                if self._acts:
                    self._slurm.requeue_and_hold(job)
                return
            self._keep(is_restarting=False, interruptions=self._watched.interruptions[:-1])
        if job.state is JobState.ENDING:
            # A suspended job is silent, and no stall.
            self._keep(state=job.state_name, attempts=attempts and self._as_just_heard_from())
            return
        if job.state is JobState.PENDING:
            if is_requeued and not self._present_interruption():
                self._after_slurms_requeue(job)
            if job.state_name != before:
                self._say("waits to start")
            self._while_pending(job)
            return
        if job.nodes and (is_requeued or not attempts):
            self._begin_attempt(job)
        self._keep(is_restarting=False)
        if job.state is JobState.RUNNING:
            self._keep(state=job.state_name, ended_at=None, has_failed=False)
            self._while_running(job)
        else:
            self._at_its_end(job)

    def _is_still_due(self, job: Job) -> bool:
        last = self._watched.interruptions[-1]
        if job.state is JobState.FAILED:
            return not last.is_stall and not self._is_too_late(job)
        before = self._watched.read_to
        self._read_on(job)
        return last.is_stall and self._watched.read_to == before and self._watched.state == job.state_name

    def _is_too_late(self, job: Job) -> bool:
        now = self._context.clock.now()
        return not self._is_named and now - (job.ended_at or now) > _TOO_LATE

    def _begin_attempt(self, job: Job) -> None:
        now, watched = self._context.clock.now(), self._watched
        # Before the first attempt, another job may still have been appending to the log.
        is_marked = bool(watched.attempts) and watched.state == "PENDING" and set(job.logs) <= set(watched.read_to)
        names_it = re.compile(rf"(?<!\d){job.array_task or job.id}(?!\d)[^/]*$").search
        is_new = not job.attempt and all(map(names_it, job.logs))
        progress = Progress(job.attempt, job.started_at or now, job.nodes, seen_at=now, wrote_at=now)
        progress = replace(progress, may_be_old=not (is_marked or is_new))
        since = watched.since if watched.attempts else now
        self._keep(attempts=(*watched.attempts, progress), marks=watched.read_to, since=since)
        self._say(f"{'is on' if job.state is JobState.RUNNING else 'was on'} {fold(job.nodes)} (attempt {job.attempt})")

    def _as_just_heard_from(self) -> tuple[Progress, ...]:
        *earlier, present = self._watched.attempts
        return (*earlier, replace(present, wrote_at=self._context.clock.now(), seen_at=self._context.clock.now()))

    def _read_on(self, job: Job) -> bool:
        """Returns whether it has made a step. Other output is no sign of life here: a capture can cause it."""
        watched, (*earlier, present) = self._watched, self._watched.attempts
        new, now = JobLogs(self._context, job, present.nodes).read_on(watched.read_to), self._context.clock.now()
        if new.ends != watched.read_to:
            after = after_output(present, first_step(new.lines), last_step(new.lines), now)
            if earlier and present.last_step is None and after.last_step is not None:
                self._say(f"goes on from step {after.resumed_from}")
        else:
            after = replace(present, seen_at=now)
        marks = {path: mark for path, mark in watched.marks.items() if path not in new.rewritten}
        self._keep(attempts=(*earlier, after), read_to=new.ends, marks=marks)
        return after.last_step != present.last_step

    def _present_interruption(self) -> Interruption | None:
        found = self._watched.interruptions[-1:]
        return found[0] if found and found[0].attempt == self._watched.attempts[-1].attempt else None

    def _is_known(self, *, is_stall: bool) -> bool:
        """Whether this interruption needs nothing more."""
        known = self._present_interruption()
        return known is not None and known.is_stall == is_stall and (known.is_acted_on or not self._acts)

    def _while_running(self, job: Job) -> None:
        if self._read_on(job) and self._present_interruption():
            self._say("has made another step, so it had not stalled")
            self._keep(interruptions=self._watched.interruptions[:-1])
        stall_after = self._context.settings.jobs.stall_after
        if not is_stalled(self._watched.attempts, stall_after) or self._is_known(is_stall=True):
            return
        attempt = FailedAttempt(self._context, job, self._watched)
        if attempt.is_moving():
            self._keep(attempts=self._as_just_heard_from())
            return
        interruption = attempt.judge(is_stall=True)
        if not attempt.reached:
            self._keep(attempts=self._as_just_heard_from())
            raise RackctlError("its log is silent, and none of its nodes answers. Our own network may be down")
        if not self._read_on(job):
            self._act_on(job, attempt, interruption)

    def _at_its_end(self, job: Job) -> None:
        now, has_run = self._context.clock.now(), bool(self._watched.attempts and job.nodes)
        if has_run:
            # Only a failure's evidence must be read.
            with suppress(OSError):
                self._read_on(job)
        if job.state is JobState.FAILED and has_run and not self._is_known(is_stall=False):
            attempt = FailedAttempt(self._context, job, self._watched)
            is_old = self._is_too_late(job)
            too_late = "it failed over five minutes ago, so its owner may have submitted it again" if is_old else None
            self._act_on(job, attempt, attempt.judge(is_stall=False), too_late)
        if not self._watched.is_restarting:
            if (self._watched.state, bool(self._watched.ended_at)) != (job.state_name, True):
                self._say(f"has ended: {job.state_name}")
            ended_at = self._watched.ended_at or now
            self._keep(state=job.state_name, ended_at=ended_at, has_failed=job.state is JobState.FAILED)

    def _after_slurms_requeue(self, job: Job) -> None:
        """Or a person's, whose hold and start time stay as they are."""
        attempt = FailedAttempt(self._context, job, self._watched)
        interruption = attempt.judge(is_stall=False, needs_logs=False)
        self._record(interruption, self._take_out(attempt, interruption), "It was requeued, but not by rackctl.")
        self._keep(is_restarting=self._acts and has_failed(interruption.verdict) and not job.is_held_by_requeue)

    def _take_out(self, attempt: FailedAttempt, interruption: Interruption) -> TakenOut:
        verdict, cause = interruption.verdict, interruption.verdict.findings[0]
        self._has_checked_nodes = True
        when = "before its first step" if verdict.last_step is None else f"after step {verdict.last_step}"
        where = f" at {cause.part}" if cause.part else ""
        how = "has stalled" if interruption.is_stall else "has failed" if has_failed(verdict) else "was stopped"
        self._say(f"{how} {when}: {cause.cause}{where} ({verdict.failure_class}). The evidence is in {attempt.folder}")
        for each in (each for each in verdict.findings if each.cause == "job.nodes_keep_failing"):
            self._say(f"keeps failing: {each.evidence[0]}. {each.advice}")
        return attempt.take_out(verdict, acts=self._acts)

    def _act_on(self, job: Job, attempt: FailedAttempt, interruption: Interruption, why_not: str | None = None) -> None:
        taken_out, most = self._take_out(attempt, interruption), self._context.settings.jobs.most_restarts
        why_not = why_not or why_not_restart(job, interruption.verdict, self._watched.attempts, attempt.earlier, most)
        if not why_not and self._acts:
            # The check of the nodes took a while, and a requeue would revive a job that was cancelled meanwhile.
            now = ask_for(self._context, job.id, is_exact=True)
            if now is None or (now.state, now.attempt) != (job.state, job.attempt):
                why_not = f"it is {now.state_name if now else _FORGOTTEN} by now"
        restart = "It is restarted." if self._acts else "With --act it would be restarted."
        with self._context.journal.transaction():
            self._record(interruption, taken_out, f"It is not restarted: {why_not}." if why_not else restart)
            self._keep(is_restarting=self._acts and not why_not)
        if self._watched.is_restarting:
            self._slurm.requeue_and_hold(job)

    def _record(self, interruption: Interruption, taken_out: TakenOut, then: str) -> None:
        drained, avoided, verb = taken_out.drained, taken_out.avoided, "is" if self._acts else "would be"
        outcome = [
            f"{fold(drained)} {verb} drained." if drained else "No node is drained.",
            *(f"{name}: {why}." for name, why in taken_out.not_drained.items()),
            *([f"It {verb} kept off {fold(avoided)}."] if avoided else []),
            then,
        ]
        done = replace(interruption, is_acted_on=self._acts, outcome=" ".join(outcome))
        done = replace(done, drained=drained, avoided=avoided) if self._acts else done
        self._keep(interruptions=(*(each for each in self._watched.interruptions if each.attempt < done.attempt), done))
        self._say_plainly(f"Job {self._id}: {done.outcome}")
        for name in {each.host for each in done.verdict.culprits}.intersection(done.nodes):
            self._context.journal.log(str(name), EVENT, f"job {self._id} failed here: {done.cause}")

    def _while_pending(self, job: Job) -> None:
        watched = self._watched
        if watched.is_restarting or watched.state != job.state_name:
            # What an earlier attempt or job wrote into its log is no part of the next.
            with suppress(OSError):
                logs = JobLogs(self._context, job, watched.attempts[-1].nodes if watched.attempts else ())
                self._keep(read_to=logs.read_on(watched.read_to).ends)
        self._keep(state=job.state_name, ended_at=None, has_failed=False)
        restarts = watched.is_restarting and self._acts
        avoided = watched.interruptions[-1].avoided if restarts else ()
        if awaited := [each for each in job.required_nodes if each in avoided or self._is_out(each)]:
            if not self._acts:
                raise RackctlError(f"it asks for {fold(awaited)}, which takes no jobs. With --act it would get another")
            self._slurm.keep_off(job, awaited)
            self._say(f"no longer asks for {fold(awaited)}")
        if restarts:
            self._slurm.exclude(job, avoided)
            self._slurm.start_now(job)
            if job.is_held_by_requeue:
                self._slurm.release(job)
            self._keep(is_restarting=False)
        elif job.reason == "BadConstraints" and self._acts:
            self._allow_doubted_nodes(job)

    def _allow_doubted_nodes(self, job: Job) -> None:
        """Too few others are left, and Slurm would hold the job for ever."""
        if ours := {name for each in self._watched.interruptions for name in each.avoided} & {*job.excluded_nodes}:
            self._slurm.allow(job, ours)
            self._say(f"cannot start without {fold(ours)}, so it may run there again")

    def _is_out(self, name: str) -> bool:
        state = scheduler.state_of(name, fresh=False) if (scheduler := self._scheduler) else None
        return state is not None and state.takes_jobs is False
