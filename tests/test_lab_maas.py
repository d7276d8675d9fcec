"""The lab's MAAS is sent the recorded requests, and must give the recorded status and shape."""

import json
import random
import re
import time
import uuid
from ipaddress import IPv4Network

import pytest
import yaml

from provisioning.lab import xe9680
from provisioning.lab.maas import boots
from provisioning.lab.maas.api import MaasApi
from provisioning.lab.maas.networks import RACK_ID, Networks
from provisioning.lab.maas.records import ScriptRun, Setup
from provisioning.lab.maas.region import Region
from provisioning.lab.referee import Referee
from provisioning.lab.server import Server
from provisioning.lab.web import Request
from tests.maas_by_hand import add_tagged_subnet, give_address, make_bond
from tests.recordings import recording, step

KEYS = {"admin": ("CONSUMER_KEY", "TOKEN_KEY", "TOKEN_SECRET"), "operator": ("c", "t", "s")}


class StoppedClock:
    speed = 1

    def after(self, *_):
        pass


class Maas:
    """With the recordings' network, node01, node04, and one commissioned machine that stands for any other."""

    def __init__(self, network="192.0.2.0/24"):
        networks = Networks(IPv4Network(network))
        networks.add_range("dynamic", networks.boot.network[200], networks.boot.network[250])
        networks.serve_dhcp(networks.boot.vlan, RACK_ID)
        self.setup = Setup(networks, {":".join(key): user for user, key in KEYS.items()})
        self.region = Region(self.setup, StoppedClock(), Referee())
        self.api = MaasApi(self.region)
        self.server = Server("gpu001", xe9680.build(1, random.Random(1)), self.region.clock, self.region.referee)
        self.mac = self.server.build.mac(self.server.build.cabled_port)
        self.record = self.region.create("life01", [self.mac], "manual")
        self.recommission()

    def recommission(self):
        boots.take_inventory(self.region, self.server, self.record, self.mac)
        self.region.move(self.record, "Ready", None)

    def replay(self, request):
        def own_id(found):
            return f"{found[1]}/{self.record.system_id}/"

        path = re.sub(r"(machines|nodes)/[a-z0-9]{6}/", own_id, request["path"]).replace(
            "id=btxh3h", f"id={self.record.system_id}"
        )
        path = re.sub(r"blockdevices/\d\d?/", f"blockdevices/{self.record.disks[-1].id}/", path)
        path = re.sub(r"interfaces/\d+/", f"interfaces/{self.record.interfaces[0].id}/", path)
        return self.send(request | {"path": path})

    def send(self, request):
        path, form = request["path"], {}
        for name, value in request.get("form", []) if request.get("encoding") != "json" else []:
            form.setdefault(name, []).append(str(value))
        return self.api.answer(Request(request["method"], path, self._headers(request), b"", form))

    def _headers(self, request):
        if request["as"] in KEYS:
            consumer, token, secret = KEYS[request["as"]]
            values = {"consumer_key": consumer, "token": token, "signature": f"&{secret}", "nonce": uuid.uuid4().hex}
            values["timestamp"] = int(time.time())
            return {"authorization": "OAuth " + ", ".join(f'oauth_{name}="{value}"' for name, value in values.items())}
        # The recording's clock is moved to now.
        header = re.sub(
            r"\b1798\d{6}\b",
            lambda found: str(int(found[0]) - 1798177185 + int(time.time())),
            request.get("authorization", ""),
        )
        return {"authorization": header}

    def call(self, method, path, **form):
        return self.replay({"method": method, "path": f"/MAAS/api/2.0/{path}", "as": "admin", "form": form.items()})


def assert_same_shape(ours, theirs, where="$"):
    if ours is None or theirs is None:
        return
    assert type(ours) is type(theirs), where
    if isinstance(theirs, dict) and not where.endswith(("params", "parameters")):
        assert set(ours) == set(theirs), where
        for key in theirs:
            assert_same_shape(ours[key], theirs[key], f"{where}.{key}")
    elif isinstance(theirs, list) and ours and theirs:
        assert_same_shape(ours[0], theirs[0], f"{where}[0]")


def without_ids(text):
    return re.sub(r"(node|token:) \w+|\d{10}", "", text)


def assert_as_recorded(response, recorded):
    theirs = recorded["response"]
    assert response.status == theirs["status"], response.content
    if response.content:
        assert response.content_type.split(";")[0] == theirs["content_type"].split(";")[0]
    if "json" not in theirs:
        assert without_ids(response.content.decode()) == without_ids(theirs["text"])
        return
    ours = json.loads(response.content)
    assert_same_shape(ours, theirs["json"])
    if isinstance(ours, dict) and "hostname" in ours and response.status == 200:
        keys = ("status", "status_name", "owner", "power_type", "distro_series", "osystem")
        assert [ours.get(key) for key in keys] == [theirs["json"].get(key) for key in keys]
    if isinstance(ours, list) and "machines/" in recorded["request"]["path"]:
        assert [each["hostname"] for each in ours] == [each["hostname"] for each in theirs["json"]]


