"""What drivers need from beside them. A workflow passes these in."""

from typing import Protocol


class CertificatePins(Protocol):
    def pin_or_get(self, endpoint: str, fingerprint: str) -> str:
        """The fingerprint pinned for this endpoint, which is the given one at first sight."""


class LoginLedger(Protocol):
    """Remembers a BMC login while it is open, so that one left by a killed run can be closed."""

    def left_open(self) -> tuple[str, str] | None:
        """The login's URI and creation time."""

    def opened(self, uri: str, created: str) -> None: ...

    def closed(self) -> None: ...
