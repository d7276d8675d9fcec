"""One failed attempt of a watched job: its evidence, its verdict, and the nodes that the next must do without."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.drivers.training.files import files_in
from provisioning.model.findings import Retest
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.training import FailureClass, Interruption, Job, JobVerdict, WatchedJob, Worker
from provisioning.model.verdicts import Observation, Source
from provisioning.rules.causes import finding
from provisioning.rules.health.history import EVERY_CAUSE
from provisioning.rules.training import settling
from provisioning.rules.training.verdict import about
from provisioning.rules.watch.decisions import own_faults
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import JobLogs, folder_of, nodes_by_name
from provisioning.workflows.jobs.nodes import NodeCheck, Period
from provisioning.workflows.jobs.outdated import drop_outdated
from provisioning.workflows.jobs.stacks import capture
from provisioning.workflows.jobs.why import as_slurm_saw_it, judge_files
from provisioning.workflows.node.recording import record_observation
from provisioning.workflows.watch.by_hand import require_scheduler
from provisioning.workflows.watch.taking_out import drain_for_a_fault, held_back

_REPEAT = "job.follows_the_node"


@dataclass(frozen=True)
class TakenOut:
    drained: tuple[str, ...]
    avoided: tuple[str, ...]
    """By Slurm's names."""
    not_drained: Mapping[str, str]
    """Those with a fault of their own, each with the reason."""


