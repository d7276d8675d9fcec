"""Reads Dell's Catalog.xml or Catalog.xml.gz, a component at a time."""

import gzip
import re
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

from provisioning.model.baseline import Release
from provisioning.model.errors import RackctlError

_PCI_KEYS = ("vendorID", "deviceID", "subVendorID", "subDeviceID")
_FOR_THE_OS = "DRVR"
_HASHES = {"sha256": 64, "md5": 32}


def read_catalog(path: Path, system_id: int, shown_as: str) -> tuple[str, list[Release]]:
    """Where the packages are, and the releases that an iDRAC of this model can apply."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            events = iterparse(gzip.GzipFile(fileobj=file) if is_packed else file, ("start", "end"))
            manifest, depth, releases = next(events)[1], 1, []
            if manifest.tag != "Manifest":
                raise ParseError(f"it starts with <{manifest.tag[:40]}>, not <Manifest>")
            base = _base(manifest)
            for event, element in events:
                depth += 1 if event == "start" else -1
                if event == "end" and depth == 1:
                    # Those under Prerequisites are old stepping stones, and lie deeper.
                    if element.tag == "SoftwareComponent" and (release := _release(element, system_id)):
                        releases.append(release)
                    element.clear()
    except (ParseError, EOFError, zlib.error, gzip.BadGzipFile, LookupError, ValueError) as error:
        raise RackctlError(f"{shown_as} is not a whole Dell catalogue: {error}. Fetch Catalog.xml.gz again.") from None
    except OSError as error:
        raise RackctlError(f"Cannot read {shown_as}: {error.strerror}. Check the path.") from None
    return base, releases


def _base(manifest: Element) -> str:
    """Empty for a repository whose packages lie beside its catalogue."""
    host, protocols = manifest.get("baseLocation", ""), manifest.get("baseLocationAccessProtocols", "HTTPS").upper()
    return host if "://" in host or not host else f"{'http' if protocols == 'HTTP' else 'https'}://{host}"


def _release(component: Element, system_id: int) -> Release | None:
    models = {each.get("systemID", "").upper().zfill(4) for each in component.iterfind("SupportedSystems/Brand/Model")}
    kinds = {each.get("value") for each in component.iterfind("ComponentType")}
    path, version = component.get("path"), component.get("vendorVersion") or component.get("dellVersion")
    is_for_idrac = component.get("packageType") in ("LW64", "LWXP") and _FOR_THE_OS not in kinds
    if not (f"{system_id:04X}" in models and is_for_idrac and path and version and (checksum := _checksum(component))):
        return None
    devices = component.findall("SupportedDevices/Device")
    cards = (
        ":".join(card.get(key, "").upper().zfill(4) for key in _PCI_KEYS)
        for each in devices
        for card in each.iter("PCIInfo")
    )
    return Release(
        name=(component.findtext("Name/Display") or "").strip(),
        version=version,
        date=component.get("dateTime", ""),
        path=path,
        checksum=checksum,
        needs_reboot=component.get("rebootRequired", "true").lower() != "false",
        ids=frozenset({*(each.get("componentID", "") for each in devices), *cards}),
        prerequisite=", ".join(
            each.get("version") or each.get("path") or "unnamed" for each in component.iter("Dependency")
        ),
    )


def _checksum(component: Element) -> str | None:
    given = {each.get("algorithm", "").lower(): each.text for each in component.iterfind("Cryptography/Hash")}
    given |= {
        "md5": component.get("hashMD5") or given.get("md5"),
        component.get("hashAlgorithm", "").lower(): component.get("hash"),
    }
    usable = (
        name for name, length in _HASHES.items() if re.fullmatch(f"[0-9a-fA-F]{{{length}}}", given.get(name) or "")
    )
    return next((f"{name}:{str(given[name]).lower()}" for name in usable), None)
