"""What `maas setup` must change, in an order that MAAS accepts. A text among the changes is a reason not to start."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioning.model import maas_setup as setup
from provisioning.model.maas import Range, Subnet
from provisioning.model.maas_setup import Change, Configuration, IpRange, Vlan, WantedSubnet
from provisioning.model.node import Node
from provisioning.model.secret import without_url_logins
from provisioning.rules.maas_network import promised, unprotected
from provisioning.rules.maas_readiness import install_limit

Planned = Iterator[Change | str]


@dataclass(frozen=True)
class Wanted:
    subnets: Sequence[WantedSubnet]
    settings: Mapping[str, str]
    """By MAAS's names."""
    nodes: Sequence[Node]
    series: Collection[str]
    keys: Collection[str]
    install_deadline: float
    served_before: Collection[int]


def plan(maas: Configuration, wanted: Wanted) -> list[Change | str]:
    """The proxy comes before the images, which are fetched through it."""
    found = [*_settings(maas, wanted), *_networks(maas, wanted), *_key(maas, wanted.keys), *_images(maas, wanted)]
    return list(dict.fromkeys(found))


def _settings(maas: Configuration, wanted: Wanted) -> Planned:
    for name, value in wanted.settings.items():
        now = "" if maas.settings[name] is None else str(maas.settings[name])
        if now.lower().replace(",", " ").split() != value.lower().split():
            was = f", from {without_url_logins(now)}" if now else ""
            yield Change(setup.SetSetting(name, value), f"Set {name} to {value}{was}")
    if (limit := install_limit(maas.installation)) and wanted.install_deadline > limit:
        minutes = f"{-(-wanted.install_deadline // 120):g}"
        yield Change(setup.SetSetting("node_timeout", minutes), f"Set node_timeout to {minutes}, for deadlines.install")


def _networks(maas: Configuration, wanted: Wanted) -> Planned:
    for each in wanted.subnets:
        present = next((one for one in maas.installation.subnets if one.network == each.cidr), None)
        if isinstance(fabric_id := _fabric_of(maas, each, wanted.subnets), str):
            yield fabric_id
            continue
        vlan = next((one for one in maas.vlans if (one.fabric_id, one.vid) == (fabric_id, each.vlan or 0)), None)
        if present:
            vlan = next(one for one in maas.vlans if one.id == present.vlan_id)
            if each.vlan not in (None, vlan.vid) or each.fabric not in (None, vlan.fabric):
                yield f"MAAS has {each.cidr} on {_named(vlan)}. Correct site.yml, or move the subnet in MAAS."
                continue
        overwrites = _foreign_dhcp(maas, vlan, wanted) if vlan else None
        yield from _vlan(each, vlan, fabric_id, overwrites)
        yield from _subnet(maas, each, present, fabric_id, overwrites)
        ranges = [one for one in maas.ranges if present and one.subnet_id == present.id]
        if each.leases:
            yield from _leases(each, each.leases, ranges, wanted.nodes, overwrites)
            yield from _dhcp(maas, each, vlan, wanted.served_before)
        yield from _reservations(each, present, ranges, wanted.nodes)


def _named(vlan: Vlan) -> str:
    return f"the {f'VLAN {vlan.vid}' if vlan.vid else 'untagged VLAN'} of {vlan.fabric}"


def _fabric_of(maas: Configuration, subnet: WantedSubnet, listed: Iterable[WantedSubnet]) -> int | str:
    """Unless it is named: its own, else that of the first listed subnet that MAAS has, else the only one."""
    by_name = {each.fabric: each.fabric_id for each in maas.vlans}
    by_subnet = {each.network: each.fabric_id for each in maas.installation.subnets}
    known = [by_subnet[each.cidr] for each in (subnet, *listed) if each.cidr in by_subnet]
    if subnet.fabric in by_name:
        return by_name[subnet.fabric]
    if subnet.fabric is None and (known or len(by_name) == 1):
        return next(iter(known or by_name.values()))
    return f"As the fabric of {subnet.cidr} in site.yml, write one that MAAS has: {', '.join(by_name) or 'none'}."


