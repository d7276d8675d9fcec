"""The firmware of the lab's server. Synthetic: only the ids of the BIOS, the iDRAC and the CPLD are Dell's."""

from dataclasses import dataclass

from provisioning.lab import xe9680


@dataclass(frozen=True)
class Component:
    name: str
    software_id: int
    devices: tuple[str, ...]
    factory_version: str
    newer_version: str
    takes_effect: str = "after POST"
    """Or "at once", "after an iDRAC restart", "after its own AC cycle" or "after an AC cycle"."""
    pci: tuple[str, ...] = ()
    is_kept: bool = True
    """The iDRAC keeps its previous version."""

    def unit_of(self, device: str) -> str:
        """The ports of one adapter share their firmware."""
        return device.partition("-")[0] if device.startswith(("NIC.", "InfiniBand.")) else device


# fmt: off
COMPONENTS = {
    "bios": Component("BIOS", 159, ("BIOS.Setup.1-1",), "2.7.4", "2.10.1"),
    "idrac": Component("Integrated Dell Remote Access Controller", 25227, ("iDRAC.Embedded.1-1",), "7.20.60.50",
        "7.20.80.50", "after an iDRAC restart"),
    "connectx": Component("ConnectX-7", 0, xe9680.INFINIBAND_PORTS, "28.39.10.02", "28.43.10.14",
        pci=("15B3", "1021", "15B3", "0041")),
    "broadcom": Component("Broadcom Ethernet", 108255, tuple(xe9680.ETHERNET_PORTS), "22.00.6", "22.31.6"),
    "psu": Component("Power Supply", 110428, xe9680.PSUS, "00.1D.9C", "00.1D.A1"),
    "ssd": Component("PCIe SSD", 0, xe9680.DATA_DRIVES, "2.1.3", "2.2.1", pci=("1E0F", "0007", "1028", "210A")),
    "diagnostics": Component("Dell 64 Bit uEFI Diagnostics", 25806, ("Diagnostics.Embedded.1:LC.Embedded.1",),
        "4301A56", "4301A70", "at once", is_kept=False),
    "cpld": Component("System CPLD", 27763, ("CPLD.Embedded.1",), "1.0.5", "1.1.1", "after its own AC cycle",
        is_kept=False),
    "hgx": Component("NVIDIA HGX Baseboard", 113000, ("HGX.Baseboard.1",), "20.23.10.00", "20.24.07.10",
        "after an AC cycle"),
}
# fmt: on
