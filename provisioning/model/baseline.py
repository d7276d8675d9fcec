"""The firmware that a profile asks for."""

import re
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from provisioning.model.hardware import Firmware
from provisioning.model.section import Section, matches

Activation = Literal["immediate", "reboot", "ac_cycle"]
WEB_SCHEMES = ("http", "https")
_SCHEMES = (*WEB_SCHEMES, "nfs", "cifs", "tftp")
_HASHES = {64: "sha256", 32: "md5"}


class FirmwareVersion(Section):
    component: str = Field(min_length=1)
    version: str = Field(min_length=1)
    ids: tuple[str, ...] = ()
    """Dell's component ids, or PCI ids. With them, `component` is only a label."""
    package: str | None = None
    checksum: str | None = None
    activation: Activation | None = None

    @field_validator("checksum")
    @classmethod
    def _names_its_algorithm(cls, text: str | None) -> str | None:
        if text is None:
            return None
        algorithm, _, digits = text.strip().lower().rpartition(":")
        if not re.fullmatch("[0-9a-f]+", digits) or (algorithm or "sha256") != _HASHES.get(len(digits)):
            raise ValueError("write sha256: and the 64 digits that sha256sum prints, or md5: and 32")
        return f"{algorithm or 'sha256'}:{digits}"

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if self.scheme not in (None, *_SCHEMES):
            raise ValueError(f"a package's URL starts with one of {', '.join(_SCHEMES)}")
        if self.scheme and "@" in urlsplit(str(self.package)).netloc:
            raise ValueError("a login does not belong in a package's URL")
        if self.package and self.scheme in (None, *WEB_SCHEMES) and not self.checksum:
            raise ValueError("a package needs its checksum, as in sha256:DIGITS")
        return self

    @property
    def scheme(self) -> str | None:
        """None for a file."""
        scheme, is_url, _ = (self.package or "").partition("://")
        return scheme.lower() if is_url else None

    def covers(self, device: Firmware) -> bool:
        if self.ids:
            return any(each.upper() in (device.software_id, device.pci_id) for each in self.ids)
        return matches(device.name, self.component) or matches(device.id, self.component)

    def __str__(self) -> str:
        return f"{self.component} {self.version}"


@dataclass(frozen=True)
class PreviousFirmware:
    """An earlier version that the BMC has kept for one device."""

    device: str
    version: str
    uri: str


@dataclass(frozen=True)
class Release:
    """A package in a vendor's catalogue."""

    name: str
    version: str
    date: str
    path: str
    checksum: str
    needs_reboot: bool
    ids: frozenset[str]
    prerequisite: str = ""
