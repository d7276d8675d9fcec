"""Runs Ansible on the controller."""

import errno
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from provisioning.drivers.ansible import invocation, lean_playbook
from provisioning.drivers.ansible.events import Events, ExcerptFilter, logged_events, shortened
from provisioning.drivers.ansible.inventory import Inventory
from provisioning.drivers.ansible.playbook import HostResult, Playbook, UnusablePlaybook
from provisioning.drivers.ansible.site_config import SiteConfig
from provisioning.drivers.request_log import logged
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.names import fold

_LEAST_FREE = 2**20


def run_playbook(
    playbook: Playbook, inventory: Inventory, on_task: Callable[[str, str], None], cancel: threading.Event
) -> dict[str, HostResult]:
    with (
        logged(f"Ansible {playbook.path.name} on {fold(inventory.hosts)}") as outcome,
        logged_events(playbook, on_task) as events,
        tempfile.TemporaryDirectory(dir=playbook.log_folder, prefix="run-") as name,
    ):
        (folder := Path(name, "inventory")).mkdir()
        inventory.write(folder / "hosts.json")
        for each in invocation.VARIABLE_FOLDERS:
            if (playbook.site_folder / each).is_dir():
                (folder / each).symlink_to(playbook.site_folder / each)
        invocation.write_with_roll_call(playbook.path, Path(name, "playbook.yml"))
        status = _run(playbook, name, min(playbook.forks, len(inventory.hosts)), events, cancel)
        if status == "canceled":
            raise Cancelled
        results = {host: events.result(host, status) for host in inventory.hosts}
        if failed := [host for host, each in results.items() if not each.succeeded]:
            outcome.answered(f"failed on {fold(failed)}", results[failed[0]].message)
            # Ansible passes each event and each module through a file, and fails if one finds no room.
            _require_room(playbook.log_folder)
            _require_room(SiteConfig(playbook.site_folder).scratch_folder())
        if status == "failed" and not events.stats and not events.has_failed_a_host:
            reason = next(iter(results.values())).message
            raise UnusablePlaybook(
                f"Ansible cannot run {playbook.path}: {reason.rstrip('.')}. Fix that, and run the command again."
            )
    return results


def _require_room(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if shutil.disk_usage(nearest).free < _LEAST_FREE:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def offered_tags(playbook: Playbook) -> set[str]:
    try:
        listed = subprocess.run(
            [playbook.program, "--list-tags", "--inventory=,", playbook.path],
            cwd=playbook.site_folder,
            env=_environment(os.environ, playbook),
            input="",
            capture_output=True,
            text=True,
            timeout=playbook.timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise RackctlError(f"Ansible did not read {playbook.path} in time. Raise deadlines.configure.") from None
    if listed.returncode:
        # Warnings, of Ansible's own libraries too, come first and would bury the reason.
        reason = ExcerptFilter().without_excerpts(listed.stderr[max(0, listed.stderr.find("[ERROR]")) :])
        raise RackctlError(f"Ansible cannot read {playbook.path}: {shortened(reason)}")
    return {tag for tags in re.findall(r"TAGS: \[(.+)\]", listed.stdout) for tag in tags.split(", ")}


def _run(playbook: Playbook, folder: str, forks: int, events: Events, cancel: threading.Event) -> str:
    # Slow to import, and most commands never need them.
    from ansible_runner import RunnerConfig

    from provisioning.drivers.ansible.stoppable_runner import StoppableRunner

    config = RunnerConfig(
        private_data_dir=folder,
        project_dir=str(playbook.site_folder),
        playbook=f"{folder}/playbook.yml",
        inventory=f"{folder}/inventory/hosts.json",
        forks=forks,
        timeout=max(1, round(playbook.timeout)),
        quiet=True,
        settings=dict(invocation.RUNNER_SETTINGS),
    )
    config.prepare()
    # One that was found on the PATH may belong to another Python.
    is_ours = Path(playbook.program).parent == Path(sysconfig.get_path("scripts"))
    launcher = [sys.executable, "-P", "-m", lean_playbook.__name__] if is_ours else []
    config.command = [*launcher, playbook.program, *config.command[1:], *invocation.arguments(playbook)]
    config.env = _environment(config.env, playbook)
    if shutil.which(playbook.program) is None:
        events.errors.append(f"{playbook.program} is not installed")
        return "failed"
    return str(StoppableRunner(config, event_handler=events.handle, cancel_callback=cancel.is_set).run()[0])


def _environment(inherited: Mapping[str, str], playbook: Playbook) -> dict[str, str]:
    path = os.pathsep.join([inherited.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    collections = os.pathsep.join(map(str, SiteConfig(playbook.site_folder).collection_folders()))
    return invocation.environment(inherited, playbook) | {"PATH": path, "ANSIBLE_COLLECTIONS_PATH": collections}
