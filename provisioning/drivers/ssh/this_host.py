"""Runs the probe on the machine that rackctl itself is on."""

import subprocess
import time
from collections.abc import Mapping

from provisioning.drivers.ssh.script import GRACE_SECONDS, Answers, Script


def run_here(commands: Mapping[str, str], seconds: float) -> Answers:
    script, sent_at = Script(commands, seconds), time.time()
    try:
        received = subprocess.run(
            ["/bin/sh", "-s"],
            input=script.text.encode(),
            capture_output=True,
            timeout=seconds + GRACE_SECONDS,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired as error:
        received = error.stdout or b""
    return Answers("", script.outputs(received.decode(errors="replace")), sent_at, time.time())
