"""`job watch`, and the jobs that opt in to `watch`, on a real Slurm."""

import os
import signal

import pytest

from provisioning.journal.journal import Journal
from provisioning.model.clock import Clock
from tests.harness import finish, spawn, wait_until
from tests.rollouts import in_service
from tests.test_watch import section
from tests.training_jobs import cluster_of

UNTIL_TOLD = "until [ -e go-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0} ]; do sleep 0.1; done"
KILLED = "echo srun: error: $SLURMD_NODENAME: task 0: Segmentation fault; exit 1"
ECC = "echo '[rank0]: RuntimeError: CUDA error: uncorrectable ECC error encountered'"
THEN_KILL_RACKCTL = '"$@"; kill -9 $PPID; exit'


@pytest.fixture
def cluster(start_lab, tmp_path):
    with cluster_of(in_service(start_lab, nodes=4, outdated=False, speed=120), tmp_path / "jobs") as cluster:
        yield cluster


def recorded(cluster, job):
    with Journal(cluster.lab.folder / ".rackctl", Clock(), "test") as journal:
        return journal.jobs.get(job)


def wait_for_step(cluster, job, attempt, step):
    """Until rackctl has seen it."""

    def has_seen():
        watched = recorded(cluster, job)
        assert not (watched and watched.ended_at), watched.interruptions
        present = watched and watched.attempts and watched.attempts[-1]
        return present and present.attempt == attempt and (present.last_step or 0) >= step

    wait_until(has_seen, 240, every=0.2)
    return recorded(cluster, job).attempts[-1]


def summary(result):
    return [(each["findings"][0]["cause"], each["drained"]) for each in result.json["interruptions"]]


def culprit_hosts(verdict):
    """srun may end torchrun before it has named the rank."""
    return [each["host"] for each in verdict["culprits"]]


def test_torchrun_goes_on_from_its_checkpoint_and_only_a_hardware_fault_drains_a_node(cluster):
    lab, job = cluster.lab, cluster.submit_the_example("--nodelist=gpu001,gpu002")
    watching = cluster.watch(job, "--act")
    wait_for_step(cluster, job, 0, 12)

    os.kill(cluster.rank_on(job, "gpu002"), signal.SIGKILL)
    second = wait_for_step(cluster, job, 1, 1)
    second = wait_for_step(cluster, job, 1, second.resumed_from + 11)
    assert cluster.drained() == []

    os.kill(cluster.rank_on(job, "gpu001"), signal.SIGSTOP)
    # Only now, so that a slow machine cannot look like a stall.
    lab.edit(jobs={"stall_after": 1})
    wait_until(lambda: len(recorded(cluster, job).interruptions) == 2, 240, every=0.05)
    lab.edit(jobs={"stall_after": 900})
    third = wait_for_step(cluster, job, 2, recorded(cluster, job).attempts[1].last_step + 12)
    assert cluster.drained() == []

    lab.inject("gpu002", "gpu.xid")
    os.kill(cluster.rank_on(job, "gpu002"), signal.SIGSEGV)
    fourth = wait_for_step(cluster, job, 3, 1)
    assert (cluster.drained(), fourth.nodes) == (["gpu002,rackctl:gpu.xid"], ("gpu001", "gpu003"))
    starts = [each.resumed_from for each in (second, third, fourth)]
    assert starts == sorted(set(starts)) and {each % 10 for each in starts} == {1} and starts[0] > 1
    why = lab.run("job", "why", job).json
    assert (why["class"], culprit_hosts(why)) == ("hardware", ["gpu002"])

    cluster.slurm.run(f"scancel {job}")
    result = finish(watching)

    assert (result.status, cluster.shown(job, "State,RestartCnt")) == (0, "CANCELLED 3"), result.err
    assert summary(result) == [("job.rank_killed", []), ("job.hang", []), ("job.node_fault", ["gpu002"])], result.err
    assert culprit_hosts(result.json["interruptions"][0]) == ["gpu002"]
    assert 0 < result.json["effective_seconds"] < result.json["watched_seconds"]
    saved = [(lab.folder / f".rackctl/jobs/{job}/attempt-{each}/logs/stdout.log").read_text() for each in range(3)]
    assert [(": -9)" in each, ": -11)" in each) for each in saved] == [(True, False), (False, False), (False, True)]
    assert lab.tickets() == [("gpu002-1", "open", "gpu.xid")]
    lab.run("report")
    assert "1 job.rank_killed, 1 job.hang, 1 job.node_fault" in section(lab, "jobs")


