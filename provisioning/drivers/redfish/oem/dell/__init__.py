"""Dell's extensions to Redfish, and the iDRAC's quirks."""

import re
from dataclasses import replace

from provisioning.drivers.redfish.fields import Resource, dig, health, identifier, link, links, text, whole_number
from provisioning.drivers.redfish.tree import READ_FAILURES, Tree, try_shortcut
from provisioning.model.hardware import Fault, FirmwareKind, Link, Nic
from provisioning.model.names import normal_mac, spellings

Neighbours = dict[str, tuple[str, str | None]]
_PCI_FUNCTION = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,3})-([0-9]{1,2})-([0-9]{1,3})")
NO_LINK = "No Link"
_NO_NEIGHBOUR = (NO_LINK, "Not Available", "Not Supported", "Feature Disabled")
_DEVICE_KINDS = {"iDRAC": FirmwareKind.BMC, "BIOS": FirmwareKind.BIOS, "CPLD": FirmwareKind.CPLD}
_DEVICE_KINDS |= dict.fromkeys(("NIC", "InfiniBand"), FirmwareKind.ADAPTER)


def made(root: Resource, system: Resource) -> bool:
    # An OEM-branded PowerEdge has no manufacturer, but keeps the extensions.
    maker = text(system, "Manufacturer") or text(root, "Vendor") or ""
    return maker.lower().startswith("dell") or dig(system, "Oem", "Dell") is not None


def tag_without_login(root: Resource) -> str | None:
    return text(root, "Oem", "Dell", "ServiceTag")


def tag_in_host_name(name: str) -> str | None:
    """An iDRAC8 tells no tag without a login, but names itself after it to DHCP."""
    found = re.fullmatch(r"(?i)idrac-([a-z0-9]{7})(\..*)?", name)
    return found[1] if found else None


def announces_its_tag(root: Resource) -> bool:
    return isinstance(dig(root, "Oem", "Dell", "ServiceTag"), str)


def pci_slots(tree: Tree, system: Resource) -> dict[str, str]:
    """The device at each PCI address.

    A function's id is its bus, device and function, in decimal. An iDRAC10 puts the segment before them.
    """
    slots = {}
    for function in tree.linked(system, "PCIeFunctions"):
        device = text(function, "Oem", "Dell", "DellPCIeFunction", "Id")
        if device and (numbers := _PCI_FUNCTION.fullmatch(identifier(function))):
            slots["{:04x}:{:02x}:{:02x}.{:x}".format(*map(int, numbers.groups("0")))] = device
    return slots


def failing_subsystems(system: Resource) -> tuple[str, ...]:
    rollups = dig(system, "Oem", "Dell", "DellSystem")
    names = [key for key, value in rollups.items() if value == "Error"] if isinstance(rollups, dict) else []
    subsystems = (name.removesuffix("RollupStatus") for name in names if name.endswith("RollupStatus"))
    return tuple(name for name in subsystems if name != "SystemHealth")


def is_infiniband(function: Resource) -> bool:
    """These functions have a null type and an `Ethernet.MACAddress`."""
    return identifier(function).startswith("InfiniBand.") or bool(dig(function, "Oem", "Dell", "DellInfiniBand"))


def port_guid(function: Resource) -> str | None:
    return text(function, "Oem", "Dell", "DellInfiniBand", "PermanentPortGUID")


def port_of(function_id: str) -> str:
    """Ids read slot-port-partition, and some leave the partition out."""
    return "-".join(function_id.split("-")[:2])


def is_unread_port(port: Resource) -> bool:
    """A port that the iDRAC does not watch, such as a BlueField's, has a null state and is down whatever its link."""
    return isinstance(port.get("Status"), dict) and text(port, "Status", "State") is None


def network_attributes(tree: Tree, function: Resource) -> Resource:
    """Their documented place spares reading a function of which only the URI is known."""
    documented = f"{link(function)}/Oem/Dell/DellNetworkAttributes/{identifier(function)}"
    return tree.get(next(iter(own_links(function, "DellNetworkAttributes")), documented))


def was_connected(tree: Tree, function: Resource) -> bool:
    """The attributes are not live, and say Disconnected of ports that are up too."""
    try:
        return text(network_attributes(tree, function), "Attributes", "LinkStatus") == "Connected"
    except READ_FAILURES:
        return False


