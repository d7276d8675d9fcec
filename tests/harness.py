"""Runs rackctl as a user would, against a lab that the test can reach into."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
import yaml

from provisioning.lab.floor import Floor
from provisioning.lab.site_files import write_site
from provisioning.lab.spec import Spec
from tests.fork_server import Forked
from tests.skipping_clock import LabClock

CHECKOUT = Path(__file__).resolve().parent.parent
REFERENCE = Path(os.environ.get("RACKCTL_REFERENCE") or CHECKOUT.parent / "shared")
BIN = Path(sys.executable).parent


def reference(relative):
    if not (REFERENCE / relative).exists():
        pytest.skip(f"the captures and recordings are not at {REFERENCE}; set RACKCTL_REFERENCE")
    return REFERENCE / relative


def reference_json(relative):
    return json.loads(reference(relative).read_text())


def need_a_service():
    """`make check` leaves out each test that gets here."""
    if os.environ.get("TEST_WITHOUT_SERVICES"):
        pytest.skip("needs a lab or another program; `make test` runs it")


def need(program, what=None):
    need_a_service()
    if not (program and shutil.which(program)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what or program}")


def wait_until(condition, seconds=90, every=0.02):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(every)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @cached_property
    def json(self):
        return json.loads(self.out)

    @property
    def nodes(self):
        return {node["name"]: node for node in self.json["nodes"]}

    @property
    def states(self):
        return {name: node["state"] for name, node in self.nodes.items()}

    @property
    def standing(self):
        """The nodes as `up` shows them: without what `status` adds, which every check renews."""
        added = ("fit", "checked_at", "warnings", "scheduler", "behind")
        return [{key: value for key, value in node.items() if key not in added} for node in self.json["nodes"]]

    def causes(self, name, *severities):
        findings = self.nodes[name]["findings"]
        return [each["cause"] for each in findings if each["severity"] in (severities or ("fault", "unknown"))]


def spawn(*arguments, cwd=None, env=None, program=(BIN / "rackctl",), afresh=False, first=()):
    """Our own rackctl, or a `.py` script, is forked with its imports done, unless it must start `afresh`."""
    if "demo" in arguments or ("lab" in arguments and "start" in arguments):
        need_a_service()
    command, environment = [*program, *map(str, arguments)], os.environ | (env or {})
    if not afresh and (program[0] == BIN / "rackctl" or Path(program[0]).suffix == ".py"):
        return Forked(command, cwd, environment, first)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=cwd, env=environment, text=True, **pipes)


def finish(process, answer=""):
    try:
        out, err = process.communicate(answer, timeout=1200)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return Result(process.returncode, out, err)


def rackctl(*arguments, answer="", **how):
    return finish(spawn(*arguments, **how), answer)


class LabInThread:
    def __init__(self, folder, always_ansible=False, skips_waits=False, **spec):
        """Unless `always_ansible`, `run` does not start Ansible for a playbook that only waits.

        If it `skips_waits`, the lab's time passes only while a command of `run` waits.
        """
        self.folder, self._skips_waits, self._clock_server = folder, skips_waits, None
        self._first = [] if always_ansible else [["tests.idle_playbook:answer_for_ansible"]]
        self._spec = Spec(str(folder), **{"nodes": 1, "speed": 1200, "may_rehearse": False} | spec)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        need_a_service()
        self._thread.start()
        self.floor = self.do(Floor, self._spec)
        if self._skips_waits:
            self.do(self._share_the_clock)
        self.do(self.floor.open)
        write_site(self.floor)
        # Or the speed of the machine would decide which failures are triaged together.
        self.edit(triage={"batch_wait": 3600})
        return self

    async def _share_the_clock(self):
        clock = self.floor.region.clock = LabClock(self._spec.speed, self.floor.sshd.settled)
        self._clock_server = await asyncio.start_server(clock.serve, "127.0.0.1", 0)
        self.clock_port, self.started_at = self._clock_server.sockets[0].getsockname()[1], time.time()
        self._first.append(["tests.skipping_clock:follow_the_lab", self.clock_port, self.started_at])

    def __exit__(self, *_):
        if self._clock_server:
            self.do(self._clock_server.close)
        self.do(self.floor.close)
        self.do(self._cancel_tasks)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @staticmethod
    async def _cancel_tasks():
        current = asyncio.current_task()
        others = [task for task in asyncio.all_tasks() if task is not current]
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def do(self, action, *arguments):
        """Calls into the lab on its own thread."""

        async def call():
            result = action(*arguments)
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(60)

    def inject(self, name, fault, part=None):
        self.do(self.floor.inject, name, fault, part)

    def repair(self, *names):
        for name in names:
            self.do(self.floor.repair, name)

    def report(self):
        return self.do(self.floor.report)

    def server(self, name="gpu001"):
        return self.floor.servers[name]

    def container(self, name):
        return self.floor.backing.container(name)

    def bmc(self, name="gpu001"):
        return self.floor.bmcs[name].service

    def record(self, name="gpu001"):
        return next(
            (each for each in list(self.floor.region.records.values()) if each.server is self.server(name)), None
        )

    def run(self, *arguments, **how):
        return rackctl(*arguments, "--site", self.folder, "--json", first=self._first, **how)

    def up(self, *arguments, **how):
        return self.run("up", "--yes", *arguments, **how)

    def spawn_up(self, *arguments, **how):
        assert not self._skips_waits, "this lab's time would stand still: start it with skips_waits=False"
        return spawn("up", "--yes", "--json", "--site", self.folder, *arguments, **how)

    def tickets(self):
        return [(each["key"], each["state"], each["cause"]) for each in self.run("tickets", "list").json["tickets"]]

    def edit(self, file="site.yml", **sections):
        settings = yaml.safe_load((self.folder / file).read_text())
        for key, value in sections.items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        heading = (self.folder / file).read_text().partition("\n")[0]
        # A running command must never read half of it.
        new = Path(shutil.copy(self.folder / file, self.folder / f"{file}.new"))
        new.write_text(f"{heading}\n" * heading.startswith("#") + yaml.safe_dump(settings))
        new.replace(self.folder / file)

    def play_locally(self, *tasks, **ansible):
        """Has `configure` run these tasks where Ansible runs."""
        play = {"hosts": "all", "connection": "local", "gather_facts": False, "tasks": tasks}
        (self.folder / "play.yml").write_text(json.dumps([play]))
        self.edit(ansible={"playbook": "play.yml", **ansible})

    def replace_in_sheet(self, old, new):
        sheet = self.folder / "nodes.csv"
        assert old in sheet.read_text()
        sheet.write_text(sheet.read_text().replace(old, new))
