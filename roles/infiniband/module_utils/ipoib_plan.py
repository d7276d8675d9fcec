"""The addresses of IPoIB, and their files for systemd-networkd. It does no I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_interface

_MTUS = range(68, 65521)


@dataclass(frozen=True)
class Port:
    interface: str
    address: str
    mtu: int | None


@dataclass(frozen=True)
class Link:
    """An interface as the kernel has it now."""

    is_ipoib: bool
    is_up: bool
    mtu: int
    addresses: tuple[str, ...]


def network_file(port: Port) -> str:
    mtu = f"MTUBytes={port.mtu}\n" if port.mtu else ""
    return f"""# Managed by rackctl.
[Match]
Name={port.interface}

[Link]
# Racks often arrive before their fabric.
RequiredForOnline=no
{mtu}
[Network]
Address={port.address}
ConfigureWithoutCarrier=yes
LinkLocalAddressing=no
IPv6AcceptRA=no
"""


def port_in(text: str) -> Port:
    values = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    return Port(values.get("Name", ""), values.get("Address", ""), int(values.get("MTUBytes", 0)) or None)


def has_address(link: Link, address: str) -> bool:
    return ip_interface(address) in map(ip_interface, link.addresses)


def _mistakes_in(port: Port, links: Mapping[str, Link]) -> Iterator[str]:
    if not (port.interface in links and links[port.interface].is_ipoib):
        there = ", ".join(name for name, each in links.items() if each.is_ipoib) or "none, so see `dmesg`"
        yield f"the node has no IPoIB interface {port.interface!r}. It has {there}"
    if port.mtu is not None and port.mtu not in _MTUS:
        yield f"the MTU of {port.interface} must be from {_MTUS[0]} to {_MTUS[-1]}"
    try:
        network = ip_interface(port.address).network
    except ValueError:
        network = None
    if network is None or not re.fullmatch(r"[0-9a-fA-F.:]+/\d+", port.address):
        yield f"{port.address!r} is no address with a prefix, such as 198.51.100.11/24"
        return
    for name, link in links.items():
        # Its route would take traffic from that interface.
        if not link.is_ipoib and any(network.overlaps(ip_interface(each).network) for each in link.addresses):
            yield f"{port.address} overlaps the network of {name}. Give IPoIB a subnet of its own"


def mistakes(ports: Sequence[Port], links: Mapping[str, Link]) -> list[str]:
    names = [each.interface for each in ports]
    twice = [f"{name} is listed twice" for name in dict.fromkeys(names) if names.count(name) > 1]
    return [*twice, *(mistake for each in ports for mistake in _mistakes_in(each, links))]


def commands(before: Port | None, wanted: Port | None, link: Link | None) -> tuple[list[tuple[str, ...]], bool]:
    """The arguments for `ip`, and whether they could disturb a job. Only an address of ours is ever removed."""
    if link is None or not link.is_ipoib:
        return [], False
    found: list[tuple[str, ...]] = []
    if before and has_address(link, before.address) and not (wanted and wanted.address == before.address):
        found.append(("address", "delete", before.address, "dev", before.interface))
    is_in_use = bool(link.addresses)
    # The fabric may allow less than was asked for, and asking again would not change that.
    if wanted and wanted.mtu not in (None, link.mtu) and not (is_in_use and before and before.mtu == wanted.mtu):
        found.append(("link", "set", "dev", wanted.interface, "mtu", str(wanted.mtu)))
    disturbs = is_in_use and bool(found)
    if wanted and (found or not has_address(link, wanted.address)):
        found.append(("address", "replace", wanted.address, "dev", wanted.interface))
    if wanted and not link.is_up:
        found.append(("link", "set", "dev", wanted.interface, "up"))
    return found, disturbs
