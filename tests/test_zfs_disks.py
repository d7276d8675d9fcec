"""The zfs role's choice of disks, on real lsblk and zpool output."""

import copy
import random
import re
from importlib import import_module
from types import SimpleNamespace

import ansible.module_utils
import pytest

from roles.zfs.module_utils import disk_choice
from roles.zfs.module_utils.disk_choice import Refusal, for_a_new_pool, pool_to_import, read_disks
from roles.zfs.module_utils.pool_status import features_beyond, read_members
from tests.harness import CHECKOUT, reference, reference_json

SAMPLES = ("lsblk-1.json", "lsblk-2.json", "lsblk-4.json", "lsblk-withlv.json")


def sample(name):
    return reference_json(f"hosts/samples/lsblk/{name}")


def wiped(lsblk, pattern):
    lsblk = copy.deepcopy(lsblk)
    for device in lsblk["blockdevices"]:
        if re.search(pattern, device["name"]):
            device.update(children=[], fstype=None)
    return lsblk


def disk(name, serial, **more):
    return {"name": f"/dev/{name}", "type": "disk", "size": 4 * 10**12, "serial": serial, **more}


def member(name, guid, label="tank"):
    part = {"name": f"/dev/{name}p1", "type": "part", "size": 1, "fstype": "zfs_member", "label": label, "uuid": guid}
    return disk(name, name.upper(), children=[part])


def disks(*devices):
    return read_disks({"blockdevices": devices})


@pytest.mark.parametrize(
    ("name", "os_disks"),
    [("lsblk-2.json", ["/dev/vda"]), ("lsblk-4.json", ["/dev/sda"]), ("lsblk-withlv.json", ["/dev/sda", "/dev/sdb"])],
)
def test_the_os_is_found_through_partitions_lvm_and_md(name, os_disks):
    assert [each.path for each in read_disks(sample(name)) if each.os_mounts] == os_disks


@pytest.mark.parametrize("name", SAMPLES)
def test_no_count_or_size_makes_a_pool_of_disks_in_use(name):
    for count in range(2, 12):
        for min_gb in (0, 500, 3000, 20000):
            with pytest.raises(Refusal):
                for_a_new_pool(read_disks(sample(name)), count, min_gb)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (
            "lsblk-1.json",
            r"/dev/nvme3n1 \(serial BTAX341401Y87P6DGN\) holds part /dev/nvme3n1p1 \(ext4, mounted at /mnt",
        ),
        ("lsblk-2.json", r"has 0 \(none\). /dev/vda holds the OS"),
        ("lsblk-4.json", r"/dev/nvme7n1 holds part nvme7n1p1, raid0 md0 \(mounted at /raid\)"),
        ("lsblk-withlv.json", r"/dev/nvme1n1 \S+ \S+ holds ext4; /dev/nvme2n1 \S+ \S+ holds LVM2_member, lvm"),
    ],
)
def test_a_refusal_names_the_device_and_what_it_holds(name, said):
    with pytest.raises(Refusal, match=said):
        for_a_new_pool(read_disks(sample(name)), 8, 3000)


@pytest.mark.parametrize(
    ("name", "data", "count", "min_gb"),
    [("lsblk-1.json", "nvme[2-7]", 6, 3000), ("lsblk-4.json", "nvme", 8, 0), ("lsblk-withlv.json", "nvme", 5, 1000)],
)
def test_once_wiped_exactly_the_data_drives_are_chosen_in_any_order(name, data, count, min_gb):
    lsblk = wiped(sample(name), data)
    random.Random(1).shuffle(lsblk["blockdevices"])
    chosen = for_a_new_pool(read_disks(lsblk), count, min_gb)
    assert [bool(re.search(data, each.path)) for each in chosen] == [True] * count
    for wrong in (count - 1, count + 1):
        with pytest.raises(Refusal, match=f"needs {wrong} data drives.* has {count} "):
            for_a_new_pool(read_disks(lsblk), wrong, min_gb)


def test_a_named_disk_gets_no_more_trust():
    found = read_disks(wiped(sample("lsblk-1.json"), "nvme[2-7]"))
    with pytest.raises(Refusal, match=r"/dev/nvme0n1 .* holds part"):
        for_a_new_pool(found, 2, 0, ["24014620e9aa", "BTAX341401Y87P6DGN"])
    with pytest.raises(Refusal, match="has 1 "):
        for_a_new_pool(found, 2, 0, ["BTAX341401Y87P6DGN"] * 2)
    with pytest.raises(Refusal, match="7 disks have the serial"):
        for_a_new_pool(read_disks(sample("lsblk-withlv.json")), 1, 0, ["CENSORED_SN"])


def test_volumes_usb_and_san_disks_are_no_data_drives():
    found = disks(disk("zd0", None), disk("sdb", "U", tran="usb"), disk("sdc", "S", tran="iscsi"), disk("nvme0n1", "A"))
    assert [each.serial for each in for_a_new_pool(found, 1, 3000)] == ["A"]


