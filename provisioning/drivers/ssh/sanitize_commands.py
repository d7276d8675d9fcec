"""An NVMe drive's own sanitize, through nvme-cli. Its text changes between versions, so the raw pages are read."""

import re
import shlex
from dataclasses import dataclass

from provisioning.model.host import Output

INSTALL = (
    "command -v nvme || $ROOT sh -c 'apt-get -qq update; "
    "DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install nvme-cli'"
)
# SANICAP is at byte 328 of the controller's identity, and SSTAT at byte 2 of the sanitize log.
_READ = (
    'nvme id-ctrl "$1" --raw-binary | od -An -tu1 -j328 -N1 | sed "s/^/sanicap/"; '
    'nvme sanitize-log "$1" --raw-binary | od -An -tu1 -j2 -N1 | sed "s/^/sstat/"'
)
_START = (
    'set -e; [ "$(lsblk -dno SERIAL "$1" | tr -d " ")" = "$2" ] || { echo "$1 is not $2"; exit 1; }; '
    '[ -z "$(lsblk -no MOUNTPOINT "$1" | tr -d " \\n")" ] || { echo "$1 is mounted"; exit 1; }; '
    'nvme sanitize "$1" --sanact="$3"'
)
_ACTIONS = {"crypto erase": (0b01, 4), "block erase": (0b10, 2)}
"""The quickest first, each with its bit of SANICAP and its number."""


@dataclass(frozen=True)
class Sanitize:
    action: str | None
    """None if the drive has none that we use."""
    status: int | None
    """Of the last one."""

    @property
    def is_running(self) -> bool:
        return self.status == 2

    @property
    def has_failed(self) -> bool:
        """The drive refuses reads and writes until another has succeeded."""
        return self.status == 3

    @property
    def has_succeeded(self) -> bool:
        return self.status in (1, 4)


def read(device: str) -> str:
    return "$ROOT " + shlex.join(["sh", "-c", _READ, "read", f"/dev/{device}"])


def parse(output: Output | None) -> Sanitize | None:
    """None if the drive did not say what it can do."""
    found = dict(re.findall(r"^(sanicap|sstat) +(\d{1,3})$", output.text, re.MULTILINE)) if output else {}
    if "sanicap" not in found:
        return None
    action = next((name for name, (bit, _) in _ACTIONS.items() if int(found["sanicap"]) & bit), None)
    return Sanitize(action, int(found["sstat"]) & 0b111 if "sstat" in found else None)


def start(device: str, serial: str, action: str) -> str:
    """It ends once the drive has begun."""
    arguments = [f"/dev/{device}", serial.replace(" ", ""), str(_ACTIONS[action][1])]
    return "$ROOT " + shlex.join(["sh", "-c", _START, "sanitize", *arguments])
