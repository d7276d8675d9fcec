"""Reading a job's log, here and on one of its nodes."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from provisioning.drivers.ssh.client import Output
from provisioning.drivers.training.steps import first_step
from provisioning.model.training import Job, JobState
from provisioning.workflows.jobs import evidence
from provisioning.workflows.jobs.evidence import JobLogs


@pytest.fixture
def log(tmp_path):
    (folder := tmp_path / "it's $(touch ran)").mkdir()
    (folder / "a log").write_text("step 1\n")
    return folder / "a log"


@pytest.fixture
def logs_of(log, tmp_path, monkeypatch):
    """The node is a shell on this machine, whose sudo changes no user."""
    (tmp_path / "sudo").write_text('#!/bin/sh\nshift 3; exec "$@"\n')
    (tmp_path / "sudo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(evidence, "nodes_named", lambda *_: [SimpleNamespace(name="gpu001")])
    monkeypatch.setattr(evidence, "installed_address", lambda *_: "127.0.0.1")

    def fetch(_address, _key, script, write, *_):
        done = subprocess.run(["sh", "-s"], input=script.encode(), capture_output=True, cwd=tmp_path, check=False)
        write(done.stdout)
        return Output(done.returncode, done.stderr.decode())

    context = SimpleNamespace(
        journal=SimpleNamespace(host_keys={"gpu001": "key"}),
        ssh=SimpleNamespace(fetch=fetch),
        settings=SimpleNamespace(jobs=SimpleNamespace(timeout=60)),
        cancel=None,
    )
    return lambda uid: JobLogs(
        context, Job("7", JobState.RUNNING, "RUNNING", uid=uid, folder=str(log.parent), logs=(str(log),))
    )


def test_a_log_that_cannot_be_read_here_is_read_on_a_node(log, logs_of, tmp_path):
    logs, dumps = logs_of(os.getuid() + 1), log.parent / "flight-recorder-7/attempt-0"
    dumps.mkdir(parents=True)
    (dumps / "rank_0").write_bytes(b"\x80\x02")
    (dumps / "rank_1").symlink_to(log)
    marks = logs.read_on({}).ends
    log.write_text("step 1\nstep 2\n")

    logs.save(saved := tmp_path / "saved", 0, marks)

    assert logs.read_on(marks).lines == ["step 2"]
    files = {each.name: each.read_bytes() for each in saved.rglob("*") if each.is_file()}
    assert files == {"stdout.log": b"step 2\n", "rank_0": b"\x80\x02"}
    assert not (tmp_path / "ran").exists()
    log.unlink()
    with pytest.raises(OSError, match="gpu001 cannot read it"):
        logs.read_on(marks)


@pytest.mark.parametrize(("added", "step"), [("\r 2%| | 12/500 [04:00<2:40:00, 20.0s/it]", 12), ("step 1", None)])
def test_a_progress_bar_is_read_though_its_line_never_ends(log, logs_of, added, step):
    logs = logs_of(os.getuid())
    marks = logs.read_on({}).ends
    log.write_text(f"step 1\n{added}")

    assert first_step(logs.read_on(marks).lines) == step
