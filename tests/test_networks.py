"""Bonds and VLANs from the profile: built by `up`, rebuilt by `reimage`, and checked from the BMC and from Linux."""

import json

import pytest
import yaml

from provisioning.model.hardware import Hardware, Link, Nic, NicKind
from provisioning.model.network import Bond
from provisioning.model.node import Node
from provisioning.model.profile import Boot
from provisioning.rules.bond import judge_cables
from tests.harness import rackctl
from tests.maas_by_hand import give_address

PROFILE = "profiles/xe9680.yml"


def addresses(lab, name="gpu001"):
    """As the installer has set them up."""
    return {each.name: (each.address, each.mtu) for each in lab.server(name).system.devices if each.address}


def default_route(lab, name="gpu001"):
    return [each.name for each in lab.server(name).system.devices if each.has_the_default_route]


def set_network(lab, **network):
    path = lab.folder / PROFILE
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"network": network}))


def test_from_a_new_maas_to_bonded_nodes_whose_bond_survives_a_reimage(start_lab):
    lab = start_lab(nodes=3, heads=1, new_maas=True, bonded=True, skips_waits=True)
    lab.inject("gpu002", "quirk.loses_replies")
    lab.inject("head01", "quirk.loses_replies")
    assert "rackctl maas setup" in lab.run("doctor").out
    assert [lab.run("maas", "setup", "--yes").status, lab.run("doctor").status, lab.up().status] == [0, 0, 0]
    built = {"bond0": ("127.20.1.1", 9000), "bond0.100": ("127.21.1.1", 9000)}
    assert (addresses(lab), default_route(lab), list(addresses(lab, "gpu002"))) == (built, ["bond0"], list(built))
    again = lab.run("reimage", "gpu001", "--yes")
    assert (again.status, "LOST on" in again.err, addresses(lab), lab.server().history.installs) == (0, False, built, 2)
    health = lab.run("health")
    assert (health.status, [health.causes(name, "warning") for name in health.nodes]) == (0, [[]] * 3)
    assert lab.report()["violations"] == []


def test_a_reimage_follows_the_profile_and_spares_what_was_set_by_hand(start_lab):
    lab = start_lab(bonded=True, skips_waits=True)
    vlans, port = [{"id": 100, "column": "storage_ip", "default_route": True}], lab.server().build.cabled_port
    set_network(lab, mtu=9000, vlans=vlans)
    assert (lab.up().status, list(addresses(lab)), default_route(lab)) == (0, ["eno1", "eno1.100"], ["eno1.100"])
    set_network(lab, bond={"ports": "NIC.Integrated.*"})
    health = lab.run("health")
    assert (health.status, health.causes("gpu001", "warning")) == (0, ["network.differs"])
    spare = next(each for each in lab.record().interfaces if each.mac == lab.server().build.mac("NIC.Embedded.1-1-1"))
    give_address(lab.floor.region, spare, "127.20.1.77")
    assert (
        "127.20.1.77 for it, which its profile's network lacks" in lab.run("reimage", "gpu001", "--yes").json["error"]
    )
    spare.links = []
    done = lab.run("reimage", "gpu001", "--yes")
    assert (done.status, "ALSO LOST on gpu001: eno1.100 127.21.1.1" in done.err) == (0, True)
    [bond] = (each for each in lab.record().interfaces if each.parents)
    assert (addresses(lab), bond.mac) == ({"bond0": ("127.20.1.1", 1500)}, lab.server().build.mac(port))


def test_a_new_adapter_gets_the_bond_again(start_lab):
    lab = start_lab(bonded=True, skips_waits=True)
    assert lab.up().status == 0
    lab.do(lab.floor.swap, "gpu001", "nic")
    assert lab.run("accept", "gpu001", "--yes", "--reimage").status == 0
    assert (list(addresses(lab)), lab.report()["violations"]) == (["bond0", "bond0.100"], [])


