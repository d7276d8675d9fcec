"""Locks between commands. Each is the kernel's lock on one byte of a file, so it ends with its process."""

import fcntl
import os
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

from provisioning.model.clock import Clock
from provisioning.model.holder import Holder
from provisioning.model.permissions import private_mode

_FLOCK = "hhqqi"
_NOTE_BYTES = 256
BMC_LEASES = 2**32
"""The places from here on belong to BMC addresses, and have no note of their holder."""


class SiteLease(IntEnum):
    """What one command at a time does for the whole site. The values are offsets that no node has as its id."""

    ROLLOUT = 0
    WATCH = 2**31 - 9
    FABRIC = 2**31 - 2
    TICKETS = 2**31 - 1


def set_lock(descriptor: int, kind: int, place: int) -> bool:
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack(_FLOCK, kind, os.SEEK_SET, place, 1, 0))
    except (BlockingIOError, PermissionError):
        return False
    return True


def others_lock(descriptor: int, place: int, length: int = 1) -> int | None:
    """The place of a lock that another command has in this range."""
    question = struct.pack(_FLOCK, fcntl.F_WRLCK, os.SEEK_SET, place, length, 0)
    kind, _, start, *_ = struct.unpack(_FLOCK, fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, question))
    return None if kind == fcntl.F_UNLCK else max(int(start), place)


def _note_offset(place: int) -> int:
    """The nodes' places count up from 1, and the site's down from 2**31. Their notes alternate."""
    return _NOTE_BYTES * (2 * place if place < 2**30 else 2 * (2**31 - place) + 1)


class Leases:
    """The file says who took each lease last. That counts only while the lock is held, so no crash spoils it."""

    def __init__(self, path: Path, clock: Clock, command: str, operator: str) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, private_mode(path))
        self._held, self._shared, self._lock, self._clock = set[int](), Counter[int](), threading.Lock(), clock
        note = f"{clock.now():.0f}\0{command}\0{operator}".encode(errors="replace")
        self._note = note[:_NOTE_BYTES].ljust(_NOTE_BYTES, b"\0")

    def take(self, place: int) -> bool:
        """False too if another thread has it, which the kernel would not tell."""
        with self._lock:
            if place in self._held or self._shared[place] or not set_lock(self._descriptor, fcntl.F_WRLCK, place):
                return False
            self._held.add(place)
        if place < BMC_LEASES:
            # On a full disk, the holder goes unnamed.
            with suppress(OSError):
                os.pwrite(self._descriptor, self._note, _note_offset(place))
        return True

    def give_up(self, place: int) -> None:
        with self._lock:
            set_lock(self._descriptor, fcntl.F_UNLCK, place)
            self._held.discard(place)

    @contextmanager
    def taking(self, place: int) -> Iterator[bool]:
        """As `take`, for a while."""
        is_free = self.take(place)
        try:
            yield is_free
        finally:
            if is_free:
                self.give_up(place)

    def share(self, place: int) -> bool:
        """Any number can share a lease that nobody has taken."""
        with self._lock:
            if place in self._held or not set_lock(self._descriptor, fcntl.F_RDLCK, place):
                return False
            self._shared[place] += 1
            return True

    def unshare(self, place: int) -> None:
        with self._lock:
            self._shared[place] -= 1
            if not self._shared[place]:
                set_lock(self._descriptor, fcntl.F_UNLCK, place)

    def held_by_another(self, place: int) -> bool:
        return others_lock(self._descriptor, place) is not None

    def any_held_by_another(self) -> int | None:
        return others_lock(self._descriptor, 0, BMC_LEASES)

    def holder(self, place: int) -> Holder | None:
        note = os.pread(self._descriptor, _NOTE_BYTES, _note_offset(place)).decode(errors="replace")
        started, command, operator, *_ = f"{note}\0\0".split("\0")
        if not (started.isdecimal() and operator):
            return None
        then = time.localtime(int(started))
        is_today = then[:3] == time.localtime(self._clock.now())[:3]
        return Holder(command, operator, time.strftime("at %H:%M" if is_today else "on %Y-%m-%d at %H:%M", then))

    def close(self) -> None:
        os.close(self._descriptor)
