"""The rules on addresses and interfaces, against what a real MAAS answered."""

import os
import struct
import subprocess
from dataclasses import replace
from ipaddress import ip_address, ip_network
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioning.drivers.maas.machines import parse_machine
from provisioning.drivers.ssh import install_commands
from provisioning.model.host import Output
from provisioning.model.maas import Holder, Interface, Range, Subnet
from provisioning.model.network import Bond, Network
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.rules import maas_network
from provisioning.rules.network_plan import NetworkPlan, why_not_buildable
from tests.harness import need
from tests.recordings import body

DYNAMIC = Range(ip_address("10.20.200.1"), ip_address("10.20.203.254"))
BOOT = Subnet(1, ip_network("10.20.0.0/16"), 1, True, gateway=ip_address("10.20.0.1"), dynamic_ranges=(DYNAMIC,))
TAGGED = Subnet(2, ip_network("198.51.100.0/24"), 2, False)
SUBNETS = (BOOT, TAGGED)


@pytest.mark.parametrize(
    ("ip", "holder", "is_own", "words"),
    [
        ("10.20.1.2", None, False, None),
        ("10.20.1.2", Holder("gpu001", "a"), True, None),
        ("198.51.100.11", Holder("gpu001", "a"), True, None),
        ("10.20.1.2", Holder("addr02", "b"), False, "belongs to addr02"),
        ("10.20.0.1", None, False, "gateway"),
        ("10.20.255.255", None, False, "no host may have"),
        ("10.20.201.1", None, False, "dynamic range"),
        ("198.51.100.11", None, False, "serves no DHCP"),
        ("2001:db8::1", None, False, "no subnet"),
    ],
)
def test_an_address_of_the_sheet(ip, holder, is_own, words):
    reason = maas_network.why_unusable(SUBNETS, ip, holder, is_own=is_own)
    assert reason is None if words is None else words in reason


@given(st.sets(st.integers(0, 40)), st.sets(st.integers(0, 40)))
def test_exactly_the_promised_addresses_outside_all_ranges_are_reserved(of_hosts, of_bmcs):
    at = ip_network("192.0.2.0/24")
    subnet = Subnet(1, at, 1, True, dynamic_ranges=(Range(at[10], at[14]),), reserved_ranges=(Range(at[20], at[24]),))
    nodes = [Node("a", "bmc.example.com", ip=str(at[each])) for each in of_hosts]
    nodes += [Node("b", f"{at[each]}:443") for each in of_bmcs]
    ranges = maas_network.unprotected(subnet, nodes)
    covered = [each for each in range(256) for one in ranges if at[each] in one]
    assert covered == sorted((of_hosts | of_bmcs) - {0, *range(10, 15), *range(20, 25)})
    assert maas_network.unprotected(replace(subnet, reserved_ranges=(*subnet.reserved_ranges, *ranges)), nodes) == []


def test_a_subnet_that_is_not_managed_hands_out_its_reserved_ranges():
    subnet = replace(BOOT, is_managed=False, reserved_ranges=(Range(ip_address("10.20.1.2"), ip_address("10.20.1.9")),))
    nodes = [Node("a", "bmc.example.com", ip=each) for each in ("10.20.1.1", "10.20.1.2")]
    assert list(map(str, maas_network.unprotected(subnet, nodes))) == ["10.20.1.2"]


@pytest.mark.parametrize(
    ("recorded", "ip", "names"),
    [
        ((33, 0), None, []),
        ((31, 9), None, []),
        ((35, 3), "10.20.1.7", []),
        ((36, 1), "10.21.0.14", []),
        ((36, 1), None, ["eno4"]),
        ((29, 14), "10.20.9.11", ["eno1", "eno2", "bond0", "bond0.100"]),
    ],
)
def test_what_a_plain_commissioning_would_lose(recorded, ip, names):
    assert [each.name for each in maas_network.set_up_by_hand(parse_machine(body(*recorded)), ip)] == names


