"""One node's way through a rollout of any kind: check, drain, change, verify, load, resume and soak."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.findings import Finding, Retest, any_blocks, merge
from provisioning.model.hardware import Hardware, Power
from provisioning.model.maas import Status
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.rollout import CANARY_WAVE, Group, RolloutNode, RolloutPlan, RolloutPolicy, RolloutStage
from provisioning.model.status import LAST_STEP, NodeStatus, State
from provisioning.model.tickets import FailedChange
from provisioning.model.verdicts import Source
from provisioning.rules import transitions
from provisioning.rules.bios_values import differing
from provisioning.rules.causes import DRIFT, finding
from provisioning.rules.conformance import judge_hardware
from provisioning.rules.devices import with_port_modes_set
from provisioning.rules.health.history import without_repairs
from provisioning.rules.ownership import claim_to, in_use_in_maas
from provisioning.rules.rollout_report import failed_change, reason_to_halt
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Halt, Held, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.assessment import Assessment, bmc_troubles
from provisioning.workflows.node.bmc_check import as_audited
from provisioning.workflows.node.case_notes import add_to_notes, notes_of
from provisioning.workflows.node.identity import record_sighting
from provisioning.workflows.node.recording import begin_assessment, note_versions, record_observation
from provisioning.workflows.node.task import NodeTask, Options, Steps
from provisioning.workflows.rollout.kinds import KINDS
from provisioning.workflows.rollout.load import Load
from provisioning.workflows.rollout.planning import judge_power

_SOAK = "soak"
_BEFORE_ANY_CHANGE = ("check", "drain", "change")
_UNREADABLE = ("ssh.", "host.", "check.", "bmc.unreadable")


def taken_in_maas(maas: Machines | None, state: NodeState) -> Finding | None:
    """For a node that is not in service. Whoever commissions or deploys it needs its power left alone."""
    for machine in maas.with_any_mac(state.macs) if maas else ():
        # A node whose reprovisioning has failed keeps its deployment.
        ours = claim_to(machine, state) if machine.status is Status.DEPLOYED else None
        if in_use := in_use_in_maas(machine, (machine.owner or "") if ours else "", ours):
            return in_use
    return None


@dataclass(frozen=True)
class RolloutRun:
    """What the tasks of one rollout share."""

    options: Options
    plan: RolloutPlan
    policy: RolloutPolicy
    maas: Machines | None


class RolloutTask(NodeTask):
    def __init__(self, context: Context, run: RolloutRun, node: Node, entry: RolloutNode, group: Group) -> None:
        super().__init__(context, run.options, node, _STEPS, NodeStatus(node.name, entry.step or "check"))
        self.run, self.entry, self.group = run, entry, group
        self.in_service = self.power.staggers_reboots = group.in_service
        self.updater = KINDS[run.plan.kind].updater(self)
        # A canary that was found slow stays so, whichever kind of rollout checks it next.
        self.load = Load(self) if self.updater.needs_load or self.state.maintenance.speeds_before else None
        self._leaves_with: Sequence[Finding] | None = None

    @property
    def is_canary(self) -> bool:
        return self.entry.wave == CANARY_WAVE

    @property
    def is_untouched(self) -> bool:
        return self.updater.is_untouched() and not self.state.maintenance.is_changed

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        """A node that stops before anything is changed on it is given back, and is no failure."""
        if self._leaves_with is not None:
            return self._leave(self._leaves_with)
        may_leave = self.status.step in _BEFORE_ANY_CHANGE
        outcome = (self._is_called_off() if may_leave and self.is_untouched else None) or super().attempt(step)
        if isinstance(outcome, Failed | Held) and may_leave and self.is_untouched:
            self._leaves_with = outcome.findings
            return Wait(0, "being given back")
        if not isinstance(outcome, Failed | Held):
            return outcome
        if self.in_service:
            # It may have been resumed: by us for its soak, or by a health check after its boot.
            self.change(transitions.rollout_progressed, is_changed=True)
            self.drain.begin_if_possible()
        way_out = self._failed_change().way_out
        found = (replace(one, advice=f"{one.advice} {way_out}") if one.blocks else one for one in outcome.findings)
        return Failed(list(found))

    def _failed_change(self) -> FailedChange:
        entry = replace(self.entry, step=self.status.step)
        return failed_change(self.run.plan, entry)

    def _is_called_off(self) -> Held | None:
        if (hold := self.journal.record(self.node.name).hold) is not None:
            return Held([finding("rollout.deferred", f"held by an operator: {hold}")])
        return Held([]) if self.journal.rollouts.halted() else None

    def _leave(self, reasons: Sequence[Finding]) -> Outcome:
        def give_back(_task: RolloutTask) -> Outcome:
            self.drain.undo()
            self.change(transitions.rollout_left)
            return Done()

        outcome = super().attempt(give_back)
        if isinstance(outcome, Wait):
            return outcome
        return Held([*reasons, *(outcome.findings if isinstance(outcome, Failed) else ())])

    def await_idle(self, *, fresh: bool) -> Outcome | None:
        return self.drain.await_idle(fresh=fresh, assumes_idle=self.options.assumes_idle) if self.group.drains else None

    def check_before_write(self) -> None:
        if self.in_service:
            # A host that is off runs no job, and must get its power back even if the scheduler is away.
            if self.bmc.power() is not Power.OFF and (outcome := self.await_idle(fresh=True)):
                raise Halt(outcome)
        elif in_use := taken_in_maas(self.run.maas, self.state):
            raise Halt(Held([in_use]))

    def publish(self, status: NodeStatus) -> None:
        stage = {
            State.RUNNING: RolloutStage.SOAKING if status.step == _SOAK else RolloutStage.WORKING,
            State.READY: RolloutStage.DONE,
            State.FAILED: RolloutStage.FAILED,
            State.HELD: RolloutStage.DEFERRED if status.findings else RolloutStage.WAITING,
        }[status.state]
        wave = None if status.state is State.HELD else self.entry.wave
        step = "" if status.step == LAST_STEP or status.state is State.HELD else status.step
        is_refused = self.is_canary and any(each.cause == "bmc.refused" for each in status.findings)
        entry = RolloutNode(status.name, stage, wave, step, status.detail, status.findings)
        with self.journal.transaction():
            self.entry = self.updater.record(entry)
            self.journal.rollouts.set_node(self.entry)
            if stage is RolloutStage.FAILED:
                self._record_failure(status.findings)
            elif stage is RolloutStage.DEFERRED and is_refused:
                self.journal.rollouts.halt(f"the BMC of the canary {status.name} refused")
            elif stage is RolloutStage.DONE:
                if notes_of(self.journal, self.node.name).change:
                    add_to_notes(self.journal, self.node.name, change=None)
                self.change(transitions.rollout_left)
        super().publish(replace(status, step="done") if stage is RolloutStage.DONE else status)

    def _record_failure(self, found: Sequence[Finding]) -> None:
        if self.in_service and (seen := bmc_troubles(found, self.context.clock.monotonic())):
            record_observation(self.context, self.node, Source.BMC, seen)
        self.change(transitions.failed_in_rollout, found, is_half_changed=self.entry.step in _BEFORE_ANY_CHANGE)
        add_to_notes(self.journal, self.node.name, change=self._failed_change())
        rollout = self.journal.rollouts.present()
        if rollout and (reason := reason_to_halt(rollout, self.entry, self.run.policy)):
            self.journal.rollouts.halt(reason)


def _check(task: RolloutTask) -> Outcome:
    """Before the drain, so that a node which cannot take part loses no time in service."""
    try:
        tag, power = task.bmc.service_tag(), task.bmc.power()
        if problem := record_sighting(task, tag, power) or judge_power(power, task.record):
            return Failed([problem])
        if outcome := task.updater.check():
            return outcome
        if not task.in_service:
            task.update(macs=task.state.macs or list(read_hardware(task.session).ethernet_macs))
    except BmcError as error:
        if not task.is_untouched:
            raise
        return Failed([as_finding(error)])
    if not task.in_service:
        task.check_before_write()
        task.change(transitions.rollout_progressed, borrowed=True)
    return Done()


def _drain(task: RolloutTask) -> Outcome:
    if task.in_service and (outcome := task.await_idle(fresh=False)):
        # It can be hours, and the BMC has few login slots.
        task.session.close()
        return outcome
    if task.state.maintenance.findings_before is None:
        assessment = _ask_the_host(task)
        if (load := task.load) and assessment and assessment.was_reached:
            load.measure_before(assessment)
        reading = _HealthReading.take(task, assessment)
        found = reading.findings
        # Excused afterwards, these would hide a node that never boots again.
        if blind := [each for each in found if each.blocks and each.cause.startswith(_UNREADABLE)]:
            reason = "reading its health"
            return task.timers.wait(Timer.HEALTH, reason, task.polling.bmc, task.deadlines.read_back, blind[0])
        with task.journal.transaction():
            reading.record(task)
            bios = _right_bios_values(task, reading.hardware)
            task.change(transitions.rollout_progressed, findings_before=_keys(found), bios_before=bios)
    return Done()


@dataclass(frozen=True)
class _HealthReading:
    """The BMC's inventory, and for a node in service also the health checks."""

    hardware: Hardware
    audited: Sequence[Finding]
    assessment: Assessment | None
    findings: Sequence[Finding]

    @classmethod
    def take(cls, task: RolloutTask, assessment: Assessment | None = None) -> Self:
        assessment, began = assessment or _ask_the_host(task), task.context.clock.monotonic()
        audited = _ask_the_bmc(task, hardware := read_hardware(task.session))
        if assessment is None:
            return cls(hardware, audited, None, audited)
        assessment.add(Source.AUDIT, as_audited(audited, hardware, began))
        # A profile can leave the BMC out of the health checks, and a rollout reads it all the same.
        unchecked = () if assessment.checks_bmc else audited
        return cls(hardware, audited, assessment, merge([*assessment.conclude().findings, *unchecked]))

    def record(self, task: RolloutTask) -> None:
        if self.assessment:
            verdict = task.host.record_verdict(self.assessment)
            task.change(transitions.checked, verdict, reached_host=self.assessment.was_reached)