def in_state(status, owner="admin", **more):
    def arrange(maas):
        if status in ("Deploying", "Deployed", "Failed deployment"):
            maas.region.deploy(maas.record, "admin", "jammy")
            maas.region.assign_addresses(maas.record)
        vars(maas.record).update(status=status, owner=owner, **more)

    return arrange


def with_setup(**changes):
    return lambda maas: vars(maas.setup).update(changes)


def with_two_machines(maas):
    maas.region.create("node01", ["52:54:00:00:01:01"], "manual")
    maas.region.create("node04", ["52:54:00:00:04:01", "52:54:00:00:04:02"], "manual")


def with_result(stage, output):
    return lambda maas: maas.record.results.update({stage: [ScriptRun(1, "50-maas-01-commissioning", False, output)]})


def after(number, index):
    return lambda maas: maas.replay(step(number, index)["request"])


def on_3_7(arrange):
    return lambda maas: (with_setup(version="3.7.3")(maas), arrange(maas))


def undone(maas):
    in_state("Deploying")(maas)
    maas.record.hostname = "raid01"
    maas.region.undo_deployment(maas.record)


def as_is(_maas):
    pass


CASES = [
    (1, [0, 1, 2, 5, 6, 7, 8, 9], as_is),
    (2, [0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18], as_is),
    (2, [1], after(2, 0)),
    (3, [0, 2, 3, 4, 5, 9], as_is),
    (4, [0, 1, 2, 3, 4, 5, 6, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 24, 25], with_two_machines),
    (6, [0, 10, 19, 31], as_is),
    (6, [5], in_state("New")),
    (6, [26, 28], in_state("Deployed")),
    (10, [0, 11], in_state("Commissioning")),
    (10, [2, 3, 4, 10], in_state("Failed commissioning", None)),
    (10, [6, 7], in_state("Failed testing")),
    (11, [1], in_state("New")),
    (11, [4, 7, 14, 15, 16, 26], as_is),
    (11, [20, 21], in_state("Allocated")),
    (11, [27], after(11, 26)),
    (12, [0, 2, 6, 7, 8], as_is),
    (12, [5], after(12, 2)),
    (12, [10], in_state("Deploying")),
    (14, [1], with_setup(images=("focal", "jammy"))),
    (14, [2, 6, 7, 8, 9, 10, 26], as_is),
    (14, [4], with_setup(rack_images=("focal",))),
    (14, [16, 17, 31], in_state("Deploying")),
    (14, [22, 23, 25], in_state("Failed deployment")),
    (14, [24], with_result("installation", "simulated install failure\n")),
    (16, [0, 1, 2], with_two_machines),
    (16, [11], in_state("Deployed")),
    (16, [12], in_state("Deployed", annotations={"run": "42"})),
    (16, [13, 14, 15], in_state("Deployed", locked=True, annotations={"run": "42"})),
    (16, [16], in_state("Deployed")),
    (16, [17, 18, 19], after(16, 16)),
    (18, [0, 2, 5, 6], as_is),
    (19, [1, 2, 3], with_result("commissioning", "simulated failure\n")),
    (20, [0, 3, 4, 6, 11, 12, 15, 20], as_is),
    (22, [2, 3, 5], with_setup(rack_connected=False)),
    (24, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 20, 21], with_two_machines),
    (24, [22], after(4, 12)),
    (27, [1, 4], as_is),
    (27, [3], in_state("Deployed")),
    (31, [4], as_is),
    (33, [0], on_3_7(in_state("Deployed"))),
    (33, [1], as_is),
    (34, [2, 3], undone),
    (37, [2], as_is),
    (39, [1], in_state("Failed testing")),
]


@pytest.mark.parametrize(
    ("number", "index", "arrange"),
    [
        pytest.param(number, index, arrange, id=f"{number:02}-{index}")
        for number, indexes, arrange in CASES
        for index in indexes
    ],
)
def test_gives_the_recorded_answer(number, index, arrange):
    maas, recorded = Maas(), step(number, index)
    arrange(maas)
    assert_as_recorded(maas.replay(recorded["request"]), recorded)


