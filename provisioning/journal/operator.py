"""The person who runs this command."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

_NO_LOGIN = 2**32 - 1


def present_operator() -> str:
    if (behind_sudo := os.environ.get("SUDO_USER", "root")) not in ("", "root"):
        return behind_sudo
    if (user := os.getuid()) == 0:
        # `sudo su -` clears the environment, and the kernel still knows who logged in.
        with suppress(OSError, ValueError):
            login = int(Path("/proc/self/loginuid").read_text())
            user = 0 if login == _NO_LOGIN else login
    try:
        return pwd.getpwuid(user).pw_name
    except KeyError:
        return f"uid {user}"
