"""`maas setup`, from a MAAS that is just installed, and on one that somebody has worked on."""

from ipaddress import IPv4Address, IPv4Network

import pytest

from provisioning.lab.floor import HOSTS, LEASES
from provisioning.lab.maas.networks import RACK_ID
from provisioning.lab.web import Response
from provisioning.model.errors import RackctlError
from provisioning.site import strict_yaml
from provisioning.site.settings import Maas


@pytest.fixture
def lab(start_lab):
    return start_lab(nodes=2, new_maas=True, bonded=True, skips_waits=True)


def set_up(lab, *options):
    return lab.run("maas", "setup", "--yes", *options)


def ranges(lab):
    return [(each.kind, str(each.first), str(each.last)) for each in lab.floor.region.setup.networks.ranges]


def boot_subnet(**more):
    return {"subnets": [{"cidr": str(HOSTS), "dynamic_range": list(map(str, LEASES)), **more}]}


def test_it_shows_its_plan_makes_it_and_changes_nothing_the_second_time(lab):
    lab.edit(maas={"proxy": "http://proxy.example.com:3128/"})
    setup, writes = lab.floor.region.setup, lab.floor.maas.writes
    plan = lab.run("maas", "setup", "--plan")
    assert (lab.run("maas", "setup", answer="n\n").status, writes) == (2, [])
    done = set_up(lab)
    assert (done.status, done.json, len(writes)) == (0, plan.json, len(plan.json["changes"]))
    assert ranges(lab) == [
        ("dynamic", "127.20.200.0", "127.20.215.255"),
        ("reserved", "127.20.1.1", "127.20.1.1"),
        ("reserved", "127.21.1.1", "127.21.1.2"),
    ]
    boot, tagged = setup.networks.subnets.values()
    assert (boot.vlan.dhcp_on, tagged.vlan.dhcp_on, tagged.vlan.vid, tagged.vlan.mtu) == (True, False, 100, 9000)
    assert (setup.rack_images, len(setup.ssh_keys)) == (("focal", "jammy"), 1)
    assert [setup.config[name] for name in ("ntp_servers", "upstream_dns", "use_peer_proxy")] == [
        "127.20.0.2",
        "127.20.0.1",
        True,
    ]
    del writes[:]
    assert (lab.run("maas", "setup").json, writes) == ({"changes": [], "problems": []}, [])


def test_it_changes_its_own_range_and_respects_dhcp_that_was_turned_off(lab):
    assert set_up(lab).status == 0
    lab.edit(maas=boot_subnet(dynamic_range=["127.20.220.0", "127.20.220.99"], dns_servers=["192.0.2.53"]))
    assert (set_up(lab).status, ranges(lab)[0]) == (0, ("dynamic", "127.20.220.0", "127.20.220.99"))
    vlan = lab.floor.region.setup.networks.boot.vlan
    vlan.dhcp_on, vlan.primary_rack = False, None
    assert ("somebody has turned it off" in set_up(lab).json["error"], vlan.dhcp_on) == (True, False)
    assert (set_up(lab, "--overwrite").status, vlan.dhcp_on) == (0, True)


def with_a_range(networks):
    networks.add_range("dynamic", HOSTS[210 * 256], HOSTS[220 * 256])


def with_dhcp(networks):
    networks.add_range("dynamic", *LEASES)
    networks.serve_dhcp(networks.boot.vlan, RACK_ID)
    networks.boot.gateway = HOSTS[254]


def with_another_server(networks):
    networks.boot.vlan.external_dhcp = "127.20.0.9"


@pytest.mark.parametrize(
    ("arrange", "words"),
    [
        (with_a_range, "somebody else made the range 127.20.210.0 to 127.20.220.0"),
        (with_dhcp, "somebody else has set up DHCP"),
        (with_another_server, "127.20.0.9 serves DHCP there already"),
    ],
)
def test_what_others_have_set_needs_overwrite(lab, arrange, words):
    arrange(networks := lab.floor.region.setup.networks)
    refused = set_up(lab)
    assert (refused.status, words in refused.json["error"], lab.floor.maas.writes) == (2, True, [])
    done = set_up(lab, "--overwrite")
    assert (done.status, f"OVERWRITES: {words}" in done.err) == (0, True)
    assert (ranges(lab)[0][1:], networks.boot.gateway) == (tuple(map(str, LEASES)), HOSTS[1])


