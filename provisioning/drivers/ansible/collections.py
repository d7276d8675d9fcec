"""The Ansible collections on the controller, and those that a site's requirements.yml asks for."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provisioning.drivers.ansible.site_config import SiteConfig
from provisioning.model.errors import RackctlError

REQUIREMENTS = ("requirements.yml", "collections/requirements.yml")


def installed_collections(site: Path) -> dict[str, Path]:
    """By name, the copy that Ansible would use."""
    found: dict[str, Path] = {}
    for folder in (*SiteConfig(site).collection_folders(), *map(Path, filter(None, sys.path))):
        root = folder if folder.name == "ansible_collections" else folder / "ansible_collections"
        for each in sorted(root.glob("*/*/")):
            if each.name.isidentifier() and each.parent.name.isidentifier():
                found.setdefault(f"{each.parent.name}.{each.name}", each)
    return found


def _loaded(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        # The library's own message quotes the line, which may hold a token.
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise RackctlError(f"{path}{line}: it is not YAML in UTF-8. Fix it.") from None


def required_collections(site: Path) -> Iterator[tuple[str, str, str]]:
    """Each with the file that names it, and its versions. One that is named by a URL or a path is left out."""
    for file in (each for each in REQUIREMENTS if (site / each).is_file()):
        # A plain list is the older form, which has only roles.
        document = {} if isinstance(loaded := _loaded(site / file) or {}, list) else loaded
        is_known = isinstance(document, dict) and document.keys() <= {"collections", "roles"}
        if not (is_known and isinstance(listed := document.get("collections") or [], list)):
            raise RackctlError(f"{site / file} must have a list under `collections:`, and no other key but `roles:`.")
        for each in listed:
            entry = each if isinstance(each, dict) else {"name": each}
            if "name" not in entry:
                raise RackctlError(f"{site / file} has a collection without a `name`. Add it.")
            parts = str(entry["name"]).split(".")
            if len(parts) == 2 and all(map(str.isidentifier, parts)):
                is_of_git = entry.get("type") == "git"
                yield file, entry["name"], "*" if is_of_git else str(entry.get("version") or "*")


def _about(folder: Path) -> Mapping[str, Any]:
    """A collection that is being written has no manifest yet."""
    try:
        if (manifest := folder / "MANIFEST.json").exists():
            return dict(json.loads(manifest.read_bytes())["collection_info"])
        return dict(_loaded(folder / "galaxy.yml"))
    except (OSError, ValueError, TypeError, KeyError):
        return {}


def _meets(version: str, wanted: str) -> bool:
    terms = [each for text in wanted.split(",") if (each := text.strip()) != "*"]
    specifiers = (each if each.startswith(("<", ">", "==", "!=")) else f"=={each.lstrip('=')}" for each in terms)
    try:
        return not terms or SpecifierSet(",".join(specifiers)).contains(version, prereleases=True)
    except (InvalidSpecifier, ValueError):
        return version == wanted


def _with_dependencies(site: Path, installed: Mapping[str, Path]) -> list[tuple[str, str, str]]:
    wanted = list(required_collections(site))
    for _, name, _ in wanted:
        needs = (_about(installed[name]).get("dependencies") or {}) if name in installed else {}
        wanted += [each for other, versions in needs.items() if (each := (name, other, str(versions))) not in wanted]
    return wanted


def unmet_requirements(site: Path) -> Iterator[str]:
    installed = installed_collections(site)
    files = [each for each in REQUIREMENTS if (site / each).is_file()]
    for asker, name, versions in _with_dependencies(site, installed):
        version = str(_about(installed[name]).get("version") or "of no known version") if name in installed else None
        if version is None or not _meets(version, versions):
            has = "is not installed" if version is None else f"is {version}"
            install = f"ansible-galaxy collection install --force -r {asker if asker in files else files[0]}"
            yield f"{asker} asks for {name} {versions}, which {has}. In the site's folder, run `{install}`.".replace(
                " *,", ","
            )


def collections_to_copy(site: Path) -> dict[str, Path]:
    """Those that the site requires, with all that they need."""
    installed = installed_collections(site)
    return {name: installed[name] for _, name, _ in _with_dependencies(site, installed) if name in installed}
