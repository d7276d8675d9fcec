"""An iDRAC's job queue: Dell's own, or the standard job service that is to replace it."""

import re
from collections.abc import Iterator

from provisioning.drivers.redfish import errors, refusals
from provisioning.drivers.redfish.fields import Resource, dig, identifier, link, objects, text, whole_number
from provisioning.drivers.redfish.oem import dell
from provisioning.drivers.redfish.oem.dell import manager as dell_manager
from provisioning.drivers.redfish.tree import Tree
from provisioning.model.baseline import Activation
from provisioning.model.jobs import Job, JobKind

_NOT_THERE = (404, 405, 410, 501)
_FINISHED = ("Completed", "CompletedWithErrors", "Failed", "RebootCompleted", "RebootFailed", "Exception", "Cancelled")
_SCHEDULED = ("Scheduled", "ReadyForExecution", "Waiting", "Paused", "RebootPending", "Pending", "Suspended")
_WRITING = ("Running", "Downloading", "Stopping", "Continue")
_HELD_BY_THE_LIFECYCLE_CONTROLLER = ("RED023", "JCP024")
_KINDS_BY_TYPE = {
    "BIOS": JobKind.BIOS,
    "Firmware": JobKind.FIRMWARE,
    "NIC": JobKind.ADAPTER,
    "InfiniBand": JobKind.ADAPTER,
    "RAID": JobKind.STORAGE,
    "RealTime": JobKind.STORAGE,
    # A reboot job can stay Running for ever, and an export writes nothing.
    "Reboot": JobKind.HARMLESS,
    "Export": JobKind.HARMLESS,
    "SACollect": JobKind.HARMLESS,
    "SAExport": JobKind.HARMLESS,
}
_KINDS_BY_NAME = {
    r"(Firmware )?(Update|Rollback):": JobKind.FIRMWARE,
    r".*BIOS\.Setup\.1-1$": JobKind.BIOS,
    r"Config\w*: ?(NIC|InfiniBand)\.": JobKind.ADAPTER,
    r"Config\w*: ?(RAID|NonRAID|BOSS|AHCI)\.": JobKind.STORAGE,
    r"Reboot|Export|SupportAssist (Collection|Export)": JobKind.HARMLESS,
}


def _queues(tree: Tree, manager: Resource | None) -> Iterator[str]:
    """Dell's own comes first, since it says more of a job."""
    linked = dell.own_links(manager, "Jobs")
    # An iDRAC8 may not link to its queue.
    yield linked[0] if linked else f"{link(manager)}/Jobs"
    if standard := link(tree.follow(tree.root, "JobService"), "Jobs"):
        yield standard


def jobs(tree: Tree, manager: Resource | None) -> list[Job]:
    """Raises if no queue can be read, since power is cut on the word of an empty one."""
    answers = []
    for uri in _queues(tree, manager):
        try:
            members = tree.members({"@odata.id": uri})
        except errors.Refused as error:
            if error.status not in _NOT_THERE:
                raise
            answers.append(str(error))
            continue
        if not members and (count := whole_number(tree.get(uri), "Members@odata.count")):
            raise errors.Malformed(f"{uri} counts {count} jobs, and lists none")
        return list(map(parse_job, members or []))
    raise errors.Malformed(f"the job queue is not found: {'; '.join(answers)}")


def parse_job(resource: Resource) -> Job:
    # A standard job or task can hold Dell's.
    job = resource | dig(resource, "Oem", "Dell") if text(resource, "Oem", "Dell", "JobState") else resource
    said = job if "Message" in job else next(reversed(objects(job, "Messages")), job)
    message_id, words = (text(said, "MessageId") or "").rpartition(".")[2], text(said, "Message") or ""
    state, kind = text(job, "JobState") or "Unknown", _kind(job)
    # The standard has no Scheduled, and an iDRAC says Starting for it.
    is_scheduled = state in _SCHEDULED or (state == "Starting" and message_id in ("JCP001", "PR30"))
    is_dead = is_scheduled and (message_id == "PR30" or words.startswith("Job processing initialization failure"))
    return Job(
        id=identifier(job),
        name=text(job, "Name") or "",
        state=state,
        message=f"{message_id} {words}".strip(),
        kind=kind,
        finished=state in _FINISHED,
        succeeded=state == "Completed" and text(job, "JobStatus") != "Critical",
        scheduled=is_scheduled and not is_dead,
        writing=state in _WRITING and kind is not JobKind.HARMLESS,
        awaits=_activation(words) if state in ("UserIntervention", "PendingActivation") else None,
        is_held=message_id in _HELD_BY_THE_LIFECYCLE_CONTROLLER and not (is_scheduled or state in _FINISHED),
        is_dead=is_dead,
        uri=link(resource),
        collects_logs=(text(job, "JobType") or text(job, "Name") or "").startswith(("SACollect", "SupportAssist Coll")),
    )


def _kind(job: Resource) -> JobKind:
    job_type, name = text(job, "JobType"), text(job, "Name") or ""
    if job_type is None:
        named = (kind for pattern, kind in _KINDS_BY_NAME.items() if re.match(pattern, name, re.IGNORECASE))
        return next(named, JobKind.OTHER)
    by_name = JobKind.BIOS if name.endswith("BIOS.Setup.1-1") else JobKind.OTHER
    return next((kind for prefix, kind in _KINDS_BY_TYPE.items() if job_type.startswith(prefix)), by_name)


def _activation(message: str) -> Activation:
    """An AC cycle includes a reboot, so it serves wherever the message is in doubt."""
    names_a_reboot = re.search("reboot|restart", message, re.IGNORECASE)
    names_more = re.search(r"virtual|\bV?A/?C\b|\bAUX|power.?cycl", message, re.IGNORECASE)
    return "reboot" if names_a_reboot and not names_more else "ac_cycle"


def delete(tree: Tree, manager: Resource | None, job: Job) -> None:
    try:
        tree.session.write("DELETE", job.uri or f"{next(_queues(tree, manager))}/{job.id}", None)
    except errors.Refused as error:
        if error.status not in (405, 501) or (target := _delete_action(tree, manager)) is None:
            raise
        with refusals.following(error):
            tree.session.write("POST", target, {"JobID": job.id})


def clear_by_force(tree: Tree, manager: Resource | None) -> None:
    """Dell's last resort: every job and every staged value goes, and the Lifecycle Controller restarts."""
    if (target := _delete_action(tree, manager)) is None:
        raise errors.Unsupported("the BMC offers no way to clear its job queue by force")
    tree.session.write("POST", target, {"JobID": "JID_CLEARALL_FORCE"})


def _delete_action(tree: Tree, manager: Resource | None) -> str | None:
    return dell_manager.action(tree, manager, "DellJobService", "DeleteJobQueue")
