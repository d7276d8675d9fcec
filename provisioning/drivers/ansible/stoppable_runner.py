"""Leaves no task running after Ctrl-C, a timeout or our own death.

Ansible's workers have sessions of their own. It stops them on SIGTERM, but ansible-runner sends SIGKILL.
"""

import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible_runner import Runner, RunnerConfig

_SECONDS_TO_STOP = 3
_STOP_ONCE = Path(__file__).with_name("stop_once.sh")


class StoppableRunner(Runner):  # type: ignore[misc]
    def __init__(self, config: RunnerConfig, **handlers: Any) -> None:
        self._pid_file = Path(config.private_data_dir, "ansible.pid")
        ends_with_us = [setpriv, "--pdeathsig=TERM"] if (setpriv := shutil.which("setpriv")) else []
        config.command = [*ends_with_us, "sh", str(_STOP_ONCE), str(self._pid_file), *config.command]
        super().__init__(config, **handlers)

    def kill_container(self) -> None:
        """ansible-runner calls this just before it kills Ansible, with or without a container."""
        deadline = time.monotonic() + _SECONDS_TO_STOP
        with suppress(OSError, ValueError):
            # Raises if the process is no longer our child, and leaves it to pexpect to reap.
            def has_ended() -> bool:
                return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

            pid = int(self._pid_file.read_text())
            if not has_ended():
                os.kill(pid, signal.SIGTERM)
            while not has_ended() and time.monotonic() < deadline:
                time.sleep(0.05)
