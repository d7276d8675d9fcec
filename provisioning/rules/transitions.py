"""Every change of a node's record. Each takes the record and returns the next, which `workflows.node.state` stores."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from provisioning.model.findings import Action, Finding, Retest, merge
from provisioning.model.node import Node
from provisioning.model.node_state import (
    BmcUpdate,
    DueRemediation,
    Failure,
    FaultDrain,
    Lock,
    Maintenance,
    NodeState,
    OperatorDrain,
    PowerOrder,
    Progress,
    Record,
    Renaming,
    Reprovision,
    Retirement,
    Wipe,
)
from provisioning.model.software import AppliedRoles
from provisioning.model.status import CONFIGURE, FIRST_STEP, LAST_STEP, STEP_NAMES, VERIFY, NodeStatus, State
from provisioning.model.triage import Remediation
from provisioning.rules.causes import DRIFT, finding
from provisioning.rules.lifecycle import (
    ENDED,
    after_check,
    may_run_jobs,
    runs_its_system,
    state_given,
    takes_verdicts,
    unfinished_wipe,
)

_PROGRESS = frozenset(
    {"attempt", "bmc_update", "macs", "boot_port", "boot_mac", "system_id", "installation_id", "remediation_due"}
    | {"os_disk_serial", "os_disk_path", "second_os_serial", "data_serials", "wiped_drives"}
    | {"bond_members", "built_interfaces"}
)


def _with(record: Record, **changes: Any) -> Record:
    return replace(record, state=replace(record.state, **changes))


def _with_a_new_attempt(record: Record) -> Record:
    return _with(record, attempt={}, bmc_update=record.state.bmc_update.for_a_new_attempt())


def _without_remediations(record: Record) -> Record:
    return _with(record, remediations=[], remediation_due=None)


def progressed(record: Record, /, **changes: Any) -> Record:
    """A step's notes for going on after a crash. None of them decides what may be done to the node."""
    assert changes.keys() <= _PROGRESS, changes.keys() - _PROGRESS
    return _with(record, **changes)


def held(record: Record, reason: str | None) -> Record:
    return replace(record, hold=reason)


def tag_read(record: Record, node: Node, tag: str | None) -> Record:
    return _with(record, service_tag=tag, bmc=str(node.endpoint))


def sighted(record: Record, *, is_off: bool) -> Record:
    """Whatever stops the node next, a machine that was running at first sight stays held."""
    return _with(record, seen=True, found_running=record.state.found_running or not (record.state.seen or is_off))


def found_running(record: Record) -> Record:
    return _with(record, found_running=True)


def claimed(record: Record) -> Record:
    return _with(record, claimed=True, maintenance=Maintenance())


def deploy_requested(record: Record) -> Record:
    return _with(system_given_up(record), deploy_requested=True)


def deploy_refused(record: Record) -> Record:
    return _with(record, deploy_requested=False)


def installed(record: Record, address: str) -> Record:
    """Whatever ran on the machine before has been replaced."""
    return _with(record, address=address, found_running=False)


def system_given_up(record: Record) -> Record:
    return _with(
        record,
        deploy_requested=False,
        installation_id=None,
        address=None,
        is_configured=False,
        roles=AppliedRoles(),
        owes_configure=False,
        lock=None,
    )


def adopted(record: Record, address: str, macs: Sequence[str]) -> Record:
    """Left at verify, so that `up` checks a node whose adoption was killed here."""
    record = _with(claimed(record), was_ready=True, awaits_roles=True, macs=list(macs), address=address)
    record = _with(record, attempt={}, deploy_requested=False, reprovision=None, retesting=None, roles=AppliedRoles())
    return replace(record, status=NodeStatus(record.status.name, VERIFY))


def roles_begun(record: Record, names: Iterable[str]) -> Record:
    """A run that breaks off leaves a node with neither the old inputs nor the new."""
    applied = record.state.roles
    return _with(record, roles=replace(applied, unfinished=sorted({*applied.unfinished, *names})))


def roles_finished(record: Record, fingerprints: Mapping[str, str], all_roles: Collection[str]) -> Record:
    applied = record.state.roles
    known = {name: each for name, each in {**applied.fingerprints, **fingerprints}.items() if name in all_roles}
    unfinished = [each for each in applied.unfinished if each in all_roles and each not in fingerprints]
    return _with(record, roles=AppliedRoles(known, unfinished))


