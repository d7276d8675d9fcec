"""The text of the role's systemd units.

They are not lines of /etc/fstab, since systemd looks at each path in that file whenever it reloads, and would hang.
"""

import re
from typing import Any

HEADING = "# Managed by rackctl's mounts role.\n"
RETRY_TIMER = "rackctl-retry-mounts.timer"


def unit_name(path: str) -> str:
    """As `systemd-escape` gives it, for the characters that a path may have here."""
    return path[1:].replace("-", r"\x2d").replace("/", "-") + ".mount"


def mount_unit(mount: Any, seconds: int) -> str:
    return f"""{HEADING}[Unit]
After=local-fs.target
# A mount would hide what has been written there in the meantime.
AssertDirectoryNotEmpty=!{mount.path}

[Mount]
Where={mount.path}
What={mount.source.replace("%", "%%")}
Type={mount.type}
Options={mount.options.replace("%", "%%")}
TimeoutSec={seconds}

[Install]
WantedBy=remote-fs.target
"""


def settings_in(unit: str) -> list[str]:
    """The path, source, type and options."""
    values = dict(re.findall(r"^(\w+)=(.*)", unit.replace("%%", "%"), re.MULTILINE))
    return [values.get(each, "") for each in ("Where", "What", "Type", "Options")]


def retry_units(listed: object) -> dict[str, str]:
    """After a power cut, a node may be up before its file server. What a person has unmounted has not failed."""
    retry = 'if systemctl is-failed --quiet "$$path"; then systemctl start --no-block "$$path"; fi'
    service = f"""{HEADING}[Unit]
Description=Try failed mounts again

[Service]
Type=oneshot
ExecStart=/bin/sh -c 'while read -r path; do {retry}; done <{listed}'
"""
    timer = f"""{HEADING}[Timer]
OnActiveSec=1min
OnUnitActiveSec=2min

[Install]
WantedBy=timers.target
"""
    return {RETRY_TIMER.replace(".timer", ".service"): service, RETRY_TIMER: timer}
