"""Folds the ranks that are in the same place, so that the odd ones stand out."""

from collections import defaultdict
from collections.abc import Iterable

from provisioning.model.live_job import AlikeRanks, RankLook
from provisioning.model.training import Worker


def fold_ranks(ranks: Iterable[RankLook], named: Iterable[Worker]) -> list[AlikeRanks]:
    """First those that a verdict has `named`, and then the rarest. A stopped rank can have everybody's stack."""
    alike, first = defaultdict(list), {each.rank for each in named}
    for each in ranks:
        state = "T" if each.is_stopped else "D" if each.state == "D" else None
        alike[state, each.stacks[-1].frames if each.stacks else ()].append(each.worker)
    groups = (AlikeRanks(tuple(workers), state, frames) for (state, frames), workers in alike.items())
    return sorted(
        groups, key=lambda each: (any(one.rank not in first for one in each.workers), len(each.workers), not each.state)
    )
