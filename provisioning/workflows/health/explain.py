"""Recognises a tool's output by its content, and judges it. A paste may hold that of several tools."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from provisioning.checks.bandwidth import NCCL_TESTS
from provisioning.checks.base import Format
from provisioning.checks.common import CHECK_UNREADABLE
from provisioning.checks.kernel import OTHER_LOGS, judge_kernel
from provisioning.checks.kernel import log as kernel_log
from provisioning.checks.kernel.log import KernelLog
from provisioning.checks.kernel.messages import EventKind
from provisioning.checks.kernel.wrapping import cut_by_a_pager, unwrapped
from provisioning.checks.registry import FORMATS
from provisioning.checks.text import host_by_host, plain, quoted, with_zeros, without_hosts, without_prefixes
from provisioning.drivers.pasted_text import read_blocks
from provisioning.drivers.training import files as job_files
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, merge
from provisioning.model.profile import Profile
from provisioning.rules.training.verdict import judge_job

_MOST_KEPT = 8 * 2**20
KERNEL_LOG = "dmesg"
_OF_A_JOB = re.compile(r"\b(?:[Rr]ank ?\d|loss|srun|slurmstepd|torch|CUDA|NCCL|deepspeed|sigkill_handler)|Assertion `")
"""Any program's log can have a step or a traceback."""


@dataclass(frozen=True)
class Explanation:
    kind: str
    findings: tuple[Finding, ...]


def explain(stream: IO[bytes], name: str, profile: Profile | None = None) -> Explanation:
    start = _Start()
    log = kernel_log.parse(unwrapped(map(start.keep, read_blocks(stream, name))))
    tools, text = _tools_in(start)
    kind = tools[0].kind if tools else _kind_of_log(log, start)
    if kind is None and (of_a_job := _of_a_job(name, start)):
        return of_a_job
    if kind is None:
        kinds = ", ".join(dict.fromkeys([KERNEL_LOG, *OTHER_LOGS, *(each.kind for each in FORMATS), *job_files.KINDS]))
        what = "is not output that rackctl knows" if any(map(str.strip, start.blocks)) else "is empty"
        raise RackctlError(f"{name} {what}, so nothing was judged. Give it the output of one of: {kinds}.")
    if NCCL_TESTS in tools:
        # The test itself says whether a warning mattered.
        log = replace(log, events=tuple(each for each in log.events if each.kind is not EventKind.NCCL_WARNING))
    found = [*judge_kernel(log), *_judged(tools, text, profile)]
    if tools and start.is_cut:
        found.append(CHECK_UNREADABLE(f"past {_MOST_KEPT // 2**20} MiB, only log messages were read"))
    if line := cut_by_a_pager(start.blocks[0]):
        found.append(CHECK_UNREADABLE("a pager has cut the lines short; use --no-pager", quoted(line)))
    return Explanation(kind, merge(found))


def _of_a_job(name: str, start: "_Start") -> Explanation | None:
    """A file is read again, whole. Of a pipe, only the start is left."""
    is_a_file = Path(name).is_file()
    files = job_files.JobFiles([Path(name)] if is_a_file else [])
    if not is_a_file:
        files.read_text(iter(start.blocks), Path(name))
    evidence = files.read()
    if not evidence.kinds or (set(evidence.kinds) == {job_files.LOG} and not any(map(_OF_A_JOB.search, start.blocks))):
        return None
    cut = (
        [CHECK_UNREADABLE("a pipe this long was not read to its end; name the file")]
        if start.is_cut and not is_a_file
        else []
    )
    return Explanation(next(iter(evidence.kinds)), (*judge_job(evidence).findings, *cut))


def _tools_in(start: "_Start") -> tuple[list[Format[Any]], str]:
    """And the text that they are to read. The outline of a log is short, and spares a search of all of it."""
    hinted: set[Format[Any]] = set()
    for outline in map(without_prefixes, start.outlines()):
        for lines in {outline, without_hosts(outline)}:
            hinted.update(each for each in FORMATS if each.is_in(lines))
    text = host_by_host(without_prefixes("".join(start.blocks))) if hinted else ""
    return [each for each in FORMATS if each in hinted and each.applies_to(text)], text


def _kind_of_log(log: KernelLog, start: "_Start") -> str | None:
    if log.has_kernel_lines:
        return KERNEL_LOG
    kinds = (kind for kind, sign in OTHER_LOGS.items() if any(map(sign.search, start.outlines())))
    return next(kinds, KERNEL_LOG if any(each.kind is not EventKind.BOOT for each in log.events) else None)


def _judged(tools: Sequence[Format[Any]], text: str, profile: Profile | None) -> Iterator[Finding]:
    for tool, report in ((each, piece) for each in tools for piece in each.reports(text)):
        try:
            reading = tool.parse(report)
        except ValueError as error:
            yield CHECK_UNREADABLE(f"this looks like {tool.kind}, but: {error}")
        else:
            yield from tool.rule(reading, profile)


class _Start:
    """Only logs are long, and they are judged as they pass."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.is_cut = False
        self._size = 0

    def keep(self, block: str) -> str:
        self.is_cut = self._size >= _MOST_KEPT
        if not self.is_cut:
            self._size += len(block)
            self.blocks.append(plain(block))
        return block

    def outlines(self) -> Iterator[str]:
        """Of each block, one of the lines that differ only in their digits."""
        for block in self.blocks:
            yield "\n".join(dict(zip(with_zeros(block).split("\n"), block.split("\n"), strict=True)).values())