def test_a_new_address_replaces_that_of_its_subnet_and_never_lands_on_a_member():
    bonded, mac = parse_machine(body(29, 14)), "02:cc:00:00:01:00"
    assert maas_network.interface_for(bonded, mac, "10.20.9.12", SUBNETS).name == "bond0"
    tagged = maas_network.interface_for(bonded, mac, "198.51.100.12", SUBNETS)
    assert (tagged.name, tagged.addresses[0].is_default_route) == ("bond0.100", True)
    third = Subnet(3, ip_network("203.0.113.0/24"), 1, True)
    assert maas_network.interface_for(bonded, mac, "203.0.113.5", (*SUBNETS, third)).cause == "network.not_kept"


def test_an_address_on_another_vlan_is_refused_unless_that_is_relayed():
    plain, mac = parse_machine(body(33, 0)), "02:ab:cd:00:02:a2"
    assert "another VLAN" in maas_network.interface_for(plain, mac, "198.51.100.11", SUBNETS).evidence[0]
    relayed = (BOOT, replace(TAGGED, relayed_to=1))
    assert maas_network.interface_for(plain, mac, "198.51.100.11", relayed).name == "eno3"


def test_a_bond_does_not_outlive_its_adapter():
    bonded, macs = parse_machine(body(29, 14)), ["02:cc:00:00:01:00", "02:cc:00:00:01:01"]
    assert [maas_network.judge_replaced_ports(bonded, None, each) for each in (macs, macs[:1])] == [None, None]
    swapped = maas_network.judge_replaced_ports(bonded, None, [macs[0], "02:cc:00:00:09:01"])
    assert "no longer has eno2 (02:cc:00:00:01:01)" in swapped.evidence[0]


def test_the_bmcs_usb_port_is_told_from_the_servers_own():
    machine = parse_machine(body(35, 3))
    assert [each.name for each in maas_network.usb_ports(machine, "02:cc:00:00:0c:00")] == ["idrac"]
    usb = ("enx2a508835222b", "enp0s20f0u11u3", "enp1s0f6u4i1", "usb0")
    names = (*usb, "eno8303", "eno12399np0", "enp26s0f0np0", "ens1f0", "ibp26s0", "enP2p1s0")
    ports = tuple(Interface(at, f"02:00:00:00:00:{at:02}", (), name) for at, name in enumerate(names))
    assert tuple(each.name for each in maas_network.usb_ports(replace(machine, interfaces=ports), None)) == usb


def test_the_boot_entry_is_found_by_its_partition_and_not_by_its_name():
    listing = "\n".join(
        [
            "6634d938-1211-4f7a-89c6-a35a60be1e4a",
            "sudo: unable to resolve host gpu001",
            "BootOrder: 0000,0004,0002,000A",
            "Boot0000* HTTP Device 1\tVenHw(986d1755-b9d0-4f8d-a0da-d1db18672045)",
            "Boot0002* EFI Fixed Disk\tPciRoot(0xb)/HD(1,GPT,6634D938-1211-4F7A-89C6-A35A60BE1E4A,0x800,0x100000)",
            "Boot0004* ubuntu\tHD(1,GPT,18fc296a-ffc0-4256-ab8d-3614238fc4f0,0x800,0x100000)/File(\\EFI\\a.efi)",
            "Boot000A* ubuntu\tHD(1,GPT,6634d938-1211-4f7a-89c6-a35a60be1e4a,0x800,0x100000)/File(\\EFI\\a.efi)",
        ]
    )
    entries = install_commands.parse_boot_entries(Output(0, listing))
    assert (entries.order, entries.own) == (("0000", "0004", "0002", "000A"), ("000A", "0002"))
    assert install_commands.parse_boot_entries(Output(2, "EFI variables are not supported on this system.")) is None


