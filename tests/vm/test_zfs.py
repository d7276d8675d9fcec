"""The zfs role, and Docker on its pool, on real OpenZFS. One story, since each boot is emulated."""

import threading

import pytest

from provisioning.drivers.ansible.inventory import Host, Inventory
from provisioning.drivers.ansible.local import run_playbook
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.site import bundled
from tests.harness import need
from tests.vm.machine import Machine

pytestmark = [pytest.mark.vm, pytest.mark.timeout(7200)]
BY_ID = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_"
# The OS disk is as large as a data drive, so only what it holds tells it apart.
NODE = {
    "rackctl_may_disrupt": True,
    "rackctl_profile": {"data_drives": {"count": 4, "min_gb": 2}, "gpus": {"count": 0}},
    "zfs_arc_max_mib": 512,
    "docker_repository": "",
    "docker_packages": {"docker.io": "*"},
}


@pytest.fixture
def machine(tmp_path):
    for program in ("qemu-system-x86_64", "mmdebstrap", "mke2fs"):
        need(program)
    made = Machine(tmp_path)
    yield made
    made.cut_power()


def configure(machine, *tags, check=False, **variables):
    folder, program = machine.folder, bundled.program("ansible-playbook")
    playbook = Playbook(
        bundled.SITE_PLAYBOOK, program, bundled.ROLES, folder, folder, 1, 3600, tags=("zfs", *tags), check=check
    )
    host = Host("127.0.0.1", machine.port, "root", machine.key, folder / "pin", NODE | variables)
    inventory = Inventory({"nodes": ["vm"], "state_held": []}, {"vm": host})
    return run_playbook(playbook, inventory, lambda *_: None, threading.Event())["vm"]


def passes(*arguments, **variables):
    result = configure(*arguments, **variables)
    assert result.succeeded, result
    return result


def refusal(machine, **variables):
    result = configure(machine, **variables)
    assert result.task == "Find, import or create the pool", result
    return result.message


def kernel_names(machine):
    return machine.run(f"realpath {BY_ID}OS {BY_ID}D1 {BY_ID}D3 {BY_ID}D4")


def data(machine):
    return machine.run(
        "zpool get -H -o value guid tank; cd /data/scratch; sha256sum *; docker run --rm kept /busybox id -u"
    )


def refuse_and_then_create(machine):
    assert "Find, import or create the pool" in passes(machine, check=True).changed
    assert "holds the OS (/)" in refusal(machine, zfs_serials=["D1", "D2", "D3", "OS"])
    assert "needs 5 data drives" in refusal(machine, zfs_drives=5)
    machine.run(f"mkswap {BY_ID}D3")
    assert "(serial D3) holds swap" in refusal(machine)
    machine.run(f"wipefs --all {BY_ID}D3; for d in D1 D2 D4; do cmp --bytes=1M {BY_ID}$d /dev/zero; done")
    [waiting] = passes(machine, rackctl_may_disrupt=False).reports
    assert (waiting.is_deferred, machine.run("zpool list -H")) == (True, "")

    passes(machine, "docker")

    assert passes(machine, "docker").changed == ()
    assert machine.run("zpool status tank | grep -oE 'raidz1|nvme\\S+'").split() == [
        "raidz1",
        *(f"nvme-QEMU_NVMe_Ctrl_D{number}" for number in "1234"),
    ]
    shown = machine.run(
        "zfs get -Hp -o value compression,recordsize,acltype tank/scratch; zpool get -H -o value ashift tank;"
        "awk '/^c_max/ {print $3}' /proc/spl/kstat/zfs/arcstats; docker info --format '{{.Driver}} {{.DockerRootDir}}'"
    )
    assert shown.split() == ["lz4", "1048576", "posix", "12", str(512 * 2**20), "zfs", "/data/docker"]
    assert machine.run("zpool get -H -o value compatibility tank") == "openzfs-2.1-linux"
    machine.run(
        "cd /data/scratch; head -c 40M /dev/urandom >random; seq 3000000 >text;"
        "tar -C /bin -c busybox | docker import - kept; systemctl start rackctl-scrub; zpool wait -t scrub tank; sync"
    )
    assert "scrub repaired 0B" in machine.run("zpool status tank")
    assert float(machine.run("zfs get -Hp -o value compressratio tank/scratch").rstrip("x")) > 1.05


def replace_the_lost_drive(machine):
    [degraded] = passes(machine).reports
    assert "Ctrl_D2" in degraded.text
    assert "holds the OS" in refusal(machine, zfs_replace_with="OS")
    published = machine.run("systemctl start rackctl-pool-state; cat /var/lib/prometheus/node-exporter/*.prom")
    assert published == 'rackctl_zpool_state{zpool="tank",state="degraded"} 1'
    machine.run("mkdir -p /data/sets/old; echo kept >/data/sets/old/file")
    assert "/data/sets is in use, and tank/sets/new would hide it" in refusal(machine, zfs_datasets={"sets/new": {}})

    passes(machine, zfs_replace_with="NEW")

    again = passes(machine, zfs_replace_with="NEW")
    assert (again.changed, again.reports) == ((), ())
    assert machine.run("zpool wait tank; sync; zpool list -H -o health tank") == "ONLINE"


def import_beside_a_namesake(machine, guid):
    machine.run(
        f"zpool create -t other -m none tank {BY_ID}SPARE; zpool export other;"
        "systemctl stop docker docker.socket; zpool export tank"
    )
    assert "Several pools are called tank" in refusal(machine)
    passes(machine, "docker", zfs_pool_guid=guid)


def test_the_data_outlives_a_lost_drive_and_a_reinstall(machine):
    machine.install_os()
    for serial in ("D1", "D2", "D3", "D4"):
        machine.fit(serial)
    machine.power_on()
    refuse_and_then_create(machine)
    before, orders, host_id = data(machine), [kernel_names(machine)], machine.run("hostid")

    machine.cut_power()
    machine.pull("D2")
    machine.fit("NEW")
    machine.power_on()
    assert (machine.run("zpool list -H -o health tank"), data(machine)) == ("DEGRADED", before)
    replace_the_lost_drive(machine)
    orders.append(kernel_names(machine))

    # The pool is not exported, and the new system finds one drive more than the profile has.
    machine.cut_power()
    machine.install_os()
    machine.fit("SPARE")
    machine.power_on()
    passes(machine, "docker")
    assert machine.run("hostid") != host_id
    assert data(machine) == before
    orders.append(kernel_names(machine))

    import_beside_a_namesake(machine, before.split()[0])
    assert data(machine) == before
    assert "0B in" in machine.run("zpool scrub -w tank; zpool status tank | grep 'scrub repaired.*with 0 errors'")
    assert len(set(orders)) == 3
