"""A profile: the parts, settings, versions and speeds that a good node has."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from provisioning.model.baseline import FirmwareVersion
from provisioning.model.hardware import NicKind
from provisioning.model.network import Network
from provisioning.model.section import Patterns, Section, matches

SERIES = {"22.04": "jammy", "24.04": "noble"}
"""The releases of Ubuntu that the roles know, with their code names."""


class System(Section):
    release: Literal["22.04", "24.04"] = "22.04"
    kernel: str | None = None

    @property
    def series(self) -> str:
        return SERIES[self.release]


class Healthy(Section):
    driver: Patterns = ()
    vbios: Patterns = ()
    ofed: Patterns = ()
    adapter_firmware: Patterns = ()
    ecc: bool = True
    nvlinks: NonNegativeInt | None = None
    fabric_manager: bool | None = None
    """Unset, it is needed where the PCI bus has an NVSwitch."""
    pcie_generation: int | None = Field(default=None, ge=1, le=7)
    pcie_width: PositiveInt | None = None
    link_layer: Literal["infiniband", "ethernet"] = "infiniband"
    link_gbit: PositiveFloat | None = None
    pool: str = "*"
    container_image: str | None = Field(default=None, pattern=r"^\w[\w./:@-]*$")
    fan_full_rpm: PositiveFloat | None = None
    skip: tuple[str, ...] = ()
    """Names of checks, which `load_profile` verifies."""


class Floors(Section):
    tflops: PositiveFloat | None = None
    nvlink_gb_per_second: PositiveFloat | None = None
    rdma_gbit: PositiveFloat | None = None
    group_gb_per_second: PositiveFloat | None = None
    share_of_peers: float = Field(default=0.85, gt=0, lt=1)


class Parts(Section):
    count: NonNegativeInt
    slots: tuple[str, ...] = ()
    """The ids that the BMC gives these parts. With them, a finding names the empty slot."""

    @model_validator(mode="after")
    def _one_slot_each(self) -> Self:
        if self.slots and len(set(self.slots)) != self.count:
            raise ValueError(f"count is {self.count} but {len(set(self.slots))} different slots are listed")
        return self


class Gpus(Parts):
    model: str = "*"


class DataDrives(Parts):
    min_gb: PositiveFloat | None = None
    """Smaller drives, such as the members of the OS mirror, are not data drives."""

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if self.count and self.min_gb is None:
            raise ValueError("give min_gb, the size from which a drive is a data drive")
        return self

    def includes(self, size_bytes: float) -> bool:
        return self.min_gb is not None and size_bytes >= self.min_gb * 1e9


class OsDisk(Section):
    model: str | None = None
    serial: str | None = None
    min_gb: PositiveFloat | None = None
    max_gb: PositiveFloat | None = None
    software_mirror: bool = False

    @property
    def count(self) -> int:
        return 2 if self.software_mirror else 1

    @model_validator(mode="after")
    def _rules_out_data_disks(self) -> Self:
        if not ((self.model or "").strip("*?") or (self.serial or "").strip("*?") or self.max_gb):
            raise ValueError("give a model, serial or max_gb that no data disk has")
        return self

    def describes(self, model: str | None, serial: str | None, size_bytes: int) -> bool:
        return (
            (self.model is None or matches(model, self.model))
            and (self.serial is None or matches(serial, self.serial))
            and (self.min_gb or 0) <= size_bytes / 1e9 <= (self.max_gb or float("inf"))
        )

    def __str__(self) -> str:
        given = self.model_dump(exclude_none=True, exclude={"software_mirror"})
        return ", ".join(f"{key} {value}" for key, value in given.items())


class Boot(Section):
    ports: tuple[str, ...] = Field(min_length=1)
    """Patterns of NIC ids, the preferred one first."""
    method: Literal["pxe", "http"] = "pxe"
    order: tuple[str, ...] = Field(default=(), max_length=16)
    """Patterns of the boot options that come first."""

    @property
    def device(self) -> str:
        return "PxeDev1" if self.method == "pxe" else "HttpDev1"

    def bios_values(self, port: str) -> dict[str, str]:
        own = {"EnDis": "Enabled", "Interface": port, "Protocol": "IPv4"}
        if self.method == "http":
            # The factory's OneWay refuses a plain http:// boot file, which is what MAAS offers.
            own["TlsMode"] = "None"
        return {"BootMode": "Uefi", **{f"{self.device}{name}": value for name, value in own.items()}}


def needs_tls(name: str, values: Mapping[str, object]) -> bool:
    """Whether this is the TLS mode of a BIOS that is given an https boot file. That is left to the site."""
    return name == "HttpDev1TlsMode" and str(values.get("HttpDev1Uri")).lower().startswith("https:")


class Profile(Section):
    model: str | None = None
    gpus: Gpus | None = None
    infiniband_ports: Parts | None = None
    data_drives: DataDrives | None = None
    psus: Parts | None = None
    memory_gib: PositiveFloat | None = None
    system: System = System()
    boot: Boot | None = None
    network: Network = Network()
    os_disk: OsDisk | None = None
    bios: dict[str, str] = Field(default_factory=dict)
    firmware: tuple[FirmwareVersion, ...] = ()
    port_modes: dict[str, NicKind] = Field(default_factory=dict)
    os_mirror: str = "*BOSS*"
    """A pattern for the controller that gets a mirror if it has no volume."""
    health: Healthy = Healthy()
    burn_in: Floors = Floors()

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        for name, value in self.boot.bios_values("").items() if self.boot else ():
            if self.bios.get(name, value).lower() != value.lower() and not needs_tls(name, self.bios):
                raise ValueError(f"bios.{name} contradicts what 'boot' needs; leave it out")
        if ordering := [name for name in self.bios if name.startswith("SetBootOrder")]:
            raise ValueError(f"bios.{ordering[0]} does not read back as it is written; use boot.order")
        if len({str(each).lower() for each in self.firmware}) < len(self.firmware):
            raise ValueError("two firmware entries have the same component and version; give one another label")
        return self
