"""Reads every host port, by joining the system's interfaces with the adapters' functions and ports."""

import re
from dataclasses import dataclass, field, replace

from provisioning.drivers.redfish import dell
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
    text,
)
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import READ_FAILURES
from provisioning.model.hardware import Link, Nic, NicKind
from provisioning.model.names import natural_order, normal_mac

_LINK = {"LinkUp": Link.UP, "Up": Link.UP, "LinkDown": Link.DOWN, "Down": Link.DOWN, "NoLink": Link.DOWN}
_SPEEDS = ("SpeedMbps", "CurrentLinkSpeedMbps", "CurrentSpeedGbps")
_LEADS_TO_THE_BMC = re.compile(r"usb|tomanager|passthr|host ?interface", re.IGNORECASE)


@dataclass
class _Views:
    """Up to three descriptions of one port, any of which may be blank."""

    id: str
    interface: Resource = field(default_factory=dict)
    function: Resource = field(default_factory=dict)
    port: Resource = field(default_factory=dict)

    @property
    def permanent_mac(self) -> str | None:
        return _first_mac(
            self.interface.get("PermanentMACAddress"), dig(self.function, "Ethernet", "PermanentMACAddress")
        )

    @property
    def mac(self) -> str | None:
        in_use = _first_mac(self.interface.get("MACAddress"), dig(self.function, "Ethernet", "MACAddress"))
        return in_use or self.permanent_mac or _port_mac(self.port)

    @property
    def kind(self) -> NicKind:
        said = (text(self.function, "NetDevFuncType"), *(text(self.port, key) for key in _TECHNOLOGY))
        infiniband = "InfiniBand" in said or dell.is_infiniband(self.function or self.interface)
        return NicKind.INFINIBAND if infiniband else NicKind.ETHERNET


_TECHNOLOGY = ("ActiveLinkTechnology", "LinkNetworkTechnology")


class NetworkReader:
    def __init__(self, server: Server) -> None:
        self._server, self._tree = server, server.tree
        self._views: list[_Views] = []
        self.problem: str | None = None
        """Why the list may be incomplete."""

    def read(self) -> tuple[Nic, ...] | None:
        interfaces = self._interfaces()
        self._views = [_Views(identifier(each), each) for each in interfaces or [] if not _leads_to_the_bmc(each)]
        try:
            adapters = self._adapters()
        except READ_FAILURES as error:
            self.problem, adapters = str(error), None
        for adapter in adapters or []:
            try:
                self._read_adapter(adapter)
            except READ_FAILURES as error:
                self.problem = str(error)
        if not self._views and (self.problem or (interfaces is None and adapters is None)):
            return None
        return tuple(sorted(map(self._nic, self._views), key=lambda nic: natural_order(nic.id)))

    def _interfaces(self) -> list[Resource] | None:
        try:
            return self._tree.members(self._server.system, "EthernetInterfaces", on_failure=self._unreadable)
        except READ_FAILURES as error:
            self.problem = str(error)
            return None

    def _unreadable(self, uri: str, error: Exception) -> Resource:
        self.problem = str(error)
        return {"@odata.id": uri}

    def _adapters(self) -> list[Resource] | None:
        system = self._server.system
        holder = system if link(system, "NetworkAdapters") else self._server.chassis_with("NetworkAdapters")
        if holder:
            return self._tree.members(holder, "NetworkAdapters")
        interfaces = self._tree.members(system, "NetworkInterfaces")
        if interfaces is None:
            return None
        return [self._tree.follow(each, "Links", "NetworkAdapter") or each for each in interfaces]

    def _read_adapter(self, adapter: Resource) -> None:
        if is_absent(adapter):
            return
        views = self._described_by_interfaces(adapter) or self._read_functions(adapter)
        doubtful = [each for each in views if self._link(each) is None or each.mac is None]
        if doubtful or not (views or link(adapter, "NetworkDeviceFunctions")):
            self._read_ports(adapter, views, doubtful)

    def _described_by_interfaces(self, adapter: Resource) -> list[_Views]:
        """Saves a request: a Dell id names the port's kind, so a function adds nothing to an interface with a MAC."""
        named = [last_segment(uri) for uri in _controller_links(adapter, "NetworkDeviceFunctions")]
        views = [each for each in self._views if each.id in named and each.interface and each.mac]
        return views if self._server.is_dell and len(views) == len(named) else []

    def _read_functions(self, adapter: Resource) -> list[_Views]:
        views = []
        for function in self._tree.members(adapter, "NetworkDeviceFunctions") or []:
            if text(function, "NetDevFuncType") in ("FibreChannel", "FibreChannelOverEthernet"):
                continue
            if self._server.is_dell and identifier(function).startswith("FC."):
                continue
            joined = self._interface_of(function) or self._add(adapter, function)
            joined.function = function
            views.append(joined)
        return views

    def _interface_of(self, function: Resource) -> _Views | None:
        """By link, then by id, and only then by MAC, which either side may leave blank."""
        uri, macs = link(function), _Views("", function=function)
        free = [each for each in self._views if each.interface and not each.function]
        linked = links(function, "Links", "EthernetInterface") + links(function, "Links", "EthernetInterfaces")
        tests = (
            lambda each: link(each.interface) in linked or uri in _function_links(each.interface),
            lambda each: self._server.is_dell and each.id == identifier(function),
            lambda each: macs.mac is not None and (each.mac == macs.mac or each.permanent_mac == macs.mac),
        )
        return next((each for test in tests for each in free if test(each)), None)

    def _add(self, adapter: Resource, resource: Resource) -> _Views:
        # Other vendors number the ports of each adapter from the start.
        own_id = identifier(resource)
        self._views.append(_Views(own_id if self._server.is_dell else f"{identifier(adapter)}/{own_id}"))
        return self._views[-1]

    def _read_ports(self, adapter: Resource, views: list[_Views], doubtful: list[_Views]) -> None:
        # On iDRAC 7.x only the newer Ports know a BlueField's link.
        key = "Ports" if link(adapter, "Ports") else "NetworkPorts"
        ports = self._tree.members(adapter, key) or []
        if not views:
            self._add_bare_ports(adapter, ports)
        for each in doubtful:
            found = next((port for port in ports if self._is_port_of(port, each)), None)
            # A port can be missing from its collection and still be linked from the controller.
            unlisted = [uri for uri in _controller_links(adapter, key) if self._is_port_of({"@odata.id": uri}, each)]
            each.port = found or (self._tree.get(unlisted[0]) if unlisted else {})

    def _add_bare_ports(self, adapter: Resource, ports: list[Resource]) -> None:
        for port in ports:
            if mac := _port_mac(port):
                (next((each for each in self._views if each.mac == mac), None) or self._add(adapter, port)).port = port

    def _is_port_of(self, port: Resource, views: _Views) -> bool:
        assigned = (
            link(views.function, "Links", key) for key in ("PhysicalNetworkPortAssignment", "PhysicalPortAssignment")
        )
        return (
            link(port) in (*assigned, link(views.function, "PhysicalPortAssignment") or "")
            or (self._server.is_dell and last_segment(link(port)) == dell.port_of(views.id))
            or (views.mac is not None and views.mac == _port_mac(port))
        )

    def _link(self, views: _Views) -> Link | None:
        for resource in (views.interface, views.port):
            said = _LINK.get(text(resource, "LinkStatus") or "")
            # One iDRAC firmware calls every Ethernet port up, with a speed of 0.
            stands_still = any(number(resource, key) == 0 for key in _SPEEDS) and views.kind is NicKind.ETHERNET
            if said and not (said is Link.UP and stands_still and self._server.is_dell):
                return said
        return None

    def _nic(self, views: _Views) -> Nic:
        guid = text(views.function, "InfiniBand", "PermanentPortGUID") or dell.port_guid(views.function)
        nic = Nic(views.id, views.kind, views.mac, self._link(views), views.permanent_mac, guid)
        heard = dig(views.port, "Ethernet", "LLDPReceive")
        return replace(nic, switch=text(heard, "ChassisId"), switch_port=_port_name(text(heard, "PortId")))


