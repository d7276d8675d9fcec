"""A Slurm job's own files: where they are, and a copy of one attempt's share of them."""

import hashlib
import io
from collections.abc import Iterable, Mapping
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

_MOST_SAVED = 2**30
_BEFORE_A_MARK = 512
_NODES_TRIED = 3


def ask_for(context: Context, job_id: str) -> Job | None:
    try:
        return context.slurm_jobs.job(job_id)
    except SchedulerError as error:
        raise RackctlError(f"Slurm cannot be asked about the job {job_id}: {error}.") from None


def folder_of(site: Site, job_id: str, attempt: int | None = None) -> Path:
    """A requeue can empty the log, so each attempt's evidence is kept apart."""
    return site.state_folder / "jobs" / job_id / ("" if attempt is None else f"attempt-{attempt}")


def nodes_named(context: Context, names: Iterable[str]) -> list[Node]:
    """Those that the site has. Slurm may still use a node's former name."""
    nodes = {node.name.lower(): node for node in context.site.nodes}
    for new, olds in context.journal.names.former().items():
        nodes |= {old.lower(): nodes[new.lower()] for old in olds if new.lower() in nodes and old.lower() not in nodes}
    return list(dict.fromkeys(nodes[name.lower()] for name in names if name.lower() in nodes))


class JobLogs:
    """Its methods raise OSError."""

    def __init__(self, context: Context, job: Job, nodes: Iterable[str] = ()) -> None:
        """`nodes` are for a job that has none at the moment."""
        self._context, self._job, self._nodes = context, job, nodes_named(context, job.nodes or nodes)
        is_here = any(Path(each).exists() for each in job.logs) or not self._nodes
        self._files: OwnedFiles = OnThisHost(job.uid) if is_here else OnANode(job.uid, self._run_on_a_node)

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

    def ends(self) -> dict[str, Mark]:
        return {path: self._mark(path, self._files.size(path)) for path in self._job.logs}

    def spans(self, marks: Mapping[str, Mark]) -> dict[str, tuple[int, int]]:
        """The start and the end of what each log has got since its mark. One that was written anew starts at 0."""
        found = {}
        for path in self._job.logs:
            size, mark = self._files.size(path), marks.get(path)
            found[path] = mark.size if mark and mark.size <= size and self._mark(path, mark.size) == mark else 0, size
        return found

    def text(self, path: str, start: int, end: int) -> str:
        return self._bytes(path, start, end - start).decode(errors="replace")

    def save(self, into: Path, attempt: int, marks: Mapping[str, Mark]) -> None:
        """Of a very long log, the end."""
        into.mkdir(parents=True, exist_ok=True)
        for (path, (start, end)), name in zip(self.spans(marks).items(), ("stdout.log", "stderr.log"), strict=False):
            with (into / name).open("wb") as copy:
                self._files.read(path, max(start, end - _MOST_SAVED), min(end - start, _MOST_SAVED), copy.write)
        self._files.copy_folder(self._job.dump_folder(attempt), into / "flight-recorder")
