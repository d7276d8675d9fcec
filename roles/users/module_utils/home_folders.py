"""Makes home folders, which may be on a shared file system."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ansible.module_utils.deadline import NoAnswer, within
from ansible.module_utils.mount_table import missing_mounts

_SECONDS = 20
Home = tuple[str, int, int]
"""Its path, uid and gid."""


def _make(home: Path, uid: int, gid: int) -> None:
    """It appears whole, since all nodes may be making the same one."""
    os.umask(0o022)
    home.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".rackctl-", dir=home.parent))
    try:
        if Path("/etc/skel").is_dir():
            shutil.copytree("/etc/skel", draft, symlinks=True, dirs_exist_ok=True)
        draft.chmod(0o750)
        for path in (*draft.rglob("*"), draft):
            os.lchown(path, uid, gid)
        draft.rename(home)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not home.is_dir():
            raise


def _make_all(homes: Sequence[Home], check_mode: bool) -> tuple[list[str], list[str]]:
    done, troubles = [], []
    for path, uid, gid in homes:
        try:
            if not os.path.lexists(path):
                if not check_mode:
                    _make(Path(path), uid, gid)
                done.append(f"make {path}")
            elif (owner := Path(path).stat().st_uid) != uid:
                troubles.append(f"{path} belongs to the uid {owner}, not {uid}. Use `chown`, or name another home")
        except OSError as error:
            troubles.append(f"{path} cannot be made: {error.strerror}. If it is shared, make it on the file server")
    return done, troubles


def make_homes(homes: Sequence[Home], check_mode: bool) -> tuple[list[str], list[str]]:
    """Returns what was done, and what needs attention. A folder that exists is never changed."""
    by_parent: dict[Path, list[Home]] = defaultdict(list)
    for home in homes:
        by_parent[Path(home[0]).parent].append(home)
    done, troubles, missing = [], [], missing_mounts()
    for parent, some in by_parent.items():
        # They would land on the OS disk, and keep the mount away.
        if below := [each for each in missing if parent.is_relative_to(each)]:
            troubles.append(f"{below[0]} is not mounted, so the home folders in it were not checked")
            continue
        try:
            made, met = within(_SECONDS + len(some) / 10, partial(_make_all, some, check_mode))
        except NoAnswer:
            made, met = [], [f"{parent} does not answer, so the home folders in it were not checked"]
        done += made
        troubles += met
    return done, troubles
