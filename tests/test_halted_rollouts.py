"""A change that failed its canary is made by no command, and a rollout says what it found and did."""

import pytest

from provisioning.lab.packages import Package
from tests.fleet import adopted, drain_by_hand, edit_sheet, log_the_roles, role_runs, ticket_text
from tests.harness import finish, rackctl, spawn, wait_until
from tests.rollouts import PROFILE, assert_all_is_well, flashes, in_service, roll_out, set_baseline, stages
from tests.stopped_time import time_stopping_at

BAD_BIOS, GOOD_BIOS = Package("bios", "2.10.1", "firmware.loses_gpu"), Package("bios", "2.10.2")
BUDGET = ("--max-unavailable", "3")


@pytest.fixture
def halted(start_lab):
    lab = adopted(start_lab, nodes=3)
    set_baseline(lab, BAD_BIOS)
    assert stages(roll_out(lab, *BUDGET))["gpu001"] == "failed"
    return lab


def test_no_command_flashes_what_the_canary_failed_on(halted):
    lab = halted
    for flags in ((), ("--firmware",)):
        result = lab.run("reimage", "gpu002", "--yes", *flags)
        assert (result.status, "Flashed on" in result.err) == (0, False)
    assert set(result.causes("gpu002", "warning")) == {"rollout.halted", "firmware.differs"}
    # Neither does going on with another plan release it.
    lab.edit(PROFILE, bios={"LogicalProc": "Disabled"})
    assert stages(lab.run("bios", "apply", "gpu002", "--yes", "--go-on", *BUDGET)) == {"gpu002": "done"}
    assert "whose rollout halted" in roll_out(lab, *BUDGET, nodes=["gpu002"]).json["error"]
    lab.do(lab.floor.swap, "gpu003", "board")
    edit_sheet(lab, lambda rows: [row.update(password=lab.floor.label(name)["password"]) for name, row in rows.items()])
    assert lab.run("accept", "gpu003", "--yes").states == {"gpu003": "ready"}
    assert list(flashes(lab)) == ["gpu001"]
    roll_out(lab, *BUDGET, "--go-on", nodes=["gpu002"])
    assert list(flashes(lab)) == ["gpu001", "gpu002"]


def test_a_bios_value_that_failed_its_canary_is_not_set_by_a_reimage(start_lab):
    lab = adopted(start_lab, nodes=2, faults=[("gpu001", "bios.job_failed")])
    lab.edit(PROFILE, bios={"LogicalProc": "Disabled"})
    assert stages(lab.run("bios", "apply", "--yes", *BUDGET))["gpu001"] == "failed"
    assert "rollout.halted" in lab.run("reimage", "gpu002", "--yes").causes("gpu002", "warning")
    assert lab.server("gpu002").bios.values["LogicalProc"] == "Enabled"


def test_a_reimage_flashes_only_when_asked_and_a_rollout_frees_a_node_that_it_broke(start_lab):
    lab = adopted(start_lab)
    set_baseline(lab, BAD_BIOS)
    assert (lab.run("reimage", "gpu001", "--yes").causes("gpu001", "warning"), flashes(lab)) == (
        ["firmware.differs"],
        {},
    )
    assert lab.run("reimage", "gpu001", "--yes", "--firmware").causes("gpu001") == ["gpu.missing"]
    set_baseline(lab, GOOD_BIOS)
    lab.server().faults.clear()
    assert stages(roll_out(lab)) == {"gpu001": "done"}
    assert (lab.up().states, flashes(lab)) == ({"gpu001": "ready"}, {"gpu001": ["bios 2.10.1", "bios 2.10.2"]})
    assert_all_is_well(lab)


