"""Jobs on a real Slurm whose nodes are the lab's. Their processes run on this machine."""

import os
import re
import shlex
import shutil
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness import CHECKOUT, need, spawn, wait_until
from tests.slurm import running_slurm

# Each node gets its own host name, so that the logs name it as a real one would.
_TORCHRUN = """#!/bin/sh
export GLOO_SOCKET_IFNAME=lo
# Debian's torchrun cannot read its own default for these under Python 3.11. No job here has a rank 9.
export PET_REDIRECTS=9:1 PET_TEE=9:1
exec unshare --uts --mount sh -c \\
  'hostname "$SLURMD_NODENAME" && mount --bind {folder}/hosts /etc/hosts && exec {torchrun} "$@"' sh "$@"
"""


class Cluster:
    def __init__(self, lab, slurm, folder):
        self.lab, self.slurm, self.folder = lab, slurm, folder

    def submit(self, script, options=""):
        (self.folder / "job.sh").write_text(f"#!/bin/bash\n{script}\n")
        return self.slurm.run(f"sbatch --parsable --chdir={self.folder} {options} {self.folder}/job.sh")

    def submit_the_example(self, options, bug=""):
        """The guide's job. A `bug` is a line that each step begins with."""
        need("torchrun")
        example, tools = CHECKOUT / "docs/guides/training", self.folder / "bin"
        code = (example / "train.py").read_text()
        (self.folder / "train.py").write_text(code.replace("    batch = ", f"    {bug}\n    batch = "))
        hosts = enumerate(("localhost", *self.lab.floor.servers), 1)
        (self.folder / "hosts").write_text("".join(f"127.0.0.{number} {name}\n" for number, name in hosts))
        tools.mkdir(exist_ok=True)
        (tools / "torchrun").write_text(_TORCHRUN.format(folder=self.folder, torchrun=shutil.which("torchrun")))
        (tools / "torchrun").chmod(0o755)
        path = os.pathsep.join(each for each in os.get_exec_path() if not each.startswith(sys.prefix))
        how = f"env PATH={tools}:{path} RANKS_PER_NODE=1 sbatch --parsable --chdir={self.folder}"
        return self.slurm.run(f"{how} {options} {example}/train.sbatch")

    def watch(self, job, *flags):
        return spawn("job", "watch", job, *flags, "--json", "--site", self.lab.folder)

    @contextmanager
    def intercepting(self, commands, instead):
        """The gate is swapped whole: a half-written one would answer a running command with nothing."""
        gate, new, usual = (self.slurm.folder / each for each in ("gate", "gate.new", "gate.usual"))
        usual.write_text(gate.read_text())
        new.write_text(f'case "$*" in {commands}) {instead} ;; esac\n{usual.read_text()}')
        new.replace(gate)
        yield
        usual.replace(gate)

    def shown(self, job, fields="State,RestartCnt,NodeList"):
        columns = ",".join(f"{each}:0@" for each in fields.split(","))
        row = self.slurm.run(f"squeue --noheader --states=all --jobs={job} --Format={columns}")
        return " ".join(row.replace("@", " ").split())

    def wait_for(self, job, shown, fields="State,RestartCnt,NodeList"):
        wait_until(lambda: self.shown(job, fields) == shown, 240, every=0.2)

    def drained(self):
        return self.slurm.run("sinfo --noheader --Node --states=drain --format=%N,%E").split()

    def steps(self, job):
        log = self.folder / f"slurm-{job}.out"
        return [int(each) for each in re.findall(r"(?m)^0: step (\d+) loss", log.read_text() if log.exists() else "")]

    def rank_on(self, job, node):
        wanted = {
            f"SLURM_JOB_ID={job}",
            f"SLURMD_NODENAME={node}",
            "LOCAL_RANK=0",
            f"SLURM_CONF={self.slurm.folder}/slurm.conf",
        }
        for each in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if wanted <= set(each.read_text(errors="replace").split("\0")):
                    return int(each.parent.name)
        raise AssertionError(f"job {job} has no rank on {node}")


@contextmanager
def cluster_of(lab, folder, **how):
    folder.mkdir()
    with running_slurm(*lab.floor.servers, **how) as slurm:
        scheduler = {"commands": None, "slurm": True, "via": shlex.join(slurm.via)}
        lab.edit(scheduler=scheduler, polling={"scheduler": 0.5}, jobs={"interval": 0.5})
        yield Cluster(lab, slurm, folder)
