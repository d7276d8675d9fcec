"""The MAAS client: it must send what was recorded, and understand what a real MAAS answered."""

import contextlib
import re
from dataclasses import replace
from ipaddress import ip_address, ip_network
from operator import itemgetter
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from provisioning.drivers.maas import configuration
from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.errors import Refused, Unavailable
from provisioning.drivers.maas.installation import Subnets, read_installation
from provisioning.drivers.maas.machines import Machines, parse_machine
from provisioning.model import maas_setup as setup
from provisioning.model.maas import (
    Address,
    Disk,
    Holder,
    Image,
    Interface,
    Partition,
    RackController,
    Range,
    ScriptFailure,
    Status,
    Subnet,
)
from provisioning.model.network import Bond
from provisioning.model.node import Node
from provisioning.model.profile import OsDisk, System
from provisioning.model.secret import Secret
from provisioning.rules import failed_scripts, maas_readiness, maas_setup, os_disk
from provisioning.rules.ownership import Deployment, in_use_in_maas
from tests.recordings import body, recording, step
from tests.scripted_http import serving


def as_answer(recorded):
    response = recorded["response"]
    return (
        response["status"],
        response["json"] if "json" in response else response["text"].encode(),
        response.get("headers", {}),
    )


@contextlib.contextmanager
def replaying(*steps):
    """Answers a request only with a recorded step of the same method and path."""
    answers = {(each["request"]["method"], each["request"]["path"]): as_answer(each) for each in steps}
    with serving(lambda seen: answers.get((seen.method, seen.target), (418, b"not recorded"))) as (url, seen):
        yield Api(f"{url}/MAAS", Secret("CONSUMER_KEY:TOKEN_KEY:TOKEN_SECRET")), seen


def port(number):
    return Interface(number, None, ())


def partition(number):
    return Partition(number, None, None)


def disk(number):
    return Disk(number, "sda", None, None, None, 0)


@pytest.mark.parametrize(
    ("recorded", "call", "differences"),
    [
        ((3, 0), lambda maas: maas.create("node01", "52:54:00:00:01:01"), {}),
        ((6, 5), lambda maas: maas.commission("btxh3h"), {"skip_bmc_config": "true"}),
        ((10, 7), lambda maas: maas.override_failed_testing("dxwmnp"), {}),
        ((10, 11), lambda maas: maas.abort("phqdey"), {}),
        ((11, 4), lambda maas: maas.storage.set_boot_disk("7wmgb7", disk(18)), {}),
        ((11, 7), lambda maas: maas.storage.lay_out_boot_disk("7wmgb7"), {}),
        ((27, 4), lambda maas: maas.storage.forget_disk("ncddc8", disk(4)), {}),
        (
            (12, 8),
            lambda maas: maas.network.set_address("xsxkge", Interface(43, None, ()), 1, "192.0.2.51"),
            {"subnet": "1"},
        ),
        (
            (6, 19),
            lambda maas: maas.deploy("btxh3h", "#cloud-config\nruncmd:\n  - echo hello\n", "jammy", "hwe-22.04"),
            {},
        ),
        ((29, 16), lambda maas: maas.commission("xaffdp", keep_network=True), {}),
        ((37, 2), lambda maas: maas.network.forget("khqy7w", Interface(51, None, ())), {}),
        ((29, 2), lambda maas: maas.network.move_to_vlan("xaffdp", port(14), 1), {}),
        ((29, 3), lambda maas: maas.network.make_bond("xaffdp", [port(13), port(14)], Bond(ports="*"), 9000), {}),
        ((29, 6), lambda maas: maas.network.set_address("xaffdp", port(15), 1, "10.20.9.11"), {}),
        ((29, 8), lambda maas: maas.network.make_vlan("xaffdp", port(15), 2, 9000), {}),
        (
            (29, 9),
            lambda maas: maas.network.set_address("xaffdp", port(22), 2, "198.51.100.11", is_default_route=True),
            {"force": "true"},
        ),
        ((29, 13), lambda maas: maas.network.set_mtu("xaffdp", port(15), 1500), {}),
        ((30, 1), lambda maas: maas.storage.clear_layout("a4t8r3"), {}),
        ((30, 3), lambda maas: maas.storage.add_efi_partition("a4t8r3", disk(87)), {}),
        ((30, 4), lambda maas: maas.storage.format_for_efi("a4t8r3", disk(87), partition(65)), {}),
        ((30, 5), lambda maas: maas.storage.mount("a4t8r3", disk(87), partition(65), "/boot/efi"), {}),
        ((30, 6), lambda maas: maas.storage.add_partition_for_the_rest("a4t8r3", disk(87)), {}),
        ((30, 11), lambda maas: maas.storage.make_mirror("a4t8r3", [partition(66), partition(68)]), {}),
        ((30, 14), lambda maas: maas.storage.format_for_linux("a4t8r3", disk(104)), {}),
        ((30, 15), lambda maas: maas.storage.mount("a4t8r3", disk(104), None, "/"), {}),
        ((14, 25), lambda maas: maas.release("yxkebb"), {}),
        ((16, 0), lambda maas: maas.adopt("6bcnam", "upd02"), {"description": None, "power_type": "manual"}),
    ],
)
def test_writes_are_the_recorded_requests(recorded, call, differences):
    with replaying(recorded := step(*recorded)) as (api, seen):
        call(Machines(api))
    assert len(seen) == 1
    assert_sent_as_recorded(seen[0], recorded, differences)


