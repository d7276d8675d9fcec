"""No edit of a rule, and no click in MAAS, costs a node its data."""

import shutil

import pytest

from provisioning.lab import xe9680
from tests.fleet import adopted
from tests.harness import wait_until
from tests.rollouts import PROFILE, assert_all_is_well


@pytest.fixture(params=["adopted", "installed"])
def lab(start_lab, request):
    if request.param == "adopted":
        return adopted(start_lab)
    lab = start_lab(speed=2400)
    assert lab.up().status == 0
    return lab


def disk(lab, slot):
    return next(each for each in lab.server().build.disks if each.slot == slot)


def set_os_disk(lab, **rule):
    lab.edit(PROFILE, os_disk={"model": None, "max_gb": None, "serial": None} | rule)
    path = lab.folder / PROFILE
    path.write_text("".join(line for line in path.read_text().splitlines(True) if not line.endswith(": null\n")))


def stop_the_system(lab):
    lab.server().system_is_up = False
    lab.do(lab.floor.sshd.follow, lab.server())
    wait_until(lambda: not lab.floor.sshd._listening)


def test_a_wrong_rule_is_refused_before_the_node_is_drained(lab):
    data, installs = disk(lab, xe9680.DATA_DRIVES[3]), lab.server().history.installs
    for is_up in (True, False):
        for rule in ({"serial": data.serial}, {"model": "*BOOS*"}, {"model": "Dell*"}):
            set_os_disk(lab, **rule)
            result = lab.run("reimage", "gpu001", "--yes")
            assert (result.status != 0, "drive.os_disk_" in result.out) == (True, True), (is_up, rule, result.out)
        stop_the_system(lab)
    assert (lab.record().status, lab.server().history.installs, lab.server().is_on) == ("Deployed", installs, True)
    assert_all_is_well(lab)


def test_the_plan_names_the_disk_that_is_erased(lab):
    boss = disk(lab, xe9680.OS_VOLUME)
    for _ in ("from its system", "from MAAS"):
        assert (
            f"To be erased on gpu001: Dell BOSS-N1, 480 GB, serial {boss.serial}"
            in lab.run("reimage", "gpu001", answer="n\n").err
        )
        erased = lab.run("reimage", "gpu001", "--plan").json["erases"]
        expected = {"model": boss.model, "size_bytes": boss.size, "serial": boss.serial, "mirrored_with": None}
        assert erased == {"gpu001": expected}
        stop_the_system(lab)


def test_a_rule_that_is_edited_in_mid_reimage_takes_no_data_drive(lab):
    lab.inject("gpu001", "commission.test_failed")
    assert lab.run("reimage", "gpu001", "--yes").states == {"gpu001": "failed"}
    lab.repair("gpu001")
    profile = (lab.folder / PROFILE).read_text()
    set_os_disk(lab, serial=disk(lab, xe9680.DATA_DRIVES[0]).serial)
    lab.edit(PROFILE, data_drives={"count": 7, "slots": []})
    assert lab.up().causes("gpu001") == ["drive.os_disk_holds_data"]
    (lab.folder / PROFILE).write_text(profile)
    assert (lab.up().states, lab.server().history.wiped) == ({"gpu001": "ready"}, {xe9680.OS_VOLUME})
    assert_all_is_well(lab)


def test_a_new_node_is_not_installed_on_one_of_its_data_drives(start_lab):
    lab = start_lab(speed=2400)
    set_os_disk(lab, serial=disk(lab, xe9680.DATA_DRIVES[0]).serial)
    assert (lab.up().causes("gpu001"), lab.server().history.wiped) == (["drive.os_disk_holds_data"], set())


def test_a_ready_machine_is_locked_and_our_commands_lift_our_lock(lab):
    assert (lab.up().status, lab.record().locked) == (0, True)
    writes = len(lab.floor.maas.writes)
    assert ("There is nothing to do" in lab.up().err, len(lab.floor.maas.writes)) == (True, writes)
    assert (lab.run("reimage", "gpu001", "--yes").status, lab.record().locked) == (0, True)
    lab.do(lab.floor.swap, "gpu001", "nic")
    assert lab.run("accept", "gpu001", "--yes", "--reimage").status == 0
    assert [each.locked for each in lab.floor.region.records.values()] == [True]
    assert_all_is_well(lab)


def test_our_lock_is_known_after_a_lost_journal_and_somebody_elses_stays(start_lab):
    lab = adopted(start_lab, nodes=2)
    lab.record("gpu002").locked = True
    assert lab.up().status == 0
    shutil.rmtree(lab.folder / ".rackctl")
    lab.run("adopt", "--state", "pending", "--yes")
    result = lab.run("reimage", "gpu[001-002]", "--yes")
    assert (result.causes("gpu001"), result.causes("gpu002")) == ([], ["node.in_use_in_maas"])
    assert [each.history.installs for each in lab.floor.servers.values()] == [1, 0]


def test_a_lock_that_cannot_be_set_is_a_warning_until_it_is(start_lab):
    lab = adopted(start_lab)
    lab.floor.region.setup.is_down = True
    assert (lab.up().causes("gpu001", "warning"), lab.record().locked) == (["maas.not_locked"], False)
    lab.floor.region.setup.is_down = False
    assert (lab.up().causes("gpu001", "warning"), lab.record().locked) == ([], True)
