"""Reads what py-spy and ps say about a job's processes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from provisioning.checks.text import quoted
from provisioning.drivers.training.prefixes import parse_line
from provisioning.model.training import ProcessState, Stack, Worker

THREAD = re.compile(r'Thread (\w{1,20}) \((?:active|idle)[\w+]*\)(?:: "(.*)")?')
PS_HEADING = re.compile(r"(?m)^.{0,60}\bPID\b.*\b(?:STAT|S)\b.*\b(?:CMD|COMMAND)\s*$")
_PROCESS = re.compile(r"Process (\d{1,9}): ")
# With --locals, a variable's line can end in brackets too.
_FRAME = re.compile(r"\s+(?!\w+: )(\S.{0,300} \(.{1,400}\))$")
# With --native. Ranks that spin in the same wait are each caught at another of these frames.
_NATIVE = re.compile(r"(?:\.so[.\d]*|\.(?:c|cc|cpp|cu|h|hpp|S):\d+|\(python[\d.]*|\(\?)(?::0)?\)$")
_NO_WORKERS = re.compile(r"_worker_loop |elastic/agent/|launcher/launch\.py|compile_worker")
_REFUSED = re.compile(r"(?m)^Process (\d{1,9}): .*\n(?:.*\n){0,3}?.*Failed to suspend process")
_MOST_FRAMES = 200


def stacks_in_text(text: str, own: Worker) -> list[Stack]:
    """Threads that are listed one after the other, without frames, share those that follow."""
    found: list[Stack] = []
    pid, heads, frames = None, list[Worker](), list[str]()

    def end_thread() -> None:
        found.extend(Stack(each, tuple(frames[:_MOST_FRAMES])) for each in heads if frames)
        heads.clear()
        frames.clear()

    for line in map(parse_line, text.splitlines()):
        if process := _PROCESS.match(line.text):
            end_thread()
            pid = int(process[1])
        elif thread := THREAD.match(line.text):
            if frames or thread[2] != "MainThread":
                end_thread()
            if thread[2] == "MainThread":
                own_pid = pid or (int(thread[1]) if thread[1].isdecimal() else None)
                heads.append(Worker(own.rank, line.host or own.host, own_pid))
        elif heads and (frame := _FRAME.match(line.text)) and not _NATIVE.search(frame[1]):
            frames.append(quoted(frame[1]))
    end_thread()
    return _of_workers(found)


def stacks_in_json(threads: Any, own: Worker) -> list[Stack]:
    """Raises KeyError or TypeError for another kind of document."""
    # Threads have names only once the program has imported `threading`.
    main = (
        each for each in threads if (each["thread_name"] or ("MainThread" if len(threads) == 1 else "")) == "MainThread"
    )
    return _of_workers([Stack(replace(own, pid=int(each["pid"])), _frames(each["frames"])) for each in main])


def _frames(bodies: Any) -> tuple[str, ...]:
    frames = (f"{each['name']} ({each['short_filename'] or each['filename']}:{each['line']})" for each in bodies)
    return tuple(quoted(each) for each in frames if not _NATIVE.search(each))[:_MOST_FRAMES]


def _of_workers(stacks: list[Stack]) -> list[Stack]:
    """A launcher and a data loader's children are no ranks. A file's name gives the rank of only one process."""
    left = [each for each in stacks if each.frames and not any(map(_NO_WORKERS.search, each.frames))]
    is_one = len({each.worker for each in left}) <= 1
    return left if is_one else [replace(each, worker=replace(each.worker, rank=None)) for each in left]


def refusals_in(text: str) -> set[int]:
    return set(map(int, _REFUSED.findall(text)))


def processes_in(text: str, own: Worker) -> Iterator[ProcessState]:
    """Of the Python processes in the output of ps."""
    columns: list[str] = []
    for line in map(parse_line, text.splitlines()):
        cells = line.text.split()
        if PS_HEADING.match(line.text) and "PID" in cells and {"STAT", "S"} & set(cells):
            columns = cells
        elif columns and len(cells) >= len(columns) and re.search(r"python|pt_main_thread", line.text):
            pid, state = cells[columns.index("PID")], cells[columns.index("STAT" if "STAT" in columns else "S")]
            if re.fullmatch(r"\d{1,9}", pid) and state[0] in "RSDTtZI":
                worker = Worker(own.rank, line.host or own.host, int(pid))
                yield ProcessState(worker, state[0].upper(), quoted(line.text))
