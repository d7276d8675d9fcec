"""Brings nodes from the sheet to ready."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from provisioning.drivers.maas.machines import Machines
from provisioning.journal.journal import Journal
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus
from provisioning.workflows.bmc_access import bmc_access
from provisioning.workflows.bringup import audit, commission, enlist, install, prepare
from provisioning.workflows.bringup.node_walk import BringUpRun, NodeWalk
from provisioning.workflows.bringup.plan import WORKED_ON, Course, Equipment, Plan, course_of
from provisioning.workflows.bringup.trials import PackageTrials
from provisioning.workflows.engine.scheduler import run_to_the_end
from provisioning.workflows.engine.slots import Slots
from provisioning.workflows.engine.walk import Steps
from provisioning.workflows.hosts.steps import configure, not_verified_again, verify
from provisioning.workflows.playbook_runs import PlaybookRuns
from provisioning.workflows.status import shown_status
from provisioning.workflows.tickets import deliver_left_over_tickets

STEPS: Steps = {
    "audit": audit.audit,
    "prepare": prepare.prepare,
    "enlist": enlist.enlist,
    "commission": commission.commission,
    "install": install.install,
    "configure": configure,
    "verify": verify,
}


def bring_up(plan: Plan, on_status: Callable[[NodeStatus], None]) -> list[NodeStatus]:
    with Journal(plan.site.state_folder) as journal:
        if plan.equipment:
            _drive(plan, plan.equipment, journal, on_status)
        deliver_left_over_tickets(plan.site, journal, plan.nodes)
        return [shown_status(journal.record(node.name)) for node in plan.nodes]


def _drive(plan: Plan, equipment: Equipment, journal: Journal, on_status: Callable[[NodeStatus], None]) -> None:
    site, limits = plan.site, plan.site.settings.limits
    run = BringUpRun(
        site=site,
        journal=journal,
        cancel=equipment.cancel,
        access=bmc_access(site, journal, equipment.cancel),
        logins=equipment.logins,
        on_status=on_status,
        maas=Machines(equipment.api),
        installation=equipment.installation,
        ssh=equipment.ssh,
        cloud_init=equipment.cloud_init,
        install_slots=Slots(limits.installs),
        playbook_runs=PlaybookRuns(site, journal, equipment.playbooks, equipment.cancel),
        take_over=plan.take_over,
        packages=equipment.packages,
        upload_slots=Slots(limits.uploads),
        trials=PackageTrials(journal.trials),
    )
    leased = set(journal.lease(name for name, course in plan.courses.items() if course in WORKED_ON))
    walks = [walk for node in plan.nodes if node.name in leased and (walk := _set_out(run, node))]
    run.playbook_runs.expect_only(walk.node.name for walk in walks)
    with closing(equipment.api), closing(run.playbook_runs):
        run_to_the_end(walks, limits.workers, equipment.cancel)


def _set_out(run: BringUpRun, node: Node) -> NodeWalk | None:
    """Looks again under the lease: another run may have finished the node while the question was open."""
    journal = run.journal
    record = journal.record(node.name)
    if (course := course_of(record)) not in WORKED_ON:
        journal.end_lease(node.name)
        return None
    start = NodeStatus(node.name)
    if course is Course.RESUME:
        start = replace(start, step=record.status.step, findings=record.status.findings)
        if "deploying" in record.memo.attempt and "deployed" not in record.memo.attempt:
            run.install_slots.take(node.name, already_started=True)
    elif course is Course.VERIFY:
        start = replace(start, step="verify", findings=not_verified_again(record.status.findings))
    elif course is Course.RETEST:
        with journal.transaction():
            journal.set_memo(node.name, replace(record.memo, attempt={}, upkeep=record.memo.upkeep.for_a_new_attempt()))
            journal.set_status(start)
    return NodeWalk(run, node, STEPS, start)