def _ask_the_bmc(task: RolloutTask, hardware: Hardware) -> list[Finding]:
    note_versions(task.context, task.node.name, hardware, task.profile)
    rules = task.site.settings.triage.rules
    if task.in_service:
        return judge_hardware(task.node, hardware, task.profile, rules)
    # It was off before, when its links said nothing, and `up` has not set its port modes yet.
    hardware = with_port_modes_set(hardware, task.profile.port_modes)
    return judge_hardware(task.node, hardware, task.profile.model_copy(update={"boot": None}), rules)


def _right_bios_values(task: RolloutTask, hardware: Hardware) -> dict[str, str]:
    boot, port = task.profile.boot, task.state.boot_port
    wanted = (boot.bios_values(port) if boot and port else {}) | task.profile.bios
    wrong = differing(hardware.bios or {}, wanted)
    return {name: value for name, value in wanted.items() if name not in wrong}


def _change(task: RolloutTask) -> Outcome:
    if isinstance(outcome := task.updater.apply(), Done) and task.run.plan.goes_back and task.group.reboots:
        # Such as an Xid that came with the change. If it was the hardware's, the checks find it again.
        verdicts, name = task.journal.verdicts, task.node.name
        with task.journal.transaction():
            history = verdicts.health_history(name)
            is_new = partial(_is_new, task)
            verdicts.set_health_history(name, without_repairs(history, is_new, task.context.clock.now()))
    return outcome


