"""`job stacks` on real processes, with the real py-spy, over SSH."""

import hashlib
import io
import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
import zipfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from jinja2 import Template

from provisioning.drivers.training.captured_files import CapturedFiles
from provisioning.drivers.training.files import files_in
from provisioning.drivers.training.ras import launches_in
from provisioning.journal.journal import Journal
from provisioning.lab.containers.node import NodeContainer
from provisioning.lab.containers.podman import output
from provisioning.model.clock import Clock
from provisioning.model.training import Job, JobState, Stack, Worker
from provisioning.rules.training.movement import stacks_have_moved
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.outdated import drop_outdated, note_step
from provisioning.workflows.jobs.stacks import capture
from provisioning.workflows.jobs.why import judge_files
from tests.harness import BIN, CHECKOUT, need, rackctl, reference, wait_until
from tests.local_ssh import local_ssh
from tests.slurm import running_slurm

PYTHON = "/usr/bin/python3"
ADDRESSES = {"gpu001": "127.0.0.1", "gpu002": "127.0.0.2"}
READY = "import os, sys, threading, time\ndef ready(): open(f'ready-{os.getpid()}', 'w').close()\n"
WAITS = "def all_reduce(): ready(); time.sleep(900)\nall_reduce()"

OWNER = 54321
RAS = """
import json, socket
def serve(server, step=int(os.environ["STEP"]), is_old="OLD" in os.environ, count=100):
    while connection := server.accept()[0]:
        with connection, connection.makefile("rw") as lines:
            open("asked", "w").close()
            for line in lines:
                if line == "SET FORMAT json\\n":
                    print("ERROR: Unknown command" if is_old else "OK", file=lines, flush=True)
                elif line == "VERBOSE STATUS\\n":
                    count += step
                    ranks = [
                        {"rank": at, "host": "127.0.0.1", "pid": 7 + at, "collective_counts": {"AllReduce": count - at}}
                        for at in range(2)
                    ]
                    report = {"nccl_version": "2.29.1", "communicators": [{"hash": "0xab", "size": 2, "ranks": ranks}]}
                    launched = (f"  {2 - at} ranks have launched up to operation {count - at}\\n" for at in range(2))
                    lines.write("#0-0 (ab) MISMATCH\\n" + "".join(launched) if is_old else json.dumps(report))
                    break
host, port = os.environ["LISTEN"].split(":")
threading.Thread(target=serve, args=[socket.create_server((host, int(port)))], daemon=True).start()
"""
"""It stands in for NCCL's RAS, as its user guide describes that."""
RECORDER = """
import pickle
def serve(pipe, number=int(os.environ["NUMBER"]), waits="LATE" not in os.environ):
    while os.read(pipe, 9):
        number += int(os.environ.get("STEP", 0))
        entry = {"process_group": ("0", ""), "collective_seq_id": number, "profiling_name": "nccl:all_reduce"}
        entry |= {"retired": not waits, "time_created_ns": time.time_ns()}
        with open(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + os.environ["RANK"], "wb") as file:
            pickle.dump({"entries": [entry], "pg_config": {"0": {"ranks": "[0, 1, 2, 3]"}}}, file, 2)
os.mkfifo(name := os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + os.environ["RANK"] + ".pipe")
threading.Thread(target=serve, args=[os.open(name, os.O_RDWR)], daemon=True).start()
"""
"""It stands in for the thread of PyTorch's that reads the pipe, which only NCCL's groups have."""


class NoWait(Clock):
    def sleep(self, seconds, cancel):
        pass


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T")


