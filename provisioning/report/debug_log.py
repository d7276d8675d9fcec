"""The site's debug log: what each command asked of other systems, what they answered, and what it made of that."""

import fcntl
import logging
import os
import platform
import re
import shlex
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from provisioning.model.errors import traceback_of
from provisioning.model.permissions import is_in_a_shared_site, make_private_folder, private_mode, use_umask
from provisioning.model.secret import without_url_logins
from provisioning.report.terminal import harmless

LARGEST = 32 * 2**20
OLDER_FILES = 3
_RECENT_LINES = 2000


class DebugLog(logging.Handler):
    """Several commands write to one file at once, which the library's rotating handler does not allow for."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__()
        self.site = Path(os.environ.get("RACKCTL_SITE") or ".")
        self.is_verbose = False
        self.recent = deque[str](maxlen=_RECENT_LINES)
        self.is_saved = False
        """The last line reached the file."""
        self._arguments, self._began = arguments, time.time()
        self._unsaved = deque[str](maxlen=_RECENT_LINES)
        self._waiting, self._writing = deque[str](), threading.Lock()
        self._file: int | None = None

    @property
    def path(self) -> Path:
        return self.site.absolute() / ".rackctl/logs/debug.log"

    @property
    def heading(self) -> str:
        from importlib.metadata import version

        system = f"Python {platform.python_version()} on {platform.system()} {platform.release()}"
        command = shlex.join(_without_values(self._arguments))
        return _line(self._began, f"rackctl {version('rackctl')}, {system}: {command}")

    def handle(self, record: logging.LogRecord) -> bool:
        """The thread that is writing takes the others' lines too. A queue for the file would slow a large audit."""
        self._waiting.append(_line(record.created, record.getMessage()))
        while self._waiting and self._writing.acquire(blocking=False):
            try:
                self._write([self._waiting.popleft() for _ in range(len(self._waiting))])
            finally:
                self._writing.release()
        return True

    def _write(self, lines: list[str]) -> None:
        # A log that cannot be written or shown is no reason to stop a command.
        with suppress(OSError):
            if self.is_verbose:
                sys.stderr.write("".join(lines if self.recent else [self.heading, *lines]))
        self.recent += lines
        self._unsaved += lines
        self.is_saved = False
        with suppress(OSError):
            os.write(self._current_file(), "".join(self._unsaved).encode(errors="backslashreplace"))
            self._unsaved.clear()
            self.is_saved = True

    def save_crash(self, error: Exception) -> str:
        """Keeps the traceback, and returns one line that says where it is."""
        logging.getLogger(__name__).debug(traceback_of(error))
        said = f"rackctl stopped with an unexpected error ({type(error).__name__}), which is a bug."
        if self.is_saved:
            return f"{said} Report it with {self.path}."
        with suppress(OSError):
            with tempfile.NamedTemporaryFile("w", prefix="rackctl-crash-", suffix=".log", delete=False) as file:
                file.writelines([self.heading, *self.recent])
            return f"{said} Report it with {file.name}."
        return f"{said} Its traceback could not be saved: free some disk space, and run the command again."

    def _current_file(self) -> int:
        """Another command may have rotated it."""
        if self._file is not None:
            if os.fstat(self._file).st_size < LARGEST:
                return self._file
            file, self._file = self._file, None
            try:
                self._rotate(file)
            finally:
                os.close(file)
        # Until a command has made `.rackctl`, this fails and the lines wait. No folder becomes a site by this log.
        if is_in_a_shared_site(self.path.parent):
            # The command may have failed before it read site.yml.
            use_umask(of_the_group=True)
        make_private_folder(self.path.parent)
        self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, private_mode(self.path))
        self._unsaved.appendleft(self.heading)
        return self._file

    def _rotate(self, full: int) -> None:
        fcntl.flock(full, fcntl.LOCK_EX)
        if self.path.exists() and os.path.samestat(os.fstat(full), self.path.stat()):
            files = [self.path, *(self.path.with_suffix(f".log.{age}") for age in range(1, OLDER_FILES + 1))]
            for newer, older in reversed(list(pairwise(files))):
                with suppress(FileNotFoundError):
                    newer.replace(older)


def start(arguments: Sequence[str]) -> DebugLog:
    logger, log = logging.getLogger("provisioning"), DebugLog(arguments)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(log)
    logger.propagate = False
    return log


def _line(at: float, text: str) -> str:
    """Further lines of one entry are indented, so that remote text cannot pass for an entry."""
    # A signed address has its key after the question mark.
    text = re.sub(r"(://[^\s?]*\?)[^\s']+", r"\1[redacted]", without_url_logins(text)) if "://" in text else text
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))
    return f"{moment}.{int(at % 1 * 1000):03}Z [{os.getpid()}] " + harmless(text).replace("\n", "\n    ") + "\n"


def _without_values(arguments: Sequence[str]) -> list[str]:
    """`configure --var NAME=VALUE` may be given a password."""
    return [re.sub(r"(?s)^((?:--var=)?[^-=][^=]*=).*", r"\1[redacted]", each) for each in arguments]