def own_links(resource: Resource | None, name: str) -> list[str]:
    """An iDRAC10 has moved some of them out of Links."""
    return links(resource, "Links", "Oem", "Dell", name) or links(resource, "Oem", "Dell", name)


def psu_slot(psu: Resource) -> str | None:
    return text(psu, "Oem", "Dell", "DellPowerSupply", "Id")


def psu_input_lost(psu: Resource) -> bool | None:
    """The voltage is no guide: it can still read 212 V with the cord out."""
    detail = text(psu, "Oem", "Dell", "DellPowerSupplyView", "DetailedState")
    return None if detail is None else "input lost" in detail.lower()


def installed_firmware(entry: Resource) -> str | None:
    """The device that an inventory entry is installed on. Entries for earlier and uploaded versions give None."""
    entry_id = identifier(entry)
    if entry_id.startswith(("Current-", "Previous-", "Available-")):
        return None
    return entry_id.partition("__")[2] or entry_id


def previous_firmware(entry: Resource) -> str | None:
    """The device for which an inventory entry holds the version that it had before."""
    entry_id = identifier(entry)
    return entry_id.partition("__")[2] or None if entry_id.startswith("Previous-") else None


def device_kind(device: str) -> FirmwareKind | None:
    return _DEVICE_KINDS.get(device.partition(".")[0]) if "." in device else None


def pci_id(entry: Resource) -> str | None:
    details = dig(entry, "Oem", "Dell", "DellSoftwareInventory")
    ids = [text(details, key) for key in ("VendorID", "DeviceID", "SubVendorID", "SubDeviceID")]
    return ":".join(str(each).upper().zfill(4) for each in ids) if all(ids) else None


def system_id(system: Resource) -> int | None:
    return whole_number(system, "Oem", "Dell", "DellSystem", "SystemID")


def oem_action(resource: Resource | None, name: str) -> str | None:
    """The key may have a schema version before its #."""
    actions = dig(resource, "Actions", "Oem")
    listed = actions.items() if isinstance(actions, dict) else ()
    return next((text(action, "target") for key, action in listed if key.endswith(f"#{name}")), None)


def current_faults(tree: Tree, manager: Resource | None) -> tuple[Fault, ...] | None:
    """The fault list holds what is wrong now; the other logs also hold what was repaired long ago."""
    documented = {"@odata.id": f"{link(manager)}/LogServices/FaultList/Entries"}
    if manager is None or (entries := try_shortcut(lambda: tree.inline_members(documented))) is None:
        entries = tree.log_entries(manager, "FaultList")
    return None if entries is None else tuple(map(parse_fault, entries))


def parse_fault(entry: Resource) -> Fault:
    part = text(entry, "Oem", "Dell", "FQDD")
    message_id = (text(entry, "MessageId") or "").rpartition(".")[2]
    whole_server = (part or "").startswith(("System.Embedded", "iDRAC.Embedded"))
    return Fault(message_id, text(entry, "Message") or "", health(entry, "Severity"), None if whole_server else part)


def neighbours(tree: Tree, system: Resource, manager: Resource | None) -> Neighbours:
    """The LLDP chassis id and port behind each NIC. A port without link has NO_LINK as its switch."""
    name = "DellSwitchConnectionCollection"
    found: Neighbours = {}
    for entry in tree.inline_members({name: own_links(manager, name) or own_links(system, name)}, name) or []:
        switch, port = text(entry, "SwitchConnectionID"), text(entry, "SwitchPortConnectionID")
        if switch and text(entry, "StaleData") != "Stale" and (switch == NO_LINK or switch not in _NO_NEIGHBOUR):
            found[text(entry, "FQDD") or identifier(entry)] = (switch, None if port in _NO_NEIGHBOUR else port)
    return found


def with_neighbour(nic: Nic, known: Neighbours) -> Nic:
    """Adds the switch and its port. LLDP also settles a link state that nothing else gave."""
    entries = [known[each] for each in spellings(nic.id) if each in known]
    for switch, port in entries:
        if switch != NO_LINK:
            return replace(nic, link=nic.link or Link.UP, switch=normal_mac(switch) or switch, switch_port=port)
    return replace(nic, link=nic.link or Link.DOWN) if entries else nic
