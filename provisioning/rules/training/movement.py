"""Whether two looks at a job show that it is at work. A rank that polls in a loop changes its stack too."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TypeVar

from provisioning.model.training import Dump, Stack

_COLLECTIVE = re.compile(
    r"(?:all_|reduce|broadcast|gather|scatter|barrier|monitored_barrier|send|recv)\w* \(.*distributed_c10d\.py:"
)
_WAITS = re.compile(
    r"(?i)[^ ]*(?:wait|sleep|pause|poll|spin|retry|backoff|barrier|acquire|exists|ready|is_?(?:done|complete|file))"
    r"|.*[(/](?:threading|queues?|selectors|socket|subprocess|connection|dataloader|logging/__init__)\.py:"
)
Key = TypeVar("Key")


def have_risen(before: Mapping[Key, int], after: Mapping[Key, int]) -> bool:
    return any(after[key] > before[key] for key in before.keys() & after.keys())


def sequence_numbers(dumps: Iterable[Dump]) -> dict[tuple[int, str], int]:
    return {(dump.rank, name): group.last_enqueued for dump in dumps for name, group in dump.groups.items()}


def stacks_have_moved(samples: Iterable[Stack]) -> bool:
    """One rank cannot get far without the others, so most must have moved."""
    seen = defaultdict(set)
    for each in samples:
        seen[each.worker].add(each.frames[::-1])
    moved = sum(any(_is_a_move(*pair) for pair in combinations(stacks, 2)) for stacks in seen.values())
    return moved * 2 > len(seen)


def _is_a_move(one: Sequence[str], other: Sequence[str]) -> bool:
    """Each begins with its outermost frame. A move is to or from a collective, or between two calls that do work."""
    fork = next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    if fork is None:
        return False
    # Two lines of one function, or two functions that one line calls.
    first_call = fork + (one[fork].partition(" (")[0] == other[fork].partition(" (")[0])
    if any(map(_COLLECTIVE.match, one[:first_call])):
        return False
    calls = one[first_call:], other[first_call:]
    if any(_COLLECTIVE.match(frame) for frames in calls for frame in frames):
        return True
    return all(calls) and not any(map(_WAITS.match, (*one[fork:], *other[fork:])))
