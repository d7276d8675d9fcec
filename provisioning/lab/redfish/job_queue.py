"""The lab iDRAC's job queue, in Dell's form or as the standard job service."""

from provisioning.lab import jobs
from provisioning.lab.redfish.layout import JOB_SERVICE, Generation, Resources, collection, link, resource
from provisioning.lab.redfish.service import ROOT, SUCCESS, Lookup, Resource, error
from provisioning.lab.server import Server
from provisioning.lab.web import Response, json_response

STANDARD_QUEUE = f"{JOB_SERVICE}/Jobs"
_SHOWN_AS = {jobs.DEAD: "Scheduled", jobs.COLLECTING: "Running"}
# The captures show Completed and Exception, and a task's sample Starting. The rest is assumed.
_STANDARD_STATES = {
    "Downloading": "Running",
    "Scheduling": "New",
    "Scheduled": "Starting",
    "CompletedWithErrors": "Exception",
    "Failed": "Exception",
}


def listing(server: Server, generation: Generation) -> Resources:
    def listed(job: jobs.Job) -> Resources:
        message_id, message = job.message or jobs.MESSAGES[job.state]
        uri, state = f"{generation.jobs}/{job.id}", _SHOWN_AS.get(job.state, job.state)
        if generation.jobs != STANDARD_QUEUE:
            return resource(uri, Name=job.name, JobType=job.kind, JobState=state, MessageId=message_id, Message=message)
        said = [{"MessageId": f"IDRAC.2.16.{message_id}", "Message": message}]
        return resource(uri, Name=job.name, JobState=_STANDARD_STATES.get(state, state), Messages=said)

    return collection(generation.jobs, map(listed, server.jobs))


def with_job_service(usual: Lookup) -> Lookup:
    def lookup(uri: str) -> Resource | None:
        if uri == JOB_SERVICE:
            return resource(uri, Jobs=link(STANDARD_QUEUE))[uri]
        found = usual(uri)
        return found | {"JobService": link(JOB_SERVICE)} if found and uri == ROOT else found

    return lookup


def delete_job(server: Server, job_id: str) -> Response:
    job = next((each for each in server.jobs if each.id == job_id), None)
    if job is None:
        return error(404, "SYS403", f"The job {job_id} is not found.")
    if job.state == "Running" or (job.state in (jobs.DEAD, "UserIntervention") and "quirk.jobs_stick" in server.faults):
        return error(400, "RAC1007", f"The job {job_id} cannot be deleted.")
    server.jobs.delete(job)
    return json_response(SUCCESS)


def delete_by_action(server: Server, job_id: str) -> Response:
    if job_id != "JID_CLEARALL_FORCE":
        return delete_job(server, job_id)
    for job in list(server.jobs):
        if job.state == "Running":
            server.referee.record("flash", server.name, f"the queue was cleared by force while {job.id} was running")
        server.jobs.delete(job)
    return json_response(SUCCESS)
