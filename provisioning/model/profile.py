"""A profile: what a good node is."""

from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, model_validator


class Section(BaseModel):
    """A part of a file that people write: frozen, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)


def matches(text: str | None, pattern: str) -> bool:
    """Shell-style matching in any letter case, and with any kind or number of spaces."""
    return text is not None and fnmatchcase(*(" ".join(each.lower().split()) for each in (text, pattern)))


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
    min_gb: PositiveFloat
    """Smaller drives, such as the members of the OS mirror, are not data drives."""


class OsDisk(Section):
    model: str | None = None
    serial: str | None = None
    min_gb: PositiveFloat | None = None
    max_gb: PositiveFloat | None = None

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
        return ", ".join(f"{key} {value}" for key, value in self.model_dump(exclude_none=True).items())


class Boot(Section):
    ports: tuple[str, ...] = Field(min_length=1)
    """Patterns of NIC ids, the preferred one first."""
    method: Literal["pxe", "http"] = "pxe"


class FirmwareVersion(Section):
    component: str
    version: str


class Profile(Section):
    model: str | None = None
    gpus: Gpus | None = None
    infiniband_ports: Parts | None = None
    data_drives: DataDrives | None = None
    psus: Parts | None = None
    memory_gib: PositiveFloat | None = None
    boot: Boot | None = None
    os_disk: OsDisk | None = None
    bios: dict[str, str] = Field(default_factory=dict)
    firmware: tuple[FirmwareVersion, ...] = ()
