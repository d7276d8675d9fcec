"""The software on a simulated node. The lab's playbook applies no role, and leaves the roles' variables in a file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioning.lab import xe9680

if TYPE_CHECKING:
    from provisioning.lab.server import Server

ROLE_DEFAULTS: Mapping[str, Any] = {
    "nvidia_driver_version": "580.126.16",
    "infiniband_doca_version": "3.2.1",
    "dcgm_exporter_dcgm_version": "4.5.2",
    "docker_toolkit_version": "1.18.2",
    "docker_packages": {"docker-ce": "5:28.5.2-*", "docker-ce-cli": "5:28.5.2-*", "containerd.io": "1.7.29-*"},
    "base_packages": ["curl", "ca-certificates", "pciutils", "smartmontools"],
    "boot_kernel_version": "",
}
VARIABLES = [*ROLE_DEFAULTS, "base_updates", "rackctl_may_disrupt", "rackctl_may_reboot"]
# No real driver has these versions.
FLAWED_DRIVERS = {"580.999.01": "nvlink.down", "580.999.02": "driver.slow", "580.999.03": "gpu.xid"}


@dataclass(frozen=True)
class Stock:
    """What a release of Ubuntu brings."""

    kernel: str
    packages: Mapping[str, str]
    security_updates: Mapping[str, str]


_JAMMY = Stock(
    "5.15.0-160-generic",
    {
        **dict.fromkeys(("openssl", "libssl3"), "3.0.2-0ubuntu1.19"),
        "zfsutils-linux": "2.1.5-1ubuntu6",
        "prometheus-node-exporter": "1.3.1-1ubuntu0",
        "linux-generic": "5.15.0.160.1",
    },
    {**dict.fromkeys(("openssl", "libssl3"), "3.0.2-0ubuntu1.20"), "linux-generic": "5.15.0.164.1"},
)
_NOBLE = Stock(
    "6.8.0-87-generic",
    {
        **dict.fromkeys(("openssl", "libssl3t64"), "3.0.13-0ubuntu3.5"),
        "zfsutils-linux": "2.2.2-0ubuntu9.4",
        "prometheus-node-exporter": "1.7.0-1ubuntu0.3",
        "linux-generic": "6.8.0-87.88",
    },
    {**dict.fromkeys(("openssl", "libssl3t64"), "3.0.13-0ubuntu3.6"), "linux-generic": "6.8.0-90.91"},
)


class Software:
    def __init__(self, series: str = "jammy") -> None:
        self.series, self.stock = series, _NOBLE if series == "noble" else _JAMMY
        self.variables: dict[str, Any] = dict(ROLE_DEFAULTS)
        self.others = dict(self.stock.packages)
        self.driver: str = ROLE_DEFAULTS["nvidia_driver_version"]
        """The one that is loaded."""
        self.kernel, self.has_chosen_a_kernel = self.stock.kernel, False

    def packages(self) -> dict[str, str]:
        given = self.variables
        driver, toolkit = f"{given['nvidia_driver_version']}-1ubuntu1", f"{given['docker_toolkit_version']}-1"
        return {
            **dict.fromkeys(given["base_packages"], "1.0-1"),
            **self.others,
            **dict.fromkeys(("nvidia-open", "nvidia-fabricmanager"), driver),
            **dict.fromkeys(("nvidia-container-toolkit", "libnvidia-container1"), toolkit),
            **{name: str(version).replace("*", "1") for name, version in given["docker_packages"].items()},
            "doca-ofed": f"{given['infiniband_doca_version']}-044000",
            "datacenter-gpu-manager-4-core": f"1:{given['dcgm_exporter_dcgm_version']}-1",
        }

    def listing(self) -> str:
        held = ("nvidia", "libnvidia", "doca", "docker", "containerd", "datacenter", "linux")
        rows = self.packages().items()
        return "\n".join(f"{name} {version} {'hi' if name.startswith(held) else 'ii'} " for name, version in rows)

    def security_updates(self) -> str:
        lines = (
            f"{name}/{self.series}-security {version} amd64 [upgradable from: {self.others[name]}]"
            for name, version in self.stock.security_updates.items()
            if self.others[name] != version
        )
        return "\n".join(["", "WARNING: apt does not have a stable CLI interface.", "", "Listing...", *lines])


def boot(server: Server) -> None:
    """Into the installed kernel and driver. A flaw comes and goes with its driver."""
    assert server.system
    software = server.system.software
    server.faults.pop(FLAWED_DRIVERS.get(software.driver, ""), None)
    software.driver = str(software.variables["nvidia_driver_version"])
    software.kernel = software.variables["boot_kernel_version"] or software.stock.kernel
    software.has_chosen_a_kernel |= software.kernel != software.stock.kernel
    if flaw := FLAWED_DRIVERS.get(software.driver):
        server.faults[flaw] = xe9680.GPUS[3]


def take_what_the_playbook_left(folder: Path, servers: Mapping[str, Server]) -> None:
    for file in sorted(folder.glob("played-*.json")):
        for name, given in json.loads(file.read_text()).items():
            if name in servers and servers[name].system:
                _install(servers[name], given)
        file.unlink()


def _install(server: Server, given: Mapping[str, Any]) -> None:
    """As the roles do, it replaces nothing on a node that may be running jobs."""
    assert server.system
    software, wanted = server.system.software, {name: given.get(name, each) for name, each in ROLE_DEFAULTS.items()}
    software.variables["base_packages"] = [*software.variables["base_packages"], *wanted.pop("base_packages")]
    is_new = any(software.variables[name] != each for name, each in wanted.items()) or given.get("base_updates")
    if not (given.get("rackctl_may_disrupt") and is_new):
        return
    if "node.runs_job" in server.faults:
        server.referee.record("jobs", server.name, "its packages were replaced while it ran a job")
    software.variables |= wanted
    software.others |= given.get("base_updates", {})
    server.history.software_changes += 1
    if given.get("rackctl_may_reboot", True):
        boot(server)
