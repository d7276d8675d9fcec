"""The lab iDRAC's view of the parts. Power supplies are watched all the time; the rest is as of the last POST."""

from provisioning.lab import gpu_tools, system_tools, xe9680
from provisioning.lab.components import COMPONENTS, Component
from provisioning.lab.redfish import erasing
from provisioning.lab.redfish.layout import (
    CHASSIS,
    SIMPLE_UPDATE,
    SYSTEM,
    UPDATES,
    UPLOAD,
    Generation,
    Resources,
    collection,
    link,
    resource,
    status,
)
from provisioning.lab.server import Server


def _health(server: Server, fault: str, slot: str) -> dict[str, object]:
    return status("Critical" if (fault, slot) in server.noticed_faults() else "OK")


def pcie_functions(server: Server, generation: Generation) -> Resources:
    """An id is the bus, device and function, in decimal. An iDRAC10 puts the segment before them."""
    holder, segment = (CHASSIS, "0-") if generation.number == 10 else (SYSTEM, "")
    found: Resources = {}
    addresses = {slot: gpu_tools.address(slot) for slot in server.build.gpus}
    addresses |= {slot: system_tools.adapter_address(slot) for slot in server.build.infiniband_ports}
    unseen = [server.faults_at_last_post.get(each) for each in ("gpu.missing", "nic.missing")]
    for slot in (each for each in addresses if each not in unseen):
        device = f"{segment}{int(addresses[slot].split(':')[1], 16)}-0"
        found |= resource(
            f"{holder}/PCIeDevices/{device}/PCIeFunctions/{device}-0",
            Oem={"Dell": {"DellPCIeFunction": {"Id": server.port_id(slot)}}},
        )
    return found


def processors(server: Server, _generation: Generation) -> Resources:
    uri = f"{SYSTEM}/Processors"
    cpus = (
        resource(f"{uri}/CPU.Socket.{each}", ProcessorType="CPU", Model="Xeon 8480+", **status()) for each in (1, 2)
    )
    gpus = (
        resource(
            f"{uri}/{slot}",
            ProcessorType="GPU",
            Model=xe9680.GPU_MODEL,
            SerialNumber=server.build.serial(slot),
            **status(),
        )
        for slot in server.build.gpus
        if slot != server.faults_at_last_post.get("gpu.missing")
    )
    return collection(uri, [*gpus, *cpus])


def memory(server: Server, _generation: Generation) -> Resources:
    uri = f"{SYSTEM}/Memory"
    modules = (
        resource(
            f"{uri}/{slot}",
            CapacityMiB=65536,
            Manufacturer="Samsung",
            PartNumber="M321R8GA0BB0-CQK",
            SerialNumber=server.build.serial(slot),
            **_health(server, "memory.failed", slot),
        )
        for slot in xe9680.DIMMS
    )
    return collection(uri, modules)


def storage(server: Server, _generation: Generation) -> Resources:
    def controller(name: str, disks: list[xe9680.Disk], volumes: list[str]) -> Resources:
        uri = f"{SYSTEM}/Storage/{name}"
        drives: Resources = {}
        for disk in disks:
            fields = {"Model": disk.model, "SerialNumber": disk.serial, "CapacityBytes": disk.size, "Protocol": "PCIe"}
            drive, can_erase = f"{uri}/Drives/{disk.slot}", disk.slot != server.faults.get("quirk.no_sanitize")
            fields["Actions"] = {"#Drive.SecureErase": {"target": drive + erasing.SECURE_ERASE}}
            fields["Oem"] = {
                "Dell": {"DellPCIeSSD": {"CryptographicEraseCapable": "Capable" if can_erase else "NotCapable"}}
            }
            drives |= resource(drive, **fields, **_health(server, "drive.failed", disk.slot))
        is_card = name == xe9680.BOOT_CARD
        offers = is_card and "quirk.no_decommission" not in server.faults
        actions = {
            "Oem": {"#DellStorage.ControllerDrivesDecommission": {"target": erasing.DECOMMISSION}} if offers else {}
        }
        own = resource(uri, Drives=[*map(link, drives)], Volumes=link(f"{uri}/Volumes"), Actions=actions, **status())
        listed = (
            resource(f"{uri}/Volumes/{each}", VolumeType="Mirrored" if is_card else "RawDevice") for each in volumes
        )
        return own | drives | collection(f"{uri}/Volumes", listed)

    unseen = [xe9680.OS_VOLUME, server.faults_at_last_post.get("drive.missing")]
    unseen += xe9680.BEHIND_THE_CABLE if "cable.missing" in server.faults_at_last_post else ()
    # Linux sees the mirror as one disk, with a serial that neither of these has.
    mirror = [
        xe9680.Disk(slot, "Dell NVMe M.2 480GB", server.build.serial(slot), 480103981056) for slot in xe9680.BOOT_DRIVES
    ]
    data = [disk for disk in server.build.disks if disk.slot not in unseen]
    controllers = [controller("CPU.1", data, [disk.slot for disk in data])]
    if server.build.has_boot_card and "drive.os_disk_not_found" not in server.faults_at_last_post:
        controllers.append(
            controller(xe9680.BOOT_CARD, mirror, [f"Disk.Virtual.0:{xe9680.BOOT_CARD}"] * server.has_mirror)
        )
    return collection(f"{SYSTEM}/Storage", controllers)


