"""Free space, as `df` shows it."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from provisioning.checks.base import Check, Format, Inspection, Probe
from provisioning.checks.common import DRIVE_HUNG
from provisioning.checks.pool import POOLS
from provisioning.checks.text import quoted
from provisioning.model.findings import FAULT, INVESTIGATE, WARNING, Cause, Finding

DISK_FULL = Cause("disk.full", FAULT, INVESTIGATE, "Free some space. `du -x` shows what is using it.")
ZPOOL_FULL = Cause(
    "zpool.full", WARNING, INVESTIGATE, "Delete data, snapshots or Docker images that are no longer needed."
)


@dataclass(frozen=True)
class FileSystem:
    source: str
    kind: str | None
    percent_used: int
    mount_point: str


_FILE_SYSTEM = re.compile(r"^ *(\S+)\s+(?:([a-z]\S*) +)?(?:\d\S* +){3}(\d{1,3})% +(/.*)", re.MULTILINE)
_FULLEST = 95
_NOT_DISKS = ("/dev/loop", "snapfuse", "udev", "efivarfs", "overlay", "none", "tmpfs", "devtmpfs", "shm")
_ALWAYS_FULL = ("squashfs", "iso9660", "erofs", "udf")


def parse_df(text: str) -> tuple[FileSystem, ...]:
    if not (rows := _FILE_SYSTEM.findall(text)):
        raise ValueError("it lists no file system")
    return tuple(FileSystem(quoted(source), kind or None, int(used), quoted(at)) for source, kind, used, at in rows)


def judge_space(file_systems: Iterable[FileSystem], pools: Collection[str] = ()) -> Iterator[Finding]:
    for each in file_systems:
        if each.percent_used <= _FULLEST or each.source.startswith(_NOT_DISKS) or each.kind in _ALWAYS_FULL:
            continue
        evidence, pool = f"{each.mount_point} is {each.percent_used}% full", each.source.partition("/")[0]
        is_data = "zfs" in (each.kind or "") or pool in pools or (each.kind is None and pool)
        if is_data and each.mount_point != "/":
            yield ZPOOL_FULL(evidence, part=pool)
        else:
            yield DISK_FULL(evidence, part=each.mount_point)


def _rule(node: Inspection) -> Iterator[Finding]:
    return judge_space(node.readings[FILE_SYSTEMS] or (), [pool.name for pool in node.readings[POOLS] or ()])


# By type, since -l takes some shared file systems for local ones, and a file server that hangs would count as a drive.
_COMMAND = "df -P -T -l -t tmpfs -t zfs -t fuse.zfs $(awk '!/^nodev/ {print \"-t\", $1}' /proc/filesystems)"
FILE_SYSTEMS = Probe("file_systems", "df", _COMMAND, parse_df, any_status=True, if_hung=DRIVE_HUNG)
CHECK = Check("disk_space", "No disk is nearly full", (FILE_SYSTEMS,), _rule, (DISK_FULL,))
FORMAT = Format("df", r"^ *Filesystem .{0,80}(Use%|Capacity) +Mounted on", parse_df, lambda rows, _: judge_space(rows))
