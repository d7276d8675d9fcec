"""Looks at one job's ranks on this host, and prints what it finds as lines of JSON. It is started as root.

It sends no signal to the job and never attaches to it. A path that comes from the job is used with its owner's rights.
"""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

MARK, END = "rackctl-job", "rackctl-job-end"
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_DUMP_VARIABLES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_PIPE_VARIABLE = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"
_LAUNCHER = re.compile(r"(?:.*/)?(?:torchrun|ft_launcher|deepspeed|accelerate)|torch\.distributed\.(?:run|launch)")
_RAS_PORT = 28028
_CAP_SYS_PTRACE = 19
_SAMPLES, _BETWEEN_SAMPLES, _POLL = 6, 0.07, 0.25
_LARGEST_STACKS, _LARGEST_REPORT, _LARGEST_DUMP = 2**20, 2**23, 2**27
Item = TypeVar("Item")
Result = TypeVar("Result")


class Process(NamedTuple):
    pid: int
    status: dict[str, str]
    program: str
    started: int
    """In ticks since the boot."""
    environment: dict[str, str]
    is_launcher: bool

    @property
    def parent(self) -> int:
        return int(self.status["PPid"])

    @property
    def is_python(self) -> bool:
        return self.program.startswith("python")


def say(**values: object) -> None:
    print(f"\n{MARK} {json.dumps(values)}", flush=True)


def within(seconds: float, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | None]:
    """Side by side. None for what fails or is late: a read can wait for ever for a hung process or file system."""
    results: list[Result | None] = [None] * len(items)

    def one(at: int) -> None:
        with suppress(OSError):
            results[at] = work(items[at])

    threads = [threading.Thread(target=one, args=(at,), daemon=True) for at in range(len(items))]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return list(results)


def of_process(pid: int, name: str) -> str:
    return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())


def status_of(pid: int) -> dict[str, str]:
    """Unlike the environment, it can be read whatever the process is stuck in. Empty for one that has gone."""
    try:
        return dict(re.findall(r"(?m)^(\w+):\t(.*)", of_process(pid, "status")))
    except OSError:
        return {}


def may_trace() -> bool:
    return bool(int(status_of(os.getpid())["CapEff"], 16) >> _CAP_SYS_PTRACE & 1)


def ids_in(status: dict[str, str]) -> tuple[int, int, list[int]]:
    return int(status["Uid"].split()[0]), int(status["Gid"].split()[0]), list(map(int, status["Groups"].split()))


def become(status: dict[str, str]) -> None:
    """The owner of that process, for good."""
    uid, gid, groups = ids_in(status)
    if uid != os.getuid():
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)


def read_process(pid: int, status: dict[str, str]) -> Process:
    started = int(of_process(pid, "stat").rpartition(")")[2].split()[19])
    pairs = (each.partition("=") for each in of_process(pid, "environ").split("\0"))
    is_launcher = any(map(_LAUNCHER.fullmatch, of_process(pid, "cmdline").split("\0")[:4]))
    program = Path(f"/proc/{pid}/exe").readlink().name
    return Process(pid, status, program, started, {name: value for name, _, value in pairs}, is_launcher)


def processes_of(job: dict[str, Any], seconds: float) -> tuple[list[Process], list[int]]:
    """Also the owner's processes that are stuck so that it is not known whose they are."""
    statuses = ((int(each.name), status_of(int(each.name))) for each in Path("/proc").glob("[0-9]*"))
    # Anybody can put a job's id in their environment.
    owned = [(pid, status) for pid, status in statuses if status.get("Uid", "").split()[:1] == [str(job["uid"])]]
    # In a container, root may lack the right to read another's process. The owner has it.
    if owned and not may_trace():
        become(max(owned)[1])
    read = within(seconds, lambda each: read_process(*each), owned)
    unread = (pid for (pid, status), found in zip(owned, read, strict=True) if not found and "VmSize" in status)
    stuck = [pid for pid in unread if status_of(pid).get("State", "").startswith("D")]
    wanted = {"SLURM_JOB_ID": job["id"], "SLURMD_NODENAME": job["node"]}.items()
    own = [each for each in read if each and wanted <= each.environment.items()]
    # An earlier attempt can leave a process that cannot be killed. The first attempt has no count.
    attempts = [each.environment.get("SLURM_RESTART_COUNT") for each in own]
    present = str(job["attempt"]) if str(job["attempt"]) in attempts else None
    return [each for each, attempt in zip(own, attempts, strict=True) if attempt == present], stuck