def power(server: Server, generation: Generation) -> Resources:
    uri, older, newer = f"{CHASSIS}/PowerSubsystem", [], []
    for index, slot in enumerate(xe9680.PSUS):
        unplugged = slot in server.unpowered
        view = {"DellPowerSupplyView": {"DetailedState": "Presence Detected" + "|Input lost (AC)" * unplugged}}
        state = status("Critical", "UnavailableOffline") if unplugged else _health(server, "psu.failed", slot)
        common = {"Name": f"PS{index + 1} Status", "SerialNumber": server.build.serial(slot), **state}
        common["Model"] = "PWR SPLY,2800W,RDNT,DELTA"
        older.append(
            {
                "@odata.id": f"{CHASSIS}/Power#/PowerSupplies/{index}",
                "MemberId": str(index),
                # Every second supply is a hot spare, which delivers nothing.
                "PowerOutputWatts": 0 if unplugged or index % 2 else 900,
                "LineInputVoltage": 212 if unplugged else 230,
                "Oem": {"Dell": {"DellPowerSupply": {"Id": slot}, **view}},
                **common,
            }
        )
        line = "LossOfInput" if unplugged else "Normal"
        newer.append(resource(f"{uri}/PowerSupplies/{slot}", LineInputStatus=line, Oem={"Dell": view}, **common))
    if generation.number < 10:
        return resource(f"{CHASSIS}/Power", PowerSupplies=older)
    return resource(uri, PowerSupplies=link(f"{uri}/PowerSupplies")) | collection(f"{uri}/PowerSupplies", newer)


def cooling(server: Server, generation: Generation) -> Resources:
    is_hot, percent = "thermal.overheating" in server.faults, 100 if "fan.full_speed" in server.faults else 45
    inlet, celsius = {"Name": "System Board Inlet Temp", **status("Critical" if is_hot else "OK")}, 47 if is_hot else 21
    names, uri = [f"{each}A" for each in range(1, 17)], f"{CHASSIS}/ThermalSubsystem"
    fans = (
        resource(
            f"{uri}/Fans/Fan.Embedded.{name}",
            Name=f"Fan {name}",
            SpeedPercent={"SpeedRPM": percent * 210},
            Oem={"Dell": {"FanPWM": percent}},
            **status(),
        )
        for name in names
    )
    found = resource(uri, Fans=link(f"{uri}/Fans")) | collection(f"{uri}/Fans", fans)
    if generation.number == 10:
        reading = {"ReadingType": "Temperature", "Reading": celsius, "Thresholds": {"UpperCritical": {"Reading": 42}}}
        sensor = resource(f"{CHASSIS}/Sensors/SystemBoardInletTemp", **inlet, **reading)
        return found | collection(f"{CHASSIS}/Sensors", [sensor])
    older = [{"Name": f"System Board Fan{name}", "Reading": percent * 210, **status()} for name in names]
    temperatures = [inlet | {"ReadingCelsius": celsius, "UpperThresholdCritical": 42}]
    return found | resource(f"{CHASSIS}/Thermal", Temperatures=temperatures, Fans=older)


def firmware(server: Server, generation: Generation) -> Resources:
    uri = f"{UPDATES}/FirmwareInventory"

    def entry(state: str, component: Component, version: str, device: str) -> Resources:
        ids = dict(zip(("VendorID", "DeviceID", "SubVendorID", "SubDeviceID"), component.pci, strict=False))
        return resource(
            f"{uri}/{state}-{component.software_id}-{version}__{server.port_id(device)}",
            Name=component.name,
            Version=version,
            SoftwareId=str(component.software_id),
            Updateable=True,
            Oem={"Dell": {"DellSoftwareInventory": ids}},
        )

    kept = ((COMPONENTS[key], version) for key, version in server.previous.items())
    members = [entry("Previous", each, version, device) for each, version in kept for device in each.devices] + [
        entry(state, component, server.firmware[key], device)
        for state in ("Installed", "Current")
        for key, component in COMPONENTS.items()
        for device in component.devices
        if server.build.gpus or key not in ("connectx", "ssd", "hgx")
    ]
    ways = {"Actions": {"#UpdateService.SimpleUpdate": {"target": SIMPLE_UPDATE}}}
    upload = {"MultipartHttpPushUri": UPLOAD} if generation.number > 8 else {}
    return resource(UPDATES, FirmwareInventory=link(uri), **ways, **upload) | collection(uri, members)
