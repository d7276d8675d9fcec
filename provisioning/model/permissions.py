"""Who may use the files that rackctl writes: their owner alone, or the group that shares the site."""

import os
import stat
from contextlib import suppress
from pathlib import Path

STATE_FOLDER = ".rackctl"
UNFINISHED_RESTORE = ".rackctl-restoring"
"""A link to what a restore has set aside, for as long as the site is part old and part new."""
SHARED_FOLDER, SHARED_FILE = 0o2770, 0o660
_SHARED_UMASK = 0o007
_users_umask: int | None = None
"""Kept here while the group's is in force."""


def use_umask(*, of_the_group: bool) -> None:
    """With setgid on the site's folders, this makes every new file the group's, whatever code writes it."""
    global _users_umask
    if of_the_group and _users_umask is None:
        _users_umask = os.umask(_SHARED_UMASK)
    elif not of_the_group and _users_umask is not None:
        os.umask(_users_umask)
        _users_umask = None


def is_in_a_shared_site(path: Path) -> bool:
    """Whether a new file there would belong to the group that shares a site."""
    path = path.absolute()
    for folder in path.parents:
        with suppress(OSError):
            state, parent = (folder / STATE_FOLDER).stat(), path.parent.stat()
            is_inherited = bool(parent.st_mode & stat.S_ISGID) and parent.st_gid == state.st_gid
            return is_inherited and stat.S_IMODE(state.st_mode) == SHARED_FOLDER
    return False


def private_mode(path: Path) -> int:
    return SHARED_FILE if is_in_a_shared_site(path) else 0o600


def make_private_folder(path: Path) -> None:
    path.mkdir(mode=0o770 if is_in_a_shared_site(path) else 0o700, exist_ok=True)


def undo_sharing_outside(path: Path) -> None:
    """A new file that was asked for outside the site, such as the metrics for a collector, gets its usual mode."""
    if _users_umask is not None and not is_in_a_shared_site(path):
        path.chmod(0o666 & ~_users_umask)
