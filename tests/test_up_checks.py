"""`up` stops before it touches a node if it cannot work."""

from ipaddress import IPv4Address

import pytest

ONE_ADDRESS = (IPv4Address("127.20.200.0"),) * 2


def assert_stops(lab, words):
    result = lab.up()
    assert result.status == 2
    assert words in result.json["error"]
    assert lab.floor.api_key.split(":")[2] not in result.out + result.err
    assert (lab.bmc().traffic.requests, lab.floor.maas.writes) == (0, [])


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
        ({"dhcp_on": False}, "DHCP is off"),
        ({"dynamic_range": ONE_ADDRESS}, "2 nodes may commission at once"),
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


@pytest.mark.parametrize(("address", "words"), [("127.20.200.9", "dynamic range"), ("127.30.0.1", "in no subnet")])
def test_a_static_address_that_cannot_work(start_lab, address, words):
    lab = start_lab()
    lab.replace_in_sheet("127.20.1.1", address)
    assert_stops(lab, words)


def test_a_version_that_mishandles_manual_power_is_a_caution(start_lab):
    lab = start_lab()
    lab.floor.region.setup.version = "3.6.2"
    assert "Upgrade to 3.6.5" in lab.run("up", answer="n\n").err
