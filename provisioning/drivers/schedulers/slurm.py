"""Slurm, through its commands. One reading serves all nodes, since its manual warns against polling."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioning.drivers.schedulers.base import SchedulerError, as_one_word, output_of
from provisioning.drivers.schedulers.slurm_host import ControllerHost
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError
from provisioning.model.names import expand
from provisioning.model.scheduling import Scheduled, SchedulerState

OURS = "rackctl:"
# %T would show one flag and hide the others. A width of 0 cuts nothing, and a reason can hold any sign or line break.
_END = "/end-of-node"
NODE_FORMAT = f"--Format=NodeList:0/,StateComplete:0/,Reason:0{_END}"
# An array's id and a list of nodes have commas, and a time can be N/A.
JOB_FORMAT = "--format=%i@%N@%e"

_NODE = re.compile(
    rf"^([^\s/]+)/((?:idle|allocated|mixed|down|error|future|unknown)(?:\+[^\s/]+)?)/(.*?){_END}$",
    re.MULTILINE | re.DOTALL,
)
_JOB = re.compile(r"^(\d[^\s@]*)@([^\s@]+)@(.*)$", re.MULTILINE)
_HELD_OUT = {"drain", "fail"}
_TAKES_NO_JOBS = {*_HELD_OUT, "down", "error", "future", "unknown", "invalid_reg"}
_RUNS_JOBS = {"allocated", "mixed", "completing"}
_ABSENT = {"not_responding", "unknown", "future", "invalid_reg"}
_REBOOTING = {"reboot_requested", "reboot_issued"}
_SAVING_POWER = {"powered_down", "powering_down", "powering_up"}
_ONLY_A_REBOOT = ("reboot requested", "reboot issued")
_ITS_OWN_REASONS = ("Not responding", "Node unexpectedly rebooted", "ResumeTimeout reached", *_ONLY_A_REBOOT)
_MOST_JOBS_NAMED = 3
_LONGEST_REASON = 200
# With more than 10 logins under way, sshd begins to drop them.
_COMMANDS_AT_ONCE = 8


@dataclass(frozen=True)
class SlurmNode:
    state: str
    """With every flag, as down+drain+reboot_issued."""
    reason: str

    @property
    def flags(self) -> set[str]:
        return set(self.state.split("+"))

    @property
    def is_rebooting(self) -> bool:
        return bool(self.flags & _REBOOTING)

    @property
    def is_out(self) -> bool:
        """A node in service is down while Slurm reboots it, and gets jobs as soon as it is back."""
        is_only_rebooting = "reboot_issued" in self.flags and self.reason.startswith((OURS, *_ONLY_A_REBOOT))
        return bool(self.flags & (_HELD_OUT if is_only_rebooting else _TAKES_NO_JOBS))

    @property
    def is_unavailable(self) -> bool:
        return bool(self.flags & {*_TAKES_NO_JOBS, "not_responding"})

    def state_of(self, jobs: list[str]) -> SchedulerState:
        flags = self.flags
        # Other users' jobs can be private, and a suspended one leaves its node idle, so either sign counts.
        busy = ", ".join(jobs[:_MOST_JOBS_NAMED]) or (
            f"its jobs, as it is {self.state}" if flags & _RUNS_JOBS else None
        )
        # Our words outlive our drain, as after somebody's `scontrol reboot nextstate=down`.
        is_ours = "drain" in flags and self.reason.startswith(OURS)
        is_only_silent = not flags & _HELD_OUT and ("unknown" in flags or self.reason.startswith(_ITS_OWN_REASONS))
        return SchedulerState(
            takes_jobs=not self.is_out,
            busy_with=busy,
            others_reason=self.reason if self.is_out and not is_ours else None,
            is_absent=bool(flags & _ABSENT),
            # The end of a reboot can lift a drain too, and sinfo does not show whether it will.
            is_out_by_itself=self.is_out and (is_only_silent or self.is_rebooting),
            is_rebooting=self.is_rebooting,
            is_powered_down=bool(flags & _SAVING_POWER),
            has_unkillable_job="drain" in flags and self.reason.startswith("Kill task failed"),
            our_reason=self.reason if is_ours else None,
        )


def parse_nodes(text: str) -> dict[str, SlurmNode]:
    """Other lines, such as a login's greeting, are passed over."""
    found = _NODE.findall(text)
    if len(found) != text.count(f"{_END}\n"):
        raise SchedulerError("the states that `sinfo` prints cannot be read; it must know --Format=StateComplete")
    return {name: SlurmNode(state, _on_one_line(reason) or "none") for name, state, reason in found}


