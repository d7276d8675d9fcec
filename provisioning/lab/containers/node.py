"""One container with systemd and sshd, in which Docker and zfs-fuse can run."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from provisioning.lab.containers.image import node_image
from provisioning.lab.containers.network import Network
from provisioning.lab.containers.podman import output, podman, require_podman
from provisioning.lab.errors import LabError

_FOR_DOCKER_AND_FUSE = (
    # SYS_ADMIN must go with a private cgroup namespace, or the container's systemd changes the host's mounts.
    "--cap-add=SYS_ADMIN,NET_ADMIN,NET_RAW,MKNOD,AUDIT_WRITE",
    "--cgroupns=private",
    "--security-opt=apparmor=unconfined",
    "--device-cgroup-rule=c 5:1 rwm",
    "--device-cgroup-rule=c 10:200 rwm",
    "--device=/dev/fuse",
    "--volume=/srv/docker",
)
# Podman's own systemd mode would share the host's systemd cgroups with every container, where they are of version 1.
_FOR_SYSTEMD = ("--systemd=false", *(f"--tmpfs={each}" for each in ("/run", "/run/lock", "/tmp", "/var/log/journal")))
_START = """
for own in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do mount -o remount,bind,rw "$own"; done
mount --bind /proc/sys/net /proc/sys/net && mount -o remount,bind,rw /proc/sys/net
"""
_FOR_SLURM = (
    # To bind a user's task to its cores.
    "--cap-add=SYS_NICE",
    # The stand-in GPUs one by one, since cgroup v1 cannot take one away from a job that has them by a wildcard.
    *(f"--device-cgroup-rule=c 120:{each} rwm" for each in range(8)),
)
_UNTIL_BOOTED = "until systemctl is-system-running --wait 2>/dev/null | grep -qE 'running|degraded'; do sleep 0.2; done"


@dataclass(frozen=True)
class NodeContainer:
    name: str
    network: Network | None = None

    def create(self, hostname: str, authorized_keys: str, address: str = "127.0.0.1", port: int | None = None) -> int:
        """Replaces a container of the same name. Returns its SSH port."""
        self.remove()
        start = f"{_START}{self.network.plug_in(address) if self.network else ''}exec /sbin/init"
        output(
            *("run", "--detach", f"--name={self.name}", f"--hostname={hostname}", *_FOR_SYSTEMD),
            # A reboot ends the container. Nothing in it can reach beyond it and its lab's other containers.
            *("--restart=always", "--network=slirp4netns:outbound_addr=127.0.0.1,enable_ipv6=false"),
            *("--dns=127.0.0.1", *_FOR_SLURM, *([self.network.podman_option] if self.network else [])),
            *(f"--publish={address}:{port or ''}:22", *_FOR_DOCKER_AND_FUSE, node_image(), "sh", "-c", start),
        )
        self.write("/home/ubuntu/.ssh/authorized_keys", authorized_keys)
        self.wait_for_boot()
        return int(output("port", self.name, "22").rpartition(":")[2])

    def wait_for_boot(self) -> None:
        output("exec", self.name, "timeout", "300", "sh", "-c", _UNTIL_BOOTED)

    def write(self, path: str, text: str) -> None:
        output("exec", "--interactive", self.name, "sh", "-c", 'cat >"$0"', path, stdin=text)

    def run(self, script: str) -> tuple[int, str]:
        done = podman("exec", self.name, "sh", "-c", script)
        return done.returncode, (done.stdout + done.stderr).strip()

    def start(self) -> None:
        output("start", self.name)
        self.wait_for_boot()

    def stop(self) -> None:
        podman("stop", "--time=0", self.name)

    def remove(self) -> None:
        podman("rm", "--force", "--ignore", "--volumes", "--time=0", self.name)


def alone(name: str) -> NodeContainer:
    """The prefix keeps a container of the user's own from being replaced or removed."""
    require_podman()
    if not re.fullmatch(r"[\w.-]+", name):
        raise LabError(f"'{name}' is no name for a container. Use letters, digits, dots and hyphens.")
    return NodeContainer(f"rackctl-node-{name}")


def start_alone(name: str, key: Path) -> int:
    """Returns its SSH port on 127.0.0.1."""
    container = alone(name)
    if not key.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return container.create("node", Path(f"{key}.pub").read_text())