def _load(task: RolloutTask) -> Outcome:
    """A node with an older fault stays drained anyway."""
    load, has_older_fault = (
        task.load,
        any(each.blocks and not _is_new(task, each) for each in task.record.status.findings),
    )
    if load is None or has_older_fault:
        return Done()
    found = load.run_after(task.host.examine(asks_bmc=False))
    reading = _HealthReading.take(task)
    with task.journal.transaction():
        reading.record(task)
    return _failed_for([*found, *_new(task, reading.findings)]) or Done()


def _failed_for(new: Sequence[Finding]) -> Failed | None:
    found = [replace(each, evidence=(*each.evidence, "this is new since the rollout")) for each in new]
    return Failed(found) if found else None


def _verify(task: RolloutTask) -> Outcome:
    if not task.in_service:
        return _judge_against_before(task) or task.power.turn_off() or Done()
    return task.power.turn_on(None) or _judge_against_before(task) or Done()


def _judge_against_before(task: RolloutTask) -> Outcome | None:
    """Services and links take a while after a boot, so a new finding is given time to pass."""
    assessment = _ask_the_host(task)
    at_the_host = assessment.seen[Source.HOST].findings if assessment else ()
    if new := [each for each in _new(task, at_the_host) if each.cause == "ssh.unreachable"]:
        return task.timers.wait(Timer.SSH, "waiting for SSH", task.polling.ssh, task.deadlines.ssh, new[0])
    reading = _HealthReading.take(task, assessment)
    # Only the load can clear what an earlier one has found.
    awaits_load = task.load is not None and task.status.step == "verify"
    new = [each for each in _new(task, reading.findings) if not (awaits_load and each.retest is Retest.BURN_IN)]
    if new and not task.timers.overdue(Timer.HEALTH, task.deadlines.read_back):
        return Wait(task.polling.bmc, f"waiting for {new[0].cause} to pass")
    with task.journal.transaction():
        if not new:
            task.change(transitions.passed_in_rollout, [each for each in reading.audited if each.cause in DRIFT])
        reading.record(task)
    if new:
        return _failed_for(new)
    if not task.in_service:
        _note_older_faults(task, reading.findings)
    return None


