"""Software rollouts with the real roles and apt, on containers under a real Slurm."""

import shlex

import pytest
import yaml

from tests.harness import finish, spawn, wait_until
from tests.rollouts import stages
from tests.slurm import running_slurm

pytestmark = [pytest.mark.containers, pytest.mark.slow, pytest.mark.timeout(2400)]
SURVEY = """
wc -l </var/lib/stand-in/boots; wc -l </run/stand-in/fabric-manager-starts; uname -r
cd /run/stand-in/sys/module && cat nvidia/version mlx5_core/version nvidia_peermem/built-for
dpkg-query --show '--showformat=${db:Status-Abbrev}${Package} ${Version}\\n' 'nvidia-fabricmanager*' | grep ^.i
"""
SECURITY_SOURCE = """
. /etc/os-release
echo "deb [trusted=yes] http://127.0.0.1:8099/security $VERSION_CODENAME-security stable" >>/etc/apt/sources.list
"""


def survey(lab, name):
    return lab.container(name).run(SURVEY)[1].splitlines()


def apply(lab, slurm, variables, *planning, beside_a_job=False):
    (lab.folder / "host_vars/gpu001.yml").write_text(
        yaml.safe_dump(variables | {"ansible_port": lab.floor.backing.port})
    )
    before, posts = survey(lab, "gpu001"), lab.server().history.posts
    job = slurm.start_job("gpu001") if beside_a_job else None
    planned = lab.run("software", "plan", *planning)
    assert planned.status == 0, planned.out
    running = spawn("software", "apply", "--yes", "--json", "--site", lab.folder)
    slurm.expect_reboot()
    if job:
        wait_until(lambda: "waiting for job" in lab.run("software", "status").out, every=1)
        assert (slurm.state("gpu001"), survey(lab, "gpu001")) == ("draining,rackctl:software", before)
        slurm.end_jobs()
    wait_until(lambda: lab.server().history.posts > posts or running.poll() is not None, 900, every=1)
    if job:
        assert slurm.run(f"squeue --noheader --states=all --jobs={job} --format=%T") == "COMPLETED"
        (slurm.folder / "end").unlink()
    slurm.report_reboot("gpu001")
    result = finish(running)
    assert (result.status, stages(result)) == (0, {"gpu001": "done"}), result.out
    wait_until(lambda: slurm.state("gpu001") == "idle,none")
    return planned.json["plan"]["groups"][0]


def test_the_driver_goes_to_another_branch_and_back_and_so_do_doca_and_the_kernel(start_lab):
    lab = start_lab(nodes=1, containers=True)
    assert lab.up().status == 0
    assert lab.run("software", "plan").json["plan"]["current"] == "gpu001"
    first = survey(lab, "gpu001")
    assert first[3:] == ["580.126.16", "25.10.1", "25.10.1", "hi nvidia-fabricmanager 580.126.16-1ubuntu1"]
    with running_slurm("gpu001") as slurm:
        lab.edit(scheduler={"commands": None, "slurm": True, "via": shlex.join(slurm.via)}, polling={"scheduler": 0.5})

        group = apply(lab, slurm, {"nvidia_driver_version": "570.172.08"}, beside_a_job=True)

        assert group["roles"] == ["nvidia_driver", "dcgm_exporter"]
        paired = "hi nvidia-fabricmanager-570 570.172.08-1ubuntu1"
        assert survey(lab, "gpu001") == ["3", "1", first[2], "570.172.08", "25.10.1", "25.10.1", paired]

        lab.container("gpu001").run(SECURITY_SOURCE)
        doca = {"infiniband_doca_version": "3.2.2", "infiniband_doca_repository": "http://127.0.0.1:8099/doca-3.2.2"}
        apply(lab, slurm, doca | {"boot_kernel_version": "6.8.0-90-generic"}, "--security-updates", beside_a_job=True)

        assert survey(lab, "gpu001") == ["4", "1", "6.8.0-90-generic", "580.126.16", "25.10.2", "25.10.2", first[-1]]
        assert lab.container("gpu001").run("dpkg-query --show gcc-12")[1].split() == ["gcc-12", "12.3.0+security1"]

        apply(lab, slurm, {})

        assert survey(lab, "gpu001") == ["5", *first[1:]]
    assert lab.report()["violations"] == []
