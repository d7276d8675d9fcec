"""A server's BIOS values, the staged ones, and the jobs that apply them."""

from dataclasses import dataclass

from provisioning.lab import xe9680

_SWITCH = ("Enabled", "Disabled")
CHOICES: dict[str, tuple[str, ...]] = {
    "BootMode": ("Uefi", "Bios"),
    "PxeDev1EnDis": _SWITCH,
    "PxeDev1Interface": tuple(xe9680.ETHERNET_PORTS),
    "PxeDev1Protocol": ("IPv4", "IPv6"),
    "HttpDev1EnDis": _SWITCH[::-1],
    "HttpDev1Interface": tuple(xe9680.ETHERNET_PORTS),
    "HttpDev1Protocol": ("IPv4", "IPv6"),
    "SysProfile": ("PerfOptimized", "PerfPerWattOptimizedDapc"),
    "LogicalProc": _SWITCH,
    "ErrPrompt": _SWITCH,
}
"""The factory value is the first, so PXE starts out on an embedded port that has no cable."""


@dataclass
class Job:
    id: str
    state: str = "Scheduling"


class Bios:
    def __init__(self) -> None:
        self.values = {name: choices[0] for name, choices in CHOICES.items()}
        self.pending: dict[str, str] = {}
        self.jobs: list[Job] = []

    def job_in(self, *states: str) -> Job | None:
        return next((job for job in self.jobs if job.state in states), None)

    def network_port(self, device: str) -> str | None:
        enabled = self.values[f"{device}EnDis"] == "Enabled" and self.values[f"{device}Protocol"] == "IPv4"
        return self.values[f"{device}Interface"] if enabled else None
