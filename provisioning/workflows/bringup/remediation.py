"""Restarts the BMC or cycles the AC power, where triage has ordered it."""

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.model.triage import Remediation
from provisioning.rules.foreign_jobs import foreign_jobs
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Halt, Outcome
from provisioning.workflows.node.remediation import send_remediation


def remediate(task: BringUpTask, kind: Remediation) -> Outcome | None:
    """None once it is over, or if it is not due. The retest that follows is its read-back."""
    due = task.state.remediation_due
    if due and due.is_sent:
        task.bmc.power()
    elif due is None or due.kind is not kind:
        return None
    elif not (foreign_jobs(task.bmc.jobs(), task.updates.progress.spent_jobs) or _may_run_jobs(task)):
        return send_remediation(task, kind)
    task.update(remediation_due=None)
    return None


def _may_run_jobs(task: BringUpTask) -> bool:
    """Somebody may have put a node in service that never passed here."""
    try:
        task.drain.require_no_jobs()
    except (Halt, SchedulerError):
        return True
    return False
