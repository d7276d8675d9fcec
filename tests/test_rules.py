"""The rules, as cases."""

import re

import pytest

from provisioning.checks import registry, system
from provisioning.checks.system import judge_host, wrong_machine
from provisioning.model.hardware import Dimm, Drive, Fault, Gpu, Hardware, Health, Link, Nic, NicKind, Power
from provisioning.model.host import Answers, Output
from provisioning.model.maas import Disk, InstallerDisk
from provisioning.model.node import Node
from provisioning.model.profile import Boot, OsDisk, Profile
from provisioning.rules.bios_values import differing
from provisioning.rules.bmc_health import judge_health
from provisioning.rules.boot_port import boot_values, choose_boot_port
from provisioning.rules.causes import CAUSES
from provisioning.rules.conformance import judge_against_profile
from provisioning.rules.os_disk import choose_os_disks, judge_installer
from provisioning.rules.peers import judge_among_peers
from tests.harness import CHECKOUT, reference, reference_json

UP, DOWN = Link.UP, Link.DOWN


def summary(findings):
    return [(each.cause, each.severity) for each in findings]


@pytest.mark.parametrize(
    ("links", "planned_port", "chosen", "causes"),
    [
        ({"Embedded.1": UP, "Slot.1": DOWN, "Slot.2": UP}, None, "Slot.2", []),
        ({"Embedded.1": UP, "Slot.1": DOWN}, None, "Embedded.1", []),
        ({"Slot.1": UP, "Slot.2": UP}, "Eth1/2", "Slot.2", []),
        ({"Slot.1": UP}, "1", "Slot.1", []),
        ({"Slot.1": UP}, "Ethernet1/11", None, ["link.miswired"]),
        ({"Slot.1": DOWN, "Other.1": UP}, None, None, ["link.down"]),
        ({"Other.1": UP}, None, None, ["nic.missing"]),
        ({"Slot.1": DOWN, "Slot.2": None}, None, "Slot.2", ["link.unknown"]),
        ({"Slot.1": None, "Slot.2": None}, None, None, ["link.unknown"]),
    ],
)
def test_the_boot_port(links, planned_port, chosen, causes):
    nics = [
        Nic(
            name,
            NicKind.ETHERNET,
            "02:00:00:00:00:01",
            link,
            switch_port=f"Ethernet1/{name[-1]}" if link is UP else None,
        )
        for name, link in links.items()
    ]
    hardware = Hardware(nics=(Nic("Slot.0", NicKind.INFINIBAND, "02:00:00:00:00:02", UP), *nics))
    choice = choose_boot_port(Node("n", "b", switch_port=planned_port), hardware, Boot(ports=("slot.*", "Embedded.*")))
    assert (choice.port and choice.port.id, [each.cause for each in choice.findings]) == (chosen, causes)


@pytest.mark.parametrize(
    ("capture", "method", "changes"),
    [
        ("dell-r750-6.00.30.00", "pxe", {"PxeDev1EnDis": "Enabled", "PxeDev1Interface": "NIC.Slot.5-1"}),
        ("dell-r750-6.00.30.00", "http", {}),
        ("dell-r750-7.10.30.00", "pxe", {"PxeDev1EnDis": "Enabled"}),
        ("supermicro-sys821getnhr-11.01.01", "pxe", None),
    ],
)
def test_the_bios_changes_on_real_bioses(capture, method, changes):
    system = reference_json(f"redfish/expected/{capture}.json")["system_uri"]
    values = reference_json(f"redfish/trees/{capture}.json")[f"{system}/Bios"]["Attributes"]
    wanted = boot_values(values, Boot(ports=("*",), method=method), "NIC.Slot.5-1")
    assert (wanted and differing(values, wanted)) == changes


