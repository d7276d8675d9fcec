"""A Slurm job's own files: where they are, and a copy of one attempt's share of them."""

import hashlib
import io
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.ssh.errors import SshError
from provisioning.drivers.training.owned_files import OnANode, OnThisHost, OwnedFiles, Write
from provisioning.model.errors import RackctlError
from provisioning.model.node import Node
from provisioning.model.training import Job, Mark
from provisioning.site.folder import Site
from provisioning.workflows.context import Context
from provisioning.workflows.health.sweep import installed_address

_MOST_SAVED, _MOST_READ_ON = 2**30, 2**18
_BEFORE_A_MARK = 512
_NODES_TRIED = 3


def ask_for(context: Context, job_id: str, *, is_exact: bool = False) -> Job | None:
    try:
        return context.slurm_jobs.exact_job(job_id) if is_exact else context.slurm_jobs.job(job_id)
    except SchedulerError as error:
        raise RackctlError(f"Slurm cannot be asked about the job {job_id}: {error}.") from None


def folder_of(site: Site, job_id: str, attempt: int | None = None) -> Path:
    """A requeue can empty the log, so each attempt's evidence is kept apart."""
    return site.state_folder / "jobs" / job_id / ("" if attempt is None else f"attempt-{attempt}")


def nodes_named(context: Context, names: Iterable[str]) -> list[Node]:
    return list(dict.fromkeys(nodes_by_name(context, names).values()))


def nodes_by_name(context: Context, names: Iterable[str]) -> dict[str, Node]:
    """Those that the site has. Slurm may still use a node's former name."""
    nodes = {node.name.lower(): node for node in context.site.nodes}
    for new, olds in context.journal.names.former().items():
        nodes |= {old.lower(): nodes[new.lower()] for old in olds if new.lower() in nodes and old.lower() not in nodes}
    return {name: nodes[name.lower()] for name in names if name.lower() in nodes}


@dataclass(frozen=True)
class NewOutput:
    lines: Sequence[str]
    ends: Mapping[str, Mark]
    rewritten: Set[str]
    """The logs that were read from their start."""


class JobLogs:
    """Its methods raise OSError."""

    def __init__(self, context: Context, job: Job, nodes: Iterable[str] = ()) -> None:
        """`nodes` are for a job that has none at the moment."""
        self._context, self._job, self._nodes = context, job, nodes_named(context, job.nodes or nodes)
        here = OnThisHost(job.uid)
        is_here = any(map(here.can_read, job.logs)) or not self._nodes
        self._files: OwnedFiles = here if is_here else OnANode(job.uid, self._run_on_a_node)

    def _run_on_a_node(self, script: str, write: Write) -> None:
        context, trouble = self._context, "no node of the job is known to rackctl"
        for node in self._nodes[:_NODES_TRIED]:
            address, key = installed_address(context.journal, node), context.journal.host_keys.get(node.name)
            if not (address and key):
                continue
            written = 0

            def counting(chunk: bytes) -> None:
                nonlocal written
                written += len(chunk)
                write(chunk)

            try:
                said = context.ssh.fetch(address, key, script, counting, context.settings.jobs.timeout, context.cancel)
            except SshError as error:
                trouble = str(error)
            else:
                if not said.status:
                    return
                trouble = f"{node.name} cannot read it: {' '.join(said.text.split())[:200] or 'there is no such file'}"
            if written:
                break
        raise OSError(0, trouble)

    def _bytes(self, path: str, start: int, length: int) -> bytes:
        self._files.read(path, start, length, (read := io.BytesIO()).write)
        return read.getvalue()

    def _mark(self, path: str, size: int) -> Mark:
        start = max(size - _BEFORE_A_MARK, 0)
        return Mark(size, hashlib.sha256(self._bytes(path, start, size - start)).hexdigest())

    def _span(self, path: str, mark: Mark | None) -> tuple[int, int]:
        """What the log has got since its mark. One that was written anew starts at 0."""
        size = self._files.size(path)
        return mark.size if mark and mark.size <= size and self._mark(path, mark.size) == mark else 0, size

    def read_on(self, marks: Mapping[str, Mark]) -> NewOutput:
        """Of much new output, only the end."""
        lines, ends, rewritten = list[str](), dict(marks), set[str]()
        for path in self._job.logs:
            start, end = self._span(path, marks.get(path))
            rewritten |= set() if start else {path}
            if end > start or not start:
                start = max(start, end - _MOST_READ_ON)
                *whole, last = re.split("[\r\n]", self._bytes(path, start, end - start).decode(errors="replace"))
                # The last line may be only half written, and its step's number too. A progress bar never ends its line.
                lines += [*whole, last] if last.rstrip().endswith("]") else whole
                ends[path] = self._mark(path, end)
        return NewOutput(lines, ends, rewritten)

    def save(self, into: Path, attempt: int, marks: Mapping[str, Mark]) -> None:
        """Of a very long log, the end."""
        into.mkdir(parents=True, exist_ok=True)
        spans = {path: self._span(path, marks.get(path)) for path in self._job.logs}
        # An attempt that wrote its logs anew with the very same text seems to have added nothing.
        is_repeated = all(start == end for start, end in spans.values())
        for (path, (start, end)), name in zip(spans.items(), ("stdout.log", "stderr.log"), strict=False):
            start = max(0 if is_repeated else start, end - _MOST_SAVED)
            with (into / name).open("wb") as copy:
                self._files.read(path, start, end - start, copy.write)
        try:
            self._files.copy_folder(self._job.dump_folder(attempt), into / "flight-recorder")
        except OSError:
            # No restart overwrites them. A part of them would blame the ranks whose dumps were left out.
            shutil.rmtree(into / "flight-recorder", ignore_errors=True)
