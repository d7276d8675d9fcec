"""`firmware rollback` on lab nodes."""

import re
import shlex

import pytest

from provisioning.journal.journal import Journal
from provisioning.lab.packages import Package
from provisioning.model.baseline import FirmwareVersion, PreviousFirmware
from provisioning.model.hardware import Firmware, FirmwareKind
from provisioning.rules.firmware import flashes_for
from provisioning.workflows.node.bmc_update.canaries import halts_of
from tests.fleet import ticket_text
from tests.rollouts import PROFILE, assert_all_is_well, flashes, in_service, roll_out, set_baseline, stages
from tests.test_upkeep_crashes import run_until_it_survives


def versions(lab, *keys, name="gpu001"):
    return [lab.server(name).firmware[key] for key in keys]


@pytest.mark.skips_waits
def test_one_command_undoes_a_failed_canary_within_the_budget(start_lab):
    lab = in_service(start_lab, nodes=2, speed=120)
    set_baseline(lab, Package("bios", "2.10.1"), Package("connectx", "28.43.10.14", "firmware.breaks_nvlink"))
    halted = roll_out(lab)
    [command] = re.findall("`rackctl (.*?)`", halted.json["way_back"])
    assert (command, f"`rackctl {command}`" in ticket_text(lab, lab.tickets()[0][0])) == (
        "firmware rollback gpu001",
        True,
    )

    result = lab.run(*shlex.split(command), "--yes")

    assert (result.status, stages(result)) == (0, {"gpu001": "done"}), result.out
    assert (versions(lab, "bios", "connectx"), lab.run("status").states["gpu001"]) == (
        ["2.7.4", "28.39.10.02"],
        "ready",
    )
    edits = {each["component"]: each["to"] for each in result.json["profile_changes"]}
    assert (edits, [state for _, state, _ in lab.tickets()]) == (
        {"BIOS": "2.7.4", "ConnectX-7": "28.39.10.02"},
        ["closed"],
    )
    assert_all_is_well(lab)

    # The iDRAC's Previous entries now hold the bad versions.
    assert (lab.run(*shlex.split(command), "--yes").status, len(flashes(lab)["gpu001"])) == (0, 4)
    assert "whose rollout halted" in roll_out(lab).json["error"]
    assert "No firmware or BIOS rollout has changed" in lab.run("firmware", "rollback", "gpu002", "--yes").json["error"]


@pytest.mark.skips_waits
def test_a_kept_package_serves_where_the_idrac_has_kept_nothing_and_the_rest_is_named(start_lab):
    lab = in_service(start_lab, speed=120, faults=[("gpu001", "quirk.keeps_no_firmware")])
    set_baseline(lab, Package("bios", "2.9.0"))
    roll_out(lab)
    set_baseline(lab, Package("bios", "2.10.1"), Package("psu", "00.1D.A1"))
    roll_out(lab)

    result = lab.run("firmware", "rollback", "gpu001", "--yes")

    assert (result.status, versions(lab, "bios", "psu")) == (1, ["2.9.0", "00.1D.A1"]), result.out
    [stuck] = result.json["cannot_go_back"]
    assert "Power Supply 00.1D.9C: neither the iDRAC nor rackctl has kept" in stuck["reason"]
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_bios_values_and_the_boot_order_go_back(start_lab):
    lab = in_service(start_lab, speed=120)
    bios = lab.server().bios
    before = dict(bios.values), list(bios.order)
    lab.edit(PROFILE, boot={"order": [bios.order[-1]]})
    assert lab.run("bios", "apply", "--yes").status == 0
    assert (bios.values != before[0], bios.order != before[1]) == (True, True)

    result = lab.run("firmware", "rollback", "gpu001", "--yes")

    assert (result.status, bios.values, bios.order) == (0, *before), result.out
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_a_fault_that_stays_keeps_the_node_out_and_does_not_halt_the_old_version(start_lab):
    lab = in_service(start_lab, speed=120, faults=[("gpu001", "firmware.breaks_nvlink")])
    set_baseline(lab, Package("bios", "2.10.1"))
    roll_out(lab)

    result = lab.run("firmware", "rollback", "gpu001", "--yes")

    assert (result.status, stages(result), lab.report()["drained"]) == (1, {"gpu001": "failed"}, ["gpu001"])
    assert "has been rebooted since" in result.out
    with Journal(lab.folder / ".rackctl") as journal:
        assert list(halts_of(journal)) == ["BIOS 2.10.1"]


