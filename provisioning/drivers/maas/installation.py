"""Reads what decides whether a MAAS can install machines at all."""

import time
from email.utils import parsedate_to_datetime
from ipaddress import ip_address, ip_network
from typing import Any

from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.errors import Refused
from provisioning.drivers.maas.machines import expected_shape
from provisioning.model.maas import Installation, RackController, Subnet

_NEEDED_SERVICES = ("rackd", "dhcpd", "tftp", "http")


def read_installation(api: Api) -> Installation:
    with expected_shape(f"the answer of {api.url}"):
        version = api.send("GET", "version/")
        date = version.headers.get("Date")
        clock_ahead = parsedate_to_datetime(date).timestamp() - time.time() if date else None
        # `version/` answers whatever the key, so only this proves the key.
        user = api.read("users/", {"op": "whoami"})
        is_admin = user["is_superuser"]
        return Installation(
            version=version.json()["version"],
            clock_ahead_seconds=clock_ahead,
            user=user["username"],
            is_admin=is_admin,
            commissioning_series=_setting(api, "commissioning_distro_series"),
            images=_amd64_images(api.read("boot-resources/")),
            rack_controllers=tuple(_rack(api, each) for each in api.read("rackcontrollers/")) if is_admin else (),
            subnets=_subnets(api.read("subnets/"), api.read("ipranges/")),
            ssh_keys=frozenset(" ".join(each["key"].split()[:2]) for each in api.read("account/prefs/sshkeys/")),
            erases_on_release=_setting(api, "enable_disk_erasing_on_release") is not False,
        )


def _setting(api: Api, name: str) -> Any:
    return api.read("maas/", {"op": "get_config", "name": name})


def _amd64_images(images: Any) -> frozenset[str]:
    return frozenset(each["name"] for each in images if each["architecture"].split("/")[0] == "amd64")


def _rack(api: Api, body: Any) -> RackController:
    states = {each["name"]: each["status"] for each in body["service_set"]}
    dead = tuple(name for name in _NEEDED_SERVICES if states.get(name) == "dead")
    try:
        listing = api.read(f"rackcontrollers/{body['system_id']}/", {"op": "list_boot_images"})
    except Refused:
        # Only 3.4 is known to offer this operation.
        return RackController(body["hostname"], states.get("rackd") in ("running", "degraded"), dead, None)
    return RackController(body["hostname"], listing["connected"], dead, _amd64_images(listing["images"]))


def _subnets(subnets: Any, ranges: Any) -> tuple[Subnet, ...]:
    return tuple(
        Subnet(
            id=subnet["id"],
            network=ip_network(subnet["cidr"]),
            dhcp_on=subnet["vlan"]["dhcp_on"] or bool(subnet["vlan"]["relay_vlan"]),
            dynamic_ranges=tuple(
                (ip_address(each["start_ip"]), ip_address(each["end_ip"]))
                for each in ranges
                if each["type"] == "dynamic" and each["subnet"]["id"] == subnet["id"]
            ),
        )
        for subnet in subnets
    )