def assert_sent_as_recorded(sent, recorded, differences):
    fields = [(name, str(value)) for name, value in recorded["request"].get("form", []) if name not in differences]
    expected = [(name, value) for name, value in (*fields, *differences.items()) if value]
    assert sorted(parse_qsl(sent.body.decode()), key=itemgetter(0)) == sorted(expected, key=itemgetter(0))


UNTAGGED = setup.Vlan(1, 0, "fabric-0", 0, 1500, dhcp_on=False)
FABRICS = "/MAAS/api/2.0/fabrics/"


@pytest.mark.parametrize(
    ("index", "write", "differences"),
    [
        (
            2,
            setup.UpdateSubnet(
                setup.WantedSubnet(cidr="10.20.0.0/16", gateway="10.20.0.1", dns_servers=["192.0.2.53"]), 1
            ),
            {},
        ),
        (
            5,
            setup.AddRange("dynamic", Range(ip_address("10.20.200.1"), ip_address("10.20.203.254"))),
            {"comment": "DHCP leases, from rackctl's site.yml"},
        ),
        (10, setup.ServeDhcp(UNTAGGED, "dh87kf"), {}),
        (11, setup.AddVlan(0, 100, 9000), {"name": None}),
        (
            13,
            setup.AddSubnet(
                setup.WantedSubnet(
                    cidr="198.51.100.0/24", vlan=100, gateway="198.51.100.1", dns_servers=["192.0.2.53", "192.0.2.54"]
                ),
                0,
            ),
            {"allow_dns": None},
        ),
        (18, setup.SelectImage(1, "noble"), {}),
        (22, setup.AddKey("ssh-ed25519 AAAA"), {"key": "ssh-ed25519 AAAA"}),
        (25, setup.SetSetting("ntp_servers", "ntp1.example.com 192.0.2.123"), {}),
    ],
)
def test_the_writes_of_a_first_set_up_are_the_recorded_requests(index, write, differences):
    with replaying(recorded := step(28, index), recorded_fabrics()) as (api, seen):
        configuration.apply(api, write)
    assert [each.method for each in seen].count("GET") == len(seen) - 1
    assert_sent_as_recorded(seen[-1], recorded, differences)


