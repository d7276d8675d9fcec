"""Takes apart the prefixes that srun, torchrun, PyTorch, pdsh and NCCL put before a line."""

import re
from dataclasses import dataclass

_HOST = r"[A-Za-z][\w.-]{0,62}"
_TASK = re.compile(r" {0,6}(\d{1,6}): ?")
_PDSH = re.compile(r"([a-z][a-z\d-]{0,60}\d[a-z\d-]{0,20}(?:\.[a-z][\w.-]{0,60})?|\d{1,3}(?:\.\d{1,3}){3}): ")
_TEE = rf"\[(?:(?P<host>{_HOST}):\d{{1,3}}|(?!rank)[a-z_]{{1,20}}\d{{1,3}})\]:"
_RANK = r"\[rank(?P<rank>\d{1,7})\]:"
# A message can follow a progress bar on its line, so the last run of prefixes counts.
_RUN = re.compile(rf"(?:{_TEE}|{_RANK})+ ?")
_OF_MPIRUN = re.compile(r"\[\d{1,9},(\d{1,7})\] ?<std(?:out|err)>: ?")
_TWO_RANKS = re.compile(r"\[rank(\d{1,3})\]:\[rank\d{1,7}\]: ?")
_AFTER_PYTORCHS = re.compile(r" \S|\[[IWEF][\d ]")
_NCCL = re.compile(rf"({_HOST}):(\d{{1,8}}):\d{{1,8}} \[\d{{1,3}}\] ")
_GLOG = re.compile(r"\b[IWEF](\d{1,2})(\d\d) (\d\d):(\d\d):(\d\d)\.")
_ISO = re.compile(r"\d{4}-(\d\d)-(\d\d)[T _](\d\d):(\d\d):(\d\d)")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_LONGEST = 4000
_FURTHEST_PREFIX = 400


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    task: int | None = None
    """srun's."""
    rank: int | None = None
    host: str | None = None
    pid: int | None = None
    is_teed: bool = False
    local_rank: int | None = None
    """With `--role rank`, as in torchtitan, torchrun's prefix looks like PyTorch's and comes before it."""
    may_be_local: bool = False
    """The line has one such prefix, and does not go on as PyTorch's lines do."""

    @property
    def at(self) -> int | None:
        """In seconds of its year."""
        if not (found := _GLOG.search(self.text, 0, 120) or _ISO.search(self.text, 0, 120)):
            return None
        month, day, hour, minute, second = map(int, found.groups())
        return (((month * 31 + day) * 24 + hour) * 60 + minute) * 60 + second


def parse_line(written: str) -> Line:
    text = _ESCAPES.sub("", written[:_LONGEST]).rstrip()
    task = host = rank = pid = None
    if found := _TASK.match(text):
        task, text = int(found[1]), text[found.end() :]
    if (found := _PDSH.match(text)) and not text.startswith("slurmstepd"):
        host, text = found[1], text[found.end() :]
    elif found := _OF_MPIRUN.match(text):
        task, text = int(found[1]), text[found.end() :]
    local_rank, may_be_local = None, False
    runs = list(_RUN.finditer(text, 0, _FURTHEST_PREFIX))
    if runs:
        last = runs[-1]
        if both := _TWO_RANKS.fullmatch(last[0]):
            local_rank = int(both[1])
        elif last["rank"] and last[0].count("[") == 1:
            may_be_local = not _AFTER_PYTORCHS.match(text, last.end("rank") + 2)
        host, rank, text = last["host"] or host, int(last["rank"]) if last["rank"] else None, text[last.end() :]
    if found := _NCCL.search(text, 0, _FURTHEST_PREFIX):
        host, pid = found[1], int(found[2])
    is_teed = bool(runs) and not runs[-1][0].startswith("[rank")
    return Line(text, task, rank, host, pid, is_teed, local_rank, may_be_local)
