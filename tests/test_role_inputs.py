"""Which roles a change of the site's files puts behind, and which versions the roles ask for."""

import json
import os
import subprocess

import pytest
import yaml

from provisioning.drivers.ansible.collections import unmet_requirements
from provisioning.drivers.ssh.software_commands import parse_security_updates, parse_versions
from provisioning.lab.software import ROLE_DEFAULTS
from provisioning.model.errors import RackctlError
from provisioning.model.host import Output
from provisioning.model.node_state import NodeState
from provisioning.model.software import AppliedRoles, Installed, RecordedInputs, RoleInputs, WantedPackage
from provisioning.rules.software import input_changes, judge_speeds, package_change
from provisioning.site import bundled
from provisioning.site.folder import load_site
from provisioning.site.scaffold import create_role, create_site
from provisioning.workflows.node.roles import reached_by, tags_for
from provisioning.workflows.playbooks.runs import playbooks_of
from provisioning.workflows.playbooks.wanted import WantedSoftware
from tests.harness import BIN, need_a_service

JAMMY = Installed({}, facts={"distribution": "Ubuntu", "distribution_release": "jammy"})


class Site:
    def __init__(self, folder):
        self.folder = folder
        create_site(folder)
        self.write("nodes.csv", "name,bmc,rack,profile\na1,192.0.2.1,r1,xe9680\na2,192.0.2.2,r2,xe9680\n")
        self.write("site.yml", "ansible: {site_playbook: own.yml}")
        self.write("own.yml", "- {hosts: 'nodes:!rack_r2', roles: [{role: motd, tags: [motd]}]}")
        create_role(folder, "motd")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def wanted(self):
        site = load_site(self.folder)
        return WantedSoftware(site, playbooks_of(site)), site.nodes

    def roles(self):
        wanted, nodes = self.wanted()
        return {node.name: {each.name: each for each in wanted.roles(node, NodeState())} for node in nodes}

    def behind_after(self, files):
        before = self.roles()
        for name, text in files.items():
            self.write(name, text)
        return [
            " ".join(
                name for name, each in roles.items() if each.digests != getattr(before[node].get(name), "digests", 0)
            )
            for node, roles in self.roles().items()
        ]

    def versions(self):
        wanted, nodes = self.wanted()
        return [{each.name: each.version for each in wanted.packages(node, NodeState(), JAMMY)} for node in nodes]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(
    ("files", "behind"),
    [
        ({"group_vars/all.yml": "node_exporter_port: 9200"}, ["node_exporter"] * 2),
        ({"group_vars/rack_r2.yml": "nvidia_driver_version: 590.48.01"}, ["", "nvidia_driver dcgm_exporter"]),
        ({"group_vars/nodes/a.yml": "infiniband_doca_version: 3.3.0"}, ["infiniband nvidia_driver"] * 2),
        ({"host_vars/a1.yml": "zfs_mountpoint: /pool"}, ["zfs docker", ""]),
        ({"group_vars/all.yml": "motd_text: Hello"}, ["motd", ""]),
        ({"roles/motd/templates/new.j2": "text"}, ["motd", ""]),
        ({"roles/motd/files/skel/.bashrc": "text"}, ["motd", ""]),
        ({"roles/motd/templates/README.j2": "text"}, ["motd", ""]),
        ({"own.yml": "- {hosts: all, roles: [{role: motd, tags: [motd]}]}"}, ["motd", "motd"]),
        ({"own.yml": "- {hosts: 'nodes:!rack_r2', vars: {motd_text: Hi}, roles: [motd]}"}, ["motd", ""]),
        # What changes nothing.
        ({"group_vars/all.yml": "nvidia_driver_version: 580.126.16\nunused: 1\n# node_exporter_port: 1"}, ["", ""]),
        ({"group_vars/all.yml": b"\xef\xbb\xbf# caf\xe9\r\nnode_exporter_port: 9100\r\n"}, ["", ""]),
        (
            {
                "roles/motd/files/.a.swp": "",
                "roles/motd/README.md": "text",
                "roles/motd/molecule/default/verify.yml": "[]",
            },
            ["", ""],
        ),
        ({"group_vars/state_failed.yml": "node_exporter_port: 1", "group_vars/all.yml~": "zfs_pool: x"}, ["", ""]),
    ],
)
def test_a_change_puts_behind_the_roles_that_use_it(site, files, behind):
    assert site.behind_after(files) == behind


