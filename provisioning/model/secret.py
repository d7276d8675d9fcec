"""Passwords and keys, wrapped so that printing one by accident shows nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Secret:
    value: str = field(repr=False)


@dataclass(frozen=True)
class Login:
    user: str
    password: Secret


def redact(text: str, secrets: Iterable[Secret]) -> str:
    for secret in secrets:
        if secret.value:
            text = text.replace(secret.value, "[redacted]")
    return text
