"""`watch`, `drain` and `resume` on lab nodes."""

import re
import shlex
import signal
from pathlib import Path

import pytest

from provisioning.lab.scheduler import COMMANDS
from tests.fleet import drain_by_hand, resume_by_hand, ticket_text
from tests.harness import finish, spawn, wait_until
from tests.rollouts import assert_all_is_well, in_service
from tests.slurm import running_slurm


def fleet(start_lab, nodes=2, **spec):
    return in_service(start_lab, **{"nodes": nodes, "outdated": False, "speed": 120} | spec)


def act(lab, *more, **how):
    result = lab.run("watch", "--once", "--act", *more, **how)
    assert result.status in (0, 1), result.out
    return result


def done(result, name="gpu001"):
    return [each["text"] for each in result.json["watch"]["events"] if each["node"] == name]


def waits_for(result, name="gpu001"):
    return (result.nodes[name]["watch"] or {}).get("waits_for")


def drained(lab):
    return lab.floor.scheduler.drained()


def end_job(lab, name="gpu001"):
    lab.server(name).faults.pop("node.runs_job")
    lab.floor.scheduler.end_job(name)


def metrics(lab):
    lines = (lab.folder / "report/rackctl.prom").read_text().splitlines()
    return {name: float(value) for name, _, value in (each.rpartition(" ") for each in lines if each[0] != "#")}


def section(lab, name):
    page = (lab.folder / "report/report.html").read_text()
    return " ".join(re.sub("<[^>]+>", " ", page.split(f'id="{name}">')[1].split("</section>")[0]).split())


@pytest.mark.skips_waits
def test_an_xid_is_drained_left_to_its_job_rebooted_loaded_and_resumed(start_lab):
    lab = fleet(start_lab)
    lab.inject("gpu001", "node.runs_job")
    lab.inject("gpu001", "gpu.xid_once")

    assert (lab.run("watch", "--act", "--plan").status, lab.tickets(), drained(lab)) == (1, [], [])
    looked = lab.run("watch", "--once")
    assert (looked.status, looked.nodes["gpu001"]["watch"]["action"], drained(lab)) == (1, "drain", [])
    assert [each.service.traffic.writes for each in lab.floor.bmcs.values()] == [[], []]

    waiting = act(lab)
    assert (done(waiting), waits_for(waiting), drained(lab)) == (["drained for gpu.xid"], "jobs", ["gpu001"])
    shown = {name: (each["fit"], each["scheduler"]["state"]) for name, each in lab.run("status").nodes.items()}
    assert shown == {"gpu001": ("no", "draining"), "gpu002": ("yes", "idle")}
    assert "jobs gpu001 it is drained, and still runs a-job" in section(lab, "waiting")
    assert metrics(lab)['rackctl_node_scheduler_state{node="gpu001",state="draining"}'] == 1
    assert (metrics(lab)["rackctl_spare_nodes"], lab.server().history.posts) == (1, 1)

    end_job(lab)
    result = act(lab)

    assert (result.status, done(result), lab.server().history.posts) == (0, ["tried: reboot", "resumed"], 2), result.out
    [kernel_log] = lab.folder.glob(".rackctl/evidence/gpu001/*-restart/kernel.log")
    assert "Xid" in kernel_log.read_text()
    assert "stress passed" in [each["text"] for each in lab.run("why", "gpu001", "--offline").json["timeline"]]
    assert lab.tickets() == [("gpu001-1", "closed", "gpu.xid")]
    assert re.search("drained for gpu.xid.*tried: reboot.*resumed", section(lab, "overnight"))
    assert metrics(lab)["rackctl_availability_ratio"] < 1 and metrics(lab)["rackctl_time_to_repair_seconds"] > 0
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_broken_parts_go_from_ticket_to_repair_to_service_and_a_swap_needs_accept(start_lab):
    lab = fleet(start_lab, 6)
    faults = {"gpu001": "gpu.missing", "gpu002": "gpu.xid", "gpu003": "drive.failed"}
    for name, fault in faults.items():
        lab.inject(name, fault)

    result = act(lab)
    assert [waits_for(result, name) for name in faults] == ["vendor"] * 3, result.out
    assert (done(result, "gpu002"), drained(lab)) == (["drained for gpu.xid", "tried: reboot"], list(faults))
    assert [key for key, _, _ in lab.tickets()] == [f"{name}-1" for name in faults]
    assert "blinking" in ticket_text(lab, "gpu001-1")
    assert "`rackctl resume gpu002 --mended`" in ticket_text(lab, "gpu002-1")
    assert (act(lab).json["watch"]["events"], lab.server("gpu002").history.posts) == ([], 2)

    lab.do(lab.floor.swap, "gpu003", lab.server("gpu003").faults["drive.failed"])
    lab.repair("gpu001", "gpu002")
    result = act(lab)
    assert [done(result, name) for name in ("gpu001", "gpu002")] == [["switched on for a retest", "resumed"]] * 2
    assert (result.causes("gpu003"), waits_for(result, "gpu003")) == (["node.needs_accept"], "operators")
    assert "rackctl accept gpu003" in ticket_text(lab, "gpu003-2")
    assert (done(act(lab), "gpu003"), drained(lab)) == ([], ["gpu003"])

    assert lab.run("accept", "gpu003", "--yes").status == 0
    assert act(lab).status == 0
    assert ({state for _, state, _ in lab.tickets()}, lab.server().locator_is_on) == ({"closed"}, False)
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_a_node_that_fails_only_under_load_stays_out(start_lab):
    lab = fleet(start_lab, 4)
    for name, fault in (("gpu001", "gpu.corrupts"), ("gpu002", "node.lacks_pytorch")):
        lab.inject(name, "gpu.xid_once")
        lab.inject(name, fault)

    result = act(lab)

    assert (result.causes("gpu001"), waits_for(result), drained(lab)) == (["gpu.corrupts"], "vendor", ["gpu001"])
    assert "dcgm passed" in [each["text"] for each in lab.run("why", "gpu002", "--offline").json["timeline"]]
    assert lab.run("resume", "gpu001", "--yes", "--no-load").causes("gpu001") == ["gpu.corrupts"]
    lab.do(lab.floor.swap, "gpu001", lab.server().disks[-1].slot)
    assert "node.needs_accept" in act(lab).causes("gpu001")
    lab.run("accept", "gpu001", "--yes")
    assert act(lab).status == 0
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_only_a_technicians_visit_ends_a_fault_that_shows_once(start_lab):
    lab = fleet(start_lab)
    lab.inject("gpu001", "gpu.xid")
    assert waits_for(act(lab)) == "vendor"
    del lab.server().faults["gpu.xid"]

    def lose_contact():
        for fault in ("link.down", "bmc.unreachable"):
            lab.inject("gpu001", fault)
        act(lab)
        lab.repair("gpu001")

    lose_contact()
    assert (waits_for(act(lab)), drained(lab)) == ("vendor", ["gpu001"])
    lab.run("bmc", "power", "shutdown", "gpu001", "--in-service", "--yes")
    act(lab)
    assert lab.run("resume", "gpu001", "--yes").causes("gpu001") == ["gpu.xid"]
    act(lab)
    lose_contact()
    lab.server().history.posts += 1
    assert done(act(lab)) == ["resumed"]