def test_one_surviving_member_is_enough_to_stop_a_new_pool():
    found = disks(member("a", "17"), disk("b", "B"), disk("c", "C"))
    assert pool_to_import(found, "tank") == "17"
    assert pool_to_import(found, "other") is None
    with pytest.raises(Refusal, match="holds the ZFS pool tank"):
        for_a_new_pool(found, 3, 0)


def test_a_drive_from_another_nodes_pool_makes_the_operator_choose():
    found = disks(member("a", "17"), member("b", "17"), member("c", "99"))
    with pytest.raises(Refusal, match=r"17 on /dev/a .*, /dev/b .*; 99 on /dev/c"):
        pool_to_import(found, "tank")
    assert pool_to_import(found, "tank", "17") == "17"
    with pytest.raises(Refusal, match="GUID 5"):
        pool_to_import(disks(disk("a", "A")), "tank", "5")


def test_the_stable_id_is_the_one_with_the_serial():
    [drive] = disks(disk("nvme1n1", "S6X"))
    links = dict.fromkeys(("nvme-eui.01", "nvme-Dell_Ent_NVMe_S6X_1", "nvme-Dell_Ent_NVMe_S6X"), "/dev/nvme1n1")
    assert disk_choice.stable_id(drive, links | {"nvme-S6X-part1": "/dev/nvme1n1p1"}) == "nvme-Dell_Ent_NVMe_S6X"
    with pytest.raises(Refusal, match="no name under"):
        disk_choice.stable_id(drive, {})


@pytest.mark.parametrize(("name", "count", "failed"), [("v", 1, []), ("v2", 2, ["c1t1d0"]), ("v4", 4, [])])
def test_the_members_of_real_pools(name, count, failed):
    members = read_members(reference(f"hosts/samples/zpool/status-{name}.txt").read_text())
    assert (len(members), [each.name for each in members if each.has_failed]) == (count, failed)


def test_a_member_that_is_being_replaced_is_not_replaced_again():
    status = (
        "config:\n\n\tNAME STATE READ WRITE CKSUM\n\ttank DEGRADED 0 0 0\n\t  raidz2-0 DEGRADED 0 0 0\n"
        "\t    replacing-0 DEGRADED 0 0 0\n\t      11 UNAVAIL 0 0 0  was /dev/a\n"
        "\t      new ONLINE 0 0 0  (resilvering)\n"
        "\t    22 UNAVAIL 0 0 0  was /dev/b\n\t    c ONLINE 0 0 0\n\tspares\n\t  d AVAIL\n\nerrors: none"
    )
    assert [(each.name, str(each)) for each in read_members(status) if each.has_failed] == [("22", "/dev/b is UNAVAIL")]


def test_only_a_feature_that_is_on_and_not_listed_is_beyond_the_limit():
    listed = "# head_errlog is new\nedonr, draid\nlz4_compress\n"
    shown = "compatibility\toff\nfeature@draid\tenabled\nfeature@lz4_compress\tactive\nfeature@blake3\tdisabled\n"
    assert features_beyond(listed, shown) == set()
    newer = "feature@head_errlog\tenabled\nunsupported@org.openzfs:zilsaxattr\tinactive\n"
    assert features_beyond(listed, shown + newer) == {"head_errlog", "org.openzfs:zilsaxattr"}


@pytest.mark.parametrize(
    ("shown", "wanted", "is_set"),
    [
        ("compatibility\toff\nfeature@draid\tenabled\nfeature@blake3\tdisabled\n", "old", True),
        ("compatibility\toff\nfeature@blake3\tenabled\n", "old", False),
        ("compatibility\tgrub2\n", "old", False),
        ("readonly\ton\ncompatibility\toff\n", "old", False),
        ("compatibility\toff\n", False, False),
    ],
)
def test_an_existing_pool_is_limited_only_if_it_fits_and_has_no_limit(monkeypatch, tmp_path, shown, wanted, is_set):
    folders = [str(CHECKOUT / "roles" / role / "module_utils") for role in ("zfs", "rackctl")]
    monkeypatch.setattr(ansible.module_utils, "__path__", [*ansible.module_utils.__path__, *folders])
    raidz_pool = import_module("roles.zfs.library.raidz_pool")
    monkeypatch.setattr(raidz_pool, "_FEATURE_SETS", [tmp_path])
    (tmp_path / "old").write_text("draid\n")
    options = {"name": "tank", "create_options": {"compatibility": wanted}}
    pool = raidz_pool.Pool(
        SimpleNamespace(params=options, check_mode=True, run_command=lambda *_, **__: (0, shown, ""))
    )

    pool._limit_features()

    assert pool.done == ["zpool set compatibility=old tank"] * is_set
