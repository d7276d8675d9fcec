"""Chooses the port that a node boots from, and says what the BIOS needs for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from provisioning.model.findings import Finding, Severity
from provisioning.model.hardware import BiosValue, Hardware, Link, Nic, NicKind
from provisioning.model.names import normal_mac, spellings
from provisioning.model.node import Cable, Node
from provisioning.model.profile import Boot
from provisioning.model.section import matches
from provisioning.rules.causes import finding
from provisioning.rules.census import shortfall


@dataclass(frozen=True)
class Choice:
    port: Nic | None
    findings: tuple[Finding, ...] = ()


def choose_boot_port(node: Node, hardware: Hardware, rule: Boot) -> Choice:
    """Only for a server that is on: the links of one that is off say nothing."""
    ports = hardware.ports(NicKind.ETHERNET)
    if ports is None:
        return Choice(None, (finding("bmc.unreadable", "the list of network ports is incomplete"),))
    rank = {nic: index for index, pattern in reversed([*enumerate(rule.ports)]) for nic in ports if fits(nic, pattern)}
    if not rank:
        seen = ", ".join(nic.id for nic in ports) or "none"
        evidence = f"no port matches {', '.join(rule.ports)}; the BMC lists {seen}"
        return Choice(None, tuple(shortfall("nic.missing", evidence, hardware, (), (), 1)))
    setting = (hardware.bios or {}).get(f"{rule.device}Interface")
    in_bios = next((nic for nic in rank if setting in spellings(nic.id)), None)
    allowed = sorted(rank, key=lambda nic: (not _is_wired_as_planned(node, nic), rank[nic], nic != in_bios))
    states = ", ".join(f"{nic.id} is {nic.link or 'unknown'}" for nic in allowed)
    up, unknown = ([nic for nic in allowed if nic.link is state] for state in (Link.UP, None))
    if up:
        return _checked(node, up[0])
    if unknown:
        return _without_a_known_link(node, unknown, in_bios, states)
    evidence = f"no allowed boot port has link: {states}"
    if stray := next((nic for nic in ports if nic.link is Link.UP and _is_wired_as_planned(node, nic)), None):
        where = f"the cable is in {stray.id}, and belongs in {allowed[0].id}"
        return Choice(None, (finding("link.miswired", where, evidence, part=stray.id),))
    # Among equally good ports, the one that the BIOS boots has had the cable. Otherwise naming one would be a guess.
    preferred = [nic for nic in allowed if rank[nic] == rank[allowed[0]]]
    part = preferred[0].id if len(preferred) == 1 or preferred[0] == in_bios else None
    return Choice(None, (finding("link.down", evidence, *_plan(node), part=part),))


def fits(nic: Nic, pattern: str) -> bool:
    return matches(nic.id, pattern) or pattern.lower() in map(str.lower, spellings(nic.id))


def _without_a_known_link(node: Node, unknown: list[Nic], in_bios: Nic | None, states: str) -> Choice:
    """A BlueField may tell the BMC nothing of its link."""
    if len(unknown) == 1:
        port, why = unknown[0], "is the only allowed port that is not known to be down"
    elif in_bios in unknown and ".Embedded." not in in_bios.id:
        # The factory's choice is an embedded port, so any other was made by someone who knew the cable.
        port, why = in_bios, "is the port that the BIOS boots from, and is not known to be down"
    else:
        return Choice(None, (finding("link.unknown", f"the BMC cannot tell which port has link: {states}"),))
    return _checked(node, port, finding("link.unknown", f"{port.id} {why}", part=port.id, severity=Severity.WARNING))


def _checked(node: Node, port: Nic, *notes: Finding) -> Choice:
    if port.mac is None:
        evidence = f"the BMC gives no MAC for the boot port {port.id}"
        return Choice(None, (finding("nic.mac_unknown", evidence, part=port.id, severity=Severity.UNKNOWN),))
    if is_plugged_in_at(node.cables[0], port) is False:
        evidence = f"{port.id} is plugged into port {port.switch_port} of the switch {port.switch}"
        return Choice(None, (finding("link.miswired", evidence, *_plan(node), part=port.id),))
    return Choice(port, notes)


def _plan(node: Node) -> list[str]:
    return [f"the sheet says {cable}"] if any(cable := node.cables[0]) else []


def _is_wired_as_planned(node: Node, nic: Nic) -> bool:
    return is_plugged_in_at(node.cables[0], nic) is True


def is_plugged_in_at(cable: Cable, nic: Nic) -> bool | None:
    return agree(cable, Cable(nic.switch, nic.switch_port))


def agree(planned: Cable, seen: Cable) -> bool | None:
    """None where they cannot be compared. LLDP gives a switch's MAC, so its name decides nothing."""
    switches = normal_mac(planned.switch), normal_mac(seen.switch)
    return False if all(switches) and switches[0] != switches[1] else _same_port(planned.port, seen.port)


def is_the_planned_port(owner: Node, seen_by: Node, switch: str | None, port: str | None) -> bool:
    """LLDP gives a switch's MAC. Where the sheet has its name or nothing, the two nodes must share the switch."""
    planned, seen = normal_mac(owner.switch), normal_mac(switch)
    is_shared = (owner.switch, owner.switch or owner.rack) == (seen_by.switch, seen_by.switch or seen_by.rack)
    return (planned == seen if planned and seen else is_shared) and _same_port(owner.switch_port, port) is True


def _same_port(planned: str | None, seen: str | None) -> bool | None:
    """By their numbers, so that Ethernet1/7, Eth1/7 and 7 agree. None where they cannot be compared."""
    ours, theirs = ([each.lstrip("0") for each in re.findall(r"\d+", name or "")] for name in (planned, seen))
    if not ours or not theirs or normal_mac(seen):
        return None
    if len(ours) == len(theirs):
        return ours == theirs
    # A bare number from LLDP is the switch's own index, and a breakout port has one number more than its cage.
    is_plain = len(ours) == 1 and len(theirs) == 2 and "/" in str(seen)
    return ours == theirs[1:] if is_plain else None


def boot_values(bios: Mapping[str, BiosValue], rule: Boot, port_id: str) -> dict[str, str] | None:
    """The boot values that this BIOS shows now, or None for a BIOS without these settings."""
    if f"{rule.device}Interface" not in bios and bios.get("BootMode") != "Bios":
        return None
    # Where the BMC lists a port under both spellings, the BIOS takes only its own.
    own = next((str(each) for each in bios.values() if each in spellings(port_id)), port_id)
    return {name: value for name, value in rule.bios_values(own).items() if name in bios}


def boot_order(bios: Mapping[str, BiosValue]) -> list[str]:
    return [each for each in str(bios.get("SetBootOrderEn") or "").split(",") if each]


def boot_order_values(bios: Mapping[str, BiosValue], rule: Boot) -> dict[str, str]:
    """What to write if the order is wrong. An option that is not there, such as a blank disk, is passed over."""
    present = boot_order(bios)
    first = list(dict.fromkeys(each for pattern in rule.order for each in present if matches(each, pattern)))
    if present[: len(first)] == first:
        return {}
    return {f"SetBootOrderFqdd{place}": option for place, option in enumerate(first, 1)}