class Cluster:
    """Two nodes that are both this machine, and a job whose processes the test starts."""

    def __init__(self, stack, folder):
        self._stack, self.folder, self.site = stack, folder, folder / "site"
        self.site.mkdir()
        self.ssh = stack.enter_context(local_ssh(self.site / "key", ADDRESSES.values()))
        rows = (f"{name},127.0.0.1:{9 + at},{address}" for at, (name, address) in enumerate(ADDRESSES.items()))
        (self.site / "nodes.csv").write_text("\n".join(["name,bmc,ip", *rows]))
        self.configure()
        self.job = Job(str(secrets.randbelow(10**9)), JobState.RUNNING, "RUNNING", uid=os.getuid(), nodes=(*ADDRESSES,))

    def configure(self, **sections):
        (self.site / "site.yml").write_text(yaml.safe_dump({"ssh": self.ssh.settings} | sections))

    def start(self, command, node, variables, **how):
        environment = {"SLURM_JOB_ID": self.job.id, "SLURMD_NODENAME": node, "PATH": os.defpath} | variables
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        how = {"cwd": self.folder, "env": environment, "start_new_session": True} | how
        process = self._stack.enter_context(subprocess.Popen(command, **how))
        self._stack.callback(self._end, process.pid)
        return process.pid

    @staticmethod
    def _end(group):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)

    def rank(self, rank, code=WAITS, user=None, **variables):
        """Ranks 0 and 1 are on the first node. Returns its process id once it has called `ready`."""
        node, ids = f"gpu00{rank // 2 % 2 + 1}", {"user": user, "group": user, "extra_groups": []}
        pid = self.start([PYTHON, "-c", READY + code], node, {"RANK": rank} | variables, **ids)
        wait_until((self.folder / f"ready-{pid}").exists)
        return pid

    def wait_for(self, count):
        """Returns the ids of the processes that have called `ready`, once there are so many."""
        wait_until(lambda: len(list(self.folder.glob("ready-*"))) >= count)
        return {int(each.name.removeprefix("ready-")) for each in self.folder.glob("ready-*")}

    def capture(self, timeout=None, **of_the_job):
        with Context(load_site(self.site), NoWait()) as context:
            found = capture(context, replace(self.job, **of_the_job), self.folder / "saved", timeout=timeout)
            self.verdict, self.evidence = judge_files(context, files_in([self.folder / "saved"]))
        return found


@pytest.fixture
def cluster():
    if os.geteuid() != 0:
        need(None, "root, to read other processes")
    need(BIN / "py-spy")
    with ExitStack() as stack:
        # Another user cannot enter pytest's folders, and perhaps not the checkout.
        (folder := Path(stack.enter_context(tempfile.TemporaryDirectory()))).chmod(0o777)
        yield Cluster(stack, folder)


@pytest.mark.parametrize("has_py_spy", [True, False])
def test_a_stopped_rank_is_the_culprit_and_stays_stopped(cluster, has_py_spy):
    pids = [cluster.rank(rank) for rank in range(4)]
    stop(pids[2])
    if not has_py_spy:
        cluster.ssh.environment["PATH"] = os.defpath

    found = cluster.capture()

    assert (found.is_moving, cluster.verdict.culprits) == (False, (Worker(2, "gpu002"),))
    assert cluster.verdict.findings[0].cause == "job.rank_stopped"
    assert found.problems == (() if has_py_spy else ("gpu[001-002]: py-spy is not installed, so there are no stacks",))
    assert len(cluster.evidence.stacks) == 4 * has_py_spy
    assert list(map(state_of, pids)) == ["S", "S", "T", "S"]


def seen(found):
    return [(each.worker.rank, each.worker.host, each.worker.pid) for each in found.ranks]