def test_has_the_recorded_state_matrix():
    rows = [row for row in recording(25)["matrix"] if row["op"] != "allocate"]
    assert len(rows) == 60
    for row in rows:
        maas = Maas()
        vars(maas.record).update(status=row["from"], status_before="Ready", owner="admin")
        response = maas.call("POST", f"machines/abcdef/?op={row['op']}")
        assert (response.status, maas.record.status) == (row["status"], row["status_afterwards"]), row
        if response.status == 200:
            assert json.loads(response.content)["status_name"] == row["status_name_in_reply"], row
        else:
            assert_as_recorded(response, {"response": row})


def test_has_the_recorded_storage_traps():
    maas = Maas()

    def installer_disks():
        maas.call("POST", "machines/abcdef/?op=deploy", distro_series="jammy")
        config = yaml.safe_load(maas.call("GET", "machines/abcdef/?op=get_curtin_config").content)["storage"]["config"]
        maas.call("POST", "machines/abcdef/?op=release")
        return [each for each in config if each["type"] == "disk"]

    first, last = maas.record.disks[0], maas.record.disks[-1]
    maas.call("POST", "nodes/abcdef/blockdevices/1/?op=set_boot_disk")
    assert (maas.record.boot_disk, maas.record.root_disks) == (last, [first])
    maas.call("POST", "machines/abcdef/?op=set_storage_layout", storage_layout="flat")
    everything = installer_disks()
    assert [each["wipe"] for each in everything] == ["superblock"] * 9
    assert_same_shape(everything, step(27, 2)["disks"])
    del maas.record.disks[:-1]
    assert_same_shape(installer_disks(), step(27, 7)["disks"])
    assert [each["serial"] for each in installer_disks()] == [last.serial]
    maas.recommission()
    assert len(installer_disks()) == 9


def test_has_the_recorded_address_traps():
    maas = Maas()

    def modes(**more):
        form = {"mode": "STATIC", "subnet": "1", **more}
        return [
            link["mode"]
            for link in json.loads(maas.call("POST", "nodes/abcdef/interfaces/1/?op=link_subnet", **form).content)[
                "links"
            ]
        ]

    assert modes(ip_address="192.0.2.50") == [link["mode"] for link in step(12, 2)["response"]["json"]["links"]]
    assert modes(ip_address="192.0.2.51", force="true") == ["static"]
    maas.recommission()
    assert maas.record.address is None


@pytest.mark.parametrize(("version", "recorded"), [("3.4.10", (14, 25)), ("3.7.3", (33, 0))])
def test_a_release_keeps_the_installations_id_as_its_version_does(version, recorded):
    maas, key = Maas(), "current_installation_result_id"
    maas.setup.version = version
    in_state("Deployed")(maas)
    ours = json.loads(maas.replay(step(*recorded)["request"]).content)
    assert (ours[key] is None) == (step(*recorded)["response"]["json"][key] is None)


def test_has_the_recorded_traps_of_automatic_addresses_and_other_vlans():
    maas = Maas()
    region, record = maas.region, maas.record
    for number in (1, 3):
        other = region.create(f"gpu00{number}", [f"52:54:00:00:01:0{number}"], "manual")
        give_address(region, other.interfaces[0], f"192.0.2.10{number}")
    region.assign_addresses(record)
    assert record.address == "192.0.2.102"
    for index, ip in ((0, "192.0.2.1"), (1, "192.0.2.2")):
        form = {"mode": "STATIC", "subnet": "1", "ip_address": ip, "force": "true"}
        assert_as_recorded(maas.call("POST", "nodes/abcdef/interfaces/1/?op=link_subnet", **form), step(35, index))
    assert_as_recorded(maas.replay(step(35, 6)["request"]), step(35, 6))
    add_tagged_subnet(region, IPv4Network("198.51.100.0/24"), 99)
    add_tagged_subnet(region, IPv4Network("10.21.0.0/24"))
    assert_as_recorded(maas.replay(step(36, 0)["request"]), step(36, 0))
    boots.boot_from_maas(region, maas.server, maas.mac)
    assert record.address is None


@pytest.mark.parametrize(("index", "kinds"), [(16, {"physical", "bond", "vlan"}), (18, {"physical"})])
def test_only_skip_networking_keeps_a_bond(index, kinds):
    maas = Maas()
    add_tagged_subnet(maas.region, IPv4Network("198.51.100.0/24"))
    make_bond(maas.region, maas.record, "192.0.2.11", "198.51.100.11")
    assert_as_recorded(maas.replay(step(29, 5)["request"]), step(29, 5))
    maas.replay(step(29, index)["request"])
    maas.recommission()
    assert {each.kind for each in maas.record.interfaces} == kinds


@pytest.mark.parametrize("index", range(8, 13))
def test_reads_skip_bmc_config_as_maas_does(index):
    maas, recorded = Maas(), step(9, index)
    maas.call("POST", "machines/abcdef/?op=commission", skip_bmc_config=recorded["outside_api"].partition("=")[2])
    assert maas.record.configures_bmc == recorded["bmc_script_handed_to_server"]


