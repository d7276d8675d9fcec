"""`job why` and `job watch`, and the group of the commands for training jobs."""

import os
from pathlib import Path

import click

from provisioning.cli.invocation import Invocation, invoked, tell
from provisioning.cli.job_speed import speed
from provisioning.cli.job_stacks import stacks


@click.group()
def job() -> None:
    """Find the node behind a training job's crash, hang or slowdown."""


@job.command()
@click.argument("job_or_paths", metavar="JOB|PATH...", nargs=-1, required=True)
@invoked()
def why(call: Invocation, job_or_paths: tuple[str, ...]) -> int:
    """Say which rank and node a job's failure began at, and whether it is hardware.

    Give a Slurm job's id, or its files and folders: logs, flight-recorder dumps, and the output of py-spy, ps and
    ncclras. Files need no site. With a site, it also checks the job's nodes. It changes nothing.
    """
    from provisioning.report import jobs as report
    from provisioning.workflows.jobs import why as workflow

    if job_id := workflow.job_id_in(job_or_paths):
        return call.finish(report.verdict(workflow.why_of_job(call.context(), job_id)))
    has_a_site = call.folder or os.environ.get("RACKCTL_SITE") or Path("site.yml").exists()
    found = workflow.why_of_files(call.context() if has_a_site else None, list(map(Path, job_or_paths)))
    return call.finish(report.verdict(found))


@job.command()
@click.argument("job_id", metavar="JOB")
@click.option("--act", is_flag=True, help="Drain a faulty node and restart the job, without asking.")
@invoked()
def watch(call: Invocation, job_id: str, act: bool) -> int:
    """Follow a Slurm job to its end, and restart it without the faulty node.

    After a crash or a stall it saves the evidence, names the cause and checks the job's nodes. Without --act it changes
    neither the job nor a node, and says what it would do. It never restarts a job that was cancelled.
    """
    from provisioning.report import jobs as report
    from provisioning.report.watch import with_the_time
    from provisioning.workflows.watch.job_loop import follow_job

    context = call.context()
    watched = follow_job(context, call.site, job_id, lambda line: tell(with_the_time(line)), acts=act)
    return call.finish(report.watched(watched, context.clock.now()))


job.add_command(speed)
job.add_command(stacks)