@pytest.mark.parametrize(
    ("disks", "outcome"),
    [
        ([("NVMe", "a", 3840), ("DELLBOSS VD", "b", 480)], 1),
        ([("Dell BOSS-N1", None, 480), ("NVMe", None, 3840)], 0),
        ([("NVMe", "a", 3840), ("DELLBOSS VD", "b", 1920)], "drive.os_disk_not_found"),
        ([(None, "a", 480)], "drive.os_disk_not_found"),
        ([("DELLBOSS VD", "a", 480), ("DELLBOSS VD", "b", 480)], "drive.os_disk_ambiguous"),
        ([("NVMe", "same", 3840), ("DELLBOSS VD", "same", 480)], "drive.os_disk_ambiguous"),
    ],
)
def test_the_os_disk(disks, outcome):
    found = [
        Disk(at, "sda", model, serial, f"/dev/{at}", size * 10**9) for at, (model, serial, size) in enumerate(disks)
    ]
    chosen = choose_os_disks(found, OsDisk(model="*boss*", max_gb=1000))
    assert (chosen[0].id if isinstance(chosen, list) else chosen.cause) == outcome


@pytest.mark.parametrize(
    ("named", "safe"),
    [
        ([("os", None)], True),
        ([(None, "/dev/os")], True),
        ([("data", "/dev/os")], False),
        ([("os", None), ("data", None)], False),
        ([(None, None)], False),
        ([], False),
    ],
)
def test_the_installer_must_name_the_os_disk_alone(named, safe):
    assert (judge_installer([InstallerDisk(*each, None) for each in named], ["os"], "/dev/os") is None) == safe


@pytest.mark.parametrize(("ports", "in_bios", "part"), [("ab", "other", None), ("ab", "b", "b"), ("a", "other", "a")])
def test_a_port_without_link_is_named_only_if_it_is_known_to_be_the_one(ports, in_bios, part):
    nics = tuple(Nic(name, NicKind.ETHERNET, None, DOWN) for name in ports)
    hardware = Hardware(nics=nics, bios={"PxeDev1Interface": in_bios})
    assert choose_boot_port(Node("n", "b"), hardware, Boot(ports=("*",))).findings[0].part == part


def with_gpus(count, **more):
    gpus = tuple(Gpu(f"GPU{slot}", "H100") for slot in range(count))
    return Hardware(**{"model": "XE9680", "power": Power.ON, "gpus": gpus} | more)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([8, 8, 7], {}),
        ([8, 8, 8, 7, 7, 7], {}),
        ([8, 8, 8, 7], {3: [("gpu.missing", "fault")]}),
        ([8, 8, 8, 8, 6, 9], {4: [("gpu.missing", "fault")] * 2, 5: [("hardware.differs", "warning")]}),
    ],
)
def test_the_odd_one_needs_a_majority_of_three(counts, expected):
    found = judge_among_peers(dict(enumerate(map(with_gpus, counts))), {})
    assert {name: summary(findings) for name, findings in found.items()} == expected


def test_only_like_is_compared_with_like():
    usual = {name: with_gpus(8, bios_version="2.7") for name in "abc"}
    unread = with_gpus(0, gpus=None, unreadable={"gpus": "HTTP 500"})
    others = {"model": with_gpus(4, model="R760"), "profile": with_gpus(4), "unread": unread}
    odd = {"off": with_gpus(7, power=Power.OFF), "old": with_gpus(8, bios_version="2.6")}
    found = judge_among_peers(usual | others | odd, {"profile": "small"})
    assert {name: summary(findings) for name, findings in found.items()} == {
        "off": [("gpu.missing", "unknown")],
        "old": [("firmware.differs", "warning")],
    }


def test_a_drive_that_reports_nothing_is_neither_missing_nor_failed():
    hardware = Hardware(drives=(Drive("a", size_bytes=4 * 10**12, health=Health.OK), Drive("b", size_bytes=0)))
    profile = Profile(data_drives={"count": 2, "min_gb": 3000})
    assert judge_health(hardware) + judge_against_profile("n", hardware, profile) == []


@pytest.mark.parametrize(
    ("message_id", "health", "expected"),
    [
        ("UEFI0080", Health.WARNING, ("pcie.degraded", "fault")),
        ("PDR16", Health.WARNING, ("drive.failure_predicted", "warning")),
        ("RDU0012", Health.CRITICAL, ("psu.redundancy_lost", "warning")),
        ("NEW0001", Health.CRITICAL, ("hardware.fault", "fault")),
        ("NEW0001", Health.WARNING, ("hardware.fault", "warning")),
    ],
)
def test_listed_faults(message_id, health, expected):
    assert summary(judge_health(Hardware(faults=(Fault(message_id, "text", health),)))) == [expected]


