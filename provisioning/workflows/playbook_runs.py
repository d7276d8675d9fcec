"""Runs the site's playbook on batches of the nodes that are waiting for it."""

import threading
from pathlib import Path

from provisioning.drivers.ansible import HostResult, Playbook, run_playbook
from provisioning.journal.journal import Journal
from provisioning.site.folder import Site
from provisioning.workflows.engine.batches import Batches
from provisioning.workflows.inventory import build_inventory


class PlaybookRuns:
    def __init__(self, site: Site, journal: Journal, playbook: Playbook, cancel: threading.Event) -> None:
        self._site, self._journal, self._playbook, self._cancel = site, journal, playbook, cancel
        self._nodes = {node.name: node for node in site.nodes}
        self._tasks: dict[str, str] = {}
        batches = Batches(self._run, site.settings.limits.configures, site.settings.ansible.batch_wait)
        self.result, self.has_joined, self.has_started = batches.result, batches.has_joined, batches.has_started
        self.leave, self.close = batches.leave, batches.close

    def current_task(self, name: str) -> str:
        return self._tasks.get(name) or ("starting Ansible" if self.has_started(name) else "waiting for a batch")

    def _run(self, names: list[str]) -> dict[str, tuple[HostResult, Path]]:
        inventory = build_inventory(self._site, self._journal, [self._nodes[name] for name in names])
        batch = run_playbook(
            self._playbook, inventory.groups, inventory.host_vars, self._tasks.__setitem__, self._cancel
        )
        return {name: (result, batch.log) for name, result in batch.hosts.items()}