def test_only_the_ranks_of_this_attempt_of_this_job_are_captured(cluster):
    loads = "if not os.fork(): ready(); time.sleep(900)\nopen('rank', 'w').write(str(os.getpid()))\n" + WAITS
    wrapped = ["sh", "-c", '"$@"; true', "sh", PYTHON, "-c", READY + loads]
    launches = f"import subprocess; subprocess.run({wrapped!r}, env=os.environ | dict(RANK='1', LOCAL_RANK='1'))"
    cluster.start([PYTHON, "-c", READY + launches], "gpu001", {"RANK": 0, "SLURM_RESTART_COUNT": 2})
    cluster.wait_for(2)
    stop(cluster.rank(0, SLURM_JOB_ID=f"{cluster.job.id}0", SLURM_RESTART_COUNT=2))
    stop(cluster.rank(0, user=OWNER, SLURM_RESTART_COUNT=2))
    stop(cluster.rank(0))
    stop(cluster.rank(2, SLURM_RESTART_COUNT=1))
    of_srun = cluster.rank(3, RANK=None, SLURM_PROCID=3, SLURM_STEP_ID=0, SLURM_RESTART_COUNT=2, WORLD_SIZE=4)
    cluster.rank(2, RANK=None, SLURM_PROCID=0, SLURM_RESTART_COUNT=2)

    found = cluster.capture(attempt=2)

    assert seen(found) == [(1, "gpu001", int((cluster.folder / "rank").read_text())), (3, "gpu002", of_srun)]
    assert (found.problems, cluster.verdict.culprits) == (("no node has a process of ranks 0,2",), ())


def test_a_rank_that_stays_in_the_kernel_is_the_culprit(cluster):
    os.mkfifo(cluster.folder / "never")
    spawns = (
        "ready(); os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 5, 'never', 0, 0)])"
    )
    pids = [cluster.rank(rank, spawns if rank == 1 else WAITS) for rank in range(3)]
    wait_until(lambda: state_of(pids[1]) == "D")

    found = cluster.capture()

    assert [each.worker.pid for each in found.ranks] == pids
    assert (cluster.verdict.culprits, cluster.verdict.findings[0].cause) == ((Worker(1, "gpu001"),), "job.rank_stopped")


@pytest.mark.parametrize(("waits", "is_moving"), [("poll", False), ("compute", True)])
def test_work_is_told_from_a_wait_that_spins(cluster, waits, is_moving):
    steps = f"def forward(): time.sleep(0.011)\ndef {waits}(): time.sleep(0.011)\nready()\n"
    pid = cluster.rank(0, f"import random\n{steps}while True: random.choice([forward, {waits}])()")
    # With twelve samples of two places, one capture in 2,048 sees only one.
    found = any(cluster.capture(nodes=("gpu001",)).is_moving for _ in range(2))

    assert (found, state_of(pid) in "RS") == (is_moving, True)
    assert (bool(cluster.evidence.stacks), cluster.verdict.findings) == (not is_moving, ())


STEP, COLLECTIVE = "step (train.py:5)", "all_reduce (torch/distributed/distributed_c10d.py:1536)"


@pytest.mark.parametrize(
    ("one", "other", "is_a_move"),
    [
        ([COLLECTIVE, STEP], ["step (train.py:6)"], True),
        (["forward (model.py:9)", STEP], ["backward (torch/_tensor.py:488)", "step (train.py:6)"], True),
        ([COLLECTIVE, STEP], [COLLECTIVE.replace("1536", "1540"), STEP], False),
        ([STEP], ["step (train.py:6)"], False),
        (["exists (genericpath.py:19)", STEP], ["log (train.py:2)", "step (train.py:6)"], False),
        (["get (queue.py:180)", STEP], ["check (train.py:2)", "step (train.py:6)"], False),
        (["get_rank (torch/distributed/distributed_c10d.py:1)", STEP], ["step (train.py:6)"], False),
    ],
)
def test_which_changes_of_a_stack_are_a_move(one, other, is_a_move):
    samples = [Stack(Worker(0), tuple(one)), Stack(Worker(0), tuple(other))]
    assert stacks_have_moved(samples) is is_a_move
    assert not stacks_have_moved([*samples, Stack(Worker(1), (COLLECTIVE, STEP))])