def roles_applied(record: Record, *, is_whole: bool) -> Record:
    awaits_roles = record.state.awaits_roles and not is_whole
    return _with(record, is_configured=True, owes_configure=False, awaits_roles=awaits_roles)


def configure_called_off(record: Record, before: NodeStatus) -> Record:
    """Ansible could not read the site's files, which says nothing about the node."""
    return replace(record, status=replace(before, updated=None))


def locked(record: Record, lock: Lock | None) -> Record:
    return _with(record, lock=lock)


def lock_reported(record: Record, troubles: Sequence[Finding]) -> Record:
    others = [each for each in record.status.findings if each.cause != "maas.not_locked"]
    return diagnosed(record, merge([*others, *troubles]))


def drained(record: Record, *, is_drained: bool) -> Record:
    if record.state.fault_drain and not is_drained:
        record = _with(_without_remediations(record), fault_drain=None)
    return _with(record, drained=is_drained)


def drained_for_a_fault(record: Record, cause: str, at: float) -> Record:
    return _with(record, drained=True, fault_drain=record.state.fault_drain or FaultDrain(cause, at))


def fault_drain_progressed(record: Record, /, **changes: Any) -> Record:
    return _with(record, fault_drain=record.state.fault_drain and replace(record.state.fault_drain, **changes))


def restart_ordered(record: Record, remediation: Remediation, at: float) -> Record:
    return fault_drain_progressed(remediation_ordered(record, remediation), restarted_at=at, loaded_at=None)


def power_on_ordered(record: Record, at: float) -> Record:
    """Whatever was tried before the technician came may be tried again."""
    earlier = record.state.fault_drain.power_ons[-9:] if record.state.fault_drain else []
    record = _with(_without_remediations(record), power_order=None)
    return fault_drain_progressed(record, restarted_at=at, loaded_at=None, power_ons=[*earlier, at])


def restart_ended(record: Record) -> Record:
    return fault_drain_progressed(_with(record, remediation_due=None), restarted_at=None)


def found_switched_off(record: Record) -> Record:
    return fault_drain_progressed(record, was_off=True, may_retest=True)


def retested_after_a_repair(record: Record) -> Record:
    """Earlier returns say nothing about the repaired node."""
    return fault_drain_progressed(_with(record, returns=[]), was_off=False, failed_loads=0, loaded_at=None)


def returned(record: Record, at: float) -> Record:
    return _with(record, returns=[*record.state.returns[-99:], at])


def drained_by_an_operator(record: Record, drain: OperatorDrain | None) -> Record:
    return _with(record, operator_drain=drain)


def power_ordered(record: Record, order: PowerOrder | None) -> Record:
    return _with(record, power_order=order if record.state.was_ready else None)


def moved(record: Record, status: NodeStatus) -> Record:
    """The command that drives the node reports its step and state."""
    if status.state in (State.READY, State.FAILED):
        record = _with(record, is_restored=False)
    state = record.state
    if status.state is State.READY and state.drained:
        status = _awaiting_up(status, state)
    elif status.state is State.READY:
        last_reimage = (state.reprovision and state.reprovision.ordered_at) or state.last_reimage
        record = _with(_without_remediations(record), attempt={})
        record = _with(record, was_ready=True, reprovision=None, last_reimage=last_reimage)
        if state.owes_configure:
            unfinished = finding("configure.failed", "its last `configure` did not finish")
            status = NodeStatus(status.name, CONFIGURE, State.FAILED, merge([unfinished, *status.findings]))
            return replace(_with(record, retesting=None), status=status)
    if state.retesting is None:
        return replace(record, status=replace(status, updated=None))
    ahead = STEP_NAMES.index(status.step) - STEP_NAMES.index(state.retesting.step)
    earlier = list(state.retesting.findings)
    if ahead > 0 or (ahead == 0 and status.state in ENDED):
        record, earlier = _with(record, retesting=None), []
    elif status.state in ENDED:
        # It stopped before the step that failed last time, so a part that was broken then is not known to be well.
        earlier = [each for each in earlier if each.action is Action.REPAIR]
    return replace(record, status=replace(status, findings=merge([*status.findings, *earlier]), updated=None))


def _awaiting_up(status: NodeStatus, state: NodeState) -> NodeStatus:
    command = "`rackctl watch` or `rackctl resume`" if state.fault_drain else "`rackctl up`"
    return replace(status, step=VERIFY, state=State.PENDING, detail=f"it has passed; {command} puts it in service")


