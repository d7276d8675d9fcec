"""All that one health probe brings back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from provisioning.model.readings.devices import PciFunction, Ports
from provisioning.model.readings.gpus import ExportedGpus, GpuReport, NvLinks, Topology
from provisioning.model.readings.kernel import KernelLog
from provisioning.model.readings.storage import FileSystem, Pool, Smart


@dataclass(frozen=True)
class Boot:
    id: str
    uptime: float


@dataclass(frozen=True)
class Unit:
    is_active: bool
    active_since: int


@dataclass(frozen=True)
class Modules:
    ofed: str | None
    has_peermem: bool
    has_open_driver: bool
    kernel: tuple[int, ...]


@dataclass(frozen=True)
class CpuSpeed:
    fastest_mhz: float | None
    lowest_cap: float | None
    """The share of its top speed that the most restricted core may use."""


@dataclass(frozen=True)
class ContainerRun:
    gpus: int
    complaint: str


@dataclass(frozen=True)
class Readings:
    """A field is None if it was not asked for, or is named in `unreadable` or `hung`."""

    boot: Boot | None = None
    gpus: GpuReport | None = None
    nvlinks: tuple[NvLinks, ...] | None = None
    nvlink_errors: tuple[NvLinks, ...] | None = None
    topology: Topology | None = None
    units: Mapping[str, Unit] | None = None
    kernel: KernelLog | None = None
    pci: tuple[PciFunction, ...] | None = None
    modules: Modules | None = None
    ports: Ports | None = None
    pools: tuple[Pool, ...] | None = None
    unmounted: tuple[str, ...] | None = None
    smart: tuple[Smart, ...] | None = None
    file_systems: tuple[FileSystem, ...] | None = None
    container: ContainerRun | None = None
    gpu_exporter: ExportedGpus | None = None
    cpu: CpuSpeed | None = None
    unreadable: Mapping[str, str] = field(default_factory=dict)
    hung: Mapping[str, str] = field(default_factory=dict)
