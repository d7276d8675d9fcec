"""What drivers need from beside them. A workflow passes these in."""

from typing import Protocol

from provisioning.model.password_note import PasswordNote


class CertificatePins(Protocol):
    def pin_or_get(self, endpoint: str, fingerprint: str) -> str:
        """The fingerprint pinned for this endpoint, which is the given one at first sight."""


class LoginLedger(Protocol):
    """Remembers a BMC login while it is open, so that one left by a killed run can be closed."""

    def left_open(self) -> tuple[str, str] | None:
        """The login's URI and what tells it from a later one with that URI."""

    def opened(self, uri: str, origin: str) -> None: ...

    def closed(self) -> None: ...


class PasswordMemory(Protocol):
    def was_replaced(self, endpoint: str) -> bool:
        """Whether the site's password is the likelier one."""

    def set_replaced(self, endpoint: str, replaced: bool) -> None: ...

    def note(self, endpoint: str) -> PasswordNote | None: ...

    def notes(self) -> dict[str, PasswordNote]: ...

    def set_note(self, endpoint: str, note: PasswordNote) -> None: ...

    def count_refusal(self, endpoint: str) -> None: ...

    def seconds_until_safe(self, endpoint: str) -> float:
        """0 if one more refusal would not get this host blocked."""