def test_gives_the_recorded_answers_of_a_first_set_up():
    maas, unused = Maas(), ("ntp_external_only", "kernel_opts", "enlist_commissioning")
    maas.setup.networks, maas.setup.selections = Networks(IPv4Network("10.20.0.0/16")), ["focal"]
    steps = [each for each in recording(28)["steps"][:47] if not any(name in str(each["request"]) for name in unused)]
    assert len(steps) == 41
    for recorded in steps:
        response = maas.send(recorded["request"])
        assert_as_recorded(response, recorded)
        theirs = recorded["response"].get("json")
        if theirs is not None and (response.status == 400 or "get_config" in recorded["request"]["path"]):
            assert json.loads(response.content) == theirs
        elif isinstance(theirs, dict):
            keys = (
                "vid",
                "mtu",
                "dhcp_on",
                "cidr",
                "gateway_ip",
                "dns_servers",
                "start_ip",
                "comment",
                "release",
            )
            assert [json.loads(response.content).get(key) for key in keys] == [theirs.get(key) for key in keys]


def replay_in_order(maas, steps, ids):
    """`ids` gives ours for the recorded ones, and learns those that the answers bring. Yields both bodies."""

    def own(text):
        return re.sub(r"(?<=/)\d+(?=/|\?)", lambda found: str(ids[int(found[0])]), text)

    for recorded in (each for each in steps if "request" in each):
        request = recorded["request"]
        path = own(re.sub(r"(machines|nodes)/\w{6}/", rf"\1/{maas.record.system_id}/", request["path"]))
        linked = ("parent", "parents", "partitions")
        form = [(name, ids[int(value)] if name in linked else value) for name, value in request.get("form", [])]
        response = maas.send(request | {"path": path, "form": form})
        assert_as_recorded(response, recorded)
        if (theirs := recorded["response"].get("json")) is None:
            continue
        ours = json.loads(response.content)
        if response.status == 400:
            assert ours == theirs
        elif isinstance(theirs, dict) and "id" in theirs:
            made, our_made = theirs.get("virtual_device", theirs), ours.get("virtual_device", ours)
            ids[made["id"]] = our_made["id"]
        yield ours, theirs


def test_gives_the_recorded_answers_for_a_bond_and_its_vlan():
    maas = Maas("10.20.0.0/16")
    add_tagged_subnet(maas.region, IPv4Network("198.51.100.0/24"))
    del maas.record.interfaces[2:]

    def essence(body):
        links = [(each["mode"], each.get("ip_address")) for each in body["links"]]
        return body["name"], body["parents"], body["params"], body["effective_mtu"], links

    ids, compared = {13: maas.record.interfaces[0].id, 14: maas.record.interfaces[1].id}, 0
    for ours, theirs in replay_in_order(maas, recording(29)["steps"][:13], ids):
        for mine, real in zip(*(interfaces_in(each) for each in (ours, theirs)), strict=True):
            assert essence(mine) == essence(real)
            compared += 1
    assert compared == 15
    assert ours["default_gateways"]["ipv4"]["gateway_ip"] == theirs["default_gateways"]["ipv4"]["gateway_ip"]
    maas.record.status = "Deployed"
    answers = list(replay_in_order(maas, recording(29)["steps"][13:15], ids))
    assert [list(map(essence, interfaces_in(ours))) for ours, _ in answers] == [
        list(map(essence, interfaces_in(theirs))) for _, theirs in answers
    ]


def interfaces_in(body):
    return body if isinstance(body, list) else body.get("interface_set", [body] if "links" in body else [])


def test_gives_the_recorded_answers_for_a_mirror():
    maas = Maas()
    del maas.record.disks[3:]
    ids = dict(zip((86, 87, 88), (each.id for each in maas.record.disks), strict=True))
    *_, (ours, theirs) = replay_in_order(maas, recording(30)["steps"][:17], ids)

    def layout(body):
        volumes = [each for disk in body["blockdevice_set"] for each in disk["partitions"] or [disk]]
        return [(each["filesystem"]["fstype"], each["filesystem"]["mount_point"]) for each in volumes]

    assert layout(ours) == layout(theirs)
    config = yaml.safe_load(maas.call("GET", "machines/abcdef/?op=get_curtin_config").content)["storage"]["config"]
    assert_same_shape(config[:2], step(30, 17)["storage"]["config"][:2])
    assert [each["type"] for each in config].count("disk") == 2
    maas.call("POST", "machines/abcdef/?op=release")
    assert len(next(replay_in_order(maas, [step(30, 18)], ids))[0]) == 1
    maas.recommission()
    assert next(replay_in_order(maas, [step(30, 19)], ids)) == ([], [])