def test_the_real_efibootmgr_is_read_and_reorders_the_entries(tmp_path):
    need("efibootmgr")
    own, earlier = UUID(int=0xA1 << 100 | 7), UUID(int=0xB2 << 100 | 9)

    def variable(name, value):
        (tmp_path / f"{name}-8be4df61-93ca-11d2-aa0d-00e098032b8c").write_bytes(struct.pack("<I", 7) + value)

    def entry(name, path):
        path += struct.pack("<BBH", 0x7F, 0xFF, 4)
        return struct.pack("<IH", 1, len(path)) + f"{name}\0".encode("utf-16-le") + path

    def on_disk(partition):
        loader = "\\EFI\\ubuntu\\shimx64.efi\0".encode("utf-16-le")
        disk = struct.pack("<BBHIQQ16sBB", 4, 1, 42, 1, 0x800, 0x100000, partition.bytes_le, 2, 2)
        return disk + struct.pack("<BBH", 4, 4, 4 + len(loader)) + loader

    variable("Boot0000", entry("PXE Device 1", struct.pack("<BBH16s", 1, 4, 20, bytes(16))))
    variable("Boot0004", entry("ubuntu", on_disk(earlier)))
    variable("Boot000A", entry("ubuntu", on_disk(own)))
    variable("BootOrder", struct.pack("<3H", 0, 4, 10))

    def run(command):
        environment = os.environ | {"EFIVARFS_PATH": f"{tmp_path}/", "LIBEFIVAR_OPS": "efivarfs", "ROOT": ""}
        script = f"findmnt() {{ echo {own}; }}; {command}"
        done = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True, check=False)
        return install_commands.parse_boot_entries(Output(done.returncode, done.stdout))

    assert run(install_commands.BOOT_ENTRIES) == install_commands.BootEntries(("0000", "0004", "000A"), ("000A",))
    assert run(install_commands.set_boot_order(["000A", "0000", "0004"])).order == ("000A", "0000", "0004")


NETWORK = Network(bond={"ports": "NIC.*"}, mtu=9000, vlans=[{"id": 100, "column": "storage_ip", "default_route": True}])
BONDED = Node("gpu001", "bmc.example.com", ip="10.20.9.11", network=(("storage_ip", "198.51.100.11"),))
MACS = ["02:cc:00:00:01:00", "02:cc:00:00:01:01"]
ROUTED = (BOOT, replace(TAGGED, vid=100, gateway=ip_address("198.51.100.1")))


def test_the_steps_towards_a_bond_are_the_recorded_ones_and_end_at_the_recorded_machine():
    interfaces = {each["name"]: each for each in body(29, 0)}
    plan, steps = NetworkPlan(BONDED, NETWORK, ROUTED, MACS[0], MACS), []
    for index in (2, 3, 6, 8, 9):
        steps.append(str(plan.next_step(parse_machine(body(29, 14) | {"interface_set": [*interfaces.values()]}))))
        interfaces[body(29, index)["name"]] = body(29, index)
    assert steps == [
        "put eno2 on the VLAN of the bond",
        "make bond0 of eno1, eno2",
        "give bond0 10.20.9.11",
        "make the VLAN 100 on bond0",
        "give bond0.100 198.51.100.11",
    ]
    assert plan.next_step(parse_machine(body(29, 14))) is None
    slow = NETWORK.model_copy(update={"bond": Bond(ports="NIC.*", lacp_rate="slow")})
    assert replace(plan, network=slow).next_step(parse_machine(body(29, 14))).cause == "network.not_built"


@pytest.mark.parametrize(
    ("node", "built", "network", "by_hand"),
    [
        (BONDED, [], NETWORK, []),
        (BONDED, ["eno1", "eno2", "bond0", "bond0.100"], Network(), []),
        (BONDED, [], Network(bond={"ports": "NIC.*"}), ["bond0.100"]),
        (replace(BONDED, ip="10.20.9.12"), [], NETWORK, ["bond0"]),
    ],
)
def test_only_what_rackctl_cannot_make_again_counts_as_set_by_hand(node, built, network, by_hand):
    left = maas_network.without_ours(parse_machine(body(29, 14)), node, NodeState(built_interfaces=built), network)
    assert [each.name for each in maas_network.set_up_by_hand(left, node.ip)] == by_hand
    assert bool(maas_network.judge_mixture(left, node.ip, network)) == bool(by_hand)


@pytest.mark.parametrize(
    ("node", "tagged", "words"),
    [
        (replace(BONDED, network=()), {}, "no address in the column storage_ip"),
        (BONDED, {"vid": 0}, "MAAS has it on an untagged VLAN"),
        (BONDED, {"gateway": None}, "has no gateway"),
        (BONDED, {"fabric_id": 1}, "in one fabric"),
    ],
)
def test_a_network_that_cannot_be_built(node, tagged, words):
    assert list(why_not_buildable(BONDED, NETWORK, ROUTED)) == []
    [reason] = why_not_buildable(node, NETWORK, (BOOT, replace(ROUTED[1], **tagged)))
    assert words in reason