@pytest.mark.skips_waits
def test_a_resume_that_fails_is_a_problem_and_costs_no_second_load(start_lab):
    lab = fleet(start_lab, 1)
    lab.edit(scheduler={"commands": COMMANDS | {"resume": "false {node}"}}, deadlines={"outage": 0.5})
    lab.inject("gpu001", "gpu.xid_once")
    results = [act(lab), act(lab)]
    assert all(each.status == 1 and "gpu001 is not given back" in each.json["watch"]["problems"][0] for each in results)
    assert [each["text"] for each in lab.run("why", "gpu001", "--offline").json["timeline"]].count("stress passed") == 1


@pytest.mark.skips_waits
def test_without_the_bmc_password_it_still_drains(start_lab):
    lab = fleet(start_lab, 1)
    lab.edit(bmc={"password": {"command": "false"}})
    lab.inject("gpu001", "disk.full")
    assert ("BMC password" in act(lab).json["watch"]["problems"][0], drained(lab)) == (True, ["gpu001"])


@pytest.mark.skips_waits
def test_silence_is_a_fault_unless_it_is_planned_or_the_networks(start_lab):
    lab = fleet(start_lab, 3)
    lab.run("bmc", "power", "reboot", "gpu002", "--in-service", "--yes")
    booting = act(lab)
    assert (booting.status, booting.nodes["gpu002"]["watch"]["why"], lab.tickets()) == (0, "it is booting", [])

    lab.inject("gpu001", "node.frozen")
    frozen = act(lab)
    assert done(frozen) == ["drained for node.unresponsive", "tried: reboot", "resumed"], frozen.out
    assert (frozen.status, done(frozen, "gpu002")) == (0, [])

    lab.run("bmc", "power", "shutdown", "gpu003", "--in-service", "--yes")
    assert (done(act(lab), "gpu003"), lab.server("gpu003").is_on) == ([], False)

    lab.edit(ssh={"port": 1})
    for _ in range(2):
        cut_off = act(lab)
        assert (cut_off.status, drained(lab)) == (1, [])
    assert "The network may be down" in cut_off.json["watch"]["problems"][0]
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_the_breaker_and_the_budget_stop_the_taking_out_and_not_the_giving_back(start_lab):
    lab = fleet(start_lab, 5)
    lab.edit(watch={"breaker_count": 2})
    lab.inject("gpu001", "psu.failed")
    act(lab)
    for name in ("gpu002", "gpu003"):
        lab.inject(name, "disk.full")
    assert act(lab).json["watch"]["breaker"]["held"] == ["gpu002", "gpu003"]
    assert (drained(lab), metrics(lab)["rackctl_watch_breaker_tripped"]) == (["gpu001"], 1)

    lab.repair("gpu001")
    lab.edit(watch={"breaker_window": 0.001}, rollout={"max_unavailable": "1"})
    assert (done(act(lab)), drained(lab)) == (["resumed"], [])

    assert "Nobody answered" in lab.run("watch", "--reset-breaker").json["error"]
    assert lab.run("watch", "--reset-breaker", "--yes").status == 0
    result = act(lab)
    assert (drained(lab), result.json["watch"]["breaker"]["tripped_at"]) == (["gpu002"], None)
    assert "only 1 node may be out at once" in result.nodes["gpu003"]["watch"]["why"]


