"""The operations of the lab's MAAS on a machine's interfaces, with the refusals that MAAS 3.4.10 gives."""

from typing import Any

from provisioning.lab.maas import addresses, bodies
from provisioning.lab.maas.calls import Call, serves
from provisioning.lab.maas.records import Interface, Link
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.web import Response

_CHANGEABLE = ("New", "Ready", "Allocated", "Broken")
_NO_SUCH_CHOICE = "Select a valid choice. That choice is not one of the available choices."
_BOND_DEFAULTS = {
    "bond_mode": "active-backup",
    "bond_miimon": 100,
    "bond_updelay": 0,
    "bond_downdelay": 0,
    "bond_lacp_rate": "fast",
    "bond_num_grat_arp": 1,
    "bond_xmit_hash_policy": "layer2",
}


def _require_changeable(call: Call, action: str) -> None:
    if call.record.status not in _CHANGEABLE:
        raise refusal(409, f"Cannot {action} interface because the machine is not New, Ready, Allocated, or Broken.")


def _body(call: Call, interface: Interface) -> Any:
    return bodies.interface(call.record, interface, call.region.setup)


def _named(call: Call, name: str) -> list[Interface]:
    by_id = {str(each.id): each for each in call.record.interfaces}
    if not set(ids := call.fields.get(name, [""])) <= set(by_id):
        raise refusal(400, {"parents": [_NO_SUCH_CHOICE]})
    return [by_id[each] for each in ids]


def _bond_of(call: Call, port: Interface) -> Interface | None:
    return next((each for each in call.record.interfaces if each.kind == "bond" and port.name in each.parents), None)


def _mtu(call: Call) -> dict[str, object]:
    return {"mtu": int(call.field("mtu"))} if call.field("mtu") else {}


def _add(call: Call, interface: Interface) -> Any:
    interface.links = [Link(call.region.next_id(), "link_up")]
    call.record.interfaces.append(interface)
    return _body(call, interface)


@serves("GET", "nodes/{machine}/interfaces/")
def _list(call: Call) -> Any:
    return [_body(call, each) for each in call.record.interfaces]


@serves("PUT", "nodes/{machine}/interfaces/{interface}/")
def _update(call: Call) -> Any:
    """For a machine that is deployed, it answers the same and changes nothing."""
    interface = call.interface
    if call.record.status != "Deployed":
        _require_changeable(call, "update")
        if call.field("vlan"):
            interface.vlan, interface.links = call.region.setup.networks.vlans[int(call.field("vlan"))], []
        interface.params |= _mtu(call)
    return _body(call, interface)


@serves("POST", "nodes/{machine}/interfaces/", "create_bond")
def _create_bond(call: Call) -> Any:
    _require_changeable(call, "create bond")
    members = _named(call, "parents")
    if used := [each.name for each in members if _bond_of(call, each)]:
        raise refusal(400, {"parents": [f"Interfaces already in-use: {', '.join(used)}."]})
    if any(each.vlan is not members[0].vlan for each in members):
        raise refusal(400, {"parents": ["All parents must belong to the same VLAN."]})
    for each in members:
        each.links, each.params = [], each.params | _mtu(call)
    given = {name: call.field(name, str(value)) for name, value in _BOND_DEFAULTS.items()}
    options = {name: int(value) if value.isdigit() else value for name, value in given.items()}
    bond = Interface(call.region.next_id(), call.field("name"), members[0].mac, kind="bond", vlan=members[0].vlan)
    bond.parents, bond.params = tuple(each.name for each in members), _mtu(call) | options
    return _add(call, bond)


@serves("POST", "nodes/{machine}/interfaces/", "create_vlan")
def _create_vlan(call: Call) -> Any:
    _require_changeable(call, "create vlan")
    [parent], vlan = _named(call, "parent"), call.region.setup.networks.vlans.get(int(call.field("vlan")))
    if vlan is None or not vlan.vid or parent.vlan is None or vlan.fabric != parent.vlan.fabric:
        raise refusal(400, {"vlan": [_NO_SUCH_CHOICE]})
    name = f"{parent.name}.{vlan.vid}"
    if any(each.name == name for each in call.record.interfaces):
        raise refusal(400, {"name": [f"Interface name '{name}' already exists."]})
    own = Interface(call.region.next_id(), name, parent.mac, kind="vlan", vlan=vlan, params=_mtu(call))
    own.parents = (parent.name,)
    return _add(call, own)


@serves("POST", "nodes/{machine}/interfaces/{interface}/", "link_subnet")
def _link_subnet(call: Call) -> Any:
    interface, networks, mode = call.interface, call.region.setup.networks, call.field("mode").lower()
    named = (
        each for each in networks.subnets.values() if call.field("subnet") in (str(each.id), f"cidr:{each.network}")
    )
    if mode not in ("static", "auto") or (subnet := next(named, None)) is None:
        raise refusal(400, {"subnet": ["The lab links only static and automatic addresses of its own subnets."]})
    _require_changeable(call, "link subnet")
    if bond := _bond_of(call, interface):
        problem = f"Cannot link interface({interface.name}) when interface is in a bond({bond.name})."
        raise refusal(400, {"bond": [problem]})
    if call.flag("default_gateway") and subnet.gateway is None:
        problem = f"Cannot set as default gateway because subnet {subnet.network} doesn't provide a gateway IP address."
        raise refusal(400, {"default_gateway": [problem]})
    kept = [] if call.flag("force") else [each for each in interface.links if each.mode != "link_up"]
    link = Link(call.region.next_id(), mode, subnet, call.field("ip_address") if mode == "static" else None)
    if link.ip:
        addresses.require_usable(networks, call.region.records.values(), subnet, link.ip)
    interface.links, interface.vlan = [*kept, link], subnet.vlan
    if call.flag("default_gateway"):
        call.record.gateway_link = link
    return _body(call, interface)


@serves("DELETE", "nodes/{machine}/interfaces/{interface}/")
def _delete(call: Call) -> Any:
    interface = call.interface
    _require_changeable(call, "delete")
    call.record.interfaces.remove(interface)
    del call.region.records_by_mac[interface.mac]
    return Response(204)