def _dynamic_ranges_on(maas: Configuration, vlan: Vlan) -> list[IpRange]:
    """DHCP is turned on for a whole VLAN, and then serves those of all its subnets."""
    on_it = {each.id for each in maas.installation.subnets if each.vlan_id == vlan.id}
    return [each for each in maas.ranges if each.kind == "dynamic" and each.subnet_id in on_it]


def _foreign_dhcp(maas: Configuration, vlan: Vlan, wanted: Wanted) -> str | None:
    """The gateway, the name servers, the MTU and the ranges are all part of what DHCP hands out."""
    is_ours = any(each.is_ours for each in _dynamic_ranges_on(maas, vlan))
    if (vlan.dhcp_on or vlan.is_relayed) and not (is_ours or vlan.id in wanted.served_before):
        return f"somebody else has set up DHCP on {_named(vlan)}"
    return None


def _vlan(wanted: WantedSubnet, vlan: Vlan | None, fabric_id: int, overwrites: str | None) -> Planned:
    if vlan is None:
        mtu = f", with the MTU {wanted.mtu}" if wanted.mtu else ""
        yield Change(setup.AddVlan(fabric_id, wanted.vlan or 0, wanted.mtu), f"Add the VLAN {wanted.vlan}{mtu}")
    elif wanted.mtu and wanted.mtu != vlan.mtu:
        text = f"Set the MTU of {_named(vlan)} to {wanted.mtu}, from {vlan.mtu}"
        yield Change(setup.SetVlanMtu(vlan, wanted.mtu), text, overwrites)


def _subnet(
    maas: Configuration, wanted: WantedSubnet, present: Subnet | None, fabric_id: int, overwrites: str | None
) -> Planned:
    servers = tuple(map(str, wanted.dns_servers))
    given = [f"the gateway {wanted.gateway}"] if wanted.gateway else []
    given += [f"the name servers {' '.join(servers)}"] if servers else []
    if present is None:
        for other in (each.network for each in maas.installation.subnets):
            if other.version == wanted.cidr.version and (other[0] in wanted.cidr or wanted.cidr[0] in other):
                yield f"{wanted.cidr} overlaps {other}, which MAAS has. Correct site.yml, or that subnet in MAAS."
        text = f"Add the subnet {wanted.cidr}" + (f" on the VLAN {wanted.vlan}" if wanted.vlan else "")
        yield Change(setup.AddSubnet(wanted, fabric_id), text + (f", with {' and '.join(given)}" if given else ""))
    elif wanted.gateway not in (None, present.gateway) or servers not in ((), present.dns_servers):
        was = f"{present.gateway or 'no gateway'} and {' '.join(present.dns_servers) or 'no name server'}"
        text = f"Give {wanted.cidr} {' and '.join(given)}; it has {was}"
        yield Change(setup.UpdateSubnet(wanted, present.id), text, overwrites)


def _to_move(leases: Range, ranges: Sequence[IpRange]) -> list[IpRange]:
    dynamic = [each for each in ranges if each.kind == "dynamic"]
    return [each for each in dynamic if each.is_ours or each.addresses.overlaps(leases)]


def _leases(
    subnet: WantedSubnet, leases: Range, ranges: Sequence[IpRange], nodes: Sequence[Node], overwrites: str | None
) -> Planned:
    if any((each.kind, each.addresses) == ("dynamic", leases) for each in ranges):
        return
    moved = _to_move(leases, ranges)
    in_the_way = [each for each in ranges if each not in moved[:1] and each.addresses.overlaps(leases)]
    if inside := sorted((each for each in promised(nodes) if each in leases), key=int):
        yield f"The dynamic_range of {subnet.cidr} holds {inside[0]}, which is in the sheet. Change one of them."
    elif in_the_way:
        other = f"the {in_the_way[0].kind} range {in_the_way[0].addresses}"
        yield f"The dynamic_range of {subnet.cidr} overlaps {other}. Choose another, or delete that one in MAAS."
    elif moved:
        foreign = None if moved[0].is_ours else f"somebody else made the range {moved[0].addresses}"
        text = f"Change the dynamic range {moved[0].addresses} into {leases}"
        yield Change(setup.MoveRange(moved[0].id, leases), text, foreign)
    else:
        yield Change(setup.AddRange("dynamic", leases), f"Add the dynamic range {leases}", overwrites)