@pytest.mark.skips_waits
def test_it_gives_back_only_what_it_took_and_keeps_clear_of_a_hold(start_lab):
    lab = fleet(start_lab, 4)
    drain_by_hand(lab, "gpu001")
    lab.run("hold", "gpu002", "--yes")
    reason = "fan; $(touch x) 'noisy'"
    assert lab.run("drain", "gpu003", "gpu004", "--reason", reason, "--yes").status == 0
    for name in ("gpu001", "gpu002", "gpu003"):
        lab.inject(name, "gpu.xid_once")
    resume_by_hand(lab, "gpu004")

    result = act(lab)
    assert [waits_for(result, name) for name in result.nodes] == [*["operators"] * 3, None]
    assert (done(result, "gpu004"), drained(lab)) == (["resumed by somebody else"], ["gpu001", "gpu003"])
    assert [each.history.posts for each in lab.floor.servers.values()] == [1] * 4
    assert f"drained by an operator: {reason}" in result.out

    assert lab.run("resume", "gpu003", "--yes").causes("gpu003") == ["gpu.xid"]
    lab.repair("gpu001", "gpu003")
    lab.run("up", "gpu001", "gpu003", "--yes")
    assert (act(lab).states["gpu003"], drained(lab)) == ("ready", ["gpu001", "gpu003"])
    resumed = lab.run("resume", "gpu001", "gpu003", "--yes")
    assert (resumed.causes("gpu001"), resumed.nodes["gpu003"]["findings"]) == (["node.skipped"], [])
    assert_all_is_well(lab, ["gpu001"])


@pytest.mark.skips_waits
def test_a_node_that_keeps_switching_itself_off_stays_out_for_the_day(start_lab):
    lab = fleet(start_lab, 1)
    lab.edit(watch={"returns_a_day": 1})
    for last in ("resumed", "switched on for a retest"):
        lab.do(lab.server().power_off)
        assert done(result := act(lab))[-1] == last
    assert (waits_for(result), lab.run("resume", "gpu001", "--yes").status) == ("operators", 0)
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_after_a_restore_it_drains_nothing_and_gives_nothing_back_until_a_person_has_looked(start_lab, tmp_path):
    lab = fleet(start_lab, 4)
    lab.inject("gpu001", "disk.full")
    act(lab)
    lab.run("site", "backup", "--out", tmp_path / "backup")
    lab.repair("gpu001")
    lab.inject("gpu002", "disk.full")
    assert lab.run("site", "restore", tmp_path / "backup", "--yes").status == 0

    assert (act(lab).json["watch"]["breaker"]["held"], drained(lab)) == (["gpu002"], ["gpu001"])
    assert "the scheduler has it as drained" in section(lab, "waiting")


