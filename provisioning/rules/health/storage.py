"""Judges pools, file systems and what drives say of themselves."""

from collections.abc import Collection, Iterable, Iterator

from provisioning.model.findings import Finding, Severity
from provisioning.model.readings.storage import FileSystem, Pool, Smart
from provisioning.model.section import matches
from provisioning.rules.causes import finding

_FULLEST = 95
_NOT_DISKS = ("/dev/loop", "snapfuse", "udev", "efivarfs", "overlay", "none", "tmpfs", "devtmpfs", "shm")
_ALWAYS_FULL = ("squashfs", "iso9660", "erofs", "udf")
_TOO_HOT = 0x2


def judge_pools(pools: Iterable[Pool]) -> Iterator[Finding]:
    for pool in pools:
        broken = [each for each in pool.members if each.state != "ONLINE"]
        for member in broken:
            yield finding("zpool.degraded", f"the pool {pool.name} is {pool.state}", member.line, part=member.name)
        if pool.state not in (None, "ONLINE") and not broken:
            yield finding("zpool.degraded", f"the pool {pool.name} is {pool.state}", part=pool.name)
        for member in (each for each in pool.members if each.has_errors and each.state == "ONLINE"):
            yield finding("zpool.errors", member.line, part=member.name)
        if pool.errors and not "No known data errors".startswith(pool.errors):
            yield finding("zpool.data_lost", f"errors: {pool.errors}", part=pool.name)
        elif pool.state is None or (pool.state == "ONLINE" and pool.errors is None):
            yield finding("check.unreadable", "the pool's status is cut short", part=pool.name)


def judge_space(file_systems: Iterable[FileSystem], pools: Collection[str] = ()) -> Iterator[Finding]:
    for each in file_systems:
        if each.percent_used <= _FULLEST or each.source.startswith(_NOT_DISKS) or each.kind in _ALWAYS_FULL:
            continue
        evidence, pool = f"{each.mount_point} is {each.percent_used}% full", each.source.partition("/")[0]
        is_data = "zfs" in (each.kind or "") or pool in pools or (each.kind is None and pool)
        if is_data and each.mount_point != "/":
            yield finding("zpool.full", evidence, part=pool)
        else:
            yield finding("disk.full", evidence, part=each.mount_point)


def judge_smart(drives: Iterable[Smart], os_mirror: str | None = None) -> Iterator[Finding]:
    for drive in drives:
        part, which = drive.device, f" ({drive.model or 'no model'}, serial {drive.serial})" if drive.serial else ""
        warning = drive.critical_warning or 0
        if drive.hung:
            yield finding("drive.hung", "it did not answer smartctl in time", part=part)
        elif drive.spare is not None and drive.spare < (drive.spare_threshold or 0):
            evidence = f"its spare is {drive.spare}%, below its threshold of {drive.spare_threshold}%{which}"
            yield finding("drive.failed", evidence, part=part)
        elif warning == _TOO_HOT:
            yield finding("thermal.overheating", f"the drive says that it is too hot{which}", part=part)
        elif warning or drive.passed is False:
            yield finding("drive.failed", f"its own check fails, with the warning bits {warning:#x}{which}", part=part)
        elif drive.passed is None and drive.critical_warning is None:
            # A RAID card hides its drives' logs, and the BMC watches them.
            severity = Severity.INFO if os_mirror and matches(drive.model, os_mirror) else None
            yield finding("check.unreadable", drive.complaint or "it has no health log", part=part, severity=severity)
        elif drive.media_errors or (drive.percent_used or 0) >= 100:
            evidence = f"{drive.media_errors} media errors, and {drive.percent_used}% of its life is used{which}"
            yield finding("drive.failure_predicted", evidence, part=part)
