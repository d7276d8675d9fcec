"""Dell's extensions to Redfish, and the iDRAC's quirks."""

from provisioning.drivers.redfish.fields import Resource, dig, health, identifier, link, links, text
from provisioning.drivers.redfish.tree import Tree
from provisioning.model.hardware import Fault, Job, Post

NO_LINK = "No Link"
_NO_NEIGHBOUR = (NO_LINK, "Not Available", "Not Supported", "Feature Disabled")
_FINISHED = ("Completed", "CompletedWithErrors", "Failed", "RebootCompleted", "RebootFailed")
_POST = {
    "OutOfPOST": Post.FINISHED,
    "EnteredF2Setup": Post.FINISHED,
    "EnteredF11BootManager": Post.FINISHED,
    "LCUSC": Post.FINISHED,
    # The prompt of a server that found nothing to boot, as a blank one does.
    "HaltedF1/F2/F11Prompt": Post.FINISHED,
    "HaltedF1/F2Prompt": Post.HALTED,
}
DEPENDS_ON_ANOTHER_VALUE = frozenset({"SYS410", "SYS444"})


def made(root: Resource, system: Resource) -> bool:
    # An OEM-branded PowerEdge has no manufacturer, but keeps the extensions.
    maker = text(system, "Manufacturer") or text(root, "Vendor") or ""
    return maker.lower().startswith("dell") or dig(system, "Oem", "Dell") is not None


def tag_without_login(root: Resource) -> str | None:
    return text(root, "Oem", "Dell", "ServiceTag")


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


def current_faults(tree: Tree, manager: Resource | None) -> tuple[Fault, ...] | None:
    """The fault list holds what is wrong now; the other logs also hold what was mended long ago."""
    services = tree.members(manager, "LogServices") or []
    entries = tree.inline_members(next((each for each in services if identifier(each) == "FaultList"), None), "Entries")
    return None if entries is None else tuple(map(parse_fault, entries))


def parse_fault(entry: Resource) -> Fault:
    part = text(entry, "Oem", "Dell", "FQDD")
    message_id = (text(entry, "MessageId") or "").rpartition(".")[2]
    whole_server = (part or "").startswith(("System.Embedded", "iDRAC.Embedded"))
    return Fault(message_id, text(entry, "Message") or "", health(entry, "Severity"), None if whole_server else part)


def neighbours(tree: Tree, system: Resource, manager: Resource | None) -> dict[str, tuple[str | None, str | None]]:
    """The LLDP chassis id and port behind each NIC. A port without link has NO_LINK as its switch."""
    key = ("Links", "Oem", "Dell", "DellSwitchConnectionCollection")
    found: dict[str, tuple[str | None, str | None]] = {}
    for entry in tree.inline_members(manager if link(manager, *key) else system, *key) or []:
        switch, port = text(entry, "SwitchConnectionID"), text(entry, "SwitchPortConnectionID")
        if switch and text(entry, "StaleData") != "Stale" and (switch == NO_LINK or switch not in _NO_NEIGHBOUR):
            found[text(entry, "FQDD") or identifier(entry)] = (switch, None if port in _NO_NEIGHBOUR else port)
    return found


def jobs(tree: Tree, manager: Resource | None) -> list[Job]:
    # iDRAC8 has the queue at the manager's Jobs, and may not link to it.
    queue = link(manager, "Links", "Oem", "Dell", "Jobs") or f"{link(manager)}/Jobs"
    return [parse_job(each) for each in tree.members({"@odata.id": queue}) or []]


def parse_job(job: Resource) -> Job:
    state, kind, name = text(job, "JobState") or "Unknown", text(job, "JobType") or "", text(job, "Name") or ""
    return Job(
        id=identifier(job),
        name=name,
        state=state,
        message=f"{text(job, 'MessageId') or ''} {text(job, 'Message') or ''}".strip(),
        changes_bios=kind == "BIOSConfiguration" or name.endswith("BIOS.Setup.1-1"),
        finished=state in _FINISHED,
        succeeded=state == "Completed",
        scheduled=state not in ("New", "Scheduling", "Unknown"),
        # A reboot job can stay Running for ever, and an export writes nothing.
        writing=state in ("Running", "Downloading") and not kind.startswith(("Reboot", "Export")),
    )


def post_progress(tree: Tree, manager: Resource | None) -> tuple[Post, str] | None:
    service = tree.follow(manager, "Links", "Oem", "Dell", "DellLCService")
    targets = links(dig(service, "Actions", "#DellLCService.GetRemoteServicesAPIStatus", "target"))
    status = text(tree.session.query(targets[0], {}), "ServerStatus") if targets else None
    return (_POST.get(status, Post.RUNNING), status) if status else None
