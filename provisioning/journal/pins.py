"""Pinned BMC certificates and SSH host keys, a file each, so that OpenSSH reads the very same pins."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from provisioning.model.errors import working_in
from provisioning.model.permissions import make_private_folder, private_mode


class _PinFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        make_private_folder(folder)

    def path(self, name: str) -> Path:
        return self._folder / quote(name, safe=":")

    def forget(self, name: str) -> None:
        with working_in(self._folder):
            self.path(name).unlink(missing_ok=True)

    def _read(self, name: str) -> str | None:
        with working_in(self._folder), suppress(FileNotFoundError):
            return self.path(name).read_text().strip()
        return None

    def _write(self, name: str, line: str) -> None:
        with working_in(self._folder):
            descriptor, draft = tempfile.mkstemp(dir=self._folder, prefix=".")
            try:
                with os.fdopen(descriptor, "w") as file:
                    os.fchmod(descriptor, private_mode(Path(draft)))
                    file.write(line + "\n")
                    file.flush()
                    os.fsync(descriptor)
                Path(draft).replace(self.path(name))
            finally:
                Path(draft).unlink(missing_ok=True)


class Certificates(_PinFiles):
    """SHA-256 fingerprints by BMC address."""

    def get(self, endpoint: str) -> str | None:
        return self._read(endpoint)

    def pin(self, endpoint: str, fingerprint: str) -> None:
        self._write(endpoint, fingerprint)

    def pin_or_get(self, endpoint: str, fingerprint: str) -> str:
        if (pinned := self.get(endpoint)) is None:
            self.pin(endpoint, fingerprint)
        return fingerprint if pinned is None else pinned


class HostKeys(_PinFiles):
    """known_hosts files by node name. A key is written `type base64`."""

    def get(self, node: str) -> str | None:
        text = self._read(node)
        return None if text is None else " ".join(text.split()[1:3])

    def pin(self, node: str, key: str) -> None:
        self._write(node, f"{node.lower()} {key}")


class CertificatesInMemory:
    """For a command that runs without a site, and so leaves no file behind."""

    def __init__(self) -> None:
        self._pins: dict[str, str] = {}

    def pin_or_get(self, endpoint: str, fingerprint: str) -> str:
        return self._pins.setdefault(endpoint, fingerprint)
