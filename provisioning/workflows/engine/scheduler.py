"""Gives turns to many walks on a bounded pool of threads."""

import heapq
import itertools
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol, TypeVar

from provisioning.model.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")
_CANCEL_CHECK_SECONDS = 0.1


class Turns(Protocol):
    def take_turn(self) -> float | None:
        """The seconds until the next turn, or None at the end."""

    def abandon(self) -> None:
        """Called in place of further turns when the run is interrupted."""


def run_to_the_end(
    walks: Sequence[Turns], workers: int, cancel: threading.Event, joining: deque[Turns] | None = None
) -> None:
    """On Ctrl-C or an error, turns in progress are finished and each unfinished walk is abandoned.

    A turn may add further walks to `joining`.
    """
    on_another_thread(lambda: _Rota(walks, workers, cancel, deque() if joining is None else joining).run(), cancel)


def on_another_thread(work: Callable[[], Result], cancel: threading.Event) -> Result:
    """Ctrl-C reaches the work only through `cancel`.

    In the main thread it could strike between any two instructions, and Python 3.11 can then skip a `finally`.
    """
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(work)
            # An endless wait would miss a signal that came just before it.
            while not running.done():
                wait([running], _CANCEL_CHECK_SECONDS)
            return running.result()
        except BaseException:
            cancel.set()
            raise


class _Rota:
    def __init__(self, walks: Sequence[Turns], workers: int, cancel: threading.Event, joining: deque[Turns]) -> None:
        self._walks, self._workers, self._cancel, self._joining = walks, workers, cancel, joining
        self._unfinished = set(walks)

    def run(self) -> None:
        try:
            with ThreadPoolExecutor(self._workers) as pool:
                try:
                    self._give_turns(pool)
                except BaseException:
                    self._cancel.set()
                    raise
        finally:
            with ThreadPoolExecutor(self._workers) as pool:
                for walk in {*self._unfinished, *self._joining}:
                    pool.submit(walk.abandon)

    def _give_turns(self, pool: ThreadPoolExecutor) -> None:
        order = itertools.count()
        due = [(0.0, next(order), walk) for walk in self._walks]
        running: dict[Future[float | None], Turns] = {}
        finished: queue.SimpleQueue[Future[float | None]] = queue.SimpleQueue()
        while self._unfinished:
            if self._cancel.is_set():
                raise Cancelled
            while due and due[0][0] <= time.monotonic() and len(running) < self._workers:
                walk = heapq.heappop(due)[2]
                running[future := pool.submit(walk.take_turn)] = walk
                future.add_done_callback(finished.put)
            idle = max(due[0][0] - time.monotonic(), 0) if due and len(running) < self._workers else math.inf
            try:
                future = finished.get(timeout=min(idle, _CANCEL_CHECK_SECONDS))
            except queue.Empty:
                continue
            walk, delay = running.pop(future), future.result()
            while self._joining:
                self._unfinished.add(joined := self._joining.popleft())
                heapq.heappush(due, (0.0, next(order), joined))
            if delay is None:
                self._unfinished.remove(walk)
            else:
                heapq.heappush(due, (time.monotonic() + delay, next(order), walk))


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, cancel: threading.Event
) -> list[Result]:
    """For jobs that never wait between requests. On Ctrl-C, those in progress get to log out."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(work, items))
        except BaseException:
            cancel.set()
            pool.shutdown(cancel_futures=True)
            raise
