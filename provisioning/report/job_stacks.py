"""A running job's folded stacks, and the verdict on them."""

from provisioning.model.live_job import AlikeRanks
from provisioning.model.names import fold
from provisioning.report import jobs
from provisioning.report.terminal import Document, Output, unattributed, values_of
from provisioning.rules.training.leads import ranks_in_words
from provisioning.workflows.jobs.inspection import Inspection

_MOST_GROUPS, _MOST_FRAMES = 8, 12
_STATES = {"T": ", stopped", "D": ", waiting in the kernel", None: ""}


def _group_json(group: AlikeRanks) -> Document:
    return {"ranks": [values_of(each, "rank host pid") for each in group.workers], **values_of(group, "state frames")}


def _group_lines(group: AlikeRanks) -> list[str]:
    ranks = ranks_in_words(each.rank or 0 for each in group.workers)
    count = f" ({len(group.workers)} in all)" if ranks.endswith("...") else ""
    hosts, left_out = fold({each.host or "" for each in group.workers}), len(group.frames) - _MOST_FRAMES
    frames = [*group.frames[:_MOST_FRAMES], *([f"and {left_out} outer frames"] if left_out > 0 else [])]
    return ["", f"{ranks}{count} on {hosts}{_STATES[group.state]}", *(f"    {each}" for each in frames or ["no stack"])]


def _stack_lines(groups: list[AlikeRanks]) -> list[str]:
    """The last is where most ranks are, so it is always shown."""
    shown = list(map(_group_lines, groups))
    if len(shown) > _MOST_GROUPS + 1:
        shown[_MOST_GROUPS - 1 : -1] = [["", f"and {len(shown) - _MOST_GROUPS} more stacks; --json has them all"]]
    return [line for each in shown for line in each]


def folded_stacks(of: Inspection) -> Output:
    found, verdict = of.capture, jobs.verdict(of.verdict)
    document = {
        "job": of.job.id,
        "attempt": of.job.attempt,
        "folder": str(found.folder),
        "moving": found.is_moving if found.ranks else None,
        "stacks": list(map(_group_json, of.groups)),
        **verdict.document,
    }
    if not found.ranks:
        notes = (line for each in of.verdict.findings for line in unattributed(each))
        return Output(document, [f"No rank of job {of.job.id} was seen.", *notes], verdict.has_problems)
    heading = (
        f"Job {of.job.id} is at work: {found.sign}." if found.is_moving else f"Job {of.job.id} is not seen to move."
    )
    lines = [heading, *_stack_lines(of.groups), "", *verdict.lines, "", f"Saved in {found.folder}"]
    return Output(document, lines, verdict.has_problems)
