"""Runs a playbook on a batch of nodes through ansible-runner, and tells what happened to each."""

import json
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provisioning.model.errors import Cancelled
from provisioning.model.secret import Secret, redact

# ansible-runner writes its whole environment to disk, so only variables that hold no secret are passed on.
_PASSED_ON = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|TZ|SSH_AUTH_SOCK|SSL_CERT_\w+|(ANSIBLE|AWX)_\w+")
_HOLDS_A_SECRET = re.compile(r"(PASS|PASSWORD|TOKEN|SECRET)$")
_SHARED_WITH_THE_SITE = ("group_vars", "host_vars")


@dataclass(frozen=True)
class Playbook:
    path: Path
    program: str
    roles: Path
    site_folder: Path
    state_folder: Path
    forks: int
    timeout: float
    secrets: Sequence[Secret] = ()


@dataclass(frozen=True)
class HostResult:
    succeeded: bool
    task: str | None = None
    message: str = ""
    unreachable: bool = False


@dataclass(frozen=True)
class BatchResult:
    hosts: Mapping[str, HostResult]
    log: Path


def as_text(value: Any) -> Any:
    """Marks text that Ansible would otherwise run as a template."""
    if isinstance(value, str) and "{" in value:
        return {"__ansible_unsafe": value}
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    return [as_text(item) for item in value] if isinstance(value, list | tuple) else value


def run_playbook(
    playbook: Playbook,
    groups: Mapping[str, Sequence[str]],
    host_vars: Mapping[str, Mapping[str, Any]],
    on_task: Callable[[str, str], None],
    cancel: threading.Event,
) -> BatchResult:
    """The inventory holds just these hosts: an empty or misspelt `limit` would mean all hosts, or none."""
    logs = playbook.state_folder / "logs"
    logs.mkdir(mode=0o700, exist_ok=True)
    name = time.strftime("ansible-%Y%m%d-%H%M%S-")
    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix=name, suffix=".log", dir=logs, delete=False) as log,
        tempfile.TemporaryDirectory(dir=logs, prefix="run-") as folder,
    ):
        events = _Events(log.write, on_task, playbook.secrets)
        _write_inventory(Path(folder) / "inventory", playbook.site_folder, groups, host_vars)
        status = _run(playbook, folder, min(playbook.forks, len(host_vars)), events, cancel)
    if status == "canceled":
        raise Cancelled
    reason = f"the playbook ran for over {playbook.timeout:g} s" if status == "timeout" else events.last_error()
    return BatchResult({host: events.result(host, status, reason) for host in host_vars}, Path(log.name))


def _write_inventory(
    folder: Path, site: Path, groups: Mapping[str, Sequence[str]], host_vars: Mapping[str, Mapping[str, Any]]
) -> None:
    folder.mkdir()
    children = {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in groups.items()}
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": as_text(dict(host_vars)), "children": children}}))
    for name in _SHARED_WITH_THE_SITE:
        if (site / name).is_dir():
            (folder / name).symlink_to(site / name)


def _run(playbook: Playbook, folder: str, forks: int, events: "_Events", cancel: threading.Event) -> str:
    from ansible_runner import Runner, RunnerConfig  # Slow to import, and most commands never need it.

    config = RunnerConfig(
        private_data_dir=folder,
        project_dir=str(playbook.site_folder),
        playbook=str(playbook.path),
        inventory=f"{folder}/inventory/hosts.json",
        forks=forks,
        timeout=max(1, round(playbook.timeout)),
        quiet=True,
        settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
    )
    config.prepare()
    config.command[0] = playbook.program
    config.env = _environment(config.env, playbook)
    if shutil.which(playbook.program) is None:
        events.errors.append(f"{playbook.program} is not installed")
        return "failed"
    runner = Runner(config, event_handler=events.handle, cancel_callback=cancel.is_set)
    return str(runner.run()[0])


def _environment(prepared: Mapping[str, str], playbook: Playbook) -> dict[str, str]:
    def is_harmless(name: str, value: str) -> bool:
        holds_ours = name.startswith("ANSIBLE_") and redact(value, playbook.secrets) != value
        return bool(_PASSED_ON.fullmatch(name)) and not _HOLDS_A_SECRET.search(name) and not holds_ours

    passed = {name: value for name, value in prepared.items() if is_harmless(name, value)}
    defaults = {"ANSIBLE_PIPELINING": "true", "LANG": "C.UTF-8", "ANSIBLE_TIMEOUT": "60"}
    roles = [str(playbook.site_folder / "roles"), os.environ.get("ANSIBLE_ROLES_PATH"), str(playbook.roles)]
    return (defaults | passed) | {
        "ANSIBLE_ROLES_PATH": os.pathsep.join(filter(None, roles)),
        # ansible-runner turns this off unless told otherwise.
        "ANSIBLE_HOST_KEY_CHECKING": "true",
        "ANSIBLE_NOCOLOR": "true",
        "PATH": os.pathsep.join([passed.get("PATH", os.defpath), str(Path(sys.executable).parent)]),
    }


class _Events:
    def __init__(self, write: Callable[[str], object], on_task: Callable[[str, str], None], secrets: Sequence[Secret]):
        self._write, self._on_task, self._secrets = write, on_task, secrets
        self._failures: dict[str, HostResult] = {}
        self._stats: dict[str, Any] = {}
        self.errors: list[str] = []

    def handle(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data") or {}
        if output := redact(event.get("stdout") or "", self._secrets).replace("\r\n", "\n"):
            self._write(output + "\n")
            if "ERROR" in output or (self.errors and kind == "verbose"):
                self.errors.append(output.strip())
        if kind == "runner_on_start":
            self._on_task(data["host"], data.get("task") or "")
        elif kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            message = _shortened(redact(_message(data.get("res") or {}), self._secrets))
            self._failures[data["host"]] = HostResult(False, data.get("task"), message, kind == "runner_on_unreachable")
        elif kind == "playbook_on_stats":
            self._stats = data
        # Events hold the arguments of tasks, so none is kept on disk.
        return False

    def last_error(self) -> str:
        return " ".join(self.errors[:4])[:1000] or "the playbook ran no task on this node"

    def result(self, host: str, status: str, reason: str) -> HostResult:
        def counted(*keys: str) -> bool:
            return any((self._stats.get(key) or {}).get(host) for key in keys)

        if counted("ok") and not counted("failures", "dark") and status != "timeout":
            return HostResult(True)
        return self._failures.get(host) or HostResult(False, message=reason)


def _shortened(message: str) -> str:
    """ssh and apt give the reason last."""
    words = " ".join(message.split())
    return words if len(words) <= 1000 else f"{words[:400]} ... {words[-600:]}"


def _message(result: Mapping[str, Any]) -> str:
    failed_items = [item for item in result.get("results") or [] if isinstance(item, dict) and item.get("failed")]
    if failed_items:
        return "; ".join(map(_message, failed_items))
    return " ".join(str(result[key]) for key in ("msg", "stderr", "censored") if result.get(key)) or "no message"
