"""The executor, the limits, leases and the journal's file."""

import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from functools import partial

import pytest

from provisioning.journal import database
from provisioning.journal.journal import Journal
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError
from provisioning.model.status import NodeStatus, State
from provisioning.rules import transitions
from provisioning.workflows.engine.executor import Executor
from provisioning.workflows.engine.limits import Batches, Slots
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.node.state import change
from tests.harness import wait_until


class Scripted:
    def __init__(self, turn):
        self._turn, self.closed = turn, False

    def tick(self):
        pause = self._turn()
        return pause if pause is None or isinstance(pause, Wait) else Wait(pause)

    def close(self):
        self.closed = True


def run_to_the_end(tasks, workers, cancel, head_start=0):
    executor = Executor(workers, cancel, Clock())
    executor.add(tasks, head_start)
    executor.run()


def test_waiting_holds_no_thread():
    arrived = set()

    def waits_for_all(number):
        return Scripted(lambda: arrived.add(number) or (None if len(arrived) == 200 else 0.01))

    run_to_the_end([*map(waits_for_all, range(200))], 1, threading.Event())
    assert len(arrived) == 200


def test_a_queue_is_served_in_order_and_never_polls():
    slots, served, turns = Slots(2), [], Counter()

    def turn(name):
        turns[name] += 1
        if until := slots.take(name):
            return Wait(3000, "queued", until)
        if name not in served:
            served.append(name)
            return 0.01
        return slots.give_back(name)

    run_to_the_end([Scripted(partial(turn, number)) for number in range(20)], 1, threading.Event())
    assert (served, max(turns.values())) == (list(range(20)), 3)


@pytest.mark.parametrize(("head_start", "order"), [(0, "abcabc"), (3000, "aabbcc")])
def test_a_head_start_decides_who_gets_a_busy_worker(head_start, order):
    turns = []

    def twice(name):
        return Scripted(lambda: turns.append(name) or (None if turns.count(name) == 2 else 0))

    run_to_the_end([*map(twice, "abc")], 1, threading.Event(), head_start=head_start)
    assert "".join(turns) == order


def test_an_error_closes_the_unfinished_tasks():
    def breaks():
        raise RackctlError("disk full")

    tasks, cancel = [Scripted(lambda: None), Scripted(lambda: 3000), Scripted(breaks)], threading.Event()
    with pytest.raises(RackctlError):
        run_to_the_end(tasks, 1, cancel)
    assert ([task.closed for task in tasks], cancel.is_set()) == ([False, True, True], True)


def test_ctrl_c_at_any_moment_closes_every_task():
    chance, usual = random.Random(1), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for _ in range(200):
            started, cancel = threading.Event(), threading.Event()
            tasks = [Scripted(lambda started=started: started.set() or 0.001)]

            def press(started=started):
                started.wait()
                time.sleep(0.002 + chance.random() / 200)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

            with pytest.raises(KeyboardInterrupt):
                threading.Thread(target=press).start()
                run_to_the_end(tasks, 2, cancel)
            wait_until(lambda tasks=tasks: tasks[0].closed, 5)
            assert cancel.is_set()
    finally:
        signal.signal(signal.SIGINT, usual)


def test_batches_keep_to_their_limit():
    started, may_end = [], threading.Event()

    def work(names):
        started.append(names)
        may_end.wait()
        return dict.fromkeys(names, "done")

    batches = Batches(work, limit=2, gather_seconds=3000, clock=Clock())
    batches.expect("abcd")
    assert [batches.result(name) for name in "abcd"] == [None] * 4
    assert [batches.has_started(name) for name in "abcd"] == [True, True, False, False]
    may_end.set()
    for name in "abcd":
        wait_until(lambda: batches.result(name))  # noqa: B023
    batches.close()
    assert started == [["a", "b"], ["c", "d"]]


def test_a_lease_excludes_others_and_ends_with_its_holder(tmp_path):
    with Journal(tmp_path) as other:
        with Journal(tmp_path) as first:
            assert first.lease(["a", "b"]) == ["a", "b"]
            change(first, "a", transitions.moved, NodeStatus("a", "install", State.RUNNING))
            assert (other.lease(["a", "c"]), other.record("a").status.state) == (["c"], State.RUNNING)
        assert other.record("a").status.state is State.PENDING
        assert other.lease(["a"]) == ["a"]


def test_a_lease_also_excludes_the_other_threads_of_its_holder(tmp_path):
    with Journal(tmp_path) as journal:
        assert journal.lease(["a"]) == ["a"]
        with journal.leasing(["a", "b"]) as leased:
            assert leased == ["b"]
        assert journal.lease(["a", "b"]) == ["b"]


def test_the_power_limit_is_by_rack_and_shared_between_runs(tmp_path):
    with Journal(tmp_path) as first, Journal(tmp_path) as second:
        assert [each.take_power_on("r1", 2, 3000) > 0 for each in (first, second, first)] == [False, False, True]
        assert first.take_power_on("r2", 2, 3000) == 0


def test_a_journal_of_a_newer_version_is_refused_untouched(tmp_path):
    connection = sqlite3.connect(tmp_path / "journal.sqlite")
    connection.execute(f"PRAGMA user_version = {database.VERSION + 1}")
    connection.close()
    before = (tmp_path / "journal.sqlite").read_bytes()
    with pytest.raises(RackctlError, match="Upgrade rackctl"):
        Journal(tmp_path)
    assert (tmp_path / "journal.sqlite").read_bytes() == before


def test_a_damaged_journal_gives_a_message(tmp_path):
    (tmp_path / "journal.sqlite").write_text("not a database" * 100)
    with pytest.raises(RackctlError, match="restore it"):
        Journal(tmp_path)
