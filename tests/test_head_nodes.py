"""Servers without GPUs, InfiniBand or a boot card: their software mirror, and a fleet that has both kinds."""

from dataclasses import replace

import pytest

from provisioning.lab import xe9680
from provisioning.model.maas import Disk
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.rules.os_disk import choose_safe_os_disks

HEAD = "profiles/head.yml"
ON_ONE_DISK = {"os_disk_serial": "a", "os_disk_path": "/dev/disk/by-id/a"}


@pytest.mark.parametrize(
    ("sizes", "data_drives", "before", "outcome"),
    [
        ({"b": 960, "a": 960, "x": 3840}, 1, {}, "a b"),
        ({"a": 960, "b": 960}, 0, {}, "a b"),
        ({"a": 960, "x": 3840}, 1, {}, "drive.os_disk_not_found"),
        ({"a": 960, "b": 960, "c": 960}, 0, {}, "drive.os_disk_ambiguous"),
        ({"a": 960, None: 960}, 0, {}, "drive.os_disk_ambiguous"),
        ({"a": 1920, "b": 1920, "x": 3840, "y": 3840}, 2, {}, "a b"),
        ({"a": 1920, "b": 1920, "x": 3840}, 2, {}, "drive.os_disk_holds_data"),
        ({"a": 960, "b": 960}, 0, {"os_disk_serial": "a", "data_serials": ["b"]}, "drive.os_disk_holds_data"),
        ({"a": 960, "added": 960}, 0, ON_ONE_DISK, "drive.os_disk_holds_data"),
        ({"a": 1920, "added": 1920, "x": 3840}, 1, ON_ONE_DISK, "drive.os_disk_holds_data"),
        ({"a": 960, "added": 960, "x": 3840}, 1, ON_ONE_DISK, "a added"),
        # An adopted mirror that has lost a drive.
        ({"a": 960, "new": 960}, 0, {"os_disk_serial": "a"}, "a new"),
        ({"a": 960, "new": 960}, 0, {"os_disk_serial": "a", "second_os_serial": "b"}, "a new"),
        ({"a": 1920, "new": 1920, "x": 3840}, 1, {"os_disk_serial": "a", "second_os_serial": "b"}, "a new"),
        (
            {"a": 4000, "b": 4000, "c": 960, "d": 960},
            0,
            {"os_disk_serial": "a", "second_os_serial": "b"},
            "drive.os_disk_holds_data",
        ),
    ],
)
def test_the_two_drives_of_a_mirror(sizes, data_drives, before, outcome):
    disks = [
        Disk(at, "sda", "NVMe", serial, f"/dev/{at}", size * 10**9) for at, (serial, size) in enumerate(sizes.items())
    ]
    data = {"count": data_drives, "min_gb": 1500} if data_drives else {"count": 0}
    profile = Profile(data_drives=data, os_disk={"max_gb": 2000, "software_mirror": True})
    chosen = choose_safe_os_disks(disks, NodeState(**before), profile, may_wipe=False)
    assert (" ".join(each.serial for each in chosen) if isinstance(chosen, list) else chosen.cause) == outcome


def test_data_drives_need_a_size_unless_there_are_none():
    with pytest.raises(ValueError, match="give min_gb"):
        Profile(data_drives={"count": 1})


def test_a_storage_node_keeps_its_data_through_a_failed_mirror_and_a_reimage(start_lab):
    lab = start_lab(heads=1, skips_waits=True)
    server = lab.server("head01")
    data = [
        xe9680.Disk(slot, "NVMe 3.84TB", f"DATA{at}", 3840 * 10**9) for at, slot in enumerate(xe9680.DATA_DRIVES[:3])
    ]
    server.build = replace(server.build, disks=(data[0], *server.build.disks, *data[1:]))
    lab.edit(HEAD, data_drives={"count": 3, "min_gb": 3000})
    assert (lab.up().status, server.history.wiped) == (0, set(xe9680.SYSTEM_DRIVES))
    lab.inject("head01", "raid.degraded", xe9680.SYSTEM_DRIVES[1])
    assert lab.run("health").causes("head01") == ["raid.degraded"]
    [ticket] = (path.read_text() for path in (lab.folder / ".rackctl/tickets").rglob("*.md"))
    assert f"pull {xe9680.SYSTEM_DRIVES[1]}" in ticket.replace("`", "")
    lab.do(lab.floor.swap, "head01", xe9680.SYSTEM_DRIVES[1])
    lab.edit(HEAD, os_disk={"max_gb": 5000, "serial": "DATA[01]"})
    assert "Change os_disk" in lab.run("reimage", "head01", "--yes", "--in-service").json["error"]
    lab.edit(HEAD, os_disk={"max_gb": 1000, "serial": None})
    done = lab.run("reimage", "head01", "--yes", "--in-service")
    assert (done.status, server.system.mirror.serial[-1], server.history.wiped) == (0, "R", set(xe9680.SYSTEM_DRIVES))
    assert (lab.run("health").status, lab.report()["violations"]) == (0, [])


def test_every_command_takes_a_fleet_with_head_nodes(start_lab):
    lab = start_lab(nodes=3, heads=1, installed=True, skips_waits=True)
    assert lab.run("adopt", "--state", "pending", "--yes").status == 0
    for command in ("doctor", "audit", "health", "bios diff", "firmware plan", "report"):
        assert lab.run(*command.split()).status == 0, command
    assert "rackctl_spare_nodes 2" in (lab.folder / "report/rackctl.prom").read_text()
    assert "Only 2 of the 3 nodes have GPUs" in lab.run("health", "--pick", "3").json["error"]
    assert "has no GPUs to test" in lab.run("burn-in", "head01", "--yes").json["error"]
    lab.run("drain", "gpu001", "--reason", "a burn-in", "--yes")
    tested = lab.run("burn-in", "gpu001,head01", "--yes")
    assert (tested.status, list(tested.nodes), "for lack of GPUs: head01" in tested.err) == (0, ["gpu001"], True)
    lab.inject("head01", "disk.full")
    lab.run("watch", "--once", "--act")
    assert lab.report()["drained"] == ["gpu001", "head01"]
    lab.repair("head01")
    lab.run("watch", "--once", "--act")
    assert lab.report()["drained"] == ["gpu001"]
    wiped = lab.run("reimage", "head01", "--yes", "--wipe-data", answer="head01\n")
    assert (wiped.status, wiped.causes("head01", "warning"), lab.report()["violations"]) == (0, [], [])
