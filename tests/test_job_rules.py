"""What settles a job's failure, when a job has stalled, and when its restarts end."""

from dataclasses import replace

import pytest

from provisioning.model.training import FailureClass, Interruption, Job, JobState, JobVerdict, Progress, Worker
from provisioning.rules.causes import finding
from provisioning.rules.training.progress import after_output, effective_seconds, is_stalled, why_not_restart
from provisioning.rules.training.settling import NodeEvidence, with_the_history, with_the_nodes

NODES = ("gpu001", "gpu002", "gpu003", "gpu004")
XID, PSU = NodeEvidence([finding("gpu.xid", "Xid 79")]), NodeEvidence([finding("psu.failed", "PSU 2")])
OOM = NodeEvidence(oom_kills=["Out of memory: Killed process 7 (python3)"])


def failure(cause="job.rank_killed", host="gpu002", step=50, of=FailureClass.UNKNOWN):
    return JobVerdict(of, (Worker(9, host),) if host else (), (), (finding(cause, "a line"),), last_step=step)


def history(*verdicts):
    return [Interruption(attempt, 0, each, NODES) for attempt, each in enumerate(verdicts)]


def shown(verdict):
    return verdict.findings[0].cause, verdict.faulty_hosts


@pytest.mark.parametrize(
    ("verdict", "evidence", "expected"),
    [
        (failure(), {"gpu002": XID}, ("job.node_fault", ["gpu002"])),
        (failure("job.hang", None), {"gpu003": XID}, ("job.node_fault", ["gpu003"])),
        (failure(), {"gpu003": XID}, ("job.rank_killed", [])),
        (failure(), {"gpu002": PSU}, ("job.rank_killed", [])),
        (failure(), {"gpu002": OOM}, ("job.host_oom", [])),
        (failure("job.error", of=FailureClass.SOFTWARE), {"gpu002": XID}, ("job.error", [])),
        (failure("job.hang", None), dict.fromkeys(NODES[:3], XID), ("job.hang", [])),
    ],
)
def test_only_a_fault_that_can_end_a_job_and_fits_the_files_blames_a_node(verdict, evidence, expected):
    assert shown(with_the_nodes(verdict, dict.fromkeys(NODES, NodeEvidence()) | evidence)) == expected


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (failure(step=20), ("job.follows_the_node", ["gpu002"])),
        (failure(), ("job.follows_the_step", [])),
        (failure(host="gpu003"), ("job.follows_the_step", [])),
        (failure(host="gpu003", step=20), ("job.rank_killed", [])),
        (failure("job.error", step=20, of=FailureClass.SOFTWARE), ("job.rank_killed", [])),
        (failure("job.stopped", None), ("job.rank_killed", [])),
    ],
)
def test_a_failure_follows_the_step_or_the_node(earlier, expected):
    assert shown(with_the_history(failure(), NODES, history(earlier))) == expected


@pytest.mark.parametrize(
    "verdicts",
    [
        # A crash at the start, as in an import.
        [failure(step=None), failure(step=None)],
        [failure(), failure("job.node_lost", "gpu004", 60), failure()],
        # Rank 9 took its crashes along to the next node.
        [failure(host="gpu003", step=10), failure(step=20), failure(step=30)],
    ],
)
def test_a_repeat_that_a_bug_explains_blames_no_node(verdicts):
    *earlier, last = verdicts

    assert shown(with_the_history(last, NODES, history(*earlier))) == ("job.rank_killed", [])


def test_nodes_that_keep_failing_with_no_culprit_get_the_group_search():
    first, second, third = (failure("job.hang", None, step) for step in (10, 20, 30))

    assert len(with_the_history(second, NODES, history(first)).findings) == 1
    verdict = with_the_history(third, NODES[1:], history(first, second))
    assert "rackctl burn-in gpu[002-004] --only group" in verdict.findings[-1].advice and not verdict.faulty_hosts


