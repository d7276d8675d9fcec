"""The kind of rollout that takes firmware and BIOS values back to what they were before a node's last rollout."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from provisioning.drivers.package_store import checked_file
from provisioning.drivers.redfish import parts
from provisioning.drivers.redfish.control import Control
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.changes import Flash
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, Severity
from provisioning.model.node import Node
from provisioning.model.node_state import BmcUpdate
from provisioning.model.profile import Boot
from provisioning.model.rollout import LastChange, NodeDiff, RolloutPlan
from provisioning.rules.causes import finding
from provisioning.rules.firmware import compare
from provisioning.workflows.context import Context
from provisioning.workflows.node.bmc_update.diff import BOOT_ORDER, Target
from provisioning.workflows.node.task import Options
from provisioning.workflows.rollout.firmware_and_bios import (
    BmcReading,
    BmcUpdater,
    cancel_jobs,
    node_diff,
    read_bmcs,
    with_packages,
    with_uploads,
)

if TYPE_CHECKING:
    from provisioning.workflows.rollout.task import RolloutTask

_NO_WAY_BACK = "firmware.no_way_back"


def _target(firmware: Sequence[FirmwareVersion], values: Mapping[str, str]) -> Target:
    order = tuple(filter(None, values.get(BOOT_ORDER, "").split(",")))
    boot = Boot.model_construct(ports=(), order=order) if order else None
    bios = {name: each for name, each in values.items() if name != BOOT_ORDER}
    return Target(firmware, set(map(str, firmware)), bios, boot, goes_back=True)


def _kept_packages(context: Context) -> Callable[[str, FirmwareVersion], FirmwareVersion]:
    """Gives a version the package that a command has used for it in that profile, if that is still there and whole."""
    site, downloads = context.site, context.site.state_folder / "packages"
    lock = threading.Lock()

    @cache
    def find(profile: str, wanted: FirmwareVersion) -> FirmwareVersion:
        known = (*site.profiles[profile].firmware, *context.journal.rollouts.kept_packages(profile))
        for each in (each for each in known if each.package):
            is_for_it = each.component == wanted.component or not set(each.ids).isdisjoint(wanted.ids)
            can_be_sent = each.scheme or site.settings.bmc.firmware_transfer == "upload"
            if is_for_it and can_be_sent and compare(each.version, wanted.version) == 0:
                with suppress(RackctlError):
                    checked_file(each, site.folder, downloads, context.cancel)
                    return wanted.model_copy(update={"package": each.package, "checksum": each.checksum})
        return wanted

    def with_package(profile: str, wanted: FirmwareVersion) -> FirmwareVersion:
        with lock:
            return find(profile, wanted)

    return with_package


class RollbackKind:
    profile_keys: frozenset[str] = frozenset()
    cancel = staticmethod(cancel_jobs)

    def diff(self, context: Context, nodes: Sequence[Node], on_read: Callable[[], None], **_: bool) -> list[NodeDiff]:
        made, with_package = context.journal.rollouts.last_changes(of_software=False), _kept_packages(context)
        if not (changed := [node for node in nodes if node.name in made]):
            raise RackctlError("No firmware or BIOS rollout has changed these nodes. See `rackctl firmware status`.")
        wanted: dict[str, list[FirmwareVersion]] = {}
        stuck: dict[str, list[Finding]] = {}

        def target(node: Node, control: Control) -> Target:
            written = _written(control, context.journal.record(node.name).state.bmc_update)
            versions, stuck[node.name] = _earlier_versions(made[node.name], control, written)
            wanted[node.name] = [with_package(str(node.profile), each) for each in versions]
            flashed = set(map(str, made[node.name].packages))
            values = (each for each in made[node.name].changes if f"{each.component} {each.to}" not in flashed)
            return _target(wanted[node.name], {each.component: str(each.was) for each in values})

        readings = read_bmcs(context, changed, target, on_read)
        untouched = replace(finding("rollout.deferred", "no rollout has changed it"), severity=Severity.INFO, advice="")
        return [
            *(_node_diff(each, wanted.get(each.node.name, ()), stuck.get(each.node.name, ())) for each in readings),
            *(NodeDiff(node, obstacles=[untouched]) for node in nodes if node.name not in made),
        ]

    def add_to_plan(self, _context: Context, plan: RolloutPlan, diffs: Sequence[NodeDiff]) -> RolloutPlan:
        return with_packages(plan, diffs)

    def prepare(self, context: Context, plan: RolloutPlan) -> Options:
        return with_uploads(context, plan)

    def updater(self, task: RolloutTask) -> BmcUpdater:
        planned = {str(each): each for each in task.group.changes}
        firmware = [each for each in task.run.plan.packages.get(task.group.profile, ()) if str(each) in planned]
        values = {each.component: each.to for name, each in planned.items() if name not in map(str, firmware)}
        return BmcUpdater(task, lambda: _target(firmware, task.state.maintenance.bios_before | values))


def _written(control: Control, update: BmcUpdate) -> set[str]:
    """The changes of a failed rollout that it is too late to withdraw."""
    jobs = control.jobs() if update.jobs else ()
    return {update.jobs[each.id] for each in jobs if each.id in update.jobs and (each.writing or each.awaits)}


def _earlier_versions(
    made: LastChange, control: Control, written: Container[str]
) -> tuple[list[FirmwareVersion], list[Finding]]:
    """Those that the node has left, without their packages. Also returns why others cannot go back."""
    installed = (parts.firmware(control.server()) or ()) if made.packages else ()
    earlier = {f"{each.component} {each.to}": str(each.was) for each in made.changes}
    versions, stuck = [], []
    for new in made.packages:
        was, present = earlier[str(new)], {str(each.version) for each in installed if new.covers(each)}
        moved = [each for each in present if compare(each, was) != 0]
        if ", " in was:
            stuck.append(finding(_NO_WAY_BACK, f"{new} replaced several versions: {was}", part=new.component))
        elif since := [each for each in moved if compare(each, new.version) != 0]:
            stuck.append(finding(_NO_WAY_BACK, f"{new.component} has become {since[0]} since", part=new.component))
        elif not present:
            stuck.append(finding(_NO_WAY_BACK, f"the BMC does not list {new.component}", part=new.component))
        elif moved:
            versions.append(new.model_copy(update={"version": was, "package": None, "checksum": None}))
        elif Flash.key_of(new) in written:
            why = f"{new} is written and not yet in effect; roll it back once the node has booted"
            stuck.append(finding(_NO_WAY_BACK, why, part=new.component))
    return versions, stuck


def _node_diff(reading: BmcReading, wanted: Sequence[FirmwareVersion], stuck: Sequence[Finding]) -> NodeDiff:
    diff = node_diff(reading)
    why = "neither the iDRAC nor rackctl has kept that version"
    lacking = [each for each in wanted if each not in diff.packages and not reading.error]
    found = [*stuck, *(finding(_NO_WAY_BACK, f"{each}: {why}", part=each.component) for each in lacking)]
    changes = tuple(each.model_copy(update={"undoes": True}) for each in diff.changes)
    return replace(diff, changes=changes, unfixable=found, obstacles=diff.obstacles or (() if changes else found))
