"""Firmware and BIOS rollouts on the lab, through the commands."""

import signal

import pytest
import yaml

from provisioning.lab.components import COMPONENTS
from provisioning.lab.packages import Package
from provisioning.lab.scheduler import COMMANDS
from tests.harness import finish, rackctl, spawn, wait_until
from tests.rollouts import (
    LOGGING_COMMANDS,
    PROFILE,
    USUAL_FLASHES,
    assert_all_is_well,
    drained_over_time,
    flashes,
    in_service,
    roll_out,
    set_baseline,
    stages,
)
from tests.stopped_time import time_stopping_at

NEW_BIOS = Package("bios", "2.10.1")


def spawn_apply(lab, *flags):
    return spawn("firmware", "apply", "--yes", "--json", "--site", lab.folder, *flags)


def test_waves_stay_within_the_budget_and_end_with_a_version_or_a_finding(start_lab):
    bad = {"gpu005": "firmware.job_failed", "gpu012": "firmware.not_applied"}
    lab = in_service(start_lab, nodes=24, faults=list(bad.items()))
    lab.edit(scheduler={"commands": LOGGING_COMMANDS})
    (lab.folder / "lab/drained/gpu020").touch()

    result = roll_out(lab, "--max-unavailable", "25%", "--max-per-rack", "3")

    assert (result.status, stages(result)) == (
        1,
        dict.fromkeys(lab.floor.servers, "done") | dict.fromkeys(bad, "failed"),
    )
    assert {name: set(result.causes(name)) for name in bad} == {name: {cause} for name, cause in bad.items()}
    assert {name for name, done in flashes(lab).items() if done != USUAL_FLASHES} == set(bad)
    moments = drained_over_time(lab.folder)
    assert max(len(each | {"gpu020"}) for each in moments) == 6
    assert moments[:2] == [{"gpu001"}, set()]
    assert not any("gpu020" in each for each in moments)
    racks = [{f"gpu{number:03}" for number in range(first, first + 8)} - set(bad) for first in (1, 9, 17)]
    assert max(len(each & rack) for each in moments for rack in racks) == 3
    assert [sum(node["wave"] == wave for node in result.nodes.values()) for wave in range(4)] == [1, 2, 4, 17]
    assert [each["evidence"][1] for each in result.json["findings"]] == ["not on gpu[005,012]"]
    assert [(key, state) for key, state, _ in lab.tickets()] == [("gpu005-1", "open"), ("gpu012-1", "open")]
    assert_all_is_well(lab, ["gpu005", "gpu012", "gpu020"])

    before = flashes(lab)
    assert (stages(lab.run("firmware", "apply", "--yes")), flashes(lab)) == (stages(result), before)
    assert lab.up(*bad).states == dict.fromkeys(bad, "failed")
    lab.repair(*bad)
    mended = roll_out(lab, "--max-unavailable", "25%")
    assert (mended.status, stages(mended), mended.json["findings"]) == (0, dict.fromkeys(bad, "done"), [])
    assert ({state for _, state, _ in lab.tickets()}, set(lab.run("status").states.values())) == ({"closed"}, {"ready"})
    assert_all_is_well(lab, ["gpu020"])


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ("firmware.halts_post", "post.halted"),
        ("firmware.loses_gpu", "gpu.missing"),
        ("firmware.breaks_nvlink", "nvlink.down"),
    ],
)
def test_a_bad_package_touches_only_the_canary_of_each_hardware_type(start_lab, flaw, cause):
    lab = in_service(start_lab, nodes=6)
    set_baseline(lab, Package("bios", "2.10.1", flaw))
    (lab.folder / "profiles/other.yml").write_text((lab.folder / PROFILE).read_text())
    header, *rows = (lab.folder / "nodes.csv").read_text().splitlines()
    (lab.folder / "nodes.csv").write_text(
        "\n".join([f"{header},profile", *rows[:3], *(f"{row},other" for row in rows[3:])])
    )

    result = roll_out(lab, "--max-unavailable", "5")

    touched = [name for name, bmc in lab.floor.bmcs.items() if bmc.service.traffic.writes]
    assert (result.status, touched) == (1, ["gpu001", "gpu004"])
    assert [result.causes(name) for name in ("gpu001", "gpu002")] == [[cause], ["rollout.unfinished"]]
    assert "the canary gpu00" in lab.run("firmware", "apply", "--yes").json["rollout"]["halted"]
    assert "--go-on" in roll_out(lab, "--max-unavailable", "5").json["error"]
    assert list(flashes(lab)) == touched
    assert_all_is_well(lab, touched)


