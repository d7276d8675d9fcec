"""Reads and changes the configuration of MAAS itself: its networks, images, keys and settings."""

from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any

from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.installation import MARK, Subnets, read_installation, read_setting
from provisioning.drivers.maas.machines import expected_shape
from provisioning.model import maas_setup as setup
from provisioning.model.maas import Range

_OUR_LEASES = f"DHCP leases, from {MARK} site.yml"


def read_configuration(api: Api, series: Iterable[str]) -> setup.Configuration | None:
    """None if the key is not an administrator's, to whom alone MAAS shows all this."""
    if not (installation := read_installation(api, series)).is_admin:
        return None
    with expected_shape(f"the answer of {api.url}"):
        # A second source is usually one for testing.
        sources = sorted(api.read("boot-sources/"), key=lambda each: "stable" not in each["url"])
        selections = api.read(f"boot-sources/{sources[0]['id']}/selections/") if sources else ()
        return setup.Configuration(
            installation,
            _read_vlans(api),
            tuple(map(_parse_range, api.read("ipranges/"))),
            {each["system_id"]: _vlans_of(each) for each in api.read("rackcontrollers/")},
            {name: read_setting(api, name) for name in setup.SETTINGS},
            sources[0]["id"] if sources else None,
            {
                each["release"]: bool({"amd64", "*"} & set(each["arches"]))
                for each in selections
                if each["os"] == "ubuntu"
            },
            api.read("boot-resources/", {"op": "is_importing"}) is True,
        )


def _read_vlans(api: Api) -> tuple[setup.Vlan, ...]:
    with expected_shape("the list of fabrics"):
        return tuple(_parse_vlan(each) for fabric in api.read("fabrics/") for each in fabric["vlans"])


def _parse_vlan(body: Any) -> setup.Vlan:
    same = {key: body[key] for key in ("id", "fabric_id", "fabric", "vid", "mtu", "dhcp_on", "primary_rack")}
    return setup.Vlan(**same, other_dhcp_server=body["external_dhcp"], is_relayed=body["relay_vlan"] is not None)


def _parse_range(body: Any) -> setup.IpRange:
    addresses = Range(ip_address(body["start_ip"]), ip_address(body["end_ip"]))
    return setup.IpRange(body["id"], body["type"], body["subnet"]["id"], addresses, MARK in (body["comment"] or ""))


def _vlans_of(rack: Any) -> frozenset[int]:
    return frozenset(each["vlan"]["id"] for each in rack["interface_set"] if each["vlan"])


def apply(api: Api, write: setup.Write) -> None:
    match write:
        case setup.SetSetting(name, value):
            api.act("maas/", "set_config", {"name": name, "value": value})
        case setup.AddVlan(fabric_id, vid, mtu):
            api.send("POST", f"fabrics/{fabric_id}/vlans/", form={"vid": str(vid)} | ({"mtu": str(mtu)} if mtu else {}))
        case setup.SetVlanMtu(vlan, mtu):
            api.send("PUT", _path(vlan), form={"mtu": str(mtu)})
        case setup.AddSubnet(wanted, fabric_id):
            _add_subnet(api, wanted, fabric_id)
        case setup.UpdateSubnet(wanted, number):
            api.send("PUT", f"subnets/{number}/", form=_gateway_and_dns(wanted))
        case setup.AddRange("reserved", addresses):
            Subnets(api).reserve(addresses)
        case setup.AddRange(kind, addresses):
            api.send("POST", "ipranges/", form={"type": kind, **_leases(addresses)})
        case setup.MoveRange(number, addresses):
            api.send("PUT", f"ipranges/{number}/", form=_leases(addresses))
        case setup.ServeDhcp(vlan, rack):
            api.send("PUT", _path(vlan), form={"dhcp_on": "true", "primary_rack": rack})
        case setup.AddKey(key):
            api.send("POST", "account/prefs/sshkeys/", form={"key": key})
        case setup.SelectImage(source, series):
            form = {"os": "ubuntu", "release": series, "arches": "amd64", "subarches": "*", "labels": "*"}
            api.send("POST", f"boot-sources/{source}/selections/", form=form)
        case setup.ImportImages():
            api.act("boot-resources/", "import")


def _add_subnet(api: Api, wanted: setup.WantedSubnet, fabric_id: int) -> None:
    """Its VLAN may be new, so the id is read now."""
    ids = {(each.fabric_id, each.vid): each.id for each in _read_vlans(api)}
    with expected_shape("the list of VLANs"):
        vlan_id = ids[fabric_id, wanted.vlan or 0]
    api.send("POST", "subnets/", form={"cidr": str(wanted.cidr), "vlan": str(vlan_id), **_gateway_and_dns(wanted)})


def _path(vlan: setup.Vlan) -> str:
    """It takes the tag, and not the id."""
    return f"fabrics/{vlan.fabric_id}/vlans/{vlan.vid}/"


def _gateway_and_dns(wanted: setup.WantedSubnet) -> dict[str, str]:
    given = {"gateway_ip": str(wanted.gateway or ""), "dns_servers": ",".join(map(str, wanted.dns_servers))}
    return {name: value for name, value in given.items() if value}


def _leases(addresses: Range) -> dict[str, str]:
    return {"start_ip": str(addresses.first), "end_ip": str(addresses.last), "comment": _OUR_LEASES}
