"""Finds out by its content what each of a job's files is, and joins what they show of one attempt."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioning.drivers.pasted_text import read_blocks
from provisioning.drivers.training import ras, stacks
from provisioning.drivers.training.attempt import Attempt
from provisioning.drivers.training.logs import LogReader
from provisioning.drivers.training.recorder import read_dumps
from provisioning.drivers.training.silence import Silence
from provisioning.drivers.training.speed_tables import table_in
from provisioning.drivers.training.timings import Timings
from provisioning.model.errors import RackctlError
from provisioning.model.training import Dump, JobEvidence, Symptom, Worker

KINDS = LOG, DUMP, STACKS, RAS, PS = "job log", "flight recorder", "py-spy", "ncclras", "ps"
TIMES = "step times"
_START = 2**16
_LARGEST_DUMP, _LARGEST_REPORT = 2**28, 2**24
_ALL_ENDS, _SHORTEST_END = 2**22, 2**12
_SAME_FAILURE = 120
"""Seconds within which the logs of two hosts tell of one failure."""
_OF_A_DUMP = re.compile(rb'"(?:pg_config|pg_status|entries)"\s*:')
_OF_A_REPORT = re.compile(r'"(?:nccl_version|communicators|owns_gil)"\s*:')
_RANK_IN_A_NAME = re.compile(r"(?i)(?<![a-z])(?<!local_)(?<!node_)rank[_-]?(\d{1,7})(?!\d)")
_HOST_IN_A_NAME = re.compile(
    r"(?!rank|slurm|job|std|log|out|err|run|att|dump|stack|trace|pid|proc|py|train)[a-z][a-z-]*\d{2,}"
)
_OF_AN_ATTEMPT = re.compile(r"attempt[_-](\d{1,6})")
_NOT_EVIDENCE = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".distcp", ".py", ".sh", ".sbatch", ".md")


@dataclass(frozen=True)
class _Log:
    attempts: Sequence[Attempt]
    count: int


def files_in(paths: Iterable[Path], *, every_attempt: bool = False) -> list[Path]:
    """Links inside a folder are not followed, so a job cannot have another's files read and quoted."""
    found = []
    for path in paths:
        if not path.exists():
            raise RackctlError(f"{path} does not exist. Name a job's log, or a folder with its files.")
        inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in sorted(names))
        plain = [
            each for each in inside if each.is_file() and not each.is_symlink() and each.suffix not in _NOT_EVIDENCE
        ]
        chosen = sorted(plain) if every_attempt else _of_the_last_attempt(sorted(plain), path)
        found += chosen if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def _of_the_last_attempt(files: Sequence[Path], root: Path) -> list[Path]:
    """torchrun's --log-dir and `job watch` have a folder for each."""

    def number(file: Path) -> int | None:
        numbers = filter(None, map(_OF_AN_ATTEMPT.fullmatch, file.relative_to(root).parts[:-1]))
        return next((int(each[1]) for each in numbers), None)

    last = max((each for each in map(number, files) if each is not None), default=None)
    return [each for each in files if number(each) in (None, last)]


