"""The writes to the lab's iDRAC that make or delete a job."""

import json
from typing import Any

from provisioning.lab import bios, clock, flashing, jobs, xe9680
from provisioning.lab.packages import Package
from provisioning.lab.redfish.service import ROOT, SUCCESS, error
from provisioning.lab.server import Server
from provisioning.lab.web import Answer, Request, Response, json_response

Body = dict[str, Any]
_NOT_SIGNED = ("RED007", "Unable to verify Update Package signature.")


def _accepted(job: jobs.Job) -> Response:
    return json_response(SUCCESS, 202, {"Location": f"{ROOT}/TaskService/Tasks/{job.id}"})


def _job_for_the_next_boot(server: Server, kind: str, device: str) -> jobs.Job:
    name = f"Configure: {device}"
    if any(each.name == name and each.state in jobs.UNFINISHED for each in server.jobs):
        raise Answer(error(400, "SYS011", "Pending configuration values are already committed."))
    job = server.jobs.add(kind, name, clock.BIOS_JOB)

    def schedule() -> None:
        if job.state == "Scheduling":
            job.state = "Scheduled"

    server.clock.after(0.25, schedule)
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


def stage_bios(server: Server, body: Body) -> Response:
    values = body.get("Attributes") or {}
    if server.jobs.first_in(*jobs.UNFINISHED, kind=jobs.BIOS):
        return error(400, "SYS011", "Pending configuration values are already committed.")
    for name, value in values.items():
        _check_value(server, name, value, values)
    were_pending = values.items() <= server.bios.pending.items()
    server.bios.pending |= values
    if were_pending or not _on_reset(body):
        return json_response(SUCCESS)
    return _accepted(bios_job(server))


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
    content = server.download(str(body.get("ImageURI")))
    package = ("RED006", "Unable to download Update Package.") if content is None else Package.read(content)
    return _accepted(flashing.receive(server, package or _NOT_SIGNED, at_once=_at_once(body)))


def _at_once(parameters: Body) -> bool:
    return parameters.get("@Redfish.OperationApplyTime") != "OnReset"


def delete_job(server: Server, job_id: str) -> Response:
    job = next((each for each in server.jobs if each.id == job_id), None)
    if job is None:
        return error(404, "SYS403", f"The job {job_id} is not found.")
    if job.state == "Running":
        return error(400, "SUP0518", "A job that is running cannot be deleted.")
    server.jobs.delete(job)
    return json_response(SUCCESS)
