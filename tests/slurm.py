"""A real Slurm, with its own munge, in a network namespace of its own."""

import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.harness import need, wait_until

_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=0
RebootProgram=/bin/true
ResumeTimeout=600
PartitionName=all Nodes=ALL Default=YES MaxTime=60 State=UP
"""
_RESUMES_WAIT_FOR_THE_BOOT = """
case "$*" in *State=RESUME*) while [ -e {folder}/booting ]; do sleep 0.1; done ;; esac
exec "$@"
"""
_LEAST_UPTIME = 4


def _end_all_in(namespace):
    """Jobs and their slurmstepd outlive a slurmd that is killed. Only what we started is in our namespace."""
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with suppress(OSError):
            if link.readlink() == namespace:
                os.kill(int(link.parts[2]), signal.SIGKILL)


class Slurm:
    def __init__(self, stack, folder, names):
        self._stack, self.folder, self._slurmds = stack, folder, {}
        nodes = (
            f"NodeName={name} NodeAddr=127.0.0.1 NodeHostname={name} Port={7000 + at}\n"
            for at, name in enumerate(names)
        )
        (folder / "slurm.conf").write_text(
            "".join(nodes) + _SETTINGS.format(host=socket.gethostname().split(".")[0], folder=folder)
        )
        (folder / "state").mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        # Slurm resolves no address on a host that has only 127.0.0.1.
        script = f"ip link set lo up && ip address add 192.0.2.1/32 dev lo && touch {folder}/up && exec sleep infinity"
        holder = self._start("unshare", "--net", "sh", "-c", script)
        wait_until((folder / "up").exists, 20)
        stack.callback(_end_all_in, Path(f"/proc/{holder.pid}/ns/net").readlink())
        (folder / "gate").write_text(_RESUMES_WAIT_FOR_THE_BOOT.format(folder=folder))
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]
        self.via = [*inside, "sh", f"{folder}/gate"]
        own = (f"--{each}-file={folder}/munge.{each}" for each in ("key", "pid", "seed"))
        self._start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *own)
        wait_until((folder / "munge.socket").exists, 20)
        self.controller = self._start(*self.via, "slurmctld", "-D")
        for name in names:
            self._slurmds[name] = self._start(*self.via, "slurmd", "-D", "-N", name)
        wait_until(lambda: self.run("sinfo --noheader --format=%T", check=False) == "idle", 60)

    def _start(self, *command):
        log = self._stack.enter_context((self.folder / "log").open("a"))
        process = self._stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        self._stack.callback(process.kill)
        return process

    def run(self, command, check=True):
        return subprocess.run(
            [*self.via, *shlex.split(command)], capture_output=True, text=True, check=check
        ).stdout.strip()

    def state(self, name):
        return self.run(f"sinfo --noheader --nodes={name} --format=%T,%E")

    def flags(self, name):
        return self.run(f"sinfo --noheader --nodes={name} --Format=StateComplete:0").split("+")

    def start_job(self, name):
        """Returns its id. It ends when `end_jobs` is called."""
        script = f"until [ ! -d {self.folder} -o -e {self.folder}/end ]; do sleep 0.2; done"
        job = self.run(f"sbatch --parsable --nodelist={name} --output=/dev/null --chdir=/ --wrap='{script}'")
        wait_until(lambda: self.run(f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
        return job

    def end_jobs(self):
        (self.folder / "end").touch()

    def lose_contact(self, name):
        """Sooner than Slurm would notice it."""
        self._stop_slurmd(name)
        self.run(f"scontrol update NodeName={name} State=NoResp")

    def expect_reboot(self):
        """No resume gets through until `report_reboot`, since the lab's server is back sooner than any real one."""
        (self.folder / "booting").touch()

    def report_reboot(self, name):
        """Slurm downs a node that booted after its resume. It counts whole seconds, and `-b` starts the uptime at 0."""
        self.expect_reboot()
        stopped_at = self.boot(name)
        wait_until(lambda: self._booted_at(name) > stopped_at - 2, every=0.2)
        time.sleep(_LEAST_UPTIME)
        (self.folder / "booting").unlink()

    def boot(self, name):
        """Returns when it was stopped."""
        self._stop_slurmd(name)
        stopped_at = time.time()
        self._slurmds[name] = self._start(*self.via, "slurmd", "-D", "-b", "-N", name)
        return stopped_at

    def _stop_slurmd(self, name):
        self._slurmds[name].kill()
        self._slurmds[name].wait()

    def _booted_at(self, name):
        found = re.search(r"BootTime=(\d+)", self.run(f"env SLURM_TIME_FORMAT=%s scontrol show node {name}"))
        return int(found[1]) if found else 0


@contextmanager
def running_slurm(*names, shows_log=True):
    if os.geteuid() != 0:
        need(None, "root, for Slurm in a network namespace")
    for program in ("slurmctld", "slurmd", "sbatch", "munged", "ip"):
        need(program)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        log = Path(folder, "log")
        log.touch()
        # pytest shows it only for a test that failed.
        stack.callback(lambda: shows_log and print(log.read_text(errors="replace")))
        yield Slurm(stack, Path(folder), names)