def test_a_fault_from_before_the_rollout_is_reported_and_keeps_its_node_drained(start_lab):
    lab = adopted(start_lab, nodes=2)
    set_baseline(lab, GOOD_BIOS)
    lab.inject("gpu001", "gpu.failed")

    result = roll_out(lab, *BUDGET)

    assert (result.status, result.causes("gpu001"), result.json["drained"]) == (1, ["gpu.failed"], ["gpu001"])
    assert [(each["stage"], each["wave"]) for each in result.nodes.values()] == [("done", 0)] * 2
    assert (lab.run("status").states["gpu001"], lab.tickets()) == ("failed", [("gpu001-1", "open", "gpu.failed")])
    lab.floor.region.setup.config.update(enable_disk_erasing_on_release=True)
    assert (lab.run("reimage", "gpu001", "--yes").status, lab.report()["drained"]) == (1, ["gpu001"])
    lab.repair("gpu001")
    assert (lab.up().status, lab.tickets()[0][1]) == (0, "closed")
    assert_all_is_well(lab)


def test_commands_say_that_a_rollout_holds_the_node(start_lab):
    lab = adopted(start_lab, nodes=2)
    set_baseline(lab, GOOD_BIOS)
    log_the_roles(lab)
    lab.run("firmware", "plan", "gpu001")

    def assert_refused():
        for command in (("reimage",), ("reimage", "--wipe-data"), ("configure",)):
            alone = lab.run(*command, "gpu001", "--yes", answer="gpu001\n")
            assert (alone.status, "firmware apply" in alone.json["error"]) == (2, True), command
        for command in ("configure", "up"):
            together = lab.run(command, "--yes")
            assert (together.status, together.causes("gpu001"), together.causes("gpu002")) == (1, ["node.skipped"], [])
        assert lab.run("status").causes("gpu001", "warning") == ["rollout.under_way"]
        assert lab.run("health", "--pick", 1).out.count("gpu001") == 0

    with time_stopping_at(lab, lambda: lab.server().jobs.first_in("Running")):
        process = spawn("firmware", "apply", "--yes", "--site", lab.folder)
        wait_until(lambda: lab.server().jobs.first_in("Running"))
        assert_refused()
        process.terminate()
        finish(process)
        assert_refused()
    assert {name for name, *_ in role_runs(lab)} == {"gpu002"}
    assert stages(lab.run("firmware", "apply", "--yes")) == {"gpu001": "done"}
    assert_all_is_well(lab)


def test_a_held_node_that_was_named_is_not_a_success(start_lab):
    lab = adopted(start_lab, nodes=2)
    lab.run("hold", "gpu001", "--yes")
    assert lab.run("configure", "--yes").status == lab.up().status == 0
    for command in ("configure", "reimage"):
        result = lab.run(command, "gpu[001-002]", "--yes")
        assert (result.status, result.causes("gpu001"), result.causes("gpu002")) == (1, ["node.skipped"], [])


def test_a_failed_canary_is_said_to_have_its_firmware_and_skip_says_how_it_stands(start_lab):
    lab = adopted(start_lab, nodes=2)
    set_baseline(lab, Package("connectx", "28.43.10.14", "firmware.breaks_nvlink"))
    roll_out(lab, *BUDGET)
    [mixed] = lab.run("firmware", "status").json["findings"]
    assert mixed["evidence"] == ["ConnectX-7 28.43.10.14 is on gpu001", "not on gpu002"]
    assert "`rackctl firmware skip gpu001` and then `rackctl up gpu001`" in ticket_text(lab, "gpu001-1")

    skipped = rackctl("firmware", "skip", "gpu001", "--yes", "--site", lab.folder)
    assert (skipped.status, "1 failed" in skipped.out, "ready" in skipped.out + skipped.err) == (1, True, False)
    assert (lab.up("gpu001").states, lab.report()["drained"]) == ({"gpu001": "failed"}, ["gpu001"])
    drain_by_hand(lab, "gpu002")
    assert lab.run("firmware", "skip", "gpu002", "--yes").causes("gpu002", "info") == ["rollout.left_drained"]


