"""Runs a playbook on a batch of nodes through ansible-runner, and tells what happened to each."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.secret import Secret, redact

# ansible-runner writes its whole environment to disk, so only variables that hold no secret are passed on.
_PASSED_ON = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|TZ|SSH_AUTH_SOCK|SSL_CERT_\w+|(ANSIBLE|AWX)_\w+")
_HOLDS_A_SECRET = re.compile(r"(PASS|PASSWORD|TOKEN|SECRET)$")
_ROLL_CALL = "Reach the end of the playbook"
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
    tags: Sequence[str] = ()
    check: bool = False
    for_every_host: bool = True
    """If so, a host on which no task ran has failed."""


@dataclass(frozen=True)
class HostResult:
    succeeded: bool
    task: str | None = None
    message: str = ""
    unreachable: bool = False
    stopped_by_another: bool = False
    changed: tuple[str, ...] = ()
    """The tasks that changed something, or would have."""
    log: str = ""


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
) -> dict[str, HostResult]:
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
    shown_log = os.path.relpath(log.name, playbook.site_folder)
    return {host: replace(events.result(host, status, playbook), log=shown_log) for host in host_vars}


def offered_tags(playbook: Playbook) -> set[str]:
    listed = subprocess.run(
        [playbook.program, "--list-tags", "--inventory=,", playbook.path],
        cwd=playbook.site_folder,
        env=_environment(os.environ, playbook),
        input="",
        capture_output=True,
        text=True,
        timeout=playbook.timeout,
        check=False,
    )
    if listed.returncode:
        raise RackctlError(f"Ansible cannot read {playbook.path}: {_shortened(listed.stderr)}")
    return {tag for tags in re.findall(r"TAGS: \[(.+)\]", listed.stdout) for tag in tags.split(", ")}


def _write_inventory(
    folder: Path, site: Path, groups: Mapping[str, Sequence[str]], host_vars: Mapping[str, Mapping[str, Any]]
) -> None:
    folder.mkdir()
    children = {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in groups.items()}
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": as_text(dict(host_vars)), "children": children}}))
    for name in _SHARED_WITH_THE_SITE:
        if (site / name).is_dir():
            (folder / name).symlink_to(site / name)


def _with_roll_call(playbook: Path, folder: Path) -> Path:
    """Under any_errors_fatal, Ansible drops the other hosts in silence. Only one that reaches the end has passed."""
    task = {"name": _ROLL_CALL, "ansible.builtin.debug": {"msg": "done"}, "tags": ["always"]}
    last_play = {"name": "Roll call", "hosts": "all", "gather_facts": False, "tasks": [task]}
    (wrapper := folder / "playbook.yml").write_text(json.dumps([{"import_playbook": str(playbook)}, last_play]))
    return wrapper


def _run(playbook: Playbook, folder: str, forks: int, events: "_Events", cancel: threading.Event) -> str:
    from ansible_runner import Runner, RunnerConfig  # Slow to import, and most commands never need it.

    config = RunnerConfig(
        private_data_dir=folder,
        project_dir=str(playbook.site_folder),
        playbook=str(_with_roll_call(playbook.path, Path(folder))),
        inventory=f"{folder}/inventory/hosts.json",
        forks=forks,
        timeout=max(1, round(playbook.timeout)),
        quiet=True,
        settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
    )
    config.prepare()
    config.command[0] = playbook.program
    config.command += [*(f"--tags={tag}" for tag in playbook.tags), *(["--check"] if playbook.check else [])]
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
    # A task that hangs on one host must fail there before the whole batch runs out of time.
    defaults["ANSIBLE_TASK_TIMEOUT"] = str(max(1, round(playbook.timeout / 2)))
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
        self._changed: dict[str, list[str]] = {}
        self._at_the_end: set[str] = set()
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
        elif kind == "runner_on_ok" and (data.get("res") or {}).get("changed"):
            self._changed.setdefault(data["host"], []).append(data.get("task") or "")
        elif kind == "runner_on_ok" and data.get("task") == _ROLL_CALL:
            self._at_the_end.add(data["host"])
        elif kind == "playbook_on_stats":
            self._stats = data
        # Events hold the arguments of tasks, so none is kept on disk.
        return False

    def result(self, host: str, status: str, playbook: Playbook) -> HostResult:
        return replace(self._verdict(host, status, playbook), changed=tuple(self._changed.get(host, ())))

    def _verdict(self, host: str, status: str, playbook: Playbook) -> HostResult:
        def count(key: str) -> int:
            return int((self._stats.get(key) or {}).get(host, 0))

        if host in self._at_the_end:
            only_the_roll_call = playbook.for_every_host and count("ok") == 1
            return (
                HostResult(False, message="the playbook ran no task on this node")
                if only_the_roll_call
                else HostResult(True)
            )
        if host in self._failures and (count("failures") or count("dark") or not self._stats):
            return self._failures[host]
        if status == "timeout":
            return HostResult(False, message=f"the playbook ran for over {playbook.timeout:g} s")
        if self._stats:
            return HostResult(False, message="the playbook was stopped before its end", stopped_by_another=True)
        return HostResult(False, message=_shortened(" ".join(self.errors[:4])) or "Ansible ended early")


def _shortened(message: str) -> str:
    """ssh and apt give the reason last."""
    words = " ".join(message.split())
    return words if len(words) <= 1000 else f"{words[:400]} ... {words[-600:]}"


def _message(result: Mapping[str, Any]) -> str:
    failed_items = [item for item in result.get("results") or [] if isinstance(item, dict) and item.get("failed")]
    if failed_items:
        return "; ".join(map(_message, failed_items))
    return " ".join(str(result[key]) for key in ("msg", "stderr", "censored") if result.get(key)) or "no message"
