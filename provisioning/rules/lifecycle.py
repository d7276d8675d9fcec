"""A node's lifecycle: three questions about its record.

may it run jobs?           `may_run_jobs`
may this be done to it?    `refusal`
what is wrong with it?     `present_status`
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from provisioning.checks.infiniband import FABRIC_NO_SUBNET_MANAGER
from provisioning.model.findings import Finding, Retest, Severity, merge, with_symptoms
from provisioning.model.holder import locked_by
from provisioning.model.node import Node
from provisioning.model.node_state import (
    Lock,
    NodeState,
    Phase,
    Record,
    Wipe,
)
from provisioning.model.scheduling import SchedulerReading
from provisioning.model.status import CONFIGURE, FIRST_STEP, LAST_STEP, VERIFY, NodeStatus, State
from provisioning.model.verdicts import Condition, Fit
from provisioning.rules.causes import finding

ENDED = (State.FAILED, State.HELD)
_INSTALLED_STEPS = (CONFIGURE, VERIFY, LAST_STEP)


# May it run jobs?


def may_run_jobs(record: Record) -> bool:
    """If so, the scheduler is asked before it is disturbed. Only a machine known to be blank or unused runs none."""
    is_ours = record.state.claimed or record.state.maintenance.borrowed
    return has_system(record) or record.state.found_running or not is_ours


def has_system(record: Record) -> bool:
    """An installed system is known to be there, ours or somebody's."""
    state = record.state
    is_someones = (state.found_running and not state.claimed) or record.status.state is State.HELD
    return state.was_ready or state.address is not None or record.hold is not None or is_someones


def may_be_in_service(record: Record) -> bool:
    """It has all that a job needs, so if no scheduler has the node, only an operator knows that it is idle."""
    return record.state.was_ready or record.state.is_configured


def runs_its_system(record: Record) -> bool:
    """It should be on and in its own system, and not in the BIOS setup where `prepare` leaves a node that fails."""
    state, status = record.state, record.status
    if state.reprovision and state.reprovision.has_begun and status.step not in _INSTALLED_STEPS:
        return False
    return state.was_ready or (state.address is not None and status.step in _INSTALLED_STEPS)


def is_unavailable(record: Record) -> bool:
    """For a node that has been ready: it counts against a rollout's budget, and is not offered for a job."""
    is_leaving = record.state.renaming is not None or record.state.retirement is not None
    return record.hold is not None or is_leaving or record.status.state in ENDED or is_taken_out(record)


def is_taken_out(record: Record) -> bool:
    """By rackctl, so that it gets no jobs."""
    state = record.state
    is_drained = state.drained or state.maintenance.drained or state.operator_drain is not None
    return is_drained or state.maintenance.is_changed or state.reprovision is not None


# May this be done to it?


class Operation(Enum):
    BRING_UP = auto()
    REIMAGE = auto()
    CONFIGURE = auto()
    ADOPT = auto()
    ROLL_OUT = auto()
    REMEDIATE = auto()
    RENAME = auto()
    RETIRE = auto()
    LOAD = auto()
    CHANGE_PASSWORD = auto()
    KEEP_IN_SERVICE = auto()
    """Draining it for a fault, repairing it remotely, or giving it back."""
    RECORD_CHECK = auto()
    """Storing what a command saw of a node that it does not drive."""


class Obstacle(StrEnum):
    """The values are those of a plan's JSON."""

    DRIVEN = "driven"
    HELD = "held"
    NOT_READY = "not ready"
    KNOWN = "known"
    ROLLOUT = "left to rollout"
    ANOTHER_SERVER = "left to accept"
    WIPE = "left to reimage"
    CONFIGURE = "left to configure"
    RENAME = "left to site rename"
    RETIRE = "left to site retire"


@dataclass(frozen=True)
class Refusal:
    obstacle: Obstacle
    reason: str
    advice: str

    @property
    def finding(self) -> Finding:
        return replace(finding("node.skipped", self.reason), advice=self.advice)


def refusal(node: Node, record: Record, operation: Operation) -> Refusal | None:
    """From the journal and the sheet alone. The scheduler, MAAS and the BMC are asked again before each write."""
    return next(filter(None, (guard(node, record) for guard in _GUARDS[operation])), None)


