"""The lab iDRAC's tree, built from its server at the moment of each request."""

from collections.abc import Callable

from provisioning.lab import xe9680
from provisioning.lab.redfish import network, parts
from provisioning.lab.redfish.layout import (
    CHASSIS,
    LIFECYCLE,
    MANAGER,
    REMOTE_STATUS,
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
_JOB_MESSAGES = {
    "Scheduling": ("JCP000", "New"),
    "Scheduled": ("JCP001", "Task successfully scheduled."),
    "Running": ("PR20", "Job in progress."),
    "Completed": ("PR19", "Job completed successfully."),
    "CompletedWithErrors": ("PR31", "Job completed with errors."),
    "Failed": ("PR21", "Job failed."),
}
Section = Callable[[Server, Generation], Resources]


def lookup_in(server: Server, generation: Generation) -> Lookup:
    """Builds only the sections that a request touches."""
    sections: dict[str, Section] = {
        f"{SYSTEM}/EthernetInterfaces": network.interfaces,
        generation.adapters: network.adapters,
        generation.neighbours or "none": network.neighbours,
        f"{SYSTEM}/Processors": parts.processors,
        f"{SYSTEM}/Memory": parts.memory,
        f"{SYSTEM}/Storage": parts.storage,
        f"{SYSTEM}/Bios": _bios,
        f"{CHASSIS}/Power": parts.power,
        f"{MANAGER}/LogServices": parts.logs,
        generation.jobs: _jobs,
        UPDATES: parts.firmware,
        f"{ROOT}/Systems": _system,
        f"{ROOT}/Chassis": _chassis,
        f"{ROOT}/Managers": _manager,
        "": _root,
    }
    built: dict[str, Resources] = {}

    def lookup(uri: str) -> Resource | None:
        prefix = next(each for each in sections if uri.startswith(each))
        if prefix not in built:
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
        **{name: link(f"{ROOT}/{name}") for name in ("Systems", "Chassis", "Managers", "UpdateService")},
    )


def _system(server: Server, generation: Generation) -> Resources:
    override = {
        "BootSourceOverrideTarget": server.override or "None",
        "BootSourceOverrideEnabled": "Once" if server.override else "Disabled",
        "BootSourceOverrideTarget@Redfish.AllowableValues": BOOT_TARGETS,
    }
    system = resource(
        SYSTEM,
        Manufacturer="Dell Inc.",
        Model=xe9680.MODEL,
        SKU=server.service_tag,
        SerialNumber=f"CNLAB{server.build.number:09}",
        BiosVersion=xe9680.BIOS_VERSION,
        PowerState="On" if server.is_on else "Off",
        MemorySummary={"TotalSystemMemoryGiB": 64 * len(xe9680.DIMMS)},
        Boot={"BootSourceOverrideMode": "UEFI", **override},
        Actions={"#ComputerSystem.Reset": {"target": RESET, "ResetType@Redfish.AllowableValues": generation.resets}},
        Links={"Chassis": [link(CHASSIS)], "ManagedBy": [link(MANAGER)]},
        **{
            name: link(f"{SYSTEM}/{name}") for name in ("EthernetInterfaces", "Processors", "Memory", "Storage", "Bios")
        },
        **status("Critical" if parts.noticed_faults(server) else "OK"),
    )
    if generation.number > 8:
        system[SYSTEM]["@Redfish.Settings"] = {"SettingsObject": link(f"{SYSTEM}/Settings")}
        system |= resource(f"{SYSTEM}/Settings", Boot=override if generation.number == 10 else {"BootOrder": []})
    return collection(f"{ROOT}/Systems", [system])


def _chassis(_server: Server, generation: Generation) -> Resources:
    chassis = resource(CHASSIS, Power=link(f"{CHASSIS}/Power"), NetworkAdapters=link(generation.adapters), **status())
    return collection(f"{ROOT}/Chassis", [chassis])


def _manager(_server: Server, generation: Generation) -> Resources:
    extensions = {"DellLCService": link(LIFECYCLE)}
    if generation.neighbours:
        extensions |= {"Jobs": link(generation.jobs), "DellSwitchConnectionCollection": link(generation.neighbours)}
    manager = resource(
        MANAGER,
        ManagerType="BMC",
        Model=generation.model,
        FirmwareVersion=generation.version,
        LogServices=link(f"{MANAGER}/LogServices"),
        Links={"Oem": {"Dell": extensions}},
    )
    actions = {"#DellLCService.GetRemoteServicesAPIStatus": {"target": REMOTE_STATUS}}
    return collection(f"{ROOT}/Managers", [manager | resource(LIFECYCLE, Actions=actions)])


def _bios(server: Server, _generation: Generation) -> Resources:
    settings = f"{SYSTEM}/Bios/Settings"
    values = server.bios.values | {"SystemServiceTag": server.service_tag, "SetupPassword": None}
    staged_at = {"@Redfish.Settings": {"SettingsObject": link(settings), "SupportedApplyTimes": ["OnReset"]}}
    return resource(f"{SYSTEM}/Bios", Attributes=values, **staged_at) | resource(
        settings, Attributes=server.bios.pending
    )


def _jobs(server: Server, generation: Generation) -> Resources:
    jobs = (
        resource(
            f"{generation.jobs}/{job.id}",
            Name="Configure: BIOS.Setup.1-1",
            JobType="BIOSConfiguration",
            JobState=job.state,
            MessageId=_JOB_MESSAGES[job.state][0],
            Message=_JOB_MESSAGES[job.state][1],
        )
        for job in server.bios.jobs
    )
    return collection(generation.jobs, jobs)
