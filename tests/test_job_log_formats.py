"""`job why` on made-up lines in the formats of each launcher."""

import json

import pytest

from provisioning.drivers.training.files import JobFiles
from provisioning.rules.training.verdict import judge_job

LOST = "RuntimeError: Connection closed by peer [10.0.0.2]:4100"
TIMEOUT = "[E301 10:00:00.1 ProcessGroupNCCL.cpp:1] Watchdog caught collective operation timeout"
ECC = "CUDA error: uncorrectable ECC error encountered"
DDP = "RuntimeError: DDP expects same model across all ranks, but Rank 1 has 9 params, while rank 0 has inconsistent"
IGNORED = "Exception ignored in: <function Log.__del__>\nTraceback (most recent call last):\nAttributeError: no file"
TRACEBACK = "Traceback (most recent call last):"
FINALIZER = f'{TRACEBACK}\n  File "util.py", line 9, in _run_finalizers\nOSError: [Errno 39] Directory not empty'


def summary(*codes):
    return "\n".join(
        f"  host      : n1\n  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: {100 + rank})"
        for rank, code in enumerate(codes)
    )


def of(ranks, message):
    return "".join(f"[rank{rank}]: {message}\n" for rank in ranks)


CASES = {
    "an abort that all the others outlived": (of((0, 1, 3), LOST) + summary(1, 1, -6, 1), "rank_crashed", [2], []),
    "an abort, with no ranks on the errors": (f"{LOST}\n{summary(1, 1, -6, 1)}", "rank_crashed", [], [2]),
    "an abort of every rank": (summary(-6, -6, -6), "rank_crashed", [], []),
    "an abort by the watchdog": (f"{TIMEOUT}\n{summary(-15, -6, -15)}", "hang", [], []),
    "an abort after a lost peer": (of([1], LOST) + summary(-15, -6, -15), "failed", [], []),
    "every task crashes": (
        "srun: error: n2: task 1: Segmentation fault\nsrun: error: n1: task 0: Segmentation fault",
        *("rank_crashed", [], []),
    ),
    "torchrun 1.9's summary": ("  rank: 5 (local_rank: 1)\n  exitcode: -9 (pid: 70)", "rank_killed", [5], []),
    "a build for another GPU": (
        of([1], "RuntimeError: CUDA error: no kernel image is available") + "Search for `cudaErrorNoKernelImage' in",
        *("error", [1], []),
    ),
    "another rank's error at a checkpoint": (
        of([0], "api.CheckpointException: CheckpointException ranks:dict_keys([5])")
        + of([0], "OSError: Stale file handle"),
        *("storage_error", [5], []),
    ),
    "Lightning": ("[rank: 3] Child process with PID 70 terminated with code -9.", "rank_killed", [3], []),
    "mpirun": (
        "mpirun noticed that process rank 5 with PID 0 on node n2 exited on signal 11 (Segmentation fault).",
        *("rank_crashed", [5], []),
    ),
    "mpirun's prefix": ("[1,6]<stderr>:KeyError: 'label'", "error", [6], []),
    "spawn": ("spawn.ProcessExitedException: process 2 terminated with signal SIGKILL", "rank_killed", [], []),
    "a parent": ("subprocess.CalledProcessError: Command 'x' died with <Signals.SIGBUS: 7>.", "rank_crashed", [], []),
    "a rank's child": (of([2], "subprocess.CalledProcessError: Command 'tar' returned 2"), "error", [2], []),
    "the shell": ("run.sh: line 4:  812 Killed     python train.py", "failed", [], []),
    "a crash handler": ("[n1:70:0:70] Caught signal 11 (Segmentation fault)", "failed", [], []),
    "a plain exception": (of([4], "Exception: no shard"), "error", [4], []),
    "a time before the error": ("2031-03-01T10:00:00.25Z ValueError: no shard", "error", [], []),
    "a monitored barrier": (
        of([0], "RuntimeError: [Rank 0]: Ranks 2, 3, 5, 6 failed to pass monitoredBarrier in 9 ms"),
        *("hang", [], [2, 3, 5, 6]),
    ),
    "unequal models": (of([1], f"{DDP} 8 params."), "mismatch", [], []),
    "an exchange that did not finish": (of([1], f"{DDP} 0 params."), "hang", [], []),
    "Gloo's unequal sizes": ("  what():  [enforce fail] op.preamble.length <= op.nbytes. 8 vs 4", "mismatch", [], []),
    "Megatron's NaN": ("AssertionError: Rank 9: found NaN in the loss. Device: 1, node: n2", "nan", [], [9]),
    "torchtitan's local rank": (
        f"[rank0]:[rank8]:[E301 10:00:00.1 a.cpp:1] {ECC}\n[rank0]:  what():  {ECC}",
        *("gpu_fault", [8], []),
    ),
    "two ranks' prefixes on one line": (f"[rank1]:[rank2]:{TIMEOUT}\n" + of([1], "KeyError: 3"), "error", [1], []),
    "a kernel of Triton": (of([3], "RuntimeError: Triton Error [CUDA]: launch timed out"), "gpu_error", [], [3]),
    "a lost GPU": (of([3], "RuntimeError: No CUDA GPUs are available"), "gpu_error", [], [3]),
    "AMD's GPUs": (of([3], "RuntimeError: HIP error: unspecified launch failure"), "gpu_error", [], [3]),
    "a port that fails": ("n1:7:9 [0] NCCL WARN NET/IB : Got async event : port error", "transport_error", [], [None]),
    "a task that cannot start": ("slurmstepd: error: execve(): train: Permission denied", "failed", [], []),
    "an error after a finalizer's": (f"{FINALIZER}\n{TRACEBACK}\nOSError: [Errno 22] Invalid", "error", [], []),
    "an error after an ignored one": (f"{IGNORED}\nKeyError: 3", "error", [], []),
}


