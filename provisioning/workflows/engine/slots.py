"""A limit on how many nodes do one thing at once."""

import threading


class Slots:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._holders: set[str] = set()
        self._lock = threading.Lock()

    def take(self, name: str, *, already_started: bool = False) -> bool:
        """Work that an earlier run started is counted even past the limit."""
        with self._lock:
            if already_started or len(self._holders) < self._limit:
                self._holders.add(name)
            return name in self._holders

    def give_back(self, name: str) -> None:
        with self._lock:
            self._holders.discard(name)
