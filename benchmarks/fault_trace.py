"""Replays a real cluster's faults on lab nodes, in simulated time, against one `watch --act` that keeps running.

A pass every five minutes over every node would be 20 million checks. So a pass is left out where nothing has happened
and `watch` waits for nothing of its own. Each pass checks the nodes that it is about and a few others; some check all.
"""

import argparse
import heapq
import json
import math
import multiprocessing
import random
import resource
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from provisioning.model.errors import Cancelled
from provisioning.model.node import Node
from provisioning.model.watch import Party
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.watch.loop import Hooks, Watched, Watcher
from tests.skipping_clock import CommandClock

DAY, INTERVAL = 86400, 300
MOST_POINTS_LOST = 0.5
HOURS_TO_RESET_THE_BREAKER = 8
OTHERS_IN_A_PASS = 2
# The trace names no symptom for over half of its faults. They are given a dead GPU.
SYMPTOMS = {
    "Link Down": "link.fabric_down",
    "NIC Link Speed low": "link.fabric_down",
    "NIC PCI link Width low": "link.fabric_down",
    "NIC Lost": "nic.missing",
    "Power Supply Failure detected": "psu.failed",
    "Low": "psu.failed",
    "GPU PCI link width low": "pcie.degraded",
    "GPU xid Error": "gpu.xid",
    "GPU Lost": "gpu.missing",
    "GPU device unknow error": "gpu.missing",
    "nvidia-smi Timeout": "gpu.hung",
    "GPU Temperature High": "thermal.overheating",
    "Speed Critical (Sensor)": "thermal.overheating",
    "Server down": "link.down",
    "FS: Multiple Disk FS Error": "zpool.degraded",
}


def watch(folder: Path, port: int, started_at: float, replay: Connection) -> None:
    """In a process of its own, so that its memory is not the lab's."""
    clock = CommandClock(port, started_at, [])

    def choose(context: Context) -> list[Node]:
        replay.send(clock.monotonic())
        names = replay.recv()
        return [node for node in context.site.nodes if node.name in names]

    def on_pass(watched: Watched) -> None:
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        replay.send((watched.decisions, watched.breaker, watched.problems, resident / 2**20))
        if (next_pass := replay.recv()) is None:
            raise Cancelled
        # After a long pass, the watcher waits a tenth of its interval.
        if next_pass > clock.monotonic() + INTERVAL:
            clock.sleep(next_pass - INTERVAL / 10 - clock.monotonic(), context.cancel)

    with Context(load_site(folder), clock) as context, suppress(Cancelled):
        Watcher(context, Hooks(lambda: load_site(folder), choose, lambda _: None, on_pass), acts=True).run_for_ever()


@dataclass
class Score:
    outcomes: Counter[str] = field(default_factory=Counter)
    wrongly_drained: set[str] = field(default_factory=set)
    drained_while_off: set[str] = field(default_factory=set)
    faulty_seconds: float = 0
    extra_seconds: float = 0
    """Out of service with no fault."""
    passes: int = 0
    checks: int = 0
    trips: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    sizes: list[tuple[float, float, float, float]] = field(default_factory=list)
    """The day, the watcher's memory, the journal's size, and the tickets' share of that, in MiB."""


