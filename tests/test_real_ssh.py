"""The probe and playbooks/site.yml against OpenSSH and systemd in a container."""

import re
import shlex
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from provisioning.checks import node_exporter, registry, system
from provisioning.drivers.ansible.local import run_playbook
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.drivers.ssh import client as ssh
from provisioning.drivers.ssh import errors
from provisioning.journal.journal import Journal
from provisioning.lab.containers.node import NodeContainer
from provisioning.model.errors import Cancelled
from provisioning.model.host import Output
from provisioning.model.profile import Profile
from provisioning.site import bundled
from provisioning.site.folder import load_site
from provisioning.site.scaffold import add_ansible_files
from provisioning.workflows.context import Context
from provisioning.workflows.playbooks.inventory import read_inventory
from tests.harness import rackctl, wait_until

pytestmark = pytest.mark.containers
XID = "NVRM: Xid (PCI:0000:19:00)"


@pytest.fixture
def site(tmp_path):
    folder, name = tmp_path / "a site", f"rackctl-test-{uuid.uuid4().hex[:8]}"
    (folder / "group_vars").mkdir(parents=True)
    try:
        make_key = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"]
        subprocess.run(make_key, check=True)
        port = NodeContainer(name).create("gpu001", (folder / "key.pub").read_text())
        (folder / "site.yml").write_text(f"ssh: {{port: {port}, private_key: key}}\n")
        (folder / "nodes.csv").write_text("name,bmc,ip\ngpu001,127.0.0.1:9,127.0.0.1\n")
        (folder / "group_vars/all.yml").write_text("node_exporter_port: 9300\nbase_open_files: 4096\n")
        add_ansible_files(folder)
        yield load_site(folder)
    finally:
        NodeContainer(name).remove()


def configure(site):
    program = bundled.program("ansible-playbook")
    playbook = Playbook(
        bundled.SITE_PLAYBOOK,
        program,
        bundled.ROLES,
        site.folder,
        site.state_folder,
        1,
        600,
        tags=("base", "node_exporter"),
    )
    inventory = read_inventory(Context(site), site.nodes)
    batch = run_playbook(playbook, inventory, lambda *_: None, threading.Event())
    return batch["gpu001"]


def probe(site):
    answers = Context(site).ssh.run("127.0.0.1", None, system.COMMANDS)
    return system.parse(answers, system.COMMANDS), answers.host_key


def test_a_node_is_configured_and_probed(site):
    _, host_key = probe(site)
    with Journal(site.state_folder) as journal:
        journal.host_keys.pin("gpu001", host_key)

    result = configure(site)

    assert result.succeeded, result
    facts, _ = probe(site)
    assert (facts.hostname, facts.failed_units) == ("gpu001", ())
    asked = registry.commands([node_exporter.ANSWERS], Profile())
    outputs = Context(site).ssh.run("127.0.0.1", None, asked).outputs
    assert registry.read([node_exporter.ANSWERS], outputs)[node_exporter.ANSWERS] is True
    assert facts.os_release in ("debian 12", "ubuntu 22.04", "ubuntu 24.04")
    assert abs(facts.clock_ahead_seconds) < 2
    assert facts.disks is not None
    assert "not found" in facts.unreadable["cloud_init"]


def test_another_host_key_stops_both_the_probe_and_ansible(site):
    stranger = " ".join((site.folder / "key.pub").read_text().split()[:2])
    with Journal(site.state_folder) as journal:
        journal.host_keys.pin("gpu001", stranger)
    with pytest.raises(errors.HostKeyChanged):
        Context(site).ssh.run("127.0.0.1", stranger, {"a": "true"})
    result = configure(site)
    assert (result.unreachable, "Host key verification failed" in result.message) == (True, True), result


def test_each_command_has_its_own_deadline_and_frame(site):
    client = ssh.SshClient("ubuntu", site.settings.ssh.port, site.folder / "key", 5)
    commands = {
        "hangs": "sleep 3000",
        "escapes": "echo begun; setsid sleep 300",
        "reads": "cat; printf 'no newline'",
        "quoted": 'echo "it\'s" >&2; exit 3',
    }
    assert client.run("127.0.0.1", None, commands).outputs == {
        "hangs": Output(124, ""),
        # Like a process that is stuck in the kernel, it survives the deadline and keeps its output open.
        "escapes": Output(124, "begun"),
        "reads": Output(0, "no newline"),
        "quoted": Output(3, "it's\n"),
    }
    with pytest.raises(errors.KeyRefused):
        ssh.SshClient("root", site.settings.ssh.port, site.folder / "key", 5).run("127.0.0.1", None, {})


def test_health_with_missing_tools_and_one_that_hangs(site):
    Context(site).ssh.run(
        "127.0.0.1",
        None,
        {"hang": "printf '#!/bin/sh\\nsleep 3000' | $ROOT install /dev/stdin /usr/local/bin/nvidia-smi"},
    )
    flood = f'for n in $(seq 9000); do echo "<4>[ $n.000000] {XID}: $((n == 4000 ? 79 : 13)), pid=$n"; done'
    Context(site).ssh.run(
        "127.0.0.1", None, {"log": f"echo {shlex.quote(flood)} | $ROOT install /dev/stdin /usr/local/bin/dmesg"}
    )

    result = rackctl("health", "--no-bmc", "--timeout", 10, "--json", "--site", site.folder)

    found = {(each["cause"], each["part"]): each for each in result.nodes["gpu001"]["findings"]}
    assert (result.status, result.nodes["gpu001"]["fit"]) == (1, "no")
    assert (found["gpu.hung", None]["severity"], found["gpu.xid", "0000:19:00.0"]["severity"]) == ("fault", "fault")
    for missing in ("pci", "smart", "gpu_exporter"):
        assert found["check.unreadable", missing]["severity"] == "unknown"
        assert re.search("not found|No such file", found["check.unreadable", missing]["evidence"][0])
    assert not {"boot", "units", "file_systems", "cpu", "modules", "kernel"} & {part for _, part in found}
    wait_until(lambda: not is_sleeping(site))


def is_sleeping(site):
    return Context(site).ssh.run("127.0.0.1", None, {"it": "pgrep -fx 'sleep 3000'"}).outputs["it"].status == 0


def test_a_long_command_ends_when_the_controller_goes(site):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Context(site).ssh.run, "127.0.0.1", None, {"load": "$ROOT sleep 3000"}, 3000, cancel)
        try:
            wait_until(lambda: is_sleeping(site))
        finally:
            cancel.set()
    assert isinstance(running.exception(), Cancelled)
    wait_until(lambda: not is_sleeping(site), 30)
