"""What the lab's MAAS keeps."""

import time
from dataclasses import dataclass, field

from provisioning.lab.maas.networks import Networks, Subnet, Vlan
from provisioning.lab.server import Server

STATUS_CODES = {
    "New": 0,
    "Commissioning": 1,
    "Failed commissioning": 2,
    "Ready": 4,
    "Deployed": 6,
    "Broken": 8,
    "Deploying": 9,
    "Allocated": 10,
    "Failed deployment": 11,
    "Releasing": 12,
    "Releasing failed": 13,
    "Disk erasing": 14,
    "Failed disk erasing": 15,
    "Testing": 21,
    "Failed testing": 22,
}
KERNELS = {"focal": ("ga-20.04",), "jammy": ("ga-22.04", "hwe-22.04"), "noble": ("ga-24.04", "hwe-24.04")}
"""The default is the first."""


@dataclass
class Setup:
    """How the MAAS is installed. Each field is something that a site can get wrong."""

    networks: Networks
    keys: dict[str, str]
    """The user of each API key."""
    version: str = "3.4.10"
    admins: tuple[str, ...] = ("admin",)
    images: tuple[str, ...] = tuple(KERNELS)
    rack_images: tuple[str, ...] = tuple(KERNELS)
    downloading: tuple[str, ...] = ()
    """Images that are listed, and not complete."""
    selections: list[str] = field(default_factory=lambda: list(KERNELS))
    boot_link_mode: str = "auto"
    rack_connected: bool = True
    clock_ahead: float = 0
    is_down: bool = False
    ssh_keys: list[str] = field(default_factory=list)
    config: dict[str, object] = field(
        default_factory=lambda: {
            "commissioning_distro_series": "focal",
            "default_distro_series": "focal",
            "enable_disk_erasing_on_release": False,
            "node_timeout": 30,
            "ntp_servers": "ntp.ubuntu.com",
            "upstream_dns": None,
            "http_proxy": None,
            "use_peer_proxy": False,
            "enable_http_proxy": True,
        }
    )

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    @property
    def keeps_installation_id(self) -> bool:
        """After a release, and the installation's log with it."""
        return self.release >= (3, 7, 3) or (3, 6, 5) <= self.release < (3, 7)

    @property
    def resources(self) -> dict[int, tuple[str, str]]:
        """The series and the kernel of each boot resource."""
        return dict(enumerate(((series, kernel) for series in self.images for kernel in KERNELS[series]), 1))


@dataclass
class Link:
    id: int
    mode: str
    subnet: Subnet | None = None
    ip: str | None = None


@dataclass
class Interface:
    id: int
    name: str
    mac: str
    links: list[Link] = field(default_factory=list)
    leased: str | None = None
    kind: str = "physical"
    parents: tuple[str, ...] = ()
    vlan: Vlan | None = None
    params: dict[str, object] = field(default_factory=dict)


@dataclass
class Volume:
    """A partition, or the device of an array."""

    id: int
    size: int
    bootable: bool = False
    fstype: str | None = None
    mount_point: str | None = None


@dataclass
class BlockDevice:
    id: int
    name: str
    model: str
    serial: str
    size: int
    partitions: list[Volume] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    id: int
    type: str
    description: str
    level: str
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class ScriptRun:
    id: int
    name: str
    passed: bool
    output: str
    disk: BlockDevice | None = None


@dataclass
class Record:
    system_id: str
    hostname: str
    power_type: str
    interfaces: list[Interface]
    server: Server | None
    """The server with its first MAC. MAAS does not know this; the referee does."""
    status: str = "New"
    status_before: str = "New"
    owner: str | None = None
    locked: bool = False
    annotations: dict[str, str] = field(default_factory=dict)
    netboot: bool = True
    serial: str = "Unknown"
    series: str = ""
    kernel: str | None = None
    disks: list[BlockDevice] = field(default_factory=list)
    boot_disk: BlockDevice | None = None
    array: Volume | None = None
    gateway_link: Link | None = None
    configures_bmc: bool = True
    boot_mac: str | None = None
    keeps_network: bool = False
    is_enlisting: bool = False
    """It stays set if the enlistment is cut short."""
    installation_id: int | None = None
    installer_config_was_read: bool = False
    events: list[Event] = field(default_factory=list)
    results: dict[str, list[ScriptRun]] = field(default_factory=dict)

    @property
    def automatic_links(self) -> list[Link]:
        return [link for each in self.interfaces for link in each.links if link.mode == "auto"]

    @property
    def root_disks(self) -> list[BlockDevice]:
        is_on_the_array = self.array is not None and self.array.mount_point == "/"

        def holds_root(part: Volume) -> bool:
            return part.mount_point == "/" or (is_on_the_array and part.fstype == "raid")

        return [disk for disk in self.disks if any(map(holds_root, disk.partitions))]

    @property
    def address(self) -> str | None:
        """That of the boot port, or of its bond."""
        ordered = sorted(self.interfaces, key=lambda each: (each.kind == "vlan", each.mac != self.boot_mac))
        return next((link.ip for each in ordered for link in each.links if link.ip), None)
