"""A whole lab: its servers, their BMCs, MAAS and SSH, listening on loopback."""

import random
import secrets
import ssl
from dataclasses import asdict, dataclass, replace
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any

import asyncssh

from provisioning.lab import certificates, faults, flashing, jobs, mixed_faults, packages, software, swaps, xe9680
from provisioning.lab.clock import Clock
from provisioning.lab.containers.backing import Backing
from provisioning.lab.errors import LabError
from provisioning.lab.fabric.simulator import Simulator
from provisioning.lab.fabric.wiring import Wiring
from provisioning.lab.maas import boots
from provisioning.lab.maas.api import MaasApi
from provisioning.lab.maas.networks import RACK_ID, Networks
from provisioning.lab.maas.records import BlockDevice, Setup
from provisioning.lab.maas.region import Region
from provisioning.lab.redfish.captured import CapturedBmc, load_tree
from provisioning.lab.redfish.idrac import Idrac
from provisioning.lab.redfish.layout import GENERATIONS
from provisioning.lab.redfish.service import RedfishService
from provisioning.lab.referee import Referee
from provisioning.lab.scheduler import Scheduler
from provisioning.lab.server import Server, System
from provisioning.lab.spec import MAAS_VERSIONS, Spec
from provisioning.lab.sshd import SshServers
from provisioning.lab.web import Listener, Request, Response

_BMCS = IPv4Address("127.10.0.0")
_MOVED = 16 * 256
HOSTS = IPv4Network("127.20.0.0/16")
LEASES = HOSTS[200 * 256], HOSTS[216 * 256 - 1]
STORAGE, STORAGE_VLAN = IPv4Network("127.21.0.0/16"), 100
MAAS_ADDRESS = str(HOSTS[2])


def static_address(number: int) -> str:
    return str(HOSTS[256 + number])


@dataclass
class Bmc:
    service: RedfishService
    listener: Listener
    tls: ssl.SSLContext
    address: str


