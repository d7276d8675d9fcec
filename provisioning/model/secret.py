"""Passwords and keys, wrapped so that printing one by accident shows nothing."""

import html
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, quote_plus


@dataclass(frozen=True)
class Secret:
    value: str = field(repr=False)

    @cached_property
    def spellings(self) -> frozenset[str]:
        """As a server may quote it: in JSON, in a page or in an address."""
        value = self.value
        in_json = [json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False)]
        escaped = [*in_json, *(each.replace("/", "\\/") for each in in_json), html.escape(value)]
        return frozenset({value, *escaped, quote(value, errors="replace"), quote_plus(value, errors="replace")} - {""})


@dataclass(frozen=True)
class Login:
    user: str
    password: Secret
    factory_password: Secret | None = None
    """One that the BMC may still have, and that is to be replaced."""
    lacks_site_password: bool = False
    """`password` is the factory's, only because the variable with the site's is not set."""
    new_password: Secret | None = None
    """The one that is taking the place of `password`, which some BMCs may have already."""

    @property
    def site_passwords(self) -> list[Secret]:
        return [self.password, *filter(None, [self.new_password])]

    @property
    def secrets(self) -> list[Secret]:
        return [*self.site_passwords, *filter(None, [self.factory_password])]


def redact(text: str, secrets: Iterable[Secret]) -> str:
    # The longest first, since one password can begin with another.
    for spelling in sorted({each for secret in secrets for each in secret.spellings}, key=len, reverse=True):
        text = text.replace(spelling, "[redacted]")
    return text


def without_url_logins(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "[redacted]@", text)
