"""Writes what was captured of a running job in the forms, and under the names, that `files` reads."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from provisioning.model.live_job import RankLook
from provisioning.model.training import Worker


class CapturedFiles:
    """Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        """It removes an earlier capture, which would be mixed up with this one."""
        self.folder = folder
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)

    def _path(self, worker: Worker, ending: str) -> Path:
        (folder := self.folder / (worker.host or "")).mkdir(exist_ok=True)
        return folder / f"rank_{worker.rank}.{ending}"

    def add_states(self, looks: Iterable[RankLook]) -> None:
        """As ps lists them, with a line for each look. Arguments are left out, since they can hold secrets."""
        lines = defaultdict(list)
        for each in looks:
            cells = each.worker.pid, each.state, each.channel or "-", each.switches, each.worker.host, each.program
            lines[each.worker].append(" ".join(map(str, cells)))
        for worker, own in lines.items():
            self._path(worker, "ps.txt").write_text("\n".join(["PID STAT WCHAN SWITCHES HOST CMD", *own, ""]))

    def add_stacks(self, ranks: Iterable[RankLook]) -> None:
        for each in (each for each in ranks if each.threads):
            self._path(each.worker, "py-spy.json").write_text(each.threads, errors="replace")

    def add_stacks_at_work(self, ranks: Iterable[RankLook]) -> None:
        """For people only. Where a working rank happened to be must not be taken for the cause of a later failure."""
        stacks = (each.stacks[-1] for each in ranks if each.stacks)
        parts = (f"# {each.worker}\n\n" + "".join(f"    {frame}\n" for frame in each.frames) for each in stacks)
        if text := "\n".join(parts):
            (self.folder / "stacks-at-work.md").write_text(text, errors="replace")

    def add_ras(self, reports: Sequence[str]) -> None:
        for number, report in enumerate(reports, 1):
            (self.folder / f"ras-{number}.txt").write_text(report, errors="replace")

    def add_dump(self, worker: Worker, dump: bytes) -> Path:
        (path := self._path(worker, "dump")).write_bytes(dump)
        return path

    def excuse_dump(self, rank: int) -> None:
        """A rank without a dump is blamed, and one whose dump cannot be read is not."""
        self.add_dump(Worker(rank), json.dumps({"entries": "This dump could not be fetched."}).encode())