def _driven(_node: Node, record: Record) -> Refusal | None:
    if not record.is_driven:
        return None
    advice = "Wait for that to end, then run this command again."
    return Refusal(Obstacle.DRIVEN, f"it is {locked_by(record.holder)}", advice)


def _being_changed(node: Node, record: Record) -> Refusal | None:
    """It may be rebooting. One that only waits for its jobs is still at work, and its faults count."""
    state = record.state
    has_sent = state.bmc_update.is_in_a_cycle or (is_in_a_rollout(record) and state.bmc_update.sent)
    has_begun = state.maintenance.is_changed or has_sent
    is_reprovisioned = state.reprovision is not None and state.reprovision.has_begun
    return _driven(node, record) if record.status.state is State.RUNNING or has_begun or is_reprovisioned else None


def held_by_an_operator(_node: Node, record: Record) -> Refusal | None:
    if record.hold is None:
        return None
    return Refusal(Obstacle.HELD, f"held by an operator: {record.hold}", hold_finding(record.hold).advice)


def _being_renamed(_node: Node, record: Record) -> Refusal | None:
    if (order := record.state.renaming) is None:
        return None
    advice = f"Run `rackctl site rename {order.old} {order.new}` to finish that."
    return Refusal(Obstacle.RENAME, f"{order.old} is being renamed to {order.new}", advice)


def _being_retired(_node: Node, record: Record) -> Refusal | None:
    advice = "Run `rackctl site retire NODE` again to finish that, or add --cancel to keep the node."
    return Refusal(Obstacle.RETIRE, "it is being retired", advice) if record.state.retirement else None


def _another_server(node: Node, record: Record) -> Refusal | None:
    found = tag_conflict(node, record.state)
    return Refusal(Obstacle.ANOTHER_SERVER, found.evidence[0], found.advice) if found else None


def _unfinished_rollout(_node: Node, record: Record) -> Refusal | None:
    if not _is_kept_by_a_rollout(record):
        return None
    advice = _for_its_rollout(record, finding("rollout.under_way").advice)
    return Refusal(Obstacle.ROLLOUT, "it is part of an unfinished rollout", advice)


def _failed_in_a_rollout(record: Record) -> Refusal:
    return Refusal(Obstacle.ROLLOUT, "it has failed in a rollout", f"Run `{_skip_command(record)}` first.")


def _skip_command(record: Record) -> str:
    return _for_its_rollout(record, "rackctl firmware skip NODE")


def _for_its_rollout(record: Record, advice: str) -> str:
    return (
        advice.replace("rackctl firmware", "rackctl software") if record.state.maintenance.is_for_software else advice
    )


def _not_ready(reason: str) -> Refusal:
    return Refusal(
        Obstacle.NOT_READY, reason, "Run `rackctl up NODE`, or `rackctl adopt NODE` if it already runs Ubuntu."
    )


def _unclaimed(_node: Node, record: Record) -> Refusal | None:
    return None if record.state.claimed else _not_ready("rackctl has neither installed nor adopted it")


def _not_configurable(_node: Node, record: Record) -> Refusal | None:
    """A role may be what a node that has never been ready needs to pass."""
    state = record.state
    is_installed = record.status.step == VERIFY or (state.was_ready and not state.reprovision)
    return None if is_installed else _not_ready("its bring-up has not reached the verify step")


def _not_adoptable(_node: Node, record: Record) -> Refusal | None:
    status, state = record.status, record.state
    if not state.was_ready and (state.maintenance.failure or state.maintenance.drained):
        return _failed_in_a_rollout(record)
    if status.state is State.HELD and any(each.cause == "node.in_use_in_maas" for each in status.findings):
        return None
    if state.reprovision:
        return _not_ready("a `reimage` or `accept` of it is unfinished")
    return Refusal(Obstacle.KNOWN, "rackctl already manages it", "") if state.was_ready else None