def test_a_bug_drains_nothing_even_beside_a_fault_and_ends_the_restarts(cluster):
    cluster.lab.inject("gpu002", "gpu.xid")
    job = cluster.submit_the_example("--nodes=2", bug="1 / (step != 14 or dist.get_rank() == 0)")

    result = finish(cluster.watch(job, "--act"))

    assert (result.status, summary(result), cluster.drained()) == (1, [("job.error", [])] * 2, []), result.err
    assert cluster.steps(job) == [*range(1, 14), 11, 12, 13]
    assert "failed twice after step 13" in result.json["interruptions"][1]["outcome"]
    assert cluster.shown(job, "State,RestartCnt") == "FAILED 1"


def test_what_is_not_restarted(cluster):
    lab, slurm = cluster.lab, cluster.slurm
    fruitless = cluster.submit("exit 1")
    refusing = cluster.submit("exit 1", "--no-requeue")
    (cluster.folder / "all.log").write_text("ValueError: of an earlier job\nsrun: error: gpu001: task 0: Killed\n")
    appending = "--output=all.log --open-mode=append"
    stopped = cluster.submit("echo step 5; srun sh -c 'touch started; sleep 600'", appending)
    wait_until((cluster.folder / "started").exists)
    watching = {job: cluster.watch(job, "--act") for job in (fruitless, refusing, stopped)}
    slurm.run(f"scancel {stopped}.0")

    outcomes = {job: finish(each).json["interruptions"][-1]["outcome"] for job, each in watching.items()}

    assert [each.partition("It is not restarted: ")[2] for each in outcomes.values()] == [
        "3 restarts in a row got no further.",
        "it was submitted with --no-requeue.",
        "somebody stopped it.",
    ]
    assert [cluster.shown(job, "RestartCnt") for job in outcomes] == ["3", "0", "0"]
    unsaved = cluster.submit("rm slurm-$SLURM_JOB_ID.out; exit 1", "--comment=rackctl")
    others = cluster.submit("exit 1", "--comment=not-rackctl")
    for job in (unsaved, others):
        cluster.wait_for(job, "FAILED", "State")
    [problem] = lab.run("watch", "--once", "--act").json["watch"]["problems"]
    assert f"Job {unsaved} is left as it is" in problem and "cannot be read" in problem
    assert ([cluster.shown(job, "State") for job in (unsaved, others)], cluster.drained()) == (["FAILED"] * 2, [])
    assert "Slurm has no job 99" in lab.run("job", "watch", "99").json["error"]


def test_without_act_nothing_changes_and_a_repeat_on_a_node_drains_it(cluster):
    lab, slurm = cluster.lab, cluster.slurm
    script = f'n=${{SLURM_RESTART_COUNT:-0}}; echo "step 1$n <b>"; [ $n = 2 ] && exit; {KILLED}'
    job = cluster.submit(script, "--nodelist=gpu002 --job-name='<script>'")

    looked = finish(cluster.watch(job))
    assert (looked.status, cluster.shown(job)) == (1, "FAILED 0 gpu002"), looked.err
    assert looked.json["interruptions"][0]["outcome"] == "No node is drained. With --act it would be restarted."

    result = finish(cluster.watch(job, "--act"))

    assert summary(result) == [("job.rank_crashed", []), ("job.follows_the_node", ["gpu002"])], result.err
    assert (result.status, cluster.shown(job)) == (0, "COMPLETED 2 gpu001")
    # The job has no --open-mode=append, so Slurm has emptied its log twice.
    assert "step 10" in (lab.folder / f".rackctl/jobs/{job}/attempt-0/logs/stdout.log").read_text()
    waiting = lab.run("watch", "--once", "--act").nodes["gpu002"]["watch"]
    assert (waiting["waits_for"], cluster.drained()) == ("operators", ["gpu002,rackctl:job.follows_the_node"])
    assert "<script>" not in (lab.folder / "report/report.html").read_text()

    pinned = cluster.submit("true", "--nodelist=gpu002,gpu003 --comment='mine, rackctl'")
    assert "it asks for gpu002" in lab.run("watch", "--once").json["watch"]["problems"][0]
    assert f"Job {pinned} no longer asks for gpu002" in lab.run("watch", "--once", "--act").json["watch"]["jobs"]
    cluster.wait_for(pinned, "COMPLETED 0 gpu[001,003]")
    assert (lab.run("resume", "gpu002", "--mended", "--no-load", "--yes").status, cluster.drained()) == (0, [])
    assert slurm.state("gpu002").startswith("idle")