def with_neighbours(nic: Nic, neighbours: dict[str, tuple[str | None, str | None]]) -> Nic:
    """Adds the switch and its port. LLDP also settles a link state that nothing else gave."""
    if nic.id not in neighbours:
        return nic
    switch, port = neighbours[nic.id]
    if switch == dell.NO_LINK:
        return replace(nic, link=nic.link or Link.DOWN)
    return replace(nic, link=nic.link or Link.UP, switch=normal_mac(switch) or switch, switch_port=port)


def _leads_to_the_bmc(interface: Resource) -> bool:
    """Registered in MAAS, such a NIC breaks the first boot when it vanishes or changes its MAC."""
    names = " ".join(text(interface, key) or "" for key in ("Id", "Name", "Description"))
    return bool(link(interface, "Links", "HostInterface") or _LEADS_TO_THE_BMC.search(names))


def _function_links(interface: Resource) -> list[str]:
    return links(interface, "Links", "NetworkDeviceFunction") + links(interface, "Links", "NetworkDeviceFunctions")


def _controller_links(adapter: Resource, key: str) -> list[str]:
    return [uri for controller in objects(adapter, "Controllers") for uri in links(controller, "Links", key)]


def _first_mac(*candidates: object) -> str | None:
    return next(filter(None, map(normal_mac, candidates)), None)


def _port_mac(port: Resource) -> str | None:
    listed = dig(port, "Ethernet", "AssociatedMACAddresses") or port.get("AssociatedNetworkAddresses")
    return _first_mac(*listed) if isinstance(listed, list) else None


def _port_name(port_id: str | None) -> str | None:
    """LLDPReceive spells a port's name as hex bytes."""
    try:
        name = bytes.fromhex((port_id or "").replace(":", " ")).decode("ascii") if ":" in (port_id or "") else ""
    except ValueError:
        return port_id
    return name if name and name.isprintable() else port_id
