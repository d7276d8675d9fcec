"""What is mounted, and what should be. It touches no mount point, so a file server that hangs does not hold it up."""

from pathlib import Path

LISTED = Path("/etc/rackctl/mounts")
"""The paths of the mounts role, one to a line. The health check reads it too."""


def mount_points(table: str = "/proc/self/mounts") -> set[str]:
    """/etc/fstab has the same form."""
    lines = Path(table).read_text(errors="replace").splitlines() if Path(table).exists() else []
    rows = (line.split() for line in lines if not line.lstrip().startswith("#"))
    return {row[1].rstrip("/") for row in rows if len(row) > 1}


def missing_mounts() -> set[str]:
    return {*LISTED.read_text().split()} - mount_points() if LISTED.exists() else set()
