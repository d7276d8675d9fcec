"""`up` and `reimage` on a MAAS that behaves as the real ones do, in both of the lab's versions."""

from ipaddress import IPv4Network

import pytest

from provisioning.lab import xe9680
from provisioning.lab.maas.networks import RACK_ID
from tests.harness import finish, wait_until
from tests.maas_by_hand import add_tagged_subnet, give_address, make_bond
from tests.rollouts import assert_all_is_well, in_service
from tests.stopped_time import time_stopping_at

TAGGED = IPv4Network("127.21.0.0/24")
both_versions = pytest.mark.parametrize("maas", ["3.4", "3.7"])


def network(record):
    return {
        each.name: [link.ip for link in each.links] for each in record.interfaces if any(one.ip for one in each.links)
    }


def evidence(result, name="gpu001"):
    return " ".join(line for each in result.nodes[name]["findings"] for line in each["evidence"])


@both_versions
def test_quirks_of_maas_stop_no_node_and_the_disk_boots_first(start_lab, maas):
    quirks = ["quirk.deploy_undone", "quirk.enlistment_cut_short", "quirk.usb_nic"]
    lab = start_lab(nodes=3, maas=maas, faults=[(f"gpu00{at}", each) for at, each in enumerate(quirks, 1)])
    lab.edit(triage={"tries": 0}, maas={"kernel": "hwe-22.04"})
    result = lab.up()
    assert set(result.states.values()) == {"ready"}
    assert [result.causes(name, "warning") for name in result.nodes] == [[], ["maas.self_enlisted"], []]
    servers = list(map(lab.server, result.nodes))
    assert [(each.history.commissionings, each.history.installs) for each in servers] == [(1, 1), (2, 1), (1, 1)]
    assert [each.bios.order[0] for each in servers] == [xe9680.BOOT_CARD] * 3
    assert sum("deploy" in each for each in lab.floor.maas.writes) == (4 if maas == "3.4" else 3)
    assert (lab.record().kernel, lab.tickets(), lab.report()["violations"]) == ("hwe-22.04", [], [])


@both_versions
def test_a_released_node_stays_ours_through_its_tests(start_lab, maas):
    lab = in_service(start_lab, nodes=1, outdated=False, maas=maas)
    lab.edit(triage={"tries": 0})
    lab.inject("gpu001", "commission.test_failed")
    failed = lab.run("reimage", "gpu001", "--yes")
    assert (failed.states["gpu001"], failed.causes("gpu001")) == ("failed", ["commission.failed"])
    assert (lab.record().installation_id is not None) == (maas == "3.7")
    assert [disk.slot for disk in lab.server().disks if disk.serial not in evidence(failed)] == []
    lab.repair("gpu001")
    lab.inject("gpu001", "drive.fails_smart", xe9680.DATA_DRIVES[2])
    [found] = lab.up().nodes["gpu001"]["findings"]
    assert (found["cause"], found["part"]) == ("drive.failed", xe9680.DATA_DRIVES[2])
    lab.repair("gpu001")
    assert lab.up().states == {"gpu001": "ready"}
    assert_all_is_well(lab)


def test_a_deploy_that_is_undone_again_and_again_blames_no_switch_port(start_lab):
    lab = start_lab()
    region, assign = lab.floor.region, lab.floor.region.assign_addresses
    region.assign_addresses = region.undo_deployment
    assert lab.up().causes("gpu001") == ["maas.deploy_undone"]
    assert sum("deploy" in each for each in lab.floor.maas.writes) == 3
    region.assign_addresses = assign
    assert (lab.up().status, lab.report()["violations"]) == (0, [])


@pytest.mark.parametrize(
    ("meddle", "causes"),
    [
        (lambda region, record: region.undo_deployment(record), []),
        (lambda region, record: region.release(record, erase=False), ["maas.interrupted"]),
        (lambda region, record: region.abort(record), ["maas.interrupted"]),
    ],
    ids=["undone", "released", "aborted"],
)
def test_a_deployment_that_ends_while_the_server_boots(start_lab, meddle, causes):
    lab = start_lab()

    def is_booting():
        return lab.record() is not None and lab.record().status == "Deploying" and lab.server().phase == "InPOST"

    with time_stopping_at(lab, is_booting):
        process = lab.spawn_up()
        wait_until(is_booting)
        lab.do(meddle, lab.floor.region, lab.record())
    assert finish(process).causes("gpu001") == causes
    assert (lab.server().history.installs, lab.report()["violations"]) == (0 if causes else 1, [])


