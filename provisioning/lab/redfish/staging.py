"""The writes to the lab's iDRAC that make a job."""

import json
from typing import Any

from provisioning.lab import bios, clock, flashing, jobs, lifecycle_controller, xe9680
from provisioning.lab.components import COMPONENTS
from provisioning.lab.packages import Package
from provisioning.lab.redfish.layout import UPDATES, Generation
from provisioning.lab.redfish.service import ROOT, SUCCESS, error
from provisioning.lab.server import Server
from provisioning.lab.web import Answer, Request, Response, json_response

Body = dict[str, Any]
_NOT_SIGNED = ("RED007", "Unable to verify Update Package signature.")


def _accepted(job: jobs.Job, status: int = 202) -> Response:
    return json_response(SUCCESS, status, {"Location": f"{ROOT}/TaskService/Tasks/{job.id}"})


def _job_for_the_next_boot(server: Server, kind: str, device: str) -> jobs.Job:
    name = f"Configure: {device}"
    if any(each.name == name and each.state in jobs.UNFINISHED for each in server.jobs):
        raise Answer(error(400, "SYS011", "Pending configuration values are already committed."))
    job = server.jobs.add(kind, name, clock.BIOS_JOB)
    server.clock.after(0.25, lambda: lifecycle_controller.schedule(server, job))
    return job


def bios_job(server: Server) -> jobs.Job:
    job = _job_for_the_next_boot(server, jobs.BIOS, "BIOS.Setup.1-1")

    def start() -> None:
        beside_a_flash = "quirk.bios_job_fails_beside_flash" in server.faults and "bios" in server.flashed
        if "bios.job_failed" in server.faults or beside_a_flash:
            job.on_end = lambda: setattr(job, "state", "CompletedWithErrors")
            job.on_delete()
        # The new values show before the job has ended.
        server.bios.apply_pending()

    job.on_start, job.on_delete = start, lambda: server.bios.pending.clear()
    return job


def stage_bios(server: Server, body: Body, generation: Generation) -> Response:
    values = body.get("Attributes") or {}
    if (body.get("@Redfish.SettingsApplyTime") or {}).get("ApplyTime") == "Immediate":
        return error(400, "SYS426", "Immediate is not among the values of ApplyTime.")
    if "BootMode" in values and generation.number == 10:
        return error(400, "SYS409", "BootMode is read-only.")
    if server.jobs.first_in(*jobs.UNFINISHED, kind=jobs.BIOS):
        return error(400, "SYS011", "Pending configuration values are already committed.")
    for name, value in values.items():
        _check_value(server, name, value, values)
    were_pending = values.items() <= server.bios.pending.items()
    server.bios.pending |= values
    if were_pending or not _on_reset(body):
        return json_response(SUCCESS)
    return _accepted(bios_job(server), 200 if generation.number == 10 else 202)


def _on_reset(body: Body) -> bool:
    return (body.get("@Redfish.SettingsApplyTime") or {}).get("ApplyTime") == "OnReset"


def _check_value(server: Server, name: str, value: object, together: Body) -> None:
    if name in bios.RANGES:
        is_allowed = isinstance(value, int) and bios.RANGES[name][0] <= value <= bios.RANGES[name][1]
    else:
        is_allowed = value in (server.bios.order if name in bios.ORDER_FIELDS else bios.CHOICES.get(name, ()))
    if not is_allowed:
        raise Answer(error(400, "SYS426", f"{value} is not among the values of {name}."))
    # Clients disagree on whether a value and the one that unlocks it can be set in one request, so the lab has both.
    if bios.is_locked(name, server.bios.values | ({} if "quirk.pxe_disabled" in server.faults else together)):
        raise Answer(error(400, "SYS410", f"{name} is read-only and depends on other attributes."))


def stage_port_mode(server: Server, port: str, body: Body) -> Response:
    mode = (body.get("Attributes") or {}).get("NetworkLinkType")
    if mode not in ("IB", "Ethernet"):
        return error(400, "SYS426", f"{mode} is not among the values of NetworkLinkType.")
    if not _on_reset(body):
        return json_response(SUCCESS)
    job = _job_for_the_next_boot(server, "NICConfiguration", port)
    own = port.replace("NIC.", "InfiniBand.")
    job.on_end = lambda: server.port_modes.update({own: mode})
    return _accepted(job)


def stage_mirror(server: Server, body: Body, *, drives_are_links: bool) -> Response:
    if ("Drives" in body) == drives_are_links:
        return error(400, "SYS405", "The property Drives is missing, or is not known at this place.")
    if _at_once(body):
        return error(400, "SYS426", "The volumes of this controller take only OnReset.")
    if "drive.boot_card_decommissioned" in server.faults:
        return error(400, "STOR060", "Configuration operations are not supported on the specified storage controller.")
    if lifecycle_controller.holds_jobs(server):
        return error(400, "STOR032", "Lifecycle Controller is currently in use.")
    listed = ((body.get("Links") or {}) if drives_are_links else body).get("Drives") or ()
    drives = sorted(each["@odata.id"].rpartition("/")[2] for each in listed)
    if body.get("RAIDType") != "RAID1" or drives != sorted(xe9680.BOOT_DRIVES) or server.has_mirror:
        return error(400, "STOR016", "The drives are not available for this volume.")
    job = _job_for_the_next_boot(server, "RAIDConfiguration", xe9680.BOOT_CARD)
    job.on_end = lambda: setattr(server, "has_mirror", True)
    return _accepted(job)


def take_upload(server: Server, request: Request) -> Response:
    if not {"UpdateParameters", "UpdateFile"} <= set(request.part_heads):
        return error(400, "SYS405", "The parts UpdateParameters and UpdateFile are required.")
    package = Package.read(request.part_heads["UpdateFile"]) or _NOT_SIGNED
    return _accepted(
        flashing.receive(server, package, at_once=_at_once(json.loads(request.part_heads["UpdateParameters"])))
    )


def fetch_package(server: Server, body: Body) -> Response:
    """The lab's iDRAC reaches no server but the lab's own."""
    for key, version in server.previous.items():
        for device in COMPONENTS[key].devices:
            entry = f"/FirmwareInventory/Previous-{COMPONENTS[key].software_id}-{version}__{server.port_id(device)}"
            if body.get("ImageURI") == UPDATES + entry:
                return _accepted(flashing.roll_back(server, key, device))
    content = server.download(str(body.get("ImageURI")))
    package = ("RED006", "Unable to download Update Package.") if content is None else Package.read(content)
    return _accepted(flashing.receive(server, package or _NOT_SIGNED, at_once=_at_once(body)))


def _at_once(parameters: Body) -> bool:
    return parameters.get("@Redfish.OperationApplyTime") != "OnReset"