def test_nodes_that_cannot_be_asked_are_named_and_the_rest_is_captured(cluster):
    port, pid = cluster.ssh.settings["port"], cluster.rank(0, WORLD_SIZE=8)
    stop(pid)
    with (cluster.site / "nodes.csv").open("a") as sheet:
        sheet.write("\ngpu003,127.0.0.1:13,127.0.0.3\ngpu004,127.0.0.1:14,127.0.0.4")
    with Journal(cluster.site / ".rackctl") as journal:
        journal.host_keys.pin("gpu002", "ssh-ed25519 AAAA")
    cluster.configure(ssh=cluster.ssh.settings | {"timeout": 3})

    with socket.create_server(("127.0.0.4", port)):
        found = cluster.capture(nodes=("gpu004", "gpu003", "gpu002", "gpu001", "other"))

    assert (seen(found), cluster.verdict.culprits) == ([(0, "gpu001", pid)], (Worker(0, "gpu001"),))
    assert [each.partition(":")[0] for each in found.problems] == ["gpu002", "gpu003", "gpu004", "other"]
    assert ("is pinned" in found.problems[0], "refused" in found.problems[1]) == (True, True)


def test_a_py_spy_that_hangs_is_ended_and_the_states_remain(cluster):
    (cluster.folder / "py-spy").write_text(f"#!/bin/sh\necho $$ >>{cluster.folder}/spies\nexec sleep 900\n")
    (cluster.folder / "py-spy").chmod(0o755)
    cluster.ssh.environment["PATH"] = f"{cluster.folder}:{os.defpath}"
    stop(cluster.rank(0))

    found = cluster.capture(timeout=6, nodes=("gpu001",))

    assert found.problems == ("gpu001: a rank has no stack: py-spy had not finished after 2 s",)
    assert cluster.verdict.culprits == (Worker(0, "gpu001"),)
    assert [Path("/proc", each).exists() for each in (cluster.folder / "spies").read_text().split()] == [False] * 2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("old", [None, 1])
@pytest.mark.parametrize("step", [0, 5])
def test_ras_counts_that_rise_are_work_and_those_that_stand_a_hang(cluster, step, old):
    port = free_port()
    cluster.rank(0, RAS + WAITS, STEP=step, OLD=old, LISTEN=f"127.0.0.1:{port}", NCCL_RAS_ADDR=f"127.0.0.9:{port}")
    cluster.ssh.environment["PATH"] = os.defpath

    found = cluster.capture(nodes=("gpu001",))

    causes = [each.cause for each in cluster.verdict.findings]
    assert (found.is_moving, causes) == ((True, []) if step else (False, ["job.hang"]))


@pytest.mark.parametrize(("host", "job"), [("127.0.0.1", "1"), ("127.0.0.9", None)])
def test_ras_is_not_asked_of_another_job_or_at_the_jobs_own_address(cluster, host, job):
    address = f"{host}:{free_port()}"
    cluster.rank(0, RAS + WAITS, STEP=5, LISTEN=address, NCCL_RAS_ADDR=address, SLURM_JOB_ID=job or cluster.job.id)
    cluster.rank(1, NCCL_RAS_ADDR=address)

    assert not cluster.capture(nodes=("gpu001",)).is_moving
    assert not (cluster.folder / "asked").exists()


def test_the_counts_of_published_ras_reports():
    counts = {
        each.name: list(launches_in(each.read_text()).values()) for each in reference("training/ncclras").iterdir()
    }
    assert [counts[each] for each in ("healthy.txt", "passing-mismatch.txt", "missing-rank.json")] == [[], [6650], [0]]


def recorder_settings(folder, job_id):
    """What a job gets from the role's file."""
    text = (CHECKOUT / "roles/job_tools/templates/flight-recorder.sh.j2").read_text()
    script = f"set -eu\n{Template(text).render(job_tools_recorder_entries=2000)}\nenv -0"
    variables = {"SLURM_JOB_ID": job_id, "SLURM_RESTART_COUNT": "2"} if job_id else {}
    said = subprocess.run(["/bin/sh", "-c", script], cwd=folder, env=variables, capture_output=True, check=True).stdout
    return dict(each.split("=", 1) for each in said.decode().split("\0") if each.startswith("TORCH_"))


