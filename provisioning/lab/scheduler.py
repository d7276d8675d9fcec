"""The lab's job scheduler: two folders, with a file for each node that is drained or runs a job."""

import shutil
from pathlib import Path

COMMANDS = {
    "drain": "touch lab/drained/{node}",
    "busy": "find lab/jobs -name {node} -printf a-job",
    "resume": "rm -f lab/drained/{node}",
    "down": "ls lab/drained",
    "allocated": "ls lab/jobs",
}


class Scheduler:
    def __init__(self, site: Path) -> None:
        self._drained, self._jobs = site / "lab/drained", site / "lab/jobs"
        for folder in (self._drained, self._jobs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)

    def start_job(self, name: str) -> None:
        (self._jobs / name).touch()

    def end_job(self, name: str) -> None:
        (self._jobs / name).unlink(missing_ok=True)

    def drained(self) -> list[str]:
        return sorted(path.name for path in self._drained.glob("*"))
