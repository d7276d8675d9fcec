"""Reads and writes the roles' files. None stands for no file."""

import tempfile
from pathlib import Path


def read_text(path: Path) -> str | None:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None


def make_folders(path: Path) -> None:
    """Open to all, whatever the umask."""
    for folder in (*reversed(path.parents), path):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)


def write_text(path: Path, text: str | None, mode: int = 0o644) -> None:
    """A reader finds the old text or the new, never a part."""
    if text is None:
        path.unlink(missing_ok=True)
        return
    make_folders(path.parent)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=".", delete=False) as file:
        file.write(text)
    Path(file.name).chmod(mode)
    Path(file.name).replace(path)
