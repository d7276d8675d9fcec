"""Works out, without running Ansible, which variables and files each role would get on a node.

A variable counts for a role if the role's files have its name, or if the value of another such variable does.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from provisioning.model.software import EVERYTHING, RoleInputs, digest_of
from provisioning.site import bundled
from provisioning.site.ansible_files import VAULT, Files, parsed, strings_in
from provisioning.site.plays import Part, Places, Play, PlayReader

Decrypt = Callable[[Path], bytes]
_PROFILE = "rackctl_profile"
_NAME = re.compile(rf"{_PROFILE}(?:\.\w+)+|\w+")
_METHODS = ("get", "items", "keys", "values")
_NO_TEMPLATES = re.compile(r"(^|/)(files|library|module_utils|\w+_plugins)/")


@dataclass(frozen=True)
class Host:
    name: str
    groups: tuple[str, ...]
    profile_name: str | None
    profile: Mapping[str, Any]
    variables: Mapping[str, Any]
    """Those of the inventory that are its own, and that last."""


@dataclass
class Variables:
    values: dict[str, Any] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    own: set[str] = field(default_factory=set)
    unread: dict[str, str] = field(default_factory=dict)
    """The digest of each file that is encrypted or broken. It may set any variable."""

    def add(self, values: Mapping[Any, Any], *, are_own: bool = False) -> None:
        for name, value in values.items():
            # Ansible can be told to merge mappings.
            below = self.digests.get(name) if isinstance(value, dict) and self.values.get(name) != value else None
            self.values[name], self.digests[name] = value, digest_of([below, value] if below else value)
        self.own = self.own | values.keys() if are_own else self.own - values.keys()


def _names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts if not text.startswith(VAULT) for name in _NAME.findall(text)}


def _part_of_the_profile(profile: Any, path: Sequence[str]) -> Any:
    """So that new firmware in a profile is no change to the role that counts its GPUs."""
    for key in path:
        if not isinstance(profile, dict) or (key not in profile and key in _METHODS):
            break
        profile = profile.get(key)
    return profile


def _is_bundled(part: Part) -> bool:
    tasks = part.files.get("tasks/main.yml")
    return tasks is not None and tasks.resolve().is_relative_to(bundled.ROLES.resolve())


class SiteRoles:
    def __init__(self, site: Path, playbooks: Sequence[Path], places: Places, extra: Mapping[str, Any]) -> None:
        """`extra` are the variables from the command line."""
        self._site, self._files, self._extra, self._places = site, Files(), extra, places
        reader = PlayReader(self._files, places)
        self._plays = [(at, play) for at, playbook in enumerate(playbooks) for play in reader.plays(playbook)]
        self.mistakes = list(reader.mistakes.values())
        self._alike: dict[object, list[tuple[RoleInputs, list[str]]]] = {}
        self._names: dict[int, set[str]] = {}
        self._owners: dict[tuple[Path, str], list[Path]] = {}

    def is_current(self) -> bool:
        return self._files.are_unchanged()

    def inputs_of(self, host: Host) -> list[RoleInputs]:
        """In the order of the playbooks. Nodes that have the same variable files share the work."""
        with_files = [each for each in host.groups if self._variable_files("group_vars", each)]
        has_own_file = bool(self._variable_files("host_vars", host.name))
        key = (
            host.profile_name,
            *with_files,
            has_own_file and host.name,
            *(id(play) for _, play in self._plays_of(host)),
        )
        if key not in self._alike:
            self._alike[key] = list(self._read_inputs(host))
        return [
            replace(each, own={**each.own, **{name: digest_of(host.variables[name]) for name in own}}) if own else each
            for each, own in self._alike[key]
        ]

    def parts_of(self, host: Host, decrypt: Decrypt) -> Iterator[tuple[Part, Mapping[str, Any]]]:
        """Each with the values of its variables, also those from encrypted files."""
        for _, play in self._plays_of(host):
            for part in (each for each in play.parts if each.notes.get("packages")):
                yield part, self._variables(play, part, host, decrypt).values

    def _plays_of(self, host: Host) -> list[tuple[int, Play]]:
        return [(at, play) for at, play in self._plays if play.is_for([host.name, *host.groups])]

    def _variable_files(self, kind: str, owner: str, folder: Path | None = None) -> list[Path]:
        """With no folder, those beside the inventory and beside any playbook."""
        folders = dict.fromkeys([self._site, *([folder] if folder else (play.folder for _, play in self._plays))])
        for each in folders:
            if (each / kind, owner) not in self._owners:
                self._owners[each / kind, owner] = self._files.variables_of(each / kind, owner)
        return [file for each in folders for file in self._owners[each / kind, owner]]

    def _variables(self, play: Play, part: Part, host: Host, decrypt: Decrypt | None = None) -> Variables:
        """In Ansible's order of precedence, the weakest first."""
        found = Variables()

        def add_files(paths: Iterable[Path], *, are_own: bool = False) -> None:
            for path in paths:
                is_opened = decrypt and self._files.content(path).startswith(VAULT.encode())
                values = parsed(decrypt(path)) if decrypt and is_opened else self._files.document(path)
                if isinstance(values, dict):
                    found.add(values, are_own=are_own)
                else:
                    place = path.relative_to(self._site) if path.is_relative_to(self._site) else path.name
                    found.unread[str(place)] = self._files.digest(path)

        add_files(dict.fromkeys(path for each in play.parts for path in each.defaults if path not in part.defaults))
        add_files(part.defaults)
        for group in ("all", *sorted(host.groups)):
            add_files(self._variable_files("group_vars", group, play.folder))
        found.add({_PROFILE: host.profile, f"{_PROFILE}_name": host.profile_name})
        found.add(host.variables, are_own=True)
        add_files(self._variable_files("host_vars", host.name, play.folder), are_own=True)
        found.add(play.variables)
        add_files(play.variable_files)
        add_files(dict.fromkeys(path for each in play.parts for path in each.variables if path not in part.variables))
        add_files(part.variables)
        found.add(part.parameters)
        found.add(self._extra)
        return found

    def _read_inputs(self, host: Host) -> Iterator[tuple[RoleInputs, list[str]]]:
        """Each with the inventory's variables that it uses, whose digests are left to the caller."""
        seen: list[str] = []
        for at, play in self._plays_of(host):
            for part in play.parts:
                seen.append(part.role)
                name = part.role if (count := seen.count(part.role)) == 1 else f"{part.role} ({count})"
                variables = self._variables(play, part, host)
                used = self._used(part, variables)
                own = {each: digest for each, digest in used.items() if each in variables.own}
                shared = {each: digest for each, digest in used.items() if each not in own} | self._file_digests(part)
                said = part.notes.get("disturbs_jobs")
                patterns = tuple(strings_in(said)) if said is False or isinstance(said, list) else ("*",)
                if patterns and not _is_bundled(part):
                    # These can hide any change, and only our roles are known to hold one back by themselves.
                    patterns += (EVERYTHING, *variables.unread)
                of_the_inventory = [each for each in own if variables.values[each] is host.variables.get(each, ...)]
                inputs = RoleInputs(name, part.role, at, part.tags, patterns, shared | variables.unread, own)
                yield inputs, of_the_inventory

    def _file_digests(self, part: Part) -> dict[str, str]:
        digests = {name: self._files.digest(path) for name, path in part.files.items()}
        for name, folder in self._places.collections.items():
            if any(f"{name}.".encode() in self._files.content(each) for each in part.files.values()):
                digests[f"collection {name}"] = self._files.digest(folder / "MANIFEST.json")
        return digests | {"the playbook": digest_of(part.settings)}

    def _used(self, part: Part, variables: Variables) -> dict[str, str]:
        if id(part) not in self._names:
            templates = (path for name, path in part.files.items() if not _NO_TEMPLATES.search(name))
            texts = (self._files.content(each).decode(errors="replace") for each in templates)
            self._names[id(part)] = _names_in([*texts, *strings_in([part.settings, dict(part.notes)])])
        # A role can also put a name together.
        prefix = f"{part.role.rpartition('.')[2]}_"
        by_prefix = (each for each in variables.values if str(each).startswith(prefix) and prefix != "rackctl_")
        names, used = [*self._names[id(part)], *by_prefix], dict[str, str]()
        while names:
            variable, *path = (name := names.pop()).split(".")
            if name not in used and variable in variables.values:
                value = _part_of_the_profile(variables.values[variable], path)
                used[name] = digest_of(value) if path else variables.digests[name]
                names += _names_in(strings_in(value)) if variable != _PROFILE else ()
        return used
