"""Reads every host port, by joining the system's interfaces with the adapters' functions and ports."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from provisioning.drivers.redfish.fields import (
    Resource,
    dig,
    identifier,
    is_absent,
    last_segment,
    link,
    links,
    number,
    objects,
    same_uri,
    stated,
    text,
)
from provisioning.drivers.redfish.oem import dell, nvidia
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import READ_FAILURES, first_listed, try_shortcut
from provisioning.model.hardware import Link, Nic, NicKind
from provisioning.model.names import natural_order, normal_mac, spellings

_LINK = {"LinkUp": Link.UP, "Up": Link.UP, "LinkDown": Link.DOWN, "Down": Link.DOWN, "NoLink": Link.DOWN}
_SPEEDS = ("SpeedMbps", "CurrentLinkSpeedMbps", "CurrentSpeedGbps")
_TECHNOLOGY = ("ActiveLinkTechnology", "LinkNetworkTechnology", "PortProtocol")
_LEADS_TO_THE_BMC = re.compile(r"usb|tomanager|passthr|host ?interface", re.IGNORECASE)
_PORT_LISTS = ("Ports", "NetworkPorts")
_PORT_LINKS = ("PhysicalNetworkPortAssignment", "PhysicalPortAssignment")


@dataclass
class Views:
    """The descriptions that a BMC has of one port. Any of them may be blank."""

    id: str
    is_dell: bool
    interface: Resource = field(default_factory=dict)
    twin: Resource = field(default_factory=dict)
    """The same interface under the other spelling of its id."""
    function: Resource = field(default_factory=dict)
    port: Resource = field(default_factory=dict)
    adapter: Resource = field(default_factory=dict)

    @property
    def permanent_mac(self) -> str | None:
        return self._first_mac("PermanentMACAddress")

    @property
    def mac(self) -> str | None:
        return self._first_mac("MACAddress") or self.permanent_mac or port_mac(self.port)

    @property
    def kind(self) -> NicKind:
        said = (text(self.function, "NetDevFuncType"), technology(self.port))
        infiniband = "InfiniBand" in said or dell.is_infiniband(self.function or self.interface)
        return NicKind.INFINIBAND if infiniband else NicKind.ETHERNET

    @property
    def link(self) -> Link | None:
        is_unread = dell.is_unread_port if self.is_dell else nvidia.is_unread_port
        for resource in (self.interface, self.twin, self.port):
            said = _LINK.get(text(resource, "LinkStatus") or "")
            # One iDRAC firmware calls every Ethernet port up, with a speed of 0.
            stands_still = any(number(resource, key) == 0 for key in _SPEEDS) and self.kind is NicKind.ETHERNET
            if said is Link.UP and not (stands_still and self.is_dell):
                return said
            if said is Link.DOWN and not (resource is self.port and is_unread(resource)):
                return said
        return None

    def as_nic(self) -> Nic:
        guid = text(self.function, "InfiniBand", "PermanentPortGUID") or dell.port_guid(self.function)
        heard = dig(self.port, "Ethernet", "LLDPReceive")
        switch, switch_port = text(heard, "ChassisId"), _port_name(text(heard, "PortId"))
        far_end = (normal_mac(switch) or switch, switch_port)
        nameplate = (stated(self.adapter, "Model"), stated(self.adapter, "SerialNumber"))
        return Nic(self.id, self.kind, self.mac, self.link, self.permanent_mac, guid, *far_end, *nameplate)

    def _first_mac(self, key: str) -> str | None:
        holders = (self.interface, self.twin, self.function.get("Ethernet"))
        return next(filter(None, (normal_mac(dig(each, key)) for each in holders)), None)


def technology(port: Resource) -> str | None:
    return next(filter(None, (text(port, key) for key in _TECHNOLOGY)), None)


def port_mac(port: Resource) -> str | None:
    listed = dig(port, "Ethernet", "AssociatedMACAddresses") or port.get("AssociatedNetworkAddresses")
    return next(filter(None, map(normal_mac, listed)), None) if isinstance(listed, list) else None


def _port_name(port_id: str | None) -> str | None:
    """LLDPReceive spells a port's name as hex bytes."""
    try:
        name = bytes.fromhex((port_id or "").replace(":", " ")).decode("ascii") if ":" in (port_id or "") else ""
    except ValueError:
        return port_id
    return name if name and name.isprintable() else port_id


