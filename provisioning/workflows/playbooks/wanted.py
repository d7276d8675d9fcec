"""What the site's playbooks, roles and variables ask of each node, as the files are now."""

import threading
from collections.abc import Sequence
from functools import cache, partial

from provisioning.drivers.ansible.collections import installed_collections
from provisioning.drivers.ansible.invocation import role_folders
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.drivers.ansible.site_config import decrypted
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.software import Installed, RoleInputs, WantedPackage
from provisioning.model.status import State
from provisioning.site.folder import Site
from provisioning.site.plays import Places
from provisioning.site.role_inputs import Host, SiteRoles
from provisioning.workflows.playbooks.inventory import groups_of, lasting_variables


class WantedSoftware:
    def __init__(self, site: Site, playbooks: Sequence[Playbook]) -> None:
        self._site, self._playbooks, self._lock = site, playbooks, threading.Lock()
        self._profiles = {name: each.model_dump(mode="json", exclude_none=True) for name, each in site.profiles.items()}
        self._roles: SiteRoles | None = None
        self._decrypt = cache(partial(decrypted, site.folder))

    def _read(self, *, fresh: bool) -> SiteRoles:
        if self._roles is None or (fresh and not self._roles.is_current()):
            folder, first = self._site.folder, self._playbooks[0]
            places = Places(role_folders(first), installed_collections(folder))
            given = {name: each for name, each in first.variables.items() if name != "rackctl_may_disrupt"}
            self._roles = SiteRoles(folder, [each.path for each in self._playbooks], places, given)
            self._decrypt.cache_clear()
        return self._roles

    def _host(self, node: Node, state: NodeState) -> Host:
        """As a node in service, so that a passing state is no change."""
        own = lasting_variables(self._site, node, state) | {"inventory_hostname": node.name}
        groups = groups_of(self._site, node, State.READY)
        return Host(node.name, groups, node.profile, self._profiles.get(str(node.profile), {}), own)

    def mistakes(self) -> list[str]:
        """In what the roles say about themselves. Such a role counts as one that disturbs jobs."""
        with self._lock:
            return self._read(fresh=False).mistakes

    def roles(self, node: Node, state: NodeState, *, fresh: bool = True) -> list[RoleInputs]:
        with self._lock:
            return self._read(fresh=fresh).inputs_of(self._host(node, state))

    def packages(self, node: Node, state: NodeState, installed: Installed) -> list[WantedPackage]:
        """By the files as `roles` last saw them."""
        # It imports Jinja, which `status` does without.
        from provisioning.site.wanted_packages import wanted_packages

        of_the_node = {"ansible_facts": dict(installed.facts), "boot_kernel_first": installed.first_kernel}
        with self._lock:
            parts = list(self._read(fresh=False).parts_of(self._host(node, state), self._decrypt))
        listed = (
            wanted_packages(part.role, part.notes["packages"], {**values, **of_the_node}) for part, values in parts
        )
        return list(dict.fromkeys(each for of_a_role in listed for each in of_a_role))