def test_too_many_failures_halt_until_a_person_says_go_on(start_lab):
    lab = in_service(start_lab, nodes=6, faults=[(name, "firmware.job_failed") for name in ("gpu002", "gpu003")])
    set_baseline(lab, NEW_BIOS)
    flags = ("--max-unavailable", "4", "--max-failures", "1")

    halted = roll_out(lab, *flags)

    assert (halted.json["rollout"]["halted"], len(flashes(lab))) == ("more than 1 nodes failed: gpu[002-003]", 3)
    assert "--go-on" in lab.run("firmware", "status").nodes["gpu004"]["findings"][0]["advice"]
    assert (
        "No budget is left" in lab.run("firmware", "apply", "--yes", "--go-on", "--max-unavailable", "2").json["error"]
    )
    going_on = lab.run("firmware", "apply", "--yes", "--go-on")
    assert list(stages(going_on).values()) == ["done", "failed", "failed", "done", "done", "done"]
    assert lab.run("firmware", "skip", "gpu002", "--yes").states == {"gpu002": "failed"}
    assert_all_is_well(lab, ["gpu002", "gpu003"])
    assert lab.up("gpu002").states == {"gpu002": "ready"}
    assert_all_is_well(lab, ["gpu003"])


def test_a_canary_that_fails_in_its_soak_is_drained_and_halts(start_lab):
    lab = in_service(start_lab, nodes=2)
    set_baseline(lab, NEW_BIOS)
    lab.run("firmware", "plan", "--soak", "15")
    running = spawn_apply(lab)
    wait_until(lambda: stages(lab.run("firmware", "status")).get("gpu001") == "soaking", every=0.5)

    lab.inject("gpu001", "psu.failed")

    result = finish(running)
    assert (stages(result), result.causes("gpu001")) == ({"gpu001": "failed", "gpu002": "waiting"}, ["psu.failed"])
    assert_all_is_well(lab, ["gpu001"])


@pytest.mark.skips_waits
def test_idle_nodes_go_first_and_a_drain_that_takes_too_long_is_undone(start_lab):
    lab = in_service(start_lab, nodes=2, faults=[("gpu001", "node.runs_job"), ("gpu002", "quirk.ignores_shutdown")])
    lab.edit(deadlines={"drain": 1, "power": 2})

    result = roll_out(lab)

    assert (stages(result), result.causes("gpu001")) == ({"gpu001": "deferred", "gpu002": "done"}, ["rollout.deferred"])
    assert (lab.bmc().traffic.writes, result.json["findings"][0]["cause"]) == ([], "firmware.mixed")
    assert_all_is_well(lab)
    lab.repair("gpu001")
    assert lab.run("firmware", "apply", "--yes").status == 0
    assert flashes(lab) == dict.fromkeys(lab.floor.servers, USUAL_FLASHES)