def ranks_among(processes: Sequence[Process]) -> dict[int, Process]:
    """The topmost Python process with each rank. Above it are shells and launchers, and below it data loaders."""
    by_pid = {each.pid: each for each in processes}

    def above(process: Process) -> Iterator[Process]:
        while process.parent in by_pid and by_pid[process.parent].started <= process.started:
            process = by_pid[process.parent]
            yield process

    for variable in _RANK_VARIABLES:
        places = {
            each.pid: (int(each.environment[variable]), each.environment.get("LOCAL_RANK"))
            for each in processes
            if each.is_python
            and not each.is_launcher
            and re.fullmatch(r"[0-9]{1,7}", each.environment.get(variable, ""))
            # The batch script has a SLURM_PROCID too.
            if variable != "SLURM_PROCID" or "SLURM_STEP_ID" in each.environment
        }
        launchers = {one.pid for pid in places for one in above(by_pid[pid]) if places.get(one.pid) != places[pid]}
        ranks: dict[int, Process] = {}
        # A parent is older than its children. A child that has lost its parent comes last.
        for each in sorted(processes, key=lambda each: (each.parent not in by_pid, each.started, each.pid)):
            if each.pid in places and each.pid not in launchers:
                outer = (one for one in above(each) if one.pid not in launchers)
                if not any(places.get(one.pid) == places[each.pid] for one in outer):
                    ranks.setdefault(places[each.pid][0], each)
        if ranks:
            return ranks
    return {}


def as_its_owner(process: Process) -> list[str]:
    """py-spy opens paths that the process names. Of root's rights it keeps the one to read another's memory."""
    uid, gid, groups = ids_in(process.status)
    if uid == os.getuid():
        return []
    return [
        *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--no-new-privs"),
        f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups",
        *("--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"),
    ]


def sample_stacks(py_spy: str, process: Process, seconds: float) -> tuple[list[str], str]:
    """Returns what py-spy printed each time, and its last complaint.

    With --nonblocking it only reads memory, so it can neither stop nor continue the process, even when it is killed.
    That can fail on a busy process, which the other samples make up for.
    """
    command = [*as_its_owner(process), py_spy, "dump", "--nonblocking", "--json", "--pid", str(process.pid)]
    samples, complaint, deadline = list[str](), "", time.monotonic() + seconds
    for _ in range(_SAMPLES):
        if (left := deadline - time.monotonic()) <= 0:
            break
        try:
            done = subprocess.run(command, capture_output=True, timeout=left, cwd="/", check=False)
        except subprocess.TimeoutExpired:
            return samples, f"py-spy had not finished after {seconds:g} s"
        if done.returncode or len(done.stdout) > _LARGEST_STACKS:
            complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0] or "py-spy gave no stack"
        elif (text := re.sub(r"\n *", "", done.stdout.decode(errors="replace"))) not in samples[-1:]:
            samples.append(text)
        time.sleep(_BETWEEN_SAMPLES)
    return samples, complaint


def state_of(pid: int) -> dict[str, Any] | None:
    status = status_of(pid)
    # Somebody else's profiler stops a process for a moment.
    for _ in range(4):
        if status.get("State", "").startswith("t"):
            time.sleep(_POLL)
            status = status_of(pid)
    if not status:
        return None
    switches = sum(int(status.get(f"{kind}_ctxt_switches", 0)) for kind in ("voluntary", "nonvoluntary"))
    channel = ""
    with suppress(OSError):
        channel = of_process(pid, "wchan")
    return {"pid": pid, "state": status["State"][0], "switches": switches, "channel": channel}


def look(ranks: dict[int, Process], stuck: list[int], seconds: float) -> None:
    py_spy = shutil.which("py-spy", path=f"{os.environ.get('PATH', os.defpath)}:/usr/local/bin")
    processes = list(ranks.values())
    states = within(seconds / 8, state_of, [each.pid for each in processes])
    sampled = within(seconds / 2, lambda each: sample_stacks(py_spy, each, seconds / 3) if py_spy else None, processes)
    for (rank, process), state, stacks in zip(ranks.items(), states, sampled, strict=True):
        samples, complaint = stacks or ([], "py-spy did not start or did not end" if py_spy else "")
        size = process.environment.get("WORLD_SIZE", "")
        world_size = int(size) if re.fullmatch(r"[0-9]{1,6}", size) else 0
        if state:
            say(
                rank=rank, program=process.program, world_size=world_size, samples=samples, complaint=complaint, **state
            )
    has_recorder = any(dump_paths(rank, each) for rank, each in ranks.items())
    say(has_py_spy=bool(py_spy), has_ras=bool(ras_address(processes)), has_recorder=has_recorder, stuck=stuck)


