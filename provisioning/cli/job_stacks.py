"""`job stacks`."""

from pathlib import Path

import click

from provisioning.cli.invocation import Invocation, invoked, is_a_number, timeout_option


@click.command()
@click.argument("job_id", metavar="JOB")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Save the files in this new folder. Default: with the job's evidence in the site.",
)
@click.option(
    "--interval",
    type=click.FloatRange(0, 3600),
    callback=is_a_number,
    metavar="SECONDS",
    help="The time between the two looks. Default: 5.",
)
@timeout_option("The time that a node has for each question. Default: 40.")
@invoked()
def stacks(call: Invocation, job_id: str, output: Path | None, interval: float | None, timeout: float | None) -> int:
    """Show where each rank of a running job is, with the odd ones first.

    It looks twice over SSH, and saves the ranks' states and stacks, NCCL's RAS report and the flight recorder's dumps.
    It neither pauses nor signals the job.
    """
    from provisioning.report.job_stacks import folded_stacks
    from provisioning.workflows.jobs.inspection import inspect_job

    return call.finish(folded_stacks(inspect_job(call.context(), job_id, output, interval, timeout)))