def diagnosed(record: Record, findings: Iterable[Finding]) -> Record:
    """A better reading of the same state, so the node's step, state and time stay."""
    return replace(record, status=replace(record.status, findings=tuple(findings)))


def checked(record: Record, verdict: Sequence[Finding], *, reached_host: bool) -> Record:
    """By a command that does not take the node through its steps."""
    if reached_host or any(each.cause.startswith("ssh.") for each in verdict):
        record = _with(record, is_restored=False)
    status, state = record.status, record.state
    if not takes_verdicts(record):
        # A node that is nobody's keeps its state, and gets no ticket.
        findings = after_check(state, status.findings, verdict, clears_steps=False)
        return record if state.claimed else diagnosed(record, findings)
    is_past_configure = status.step != CONFIGURE
    findings = after_check(state, status.findings, verdict, clears_steps=reached_host and is_past_configure)
    new = NodeStatus(status.name, VERIFY if is_past_configure else CONFIGURE, State.PENDING, findings)
    if blocked := state_given(findings):
        new = replace(new, state=blocked)
    elif not is_past_configure or not (reached_host or status.state in (State.READY, *ENDED)):
        new = replace(new, detail=status.detail)
    elif state.was_ready and not (state.reprovision.has_begun if state.reprovision else state.drained):
        new = replace(new, step=LAST_STEP, state=State.READY)
    else:
        new = _awaiting_up(new, state)
    is_same = (new.step, new.state, _own_causes(findings)) == (status.step, status.state, _own_causes(status.findings))
    return diagnosed(record, findings) if is_same else replace(_with(record, retesting=None), status=new)


def _own_causes(findings: Iterable[Finding]) -> set[str]:
    return {one.cause for each in findings for one in each.symptoms or [each] if one.blocks}


def verify_started(record: Record) -> Record:
    record = _keeping_configure_due(reimage_called_off(record))
    return _with(record, attempt={}) if record.status.state is State.FAILED else record


def retest_started(record: Record) -> Record:
    """From the first step again."""
    record = _under_retest(reimage_called_off(record))
    if record.state.was_ready:
        # A refitted node may have been put back in service since.
        record = reprovision_progressed(record, progress=Progress.BEGUN)
    return moved(_with_a_new_attempt(record), NodeStatus(record.status.name))


def _keeping_configure_due(record: Record) -> Record:
    """To pass verify does not finish the playbooks of a node that has been ready."""
    return _with(record, owes_configure=True) if record.state.was_ready and record.status.step == CONFIGURE else record


def _under_retest(record: Record) -> Record:
    record = _keeping_configure_due(record)
    status, earlier = record.status, record.state.retesting
    if status.state not in ENDED:
        return record
    step = max(status.step, earlier.step if earlier else FIRST_STEP, key=STEP_NAMES.index)
    return _with(record, retesting=Failure(step, tuple(each for each in status.findings if each.blocks)))


def reimage_called_off(record: Record) -> Record:
    """Only `reimage` releases a machine. Until it has, any other command takes the node back as it was."""
    reprovision = record.state.reprovision
    if not (reprovision and reprovision.reinstalls and not reprovision.is_out_of_service):
        return record
    record = reprovision_progressed(record, reinstalls=False, wipe=Wipe.NONE, flashes=False, resets_network=False)
    return _with_a_new_attempt(reprovision_progressed(record, progress=Progress.OUT_OF_SERVICE, ordered_at=None))


def remediation_ordered(record: Record, remediation: Remediation) -> Record:
    """The try is counted before it is made, so that no crash leads to one more."""
    due = None if remediation is Remediation.RETRY else DueRemediation(remediation)
    return _with(record, remediations=[*record.state.remediations, remediation], remediation_due=due)


def reimage_ordered(record: Record, order: Reprovision, data_serials: Sequence[str]) -> Record:
    record = _with(record, data_serials=sorted({*record.state.data_serials, *data_serials}), wiped_drives=[])
    if (earlier := record.state.reprovision) and earlier.has_begun:
        # It is out of service already, and is not given back if this order is refused.
        order = replace(
            order,
            progress=Progress.BEGUN,
            wipe=Wipe.ORDERED_AGAIN if order.wipes_data and unfinished_wipe(record) else order.wipe,
            discards_record=earlier.discards_record,
            pools_are_exported=earlier.pools_are_exported,
        )
        record = _under_retest(record)
    return _with(_without_remediations(record), reprovision=order)


