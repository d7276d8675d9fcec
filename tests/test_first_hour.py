"""A new site: finding its BMCs, learning its profile, the doctor, a capture, and the shell's completion."""

import subprocess
import time

import pytest
import yaml

from provisioning.drivers.dhcp_leases import present_leases
from provisioning.drivers.redfish.capture import without_secrets
from provisioning.lab import xe9680
from provisioning.model.secret import Secret
from provisioning.site.sheet import read_sheet
from tests.harness import BIN, LabInThread, need, rackctl, reference, wait_until
from tests.trackers import TOKEN, running_tracker

LEASES = {
    "isc": """# The format of this file is documented in the dhcpd.leases(5) manual page.
lease 192.0.2.1 {
  ends 4 2020/01/02 03:04:05;
  binding state active;
}
lease 192.0.2.2 {
  binding state active;
}
lease 192.0.2.2 {
  ends never;
  binding state free;
}
lease 192.0.2.3 {
  ends 4 2099/01/01 00:00:00;
  next binding state free;
  binding state active;
  client-hostname "idrac-ABC1234";
}""",
    "dnsmasq": "1577934245 02:00:00:00:00:01 192.0.2.1 * *\n0 02:00:00:00:00:03 192.0.2.3 idrac-ABC1234 *\nduid 00:01",
    "kea": "address,hwaddr,valid_lifetime,expire,hostname,state\n192.0.2.1,x,60,1577934245,,0\n"
    "192.0.2.2,x,60,4070908800,,0\n"
    "192.0.2.2,x,0,4070908800,,0\n192.0.2.3,x,60,4070908800,idrac-ABC1234,0",
}


@pytest.mark.parametrize("server", LEASES)
def test_only_present_leases_count(server):
    assert [(each.address, each.hostname) for each in present_leases(LEASES[server], time.time())] == [
        ("192.0.2.3", "idrac-ABC1234")
    ]


def test_locate_finds_each_tag_and_sends_no_password(start_lab, tmp_path):
    faults = [("gpu001", "identity.swapped"), ("gpu002", "identity.swapped"), ("gpu003", "bmc.unreachable")]
    lab = start_lab(nodes=5, faults=faults)
    tags = {name: each.service_tag for name, each in lab.floor.servers.items()}
    (sheet := tmp_path / "order.csv").write_text(
        "Hostname;Service Tag\n" + "".join(f"{name};{tags[name]}\n" for name in list(tags)[:4])
    )

    def locate(*flags):
        return rackctl("bmc", "locate", "--sheet", sheet, "--port", lab.floor.bmc_port, "--json", *flags, cwd=tmp_path)

    result = locate("--range", "127.10.0.[1-5]", "--out", "found.csv")
    hosts = [each["bmc"] and each["bmc"].partition(":")[0] for each in result.json["nodes"]]
    assert (result.status, hosts) == (1, ["127.10.0.2", "127.10.0.1", None, "127.10.0.4"])
    assert (result.causes("gpu003"), list(result.json["others"])) == (["bmc.not_found"], [tags["gpu005"]])
    assert {(each["requests"] <= 1, each["passwords_received"]) for each in lab.report()["bmcs"].values()} == {
        (True, 0)
    }
    assert read_sheet(tmp_path / "found.csv", needs_bmc=False)[0].bmc == result.nodes["gpu001"]["bmc"]
    assert "is not overwritten" in locate("--range", "127.10.0.1", "--out", "found.csv").json["error"]
    assert ["Give a --range" in locate().out, "more than 8192" in locate("--range", "127.0.0.0/8").out] == [True, True]
    assert "holds no lease" in locate("--leases", sheet).json["error"]


def test_an_idrac_8_is_located_by_its_dhcp_name(start_lab):
    lab = start_lab(idrac=8)
    result = lab.run("bmc", "locate", "--leases", lab.folder / "lab/dhcpd.leases")
    assert (result.status, result.causes("gpu001", "warning")) == (0, ["bmc.tag_unconfirmed"])


def test_a_learnt_profile_names_those_that_differ_and_installs_a_node(start_lab):
    faults = [("gpu001", "gpu.missing"), ("gpu002", "drive.missing"), ("gpu003", "nic.missing")]
    lab = start_lab(nodes=5, faults=faults, speed=2400)
    (path := lab.folder / "profiles/xe9680.yml").unlink()
    for server in lab.floor.servers.values():
        lab.do(server.power_on)
    wait_until(lambda: all(each.history.posts for each in lab.floor.servers.values()))

    result = lab.run("profile", "learn", "--out", path)

    assert [result.causes(name) for name in result.nodes] == [[cause] for _, cause in faults] + [[], []]
    profile = yaml.safe_load(path.read_text())
    assert (profile["gpus"]["slots"], profile["data_drives"]["count"], profile["memory_gib"]) == (
        list(xe9680.GPUS),
        8,
        2048,
    )
    assert lab.up("gpu005", "--take-over", "gpu005").states == {"gpu005": "ready"}
    assert (lab.server("gpu005").history.wiped, lab.report()["violations"]) == ({xe9680.OS_VOLUME}, [])