class Replay:
    def __init__(self, lab: Any, trace: list[dict[str, Any]], days: float, full_passes: int) -> None:
        self._lab, self._names, self._chance = lab, list(lab.floor.servers), random.Random(1)
        self.end, self.score = days * DAY, Score()
        self._events: list[tuple[float, int, str, str, str]] = []
        self._read(trace)
        for number in range(full_passes):
            self._add(self.end * number / max(full_passes - 1, 1), "check all")
        self._now, self._faults, self._repaired_at = 0.0, Counter[str](), dict[str, float]()
        self._passes_since_fault: dict[str, int] = {}
        self._followed, self._out, self._tripped_at = set[str](), set[str](), None

    def _add(self, at: float, what: str, name: str = "", fault: str = "") -> None:
        heapq.heappush(self._events, (at, self._chance.getrandbits(32) * (what != "start"), what, name, fault))

    def _read(self, trace: list[dict[str, Any]]) -> None:
        ids = list(dict.fromkeys(each["node_id"] for each in trace))
        names = dict(zip(ids, self._chance.sample(self._names, len(ids)), strict=True))
        open_faults, since = Counter[str](), dict[str, float]()
        for each in sorted(trace, key=lambda one: one["event_time"]):
            at, name = min(each["event_time"] * DAY, self.end), names[each["node_id"]]
            if each["event_type"] == "fault_start" and at < self.end:
                self._add(at, "start", name, SYMPTOMS.get(each["fault_type"]["Desc"], "gpu.failed"))
                open_faults[name] += 1
                since.setdefault(name, at)
            elif each["event_type"] == "fault_end" and open_faults[name]:
                self._add(at, "end", name)
                open_faults[name] -= 1
                self.score.faulty_seconds += 0 if open_faults[name] else at - since.pop(name)

    def before_pass(self, now: float) -> set[str]:
        lab, chosen = self._lab, {*self._followed, *self._chance.sample(self._names, OTHERS_IN_A_PASS)}
        self._now = now
        while self._events and self._events[0][0] <= now:
            at, _, what, name, fault = heapq.heappop(self._events)
            chosen |= set(self._names) if what == "check all" else {name} - {""}
            if what == "start":
                self._break(name, fault, at)
            elif what == "end":
                self._faults[name] -= 1
                self._repair(name, at)
            elif what == "job ends":
                lab.server(name).faults.pop("node.runs_job", None)
                lab.floor.scheduler.end_job(name)
            elif what == "reset":
                lab.run("watch", "--reset-breaker", "--yes")
        self.score.passes += 1
        self.score.checks += len(chosen)
        return chosen

    def _break(self, name: str, fault: str, at: float) -> None:
        """Half of the nodes have a job, which lasts up to an hour more."""
        self._count_time_out(name, at)
        self._faults[name] += 1
        self._lab.inject(name, fault)
        if name in self._passes_since_fault or name in self._out:
            self.score.outcomes["on a node that was out already"] += 1
            return
        self._passes_since_fault[name] = 0
        if self._chance.random() < 0.5:
            self._lab.inject(name, "node.runs_job")
            self._add(at + self._chance.uniform(60, 3600), "job ends", name)

    def _repair(self, name: str, at: float) -> None:
        if not self._faults[name]:
            self._lab.repair(name)
            self._repaired_at[name] = at
            if self._passes_since_fault.pop(name, None) is not None:
                self.score.outcomes["repaired before a second pass"] += 1

    def _count_time_out(self, name: str, until: float) -> None:
        since = self._repaired_at.pop(name, None)
        if since is not None and (name in self._out or not self._lab.server(name).system_is_up):
            self.score.extra_seconds += max(min(until, self.end) - since, 0)

    def after_pass(self, decisions: Any, breaker: Any, problems: list[str], memory: float) -> float | None:
        """Returns the time of the next pass that is not left out."""
        score, out = self.score, set(self._lab.floor.scheduler.drained())
        score.problems.update(problems)
        for name in (each for each in out - self._out if not self._faults[each]):
            # A fault can begin and end between two passes, and its technician leaves the server off.
            is_running = self._lab.server(name).system_is_up
            (score.wrongly_drained if is_running else score.drained_while_off).add(name)
        for name in [each for each in self._repaired_at if each not in out and self._lab.server(each).system_is_up]:
            self._count_time_out(name, self._now)
        self._out = out
        self._judge_new_faults(breaker.held)
        if breaker.tripped_at and breaker.tripped_at != self._tripped_at:
            score.trips, self._tripped_at = score.trips + 1, breaker.tripped_at
            self._add(self._now + HOURS_TO_RESET_THE_BREAKER * 3600, "reset")
        if not score.sizes or self._now // (self.end / 6) > score.sizes[-1][0] * DAY // (self.end / 6):
            score.sizes.append((self._now / DAY, memory, *journal_size(self._lab.folder)))
            print(f"day {self._now / DAY:.0f}: {score.passes} passes", file=sys.stderr, flush=True)
        return self._next_pass(decisions)

    def _judge_new_faults(self, held: tuple[str, ...]) -> None:
        for name in list(self._passes_since_fault):
            self._passes_since_fault[name] += 1
            outcome = "drained within two passes" if name in self._out else "held by the breaker" * (name in held)
            if outcome or self._passes_since_fault[name] >= 2:
                self.score.outcomes[outcome or "MISSED"] += 1
                del self._passes_since_fault[name]

    def _next_pass(self, decisions: Any) -> float | None:
        ours = {name: each for name, each in decisions.items() if each.waits_for is Party.RACKCTL}
        with_operators = {name for name, each in decisions.items() if each.waits_for is Party.OPERATORS}
        self._followed = {*ours, *with_operators, *self._passes_since_fault, *self._repaired_at}
        times = [self._events[0][0]] if self._events else []
        times += [self._now] if self._passes_since_fault else []
        times += [each.due - self._lab.started_at if each.due else self._now for each in ours.values()]
        times += [self._now + 6 * 3600] if self._repaired_at and self._now < self.end + 2 * DAY else []
        return math.ceil(min(times) / INTERVAL) * INTERVAL if times and self._now < self.end + 3 * DAY else None


