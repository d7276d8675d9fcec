"""Touches a file system that may hang. A process that waits for one cannot always be killed, so it is left behind."""

import json
import os
import select
import signal
import time
from collections.abc import Callable
from typing import Any, NoReturn


class NoAnswer(Exception):
    pass


def _answer(pipe: int, work: Callable[[], object]) -> NoReturn:
    try:
        # Ansible waits for whatever holds the module's output open.
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.closerange(3, pipe)
        try:
            answer = {"value": work()}
        except OSError as error:
            answer = {"error": [error.errno, error.strerror]}
        with os.fdopen(pipe, "w") as file:
            json.dump(answer, file)
    finally:
        os._exit(0)


def within(seconds: float, work: Callable[[], object]) -> Any:
    """What `work` returns, as JSON carries it, or its OSError."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        _answer(writing, work)
    os.close(writing)
    give_up, received = time.monotonic() + seconds, b""
    with os.fdopen(reading, "rb", buffering=0) as pipe:
        while select.select([pipe], [], [], max(0, give_up - time.monotonic()))[0]:
            if piece := pipe.read(65536):
                received += piece
                continue
            os.waitpid(child, 0)
            if "error" in (answer := json.loads(received)):
                raise OSError(*answer["error"])
            return answer["value"]
    os.kill(child, signal.SIGKILL)
    raise NoAnswer
