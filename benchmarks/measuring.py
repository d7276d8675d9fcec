"""Runs rackctl as a user would, and measures what it takes."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from provisioning.site import bundled

RELEASE = "22bb132"
CHECKOUT = Path(__file__).resolve().parent.parent
USUAL_FILE_LIMIT = 1024
_SAMPLE_EVERY = 1.0


@dataclass
class Run:
    document: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0
    cpu: float = 0
    """Seconds, with all that it started."""
    mebibytes: float = 0
    """The peak of its largest process."""
    family_mebibytes: float = 0
    """With all that it started, shared pages counted once. Sampled, as are the files."""
    files: int = 0


def _family(pid: int) -> list[int]:
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [pid, *(each for child in children for each in _family(child))]


def _mebibytes(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


def _keep_to_the_usual_file_limit() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_FILE_LIMIT, USUAL_FILE_LIMIT))


def rackctl(site: Path, *arguments: str, program: Sequence[str] = ()) -> Run:
    """It may open 1,024 files, and cannot raise that."""
    command, run = [*(program or [str(bundled.program("rackctl"))]), *arguments, "--json"], Run()
    with tempfile.TemporaryFile() as output:
        started = sampled = time.monotonic()
        process = subprocess.Popen(
            command, cwd=site, stdout=output, stderr=subprocess.DEVNULL, preexec_fn=_keep_to_the_usual_file_limit
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(0.005 if time.monotonic() - started < 5 else 0.1)
            if time.monotonic() - sampled > _SAMPLE_EVERY:
                sampled = time.monotonic()
                with suppress(OSError):
                    run.files = max(run.files, len(list(Path(f"/proc/{process.pid}/fd").iterdir())))
                    run.family_mebibytes = max(run.family_mebibytes, sum(map(_mebibytes, _family(process.pid))))
        run.seconds, used = time.monotonic() - started, ended[2]
        run.cpu, run.mebibytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
        output.seek(0)
        run.document = json.load(output)
    if "error" in run.document:
        sys.exit(run.document["error"])
    return run


def export(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit, "provisioning"], cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode:
        sys.exit(f"git cannot export {commit}: {archive.stderr.decode().strip()}. A shallow clone lacks it.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # Both sides, or a run would pay for this.
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder, CHECKOUT / "provisioning"], check=True)
    return folder


def edit(path: Path, **sections: Any) -> None:
    settings = yaml.safe_load(path.read_text())
    for key, value in sections.items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    path.write_text(yaml.safe_dump(settings))
