"""Reads text files as editors and spreadsheets save them, and writes new ones without overwriting."""

import os
from pathlib import Path

from provisioning.model.encoding import encoding_of
from provisioning.model.errors import RackctlError
from provisioning.model.permissions import SHARED_FILE, is_in_a_shared_site

LARGEST_FILE = 16 * 2**20


def read_text(path: Path, largest: int = LARGEST_FILE) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise RackctlError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if len(data) > largest:
        raise RackctlError(f"{path} is larger than {largest // 2**20} MiB. Check that it is the right file.")
    if (encoding := encoding_of(data)) is None or "\0" in (text := data.decode(encoding)):
        raise RackctlError(f"{path} is not a text file. Save it as UTF-8 text (a spreadsheet as CSV).")
    return text.removesuffix("\x1a")


def require_new(path: Path) -> None:
    """Asked before the work, so that none is wasted."""
    if path.exists() or path.is_symlink():
        raise RackctlError(f"{path} exists, and is not overwritten. Move it away, or name another file with --out.")
    if not path.parent.is_dir():
        raise RackctlError(f"The folder {path.parent} does not exist. Make it, or name another file with --out.")


def write_new(path: Path, text: str, mode: int = 0o600) -> None:
    mode = SHARED_FILE if is_in_a_shared_site(path) else mode
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="utf-8") as file:
        try:
            file.write(text)
            file.flush()
        except OSError:
            path.unlink()
            raise
