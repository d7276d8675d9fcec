"""An Ethernet between the containers of one lab. Its bridge is in a namespace of its own, so the host is not on it."""

import subprocess
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_interface
from pathlib import Path

from provisioning.lab.errors import LabError

_INSIDE = "/stand-in/switch"
# The lab's addresses are of 127.0.0.0/8, which Linux keeps to the loopback unless a narrower route says otherwise.
_PLUG_IN = """
switch="nsenter --net={switch} ip link"
$switch add br0 up type bridge 2>/dev/null
port=p$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')
ip link add lab0 address {mac} type veth peer name "$port" netns {switch}
$switch set "$port" master br0 up
echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
ip address add {own} dev lab0 scope global
ip link set lab0 up
ip route add {own.network} dev lab0 src {own.ip} table local
"""


@dataclass(frozen=True)
class Network:
    namespace: Path

    def create(self) -> None:
        """Replaces the one that a killed lab left."""
        self.remove()
        self.namespace.touch()
        done = subprocess.run(["unshare", f"--net={self.namespace}", "true"], capture_output=True, check=False)
        if done.returncode:
            raise LabError(f"The containers' network cannot be made: {done.stderr.decode().strip()}")

    def remove(self) -> None:
        subprocess.run(["umount", "--lazy", self.namespace], capture_output=True, check=False)
        self.namespace.unlink(missing_ok=True)

    @property
    def podman_option(self) -> str:
        return f"--volume={self.namespace}:{_INSIDE}"

    def plug_in(self, address: str) -> str:
        """A script for each boot. The MAC stays the same, or the neighbours would go on sending to the old one."""
        mac = f"02:00:{IPv4Address(address).packed.hex(':')}"
        return _PLUG_IN.format(switch=_INSIDE, mac=mac, own=ip_interface(f"{address}/16"))