class JobFiles:
    def __init__(
        self, files: Sequence[Path], known_hosts: Collection[str] = (), timings: Timings | None = None
    ) -> None:
        self._timings = timings or Timings()
        self._files, self._known_hosts = files, known_hosts
        self._evidence, self._kinds, self._silence = JobEvidence(), Counter[str](), Silence()
        self._dumps: dict[Path, int] = {}
        self._logs: list[_Log] = []
        self._families = Counter(re.sub(r"\d+", "0", name) for name in {_stem(each) for each in files})

    def read(self, *, only_the_last: bool = False) -> JobEvidence:
        """Of the last attempt that failed. With `only_the_last`, of the last even if it has not."""
        evidence = self._evidence
        for path in self._files:
            try:
                self._read_file(path)
            except OSError as error:
                evidence.unread.append(f"{path.name}: {error.strerror}")
            except RackctlError as error:
                evidence.unread.append(str(error))
        self._add_dumps()
        self._add_logs(only_the_last=only_the_last)
        self._add_timings()
        evidence.kinds = dict(self._kinds)
        return evidence

    def _read_file(self, path: Path) -> None:
        with path.open("rb") as file:
            start = file.peek(_START)[:_START] if not file.seekable() else file.read(_START)
            if file.seekable():
                file.seek(0)
            if start[:1] == b"\x80" or (start.lstrip()[:1] == b"{" and _OF_A_DUMP.search(start)):
                self._note_dump(path)
            elif start.strip() and (b"\0" not in start[:1000] or start[:2] in (b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")):
                self.read_text(read_blocks(file, path.name), path)

    def _note_dump(self, path: Path) -> None:
        numbers = _RANK_IN_A_NAME.findall(path.name) or re.findall(r"(\d{1,7})(?:\.[a-z]+)?$", path.name)
        if not numbers:
            self._evidence.unread.append(f"{path.name}: only a dump's name gives its rank, and this one has none")
        elif path.stat().st_size > _LARGEST_DUMP:
            self._evidence.unread.append(f"{path.name}: it is larger than any dump")
        else:
            self._dumps[path] = int(numbers[-1])

    def read_text(self, blocks: Iterator[str], path: Path) -> None:
        first, evidence = next(blocks, ""), self._evidence
        own, head = self._owner(path, first), first[:_START]
        is_json = re.match(r'\s*\[?\s*\{\s*"', head) and _OF_A_REPORT.search(head)
        if is_json or stacks.THREAD.search(head) or ras.SIGN.search(head) or stacks.PS_HEADING.search(head):
            for block in blocks:
                first += block
                if len(first) > _LARGEST_REPORT:
                    break
            self._read_report(first, own, path.name, is_json=bool(is_json))
            if is_json or not re.search(r"Traceback|Watchdog|srun: ", first):
                return
        elif head.startswith("Error: Failed to"):
            return
        reader, ends = LogReader(path.name), [first]

        def keeping_the_end() -> Iterator[str]:
            yield first
            for block in blocks:
                ends[:] = ends[-1], block
                yield block

        reader.read(self._timings.passing(keeping_the_end(), table_in(head, path.name), own), own)
        if any(each.events or each.placed or each.last_step is not None for each in reader.attempts):
            self._kinds[LOG] += 1
        self._logs.append(_Log(reader.attempts, len(reader.attempts) + reader.dropped))
        length, end = max(_ALL_ENDS // max(len(self._files), 1), _SHORTEST_END), "".join(ends)
        self._silence.read(end if len(end) <= length else end[-length:].partition("\n")[2], own)
        if own.host and own.rank is None:
            said = re.findall(rf"\b{re.escape(own.host)}\W{{1,3}}rank[ =:]{{0,2}}(\d{{1,7}})\b", head)
            evidence.placed |= {Worker(int(rank), own.host) for rank in said}

    def _owner(self, path: Path, start: str) -> Worker:
        """A file's name is taken for a host's only with a second sign of it."""
        ranks = _RANK_IN_A_NAME.findall(path.name)
        for name in (_stem(path), path.parent.name):
            has_siblings = name == _stem(path) and self._families[re.sub(r"\d+", "0", name)] > 1
            is_borne_out = (has_siblings and stacks.THREAD.search(start, 0, _START)) or re.search(
                rf"(?<![\w/.-]){re.escape(name)}(?![\w/-])", start[:_START] + start[-_START:]
            )
            if name in self._known_hosts or (_HOST_IN_A_NAME.fullmatch(name) and is_borne_out):
                return Worker(int(ranks[-1]) if ranks else None, name)
        return Worker(int(ranks[-1]) if ranks else None)

    def _read_report(self, text: str, own: Worker, name: str, *, is_json: bool) -> None:
        evidence = self._evidence
        found_stacks, reports = stacks.stacks_in_text(text, own), ras.reports_in_text(text)
        if is_json:
            try:
                for document in _documents(text):
                    found_stacks += stacks.stacks_in_json(document, own) if isinstance(document, list) else []
                    reports += [ras.report_in_json(document)] if isinstance(document, dict) else []
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
                evidence.unread.append(f"{name}: its JSON is damaged or cut short")
        processes = list(stacks.processes_in(text, own))
        evidence.stacks += found_stacks
        evidence.ras += reports
        evidence.processes += processes
        evidence.refused_stacks |= stacks.refusals_in(text)
        workers = [*(each.worker for each in found_stacks), *(each.worker for each in processes)]
        evidence.placed |= {each for each in workers if each.rank is not None}
        self._kinds.update(kind for kind, of in ((STACKS, found_stacks), (RAS, reports), (PS, processes)) if of)

    def _add_dumps(self) -> None:
        for path, dump in read_dumps(self._dumps).items() if self._dumps else ():
            if not isinstance(dump, Dump):
                self._evidence.unread.append(f"{path.name}: {dump}")
                # It has written one, so it is not missing.
                self._evidence.unread_ranks.add(self._dumps[path])
                continue
            self._kinds[DUMP] += 1
            if dump.newest >= self._evidence.dumps.setdefault(dump.rank, dump).newest:
                self._evidence.dumps[dump.rank] = dump

    def _add_timings(self) -> None:
        self._timings.finish()
        self._evidence.stragglers += self._timings.ranks.stragglers
        self._evidence.unread += self._timings.troubles
        if self._timings.files:
            self._kinds[TIMES] = self._timings.files

    def _add_logs(self, *, only_the_last: bool) -> None:
        """Of each log, the last attempt that failed, unless another log shows a later one."""
        evidence = self._evidence
        chosen = [(log, len(log.attempts) - 1 if only_the_last else _last_failed(log.attempts)) for log in self._logs]
        earlier = [each.last_at for log, at in chosen for each in log.attempts[:at] if each.last_at]
        latest = max((log.attempts[at].last_at or 0 for log, at in chosen), default=0)
        hosts_of_tasks: dict[int, Worker] = {}
        for log, at in chosen:
            attempt = log.attempts[at]
            ended = attempt.last_at
            if ended and at == 0 and any(abs(ended - each) <= _SAME_FAILURE < latest - ended for each in earlier):
                continue
            evidence.events += attempt.events
            evidence.placed |= attempt.placed
            evidence.world_size = max(evidence.world_size or 0, attempt.world_size or 0) or None
            if attempt.last_step is not None:
                evidence.last_step = max(evidence.last_step or 0, attempt.last_step)
            evidence.attempts = max(evidence.attempts, log.count)
            evidence.has_gone_on |= at < len(log.attempts) - 1
            hosts_of_tasks |= attempt.speakers()
        # The end of a log with several attempts may be of another than the chosen one.
        for speaker, line in self._silence.silent().items() if evidence.attempts == 1 else ():
            if worker := hosts_of_tasks.get(speaker) if isinstance(speaker, int) else speaker:
                evidence.silent[worker] = line


def _stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _last_failed(attempts: Sequence[Attempt]) -> int:
    failed = [at for at, each in enumerate(attempts) if any(one.symptom is not Symptom.STOPPED for one in each.events)]
    return max(failed, default=len(attempts) - 1)


def _documents(text: str) -> Iterator[object]:
    decoder, rest = json.JSONDecoder(), text.strip()
    while rest:
        document, end = decoder.raw_decode(rest)
        yield document
        rest = rest[end:].lstrip()
