"""What the mounts role decides, and the health checks beside a mount that really hangs."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from provisioning.checks import disk_space, mounts, registry, system
from provisioning.checks.base import Inspection
from provisioning.drivers.ssh.script import GRACE_SECONDS, Script
from provisioning.model.host import TIMED_OUT
from provisioning.model.profile import Profile
from roles.mounts.module_utils.mount_plan import Host, Mount, make_plan, mistakes, read_mount
from roles.mounts.module_utils.mount_units import mount_unit, settings_in, unit_name
from tests.harness import CHECKOUT, need

DATA = {"path": "/shared/data", "source": "files.site.example:/data"}
MOUNTED = Host({"/shared/data": read_mount(DATA)}, {"/", "/shared/data"})


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"path": "/"}, "'/' must begin with /"),
        ({"path": "shared"}, "must begin with /"),
        ({"path": "/shared/../etc"}, "must begin with /"),
        ({"path": "/shared/é"}, "must begin with /"),
        ({"path": "/etc/data"}, "is the system's"),
        ({"path": "/scratch/"}, "/scratch and /scratch overlap"),
        ({"path": "/scratch/data"}, "/scratch and /scratch/data overlap"),
        ({"source": "/data"}, "SERVER:/FOLDER"),
        ({"source": "files:/data\nWhere=/etc"}, "one line"),
        ({"source": "files:/data\\"}, "no backslash"),
        ({"type": "nfs 4"}, "one word"),
        ({"options": ["ro, hard"]}, "one word"),
        ({"options": [""]}, "one word"),
        ({"options": ["ro,password=hunter2"]}, "every user could read"),
    ],
)
def test_a_mistake_in_the_list_is_named(change, saying):
    [found] = mistakes([read_mount(DATA | {"path": "/scratch"}), read_mount(DATA | change)])
    assert (saying in found, "hunter2" in found) == (True, False)


@pytest.mark.parametrize(
    "change",
    [
        {"source": "[2001:db8::1]:/data", "options": ["vers=4.1", "nconnect=8"]},
        {"source": "198.51.100.1@o2ib:198.51.100.2@o2ib:/fs", "type": "lustre", "path": "/shared/data-2"},
        {"source": "//files/100% of it", "type": "cifs", "options": ["credentials=/etc/share"]},
    ],
)
def test_a_unit_gives_back_what_was_listed_under_the_name_that_systemd_expects(change):
    mount = read_mount(DATA | change)
    assert (mistakes([mount]), Mount(*settings_in(mount_unit(mount, 60)))) == ([], mount)
    assert unit_name(mount.path) in ("shared-data.mount", r"shared-data\x2d2.mount")


@pytest.mark.parametrize(
    ("listed", "left"),
    [
        ([], "unmount /shared/data"),
        ([DATA | {"options": ["ro"]}], "mount /shared/data again with its new settings"),
        ([DATA | {"path": "/shared/data/sets"}], "unmount /shared/data"),
    ],
)
def test_nothing_is_unmounted_until_the_node_is_drained(listed, left):
    wanted = [*map(read_mount, listed)]
    in_service, drained = (make_plan(wanted, MOUNTED, each) for each in (False, True))
    assert (in_service.remove, in_service.set_up, in_service.left) == ([], [], [left])
    assert (drained.remove, drained.set_up, drained.left) == (["/shared/data"], wanted, [])


def test_one_that_is_not_mounted_is_corrected_in_service():
    corrected = [read_mount(DATA | {"source": "other.site.example:/data"})]
    plan = make_plan(corrected, Host(MOUNTED.ours, {"/"}), False)
    assert (plan.remove, plan.set_up, plan.left) == (["/shared/data"], corrected, [])


@pytest.mark.parametrize("host", [Host({}, {"/shared/data"}), Host({}, (), {"/shared/data"})])
def test_a_mount_of_somebody_else_is_left_alone(host):
    plan = make_plan([read_mount(DATA)], host, True)
    assert (plan.remove, plan.set_up, len(plan.troubles)) == ([], [], 1)


@pytest.fixture
def namespace():
    """The command that enters a mount namespace. Its file servers end with it, which frees whatever waits for them."""
    need("unshare" if os.geteuid() == 0 and Path("/dev/fuse").exists() else None, "root, unshare and FUSE")
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as holder:
        holder.stdout.readline()
        try:
            yield ["nsenter", "--mount", f"--target={holder.pid}"], holder.pid
        finally:
            os.killpg(holder.pid, signal.SIGKILL)


def test_a_hung_mount_is_named_and_holds_up_no_other_check(namespace, tmp_path):
    (enter, group), seconds = namespace, 6
    server = CHECKOUT / "tests/containers/file_server.py"
    for name in ("up", "hung", "stale"):
        (tmp_path / name).mkdir()
        (state := tmp_path / f"{name}.state").write_text("up")
        subprocess.run([*enter, server, state, tmp_path / name], process_group=group, check=True)
        state.write_text(name)
    (tmp_path / "list").write_text("".join(f"{tmp_path / name}\n" for name in ("hung", "missing", "stale", "up")))
    probes = [mounts.MOUNTS, disk_space.FILE_SYSTEMS]
    commands = registry.commands(probes, Profile()) | {"disks": system.COMMANDS["disks"], "plain": "df -l"}
    commands["mounts"] = commands["mounts"].replace("/etc/rackctl/mounts", str(tmp_path / "list"))
    script = Script(commands, seconds)

    done = subprocess.run(
        [*enter, "sh", "-s"], input=script.text, capture_output=True, text=True, timeout=seconds + GRACE_SECONDS
    )

    outputs = script.outputs(done.stdout)
    assert [name for name in commands if outputs[name].status == TIMED_OUT] == ["plain"]
    readings = registry.read(probes, outputs)
    found = [(each.cause, Path(each.part).name) for each in mounts.CHECK.rule(Inspection(readings, Profile()))]
    assert found == [("mount.hung", "hung"), ("mount.missing", "missing"), ("mount.broken", "stale")]
    assert readings[disk_space.FILE_SYSTEMS]
