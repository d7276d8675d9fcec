"""Reads a job's log in one pass and in little memory, and cuts it into its attempts."""

import re
from collections.abc import Iterable, Iterator

from provisioning.drivers.training.attempt import Attempt
from provisioning.drivers.training.messages import symptom_of
from provisioning.drivers.training.prefixes import Line, parse_line
from provisioning.drivers.training.steps import STEP, last_step, step_in
from provisioning.model.training import Symptom, Worker

# A plain search for each is several times faster than one pattern, and most lines of a log have none of them.
_WORDS = (
    *("rror", "Exception", "Assertion", "atchdog", " signal", "NCCL WARN", "nranks", "nRanks", "what():"),
    *(
        "exitcode",
        "   : ",
        "Unable to shutdown",
        "return code",
        "Killing subprocess",
        "finished collective",
        "Timeout at collective",
    ),
    *("orld size", "orld_size", "WORLD_SIZE", "Timed out", "Connection closed by"),
    *("terminated with code", ": line ", "Unexpected result", "(local_rank"),
)
_WAITERS = (Symptom.WAITED, Symptom.PEER_GONE, Symptom.NCCL_ERROR)
_STARTS_ANEW = re.compile(r"Node failure on|\*\*\* JOB \S+ ON \S+ CANCELLED")
_LOOK_BACK = 2**14
_LONGEST_TRACEBACK = 2**14
_STEPS_TO_OUTLIVE = 3
_MOST_ATTEMPTS = 50


class LogReader:
    def __init__(self, name: str) -> None:
        self._name, self._lines = name, 0
        self.attempts = [Attempt()]
        self.dropped = 0
        """Of the oldest attempts, which are not kept."""
        self._unproven = 0
        """How many events there were at the last error that the job may yet outlive."""
        self._step_at_error: int | None = None

    def read(self, blocks: Iterable[str], own: Worker) -> None:
        """Each block ends with a line."""
        for block in blocks:
            self._read_block(block.replace("\r\n", "\n").replace("\r", "\n") if "\r" in block else block)
        for each in self.attempts:
            each.finish(own)

    def _read_block(self, block: str) -> None:
        done = 0
        for start, end in _lines_with_a_word(block):
            self._pass_over(block, done, start)
            line, done = parse_line(block[start:end]), end
            if "[Errno " in line.text and _is_of_a_finalizer(block, start):
                continue
            if self._begins_an_attempt(line):
                self._begin()
            attempt, count = self.attempts[-1], len(self.attempts[-1].events)
            attempt.read(line, f"{self._name}:{self._lines + 1}")
            if len(attempt.events) > count:
                self._unproven, self._step_at_error = len(attempt.events), attempt.last_step
            elif (step := step_in(line.text)) is not None:
                self._note_step(line, step)
        self._pass_over(block, done, len(block))

    def _pass_over(self, block: str, start: int, end: int) -> None:
        """Of the lines between those with a word, only the steps matter, and mostly only the last one."""
        self._lines += block.count("\n", start, end)
        attempt = self.attempts[-1]
        if attempt.ended_tasks or attempt.is_cancelled:
            for found in STEP.finditer(block, start, end):
                line = parse_line(block[slice(*_line_at(block, found.start()))])
                if (step := step_in(line.text)) is not None:
                    self._note_step(line, step)
                if self.attempts[-1] is not attempt:
                    break
        if end - start > 1 and (step := last_step(block[max(start, end - _LOOK_BACK) : end].splitlines())) is not None:
            self._note_step(None, step)

    def _note_step(self, line: Line | None, step: int) -> None:
        attempt = self.attempts[-1]
        if line and (attempt.is_cancelled or line.task in attempt.ended_tasks):
            attempt = self._begin()
        if self._unproven and step >= (self._step_at_error or 0) + _STEPS_TO_OUTLIVE:
            attempt.outlive(self._unproven)
            self._unproven = 0
        attempt.last_step = step

    def _begins_an_attempt(self, line: Line) -> bool:
        """For an attempt that fails before its first step. Whoever has ended cannot fail again in the same one."""
        attempt = self.attempts[-1]
        if not (attempt.is_cancelled or attempt.ended_ranks):
            return False
        if attempt.is_cancelled and _STARTS_ANEW.search(line.text):
            return True
        symptom = None if line.text.startswith(" ") else symptom_of(line.text)
        return symptom is not None and (
            line.rank in attempt.ended_ranks or (attempt.is_cancelled and symptom not in _WAITERS)
        )

    def _begin(self) -> Attempt:
        self.attempts.append(Attempt())
        self._unproven = 0
        if len(self.attempts) > _MOST_ATTEMPTS:
            self.dropped += 1
            del self.attempts[0]
        return self.attempts[-1]


def _is_of_a_finalizer(block: str, at: int) -> bool:
    """multiprocessing prints an error of its clean-up and goes on, as data loaders often do on NFS."""
    since = max(at - _LONGEST_TRACEBACK, 0)
    return block.rfind("in _run_finalizers", since, at) > block.rfind("Traceback (most", since, at) >= 0


def _line_at(block: str, at: int) -> tuple[int, int]:
    end = block.find("\n", at)
    return block.rfind("\n", 0, at) + 1, len(block) if end < 0 else end


def _lines_with_a_word(block: str) -> Iterator[tuple[int, int]]:
    spans = set()
    for word in _WORDS:
        at = block.find(word)
        while at >= 0:
            spans.add(span := _line_at(block, at))
            at = block.find(word, span[1])
    return iter(sorted(spans))
