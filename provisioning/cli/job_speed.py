"""`job speed`."""

from pathlib import Path

import click

from provisioning.cli.invocation import NEW_FILE, Invocation, invoked
from provisioning.model.errors import RackctlError


@click.command()
@click.argument("job_or_paths", metavar="JOB|PATH...", nargs=-1, required=True)
@click.option("--expected-mfu", "mfu", type=float, metavar="PERCENT", help="The MFU of a sound run, such as 41.")
@click.option("--expected-step-time", "step_seconds", type=float, metavar="SECONDS", help="Or its time for a step.")
@click.option(
    "--expected-tflops", "tflops", type=float, metavar="TFLOPS", help="Or its TFLOP/s, as the log counts them."
)
@click.option("--out", type=NEW_FILE, help="Also draw it on this HTML page.")
@invoked()
def speed(call: Invocation, job_or_paths: tuple[str, ...], out: Path | None, **expected: float | None) -> int:
    """Draw a job's speed, and name its pattern, the likely causes and any straggler.

    Give a Slurm job's id, or its logs, CSV files and flight-recorder dumps. Files need no site. Without an expected
    value, the run is compared with its own best stretch. It drains nothing.
    """
    from provisioning.model.speed import Measure
    from provisioning.report import job_speed as report
    from provisioning.workflows.jobs import speed as workflow
    from provisioning.workflows.jobs.why import job_id_in

    given = [(Measure(name), value) for name, value in expected.items() if value is not None]
    if len(given) > 1:
        raise RackctlError("Give only one of --expected-mfu, --expected-step-time and --expected-tflops.")
    for measure, value in given:
        if measure is Measure.MFU and not 1 < value <= 100:
            raise RackctlError(f"--expected-mfu is in percent, such as 41. It cannot be {value:g}.")
        if not 1e-6 < value < 1e9:
            raise RackctlError(f"The expected value cannot be {value:g}. Give what a sound run logs.")
    wanted, paths = next(iter(given), None), list(map(Path, job_or_paths))
    if out and out.resolve() in map(Path.resolve, paths):
        raise RackctlError(f"The page would replace {out}. Give --out another file.")
    job_id = job_id_in(job_or_paths)
    found = workflow.speed_of_job(call.context(), job_id, wanted) if job_id else workflow.speed_of_files(paths, wanted)
    if out:
        report.write_page(found, f"job {job_id}" if job_id else paths[0].resolve().name, out)
    return call.finish(report.verdict(found, out))
