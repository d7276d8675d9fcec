"""The lab MAAS's machines and their changes of state, with the refusals that MAAS 3.4.10 gives.

Where a later version behaves otherwise, the lab goes by the version that it is set to.
"""

import itertools
import re

from provisioning.lab import clock
from provisioning.lab.maas import addresses
from provisioning.lab.maas.records import KERNELS, BlockDevice, Event, Interface, Record, Setup, Volume
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.referee import Referee
from provisioning.lab.server import Server

_EFI_SIZE = 2**29
_RELEASABLE = (
    "Allocated",
    "Deploying",
    "Deployed",
    "Broken",
    "Failed deployment",
    "Releasing failed",
    "Failed disk erasing",
)


class Region:
    def __init__(self, setup: Setup, time_: clock.Clock, referee: Referee) -> None:
        self.setup, self.clock, self.referee = setup, time_, referee
        self.records: dict[str, Record] = {}
        self.servers_by_mac: dict[str, Server] = {}
        self.records_by_mac: dict[str, Record] = {}
        self._ids = itertools.count(1)

    def next_id(self) -> int:
        return next(self._ids)

    def log(self, record: Record, event: str, description: str = "", level: str = "INFO") -> None:
        record.events.append(Event(self.next_id(), event, description, level))

    def move(self, record: Record, status: str, owner: str | None) -> None:
        record.status, record.owner = status, owner
        self.log(record, status)

    def fail(self, record: Record, status: str, why: str) -> None:
        record.status = status
        self.log(record, "Marking node failed", why, "ERROR")

    def create(self, hostname: str, written_macs: list[str], power_type: str) -> Record:
        if any("," in each for each in written_macs):
            raise refusal(500, "'ValidationError' object has no attribute 'message'")
        macs = list(
            dict.fromkeys(":".join(re.findall("..", re.sub("[:-]", "", each.lower()))) for each in written_macs)
        )
        problems = self._mac_problems(written_macs, macs)
        if problems and power_type == "manual":
            problems["power_type"] = ["Can't set power type to manual without network interfaces"]
        if problems := problems | self.hostname_problems(hostname):
            raise refusal(400, problems)
        number = self.next_id()
        if not hostname or re.fullmatch(r"\d+(-\d+){3}", hostname):
            hostname = f"stray-cat{number}"
        record = Record(f"m{number:05x}", hostname, power_type, [], self.servers_by_mac.get(macs[0]))
        self.records[record.system_id] = record
        for mac in macs:
            self.add_interface(record, mac)
        return record

    def _mac_problems(self, written: list[str], macs: list[str]) -> dict[str, list[str]]:
        if not macs:
            return {"mac_addresses": ["This field is required."]}
        for mac in macs:
            if not re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", mac):
                return {"mac_addresses": [f"'{written[0]}' is not a valid MAC address."]}
            if mac in self.records_by_mac:
                problem = f"MAC address {mac} already in use on {self.records_by_mac[mac].hostname}."
                return {
                    "mac_addresses": [
                        problem if len(macs) == 1 else f"One or more MAC addresses is invalid. ({problem})"
                    ]
                }
        return {}

    def hostname_problems(self, hostname: str, own: Record | None = None) -> dict[str, list[str]]:
        if "_" in hostname:
            return {"hostname": [f"Host label cannot contain underscore: '{hostname}'."]}
        if any(each.hostname == hostname and each is not own for each in self.records.values()):
            return {"hostname": ["Node with this Hostname already exists."]}
        return {}

    def add_interface(self, record: Record, mac: str) -> None:
        record.interfaces.append(Interface(self.next_id(), f"eth{len(record.interfaces)}", mac))
        self.records_by_mac[mac] = record

    def delete(self, record: Record) -> None:
        del self.records[record.system_id]
        for interface in record.interfaces:
            self.records_by_mac.pop(interface.mac, None)

    def _require_image(self, series: object, purpose: str) -> None:
        if not self.setup.rack_connected or series not in self.setup.rack_images or series in self.setup.downloading:
            raise refusal(400, f"{purpose} operating system ubuntu {series} is unavailable.")

    def commission(self, record: Record, user: str | None, *, configures_bmc: bool, keeps_network: bool) -> None:
        if record.status not in ("New", "Failed commissioning", "Ready", "Broken"):
            raise refusal(400, {"__all__": ["Commission is not available because of the current state of the node."]})
        self._require_image(self.setup.config["commissioning_distro_series"], "Ephemeral")
        record.configures_bmc, record.keeps_network, record.status_before = configures_bmc, keeps_network, "New"
        record.results.pop("commissioning", None)
        record.results.pop("testing", None)
        for interface in () if keeps_network else record.interfaces:
            interface.links, record.gateway_link = [], None
        self.move(record, "Commissioning", user)
        last_event = record.events[-1]

        def time_out() -> None:
            if record.events[-1] is last_event:
                self.fail(record, "Failed commissioning", "Node operation 'Commissioning' timed out after 30 minutes.")

        # However fast the lab runs, a client needs real seconds to get the server switched on.
        self.clock.after(max(clock.MAAS_TIMEOUT, self.clock.speed), time_out)

    def deploy(self, record: Record, user: str, series: str, kernel: str = "") -> None:
        if record.status not in ("Ready", "Allocated"):
            raise refusal(409, f"Can't deploy a machine that is in the '{record.status}' state")
        name = series.removeprefix("ubuntu/") or str(self.setup.config["default_distro_series"])
        if name not in self.setup.images:
            offered = ", ".join(f"'ubuntu/{each}'" for each in self.setup.images)
            problem = f"'{series}' is not a valid distro_series.  It should be one of: '', {offered}."
            raise refusal(400, {"distro_series": [problem]})
        # A name of another kind, such as 6.8, is dropped without a word.
        kernel = kernel if {"ga", "hwe"} & set(kernel.split("-")) else KERNELS[name][0]
        if kernel not in KERNELS[name]:
            raise refusal(400, {"hwe_kernel": [f"{kernel} is not available for ubuntu/{name} on amd64/generic."]})
        if not record.root_disks:
            raise refusal(400, {"storage": ["Mount the root '/' filesystem to be able to deploy this node."]})
        self._require_image(name, "Deployment")
        record.series, record.kernel = name, kernel
        record.installation_id, record.installer_config_was_read = self.next_id(), False
        record.results.pop("installation", None)
        self.move(record, "Deploying", user)
        if self.setup.release >= (3, 6):
            self._limit_deployment(record)

    def _limit_deployment(self, record: Record) -> None:
        installation, minutes = record.installation_id, 2 * int(str(self.setup.config["node_timeout"]))

        def time_out() -> None:
            if (record.status, record.installation_id) == ("Deploying", installation):
                self.fail(record, "Failed deployment", f"Node operation 'Deploying' timed out after {minutes} minutes.")

        # However fast the lab runs, a client needs real seconds to get the server switched on.
        self.clock.after(max(minutes, minutes * self.clock.speed / 30), time_out)

    def undo_deployment(self, record: Record) -> None:
        """What a power query does on 3.3 and 3.4: it saves the machine as it had read it. No event tells of it."""
        record.status, record.owner, record.series, record.kernel = "Ready", None, "", None
        record.installation_id = None

    def assign_addresses(self, record: Record) -> None:
        for link in record.automatic_links:
            assert link.subnet
            link.ip = link.ip or addresses.next_automatic(self.setup.networks, link.subnet, self.records.values())

    def release(self, record: Record, *, erase: bool) -> None:
        if record.status in ("Ready", "Releasing"):
            return
        if record.status not in _RELEASABLE:
            raise refusal(409, f"Machine cannot be released in its current state ('{record.status}').")
        if erase or self.setup.config["enable_disk_erasing_on_release"]:
            self.referee.record("data", record.hostname, "it was released while MAAS was set to erase its disks")
            self.move(record, "Disk erasing", record.owner)
            return
        for link in record.automatic_links:
            link.ip = None
        if not self.setup.keeps_installation_id:
            record.results.pop("installation", None)
            record.installation_id = None
        record.status, record.owner, record.netboot, record.annotations = "Ready", None, True, {}
        record.series, record.kernel = "", None
        self.log(record, "Released")

    def abort(self, record: Record) -> None:
        back = {
            "Commissioning": "New",
            "Testing": record.status_before,
            "Deploying": "Allocated",
            "Disk erasing": "Failed disk erasing",
        }
        if record.status not in back:
            raise refusal(409, f"Cannot abort in current state: node {record.system_id} is in state {record.status}.")
        self.move(record, back[record.status], None if record.status in ("Commissioning", "Testing") else record.owner)

    def require_ready(self, record: Record, otherwise: str) -> None:
        if record.status != "Ready":
            raise refusal(409, otherwise)

    def lay_out(self, record: Record, disk: BlockDevice | None) -> None:
        """The flat layout on that disk, or a blank one."""
        record.array = None
        for each in record.disks:
            each.partitions = []
        if disk:
            efi = Volume(self.next_id(), _EFI_SIZE, True, "fat32", "/boot/efi")
            disk.partitions = [efi, Volume(self.next_id(), disk.size - _EFI_SIZE, False, "ext4", "/")]

    def import_images(self) -> None:
        setup = self.setup
        setup.downloading = tuple(
            each for each in setup.selections if each not in setup.images or each in setup.downloading
        )
        setup.images = tuple(dict.fromkeys((*setup.images, *setup.selections)))

        def reach_the_rack() -> None:
            setup.rack_images = setup.images

        def finish() -> None:
            setup.downloading = ()
            self.clock.after(1, reach_the_rack)

        self.clock.after(clock.IMAGES, finish)