def test_watch_restarts_a_job_that_opted_in_also_after_a_kill_or_a_lost_node(cluster):
    lab, slurm = cluster.lab, cluster.slurm
    job = cluster.submit(
        f"echo step ${{SLURM_RESTART_COUNT:-0}}; {UNTIL_TOLD}; {ECC}; {KILLED}", "--comment=rackctl -w gpu001 -x gpu004"
    )
    (cluster.folder / f"go-{job}-0").touch()
    with cluster.intercepting("*requeuehold*", THEN_KILL_RACKCTL):
        killed = finish(spawn("watch", "--act", "--site", lab.folder))
    cluster.wait_for(job, "PENDING", "State")
    assert killed.status == -signal.SIGKILL

    watching = spawn("watch", "--act", "--site", lab.folder)
    [node] = wait_for_step(cluster, job, 1, 1).nodes
    # Its log alone blames gpu001, so only this job does without it.
    assert ("ExcNodeList=gpu001,gpu004" in slurm.run(f"scontrol show job {job}"), cluster.drained()) == (True, [])
    slurm.lose_contact(node)
    slurm.run(f"scontrol update NodeName={node} State=DOWN Reason='Not responding'")
    assert wait_for_step(cluster, job, 2, 2).nodes not in ((node,), ("gpu001",))
    watching.send_signal(signal.SIGINT)

    assert f"Job {job} goes on from step 2" in finish(watching).out
    assert [each.cause for each in recorded(cluster, job).interruptions] == ["job.gpu_fault", "job.node_lost"]


def test_a_job_that_is_cancelled_while_its_nodes_are_checked_stays_cancelled(cluster):
    job = cluster.submit("echo step 1; sleep 600")
    watching = cluster.watch(job, "--act")
    wait_for_step(cluster, job, 0, 1)
    # rackctl asks for the nodes' states between its verdict and the requeue.
    with cluster.intercepting('*sinfo*|*"show node"*', f"scancel {job}"):
        cluster.lab.edit(jobs={"stall_after": 1})
        result = finish(watching)

    assert cluster.shown(job, "State,RestartCnt") == "CANCELLED 0", result.err
    assert "It is not restarted: it is C" in result.json["interruptions"][0]["outcome"]


def test_a_job_whose_end_is_not_known_is_no_success(cluster):
    job = cluster.submit("echo step 1; sleep 600")
    watching = cluster.watch(job)
    wait_for_step(cluster, job, 0, 1)

    with cluster.intercepting("*squeue*", "echo 'Invalid job id specified' >&2; exit 1"):
        result = finish(watching)

    assert (result.status, result.json["state"]) == (1, "forgotten by Slurm"), result.err


def test_one_task_of_an_array_is_restarted_alone_once_slurm_lets_us(cluster):
    lab = cluster.lab
    script = '[ "$SLURM_ARRAY_TASK_ID-$SLURM_RESTART_COUNT" = 1- ] || exec sleep 600; echo step 7; exit 1'
    # Its last task has the id of the whole array, and `scontrol` fills in neither of these patterns.
    job = cluster.submit(script, "--array=0-1 --comment=rackctl --output=%5j-%t.log")
    cluster.wait_for(f"{job}_0", "RUNNING 0", "State,RestartCnt")
    cluster.wait_for(f"{job}_1", "FAILED", "State")

    with cluster.intercepting("*requeuehold*", "echo Access denied >&2; exit 1"):
        [problem] = lab.run("watch", "--once", "--act").json["watch"]["problems"]
    [judged] = recorded(cluster, job).interruptions
    lab.run("watch", "--once", "--act")

    cluster.wait_for(f"{job}_1", "RUNNING 1", "State,RestartCnt")
    assert cluster.shown(f"{job}_0", "State,RestartCnt") == "RUNNING 0"
    assert "Access denied" in problem and judged.verdict.last_step == 7
    # Its nodes were not checked a second time.
    assert recorded(cluster, job).interruptions == (judged,)


def test_a_job_that_needs_every_node_is_not_left_held(cluster):
    lab = cluster.lab
    job = cluster.submit(f'[ "$SLURM_RESTART_COUNT" ] && exit; {ECC}; {KILLED}', "--nodes=4")
    with cluster.intercepting("*requeuehold*", THEN_KILL_RACKCTL):
        assert finish(cluster.watch(job, "--act")).status == -signal.SIGKILL
    cluster.wait_for(job, "PENDING", "State")

    # It has not opted in.
    lab.run("watch", "--once", "--act")
    cluster.wait_for(job, "BadConstraints", "Reason")
    result = finish(cluster.watch(job, "--act"))

    assert "cannot start without gpu001" in result.err
    assert (result.status, cluster.shown(job), cluster.drained()) == (0, "COMPLETED 1 gpu[001-004]", [])