def _midway(_node: Node, record: Record) -> Refusal | None:
    """A node that has failed takes part in a rollout, since other firmware may fix it."""
    status, state = record.status, record.state
    has_failed = status.state is State.FAILED
    if state.reprovision and not (has_failed and state.reprovision.is_out_of_service):
        return _not_ready("a `reimage` or `accept` of it is unfinished")
    if state.was_ready or (has_failed and (runs_its_system(record) or not state.deploy_requested)):
        return None
    if state.deploy_requested or status.step != FIRST_STEP:
        return _not_ready("its bring-up is unfinished; run `rackctl up`")
    return None


def _not_a_failed_new_node(_node: Node, record: Record) -> Refusal | None:
    state = record.state
    is_free = state.claimed and not (state.was_ready or state.maintenance.failure or state.bmc_update.is_in_a_cycle)
    return None if is_free and record.status.state is State.FAILED else _not_ready("it is not a new node that failed")


def _left_to_configure(_node: Node, record: Record) -> Refusal | None:
    """It may be in service, so only `configure` runs the playbooks on it again."""
    if not record.state.was_ready or record.state.reprovision or record.status.step in (VERIFY, LAST_STEP):
        return None
    if _may_be_off(record.status):
        return None
    return Refusal(Obstacle.CONFIGURE, "its last `configure` did not finish", "Run `rackctl configure NODE`.")


def _not_left_in_service(_node: Node, record: Record) -> Refusal | None:
    if is_in_a_rollout(record):
        return _failed_in_a_rollout(record)
    if record.state.reprovision:
        return _not_ready("a `reimage` or `accept` of it is unfinished")
    return None if record.state.was_ready else _not_ready("it has never been ready")


def unfinished_configure(record: Record) -> Refusal | None:
    if record.status.step in (VERIFY, LAST_STEP) and not record.state.owes_configure:
        return None
    return Refusal(Obstacle.CONFIGURE, "its last `configure` did not finish", "Run `rackctl configure NODE`.")


def _may_be_off(status: NodeStatus) -> bool:
    """`configure` has no BMC to switch it on with."""
    return any(each.cause == "ssh.unreachable" for each in with_symptoms(status.findings))


def unfinished_wipe(record: Record) -> Refusal | None:
    """For any command but the reimage that was asked to wipe."""
    order = record.state.reprovision
    if not (order and (order.wipe is Wipe.ORDERED_AGAIN or (order.wipe is Wipe.ORDERED and order.is_out_of_service))):
        return None
    return Refusal(Obstacle.WIPE, "its data drives are not erased yet", "Run `rackctl reimage NODE --wipe-data`.")


_LEAVING = (_being_renamed, _being_retired)
_FREE = (_driven, held_by_an_operator, *_LEAVING, _another_server, _unfinished_rollout)
_GUARDS: dict[Operation, tuple[Callable[[Node, Record], Refusal | None], ...]] = {
    Operation.BRING_UP: (*_FREE, _left_to_configure),
    Operation.REIMAGE: (*_FREE, _unclaimed),
    Operation.CONFIGURE: (*_FREE, _not_configurable),
    Operation.ADOPT: (*_FREE, _not_adoptable),
    Operation.ROLL_OUT: (held_by_an_operator, *_LEAVING, _another_server, _midway, _driven),
    Operation.RENAME: tuple(each for each in _FREE if each is not _being_renamed),
    Operation.RETIRE: tuple(each for each in _FREE if each is not _being_retired),
    Operation.REMEDIATE: (*_FREE, _not_a_failed_new_node),
    Operation.LOAD: _FREE,
    Operation.CHANGE_PASSWORD: (_driven, held_by_an_operator, _another_server),
    Operation.KEEP_IN_SERVICE: (*_FREE, _not_left_in_service),
    Operation.RECORD_CHECK: (_being_changed, *_LEAVING, _another_server),
}


def is_in_a_rollout(record: Record) -> bool:
    """It lasts until the node is given back, across rollouts too."""
    maintenance = record.state.maintenance
    is_taken = maintenance.drained or maintenance.borrowed
    return is_taken or maintenance.is_changed or maintenance.findings_before is not None


