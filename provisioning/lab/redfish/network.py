"""The lab iDRAC's view of the network ports, with each generation's gaps."""

from collections import defaultdict

from provisioning.lab import xe9680
from provisioning.lab.redfish.layout import SYSTEM, Generation, Resources, collection, link, resource, status
from provisioning.lab.server import Server

ATTRIBUTES = "/Oem/Dell/DellNetworkAttributes/"
_INTERFACES = f"{SYSTEM}/EthernetInterfaces"
_UNWATCHED = {"Status": {"Health": None, "State": None}}


def interfaces(server: Server, generation: Generation) -> Resources:
    def interface(port: str) -> Resources:
        blank = generation.number == 10 or "quirk.blank_macs" in server.faults
        mac = "" if blank else server.build.mac(port).upper()
        macs = {"MACAddress": mac, "PermanentMACAddress": mac}
        if _is_bluefield(server, port) or "quirk.both_spellings" in server.faults:
            return resource(f"{_INTERFACES}/{port}", **macs, LinkStatus=None, SpeedMbps=0, **_UNWATCHED)
        state = {} if generation.number == 8 else {"LinkStatus": f"Link{_said_link(server, port)}"}
        return resource(f"{_INTERFACES}/{port}", **macs, SpeedMbps=_speed(server, port), **state, **status())

    # Members come in no particular order.
    members = [*map(interface, reversed(xe9680.ETHERNET_PORTS))]
    if "quirk.both_spellings" in server.faults:
        members += (resource(f"{_INTERFACES}/{_socket_of(port)}", MACAddress="") for port in xe9680.ETHERNET_PORTS)
    return collection(_INTERFACES, members)


def adapters(server: Server, generation: Generation, only: str = "") -> Resources:
    ports: dict[str, list[str]] = defaultdict(list)
    for port, adapter in xe9680.ETHERNET_PORTS.items():
        ports[adapter].append(port)
    for port in server.build.infiniband_ports:
        if port != server.faults_at_last_post.get("nic.missing"):
            ports[server.port_id(port).removesuffix("-1")].append(server.port_id(port))
    wanted = (name for name in ports if only in ("", name))
    members = (_adapter(server, generation, f"{generation.adapters}/{name}", ports[name]) for name in wanted)
    return collection(generation.adapters, members)


def _adapter(server: Server, generation: Generation, uri: str, own: list[str]) -> Resources:
    forms = {"NetworkPorts": _older_port} if generation.number < 10 else {}
    forms |= {"Ports": _port} if generation.number > 8 else {}
    lists = {"NetworkDeviceFunctions": [_function(server, generation, uri, port) for port in own]} | {
        key: [form(server, port, f"{uri}/{key}/{_socket_of(port)}") for port in own] for key, form in forms.items()
    }
    linked = {key: [link(next(iter(each))) for each in members] for key, members in lists.items()}
    found = resource(uri, Controllers=[{"Links": linked}], **{key: link(f"{uri}/{key}") for key in lists}, **status())
    for key, members in lists.items():
        found |= collection(f"{uri}/{key}", members)
    return found


def _function(server: Server, generation: Generation, adapter: str, port: str) -> Resources:
    uri, socket = f"{adapter}/NetworkDeviceFunctions/{port}", _socket_of(port)
    mac, infiniband = server.build.mac(port).upper(), port in xe9680.INFINIBAND_PORTS
    # As in the R750 capture, an InfiniBand function's link to its port leads nowhere.
    older = link(f"{adapter}/NetworkPorts/{socket.removesuffix('-1') if infiniband else socket}")
    assigned = {"PhysicalPortAssignment": older} if generation.number < 10 else {}
    assigned |= {"PhysicalNetworkPortAssignment": link(f"{adapter}/Ports/{socket}")} if generation.number > 8 else {}
    return resource(
        uri,
        NetDevFuncType=None if infiniband else "Ethernet",
        Ethernet={"MACAddress": "00:00:00:00:00:00" if generation.number == 8 else mac, "PermanentMACAddress": mac},
        Links={**assigned, "Oem": {"Dell": {"DellNetworkAttributes": link(f"{uri}{ATTRIBUTES}{port}")}}},
        Oem={"Dell": {"DellInfiniBand": {"PermanentPortGUID": ""} if infiniband else None}},
    ) | _attributes(server, port, f"{uri}{ATTRIBUTES}{port}")


