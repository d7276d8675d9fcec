"""Has one BMC collect its logs, and downloads them. A command that is run again takes up the job of a killed one."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from provisioning.checks.base import has_gpus
from provisioning.drivers.redfish import support
from provisioning.drivers.redfish.errors import BmcError, Dropped, Refused, Unsupported
from provisioning.drivers.redfish.support import support_service
from provisioning.drivers.redfish.transport import Download
from provisioning.model.jobs import Job
from provisioning.model.support import Collection
from provisioning.rules.causes import finding
from provisioning.workflows.bmc.support_files import SupportFiles
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.task import NodeTask, Steps

_MOST_REQUESTS = 3
_POLLS_FOR_A_JOB = 3


class Collector:
    def __init__(self, files: SupportFiles, *, accepts_terms: bool) -> None:
        self._files, self._accepts_terms = files, accepts_terms
        self._requests = self._acceptances = 0
        self._without_storage_logs = False
        self.selectors: Sequence[str] = ()
        self.file: Path | None = None
        self.steps: Steps[NodeTask] = {"terms": self._terms, "collect": self._collect}

    def _terms(self, task: NodeTask) -> Outcome:
        try:
            service = support_service(task.bmc)
            self.selectors, accepted = service.selectors(), service.terms_are_accepted()
        except Unsupported as error:
            return Failed([finding("support.unsupported", str(error))])
        except BmcError as error:
            if self._acceptances or isinstance(error, Dropped):
                raise
            # Unlike an outage in the middle of the work, this is not waited out.
            return Failed([as_finding(error)])
        if accepted or (accepted is None and (self._acceptances or not self._accepts_terms)):
            return Done()
        if not self._accepts_terms:
            return Failed([finding("support.terms_not_accepted", "nobody has accepted Dell's terms on this iDRAC")])
        if self._acceptances >= _MOST_REQUESTS:
            return Failed([finding("support.failed", "Dell's terms were accepted, and do not read back as accepted")])
        self._acceptances += 1
        task.log_intent("accept Dell's SupportAssist terms, as the operator asked")
        service.accept_terms()
        return Wait(task.polling.power, "accepting the terms")

    def _collect(self, task: NodeTask) -> Outcome:
        jobs, ours = [each for each in task.bmc.jobs() if each.collects_logs], self._ours(task)
        if task.timers.overdue(Timer.COLLECTION, task.deadlines.support):
            unfinished = [str(each) for each in jobs if not each.finished]
            return Failed([finding("support.failed", f"it took more than {task.deadlines.support:g} s", *unfinished)])
        if ours and (job := next((each for each in jobs if each.id not in ours.jobs_before), None)):
            self.selectors = ours.selectors
            return self._download(task, job, ours) if job.finished else Wait(task.polling.bmc, "collecting")
        if ours and not task.timers.overdue(Timer.NO_JOB_YET, _POLLS_FOR_A_JOB * task.polling.bmc):
            return Wait(task.polling.bmc, "waiting for its job")
        if not all(each.finished for each in jobs):
            return Wait(task.polling.bmc, "waiting for another collection")
        if self._requests >= _MOST_REQUESTS:
            return self._give_up(task, f"the iDRAC made no job of {self._requests} requests")
        return self._request(task, jobs)

    def _ours(self, task: NodeTask) -> Collection | None:
        """One that was left long ago has old logs."""
        ours = task.journal.collections.get(task.node.name)
        return ours if ours and task.context.clock.now() - ours.at < 2 * task.deadlines.support else None

    def _request(self, task: NodeTask, jobs: Sequence[Job]) -> Outcome:
        name, service = task.node.name, support_service(task.bmc)
        left_out = support.STORAGE_LOGS if self._without_storage_logs else None
        self.selectors = tuple(each for each in service.selectors() if each != left_out)
        ours = Collection(task.context.clock.now(), tuple(each.id for each in jobs), self.selectors)
        with task.journal.transaction():
            task.log_intent(f"collect SupportAssist logs: {', '.join(self.selectors) or 'the default'}")
            task.journal.collections.set(name, ours)
        self._requests += 1
        task.timers.stop(Timer.NO_JOB_YET)
        try:
            task.journal.collections.set(name, replace(ours, uri=service.start_collection(self.selectors)))
        except Refused as error:
            self._requests -= 1
            task.journal.collections.remove(name)
            return self._after_refusal(task, error)
        return Wait(task.polling.bmc, "collecting")

    def _after_refusal(self, task: NodeTask, error: Refused) -> Outcome:
        if support.ANOTHER_IS_RUNNING in error.message_ids:
            return Wait(task.polling.bmc, "waiting for another collection")
        if error.message_ids & support.TERMS_NOT_ACCEPTED:
            return Failed([finding("support.terms_not_accepted", str(error))])
        if not error.message_ids & support.HOST_IS_NOT_UP:
            return Failed([as_finding(error)])
        if support.STORAGE_LOGS not in self.selectors:
            return Failed([finding("support.host_not_up", str(error))])
        # A server that cannot boot needs its case most.
        self._without_storage_logs = True
        why = "the storage logs are left out, since the server is off or in POST"
        task.note(finding("support.incomplete", why, str(error)))
        return Wait(0)

    def _download(self, task: NodeTask, job: Job, ours: Collection) -> Outcome:
        uris = dict.fromkeys(each for each in (ours.uri, job.uri) if each)
        if not (zipped := next(filter(None, map(task.session.location, uris)), None)):
            if job.succeeded and not task.timers.overdue(Timer.READ_BACK, _POLLS_FOR_A_JOB * task.polling.bmc):
                return Wait(task.polling.bmc, "waiting for the file")
            return self._give_up(task, f"{job}, and the iDRAC offers no file")
        tag = "".join(filter(str.isalnum, task.bmc.service_tag() or ""))
        with self._files.writing() as write:
            try:
                task.session.download(zipped, Download(write, task.deadlines.support))
            except Refused as error:
                return self._give_up(task, str(error))
            if not zipfile.is_zipfile(self._files.unfinished):
                return self._give_up(task, f"{zipped} is not a whole zip file")
            self.file = self._files.keep(f"TSR-{tag or task.node.name}.zip")
        task.journal.collections.remove(task.node.name)
        if support.is_partial(job):
            task.note(finding("support.incomplete", str(job)))
        if support.GPU_LOGS not in ours.selectors and has_gpus(task.profile):
            task.note(finding("support.incomplete", "this iDRAC's firmware does not offer the GPU logs"))
        return Done()

    def _give_up(self, task: NodeTask, why: str) -> Failed:
        """The next command starts afresh."""
        task.journal.collections.remove(task.node.name)
        return Failed([finding("support.failed", why)])
