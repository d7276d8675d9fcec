"""The writes to the lab's iDRAC that erase drives or delete a volume."""

from collections.abc import Sequence
from typing import Any

from provisioning.lab import jobs, lifecycle_controller, xe9680
from provisioning.lab.redfish.layout import SYSTEM
from provisioning.lab.redfish.service import ROOT, SUCCESS, error
from provisioning.lab.server import Server
from provisioning.lab.web import Answer, Response, json_response

SECURE_ERASE = "/Actions/Drive.SecureErase"
DECOMMISSION = f"{SYSTEM}/Storage/{xe9680.BOOT_CARD}/Actions/Oem/DellStorage.ControllerDrivesDecommission"
MIRROR = f"{SYSTEM}/Storage/{xe9680.BOOT_CARD}/Volumes/Disk.Virtual.0:{xe9680.BOOT_CARD}"
_KIND = "RAIDConfiguration"
_MINUTES = 2
_NOT_SUPPORTED = error(400, "STOR009", "The operation is not supported on the physical drive.")


def _stage(server: Server, controller: str) -> jobs.Job:
    if "node.runs_job" in server.faults:
        server.referee.record("jobs", server.name, "an erase was staged while it ran a job")
    if lifecycle_controller.holds_jobs(server):
        raise Answer(error(400, "STOR032", "Lifecycle Controller is currently in use."))
    # Whether a real controller takes several jobs for one boot is unverified, so the lab has both.
    has_one = any(each.name.endswith(controller) and each.state in jobs.UNFINISHED for each in server.jobs)
    if has_one and "quirk.one_storage_job" in server.faults:
        raise Answer(error(400, "STOR023", "Configuration already committed, cannot set configuration."))
    job = server.jobs.add(_KIND, f"Configure: {controller}", _MINUTES)
    server.clock.after(0.25, lambda: lifecycle_controller.schedule(server, job))
    return job


def _accepted(job: jobs.Job) -> Response:
    return json_response(SUCCESS, 202, {"Location": f"{ROOT}/TaskService/Tasks/{job.id}"})


def _lose_the_mirror(server: Server) -> None:
    server.has_mirror, server.system = False, None


def _erase(server: Server, job: jobs.Job, slots: Sequence[str]) -> None:
    for slot in slots:
        if slot in (server.faults.get("drive.erase_fails"), server.faults.get("drive.failed")):
            job.fail(
                "PDR217", f"Unable to complete the Cryptographic erase operation on the physical disk drive {slot}."
            )
        else:
            server.history.sanitized.append(slot)


def secure_erase(server: Server, slot: str) -> Response:
    is_in_the_mirror = slot in xe9680.BOOT_DRIVES and server.has_mirror
    if is_in_the_mirror or slot == server.faults.get("quirk.no_sanitize"):
        return _NOT_SUPPORTED
    job = _stage(server, xe9680.BOOT_CARD if slot in xe9680.BOOT_DRIVES else "CPU.1")
    job.on_end = lambda: _erase(server, job, [slot])
    return _accepted(job)


def decommission(server: Server, body: dict[str, Any]) -> Response:
    def finish() -> None:
        _lose_the_mirror(server)
        _erase(server, job, xe9680.BOOT_DRIVES)

    job = _stage(server, xe9680.BOOT_CARD)
    job.on_end = finish
    if body.get("@Redfish.OperationApplyTime") != "OnReset":
        server.referee.record("own-reboot", server.name, "the boot card was decommissioned with Immediate")
        server.clock.after(0.5, server.restart)
    return _accepted(job)


def delete_mirror(server: Server) -> Response:
    job = _stage(server, xe9680.BOOT_CARD)
    job.on_end = lambda: _lose_the_mirror(server)
    return _accepted(job)
