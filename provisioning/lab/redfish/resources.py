"""The lab iDRAC's tree, built from its server at the moment of each request."""

from collections.abc import Callable

from provisioning.lab import xe9680
from provisioning.lab.redfish import logs, manager, network, parts, settings
from provisioning.lab.redfish.layout import (
    AC_CYCLE,
    CHASSIS,
    MANAGER,
    RESET,
    SYSTEM,
    UPDATES,
    Generation,
    Resources,
    collection,
    link,
    resource,
    status,
)
from provisioning.lab.redfish.service import ROOT, Lookup, Resource
from provisioning.lab.server import Server

BOOT_TARGETS = ["None", "Pxe", "Hdd", "BiosSetup", "UefiHttp"]
_SERVICES = ("UpdateService", "AccountService", "Registries")
Section = Callable[[Server, Generation], Resources]


def lookup_in(server: Server, generation: Generation, own: manager.OwnSettings) -> Lookup:
    """Builds only the sections that a request touches."""
    sections: dict[str, Section] = {
        f"{SYSTEM}/EthernetInterfaces": network.interfaces,
        generation.adapters: network.adapters,
        generation.neighbours or "none": network.neighbours,
        f"{SYSTEM}/Processors": parts.processors,
        f"{SYSTEM}/Memory": parts.memory,
        f"{SYSTEM}/Storage": parts.storage,
        f"{SYSTEM}/Bios/BiosRegistry": settings.registry,
        f"{SYSTEM}/Bios": settings.bios_resources,
        f"{ROOT}/Registries": settings.registries,
        f"{ROOT}/AccountService": lambda *_: manager.accounts(),
        f"{CHASSIS}/Power": parts.power,
        f"{CHASSIS}/Thermal": parts.cooling,
        f"{CHASSIS}/Sensors": parts.cooling,
        f"{CHASSIS}/PCIeDevices": parts.pcie_functions,
        f"{MANAGER}/LogServices": lambda *_: logs.logs(server, generation, own.seconds_ahead),
        f"{SYSTEM}/PCIeDevices": parts.pcie_functions,
        generation.jobs: settings.job_queue,
        UPDATES: parts.firmware,
        f"{ROOT}/Systems": _system,
        f"{ROOT}/Chassis": _chassis,
        f"{ROOT}/Managers": lambda *_: own.resources(generation, server.firmware["idrac"]),
        "": _root,
    }
    built: dict[str, Resources] = {}

    def lookup(uri: str) -> Resource | None:
        prefix = next(each for each in sections if uri.startswith(each))
        # The adapters are the largest section, and most requests are about one of them.
        if prefix == generation.adapters and (name := uri.removeprefix(prefix).strip("/").partition("/")[0]):
            if (prefix := f"{prefix}/{name}") not in built:
                built[prefix] = network.adapters(server, generation, name)
        elif prefix not in built:
            built[prefix] = sections[prefix](server, generation)
        return built[prefix].get(uri)

    return lookup


def _root(server: Server, generation: Generation) -> Resources:
    expand = {"ExpandAll": True, "Levels": True, "Links": True, "NoLinks": True, "MaxLevels": 1}
    return resource(
        ROOT,
        Name="Root Service (synthetic)",
        RedfishVersion="1.17.0",
        Vendor="Dell",
        Links={"Sessions": link(generation.sessions)},
        ProtocolFeaturesSupported={"ExpandQuery": expand},
        Oem={} if generation.number == 8 else {"Dell": {"ServiceTag": server.service_tag}},
        **{name: link(f"{ROOT}/{name}") for name in ("Systems", "Chassis", "Managers", *_SERVICES)},
    )


def _system(server: Server, generation: Generation) -> Resources:
    override = {
        "BootSourceOverrideTarget": server.override or "None",
        "BootSourceOverrideEnabled": "Once" if server.override else "Disabled",
        "BootSourceOverrideTarget@Redfish.AllowableValues": BOOT_TARGETS,
    }
    lid = {"IntrusionRollupStatus": "Error"} if server.lid_was_opened else {}
    system = resource(
        SYSTEM,
        Manufacturer="Dell Inc.",
        Model=server.build.model,
        SKU=server.service_tag,
        SerialNumber=f"CNLAB{server.build.boards:02}{server.build.number:07}",
        PCIeFunctions=[*map(link, parts.pcie_functions(server, generation))],
        BiosVersion=server.firmware["bios"],
        Oem={"Dell": {"DellSystem": {"SystemID": xe9680.SYSTEM_ID, **lid}}},
        PowerState="On" if server.is_on else "Off",
        MemorySummary={"TotalSystemMemoryGiB": 64 * len(xe9680.DIMMS)},
        Boot={"BootSourceOverrideMode": "UEFI", **override},
        Actions={"#ComputerSystem.Reset": {"target": RESET, "ResetType@Redfish.AllowableValues": generation.resets}},
        Links={"Chassis": [link(CHASSIS)], "ManagedBy": [link(MANAGER)]},
        **{
            name: link(f"{SYSTEM}/{name}") for name in ("EthernetInterfaces", "Processors", "Memory", "Storage", "Bios")
        },
        **status("Critical" if server.noticed_faults() else "OK"),
    )
    if generation.number > 8:
        system[SYSTEM]["@Redfish.Settings"] = {"SettingsObject": link(f"{SYSTEM}/Settings")}
        system |= resource(f"{SYSTEM}/Settings", Boot=override if generation.number == 10 else {"BootOrder": []})
    return collection(f"{ROOT}/Systems", [system])


def _chassis(server: Server, generation: Generation) -> Resources:
    lists = ("PowerSubsystem", "Sensors") if generation.number == 10 else ("Power", "Thermal")
    chassis = resource(CHASSIS, NetworkAdapters=link(generation.adapters), **status())
    chassis[CHASSIS] |= {name: link(f"{CHASSIS}/{name}") for name in lists}
    chassis[CHASSIS]["IndicatorLED"] = "Blinking" if server.locator_is_on else "Lit"
    if generation.number > 8:
        chassis[CHASSIS]["LocationIndicatorActive"] = server.locator_is_on
        chassis[CHASSIS]["ThermalSubsystem"] = link(f"{CHASSIS}/ThermalSubsystem")
        chassis[CHASSIS]["Actions"] = {"Oem": {"#DellOemChassis.ExtendedReset": {"target": AC_CYCLE}}}
    return collection(f"{ROOT}/Chassis", [chassis])
