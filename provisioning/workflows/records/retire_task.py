"""One node's way out of the site: drain, power off, erase if asked, delete its machine in MAAS, and free its name."""

from dataclasses import dataclass, replace

from provisioning.drivers.redfish.erasing import erasable_drives
from provisioning.drivers.redfish.errors import BmcError
from provisioning.journal.journal import SiteLease
from provisioning.model.erasure import EraseState
from provisioning.model.hardware import Power
from provisioning.model.maas import Machine
from provisioning.model.node import Node
from provisioning.model.node_state import Lock
from provisioning.model.status import NodeStatus, State
from provisioning.model.triage import Evidence
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.foreign_jobs import living_foreign_jobs
from provisioning.rules.ownership import claim_to, in_use_in_maas
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Halt, Held, Outcome
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.scheduler import unseen_jobs
from provisioning.workflows.node.task import NodeTask, Options, Steps
from provisioning.workflows.records.archive import free_the_name, save_record
from provisioning.workflows.records.erase import Eraser
from provisioning.workflows.records.shared import kept_by_the_rollout
from provisioning.workflows.triage.archive import extend_timeline

_IF_BUSY = "It stays drained. Run the same command again later, or add --cancel to keep the node."
_IF_GONE = "Fix that, and run this command again. If the server has been unplugged or taken away, add --gone."


@dataclass(frozen=True)
class RetireOrder:
    reason: str = "no reason was given"
    erases: bool = False
    is_gone: bool = False
    """The server is unplugged, so its BMC is not contacted."""
    in_service: bool = False


def has_work_left(context: Context, name: str, order: RetireOrder) -> bool:
    """On the server or in MAAS. A machine that rackctl has never taken is not touched."""
    state = context.journal.record(name).state
    if not (state.retirement and state.retirement.is_out):
        return state.claimed
    drives = state.retirement.erasure.drives
    return order.erases and {each.state for each in drives} != {EraseState.SANITIZED}


class RetireTask(NodeTask):
    def __init__(self, context: Context, options: Options, node: Node, order: RetireOrder, maas_user: str) -> None:
        is_ours = has_work_left(context, node.name, order)
        uses_bmc = is_ours and not order.is_gone
        wanted = {"drain": is_ours, "power off": uses_bmc, "erase": uses_bmc and order.erases}
        steps = {name: step for name, step in _STEPS.items() if wanted.get(name, True)}
        options = replace(options, uses_bmc=uses_bmc, assumes_idle=order.in_service or order.is_gone)
        super().__init__(context, options, node, steps, NodeStatus(node.name, "check"))
        self.order, self.maas_user, self.eraser = order, maas_user, Eraser(self)
        self.was_off = False
        self.on_close.callback(self._save_what_was_erased)

    @property
    def counts_as_idle(self) -> bool:
        """Once an erase has begun, only the erase switches the server on."""
        has_begun = self.state.retirement is not None and bool(self.state.retirement.erasure.drives)
        return self.was_off or has_begun or super().counts_as_idle

    def machines(self) -> list[Machine]:
        """The node's own in MAAS. Stops the node if one has become somebody else's."""
        if not (self.state.claimed and self.context.settings.maas):
            return []
        maas, state = self.context.maas, self.state
        own = maas.get(state.system_id) if state.system_id else None
        tags = {each.upper() for each in (state.service_tag or "", *state.former_tags)}
        # An adapter may have been moved to another server.
        by_mac = (
            each for each in maas.with_any_mac(state.macs) if not each.service_tag or each.service_tag.upper() in tags
        )
        found = [own] if own else list(by_mac)
        for machine in found:
            if in_use := in_use_in_maas(machine, self.maas_user, claim_to(machine, state)):
                raise Halt(Held([in_use]))
        return found

    def check_before_write(self) -> None:
        self.machines()

    def _save_what_was_erased(self) -> None:
        retirement = self.record.state.retirement
        if self.status.state is not State.READY and retirement and retirement.erasure.drives:
            save_record(self.context, self.node, self.order.reason)


