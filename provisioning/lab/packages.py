"""The lab's firmware packages, and its catalogue in Dell's format."""

import gzip
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from provisioning.lab import xe9680
from provisioning.lab.components import COMPONENTS

FOLDER = "lab/packages"
_PADDING = 64 * 1024


@dataclass(frozen=True)
class Package:
    """It is the first line of its file."""

    component: str
    version: str
    flaw: str | None = None
    """A fault that every server which takes it gets."""

    @classmethod
    def read(cls, head: bytes) -> "Package | None":
        try:
            return cls(**json.loads(head.partition(b"\n")[0]))
        except (ValueError, TypeError):
            return None

    def write(self, site: Path, size: int = _PADDING) -> dict[str, str]:
        """Returns its entry for a profile."""
        name = f"{FOLDER}/{self.component}{'_bad' if self.flaw else ''}_WN64_{self.version}.EXE"
        (site / FOLDER).mkdir(parents=True, exist_ok=True)
        with (site / name).open("w+b") as file:
            file.write(json.dumps(asdict(self)).encode() + b"\n")
            file.truncate(size)
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        component = COMPONENTS[self.component]
        activation = {"at once": "immediate", "after an AC cycle": "ac_cycle"}.get(component.takes_effect)
        entry = {"component": component.name, "version": self.version, "package": name}
        return entry | {"checksum": f"sha256:{checksum}"} | ({"activation": activation} if activation else {})


def write_packages(site: Path, host: str) -> dict[str, dict[str, str]]:
    """A newer package for each component, and the catalogue that lists them at this host."""
    entries = {key: Package(key, each.newer_version).write(site) for key, each in COMPONENTS.items()}
    manifest = Element("Manifest", baseLocation=host, baseLocationAccessProtocols="HTTP")
    for key, entry in entries.items():
        component = COMPONENTS[key]
        listed = SubElement(
            manifest,
            "SoftwareComponent",
            path=Path(entry["package"]).name,
            vendorVersion=entry["version"],
            packageType="LW64",
            hash=entry["checksum"].removeprefix("sha256:"),
            hashAlgorithm="SHA256",
            rebootRequired=str(component.takes_effect not in ("at once", "after an iDRAC restart")).lower(),
        )
        SubElement(SubElement(listed, "Name"), "Display", lang="en").text = f"{component.name} (synthetic)"
        SubElement(listed, "ComponentType", value="BIOS" if key == "bios" else "FRMW")
        device = SubElement(SubElement(listed, "SupportedDevices"), "Device", componentID=str(component.software_id))
        if component.pci:
            ids = zip(("vendorID", "deviceID", "subVendorID", "subDeviceID"), component.pci, strict=True)
            SubElement(device, "PCIInfo", dict(ids))
        brand = SubElement(SubElement(listed, "SupportedSystems"), "Brand")
        SubElement(brand, "Model", systemID=f"{xe9680.SYSTEM_ID:04X}")
    (site / "lab/Catalog.xml.gz").write_bytes(gzip.compress(tostring(manifest, "utf-16")))
    return entries
