"""Ansible stops its workers on the first TERM, and dies at once of a second one or of a HUP."""

import signal
import subprocess
import sys

import pytest

from provisioning.drivers.ansible.stoppable_runner import _STOP_ONCE

LIKE_ANSIBLE = """
import signal, sys, time
def stop(*_):
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    print("stopping", flush=True)
    input()
    print("workers stopped")
    sys.exit(3)
signal.signal(signal.SIGTERM, stop)
print("running", flush=True)
for _ in range(1200):
    time.sleep(0.05)
"""


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGHUP])
def test_many_signals_reach_it_as_one(tmp_path, first):
    # A shell cannot trap what was ignored when it started, as HUP is under nohup.
    command = ["env", "--default-signal=HUP", "sh", _STOP_ONCE, tmp_path / "pid", sys.executable, "-c", LIKE_ANSIBLE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(first)
        assert process.stdout.readline() == "stopping\n"
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGHUP)
        assert (process.communicate("\n")[0], process.returncode) == ("workers stopped\n", 3)


def test_its_own_exit_status_is_kept(tmp_path):
    assert subprocess.run(["sh", _STOP_ONCE, tmp_path / "pid", "sh", "-c", "exit 4"]).returncode == 4
