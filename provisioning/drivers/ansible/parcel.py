"""Packs what a relay needs for one run, as the stream of `ansible-runner transmit`."""

import io
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from provisioning.drivers.ansible import invocation
from provisioning.drivers.ansible.collections import collections_to_copy
from provisioning.drivers.ansible.inventory import Inventory
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.drivers.ansible.site_config import LOCAL_KEYS, SiteConfig, vault_password

# Only what Ansible itself looks for travels: a site also holds the sheet's passwords and the journal.
_ANSIBLE_FOLDERS = re.compile(
    r"group_vars|host_vars|roles|playbooks|files|templates|tasks|handlers|vars|library|module_utils|collections|\w+_plugins"
)
_USUAL_COLLECTIONS = "~/.ansible/collections:/usr/share/ansible/collections"
_NEVER = {".git", ".rackctl", "molecule", "__pycache__"}


@dataclass(frozen=True)
class Contents:
    also: Sequence[Path] = ()
    """Further files and folders of the site."""
    never: Collection[Path] = ()
    """Files that hold secrets."""


class _Stream(io.BytesIO):
    name = "parcel"


def pack(playbook: Playbook, inventory: Inventory, contents: Contents, there: PurePosixPath) -> bytes:
    """`there` is the folder in which the relay will unpack it. Vault passwords are in the stream, and in no file."""
    from ansible_runner.streaming import Transmitter

    config = SiteConfig(playbook.site_folder)
    vaults = config.vault_sources()
    with tempfile.TemporaryDirectory(dir=playbook.log_folder, prefix="run-") as name:
        here = Path(name)
        folder = _Folder(here, {path.resolve() for path in (*contents.never, *(source for _, source in vaults))})
        for each in contents.also:
            folder.copy(each, Path("project", each.relative_to(playbook.site_folder)))
        invocation.write_with_roll_call(there / folder.add_playbook(playbook), here / "playbook.yml")
        (here / "project/ansible.cfg").write_text(config.portable_text(), "utf-8", "surrogateescape")
        folder.add_inventory(inventory, playbook.site_folder, there)
        roles = [str(there / each) for each in folder.add_roles(playbook)]
        for collection, source in collections_to_copy(playbook.site_folder).items():
            folder.copy(source, Path("project/collections/ansible_collections", *collection.split(".")))
        # The site's own scratch folder is a place on the controller. This one is also removed with the rest.
        places = {"ANSIBLE_ROLES_PATH": ":".join(roles), "ANSIBLE_LOCAL_TEMP": str(there / "scratch")}
        places["ANSIBLE_COLLECTIONS_PATH"] = f"{there}/project/collections:{_USUAL_COLLECTIONS}"
        stream = _Stream()
        Transmitter(
            stream,
            private_data_dir=name,
            playbook=str(there / "playbook.yml"),
            inventory=str(there / "inventory/hosts.json"),
            forks=min(playbook.forks, len(inventory.hosts)),
            timeout=max(1, round(playbook.timeout)),
            cmdline=shlex.join([*invocation.arguments(playbook), *(f"--vault-id={each}@prompt" for each, _ in vaults)]),
            envvars=_environment(playbook) | places,
            passwords={
                rf"Vault password \({re.escape(label)}\):": vault_password(label, source).value
                for label, source in vaults
            },
            settings=invocation.RUNNER_SETTINGS,
            suppress_env_files=True,
        ).run()
    return stream.getvalue()


def _environment(playbook: Playbook) -> dict[str, str]:
    local = {"ANSIBLE_CONFIG", *(f"ANSIBLE_{key.upper()}" for key in LOCAL_KEYS)}
    inherited = {name: value for name, value in os.environ.items() if name.startswith("ANSIBLE_") and name not in local}
    return invocation.environment(inherited, playbook)


class _Folder:
    def __init__(self, root: Path, secret_files: set[Path]) -> None:
        self._root, self._secret_files = root, secret_files

    def copy(self, source: Path, to: Path) -> None:
        if source.name in _NEVER or source.resolve() in self._secret_files:
            return
        if source.is_dir():
            for each in source.iterdir():
                self.copy(each, to / each.name)
        elif source.is_file() and not (self._root / to).exists():
            (self._root / to).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, self._root / to)

    def add_playbook(self, playbook: Playbook) -> Path:
        site, beside = playbook.site_folder, playbook.path.parent
        inside = beside.is_relative_to(site) and ".." not in beside.parts
        place = Path("project", beside.relative_to(site)) if inside else Path("playbook")
        for source, to in ((site, Path("project")), (beside, place)):
            (self._root / to).mkdir(parents=True, exist_ok=True)
            for each in source.iterdir():
                if _ANSIBLE_FOLDERS.fullmatch(each.name):
                    self.copy(each, to / each.name)
        self.copy(playbook.path, place / playbook.path.name)
        return place / playbook.path.name

    def add_roles(self, playbook: Playbook) -> list[str]:
        places = ["project/roles"]
        for number, source in enumerate(invocation.role_folders(playbook)[1:]):
            places.append(f"roles/{number}")
            self.copy(source, Path(places[-1]))
        return places

    def add_inventory(self, inventory: Inventory, site: Path, there: PurePosixPath) -> None:
        """The relay gets the pinned host keys, and logs in through the controller's agent."""
        for each in ("inventory", "pins"):
            (self._root / each).mkdir()
        for each in invocation.VARIABLE_FOLDERS:
            self.copy(site / each, Path("inventory", each))
        hosts = {}
        for name, host in inventory.hosts.items():
            self.copy(Path(host.pin_file), pin := Path("pins", host.pin_file.name))
            hosts[name] = replace(host, private_key=None, pin_file=there / pin)
        replace(inventory, hosts=hosts).write(self._root / "inventory/hosts.json")