def _attributes(server: Server, port: str, uri: str) -> Resources:
    # As in the captures, other adapters say Disconnected whatever their link.
    values = {"LinkStatus": "Connected" if _is_bluefield(server, port) and server.has_link(port) else "Disconnected"}
    if ".Slot." in port:
        values["NetworkLinkType"] = "IB" if port in xe9680.INFINIBAND_PORTS else "Ethernet"
    settings = {"@Redfish.Settings": {"SettingsObject": link(f"{uri}/Settings")}}
    return resource(uri, Attributes=values, **settings) | resource(f"{uri}/Settings", Attributes={})


def _older_port(server: Server, port: str, uri: str) -> Resources:
    infiniband = port in xe9680.INFINIBAND_PORTS
    state = {
        "LinkStatus": _said_link(server, port),
        "CurrentLinkSpeedMbps": None if infiniband else _speed(server, port),
    }
    unwatched = {"LinkStatus": None, "CurrentLinkSpeedMbps": 0, **_UNWATCHED}
    return resource(
        uri,
        ActiveLinkTechnology="InfiniBand" if infiniband else "Ethernet",
        AssociatedNetworkAddresses=[server.build.mac(port).upper()],
        **(unwatched if _is_bluefield(server, port) else state | status()),
    )


def _port(server: Server, port: str, uri: str) -> Resources:
    infiniband = port in xe9680.INFINIBAND_PORTS
    speed = None if infiniband else _speed(server, port) // 1000
    state = {"LinkStatus": f"Link{_said_link(server, port)}", "CurrentSpeedGbps": speed, **status()}
    unwatched = {"LinkStatus": "LinkDown", "CurrentSpeedGbps": 0, **_UNWATCHED}
    return resource(
        uri,
        LinkNetworkTechnology="InfiniBand" if infiniband else "Ethernet",
        Ethernet={"AssociatedMACAddresses": [server.build.mac(port).upper()]},
        **(unwatched if _is_bluefield(server, port) else state),
    )


def neighbours(server: Server, generation: Generation) -> Resources:
    def entry(port: str) -> Resources:
        far_end = server.swapped_with.get("link.swapped", server).build
        # An iDRAC drops the leading zeros.
        mac = far_end.switch if port == server.build.cabled_port else server.build.second_switch
        switch = ":".join(each.removeprefix("0") for each in mac.split(":"))
        switch_port = far_end.switch_port
        if not server.has_link(port):
            switch = switch_port = "No Link"
        elif port in map(server.faults.get, ("link.miswired", "bond.miswired")):
            switch_port = "Ethernet1/47"
        seen = {"SwitchConnectionID": switch, "SwitchPortConnectionID": switch_port, "StaleData": "NotStale"}
        own_id = _socket_of(port) if "quirk.both_spellings" in server.faults else port
        return resource(f"{generation.neighbours}/{own_id}", FQDD=own_id, **seen)

    listed = (entry(port) for port in xe9680.ETHERNET_PORTS if not _is_bluefield(server, port))
    return collection(generation.neighbours, listed, inline=True) if generation.neighbours else {}


def _is_bluefield(server: Server, port: str) -> bool:
    return "quirk.bluefield" in server.faults and port in xe9680.CABLED_PORTS


def _socket_of(port: str) -> str:
    """Its id without the partition."""
    return "-".join(port.split("-")[:2])


def _said_link(server: Server, port: str) -> str:
    lies = "quirk.always_link_up" in server.faults and port in xe9680.ETHERNET_PORTS
    return "Up" if lies or server.has_link(port) else "Down"


def _speed(server: Server, port: str) -> int:
    return 25000 if server.has_link(port) else 0