def why(text, folder):
    (log := folder / "job.log").write_text(f"step 1\n{text}\n")
    return judge_job(JobFiles([log]).read())


@pytest.mark.parametrize(("text", "cause", "culprits", "suspects"), CASES.values(), ids=CASES)
def test_a_failure(text, cause, culprits, suspects, tmp_path):
    verdict = why(text, tmp_path)

    named = ([each.rank for each in workers] for workers in (verdict.culprits, verdict.suspects))
    assert (verdict.findings[0].cause, *named) == (f"job.{cause}", culprits, suspects)


@pytest.mark.parametrize(
    "text",
    [
        IGNORED,
        FINALIZER,
        f"--- Logging error ---\n{TRACEBACK}\nTypeError: not enough arguments for format string",
        "n1:7:9 [0] NCCL WARN NET/IB : Got async event : client reregistration",
        "subprocess.CalledProcessError: Command 'git' returned non-zero exit status 128.\nstep 9",
        "Watchdog caught exception: CUDA error: driver shutting down",
        "run.sh: line 9: 81 Killed  nvidia-smi",
    ],
)
def test_noise_at_the_end_of_a_sound_job_is_no_failure(text, tmp_path):
    assert why(text, tmp_path).findings == ()


@pytest.mark.parametrize(
    ("log", "culprits"),
    [
        (of((0, 2), "RuntimeError: Timed out waiting 9000ms for recv"), [1, 3]),
        (of((0, 2, 3), "RuntimeError: Timed out waiting 9000ms for recv"), [1]),
        (of((0, 2), LOST), []),
        ("", []),
    ],
)
def test_dumps_from_after_gloos_timeout_name_who_never_came(log, culprits, tmp_path):
    entry = {"process_group": ["0", "default_pg"], "profiling_name": "gloo:barrier", "retired": True}
    for rank, calls in enumerate((4, 3, 4, 3)):
        entries = [entry | {"collective_seq_id": each + 1, "time_created_ns": 10**18 + each} for each in range(calls)]
        (tmp_path / f"trace_{rank}").write_text(json.dumps({"version": "2.10", "pg_status": {}, "entries": entries}))
    (tmp_path / "job.log").write_text(f"step 1\n{log}")

    evidence = JobFiles(sorted(tmp_path.iterdir())).read()

    assert len(evidence.dumps) == 4
    assert [each.rank for each in judge_job(evidence).culprits] == culprits


def test_native_frames_and_variables_do_not_hide_the_odd_stack(tmp_path):
    for rank in range(4):
        call = "_next_data (torch/utils/data/dataloader.py:9)" if rank == 2 else "barrier (distributed_c10d.py:9)"
        frames = [f"0x7f{rank}0 (libcuda.so.1)", "poll (poll.c:29)", "wait (libtorch.so)", "call (python3.12)", call]
        frames += [f"        shape: ({rank}, 8)", "main (train.py:3)"]
        (tmp_path / f"rank{rank}.txt").write_text("\n    ".join([f'Thread 7{rank} (idle): "MainThread"', *frames]))

    evidence = JobFiles(sorted(tmp_path.iterdir())).read()

    assert {len(each.frames) for each in evidence.stacks} == {2}
    assert [each.rank for each in judge_job(evidence).culprits] == [2]
