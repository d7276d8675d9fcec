"""Finds the roles that a playbook runs, and the files of each."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from provisioning.site.ansible_files import Files, strings_in

_TASK_LISTS = ("pre_tasks", "tasks", "post_tasks", "handlers")
_PLAY_FOLDERS = ("files", "templates", "tasks", "handlers", "library", "module_utils", "filter_plugins")
_NAMES_A_ROLE = re.compile(r"(ansible\.(builtin|legacy)\.)?(include|import)_role")
_NAMES_A_PLAYBOOK = re.compile(r"(ansible\.(builtin|legacy)\.)?import_playbook")
_OF_A_PACKAGE = {"name", "version", "packages", "each_of", "when"}
_A_PATH = re.compile(r"[\w./-]{1,200}")


@dataclass(frozen=True)
class Places:
    """Where Ansible looks for a role."""

    roles: Sequence[Path]
    collections: Mapping[str, Path]


@dataclass
class Part:
    """A role in a play, or the play's own tasks."""

    role: str
    settings: Any
    """What the playbook says about it, apart from variables."""
    tags: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    """By the name that a plan shows. Those of the roles that it uses are among them."""
    defaults: list[Path] = field(default_factory=list)
    variables: list[Path] = field(default_factory=list)
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Its meta/rackctl.yml."""


@dataclass(frozen=True)
class Play:
    folder: Path
    hosts: Any
    variables: Mapping[str, Any]
    variable_files: Sequence[Path]
    parts: Sequence[Part]

    def is_for(self, names: Collection[str]) -> bool:
        """`names` are a host's and its groups'. A pattern that only Ansible can read is taken to match."""
        terms = [each for text in strings_in(self.hosts) for each in re.split(r"[:,\s]+", text) if each]
        if not all(re.fullmatch(r"[!&]?[\w.*?-]+", each) for each in terms):
            return True

        def matches(term: str) -> bool:
            return term == "all" or any(fnmatchcase(each, term) for each in names)

        # A node's state comes and goes.
        lasting = [each for each in terms if not each.lstrip("!&").startswith("state_")]
        wanted = [each for each in terms if each[0] not in "!&"]
        is_wanted = not wanted or any(each not in lasting or matches(each) for each in wanted)
        return is_wanted and all(matches(each[1:]) == (each[0] == "&") for each in lasting if each[0] in "!&")


def _mappings(listed: Any) -> list[dict[str, Any]]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _entry(given: Any) -> dict[str, Any]:
    """Of a list of roles."""
    entry = given if isinstance(given, dict) else {"role": given}
    return entry | {"role": str(entry.get("role") or entry.get("name"))}


def _roles_named_in(tasks: Any) -> Iterator[str]:
    for task in _mappings(tasks):
        for key, value in task.items():
            if _NAMES_A_ROLE.fullmatch(str(key)):
                written = re.search(r"name=(\S+)", value) if isinstance(value, str) else None
                yield written[1] if written else str(_mapping(value).get("name"))
            elif key in ("block", "rescue", "always"):
                yield from _roles_named_in(value)


def _mistake_in(notes: Any) -> str | None:
    """What a role's meta/rackctl.yml must do, and does not."""
    known: dict[str, Any] = {"disturbs_jobs": bool | list, "packages": list}
    if not (isinstance(notes, dict) and all(isinstance(each, known.get(key, ())) for key, each in notes.items())):
        return "be YAML with only `disturbs_jobs` (true, false or a list) and `packages` (a list)"
    names = notes.get("disturbs_jobs")
    if isinstance(names, list) and not all(isinstance(each, str) and "," not in each for each in names):
        return "have one name in each item of `disturbs_jobs`"
    for each in notes.get("packages", ()):
        if not (isinstance(each, dict) and each.keys() <= _OF_A_PACKAGE and each.keys() & {"name", "each_of"}):
            return "give each of its `packages` as {name: NAME, version: VERSION}"
        if not isinstance(each.get("version", ""), str):
            return f"have the version of {each.get('name')} in quotes, since YAML reads 2.10 as 2.1"
    return None


