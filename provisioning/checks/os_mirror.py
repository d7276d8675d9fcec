"""Whether the system's software mirror has both of its drives, as /proc/mdstat shows it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.checks.base import Check, Inspection, Probe
from provisioning.checks.system import OS_DIFFERS
from provisioning.checks.text import quoted
from provisioning.model.findings import FAULT, REPAIR, RETRY, WARNING, Cause, Finding
from provisioning.model.profile import Profile

RAID_DEGRADED = Cause(
    "raid.degraded", FAULT, REPAIR, "Replace the drive, then run `rackctl reimage NODE` to make the mirror again."
)
RAID_REBUILDING = Cause("raid.rebuilding", WARNING, RETRY, "Wait for the rebuild, and leave both drives in.")


@dataclass(frozen=True)
class Array:
    name: str
    wanted: int
    working: int
    failed_drives: tuple[str, ...]
    is_rebuilding: bool
    line: str


def parse_mirrors(text: str) -> tuple[Array, ...]:
    if "Personalities" not in text:
        raise ValueError("it is not mdstat")
    found = re.findall(r"(?m)^((md\w+) : .*\braid1 (.*))\n.*\[(\d+)/(\d+)\].*((?:\n +\S.*)*)", text)
    return tuple(
        Array(name, int(wanted), int(working), _failed(members), "recovery" in progress, quoted(line))
        for line, name, members, wanted, working, progress in found
    )


def _failed(members: str) -> tuple[str, ...]:
    """By the drive that holds the partition."""
    return tuple(re.findall(r"(nvme\d+n\d+|[a-z]+)p?\d*\[\d+\]\(F\)", members))


def _rule(node: Inspection) -> Iterator[Finding]:
    if (mirrors := node.readings[MIRRORS]) == ():
        yield OS_DIFFERS("Linux has no software mirror, which the profile asks for")
    for each in (each for each in mirrors or () if each.working < each.wanted):
        evidence = f"the mirror {each.name} has {each.working} of its {each.wanted} drives"
        if each.is_rebuilding:
            yield RAID_REBUILDING(evidence, part=each.name)
        else:
            yield RAID_DEGRADED(evidence, each.line, part=next(iter(each.failed_drives), None))


def _applies(profile: Profile) -> bool:
    return profile.os_disk is not None and profile.os_disk.software_mirror


MIRRORS = Probe("mirrors", "cat /proc/mdstat", "cat /proc/mdstat", parse_mirrors, keeps=(RAID_DEGRADED,))
CHECK = Check("os_mirror", "The system's software mirror is whole", (MIRRORS,), _rule, (RAID_DEGRADED,), _applies)
