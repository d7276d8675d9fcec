"""A lead: what one kind of evidence says about where a failure began."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from provisioning.model.training import FailureClass, Worker

_MOST_LINES = 4


@dataclass(frozen=True)
class Lead:
    cause: str
    evidence: Sequence[str]
    culprits: Sequence[Worker] = ()
    suspects: Sequence[Worker] = ()
    failure_class: FailureClass = FailureClass.UNKNOWN


def few(lines: Iterable[str]) -> list[str]:
    listed = list(dict.fromkeys(lines))
    more = [f"and {len(listed) - _MOST_LINES} more like these"] if len(listed) > _MOST_LINES else []
    return [*listed[:_MOST_LINES], *more]


def ranks_in_words(ranks: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for rank in (ordered := sorted(set(ranks))):
        spans.append([spans.pop()[0] if spans and spans[-1][1] + 1 == rank else rank, rank])
    listed = [str(first) if first == last else f"{first}-{last}" for first, last in spans]
    return f"rank{'s' * (len(ordered) > 1)} {','.join(listed[:12])}{',...' * (len(listed) > 12)}"
