"""Whether Linux has the profile's bond, VLANs and IPoIB, with every member of the bond carrying traffic."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from provisioning.checks.base import Check, Inspection, Probe
from provisioning.checks.text import quoted
from provisioning.model.findings import FAULT, INVESTIGATE, REPAIR, WARNING, Cause, Finding
from provisioning.model.network import BOND, LACP, BondMember
from provisioning.model.node import Cable
from provisioning.model.profile import Profile

# fmt: off
BOND_MEMBER_DOWN = Cause("bond.member_down", FAULT, REPAIR,
    "Plug in or replace that port's cable, and check that its switch port is on. The other members keep working.")
BOND_NOT_AGGREGATED = Cause("bond.not_aggregated", FAULT, INVESTIGATE,
    "On the switch, put the member's port in the same LACP group as the bond's other ports.")
NETWORK_BROKEN = Cause("network.broken", FAULT, INVESTIGATE,
    "Compare /etc/netplan on the node with its profile. `rackctl reimage NODE` builds the network again.")
NETWORK_DIFFERS = Cause("network.differs", WARNING, INVESTIGATE,
    "`rackctl reimage NODE` builds the profile's bond, VLANs and MTU. `rackctl configure NODE` sets up IPoIB.")
# fmt: on
_IN_STEP = 0x38
"""The LACP state of a partner that is synchronised, collecting and distributing."""


@dataclass(frozen=True)
class Member:
    mac: str
    is_up: bool
    is_aggregated: bool


@dataclass(frozen=True)
class Device:
    name: str
    mtu: int
    has_address: bool
    master: str | None = None
    member: Member | None = None
    bond_mode: str | None = None
    vid: int | None = None


def parse_devices(text: str) -> tuple[Device, ...]:
    return tuple(_device(each) for each in json.loads(text) if each)


def _device(body: Any) -> Device:
    link = body.get("linkinfo", {})
    kind, own = link.get("info_kind"), link.get("info_data", {})
    return Device(
        quoted(body["ifname"]),
        body["mtu"],
        any(each.get("scope") == "global" for each in body["addr_info"]),
        body.get("master"),
        _member(link["info_slave_data"]) if link.get("info_slave_kind") == "bond" else None,
        own["mode"] if kind == "bond" else None,
        own["id"] if kind == "vlan" else None,
    )


def _member(body: Any) -> Member:
    # Where the switch speaks no LACP, one member is active all the same. Only its partner's state shows it.
    is_in_step = body.get("ad_partner_oper_port_state", 0) & _IN_STEP == _IN_STEP
    return Member(body["perm_hwaddr"], body["mii_status"] == "UP", body["state"] == "ACTIVE" and is_in_step)


def _rule(node: Inspection) -> Iterator[Finding]:
    if (devices := node.readings[DEVICES]) is None:
        return
    network, built = node.profile.network, node.state.built_interfaces
    bond = next((each for each in devices if each.bond_mode), None)
    if network.bond and bond:
        yield from _judge_bond(bond, devices, node.state.bond_members)
        yield from _judge_mtu(bond, network.mtu)
    elif network.bond:
        yield _lacks("no bond", BOND, was_built=BOND in built)
    elif network.mtu and not any(each.has_address and each.mtu == network.mtu for each in devices):
        yield NETWORK_DIFFERS(f"no interface with an address has the MTU {network.mtu}", part="mtu")
    for vlan in network.vlans:
        if device := next((each for each in devices if each.vid == vlan.id and each.has_address), None):
            yield from _judge_mtu(device, vlan.mtu or network.mtu)
        else:
            was_built = any(name.endswith(f".{vlan.id}") for name in built)
            yield _lacks(f"no address on the VLAN {vlan.id}", f"VLAN {vlan.id}", was_built=was_built)
    for wanted in network.ipoib:
        if device := next((each for each in devices if each.name == wanted.interface and each.has_address), None):
            yield from _judge_mtu(device, wanted.mtu)
        else:
            yield _lacks(f"no address on {wanted.interface}", wanted.interface, was_built=False)


def _lacks(what: str, part: str, *, was_built: bool) -> Finding:
    """An edit of the profile must not take a fleet out of service before its reimage."""
    return (NETWORK_BROKEN if was_built else NETWORK_DIFFERS)(f"Linux has {what}", part=part)


def _judge_mtu(device: Device, wanted: int | None) -> Iterator[Finding]:
    if wanted and device.mtu != wanted:
        yield NETWORK_DIFFERS(f"{device.name} has the MTU {device.mtu}; the profile says {wanted}", part=device.name)


def _judge_bond(bond: Device, devices: Sequence[Device], known: Sequence[BondMember]) -> Iterator[Finding]:
    if bond.bond_mode != LACP:
        yield NETWORK_DIFFERS(f"{bond.name} is in the mode {quoted(str(bond.bond_mode))}, not {LACP}", part=bond.name)
    members = {each.name: each.member for each in devices if each.master == bond.name and each.member}
    by_mac = {each.mac: each for each in known}
    for name, member in members.items():
        port = by_mac.pop(member.mac, None)
        named, part = (f"{name} ({port.id})", port.id) if port else (name, name)
        if not member.is_up:
            yield BOND_MEMBER_DOWN(f"{named}, a member of {bond.name}, has no link", *_far_end(port), part=part)
        elif bond.bond_mode == LACP and not member.is_aggregated:
            evidence = f"{named} has link, but its switch port has not joined {bond.name}"
            yield BOND_NOT_AGGREGATED(evidence, *_far_end(port), part=part)
    for port in by_mac.values():
        yield NETWORK_BROKEN(f"{port.id} ({port.mac}) is no longer a member of {bond.name}", part=port.id)
    if not known and len(members) < 2:
        yield NETWORK_BROKEN(f"{bond.name} has fewer than two members: {', '.join(members) or 'none'}", part=bond.name)


def _far_end(port: BondMember | None) -> list[str]:
    cable = Cable(port.switch, port.switch_port) if port else Cable()
    return [f"it was last seen on {cable}"] if any(cable) else []


def _applies(profile: Profile) -> bool:
    return profile.network.has_ethernet or bool(profile.network.ipoib)


_FAULTS = (BOND_MEMBER_DOWN, BOND_NOT_AGGREGATED, NETWORK_BROKEN)
DEVICES = Probe("interfaces", "ip address", "ip -json -details address show", parse_devices, keeps=_FAULTS)
CHECK = Check("network", "The bond, VLANs and IPoIB are as in the profile", (DEVICES,), _rule, _FAULTS, _applies)