def left_to_another_kind(record: Record, *, is_for_software: bool) -> Refusal | None:
    """No firmware finishes a role, and no role a flash. Such a rollout would only check the node, and resume it."""
    maintenance = record.state.maintenance
    if not maintenance.is_half_changed or maintenance.is_for_software == is_for_software:
        return None
    kind = "software" if maintenance.is_for_software else "firmware or BIOS"
    reason = f"a {kind} rollout has left it half changed; finish that, go back, or run `{_skip_command(record)}`"
    return Refusal(Obstacle.ROLLOUT, reason, "")


def _is_kept_by_a_rollout(record: Record) -> bool:
    return is_in_a_rollout(record) and runs_its_system(record) and not record.state.maintenance.failure


def may_return_unchecked(record: Record) -> bool:
    """From a rollout that is given up: it was fit, and has not been rebooted with any change."""
    state, bmc_update = record.state, record.state.bmc_update
    was_fit = state.was_ready and state.reprovision is None and record.status.state is State.READY
    is_only_staged = bmc_update.cycle.keys() >= set(bmc_update.sent) and bmc_update.phase in (Phase.STAGE, Phase.STOP)
    return was_fit and not (is_in_a_rollout(record) and (state.maintenance.is_changed or not is_only_staged))


def takes_verdicts(record: Record) -> bool:
    """Whether the health checks decide its state. Before that, the steps of `up` do."""
    return record.state.claimed and record.status.step in _INSTALLED_STEPS


def may_flash(state: NodeState) -> bool:
    """A reimage is for the system. Firmware goes out through rollouts, which have canaries."""
    return state.reprovision is None or state.reprovision.flashes


def needs_lock(node: Node, record: Record) -> bool:
    state = record.state
    is_open = state.was_ready and state.system_id is not None and state.lock in (None, Lock.PENDING)
    return is_open and state.reprovision is None and not any(guard(node, record) for guard in _FREE)


# What is wrong with it?


def present_status(node: Node, record: Record) -> NodeStatus:
    """For tickets and all views. It is the stored status, with what the sheet and the rest of the record add."""
    status, state = record.status, record.state
    if leaving := _being_renamed(node, record) or _being_retired(node, record):
        # Nothing checks it meanwhile, so it is not shown as ready.
        found = replace(finding("site.change_unfinished", leaving.reason), advice=leaving.advice)
        return replace(status, state=State.HELD, findings=(found, *status.findings), detail="")
    if (cause := _under_way(record)) is not None:
        found = finding(cause, "it is being taken out of service")
        found = replace(found, advice=_for_its_rollout(record, found.advice))
        status = replace(status, findings=(*status.findings, found))
    if state.operator_drain:
        drained = finding("node.drained", f"drained by an operator: {state.operator_drain.reason}")
        status = replace(status, findings=(*status.findings, drained))
    if state.is_restored and state.was_ready and status.state is State.PENDING:
        status = replace(status, findings=(*status.findings, restored_finding()))
    if (doubt := tag_conflict(node, state) or _unconfirmed_bmc(node, state)) and status.state is not State.RUNNING:
        step, findings = VERIFY if status.step == LAST_STEP else status.step, merge([doubt, *status.findings])
        return replace(status, step=step, state=State.FAILED, findings=findings, detail="")
    return status


def _under_way(record: Record) -> str | None:
    """Neither changes the node's state, and either may have been interrupted."""
    if record.status.state is State.READY and record.state.reprovision:
        return "reimage.under_way"
    is_ready_in_one = record.status.state is State.READY and is_in_a_rollout(record)
    return "rollout.under_way" if is_ready_in_one or _is_kept_by_a_rollout(record) else None


def shown_status(node: Node, record: Record) -> NodeStatus:
    """An operator's hold is kept apart from the status, so that a released node goes on where it was."""
    status = present_status(node, record)
    if record.hold is None:
        return status
    return replace(status, state=State.HELD, findings=(*status.findings, hold_finding(record.hold)), detail="")


def condition_of(node: Node, record: Record, checked_at: float | None, scheduler: SchedulerReading | None) -> Condition:
    """A node is fit only by a check of the system that it runs now."""
    status = present_status(node, record)
    fit, is_checked = Fit.given(status.findings), checked_at is not None and status.step in (VERIFY, LAST_STEP)
    is_being_changed = record.state.reprovision is not None and record.state.reprovision.has_begun
    if fit is Fit.YES and (is_being_changed or record.state.maintenance.is_changed or not is_checked):
        fit = Fit.UNKNOWN
    warnings = dict.fromkeys(each.cause for each in status.findings if each.severity is Severity.WARNING)
    return Condition(fit, checked_at, tuple(warnings), scheduler)


