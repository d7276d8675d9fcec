"""Answers a framed list of commands with what each tool would print on a lab server.

Nothing is executed, except that a server's container answers for what the roles installed.
"""

import json
import re
import shlex
import time
from collections.abc import Callable
from pathlib import Path

from provisioning.lab import xe9680
from provisioning.lab.containers.node import NodeContainer
from provisioning.lab.server import Server, System

Output = tuple[int, str]
_ABOUT_SOFTWARE = ("systemctl ", "curl ")


class Shell:
    def __init__(self, server: Server, system: System, rehearsed: Path | None, container: NodeContainer | None) -> None:
        """`rehearsed` is where the rehearsal of the roles leaves each node's files. None if there is no rehearsal."""
        self._server, self._system, self._rehearsed, self._container = server, system, rehearsed, container

    def run(self, script: str) -> str:
        marker = next(iter(re.findall(r"^marker=(\S+)$", script, re.MULTILINE)), "")
        frames = []
        for line in script.splitlines():
            if line.startswith("probe "):
                _, name, command = shlex.split(line)
                status, text = self._answer(command)
                frames.append(f"{marker} begin {name}\n{text}\n\n{marker} end {name} {status}\n")
        return "".join(frames)

    def _answer(self, command: str) -> Output:
        server, system = self._server, self._system
        if self._container and command.startswith(_ABOUT_SOFTWARE) and "exporter.down" not in server.faults:
            return self._container.run(command)
        tools: dict[str, Callable[[], Output]] = {
            r"date \+%s": lambda: (0, str(int(time.time()) - 3600 * ("clock.skewed" in server.faults))),
            r"uname -n": lambda: (0, system.hostname),
            r"sudo -n cat /sys/class/dmi/id/product_serial": lambda: (0, server.service_tag),
            r"cat /etc/os-release": lambda: (
                0,
                f'NAME="Ubuntu"\nVERSION_ID="{system.release}"\nID=ubuntu\nID_LIKE=debian',
            ),
            r"cloud-init status.*": self._cloud_init,
            r"lsblk --json --bytes .*": self._lsblk,
            r"cd /sys/bus/pci/devices && grep .*": self._pci,
            r"systemctl list-units --state=failed .*": lambda: (0, ""),
            r"curl .*/metrics": self._metrics,
        }
        tool = next((tool for pattern, tool in tools.items() if re.fullmatch(pattern, command)), None)
        return tool() if tool else (127, f"sh: 1: {command.split()[0]}: not found")

    def _cloud_init(self) -> Output:
        state = self._system.cloud_init
        detail = "('scripts_user', RuntimeError('Runparts: 1 failures'))" if state == "error" else "DataSourceMAAS"
        return int(state == "error"), f"status: {state}\ndetail:\n{detail}"

    def _lsblk(self) -> Output:
        disks, root = self._server.disks, self._system.root
        if "drive.os_misplaced" in self._server.faults:
            root = next(disk for disk in disks if disk != root)
        blank = {"model": None, "serial": None, "mountpoint": None}
        devices = [blank | {"name": "loop0", "type": "loop", "size": 66547712, "mountpoint": "/snap/core20/2318"}]
        for index, disk in enumerate(disks):
            name = f"nvme{index}n1"
            parts = [
                blank | {"name": f"{name}p1", "type": "part", "size": 2**29, "mountpoint": "/boot/efi"},
                blank | {"name": f"{name}p2", "type": "part", "size": disk.size - 2**29, "mountpoint": "/"},
            ]
            own = {"name": name, "type": "disk", "size": disk.size, "model": f"{disk.model:<40}", "serial": disk.serial}
            devices.append(blank | own | ({"children": parts} if disk == root else {}))
        return 0, json.dumps({"blockdevices": devices}, indent=3)

    def _pci(self) -> Output:
        gpus = len(xe9680.GPUS) - ("gpu.missing" in self._server.faults)
        # The iDRAC's display adapter and the four NVSwitches are there to be miscounted.
        kinds = [("0x102b", "0x030000"), *[("0x10de", "0x068000")] * 4, *[("0x10de", "0x030200")] * gpus]
        files = ("vendor", "class")
        return 0, "\n".join(
            f"0000:{bus + 3:02x}:00.0/{files[at]}:{kind[at]}" for at in (0, 1) for bus, kind in enumerate(kinds)
        )

    def _metrics(self) -> Output:
        configured = self._rehearsed is None or (self._rehearsed / f"{self._system.hostname}.json").exists()
        if configured and "exporter.down" not in self._server.faults:
            return 0, '# TYPE node_exporter_build_info gauge\nnode_exporter_build_info{version="1.3.1"} 1'
        return 7, "curl: (7) Failed to connect to 0.0.0.0 port 9100 after 0 ms: Connection refused"