def reimage_refused(record: Record) -> Record:
    return _with(record, reprovision=None)


def reprovision_begun(record: Record) -> Record:
    return reprovision_progressed(_under_retest(record), progress=Progress.BEGUN)


def reprovision_progressed(record: Record, /, **changes: Any) -> Record:
    return _with(record, reprovision=record.state.reprovision and replace(record.state.reprovision, **changes))


def taken_out_of_service(record: Record) -> Record:
    """It is off, and its record in MAAS is released or gone if it had to be."""
    state, reprovision = record.state, record.state.reprovision
    assert reprovision
    if reprovision.discards_record or reprovision.reinstalls:
        record = _with(system_given_up(record), system_id=None if reprovision.discards_record else state.system_id)
    if reprovision.reinstalls:
        record = _with(record, was_ready=False, awaits_roles=False, lost_network=False, found_running=False)
        record = reprovision_progressed(_with_a_new_attempt(record), pools_are_exported=False)
    return reprovision_progressed(record, discards_record=False, progress=Progress.OUT_OF_SERVICE)


def board_replaced(record: Record, tag: str | None) -> Record:
    """The jobs were the old board's."""
    state = record.state
    former = state.former_tags if tag == state.service_tag else [*state.former_tags, str(state.service_tag)]
    return _with(record, service_tag=tag, former_tags=former, bmc_update=BmcUpdate())


def server_replaced(record: Record, *, keeps_maas_record: bool) -> Record:
    """Nothing known of the old machine holds, not even that it was unused. Its record in MAAS is kept to be deleted."""
    old = record.state
    state = NodeState(service_tag=old.service_tag, bmc=old.bmc, drained=old.drained or old.maintenance.drained)
    # What the scheduler has goes with the place.
    state = replace(state, operator_drain=old.operator_drain, former_names=old.former_names)
    if keeps_maas_record:
        ours = old.deploy_requested or old.was_ready
        state = replace(
            state, system_id=old.system_id, deploy_requested=ours, installation_id=old.installation_id, lock=old.lock
        )
    return replace(record, state=state, status=NodeStatus(record.status.name))


def parts_accepted(record: Record) -> Record:
    """The node is no longer failed for them, and is not ready before it has been checked again."""
    left = tuple(each for each in record.status.findings if each.retest is not Retest.ACCEPT)
    if left == record.status.findings or state_given(left):
        return diagnosed(record, left)
    return replace(record, status=_awaiting_up(NodeStatus(record.status.name, findings=left), record.state))


def refit_ordered(record: Record, macs: Sequence[str], *, discards_record: bool) -> Record:
    record = _under_retest(record)
    state, reprovision = record.state, record.state.reprovision or Reprovision(reinstalls=False)
    discards = discards_record or reprovision.discards_record
    record = _with(_without_remediations(record), macs=list(macs) or state.macs, attempt={}, reprovision=reprovision)
    record = reprovision_progressed(
        record, reinstalls=False, flashes=True, progress=Progress.BEGUN, discards_record=discards
    )
    if discards_record:
        record = _with(record, boot_port=None, boot_mac=None, lost_network=state.was_ready)
    return moved(record, NodeStatus(record.status.name))


def rollout_joined(record: Record, *, is_for_software: bool, wants_staged: bool) -> Record:
    """An earlier rollout that failed there can have left jobs in the BMC."""
    record = rollout_progressed(record, is_for_software=is_for_software, software_phase=None)
    update = record.state.bmc_update.for_a_new_attempt()
    is_unwanted = update.is_in_a_cycle and record.state.maintenance.failure and not wants_staged
    return _with(record, bmc_update=update.called_off() if is_unwanted else update)


def rollout_progressed(record: Record, /, **changes: Any) -> Record:
    return _with(record, maintenance=replace(record.state.maintenance, **changes))


def failed_in_rollout(record: Record, found: Sequence[Finding], *, is_half_changed: bool = False) -> Record:
    """Only a later rollout, or `firmware skip`, ends what a rollout has found."""
    before, is_running = record.status, runs_its_system(record)
    found = [replace(each, is_from_check=False) for each in found]
    record = rollout_progressed(_with(record, is_restored=False), is_half_changed=is_half_changed)
    record = rollout_progressed(record, is_changed=True, failure=tuple(each for each in found if each.blocks))
    step = "prepare" if not is_running else VERIFY if before.step == LAST_STEP else before.step
    return replace(record, status=NodeStatus(before.name, step, State.FAILED, merge([*found, *before.findings])))


