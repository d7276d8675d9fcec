"""Runs rackctl's playbook, and then the site's own, on batches of the nodes that are waiting."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from provisioning.drivers.ansible import HostResult, Playbook, run_playbook
from provisioning.journal.journal import Journal
from provisioning.model.secret import Secret
from provisioning.site import bundled
from provisioning.site.folder import Site
from provisioning.workflows.engine.batches import Batches
from provisioning.workflows.inventory import build_inventory, read_states


def playbooks_of(
    site: Site, secrets: Sequence[Secret] = (), tags: Sequence[str] = (), check: bool = False
) -> list[Playbook]:
    settings = site.settings
    ours = Playbook(
        path=site.existing_file(settings.ansible.playbook, "ansible.playbook") or bundled.SITE_PLAYBOOK,
        program=bundled.program("ansible-playbook"),
        roles=bundled.ROLES,
        site_folder=site.folder,
        state_folder=site.state_folder,
        forks=settings.ansible.forks,
        timeout=settings.deadlines.configure,
        secrets=secrets,
        tags=tags,
        check=check,
    )
    own = site.existing_file(settings.ansible.site_playbook, "ansible.site_playbook")
    return [ours, *([replace(ours, path=own, for_every_host=False)] if own else [])]


class PlaybookRuns:
    def __init__(self, site: Site, journal: Journal, playbooks: Sequence[Playbook], cancel: threading.Event) -> None:
        self._site, self._journal, self._playbooks, self._cancel = site, journal, playbooks, cancel
        self._nodes = {node.name: node for node in site.nodes}
        self.is_partial = any(playbook.tags for playbook in playbooks)
        # As they were before this command, or `state_ready` would hold a node in a check and not in the real run.
        self._states = read_states(journal, site.nodes)
        self._tasks: dict[str, str] = {}
        batches = Batches(self._run, site.settings.limits.configures, site.settings.ansible.batch_wait)
        self.result, self.has_joined, self.has_started = batches.result, batches.has_joined, batches.has_started
        self.leave, self.close = batches.leave, batches.close

    def current_task(self, name: str) -> str:
        return self._tasks.get(name) or ("starting Ansible" if self.has_started(name) else "waiting for a batch")

    def _run(self, names: list[str]) -> dict[str, HostResult]:
        """Each playbook is a run of its own: given several, Ansible skips the later ones for all if one host fails."""
        results = dict.fromkeys(names, HostResult(succeeded=True))
        for playbook in self._playbooks:
            ended = self._play(playbook, [name for name in names if results[name].succeeded])
            results |= {
                name: replace(each, changed=results[name].changed + each.changed) for name, each in ended.items()
            }
        return results

    def _play(self, playbook: Playbook, names: list[str]) -> dict[str, HostResult]:
        """Ansible stops for all when every host of one play fails. The bystanders then get another run."""
        if not names:
            return {}
        inventory = build_inventory(self._site, self._journal, [self._nodes[name] for name in names], self._states)
        results = run_playbook(playbook, inventory.groups, inventory.host_vars, self._tasks.__setitem__, self._cancel)
        bystanders = [name for name in names if results[name].stopped_by_another]
        again = self._play(playbook, bystanders) if len(bystanders) < len(names) else {}
        return results | {
            name: replace(each, changed=results[name].changed + each.changed) for name, each in again.items()
        }