def journal_size(folder: Path) -> tuple[float, float]:
    """The pages in use, and the text of the tickets."""
    with closing(sqlite3.connect(folder / ".rackctl/journal.sqlite")) as journal:
        pages, free, size = (
            journal.execute(f"PRAGMA {each}").fetchone()[0] for each in ("page_count", "freelist_count", "page_size")
        )
        tickets = journal.execute("SELECT total(length(ticket)) FROM outbox").fetchone()[0]
    return (pages - free) * size / 2**20, tickets / 2**20


def report(replay: Replay, lab: Any) -> bool:
    score, total = replay.score, replay.end * len(lab.floor.servers)
    best = 100 * (1 - score.faulty_seconds / total)
    reached, violations = best - 100 * score.extra_seconds / total, lab.report()["violations"]
    left_out = lab.floor.scheduler.drained()
    print(f"{score.outcomes.total()} faults: {dict(score.outcomes)}. The breaker tripped {score.trips} times.")
    print(f"Healthy nodes drained: {sorted(score.wrongly_drained)}. Not back at the end: {left_out}.")
    print(f"Drained while off after a repair: {sorted(score.drained_while_off)}.")
    print(f"Jobs cut, and other violations: {violations}. Problems: {dict(score.problems)}")
    print(f"Availability {reached:.3f}%, and the trace allows {best:.3f}% (target: within {MOST_POINTS_LOST}).")
    print(f"{score.passes} passes, with {score.checks} checks of a node.")
    for day, memory, journal, tickets in score.sizes:
        print(f"Day {day:3.0f}: {memory:.0f} MiB of memory; journal {journal:.2f} MiB, {tickets:.2f} of it tickets")
    is_right = not (score.outcomes["MISSED"] or score.wrongly_drained or left_out or violations)
    return is_right and best - reached <= MOST_POINTS_LOST


def main() -> int:
    # Here, so that the watcher's process does not load the lab.
    from tests.harness import REFERENCE, LabInThread

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=400)
    parser.add_argument("--days", type=float, default=174)
    parser.add_argument("--full-passes", type=int, default=3)
    options = parser.parse_args()
    trace = json.loads((REFERENCE / "training/fault-trace/infinitehbd.json").read_text())
    failing = {each["node_id"] for each in trace if each["event_time"] < options.days}
    trace = [each for each in trace if each["node_id"] in failing]
    with (
        tempfile.TemporaryDirectory() as folder,
        LabInThread(Path(folder, "site"), skips_waits=True, nodes=options.nodes, installed=True, speed=1) as lab,
    ):
        lab.run("adopt", "--state", "pending", "--yes")
        replay, processes = Replay(lab, trace, options.days, options.full_passes), multiprocessing.get_context("spawn")
        ours, theirs = processes.Pipe()
        watcher = processes.Process(
            target=watch, args=(lab.folder, lab.clock_port, lab.started_at, theirs), daemon=True
        )
        watcher.start()
        theirs.close()
        next_pass: float | None = 0
        while next_pass is not None:
            ours.send(replay.before_pass(ours.recv()))
            ours.send(next_pass := replay.after_pass(*ours.recv()))
        watcher.join()
        return 0 if report(replay, lab) else 1


if __name__ == "__main__":
    sys.exit(main())