class NetworkReader:
    def __init__(self, server: Server) -> None:
        self._server, self._tree, self._is_dell = server, server.tree, server.is_dell
        self._views: list[Views] = []
        self._to_the_bmc: list[Views] = []
        self._function_uris: list[str] = []
        self.problem: str | None = None
        """Why the list may be incomplete."""
        self.portless_adapters: list[str] = []

    def read(self) -> tuple[Nic, ...] | None:
        """None where the BMC shows no port, since every server has one."""
        adapters = []
        try:
            self._read_interfaces()
        except READ_FAILURES as error:
            self.problem = str(error)
        try:
            adapters = self._adapters()
        except READ_FAILURES as error:
            self.problem = str(error)
        for adapter in (each for each in adapters if not is_absent(each)):
            try:
                self._read_adapter(adapter)
            except READ_FAILURES as error:
                self.problem = str(error)
        nics = _unbonded([each.as_nic() for each in self._views])
        return tuple(sorted(nics, key=lambda nic: natural_order(nic.id))) or None

    def with_last_known_link(self, nic: Nic) -> Nic:
        """For a Dell's port of which nothing live tells the link. It costs a request."""
        uri = next((each for each in self._function_uris if last_segment(each) in spellings(nic.id)), None)
        if nic.link or nic.kind is not NicKind.ETHERNET or uri is None:
            return nic
        function = next(each.function for each in self._views if each.id == nic.id) or {"@odata.id": uri}
        return replace(nic, link=Link.UP) if dell.was_connected(self._tree, function) else nic

    def _read_interfaces(self) -> None:
        failures: dict[str, str] = {}

        def unreadable(uri: str, error: Exception) -> Resource:
            failures[last_segment(uri)] = str(error)
            return {"@odata.id": uri}

        interfaces = self._tree.members(self._server.system, "EthernetInterfaces", on_failure=unreadable) or []
        listed = [Views(identifier(each), self._is_dell, each) for each in interfaces]
        # Of two spellings, the BIOS knows the one that has the MAC.
        for each in sorted(listed, key=lambda one: (not one.mac, not one.interface.get("UefiDevicePath"), len(one.id))):
            first = self._named(each.id)
            if _leads_to_the_bmc(each.interface):
                self._to_the_bmc.append(each)
            elif first and each.mac in (None, first.mac):
                first.twin = each.interface
                if first.mac:
                    failures.pop(each.id, None)
            else:
                self._views.append(each)
        self.problem = next(iter(failures.values()), None)

    def _named(self, port_id: str) -> Views | None:
        """Only a Dell's ids are the same in every list."""
        found = (each for spelling in spellings(port_id) for each in self._views if each.id == spelling)
        return next(found, None) if self._is_dell else None

    def _adapters(self) -> list[Resource]:
        system = self._server.system
        documented = None if link(system, "NetworkAdapters") else self._server.documented_link("NetworkAdapters")
        if adapters := try_shortcut(lambda: self._tree.members(documented)):
            return adapters
        holders = [system] if link(system, "NetworkAdapters") else self._server.own_chassis()
        adapters = self._adapters_of(holders)
        if adapters or (self._views and any(link(each, "NetworkAdapters") for each in holders)):
            return adapters
        # A GB200's hang under the chassis of each of their boards.
        if adapters := self._adapters_of(self._server.all_chassis()):
            return adapters
        interfaces = self._tree.members(system, "NetworkInterfaces") or []
        return [self._tree.follow(each, "Links", "NetworkAdapter") or each for each in interfaces]

    def _adapters_of(self, holders: list[Resource]) -> list[Resource]:
        return self._tree.resolve(
            [one for each in holders for one in self._tree.members(each, "NetworkAdapters") or []]
        )

    def _read_adapter(self, adapter: Resource) -> None:
        self._function_uris += _controller_links(adapter, "NetworkDeviceFunctions")
        views = self._described_by_interfaces(adapter)
        if not views:
            functions = self._tree.members(adapter, "NetworkDeviceFunctions")
            if not functions:
                self._add_bare_ports(adapter)
                return
            self._function_uris += links(functions)
            views = self._join(adapter, [each for each in functions if self._is_of_the_network(each)])
        for each in views:
            each.adapter = adapter
        if any(each.link is None or each.mac is None for each in views):
            self._read_ports(adapter, views)
        elif not self._is_dell and any(each.link is Link.UP for each in views):
            # Here only a port knows its LLDP neighbour, whose absence decides nothing.
            with suppress(*READ_FAILURES):
                self._read_ports(adapter, views)

    def _described_by_interfaces(self, adapter: Resource) -> list[Views]:
        """Saves a request: a Dell id names the port's kind, so a function adds nothing to an interface with a MAC."""
        named = [self._named(last_segment(uri)) for uri in _controller_links(adapter, "NetworkDeviceFunctions")]
        views = [each for each in named if each and each.interface and each.mac]
        return views if len(views) == len(named) else []

    def _is_of_the_network(self, function: Resource) -> bool:
        is_storage = text(function, "NetDevFuncType") in ("FibreChannel", "FibreChannelOverEthernet")
        mac = Views("", self._is_dell, function=function).mac
        is_internal = any(_are_linked(function, each) or (mac and mac == each.mac) for each in self._to_the_bmc)
        return not (is_storage or is_internal or (self._is_dell and identifier(function).startswith("FC.")))

    def _join(self, adapter: Resource, functions: list[Resource]) -> list[Views]:
        """By link, by id, by the permanent MAC, and last by the one in use, which the ports of a bond share."""
        tests: tuple[Callable[[Views, Views], object], ...] = (
            lambda own, other: _are_linked(own.function, other),
            lambda own, other: other is self._named(own.id),
            lambda own, other: own.permanent_mac and own.permanent_mac == (other.permanent_mac or other.mac),
            lambda own, other: own.mac and own.mac in (other.mac, other.permanent_mac),
        )
        joined, left = [], [Views(identifier(each), self._is_dell, function=each) for each in functions]
        for test in tests:
            for own in list(left):
                free = (each for each in self._views if each.interface and not each.function)
                if other := next((each for each in free if test(own, each)), None):
                    other.function = own.function
                    joined.append(other)
                    left.remove(own)
        for own in left:
            first = self._named(own.id)
            if not (first and own.mac in (None, first.mac)):
                joined.append(self._add(adapter, own))
        return joined

    def _add(self, adapter: Resource, views: Views) -> Views:
        # Other vendors number the ports of each adapter from the start.
        self._views.append(views if self._is_dell else replace(views, id=f"{identifier(adapter)}/{views.id}"))
        return self._views[-1]

    def _ports(self, adapter: Resource) -> list[Resource]:
        return first_listed(*(partial(self._tree.members, adapter, key) for key in _PORT_LISTS)) or []

    def _read_ports(self, adapter: Resource, views: list[Views]) -> None:
        ports = self._ports(adapter)
        # A port can be missing from its collection and still be linked from the controller.
        linked = [{"@odata.id": uri} for key in _PORT_LISTS for uri in _controller_links(adapter, key)]
        for each in views:
            if port := self._port_of(each, ports):
                each.port = port
            elif (each.link is None or each.mac is None) and (port := self._port_of(each, linked)):
                each.port = self._tree.get(port["@odata.id"])

    def _port_of(self, views: Views, ports: list[Resource]) -> Resource | None:
        function = views.function
        assigned = [uri for key in _PORT_LINKS for uri in links(function, "Links", key) + links(function, key)]
        tests: tuple[Callable[[Resource], object], ...] = (
            lambda port: any(same_uri(link(port), each) for each in assigned),
            lambda port: self._is_dell and last_segment(link(port)) == dell.port_of(views.id),
            lambda port: views.permanent_mac and views.permanent_mac == port_mac(port),
            lambda port: views.mac and views.mac == port_mac(port),
        )
        return next((port for test in tests for port in ports if test(port)), None)

    def _add_bare_ports(self, adapter: Resource) -> None:
        ports = self._ports(adapter)
        if not ports:
            self.portless_adapters.append(identifier(adapter))
        for port in (each for each in ports if technology(each) in (None, "Ethernet", "InfiniBand")):
            own = Views(identifier(port), self._is_dell, port=port)
            same = (each for each in self._views if own.mac and own.mac in (each.mac, each.permanent_mac))
            if known := self._named(own.id) or next(same, None):
                known.port = port
            # Without a MAC, an Ethernet port may be any of the interfaces.
            elif own.mac or own.kind is NicKind.INFINIBAND or not any(each.interface for each in self._views):
                self._add(adapter, own)


def _unbonded(nics: list[Nic]) -> list[Nic]:
    """The ports of a bond share a MAC only while the system runs. Each boots with its own."""
    times = Counter(nic.mac for nic in nics)
    return [replace(nic, mac=nic.permanent_mac or nic.mac) if times[nic.mac] > 1 else nic for nic in nics]


def _leads_to_the_bmc(interface: Resource) -> bool:
    """Registered in MAAS, such a NIC breaks the first boot when it vanishes or changes its MAC."""
    names = " ".join(text(interface, key) or "" for key in ("Id", "Name", "Description", "UefiDevicePath"))
    return bool(link(interface, "Links", "HostInterface") or _LEADS_TO_THE_BMC.search(names))


def _are_linked(function: Resource, views: Views) -> bool:
    def leads_to(one: Resource, key: str, other: Resource) -> bool:
        return any(same_uri(uri, link(other)) for uri in links(one, "Links", key) + links(one, "Links", f"{key}s"))

    interface = views.interface
    return leads_to(function, "EthernetInterface", interface) or leads_to(interface, "NetworkDeviceFunction", function)


def _controller_links(adapter: Resource, key: str) -> list[str]:
    return [uri for controller in objects(adapter, "Controllers") for uri in links(controller, "Links", key)]