@pytest.mark.parametrize(
    "capture", ["dell-r750-6.00.30.00", "dell-r750-7.10.30.00", "supermicro-sys821getnhr-11.01.01"]
)
def test_a_real_tree_teaches_a_profile_that_it_meets_and_survives_a_capture(start_lab, tmp_path, capture):
    lab = start_lab(tree=str(reference(f"redfish/trees/{capture}.json")))
    learnt = lab.run("profile", "learn")
    assert (learnt.status, "psus" in learnt.json["profile"]) == (0, True), learnt.out
    assert lab.run("bmc", "capture", "gpu001", "--out", tmp_path / "tree.json").status == 0
    assert lab.bmc().traffic.writes == lab.report()["violations"] == []
    with LabInThread(tmp_path / "replay", tree=str(tmp_path / "tree.json")) as replay:
        replayed, original = (each.run("audit").nodes["gpu001"] for each in (replay, lab))
    # A BIOS value whose name sounds like a secret's is left out, whether or not it is one.
    hidden = {key: value for key, value in replayed["bios"].items() if value == "[redacted]"}
    assert (replayed, len(hidden) < 10) == (original | {"bios": original["bios"] | hidden}, True)


def test_a_capture_of_a_faulty_node_replays_its_fault_and_holds_no_secret(start_lab, tmp_path):
    lab = start_lab(faults=[("gpu001", "psu.input_lost")])
    lab.bmc().own.attributes |= {"SNMP.1.AgentCommunity": "s3cret", "Note": f"root has {lab.floor.login[1]}"}
    lab.run("bmc", "capture", "gpu001", "--out", path := tmp_path / "tree.json")
    assert [each in path.read_text() for each in ("s3cret", lab.floor.login[1], "AgentCommunity")] == [
        False,
        False,
        True,
    ]
    with LabInThread(tmp_path / "replay", tree=str(path)) as replay:
        assert replay.run("triage", "gpu001").nodes["gpu001"]["part"] == lab.server().faults["psu.input_lost"]


def test_secrets_are_known_by_their_keys():
    secret = (
        "Users.2.SHA256Password",
        "Users.2.SHA256PasswordSalt",
        "IPMILan.1.EncryptionKey",
        "CHAPSecret",
        "Users.2.MD5v3Key",
    )
    body = {
        **dict.fromkeys(secret, "x"),
        "Image": "cifs://a:b@host/x",
        "PasswordStatus": "Unlocked",
        "Names": ["calvin"],
    }
    expected = {"Image": "cifs://[redacted]@host/x", "PasswordStatus": "Unlocked", "Names": ["[redacted]"]}
    assert without_secrets(body, [Secret("calvin")]) == dict.fromkeys(secret, "[redacted]") | expected


def test_the_doctor_lists_every_trouble_at_once_and_changes_nothing(start_lab):
    lab = start_lab(nodes=3, outdated=True)
    with running_tracker("jira_data_center") as tracker:
        tracker.before = lambda _method, path: (200, {}) if path.endswith("/project/RACK") else None
        (lab.folder / "token").write_text(TOKEN)
        lab.edit(tickets={"trackers": [tracker.settings()]})
        assert lab.run("doctor").status == 0

        (lab.folder / "token").write_text("another")
        (lab.folder / "lab/playbook.yml").write_text("- hosts: [")
        (lab.folder / "lab/id_ed25519").write_text("no key")
        next(each for each in lab.folder.glob("lab/packages/*") if "bios" in each.name.lower()).write_text("damaged")
        lab.floor.region.setup.networks.boot.vlan.dhcp_on = False
        lab.inject("gpu002", "bmc.login_refused")
        lab.edit("profiles/xe9680.yml", os_disk=None)
        lab.edit(scheduler={"commands": {"drain": "x {node}", "resume": "x {node}", "busy": "false {node}"}})
        result = lab.run("doctor")
    failed = {each["name"]: " ".join(each["problems"]) for each in result.json["checks"] if not each["ok"]}
    assert (result.status, set(failed)) == (
        1,
        {"profiles", "SSH key", "Ansible", "MAAS", "BMCs", "packages", "scheduler", "trackers"},
    )
    assert ("DHCP is off" in failed["MAAS"], "bmc.login_refused on gpu002" in failed["BMCs"]) == (True, True)
    assert "playbook.yml: [ERROR]: YAML parsing failed" in failed["Ansible"]
    assert (lab.bmc().traffic.writes, lab.floor.maas.writes, lab.report()["violations"]) == ([], [], [])
    (lab.folder / "site.yml").write_text("mass: {}")
    assert "Did you mean 'maas'" in lab.run("doctor").json["checks"][0]["problems"][0]


def test_bash_completes_commands_nodes_racks_and_causes(tmp_path):
    need("bash")
    (tmp_path / "nodes.csv").write_text("name,bmc,rack\ngpu1,192.0.2.1,r1\ncpu1,192.0.2.2,r$(id)")
    lines = ["tri", "why g", "status --rack r", "up --cause psu.f"]
    script = 'eval "$(_RACKCTL_COMPLETE=bash_source rackctl)"\n' + "".join(
        f"COMP_WORDS=(rackctl {line}); COMP_CWORD={len(line.split())}; COMPREPLY=(); "
        f"_rackctl_completion rackctl; echo ${{COMPREPLY[@]}}\n"
        for line in lines
    )
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env={"PATH": f"{BIN}:/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["triage", "gpu1", "r1", "psu.failed"], done.stderr
