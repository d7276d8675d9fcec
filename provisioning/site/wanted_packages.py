"""Evaluates the `packages` in the roles' meta/rackctl.yml with a node's variables, as Ansible would."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from jinja2 import ChainableUndefined, Undefined, meta
from jinja2.sandbox import SandboxedEnvironment

from provisioning.model.software import WantedPackage
from provisioning.site.ansible_files import VAULT, strings_in

_JINJA = SandboxedEnvironment(undefined=ChainableUndefined)
_JINJA.filters["bool"] = lambda value: str(value).lower() in ("true", "yes", "on", "1")
_ONE_EXPRESSION = re.compile(r"\s*\{\{((?:(?!\{\{).)*)\}\}\s*", re.DOTALL)


@cache
def _compiled(text: str) -> tuple[Any, frozenset[str]]:
    """A text that is one expression keeps the type of its value."""
    whole = _ONE_EXPRESSION.fullmatch(text)
    run = _JINJA.compile_expression(whole[1], undefined_to_none=False) if whole else _JINJA.from_string(text).render
    return run, frozenset(meta.find_undeclared_variables(_JINJA.parse(text)))


def _evaluated(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _evaluated(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_evaluated(each, variables) for each in value]
    if isinstance(value, str) and value.startswith(VAULT):
        raise ValueError("it is encrypted")
    if not (isinstance(value, str) and "{" in value):
        return value
    run, names = _compiled(value)
    return run(**{name: _evaluated(variables[name], variables) for name in names if name in variables})


def wanted_packages(role: str, listed: Any, variables: Mapping[str, Any]) -> Iterator[WantedPackage]:
    """One whose version only Ansible can work out is left out. A change of its variable shows all the same."""
    for given in listed if isinstance(listed, list) else ():
        try:
            if not _JINJA.filters["bool"](_evaluated(given.get("when", True), variables)):
                continue
            entry = _evaluated(given, variables)
            each_of = entry.get("each_of", ())
            versions = each_of if isinstance(each_of, dict) else dict.fromkeys(each_of, "*")
            found = [WantedPackage(role, name, (name,), str(version)) for name, version in versions.items()]
            if "name" in entry and not isinstance(version := entry.get("version", "*"), Undefined) and version:
                patterns = tuple(strings_in(entry.get("packages", entry["name"])))
                found.append(WantedPackage(role, str(entry["name"]), patterns, str(version)))
        except Exception:
            # A site's expression can fail in any way, as with one of Ansible's own filters.
            continue
        yield from found