def ras_address(ranks: Sequence[Process]) -> tuple[str, int] | None:
    """Always on this host, and only if the job's own running ranks listen there: two jobs can share a node."""
    ports = (re.search(r":([0-9]{1,5})$", each.environment.get("NCCL_RAS_ADDR", "")) for each in ranks)
    port = next((int(each[1]) for each in ports if each), _RAS_PORT)
    own = set()
    for process in (each for each in ranks if each.status["State"][0] not in "Tt"):
        for descriptor in Path(f"/proc/{process.pid}/fd").glob("*"):
            with suppress(OSError):
                own.add(str(descriptor.readlink()))
    listening = {}
    for table, host in (("tcp", "127.0.0.1"), ("tcp6", "::1")):
        with suppress(OSError):
            for row in map(str.split, of_process(os.getpid(), f"net/{table}").splitlines()[1:]):
                if row[1].endswith(f":{port:04X}") and row[3] == "0A":
                    listening[f"socket:[{row[9]}]"] = host
    return (next(iter(listening.values())), port) if listening and listening.keys() <= own else None


def ask_ras(address: tuple[str, int]) -> str:
    """NCCL before 2.28.7 has only the text."""
    with socket.create_connection(address) as connection, connection.makefile("rb") as answer:
        connection.sendall(b"SET FORMAT json\n")
        if answer.readline(200).startswith(b"OK"):
            connection.sendall(b"VERBOSE STATUS\n")
            return answer.read(_LARGEST_REPORT).decode(errors="replace")
    with socket.create_connection(address) as connection, connection.makefile("rb") as answer:
        connection.sendall(b"VERBOSE STATUS\n")
        return answer.read(_LARGEST_REPORT).decode(errors="replace")


def as_it_sees(process: Process, path: str) -> Path:
    """It may run in a container."""
    return Path(f"/proc/{process.pid}/{'root' if path.startswith('/') else 'cwd'}/{path}")


def dump_paths(rank: int, process: Process) -> list[Path]:
    environment = process.environment
    prefixes = [environment[name] for name in _DUMP_VARIABLES if environment.get(name)]
    if not prefixes and environment.get(_PIPE_VARIABLE):
        cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', '')}/.cache"
        prefixes = [f"{cache}/torch/comm_lib_trace_rank_", "/tmp/nccl_trace_rank_"]
    return [as_it_sees(process, f"{each}{rank}") for each in prefixes]


def newest(paths: Sequence[Path]) -> tuple[float, int, Path] | None:
    found = []
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := path.stat()).st_mode) and status.st_size:
                found.append((status.st_mtime, status.st_size, path))
    return max(found, default=None)


def ask_for_a_dump(rank: int, process: Process) -> bool:
    """Without a reader, the pipe does not open. A stopped rank would find the request when it goes on."""
    prefix = process.environment.get(_PIPE_VARIABLE)
    with suppress(OSError):
        pipe = as_it_sees(process, f"{prefix}{rank}.pipe")
        if prefix and process.status["State"][0] not in "Tt" and pipe.is_fifo():
            with os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY), "wb", buffering=0) as file:
                return stat.S_ISFIFO(os.fstat(file.fileno()).st_mode) and bool(file.write(b"1\n"))
    return False


def dump_of(rank: int, process: Process, seconds: float) -> bytes:
    """Empty if it has none. A new one is whole once it has stopped growing."""
    paths, deadline = dump_paths(rank, process), time.monotonic() + seconds
    found = old = newest(paths)
    if ask_for_a_dump(rank, process):
        before = old
        while found in (old, None) or found != before:
            if time.monotonic() > deadline:
                return b""
            time.sleep(_POLL)
            before, found = found, newest(paths)
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - process.started / os.sysconf("SC_CLK_TCK")
    if not found or (found == old and found[0] < time.time() - age - 1):
        return b""
    with os.fdopen(os.open(found[2], os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
        return file.read(_LARGEST_DUMP) or b""


def send_dumps(ranks: dict[int, Process], seconds: float) -> None:
    if ranks:
        become(ranks[min(ranks)].status)
    dumps = within(seconds * 0.6, lambda rank: dump_of(rank, ranks[rank], seconds / 2), list(ranks))
    for rank, dump in zip(ranks, dumps, strict=True):
        if dump is not None:
            say(rank=rank, dump=base64.b64encode(dump).decode())


def main() -> None:
    action, job, seconds = sys.argv[1], json.loads(sys.argv[2]), float(sys.argv[3])
    processes, stuck = processes_of(job, seconds / 5)
    ranks = ranks_among(processes)
    if action == "look":
        look(ranks, stuck, seconds)
    elif action == "dumps":
        send_dumps(ranks, seconds)
    elif address := ras_address(list(ranks.values())):
        say(report=within(seconds * 0.6, ask_ras, [address])[0] or "")
    print(END, flush=True)
    # A thread may still be waiting.
    os._exit(0)


if __name__ == "__main__":
    main()
