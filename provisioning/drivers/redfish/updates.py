"""Hands a firmware package to a BMC. Each way returns the id of its job."""

import hashlib
import json
import re
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.control import Control, job_named_in
from provisioning.drivers.redfish.fields import Resource, link, text
from provisioning.drivers.redfish.oem import dell
from provisioning.drivers.redfish.parts import firmware_entries
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.transport import Stream
from provisioning.model.baseline import PreviousFirmware
from provisioning.model.errors import Cancelled, RackctlError

_CHUNK = 2**18
# Immediate lets an iDRAC reboot the host by itself. A package that needs no reboot is applied at once either way.
_ON_RESET = {"@Redfish.OperationApplyTime": "OnReset"}


def takes_uploads(control: Control) -> bool:
    return link(_service(control), "MultipartHttpPushUri") is not None


def upload(control: Control, file: Path, name: str, checksum: str, timeout: float) -> str | None:
    target, boundary = str(link(_service(control), "MultipartHttpPushUri")), secrets.token_hex(16)
    parameters = json.dumps({"Targets": [], **_ON_RESET, "Oem": {}})
    head = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="UpdateParameters"\r\n'
        f"Content-Type: application/json\r\n\r\n{parameters}\r\n"
        f'--{boundary}\r\nContent-Disposition: form-data; name="UpdateFile"; '
        f'filename="{re.sub(r"[^A-Za-z0-9._-]", "_", name)}"\r\nContent-Type: application/octet-stream\r\n\r\n'
    ).encode()
    tail, cancel = f"\r\n--{boundary}--\r\n".encode(), control.session.transport.access.cancel
    try:
        size, opened = file.stat().st_size, file.open("rb")
    except OSError as error:
        raise RackctlError(f"Cannot read {file} any more: {error.strerror}. Put it back, and run this again.") from None

    def chunks() -> Iterator[bytes]:
        yield head
        yield from _checked_chunks(opened, size, checksum, cancel)
        yield tail

    with opened:
        body = Stream(f"multipart/form-data; boundary={boundary}", len(head) + size + len(tail), chunks(), timeout)
        return job_named_in(control.session.write("POST", target, body))


def _checked_chunks(file: BinaryIO, size: int, checksum: str, cancel: threading.Event) -> Iterator[bytes]:
    """A file that has changed since it was checked breaks the request off before its end."""
    algorithm, _, digits = checksum.partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    while chunk := file.read(min(_CHUNK, size - file.tell())):
        if cancel.is_set():
            raise Cancelled
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != digits:
        raise RackctlError(f"{file.name} has changed since it was checked. Put it back, and run this again.")


def pull(control: Control, url: str) -> str | None:
    return _simple_update(control, {"ImageURI": url, "TransferProtocol": url.partition(":")[0].upper(), **_ON_RESET})


def previous_versions(server: Server) -> list[PreviousFirmware]:
    entries = (firmware_entries(server.tree) or ()) if server.is_dell else ()
    found = ((dell.previous_firmware(each), text(each, "Version"), text(each, "@odata.id")) for each in entries)
    return [PreviousFirmware(device, version, uri) for device, version, uri in found if device and version and uri]


def roll_back(control: Control, previous: PreviousFirmware) -> str | None:
    """Dell's script sends no more than this, and its job then waits for a reboot."""
    return _simple_update(control, {"ImageURI": previous.uri})


def _simple_update(control: Control, body: Resource) -> str | None:
    target = text(_service(control), "Actions", "#UpdateService.SimpleUpdate", "target")
    if target is None:
        raise errors.Unsupported("the BMC offers no SimpleUpdate")
    return job_named_in(control.session.write("POST", target, body))


def _service(control: Control) -> Resource | None:
    tree = control.server().tree
    return tree.follow(tree.root, "UpdateService")