def test_every_member_is_checked_before_the_install_and_after_it(start_lab):
    lab = start_lab(nodes=6, bonded=True, skips_waits=True)
    builds = {name: server.build for name, server in lab.floor.servers.items()}
    lab.inject("gpu001", "bond.member_down", builds["gpu001"].cabled_port)
    lab.inject("gpu002", "bond.miswired", builds["gpu002"].second_port)
    lab.inject("gpu003", "bond.not_aggregated", builds["gpu003"].second_port)
    lab.inject("gpu004", "network.mtu_too_small")
    lab.inject("gpu005", "link.down")
    up = lab.up()
    assert {name: up.causes(name) for name in up.nodes} == {
        "gpu001": ["bond.member_down"],
        "gpu002": ["link.miswired"],
        "gpu003": ["bond.not_aggregated"],
        "gpu004": ["network.mtu_too_small"] * 2,
        "gpu005": ["link.down"],
        "gpu006": [],
    }
    assert [lab.server(name).history.installs for name in up.nodes] == [0, 0, 1, 1, 0, 1]
    lab.inject("gpu006", "bond.member_down", builds["gpu006"].second_port)
    assert (
        lab.run("health", "gpu006").causes("gpu006")
        == lab.run("audit", "gpu006").causes("gpu006")
        == ["bond.member_down"]
    )
    lab.run("triage", "--yes")
    tickets = [path.read_text() for path in (lab.folder / ".rackctl/tickets").rglob("*.md")]
    for name, port, switch in (
        ("gpu001", builds["gpu001"].cabled_port, builds["gpu001"].switch),
        ("gpu002", builds["gpu002"].second_port, builds["gpu002"].second_switch),
        ("gpu006", builds["gpu006"].second_port, builds["gpu006"].second_switch),
    ):
        [ticket] = (each for each in tickets if name in each)
        [row] = (line for line in ticket.splitlines() if line.startswith("|") and "switch " in line and port in line)
        assert row.replace("`", "").endswith(f"switch {switch}, port {builds[name].switch_port} |")
    lab.repair(*builds)
    assert (lab.up().status, {state for _, state, _ in lab.tickets()}) == (0, {"closed"})


def test_a_member_that_all_have_lost_is_one_ticket_about_the_switch(start_lab):
    lab = start_lab(nodes=3, bonded=True, skips_waits=True)
    for name, server in lab.floor.servers.items():
        lab.inject(name, "bond.member_down", server.build.second_port)
    assert (lab.up().causes("gpu002"), [cause for _, _, cause in lab.tickets()]) == (["switch.down"], ["switch.down"])


def test_an_address_that_cannot_be_set_stops_up_before_it_starts(start_lab):
    lab = start_lab(nodes=3, bonded=True)
    for old, new in (("127.21.1.1", ""), ("127.21.1.2", "127.21.0.1"), ("127.21.1.3", "127.20.1.99")):
        lab.replace_in_sheet(old, new)
    error = lab.up().json["error"]
    assert "gpu001 has no address in the column storage_ip" in error
    assert "127.21.0.1 of gpu002 in the column storage_ip is the gateway" in error
    assert "gpu003 needs 127.20.0.0/16 on the VLAN 100" in error
    assert (lab.floor.maas.writes, lab.bmc().traffic.writes) == ([], [])


A, B = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


def nic(name, link="up", switch=None, port=None):
    return Nic(f"NIC.{name}-1", NicKind.ETHERNET, "02:00:00:00:01:01", link and Link(link), None, None, switch, port)