def test_the_roles_settings_put_the_dumps_where_a_job_is_expected_to_have_them(tmp_path):
    (folder := tmp_path / "a $(job) *").mkdir()
    dumps = Job("7", JobState.RUNNING, "RUNNING", folder=str(folder)).dump_folder(2)

    settings = recorder_settings(folder, "7")

    assert {settings["TORCH_FR_DUMP_TEMP_FILE"], settings["TORCH_NCCL_DEBUG_INFO_TEMP_FILE"]} == {f"{dumps}/rank_"}
    assert Path(dumps).is_dir()
    assert recorder_settings(folder, None) == {}


def test_the_role_pins_the_py_spy_that_the_tests_use():
    url = yaml.safe_load((CHECKOUT / "roles/job_tools/defaults/main.yml").read_text())["job_tools_py_spy_url"]
    assert json.dumps(url) in (CHECKOUT / "uv.lock").read_text()


def test_the_wheel_comes_through_apts_proxy_unless_its_host_is_direct(tmp_path):
    program, wheel = b"#!/bin/sh\n", io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tool-1.data/scripts/tool", program)

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + wheel.getvalue())

    def install(apt_settings):
        (tmp_path / "apt.conf").write_text(apt_settings)
        wanted = {
            "path": f"{tmp_path}/tool",
            "url": "http://127.0.0.1:9/",
            "sha256": hashlib.sha256(program).hexdigest(),
        }
        (tmp_path / "arguments").write_text(json.dumps({"ANSIBLE_MODULE_ARGS": wanted}))
        command = [sys.executable, CHECKOUT / "roles/job_tools/library/wheel_program.py", tmp_path / "arguments"]
        environment = {"APT_CONFIG": tmp_path / "apt.conf", "PATH": os.defpath}
        return json.loads(subprocess.run(command, env=environment, capture_output=True, check=False).stdout)

    need("apt-config")
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        proxy = f'Acquire::http::Proxy::127.0.0.1 "http://127.0.0.1:{server.server_port}";'
        assert "tool cannot be downloaded" in install('Acquire::http::Proxy::127.0.0.1 "DIRECT";')["msg"]
        assert [install(proxy)["changed"] for _ in range(2)] == [True, False]
    assert (tmp_path / "tool").read_bytes() == program


def with_a_recorder(prefix):
    return {"TORCH_FR_DUMP_TEMP_FILE": f"{prefix}dump_", "TORCH_NCCL_DEBUG_INFO_PIPE_FILE": prefix, "WORLD_SIZE": 4}


def test_dumps_are_asked_for_and_name_the_late_rank(cluster):
    settings = with_a_recorder("$(touch run) `touch run`;'\n")
    for rank in range(4):
        cluster.rank(rank, RECORDER + WAITS, **settings | ({"NUMBER": 8, "LATE": 1} if rank == 3 else {"NUMBER": 9}))

    found = cluster.capture()

    assert (found.is_moving, found.problems, sorted(cluster.evidence.dumps)) == (False, (), [0, 1, 2, 3])
    assert (cluster.verdict.culprits, cluster.verdict.findings[0].cause) == ((Worker(3, "gpu002"),), "job.rank_stuck")
    assert not (cluster.folder / "run").exists()


def test_the_dumps_that_a_capture_asked_for_count_only_until_the_next_step(tmp_path):
    files, saved = CapturedFiles(tmp_path / "attempt/live"), tmp_path / "saved/flight-recorder"
    note_step(files.folder, 7)
    saved.mkdir(parents=True)
    for rank, later in enumerate((b"asked for", b"written at a timeout")):
        files.add_dump(Worker(rank, "gpu001"), b"asked for")
        (saved / f"rank_{rank}").write_bytes(later)

    def left_at(step):
        return drop_outdated(tmp_path / "attempt", saved.parent, step), sorted(each.name for each in saved.iterdir())

    assert left_at(7) == left_at(None) == ([files.folder], ["rank_0", "rank_1"])
    assert left_at(8) == ([], ["rank_1"])


def test_rising_sequence_numbers_are_work_and_leave_no_dump_to_be_judged(cluster):
    cluster.rank(0, RECORDER + WAITS, NUMBER=9, STEP=1, **with_a_recorder(f"{cluster.folder}/"))
    assert (cluster.capture(nodes=("gpu001",)).is_moving, cluster.evidence.dumps) == (True, {})


