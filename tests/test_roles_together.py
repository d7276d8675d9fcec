"""The whole playbook on one container: for a node without GPUs, adapters or data drives, and under Ubuntu's Pythons."""

import threading
import uuid

import pytest
import yaml

from provisioning.drivers.ansible.inventory import Host, Inventory
from provisioning.drivers.ansible.local import run_playbook
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.lab.containers.node import alone, start_alone
from provisioning.lab.containers.podman import output
from provisioning.site import bundled
from tests.harness import CHECKOUT
from tests.test_user_accounts import KEY
from tests.ubuntu_tools import PYTHONS, movable_python

pytestmark = [pytest.mark.containers, pytest.mark.slow, pytest.mark.timeout(1800)]
STAND_INS = yaml.safe_load((CHECKOUT / "provisioning/lab/containers/group_vars.yml").read_text())
NO_HARDWARE = {each: {"count": 0} for each in ("gpus", "infiniband_ports", "data_drives")}
ALL_HARDWARE = {each: {"count": 8} for each in NO_HARDWARE}
SHARED = {
    "mounts_file_systems": [{"path": "/shared", "source": "/srv/server", "type": "filer"}],
    "users_accounts": [{"name": "trainer", "uid": 2001, "ssh_keys": [KEY]}],
}


class OneNode:
    def __init__(self, folder, name):
        self._folder, self._port, self.container = folder, start_alone(name, folder / "key"), alone(name)
        self.container.write("/sbin/mount.filer", (CHECKOUT / "tests/containers/file_server.py").read_text())
        self.shell("chmod +x /sbin/mount.filer; echo up >/srv/server")

    def shell(self, script):
        status, said = self.container.run(script)
        assert status == 0, said
        return said

    def configure(self, *tags, **variables):
        folder, program = self._folder, bundled.program("ansible-playbook")
        playbook = Playbook(bundled.SITE_PLAYBOOK, program, bundled.ROLES, folder, folder, 1, 1500, tags=tags)
        variables = STAND_INS | {"rackctl_may_disrupt": True} | SHARED | variables
        host = Host("127.0.0.1", self._port, "ubuntu", folder / "key", folder / "pin", variables)
        inventory = Inventory({"nodes": ["node"], "state_held": []}, {"node": host})
        result = run_playbook(playbook, inventory, lambda *_: None, threading.Event())["node"]
        assert result.succeeded, result
        return result


@pytest.fixture
def node(tmp_path):
    name = f"together-{uuid.uuid4().hex[:8]}"
    try:
        yield OneNode(tmp_path, name)
    finally:
        alone(name).remove()


def test_a_head_node_gets_no_driver_pool_or_reboot(node):
    node.shell(
        "rm -r /run/stand-in/sys/bus/pci/devices/* /run/stand-in/sys/class/infiniband /var/lib/stand-in/drives/*"
    )
    # As on Ubuntu 24.04.
    node.shell("systemctl disable --now ssh.service && systemctl enable --now ssh.socket")
    head = {"rackctl_profile": NO_HARDWARE, "docker_data_root": "/var/lib/docker"}
    # Docker cannot run on the container's own file system.
    node.shell("mkdir -p /var/lib/docker && mount --bind /srv/docker /var/lib/docker")

    assert node.configure(**head).reports == ()

    assert node.shell("wc -l </var/lib/stand-in/boots; systemctl is-active docker ssh /shared").split() == [
        *("1", "active", "active", "active")
    ]
    assert node.shell("dpkg-query --show | grep -E 'nvidia|doca|rdma|zfsutils|datacenter|dkms' || true") == ""
    assert "nvidia" not in node.shell("cat /etc/docker/daemon.json")

    node.shell("echo hung >/srv/server")
    again = node.configure(**head, rackctl_may_disrupt=False)
    assert (again.changed, again.reports) == ((), ())


def test_no_home_folder_is_made_below_a_mount_that_is_missing(node):
    node.shell("rm /srv/server")

    reports = node.configure("mounts", "users", users_home_folder="/shared/home").reports

    assert [(each.role, each.text.partition(" is not mounted")[0]) for each in reports] == [
        ("mounts", "/shared"),
        ("users", "/shared"),
    ]
    assert node.shell("ls -A /shared; id -u trainer") == "2001"


@pytest.mark.parametrize("version", PYTHONS.values())
def test_every_role_works_under_ubuntus_python(node, version):
    if not movable_python(version).exists():
        pytest.skip(f"needs Python {version} from micromamba, with which `make ubuntu-tools` fetches it")
    output("cp", movable_python(version), f"{node.container.name}:/opt/python")
    assert node.shell("/opt/python/bin/python3 --version").startswith(f"Python {version}.")
    variables = {"rackctl_profile": ALL_HARDWARE, "ansible_python_interpreter": "/opt/python/bin/python3"}

    result = node.configure(**variables, boot_kernel_version="6.8.0-90-generic")

    assert result.reports == ()
    assert node.shell("uname -r; zpool list -H -o health; id -u trainer").split() == [
        "6.8.0-90-generic",
        "ONLINE",
        "2001",
    ]
