"""Reads memory, firmware, BIOS values, drives, GPUs, power supplies and cooling. None means no such list."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from provisioning.drivers.redfish.fields import (
    Resource,
    dig,
    health,
    identifier,
    is_absent,
    link,
    number,
    objects,
    service_label,
    stated,
    text,
    whole_number,
)
from provisioning.drivers.redfish.oem import ami, dell, hpe, lenovo, nvidia
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import READ_FAILURES, Tree, first_listed, try_shortcut
from provisioning.model.hardware import BiosValue, Cooling, Dimm, Drive, Fan, Firmware, Gpu, Health, Psu, Temperature

_SAYS_GPU = re.compile(r"(?<![a-z])GPU", re.IGNORECASE)
_GPU_MODEL = re.compile(
    r"\b(G?[AHB][1238]00|A[1-4]0G?|A16|[HL]20|L40?S?|[PV]100S?|T4|MI[1-3]\d\d?[AX]?|Tesla|Quadro|RTX)\b", re.IGNORECASE
)
_GPU_MAKER = re.compile(r"nvidia|\bamd\b|advanced micro", re.IGNORECASE)
_SERVES_A_GPU = re.compile(r"switch|bridge|retimer|baseboard|fpga|erot|riser|adapter|nvme|\bnic", re.IGNORECASE)
_PART_NUMBER = re.compile(r"\d{3}-\w{5}-\w{4}-\w{3}")
_TELLS_NO_MODEL = re.compile(r"(processor|gpu|accelerator|video|pcie ?device)[ _]*\d*", re.IGNORECASE)


def dimms(server: Server) -> tuple[Dimm, ...] | None:
    """None where the BMC shows no module, since every server has one."""
    modules = server.tree.members(server.system, "Memory") or [
        module
        for board in server.systems
        if board is not server.system and not board.get("Bios")
        for module in server.tree.members(board, "Memory") or []
        if nvidia.is_host_memory(module)
    ]
    return tuple(_parse_dimm(each) for each in modules if not is_absent(each)) or None


def _parse_dimm(dimm: Resource) -> Dimm:
    number = stated(dimm, "PartNumber") or stated(dimm, "Model")
    model = number and f"{stated(dimm, 'Manufacturer') or ''} {number}".strip()
    size = whole_number(dimm, "CapacityMiB") or None
    return Dimm(identifier(dimm), size, stated(dimm, "SerialNumber"), health(dimm), model)


def firmware_entries(tree: Tree) -> list[Resource] | None:
    service = link(tree.root, "UpdateService") if dell.announces_its_tag(tree.root) else None
    listed = try_shortcut(lambda: tree.members({"@odata.id": f"{service}/FirmwareInventory"})) if service else None
    return listed or tree.members(tree.follow(tree.root, "UpdateService"), "FirmwareInventory")


def firmware(server: Server) -> tuple[Firmware, ...] | None:
    entries = firmware_entries(server.tree)
    if entries is None:
        return None
    devices = ((dell.installed_firmware(each) if server.is_dell else identifier(each), each) for each in entries)
    return tuple(_parse_firmware(device, each) for device, each in devices if device)


def _parse_firmware(device: str, entry: Resource) -> Firmware:
    software_id = text(entry, "SoftwareId")
    return Firmware(
        id=device,
        name=text(entry, "Name"),
        version=text(entry, "Version"),
        software_id=None if software_id == "0" else software_id,
        pci_id=dell.pci_id(entry),
        updateable=entry.get("Updateable") is not False,
        kind=dell.device_kind(device),
    )


def bios(server: Server) -> Mapping[str, BiosValue] | None:
    return bios_values(server.tree.follow(server.system, "Bios"))


def bios_values(resource: Resource | None) -> dict[str, BiosValue] | None:
    values = dig(resource, "Attributes")
    if not isinstance(values, dict):
        return None
    return {
        name: value
        for name, value in values.items()
        if not isinstance(value, dict | list) and not name.endswith(("Password", "Pwd", "Passphrase", "Secret"))
    }


def read_drives(server: Server) -> tuple[Drive, ...] | None:
    """Each gets an id that no other has."""
    listed = _listed_drives(server)
    if listed is None:
        return None
    present = [each for each in listed if not is_absent(each) and not ami.is_virtual_media(each)]
    drives = [parse_drive(each) for each in present]
    # An iLO numbers the drives of each controller in the order in which it found them.
    if hpe.made(server.system) or _repeated(drives):
        drives = [replace(each, id=each.location or each.id) for each in drives]
    repeated = _repeated(drives)
    return tuple(
        replace(drive, id=f"{drive.id} ({_path(resource) or place})") if drive.id in repeated else drive
        for place, (drive, resource) in enumerate(zip(drives, present, strict=True))
    )


def parse_drive(drive: Resource) -> Drive:
    return Drive(
        id=identifier(drive) or text(drive, "Name") or "",
        model=stated(drive, "Model"),
        serial=stated(drive, "SerialNumber"),
        size_bytes=whole_number(drive, "CapacityBytes") or None,
        health=health(drive),
        failure_predicted=drive.get("FailurePredicted") is True,
        location=service_label(drive),
    )


def _listed_drives(server: Server) -> list[Resource] | None:
    """None if the BMC shows no controller at all, as before it has taken its inventory."""
    tree, system = server.tree, server.system
    controllers = tree.members(system, "Storage")
    if drives := tree.resolve([drive for each in controllers or [] for drive in tree.linked(each, "Drives")]):
        return drives
    if drives := hpe.smart_array_drives(tree, system) or []:
        return drives
    if controllers:
        return []
    chassis = tree.follow(system, "Links", "Chassis")
    if drives := tree.members(chassis, "Drives") or tree.resolve(objects(chassis, "Links", "Drives")):
        return drives
    simple = tree.members(system, "SimpleStorage")
    return [device for each in simple for device in objects(each, "Devices")] if simple else None


def _repeated(parts: Iterable[Drive | Psu]) -> set[str]:
    return {own_id for own_id, times in Counter(each.id for each in parts).items() if times > 1}


def _path(drive: Resource) -> str:
    """The end of its URI, which names the controller."""
    return "/".join((link(drive) or "").split("/")[-3:])


def read_gpus(server: Server) -> tuple[Gpu, ...] | None:
    """They are processors, PCIe devices, or an iLO's own devices. Empty only if a GPU would show in some list."""
    processors = [each for system in server.systems for each in server.tree.members(system, "Processors") or []]
    found = [each for each in processors if _is_gpu_processor(each) and not is_absent(each)]
    if hpe.made(server.system) and (own := _gpus_of_an_ilo(server, found)) is not None:
        return own
    if found:
        return tuple(map(_parse_gpu, found))
    devices = _pcie_devices(server)
    # An iDRAC lists GPUs as processors. Other BMCs need not.
    if not devices and not (server.is_dell and processors):
        return None
    return tuple(_parse_gpu(each) for each in devices if _is_named_gpu(each) and not is_absent(each))