def test_what_is_refused_touches_nothing(start_lab):
    lab = in_service(start_lab, nodes=3)

    def refusal(*command):
        result = lab.run("firmware", *command)
        assert result.status == 2, result.out
        return result.json["error"]

    assert "rackctl firmware plan" in refusal("apply", "--yes")
    assert "such as 5%" in refusal("plan", "--max-unavailable", "half")
    assert "is not a plan" in refusal("plan", "--out", lab.folder / "site.yml")
    assert lab.run("firmware", "plan", "gpu001").status == 0
    assert "--yes" in refusal("apply")
    (lab.folder / "lab/drained/gpu003").touch()
    assert "down already: gpu003" in refusal("plan", "gpu001") and "No budget" in refusal("apply", "--yes")
    lab.edit(scheduler={"commands": COMMANDS | {"down": "false --token hunter2"}})
    assert "counts as busy: `false` exited with 1" in refusal("apply", "--yes")
    lab.edit(scheduler=None)
    assert "--in-service" in refusal("apply", "--yes")
    set_baseline(lab, NEW_BIOS)
    assert "A profile has changed" in refusal("apply", "--yes", "--in-service")
    assert not any(bmc.service.traffic.writes for bmc in lab.floor.bmcs.values())

    assert stages(roll_out(lab, "--in-service", nodes=["gpu001"])) == {"gpu001": "done"}


@pytest.mark.skips_waits
def test_a_node_whose_jobs_cannot_be_seen_is_not_rebooted(start_lab):
    lab = in_service(start_lab)
    lab.run("firmware", "plan")
    lab.edit(scheduler={"commands": COMMANDS | {"busy": "test ! -e lab/drained/{node}"}}, deadlines={"outage": 1})

    result = lab.run("firmware", "apply", "--yes")

    assert (result.status, result.causes("gpu001")[0], lab.bmc().traffic.writes) == (1, "scheduler.unreachable", [])


def test_a_downgrade_needs_its_flag(start_lab):
    lab = in_service(start_lab)
    set_baseline(lab, Package("bios", "2.7.3"))

    refused = lab.run("firmware", "plan")

    assert (refused.status, refused.causes("gpu001"), refused.json["plan"]["groups"]) == (
        1,
        ["firmware.needs_downgrade"],
        [],
    )
    assert (roll_out(lab, "--allow-downgrade").status, flashes(lab)) == (0, {"gpu001": ["bios 2.7.3"]})


def test_a_baseline_from_the_catalogue_brings_every_component_up_to_date(start_lab):
    lab = in_service(start_lab, faults=[("gpu001", "quirk.flash_resets_bios")])
    lab.server().bios.values["LogicalProc"] = "Disabled"
    printed = rackctl("firmware", "baseline", "--catalog", "lab/Catalog.xml.gz", cwd=lab.folder)
    lab.edit(PROFILE, **yaml.safe_load(printed.out))
    lab.edit(bmc={"firmware_transfer": "pull"})

    result = roll_out(lab)

    server = lab.server()
    assert (result.status, server.firmware) == (0, {key: each.newer_version for key, each in COMPONENTS.items()})
    [group] = yaml.safe_load((lab.folder / "firmware-plan.yml").read_text())["groups"]
    assert (group["reboots"], group["ac_cycles"], server.history.ac_cycles) == (3, 2, 2)
    assert (server.bios.values["LogicalProc"], server.bios.values["ErrPrompt"]) == ("Disabled", "Enabled")
    assert [each["part"] for each in lab.run("status").nodes["gpu001"]["findings"]] == ["ErrPrompt"]
    assert_all_is_well(lab)


def test_ctrl_c_starts_nothing_new_and_the_same_command_reattaches(start_lab):
    lab = in_service(start_lab, nodes=2, speed=600)
    set_baseline(lab, NEW_BIOS)
    lab.run("firmware", "plan", "--soak", "0")
    with time_stopping_at(lab, lambda: lab.server().jobs.first_in("Running")):
        running = spawn_apply(lab)
        wait_until(lambda: lab.server().jobs.first_in("Running"))

        running.send_signal(signal.SIGINT)

        assert finish(running).status == 130
        waiting = lab.run("firmware", "status")
        assert (waiting.status, stages(waiting)) == (1, {"gpu001": "working", "gpu002": "waiting"})
        assert "interrupted while waiting for Firmware Update: BIOS" in waiting.nodes["gpu001"]["detail"]
        assert "--resume" in lab.run("bios", "apply", "--yes", "--max-unavailable", "2").json["error"]
        assert_all_is_well(lab, ["gpu001"])
        again = spawn_apply(lab)
        wait_until(lambda: lab.run("firmware", "status").json["rollout"]["running"], every=0.5)
        assert "is locked by `firmware apply`" in lab.run("firmware", "apply", "--yes").json["error"]
    assert (finish(again).status, flashes(lab)) == (0, {name: ["bios 2.10.1"] for name in lab.floor.servers})
    assert_all_is_well(lab)


