"""The first version of a ticket names the part, and never by a guess."""

import re
from dataclasses import replace

import pytest

from provisioning.checks.base import Readings
from provisioning.checks.gpus import REPORT
from provisioning.checks.gpus.report import GpuReport, GpuState
from provisioning.checks.infiniband import PORTS, Port, Ports
from provisioning.checks.pool import judge_pools, parse_pools
from provisioning.checks.smart import DRIVES, Smart
from provisioning.checks.system import HostDisk
from provisioning.drivers.redfish.inventory import read_evidence
from provisioning.journal.journal import Journal
from provisioning.lab import xe9680
from provisioning.lab.packages import Package
from provisioning.model.hardware import Drive, Gpu, Hardware
from provisioning.model.parts import PartList
from provisioning.model.status import State
from provisioning.rules.causes import finding
from provisioning.rules.health.devices import devices_of, with_device
from provisioning.rules.tickets.parts import after_reading, name_part
from provisioning.workflows.node.case_notes import list_parts
from tests.fleet import adopted, ticket_text
from tests.harness import reference_json
from tests.paper_site import PaperSite
from tests.rollouts import roll_out, set_baseline
from tests.test_redfish_writes import bmc
from tests.test_released_journal import run, site  # noqa: F401

SERIALS = ("S6X001", "S6X0012", "X001")
DRIVES_IN_BAYS = Hardware(drives=tuple(Drive(f"Bay.{bay}", "CM6", serial) for bay, serial in enumerate(SERIALS)))
BAYS = after_reading(PartList(), DRIVES_IN_BAYS, {})


def linux(serials, earlier=(), *, is_same_boot=True, hung=()):
    disks = [HostDisk(f"nvme{at}n1", "CM6", each, 1, False, f"eui.{SERIALS.index(each)}a") for at, each in serials]
    smart = tuple(Smart(f"/dev/nvme{at}", serial=None if at in hung else each) for at, each in serials)
    return devices_of(Readings({DRIVES: smart}), disks, earlier, is_same_boot=is_same_boot)


ALL = linux(list(enumerate(SERIALS))).known


def member(line):
    [found] = judge_pools(parse_pools(f"  pool: tank\n state: DEGRADED\n\t  {line}\nerrors: No known data errors"))
    return found


@pytest.mark.parametrize(
    ("line", "bay"),
    [
        ("nvme-Dell_Ent_NVMe_CM6_S6X001  FAULTED 0 0 0", "Bay.0"),
        ("nvme-Dell_Ent_NVMe_CM6_S6X001_1  REMOVED 0 0 0", "Bay.0"),
        ("nvme-Dell_Ent_NVMe_CM6_X001  REMOVED 0 0 0", "Bay.2"),
        ("9182736450  UNAVAIL 0 0 0  was /dev/disk/by-id/nvme-Dell_Ent_NVMe_CM6_S6X001-part1", "Bay.0"),
        ("nvme-eui.0a  UNAVAIL 0 0 0", "Bay.0"),
        ("9182736450  UNAVAIL 0 0 0  was /dev/disk/by-id/nvme-eui.0a-part1", "Bay.0"),
        ("nvme0n1  FAULTED 3 9 0  too many errors", "Bay.1"),
        ("9182736450  UNAVAIL 0 0 0  was /dev/nvme0n1p1", None),
        ("nvme0n1  UNAVAIL 0 0 0", None),
        ("nvme-Dell_Ent_NVMe_CM6_6X001  UNAVAIL 0 0 0", None),
        ("nvme-eui.ff  UNAVAIL 0 0 0", None),
    ],
)
def test_a_pools_member_after_a_boot_that_lost_the_first_drive(line, bay):
    now = linux(list(enumerate(SERIALS[1:])), ALL, is_same_boot=False)
    without_it = after_reading(BAYS, replace(DRIVES_IN_BAYS, drives=DRIVES_IN_BAYS.drives[1:]), {})
    assert name_part(with_device(member(line), now), without_it, {}).slot == bay


def test_a_serial_from_the_last_inspection_is_enough():
    named = name_part(member("nvme-CM6_S6X001  UNAVAIL 0 0 0"), PartList(), {"Bay.5": "S6X001"})
    assert (named.slot, named.serial) == ("Bay.5", "S6X001")


