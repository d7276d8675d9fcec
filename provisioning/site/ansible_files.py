"""Reads a site's playbooks, roles and variables without Ansible, and notices when one of those files changes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from provisioning.model.software import digest_of

# Ansible reads the first of these that is there, and no other.
SUFFIXES = ("", ".yml", ".yaml", ".json")
VAULT = "$ANSIBLE_VAULT"
_LARGEST_READ = 2**20
_LITTER = re.compile(r".*~|\..*\.sw[a-p]|\.#.*|\.git|\.DS_Store|__pycache__")
_NOT_INPUTS = re.compile(rf"{_LITTER.pattern}|\..*|molecule|tests|README.*|argument_specs\.yml")
_SENT_TO_NODES = ("files", "templates")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Ansible's own tags, such as !vault and !unsafe, are passed over."""


def _untagged(loader: Any, _tag: str, node: Any) -> Any:
    return getattr(loader, f"construct_{node.id}")(node)


_Loader.add_multi_constructor("!", _untagged)


def entries(folder: Path) -> list[Path]:
    """Without those that Ansible takes for an editor's."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [each for each in found if not each.name.startswith(".") and not each.name.endswith("~")]


def read_for(folder: Path, owner: str) -> Path | None:
    """The file or folder that Ansible reads for a group or host."""
    return next(filter(Path.exists, (folder / f"{owner}{suffix}" for suffix in SUFFIXES)), None)


def variable_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for each in entries(path):
        if each.suffix in SUFFIXES:
            yield from variable_files(each)


def parsed(data: bytes) -> Any:
    """None for what is encrypted or no YAML. Ansible reports such a file itself, if it cannot read it either."""
    text = data.decode("utf-8-sig", "replace")
    try:
        try:
            value = json.loads(text)
        except ValueError:
            value = yaml.load(text, _Loader)
        # An alias that holds itself ends here.
        list(strings_in(value))
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return None if text.startswith(VAULT) else {} if value is None else value


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from strings_in(each)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Files:
    """Each is read once."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, ...] | None] = {}
        self._contents: dict[Path, bytes] = {}
        self._documents: dict[Path, Any] = {}

    def are_unchanged(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in list(self._stamps.items()))

    def exists(self, path: Path) -> bool:
        if path not in self._stamps:
            self._stamps[path] = _stamp(path)
        return self._stamps[path] is not None

    def content(self, path: Path) -> bytes:
        """A large file is known by its size and time, and one that cannot be read by that fact."""
        if path not in self._contents:
            stamp = self._stamps[path] if self.exists(path) else None
            is_large = stamp is not None and stamp[1] > _LARGEST_READ and path.suffix not in SUFFIXES[1:]
            try:
                self._contents[path] = repr(stamp[1:3]).encode() if stamp and is_large else path.read_bytes()
            except OSError as error:
                self._contents[path] = f"- {error.strerror}".encode()
        return self._contents[path]

    def digest(self, path: Path) -> str:
        return digest_of(self.content(path))

    def document(self, path: Path) -> Any:
        if path not in self._documents:
            self._documents[path] = parsed(self.content(path)) if self.exists(path) else None
        return self._documents[path]

    def under(
        self, folder: Path, above: frozenset[Path] = frozenset(), skips: re.Pattern[str] = _NOT_INPUTS
    ) -> Iterator[Path]:
        """Those that a role or a playbook may use. One that it sends to a node can have any name, such as .bashrc."""
        if not (self.exists(folder) and folder.is_dir()) or (real := folder.resolve()) in above:
            return
        skips = _LITTER if folder.name in _SENT_TO_NODES else skips
        for each in sorted(folder.iterdir()):
            if not skips.fullmatch(each.name):
                yield from self.under(each, above | {real}, skips) if each.is_dir() else [each]

    def variables_of(self, folder: Path, owner: str) -> list[Path]:
        if not (self.exists(folder) and (found := read_for(folder, owner))):
            return []
        for each in [found, *found.rglob("*")] if found.is_dir() else ():
            self.exists(each)
        return list(variable_files(found))
