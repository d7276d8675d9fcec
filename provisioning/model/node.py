"""A node as the rack sheet describes it."""

import re
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from provisioning.model.secret import Secret

_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
is_ipv4 = re.compile(rf"({_OCTET}\.){{3}}{_OCTET}").fullmatch
"""Many times faster than `ipaddress`, which counts in a sheet of thousands."""
CABLE_COLUMNS = tuple((f"switch_{number}", f"switch_port_{number}") for number in range(2, 10))
"""For the cables of a bond. The boot cable's are `switch` and `switch_port`."""
_HOST_NAME = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,62})(\.[a-z0-9_][a-z0-9_-]{0,62})*\.?")


@dataclass(frozen=True, slots=True)
class Endpoint:
    scheme: str
    host: str
    port: int

    @classmethod
    @cache
    def parse(cls, text: str) -> "Endpoint":
        """Read a host, `host:port` or URL. Raises ValueError with the reason."""
        if is_ipv4(text):
            return cls("https", text, 443)
        if "://" not in text:
            bare_ipv6 = text.count(":") > 1 and not text.startswith("[")
            text = f"https://[{text}]" if bare_ipv6 else f"https://{text}"
        try:
            url = urlsplit(text)
            host, port = url.hostname or "", url.port
        except ValueError:
            raise ValueError("it is not a host, host:port or URL") from None
        if url.scheme not in ("https", "http"):
            raise ValueError("a URL must start with https:// or http://")
        if url.username is not None:
            raise ValueError("a login does not belong in an address")
        if url.path.rstrip("/") not in ("", "/redfish", "/redfish/v1") or url.query:
            raise ValueError("it must not have a path")
        if ":" in host or re.fullmatch(r"[\d.]+", host):
            try:
                host = str(ip_address(host))
            except ValueError:
                raise ValueError("it is not a valid IP address") from None
        elif not _HOST_NAME.fullmatch(host):
            raise ValueError("it is not a valid host name")
        return cls(url.scheme, host, port or (443 if url.scheme == "https" else 80))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Cable(NamedTuple):
    """The switch's end of an Ethernet cable."""

    switch: str | None = None
    port: str | None = None

    def __str__(self) -> str:
        return " ".join(f"{what} {name}" for what, name in (("switch", self.switch), ("port", self.port)) if name)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    bmc: str
    service_tag: str | None = None
    rack: str | None = None
    unit: int | None = None
    profile: str | None = None
    ip: str | None = None
    switch: str | None = None
    switch_port: str | None = None
    password: Secret | None = None
    network: tuple[tuple[str, str], ...] = ()
    """The cells of the columns that the profiles' networks add, each with its column."""

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.parse(self.bmc)

    @property
    def addresses(self) -> dict[str, str]:
        """Beside `ip`, by their columns."""
        return {column: cell for column, cell in self.network if not any(column in each for each in CABLE_COLUMNS)}

    @property
    def cables(self) -> list[Cable]:
        """The boot cable comes first, even if the sheet says nothing of it."""
        cells = dict(self.network)
        further = (Cable(cells.get(switch), cells.get(port)) for switch, port in CABLE_COLUMNS)
        return [Cable(self.switch, self.switch_port), *filter(any, further)]