@pytest.mark.parametrize(
    ("nics", "bond", "found"),
    [
        ([nic("Slot.1-1", "up", B, "Eth1/7"), nic("Slot.1-2", "up", A, "Eth1/7")], {}, []),
        ([nic("Slot.1-1"), nic("Slot.1-2")], {}, []),
        ([nic("Slot.1-1", "up", A, "Eth1/7"), nic("Slot.1-2", None)], {}, ["link.unknown NIC.Slot.1-2-1"]),
        ([nic("Slot.1-1", "down"), nic("Slot.1-2", "up", B, "Eth1/7")], {}, ["bond.member_down NIC.Slot.1-1-1"]),
        (
            [nic("Slot.1-1", "up", A, "Eth1/7"), nic("Slot.1-2", "up", A, "Eth1/8")],
            {},
            ["link.miswired NIC.Slot.1-2-1"],
        ),
        ([nic("Slot.1-1", "up", A, "Eth1/7")], {}, ["nic.missing None"]),
        ([nic("Slot.1-1"), nic("Slot.1-2")], {"ports": ["NIC.Slot.1-*", "NIC.Slot.2-*"]}, ["nic.missing None"]),
        ([nic("Slot.1-1"), nic("Slot.1-2")], {"column": "data_ip"}, ["network.not_built None"]),
        ([nic("Embedded.1-1"), nic("Slot.1-1"), nic("Slot.1-2")], {}, ["network.not_built None"]),
        ([nic("Embedded.1-1"), nic("Slot.1-1", "up", B, "Eth1/7"), nic("Slot.1-2", "up", A, "9")], {"column": "a"}, []),
    ],
)
def test_the_members_as_the_bmc_shows_them(nics, bond, found):
    node = Node("a", "b", switch=A, switch_port="Ethernet1/7", network=(("switch_2", B), ("switch_port_2", "7")))
    boot = Boot(ports=["NIC.Embedded.*", "NIC.Slot.*"])
    judged = judge_cables(node, Hardware(nics=tuple(nics)), boot, Bond(**{"ports": "NIC.Slot.*"} | bond))
    assert [f"{each.cause} {each.part}" for each in judged] == found


def test_a_bond_beside_the_boot_port_leaves_it_the_default_route(start_lab):
    lab = start_lab(bonded=True, skips_waits=True)
    server, networks = lab.server(), lab.floor.region.setup.networks
    server.has_link = lambda _: server.is_on and server.history.posts > 0
    networks.subnets[2].vlan = networks.uncabled
    set_network(lab, bond={"ports": "NIC.Embedded.*", "column": "storage_ip"}, mtu=9000)
    assert lab.up().status == 0
    assert (addresses(lab), default_route(lab)) == (
        {"eno1": ("127.20.1.1", 1500), "bond0": ("127.21.1.1", 9000)},
        ["eno1"],
    )


@pytest.fixture
def site(tmp_path):
    (tmp_path / "profiles").mkdir()
    (tmp_path / "site.yml").write_text("default_profile: p\n")

    def write(sheet, network):
        (tmp_path / "nodes.csv").write_text(sheet)
        (tmp_path / "profiles/p.yml").write_text(json.dumps({"network": network}))
        return lambda *command: rackctl(*command, "--site", tmp_path)

    return write


def test_the_sheets_further_columns_take_ranges_and_reach_ansible(site):
    sheet = "name,bmc,IB IP,Switch port 2,ip_old\ngpu[1-2],192.0.2.[1-2],198.51.100.[7-8],Eth1/[3-4],was taken\n"
    run = site(sheet, {"bond": {"ports": "*"}, "ipoib": [{"interface": "ib0", "column": "ib_ip", "prefix": 24}]})
    assert run("nodes", "--json").nodes["gpu2"]["network"] == {"ib_ip": "198.51.100.8", "switch_port_2": "Eth1/4"}
    ipoib = run("inventory", "--host", "gpu2").json["rackctl_ipoib"]
    assert "198.51.100.8/24" in json.dumps(ipoib)


@pytest.mark.parametrize(
    ("cells", "network", "words"),
    [
        ("192.0.2.11,192.0.2.11", {}, "the address 192.0.2.11 is already on row 2"),
        ("192.0.2.11,tbd", {}, "column data_ip: the value is refused, because it is not an IP address"),
        (",", {"vlans": [{"id": 5, "column": "host_ip"}]}, "has a use already"),
        (",", {"vlans": [{"id": 5, "column": "data_ip", "mtu": 9000}]}, "set network.mtu to 9000"),
        (",", {"vlans": [{"id": 5, "column": each} for each in ("data_ip", "b")]}, "the VLAN 5 is there twice"),
    ],
)
def test_mistakes_in_the_sheet_or_the_profile(site, cells, network, words):
    sheet = f"name,bmc,ip,data_ip\ngpu1,192.0.2.1,{cells}\ngpu2,192.0.2.2,192.0.2.12,198.51.100.2\n"
    result = site(sheet, network or {"vlans": [{"id": 5, "column": "data_ip"}]})("status")
    assert (result.status, words in result.err) == (2, True), result.err
