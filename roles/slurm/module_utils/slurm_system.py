"""What a node and the controller have in common: munge, Slurm's user, their units and Slurm's commands."""

import base64
import binascii
import os
import pwd
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETTINGS = Path("/etc/slurm")
_KEY = Path("/etc/munge/munge.key")
_USER, _UID = "slurm", "64030"


class SlurmError(Exception):
    pass


def decoded_key(text: str) -> bytes:
    try:
        key = base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not 32 <= len(key) <= 1024:
        raise SlurmError(
            "slurm_munge_key is not 32 to 1024 bytes in base64. "
            "Make one with `head -c 128 /dev/urandom | base64 -w 0`, or encode yours with `base64 -w 0 munge.key`."
        )
    return key


def read_key() -> bytes | None:
    return _KEY.read_bytes() if _KEY.exists() else None


def write_key(key: bytes) -> None:
    new = _KEY.with_suffix(".new")
    with os.fdopen(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o400), "wb") as file:
        file.write(key)
    shutil.chown(new, "munge", "munge")
    new.replace(_KEY)


def comes_true(condition: Callable[[], object], seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.5)
    return True


class System:
    def __init__(self, module: Any) -> None:
        self._module = module

    def attempt(self, *command: str, **environment: str) -> tuple[bool, str]:
        status, out, err = self._module.run_command(list(command), environ_update={"LC_ALL": "C", **environment})
        return status == 0, str(out if status == 0 else out + err).strip()

    def run(self, *command: str) -> str:
        passed, said = self.attempt(*command)
        if not passed:
            raise SlurmError(f"`{' '.join(command[:3])}` failed: {said[-500:]}")
        return said

    def state_of(self, unit: str) -> str:
        return self.attempt("systemctl", "is-active", unit)[1]

    def is_running(self, unit: str) -> bool:
        return self.state_of(unit) == "active"

    def is_enabled(self, unit: str) -> bool:
        return self.attempt("systemctl", "is-enabled", unit)[0]

    def restart(self, unit: str, *options: str) -> None:
        self.attempt("systemctl", "reset-failed", unit)
        if not self.attempt("systemctl", "restart", *options, unit)[0]:
            raise SlurmError(f"{unit} does not start. Its log ends: {self.log_of(unit)}")

    def log_of(self, unit: str) -> str:
        return self.attempt("journalctl", "--boot", "--lines=10", "--output=cat", f"--unit={unit}")[1]

    def make_user(self) -> None:
        """SchedMD's packages make none. It has the id that Debian's give it, which must be the same on every host."""
        try:
            pwd.getpwnam(_USER)
        except KeyError:
            self.run("groupadd", "--force", "--system", "--gid", _UID, _USER)
            self.run("useradd", "--system", "--uid", _UID, "--gid", _USER, "--shell", "/usr/sbin/nologin", _USER)