def _gpus_of_an_ilo(server: Server, processors: list[Resource]) -> tuple[Gpu, ...] | None:
    devices = None
    with suppress(*(READ_FAILURES if processors else ())):
        devices = hpe.gpu_devices(server.tree, server.system, server.tree.follow(server.system, "Links", "Chassis"))
    if devices is None:
        return None
    devices = [each for each in devices if not is_absent(each)]
    if len(devices) > len(processors):
        return tuple(_parse_gpu(each, hpe.slot(each)) for each in devices)
    slots = {serial: hpe.slot(each) for each in devices if (serial := stated(each, "SerialNumber"))}
    return tuple(_parse_gpu(each, slots.get(stated(each, "SerialNumber") or "")) for each in processors)


def _parse_gpu(gpu: Resource, location: str | None = None) -> Gpu:
    return Gpu(identifier(gpu), _gpu_model(gpu), stated(gpu, "SerialNumber"), health(gpu), location)


def _gpu_model(gpu: Resource) -> str | None:
    """Some BMCs put the part number where the model belongs, and the product's name beside it."""
    model, name = stated(gpu, "Model"), stated(gpu, "Name")
    if name is None or name == identifier(gpu) or _TELLS_NO_MODEL.fullmatch(name):
        return model
    if model is None or model == text(gpu, "PartNumber") or _PART_NUMBER.fullmatch(model):
        return name
    return model


def _is_gpu_processor(processor: Resource) -> bool:
    kind = text(processor, "ProcessorType")
    return kind == "GPU" or (kind == "Accelerator" and _is_named_gpu(processor))


def _is_named_gpu(device: Resource) -> bool:
    """A model needs its maker: a PERC H200 is a RAID card, and an I350-T4 a NIC."""
    keys = ("Id", "Name", "Model", "Description", "Manufacturer")
    words = " ".join(text(device, key) or "" for key in keys).replace("_", " ")
    named = _SAYS_GPU.search(words) or (_GPU_MODEL.search(words) and _GPU_MAKER.search(words))
    return bool(named) and not _SERVES_A_GPU.search(words)


def _pcie_devices(server: Server) -> list[Resource]:
    for holder in (server.chassis_with("PCIeDevices"), server.system):
        if holder and isinstance(holder.get("PCIeDevices"), list):
            devices = server.tree.linked(holder, "PCIeDevices")
        else:
            devices = server.tree.members(holder, "PCIeDevices") or []
        if devices:
            return devices
    return []