def _note_older_faults(task: RolloutTask, found: Iterable[Finding]) -> None:
    task.drop_notes(lambda old: old.blocks)
    faults = (each for each in found if each.blocks)
    task.note(*(replace(each, evidence=(*each.evidence, "it had this before the rollout")) for each in faults))


def _ask_the_host(task: RolloutTask) -> Assessment | None:
    if not task.in_service:
        return None
    try:
        return task.host.examine(asks_bmc=True)
    except SshError as error:
        return begin_assessment(task.context, task.node).add_unreached(as_finding(error))


def _keys(found: Iterable[Finding]) -> list[str]:
    return sorted({f"{each.cause} {each.part or ''}".strip() for each in found if each.blocks})


def _new(task: RolloutTask, found: Iterable[Finding]) -> list[Finding]:
    return [each for each in found if _is_new(task, each)]


def _is_new(task: RolloutTask, found: Finding) -> bool:
    return found.blocks and _keys([found])[0] not in (task.state.maintenance.findings_before or ())


def _resume(task: RolloutTask) -> Outcome:
    if task.updater.has_staged():
        return Failed([finding("bmc.job_running", "a job of this rollout is still staged, so the node stays drained")])
    if task.in_service:
        _note_older_faults(task, task.record.status.findings)
    if task.in_service and task.group.drains and (any_blocks(task.notes) or not task.state.was_ready):
        task.change(transitions.kept_out_after_rollout)
    elif reason := task.drain.undo():
        task.note(finding("rollout.left_drained", f"somebody has drained it for: {reason}"))
    task.session.close()
    return Done()


def _soak(task: RolloutTask) -> Outcome:
    """A canary goes back to work, and is then judged again."""
    if not (task.is_canary and task.in_service) or task.state.drained or task.entry.is_untried:
        return Done()
    entry = task.journal.rollouts.node(task.node.name)
    end = (entry.since if entry else 0) + task.run.policy.soak
    if (left := end - task.context.clock.now()) > 0:
        return Wait(min(left, task.polling.maas), f"soaking until {time.strftime('%H:%M', time.localtime(end))}")
    return _judge_against_before(task) or _resume(task)


_STEPS: Steps[RolloutTask] = {
    "check": _check,
    "drain": _drain,
    "change": _change,
    "verify": _verify,
    "load": _load,
    "resume": _resume,
    _SOAK: _soak,
}
