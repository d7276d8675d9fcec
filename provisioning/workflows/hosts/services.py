"""Configures the service hosts. They are not nodes, so the journal keeps only their host keys."""

import threading
from collections.abc import Callable
from dataclasses import replace

from provisioning.drivers.ansible.local import run_playbook
from provisioning.drivers.ansible.playbook import HostResult, Playbook
from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.status import LAST_STEP, NodeStatus, State
from provisioning.site import bundled
from provisioning.site.folder import Site
from provisioning.workflows.engine.scheduler import on_another_thread
from provisioning.workflows.hosts.configure import (
    CONFIGURE,
    Configured,
    Request,
    requested_playbooks,
    require_known_tags,
)
from provisioning.workflows.hosts.steps import findings_of
from provisioning.workflows.inventory import service_hosts
from provisioning.workflows.playbook_runs import run_to_each_end


def plan_services(site: Site, request: Request) -> Playbook:
    if not site.settings.service_hosts:
        raise RackctlError("site.yml has no service_hosts. Add one, such as {name: head1, roles: [cache, monitoring]}.")
    playbook = replace(requested_playbooks(site, request)[0], path=bundled.SERVICES_PLAYBOOK)
    require_known_tags([playbook])
    return playbook


def configure_services(site: Site, playbook: Playbook, on_status: Callable[[NodeStatus], None]) -> list[Configured]:
    def on_task(name: str, task: str) -> None:
        on_status(NodeStatus(name, CONFIGURE, State.RUNNING, detail=task))

    with Journal(site.state_folder) as journal:
        inventory = service_hosts(site, journal)
    cancel = threading.Event()
    results = on_another_thread(
        lambda: run_to_each_end(lambda hosts: run_playbook(playbook, hosts, on_task, cancel), inventory), cancel
    )
    return [_outcome(name, results[name], str(host.pin_file)) for name, host in inventory.hosts.items()]


def _outcome(name: str, result: HostResult, pin_file: str) -> Configured:
    found = findings_of(result)
    if "Host key verification failed" in result.message:
        found = [replace(each, advice=f"If the host was reinstalled, remove {pin_file}.") for each in found]
    step, state = (LAST_STEP, State.READY) if result.succeeded else (CONFIGURE, State.FAILED)
    return Configured(NodeStatus(name, step, state, findings=tuple(found)), result.changed)
