"""`up` killed with SIGKILL and run again, and two of them at once."""

import random
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from provisioning.workflows.bringup.up import STEPS
from tests.fleet import stopped_at_the_bmc
from tests.harness import finish, wait_until


def assert_the_usual_end(lab, result, faulty, *, logins_may_be_left=False):
    report, good = lab.report(), sorted(set(lab.floor.servers) - set(faulty))
    assert result.states == {**dict.fromkeys(good, "ready"), **dict.fromkeys(faulty, "failed")}, result.out
    assert report["maas"]["machines"] == dict.fromkeys(good, "Deployed")
    for name in good:
        assert [report["servers"][name][key] for key in ("installs", "commissionings", "enlisted_itself")] == [1, 1, 0]
        assert len(lab.server(name).jobs) == 1
    assert lab.tickets() == [(f"{name}-1", "open", cause) for name, cause in faulty.items()]
    assert [path.name for path in (lab.folder / ".rackctl/tickets").glob("*")] == [f"{name}-1.md" for name in faulty]
    assert [each for each in report["violations"] if not (logins_may_be_left and "are open" in each["what"])] == []


@pytest.mark.parametrize("faulty", [{}, {"gpu001": "gpu.missing"}], ids=["good", "faulty"])
def test_killed_at_every_step_boundary_and_around_every_write(start_lab, tmp_path, faulty):
    lab = start_lab(faults=list(faulty.items()), speed=600)
    (points := tmp_path / "points").touch()
    program = (Path(__file__).with_name("die_at_each_point.py"), points)

    for _ in range(200):
        if (result := lab.up(program=program)).status != -signal.SIGKILL:
            break

    assert_the_usual_end(lab, result, faulty)
    boundaries = [f"{step} running" for step in STEPS] + ["ready ready"]
    expected = (
        ["after ticket gpu001-1 open"]
        if faulty
        else [f"{side} gpu001 {each}" for each in boundaries for side in ("before", "after")]
    )
    assert set(expected) <= set(points.read_text().splitlines())


@pytest.mark.slow
def test_a_bond_and_a_mirror_are_built_whole_however_often_it_is_killed(start_lab, tmp_path):
    lab = start_lab(heads=1, bonded=True, new_maas=True, speed=600)
    (points := tmp_path / "points").touch()
    program = (Path(__file__).with_name("die_at_each_point.py"), points)

    for command in (("maas", "setup"), ("up",)):
        runs = (lab.run(*command, "--yes", program=program) for _ in range(300))
        result = next(each for each in runs if each.status != -signal.SIGKILL)
        assert result.status == 0, result.out

    assert_the_usual_end(lab, result, {})
    system, reached = lab.server("head01").system, points.read_text()
    assert (bool(system.mirror), [each.name for each in system.devices if each.address]) == (
        True,
        ["bond0", "bond0.100"],
    )
    assert [each for each in ("ipranges/", "raids/", "create_bond") if each not in reached] == []


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_killed_at_random_moments(start_lab, seed):
    chance, faulty = random.Random(seed), {"gpu003": "link.down"}
    lab = start_lab(nodes=4, seed=seed, speed=400, faults=list(faulty.items()), latency=0.003)
    lab.edit(limits={"workers": 4})

    def traffic():
        return lab.floor.maas.requests + sum(bmc.service.traffic.requests for bmc in lab.floor.bmcs.values())

    kills = 0
    for _ in range(14):
        process, moment = lab.spawn_up(), traffic() + chance.randint(15, 200)
        wait_until(lambda: traffic() >= moment or process.poll() is not None)  # noqa: B023
        time.sleep(chance.random() / 10)
        process.kill()
        kills += finish(process).status == -signal.SIGKILL

    assert kills >= 8
    # A login whose reply never arrived cannot be known to anyone. It ends with the BMC's idle timeout.
    assert_the_usual_end(lab, lab.up(), faulty, logins_may_be_left=True)


def test_no_other_run_takes_a_node_whose_evidence_is_being_gathered(start_lab):
    lab = start_lab(faults=[("gpu001", "psu.failed")], speed=2400)
    with stopped_at_the_bmc(lab, "gpu001", "up", "--yes", path="Lclog"):
        assert lab.run("status").states == {"gpu001": "failed"}
        assert lab.run("up", "--plan").json["plan"] == {"gpu001": "driven"}


def test_two_runs_at_once_never_drive_the_same_node(start_lab):
    faulty = {"gpu004": "psu.failed"}
    lab = start_lab(nodes=6, faults=list(faulty.items()), speed=600)

    runs = [lab.spawn_up("gpu[001-004]"), lab.spawn_up("gpu[002-006]"), lab.spawn_up()]

    assert all(finish(run).status in (0, 1) for run in runs)
    assert_the_usual_end(lab, lab.run("status"), faulty)
    assert {len(server.history.power_ons) for name, server in lab.floor.servers.items() if name not in faulty} == {4}
    with sqlite3.connect(lab.folder / ".rackctl/journal.sqlite") as journal:
        starts = dict(journal.execute("SELECT node, count(*) FROM events WHERE text = 'audit running' GROUP BY node"))
    assert [starts[name] for name in lab.floor.servers if name not in faulty] == [1] * 5
