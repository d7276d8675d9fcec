"""Host ranges, port ids, MAC addresses and the order in which people expect names."""

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable

from provisioning.model.errors import RackctlError

_LARGEST_RANGE = 100_000
_NUMBERED = re.compile(r"([A-Za-z-]+)([0-9]{1,9})")
_DELL_PORT = re.compile(r"((?:NIC|InfiniBand)\.\w+\.\w+-[0-9]+)(-1)?")
_BRACKETS = re.compile(r"\[(\d+(?:\s*[-:]\s*\d+(?:/\d+)?)?(?:\s*,\s*\d+(?:\s*-\s*\d+(?:/\d+)?)?)*)\]")


def expand(host_range: str) -> list[str]:
    # It is slow to import, and `--help` does without.
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
    from ClusterShell.RangeSet import RangeSetException

    try:
        spans = re.findall(r"[\[,](\d+)-(\d+)", host_range)
        if any(int(last) - int(first) > _LARGEST_RANGE for first, last in spans):
            raise ValueError("it is too large")
        names = NodeSet(host_range, resolver=RESOLVER_NOGROUP)
        if not 0 < len(names) <= _LARGEST_RANGE:
            raise ValueError("it is empty or too large")
    except (NodeSetException, RangeSetException, ValueError) as error:
        raise RackctlError(f"'{host_range}' is not a host range ({error}). Write it like gpu[001-008,017].") from None
    return list(names)


def fold(names: Iterable[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    # Parsing thousands of names one by one is most of the time of `status`.
    numbers, others = defaultdict(list), []
    for name in names:
        if found := _NUMBERED.fullmatch(name):
            numbers[found[1]].append(found[2])
        else:
            others.append(name)
    ranges = (f"{stem}[{','.join(listed)}]" for stem, listed in numbers.items())
    return str(NodeSet.fromlist([*ranges, *others], resolver=RESOLVER_NOGROUP))


def retired_name(name: str, number: int) -> str:
    """Under which a retired server's history is kept. No sheet can have a name with a dot."""
    return f"{name}.retired.{number}"


def is_retired(name: str) -> bool:
    return ".retired." in name


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key under which Slot.2 comes before Slot.10."""
    return [(int(piece), "") if piece.isdecimal() else (-1, piece) for piece in re.split(r"(\d{1,18})", name)]


def spellings(port_id: str) -> tuple[str, ...]:
    """This one first. Dell names a port's first partition with and without its number: NIC.Slot.1-2-1, NIC.Slot.1-2."""
    found = _DELL_PORT.fullmatch(port_id)
    return (port_id, found[1] if found[2] else f"{port_id}-1") if found else (port_id,)


def normal_mac(text: object) -> str | None:
    """Lower-case with colons, or None for anything blank, zero or malformed."""
    return _normal_mac(text.strip().lower()) if isinstance(text, str) else None


@functools.lru_cache(maxsize=4096)
def _normal_mac(written: str) -> str | None:
    # An iDRAC drops the leading zeros of a neighbour's bytes.
    if re.fullmatch(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2}){5}", written):
        written = "".join(each.zfill(2) for each in written.split(":"))
    digits = re.sub(r"[:.\-\s]", "", written)
    if not re.fullmatch(r"[0-9a-f]{12}", digits) or digits in ("0" * 12, "f" * 12):
        return None
    return ":".join(digits[at : at + 2] for at in range(0, 12, 2))


def has_range(text: str) -> bool:
    return _BRACKETS.search(text) is not None


def spelled_out(text: str, most: int) -> list[str]:
    """gpu[01-03,07], Ansible's gpu[01:03], or [1-43/6] with a step. Raises ValueError with the reason."""
    pieces = _BRACKETS.split(text)
    choices = [_numbers(each, most) if place % 2 else [each] for place, each in enumerate(pieces)]
    if math.prod(map(len, choices)) > most:
        raise ValueError(f"the range is longer than {most}")
    return ["".join(each) for each in itertools.product(*choices)]


def _numbers(inside: str, most: int) -> list[str]:
    found: list[str] = []
    for span in inside.split(","):
        first, *rest = re.findall(r"\d+", span)
        if max(map(len, (first, *rest))) > 9:
            raise ValueError("a number in the range is too long")
        last, step = rest[0] if rest else first, int(rest[1]) if len(rest) > 1 else 1
        if int(last) < int(first) or not step:
            raise ValueError("a range counts upwards")
        numbers = range(int(first), int(last) + 1, step)
        if len(found) + len(numbers) > most:
            raise ValueError(f"the range is longer than {most}")
        found += [str(each).zfill(len(first)) for each in numbers]
    return found
