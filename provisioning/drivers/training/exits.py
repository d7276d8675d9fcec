"""How a process ended, in the words of Lightning, mpirun, torch.multiprocessing and Python's subprocess."""

import re

from provisioning.drivers.training.prefixes import Line
from provisioning.model.training import Worker

_OF_LIGHTNING = re.compile(r"\[rank: (\d{1,7})\] Child process with PID \d+ terminated with code (-?\d{1,4})")
_OF_MPIRUN = re.compile(
    r"noticed that process rank (\d{1,7}) with PID \d+ on node ([\w.-]{1,63}) exited on signal (\d{1,2})"
)
_OF_A_PARENT = re.compile(
    r"(?:ProcessExitedException|^Exception): process \d+ terminated with (?:signal (SIG[A-Z]+)|exit code)"
    r"|^subprocess\.CalledProcessError: .*(?:died with <Signals\.(SIG[A-Z]+)|returned non-zero exit status)"
)
# Linux's numbers, whatever rackctl runs on.
_NUMBERS = {"SIGILL": 4, "SIGABRT": 6, "SIGBUS": 7, "SIGFPE": 8, "SIGKILL": 9, "SIGSEGV": 11, "SIGTERM": 15}


def exit_in(line: Line) -> tuple[int, Worker] | None:
    """The exit code, which is negative for a signal, and whose it is."""
    if found := _OF_LIGHTNING.search(line.text):
        return int(found[2]), Worker(int(found[1]), line.host)
    if found := _OF_MPIRUN.search(line.text):
        return -int(found[3]), Worker(int(found[1]), found[2])
    if line.rank is None and (found := _OF_A_PARENT.search(line.text)):
        # A spawned process's number counts within its node, so it is no rank.
        return -_NUMBERS.get(found[1] or found[2], -1), Worker(host=line.host)
    return None
