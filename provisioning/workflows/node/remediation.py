"""Restarts a node's BMC, or cycles its AC power."""

from contextlib import suppress

from provisioning.drivers.redfish import errors
from provisioning.model.node_state import DueRemediation
from provisioning.model.triage import Remediation
from provisioning.workflows.engine.outcomes import Outcome, Wait
from provisioning.workflows.node.task import NodeTask

_POLLS_FOR_THE_BMC_TO_GO = 3


def send_remediation(task: NodeTask, kind: Remediation) -> Outcome:
    if outcome := (task.power.shut_down() if kind is Remediation.AC_CYCLE else None) or task.power.await_no_writing():
        return outcome
    task.check_before_write()
    with task.journal.transaction():
        task.log_intent("cycle the AC power" if kind is Remediation.AC_CYCLE else "restart the BMC")
        task.update(remediation_due=DueRemediation(kind, is_sent=True))
    try:
        # The BMC can go down before it answers.
        with suppress(errors.Unreachable, errors.Busy):
            (task.bmc.cycle_ac if kind is Remediation.AC_CYCLE else task.bmc.restart_bmc)()
    except (errors.Unsupported, errors.Refused) as error:
        task.journal.log(task.node.name, "error", f"no {kind} was made: {error}")
    return Wait(task.polling.bmc * _POLLS_FOR_THE_BMC_TO_GO, "waiting for the BMC to restart")
