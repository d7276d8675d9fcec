"""Builds the nodes' image: on Ubuntu 22.04 where a registry answers, and otherwise on a Debian made here."""

import fcntl
import hashlib
import os
import platform
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from provisioning.lab.containers.podman import output, podman
from provisioning.lab.errors import LabError

_CONTEXT = Path(__file__).with_name("node_image")
_BASES = {
    "ubuntu": "docker.io/library/ubuntu:22.04",
    "ubuntu-24.04": "docker.io/library/ubuntu:24.04",
    "debian": "localhost/rackctl-debian:bookworm",
}
_TITLES = {"ubuntu": "Ubuntu 22.04", "ubuntu-24.04": "Ubuntu 24.04", "debian": "Debian 12"}
_PULL_SECONDS = 120


def node_image(system: str | None = None) -> str:
    """The image's name, which tells the system. If none is given, RACKCTL_IMAGE may name one."""
    # Labs and tests that start at the same time build it once.
    with Path("/run/lock/rackctl-image").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        system = _base_system(system or os.environ.get("RACKCTL_IMAGE"))
        image = f"localhost/rackctl-node-{system}:{_fingerprint()}"
        if not _exists(image):
            output("build", "--network=host", f"--build-arg=BASE={_BASES[system]}", f"--tag={image}", _CONTEXT)
    return image


def system_title(image: str) -> str:
    return _TITLES[image.partition(":")[0].removeprefix("localhost/rackctl-node-")]


def _exists(image: str) -> bool:
    return podman("image", "exists", image).returncode == 0


def _fingerprint() -> str:
    # The image has a stand-in for the headers of this machine's kernel.
    digest = hashlib.sha256(platform.release().encode())
    for path in sorted(_CONTEXT.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _base_system(chosen: str | None) -> str:
    if chosen and chosen not in _BASES:
        raise LabError(f"RACKCTL_IMAGE is '{chosen}'. Set it to one of {', '.join(_BASES)}, or unset it.")
    if at_hand := [system for system in ([chosen] if chosen else ("ubuntu", "debian")) if _exists(_BASES[system])]:
        return at_hand[0]
    if chosen and chosen != "debian":
        output("pull", _BASES[chosen])
        return chosen
    with suppress(subprocess.TimeoutExpired):
        if not chosen and podman("pull", _BASES["ubuntu"], timeout=_PULL_SECONDS).returncode == 0:
            return "ubuntu"
    _make_debian()
    return "debian"


def _make_debian() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In namespaces of its own, so that neither its mounts nor a package's scripts reach the host.
        command = ["mmdebstrap", "--mode=unshare", "--quiet", "--variant=apt", "bookworm", f"{folder}/root.tar"]
        done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
        if done.returncode:
            raise LabError(f"Debian's packages could not be fetched for the image: {done.stderr[-1500:]}")
        output("import", f"{folder}/root.tar", _BASES["debian"])
