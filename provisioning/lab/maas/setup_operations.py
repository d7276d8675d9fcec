"""The operations of the lab's MAAS on its own networks, images, keys and settings."""

import base64
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from provisioning.lab.maas import addresses, bodies
from provisioning.lab.maas.calls import OK, Call, serves
from provisioning.lab.maas.networks import Networks, Subnet
from provisioning.lab.maas.records import KERNELS
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.web import json_response

serves("GET", "version/")(lambda call: {"version": call.region.setup.version, "subversion": "", "capabilities": []})
serves("GET", "rackcontrollers/")(lambda call: [bodies.rack_controller(call.region.setup)])
serves("GET", "rackcontrollers/{rack}/", "list_boot_images")(lambda call: bodies.rack_images(call.region.setup))
serves("GET", "subnets/")(lambda call: [*map(bodies.subnet, _networks(call).subnets.values())])
serves("GET", "ipranges/")(lambda call: [bodies.ip_range(_networks(call), each) for each in _networks(call).ranges])
serves("GET", "boot-resources/", "is_importing")(lambda call: bool(call.region.setup.downloading))
serves("GET", "boot-sources/")(lambda _: [bodies.boot_source()])


def _networks(call: Call) -> Networks:
    return call.region.setup.networks


@serves("GET", "fabrics/")
def _fabrics(call: Call) -> Any:
    vlans = _networks(call).vlans.values()
    return [bodies.fabric(number, vlans) for number in sorted({each.fabric for each in vlans})]


@serves("POST", "fabrics/{fabric}/vlans/")
def _add_vlan(call: Call) -> Any:
    vid, mtu = int(call.field("vid")), int(call.field("mtu", "1500"))
    return bodies.vlan(_networks(call).add_vlan(vid, int(call.path["fabric"]), mtu))


@serves("PUT", "fabrics/{fabric}/vlans/{vid}/")
def _update_vlan(call: Call) -> Any:
    place = int(call.path["fabric"]), int(call.path["vid"])
    if (
        vlan := next((each for each in _networks(call).vlans.values() if (each.fabric, each.vid) == place), None)
    ) is None:
        raise refusal(404, "No VLAN matches the given query.")
    if call.flag("dhcp_on"):
        _networks(call).serve_dhcp(vlan, call.field("primary_rack") or None)
    vlan.mtu = int(call.field("mtu", str(vlan.mtu)))
    return bodies.vlan(vlan)


@serves("POST", "subnets/")
def _add_subnet(call: Call) -> Any:
    networks = _networks(call)
    if (vlan := networks.vlans.get(int(call.field("vlan", str(networks.boot.vlan.id))))) is None:
        raise refusal(400, {"vlan": ["Select a valid choice. That choice is not one of the available choices."]})
    return _with_dns(call, networks.add_subnet(IPv4Network(call.field("cidr")), vlan, _gateway(call)))


@serves("PUT", "subnets/{subnet}/")
def _update_subnet(call: Call) -> Any:
    subnet = _networks(call).subnets[int(call.path["subnet"])]
    _networks(call).set_gateway(subnet, _gateway(call) or subnet.gateway)
    return _with_dns(call, subnet)


def _gateway(call: Call) -> IPv4Address | None:
    return IPv4Address(call.field("gateway_ip")) if call.field("gateway_ip") else None


def _with_dns(call: Call, subnet: Subnet) -> Any:
    subnet.dns_servers = call.field("dns_servers").replace(",", " ").split() or subnet.dns_servers
    return bodies.subnet(subnet)


@serves("GET", "subnets/{subnet}/", "ip_addresses")
def _addresses(call: Call) -> Any:
    network = _networks(call).subnets[int(call.path["subnet"])].network
    held = {_networks(call).rack_address: None, **addresses.holders(call.region.records.values())}
    return [bodies.held_address(ip, holder) for ip, holder in held.items() if IPv4Address(ip) in network]


