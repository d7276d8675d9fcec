"""The verdict on a training job."""

from collections.abc import Sequence

from provisioning.model.findings import any_blocks
from provisioning.model.training import FailureClass, JobVerdict, Worker
from provisioning.report.terminal import Document, Output, findings_json, unattributed, values_of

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