def _dhcp(maas: Configuration, subnet: WantedSubnet, vlan: Vlan | None, served: Collection[int]) -> Planned:
    if vlan and (vlan.dhcp_on or vlan.is_relayed):
        return
    racks = [rack for rack, vlans in maas.racks.items() if vlan and vlan.id in vlans]
    if vlan is None or not racks:
        yield (
            f"No rack controller has a port on the VLAN of {subnet.cidr}, so none can serve DHCP there. "
            "Give one a port, or relay that VLAN in MAAS, or leave out its dynamic_range."
        )
        return
    dynamic, overwrites = _dynamic_ranges_on(maas, vlan), None
    if vlan.other_dhcp_server:
        overwrites = f"{vlan.other_dhcp_server} serves DHCP there already"
    elif vlan.primary_rack or (dynamic and vlan.id in served) or not all(each.is_ours for each in dynamic):
        overwrites = "somebody has turned it off, or left it off"
    rack = vlan.primary_rack if vlan.primary_rack in racks else racks[0]
    yield Change(setup.ServeDhcp(vlan, str(rack)), f"Turn DHCP on for {_named(vlan)}", overwrites)


def _reservations(
    wanted: WantedSubnet, present: Subnet | None, ranges: Sequence[IpRange], nodes: Sequence[Node]
) -> Planned:
    """In a subnet that MAAS does not manage, a reserved range is what it hands out."""
    subnet = present or Subnet(0, wanted.cidr, 0, dhcp_on=False)
    if wanted.leases:
        moved = [each.addresses for each in _to_move(wanted.leases, ranges)[:1]]
        subnet = replace(subnet, dynamic_ranges=(*set(subnet.dynamic_ranges) - set(moved), wanted.leases))
    for each in unprotected(subnet, nodes) if subnet.is_managed else ():
        yield Change(setup.AddRange("reserved", each), f"Reserve {each}, which the sheet uses")


def _key(maas: Configuration, ours: Collection[str]) -> Planned:
    if maas.installation.ssh_keys.intersection(ours):
        return
    if len(ours) > 1:
        yield "This host has several SSH keys. Name the one for the nodes as ssh.private_key in site.yml."
    for key in ours:
        text = f"Give the MAAS user {maas.installation.user} the SSH key that ends in {key[-12:]}"
        yield Change(setup.AddKey(f"{key} rackctl"), text)


def lacking_series(maas: Configuration, series: Iterable[str]) -> list[str]:
    complete = {each.name for each in maas.installation.images if each.is_complete}
    return [
        each for each in sorted({maas.installation.commissioning_series, *series}) if f"ubuntu/{each}" not in complete
    ]


def _images(maas: Configuration, wanted: Wanted) -> Planned:
    lacking = lacking_series(maas, wanted.series)
    for series in lacking:
        if maas.image_source is None:
            yield "MAAS has no source of images. Add one, under Images."
        elif series not in maas.selected:
            yield Change(setup.SelectImage(maas.image_source, series), f"Select the image ubuntu/{series}")
        elif not maas.selected[series]:
            yield f"MAAS has ubuntu/{series} selected without amd64. Add that architecture, under Images."
    if lacking and not (maas.is_importing and all(each in maas.selected for each in lacking)):
        yield Change(setup.ImportImages(), f"Download {', '.join(f'ubuntu/{each}' for each in lacking)}")
