"""One model of a server, behind its iDRAC, MAAS and SSH alike. It boots only what it was really told to."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from provisioning.lab import clock, software, xe9680
from provisioning.lab.bios import Bios
from provisioning.lab.components import COMPONENTS
from provisioning.lab.event_log import MESSAGES, EventLog
from provisioning.lab.jobs import AWAITS_REBOOT, DEAD, Job, Queue
from provisioning.lab.referee import Referee
from provisioning.lab.software import Software

RELEASES = {"focal": "20.04", "jammy": "22.04", "noble": "24.04"}
_WATCHED = ("psu.failed", "psu.input_lost", "thermal.overheating")
_UNTIL_THE_NEXT_BOOT = ("gpu.xid_once", "node.frozen")
_NETWORK_DEVICES = {"Pxe": "PxeDev1", "UefiHttp": "HttpDev1"}


@dataclass
class NetworkDevice:
    name: str
    kind: str
    mac: str
    mtu: int
    parents: tuple[str, ...]
    vid: int
    address: str | None = None
    gateway: str | None = None
    has_the_default_route: bool = False


@dataclass
class System:
    """An installed operating system."""

    hostname: str
    release: str
    root: xe9680.Disk
    address: str | None = None
    authorized_keys: tuple[str, ...] = ()
    on_first_boot: Callable[[], None] | None = None
    cloud_init: str = "running"
    host_key: object = None
    has_its_pool: bool = True
    mac: str | None = None
    """Its network is set up for this one."""
    software: Software = field(init=False)
    mirror: xe9680.Disk | None = None
    """The second drive of a software mirror."""
    devices: list[NetworkDevice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.software = Software(self.series)

    @property
    def series(self) -> str:
        return next(name for name, release in RELEASES.items() if release == self.release)


@dataclass
class History:
    power_ons: list[float] = field(default_factory=list)
    posts: int = 0
    flashes: list[str] = field(default_factory=list)
    ac_cycles: int = 0
    commissionings: int = 0
    installs: int = 0
    enlisted_itself: int = 0
    software_changes: int = 0
    pool_exports: int = 0
    hard_stops: int = 0
    """Of a running system."""
    wiped: set[str] = field(default_factory=set)
    sanitized: list[str] = field(default_factory=list)


class Server:
    def __init__(self, name: str, build: xe9680.Build, time_: clock.Clock, referee: Referee) -> None:
        self.name, self.build, self.clock, self.referee = name, build, time_, referee
        self.faults: dict[str, str | None] = {}
        """Each fault, with its part."""
        self.faults_at_last_post: dict[str, str | None] = {}
        self.new_pool_features: tuple[str, ...] = ()
        """Active features of its pool that the ZFS of Ubuntu 22.04 does not know."""
        self.bios, self.jobs = Bios(), Queue(build.number)
        self.firmware = {key: each.factory_version for key, each in COMPONENTS.items()}
        self.flashed: dict[str, str] = {}
        """Versions that are written, and not yet in effect."""
        self.previous = {"bios": "1.3.6"}
        """The version that the iDRAC has kept of each component."""
        self.rolled_back: dict[str, set[str]] = defaultdict(set)
        """The cards or devices of each component that have gone back, until all have."""
        self.flaws: dict[str, str] = {}
        """The fault that came with a component's package, and that goes with it."""
        self.port_modes = dict.fromkeys(build.infiniband_ports, "IB")
        self.port_modes_at_last_post = dict(self.port_modes)
        self.has_mirror = True
        self.sanitize_status: dict[str, int] = {}
        """As in each NVMe drive's log, by slot."""
        self.link_losses = 0
        self.bmc_restarts, self.bmc_is_restarting, self.bmc_up_since = 0, False, float("-inf")
        self.history, self.log = History(), EventLog()
        self.lid_was_opened = self.locator_is_on = False
        self.swapped_with: dict[str, Server] = {}
        self.phase = "PoweredOff"
        self.off_since = float("-inf")
        self.override: str | None = None
        self.system: System | None = None
        self.system_is_up = False
        self.boot_from_network: Callable[[Server, str], bool] = lambda _server, _mac: False
        self.on_system_change: Callable[[Server], None] = lambda _server: None
        self.catch_up: Callable[[], None] = lambda: None
        """With what the lab's playbook has installed meanwhile."""
        self.download: Callable[[str], bytes | None] = lambda _url: None
        self._next: asyncio.TimerHandle | None = None

    @property
    def is_on(self) -> bool:
        return self.phase != "PoweredOff"

    @property
    def service_tag(self) -> str:
        own = self.build.service_tag if self.build.board_tag is None else self.build.board_tag
        return f"X{own[1:-1]}X" if "identity.mismatch" in self.faults else own

    @property
    def is_reachable(self) -> bool:
        port = self.build.cabled_port
        has_its_mac = self.system is not None and self.system.mac in (None, self.build.mac(port))
        is_bonded = self.system is not None and any(each.kind == "bond" for each in self.system.devices)
        has_link = any(map(self.has_link, xe9680.CABLED_PORTS if is_bonded else [port]))
        return self.system_is_up and has_its_mac and has_link and "node.frozen" not in self.faults

    @property
    def unpowered(self) -> list[str]:
        feed = xe9680.ON_ONE_FEED if "power.feed_lost" in self.faults else ()
        return [slot for slot in xe9680.PSUS if slot in feed or slot == self.faults.get("psu.input_lost")]

    def noticed_faults(self) -> list[tuple[str, str | None]]:
        """Power and heat are watched all the time; the rest is as of the last POST."""
        seen = {name: part for name, part in self.faults_at_last_post.items() if name not in _WATCHED}
        seen |= {name: part for name, part in self.faults.items() if name in _WATCHED}
        listed = [(name, part) for name, part in seen.items() if name in MESSAGES and name != "psu.input_lost"]
        return [*listed, *(("psu.input_lost", slot) for slot in self.unpowered), *[("lid", None)] * self.lid_was_opened]

    @property
    def is_someones(self) -> bool:
        return "node.in_use" in self.faults or "node.in_use_in_maas" in self.faults

    @property
    def disks(self) -> list[xe9680.Disk]:
        gone = {self.faults.get("drive.missing"), self.faults.get("drive.failed")}
        gone |= set(xe9680.BEHIND_THE_CABLE if "cable.missing" in self.faults else ())
        gone |= {xe9680.OS_VOLUME} if "drive.os_disk_not_found" in self.faults or not self.has_mirror else set()
        return [disk for disk in self.build.disks if disk.slot not in gone]

    def port_id(self, port: str) -> str:
        """An InfiniBand adapter in Ethernet mode goes by another name."""
        return port.replace("InfiniBand.", "NIC.") if self.port_modes_at_last_post.get(port) == "Ethernet" else port

    def has_link(self, port: str) -> bool:
        is_cut = "link.down" in self.faults or "switch.down" in self.faults
        ports = xe9680.CABLED_PORTS if self.build.has_two_cables else (self.build.cabled_port,)
        is_cut = is_cut or port == self.faults.get("bond.member_down")
        cabled = port in xe9680.INFINIBAND_PORTS or (port in ports and not is_cut)
        return cabled and self.is_on and self.history.posts > 0

    def then(self, minutes: float, action: Callable[[], None]) -> None:
        """What the server does next, unless its power changes first."""
        self._next = self.clock.after(minutes, action)

    def power_on(self) -> None:
        self.history.power_ons.append(time.time())
        self.restart()

    def power_off(self) -> None:
        self._interrupt()
        self.phase, self.off_since = "PoweredOff", self.clock.minutes()

    def restart(self) -> None:
        self._interrupt()
        self.phase = "InPOST"
        self.log.note("boot")
        self.then(clock.POST, self._finish_post)

    def _interrupt(self) -> None:
        if self._next:
            self._next.cancel()
        if job := self.jobs.first_in("Running"):
            self.referee.record("flash", self.name, f"power was cut while {job.id} was running")
            job.state = "Failed"
        if self.system_is_up:
            if "node.runs_job" in self.faults:
                self.referee.record("jobs", self.name, "it was stopped while it ran a job")
            self.system_is_up = False
            self.on_system_change(self)

    def _finish_post(self) -> None:
        self.history.posts += 1
        for fault in _UNTIL_THE_NEXT_BOOT:
            self.faults.pop(fault, None)
        self.faults_at_last_post = dict(self.faults)
        self.port_modes_at_last_post = dict(self.port_modes)
        self.bios.list_boot_options()
        self.activate("after POST")
        self._end_waiting_jobs(AWAITS_REBOOT)
        while "quirk.jobs_die_at_boot" in self.faults and (job := self.jobs.first_in("Scheduled")):
            job.state = DEAD
        for name, part in self.faults.items():
            self.log.note(name, part)
        # Whether a bad DIMM stops POST is a BIOS setting, so the lab has both kinds.
        prompts = "memory.failed" in self.faults and self.build.number % 2
        if prompts or "post.halted" in self.faults or "quirk.needs_ac_cycle" in self.faults:
            self.log.note("halt")
            self.phase = "HaltedF1/F2Prompt"
        elif self.jobs.first_in("Scheduled"):
            self.override = None if "quirk.jobs_use_up_override" in self.faults else self.override
            self._run_scheduled_jobs()
        else:
            self._boot()

    def _run_scheduled_jobs(self) -> None:
        """One after the other, and then the server restarts by itself."""
        if not self.is_on:
            return
        if job := self.jobs.first_in("Scheduled"):
            self.phase = "AutomatedTaskExecution"
            self.run_job(job, self._run_scheduled_jobs)
        else:
            self.restart()

    def run_job(self, job: Job, afterwards: Callable[[], None], *, beside_the_host: bool = False) -> None:
        def finish() -> None:
            if job.state == "Running":
                job.state = "Completed"
                job.on_end()
                afterwards()

        job.state = "Running"
        job.on_start()
        (self.clock.after if beside_the_host else self.then)(job.minutes, finish)

    def activate(self, *occasions: str) -> None:
        for key in [key for key in self.flashed if COMPONENTS[key].takes_effect in occasions]:
            if COMPONENTS[key].is_kept and "quirk.keeps_no_firmware" not in self.faults:
                self.previous[key] = self.firmware[key]
            self.firmware[key] = self.flashed.pop(key)

    def _end_waiting_jobs(self, message: tuple[str, str] | None) -> None:
        """Whether a real one ever ends is unverified, so the lab has both."""
        for job in self.jobs:
            if (job.state, job.message) == ("UserIntervention", message) and "quirk.jobs_wait_on" not in self.faults:
                job.state, job.message = "Completed", None

    def restart_bmc(self, afterwards: Callable[[], None] = lambda: None) -> None:
        def finish() -> None:
            self.bmc_is_restarting, self.bmc_up_since = False, self.clock.minutes()
            for cured in ("quirk.needs_bmc_restart", "quirk.jobs_die", "quirk.jobs_die_at_boot"):
                self.faults.pop(cured, None)
            self.activate("after an iDRAC restart")
            afterwards()

        self.bmc_restarts, self.bmc_is_restarting = self.bmc_restarts + 1, True
        self.clock.after(clock.BMC_RESTART, finish)

    def cycle_ac(self, *, then_on: bool) -> None:
        self.power_off()
        self.history.ac_cycles += 1
        self.faults.pop("quirk.needs_ac_cycle", None)
        self.activate("after its own AC cycle", "after an AC cycle")
        self._end_waiting_jobs(None)
        self.restart_bmc(self.restart if then_on else lambda: None)

    def _boot(self) -> None:
        target, self.override = self.override, None
        if target == "BiosSetup" and "quirk.ignores_setup_override" not in self.faults:
            self.phase = "EnteredF2Setup"
            return
        self.phase = "OutOfPOST"
        from_disk = target == "Hdd" or (self.system is not None and self.bios.order[0] == xe9680.BOOT_CARD)
        devices = [_NETWORK_DEVICES[target]] if target in _NETWORK_DEVICES else [] if from_disk else ["PxeDev1"]
        if not any(map(self._try_network, devices)):
            self.boot_from_disk()

    def _try_network(self, device: str) -> bool:
        port = self.bios.network_port(device)
        if port is None or not self.has_link(port) or "pxe.no_request" in self.faults:
            return False
        if device == "HttpDev1" and self.bios.values["HttpDev1TlsMode"] == "OneWay":
            # MAAS offers its boot file over plain HTTP.
            self.log.note("plain http")
            return False
        return self.boot_from_network(self, self.build.mac(port))

    def boot_from_disk(self) -> None:
        system = self.system
        if system is None:
            self.phase = "HaltedF1/F2/F11Prompt"
            return
        if system.on_first_boot:
            system.on_first_boot()
            system.on_first_boot = None

        def finish_cloud_init() -> None:
            system.cloud_init = "error" if "cloud_init.failed" in self.faults else "done"

        def start_sshd() -> None:
            self.catch_up()
            software.boot(self)
            self.system_is_up = True
            self.on_system_change(self)
            self.then(1, finish_cloud_init)

        self.then(0.5, start_sshd)
