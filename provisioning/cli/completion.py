"""What the shell offers for a half-typed node, rack, profile or cause."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from provisioning.model.errors import RackctlError

if TYPE_CHECKING:
    from provisioning.model.node import Node


def _nodes(context: click.Context) -> Iterable[Node]:
    from provisioning.site.folder import load_site

    folder = context.params.get("folder") or context.find_root().params.get("folder")
    try:
        site = load_site(folder, needs_settings=False, with_profiles=False)
    except (RackctlError, OSError):
        return ()
    return [replace(node, profile=site.profile_name(node)) for node in site.nodes]


def _starting(start: str, words: Iterable[str | None]) -> list[str]:
    return sorted({each for each in words if each and each.startswith(start)})


def node_names(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return _starting(start, (each.name for each in _nodes(context)))


def _plain(words: Iterable[str | None]) -> list[str]:
    """A shell puts the word into the line as it is, so one with a sign that it would act on is not offered."""
    return [each for each in words if each and re.fullmatch(r"[\w.-]+", each)]


def rack_names(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return _starting(start, _plain(each.rack for each in _nodes(context)))


def profile_names(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return _starting(start, _plain(each.profile for each in _nodes(context)))


def cause_names(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    from provisioning.rules.causes import CAUSES

    return _starting(start, CAUSES)
