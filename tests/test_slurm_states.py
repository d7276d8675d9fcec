"""How the states of a real Slurm are read, and what a drain and a resume do to a node that Slurm reboots."""

import json
import shlex

import pytest

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.schedulers.slurm import Slurm
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError
from provisioning.model.scheduling import SchedulerState
from provisioning.model.status import NodeStatus
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.node.scheduler import require_idle
from provisioning.workflows.node.task import NodeTask, Options
from tests.harness import wait_until
from tests.slurm import running_slurm

NAMES = ["busy", "odd", "failing", "drained", "down", "plain", "ours", "staying", "waiting"]


@pytest.fixture(scope="module")
def slurm():
    with running_slurm(*NAMES) as running:
        # As with ssh, a shell reads the words again, and may print a greeting.
        through_a_shell = [*running.via, "sh", "-c", 'echo Welcome, user@head/1; eval "$*"', "sh"]
        running.driver = Slurm(through_a_shell, running.folder, 60, 0, Clock())
        running.state_of = lambda name: running.driver.state_of(name, fresh=True)
        yield running


@pytest.fixture
def context(slurm, tmp_path):
    (tmp_path / "nodes.csv").write_text(
        "name,bmc\n" + "".join(f"{name},192.0.2.{NAMES.index(name) + 1}\n" for name in NAMES)
    )
    settings = {"scheduler": {"slurm": True, "via": shlex.join(slurm.via)}, "polling": {"scheduler": 1}}
    (tmp_path / "site.yml").write_text(json.dumps(settings))
    with Context(load_site(tmp_path)) as context:
        context.scheduler = slurm.driver
        yield context


def drain_of(context, name, rollout="firmware"):
    options = Options(print, uses_bmc=False, rollout=rollout)
    return NodeTask(context, options, context.site.nodes[NAMES.index(name)], {}, NodeStatus(name)).drain


def test_job_arrays_and_odd_reasons_hide_no_job_and_no_drain(slurm):
    slurm.run("sbatch --hold --array=1-4,6-10%2 --output=/dev/null --wrap=true")
    job = slurm.start_job("busy")
    reason = "fan, noisy | a@b\nbusy/idle/none\nbusy,idle,none\t\x1bé " + "x" * 150
    slurm.run(f"scontrol update NodeName=odd State=DRAIN {shlex.quote(f'Reason={reason}')}")
    slurm.run("scontrol update NodeName=failing State=FAIL Reason=rackctl:not-a-drain")

    assert slurm.state_of("busy").busy_with.startswith(f"job {job} (ends by 2")
    assert slurm.state_of("odd") == SchedulerState(False, None, " ".join(reason.replace("\x1b", " ").split()))
    assert slurm.state_of("failing") == SchedulerState(False, None, "rackctl:not-a-drain")
    assert slurm.driver.down(fresh=True) & {"busy", "odd", "failing"} == {"odd", "failing"}


def test_a_reboot_is_waited_for_and_neither_it_nor_a_reason_is_lost(slurm, context):
    ours, staying = drain_of(context, "ours"), drain_of(context, "staying")
    assert [each.await_idle(fresh=True, assumes_idle=False) for each in (ours, staying)] == [None, None]
    slurm.run("scontrol update NodeName=drained State=DRAIN Reason=fan")
    slurm.run("scontrol update NodeName=down State=DOWN Reason=dimm")
    slurm.run("scontrol reboot drained,down,plain,ours")
    slurm.run("scontrol reboot nextstate=down staying")
    rebooted = ["drained", "down", "plain", "ours", "staying"]
    wait_until(lambda: all("reboot_issued" in slurm.flags(name) for name in rebooted), every=0.2)
    assert slurm.driver.down(fresh=True) >= set(rebooted)

    for name, reason in (("drained", "fan"), ("down", "dimm")):
        for drain in (drain_of(context, name), drain_of(context, name, None)):
            assert drain.await_idle(fresh=False, assumes_idle=False) == Wait(1, "waiting for a reboot by the scheduler")
            drain.begin_if_possible()
            assert (drain.undo(), slurm.state(name)) == (None, f"reboot^,{reason} : reboot issued")
    require_idle(context, ["down"], drained=False)
    with pytest.raises(RackctlError, match="is rebooting down"):
        require_idle(context, ["down"], drained=True)

    plain = drain_of(context, "plain")
    assert isinstance(plain.await_idle(fresh=False, assumes_idle=False), Wait)
    assert (ours.undo(), "reboot_issued" in slurm.flags("ours"), "drain" in slurm.flags("ours")) == (None, True, False)

    for name in rebooted:
        slurm.boot(name)
    wait_until(lambda: not any("reboot_issued" in slurm.flags(name) for name in rebooted), every=0.2)
    assert (plain.await_idle(fresh=False, assumes_idle=False), slurm.state("plain")) == (
        None,
        "drained,rackctl:firmware",
    )
    assert [slurm.state_of(name).takes_jobs for name in ("ours", "down", "drained")] == [True, True, False]
    assert staying.undo() == "rackctl:firmware : reboot issued : reboot complete"
    assert slurm.flags("staying") == ["down"]


def test_a_resume_keeps_a_reboot_that_waits_for_a_job(slurm, context):
    slurm.start_job("waiting")
    slurm.run("scontrol reboot waiting")
    drain = drain_of(context, "waiting")
    assert drain.await_idle(fresh=False, assumes_idle=False).reason.startswith("waiting for job")
    assert slurm.flags("waiting") == ["allocated", "drain", "reboot_requested"]
    assert (drain.undo(), slurm.flags("waiting")[:2]) == (None, ["allocated", "reboot_requested"])


def answering(tmp_path, states, queue=""):
    for name, text in (("sinfo", states), ("squeue", queue)):
        (tmp_path / name).write_text(text)
    return Slurm(["sh", "-c", 'cat "$0"'], tmp_path, 60, 0, Clock()).state_of("n1", fresh=True)


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        ("idle+cloud+powered_down", "none", SchedulerState(True, is_powered_down=True)),
        ("idle+maintenance+reserved+planned", "none", SchedulerState(True)),
        ("idle+drain+maintenance", "mine", SchedulerState(False, None, "mine")),
        ("idle+completing", "none", SchedulerState(True, "its jobs, as it is idle+completing")),
        (
            "mixed+drain",
            "rackctl:repair",
            SchedulerState(False, "its jobs, as it is mixed+drain", our_reason="rackctl:repair"),
        ),
        ("down+not_responding", "Not responding", SchedulerState(False, None, "Not responding", True, True)),
        ("unknown+drain", "mine", SchedulerState(False, None, "mine", True, False)),
        ("idle+drain+invalid_reg", "Low RealMemory", SchedulerState(False, None, "Low RealMemory", True, False)),
    ],
)
def test_states_that_take_long_to_bring_about(tmp_path, state, reason, expected):
    assert answering(tmp_path, f"n1/{state}/{reason}/end-of-node\n") == expected


@pytest.mark.parametrize(
    ("states", "queue"),
    [("n1/none/end-of-node\n", ""), ("n1/novel/none/end-of-node\n", ""), ("n1/idle/none/end-of-node\n", "1@n[1@N/A\n")],
)
def test_an_answer_that_cannot_be_read_means_busy(tmp_path, states, queue):
    with pytest.raises(SchedulerError, match="cannot be read"):
        answering(tmp_path, states, queue)
