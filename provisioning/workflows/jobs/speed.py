"""Says how a job's speed has gone, and which rank holds it back. It changes nothing, and keeps nothing."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from provisioning.drivers.training.files import JobFiles, files_in
from provisioning.drivers.training.series import Samples
from provisioning.drivers.training.timings import Timings
from provisioning.model.errors import RackctlError
from provisioning.model.names import fold
from provisioning.model.speed import Measure, RankComparison, Series, SpeedVerdict
from provisioning.model.training import JobEvidence, JobState, Straggler
from provisioning.rules.causes import finding
from provisioning.rules.causes.speed import LIKELY
from provisioning.rules.training import from_dumps
from provisioning.rules.training.leads import few
from provisioning.rules.training.placement import Placement
from provisioning.rules.training.speed import judge_speed
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.evidence import JobLogs, ask_for, folder_of

Expected = tuple[Measure, float] | None
_NAMES = dict(zip(Measure, ("MFU", "step times", "TFLOP/s", "tokens a second", "samples a second"), strict=True))


def speed_of_files(paths: Sequence[Path], expected: Expected) -> SpeedVerdict:
    last = files_in(paths)
    return _judge(sorted(set(files_in(paths, every_attempt=True)) - set(last)), last, expected, str(paths[0]))


def speed_of_job(context: Context, job_id: str, expected: Expected) -> SpeedVerdict:
    """From its log, and from the earlier attempts that `job watch` has saved."""
    job = ask_for(context, job_id)
    saved = folder_of(context.site, job.id if job else job_id)
    if job is None or job.state is JobState.PENDING:
        if saved.exists():
            return speed_of_files([saved], expected)
        if job is None:
            raise RackctlError(f"Slurm has no job {job_id}, or has forgotten it. Name the job's log instead.")
        if not job.attempt:
            raise RackctlError(f"The job {job_id} has not started. Try again once it has made some steps.")
    watched, captured = context.journal.jobs.get(job.id), folder_of(context.site, job.id, job.attempt)
    with tempfile.TemporaryDirectory(dir=context.site.state_folder) as folder:
        try:
            JobLogs(context, job).save(Path(folder), job.attempt, watched.marks if watched else {})
        except OSError as error:
            logs = " and ".join(job.logs)
            raise RackctlError(
                f"{logs}, the log of job {job.id}, cannot be read: {error.strerror}. Name a copy."
            ) from None
        last = files_in([Path(folder), *([captured] if captured.exists() else [])])
        earlier = sorted(set(files_in([saved], every_attempt=True)) - set(last)) if saved.exists() else []
        verdict = _judge(earlier, last, expected, f"the log of job {job.id}")
    return _with_names(verdict, {"JOB": job.id} | ({"NODE": fold(job.nodes)} if job.nodes else {}))


def _judge(earlier: Sequence[Path], last: Sequence[Path], expected: Expected, where: str) -> SpeedVerdict:
    """The ranks are compared only in the last attempt, since they may have moved to other nodes."""
    samples = Samples()
    unread = JobFiles(earlier, timings=Timings(samples)).read().unread
    evidence = JobFiles(last, timings=(timings := Timings(samples))).read()
    ranks, unread = _placed(timings.ranks, evidence), [*unread, *evidence.unread]
    series = _chosen(samples.series(), expected)
    if not (series or ranks.has_evidence or ranks.notes):
        raise RackctlError(
            f"There are no step times in {where}{f' ({unread[0]})' if unread else ''}. Name a log of Megatron, "
            "torchtitan, DeepSpeed or Hugging Face, or a CSV with the columns step and seconds, or step and mfu."
        )
    verdict = judge_speed(series, expected[1] if expected else None, ranks)
    notes = [finding("job.file_unreadable", *few(unread))] if unread else []
    return replace(verdict, findings=(*verdict.findings, *notes))


def _chosen(found: Mapping[Measure, Series], expected: Expected) -> Series | None:
    if expected and found and expected[0] not in found:
        raise RackctlError(
            f"These files give {' and '.join(_NAMES[each] for each in found)}, but no {_NAMES[expected[0]]}. "
            "Give the expected value of what they have, or none, to compare the run with its own best stretch."
        )
    return found.get(expected[0]) if expected else next(iter(found.values()), None)


def _placed(ranks: RankComparison, evidence: JobEvidence) -> RankComparison:
    dumps, placement = from_dumps.of_this_attempt(evidence.dumps), Placement(evidence, {})

    def with_hosts(slow: Sequence[Straggler]) -> list[Straggler]:
        return [replace(each, worker=placement.place(each.worker)) for each in slow]

    stragglers = with_hosts(ranks.stragglers or from_dumps.late_arrivals(dumps))
    suspects = [each for each in with_hosts(ranks.suspects) if all(each.worker != one.worker for one in stragglers)]
    return replace(ranks, stragglers=stragglers, suspects=suspects, has_evidence=ranks.has_evidence or len(dumps) > 1)


def _with_names(verdict: SpeedVerdict, names: Mapping[str, str]) -> SpeedVerdict:
    """So that the patterns' commands can be pasted."""
    findings = list(verdict.findings)
    for word, name in names.items():
        findings = [replace(f, advice=f.advice.replace(word, name)) if f.cause in LIKELY else f for f in findings]
    return replace(verdict, findings=tuple(findings))
