"""What the infiniband role decides about IPoIB. Its Molecule scenario runs the real commands."""

from dataclasses import replace

import pytest

from roles.infiniband.module_utils.ipoib_plan import Link, Port, commands, mistakes, network_file, port_in

PORT = Port("ibp26s0", "198.51.100.11/24", 2044)
NEW = Link(is_ipoib=True, is_up=False, mtu=4092, addresses=())
IN_USE = Link(is_ipoib=True, is_up=True, mtu=2044, addresses=(PORT.address, "203.0.113.9/24"))
LINKS = {"ibp26s0": NEW, "bond0": Link(False, True, 1500, ("192.0.2.11/24", "2001:db8::11/64"))}


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"interface": "ib0"}, "no IPoIB interface 'ib0'. It has ibp26s0"),
        ({"interface": "bond0"}, "no IPoIB interface 'bond0'"),
        ({"address": "198.51.100.11"}, "no address with a prefix"),
        ({"address": "198.51.100.311/24"}, "no address with a prefix"),
        ({"address": "2001:db8:1::1%x\nGateway=y/64"}, "no address with a prefix"),
        ({"address": "192.0.2.200/25"}, "overlaps the network of bond0"),
        ({"mtu": 0}, "from 68 to 65520"),
    ],
)
def test_a_mistake_is_named(change, saying):
    [found] = mistakes([replace(PORT, **change)], LINKS)
    assert saying in found


def test_an_interface_has_one_entry():
    assert (mistakes([PORT], LINKS), mistakes([PORT, PORT], LINKS)) == ([], ["ibp26s0 is listed twice"])


@pytest.mark.parametrize("port", [PORT, replace(PORT, mtu=None)])
def test_a_file_gives_back_its_port(port):
    assert port_in(network_file(port)) == port


@pytest.mark.parametrize(
    ("before", "wanted", "link", "verbs", "disturbs"),
    [
        (None, PORT, NEW, "set replace set", False),
        (PORT, PORT, IN_USE, "", False),
        (PORT, PORT, replace(IN_USE, mtu=1500), "", False),
        (PORT, PORT, replace(IN_USE, addresses=()), "replace", False),
        (PORT, replace(PORT, mtu=None), IN_USE, "", False),
        (PORT, replace(PORT, mtu=4092), IN_USE, "set replace", True),
        (PORT, replace(PORT, address="198.51.100.12/24"), IN_USE, "delete replace", True),
        (PORT, None, IN_USE, "delete", True),
        (PORT, None, None, "", False),
        (PORT, None, replace(IN_USE, is_ipoib=False), "", False),
    ],
)
def test_only_what_takes_something_from_a_job_disturbs(before, wanted, link, verbs, disturbs):
    found, is_disturbing = commands(before, wanted, link)
    assert (" ".join(each[1] for each in found), is_disturbing) == (verbs, disturbs)
    assert "203.0.113.9" not in str(found)
