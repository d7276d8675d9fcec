"""Relays in containers: sshd and ansible-runner, with none of the controller's files."""

import shutil
import socket
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from provisioning.lab.containers.image import node_image
from provisioning.lab.containers.node import NodeContainer
from provisioning.lab.containers.podman import output

UV = shutil.which("uv", path=Path(__file__).parent.parent / ".tools/bin") or "uv"
_PACKAGES = "/usr/local/lib/python3.11/dist-packages"
_START = f"""
mkdir -p /run/sshd /opt/relay
for program in {_PACKAGES}/bin/ansible*; do
    {{ echo '#!/usr/bin/python3'; echo 'import gc; gc.disable()'; sed 1d $program; }} >/opt/relay/${{program##*/}}
done
chmod +x /opt/relay/*
exec /usr/sbin/sshd -D -o ListenAddress=127.0.0.1:$0
"""


@dataclass(frozen=True, kw_only=True)
class RelayContainer(NodeContainer):
    port: int

    @property
    def setting(self):
        return {"host": "127.0.0.1", "port": self.port, "user": "ubuntu", "command": "/opt/relay/ansible-runner"}

    @property
    def is_running_ansible(self):
        return self.run("pgrep -f 'ansible-playboo[k]'")[0] == 0


def install_ansible(folder):
    """For Debian's Python, since Ubuntu 22.04's is too old for it."""
    wanted = ["ansible-core~=2.19.0", f"ansible-runner=={version('ansible-runner')}"]
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python-version=3.11", f"--target={folder}", *wanted], check=True
    )
    return folder


@contextmanager
def running_relay(ansible_folder, private_key, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        relay = RelayContainer(f"rackctl-relay-{uuid.uuid4().hex[:8]}", port=free.getsockname()[1])
    public_key = subprocess.run(["ssh-keygen", "-y", "-f", private_key], check=True, capture_output=True, text=True)
    try:
        # On the host's network, where the lab's nodes have their loopback addresses.
        output(
            *("run", "--detach", f"--name={relay.name}", "--hostname=relay", "--network=host", *options),
            *(f"--volume={ansible_folder}:{_PACKAGES}:O", node_image("debian"), "sh", "-c", _START, str(relay.port)),
        )
        relay.write("/home/ubuntu/.ssh/authorized_keys", public_key.stdout)
        relay.run(f"python3 -m compileall -q {_PACKAGES}/ansible {_PACKAGES}/jinja2 {_PACKAGES}/ansible_runner")
        yield relay
    finally:
        relay.remove()
