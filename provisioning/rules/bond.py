"""Judges the members of a node's bond by what the BMC shows of their links and their switch ports."""

from collections.abc import Iterator, Sequence

from provisioning.model.findings import Finding, Severity
from provisioning.model.hardware import Hardware, Link, Nic, NicKind
from provisioning.model.names import natural_order
from provisioning.model.network import Bond, BondMember
from provisioning.model.node import Cable, Node
from provisioning.model.profile import Boot
from provisioning.rules.boot_port import choose_boot_port, fits, is_plugged_in_at
from provisioning.rules.causes import finding
from provisioning.rules.census import shortfall


def _members(hardware: Hardware, bond: Bond) -> list[Nic]:
    found = (nic for nic in hardware.ports(NicKind.ETHERNET) or () if any(fits(nic, each) for each in bond.ports))
    return sorted(found, key=lambda nic: natural_order(nic.id))


def members_to_keep(hardware: Hardware, bond: Bond | None) -> list[BondMember]:
    """In a running bond, all members have the MAC of the first."""
    members = _members(hardware, bond) if bond else []
    return [BondMember(each.id, str(each.permanent_mac or each.mac), each.switch, each.switch_port) for each in members]


def judge_cables(node: Node, hardware: Hardware, boot: Boot, bond: Bond | None) -> list[Finding]:
    """The boot port and the bond together. Only for a server that is on."""
    choice = choose_boot_port(node, hardware, boot)
    if bond is None or hardware.ports(NicKind.ETHERNET) is None:
        return list(choice.findings)
    members, holds_the_boot_port = _members(hardware, bond), bond.column is None
    if lacking := _lacking(hardware, bond, members):
        return lacking
    if choice.port and (choice.port in members) != holds_the_boot_port:
        how = "no member of the bond, so the bond needs" if holds_the_boot_port else "in the bond, which then takes no"
        return [finding("network.not_built", f"the boot port {choice.port.id} is {how} 'column'")]
    found = list(_judge_members(members, node.cables if holds_the_boot_port else node.cables[1:]))
    if not holds_the_boot_port:
        return [*choice.findings, *found]
    if all(each.link is Link.DOWN for each in members) and any(each.blocks for each in choice.findings):
        return [*choice.findings, *(each for each in found if each.part not in (one.part for one in choice.findings))]
    # While a member is down, the boot falls to another, which is rightly not on the boot cable.
    return found if any(each.blocks for each in found) else [*choice.findings, *found]


def _lacking(hardware: Hardware, bond: Bond, members: Sequence[Nic]) -> list[Finding]:
    unmatched = [each for each in bond.ports if not any(fits(nic, each) for nic in members)]
    if not unmatched and len(members) > 1:
        return []
    seen = ", ".join(nic.id for nic in hardware.ports(NicKind.ETHERNET) or ()) or "none"
    lack = f"no port matches {', '.join(unmatched)} for the bond" if unmatched else "only one port matches the bond's"
    return list(shortfall("nic.missing", f"{lack}; the BMC lists {seen}", hardware, (), (), 1))


def _judge_members(members: Sequence[Nic], cables: Sequence[Cable]) -> Iterator[Finding]:
    """LACP does not mind which member has which cable, so each may have any of them."""
    free, strays = list(cables), []
    for nic in members:
        if own := [each for each in free if nic.link is Link.UP and is_plugged_in_at(each, nic)]:
            free.remove(own[0])
        else:
            strays.append(nic)
    for at, nic in enumerate(strays):
        planned = [f"the sheet says {cable}" for cable in free[at : at + 1] if any(cable)]
        if not (nic.permanent_mac or nic.mac):
            evidence = f"the BMC gives no MAC for the bond's member {nic.id}"
            yield finding("nic.mac_unknown", evidence, part=nic.id, severity=Severity.UNKNOWN)
        elif nic.link is Link.DOWN:
            yield finding("bond.member_down", f"the bond's member {nic.id} has no link", *planned, part=nic.id)
        elif nic.link is None:
            evidence = f"the BMC cannot tell whether the bond's member {nic.id} has link"
            yield finding("link.unknown", evidence, part=nic.id, severity=Severity.WARNING)
        elif _is_elsewhere(nic, free, is_all_planned=len(cables) >= len(members) and all(map(any, cables))):
            evidence = f"{nic.id} is plugged into port {nic.switch_port} of the switch {nic.switch}"
            yield finding("link.miswired", evidence, *planned, part=nic.id)


def _is_elsewhere(nic: Nic, free: Sequence[Cable], *, is_all_planned: bool) -> bool:
    return is_all_planned and all(is_plugged_in_at(each, nic) is False for each in free)
