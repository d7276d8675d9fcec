"""The verdict on a training job, and the record of a watched one."""

from collections import Counter
from collections.abc import Sequence

from provisioning.model.findings import any_blocks
from provisioning.model.training import FailureClass, JobVerdict, WatchedJob, Worker
from provisioning.report.terminal import Document, Output, duration, findings_json, iso_time, unattributed, values_of
from provisioning.rules.training.progress import effective_seconds

_MOST_NAMED = 8
_CLASSES = {
    FailureClass.HARDWARE: "hardware",
    FailureClass.SOFTWARE: "software, so no node needs to be drained",
    FailureClass.UNKNOWN: "not known to be hardware or software",
}


def verdict_json(of: JobVerdict) -> Document:
    return {
        "class": of.failure_class,
        "culprits": [values_of(each, "rank host") for each in of.culprits],
        "suspects": [values_of(each, "rank host") for each in of.suspects],
        "findings": findings_json(of.findings),
        "first_error": of.first_error,
        "last_step": of.last_step,
    }


def _named(workers: Sequence[Worker]) -> str:
    more = f", and {len(workers) - _MOST_NAMED} more" if len(workers) > _MOST_NAMED else ""
    return ", ".join(map(str, workers[:_MOST_NAMED])) + more or "none"


def verdict(of: JobVerdict) -> Output:
    has_problems = any_blocks(of.findings)
    lines = [f"Cause:     {_CLASSES[of.failure_class]}"] if has_problems else ["These files show no failure."]
    if has_problems or of.culprits or of.suspects:
        lines += [f"Culprits:  {_named(of.culprits)}", f"Suspects:  {_named(of.suspects)}"]
    lines += [] if of.last_step is None else [f"Last step: {of.last_step}"]
    return Output(
        verdict_json(of), [*lines, *(line for each in of.findings for line in unattributed(each))], has_problems
    )


def causes(job: WatchedJob) -> str:
    counts = Counter(each.cause for each in job.interruptions)
    return ", ".join(f"{count} {cause}" for cause, count in counts.most_common()) or "none"


def _watched_seconds(job: WatchedJob, now: float) -> float:
    return max((job.ended_at or now) - job.since, 1)


def effective(job: WatchedJob, now: float) -> str:
    seconds, whole = effective_seconds(job.attempts), _watched_seconds(job, now)
    return "unknown" if seconds is None else f"{min(seconds / whole, 1):.0%} of {duration(whole)}"


def watched(job: WatchedJob, now: float) -> Output:
    interruptions = [
        values_of(each, "attempt drained avoided outcome")
        | {"at": iso_time(each.at), "stall": each.is_stall}
        | verdict_json(each.verdict)
        for each in job.interruptions
    ]
    document = values_of(job, "id state") | {
        "interruptions": interruptions,
        "watched_seconds": round(_watched_seconds(job, now), 1),
        "effective_seconds": (seconds := effective_seconds(job.attempts)) and round(seconds, 1),
    }
    lines = [
        f"Job {job.id}: {job.state}",
        f"Interruptions:           {causes(job)}",
        f"Effective training time: {effective(job, now)}",
    ]
    return Output(document, lines, job.has_failed)
