"""Asks and tells the slurmctld of this host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ansible.module_utils.slurm_system import SlurmError, System, comes_true

_BUSY = {"ALLOCATED", "MIXED", "COMPLETING"}
_SECONDS_TO_START = 120


@dataclass(frozen=True)
class NodeState:
    flags: frozenset[str]
    reason: str

    @property
    def is_held_out(self) -> bool:
        """By somebody. Slurm takes a node back by itself that is down only for its silence."""
        is_put_down = "DOWN" in self.flags and not self.reason.startswith("Not responding")
        return is_put_down or bool(self.flags & {"DRAIN", "FAIL"})


class Slurmctld:
    def __init__(self, system: System) -> None:
        self._system = system

    def answers(self) -> bool:
        return bool(self._system.is_running("slurmctld") and self._system.attempt("scontrol", "show", "partition")[0])

    def restart(self) -> None:
        """Running jobs go on meanwhile."""
        system = self._system
        system.restart("slurmctld")
        comes_true(lambda: not system.is_running("slurmctld") or self.answers(), _SECONDS_TO_START)
        if not self.answers():
            raise SlurmError(f"slurmctld does not start. Its log ends: {system.log_of('slurmctld')}")

    def reconfigure(self) -> None:
        """This also sends the files to every slurmd."""
        self._system.run("scontrol", "reconfigure")
        if not comes_true(self.answers, _SECONDS_TO_START):
            raise SlurmError(f"slurmctld has stopped. Its log ends: {self._system.log_of('slurmctld')}")

    def nodes(self) -> dict[str, NodeState]:
        found = {}
        for entry in re.split(r"(?m)^NodeName=", self._system.run("scontrol", "--all", "show", "node"))[1:]:
            state, reason = (
                re.search(r"\sState=(\S+)", entry),
                re.search(r"(?m)^\s+Reason=(.*?)( \[\S+@\S+\])?$", entry),
            )
            flags = frozenset(re.findall(r"[A-Z_]+", state[1] if state else ""))
            found[entry.split()[0]] = NodeState(flags, reason[1] if reason else "")
        return found

    def drained_and_idle(self) -> set[str]:
        # The states first: a node that was drained by then can have got no job since. A suspended job leaves it idle.
        out = {name for name, each in self.nodes().items() if each.is_held_out and not each.flags & _BUSY}
        lists = ",".join(self._system.run("squeue", "--all", "--noheader", "--format=%N").split())
        return out - set(self._system.run("scontrol", "show", "hostnames", lists).split() if lists else ())

    def partitions_with_jobs(self) -> set[str]:
        return set(re.findall(r"[^\s,]+", self._system.run("squeue", "--all", "--noheader", "--format=%P")))

    def partition_states(self) -> dict[str, str]:
        shown = self._system.run("scontrol", "--all", "--oneliner", "show", "partition")
        return dict(re.findall(r"(?m)^PartitionName=(\S+) .*? State=(\w+)", shown))

    def drain(self, reasons: Mapping[str, str]) -> None:
        """A node that somebody holds out already keeps their reason."""
        before = self.nodes()
        due = {name: reason for name, reason in reasons.items() if not before[name].is_held_out}
        for reason in set(due.values()):
            names = ",".join(name for name, each in due.items() if each == reason)
            self._system.run("scontrol", "update", f"NodeName={names}", "State=DRAIN", f"Reason={reason}")
        after = self.nodes()
        if undrained := [name for name in reasons if not after[name].is_held_out]:
            raise SlurmError(f"{undrained[0]} was drained, and still takes jobs")
