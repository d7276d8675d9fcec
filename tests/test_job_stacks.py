"""`job stacks` on real processes, with the real py-spy, over SSH."""

import os
import secrets
import signal
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from provisioning.drivers.training.files import files_in
from provisioning.model.clock import Clock
from provisioning.model.training import Job, JobState, Worker
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.stacks import capture
from provisioning.workflows.jobs.why import judge_files
from tests.harness import BIN, need, wait_until
from tests.local_ssh import local_ssh

PYTHON = "/usr/bin/python3"
ADDRESSES = {"gpu001": "127.0.0.1", "gpu002": "127.0.0.2"}
READY = "import os, sys, threading, time\ndef ready(): open(f'ready-{os.getpid()}', 'w').close()\n"
WAITS = "def all_reduce(): ready(); time.sleep(900)\nall_reduce()"


class NoWait(Clock):
    def sleep(self, seconds, cancel):
        pass


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T")


class Cluster:
    """Two nodes that are both this machine, and a job whose processes the test starts."""

    def __init__(self, stack, folder):
        self._stack, self.folder, self.site = stack, folder, folder / "site"
        self.site.mkdir()
        self.ssh = stack.enter_context(local_ssh(self.site / "key", ADDRESSES.values()))
        rows = (f"{name},127.0.0.1:{9 + at},{address}" for at, (name, address) in enumerate(ADDRESSES.items()))
        (self.site / "nodes.csv").write_text("\n".join(["name,bmc,ip", *rows]))
        self.configure()
        self.job = Job(str(secrets.randbelow(10**9)), JobState.RUNNING, "RUNNING", uid=os.getuid(), nodes=(*ADDRESSES,))

    def configure(self, **sections):
        (self.site / "site.yml").write_text(yaml.safe_dump({"ssh": self.ssh.settings} | sections))

    def start(self, command, node, variables, **how):
        environment = {"SLURM_JOB_ID": self.job.id, "SLURMD_NODENAME": node, "PATH": os.defpath} | variables
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        how = {"cwd": self.folder, "env": environment, "start_new_session": True} | how
        process = self._stack.enter_context(subprocess.Popen(command, **how))
        self._stack.callback(self._end, process.pid)
        return process.pid

    @staticmethod
    def _end(group):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)

    def rank(self, rank, code=WAITS, **variables):
        """Ranks 0 and 1 are on the first node. Returns its process id once it has called `ready`."""
        pid = self.start([PYTHON, "-c", READY + code], f"gpu00{rank // 2 % 2 + 1}", {"RANK": rank} | variables)
        wait_until((self.folder / f"ready-{pid}").exists)
        return pid

    def capture(self, timeout=None, **of_the_job):
        with Context(load_site(self.site), NoWait()) as context:
            found = capture(context, replace(self.job, **of_the_job), self.folder / "saved", timeout=timeout)
            self.verdict, self.evidence = judge_files(context, files_in([self.folder / "saved"]))
        return found


@pytest.fixture
def cluster(tmp_path):
    if os.geteuid() != 0:
        need(None, "root, to read other processes")
    need(BIN / "py-spy")
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path)


@pytest.mark.parametrize("has_py_spy", [True, False])
def test_a_stopped_rank_is_the_culprit_and_stays_stopped(cluster, has_py_spy):
    pids = [cluster.rank(rank) for rank in range(4)]
    stop(pids[2])
    if not has_py_spy:
        cluster.ssh.environment["PATH"] = os.defpath

    found = cluster.capture()

    assert (found.is_moving, cluster.verdict.culprits) == (False, (Worker(2, "gpu002"),))
    assert cluster.verdict.findings[0].cause == "job.rank_stopped"
    assert found.problems == (() if has_py_spy else ("gpu[001-002]: py-spy is not installed, so there are no stacks",))
    assert len(cluster.evidence.stacks) == 4 * has_py_spy
    assert list(map(state_of, pids)) == ["S", "S", "T", "S"]