class Floor:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.referee = spec, Referee()
        self.login = ("root", f"lab-{secrets.token_urlsafe(12)}")
        self.api_key = ":".join(secrets.token_hex(9) for _ in range(3))
        self.ssh_key = asyncssh.generate_private_key("ssh-ed25519")
        self.servers: dict[str, Server] = {}
        self.bmcs: dict[str, Bmc] = {}
        self.bmc_port = self.maas_port = 0
        self.package_host = ""
        self.scheduler = Scheduler(Path(spec.folder))
        self._chance = random.Random(spec.seed)
        setup = Setup(Networks(HOSTS), {self.api_key: "admin"}, version=MAAS_VERSIONS[spec.maas])
        if spec.new_maas:
            setup.images, setup.rack_images, setup.selections = (), (), ["focal"]
        else:
            self._set_up(setup)
        self.region = Region(setup, Clock(spec.speed), self.referee)
        self.maas = MaasApi(self.region, (self.login[1], *self.api_key.split(":")), spec.latency)
        self._maas_listener = Listener(self.maas)
        self._package_listener = Listener(self._serve_package)
        self.backing = Backing(spec.folder, MAAS_ADDRESS) if spec.containers else None
        rehearsed = Path(spec.folder, "lab", "rehearsed") if spec.rehearses else None
        self.sshd = SshServers(MAAS_ADDRESS, rehearsed, self.backing, Path(spec.folder, "lab", "uploads"))
        self.fabric: Simulator | None = None

    def _set_up(self, setup: Setup) -> None:
        networks = setup.networks
        networks.add_range("dynamic", *LEASES)
        networks.serve_dhcp(networks.boot.vlan, RACK_ID)
        # The sheet's addresses are in the first. Automatic ones come from between the two.
        networks.add_range("reserved", HOSTS[3], HOSTS[100 * 256])
        networks.add_range("reserved", HOSTS[216 * 256], HOSTS[-2])
        if self.spec.bonded:
            networks.add_subnet(STORAGE, networks.add_vlan(STORAGE_VLAN, mtu=9000), STORAGE[1])
        setup.ssh_keys.append(self.ssh_key.export_public_key().decode().strip())

    async def open(self) -> None:
        spec = self.spec
        tree = load_tree(Path(spec.tree)) if spec.tree else None
        for number in range(1, spec.nodes + 1):
            name = spec.name(number)
            service = (
                CapturedBmc(name, tree, self.login, self.referee, spec.latency)
                if tree
                else self._add_server(name, number)
            )
            address = str(_BMCS + number)
            bmc = self.bmcs[name] = Bmc(service, Listener(service), certificates.self_signed(address), address)
            self.bmc_port = await bmc.listener.open(bmc.address, self.bmc_port, bmc.tls)
        if spec.fabric:
            self.fabric = Simulator(Path(spec.folder, "lab", "fabric"), Wiring.of(self._gpu_nodes))
            self.fabric.start()
        self.maas_port = await self._maas_listener.open(MAAS_ADDRESS, 0)
        self.package_host = f"{MAAS_ADDRESS}:{await self._package_listener.open(MAAS_ADDRESS, 0)}"
        for server in self.servers.values() if spec.installed else ():
            self._install(server)
        # Only iDRAC9 and 10 show a cable's other end, or keep a list of faults.
        unseen = ("link.miswired", "cable.missing", "thermal.overheating") if spec.idrac == 8 else ()
        for name in sorted(self._chance.sample(sorted(self._gpu_nodes), 0 if spec.mixed else spec.faulty)):
            await self.inject(name, self._chance.choice([each for each in faults.PHYSICAL if each not in unseen]))
        drawn = mixed_faults.draw(self._gpu_nodes, spec.faulty, self._chance) if spec.mixed else []
        for name, fault in (*drawn, *spec.faults):
            await self.inject(name, fault)
        for server in self.servers.values() if spec.mixed else ():
            server.lid_was_opened = self._chance.random() < 1 / 3
            if self._chance.random() < 1 / 3:
                server.log.add_old_entries()

    @property
    def _gpu_nodes(self) -> list[str]:
        return [name for name, server in self.servers.items() if server.build.gpus]

    def _add_server(self, name: str, number: int) -> Idrac:
        build = replace(xe9680.build(number, self._chance), has_two_cables=self.spec.bonded)
        build = xe9680.as_a_head_node(build) if self.spec.is_a_head(number) else build
        server = self.servers[name] = Server(name, build, self.region.clock, self.referee)
        server.boot_from_network = partial(boots.boot_from_maas, self.region)
        server.on_system_change = self.sshd.follow
        server.catch_up = partial(software.take_what_the_playbook_left, Path(self.spec.folder, "lab"), self.servers)
        server.download = self._package_at
        self.region.servers_by_mac |= dict.fromkeys(map(server.build.mac, xe9680.ETHERNET_PORTS), server)
        return Idrac(server, GENERATIONS[self.spec.idrac], self.login, self.spec.latency)

    def _package_at(self, url: str) -> bytes | None:
        path = Path(self.spec.folder, packages.FOLDER, name := url.rpartition("/")[2])
        return path.read_bytes() if url == f"http://{self.package_host}/{name}" and path.is_file() else None

    async def _serve_package(self, request: Request) -> Response:
        content = self._package_at(f"http://{self.package_host}{request.path}")
        return Response(404) if content is None else Response(200, content, "application/octet-stream")

    def _install(self, server: Server) -> None:
        root, *mirror = (disk for disk in server.disks if disk.is_for_the_system)
        address, keys = static_address(server.build.number), tuple(self.region.setup.ssh_keys)
        server.system = System(
            server.name, "22.04", root, address, keys, cloud_init="done", mirror=next(iter(mirror), None)
        )
        server.system.mac = server.build.mac(server.build.cabled_port)
        server.bios.values["PxeDev1Interface"] = server.build.cabled_port
        server.phase, server.system_is_up, server.history.posts = "OutOfPOST", True, 1
        self._deploy_in_maas(server, server.name)
        record = self.region.records_by_mac[server.system.mac]
        record.disks = [
            BlockDevice(self.region.next_id(), f"nvme{at}n1", each.model, each.serial, each.size)
            for at, each in enumerate(server.disks)
        ]
        record.boot_disk = record.disks[server.disks.index(root)]
        self.region.lay_out(record, record.boot_disk)
        self.sshd.follow(server)

    def close(self) -> None:
        for listener in (self._maas_listener, self._package_listener, *(bmc.listener for bmc in self.bmcs.values())):
            listener.close()
        self.sshd.close()
        if self.fabric:
            self.fabric.close()
        if self.backing:
            self.backing.close()

    def server(self, name: str) -> Server:
        if name not in self.servers:
            raise LabError(f"The lab simulates no server called {name}. `rackctl lab status` shows those it has.")
        return self.servers[name]

    async def inject(self, name: str, fault: str, part: str | None = None) -> None:
        server, kind = self.server(name), faults.kind_named(fault)
        parts = (server.build.cabled_port,) if kind.parts == faults.CABLED_PORT else kind.parts
        if part and part not in parts:
            raise LabError(f"{fault} cannot be at '{part}'. Its parts are: {', '.join(parts) or 'none'}.")
        if not server.build.gpus and set(parts) & {*xe9680.GPUS, *xe9680.INFINIBAND_PORTS, *xe9680.DATA_DRIVES}:
            raise LabError(f"{name} is a head node, which has no part for {fault}. Name a GPU node.")
        server.faults[fault] = part or (self._chance.choice(parts) if parts else None)
        match fault:
            case "link.down" | "switch.down" | "node.frozen" if server.system_is_up:
                self.sshd.follow(server)
            case "link.swapped" | "identity.swapped":
                await self._pair_up(fault)
            case "psu.failed" | "psu.input_lost" | "thermal.overheating" if server.system_is_up:
                server.log.note(fault, server.faults[fault])
            case "quirk.old_log_entries":
                server.log.add_old_entries()
            case "quirk.lid_opened":
                server.lid_was_opened = True
            case "bmc.unreachable":
                self.bmcs[name].listener.close()
            case "bmc.certificate_changed":
                certificates.install_new_certificate(self.bmcs[name].tls, self.bmcs[name].address)
            case "ssh.host_key_changed" if server.system:
                server.system.host_key = None
                self.sshd.follow(server)
            case "bios.foreign_change":
                server.bios.pending["LogicalProc"] = "Disabled"
            case "quirk.pxe_disabled":
                server.bios.values["PxeDev1EnDis"] = "Disabled"
            case "bmc.foreign_job":
                flashing.receive(server, packages.Package("psu", "00.1E.01"), at_once=False)
            case "node.runs_job":
                self.scheduler.start_job(name)
            case "quirk.boot_port_set":
                server.bios.values["PxeDev1Interface"] = server.build.cabled_port
            case "quirk.factory_password" | "quirk.forced_password_change":
                self.bmcs[name].service.login = (self.login[0], server.build.factory_password)
            case "quirk.wrong_bmc_clock" if isinstance(bmc := self.bmcs[name].service, Idrac):
                bmc.own.seconds_ahead = -86400
            case "quirk.no_mirror":
                server.has_mirror = False
            case "quirk.ethernet_mode":
                server.port_modes[str(server.faults[fault])] = "Ethernet"
            case "quirk.self_enlisted":
                boots.enlist_unasked(self.region, server, server.build.mac(server.build.cabled_port))
            case "quirk.enlistment_cut_short":
                record = boots.enlist_unasked(self.region, server, server.build.mac(server.build.cabled_port))
                record.is_enlisting = True
                self.region.move(record, "Commissioning", None)
            case "node.in_use" | "node.in_use_in_maas":
                self._give_to_somebody(server, in_maas=fault == "node.in_use_in_maas")

    async def _pair_up(self, fault: str) -> None:
        """The first of two shows nothing until the second has the fault too."""
        single = [each for each in self.servers.values() if fault in each.faults and fault not in each.swapped_with]
        if len(single) == 2:
            single[0].swapped_with[fault], single[1].swapped_with[fault] = single[1], single[0]
            if fault == "identity.swapped":
                await self._listen_as_wired(*single)

    async def _listen_as_wired(self, *servers: Server) -> None:
        for each in servers:
            self.bmcs[each.name].listener.close()
        for each in servers:
            bmc, address = self.bmcs[each.name], self.bmcs[each.swapped_with.get("identity.swapped", each).name].address
            if "bmc.unreachable" not in each.faults:
                await bmc.listener.open(address, self.bmc_port, bmc.tls)

    def _give_to_somebody(self, server: Server, *, in_maas: bool) -> None:
        server.system = System("somebodys", "22.04", server.disks[0])
        server.phase = "OutOfPOST"
        server.history.posts += 1
        if in_maas:
            self._deploy_in_maas(server, f"old-{server.name}")

    def _deploy_in_maas(self, server: Server, hostname: str) -> None:
        mac = server.build.mac(server.build.cabled_port)
        record = self.region.records_by_mac.get(mac) or self.region.create(hostname, [mac], "manual")
        record.netboot, record.installation_id = False, self.region.next_id()
        record.series, record.kernel = "jammy", "ga-22.04"
        self.region.move(record, "Deployed", "admin")

    async def repair(self, name: str) -> None:
        """Does what a technician would. A changed certificate or key stays, but is now known to be genuine."""
        server = self.server(name)
        mended = {fault for fault in server.faults if fault not in faults.QUIRKS}
        server.faults = {fault: part for fault, part in server.faults.items() if fault not in mended}
        reseats_a_part = mended.intersection(faults.MAY_PASS_WITH_A_REBOOT, server.faults_at_last_post)
        if reseats_a_part or any(faults.KINDS[fault].inside for fault in mended):
            server.power_off()
        if "bios.foreign_change" in mended:
            server.bios.pending.clear()
        if "bmc.foreign_job" in mended and (job := server.jobs.first_in(*jobs.UNFINISHED)):
            server.jobs.delete(job)
        self.scheduler.end_job(name)
        if mended & {"link.down", "switch.down", "node.frozen"}:
            self.sshd.follow(server)
        moved = [server] if "bmc.unreachable" in mended else []
        while server.swapped_with:
            fault, other = server.swapped_with.popitem()
            del other.swapped_with[fault], other.faults[fault]
            moved += [server, other] if fault == "identity.swapped" else []
        await self._listen_as_wired(*dict.fromkeys(moved))

    async def swap(self, name: str, part: str, tag: str = "restored", moves: bool = False) -> None:
        """`part` is board, nic or a drive's slot. The swap mends the server's faults, and leaves it off."""
        server, bmc = self.server(name), self.bmcs[name]
        if part not in ("board", "nic", *xe9680.DATA_DRIVES, *xe9680.SYSTEM_DRIVES):
            raise LabError(f"'{part}' cannot be swapped. Name board, nic, or a drive such as {xe9680.DATA_DRIVES[0]}.")
        await self.repair(name)
        server.power_off()
        if part == "board" and isinstance(bmc.service, Idrac):
            swaps.swap_board(server, bmc.service, tag)
            bmc.address = str(IPv4Address(bmc.address) + _MOVED * moves)
            certificates.install_new_certificate(bmc.tls, bmc.address)
            await self._listen_as_wired(server)
        elif part == "nic":
            swaps.swap_nic(server)
        else:
            swaps.swap_drive(server, part)
        self.region.servers_by_mac |= dict.fromkeys(map(server.build.mac, xe9680.ETHERNET_PORTS), server)

    def handle_cable(self, action: str, end: str, other: str | None) -> None:
        if self.fabric is None:
            raise LabError("This lab has no InfiniBand fabric. Start one with --fabric.")
        self.fabric.do(action, self.fabric.place(end), self.fabric.place(other) if other else None)
        self.fabric.settle()

    def label(self, name: str) -> dict[str, str]:
        """What a technician reads off the server, for its row in the sheet."""
        server = self.server(name)
        address = f"{self.bmcs[name].address}:{self.bmc_port}"
        return {"bmc": address, "service_tag": server.service_tag, "password": server.build.factory_password}

    def report(self) -> dict[str, Any]:
        """A login counts as left open, so ask while no command is running."""
        left_open = [
            {"promise": "logins", "node": name, "what": f"{len(bmc.service.logins)} logins are open"}
            for name, bmc in self.bmcs.items()
            if bmc.service.logins
        ]
        return {
            "injected": {
                name: [{"cause": fault, "part": part} for fault, part in server.faults.items()]
                for name, server in self.servers.items()
                if server.faults
            },
            "violations": self.referee.report() + left_open,
            "bmcs": {name: asdict(bmc.service.traffic) for name, bmc in self.bmcs.items()},
            "servers": {
                name: {
                    "phase": server.phase,
                    "firmware": server.firmware,
                    "locator": server.locator_is_on,
                    **asdict(server.history),
                    "wiped": sorted(server.history.wiped),
                }
                for name, server in self.servers.items()
            },
            "drained": self.scheduler.drained(),
            "maas": {
                "requests": self.maas.requests,
                "writes": len(self.maas.writes),
                "machines": {record.hostname: record.status for record in self.region.records.values()},
            },
        }
