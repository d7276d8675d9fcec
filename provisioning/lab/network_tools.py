"""What a lab server's system says about its network devices and its UEFI boot entries."""

import json
import uuid
from typing import Any

from provisioning.lab import xe9680
from provisioning.lab.server import NetworkDevice, Server

_NUMBERS = {"NIC.PxeDevice.1-1": "0000", "NIC.HttpDevice.1-1": "0001", xe9680.BOOT_CARD: "0003"}
_OF_AN_EARLIER_INSTALL = "0002"


def network_devices(server: Server) -> str:
    by_hand = {"bond0": "bond", "bond0.100": "vlan"} if "quirk.bond_in_netplan" in server.faults else {}
    kinds = {"docker0": "bridge", **by_hand} | {each.name: each.kind for each in _devices(server) if each.parents}
    lines = [f"{name}/uevent:INTERFACE={name}" for name in ("lo", "eno1", *kinds)]
    return "\n".join(sorted([*lines, *(f"{name}/uevent:DEVTYPE={kind}" for name, kind in kinds.items())]))


def _devices(server: Server) -> list[NetworkDevice]:
    return server.system.devices if server.system else []


def ip_address(server: Server) -> str:
    bonds = {name: each.name for each in _devices(server) if each.kind == "bond" for name in each.parents}
    ports = {server.build.mac(each): each for each in xe9680.ETHERNET_PORTS}

    def shown(device: NetworkDevice) -> dict[str, Any]:
        held = [{"family": "inet", "local": device.address, "scope": "global"}] if device.address else []
        own = {"ifname": device.name, "mtu": device.mtu, "addr_info": held}
        if device.name in bonds:
            member = {"info_slave_kind": "bond", "info_slave_data": _member(server, ports.get(device.mac), device.mac)}
            return own | {"master": bonds[device.name], "linkinfo": member}
        data = {"bond": {"mode": "802.3ad"}, "vlan": {"protocol": "802.1Q", "id": device.vid}}.get(device.kind)
        return own | ({"linkinfo": {"info_kind": device.kind, "info_data": data}} if data else {})

    return json.dumps(list(map(shown, _devices(server))))


def _member(server: Server, port: str | None, mac: str) -> dict[str, Any]:
    is_up = port is not None and server.has_link(port)
    has_joined = is_up and port != server.faults.get("bond.not_aggregated")
    return {
        "state": "ACTIVE" if has_joined else "BACKUP",
        "mii_status": "UP" if is_up else "DOWN",
        "perm_hwaddr": mac,
        "ad_partner_oper_port_state": 63 if has_joined else 1,
    }


def gateways(server: Server) -> str:
    routed = sorted(
        (each for each in _devices(server) if each.gateway), key=lambda each: not each.has_the_default_route
    )
    lines = [f"default via {each.gateway} dev {each.name} proto static" for each in routed[:1]]
    for each in routed:
        passes = 84 if each.mtu > 1500 and "network.mtu_too_small" in server.faults else each.mtu
        lines.append(
            f"gateway {each.gateway} {each.name} {each.mtu} {passes} {each.gateway} lladdr 02:5e:00:ff:00:01 STALE"
        )
    return "\n".join([*lines, "end"])


def boot_entries(server: Server) -> str:
    """The EFI partition's id, and then efibootmgr's list."""

    def partition(install: int) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{server.name} {install}")

    def ubuntu(install: int) -> str:
        return f"ubuntu\tHD(1,GPT,{partition(install)},0x800,0x100000)/File(\\EFI\\ubuntu\\shimx64.efi)"

    now, order = server.history.installs, [*(_NUMBERS[each] for each in server.bios.order), _OF_AN_EARLIER_INSTALL]
    entries = dict.fromkeys(order, "Network Device\tVenHw(3a191845-5f86-4e78-8fce-c4cff59f9daa)")
    entries |= {_OF_AN_EARLIER_INSTALL: ubuntu(now - 1), _NUMBERS[xe9680.BOOT_CARD]: ubuntu(now)}
    listed = (f"Boot{number}* {entry}" for number, entry in sorted(entries.items()))
    return "\n".join([str(partition(now)), f"BootCurrent: {order[0]}", f"BootOrder: {','.join(order)}", *listed])


def set_boot_order(server: Server, numbers: str) -> str:
    server.bios.order.sort(key=lambda option: numbers.split(",").index(_NUMBERS[option]))
    return boot_entries(server)