def test_a_rank_is_not_blamed_because_its_node_could_not_be_asked_for_its_dump(cluster):
    for rank in range(3):
        cluster.rank(rank, RECORDER + WAITS, NUMBER=9, **with_a_recorder("./"))

    cluster.capture(nodes=(*ADDRESSES, "other"))

    assert (cluster.verdict.culprits, cluster.verdict.findings[0].cause) == ((), "job.hang")


def test_a_jobs_paths_reach_only_what_its_owner_can(cluster):
    shutil.copy(BIN / "py-spy", cluster.folder)
    cluster.ssh.environment["PATH"] = f"{cluster.folder}:{os.defpath}"
    pids = [cluster.rank(rank, user=OWNER, **with_a_recorder("./")) for rank in range(4)]
    (secret := cluster.folder / "secret").write_text("only for root")
    secret.chmod(0o600)
    (cluster.folder / "dump_0").symlink_to(secret)
    os.mkfifo(cluster.folder / "1.pipe", 0o600)
    os.mkfifo(cluster.folder / "dump_1")
    for name in ("2.pipe", "dump_3"):
        (cluster.folder / name).write_text("the owner's")
    os.mkfifo(cluster.folder / "3.pipe")
    for name in ("2.pipe", "3.pipe", "dump_3"):
        os.chown(cluster.folder / name, OWNER, OWNER)

    with os.fdopen(os.open(cluster.folder / "1.pipe", os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as roots_pipe:
        found = cluster.capture(uid=OWNER)
        assert roots_pipe.read() is None

    assert ([each.worker.pid for each in found.ranks if each.stacks], found.problems) == (pids, ())
    assert (cluster.folder / "2.pipe").read_text() == (found.folder / "gpu002/rank_3.dump").read_text() == "the owner's"
    assert not any("only for root" in each.read_text() for each in files_in([found.folder]))


@pytest.mark.slow
@pytest.mark.containers
def test_through_openssh_and_sudo(cluster):
    node, key = NodeContainer(f"rackctl-test-{uuid.uuid4().hex[:8]}"), cluster.site / "own_key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    try:
        cluster.configure(ssh={"port": node.create("gpu001", Path(f"{key}.pub").read_text()), "private_key": str(key)})
        output("cp", str(BIN / "py-spy"), f"{node.name}:/usr/local/bin/")
        job = [f"--env=SLURM_JOB_ID={cluster.job.id}", "--env=SLURMD_NODENAME=gpu001", f"--user={OWNER}:{OWNER}"]
        for rank, code in enumerate((WAITS, "os.kill(os.getpid(), 19)")):
            output(
                "exec", "--detach", *job, f"--env=RANK={rank}", "--workdir=/tmp", node.name, PYTHON, "-c", READY + code
            )
        states = f"ls /tmp/ready-* >/dev/null && ps -o state= -u {OWNER} | sort | xargs"
        wait_until(lambda: node.run(states)[1] == "S T", every=0.5)

        found = cluster.capture(uid=OWNER, nodes=("gpu001",))

        assert (cluster.verdict.culprits, node.run(states)[1]) == ((Worker(1, "gpu001"),), "S T")
        # The container's root may not trace, so py-spy has only the owner's rights, which Yama can limit.
        may_read = node.run("cat /proc/sys/kernel/yama/ptrace_scope")[1] not in ("1", "2", "3")
        assert (len(cluster.evidence.stacks), bool(found.problems)) == ((2, False) if may_read else (0, True))
    finally:
        node.remove()


TRAINS = """
import os, time, torch, torch.distributed as dist
from torch.utils.data import DataLoader
def wait_for_storage():
    open("waits", "w").close()
    while os.path.exists("hang"):
        time.sleep(0.2)
dist.init_process_group("gloo")
rank = dist.get_rank()
open(f"pid-{rank}", "w").write(str(os.getpid()))
for batch in DataLoader(range(10**6), num_workers=1):
    if rank == 2 and os.path.exists("hang"):
        wait_for_storage()
    time.sleep(0.02 * ((int(batch) + rank) % 4 == 0) + 0.01)
    dist.all_reduce(batch)
    if rank == 0:
        print("step", int(batch) // 4, flush=True)
"""


@pytest.mark.slow
def test_the_command_on_torchrun_under_slurm(cluster):
    need("torchrun")
    folder, log = cluster.folder, cluster.folder / "log"
    (folder / "train.py").write_text(TRAINS)
    torchrun = "torchrun --nnodes=2 --nproc_per_node=2 --node_rank=$SLURM_NODEID --redirects=1 --tee=1 train.py"
    (folder / "job.sh").write_text(
        f"#!/bin/sh\nexport GLOO_SOCKET_IFNAME=lo\nexec srun sh -c {shlex.quote(torchrun)}\n"
    )

    def stacks(*options):
        return rackctl("job", "stacks", job, "--interval=0", "--site", cluster.site, *options)

    def why_of_the_job():
        return rackctl("job", "why", job, "--json", "--site", cluster.site).json

    def goes_on():
        before = log.read_text().count("step") if log.exists() else 0
        wait_until(lambda: log.exists() and log.read_text().count("step") > before + 5, 300)

    with running_slurm(*ADDRESSES) as slurm:
        cluster.configure(scheduler={"slurm": True, "via": shlex.join(slurm.via)})
        job = slurm.run(f"sbatch --parsable --nodes=2 --chdir={folder} --output={log} {folder}/job.sh")
        try:
            goes_on()
            at_work = stacks("--json")
            assert (at_work.status, at_work.json["moving"], at_work.json["findings"]) == (0, True, []), at_work.out
            assert sorted(each["rank"] for group in at_work.json["stacks"] for each in group["ranks"]) == [0, 1, 2, 3]
            goes_on()

            (folder / "hang").touch()
            wait_until((folder / "waits").exists)
            hanging = stacks()
            print(hanging.out)
            assert hanging.out.split("\n\n")[1].startswith("rank 2 on gpu002\n    wait_for_storage (train.py:")
            assert "ranks 0-1,3 on gpu[001-002]\n    all_reduce (" in hanging.out
            assert "Suspects:  rank 2 on gpu002" in hanging.out
            assert why_of_the_job()["suspects"] == [{"rank": 2, "host": "gpu002"}]
            (folder / "hang").unlink()
            goes_on()
            assert why_of_the_job()["findings"] == []

            stop(pid := int((folder / "pid-1").read_text()))
            stopped = stacks("--json", "--output", folder / "out")
            why = rackctl("job", "why", folder / "out", "--json", "--site", cluster.site).json
            assert (stopped.status, stopped.json["moving"], state_of(pid)) == (1, False, "T")
            assert stopped.json["stacks"][0]["ranks"] == [{"rank": 1, "host": "gpu001", "pid": pid}]
            assert stopped.json["culprits"] == why["culprits"] == [{"rank": 1, "host": "gpu001"}]
            assert stopped.json["class"] == why["class"]
            assert "already has files" in stacks("--output", folder / "out").err
            os.kill(pid, signal.SIGCONT)
            goes_on()
        finally:
            slurm.run(f"scancel {job}")
            wait_until(lambda: not slurm.run(f"squeue --noheader --jobs={job}"), every=0.5)
        assert "is CANCELLED, not running" in stacks().err


@pytest.mark.parametrize(("job", "said"), [("train.log", "is not a Slurm job's id"), ("7", "scheduler: {slurm: true}")])
def test_what_the_command_cannot_run_on(tmp_path, job, said):
    (tmp_path / "site.yml").write_text("{}")
    (tmp_path / "nodes.csv").write_text("name,bmc\ngpu001,127.0.0.1:9")
    result = rackctl("job", "stacks", job, "--site", tmp_path)
    assert (result.status, said in result.err) == (2, True), result.err