def read_psus(server: Server) -> tuple[Psu, ...] | None:
    """From Power, or from the resources that replace it. Empty for a tray that is fed by its rack."""
    tree = server.tree

    def older(power: Resource | None) -> list[Resource] | None:
        return tree.resolve(objects(power, "PowerSupplies")) if power and "PowerSupplies" in power else None

    if not (listed := try_shortcut(lambda: older(tree.follow(server.documented_link("Power"))))):
        chassis = server.chassis_with("Power", "PowerSubsystem")
        listed = first_listed(
            lambda: older(tree.follow(chassis, "Power")),
            lambda: tree.members(tree.follow(chassis, "PowerSubsystem"), "PowerSupplies"),
        )
    # An iDRAC that answers has a supply.
    if listed is None or (server.is_dell and not listed):
        return None
    supplies = [_parse_psu(server, each) for each in listed]
    repeated = _repeated(supplies)
    return tuple(
        replace(psu, id=f"PowerSupplies/{identifier(resource) or place}") if psu.id in repeated else psu
        for place, (psu, resource) in enumerate(zip(supplies, listed, strict=True))
        if not is_absent(resource)
    )


def _parse_psu(server: Server, psu: Resource) -> Psu:
    own_id = dell.psu_slot(psu) or identifier(psu)
    name = text(psu, "Name") or own_id
    if (bay := hpe.psu_bay(psu)) is not None:
        own_id, name = f"Power Supply Bay {bay}", f"{name} bay {bay}"
    elif own_id.isdecimal() or not own_id:
        # An id that is only a position in an array would send a technician to the wrong bay.
        own_id = service_label(psu) or name
    return Psu(own_id, name, health(psu), stated(psu, "SerialNumber"), _input_lost(server, psu), stated(psu, "Model"))


def _input_lost(server: Server, psu: Resource) -> bool:
    if text(psu, "LineInputStatus") == "LossOfInput":
        return True
    for said in (dell.psu_input_lost(psu), hpe.psu_input_lost(psu)):
        if said is not None:
            return said
    if health(psu) is Health.OK or is_absent(psu):
        return False
    if text(psu, "Status", "State") == "UnavailableOffline":
        return True
    if health(psu) is None or text(psu, "LineInputStatus") == "Normal":
        return False
    logged = lenovo.psu_input_lost(server.tree, server.system, psu)
    return _senses_no_input(psu) if logged is None else logged


def _senses_no_input(psu: Resource) -> bool:
    volts = number(psu, "LineInputVoltage")
    return volts == 0 or (volts is None and text(psu, "LineInputVoltageType") == "Unknown")


def read_cooling(server: Server) -> Cooling:
    """From Thermal, or from the resources that replace it."""
    tree, chassis = server.tree, server.chassis_with("Thermal", "ThermalSubsystem")

    def older(key: str) -> list[Resource]:
        return tree.resolve(objects(tree.follow(chassis, "Thermal"), key))

    def sensors(kind: str) -> list[Resource]:
        return [each for each in tree.members(chassis, "Sensors") or () if text(each, "ReadingType") == kind]

    temperatures = first_listed(lambda: older("Temperatures"), lambda: sensors("Temperature"))
    # Only the newer list says how hard a fan is driven.
    fans = first_listed(
        lambda: tree.members(tree.follow(chassis, "ThermalSubsystem"), "Fans"),
        lambda: older("Fans"),
        lambda: sensors("Rotational"),
    )
    return Cooling(
        tuple(_temperature(each) for each in temperatures or () if not is_absent(each)),
        tuple(_fan(each) for each in fans or () if not is_absent(each)),
    )


def _temperature(sensor: Resource) -> Temperature:
    return Temperature(
        text(sensor, "Name") or identifier(sensor),
        number(sensor, "ReadingCelsius") or number(sensor, "Reading"),
        number(sensor, "UpperThresholdNonCritical") or number(sensor, "Thresholds", "UpperCaution", "Reading"),
        number(sensor, "UpperThresholdCritical") or number(sensor, "Thresholds", "UpperCritical", "Reading"),
        health(sensor),
    )


def _fan(fan: Resource) -> Fan:
    reading, in_percent = number(fan, "Reading"), text(fan, "ReadingUnits") == "Percent"
    percent = number(fan, "Oem", "Dell", "FanPWM") or number(fan, "SpeedPercent", "Reading")
    return Fan(
        text(fan, "Name") or text(fan, "FanName") or identifier(fan),
        None if in_percent else reading or number(fan, "SpeedPercent", "SpeedRPM"),
        reading if in_percent else percent,
        health(fan),
    )
