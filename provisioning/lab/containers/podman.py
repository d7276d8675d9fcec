"""Runs Podman."""

import os
import shutil
import subprocess
from pathlib import Path

from provisioning.lab.errors import LabError

PROGRAMS = ("podman", "runc", "slirp4netns", "mmdebstrap")
_SETTINGS = Path(__file__).with_name("containers.conf")


def require_podman() -> None:
    if os.geteuid() != 0:
        raise LabError("Containers need root, since rootless Podman cannot run systemd on every host. Use sudo.")
    if missing := [each for each in PROGRAMS if not shutil.which(each)]:
        raise LabError(
            f"Containers need {', '.join(missing)}. Run: apt-get install {' '.join(missing)} netavark iptables"
        )


def podman(*arguments: str | Path, stdin: str = "", timeout: float = 1800) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["podman", "--log-level=error", *arguments],
        env=os.environ | {"CONTAINERS_CONF": str(_SETTINGS)},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def output(*arguments: str | Path, stdin: str = "") -> str:
    done = podman(*arguments, stdin=stdin)
    if done.returncode:
        raise LabError(f"`podman {arguments[0]}` failed: {done.stdout[-1500:]}{done.stderr[-1500:]}")
    return done.stdout.strip()