class PlayReader:
    def __init__(self, files: Files, places: Places) -> None:
        self._files, self._places = files, places
        self.mistakes: dict[Path, str] = {}

    def plays(self, playbook: Path, above: frozenset[Path] = frozenset()) -> Iterator[Play]:
        if not isinstance(listed := self._files.document(playbook), list):
            yield Play(playbook.parent, "all", {}, (), [Part(playbook.name, None, files={playbook.name: playbook})])
        for play in _mappings(listed):
            imported = next((each for key, each in play.items() if _NAMES_A_PLAYBOOK.fullmatch(str(key))), None)
            if imported is None:
                yield self._play(playbook, play)
            elif (path := (playbook.parent / str(imported)).resolve()) not in above:
                yield from self.plays(path, above | {path})

    def _play(self, playbook: Path, play: Mapping[str, Any]) -> Play:
        folder, variables = playbook.parent, _mapping(play.get("vars"))
        tasks = [each for key in _TASK_LISTS for each in _mappings(play.get(key))]
        shared = {key: each for key, each in play.items() if key not in (*_TASK_LISTS, "name", "roles", "vars")}
        # A role may build on a task that its tag would leave out.
        takes_tags = all("tags" in each for key in _TASK_LISTS[:-1] for each in _mappings(play.get(key)))
        parts = []
        for entry in map(_entry, play["roles"] if isinstance(play.get("roles"), list) else ()):
            settings = {key: each for key, each in entry.items() if key not in ("vars", "tags")}
            tags = [each for text in strings_in(entry.get("tags")) for each in re.findall(r"[^,\s]+", text)]
            usable = tuple(each for each in tags if takes_tags and re.fullmatch(r"(?!always$|never$)[\w.-]+", each))
            given = {key: each for key, each in settings.items() if key not in ("role", "name", "when")}
            parameters = given | _mapping(entry.get("vars"))
            parts.append(self._role(Part(entry["role"], [shared, settings], usable, parameters), folder))
        if tasks:
            own = Part(playbook.name, [shared, tasks], notes={"disturbs_jobs": variables.get("rackctl_disturbs_jobs")})
            self._add_files_beside(own, folder)
            included = [*_roles_named_in(tasks), *self._roles_in(own.files.values())]
            others = [name for name in dict.fromkeys(included) if all(name != each.role for each in parts)]
            parts += [own, *(self._role(Part(name, shared), folder) for name in others)]
        named = [folder / below / each for each in strings_in(play.get("vars_files")) for below in ("vars", "")]
        return Play(folder, play.get("hosts"), variables, list(filter(self._files.exists, named)), parts)

    def _add_files_beside(self, part: Part, folder: Path) -> None:
        found = [each for name in _PLAY_FOLDERS for each in self._files.under(folder / name)]
        texts = list(strings_in(part.settings[1]))
        while texts:
            if _A_PATH.fullmatch(text := texts.pop()) and not text.startswith("/"):
                named = (folder / text, folder / "vars" / text)
                new = [each for each in named if each not in found and each.is_file()]
                texts += (one for each in new for one in strings_in(self._files.document(each)))
                found += new
        part.files |= {str(each.relative_to(folder)): each for each in found}

    def _roles_in(self, paths: Collection[Path]) -> list[str]:
        with_tasks = (
            each for each in paths if each.suffix in (".yml", ".yaml") and b"_role" in self._files.content(each)
        )
        return [name for each in with_tasks for name in _roles_named_in(self._files.document(each))]

    def _folders_of(self, name: str, beside: Path) -> list[Path]:
        """A name that is a template could be that of any of the site's roles."""
        folders = [beside / "roles", *self._places.roles, beside]
        if "{" in name:
            return [each for of in folders[:2] if self._files.exists(of) for each in sorted(of.glob("[!.]*/"))]
        collection, _, short = name.rpartition(".")
        of_a_collection = [path / "roles" / short] if (path := self._places.collections.get(collection)) else []
        return [each for each in (*of_a_collection, *(of / name for of in folders)) if self._files.exists(each)][:1]

    def _notes(self, path: Path) -> dict[str, Any]:
        notes = self._files.document(path) if self._files.exists(path) else {}
        if wanted := _mistake_in(notes):
            self.mistakes[path] = f"{path} must {wanted}."
        return {} if wanted else notes

    def _role(self, part: Part, beside: Path) -> Part:
        folders = self._folders_of(part.role, beside)
        first = folders[0] if len(folders) == 1 else None
        part.notes = self._notes(first / "meta/rackctl.yml") if first else {}
        # The list grows by the roles that each one uses.
        for folder in folders:
            defaults, variables = (self._files.variables_of(folder / each, "main") for each in ("defaults", "vars"))
            part.defaults[:0], part.variables[:0] = defaults, variables
            files = [each for each in self._files.under(folder) if each not in (*defaults, *variables)]
            part.files |= {str(each.relative_to(folder if folder == first else folder.parent)): each for each in files}
            needed = _mapping(self._files.document(folder / "meta/main.yml")).get("dependencies")
            used = [*(_entry(each)["role"] for each in needed or ()), *self._roles_in(files)]
            for each in (one for name in used for one in self._folders_of(name, beside)):
                folders += [] if each in folders else [each]
        part.files.pop("meta/rackctl.yml", None)
        return part
