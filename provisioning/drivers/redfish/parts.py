"""Reads GPUs, memory, drives, power supplies, firmware and BIOS values. None means that the BMC offers no such list."""

import re
from collections.abc import Mapping

from provisioning.drivers.redfish import dell
from provisioning.drivers.redfish.fields import (
    Resource,
    dig,
    health,
    identifier,
    is_absent,
    link,
    objects,
    text,
    whole_number,
)
from provisioning.drivers.redfish.server import Server
from provisioning.model.hardware import BiosValue, Dimm, Drive, Firmware, Gpu, Health, Psu

_SAYS_GPU = re.compile(r"(?<![a-z])GPU", re.IGNORECASE)
_GPU_MODEL = re.compile(r"\b(G?[AHB][1238]00|A[1-4]0G?|L40?S?|V100|T4|MI[23]\d\d[AX]?|Tesla|RTX)\b", re.IGNORECASE)
_GPU_MAKER = re.compile(r"nvidia|\bamd\b|advanced micro", re.IGNORECASE)
_SERVES_A_GPU = re.compile(r"switch|bridge|retimer|baseboard|fpga|erot|riser|adapter|nvme|\bnic", re.IGNORECASE)


def gpus(server: Server) -> tuple[Gpu, ...] | None:
    """Dell lists GPUs as processors; others only as PCIe devices."""
    lists = [server.tree.members(system, "Processors") for system in server.systems]
    found = [each for processors in lists for each in processors or [] if _is_gpu_processor(each)]
    devices = None if found else _pcie_devices(server)
    if devices is None and all(processors is None for processors in lists):
        return None
    found = found or [each for each in devices or [] if _is_named_gpu(each)]
    return tuple(
        Gpu(identifier(each), text(each, "Model") or text(each, "Name"), text(each, "SerialNumber"), health(each))
        for each in found
        if not is_absent(each)
    )


def _is_gpu_processor(processor: Resource) -> bool:
    kind = text(processor, "ProcessorType")
    return kind == "GPU" or (kind == "Accelerator" and _is_named_gpu(processor))


def _is_named_gpu(device: Resource) -> bool:
    """A model needs its maker: a PERC H200 is a RAID card, and an I350-T4 a NIC."""
    keys = ("Id", "Name", "Model", "Description", "Manufacturer")
    words = " ".join(text(device, key) or "" for key in keys).replace("_", " ")
    named = _SAYS_GPU.search(words) or (_GPU_MODEL.search(words) and _GPU_MAKER.search(words))
    return bool(named) and not _SERVES_A_GPU.search(words)


def _pcie_devices(server: Server) -> list[Resource] | None:
    for holder in (server.chassis_with("PCIeDevices"), server.system):
        if holder and isinstance(holder.get("PCIeDevices"), list):
            return server.tree.linked(holder, "PCIeDevices")
        if link(holder, "PCIeDevices"):
            return server.tree.members(holder, "PCIeDevices")
    return None


def dimms(server: Server) -> tuple[Dimm, ...] | None:
    modules = server.tree.members(server.system, "Memory")
    if modules is None:
        return None
    return tuple(
        Dimm(identifier(each), whole_number(each, "CapacityMiB"), text(each, "SerialNumber"), health(each))
        for each in modules
        if not is_absent(each)
    )


def drives(server: Server) -> tuple[Drive, ...] | None:
    controllers = server.tree.members(server.system, "Storage")
    if controllers is not None:
        found = server.tree.resolve([drive for each in controllers for drive in server.tree.linked(each, "Drives")])
    elif (controllers := server.tree.members(server.system, "SimpleStorage")) is not None:
        found = [device for each in controllers for device in objects(each, "Devices")]
    else:
        return None
    return tuple(parse_drive(each) for each in found if not is_absent(each))


def parse_drive(drive: Resource) -> Drive:
    return Drive(
        id=identifier(drive) or text(drive, "Name") or "",
        model=text(drive, "Model"),
        serial=text(drive, "SerialNumber"),
        size_bytes=whole_number(drive, "CapacityBytes"),
        health=health(drive),
        failure_predicted=drive.get("FailurePredicted") is True,
    )


def psus(server: Server) -> tuple[Psu, ...] | None:
    chassis = server.chassis_with("Power", "PowerSubsystem")
    power = server.tree.follow(chassis, "Power")
    supplies: list[Resource] | None = server.tree.resolve(objects(power, "PowerSupplies")) if power else None
    if not supplies and (subsystem := server.tree.follow(chassis, "PowerSubsystem")):
        supplies = server.tree.members(subsystem, "PowerSupplies")
    return None if supplies is None else tuple(parse_psu(each) for each in supplies if not is_absent(each))


def parse_psu(psu: Resource) -> Psu:
    own_id = dell.psu_slot(psu) or identifier(psu)
    name = text(psu, "Name") or own_id
    input_lost = dell.psu_input_lost(psu)
    if input_lost is None:
        offline = text(psu, "Status", "State") == "UnavailableOffline" and health(psu) is not Health.OK
        input_lost = text(psu, "LineInputStatus") == "LossOfInput" or offline
    # An id that is only a position in an array would send a technician to the wrong bay.
    return Psu(
        name if own_id.isdecimal() or not own_id else own_id, name, health(psu), text(psu, "SerialNumber"), input_lost
    )


def firmware(server: Server) -> tuple[Firmware, ...] | None:
    entries = server.tree.members(server.tree.follow(server.tree.root, "UpdateService"), "FirmwareInventory")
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
        if not isinstance(value, dict | list) and not re.search(r"Password$|Pwd$|Passphrase$|Secret$", name)
    }