def test_a_variable_counts_through_another_and_a_profile_only_by_the_part_that_is_used(site):
    site.write("group_vars/all.yml", "node_exporter_port: '{{ our_port }}'\nour_port: 1")
    assert site.behind_after({"host_vars/a2.yml": "our_port: 2"}) == ["", "node_exporter"]
    profile = yaml.safe_load((site.folder / "profiles/xe9680.yml").read_text())
    assert site.behind_after({"profiles/xe9680.yml": json.dumps(profile | {"bios": {"A": "b"}})}) == ["", ""]
    fewer = json.dumps(profile | {"infiniband_ports": {"count": 4}})
    assert site.behind_after({"profiles/xe9680.yml": fewer}) == ["infiniband"] * 2


def test_what_a_role_or_a_play_includes_counts_and_decides_whether_a_tag_can_select_it(site):
    site.write("roles/motd/meta/main.yml", "dependencies: [first]")
    site.write("roles/first/tasks/main.yml", "- include_role: name=second")
    site.write("roles/second/tasks/main.yml", "- debug: {msg: '{{ deep }}'}")
    assert site.behind_after({"group_vars/all.yml": "deep: 1"}) == ["motd", ""]
    roles = site.roles()["a1"]
    assert tags_for([roles["zfs"], roles["docker"], roles["motd"]]) == {0: ("zfs", "docker"), 1: ("motd",)}
    assert (roles["motd"].disturbs_jobs("motd_text"), roles["zfs"].disturbs_jobs("zfs_arc_max_mib")) == (True, False)

    site.write("own.yml", "- {hosts: a1, pre_tasks: [{include_tasks: more.yml}], roles: [{role: motd, tags: m}]}")
    site.write("more.yml", "[]")
    assert site.behind_after({"more.yml": "- debug: {}"}) == ["own.yml", ""]
    assert tags_for([site.roles()["a1"]["motd"]]) == {1: ()}


def test_a_tag_that_is_no_roles_own_may_reach_any_role(site):
    roles = [site.roles()["a1"][each] for each in ("zfs", "motd")]
    reached = [reached_by(roles, dict.fromkeys((0, 1), (tag,))) for tag in ("zfs", "a_part")]
    assert reached == [roles[:1], roles]


def test_what_can_hide_a_disturbing_change_gets_a_drain_in_a_sites_own_role(site):
    site.write("roles/motd/meta/rackctl.yml", "disturbs_jobs: [motd_text]")
    site.write("group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n00")
    roles = site.roles()["a1"]
    for name, activation in (("motd", "reboot"), ("nvidia_driver", "immediate")):
        role = roles[name]
        before = RecordedInputs({**role.shared, "group_vars/all/vault.yml": "other"}, dict(role.own))
        changes = [*input_changes(role, AppliedRoles(), None), *input_changes(role, AppliedRoles(), before)]
        assert [each.activation for each in changes] == [activation] * 2


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        *((each, "be YAML") for each in ("disturb_jobs: false", "disturbs_jobs: never", "disturbs_jobs:\n\t- a")),
        ("disturbs_jobs:\n- a, b", "have one name"),
        ("packages: [lustre]", "give each"),
        ("packages: [{name: a, verison: '2'}]", "give each"),
        ("packages: [{name: a, version: 2.10}]", "have the version of a in quotes"),
    ],
)
def test_a_mistake_in_what_a_role_says_of_itself_is_named_and_spares_no_drain(site, text, wanted):
    assert site.wanted()[0].mistakes() == []
    site.write("roles/motd/meta/rackctl.yml", text)
    assert f"motd/meta/rackctl.yml must {wanted}" in site.wanted()[0].mistakes()[0]
    assert site.roles()["a1"]["motd"].disturbs_jobs("anything")


def test_an_edit_is_noticed_by_a_command_that_is_running(site):
    wanted, (node, _) = site.wanted()
    for name in ("group_vars/all.yml", "host_vars/a1/new.yml", "roles/motd/files/new"):
        before = wanted.roles(node, NodeState())
        site.write(name, f"motd_text: {name}")
        assert wanted.roles(node, NodeState()) != before


def test_the_versions_are_those_that_ansible_finds(site, monkeypatch):
    need_a_service()
    site.write("password", "secret")
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(site.folder / "password"))
    site.write("group_vars/all.yml", "ours: 570.10\nnvidia_driver_version: '{{ ours }}.01'")
    site.write("group_vars/profile_xe9680.yml", "ours: '575.10'")
    site.write("group_vars/rack_r2/vault.yml", "ours: '590.10'")
    site.write(
        "play.yml", "- {hosts: nodes, gather_facts: no, tasks: [debug: {msg: 'is {{ nvidia_driver_version }}'}]}"
    )
    run = {"cwd": site.folder, "input": "", "capture_output": True, "text": True, "check": True}
    subprocess.run([BIN / "ansible-vault", "encrypt", "group_vars/rack_r2/vault.yml"], **run)

    said = subprocess.run(
        [BIN / "ansible-playbook", "play.yml"], env=os.environ | {"PATH": f"{BIN}:/bin"}, **run
    ).stdout

    ours = [each["driver"] for each in site.versions()]
    assert ours == ["575.10.01", "590.10.01"]
    assert all(f'"is {each}"' in said for each in ours)
    monkeypatch.delenv("ANSIBLE_VAULT_PASSWORD_FILE")
    with pytest.raises(RackctlError, match=r"Cannot decrypt .*vault.yml"):
        site.versions()