class FailedAttempt:
    """It is the last of `watched.attempts`, even if Slurm has already requeued the job."""

    def __init__(self, context: Context, job: Job, watched: WatchedJob) -> None:
        self._context, self._job, self._watched, self._progress = context, job, watched, watched.attempts[-1]
        self._nodes = nodes_by_name(context, self._progress.nodes)
        self.folder = folder_of(context.site, job.id, self._progress.attempt)
        self.earlier = [each for each in watched.interruptions if each.attempt < self._progress.attempt]
        self.reached: set[str] = set()
        self._silent: set[str] = set()

    def is_moving(self) -> bool:
        return capture(self._context, self._job, self.folder / "stall").is_moving

    def judge(self, *, is_stall: bool, needs_logs: bool = True) -> Interruption:
        """If it `needs_logs`, raises OSError when they cannot be saved."""
        context, attempt, now = self._context, self._progress.attempt, self._context.clock.now()
        with nullcontext() if needs_logs else suppress(OSError):
            JobLogs(context, self._job, self._progress.nodes).save(self.folder / "logs", attempt, self._watched.marks)
        drop_outdated(self.folder, self.folder / "logs", self._progress.last_step)
        folders = [self.folder / "logs", *(self.folder.glob("stall") if is_stall else ())]
        # A log that several jobs append to can hold an earlier one's error.
        verdict, _ = judge_files(context, files_in(folders), only_the_last=True)
        verdict = self._as_a_failure(verdict, is_stall=is_stall)
        names = tuple(node.name for node in self._nodes.values())
        if settling.has_failed(verdict):
            verdict = settling.with_the_history(self._with_the_nodes(verdict), names, self.earlier)
        return Interruption(attempt, now, verdict, names, is_stall=is_stall)

    def _as_a_failure(self, verdict: JobVerdict, *, is_stall: bool) -> JobVerdict:
        """So that its first finding says why the attempt has ended."""
        progress, verdict = self._progress, as_slurm_saw_it(verdict, self._job)
        verdict = replace(verdict, last_step=progress.last_step) if verdict.last_step is None else verdict
        if settling.has_failed(verdict):
            return verdict
        if is_stall:
            found = finding("job.hang", f"its log has not grown for {progress.seen_at - progress.wrote_at:.0f} seconds")
        elif lost := self._lost_by_slurm():
            # If it ran the job's script, nothing was left to write that into the log.
            workers, why = tuple(Worker(host=each) for each in lost), f"Slurm has lost contact with {fold(lost)}"
            found = about(finding("job.node_lost", why), workers)
            return JobVerdict(culprits=workers, findings=(found,), last_step=verdict.last_step)
        else:
            stopped = (each for each in verdict.findings if each.cause == "job.stopped")
            found = next(stopped, finding("job.stopped", "it was requeued, and its log shows no failure"))
        notes = (each for each in verdict.findings if not each.blocks and each.cause != "job.stopped")
        return JobVerdict(findings=(found, *notes), last_step=verdict.last_step)

    def _lost_by_slurm(self) -> list[str]:
        scheduler = require_scheduler(self._context)
        return [name for name in self._names() if (state := scheduler.state_of(name, fresh=False)) and state.is_absent]

    def _with_the_nodes(self, verdict: JobVerdict) -> JobVerdict:
        period = Period.before(self._context.clock.now(), self._progress.started_at)
        check = NodeCheck(self._context, list(self._nodes.values()), period)
        evidence = check.evidence()
        # Whether a silent node is dead or only booting is for `watch` to say.
        check.sweep.conclude(reached := [each for each in check.assessments if each.was_reached])
        self.reached = {each.node.name for each in reached}
        self._silent = {each.node.name for each in check.assessments} - self.reached
        return settling.with_the_nodes(verdict, evidence)

    def _record_a_repeat(self, verdict: JobVerdict) -> None:
        """It becomes the node's own fault, which no idle check clears."""
        if (found := verdict.findings[0]).cause == _REPEAT:
            evidence = tuple(f"job {self._job.id}: {line}" for line in found.evidence)
            own = replace(found, part=None, evidence=evidence, retest=Retest.MENDED)
            for node in self._among(verdict.faulty_hosts):
                seen = Observation((own,), self._context.clock.monotonic(), blind_to=EVERY_CAUSE)
                record_observation(self._context, node, Source.REPAIRS, seen)

    def _among(self, names: Sequence[str]) -> list[Node]:
        """A job's owner can write any host into a log. Only the job's own nodes count."""
        return [node for node in self._nodes.values() if node.name in names]

    def take_out(self, verdict: JobVerdict, *, acts: bool) -> TakenOut:
        """Unless it `acts`, only says what it would do. Raises SchedulerError."""
        if verdict.failure_class is FailureClass.SOFTWARE or not settling.has_failed(verdict):
            return TakenOut((), (), {})
        self._record_a_repeat(verdict)
        context, scheduler = self._context, require_scheduler(self._context)
        faulty = {name: cause for name in self._names() if (cause := self._own_fault(name))}
        states = {name: scheduler.state_of(name, fresh=False) for name in self._names()}
        due = {name: cause for name, cause in faulty.items() if (state := states[name]) and state.needs_our_drain}
        held = (
            {name: each.why for name, each in held_back(context, due, self.reached, acts=acts).items()} if due else {}
        )
        for node in self._among([name for name in due if acts and name not in held]):
            if why_not := self._drain(scheduler, node, due[node.name]):
                held[node.name] = f"it has {due[node.name]} and is not drained: {why_not}"
        drained = tuple(name for name in due if name not in held)
        # With more silent than answering, it may be our network that is down.
        doubted = {*verdict.faulty_hosts, *held, *(self._silent if len(self._silent) <= len(self.reached) else ())}
        doubted |= {host} if (host := settling.repeated_host(verdict, self.earlier)) else set()
        in_service = {name for name, state in states.items() if state and state.takes_jobs} - set(drained)
        avoided = tuple(name for name, node in self._nodes.items() if node.name in doubted & in_service)
        return TakenOut(drained, avoided, held)

    def _drain(self, scheduler: Scheduler, node: Node, cause: str) -> str | None:
        """Returns why not. The job need not wait for a drain that `watch` can try again."""
        try:
            return None if drain_for_a_fault(self._context, scheduler, node, cause) else "another command has it"
        except SchedulerError as error:
            return str(error).rstrip(".")

    def _names(self) -> list[str]:
        return [node.name for node in self._nodes.values()]

    def _own_fault(self, name: str) -> str | None:
        faults = own_faults(self._context.journal.record(name))
        return next((each.cause for each in faults if settling.ends_a_job(each) or each.cause == _REPEAT), None)
