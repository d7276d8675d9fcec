"""The parts of the lab's server. Synthetic: the counts are NVIDIA's, the ids are modelled on an R750's."""

import random
from dataclasses import dataclass, replace

MODEL = "PowerEdge XE9680"
HEAD_MODEL = "PowerEdge R760"
"""The same server without GPUs, InfiniBand, data drives or a boot card."""
SYSTEM_ID = 0x0B00
GPU_MODEL = "NVIDIA H100 80GB HBM3"
GPUS = tuple(f"Video.Slot.{slot}-1" for slot in range(21, 29))
INFINIBAND_PORTS = tuple(f"InfiniBand.Slot.{slot}-1" for slot in range(32, 40))
DATA_DRIVES = tuple(f"Disk.Bay.{bay}:Enclosure.Internal.0-1" for bay in range(8))
SYSTEM_DRIVES = tuple(f"Disk.Bay.{bay}:Enclosure.Internal.0-1" for bay in (8, 9))
BOOT_CARD = "BOSS.SL.16-1"
BOOT_DRIVES = tuple(f"Disk.Direct.{index}-{index}:{BOOT_CARD}" for index in range(2))
DIMMS = tuple(f"DIMM.Socket.{bank}{slot}" for bank in "AB" for slot in range(1, 17))
PSUS = tuple(f"PSU.Slot.{slot}" for slot in range(1, 7))
ETHERNET_PORTS = {
    "NIC.Embedded.1-1-1": "NIC.Embedded.1",
    "NIC.Embedded.2-1-1": "NIC.Embedded.1",
    "NIC.Integrated.1-1-1": "NIC.Integrated.1",
    "NIC.Integrated.1-2-1": "NIC.Integrated.1",
}
"""Each port's adapter."""
CABLED_PORTS = ("NIC.Integrated.1-1-1", "NIC.Integrated.1-2-1")
OS_VOLUME = "BOSS"
BACKPLANE_CABLE = "BP1 SIG"
BEHIND_THE_CABLE = DATA_DRIVES[4:]
ON_ONE_FEED = PSUS[::2]


@dataclass(frozen=True)
class Disk:
    """As Linux sees it."""

    slot: str
    model: str
    serial: str
    size: int

    @property
    def is_for_the_system(self) -> bool:
        return self.slot in (OS_VOLUME, *SYSTEM_DRIVES)


@dataclass(frozen=True)
class Build:
    """What sets one server apart from the next."""

    number: int
    service_tag: str
    cabled_port: str
    switch_port: str
    disks: tuple[Disk, ...]
    """In the order in which Linux finds them, so the OS volume is seldom first."""
    boards: int = 0
    nics: int = 0
    """How many of each have been swapped in."""
    board_tag: str | None = None
    """If it is not the chassis's."""
    model: str = MODEL
    has_two_cables: bool = False
    """The second goes to the same port of another switch."""

    @property
    def gpus(self) -> tuple[str, ...]:
        return GPUS if self.model == MODEL else ()

    @property
    def infiniband_ports(self) -> tuple[str, ...]:
        return INFINIBAND_PORTS if self.model == MODEL else ()

    @property
    def has_boot_card(self) -> bool:
        return any(each.slot == OS_VOLUME for each in self.disks)

    @property
    def second_port(self) -> str:
        return next(each for each in CABLED_PORTS if each != self.cabled_port)

    @property
    def second_switch(self) -> str:
        return self.switch.replace("02:5e:00", "02:5e:01")

    def mac(self, port: str) -> str:
        index = [*ETHERNET_PORTS, *INFINIBAND_PORTS].index(port.replace("NIC.Slot.", "InfiniBand.Slot."))
        swaps = self.boards if ".Embedded." in port else self.nics if ".Integrated." in port else 0
        return f"02:ab:{0xCD - swaps:02x}:{self.number >> 8:02x}:{self.number & 255:02x}:{0xA0 + index:02x}"

    def serial(self, slot: str) -> str:
        return f"{self.service_tag}{[*GPUS, *DIMMS, *PSUS, *BOOT_DRIVES].index(slot):03}"

    @property
    def factory_password(self) -> str:
        return f"factory-{self.service_tag[::-1]}{self.boards or ''}"

    @property
    def new_tag(self) -> str:
        return f"N{self.boards}N{self.number:04}"

    @property
    def switch(self) -> str:
        rack = (self.number - 1) // 8
        return f"02:5e:00:00:{rack >> 8:02x}:{rack & 255:02x}"


def build(number: int, chance: random.Random) -> Build:
    tag = "".join(chance.choices("BCDFGHJKLMNPQRSTVWXYZ", k=3)) + f"{number:04}"
    disks = [
        Disk(slot, "Dell Ent NVMe CM6 RI 3.84TB", f"{tag}NV{bay}", 3840755982336)
        for bay, slot in enumerate(DATA_DRIVES)
    ]
    disks.append(Disk(OS_VOLUME, "Dell BOSS-N1", f"{tag}BOSS", 480036519936))
    chance.shuffle(disks)
    return Build(number, tag, chance.choice(CABLED_PORTS), f"Ethernet1/{(number - 1) % 8 + 1}", tuple(disks))


def as_a_head_node(of: Build) -> Build:
    disks = (
        Disk(slot, "Dell NVMe PE8110 RI 960GB", f"{of.service_tag}OS{at}", 960197124096)
        for at, slot in enumerate(SYSTEM_DRIVES)
    )
    return replace(of, model=HEAD_MODEL, disks=tuple(disks))