def restored_finding() -> Finding:
    return finding("site.restored", "all that is known of it comes from a backup")


def hold_finding(reason: str) -> Finding:
    return finding("node.held", f"held by an operator: {reason}")


def tag_conflict(node: Node, state: NodeState) -> Finding | None:
    planned, seen = node.service_tag, state.service_tag
    if not planned or not seen or planned.upper() == seen.upper():
        return None
    return finding("identity.mismatch", f"the sheet says {planned}; the one first seen here is {seen}")


def _unconfirmed_bmc(node: Node, state: NodeState) -> Finding | None:
    """Without a tag in the sheet, the BMC's address is all that ties a row to a server."""
    if node.service_tag or not (state.was_ready and state.bmc and node.bmc) or state.bmc == str(node.endpoint):
        return None
    return finding("identity.changed", f"the sheet gives the BMC {node.bmc}; {state.service_tag} was at {state.bmc}")


def retest_commands(record: Record) -> list[str]:
    """What takes the node back to ready once its faults are fixed. NODE stands for its name."""
    status, state = record.status, record.state
    retests = {each.retest for each in with_symptoms(status.findings) if each.blocks}
    up = ["rackctl reimage NODE --wipe-data" if unfinished_wipe(record) else "rackctl up NODE"]
    commands = [_skip_command(record)] if state.maintenance.failure or _is_kept_by_a_rollout(record) else []
    is_at_configure = state.was_ready and status.step == CONFIGURE
    is_configured_first = is_at_configure and not _may_be_off(status)
    commands += ["rackctl configure NODE"] if is_configured_first else []
    # `up` comes first to switch the node on, and last to give it back to the scheduler.
    others = ["rackctl configure NODE"] if (is_at_configure or state.owes_configure) and not is_configured_first else []
    others += ["rackctl health NODE --mended"] if Retest.MENDED in retests else []
    others += ["rackctl burn-in NODE"] if Retest.BURN_IN in retests else []
    if state.fault_drain or retests & {Retest.ACCEPT, Retest.RESUME}:
        accept = ["rackctl accept NODE"] if Retest.ACCEPT in retests else []
        if commands or is_at_configure or state.owes_configure or state.reprovision:
            return [*commands, *up, *accept, *others, "rackctl resume NODE"]
        # It switches the node on and runs the failed tests itself, all but the one that needs a group.
        groups = ["rackctl burn-in NODE"] * any(each.cause.startswith("collective.") for each in status.findings)
        return [*accept, *groups, f"rackctl resume NODE{' --mended' if Retest.MENDED in retests else ''}"]
    needs_giving_back = others and (state.drained or state.reprovision or not state.was_ready)
    return [*commands, *up, *others, *(up if needs_giving_back else [])]


def after_check(
    state: NodeState, before: Iterable[Finding], verdict: Sequence[Finding], *, clears_steps: bool
) -> tuple[Finding, ...]:
    """The verdict has all that the health checks hold against the node, so it replaces what they raised before."""
    found = [*state.maintenance.failure, *(replace(each, is_from_check=True) for each in verdict)]
    renewed = {(each.cause, each.part) for each in found}
    kept = (
        each
        for each in before
        if not (each.is_from_check or (each.cause, each.part) in renewed or (each.blocks and clears_steps))
    )
    return merge([*found, *kept])


def state_given(findings: Iterable[Finding]) -> State | None:
    """None if nothing blocks. A node that lacks only a subnet manager has no fault, and waits without a ticket."""
    causes = {each.cause for each in findings if each.blocks}
    return None if not causes else State.HELD if causes == {FABRIC_NO_SUBNET_MANAGER.id} else State.FAILED


def kept_while_retested(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A step that runs again starts without its own failure, and with all that it cannot disprove."""
    return tuple(each for each in findings if each.is_from_check or not each.blocks)
