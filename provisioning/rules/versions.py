"""Compares firmware versions, which are not all numbers."""

import re


def compare(installed: str, wanted: str) -> int | None:
    """Negative if the installed one is older, 0 if they are the same, and None where their order cannot be told."""
    ours, theirs = (re.split(r"[._-]", each.strip().upper()) for each in (installed, wanted))
    if sorted(map(len, (ours, theirs))) == [3, 4] and all(map(_is_mellanox, (ours, theirs))):
        ours, theirs = ([*each[:2], "".join(each[2:])] for each in (ours, theirs))
    if all(part.isdecimal() for part in ours + theirs):
        width = max(len(ours), len(theirs))
        return _order(*([*map(int, each), *[0] * (width - len(each))] for each in (ours, theirs)))
    if len(ours) == len(theirs) > 1 and all(re.fullmatch("[0-9A-F]{2}", part) for part in ours + theirs):
        return _order(*([int(part, 16) for part in each] for each in (ours, theirs)))
    # Such as 4301A56 and 4301A70: the numbers tell only if the letters are the same.
    letters, numbers = (
        [re.findall(pattern, ".".join(each)) for each in (ours, theirs)] for pattern in (r"\D+|(?<!\d)(?=\d)", r"\d+")
    )
    return _order(*([*map(int, each)] for each in numbers)) if letters[0] == letters[1] else None


def _is_mellanox(parts: list[str]) -> bool:
    """One version is 28.39.10.02 to an older iDRAC and 28.39.1002 to a newer one."""
    return re.fullmatch(r"\d\d\.\d\d\.\d\d\.?\d\d", ".".join(parts)) is not None


def _order(ours: list[int], theirs: list[int]) -> int:
    return (ours > theirs) - (ours < theirs)
