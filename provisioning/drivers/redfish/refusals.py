"""The messages in a BMC's replies, and the wording of a refusal: the most telling message first, and the remedy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from provisioning.drivers.redfish.errors import Refused
from provisioning.drivers.redfish.fields import Resource, objects, text
from provisioning.model.secret import Secret, redact, without_url_logins

MUST_CHANGE_PASSWORD = frozenset({"SWC1908", "PasswordChangeRequired"})
LOCKDOWN = frozenset({"SYS406", "SYS291", "BIOS031", "NIC025", "STOR087", "LC087", "RAC095", "RAC1201", "SRV128"})
LIFECYCLE_IN_USE = frozenset({"BIOS009", "NIC009", "STOR032", "SRV118", "SRV125"})
LIFECYCLE_DISABLED = frozenset(
    {"BIOS010", "NIC010", "STOR031", "JCP025", "RED093", "RAC0689", "RAC0772", "RAC1155", "SRV043", "SRV119"}
)
DEPENDS_ON_ANOTHER_VALUE = frozenset({"SYS410", "SYS444"})
_ADVICE = {
    "STOR060": (
        "A boot card says so after its drives were decommissioned. Reset its configuration, which deletes its volumes "
        "(`racadm storage resetconfig:CONTROLLER`, or DellRaidService.ResetConfig), and reboot the server so that "
        "the job runs. Then run the same command again."
    ),
    **dict.fromkeys(
        ("SYS011", "LC068", "RAC0679", "RED014", "STOR023", "STOR024"),
        "Another job is in the way. Let it run, or delete it with `rackctl bmc jobs NODE --clear`.",
    ),
    **dict.fromkeys(("LIC501", "SWC0242", "SYS319"), "Give the iDRAC the licence that this needs."),
    **dict.fromkeys(("SYS479", "InsufficientPrivilege"), "Give the BMC's user the Administrator role."),
}
_TELLING = LOCKDOWN | LIFECYCLE_IN_USE | LIFECYCLE_DISABLED | _ADVICE.keys()
_LONGEST_MESSAGE = 400
_MOST_MESSAGES = 50


@dataclass(frozen=True)
class Message:
    full_id: str
    text: str
    severity: str | None

    @property
    def id(self) -> str:
        """Without the registry prefix, which varies with the firmware."""
        return self.full_id.rpartition(".")[2]

    def __str__(self) -> str:
        return f"{self.full_id} {self.text}".strip()


def messages_in(body: Resource | None) -> list[Message]:
    error = body["error"] if body and isinstance(body.get("error"), dict) else body
    found = [
        Message(text(each, "MessageId") or "", text(each, "Message") or "", text(each, "Severity"))
        for each in objects(error, "@Message.ExtendedInfo")
    ]
    general = Message(text(error, "code") or "", text(error, "message") or "", None)
    return [each for each in dict.fromkeys(found or [general]) if str(each)]


def with_safe_messages(value: Any, secrets: list[Secret], key: str = "") -> Any:
    """A log entry or a job can quote what was sent to the BMC, and its message goes into tickets."""
    if isinstance(value, dict):
        return {name: with_safe_messages(each, secrets, name) for name, each in value.items()}
    if isinstance(value, list):
        return [with_safe_messages(each, secrets, key) for each in value]
    is_message = isinstance(value, str) and key in ("Message", "MessageArgs")
    return redact(without_url_logins(value), secrets) if is_message else value


def names_its_cause(message_ids: frozenset[str]) -> bool:
    return bool(message_ids & _TELLING)


def advice_for(refusal: Refused) -> str | None:
    return next((advice for message_id, advice in _ADVICE.items() if message_id in refusal.message_ids), None)


def _vagueness(message_id: str) -> int:
    """Dell's SYS4xx and the standard's messages are about the form of a request. Dell's others are about a device."""
    if message_id in _TELLING:
        return 0
    if re.fullmatch(r"[A-Z]+\d+", message_id):
        return 2 if re.fullmatch(r"SYS4\d\d", message_id) else 1
    return 4 if message_id in ("GeneralError", "Success") else 3


def quote(status: int, messages: Sequence[Message], secrets: Sequence[Secret]) -> str:
    in_order = sorted(messages, key=lambda each: _vagueness(each.id))
    said = [redact(str(each), secrets)[:_LONGEST_MESSAGE] for each in in_order[:_MOST_MESSAGES]]
    more = [f"and {len(in_order) - len(said)} more"] if len(in_order) > len(said) else []
    return f"HTTP {status} {'; '.join(said + more)}".strip()


@contextmanager
def following(first: Refused) -> Iterator[None]:
    """For another way to ask the same. If that is refused too, neither refusal hides the other."""
    try:
        yield
    except Refused as second:
        telling, other = sorted((second, first), key=lambda each: min(map(_vagueness, each.message_ids), default=3))
        message = str(telling) if str(telling) == str(other) else f"{telling} (asked in another way: {other})"
        raise Refused(message, telling.status, first.message_ids | second.message_ids) from None