def test_critical_health_with_no_reason_is_unknown():
    assert summary(judge_health(Hardware(health=Health.CRITICAL))) == [("hardware.health_unexplained", "unknown")]


def test_a_mere_warning_does_not_explain_critical_health():
    hardware = Hardware(health=Health.CRITICAL, dimms=(Dimm("a", 1024, health=Health.WARNING),))
    assert ("hardware.health_unexplained", "unknown") in summary(judge_health(hardware))


def test_a_dimm_without_a_size_is_not_missing_memory():
    hardware = Hardware(memory_gib=2, dimms=(Dimm("a", 1024), Dimm("b", None)))
    assert judge_against_profile("n", hardware, Profile(memory_gib=2)) == []


@pytest.mark.parametrize(
    ("planned", "seen", "miswired"),
    [("xe-0/0/7", "526", False), ("7", "swp7s0", False), ("7", "swp8", True), ("8", "Ethernet1/7", True)],
)
def test_a_cable_is_miswired_only_where_the_names_can_be_compared(planned, seen, miswired):
    hardware = Hardware(nics=(Nic("a", NicKind.ETHERNET, "02:00:00:00:00:01", UP, switch_port=seen),))
    assert (
        choose_boot_port(Node("n", "b", switch_port=planned), hardware, Boot(ports=("*",))).port is None
    ) == miswired


def probed(**outputs):
    return system.parse(Answers("", {name: Output(*each) for name, each in outputs.items()}, 1000, 1040), outputs)


def test_a_tool_that_is_missing_or_hangs_gives_unknown():
    facts = probed(disks=(124, ""), failed_units=(127, "sh: systemctl: not found"), gpu_addresses=(0, ""))
    assert summary(judge_host("n", facts, Profile(gpus={"count": 8}), ["s"])) == [("host.unreadable", "unknown")] * 3


@pytest.mark.parametrize(("stamp", "causes"), [(1039, []), (900, ["clock.skewed"]), (1100, ["clock.skewed"])])
def test_a_slow_probe_is_not_taken_for_skew(stamp, causes):
    assert [each.cause for each in judge_host("n", probed(clock_ahead_seconds=(0, str(stamp))), Profile())] == causes


def test_cloud_init_with_a_warning_is_done():
    assert judge_host("n", probed(cloud_init=(2, "status: done\nextended_status: degraded done")), Profile()) == []


def test_another_machine_at_the_address():
    facts = probed(hostname=(0, "gpu001.maas"), service_tag=(0, "sudo: unable to resolve host\nABC1234"))
    assert wrong_machine("gpu001", "abc1234", facts) is None
    assert (
        wrong_machine("gpu001", "XYZ", facts).cause == wrong_machine("gpu2", None, facts).cause == "host.wrong_machine"
    )


def test_the_root_is_found_through_a_mirror_in_real_lsblk_output():
    disks = system.parse_disks(reference("hosts/samples/lsblk/lsblk-withlv.json").read_text())
    assert [disk.name for disk in disks if disk.holds_root] == ["/dev/sda", "/dev/sdb"]


def test_every_cause_in_the_source_is_defined_and_every_defined_one_is_used():
    files = [path for layer in ("rules", "workflows") for path in (CHECKOUT / "provisioning" / layer).rglob("*.py")]
    source = "".join(path.read_text() for path in files if path.parent.name != "causes")
    of_checks = [each.id for each in registry.CAUSES]
    assert set(re.findall(r'finding\(\s*"([^"]+)"', source)) <= set(CAUSES)
    assert [cause for cause in CAUSES if f'"{cause}"' not in source and cause not in of_checks] == []
    # A check's cause is a constant that is named after it, so one that is not defined does not import.
    source += "".join(path.read_text() for path in (CHECKOUT / "provisioning/checks").rglob("*.py"))
    names = {cause: cause.upper().replace(".", "_") for cause in of_checks}
    assert [name for name in names.values() if len(re.findall(rf"\b{name}\b", source)) < 2] == []
