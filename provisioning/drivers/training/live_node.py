"""Asks one node about a running job, by way of `node_programs/job_probe.py`."""

import base64
import json
import re
import shlex
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from provisioning.checks.text import quoted
from provisioning.drivers.ssh.client import SshClient
from provisioning.drivers.ssh.errors import SshError
from provisioning.drivers.ssh.programs import packed
from provisioning.drivers.training.stacks import stacks_in_json
from provisioning.model.live_job import NodeLook, RankLook
from provisioning.model.training import Job, Stack, Worker
from provisioning.node_programs.job_probe import END, MARK

_DAMAGE = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_AS_ROOT = 'ROOT="sudo -n"; [ "$(id -u)" != 0 ] || ROOT='


class ProbeFailed(SshError):
    pass


class _WholeAnswer(Exception):
    pass


class LiveNode:
    """Its methods raise SshError, and end within about `seconds` of the login."""

    def __init__(
        self, ssh: SshClient, address: str, host_key: str, job: Job, name: str, seconds: float, cancel: threading.Event
    ) -> None:
        """`name` is Slurm's for the node."""
        self._ssh, self._address, self._host_key, self._cancel = ssh, address, host_key, cancel
        self._job = json.dumps({"id": job.id, "uid": job.uid, "attempt": job.attempt, "node": name})
        self.name, self._seconds = name, seconds

    @contextmanager
    def _ask(self, action: str) -> Iterator[Iterator[Any]]:
        """The answer goes through a file, since dumps are large."""
        seconds = f"{self._seconds:g}"
        program = ["timeout", "-k", "1", seconds, "python3", "-I", "-c", packed("job_probe.py")]
        script = f"{_AS_ROOT}\ncd /\n$ROOT {shlex.join([*program, action, self._job, seconds])} </dev/null\n"
        with tempfile.TemporaryFile() as answer:
            self._receive(script, answer)
            answer.seek(0)
            try:
                yield _messages(answer)
            except _DAMAGE:
                raise ProbeFailed("the probe's answer cannot be read") from None

    def _receive(self, script: str, answer: IO[bytes]) -> None:
        """A probe with a thread that is stuck in the kernel cannot end, so its last line counts, not its status."""
        last_line, tail = f"{END}\n".encode(), b""

        def write(chunk: bytes) -> None:
            nonlocal tail
            answer.write(chunk)
            if (tail := (tail + chunk)[-len(last_line) :]) == last_line:
                raise _WholeAnswer

        with suppress(_WholeAnswer):
            said = self._ssh.fetch(self._address, self._host_key, script, write, self._seconds + 2, self._cancel)
            reason = quoted(said.text.strip().rpartition("\n")[2]) or "it gave no whole answer in time"
            raise ProbeFailed(f"the probe ended with status {said.status}: {reason}")

    def look(self) -> NodeLook:
        with self._ask("look") as messages:
            *ranks, node = messages
            has_py_spy, has_ras, has_recorder = (bool(node[f"has_{each}"]) for each in ("py_spy", "ras", "recorder"))
            stuck = tuple(map(int, node["stuck"]))
            return NodeLook(tuple(map(self._rank, ranks)), has_py_spy, has_ras, has_recorder, stuck)

    def ras_report(self) -> str:
        """Empty if RAS does not answer."""
        with self._ask("ras") as messages:
            return "".join(each["report"] for each in messages)

    def dumps(self) -> Iterator[tuple[int, bytes]]:
        """By rank, and empty for one that has none. One that could not be read is left out."""
        with self._ask("dumps") as messages:
            for each in messages:
                yield int(each["rank"]), base64.b64decode(each["dump"])

    def _rank(self, body: Any) -> RankLook:
        worker = Worker(int(body["rank"]), self.name, int(body["pid"]))
        stacks, threads = list[Stack](), ""
        for sample in body["samples"]:
            with suppress(*_DAMAGE):
                if found := stacks_in_json(json.loads(sample), worker):
                    stacks, threads = [*stacks, Stack(worker, found[0].frames)], sample
        program, state, channel = (re.sub(r"[^\w.-]", "_", body[key][:64]) for key in ("program", "state", "channel"))
        complaint = "" if stacks else quoted(body["complaint"]) or "py-spy shows no main thread of a rank"
        counts = int(body["switches"]), int(body["world_size"])
        return RankLook(worker, program, state, channel, *counts, tuple(stacks), threads, complaint)


def _messages(lines: Iterable[bytes]) -> Iterator[Any]:
    """A login can print lines of its own."""
    start = f"{MARK} ".encode()
    return (json.loads(line.removeprefix(start)) for line in lines if line.startswith(start))
