"""The two kinds of rollout that change a server through its BMC."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.fields import power, text
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.changes import UpdateOrder
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, any_blocks
from provisioning.model.hardware import Power
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.model.rollout import NodeDiff, PlannedChange, RolloutNode, RolloutPlan, RolloutStage
from provisioning.rules import transitions
from provisioning.rules.firmware import is_adapter
from provisioning.rules.foreign_jobs import living_foreign_jobs
from provisioning.workflows.context import Context
from provisioning.workflows.engine.limits import Slots
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.bmc_update.cycle import continue_cycle, start_cycle
from provisioning.workflows.node.bmc_update.diff import Diff, Target, obstacles, read_diff
from provisioning.workflows.node.bmc_update.job_queue import lifecycle_disabled
from provisioning.workflows.node.bmc_update.sending import withdraw_staged_jobs
from provisioning.workflows.node.bmc_update.updates import Uploads, fetch_packages
from provisioning.workflows.node.task import NodeTask, Options

if TYPE_CHECKING:
    from provisioning.workflows.rollout.task import RolloutTask


def cancel_jobs(task: NodeTask) -> Outcome | None:
    if not task.updates.progress.is_in_a_cycle:
        return None
    task.change(transitions.rollout_progressed, is_changed=True)
    return withdraw_staged_jobs(task)


def with_packages(plan: RolloutPlan, diffs: Sequence[NodeDiff]) -> RolloutPlan:
    packages: dict[str, dict[FirmwareVersion, None]] = defaultdict(dict)
    for diff in diffs:
        packages[str(diff.node.profile)] |= dict.fromkeys(diff.packages)
    return plan.model_copy(update={"packages": {name: tuple(each) for name, each in packages.items() if each}})


def with_uploads(context: Context, plan: RolloutPlan) -> Options:
    files = fetch_packages(context, (each for listed in plan.packages.values() for each in listed))
    return Options(lambda _status: None, uploads=Uploads(files, Slots(context.settings.limits.uploads)))


class FirmwareKind:
    profile_keys = frozenset({"firmware"})
    cancel = staticmethod(cancel_jobs)

    def diff(
        self, context: Context, nodes: Sequence[Node], on_read: Callable[[], None], *, allow_downgrade: bool, **_: bool
    ) -> list[NodeDiff]:
        def target(node: Node, _control: Control) -> Target:
            profile = context.site.profiles[str(node.profile)]
            return Target(profile.firmware, set(map(str, profile.firmware)) if allow_downgrade else ())

        return list(map(node_diff, read_bmcs(context, nodes, target, on_read)))

    def add_to_plan(self, _context: Context, plan: RolloutPlan, diffs: Sequence[NodeDiff]) -> RolloutPlan:
        return with_packages(plan, diffs)

    def prepare(self, context: Context, plan: RolloutPlan) -> Options:
        for group in plan.groups:
            packages = {str(each) for each in plan.packages.get(group.profile, ()) if each.package}
            if missing := [each for each in group.changes if str(each) not in packages]:
                raise RackctlError(f"The plan has no package for {missing[0]}. Run `rackctl firmware plan` again.")
        return with_uploads(context, plan)

    def updater(self, task: RolloutTask) -> BmcUpdater:
        planned = {str(each): each for each in task.group.changes}
        packages = [each for each in task.run.plan.packages.get(task.group.profile, ()) if str(each) in planned]
        downgrades = {name for name, each in planned.items() if each.downgrade}
        return BmcUpdater(task, lambda: Target(packages, downgrades, task.state.maintenance.bios_before))


class BiosKind:
    profile_keys = frozenset({"bios", "boot"})
    cancel = staticmethod(cancel_jobs)

    def diff(self, context: Context, nodes: Sequence[Node], on_read: Callable[[], None], **_: bool) -> list[NodeDiff]:
        return list(map(node_diff, read_bios(context, nodes, on_read)))

    def add_to_plan(self, context: Context, plan: RolloutPlan, _diffs: Sequence[NodeDiff]) -> RolloutPlan:
        profiles = {each.profile: context.site.profiles[each.profile] for each in plan.groups}
        values = {name: Profile(bios=each.bios, boot=each.boot) for name, each in profiles.items()}
        return plan.model_copy(update={"values": values})

    def prepare(self, context: Context, plan: RolloutPlan) -> Options:
        return with_uploads(context, plan)

    def updater(self, task: RolloutTask) -> BmcUpdater:
        return BmcUpdater(task, lambda: _bios_target(task.run.plan.values[task.group.profile], task.state))


def _bios_target(profile: Profile, state: NodeState) -> Target:
    return Target(bios=profile.bios, boot=profile.boot, boot_port=state.boot_port)


class BmcUpdater:
    needs_load = False

    def __init__(self, task: RolloutTask, target: Callable[[], Target]) -> None:
        self._task, self._updates = task, task.updates
        task.updates.target, task.updates.boots_to = target, None if task.in_service else "setup"

    def check(self) -> Outcome | None:
        bmc, updates = self._task.bmc, self._updates
        if updates.progress.is_in_a_cycle:
            return None
        updates.diff = read_diff(bmc, updates.target())
        if found := obstacles(updates.diff) or living_foreign_jobs(bmc.jobs(), updates.progress.job_ids):
            return Failed(found)
        return lifecycle_disabled(bmc.lifecycle_trouble()) if updates.diff.changes else None

    def apply(self) -> Outcome:
        if outcome := continue_cycle(self._task):
            return outcome
        diff = read_diff(self._task.bmc, self._updates.target())
        if found := obstacles(diff):
            return Failed(found)
        return start_cycle(self._task, diff) if diff.changes else Done()

    def is_untouched(self) -> bool:
        return not (self._updates.progress.sent or self._updates.progress.is_in_a_cycle)

    def has_staged(self) -> bool:
        return bool(self._updates.own_jobs(self._task.bmc.jobs())) or self._updates.progress.is_in_a_cycle

    def record(self, entry: RolloutNode) -> RolloutNode:
        updates = self._updates
        if entry.stage is RolloutStage.DONE:
            proven = () if any_blocks(entry.findings) else updates.sent_packages
            self._task.journal.canaries.record(self._task.group.profile, proven, entry.name, passed=True)
        elif entry.stage is RolloutStage.FAILED and updates.diff and not updates.progress.is_in_a_cycle:
            return replace(entry, lacks=tuple(str(each.wanted) for each in updates.diff.flashes))
        return entry


@dataclass(frozen=True)
class BmcReading:
    node: Node
    diff: Diff = field(default_factory=Diff)
    model: str = ""
    power: Power | None = None
    error: Finding | None = None

    @property
    def findings(self) -> list[Finding]:
        return [self.error] if self.error else self.diff.findings


def read_bios(context: Context, nodes: Sequence[Node], on_read: Callable[[], None]) -> list[BmcReading]:
    def target(node: Node, _control: Control) -> Target:
        return _bios_target(context.site.profiles[str(node.profile)], context.journal.record(node.name).state)

    return read_bmcs(context, nodes, target, on_read)


def read_bmcs(
    context: Context, nodes: Sequence[Node], target: Callable[[Node, Control], Target], on_read: Callable[[], None]
) -> list[BmcReading]:
    context.site.require_profiles(nodes)
    context.bmc_logins(nodes)

    def read_one(node: Node) -> BmcReading:
        try:
            with context.reading_bmc(node) as control:
                diff, system = read_diff(control, target(node, control)), control.server().system
                return BmcReading(node, diff, text(system, "Model") or "unknown", power(system))
        except BmcError as error:
            return BmcReading(node, error=as_finding(error))
        finally:
            on_read()

    return context.in_parallel(read_one, nodes)


def node_diff(reading: BmcReading) -> NodeDiff:
    diff = reading.diff
    at_boot = [each for each in diff.flashes if each.activation != "immediate"]
    alone = [each for each in at_boot if each.order is not UpdateOrder.SHARED_REBOOT]
    shares_a_reboot = len(at_boot) > len(alone) or len(diff.changes) > len(diff.flashes)
    flashed = {device.id for each in (*diff.flashes, *diff.downgrades) for device in each.devices}
    return NodeDiff(
        reading.node,
        reading.model,
        reading.power,
        changes=tuple(dict.fromkeys(_changes(diff))) if diff.changes else (),
        reboots=len(alone) + shares_a_reboot,
        ac_cycles=sum(each.activation == "ac_cycle" or each.order is UpdateOrder.CPLD for each in at_boot),
        packages=[each.wanted for each in diff.flashes],
        obstacles=[reading.error] if reading.error else obstacles(diff),
        unfixable=[each for each in diff.findings if each.cause == "firmware.differs" and each.part not in flashed],
    )


def _changes(diff: Diff) -> Iterator[PlannedChange]:
    for flash in diff.flashes:
        yield PlannedChange.model_validate(
            {
                "component": flash.wanted.component,
                "from": ", ".join(sorted({str(each.version) for each in flash.devices})),
                "to": flash.wanted.version,
                "activation": flash.activation,
                "downgrade": flash.may_downgrade,
                "adapter": any(map(is_adapter, flash.devices)),
            }
        )
    for name, (value, wanted) in diff.bios_drift.items():
        yield PlannedChange.model_validate({"component": name, "from": str(value), "to": wanted})