def passed_in_rollout(record: Record, drift: Sequence[Finding]) -> Record:
    """What an earlier rollout found is disproved, and the node's versions have just been read."""
    outdated = {*DRIFT, *(each.cause for each in record.state.maintenance.failure)}
    kept = [each for each in record.status.findings if each.cause not in outdated]
    passed = rollout_progressed(record, failure=(), is_half_changed=False)
    return diagnosed(passed, [*kept, *drift]) if runs_its_system(record) else record


def kept_out_after_rollout(record: Record) -> Record:
    """The rollout is done with a node that may not go back yet. `up` undoes the drain once the node passes."""
    state = record.state
    if state.reprovision is None and record.status.state is State.READY:
        unchecked = "a rollout has changed it; `rackctl up` checks it"
        record = replace(record, status=replace(_awaiting_up(record.status, state), detail=unchecked, updated=None))
    return rollout_progressed(_with(record, drained=state.drained or state.maintenance.drained), drained=False)


def rollout_left(record: Record) -> Record:
    return _with(record, maintenance=Maintenance(), bmc_update=record.state.bmc_update.for_a_new_attempt())


def renaming_ordered(record: Record, order: Renaming) -> Record:
    """Once the sheet has the new name, the scheduler is asked about it under the old one too."""
    former = [order.old] if record.status.name == order.new else record.state.former_names
    return _with(record, renaming=order, former_names=former)


def renaming_called_off(record: Record) -> Record:
    is_new = record.state.renaming and record.state.renaming.new == record.status.name
    return _with(record, renaming=None, former_names=[] if is_new else record.state.former_names)


def renamed(record: Record, old: str) -> Record:
    """The record has just been moved to its new name."""
    former = [each for each in record.state.former_names if each != record.status.name]
    return _with(record, renaming=None, former_names=[*former, old] if may_run_jobs(record) else former)


def name_forgotten(record: Record, old: str) -> Record:
    return _with(record, former_names=[each for each in record.state.former_names if each != old])


def retirement_ordered(record: Record, at: float) -> Record:
    return _with(record, retirement=record.state.retirement or Retirement(at))


def retirement_progressed(record: Record, /, **changes: Any) -> Record:
    return _with(record, retirement=record.state.retirement and replace(record.state.retirement, **changes))


def retirement_called_off(record: Record) -> Record:
    """It may be drained and off, which `up` undoes."""
    if record.status.state is State.READY:
        findings, detail = record.status.findings, "its retirement was cancelled; `rackctl up` puts it in service"
        record = replace(record, status=NodeStatus(record.status.name, VERIFY, State.PENDING, findings, detail))
    return _with(record, retirement=None)


def retired(record: Record, _old: str) -> Record:
    """The record has just been moved to the name under which it is kept."""
    return _with(record, former_names=[])


def restored(record: Record) -> Record:
    """From a backup. Faults and what identifies the node stay. Every order, claim and good result is in doubt."""
    state, status = record.state, record.status
    if state == NodeState() and status.state is State.PENDING:
        return record
    failure = state.maintenance.failure
    record = _with(
        _keeping_configure_due(record),
        is_restored=True,
        roles=AppliedRoles(),
        reprovision=None,
        remediation_due=None,
        attempt={},
        bmc_update=BmcUpdate(),
        maintenance=Maintenance(is_changed=bool(failure), failure=failure),
        drained=False,
        fault_drain=None,
        power_order=None,
        retirement=None,
    )
    if state.was_ready:
        step = CONFIGURE if status.step == CONFIGURE else VERIFY
    else:
        # It may be in service by now. The audit step holds it, unless it is off and unused in MAAS.
        may_have_a_system = state.found_running or state.deploy_requested or state.address is not None
        record = _with(system_given_up(record), claimed=False, found_running=may_have_a_system)
        step = FIRST_STEP if status.state not in ENDED or status.step in (CONFIGURE, VERIFY) else status.step
    if status.state in ENDED:
        return replace(record, status=status if step == status.step else replace(status, step=step, updated=None))
    return replace(
        record, status=NodeStatus(status.name, step, State.PENDING, status.findings, "restored from a backup")
    )