def _on_one_line(reason: str) -> str:
    return " ".join("".join(sign if sign.isprintable() else " " for sign in reason).split())[:_LONGEST_REASON]


def parse_jobs(text: str) -> dict[str, list[str]]:
    """Each node's jobs, in words. One that is pending has no nodes."""
    jobs = defaultdict(list)
    for job, hosts, end in _JOB.findall(text):
        try:
            names = expand(hosts)
        except RackctlError:
            raise SchedulerError(f"the nodes of job {job} cannot be read: {hosts[:100]}") from None
        for name in names:
            jobs[name].append(f"job {job}" + (f" (ends by {end.replace('T', ' ')})" if end[:1].isdigit() else ""))
    return dict(jobs)


class Slurm:
    def __init__(
        self,
        via: Sequence[str],
        folder: Path,
        timeout: float,
        keeps_for: float,
        clock: Clock,
        host: ControllerHost | None = None,
    ) -> None:
        """With a `host`, the controller may not exist yet, and then has no nodes."""
        self._host, self._running = host, threading.Semaphore(_COMMANDS_AT_ONCE)
        self._via, self._folder, self._timeout, self._keeps_for = via, folder, timeout, keeps_for
        self._reading: tuple[dict[str, SlurmNode], dict[str, list[str]]] = {}, {}
        self._clock, self._asked_at = clock, float("-inf")
        self._asking = threading.Lock()

    def _run(self, *command: str) -> str:
        """No word has a space or a shell's sign in it, so `via` may be ssh as well as sudo."""
        # A user's own defaults for these commands would hide jobs and nodes.
        hiding = ("SQUEUE_", "SINFO_", "SLURM_TIME_FORMAT")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(hiding)}
        with self._running:
            return output_of([*self._via, *command], self._folder, self._timeout, environment)

    def _states(self, *only: str) -> dict[str, SlurmNode]:
        return parse_nodes(self._run("sinfo", "--all", "--noheader", "--Node", *only, NODE_FORMAT))

    def _read(self, *, fresh: bool) -> tuple[dict[str, SlurmNode], dict[str, list[str]]]:
        wanted_since = self._clock.monotonic() - (0 if fresh else self._keeps_for)
        with self._asking:
            if self._asked_at < wanted_since:
                asked_at = self._clock.monotonic()
                self._reading, self._asked_at = self._ask(), asked_at
            return self._reading

    def _ask(self) -> tuple[dict[str, SlurmNode], dict[str, list[str]]]:
        if self._host and self._host.is_being_installed():
            return {}, {}
        try:
            # The states first: a node that was drained by then can have got no job since.
            nodes = self._states()
        except SchedulerError:
            if self._host and self._host.has_no_controller():
                return {}, {}
            raise
        return nodes, parse_jobs(self._run("squeue", "--all", "--noheader", JOB_FORMAT))

    def address_of(self, name: str) -> str | None:
        shown = self._run("sinfo", "--all", "--noheader", "--Node", f"--nodes={name}", f"--Format=NodeAddr:0{_END}")
        return next(iter(re.findall(rf"(?m)^(\S+){_END}$", shown)), None)

    def state_of(self, name: str, *, fresh: bool) -> SchedulerState | None:
        nodes, jobs = self._read(fresh=fresh)
        return nodes[name].state_of(jobs.get(name, [])) if name in nodes else None

    def down(self, *, fresh: bool) -> set[str]:
        nodes, _ = self._read(fresh=fresh)
        return {name for name, each in nodes.items() if each.is_unavailable}

    def summary_of(self, name: str) -> tuple[Scheduled, str | None]:
        state = self.state_of(name, fresh=False)
        return (state.summary, state.our_reason or state.others_reason) if state else (Scheduled.MISSING, None)

    def drain(self, name: str, reason: str) -> None:
        reason = (as_one_word if self._via else _on_one_line)(reason)[:_LONGEST_REASON]
        self._run("scontrol", "update", f"NodeName={name}", "State=DRAIN", f"Reason={OURS}{reason}")

    def resume(self, name: str) -> None:
        """RESUME also brings back a node that went down while it was drained, but it would cancel a reboot."""
        is_rebooting = any(each.is_rebooting for each in self._states(f"--nodes={name}").values())
        self._run("scontrol", "update", f"NodeName={name}", f"State={'UNDRAIN' if is_rebooting else 'RESUME'}")