@pytest.mark.parametrize(("is_same_boot", "bay"), [(True, "Bay.1"), (False, None)])
def test_a_drive_that_hangs_is_known_by_its_number_only_within_the_boot(is_same_boot, bay):
    now = linux(list(enumerate(SERIALS)), ALL, is_same_boot=is_same_boot, hung=[1])
    assert name_part(with_device(finding("drive.hung", part="/dev/nvme1"), now), BAYS, {}).slot == bay


def test_a_drive_that_was_replaced_or_moved():
    failed = member("nvme-CM6_S6X001  UNAVAIL 0 0 0")
    replaced = name_part(failed, after_reading(BAYS, Hardware(drives=(Drive("Bay.0", "CM7", "NEW"),)), {}), {})
    assert (replaced.slot, replaced.serial, replaced.now_holds) == ("Bay.0", "S6X001", "NEW")
    assert (
        name_part(failed, after_reading(BAYS, Hardware(drives=(Drive("Bay.7", "", "S6X001"),)), {}), {}).slot == "Bay.7"
    )


def test_gpus_and_adapters_are_not_named_by_numbers_that_may_have_moved():
    def seen(*buses, earlier=(), lost=(), is_same_boot=True):
        report = GpuReport(tuple(GpuState(f"0000:{each}:00.0", serial=each) for each in buses), lost=dict(lost))
        ports = Ports(tuple(Port(f"mlx5_{at}", address=f"0000:{each}:01.0") for at, each in enumerate(buses)))
        return devices_of(Readings({REPORT: report, PORTS: ports}), None, earlier, is_same_boot=is_same_boot)

    def device(devices, cause, part=None):
        found = with_device(finding(cause, part=part), devices).device
        return found and found.address[5:7]

    before = seen("19", "29", "39").known
    one_lost = seen("29", "39", earlier=before, lost={"0000:19:00.0": ""})
    assert [device(one_lost, *each) for each in (("gpu.lost", "0000:19:00.0"), ("nvlink.down", "GPU 1"))] == [
        "19",
        None,
    ]
    assert device(seen("29", "39", earlier=one_lost.known, is_same_boot=False), "nic.missing") == "19"
    rebooted = seen("29", "39", earlier=before, is_same_boot=False)
    assert [device(rebooted, *each) for each in (["gpu.missing"], ["nic.missing"], ["nvlink.down", "GPU 1"])] == [
        "19",
        None,
        "39",
    ]
    assert device(seen("39", earlier=before), "gpu.missing") is None
    one_module = after_reading(PartList(), Hardware(gpus=(Gpu("A", "B300", "19"), Gpu("B", "B300", "19"))), {})
    lost = with_device(finding("gpu.lost", part="0000:19:00.0"), one_lost)
    assert name_part(lost, one_module, {}).slot is None
    assert name_part(lost, replace(one_module, slots={"0000:19:00.0": "B"}), {}).slot == "B"


def test_the_parts_of_a_real_r750():
    tree = {uri.rstrip("/"): body for uri, body in reference_json("redfish/trees/dell-r750-6.00.30.00.json").items()}
    with bmc(tree, None) as (control, writes):
        evidence = read_evidence(control, only=("hardware", "slots"))
    listed = after_reading(PartList(), evidence.hardware, evidence.slots)

    def named(part, cause="pcie.degraded"):
        found = name_part(finding(cause, part=part), listed, {})
        return found.slot, found.model, found.serial

    assert named("0000:17:00.0") == ("Video.Slot.2-1", "NVIDIA H100 PCIe", "1654422007043")
    assert named("0000:b1:00.0") == ("NIC.Slot.5-1", "BlueField-2 SmartNIC Main Card", "MT2242XZ00QA")
    assert named("nvme-Dell_Ent_NVMe_CM6_RI_1.92TB_61X0A002TCD8", "zpool.degraded") == (
        "Disk.Bay.0:Enclosure.Internal.0-1",
        "Dell Ent NVMe CM6 RI 1.92TB",
        "61X0A002TCD8",
    )
    assert named("DIMM.Socket.A1")[1] == "Micron Technology 18ASF4G72PDZ-3G2E1"
    assert (named("PSU.Slot.1")[1], writes) == ("PWR SPLY,2400W,RDNT,ARTESYN", [])


