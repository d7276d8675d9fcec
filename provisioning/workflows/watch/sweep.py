"""The health sweep of one pass. Unlike `health`, it knows a boot, a repair and a dead node from one another."""

import time
from collections.abc import Container, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace

from provisioning.checks.common import BOOT
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.findings import Action, Finding, any_blocks, with_symptoms
from provisioning.model.hardware import Power
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.verdicts import Source
from provisioning.model.watch import WatchNotes
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Operation
from provisioning.rules.watch import silence
from provisioning.rules.watch.decisions import UNRESPONSIVE, own_faults, would_not_start
from provisioning.rules.watch.silence import Sighting
from provisioning.workflows.context import Context
from provisioning.workflows.health.sweep import Sweep
from provisioning.workflows.node.assessment import SECONDS_TO_SETTLE, Assessment
from provisioning.workflows.node.recording import record_observation
from provisioning.workflows.node.state import change

_WITNESSES = 3


@dataclass
class Swept:
    seen: dict[str, Sighting] = field(default_factory=dict)
    booting: set[str] = field(default_factory=set)
    cut_off: set[str] = field(default_factory=set)
    """Silent, perhaps because our own network is down."""
    due: dict[str, float] = field(default_factory=dict)
    """When each node that has only just fallen silent will count as dead."""