def after(*looks, may_be_old=False):
    """Each is a time, and the step that was logged, or "text" for other output, or None for none."""
    progress = Progress(0, 0, may_be_old=may_be_old)
    for now, output in looks:
        step = output if isinstance(output, int) else None
        progress = replace(progress, seen_at=now) if output is None else after_output(progress, step, step, now)
    return [progress]


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ([(10, 1), (900, None)], False),
        ([(10, 1), (920, None)], True),
        # A long start, and then its first hang.
        ([(10, "text"), (5000, None)], False),
        ([(10, "text"), (5000, None), (5010, 1), (5920, None)], True),
        # It has paused for 600 s before, as for a checkpoint.
        ([(10, 1), (610, None), (620, 2), (3600, None)], False),
        ([(10, 1), (610, None), (620, 2), (3630, None)], True),
        # Neither the time in which nobody looked is learnt, nor a silence that no step followed.
        ([(10, 1), (9000, 2), (9910, None)], True),
        ([(10, 1), (800, None), (810, "text"), (1720, None)], True),
    ],
)
def test_a_stall(looks, expected):
    assert is_stalled(after(*looks), 900) is expected


@pytest.mark.parametrize(
    ("looks", "expected"),
    [([(10, 70), (20, "text")], False), ([(10, 70), (20, 71)], True), ([(10, "text"), (20, 71)], True)],
)
def test_an_earlier_runs_steps_do_not_make_a_slow_start_a_stall(looks, expected):
    assert is_stalled(after(*looks, (5000, None), may_be_old=True), 900) is expected


@pytest.mark.parametrize(("seconds", "expected"), [(7200, None), (60, "3 restarts in a row got no further")])
def test_steps_that_begin_anew_with_each_epoch_are_judged_by_time(seconds, expected):
    last_steps = (450, 100, 300, 200)
    attempts = [replace(*after((10, 499), (seconds, each)), attempt=at) for at, each in enumerate(last_steps)]
    *earlier, last = (failure("job.failed", None, each) for each in last_steps)

    assert why_not_restart(Job("1", JobState.FAILED, "FAILED"), last, attempts, history(*earlier), 3) == expected


def test_a_failure_just_after_a_preemption_is_no_repeat():
    earlier, attempts = history(failure("job.stopped", None)), [Progress(0, 0, last_step=50), Progress(1, 0)]

    assert why_not_restart(Job("1", JobState.FAILED, "FAILED"), failure(), attempts, earlier, 3) is None


@pytest.mark.parametrize(
    ("last_steps", "seconds", "stops"),
    [
        ([50, 48, 49], 60, False),
        ([50, 48, 49, 47], 60, True),
        ([50, 48, 49, 51], 60, False),
        ([50, 48, 49, 51, None, 50, None], 60, True),
        ([None] * 4, 60, True),
        ([None] * 9, 7200, False),
        ([50, None, None, None], 7200, True),
    ],
)
def test_the_restarts_end_after_three_without_progress(last_steps, seconds, stops):
    attempts = [Progress(at, 0, seen_at=seconds, last_step=each) for at, each in enumerate(last_steps)]
    *earlier, last = (failure("job.failed", None, each) for each in last_steps)

    why_not = why_not_restart(Job("1", JobState.FAILED, "FAILED"), last, attempts, history(*earlier), 3)

    assert why_not == ("3 restarts in a row got no further" if stops else None)


def test_repeated_steps_are_no_effective_time():
    first = Progress(0, 0, resumed_from=1, first_step=10, first_at=100, last_step=150, last_at=1500)
    second = Progress(2, 0, resumed_from=101, first_step=105, first_at=2000, last_step=205, last_at=3000)

    assert effective_seconds([first]) == 1400
    assert effective_seconds([first, Progress(1, 0), second]) == 900 + 1000
    assert effective_seconds([Progress(0, 0)]) is None
