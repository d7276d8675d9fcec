"""`job stacks`: captures a running job, folds its ranks' stacks, and gives the verdict on the captured files."""

from dataclasses import dataclass, replace
from pathlib import Path

from provisioning.drivers.schedulers.slurm_jobs import is_a_job_id
from provisioning.model.errors import RackctlError
from provisioning.model.findings import any_blocks
from provisioning.model.live_job import AlikeRanks
from provisioning.model.training import Job, JobState, JobVerdict
from provisioning.rules.causes import finding
from provisioning.rules.training.folding import fold_ranks
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import ask_for, folder_of
from provisioning.workflows.jobs.stacks import INTERVAL, Capture, capture
from provisioning.workflows.jobs.why import why_of_files


@dataclass(frozen=True)
class Inspection:
    job: Job
    capture: Capture
    groups: list[AlikeRanks]
    verdict: JobVerdict


def inspect_job(
    context: Context, job_id: str, output: Path | None, interval: float | None, timeout: float | None
) -> Inspection:
    if output and output.is_dir() and any(output.iterdir()):
        raise RackctlError(f"{output} already has files, which would be mixed up with these. Name a new folder.")
    job = _running(context, job_id)
    folder = output or folder_of(context.site, job.id, job.attempt)
    found = capture(context, job, folder, INTERVAL if interval is None else interval, timeout)
    verdict = why_of_files(context, [found.folder]) if found.ranks else JobVerdict()
    notes = [finding("job.not_captured", *found.problems)] if found.problems else []
    if found.ranks and not found.is_moving and not any_blocks(verdict.findings):
        notes.insert(0, finding("job.standing_still", "nothing shows that the job moved between two looks"))
    verdict = replace(verdict, findings=(*verdict.findings, *notes))
    return Inspection(job, found, fold_ranks(found.ranks, [*verdict.culprits, *verdict.suspects]), verdict)


def _running(context: Context, job_id: str) -> Job:
    if not is_a_job_id(job_id):
        raise RackctlError(f"'{job_id}' is not a Slurm job's id. For saved files, run `rackctl job why PATH`.")
    if (job := ask_for(context, job_id)) is None:
        raise RackctlError(f"Slurm has no job {job_id}, or has forgotten it. `squeue` lists those that run.")
    # One that is being ended can hang too, on a process that cannot be killed.
    if job.state not in (JobState.RUNNING, JobState.ENDING) or job.state_name == "SUSPENDED" or not job.nodes:
        raise RackctlError(f"The job {job_id} is {job.state_name}, not running. Try `rackctl job why {job_id}`.")
    return job
