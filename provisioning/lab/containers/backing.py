"""Keeps a container behind each installed server of a lab, at the server's address and with its host key."""

import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncssh

from provisioning.lab.containers.image import node_image
from provisioning.lab.containers.network import Network
from provisioning.lab.containers.node import NodeContainer
from provisioning.lab.containers.podman import require_podman
from provisioning.lab.server import System

_HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"


def _prefix(folder: str) -> str:
    """By the folder, so that the next lab there replaces what a killed one left."""
    return f"rackctl-lab-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"


def _network_of(folder: str) -> Network:
    return Network(Path(f"/run/{_prefix(folder)}.net"))


def container_of(folder: str, name: str) -> NodeContainer:
    return NodeContainer(f"{_prefix(folder)}-{name}", _network_of(folder))


class Backing:
    """Its methods wait for Podman, so call them off the lab's loop."""

    def __init__(self, folder: str, spare_address: str) -> None:
        require_podman()
        self.image = node_image()
        self._folder = folder
        self._reservation = socket.create_server((spare_address, 0))
        self.port: int = self._reservation.getsockname()[1]
        self._systems: dict[str, System] = {}
        _network_of(folder).create()

    def container(self, name: str) -> NodeContainer:
        return container_of(self._folder, name)

    def boot(self, name: str, system: System, address: str, host_key: asyncssh.SSHKey) -> None:
        container = self.container(name)
        if self._systems.get(name) is system:
            container.start()
        else:
            self._systems[name] = system
            container.create(system.hostname, "\n".join(system.authorized_keys), address, self.port)
        container.write(_HOST_KEY, host_key.export_private_key().decode())
        container.write(f"{_HOST_KEY}.pub", host_key.export_public_key().decode())
        container.run("systemctl restart ssh")

    def halt(self, name: str) -> None:
        if name in self._systems:
            self.container(name).stop()

    def close(self) -> None:
        self._reservation.close()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: self.container(name).remove(), self._systems))
        _network_of(self._folder).remove()