def recorded_fabrics():
    """The list was not recorded. Its VLANs were, and its own keys are from MAAS's source."""
    fabric = {"id": 0, "name": "fabric-0", "class_type": None, "vlans": [body(28, 10), body(28, 11)]}
    return answering(step(28, 0), [fabric], FABRICS)


def test_a_maas_that_is_set_up_as_recorded_needs_no_change():
    subnets = answering(step(28, 0), [body(28, 2) | {"vlan": body(28, 10)}, body(28, 13)])
    reads = [step(28, index) for index in (14, 15, 16, 21, 26, 30, 32, 34, 36)]
    with replaying(*installation_steps(), subnets, recorded_fabrics(), *reads) as (api, _):
        maas = configuration.read_configuration(api, ["jammy"])
    leases = ["10.20.200.1", "10.20.203.254"]
    wanted = maas_setup.Wanted(
        [
            setup.WantedSubnet(cidr="10.20.0.0/16", dns_servers=["192.0.2.53"], dynamic_range=leases),
            setup.WantedSubnet(cidr="198.51.100.0/24", vlan=100, mtu=9000, gateway="198.51.100.1"),
        ],
        {"ntp_servers": "ntp1.example.com 192.0.2.123", "use_peer_proxy": "true"},
        [Node("gpu001", "bmc.example.com", ip="10.20.9.11")],
        ["jammy"],
        maas.installation.ssh_keys,
        3600,
        [],
    )
    assert (maas_setup.plan(maas, wanted), maas.racks) == ([], {"k7hr37": {1}})
    other = setup.WantedSubnet(cidr="10.20.0.0/16", dynamic_range=["10.20.201.1", "10.20.210.254"])
    [moved, *images] = maas_setup.plan(maas, replace(wanted, subnets=[other], series=["noble"]))
    assert moved.overwrites == "somebody else made the range 10.20.200.1 to 10.20.203.254"
    assert [each.write for each in images] == [setup.SelectImage(1, "noble"), setup.ImportImages()]


def test_signs_like_the_recorded_good_header_with_a_new_nonce_each_time():
    def fields(header):
        return dict(re.findall(r'oauth_(\w+)="([^"]*)"', header))

    with replaying(good := step(2, 0)) as (api, seen):
        for _ in range(2):
            api.read("users/", {"op": "whoami"})
    first, second = (fields(each.headers["Authorization"]) for each in seen)
    varying = {"nonce": "", "timestamp": ""}
    assert first | varying == fields(good["request"]["authorization"]) | varying
    assert first["nonce"] != second["nonce"]


def test_every_recorded_machine_parses():
    parsed = 0
    for number in (3, 5, 6, 7, 9, 10, 11, 13, 14, 15, 16, 21, *range(29, 39)):
        for each in recording(number)["steps"]:
            answer = each.get("response", {}).get("json")
            if isinstance(answer, dict) and "netboot" in answer:
                machine, parsed = parse_machine(answer), parsed + 1
                known = answer["status_name"].upper().replace(" ", "_")
                assert machine.status is getattr(Status, known, Status.OTHER)
                assert len(machine.disks) == len(answer["physicalblockdevice_set"])
    assert parsed > 70


def test_the_commissioning_lease_is_not_taken_for_the_address():
    ready, deployed = (parse_machine(body(6, index)).interface("52:54:00:00:10:01") for index in (10, 26))
    assert (ready.addresses, deployed.addresses) == (
        (Address("auto", None, 1),),
        (Address("auto", "192.0.2.251", 1),),
    )


def test_only_the_layout_moves_the_root():
    [chosen] = os_disk.choose_os_disks(parse_machine(body(11, 6)).disks, OsDisk(model="*boss*"))
    assert chosen.id == 18
    laid_out = [os_disk.is_laid_out(parse_machine(body(11, index)), [18]) for index in (6, 7, 9)]
    assert laid_out == [False, True, False]


