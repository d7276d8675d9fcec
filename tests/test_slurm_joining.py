"""When a new node is let into a real Slurm. The servers are the lab's, and no role is applied."""

import shlex

import pytest

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.schedulers.slurm import Slurm
from provisioning.drivers.schedulers.slurm_host import ControllerHost
from provisioning.model.clock import Clock
from tests.harness import wait_until
from tests.slurm import running_slurm

CPUS = {"sockets": 1, "cores_per_socket": 1, "threads_per_core": 1}


def connect(lab, slurm, section, **more):
    (lab.folder / "group_vars/all.yml").write_text("slurm_munge_key: unused\n")
    scheduler = {"commands": None, "slurm": True, "via": shlex.join(slurm.via)}
    lab.edit(scheduler=scheduler, slurm={"profiles": {"xe9680": CPUS}} | section, **more)


def test_only_a_node_that_passes_and_that_nobody_else_drained_is_resumed(start_lab):
    lab = start_lab(nodes=4, installed=True, speed=2400)
    assert set(lab.run("adopt", "--state", "pending", "--yes").states.values()) == {"ready"}
    names = list(lab.floor.servers)
    with running_slurm(*names) as slurm:
        connect(lab, slurm, {}, service_hosts=[{"name": "head1", "address": "127.0.0.1", "roles": ["slurm"]}])
        for name in names[:3]:
            slurm.run(f"scontrol update NodeName={name} NodeAddr={lab.server(name).system.address}")
        slurm.run("scontrol update NodeName=ALL State=DRAIN Reason=rackctl:new")
        slurm.run("scontrol update NodeName=gpu001 State=DRAIN Reason='rackctl:new : Not responding'")
        slurm.run("scontrol update NodeName=gpu002 State=DRAIN Reason='fan, noisy'")
        lab.inject("gpu003", "gpu.missing")

        result = lab.run("configure", "--yes")

        assert list(result.states.values()) == ["ready", "ready", "failed", "ready"], result.out
        assert result.causes("gpu004", "warning") == ["scheduler.not_joined"]
        assert "Slurm has it at 127.0.0.1" in result.nodes["gpu004"]["findings"][0]["evidence"][0]
        states = ["idle,none", "drained,fan, noisy", "drained,rackctl:new", "drained,rackctl:new"]
        wait_until(lambda: [slurm.state(name) for name in names] == states, every=0.2)


@pytest.mark.slow
def test_up_joins_the_sites_own_controller_only_with_the_nodes_that_it_lists(start_lab):
    lab = start_lab(nodes=3, speed=4800)
    with running_slurm("gpu001", "gpu002") as slurm:
        connect(lab, slurm, {"controller": "127.0.0.1"})
        slurm.run("scontrol update NodeName=gpu002 State=DRAIN Reason=mine")

        result = lab.up()

        assert result.states == {"gpu001": "ready", "gpu002": "ready", "gpu003": "failed"}, result.out
        assert result.causes("gpu003") == ["scheduler.node_unlisted"]
        wait_until(lambda: slurm.state("gpu001") == "idle,none", every=0.2)
        assert slurm.state("gpu002") == "drained,mine"
        assert "node gpu001 reason set to: rackctl:bring-up" in (slurm.folder / "log").read_text()
    assert lab.report()["violations"] == []


@pytest.mark.parametrize(
    ("script", "was_reached", "counts_as_empty"),
    [
        ("exit 255", False, True),
        ("exit 255", True, False),
        ('test "$0" = find', True, True),
        ('test "$0" = find && echo /etc/slurm/slurm.conf', True, False),
    ],
    ids=["never reached", "fallen silent", "not set up", "slurmctld is down"],
)
def test_a_controller_has_no_nodes_only_if_it_cannot_exist_yet(tmp_path, script, was_reached, counts_as_empty):
    via, pin_file = ["sh", "-c", script], tmp_path / "pin"
    if was_reached:
        pin_file.touch()
    slurm = Slurm(via, tmp_path, 60, 0, Clock(), ControllerHost(via, tmp_path, 60, pin_file, lambda: False))

    if counts_as_empty:
        assert slurm.state_of("gpu001", fresh=True) is None
    else:
        with pytest.raises(SchedulerError, match="exited with"):
            slurm.state_of("gpu001", fresh=True)
