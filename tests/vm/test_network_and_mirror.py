"""The checks of bonds, gateways and the software mirror, on a real kernel. A namespace stands in for the switch."""

import re
import shlex
import subprocess

import pytest

from provisioning.checks import gateways, network, os_mirror, registry
from provisioning.checks.base import Inspection
from provisioning.model.host import Output
from provisioning.model.profile import Profile
from tests.harness import need
from tests.vm.machine import CACHE, HERE

pytestmark = pytest.mark.vm
CHECKS = (network.CHECK, gateways.CHECK, os_mirror.CHECK)
PROBES = [probe for check in CHECKS for probe in check.probes]
PROFILE = Profile(
    network={"bond": {"ports": "*"}, "mtu": 9000, "vlans": [{"id": 100, "column": "a", "default_route": True}]},
    os_disk={"max_gb": 1, "software_mirror": True},
    health={"skip": [each.name for each in registry.CHECKS if each not in CHECKS]},
)
SET_UP = """
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mkdir -p /proc /sys /dev /run /var/run /tmp
busybox mount -t proc proc /proc; busybox mount -t sysfs sys /sys; busybox mount -t devtmpfs dev /dev
depmod; modprobe bonding max_bonds=0; modprobe -a 8021q veth raid1 brd
ip netns add switch
ours() { ip "$@"; }
theirs() { ip -n switch "$@"; }
await() { until [ "$(ours -d link show | busybox grep -c "$1")" = "$2" ]; do sleep 0.2; done; }
joined='state ACTIVE mii_status UP.*partner_oper_port_state_str <[^>]*distributing'
for n in 1 2; do ours link add eno$n mtu 9000 type veth peer swp$n mtu 9000 netns switch; done
for side in ours theirs; do
    $side link add bond0 mtu 9000 type bond mode 802.3ad lacp_rate fast miimon 100
    $side link add bond0.100 link bond0 type vlan id 100
done
for n in 1 2; do ours link set eno$n master bond0; theirs link set swp$n master bond0; done
for side in ours theirs; do $side link set bond0 up; $side link set bond0.100 up; done
ours address add 192.0.2.11/24 dev bond0; ours address add 198.51.100.11/24 dev bond0.100
theirs address add 192.0.2.1/24 dev bond0; theirs address add 198.51.100.1/24 dev bond0.100
ours route add default via 198.51.100.1; ours route add default via 192.0.2.1 table 1
mdadm --create /dev/md0 --run --level=1 --raid-devices=2 --metadata=1.2 --assume-clean /dev/ram0 /dev/ram1
"""
# Each goes on from the one before.
STATES = {
    'await "$joined" 2': [],
    "theirs link set swp2 down; await 'mii_status DOWN' 1; mdadm /dev/md0 --fail /dev/ram1": [
        "bond.member_down eno2",
        "raid.degraded ram",
    ],
    "theirs link set swp2 nomaster; theirs link set swp2 up; await 'mii_status UP' 2; await \"$joined\" 1; "
    "echo 1 >/sys/block/md0/md/sync_speed_max; mdadm /dev/md0 --remove /dev/ram1 --add /dev/ram2": [
        "bond.not_aggregated eno2",
        "raid.rebuilding md0",
    ],
    'theirs link set swp2 down; theirs link set swp2 master bond0; await "$joined" 2; theirs link set bond0 mtu 1500; '
    "echo 999999 >/sys/block/md0/md/sync_speed_max; mdadm --wait /dev/md0": [
        "network.mtu_too_small bond0",
        "network.mtu_too_small bond0.100",
    ],
    "theirs link set bond0 mtu 9000; theirs link delete bond0.100; ours neighbour flush all; "
    "ip netns exec switch sh -c 'echo 1 >/proc/sys/net/ipv4/icmp_echo_ignore_all'": [
        "network.gateway_unreachable bond0.100",
        "network.mtu_untested bond0",
    ],
    'theirs link delete bond0; for n in 1 2; do theirs link set swp$n up; done; await "$joined" 0; '
    "await 'mii_status UP' 2; ours link delete bond0.100; ours route flush table 1": [
        "bond.not_aggregated eno1",
        "bond.not_aggregated eno2",
        "network.differs VLAN 100",
        "network.differs default route",
        "network.mtu_untested None",
    ],
}


def boot(folder, script):
    subprocess.run([HERE / "build-initramfs", CACHE / "small"], check=True)
    (folder / "init").write_text(f"#!/bin/sh\n{script}\nbusybox poweroff -f\n")
    (folder / "init").chmod(0o755)
    own = subprocess.run(["cpio", "-o", "-H", "newc"], input=b"init", cwd=folder, capture_output=True, check=True)
    (folder / "initrd").write_bytes((CACHE / "small/tools.cpio").read_bytes() + own.stdout)
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "1536", "-display", "none", "-nic", "none", "-no-reboot"),
        *("-kernel", CACHE / "small/vmlinuz", "-initrd", folder / "initrd", "-serial", f"file:{folder}/console"),
        *("-append", "console=ttyS0 loglevel=0 panic=-1 mitigations=off"),
    ]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=900)
    return (folder / "console").read_text()


def test_each_state_gets_its_findings(tmp_path):
    need("qemu-system-x86_64"), need("mmdebstrap"), need("cpio")
    probing = "".join(
        f"echo begin {name}; sh -c {shlex.quote(command)}; echo finish $?\n"
        for name, command in registry.commands(PROBES, PROFILE).items()
    )
    console = boot(tmp_path, SET_UP + "".join(f"{change}\necho next state\n{probing}" for change in STATES))
    found = []
    for text in console.split("next state\n")[1:]:
        frames = re.findall(r"(?ms)^begin (\w+)\n(.*?)^finish (\d+)$", text)
        readings = registry.read(PROBES, {name: Output(int(status), said) for name, said, status in frames})
        found.append(sorted(f"{each.cause} {each.part}" for each in registry.judge(Inspection(readings, PROFILE))))
    assert found == list(STATES.values()), console
