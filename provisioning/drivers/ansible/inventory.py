"""Hosts as Ansible is told of them."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any


@dataclass(frozen=True)
class Host:
    address: str
    port: int
    user: str
    private_key: Path | None
    pin_file: PurePath
    variables: Mapping[str, Any]


@dataclass(frozen=True)
class Inventory:
    groups: Mapping[str, list[str]]
    hosts: Mapping[str, Host]

    def only(self, names: list[str]) -> "Inventory":
        """An empty or misspelt `limit` would mean all hosts, or none. So a run is told of no others."""
        hosts = {name: self.hosts[name] for name in names}
        groups = {group: [name for name in members if name in hosts] for group, members in self.groups.items()}
        return Inventory(groups, hosts)

    def to_json(self) -> dict[str, Any]:
        """In the form that Ansible expects of an inventory script."""
        groups = {name: {"hosts": hosts} for name, hosts in self.groups.items()}
        return {"all": {"children": list(groups)}, **groups, "_meta": {"hostvars": self._host_vars()}}

    def write(self, file: Path) -> None:
        children = {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in self.groups.items()}
        file.write_text(json.dumps({"all": {"hosts": self._host_vars(), "children": children}}))

    def _host_vars(self) -> dict[str, Any]:
        return {name: as_text({**_connection(name, host), **host.variables}) for name, host in self.hosts.items()}


def as_text(value: Any) -> Any:
    """Marks text that Ansible would otherwise run as a template."""
    if isinstance(value, str) and "{" in value:
        return {"__ansible_unsafe": value}
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    return [as_text(item) for item in value] if isinstance(value, list | tuple) else value


def pinning_options(name: str, pin_file: PurePath) -> list[str]:
    """Makes OpenSSH pin the host's key in that file at first sight, and trust no other file."""
    options = (
        f'UserKnownHostsFile="{str(pin_file).replace("%", "%%")}"',
        f"HostKeyAlias={name.lower()}",
        "StrictHostKeyChecking=accept-new",
        "GlobalKnownHostsFile=/dev/null",
        "CheckHostIP=no",
        "HashKnownHosts=no",
        "UpdateHostKeys=no",
    )
    return [word for option in options for word in ("-o", option)]


def _connection(name: str, host: Host) -> dict[str, Any]:
    return {
        "ansible_host": host.address,
        "ansible_port": host.port,
        "ansible_user": host.user,
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_common_args": shlex.join(pinning_options(name, host.pin_file)),
        **({"ansible_ssh_private_key_file": str(host.private_key)} if host.private_key else {}),
    }