def test_the_versions_that_the_roles_ask_for(site):
    site.write("host_vars/a2.yml", 'nvidia_driver_gpus: 0\ndocker_packages: \'{{ lookup("env", "X") }}\'')
    first, second = site.versions()
    assert {name: first[name] for name in ("driver", "Fabric Manager", "DOCA", "DCGM", "docker-ce", "curl")} == {
        **dict.fromkeys(("driver", "Fabric Manager"), "580.126.16"),
        **{"DOCA": "3.2.1", "DCGM": "4.5.2", "docker-ce": "5:28.5.2-*", "curl": "*"},
    }
    assert set(first) - set(second) == {
        *("driver", "Fabric Manager", "DCGM", "container toolkit", "docker-ce", "docker-ce-cli", "containerd.io")
    }
    defaults = {}
    for each in bundled.ROLES.glob("*/defaults/main.yml"):
        defaults |= yaml.safe_load(each.read_text())
    assert {name: defaults[name] for name in ROLE_DEFAULTS} == ROLE_DEFAULTS


@pytest.mark.parametrize(
    ("wanted", "installed", "change"),
    [
        ("580.126.16", {"a": "580.126.16-1ubuntu1", "module a": "580.126.16"}, None),
        ("580.126.16", {"a": "580.126.16-1", "module a": "570.1"}, ("570.1", "580.126.16", False)),
        ("580.126.1", {"a": "580.126.16-1"}, ("580.126.16", "580.126.1", True)),
        ("5:28.5.2-*", {"a": "5:29.2.1-1~jammy"}, ("29.2.1", "28.5.2", True)),
        ("5.15.0-164-generic", {"a": "5.15.0-99-generic"}, ("5.15.0-99-generic", "5.15.0-164-generic", False)),
        ("*", {"a": "1"}, None),
        ("*", {}, ("none", "installed", False)),
    ],
)
def test_a_version_against_the_installed_one(wanted, installed, change):
    package = WantedPackage("r", "a", ("a", "module *"), wanted)
    found = package_change(package, Installed(installed), RoleInputs("r", "r", 0))
    assert (found and (found.was, found.to, found.downgrade)) == change


def test_a_half_installed_package_does_not_count_and_a_failed_command_is_no_empty_list():
    texts = {
        "packages": "a 1 ii \nb 2 hi \nc 3 iF \nd 4 rc ",
        "kernels": "6.8.0-1\n",
        "distribution": "ubuntu 22.04 jammy",
    }
    outputs = {
        name: Output(0, text) for name, text in (texts | {"loaded_modules": "", "system_state": "starting"}).items()
    }
    found = parse_versions(outputs)
    assert (found.versions, found.held, found.is_booting) == ({"a": "1", "b": "2", "kernel": "6.8.0-1"}, {"b"}, True)
    with pytest.raises(ValueError, match="ended with 100: E: Failed to fetch"):
        parse_security_updates({"security_updates": Output(100, "E: Failed to fetch")})


@pytest.mark.parametrize(("now", "causes"), [({"tflops": 580}, 0), ({"tflops": 540}, 1), ({}, 1)])
def test_a_canary_is_compared_with_itself(now, causes):
    assert len(list(judge_speeds({"tflops": 600}, now, 0.05))) == causes


def test_a_required_collection_must_be_there_with_all_that_it_needs(site):
    def install(name, version, **needs):
        about = {"collection_info": {"version": version, "dependencies": {f"our.{of}": at for of, at in needs.items()}}}
        site.write(f"collections/ansible_collections/our/{name}/MANIFEST.json", json.dumps(about))

    def problems():
        return [each.partition(". In the")[0] for each in unmet_requirements(site.folder)]

    site.write(
        "requirements.yml", "collections: [{name: our.tools, version: '>=1.10.0,<2'}, 'git+https://192.0.2.1/x']"
    )
    assert problems() == ["requirements.yml asks for our.tools >=1.10.0,<2, which is not installed"]
    install("tools", "1.9.0", base="*")
    assert problems() == [
        "requirements.yml asks for our.tools >=1.10.0,<2, which is 1.9.0",
        "our.tools asks for our.base, which is not installed",
    ]
    install("tools", "1.10.0", base="2.0.0")
    install("base", "2.0.0")
    assert problems() == []
    site.write("requirements.yml", "collection: [our.tools]")
    with pytest.raises(RackctlError, match="must have a list under `collections:`"):
        problems()
