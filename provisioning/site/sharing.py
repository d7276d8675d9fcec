"""Gives a site to the Unix group that site.yml names."""

import grp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from provisioning.model.errors import RackctlError
from provisioning.model.permissions import SHARED_FILE, SHARED_FOLDER, use_umask
from provisioning.model.rollout import KindName
from provisioning.site.folder import Site
from provisioning.site.plan_file import default_path

_OPEN_TO_THE_GROUP = stat.S_IRWXG | stat.S_ISGID


def apply_group(site: Site) -> None:
    """Call it before anything is written. It changes files only the first time, and after a change of group."""
    use_umask(of_the_group=site.settings.group is not None)
    if site.settings.group is None:
        return
    group = group_id(site.settings.group)
    if site.folder == Path("~").expanduser().resolve():
        raise RackctlError(
            f"{site.folder} is your home folder, which cannot be shared. Move the site to a folder of its own."
        )
    try:
        _give(site.folder, group, stat.S_IMODE(site.folder.stat().st_mode) | _OPEN_TO_THE_GROUP)
        site.state_folder.mkdir(mode=0o770, exist_ok=True)
        for path in _written(site):
            if path.exists() and not _has(path, group, _mode_for(path)):
                _give_all(path.resolve(), group)
    except PermissionError as error:
        raise RackctlError(
            f"Only its owner can give {error.filename} to the group '{site.settings.group}'. "
            "Have that user, or root, run `rackctl status` on this site once."
        ) from None


def group_id(name: str) -> int:
    try:
        group = int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise RackctlError(
            f"site.yml names the group '{name}', which this host lacks. Add it, or fix the name."
        ) from None
    if os.geteuid() != 0 and group not in (os.getegid(), *os.getgroups()):
        raise RackctlError(f"The group '{name}' shares this site, and you are not in it. Join it, and log in again.")
    return group


def _written(site: Site) -> Iterator[Path]:
    """Beside the journal, only what lies inside the site: a folder elsewhere may have other users."""
    plans = [default_path(site.folder, kind) for kind in get_args(KindName)]
    others = [site.folder / "report", site.path(site.settings.tickets.folder), *plans]
    yield site.state_folder
    yield from (each for each in others if site.folder in each.resolve().parents)


def _mode_for(path: Path) -> int:
    return SHARED_FOLDER if path.is_dir() else SHARED_FILE


def _has(path: Path, group: int, mode: int) -> bool:
    found = path.stat()
    return (found.st_gid, stat.S_IMODE(found.st_mode)) == (group, mode)


def _give(path: Path, group: int, mode: int) -> None:
    if not _has(path, group, mode):
        os.chown(path, -1, group)
        path.chmod(mode)


def _give_all(top: Path, group: int) -> None:
    """The top comes last, so that the next command finishes what a killed one began."""
    for path in [*top.rglob("*"), top]:
        # A running command can delete a file meanwhile.
        with suppress(FileNotFoundError):
            if not path.is_symlink():
                _give(path, group, _mode_for(path))
