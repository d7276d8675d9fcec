"""Finds each service tag's BMC among addresses that the user names. It sends one request to each, and no password."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from ipaddress import ip_network
from pathlib import Path

from provisioning.drivers.dhcp_leases import present_leases
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.identity import identify, tag_in_host_name
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import has_range, spelled_out
from provisioning.model.node import Endpoint, Node
from provisioning.rules.causes import finding
from provisioning.site.folder import Site
from provisioning.site.rack_columns import COLUMNS
from provisioning.site.text_file import read_text, require_new, write_new
from provisioning.workflows.context import Context
from provisioning.workflows.node.passwords import hide_from_git

MOST_ADDRESSES = 8192


@dataclass(frozen=True)
class Located:
    node: Node
    bmc: str | None
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Search:
    nodes: Sequence[Located]
    others: Mapping[str, str]
    """The addresses of tags that the sheet does not have."""


def candidates(context: Context, lease_files: Sequence[Path], address_ranges: Sequence[str]) -> dict[str, str | None]:
    """Each address, with the host name that it gave the DHCP server."""
    found: dict[str, str | None] = {each: None for text in address_ranges for each in _addresses(text)}
    for path in lease_files:
        if (leases := present_leases(read_text(path), context.clock.now())) is None:
            raise RackctlError(
                f"{path} holds no lease of ISC's DHCP server, dnsmasq or Kea. Give --leases a lease file."
            )
        found |= {each.address: each.hostname for each in leases}
    if not 0 < len(found) <= MOST_ADDRESSES:
        raise RackctlError(
            f"You gave {len(found)} addresses, but a search takes 1 to {MOST_ADDRESSES}. "
            "Give a --range, or a --leases file with leases that have not expired."
        )
    return found


def _addresses(text: str) -> list[str]:
    try:
        if "/" not in text or has_range(text):
            return [Endpoint.parse(each).host for each in spelled_out(text, MOST_ADDRESSES)]
        network = ip_network(text, strict=False)
        if network.num_addresses > MOST_ADDRESSES:
            raise ValueError(f"it has more than {MOST_ADDRESSES} addresses")
        return list(map(str, network.hosts()))
    except ValueError as error:
        raise RackctlError(
            f"'{text}' is not a usable range: {error}. Write it like 192.0.2.0/24 or 192.0.2.[1-64]."
        ) from None


def locate(
    context: Context,
    nodes: Sequence[Node],
    addresses: Mapping[str, str | None],
    given_port: int | None,
    out: Path | None,
    on_done: Callable[[], None],
) -> Search:
    """Writes the sheet to `out`, with the addresses that were found."""
    if out:
        require_new(out)
    access = context.new_bmc_access(None)
    in_the_sheet = {node.endpoint.port for node in context.site.nodes if node.bmc and node.endpoint.scheme == "https"}
    port = given_port or (in_the_sheet.pop() if len(in_the_sheet) == 1 else 443)

    def ask(address: str) -> tuple[str, bool] | None:
        """Its tag, and whether the BMC told it. Otherwise it is taken from the host name in the DHCP lease."""
        try:
            tag = identify(Endpoint("https", address, port), access).tag
        except BmcError:
            return None
        finally:
            on_done()
        by_name = tag_in_host_name(addresses[address] or "")
        return (tag.upper(), True) if tag else (by_name.upper(), False) if by_name else None

    places: dict[str, dict[str, bool]] = defaultdict(dict)
    for address, said in zip(addresses, context.in_parallel(ask, addresses), strict=True):
        if said:
            places[said[0]][address if port == 443 else str(Endpoint("https", address, port))] = said[1]
    known = {node.service_tag for node in context.site.nodes}
    others = {tag: ", ".join(found) for tag, found in places.items() if tag not in known}
    search = Search([_judged(node, places.get(str(node.service_tag), {})) for node in nodes], others)
    if out:
        if any(node.password for node in context.site.nodes) and (ignore := hide_from_git(out)):
            context.notices.append(f"Added {out.name} to {ignore}, since it has BMC passwords.")
        write_new(out, _sheet_with(context.site, search))
        context.notices.append(f"Wrote {out}. It has only the columns that rackctl reads.")
    return search


def _judged(node: Node, places: Mapping[str, bool]) -> Located:
    if not places:
        return Located(node, None, [finding("bmc.not_found", f"no address answered with the tag {node.service_tag}")])
    if len(places) > 1:
        evidence = f"{node.service_tag} answers at {', '.join(places)}"
        return Located(node, None, [finding("identity.duplicate", evidence)])
    [(address, is_certain)] = places.items()
    found = [] if is_certain else [finding("bmc.tag_unconfirmed", f"{address} is known only by its DHCP name")]
    if node.bmc and node.endpoint != Endpoint.parse(address):
        found.append(finding("bmc.moved", f"the sheet says {node.bmc}, and {node.service_tag} is at {address}"))
    return Located(node, address, found)


def _sheet_with(site: Site, search: Search) -> str:
    found = {each.node.name: each.bmc for each in search.nodes if each.bmc}
    nodes = [replace(node, bmc=found.get(node.name, node.bmc)) for node in site.nodes]
    rows = [asdict(node) | {"password": node.password and node.password.value} | dict(node.network) for node in nodes]
    text, columns = io.StringIO(), (*COLUMNS, *site.network_columns)
    used = [each for each in columns if each == "bmc" or any(row.get(each) is not None for row in rows)]
    writer = csv.DictWriter(text, used, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | {"rack": row["rack"] or "-"} for row in rows)
    return text.getvalue()
