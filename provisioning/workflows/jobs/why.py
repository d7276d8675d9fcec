"""Says who is behind a job's failure. It changes nothing, and keeps nothing."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from provisioning.drivers.schedulers.slurm_jobs import is_a_job_id
from provisioning.drivers.training.files import JobFiles, files_in
from provisioning.model.errors import RackctlError
from provisioning.model.training import FailureClass, Job, JobEvidence, JobState, JobVerdict, WatchedJob
from provisioning.rules.causes import finding
from provisioning.rules.training import settling
from provisioning.rules.training.verdict import judge_job
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import JobLogs, ask_for, folder_of, nodes_named
from provisioning.workflows.jobs.nodes import NodeCheck, Period, names_by_address
from provisioning.workflows.jobs.outdated import drop_outdated, last_logged_step


def job_id_in(arguments: Sequence[str]) -> str | None:
    """A file of that name comes first."""
    is_one = len(arguments) == 1 and is_a_job_id(arguments[0]) and not Path(arguments[0]).exists()
    return arguments[0] if is_one else None


def why_of_files(context: Context | None, paths: Sequence[Path]) -> JobVerdict:
    """With a site, it also asks the nodes that the files name."""
    if not (files := files_in(paths)):
        raise RackctlError(f"There is no file in {paths[0]}. Name a job's log, or a folder with its files.")
    if context is None:
        return judge_job(JobFiles(files).read())
    verdict, evidence = judge_files(context, files)
    named = {each.host for each in (*verdict.culprits, *verdict.suspects) if each.host}
    hosts = named or {each.host for each in evidence.placed if each.host}
    return _with_the_nodes(context, verdict, sorted(hosts), Period.before(max(each.stat().st_mtime for each in files)))


def judge_files(
    context: Context, files: Sequence[Path], *, only_the_last: bool = False
) -> tuple[JobVerdict, JobEvidence]:
    names = names_by_address(context)
    evidence = JobFiles(files, names).read(only_the_last=only_the_last)
    return judge_job(evidence, names), evidence


def as_slurm_saw_it(verdict: JobVerdict, job: Job) -> JobVerdict:
    """A job that Slurm calls failed has failed, even if its log says nothing."""
    is_stopped = any(each.cause == "job.stopped" for each in verdict.findings)
    if job.state is not JobState.FAILED or settling.has_failed(verdict) or is_stopped:
        return verdict
    cause = {"NODE_FAIL": "job.node_lost", "OUT_OF_MEMORY": "job.host_oom"}.get(job.state_name, "job.failed")
    notes = (each for each in verdict.findings if not each.blocks)
    failure_class = FailureClass.SOFTWARE if cause == "job.host_oom" else FailureClass.UNKNOWN
    return JobVerdict(
        failure_class, findings=(finding(cause, f"Slurm says {job.state_name}"), *notes), last_step=verdict.last_step
    )


def why_of_job(context: Context, job_id: str) -> JobVerdict:
    """Of its present attempt, or if that has not failed, of the last that `job watch` has seen fail."""
    job = ask_for(context, job_id)
    watched = context.journal.jobs.get(job.id if job else job_id) or WatchedJob(job_id)
    recorded = watched.interruptions[-1] if watched.interruptions else None
    if job is None and recorded is None:
        if not (saved := folder_of(context.site, job_id)).exists():
            raise RackctlError(f"Slurm has no job {job_id}, or has forgotten it. Name the job's log instead.")
        return why_of_files(context, [saved])
    if job is None or (recorded and (job.state is JobState.PENDING or recorded.attempt == job.attempt)):
        assert recorded
        return recorded.verdict
    verdict = as_slurm_saw_it(_judge_its_files(context, job, watched), job)
    if recorded and not settling.has_failed(verdict):
        note = finding("job.restarted", f"this is attempt {recorded.attempt}; attempt {job.attempt} has not failed")
        return replace(recorded.verdict, findings=(*recorded.verdict.findings, note))
    end = min(job.ended_at or context.clock.now(), context.clock.now())
    verdict = _with_the_nodes(context, verdict, job.nodes, Period.before(end, job.started_at))
    return settling.with_the_history(verdict, job.nodes, watched.interruptions)


def _judge_its_files(context: Context, job: Job, watched: WatchedJob) -> JobVerdict:
    kept = folder_of(context.site, job.id, job.attempt)
    with tempfile.TemporaryDirectory(dir=context.site.state_folder) as folder:
        try:
            JobLogs(context, job).save(Path(folder), job.attempt, watched.marks)
        except OSError as error:
            logs = " and ".join(job.logs)
            raise RackctlError(
                f"The log of job {job.id}, {logs}, cannot be read: {error.strerror}. Name a copy."
            ) from None
        captures = drop_outdated(kept, Path(folder), last_logged_step(context, job))
        return judge_files(context, files_in([Path(folder), *captures]))[0]


def _with_the_nodes(context: Context, verdict: JobVerdict, hosts: Sequence[str], period: Period) -> JobVerdict:
    if not (settling.has_failed(verdict) and (nodes := nodes_named(context, hosts))):
        return verdict
    try:
        return settling.with_the_nodes(verdict, NodeCheck(context, nodes, period).evidence())
    except RackctlError as error:
        # The files' own verdict is worth more than an error.
        note = finding("job.nodes_not_asked", str(error))
        return replace(verdict, findings=(*verdict.findings, note))
