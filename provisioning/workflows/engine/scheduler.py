"""Gives turns to many walks on a bounded pool of threads."""

import heapq
import itertools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    order = itertools.count()
    due = [(0.0, next(order), walk) for walk in walks]
    running: dict[Future[float | None], Turns] = {}
    finished: queue.SimpleQueue[Future[float | None]] = queue.SimpleQueue()
    unfinished = set(walks)
    try:
        with ThreadPoolExecutor(workers) as pool:
            try:
                while unfinished:
                    while due and due[0][0] <= time.monotonic() and len(running) < workers:
                        walk = heapq.heappop(due)[2]
                        running[future := pool.submit(walk.take_turn)] = walk
                        future.add_done_callback(finished.put)
                    idle = max(due[0][0] - time.monotonic(), 0) if due and len(running) < workers else 1
                    try:
                        future = finished.get(timeout=min(idle, 1))
                    except queue.Empty:
                        continue
                    walk, delay = running.pop(future), future.result()
                    while joining:
                        unfinished.add(joining[0])
                        heapq.heappush(due, (0.0, next(order), joining.popleft()))
                    if delay is None:
                        unfinished.remove(walk)
                    else:
                        heapq.heappush(due, (time.monotonic() + delay, next(order), walk))
            except BaseException:
                cancel.set()
                raise
    finally:
        with ThreadPoolExecutor(workers) as pool:
            for walk in {*unfinished, *(joining or ())}:
                pool.submit(walk.abandon)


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
