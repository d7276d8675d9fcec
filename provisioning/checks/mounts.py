"""The shared file systems that the mounts role has listed on the node."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.checks.base import Check, Inspection, Probe
from provisioning.checks.text import quoted
from provisioning.model.findings import FAULT, INVESTIGATE, Cause, Finding
from provisioning.model.host import TIMED_OUT

# fmt: off
MOUNT_MISSING = Cause("mount.missing", FAULT, INVESTIGATE,
    "`rackctl configure NODE --tags mounts` mounts it, or says why it cannot.")
MOUNT_HUNG = Cause("mount.hung", FAULT, INVESTIGATE,
    "Check the file server, and the node's network to it. If other nodes reach it, drain this one and reboot it.")
MOUNT_BROKEN = Cause("mount.broken", FAULT, INVESTIGATE,
    "Check that the server still exports it. Then drain the node, unmount it, and run `rackctl configure NODE`.")
# fmt: on

# Only `stat -f` touches a mount, and it asks the server each time. One that is stuck in the kernel cannot be killed,
# so `timeout` waits for a shell, and `stat` holds only the pipe to a `cat`. All have half the time, side by side.
_COMMAND = (
    "if [ -e /etc/rackctl/mounts ]; then while read -r path; do "
    'if grep -qF " $path " /proc/self/mounts; then ( '
    'said=$(timeout "$(awk "BEGIN {print $LIMIT / 2}")" sh -c \'stat -f -c answers "$0" 2>&1 | cat\' "$path"); '
    'echo "$path $? $said" ) & '
    'else echo "$path 0 missing"; fi; '
    "done </etc/rackctl/mounts || exit; fi; wait; echo checked"
)


@dataclass(frozen=True)
class Mount:
    path: str
    status: int
    said: str


def _parse(text: str) -> list[Mount]:
    *lines, last = text.strip().splitlines() or [""]
    rows = [row for line in lines if (row := re.fullmatch(r"(/\S+) (\d{1,3}) ?(.*)", line))]
    if last != "checked" or len(rows) != len(lines) or any(int(row[2]) not in (0, TIMED_OUT) for row in rows):
        raise ValueError("it is no list of mounts")
    return sorted((Mount(quoted(row[1]), int(row[2]), quoted(row[3])) for row in rows), key=lambda each: each.path)


def _rule(node: Inspection) -> Iterator[Finding]:
    for mount in node.readings[MOUNTS] or ():
        if mount.status == TIMED_OUT:
            yield MOUNT_HUNG(f"{mount.path} does not answer", part=mount.path)
        elif mount.said == "missing":
            yield MOUNT_MISSING(f"{mount.path} is not mounted", part=mount.path)
        elif mount.said != "answers":
            yield MOUNT_BROKEN(mount.said or f"{mount.path} gives an error", part=mount.path)


_FAULTS = (MOUNT_MISSING, MOUNT_HUNG, MOUNT_BROKEN)
MOUNTS = Probe("mounts", "stat -f", _COMMAND, _parse, keeps=_FAULTS)
CHECK = Check("mounts", "Each shared file system is mounted and answers", (MOUNTS,), _rule, _FAULTS)
