"""What else in a site's files goes by a node's name."""

from collections.abc import Collection, Iterator
from pathlib import Path

from provisioning.model.names import expand, fold
from provisioning.site.folder import Site

_SUFFIXES = ("", ".yml", ".yaml", ".json")


def host_vars_of(site: Site, name: str) -> list[Path]:
    paths = (site.folder / "host_vars" / f"{name}{suffix}" for suffix in _SUFFIXES)
    return [path for path in paths if path.exists() or path.is_symlink()]


def other_mentions(site: Site, names: Collection[str]) -> Iterator[str]:
    """The places that rackctl leaves to their author."""
    silenced = {name for each in site.settings.health.silences for name in expand(each.nodes)}
    if silenced := silenced.intersection(names):
        yield f"health.silences in site.yml names {fold(silenced)}. Change that yourself."
    if cabling := site.settings.fabric.cabling:
        yield f"The cabling plan {cabling} is not changed. If it names {fold(names)}, change that yourself."