def test_plans_announce_only_what_will_happen(start_lab):
    lab = in_service(start_lab, nodes=7)
    planned = rackctl("firmware", "plan", "--max-unavailable", "2", "--site", lab.folder)
    assert "then the other 6, at most 2 at a time" in planned.out
    assert lab.run("firmware", "apply", "--plan").json["plan"]["waves"] == [2, 2, 2]
    lab.inject("gpu001", "disk.full")
    lab.run("health")
    assert "1 node may be unavailable at once, and 1 is down" in lab.run("firmware", "plan").json["error"]
    retest = rackctl("up", "--plan", "--site", lab.folder).out
    assert ("Only verify" in retest, "Flashed" in retest, "Ubuntu" in retest) == (True, False, False)


def test_the_retest_of_an_installed_node_announces_no_install(start_lab):
    lab = start_lab(nodes=2, speed=2400, outdated=True, faults=[("gpu001", "disk.full"), ("gpu002", "psu.failed")])
    lab.up()
    lines = rackctl("up", "--plan", "--site", lab.folder).out.splitlines()
    assert ["gpu001" in each for each in lines if "Ubuntu" in each or "Flashed" in each] == [False, False]


def test_failed_nodes_that_still_serve_are_not_drained_past_the_budget(start_lab):
    lab = adopted(start_lab, nodes=3)
    set_baseline(lab, GOOD_BIOS)
    for name in lab.floor.servers:
        lab.inject(name, "disk.full")
    lab.run("health")
    assert list(stages(roll_out(lab, "--max-unavailable", "1")).values()) == ["done", "waiting", "waiting"]
    assert lab.run("firmware", "skip", "gpu001", "--yes").causes("gpu001", "info") == ["rollout.left_drained"]
    assert_all_is_well(lab, ["gpu001"])


def test_after_skip_only_the_host_disproves_what_the_rollout_found(start_lab):
    lab = adopted(start_lab, faults=[("gpu001", "firmware.job_failed")])
    set_baseline(lab, GOOD_BIOS)
    roll_out(lab)
    lab.run("firmware", "skip", "gpu001", "--yes")
    for command in ("audit", "triage"):
        lab.run(command, "gpu001")
        assert lab.run("status").causes("gpu001") == ["firmware.job_failed"]


def test_skip_does_not_resume_a_node_in_mid_reimage(halted):
    lab = halted
    lab.repair("gpu001")
    lab.inject("gpu001", "commission.test_failed")
    assert lab.run("reimage", "gpu001", "--yes").nodes["gpu001"]["step"] == "commission"
    assert (lab.run("firmware", "skip", "gpu001", "--yes").status, lab.report()["drained"]) == (1, ["gpu001"])
    lab.repair("gpu001")
    assert lab.up("gpu001").states == {"gpu001": "ready"}
    assert_all_is_well(lab)


def test_up_gives_a_node_back_in_a_site_without_maas(start_lab):
    lab = start_lab(installed=True, speed=2400)
    lab.edit(maas=None)
    (lab.folder / "site.yml").write_text((lab.folder / "site.yml").read_text().replace("maas: null\n", ""))
    lab.run("adopt", "gpu001", "--yes")
    set_baseline(lab, GOOD_BIOS)
    lab.inject("gpu001", "gpu.failed")
    assert roll_out(lab).json["drained"] == ["gpu001"]
    lab.repair("gpu001")
    lab.do(lab.server().power_off)
    assert (lab.up().states, lab.tickets()[0][1]) == ({"gpu001": "ready"}, "closed")
    assert_all_is_well(lab)


def test_a_hold_that_stops_a_reimage_is_not_a_success(start_lab):
    lab = in_service(start_lab, outdated=False, faults=[("gpu001", "node.runs_job")])
    process = spawn("reimage", "gpu001", "--yes", "--json", "--site", lab.folder)
    wait_until(lab.floor.scheduler.drained)
    lab.run("hold", "gpu001", "--yes")
    result = finish(process)
    assert (result.status, result.causes("gpu001")) == (1, ["node.skipped"])
    assert_all_is_well(lab)
