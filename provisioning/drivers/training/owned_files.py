"""Reads a job's files with no more rights than its owner has, since the owner chooses their paths."""

import io
import os
import shlex
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

Write = Callable[[bytes], object]
RunScript = Callable[[str, Write], None]
"""Runs it in a shell on a node. Raises OSError if that fails."""
_CHUNK = 2**20
# A pipe's status is its last command's, so a file that cannot be read would look empty.
_IS_READABLE = '[ -f "$1" ] && [ -r "$1" ]'
_MOST_DUMP_BYTES = 2**33


class OwnedFiles(Protocol):
    def size(self, path: str) -> int:
        """Like the others, raises OSError."""

    def read(self, path: str, start: int, length: int, write: Write) -> None: ...

    def copy_folder(self, path: str, into: Path) -> None:
        """Only its plain files. One that is not there is empty."""


class OnThisHost:
    def __init__(self, uid: int) -> None:
        self._uid = uid

    def _open(self, path: str) -> io.BufferedReader:
        file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_uid != self._uid:
            file.close()
            raise PermissionError(0, "it is not a plain file of the job's owner", path)
        return file

    def can_read(self, path: str) -> bool:
        try:
            self._open(path).close()
        except OSError:
            return False
        return True

    def size(self, path: str) -> int:
        with self._open(path) as file:
            return os.fstat(file.fileno()).st_size

    def read(self, path: str, start: int, length: int, write: Write) -> None:
        with self._open(path) as file:
            file.seek(start)
            while length > 0 and (chunk := file.read(min(length, _CHUNK))):
                write(chunk)
                length -= len(chunk)

    def copy_folder(self, path: str, into: Path) -> None:
        left = _MOST_DUMP_BYTES
        for each in (each for each in sorted(Path(path).glob("*")) if each.is_file()):
            into.mkdir(exist_ok=True)
            with (into / each.name).open("wb") as copy:
                self.read(str(each), 0, left, copy.write)
                left -= copy.tell()


class OnANode:
    """For a site whose controller does not have the jobs' file system."""

    def __init__(self, uid: int, run: RunScript) -> None:
        self._uid, self._run = uid, run

    def _as_the_owner(self, script: str, path: str, write: Write) -> None:
        self._run(shlex.join(["sudo", "-n", "-u", f"#{self._uid}", "sh", "-c", script, "sh", path]), write)

    def size(self, path: str) -> int:
        self._as_the_owner(f'{_IS_READABLE} && stat -L -c %s "$1"', path, (said := io.BytesIO()).write)
        if not said.getvalue().strip().isdigit():
            raise OSError(0, "its size cannot be read", path)
        return int(said.getvalue())

    def read(self, path: str, start: int, length: int, write: Write) -> None:
        self._as_the_owner(f'{_IS_READABLE} && tail -c +{start + 1} "$1" | head -c {length}', path, write)

    def copy_folder(self, path: str, into: Path) -> None:
        with tempfile.TemporaryFile(dir=into.parent) as packed:
            self._as_the_owner(f'[ ! -d "$1" ] || tar -C "$1" -cf - . | head -c {_MOST_DUMP_BYTES}', path, packed.write)
            if packed.tell():
                packed.seek(0)
                _unpack(packed, into)


def _unpack(packed: io.BufferedRandom, into: Path) -> None:
    try:
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            for member in archive:
                name = member.name.removeprefix("./")
                if member.isfile() and not member.issparse() and "/" not in name and name.strip("."):
                    into.mkdir(exist_ok=True)
                    with (into / name).open("wb") as copy:
                        shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), copy)
    except tarfile.TarError:
        raise OSError(0, "the copy was cut short", str(into)) from None
