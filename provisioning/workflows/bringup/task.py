"""One node's bring-up, and its record in MAAS."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from provisioning.checks.registry import GPU_USE, shows_busy_gpus
from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.schedulers.base import Scheduler, SchedulerError
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.hardware import Hardware
from provisioning.model.maas import Installation, Machine
from provisioning.model.node import Node
from provisioning.model.node_state import Lock
from provisioning.model.profile import Boot
from provisioning.model.scheduling import SchedulerState
from provisioning.model.status import NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import without_ours
from provisioning.rules.ownership import claim_to, in_use_in_maas
from provisioning.rules.rollout_report import without_halted
from provisioning.site.cloud_init import CloudInitTemplate
from provisioning.workflows.bringup.preflight import MaasAccess
from provisioning.workflows.context import Context
from provisioning.workflows.engine.limits import Slots
from provisioning.workflows.engine.outcomes import Failed, Halt, Held, Outcome
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.bmc_update.canaries import PackageCanaries, halts_of
from provisioning.workflows.node.bmc_update.diff import Target
from provisioning.workflows.node.task import NodeTask, Options, Steps


@dataclass(frozen=True)
class BringUp:
    """What the tasks of one bring-up share."""

    maas: MaasAccess | None
    cloud_init: CloudInitTemplate
    install_slots: Slots
    take_over: frozenset[str]
    canaries: PackageCanaries
    halted: Mapping[str, str]
    """The changes that a rollout halted on, each with the reason."""
    wipes: frozenset[str]
    """The nodes whose data drives the user has asked this very command to erase."""
    installed: set[str] = field(default_factory=set)
    """The nodes that this very command has installed, so that nobody has put them in service yet."""


class BringUpTask(NodeTask):
    def __init__(
        self,
        context: Context,
        options: Options,
        run: BringUp,
        node: Node,
        steps: "Steps[BringUpTask]",
        start: NodeStatus,
    ) -> None:
        super().__init__(context, options, node, steps, start)
        self.run, self.updates.target = run, self._target
        # A reimage that is refused, or ends while it waits for jobs, leaves the node as it was.
        self.is_recorded = self.state.reprovision is None or self.state.reprovision.has_begun
        self.just_read: Hardware | None = None
        self.password_writes = 0
        self.untried: list[FirmwareVersion] = []
        """The packages that it needs, which no node may have had yet."""
        # Each command makes these checks once, so they are not in the journal.
        self.has_no_unfinished_install = self.may_be_taken_out = self.is_stopping = self.is_verified = False
        self._was_out = self.state.drained and self.record.status.state is not State.READY
        self.on_close.callback(run.install_slots.give_back, node.name)
        self.on_close.callback(run.canaries.leave, node.name)
        self.on_close.callback(self._record_failed_canary)
        self.on_close.callback(self._give_back_if_untouched)
        if start.step == "prepare":
            run.canaries.enter(node.name, str(node.profile), self.updates.sent_packages, 0)

    @property
    def maas_access(self) -> MaasAccess:
        assert self.run.maas, "checked before the run, for a node that needs more than verifying"
        return self.run.maas

    @property
    def maas(self) -> Machines:
        return self.context.maas

    @property
    def installation(self) -> Installation:
        return self.maas_access.installation

    @property
    def boot(self) -> Boot:
        assert self.profile.boot, "checked before the run, for a node that needs more than verifying"
        return self.profile.boot

    @property
    def resets_network(self) -> bool:
        return self.state.reprovision is not None and self.state.reprovision.resets_network

    def without_ours(self, machine: Machine) -> Machine:
        return without_ours(machine, self.node, self.state, self.profile.network)

    def machines(self) -> list[Machine]:
        """Those with one of the node's MACs."""
        return self.maas.with_any_mac(self.state.macs) if self.run.maas else []

    @property
    def halted(self) -> Mapping[str, str]:
        """A rollout can halt in the hours that this command takes."""
        return {**self.run.halted, **halts_of(self.journal)}

    def _target(self) -> Target:
        profile = without_halted(self.profile, self.halted)
        packages = profile.firmware if lifecycle.may_flash(self.state) else ()
        return Target(packages, (), profile.bios, self.boot, self.state.boot_port, profile)

    @property
    def counts_as_idle(self) -> bool:
        # A node that was taken out of service after a swap is in its BIOS setup.
        is_withdrawn = self.state.reprovision is not None and not lifecycle.runs_its_system(self.record)
        return is_withdrawn or self.node.name in self.run.installed or super().counts_as_idle

    def may_disrupt(self) -> bool:
        """The node is drained until it has passed, so that no job starts while the roles reboot it."""
        scheduler, name = self.context.scheduler, self.node.name
        scheduled = self.drain.read(fresh=True)
        if scheduled and scheduled.busy_with:
            return False
        shows_drains = scheduled is not None and scheduled.takes_jobs is not None
        if scheduler and scheduled and shows_drains and (after := self._drained(scheduler, scheduled)):
            return not after.busy_with
        return name in self.run.installed or (self.counts_as_idle and not self._has_busy_gpus())

    def _drained(self, scheduler: Scheduler, before: SchedulerState) -> SchedulerState | None:
        """None if the scheduler answers and will not drain it. Kubernetes has no node until a playbook joins it."""
        try:
            return self.drain.take(scheduler, before)
        except SchedulerError:
            after = scheduler.state_of(self.node.name, fresh=True)
            if after and not after.takes_jobs:
                return after
            self.change(transitions.drained, is_drained=False)
            return after if after and after.busy_with else None

    def _has_busy_gpus(self) -> bool:
        return shows_busy_gpus(self.host.run(GPU_USE))

    def _record_failed_canary(self) -> None:
        if (self.status.step, self.status.state) == ("prepare", State.FAILED):
            profile, packages = str(self.node.profile), self.updates.sent_packages
            self.journal.canaries.record(profile, packages, self.node.name, passed=False)

    def _give_back_if_untouched(self) -> None:
        if self.is_recorded:
            return
        # If the scheduler does not answer, the next `up` does it.
        with suppress(SchedulerError):
            if self.drain.was_made or not self._was_out:
                self.drain.undo()
            self.change(transitions.reimage_refused)

    def leave_alone_if_in_use(self, machines: Iterable[Machine | None]) -> None:
        for machine in machines:
            if machine and (in_use := in_use_in_maas(machine, self.installation.user, claim_to(machine, self.state))):
                raise Halt(Held([in_use]))

    def unlock(self, machine: Machine) -> Outcome | None:
        """None once it is unlocked. Only for a machine that has been found to be ours, lock and all."""
        if not machine.locked:
            self.change(transitions.locked, None)
            return None
        with self.journal.transaction():
            self.log_intent("unlock the machine in MAAS")
            self.change(transitions.locked, Lock.PENDING)
        self.maas.unlock(machine.system_id)
        return self.read_back(Timer.MAAS_UNLOCK, "reading the lock back", f"{machine}, and stays locked")

    def read_back(self, timer: Timer, reason: str, if_late: str) -> Outcome:
        """After a write to MAAS."""
        late = finding("maas.refused", if_late)
        return self.timers.wait(timer, reason, self.polling.power, self.deadlines.outage, late)

    def check_before_write(self) -> None:
        """Somebody can take the machine in MAAS at any time, and its MACs may have been blank at the audit."""
        self.leave_alone_if_in_use(self.machines())

    def machine(self) -> Machine:
        """The node's record as it is now. Stops the node if the record is gone, or has become someone's."""
        machine = self.maas.get(str(self.state.system_id))
        if machine is None:
            raise Halt(Failed([finding("maas.refused", f"the record {self.state.system_id} was deleted from MAAS")]))
        self.leave_alone_if_in_use([machine])
        return machine
