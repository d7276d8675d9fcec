"""Collects what the lines of one attempt in one log say: the errors, and which rank ran where."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from provisioning.checks.text import quoted
from provisioning.drivers.training.exits import exit_in
from provisioning.drivers.training.messages import fingerprints_in, symptom_of, work_in
from provisioning.drivers.training.prefixes import Line
from provisioning.model.training import LogEvent, Symptom, Worker

_HOST = r"[A-Za-z\d][\w.-]{0,62}"
_FIELD = re.compile(
    r"\s*(host|rank|exitcode)(?: +|(?=: -?\d+ \((?:local_rank|pid))): (\S{1,253})"
    r"(?: \((?:local_rank|pid): (\d{1,9})\))?"
)
_FAILED = re.compile(r"failed \(exitcode: (-?\d{1,4})\) local_rank: \d+ \(pid: (\d{1,9})\)")
_UNKILLABLE = re.compile(r"Unable to shutdown process (\d{1,9}) ")
_OF_DEEPSPEED = re.compile(r"exits with return code = (-?\d{1,4})|sigkill_handler\] Killing subprocess")
_OF_SRUN = re.compile(rf"srun: error: ({_HOST}): tasks? ([\d,-]{{1,200}}): (.*)")
_NODE_FAILURE = re.compile(rf"srun: error: Node failure on ({_HOST})")
_OOM_KILL = re.compile(r"Detected \d+ oom[-_]kill event")
_NOT_STARTED = re.compile(r"error: (?:execve\(\): |Task launch for \S+ failed|Application launch failed)")
_STEPD = re.compile(rf"slurmstepd-({_HOST}): ")
_CANCELLED = re.compile(r"\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT")
_OWN_PLACE = re.compile(
    r"(?i)\brank[ =:]{1,2}(\d{1,7}),? (?:on )?(?:node|host|hostname)[ =:]{1,2}([A-Za-z][\w.-]{0,62})"
)
_OF_MEGATRONS_NAN = re.compile(
    r"(?:Rank|result \w+ on rank) (\d{1,7})(?:: found NaN| at iteration)(?:.{0,200}, node: ([A-Za-z][\w.-]{0,62}))?"
)
_LATE_AT_A_BARRIER = re.compile(r"Ranks? ([\d, ]{1,400}) failed to pass monitoredBarrier")
_FAILED_AT_A_CHECKPOINT = re.compile(r"CheckpointException ranks: ?dict_keys\(\[(\d[\d, ]*)")
_NCCL_RANK = re.compile(r"NCCL INFO .{0,60}\brank (\d{1,7}) n[rR]anks (\d{1,7})")
_WORLD_SIZE = re.compile(r"(?i)(?<![\w-])world[ _]size['\"]?[ =:.]{1,60}(\d{1,7})\b")
_PEER = re.compile(rf"from peer ({_HOST})<")
_NOT_JOINED = re.compile(r"\[([\d, ]+)\] (?:finished|Timeout at) collective")
_OF_THE_DEFAULT_GROUP = re.compile(r"\(default_pg\) Rank (\d{1,7})\]")
_SIGNALS = {-9: Symptom.KILLED, -6: Symptom.ABORTED, **dict.fromkeys((-4, -7, -8, -11), Symptom.CRASHED)}
_SRUN_SAYS = {
    "Out Of Memory": Symptom.HOST_OOM,
    "Killed": Symptom.KILLED,
    "Aborted": Symptom.ABORTED,
    **dict.fromkeys(("Segmentation fault", "Bus error", "Illegal instruction"), Symptom.CRASHED),
}
_CLEAN_UP = ("Terminated", "Exited with exit code 143")
_MOST_OF_A_WORKER = 3
_MOST_TASKS = 4096
_LONGEST_IGNORED_TRACEBACK = 30
Speaker = tuple[int | None, str | None]
"""srun's task and the host, as far as a line's prefixes give them."""


class Attempt:
    def __init__(self) -> None:
        self.events: list[LogEvent] = []
        self.placed: set[Worker] = set()
        self.world_size: int | None = None
        self.last_step: int | None = None
        self.last_at: int | None = None
        self.ended_tasks: set[int | None] = set()
        """Those whose launcher has said that they ended. None stands for the lines without a task."""
        self.ended_ranks: set[int] = set()
        self.is_cancelled = False
        """The whole job, by Slurm."""
        self._tasks: dict[int, int | None] = {}
        """Of each event, by its place in `events`."""
        self._host_of_task: dict[int, str] = {}
        self._blocks: dict[Speaker, Worker] = defaultdict(Worker)
        """The entry of torchrun's summary that each is in."""
        self._unkillable: set[tuple[Speaker, int]] = set()
        self._counts: Counter[object] = Counter()
        self._has_launcher = self._is_being_stopped = False
        self._first_crash: Symptom | None = None
        self._ignored: dict[tuple[Speaker, int | None], list[int]] = defaultdict(list)
        """The lines at which Python has said that it ignores the exception that follows."""
        self._relayed: dict[tuple[Speaker, int | None], list[int]] = {}
        """When a rank fails at a distributed checkpoint, all raise its error. These are the ranks that failed."""
        self._of_others: set[int] = set()
        """The events that are not about the speaker, whose host they must not get."""
        self._ranks_of_local: dict[tuple[Speaker, int | None], set[int]] = defaultdict(set)
        self._maybe_local: dict[int, Speaker] = {}
        """The events whose rank may be a local one, by their place in `events`."""

    def read(self, line: Line, source: str) -> None:
        self._note_places(line)
        if not (self._read_slurms(line, source) or self._read_launchers(line, source)):
            self._read_workers(line, source)

    def _add(self, symptom: Symptom, worker: Worker, line: Line, source: str, **more: object) -> None:
        key = symptom, worker, line.task, more.get("other") if symptom is Symptom.WAITED else None
        self._counts[key] += 1
        self.last_at = line.at or self.last_at
        if self._counts[key] <= _MOST_OF_A_WORKER:
            self._tasks[len(self.events)] = line.task
            if line.may_be_local and worker.rank == line.rank:
                self._maybe_local[len(self.events)] = line.task, line.host
            self.events.append(LogEvent(symptom, worker, quoted(line.text), source, line.at, **more))  # type: ignore[arg-type]

    def _note_places(self, line: Line) -> None:
        stepd = _STEPD.match(line.text)
        if line.task is not None and (host := stepd[1] if stepd else line.host):
            self._host_of_task[line.task] = host
        if line.local_rank is not None and line.rank is not None:
            self._ranks_of_local[(line.task, line.host), line.local_rank].add(line.rank)
        if line.rank is not None and (line.host or line.pid):
            self.placed.add(Worker(line.rank, line.host, line.pid))
        self._has_launcher |= line.is_teed or (None not in (line.rank, line.task) and line.rank != line.task)
        if found := _WORLD_SIZE.search(line.text):
            self.world_size = max(self.world_size or 0, int(found[1]))
        # The first communicator is that of the whole job. In a smaller one, ranks are counted anew.
        if (found := _NCCL_RANK.search(line.text)) and int(found[2]) >= (self.world_size or 0):
            if int(found[2]) > (self.world_size or 0):
                self.placed = {each for each in self.placed if each.pid is None}
            self.world_size = int(found[2])
            if not self._counts[line.host, line.pid, self.world_size]:
                self._counts[line.host, line.pid, self.world_size] = 1
                self.placed.add(Worker(int(found[1]), line.host, line.pid))

    def _read_slurms(self, line: Line, source: str) -> bool:
        text = line.text
        if found := _NODE_FAILURE.search(text):
            self._add(Symptom.NODE_LOST, Worker(host=found[1]), line, source)
        elif found := _CANCELLED.search(text):
            if not self._is_being_stopped and "NODE FAILURE" not in text:
                self._add(Symptom.STOPPED, Worker(), line, source)
            elif "NODE FAILURE" in text:
                self._add(Symptom.NODE_LOST, Worker(), line, source)
            self._is_being_stopped, self.is_cancelled = True, self.is_cancelled or found[1] == "JOB"
        elif _OOM_KILL.search(text):
            stepd = _STEPD.search(text)
            self._add(Symptom.HOST_OOM, Worker(host=stepd[1] if stepd else None), line, source)
        elif found := _NOT_STARTED.search(text):
            self._add(Symptom.EXITED, Worker(), line, source)
        elif found := _OF_SRUN.search(text):
            self._read_tasks_end(found[1], found[2], found[3], line, source)
        return bool(found) or text.startswith(("srun: ", "slurmstepd"))

    def _read_tasks_end(self, host: str, written: str, how: str, line: Line, source: str) -> None:
        spans = [list(map(int, each.split("-"))) for each in written.split(",") if re.fullmatch(r"\d+(-\d+)?", each)]
        tasks = [task for span in spans for task in range(span[0], span[-1] + 1)[:_MOST_TASKS]]
        self._host_of_task |= dict.fromkeys(tasks, host)
        self.ended_tasks |= {*tasks, None}
        symptom = next((each for words, each in _SRUN_SAYS.items() if how.startswith(words)), Symptom.EXITED)
        # srun lists the tasks that crashed together on several lines.
        is_its_own = symptom is Symptom.HOST_OOM or symptom is self._first_crash
        if not self._is_being_stopped and symptom in (Symptom.CRASHED, Symptom.ABORTED):
            self._first_crash = symptom
        if is_its_own or not (self._is_being_stopped or how.startswith(_CLEAN_UP)):
            for task in tasks:
                self._add(symptom, Worker(host=host), replace(line, task=task), source)
        # With --kill-on-bad-exit, the others are now ended on purpose.
        self._is_being_stopped = True

    def _read_launchers(self, line: Line, source: str) -> bool:
        speaker, text = (line.task, line.host), line.text
        if found := _FIELD.match(text):
            self._read_summary(found, speaker, line, source)
        elif found := _UNKILLABLE.search(text):
            self._unkillable.add((speaker, int(found[1])))
            if not self._is_being_stopped:
                self._add(Symptom.UNKILLABLE, Worker(host=line.host, pid=int(found[1])), line, source)
        elif found := _FAILED.search(text):
            self._read_exit(int(found[1]), Worker(host=line.host, pid=int(found[2])), speaker, line, source)
        elif found := _OF_DEEPSPEED.search(text):
            self._read_exit(int(found[1] or 1), Worker(host=line.host), speaker, line, source)
        elif ended := exit_in(line):
            self._read_parents(*ended, line, source)
            return True
        self._has_launcher |= bool(found)
        return bool(found)

    def _read_parents(self, code: int, worker: Worker, line: Line, source: str) -> None:
        """The attempt may go on, since a job can catch the error of a child of its own."""
        if code != -15 and not self._is_being_stopped:
            # Where mpirun starts launchers, its ranks are not the job's.
            worker = replace(worker, rank=None) if self._has_launcher else worker
            self._add(_SIGNALS.get(code, Symptom.EXITED), worker, line, source)
        self._has_launcher |= line.task is not None

    def _read_summary(self, field: re.Match[str], speaker: Speaker, line: Line, source: str) -> None:
        name, value, block = field[1], field[2], self._blocks[speaker]
        if name == "host":
            self._blocks[speaker] = Worker(host=value)
            self._host_of_task |= {} if line.task is None else {line.task: value}
        elif name == "rank" and value.isdecimal():
            self._blocks[speaker] = replace(block, rank=int(value))
        elif name == "exitcode" and re.fullmatch(r"-?\d{1,4}", value):
            self.placed.add(worker := replace(block, pid=int(field[3]) if field[3] else None))
            self.ended_ranks |= {worker.rank} - {None}  # type: ignore[arg-type]
            self._read_exit(int(value), worker, speaker, line, source)

    def _read_exit(self, code: int, worker: Worker, speaker: Speaker, line: Line, source: str) -> None:
        """-15 is the launcher's own clean-up, and so is -9 for a process that ignored that."""
        is_alone = len({each.host for each in self.placed} - {None}) <= 1
        self.ended_tasks |= {line.task} if line.task is not None or is_alone else set()
        is_clean_up = (
            code == -15 or (speaker, worker.pid) in self._unkillable or (code == -9 and self._is_being_stopped)
        )
        if not is_clean_up:
            self._add(_SIGNALS.get(code, Symptom.EXITED), worker, line, source)

    def _read_workers(self, line: Line, source: str) -> None:
        symptom = symptom_of(text := line.text)
        if self._is_ignored(symptom, line, source) or symptom is None:
            return
        worker = Worker(line.rank, line.host, line.pid)
        if line.rank is None and text.startswith("  ") and not line.is_teed and (line.task, line.host) in self._blocks:
            # torchrun's summary repeats the worker's error.
            worker = self._blocks[line.task, line.host]
        if found := _OWN_PLACE.search(text):
            self.placed.add(worker := replace(worker, rank=int(found[1]), host=found[2]))
        if symptom is Symptom.NAN and (found := _OF_MEGATRONS_NAN.search(text)):
            worker = replace(worker, rank=int(found[1]), host=found[2] or worker.host)
        if worker.rank is None and (found := _OF_THE_DEFAULT_GROUP.search(text)):
            worker = replace(worker, rank=int(found[1]))
        who = (line.task, line.host), line.rank
        if found := _FAILED_AT_A_CHECKPOINT.search(text):
            self._relayed[who] = list(map(int, re.findall(r"\d{1,7}", found[1])))
        if who in self._relayed and symptom in (Symptom.PYTHON_ERROR, Symptom.STORAGE):
            count = len(self.events)
            for rank in self._relayed[who]:
                self._add(symptom, Worker(rank), line, source)
            self._of_others.update(range(count, len(self.events)))
        elif symptom is Symptom.MISMATCH and len(pair := fingerprints_in(text)) == 2:
            (own, operation), (other, its_operation) = pair
            # The message counts within the group, which is the whole job only if it agrees with the prefix.
            named = Worker(other if own == worker.rank else None)
            self._add(symptom, worker, line, source, operation=operation, other=named, other_operation=its_operation)
        elif symptom is Symptom.DESYNC and (found := _NOT_JOINED.search(text)):
            for rank in re.findall(r"\d{1,7}", found[1])[:64]:
                self._add(symptom, Worker(int(rank)), line, source)
        elif found := _LATE_AT_A_BARRIER.search(text):
            for rank in re.findall(r"\d{1,7}", found[1]):
                self._add(symptom, worker, line, source, other=Worker(int(rank)))
        else:
            peer = _PEER.search(text)
            self._add(symptom, worker, line, source, operation=work_in(text), other=peer and Worker(host=peer[1]))

    def _is_ignored(self, symptom: Symptom | None, line: Line, source: str) -> bool:
        """An error in a destructor, an exit handler or a call of `logging` ends nothing."""
        key, number = ((line.task, line.host), line.rank), int(source.rpartition(":")[2])
        if line.text.startswith(("Exception ignored ", "--- Logging error ---")):
            self._ignored[key] = [*self._ignored[key][-63:], number]
        elif symptom is Symptom.PYTHON_ERROR and self._ignored.get(key):
            return number - self._ignored[key].pop() <= _LONGEST_IGNORED_TRACEBACK
        return False

    def finish(self, own: Worker) -> None:
        """Fills in what only later lines told. `own` is whose file this is, if that is known."""
        hosts = {each.host for each in self.placed} - {None}
        host = own.host if hosts <= {own.host} or all(str(each).startswith(f"{own.host}.") for each in hosts) else None
        for at, event in enumerate(self.events):
            worker, task = event.worker, self._tasks[at]
            if event.symptom is Symptom.STOPPED or (event.symptom is Symptom.NODE_LOST and worker.host is None):
                continue
            if at in self._of_others:
                continue
            if at in self._maybe_local and (ranks := self._ranks_of_local.get((self._maybe_local[at], worker.rank))):
                worker = replace(worker, rank=min(ranks) if len(ranks) == 1 else None)
            rank = task if worker.rank is None and not self._has_launcher else worker.rank
            there = worker.host or (self._host_of_task.get(task) if task is not None else None) or host
            worker = replace(worker, rank=own.rank if rank is None else rank, host=there)
            self.events[at] = replace(event, worker=worker)
            if event.symptom is not Symptom.DESYNC and worker.rank is not None and worker.host:
                self.placed.add(worker)
        if not self._has_launcher:
            self.placed |= {Worker(task, host) for task, host in self._host_of_task.items()}

    def speakers(self) -> dict[int, Worker]:
        """Who each of srun's tasks is."""
        return {task: Worker(None if self._has_launcher else task, host) for task, host in self._host_of_task.items()}

    def outlive(self, count: int) -> None:
        """The job has made steps after the first `count` events."""
        self.events[:count] = (replace(each, is_outlived=True) for each in self.events[:count])
