"""Turns ansible-runner's events into a log and a result for each host."""

import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from provisioning.drivers.ansible.playbook import HostResult, Playbook, Report
from provisioning.model.errors import working_in
from provisioning.model.permissions import make_private_folder, private_mode
from provisioning.model.secret import redact

_QUOTED_LINE = re.compile(r" *(\d+( .*)?)?")
_POINTER = re.compile(r" *(\^ column \d+|column \d+ \^|\^+)")
_TAG = re.compile(r"(?<=for the tag) ['\"].*['\"]")
ROLL_CALL = "Reach the end of the playbook"
_SHARED_ROLE = "rackctl"
_IS_DEFERRED = {"Needs a drained node: ": True, "Needs attention: ": False}
_REPORT = re.compile(f"(?:^|\\n)({'|'.join(_IS_DEFERRED)})")


class Events:
    def __init__(
        self, playbook: Playbook, log: str, write: Callable[[str], object], on_task: Callable[[str, str], None]
    ):
        self._playbook, self._log, self._write, self._on_task = playbook, log, write, on_task
        self._failures: dict[str, HostResult] = {}
        self._changed: dict[str, list[str]] = defaultdict(list)
        self._roles: dict[str, list[str | None]] = defaultdict(lambda: [None])
        self._reports: dict[str, list[Report]] = defaultdict(list)
        self._excerpts = ExcerptFilter()
        self.stats: dict[str, Any] = {}
        self.at_the_end: set[str] = set()
        self.errors: list[str] = []

    def handle(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data") or {}
        if output := self._excerpts.without_excerpts(self._redacted(event.get("stdout") or "").replace("\r\n", "\n")):
            self._write(output + "\n")
            if "ERROR" in output or (self.errors and kind == "verbose"):
                self.errors.append(output.strip())
        if kind == "runner_on_start":
            self._on_task(data["host"], data.get("task") or "")
        elif kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            message = shortened(self._redacted(_message(data.get("res") or {})))
            self._failures[data["host"]] = HostResult(False, data.get("task"), message, kind == "runner_on_unreachable")
        elif kind == "runner_on_ok":
            self._passed(data["host"], data, data.get("res") or {})
        elif kind == "playbook_on_stats":
            self.stats = data
        # Events hold the arguments of tasks, so none is kept on disk.
        return False

    @property
    def has_failed_a_host(self) -> bool:
        return bool(self._failures)

    def _redacted(self, text: str) -> str:
        return redact(text, self._playbook.secrets)

    def _passed(self, host: str, task: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        if result.get("changed"):
            self._changed[host].append(task.get("task") or "")
        if task.get("task") == ROLL_CALL:
            self.at_the_end.add(host)
        # The shared role works for the one that included it, and arguments are validated whatever the tags.
        if task.get("role") != _SHARED_ROLE and not str(task.get("task_action")).endswith("validate_argument_spec"):
            self._roles[host].append(task.get("role"))
        if isinstance(message := result.get("msg"), str) and message.startswith(tuple(_IS_DEFERRED)):
            pieces = _REPORT.split(message)
            for prefix, text in zip(pieces[1::2], pieces[2::2], strict=True):
                text = shortened(self._redacted(text))
                self._reports[host].append(Report(self._roles[host][-1], text, _IS_DEFERRED[prefix]))

    def result(self, host: str, status: str) -> HostResult:
        return replace(
            self._verdict(host, status),
            changed=tuple(self._changed[host]),
            roles=frozenset(filter(None, self._roles[host])),
            reports=tuple(self._reports[host]),
            log=self._log,
        )

    def _verdict(self, host: str, status: str) -> HostResult:
        def count(key: str) -> int:
            return int((self.stats.get(key) or {}).get(host, 0))

        if host in self.at_the_end:
            # Tags may select the tasks of another playbook alone.
            if self._playbook.for_every_host and not self._playbook.tags and count("ok") == 1:
                return HostResult(False, message="the playbook ran no task on this node")
            return HostResult(True)
        if host in self._failures and (count("failures") or count("dark") or not self.stats):
            return self._failures[host]
        if status == "timeout":
            return HostResult(False, message=f"the playbook ran for over {self._playbook.timeout:g} s")
        if self.stats:
            return HostResult(False, message="the playbook was stopped before its end", stopped_by_another=True)
        return HostResult(False, message=shortened(" ".join(self.errors[:4])) or "Ansible ended early")


@contextmanager
def logged_events(playbook: Playbook, on_task: Callable[[str, str], None]) -> Iterator[Events]:
    """A line that cannot be logged raises once the run is over: ansible-runner would swallow it, and its event."""
    name, troubles = time.strftime("ansible-%Y%m%d-%H%M%S-"), list[OSError]()

    def write(text: str) -> None:
        try:
            if not troubles:
                log.write(text)
        except OSError as error:
            troubles.append(error)

    with working_in(playbook.log_folder):
        make_private_folder(playbook.log_folder)
        with tempfile.NamedTemporaryFile(
            "w", buffering=1, encoding="utf-8", prefix=name, suffix=".log", dir=playbook.log_folder, delete=False
        ) as log:
            os.fchmod(log.fileno(), private_mode(Path(log.name)))
            yield Events(playbook, os.path.relpath(log.name, playbook.site_folder), write, on_task)
        if troubles:
            raise troubles[0]


def shortened(message: str) -> str:
    """ssh and apt give the reason last."""
    words = " ".join(message.split())
    return words if len(words) <= 1000 else f"{words[:400]} ... {words[-600:]}"


def _message(result: Mapping[str, Any]) -> str:
    failed_items = [item for item in result.get("results") or [] if isinstance(item, dict) and item.get("failed")]
    if failed_items:
        return "; ".join(map(_message, failed_items))
    return " ".join(str(result[key]) for key in ("msg", "stderr", "censored") if result.get(key)) or "no message"


class ExcerptFilter:
    """Ansible's errors quote the lines around a mistake, and those may hold a secret. The place says enough.

    It keeps its place between calls, since an error may come line by line.
    """

    def __init__(self) -> None:
        self._is_in_an_excerpt = False

    def without_excerpts(self, text: str) -> str:
        kept = []
        for line in text.split("\n"):
            if self._is_in_an_excerpt and _POINTER.fullmatch(line.rstrip("\r")):
                self._is_in_an_excerpt = False
            elif not (self._is_in_an_excerpt and _QUOTED_LINE.fullmatch(line.rstrip("\r"))):
                self._is_in_an_excerpt = line.startswith("Origin: ")
                # A password that starts with ! is taken for a tag.
                kept.append(_TAG.sub("", line))
        return "\n".join(kept)
