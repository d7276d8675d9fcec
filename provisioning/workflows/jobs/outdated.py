"""A capture shows where a job stood. Once the job has made another step, it would blame the wrong rank."""

import filecmp
from contextlib import suppress
from pathlib import Path

from provisioning.drivers.training.steps import last_step
from provisioning.model.training import Job
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import JobLogs

_NOTE = "last-step.md"


def last_logged_step(context: Context, job: Job) -> int | None:
    with suppress(OSError):
        return last_step(JobLogs(context, job).read_on({}).lines)
    return None


def note_step(capture: Path, step: int | None) -> None:
    (capture / _NOTE).write_text(str(step))


def drop_outdated(attempt: Path, saved: Path, step: int | None) -> list[Path]:
    """Returns the attempt's captures that still hold. Takes the dumps that the others asked for out of `saved`."""
    notes = sorted(attempt.glob(f"**/live/{_NOTE}"))
    outdated = [each.parent for each in notes if step is not None and each.read_text() != str(step)]
    for asked in (dump for each in outdated for dump in each.glob("*/rank_*.dump")):
        copy = saved / "flight-recorder" / asked.stem
        if copy.exists() and filecmp.cmp(asked, copy, shallow=False):
            copy.unlink()
    return [each.parent for each in notes if each.parent not in outdated]