class WatchSweep:
    def __init__(self, context: Context) -> None:
        self._context, self._journal, self._sweep = context, context.journal, Sweep(context)
        self._boot_seconds = context.settings.deadlines.post + context.settings.deadlines.ssh
        self._scheduler, self._swept = context.new_scheduler(), Swept()
        self._began, self._fleet = context.clock.now(), self._in_service()
        self._notes: dict[str, tuple[WatchNotes, WatchNotes]] = {}
        """As the last pass left them, and as they are now."""

    def run(self, nodes: Sequence[Node], refusing_bmcs: Container[str], *, asks_bmc: bool) -> Swept:
        context, swept = self._context, self._swept
        chosen = [node for node in nodes if self._is_ours_to_check(node)]
        assessments = self._sweep.examine(chosen, asks_bmc=asks_bmc, busy_bmcs=refusing_bmcs)
        silent = [each for each in assessments if _is_silent(each)]
        swept.seen = {each.node.name: _sighting(each) for each in assessments}
        swept.seen |= zip((each.node.name for each in silent), context.in_parallel(self._ask_why, silent), strict=True)
        self._ask_the_scheduler([each.node.name for each in silent])
        for name, seen in swept.seen.items():
            order, before = self._fleet[name].state.power_order, self._journal.watch.notes_of(name)
            self._notes[name] = before, silence.noted(before, seen, order, context.clock.now(), self._boot_seconds)
            if silence.is_booting(self._notes[name][1], seen, context.clock.now(), self._boot_seconds):
                swept.booting.add(name)
        swept.cut_off = self._cut_off(chosen) if silent else set()
        with self._journal.transaction():
            self._sweep.conclude([each for each in assessments if self._is_judged(each)])
        return swept

    def _in_service(self) -> dict[str, Record]:
        records = self._journal.records([node.name for node in self._context.site.nodes])
        return {each.status.name: each for each in records if each.state.was_ready}

    def _is_ours_to_check(self, node: Node) -> bool:
        record = self._fleet.get(node.name)
        return record is not None and not (record.is_driven or lifecycle.refusal(node, record, Operation.RECORD_CHECK))

    def _ask_why(self, silent: Assessment) -> Sighting:
        seen, of_the_bmc = Sighting(is_silent=True), silent.seen.get(Source.BMC)
        if not silent.confirms_tag:
            causes = [each.cause for each in of_the_bmc.findings] if of_the_bmc else []
            return replace(seen, bmc_is_silent="bmc.unreachable" in causes)
        with suppress(BmcError), self._context.reading_bmc(silent.node) as bmc:
            seen = replace(seen, power=bmc.power())
            if seen.power is Power.ON and (progress := bmc.post_progress()):
                seen = replace(seen, post=progress[0])
        return seen

    def _ask_the_scheduler(self, silent: Sequence[str]) -> None:
        seen = self._swept.seen
        with suppress(SchedulerError):
            for name in silent:
                if self._scheduler and (scheduled := self._scheduler.state_of(name, fresh=False)):
                    seen[name] = replace(
                        seen[name],
                        is_restarted_by_scheduler=scheduled.is_rebooting and not scheduled.busy_with,
                        is_stopped_by_scheduler=scheduled.is_powered_down,
                    )

    def _cut_off(self, checked: Sequence[Node]) -> set[str]:
        """Nodes that are booting, off on purpose or out for a fault say nothing about the network."""
        seen, states = self._swept.seen, {name: each.state for name, each in self._fleet.items()}
        silent = {
            name
            for name, each in seen.items()
            if each.is_silent
            and not (name in self._swept.booting or silence.is_off_on_purpose(each, states[name].power_order))
        }
        expected = {name for name in silent if not states[name].fault_drain}
        answering = {name for name, each in seen.items() if each.answers} or self._witnesses(seen.keys())
        off = {name for name in silent if seen[name].is_off}
        doubted = silence.cut_off(checked, expected, answering, off, len(self._fleet))
        doubted |= set() if answering else silent - off
        return doubted | (silent - expected - off) if doubted else doubted

    def _witnesses(self, checked: Set[str]) -> set[str]:
        """Other nodes that answer, for a pass over only a few."""
        fit = (name for name, each in self._fleet.items() if name not in checked and not lifecycle.is_unavailable(each))
        nodes = {node.name: node for node in self._context.site.nodes}
        for name in list(fit)[:_WITNESSES]:
            with suppress(SshError):
                self._context.ssh.presented_key(str(self._sweep.address(nodes[name])))
                return {name}
        return set()

    def _is_judged(self, assessment: Assessment) -> bool:
        """Updates the notes on the node. False if what the check saw is to be expected, and so is not recorded."""
        name, swept = assessment.node.name, self._swept
        record, seen, (before, notes) = self._journal.record(name), swept.seen[name], self._notes[name]
        if record.is_driven:
            return False
        notes = replace(notes, silent_since=None) if name in swept.cut_off else notes
        notes = self._note_power(record, seen, before, notes)
        if notes != before:
            self._journal.watch.notes.set(name, notes)
        awaits_repair = record.state.fault_drain and any(each.action is Action.REPAIR for each in own_faults(record))
        is_in_repair = awaits_repair and (seen.is_off or seen.bmc_is_silent)
        if is_in_repair or name in swept.booting or silence.is_off_on_purpose(seen, record.state.power_order):
            # A refused password is no part of that, and must not be tried again.
            if (of_the_bmc := assessment.seen.get(Source.BMC)) and refuses_its_password(of_the_bmc.findings):
                record_observation(self._context, assessment.node, Source.BMC, of_the_bmc)
            return False
        if seen.is_silent and name not in swept.cut_off:
            self._judge_silence(assessment, before, notes)
        return True

    def _note_power(self, record: Record, seen: Sighting, before: WatchNotes, notes: WatchNotes) -> WatchNotes:
        """A technician's visit shows as a drained node that goes off, or that is silent and then in a new boot."""
        name, drain, order = record.status.name, record.state.fault_drain, record.state.power_order
        is_unexplained = not (would_not_start(record) or silence.is_off_on_purpose(seen, order))
        has_gone_off = seen.is_off and before.off_since is None and is_unexplained
        has_new_boot = seen.boot is not None and notes.dark_in_boot not in (None, seen.boot)
        if drain and not drain.restarted_at and (has_gone_off or has_new_boot):
            change(self._journal, name, transitions.found_switched_off)
        if order and order.at < self._began and seen.answers:
            change(self._journal, name, transitions.power_ordered, None)
        if drain and seen.bmc_is_silent and is_unexplained:
            return replace(notes, dark_in_boot=self._journal.verdicts.health_history(name).boot)
        return replace(notes, dark_in_boot=None) if seen.answers else notes

    def _judge_silence(self, assessment: Assessment, before: WatchNotes, notes: WatchNotes) -> None:
        """It takes two looks, so that one lost connection drains no node."""
        name, now, host = assessment.node.name, self._context.clock.now(), assessment.seen[Source.HOST]
        since = notes.silent_since or now
        if before.silent_since is None or now < since + self._context.settings.watch.silent_for:
            self._swept.due[name] = since + self._context.settings.watch.silent_for
            return
        why = "its BMC says that it is off" if self._swept.seen[name].is_off else "other nodes answer"
        began = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(since))
        dead = finding(UNRESPONSIVE, f"it has not answered since {began}, and {why}", *host.findings[0].evidence)
        assessment.add(Source.HOST, replace(host, findings=(dead,)))


def refuses_its_password(findings: Sequence[Finding]) -> bool:
    return any(each.cause in ("bmc.login_refused", "bmc.password_change_required") for each in with_symptoms(findings))


def _is_silent(assessment: Assessment) -> bool:
    host = assessment.seen[Source.HOST].findings
    return not assessment.was_reached and any(each.cause == "ssh.unreachable" for each in host)


def _sighting(assessment: Assessment) -> Sighting:
    boot = assessment.readings[BOOT]
    has_just_booted = boot is not None and boot.uptime < SECONDS_TO_SETTLE
    return Sighting(
        answers=assessment.was_reached,
        is_settling=has_just_booted and any_blocks(assessment.seen[Source.HOST].findings),
        gpus_are_in_use=assessment.has_gpu_processes,
        boot=boot.id if boot else None,
    )
