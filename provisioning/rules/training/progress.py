"""How far a watched job has come, whether it has stalled, and whether a restart is of any use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from provisioning.model.training import Interruption, Job, JobVerdict, Progress
from provisioning.rules.census import counted
from provisioning.rules.training.settling import has_failed, repeats_the_step

_TIMES_THE_LONGEST_QUIET = 5
_PROGRESS_WITHOUT_STEPS = 3600


def after_output(of: Progress, first: int | None, last: int | None, now: float) -> Progress:
    """The log has grown, by these steps if by any. Only a silence that we saw, between two steps, is learnt."""
    quiet = max(of.quiet, of.seen_at - of.wrote_at) if of.last_step is not None else 0
    is_a_step = last not in (None, of.last_step)
    # Only the steps that the first reading finds can be old.
    may_be_old = of.may_be_old and is_a_step == (of.last_step is None)
    of = replace(of, wrote_at=now, seen_at=now, quiet=quiet, may_be_old=may_be_old)
    if last is None or not is_a_step:
        return of
    of = replace(of, has_counted_anew=of.has_counted_anew or last < (of.last_step or 0))
    if of.first_step is None:
        of = replace(of, resumed_from=first, first_step=last, first_at=now)
    return replace(of, last_step=last, last_at=now, quiet=0, longest_quiet=max(of.longest_quiet, quiet))


def is_stalled(attempts: Sequence[Progress], stall_after: float) -> bool:
    """A start can be silent for very long, and so can a job whose steps rackctl cannot read."""
    present, longest = attempts[-1], max(each.longest_quiet for each in attempts)
    limit = max(stall_after, _TIMES_THE_LONGEST_QUIET * longest)
    return present.last_step is not None and not present.may_be_old and present.seen_at - present.wrote_at > limit


def why_not_restart(
    job: Job, verdict: JobVerdict, attempts: Sequence[Progress], earlier: Sequence[Interruption], most: int
) -> str | None:
    if not has_failed(verdict):
        return "somebody stopped it"
    if not job.may_requeue:
        return "it was submitted with --no-requeue"
    failed = [each for each in earlier if has_failed(each.verdict)]
    if verdict.findings[0].cause != "job.node_lost" and repeats_the_step(verdict, failed):
        when = "before its first step" if verdict.last_step is None else f"after step {verdict.last_step}"
        return f"it has failed twice {when}"
    if (fruitless := _restarts_without_progress(attempts, earlier)) >= most:
        return f"{counted(fruitless, 'restart')} in a row got no further"
    return None


def _restarts_without_progress(attempts: Sequence[Progress], earlier: Sequence[Interruption]) -> int:
    failed = {each.attempt for each in earlier if has_failed(each.verdict)}
    best, count, counts_anew = -1, 0, any(each.has_counted_anew for each in attempts)
    for before, each in zip((None, *attempts), attempts, strict=False):
        if each.last_step is None:
            is_further = best < 0 and each.seen_at - each.started_at >= _PROGRESS_WITHOUT_STEPS
        else:
            has_lasted = (each.last_at or 0) - (each.first_at or 0) >= _PROGRESS_WITHOUT_STEPS
            is_further = each.last_step > best or (counts_anew and has_lasted)
        if is_further:
            best, count = max(best, -1 if each.last_step is None else each.last_step), 0
        elif before and before.attempt in failed:
            count += 1
    return count


def effective_seconds(attempts: Sequence[Progress]) -> float | None:
    """The time that went into steps which no later attempt had to repeat. None if no step was seen."""
    stepping = [each for each in attempts if each.first_step is not None]
    resumed = [each.resumed_from for each in stepping[1:]]
    return sum(_kept_seconds(*each) for each in zip_longest(stepping, resumed)) if stepping else None


def _kept_seconds(of: Progress, repeated_from: int | None) -> float:
    first, last = of.first_step or 0, of.last_step or 0
    kept = last if repeated_from is None else min(last, repeated_from - 1)
    return ((of.last_at or 0) - (of.first_at or 0)) * (kept - first) / (last - first) if kept > first else 0