@pytest.mark.parametrize(("index", "safe"), [(2, False), (7, True)])
def test_the_installer_configuration_is_safe_only_after_the_deletions(index, safe):
    config = yaml.safe_dump({"storage": {"version": 1, "config": step(27, index)["disks"]}}).encode()
    with serving(lambda _: (200, config)) as (url, _):
        named = Machines(Api(url, Secret("a:b:c"))).installer_disks("ncddc8")
    assert (os_disk.judge_installer(named, ["b0550000aa00010010"], None) is None) == safe


def test_a_recorded_mirror_is_laid_out_and_its_installer_names_both_drives():
    blank, whole = parse_machine(body(30, 1)), parse_machine(body(30, 16))
    chosen = os_disk.choose_os_disks(blank.disks, OsDisk(max_gb=2000, software_mirror=True))
    ids, serials = [each.id for each in chosen], [each.serial for each in chosen]
    unmounted = replace(whole, virtual_disks=(replace(whole.virtual_disks[0], mount_points=()),))
    assert [os_disk.is_laid_out(each, ids) for each in (blank, unmounted, whole)] == [False, False, True]
    with serving(lambda _: (200, yaml.safe_dump({"storage": step(30, 17)["storage"]}).encode())) as (url, _):
        named = Machines(Api(url, Secret("a:b:c"))).installer_disks("a4t8r3")
    wrong = (serials[:1], [serials[0], "INV2DATA0"], [*serials, "INV2DATA0"])
    assert os_disk.judge_installer(named, serials, None) is None
    assert {os_disk.judge_installer(named, each, None).cause for each in wrong} == {"drive.data_at_risk"}


def test_a_whole_storage_section_gives_its_three_disks():
    config = yaml.safe_dump({"storage": step(11, 22)["storage"]}).encode()
    with serving(lambda _: (200, config)) as (url, _):
        named = Machines(Api(url, Secret("a:b:c"))).installer_disks("7wmgb7")
    assert [each.serial[-4:] for each in named] == ["0001", "0002", "0010"]


def test_finds_by_mac_in_any_spelling_and_never_lists_everything():
    with replaying(step(24, 3), step(24, 7), step(16, 17)) as (api, seen):
        maas = Machines(api)
        assert [each.hostname for each in maas.with_any_mac(["52-54-00-00-04-01", "52:54:00:00:04:02"])] == ["node04"]
        assert maas.with_any_mac(["", "00:00:00:00:00:00"]) == []
        assert maas.named("node01").system_id == "47hccc"
        assert maas.get("n6eknp") is None
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("recorded", "error", "words"),
    [
        ((21, 0), Unavailable, "503 IP address checks failed"),
        ((21, 2), Refused, "409 Can't deploy"),
        ((14, 4), Refused, "jammy is unavailable"),
        ((14, 1), Refused, "not a valid distro_series"),
        ((12, 5), Refused, "404 IP address is already in use"),
        ((2, 6), Refused, "the signature is wrong"),
        ((2, 17), Refused, "403"),
    ],
)
def test_errors_are_raised_once_and_hold_no_secret(recorded, error, words):
    answer = as_answer(step(*recorded))
    with serving(lambda _: answer) as (url, seen), pytest.raises(error, match=words) as raised:
        Machines(Api(url, Secret("consumer:token:another"))).deploy("abc", "", "jammy", None)
    assert len(seen) == 1
    assert "TOKEN_SECRET" not in str(raised.value)


def test_contention_is_not_a_refusal():
    with serving(lambda _: (409, b"", {"Retry-After": "5"})) as (url, _), pytest.raises(Unavailable):
        Machines(Api(url, Secret("a:b:c"))).release("abc")


