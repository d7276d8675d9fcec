"""Puts a backup's files in the place of a site's, and keeps what they replace."""

import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path

from provisioning.model.permissions import (
    SHARED_FOLDER,
    STATE_FOLDER,
    UNFINISHED_RESTORE,
    is_in_a_shared_site,
    make_private_folder,
)

REPLACED = ".rackctl-replaced"


def files_that_differ(unpacked: Path, folder: Path) -> list[Path]:
    """The site's own, relative to it."""
    names = (each.relative_to(unpacked) for each in sorted(unpacked.rglob("*")) if each.is_file())
    return [
        name
        for name in names
        if name.parts[0] != STATE_FOLDER
        and not ((folder / name).is_file() and filecmp.cmp(unpacked / name, folder / name, shallow=False))
    ]


def last_state_folder(folder: Path) -> Path:
    """An interrupted restore may have set it aside already."""
    set_aside = folder / UNFINISHED_RESTORE / STATE_FOLDER
    return set_aside if set_aside.is_dir() else folder / STATE_FOLDER


def replace_site(unpacked: Path, folder: Path, names: Sequence[Path], moment: str) -> Path:
    """Returns where the replaced files are. Everything is on the site's disk before anything is replaced."""
    make_private_folder(folder / REPLACED)
    (folder / REPLACED / ".gitignore").write_text("*\n")
    kept = Path(tempfile.mkdtemp(prefix=f"{moment}-", dir=folder / REPLACED))
    if is_shared := is_in_a_shared_site(kept):
        kept.chmod(SHARED_FOLDER)
    new, state = kept / ".new", [each.relative_to(unpacked) for each in (unpacked / STATE_FOLDER).rglob("*")]
    try:
        (new / STATE_FOLDER).mkdir(mode=0o700, parents=True)
        for name in (*names, *(each for each in state if (unpacked / each).is_file())):
            _copy(unpacked / name, new / name, is_shared=is_shared)
        for name in (each for each in names if (folder / each).exists()):
            _copy(folder / name, kept / name, is_shared=False)
    except BaseException:
        shutil.rmtree(kept)
        raise
    if last_state_folder(folder) == folder / STATE_FOLDER:
        (link := new / UNFINISHED_RESTORE).symlink_to(kept.relative_to(folder))
        link.replace(folder / UNFINISHED_RESTORE)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(new / name, folder / name)
    if os.path.lexists(folder / STATE_FOLDER):
        (folder / STATE_FOLDER).rename(kept / STATE_FOLDER)
    (new / STATE_FOLDER).rename(folder / STATE_FOLDER)
    shutil.rmtree(new)
    return kept


def _copy(source: Path, target: Path, *, is_shared: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target)
    if is_shared:
        target.chmod(target.stat().st_mode | stat.S_IRGRP | stat.S_IWGRP)
    with target.open("rb") as file:
        os.fsync(file.fileno())
