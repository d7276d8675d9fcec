"""`site retire`, and the erasing of drives."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from provisioning.drivers.redfish.erasing import erasable_drives
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import Tree
from provisioning.drivers.ssh import sanitize_commands
from provisioning.journal.journal import Journal
from provisioning.lab.xe9680 import BOOT_DRIVES, DATA_DRIVES
from provisioning.model.host import Output
from tests.fleet import adopted, ticket_text
from tests.harness import reference_json
from tests.rollouts import PROFILE, assert_all_is_well, stages
from tests.test_upkeep_crashes import run_until_it_survives

RETIRE = ("site", "retire", "gpu001")


def results(result, name="gpu001"):
    return {each["serial"]: each["state"] for each in result.nodes[name]["drives"]}


def serials(lab, slots):
    disks = {each.slot: each.serial for each in lab.server().build.disks}
    return [disks.get(slot) or lab.server().build.serial(slot) for slot in slots]


@pytest.mark.skips_waits
def test_it_waits_for_the_job_keeps_the_data_and_frees_the_name(start_lab, tmp_path):
    lab = adopted(start_lab, nodes=2)
    server, sheet = lab.server(), (lab.folder / "nodes.csv").read_text()
    lab.up()
    (lab.folder / "host_vars").mkdir()
    (lab.folder / "host_vars/gpu001.yml").write_text("{}")
    lab.inject("gpu001", "node.runs_job")
    waiting = lab.run(*RETIRE, "--yes")
    assert (waiting.status, waiting.causes("gpu001"), server.system_is_up) == (1, ["node.not_withdrawn"], True)
    assert lab.up("gpu001").causes("gpu001") == ["site.change_unfinished"]
    assert_all_is_well(lab, drained=["gpu001"])
    assert (lab.run(*RETIRE, "--cancel", "--yes").status, lab.up("gpu001").status) == (0, 0)
    assert_all_is_well(lab)
    lab.repair("gpu001")
    lab.inject("gpu001", "gpu.failed")
    lab.run("health", "gpu001")

    result = run_until_it_survives(lab, tmp_path / "points", *RETIRE, "--reason", "sold")

    assert (result.status, result.nodes["gpu001"]["retired"], results(result)) == (0, True, {}), result.out
    assert (server.is_on, lab.record(), server.history.wiped, server.history.sanitized) == (False, None, set(), [])
    assert [state for _, state, _ in lab.tickets()] == ["closed"] and "retired: sold" in ticket_text(lab, "gpu001-1")
    record = json.loads(Path(result.nodes["gpu001"]["record"]).read_text())
    assert (record["service_tag"], record["tickets"][0]["key"]) == (server.service_tag, "gpu001-1")
    assert set(serials(lab, DATA_DRIVES)) < set(record["parts"].values())
    assert [each.name for each in lab.folder.glob(".rackctl/removed/*/**/*.*")] == ["row.csv", "gpu001.yml"]
    assert [len(list(lab.folder.glob(f".rackctl/{pins}/*"))) for pins in ("known_hosts", "certificates")] == [1, 1]
    assert (list(lab.run("status").nodes), lab.run(*RETIRE).status) == (["gpu002"], 0)
    with Journal(lab.folder / ".rackctl") as journal:
        assert (journal.events("gpu001"), journal.verdicts.history("gpu001")) == ([], [])
        assert journal.parts.get("gpu001.retired.1") and journal.verdicts.history("gpu001.retired.1")
    assert_all_is_well(lab, drained=["gpu001"])
    lab.repair("gpu001")
    (lab.folder / "nodes.csv").write_text(sheet)
    assert lab.up("gpu001").states == {"gpu001": "ready"}
    assert_all_is_well(lab)


@pytest.mark.skips_waits
def test_erasing_needs_the_name_typed_and_accounts_for_every_serial(start_lab):
    lab = adopted(start_lab, nodes=2)
    server, failing, unable, hidden = lab.server(), *DATA_DRIVES[:3]
    for typed in ("", "gpu002\n"):
        assert (lab.run(*RETIRE, "--erase", "--yes", answer=typed).status, server.system_is_up) == (2, True)
    for fault, part in (("drive.erase_fails", failing), ("quirk.no_sanitize", unable), ("quirk.loses_replies", None)):
        lab.inject("gpu001", fault, part)
    server.faults["drive.missing"] = server.faults_at_last_post["drive.missing"] = hidden

    first = lab.run(*RETIRE, "--erase", answer="gpu001\n")

    erased = (*DATA_DRIVES[3:], *BOOT_DRIVES)
    expected = dict.fromkeys(serials(lab, DATA_DRIVES), "not erased") | dict.fromkeys(serials(lab, erased), "sanitized")
    assert (first.status, first.nodes["gpu001"]["retired"], results(first)) == (1, False, expected), first.out
    assert (sorted(server.history.sanitized), server.is_on) == (sorted(erased), False)
    assert "too late" in lab.run(*RETIRE, "--cancel", "--yes").json["error"]
    del server.faults["drive.erase_fails"]
    expected[serials(lab, [failing])[0]] = "sanitized"
    second = lab.run(*RETIRE, "--erase", answer="gpu001\n")
    assert (second.status, results(second), len(server.history.sanitized)) == (1, expected, len(erased) + 1)
    last = lab.run(*RETIRE, "--yes")
    saved = json.loads(Path(last.nodes["gpu001"]["record"]).read_text())["drives"]
    assert (last.status, {each["serial"]: each["state"] for each in saved}) == (0, expected)
    assert (lab.run(*RETIRE, "--erase").status, lab.server("gpu002").history.sanitized) == (1, [])
    assert_all_is_well(lab, drained=["gpu001"])


@pytest.mark.skips_waits
def test_a_volume_goes_first_and_a_controller_may_take_one_job_a_boot(start_lab):
    lab = adopted(start_lab, nodes=2)
    for fault in ("quirk.no_decommission", "quirk.one_storage_job", "quirk.jobs_use_up_override"):
        lab.inject("gpu001", fault)
    lab.server().faults["post.halted"] = None
    halted = lab.run(*RETIRE, "--erase", answer="gpu001\n")
    assert (halted.status, set(results(halted).values()), list(lab.server().jobs)) == (1, {"not erased"}, [])
    assert "POST has stopped" in halted.out
    del lab.server().faults["post.halted"]
    result = lab.run(*RETIRE, "--erase", answer="gpu001\n")
    assert (result.status, list(results(result).values())) == (0, ["sanitized"] * 10), result.out
    assert (sorted(lab.server().history.sanitized), lab.record()) == (sorted((*DATA_DRIVES, *BOOT_DRIVES)), None)
    assert_all_is_well(lab, drained=["gpu001"])


@pytest.mark.slow
@pytest.mark.skips_waits
def test_killed_around_every_write_each_drive_is_erased_once(start_lab, tmp_path):
    lab = adopted(start_lab, nodes=2)
    (points := tmp_path / "points").touch()
    program = (Path(__file__).with_name("die_at_each_point.py"), points)
    while (result := lab.run(*RETIRE, "--erase", answer="gpu001\n", program=program)).status < 0:
        pass
    assert (result.status, list(results(result).values())) == (0, ["sanitized"] * 10), result.out
    assert sorted(lab.server().history.sanitized) == sorted((*DATA_DRIVES, *BOOT_DRIVES))
    assert points.read_text().count("SecureErase") == 16
    assert_all_is_well(lab, drained=["gpu001"])


@pytest.mark.skips_waits
def test_a_server_that_does_not_answer_or_is_somebody_elses_is_not_given_up(start_lab):
    lab = adopted(start_lab, nodes=2)
    lab.inject("gpu001", "bmc.unreachable")
    lab.record("gpu002").locked, lab.record("gpu002").installation_id = True, 999
    both = lab.run("site", "retire", "gpu[001-002]", "--yes")
    assert (both.causes("gpu001"), both.causes("gpu002")) == (["bmc.unreachable"], ["node.in_use_in_maas"])
    assert set(lab.run("status").states.values()) == {"ready"}
    assert_all_is_well(lab)
    rows = (lab.folder / "nodes.csv").read_text().splitlines(keepends=True)
    (lab.folder / "nodes.csv").write_text("".join(each for each in rows if "gpu001" not in each))
    assert (lab.run(*RETIRE, "--gone", "--yes").status, lab.record()) == (0, None)


@pytest.mark.skips_waits
def test_wipe_data_sanitizes_the_drives_that_can(start_lab):
    lab, (unable, failing, *others) = adopted(start_lab), DATA_DRIVES
    lab.inject("gpu001", "quirk.no_sanitize", unable)
    lab.inject("gpu001", "drive.erase_fails", failing)
    expected = dict(zip(serials(lab, DATA_DRIVES), ["wiped", "not erased", *["sanitized"] * len(others)], strict=True))
    first = lab.run("reimage", "gpu001", "--wipe-data", answer="gpu001\n")
    assert (first.causes("gpu001"), results(first)) == (["drive.not_wiped"], expected)
    del lab.server().faults["drive.erase_fails"]
    second = lab.run("reimage", "gpu001", "--wipe-data", answer="gpu001\n")
    assert (second.status, results(second)) == (0, expected | {serials(lab, [failing])[0]: "sanitized"}), second.out
    assert second.causes("gpu001", "warning") == ["drive.not_sanitized"]
    assert set(lab.server().history.sanitized) == {failing, *others}
    assert_all_is_well(lab)


@pytest.mark.parametrize("capture", ["dell-r750-6.00.30.00", "dell-r750-7.10.30.00"])
def test_a_captured_nvme_drive_is_erased_by_its_own_action_and_is_no_volume(capture):
    resources = reference_json(f"redfish/trees/{capture}.json")

    class Captured:
        root = resources["/redfish/v1"] | {"ProtocolFeaturesSupported": {}}
        get = staticmethod(resources.__getitem__)

    drives = erasable_drives(Server(Tree(Captured())))
    expected = {each["serial"] for each in reference_json(f"redfish/expected/{capture}.json")["drives"]}
    assert {each.serial for each in drives} == expected != set()
    assert all(each.request.uri.endswith(f"/Drives/{each.slot}/Actions/Drive.SecureErase") for each in drives)


def test_the_sanitize_commands_in_a_real_shell(tmp_path):
    def run(command):
        path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=path, cwd=tmp_path)
        return Output(done.returncode, done.stdout)

    tools = {"nvme": '[ "$1" = sanitize ] && echo "$@" >sent || cat "$1"', "lsblk": '[ "$2" != SERIAL ] || echo S1'}
    for name, script in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert sanitize_commands.parse(run(sanitize_commands.read("nvme0n1"))) is None
    for sanicap, action in ((0, None), (2, "block erase"), (7, "crypto erase")):
        (tmp_path / "id-ctrl").write_bytes((b"\xff" * 328 + bytes([sanicap])).ljust(4096, b"\xff"))
        (tmp_path / "sanitize-log").write_bytes(b"\xff\xff\x09\x01".ljust(512, b"\0"))
        log = sanitize_commands.parse(run(sanitize_commands.read("nvme0n1")))
        assert (log.action, log.has_succeeded) == (action, True)
    assert (run(sanitize_commands.start("nvme0n1", "S2", action)).status, (tmp_path / "sent").exists()) == (1, False)
    assert run(sanitize_commands.start("nvme0n1", "S1", action)).status == 0
    assert (tmp_path / "sent").read_text() == "sanitize /dev/nvme0n1 --sanact=4\n"


@pytest.mark.skips_waits
def test_a_change_stays_halted_after_its_failed_canary_is_retired(start_lab):
    lab = adopted(start_lab, nodes=2, faults=[("gpu001", "bios.job_failed")])
    lab.edit(PROFILE, bios={"LogicalProc": "Disabled"})
    budget = ("--yes", "--max-unavailable", "2")
    assert stages(lab.run("bios", "apply", *budget)) == {"gpu001": "failed", "gpu002": "waiting"}
    assert "firmware skip gpu002" in lab.run("site", "retire", "gpu002", "--yes").json["error"]
    assert lab.run(*RETIRE, "--yes").status == 0
    assert lab.run("firmware", "apply", "--resume", *budget).status != 0
    assert lab.server("gpu002").bios.values["LogicalProc"] == "Enabled"
    assert stages(lab.run("firmware", "apply", "--resume", "--go-on", *budget)) == {"gpu002": "done"}