@serves("POST", "ipranges/")
def _add_range(call: Call) -> Any:
    first, last = IPv4Address(call.field("start_ip")), IPv4Address(call.field("end_ip"))
    held = addresses.holders(call.region.records.values())
    added = _networks(call).add_range(call.field("type"), first, last, call.field("comment"), held)
    return bodies.ip_range(_networks(call), added)


@serves("PUT", "ipranges/{range}/")
def _move_range(call: Call) -> Any:
    networks = _networks(call)
    at = [str(each.id) for each in networks.ranges].index(call.path["range"])
    first, last = IPv4Address(call.field("start_ip")), IPv4Address(call.field("end_ip"))
    moved = replace(networks.ranges[at], first=first, last=last, comment=call.field("comment"))
    networks.require_room(moved, addresses.holders(call.region.records.values()))
    networks.ranges[at] = moved
    return bodies.ip_range(networks, moved)


@serves("GET", "boot-resources/")
def _boot_resources(call: Call) -> Any:
    return [bodies.boot_resource(call.region.setup, number) for number in call.region.setup.resources]


@serves("GET", "boot-resources/{resource}/")
def _boot_resource(call: Call) -> Any:
    setup, number = call.region.setup, int(call.path["resource"])
    return bodies.boot_resource(setup, number) | {"sets": bodies.boot_resource_sets(setup, number)}


@serves("POST", "boot-resources/", "import")
def _import(call: Call) -> Any:
    call.region.import_images()
    return replace(OK, content=b"Import of boot resources started")


@serves("GET", "boot-sources/{source}/selections/")
def _selections(call: Call) -> Any:
    return [bodies.selection(*each) for each in enumerate(call.region.setup.selections, 1)]


@serves("POST", "boot-sources/{source}/selections/")
def _select(call: Call) -> Any:
    series, selections = call.field("release"), call.region.setup.selections
    if series not in KERNELS:
        raise refusal(400, {"os": [f"OS ubuntu with release {series} has no available images for download"]})
    if series in selections:
        raise refusal(400, {"__all__": ["Boot source selection with this Boot source, Os and Release already exists."]})
    selections.append(series)
    return bodies.selection(len(selections), series)


serves("GET", "users/", "whoami")(lambda call: bodies.user(str(call.user), is_admin=call.is_admin))


@serves("GET", "account/prefs/sshkeys/")
def _ssh_keys(call: Call) -> Any:
    return [{"id": number, "key": key, "keysource": None} for number, key in enumerate(call.region.setup.ssh_keys, 1)]


@serves("POST", "account/prefs/sshkeys/")
def _add_ssh_key(call: Call) -> Any:
    key, keys = call.field("key"), call.region.setup.ssh_keys
    kind, blob, *_ = *key.split(), "", ""
    if kind.encode() not in base64.b64decode(blob + "=="):
        raise refusal(400, {"key": ["Invalid SSH public key: Key could not be converted to RFC4716 form."]})
    if key in keys:
        raise refusal(400, {"__all__": ["This key has already been added for this user."]})
    keys.append(key)
    return json_response(_ssh_keys(call)[-1], 201)


@serves("GET", "maas/", "get_config")
def _config(call: Call) -> Any:
    name, config = call.field("name"), call.region.setup.config
    if name not in config:
        raise refusal(400, {name: [f"{name} is not a valid config setting (valid settings are: {', '.join(config)})."]})
    return config[name]


@serves("POST", "maas/", "set_config")
def _set_config(call: Call) -> Any:
    name, value, old = call.field("name"), call.field("value"), _config(call)
    if name == "upstream_dns" and (wrong := [each for each in value.split() if each.strip("0123456789.:abcdef")]):
        raise refusal(400, {name: [f"Invalid IP address: {wrong[0]}; provide a list of space-separated IP addresses"]})
    typed = call.flag("value") if isinstance(old, bool) else int(value) if isinstance(old, int) else value
    call.region.setup.config[name] = typed
    return OK