def _check(task: RetireTask) -> Outcome:
    """Before anything is changed. A BMC that does not answer is reported at once."""
    own = {each.system_id for each in task.machines()}
    if task.context.settings.maas and (named := task.context.maas.named(task.node.name)) and named.system_id not in own:
        conflict = finding("maas.record_conflict", f"{named}, is not rackctl's, and would keep the name")
        return Failed([replace(conflict, advice="Rename or delete that machine in MAAS, and run this command again.")])
    retirement = task.state.retirement
    if task.options.uses_bmc:
        try:
            task.was_off = task.bmc.power() is Power.OFF
            if task.order.erases:
                erasable_drives(task.bmc.server())
                # The boot that erases would apply them too.
                if not (retirement and retirement.erasure.is_under_way) and (
                    jobs := living_foreign_jobs(task.bmc.jobs(), ())
                ):
                    return Failed(jobs)
        except BmcError as error:
            found = as_finding(error)
            return Failed([replace(found, advice=_IF_GONE) if found.cause == "bmc.unreachable" else found])
    is_drained_next = task.state.claimed and not (retirement and retirement.is_out and not task.options.uses_bmc)
    if is_drained_next and not task.counts_as_idle and task.drain.read(fresh=False) is None:
        return Failed([unseen_jobs()])
    task.change(transitions.retirement_ordered, task.context.clock.now())
    if task.options.uses_bmc:
        task.change(transitions.retirement_progressed, is_out=False)
    return Done()


def _drain(task: RetireTask) -> Outcome:
    if task.options.uses_bmc:
        task.session.close()
    if not lifecycle.may_run_jobs(task.record):
        return Done()
    outcome = task.drain.await_idle(fresh=False, assumes_idle=task.counts_as_idle) or Done()
    if isinstance(outcome, Failed) and outcome.findings[0].cause == "node.not_withdrawn":
        return Failed([replace(outcome.findings[0], advice=_IF_BUSY)])
    return outcome


def _power_off(task: RetireTask) -> Outcome:
    """MAAS hands out the address once the machine is deleted, so the system must not run on."""
    assert task.state.retirement
    if task.state.retirement.erasure.is_under_way:
        return Done()
    if (outcome := task.power.shut_down()) is None:
        task.was_off = True
    return outcome or Done()


def _leave_maas(task: RetireTask) -> Outcome:
    """The machine is never released: MAAS may be set to erase disks then."""
    if task.options.uses_bmc:
        task.session.close()
    if not (machines := task.machines()):
        task.change(transitions.retirement_progressed, is_out=True)
        return Done()
    maas, machine = task.context.maas, machines[0]
    if machine.locked:
        with task.journal.transaction():
            task.log_intent("unlock the machine in MAAS")
            task.change(transitions.locked, Lock.PENDING)
        maas.unlock(machine.system_id)
    else:
        extend_timeline(task.journal, task.node.name, Evidence(maas_events=tuple(maas.events(machine.system_id))))
        task.log_intent(f"delete the MAAS record {machine.system_id}")
        maas.delete(machine.system_id)
    late = finding("maas.refused", f"{machine}, though it was to be deleted")
    return task.timers.wait(Timer.MAAS_DELETE, "reading MAAS back", task.polling.power, task.deadlines.outage, late)


def _free_the_name(task: RetireTask) -> Outcome:
    journal = task.journal
    if refusal := kept_by_the_rollout(journal, task.node.name):
        return Failed([refusal.finding])
    if not journal.lease_site(SiteLease.TICKETS):
        late = finding("node.skipped", "another command is still writing tickets")
        return task.timers.wait(
            Timer.TICKETS, "waiting for the tickets", task.polling.power, task.deadlines.drain, late
        )
    try:
        save_record(task.context, task.node, task.order.reason)
        found = free_the_name(task.context, task.node, task.order.reason)
    finally:
        journal.end_site_lease(SiteLease.TICKETS)
    return Failed([found]) if found else Done()


_STEPS: Steps[RetireTask] = {
    "check": _check,
    "drain": _drain,
    "power off": _power_off,
    "erase": lambda task: task.eraser.step(),
    "leave MAAS": _leave_maas,
    "free the name": _free_the_name,
}