def test_an_automatic_address_is_none_that_the_sheet_has_promised(start_lab):
    lab = start_lab(nodes=4)
    ranges = lab.floor.region.setup.networks.ranges
    del ranges[1:]
    lab.replace_in_sheet("127.20.1.1,", "127.20.0.3,")
    first = lab.up("gpu[002,004]")
    assert (first.status, "will be reserved in MAAS" in first.err) == (0, True)
    assert [(str(each.first), str(each.last)) for each in ranges[1:]] == [
        ("127.20.0.3",) * 2,
        ("127.20.1.3",) * 2,
    ]
    assert lab.up().status == 0
    assert (lab.record().address, lab.record("gpu003").address) == ("127.20.0.3", "127.20.1.3")


def test_a_node_that_would_get_no_address_is_not_installed(start_lab):
    lab = start_lab(nodes=3, maas="3.7")
    setup = lab.floor.region.setup
    setup.boot_link_mode = "link_up"
    tagged = add_tagged_subnet(lab.floor.region, TAGGED)
    setup.networks.add_range("dynamic", TAGGED[200], TAGGED[210])
    setup.networks.serve_dhcp(tagged.vlan, RACK_ID)
    lab.replace_in_sheet("127.20.1.1,", "127.21.0.13,")
    with time_stopping_at(lab, lambda: True):
        process = lab.spawn_up()
        wait_until(lambda: lab.server("gpu003").is_on)
        other = lab.do(lab.floor.region.create, "somebodys", ["02:00:00:00:00:99"], "manual")
        lab.do(give_address, lab.floor.region, other.interfaces[0], "127.20.1.3")
    result = finish(process)
    assert [result.causes(name) for name in result.nodes] == [["address.unusable"]] * 3
    for name, words in zip(
        result.nodes, ("another VLAN", "give its boot port none", "belongs to somebodys"), strict=True
    ):
        assert (words in evidence(result, name), lab.server(name).history.installs) == (True, 0)


def test_a_kernel_that_maas_drops_is_not_installed(start_lab):
    lab = start_lab()
    lab.edit(maas={"kernel": "hwe-22.04"})
    deploy = lab.floor.region.deploy
    lab.floor.region.deploy = lambda record, user, series, _kernel: deploy(record, user, series)
    assert "would install jammy with ga-22.04" in evidence(lab.up())
    assert (lab.record().status, lab.server().history.installs) == ("Allocated", 0)


@pytest.fixture
def bonded(start_lab):
    """An adopted node whose bond and VLAN are in MAAS."""
    lab = start_lab(installed=True, maas="3.7", faults=[("gpu001", "quirk.bond_in_netplan")])
    region, record = lab.floor.region, lab.record()
    add_tagged_subnet(region, TAGGED)
    for mac in set(map(lab.server().build.mac, xe9680.ETHERNET_PORTS)) - set(region.records_by_mac):
        region.add_interface(record, mac)
    make_bond(region, record, "127.20.1.1", "127.21.0.11")
    assert lab.run("adopt", "gpu001", "--yes").status == 0
    return lab


def test_a_reimage_keeps_a_bond_and_its_vlan_until_it_is_told_not_to(bonded):
    kept = bonded.run("reimage", "gpu001", "--yes")
    assert (kept.status, "as MAAS has it: bond0 127.20.1.1, bond0.100 127.21.0.11" in kept.err) == (0, True)
    assert network(bonded.record()) == {"bond0": ["127.20.1.1"], "bond0.100": ["127.21.0.11"]}
    reset = bonded.run("reimage", "gpu001", "--yes", "--reset-network")
    assert (reset.status, "ALSO LOST on gpu001: bond0 127.20.1.1" in reset.err) == (0, True)
    assert list(network(bonded.record()).values()) == [["127.20.1.1"]]
    assert_all_is_well(bonded)


def test_a_bond_that_maas_does_not_know_stops_a_reimage(bonded):
    record = bonded.record()
    record.interfaces = [each for each in record.interfaces if each.kind == "physical"]
    refused = bonded.run("reimage", "gpu001", "--yes")
    assert "its system has bond0, bond0.100, which MAAS does not know" in refused.json["error"]
    assert (record.status, bonded.bmc().traffic.writes, bonded.report()["drained"]) == ("Deployed", [], [])


def test_a_new_adapter_does_not_cost_the_bond_unasked(bonded):
    bonded.do(bonded.floor.swap, "gpu001", "nic")
    result = bonded.run("accept", "gpu001", "--yes", "--reimage")
    assert ("network.not_kept" in result.out, "bond0" in network(bonded.record())) == (True, True)
    assert bonded.run("reimage", "gpu001", "--yes", "--reset-network").status == 0
    assert_all_is_well(bonded)
