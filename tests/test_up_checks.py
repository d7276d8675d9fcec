"""`up` stops before it touches a node if it cannot work."""

from ipaddress import IPv4Network

import pytest

from provisioning.lab.floor import HOSTS
from provisioning.lab.maas.networks import RACK_ID, Networks
from tests.maas_by_hand import add_tagged_subnet, give_address

OTHER = IPv4Network("127.21.0.0/24")


def assert_stops(lab, words):
    result = lab.up()
    assert result.status == 2
    assert words in result.json["error"]
    assert lab.floor.api_key.split(":")[2] not in result.out + result.err
    assert (lab.bmc().traffic.requests, lab.floor.maas.writes) == (0, [])


def networks(served, leases=0):
    """With DHCP only where `served` is."""
    found = Networks(HOSTS)
    tagged = found.add_subnet(OTHER, found.add_vlan(100))
    if served:
        found.add_range("dynamic", served[200], served[199 + leases])
        found.serve_dhcp((tagged if served == OTHER else found.boot).vlan, RACK_ID)
    return found


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": "3.2.9"}, "too old"),
        ({"keys": {"a:b:c": "admin"}}, "Check the API key"),
        ({"admins": ()}, "no administrator"),
        ({"images": ("focal",)}, "ubuntu/jammy (amd64), needed for the install"),
        ({"images": ("jammy",)}, "ubuntu/focal (amd64), needed for commissioning"),
        ({"rack_images": ("focal",)}, "has not reached a rack controller"),
        ({"rack_connected": False}, "No rack controller"),
        ({"version": "3.7.3", "rack_connected": False}, "No rack controller"),
        ({"version": "3.7.3", "downloading": ("jammy",)}, "not fully downloaded"),
        ({"networks": networks(None)}, "DHCP is off"),
        ({"networks": networks(OTHER, 50)}, "where MAAS serves no DHCP"),
        ({"networks": networks(HOSTS, 1)}, "2 nodes may commission at once"),
        ({"ssh_keys": []}, "has no SSH key"),
        ({"ssh_keys": ["ssh-ed25519 AAAA other"]}, "none of this host's SSH keys"),
        ({"clock_ahead": 900}, "clock is behind"),
        ({"clock_ahead": -900}, "s apart"),
        ({"is_down": True}, "MAAS does not answer"),
    ],
)
def test_a_maas_that_cannot_work(start_lab, change, words):
    lab = start_lab(nodes=2)
    vars(lab.floor.region.setup).update(change)
    assert_stops(lab, words)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("lab/maas-api-key", "only:two", "three parts"),
        ("lab/bmc-password", "", "There is no BMC password"),
        ("lab/id_ed25519", "not a key", "There is no SSH key"),
        ("profiles/xe9680.yml", "model: x", "needs both 'boot' and 'os_disk'"),
        ("own.j2", "hostname: x", "must start with the line #cloud-config"),
        ("own.j2", "#cloud-config\nhostname: {{ nod.name }}", "'nod' is undefined"),
    ],
)
def test_a_site_that_cannot_work(start_lab, file, text, words):
    lab = start_lab()
    (lab.folder / file).write_text(text)
    if file == "own.j2":
        lab.edit(cloud_init=file)
    assert_stops(lab, words)


def test_addresses_and_a_kernel_that_cannot_work_stop_doctor_too(start_lab):
    cases = {
        "127.20.200.9": "is in a dynamic range",
        "127.30.0.1": "is in no subnet",
        "127.20.0.1": "is the gateway",
        "127.20.0.2": "belongs to rack01",
        "127.21.0.13": "is in 127.21.0.0/24, on a VLAN where MAAS serves no DHCP",
    }
    lab = start_lab(nodes=2 * len(cases))
    add_tagged_subnet(lab.floor.region, OTHER)
    lab.edit(maas={"kernel": "6.8"})
    expected = ["MAAS lacks the kernel '6.8'"]
    for number, (address, words) in zip(range(1, 10, 2), cases.items(), strict=True):
        lab.replace_in_sheet(f"127.20.1.{number},", f"{address},")
        expected.append(f"{address} of gpu{number:03} {words}")
    assert_stops(lab, expected[-1])
    doctor = lab.run("doctor")
    assert (doctor.status, [each for each in expected if each not in doctor.out]) == (1, [])


def test_an_address_that_the_same_server_holds_under_another_name_is_free(start_lab):
    lab = start_lab(faults=[("gpu001", "node.in_use_in_maas")])
    record = lab.record()
    record.status = "Ready"
    give_address(lab.floor.region, record.interfaces[0], "127.20.1.1")
    assert "belongs to old-gpu001" in lab.run("up", "--plan").json["error"]
    record.serial = lab.server().service_tag
    assert lab.run("up", "--plan").status == 0


@pytest.mark.parametrize(("maas", "is_cautioned"), [("3.4", False), ("3.7", True)])
def test_a_deadline_beyond_that_of_maas_is_a_caution(start_lab, maas, is_cautioned):
    lab = start_lab(maas=maas)
    lab.edit(deadlines={"install": 5400})
    assert ("name=node_timeout value=45" in lab.run("up", answer="n\n").err) == is_cautioned


def test_a_version_that_mishandles_manual_power_is_a_caution(start_lab):
    lab = start_lab()
    lab.floor.region.setup.version = "3.6.2"
    assert "Upgrade to 3.6.5" in lab.run("up", answer="n\n").err
