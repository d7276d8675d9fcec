"""`job why` against torchfrtrace and on a very large job, and the time from a crash to the next step."""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import Run, rackctl
from tests.training_files import write_dumps, write_log

LEAST_SPEED_UP, MOST_MEBIBYTES, MOST_SECONDS = 3, 10**9 / 2**20, 60
_ENTRIES, _LATE = 2000, 77


def _is_exact(run: Run) -> bool:
    return [each["rank"] for each in run.document["culprits"]] == [_LATE]


def against_torchfrtrace(folder: Path, options: argparse.Namespace) -> bool:
    if not (program := shutil.which(options.torchfrtrace)):
        sys.exit("This needs the torchfrtrace of a recent PyTorch. Give its path with --torchfrtrace.")
    write_dumps(folder, 128, _ENTRIES, _LATE)
    ours, theirs = [], []
    for _ in range(options.rounds):
        ours.append(rackctl(folder, "job", "why", "."))
        began = time.monotonic()
        done = subprocess.run([program, folder, "-p", "rank_"], capture_output=True, text=True, check=True)
        theirs.append(time.monotonic() - began)
    seconds, their_seconds = statistics.median(each.seconds for each in ours), statistics.median(theirs)
    names_it = f"{{{_LATE}}}" in done.stdout + done.stderr
    print(f"128 ranks of {_ENTRIES} entries: {seconds:.1f} s, and {their_seconds:.1f} s with torchfrtrace.")
    print(f"{their_seconds / seconds:.1f} times as fast (target {LEAST_SPEED_UP}).")
    print(f"Only the late rank is a culprit: {_is_exact(ours[0])}. torchfrtrace names it: {names_it}.")
    return their_seconds / seconds >= LEAST_SPEED_UP and all(map(_is_exact, ours))


def large_job(folder: Path, _options: argparse.Namespace) -> bool:
    write_dumps(folder / "dumps", 4088, _ENTRIES, _LATE)
    last = write_log(folder / "slurm-1.out", 4088, 10**9, _LATE)
    run = rackctl(folder, "job", "why", ".")
    mebibytes = max(run.mebibytes, run.family_mebibytes)
    print(f"4,088 ranks of {_ENTRIES} entries and 1 GB of logs: {run.seconds:.0f} s, {run.cpu:.0f} s of CPU.")
    print(f"{mebibytes:.0f} MiB with all its processes (target {MOST_MEBIBYTES:.0f}). Exact: {_is_exact(run)}.")
    return mebibytes < MOST_MEBIBYTES and _is_exact(run) and run.document["last_step"] == last


def restart(folder: Path, options: argparse.Namespace) -> bool:
    from tests.harness import LabInThread, finish, wait_until
    from tests.rollouts import in_service
    from tests.training_jobs import cluster_of

    times = []
    # The circuit breaker lets half of the nodes be drained.
    with LabInThread(folder / "site", nodes=2 * options.rounds + 1, installed=True, speed=1) as lab:
        in_service(lambda **_: lab)
        with cluster_of(lab, folder / "jobs", shows_log=False) as cluster:
            lab.edit(jobs={"interval": 10})
            job = cluster.submit_the_example("--nodes=2")
            watching = cluster.watch(job, "--act")
            for attempt in range(options.rounds):
                wait_until(lambda at=attempt: max(cluster.steps(job), default=0) > 25 * (at + 1), 600, 0.1)
                node = cluster.slurm.run(f"scontrol show hostnames {cluster.shown(job, 'NodeList')}").split()[-1]
                lab.inject(node, "gpu.xid")
                began = time.monotonic()
                os.kill(cluster.rank_on(job, node), signal.SIGKILL)
                cluster.wait_for(job, f"RUNNING {attempt + 1}", "State,RestartCnt")
                running, logged = time.monotonic() - began, len(cluster.steps(job))
                wait_until(lambda before=logged: len(cluster.steps(job)) > before, 600, 0.1)
                times.append(time.monotonic() - began)
                print(f"Running again after {running:.1f} s, and the next step after {times[-1]:.1f} s.")
            drained = cluster.drained()
            cluster.slurm.run(f"scancel {job}")
            finish(watching)
    print(f"From a crash to the next step: at most {max(times):.1f} s (target {MOST_SECONDS}). Drained: {drained}")
    return max(times) < MOST_SECONDS and len(drained) == options.rounds


PARTS = {"torchfrtrace": against_torchfrtrace, "large": large_job, "restart": restart}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torchfrtrace", default=os.environ.get("TORCHFRTRACE", "torchfrtrace"), metavar="PATH")
    options, passed = parser.parse_args(), []
    for name in [options.only] if options.only else PARTS:
        with tempfile.TemporaryDirectory() as folder:
            passed.append(PARTS[name](Path(folder), options))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
