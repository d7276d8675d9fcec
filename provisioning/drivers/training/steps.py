"""The lines in which a job says how far it has come."""

import re
from collections.abc import Iterable, Sequence

STEP = re.compile(
    r"(?i)\b(?:global_step|step|iteration|iter)['\"]?[:= ]{1,12}(\d{1,9})\b(?![.:]\d)|\| *(\d{1,9})/\d+ \[\d"
)
"""Megatron's, torchtitan's, DeepSpeed's and most others, and a progress bar."""
_NO_PROGRESS = re.compile(r"(?i)error|traceback|cancelled|warn|checkpoint|resum|\bFile \"")


def step_in(line: str) -> int | None:
    found = STEP.search(line)
    return int(found[1] or found[2]) if found and not _NO_PROGRESS.search(line) else None


def last_step(lines: Sequence[str]) -> int | None:
    return first_step(reversed(lines))


def first_step(lines: Iterable[str]) -> int | None:
    steps = (step_in(line[:1000]) for line in lines)
    return next((each for each in steps if each is not None), None)