def test_evidence_of_a_failure():
    answers = {"events": step(18, 3), "current-commissioning": step(19, 1), "current-installation": step(14, 24)}
    with serving(lambda seen: as_answer(answers[urlsplit(seen.target).path.split("/")[-2]])) as (url, seen):
        maas = Machines(Api(url, Secret("a:b:c")))
        assert (
            maas.recent_events("phqdey")[1]
            == "Marking node failed Node operation 'Commissioning' timed out after 30 minutes."
        )
        assert maas.failed_scripts("n788bg", "commissioning") == [
            ScriptFailure("50-maas-01-commissioning", "Failed", ("simulated failure",))
        ]
        assert maas.installation_log(parse_machine(body(14, 20))) == ["simulated install failure"]
    assert "&id=phqdey" in seen[0].target
    assert seen[2].target == step(14, 24)["request"]["path"]


def answering(recorded, answer, path=None):
    return {
        "request": recorded["request"] | ({"path": path} if path else {}),
        "response": {"status": 200, "json": answer},
    }


def installation_steps():
    """Only one image's own page was recorded, and it stands for the other two."""
    pages = [answering(step(20, 1), body(20, 1), f"/MAAS/api/2.0/boot-resources/{each}/") for each in (1, 2)]
    return [
        step(1, 1),
        step(1, 2),
        step(12, 0),
        answering(step(6, 0), [body(6, 1)]),
        *recording(20)["steps"][:20],
        *pages,
    ]


def real_installation(*changed_steps):
    with replaying(*installation_steps(), *changed_steps) as (api, _):
        return read_installation(api, ["jammy"])


def problems_of(maas, installs=1, kernel=None):
    nodes = [Node(f"gpu{number}", "bmc.example.com") for number in range(installs)]
    return " ".join(
        maas_readiness.problems(
            maas, nodes, frozenset({body(6, 1)["key"].removesuffix(" lab")}), [System(kernel=kernel)]
        )
    )


def test_the_check_of_a_real_installation():
    maas = real_installation()
    dynamic = (Range(ip_address("192.0.2.200"), ip_address("192.0.2.250")),)
    assert (maas.version, maas.user, maas.is_admin, maas.erases_on_release) == ("3.4.10", "admin", True, False)
    gateway = ip_address("192.0.2.1")
    assert maas.subnets[0] == Subnet(1, ip_network("192.0.2.0/24"), 1, True, gateway=gateway, dynamic_ranges=dynamic)
    assert abs(maas.clock_ahead_seconds) < 60
    assert maas.rack_controllers == (RackController("rack01", True, (), {"ubuntu/focal", "ubuntu/jammy"}),)
    assert (Image("ubuntu/jammy", "hwe-22.04", True) in maas.images, maas.node_timeout_minutes) == (True, 30)
    assert (problems_of(maas, 51), problems_of(maas, kernel="hwe-22.04")) == ("", "")
    assert "hold 51 addresses" in problems_of(maas, 52)
    assert "write one of: ga-22.04, hwe-22.04." in problems_of(maas, kernel="6.8")
    assert "No rack controller is connected" in problems_of(real_installation(step(22, 5)))


def test_an_ipv6_subnet_does_not_hide_the_one_that_nodes_share_with_their_bmcs():
    maas, nodes = real_installation(), [Node("gpu001", "192.0.2.10")]
    ipv6 = Subnet(8, ip_network("2001:db8::/64"), maas.subnets[0].vlan_id, True)
    unserved = Subnet(9, ip_network("198.51.100.0/24"), 9, False)
    maas = replace(maas, subnets=(maas.subnets[0], ipv6, unserved))
    assert maas_readiness.problems(maas, nodes, maas.ssh_keys, [System()]) == []
    assert "only on the BMCs' network" in " ".join(maas_readiness.cautions(maas, nodes, 3600))


def test_a_commissioning_can_pass_and_end_in_new():
    aborted, passed = parse_machine(body(38, 3)), parse_machine(body(38, 6))
    assert (aborted.passed_commissioning, passed.passed_commissioning, passed.status_name) == (False, True, "New")


