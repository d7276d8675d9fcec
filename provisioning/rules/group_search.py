"""Finds the nodes that make a group test fail, when the test cannot say which member it was.

The nodes stand in a grid. The rows are tested, then the columns. A node that was in a passing group is good, and each
of the others is tested beside good ones.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Group = tuple[str, ...]
Round = Callable[[Sequence[Group]], Sequence[bool]]
"""Runs groups that share no node, and says which passed."""


@dataclass(frozen=True)
class Search:
    culprits: tuple[str, ...]
    undecided: tuple[str, ...]
    """They were in a group whose failure no culprit explains, or there was no good node to try them with."""


def search(names: Sequence[str], group_size: int, run_round: Round) -> Search:
    good: set[str] = set()
    failed: list[Group] = []

    def run(groups: Sequence[Group]) -> None:
        groups = [each for each in groups if len(each) > 1]
        for group, passed in zip(groups, run_round(groups) if groups else (), strict=True):
            if passed:
                good.update(group)
            else:
                failed.append(group)

    # Larger grids would have columns larger than a group.
    grids = [_rows(block, group_size) for block in _split(names, math.ceil(len(names) / group_size**2))]
    run([row for grid in grids for row in grid])
    run([column for grid in grids if any(set(row) - good for row in grid) for column in _columns(grid)])
    suspects, culprits = [name for name in names if name not in good], []
    while suspects and good:
        partners = [name for name in names if name in good]
        batch, suspects = suspects[: len(partners)], suspects[len(partners) :]
        each = min(len(partners) // len(batch), group_size - 1)
        run([(name, *partners[at * each : (at + 1) * each]) for at, name in enumerate(batch)])
        culprits += [name for name in batch if name not in good]
    unexplained = {name for group in failed if not set(group) & set(culprits) for name in group}
    return Search(tuple(culprits), tuple(name for name in names if name in unexplained or name in suspects))


def _split(names: Sequence[str], pieces: int) -> list[Group]:
    return [tuple(names[at * len(names) // pieces : (at + 1) * len(names) // pieces]) for at in range(pieces)]


def _rows(block: Group, group_size: int) -> list[Group]:
    return _split(block, max(math.ceil(len(block) / group_size), math.isqrt(len(block))))


def _columns(rows: Sequence[Group]) -> list[Group]:
    return [tuple(row[at] for row in rows if at < len(row)) for at in range(max(map(len, rows)))]