@pytest.mark.parametrize("command", ["rollback", pytest.param("apply", marks=pytest.mark.slow)])
def test_giving_a_change_up_withdraws_the_flash_that_still_waits_for_its_boot(start_lab, command):
    lab = in_service(start_lab, faults=[("gpu001", "power.stuck")])
    lab.edit(deadlines={"power": 0.2})
    set_baseline(lab, Package("bios", "2.10.1"))
    assert roll_out(lab).causes("gpu001") == ["power.stuck"]
    lab.repair("gpu001")
    lab.edit(deadlines={"power": 30})
    set_baseline(lab)

    result = lab.run("firmware", "rollback", "gpu001", "--yes") if command == "rollback" else roll_out(lab, "--go-on")

    assert (result.status, flashes(lab), lab.server().jobs) == (0, {}, []), result.out
    assert_all_is_well(lab)


@pytest.mark.slow
def test_it_does_not_go_back_to_a_version_that_is_halted(start_lab):
    lab = in_service(start_lab)
    lab.edit(deadlines={"read_back": 1}, rollout={"soak": 0})
    set_baseline(lab, Package("connectx", "28.43.10.14", "firmware.breaks_nvlink"))
    roll_out(lab)
    set_baseline(lab, Package("connectx", "28.44.10.14"))
    assert roll_out(lab, "--go-on").status == 0

    refusal = lab.run("firmware", "rollback", "gpu001", "--yes").json["error"]

    assert "ConnectX-7 28.43.10.14, whose rollout halted" in refusal


def test_a_package_is_kept_for_its_own_profile(tmp_path):
    ours, others = (
        FirmwareVersion(component="BIOS", version="2.7.4", package=each, checksum=f"sha256:{each * 64}")
        for each in "ab"
    )
    with Journal(tmp_path) as journal:
        journal.rollouts.keep_package("xe", ours)
        journal.rollouts.keep_package("xe 2", others)
        assert journal.rollouts.kept_packages("xe") == [ours]


@pytest.mark.slow
def test_killed_at_every_point_nothing_is_rolled_back_twice(start_lab, tmp_path):
    lab = in_service(start_lab, speed=1200)
    set_baseline(lab, Package("bios", "2.10.1"), Package("broadcom", "22.31.6"), Package("idrac", "7.20.80.50"))
    roll_out(lab)

    result = run_until_it_survives(lab, tmp_path / "points", "firmware", "rollback", "gpu001")

    assert (result.status, flashes(lab)["gpu001"][3:]) == (0, ["bios 2.7.4", "broadcom 22.00.6", "idrac 7.20.60.50"])
    assert_all_is_well(lab)


@pytest.mark.parametrize(
    ("kept", "asked"), [("1-1 1-2 2-1", ["1-1", "2-1"]), ("1-2 2-1", ["1-2", "2-1"]), ("1-1 1-2", [])]
)
def test_each_adapter_is_asked_once_and_none_unless_all_can_go_back(kept, asked):
    ports = [Firmware(f"NIC.Slot.{each}", "CX", "2", kind=FirmwareKind.ADAPTER) for each in ("1-1", "1-2", "2-1")]
    entries = [PreviousFirmware(f"NIC.Slot.{each}", "1", each) for each in kept.split()]
    # An entry can hold the installed version.
    entries.append(PreviousFirmware("NIC.Slot.2-1", "2", "the same"))
    found = flashes_for(ports, [FirmwareVersion(component="CX", version="1")], entries)
    assert [each.previous.uri for each in found] == asked