def test_from_3_5_on_the_racks_list_of_images_is_not_believed():
    newer = answering(step(1, 1), body(1, 1) | {"version": "3.7.3"})
    assert problems_of(real_installation(newer)) == ""
    dead = [each | {"status": "dead"} for each in body(20, 3)[0]["service_set"]]
    rack = answering(step(20, 3), [body(20, 3)[0] | {"service_set": dead}])
    assert "No rack controller is connected" in problems_of(real_installation(newer, rack))
    sets = {name: each | {"complete": False} for name, each in body(20, 1)["sets"].items()}
    downloading = real_installation(newer, answering(step(20, 1), body(20, 1) | {"sets": sets}))
    assert (problems_of(downloading), "not fully downloaded" in problems_of(downloading, kernel="hwe-22.04")) == (
        "",
        True,
    )


def test_subnets_their_holders_and_a_reservation():
    subnets = answering(step(28, 0), [body(28, 8)["subnet"], body(28, 13)])
    with replaying(subnets, step(28, 14), step(35, 6), step(28, 8)) as (api, seen):
        boot, tagged = Subnets(api).read()
        holders = Subnets(api).holders(boot)
        Subnets(api).reserve(reserved := Range(ip_address("10.20.9.1"), ip_address("10.20.9.254")))
    assert (boot.reserved_ranges, boot.vlan_id, tagged.vlan_id, tagged.dhcp_on) == ((reserved,), 1, 2, False)
    assert [holders.get(ip_address(each)) for each in ("10.20.0.2", "10.20.1.2", "10.20.200.1")] == [
        Holder("rack01", "dh87kf"),
        Holder("addr02", "khqy7w"),
        None,
    ]
    assert parse_qsl(seen[-1].body.decode())[:3] == list(map(tuple, step(28, 8)["request"]["form"][:3]))


def test_each_drive_that_failed_its_test_is_named():
    with replaying(step(39, 0)) as (api, _):
        failures = Machines(api).failed_scripts("m4e3mq", "testing")
    assert [(each.disk.name, each.disk.serial) for each in failures] == [
        ("nvme0n1", "INV21DATA0"),
        ("nvme1n1", "INV21BOSS"),
    ]
    assert "Dell BOSS-N1, serial INV21BOSS" in failed_scripts.described(failures[1])
    # The recorded output does not say why the test failed.
    assert [failed_scripts.failing_drive(each, ()) for each in failures] == [None, None]


def test_a_released_machine_has_no_installation_though_newer_versions_keep_its_id():
    released = parse_machine(body(33, 0))
    assert (body(33, 0)["current_installation_result_id"], released.installation_id) == (22, None)
    with replaying() as (api, seen):
        assert (Machines(api).installation_log(released), seen) == ([], [])


@pytest.mark.parametrize(
    ("recorded", "changes", "in_use"),
    [
        ((14, 15), {}, False),
        ((14, 18), {}, False),
        ((14, 20), {}, True),
        ((14, 18), {"installation_id": None}, True),
        ((14, 15), {"owner": "alice"}, True),
        ((14, 25), {}, False),
        ((14, 25), {"locked": True}, True),
        ((10, 6), {}, False),
        ((10, 6), {"owner": "alice"}, True),
        ((10, 6), {"series": "jammy"}, True),
        ((33, 0), {}, False),
        ((33, 2), {}, False),
        ((33, 0), {"status": Status.ALLOCATED, "owner": "admin"}, True),
        ((16, 6), {}, True),
    ],
)
def test_a_machine_is_free_or_ours_only_by_the_id_of_our_deployment(recorded, changes, in_use):
    machine, ours = replace(parse_machine(body(*recorded)), **changes), parse_machine(body(14, 15))
    assert bool(in_use_in_maas(machine, "admin", Deployment(ours.system_id, ours.installation_id))) == in_use


def test_a_deployment_keeps_its_id_to_the_end():
    assert [parse_machine(body(6, index)).installation_id for index in (19, 23, 26, 29)] == [7, 7, 7, None]