def test_it_goes_on_through_outages_and_mistakes_and_tries_a_refused_password_once(start_lab):
    lab = fleet(start_lab, speed=2400)
    lab.edit(watch={"interval": 0.3}, scheduler={"commands": COMMANDS | {"down": "sh -c 'ls lab/drained && cat up'"}})
    lab.inject("gpu001", "disk.full")
    lab.inject("gpu002", "bmc.login_refused")
    running = spawn("watch", "--act", "--site", lab.folder)

    def says(words):
        assert any(words in line for line in running.stdout), words

    try:
        says("The scheduler cannot be asked")
        assert "locked by `watch`" in lab.run("watch", "--once", "--act").json["error"]
        sheet = (lab.folder / "nodes.csv").read_text()
        (lab.folder / "nodes.csv").write_text("nonsense\n")
        says("their last good version is used")
        (lab.folder / "up").touch()
        says("gpu001: drained for disk.full")
        (lab.folder / "nodes.csv").write_text(sheet)
        lab.repair("gpu001")
        says("gpu001: resumed")
    finally:
        running.terminate()
    assert (finish(running).status, lab.bmc("gpu002").traffic.passwords_refused) == (130, 1)
    assert metrics(lab)["rackctl_watch_heartbeat_timestamp_seconds"] > 0
    assert_all_is_well(lab)


@pytest.mark.skips_waits
@pytest.mark.parametrize("fault", ["gpu.xid_once", pytest.param("pcie.degraded", marks=pytest.mark.slow)])
def test_killed_at_every_point(start_lab, tmp_path, fault):
    lab = fleet(start_lab, 1)
    lab.inject("gpu001", fault)
    (points := tmp_path / "points").touch()
    program = (Path(__file__).with_name("die_at_each_point.py"), points)

    def run_until_it_survives():
        return next(
            result
            for result in (lab.run("watch", "--once", "--act", program=program) for _ in range(100))
            if result.status != -signal.SIGKILL
        )

    if run_until_it_survives().status:
        assert lab.server().history.ac_cycles <= 1
        lab.repair("gpu001")
    assert (run_until_it_survives().status, len(points.read_text().splitlines()) > 20) == (0, True)
    assert (lab.server().history.posts <= 3, {state for _, state, _ in lab.tickets()}) == (True, {"closed"})
    assert_all_is_well(lab)


def test_on_slurm_with_no_command_typed(start_lab):
    lab = fleet(start_lab, 4, speed=2400)
    with running_slurm("gpu001", "gpu002") as slurm:
        lab.edit(scheduler={"commands": None, "slurm": True, "via": shlex.join(slurm.via)}, watch={"interval": 1})
        job = slurm.start_job("gpu001")
        lab.inject("gpu001", "gpu.xid_once")
        lab.inject("gpu002", "gpu.missing")
        running = spawn("watch", "--act", "gpu[001-002]", "--site", lab.folder)
        try:
            assert any(
                f"gpu001: waits for its jobs (it is drained, and still runs job {job}" in line
                for line in running.stdout
            )
            assert [slurm.state(name) for name in ("gpu001", "gpu002")] == [
                "draining,rackctl:gpu.xid",
                "drained,rackctl:gpu.missing",
            ]
            assert any("gpu002: waits for the vendor" in line for line in running.stdout)
            assert ("gpu002-1", "open", "gpu.missing") in lab.tickets()
            assert lab.server().history.posts == 1
            slurm.expect_reboot()
            slurm.end_jobs()
            lab.repair("gpu002")
            wait_until(lambda: lab.server().history.power_ons)
            assert slurm.run(f"squeue --noheader --states=all --jobs={job} --format=%T") == "COMPLETED"
            slurm.report_reboot("gpu001")
            wait_until(lambda: {state for _, state, _ in lab.tickets()} == {"closed"}, every=1)
        finally:
            running.terminate()
        finish(running)
        wait_until(lambda: [slurm.state(name) for name in ("gpu001", "gpu002")] == ["idle,none"] * 2)
        lab.run("drain", "gpu002", "--reason", "fan; $(reboot)", "--yes")
        assert slurm.state("gpu002") == "drained,rackctl:fan_reboot"
        slurm.run("scontrol update NodeName=gpu001 State=DRAIN Reason='rackctl: by a script'")
        assert lab.run("resume", "gpu[001-002]", "--yes").status == 0
        wait_until(lambda: [slurm.state(name) for name in ("gpu001", "gpu002")] == ["idle,none"] * 2)
    assert lab.report()["violations"] == []
