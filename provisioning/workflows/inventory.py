"""A site as Ansible sees it: groups by rack, profile and state, and each node's variables."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provisioning.drivers.ansible import as_text
from provisioning.journal.journal import Journal
from provisioning.model.node import Node
from provisioning.model.status import State
from provisioning.site.folder import Site
from provisioning.workflows.status import shown_status


@dataclass(frozen=True)
class Inventory:
    groups: dict[str, list[str]]
    host_vars: dict[str, dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        """In the form that Ansible expects of an inventory script."""
        groups = {name: {"hosts": hosts} for name, hosts in self.groups.items()}
        return {"all": {"children": list(groups)}, **groups, "_meta": {"hostvars": as_text(self.host_vars)}}


def read_inventory(site: Site, nodes: Sequence[Node]) -> Inventory:
    with Journal(site.state_folder) as journal:
        return build_inventory(site, journal, nodes, read_states(journal, nodes))


def read_states(journal: Journal, nodes: Sequence[Node]) -> dict[str, State]:
    return {node.name: shown_status(journal.record(node.name)).state for node in nodes}


def build_inventory(site: Site, journal: Journal, nodes: Sequence[Node], states: Mapping[str, State]) -> Inventory:
    groups: dict[str, list[str]] = {"nodes": [], **{f"state_{state}": [] for state in State}}
    host_vars = {}
    for node in nodes:
        record = journal.record(node.name)
        state = states[node.name]
        labels = {"rack": node.rack, "profile": node.profile, "state": state}
        for group in ("nodes", *(_group_name(kind, label) for kind, label in labels.items() if label)):
            groups.setdefault(group, []).append(node.name)
        profile = site.profile_of(node)
        host_vars[node.name] = {
            **_connection(site, journal, node, record.memo.address_given(node.ip)),
            "rackctl_bmc": node.bmc,
            "rackctl_service_tag": record.memo.service_tag or node.service_tag,
            "rackctl_rack": node.rack,
            "rackctl_unit": node.unit,
            "rackctl_state": state.value,
            "rackctl_in_service": record.memo.was_ready,
            "rackctl_profile_name": node.profile,
            "rackctl_profile": profile.model_dump(mode="json", exclude_none=True) if profile else {},
        }
    return Inventory(groups, host_vars)


def _group_name(kind: str, label: str) -> str:
    return f"{kind}_{re.sub(r'[^a-z0-9]', '_', label.lower())}"


def _connection(site: Site, journal: Journal, node: Node, address: str | None) -> dict[str, Any]:
    ssh = site.settings.ssh
    pin_file = str(journal.host_keys.path(node.name)).replace("%", "%%")
    options = (
        f'UserKnownHostsFile="{pin_file}"',
        f"HostKeyAlias={node.name.lower()}",
        "StrictHostKeyChecking=accept-new",
        "GlobalKnownHostsFile=/dev/null",
        "CheckHostIP=no",
        "HashKnownHosts=no",
        "UpdateHostKeys=no",
    )
    return {
        "ansible_host": address or node.name,
        "ansible_port": ssh.port,
        "ansible_user": ssh.user,
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_common_args": shlex.join(word for option in options for word in ("-o", option)),
        **({"ansible_ssh_private_key_file": str(site.path(ssh.private_key))} if ssh.private_key else {}),
    }
