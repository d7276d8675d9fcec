"""Whether MAAS can install these nodes at their addresses. `doctor`, `up` and `reimage` ask the same."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from typing import TypeVar

from provisioning.drivers.maas import errors as maas
from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.installation import Subnets, read_installation
from provisioning.drivers.maas.machines import Machines
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.maas import Holder, Installation, Range, Subnet
from provisioning.model.names import fold
from provisioning.model.network import Network
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.rules import maas_network, maas_readiness
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import unprotected
from provisioning.rules.network_plan import why_not_buildable
from provisioning.site.folder import Site

_TRIES = 3
Read = TypeVar("Read")


class Reservations:
    """Shared by the nodes of a run, so that each subnet is dealt with once."""

    def __init__(self, subnets: Subnets, nodes: Sequence[Node]) -> None:
        self._subnets, self._nodes = subnets, nodes
        self._lock, self._protected = threading.Lock(), set[int]()

    def protect(self, subnet_id: int, announce: Callable[[str], None]) -> Finding | None:
        with self._lock:
            if subnet_id in self._protected:
                return None
            subnet, ranges = self._read(subnet_id)
            if subnet and ranges and subnet.is_managed:
                for each in ranges:
                    announce(f"reserve {each} in MAAS")
                    self._subnets.reserve(each)
                subnet, ranges = self._read(subnet_id)
            if ranges:
                return finding("address.unusable", f"it has no address, and MAAS could give it the sheet's {ranges[0]}")
            self._protected.add(subnet_id)
            return None

    def _read(self, subnet_id: int) -> tuple[Subnet | None, list[Range]]:
        subnet = next((each for each in self._subnets.read() if each.id == subnet_id), None)
        return subnet, unprotected(subnet, self._nodes) if subnet else []


@dataclass(frozen=True)
class MaasAccess:
    api: Api
    installation: Installation
    reservations: Reservations


def open_maas(site: Site, api: Api) -> MaasAccess:
    return MaasAccess(
        api,
        read_maas(api, {each.system.series for each in site.profiles.values()}),
        Reservations(Subnets(api), site.nodes),
    )


def read_maas(api: Api, series: Collection[str] = ()) -> Installation:
    return patiently(api, lambda: read_installation(api, series))


def problems(
    site: Site, access: MaasAccess, installs: Sequence[Node], states: Mapping[str, NodeState], keys: frozenset[str]
) -> list[str]:
    found = maas_readiness.problems(access.installation, installs, keys, map(site.system_of, installs))
    return found + address_problems(site, access, installs, states) if access.installation.is_admin else found


def cautions(site: Site, access: MaasAccess, installs: Sequence[Node]) -> list[str]:
    found = maas_readiness.cautions(access.installation, installs, site.settings.deadlines.install)
    if automatic := [node.name for node in installs if node.ip is None]:
        found += [
            f"{fold(automatic)} has no address in the sheet, so the sheet's addresses in {subnet.network} will be "
            "reserved in MAAS, which could otherwise hand them out."
            for subnet in maas_network.boot_subnets(access.installation.subnets, site.nodes)
            if subnet.is_managed and maas_network.unprotected(subnet, site.nodes)
        ]
    return found


def address_problems(
    site: Site, access: MaasAccess, nodes: Sequence[Node], states: Mapping[str, NodeState]
) -> list[str]:
    subnets, holders_in = access.installation.subnets, cache(Subnets(access.api).holders)
    networks = {node: (site.profile_of(node) or Profile()).network for node in nodes}

    def why_unusable(node: Node, ip: str) -> str | None:
        subnet = maas_network.subnet_of(subnets, ip)
        holder = holders_in(subnet).get(ip_address(ip)) if subnet else None
        is_own = holder is not None and _is_the_nodes(Machines(access.api), holder, node, states[node.name])
        return maas_network.why_unusable(subnets, ip, holder, is_own=is_own, boots=ip == node.ip)

    wanted = [(node, column, ip) for node in nodes for column, ip in _known_to_maas(node, networks[node]) if ip]
    reasons = patiently(access.api, lambda: [why_unusable(node, ip) for node, _, ip in wanted])
    alike, unbuildable = defaultdict(list), defaultdict(list)
    for (node, column, ip), reason in zip(wanted, reasons, strict=True):
        alike[column, reason].append((node.name, ip))
    for node in nodes:
        for reason in why_not_buildable(node, networks[node], subnets):
            unbuildable[reason].append(node.name)
    return [
        f"The address {f'{of[0][1]} ' if len(of) == 1 else ''}of {fold(name for name, _ in of)}"
        f"{f' in the column {column}' if column else ''} {reason}."
        for (column, reason), of in alike.items()
        if reason
    ] + [f"{fold(names)} {reason}." for reason, names in unbuildable.items()]


def _known_to_maas(node: Node, network: Network) -> list[tuple[str | None, str | None]]:
    """Its addresses, each with its column if that is not `ip`. MAAS has no part in IPoIB."""
    return [(None, node.ip), *((each, node.addresses.get(each)) for each in network.ethernet_columns)]


def _is_the_nodes(machines: Machines, holder: Holder, node: Node, state: NodeState) -> bool:
    if holder.system_id is None:
        return False
    if holder.system_id == state.system_id or holder.name.lower() == node.name.lower():
        return True
    # A server that is new to the journal can have another name in MAAS.
    tag, machine = node.service_tag or state.service_tag, machines.get(holder.system_id)
    return bool(tag and machine and (machine.service_tag or "").upper() == tag.upper())


def patiently(api: Api, read: Callable[[], Read]) -> Read:
    with closing(api):
        for _ in range(_TRIES):
            try:
                return read()
            except maas.Unavailable as error:
                outage = error
            except maas.Refused as error:
                raise RackctlError(f"MAAS refuses to answer: {error}. {_remedy(error)}") from None
    raise RackctlError(f"MAAS does not answer: {outage}. Check maas.url in site.yml, and that MAAS is running.")


def _remedy(error: maas.Refused) -> str:
    if "Expired timestamp" in str(error):
        return "This host's clock is behind that of MAAS. Set up NTP on both."
    if error.status in (401, 403):
        return "Check the API key; `maas apikey --username NAME` prints it."
    return "Check maas.url in site.yml; it looks like http://HOST:5240/MAAS."