def test_a_node_that_is_resumed_behind_our_back_is_not_rebooted_and_skip_unstages_it(start_lab):
    lab = in_service(start_lab, speed=600)
    set_baseline(lab, NEW_BIOS)
    lab.run("firmware", "plan")
    running = spawn_apply(lab)
    server = lab.server()

    def take_a_job_once_staged():
        if server.jobs:
            lab.floor.scheduler.start_job("gpu001")
            (lab.folder / "lab/drained/gpu001").unlink()
        else:
            server.clock.after(0.01, take_a_job_once_staged)

    lab.do(take_a_job_once_staged)
    wait_until(
        lambda: lab.run("firmware", "status").nodes.get("gpu001", {}).get("detail") == "waiting for a-job", every=0.5
    )
    running.send_signal(signal.SIGINT)
    finish(running)
    assert_all_is_well(lab, ["gpu001"])

    assert lab.run("firmware", "skip", "gpu001", "--yes").status == 0

    assert (server.jobs, server.history.power_ons, stages(lab.run("firmware", "status"))) == (
        [],
        [],
        {"gpu001": "skipped"},
    )
    assert_all_is_well(lab)


def test_reboots_are_spread_over_the_site(start_lab):
    lab = in_service(start_lab, nodes=4)
    lab.edit(limits={"reboots": 1, "power_ons_per_rack": 8, "power_on_window": 2})

    assert (
        lab.run("bios", "apply", "--yes", "--canary", "4", "--max-unavailable", "4", "--max-per-rack", "4").status == 0
    )

    starts = sorted(moment for server in lab.floor.servers.values() for moment in server.history.power_ons)
    assert len(starts) == 4
    assert starts[-1] - starts[0] > 4


def test_bios_drift_is_folded_and_applied_to_nodes_that_are_not_in_service(start_lab):
    lab = start_lab(nodes=4, speed=2400, faults=[("gpu003", "node.in_use"), ("gpu004", "bmc.unreachable")])
    lab.edit(PROFILE, bios={"SysProfile": "custom", "ProcC1E": "enabled", "AcPwrRcvryUserDelay": "0300"})

    shown = rackctl("bios", "diff", cwd=lab.folder)

    assert [line.split() for line in shown.out.splitlines()[1:4]] == [
        ["AcPwrRcvryUserDelay", "120", "0300", "gpu[001-003]"],
        ["ProcC1E", "Disabled", "enabled", "gpu[001-003]"],
        ["SysProfile", "PerfOptimized", "custom", "gpu[001-003]"],
    ]
    assert (shown.status, lab.run("bios", "diff").nodes["gpu004"]["differences"]) == (1, None)
    result = lab.run("bios", "apply", "--yes")
    assert [result.causes(name) for name in lab.floor.servers] == [[], [], ["node.in_use"], ["bmc.unreachable"]]
    for server in map(lab.server, ("gpu001", "gpu002")):
        values = [server.bios.values[name] for name in ("SysProfile", "ProcC1E", "AcPwrRcvryUserDelay")]
        assert (values, server.is_on, len(server.history.power_ons)) == (["Custom", "Enabled", 300], False, 1)
    assert lab.run("bios", "apply", "gpu[001-002]", "--yes").json["plan"]["groups"] == []
    assert lab.up("gpu001").states == {"gpu001": "ready"}
    assert_all_is_well(lab)
