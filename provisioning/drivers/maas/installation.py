"""Reads what decides whether a MAAS can install machines: its version, images, controllers and subnets."""

import time
from collections.abc import Iterable
from email.utils import parsedate_to_datetime
from ipaddress import ip_address, ip_network
from typing import Any

from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.machines import expected_shape
from provisioning.model.maas import (
    Holder,
    Image,
    Installation,
    IpAddress,
    RackController,
    Range,
    Subnet,
    version_of,
)

MARK = "rackctl's"
"""In the comment of each range that rackctl has made."""
_NEEDED_SERVICES = ("rackd", "dhcpd", "tftp", "http")
_RACKS_ARE_NOT_ASKED = (3, 5)
"""From this version on, the list of a rack's images says connected and synced whatever its state."""
_ONLY_OBSERVED = 6
"""The kind of an address that MAAS has seen in use, such as a lease, and holds for nobody."""


def read_installation(api: Api, series: Iterable[str]) -> Installation:
    """`series` are those that nodes are to get."""
    with expected_shape(f"the answer of {api.url}"):
        version = api.send("GET", "version/")
        date = version.headers.get("Date")
        clock_ahead = parsedate_to_datetime(date).timestamp() - time.time() if date else None
        # `version/` answers whatever the key, so only this proves the key.
        user = api.read("users/", {"op": "whoami"})
        is_admin, number = user["is_superuser"], version.json()["version"]
        commissioning_series = read_setting(api, "commissioning_distro_series")
        racks = api.read("rackcontrollers/") if is_admin else ()
        return Installation(
            version=number,
            clock_ahead_seconds=clock_ahead,
            user=user["username"],
            is_admin=is_admin,
            commissioning_series=commissioning_series,
            images=_images(api, {f"ubuntu/{each}" for each in (commissioning_series, *series)}),
            rack_controllers=tuple(_rack(api, each, number) for each in racks),
            subnets=Subnets(api).read(),
            ssh_keys=frozenset(" ".join(each["key"].split()[:2]) for each in api.read("account/prefs/sshkeys/")),
            erases_on_release=read_setting(api, "enable_disk_erasing_on_release") is not False,
            node_timeout_minutes=int(read_setting(api, "node_timeout")),
        )


def read_setting(api: Api, name: str) -> Any:
    return api.read("maas/", {"op": "get_config", "name": name})


def _for_amd64(images: Any) -> list[Any]:
    return [each for each in images if each["architecture"].partition("/")[0] == "amd64"]


def _images(api: Api, names: set[str]) -> tuple[Image, ...]:
    """An image is listed as soon as its download begins. Only its own page tells whether that has ended."""
    found = []
    for each in _for_amd64(api.read("boot-resources/")):
        if each["name"] in names:
            sets = api.read(f"boot-resources/{each['id']}/")["sets"].values()
            kernel = each["architecture"].partition("/")[2]
            found.append(Image(each["name"], kernel, any(one["complete"] for one in sets)))
    return tuple(found)


def _rack(api: Api, body: Any, version: str) -> RackController:
    states = {each["name"]: each["status"] for each in body["service_set"]}
    dead = tuple(name for name in _NEEDED_SERVICES if states.get(name) == "dead")
    if (version_of(version) or _RACKS_ARE_NOT_ASKED) >= _RACKS_ARE_NOT_ASKED:
        return RackController(body["hostname"], states.get("rackd") in ("running", "degraded"), dead, None)
    listing = api.read(f"rackcontrollers/{body['system_id']}/", {"op": "list_boot_images"})
    images = frozenset(each["name"] for each in _for_amd64(listing["images"]))
    return RackController(body["hostname"], listing["connected"], dead, images)


class Subnets:
    def __init__(self, api: Api) -> None:
        self._api = api

    def read(self) -> tuple[Subnet, ...]:
        subnets, ranges = self._api.read("subnets/"), self._api.read("ipranges/")
        with expected_shape("the list of subnets"):
            return tuple(_parse_subnet(each, ranges) for each in subnets)

    def holders(self, subnet: Subnet) -> dict[IpAddress, Holder]:
        held = self._api.read(f"subnets/{subnet.id}/", {"op": "ip_addresses"})
        with expected_shape("the list of addresses"):
            return {
                ip_address(each["ip"]): _parse_holder(each) for each in held if each["alloc_type"] != _ONLY_OBSERVED
            }

    def reserve(self, addresses: Range) -> None:
        """Static addresses can still be set inside it."""
        ends = {"start_ip": str(addresses.first), "end_ip": str(addresses.last)}
        self._api.send("POST", "ipranges/", form={"type": "reserved", **ends, "comment": f"addresses in {MARK} sheet"})


def _parse_subnet(body: Any, ranges: Any) -> Subnet:
    def ranges_of(kind: str) -> tuple[Range, ...]:
        own = (each for each in ranges if (each["type"], each["subnet"]["id"]) == (kind, body["id"]))
        return tuple(Range(ip_address(each["start_ip"]), ip_address(each["end_ip"])) for each in own)

    vlan, relay = body["vlan"], body["vlan"]["relay_vlan"]
    return Subnet(
        id=body["id"],
        network=ip_network(body["cidr"]),
        vlan_id=vlan["id"],
        dhcp_on=(relay or vlan)["dhcp_on"],
        relayed_to=relay["id"] if relay else None,
        gateway=ip_address(body["gateway_ip"]) if body["gateway_ip"] else None,
        is_managed=body["managed"],
        dynamic_ranges=ranges_of("dynamic"),
        reserved_ranges=ranges_of("reserved"),
        vid=vlan["vid"],
        fabric_id=vlan["fabric_id"],
        dns_servers=tuple(body["dns_servers"] or ()),
    )


def _parse_holder(body: Any) -> Holder:
    node = body.get("node_summary") or {}
    if body.get("bmcs"):
        return Holder("a BMC")
    if node.get("hostname"):
        return Holder(node["hostname"], node["system_id"])
    return Holder("a DNS record" if body.get("dns_records") else f"the user {body.get('user')}")
