"""Reads the members of a pool from the text of `zpool status`, and its features from that of `zpool get`."""

import re
from dataclasses import dataclass

_WORKING = ("ONLINE", "AVAIL", "INUSE")
_GROUP = re.compile(r"(raidz\d?|draid\S*|mirror|replacing|spare)(-\d+)?$")


@dataclass(frozen=True)
class Member:
    name: str
    state: str
    is_being_replaced: bool
    was: str = ""

    @property
    def has_failed(self) -> bool:
        return self.state not in _WORKING and not self.is_being_replaced

    def __str__(self) -> str:
        return f"{self.was or self.name} is {self.state}"


def read_members(status: str) -> list[Member]:
    table = status.partition("config:")[2].partition("errors:")[0].expandtabs()
    rows = re.findall(r"^( +)(\S+)(?: +([A-Z]+)\b(.*))? *$", table, re.MULTILINE)
    members = []
    above: dict[int, str] = {}
    for indent, name, state, rest in rows:
        above = {depth: group for depth, group in above.items() if depth < len(indent)} | {len(indent): name}
        if state and len(above) > 1 and not _GROUP.match(name):
            replacing = any(group.startswith("replacing") for group in list(above.values())[1:])
            members.append(Member(name, state, replacing, rest.partition(" was ")[2].split(" (")[0].strip()))
    return members


def features_beyond(feature_set: str, properties: str) -> set[str]:
    """Those that the pool has and a file of compatibility.d does not list."""
    allowed = re.split(r"[\s,]+", re.sub(r"#.*", "", feature_set))
    return {*re.findall(r"^(?:feature|unsupported)@(\S+)\t(?!disabled)", properties, re.MULTILINE)} - {*allowed}