def test_dhcp_is_not_turned_on_for_a_range_of_somebody_else_in_another_subnet_of_the_vlan(lab):
    networks = lab.floor.region.setup.networks
    networks.add_subnet(IPv4Network("198.51.100.0/24"), networks.boot.vlan)
    networks.add_range("dynamic", IPv4Address("198.51.100.20"), IPv4Address("198.51.100.29"))
    refused = set_up(lab)
    assert (refused.status, lab.floor.maas.writes) == (2, [])
    assert "left it off" in refused.json["error"]


def test_what_cannot_be_done_is_said_before_any_write(lab):
    networks = lab.floor.region.setup.networks
    networks.add_subnet(IPv4Network("198.51.100.0/24"), networks.add_vlan(7))
    networks.add_range("reserved", IPv4Address("198.51.100.20"), IPv4Address("198.51.100.29"))
    for subnet, words in (
        (boot_subnet(dynamic_range=["127.20.1.0", "127.20.1.99"])["subnets"][0], "holds 127.20.1.1, which is in"),
        ({"cidr": "198.51.100.0/24", "vlan": 8}, "on the VLAN 7 of fabric-0"),
        ({"cidr": "198.51.100.0/25", "fabric": "fabric-0"}, "overlaps 198.51.100.0/24"),
        ({"cidr": "203.0.113.0/24"}, "write one that MAAS has: fabric-0, fabric-1"),
        ({"cidr": "198.51.100.0/24", "dynamic_range": ["198.51.100.25", "198.51.100.99"]}, "overlaps the reserved"),
        ({"cidr": "198.51.100.0/24", "dynamic_range": ["198.51.100.50", "198.51.100.99"]}, "No rack controller has"),
    ):
        lab.edit(maas={"subnets": [subnet]})
        assert words in set_up(lab, "--overwrite").json["error"]
    assert lab.floor.maas.writes == []


def test_a_write_whose_answer_is_lost_is_not_sent_again(lab):
    maas, answer = lab.floor.maas, lab.floor.maas.answer
    planned = lab.run("maas", "setup", "--plan").json["changes"]

    def losing(request):
        response = answer(request)
        is_lost = request.method != "GET" and request.path.endswith(("/vlans/", "/vlans/0/"))
        return Response(503) if is_lost else response

    maas.answer = losing
    assert (set_up(lab).status, len(maas.writes)) == (0, len(planned))


def test_images_that_do_not_come_are_no_success(lab):
    lab.floor.region.import_images = lambda: None
    lab.edit(deadlines={"images": 0.3})
    result = set_up(lab)
    assert (result.status, "ubuntu/jammy" in " ".join(result.json["problems"])) == (1, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("subnets: [{cidr: 192.0.2.5/24}]", "cidr"),
        ("subnets: [{cidr: 192.0.2.0/24, gateway: 198.51.100.1}]", "not the address of a host in"),
        ("subnets: [{cidr: 192.0.2.0/24, dynamic_range: [192.0.2.9, 192.0.2.5]}]", "lower address first"),
        (
            "subnets: [{cidr: 192.0.2.0/24, gateway: 192.0.2.7, dynamic_range: [192.0.2.5, 192.0.2.9]}]",
            "gateway is inside",
        ),
        ("subnets: [{cidr: 192.0.2.0/24}, {cidr: 192.0.2.0/25}]", "overlap"),
        ("dns_servers: [dns.example.com]", "dns_servers"),
        ("proxy: http://me:hunter2@proxy.example.com/", "one with a login"),
    ],
)
def test_mistakes_in_the_settings(tmp_path, text, words):
    (tmp_path / "maas.yml").write_text(f"url: http://192.0.2.2:5240/MAAS\n{text}\n")
    with pytest.raises(RackctlError, match=words) as raised:
        strict_yaml.load(tmp_path / "maas.yml", Maas)
    assert "hunter2" not in str(raised.value)