def test_the_upgrade_updates_no_ticket_although_more_is_known_of_its_part(site):  # noqa: F811
    with Journal(site / ".rackctl") as journal:
        serial = journal.parts.get("gpu003").serials["Video.Slot.23-1"]
        hardware = Hardware(model="XE9680", gpus=(Gpu("Video.Slot.23-1", "H100", serial),))
        list_parts(journal, "gpu003", hardware, {"0000:39:00.0": "Video.Slot.23-1"})
    assert run(site, "tickets", "sync", "--plan")[1]["changes"].keys() <= {"gpu004-1"}


def test_nobody_is_told_to_pull_a_drive_whose_bay_is_not_known(tmp_path):
    paper = PaperSite(tmp_path)
    paper.status("gpu001", "verify", State.FAILED, member("nvme-eui.ff  UNAVAIL 0 0 0"))
    paper.fail("gpu002", "drive.failed", "/dev/nvme3")
    paper.fail("gpu003", "drive.failed", "Disk.Bay.3")
    paper.sync()
    texts = [paper.file(f"gpu00{number}-1").read_text() for number in (1, 2, 3)]
    said = [("bay is not known" in each, "At the front, pull" in each) for each in texts]
    assert said == [(True, False), (True, False), (False, True)]


def test_health_alone_files_tickets_that_triage_has_nothing_to_add_to(start_lab):
    lab = adopted(start_lab, nodes=6)
    lab.edit(tickets={"contact": "Ops, +1 555 0100"}, health={"most_removed": 1})
    faults = ("gpu.failed", "zpool.degraded", "nic.missing", "psu.failed", "link.fabric_down")
    for number, fault in enumerate(faults, 1):
        lab.inject(f"gpu00{number}", fault)
    healthy, before = lab.bmc("gpu006").traffic, lab.bmc("gpu006").traffic.requests
    lab.run("health")
    assert healthy.requests - before < 12
    for number, fault in enumerate(faults, 1):
        server, text = lab.server(f"gpu00{number}"), ticket_text(lab, f"gpu00{number}-1")
        slot, build = server.faults[fault], server.build
        disk = next((each for each in build.disks if each.slot == slot), None)
        serial = disk.serial if disk else build.mac(slot) if slot in xe9680.INFINIBAND_PORTS else build.serial(slot)
        assert [
            each for each in (f"{fault} at {slot}", f"of the part: {serial}", "Model of the") if each not in text
        ] == []
        if fault != "link.fabric_down":
            case = text.partition("**For the vendor.**")[2].partition("## For our operators")[0]
            wanted = (build.service_tag, f"PowerEdge XE9680, BIOS {server.firmware['bios']}", "Ops, +1 555 0100", "TSR")
            assert [each for each in wanted if each not in case] == []
            assert re.findall(r"rackctl|profile|sheet|`|\b[a-z]+\.(?:failed|missing|degraded)", case) == []
    assert re.search(r"PSU\d+: .* UTC\)", ticket_text(lab, "gpu004-1"))
    requests = lab.bmc().traffic.requests
    assert (lab.run("tickets", "sync", "--plan").json["changes"], lab.bmc().traffic.requests) == ({}, requests)
    lab.run("triage")
    assert (lab.run("tickets", "sync", "--plan").json["changes"], lab.report()["violations"]) == ({}, [])


def test_a_gpu_that_has_vanished_is_named_without_asking_the_bmc(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "gpu.missing")
    slot, requests = lab.server().faults["gpu.missing"], lab.bmc().traffic.requests
    lab.run("health", "--no-bmc")
    text = ticket_text(lab, "gpu001-1")
    assert (f"gpu.missing at {slot}" in text, lab.server().build.serial(slot) in text) == (True, True)
    assert lab.bmc().traffic.requests == requests


@pytest.mark.skips_waits
def test_a_failed_canarys_ticket_names_the_package_and_the_commands_that_close_it(start_lab):
    lab = adopted(start_lab)
    old = lab.server().firmware["connectx"]
    set_baseline(lab, Package("connectx", "28.43.10.14", "firmware.breaks_nvlink"))
    roll_out(lab, "--max-unavailable", "1", "--soak", "0")
    text = ticket_text(lab, "gpu001-1")
    assert re.search(rf"\| ConnectX-7 \| {old} \| 28.43.10.14 \| \S+28.43.10.14\S* \|", text), text
    for command in re.findall(r"`rackctl ([^`]+)`", text.splitlines()[-1]):
        assert lab.run(*command.split(), "--yes").status == 0
    assert (lab.tickets()[0][1], lab.server().firmware["connectx"], lab.report()["drained"]) == ("closed", old, [])
