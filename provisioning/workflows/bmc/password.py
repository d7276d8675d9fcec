"""Rotates the BMCs' password: one canary, then the rest. The hosts are not touched."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from provisioning.drivers.redfish.errors import BmcError, Busy, Refused
from provisioning.drivers.redfish.settings import replace_password
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.password_note import PasswordNote
from provisioning.model.secret import Login, Secret
from provisioning.model.status import NodeStatus, State
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import Operation, Refusal
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.identity import record_tag
from provisioning.workflows.node.locks import nothing_to_do, take_nodes
from provisioning.workflows.node.passwords import may_have_the_old_password, password_notes, rotation_advice
from provisioning.workflows.node.state import refusal_of
from provisioning.workflows.node.task import NodeTask, Options

_MOST_WRITES = 2
_MOST_CANARIES = 3
_STEP = "password"


class Has(StrEnum):
    NEW = "new"
    OLD = "old"
    FACTORY = "factory"


@dataclass(frozen=True)
class RotationPlan:
    nodes: Sequence[Node]
    order: Sequence[Node]
    """Those that can be worked on. The first is the canary."""
    done: Sequence[str]
    """They are known to have the new password, and are only logged in to."""
    refusals: Mapping[str, Refusal]


@dataclass(frozen=True)
class BmcPassword:
    name: str
    has: Has | None
    findings: Sequence[Finding]


@dataclass(frozen=True)
class Rotation:
    nodes: Sequence[BmcPassword]
    old_is_needed_by: Sequence[str]
    """Among all nodes of the sheet."""

    @property
    def advice(self) -> str:
        return rotation_advice(self.old_is_needed_by)


def plan_rotation(context: Context, nodes: Sequence[Node]) -> RotationPlan:
    logins, notes = _require_both_passwords(context, nodes), password_notes(context, nodes)
    found = {node.name: refusal_of(context.journal, node, Operation.CHANGE_PASSWORD) for node in nodes}
    free = [node for node in nodes if not found[node.name]]
    if not free:
        raise nothing_to_do("given the new password", found)
    has = {node.name: _has(notes[node.name], logins[node.name]) for node in free}
    # One that an earlier run left in doubt goes first, so that running again puts no second BMC at risk.
    free.sort(key=lambda node: (not notes[node.name].is_changing, has[node.name] in (Has.NEW, Has.FACTORY)))
    refusals = {name: each for name, each in found.items() if each}
    return RotationPlan(nodes, free, [name for name, each in has.items() if each is Has.NEW], refusals)


def _require_both_passwords(context: Context, nodes: Sequence[Node]) -> dict[str, Login]:
    site, bmc = context.site, context.settings.bmc
    if bmc.new_password is None:
        raise RackctlError(
            "site.yml names no new password. Add `new_password: {file: PATH}` under bmc, and leave `password` as it is."
        )
    if site.new_bmc_password() == bmc.password.resolve(site.folder, "BMC password"):
        raise RackctlError(
            "bmc.password and bmc.new_password in site.yml give the same password. Until the rotation is over, "
            "bmc.password must give the old one."
        )
    if bmc.new_password.env and not context.is_alone():
        raise RackctlError(
            "Another command is running on this site, and cannot see a variable that was set after it began. "
            "Wait for it to end, or have bmc.new_password in site.yml name a file or a command."
        )
    logins = context.bmc_logins(nodes)
    if kept := [name for name, login in logins.items() if login.new_password is None]:
        raise RackctlError(
            f"{fold(kept)} keeps its factory password, by `replace_password: false` in site.yml. Leave it out."
        )
    return logins


def _has(note: PasswordNote, login: Login) -> Has | None:
    if not note.is_sure:
        return None
    if note.has is None:
        return Has.FACTORY
    return Has.NEW if note.has_the_new(login) else Has.OLD if note.rank(login.password) == 0 else None


def rotate(context: Context, plan: RotationPlan, on_status: Callable[[NodeStatus], None]) -> Rotation:
    journal, logins = context.journal, _require_both_passwords(context, plan.nodes)
    planned = {node.name for node in plan.order}
    refusals = take_nodes(journal, plan.nodes, Operation.CHANGE_PASSWORD, planned)
    found: dict[str, Sequence[Finding]] = {name: [each.finding] for name, each in refusals.items()}
    before, waiting = password_notes(context, plan.nodes), [node for node in plan.order if node.name not in refusals]

    def run(nodes: Sequence[Node]) -> list[_Change]:
        changes = [_Change(context, Options(on_status), node, before[node.name]) for node in nodes]
        context.executor().run([each.task for each in changes])
        found.update({each.task.node.name: each.task.status.findings for each in changes})
        return changes

    halt, tried = None, list[str]()
    while waiting and not halt:
        [canary] = run([waiting.pop(0)])
        tried.append(canary.task.node.name)
        if canary.task.status.state is State.READY:
            run(waiting)
            waiting = []
        elif canary.is_touched:
            halt = f"the canary {tried[-1]} failed"
        elif len(tried) == _MOST_CANARIES:
            halt = f"none of {fold(tried)} could be the canary"
    for node in waiting:
        journal.end_lease(node.name)
        skipped = finding("node.skipped", f"its password was left as it is, since {halt}")
        found[node.name] = [replace(skipped, advice="Once you know why, run `rackctl bmc password NODE`.")]
    notes = password_notes(context, plan.nodes)
    results = [BmcPassword(name, _has(note, logins[name]), found[name]) for name, note in notes.items()]
    return Rotation(results, may_have_the_old_password(context))


class _Change:
    """Each tick logs in first, and so reads back which password the BMC has."""

    def __init__(self, context: Context, options: Options, node: Node, note: PasswordNote) -> None:
        self.is_touched = note.is_changing
        """The new password may have been sent to it, by this command or an earlier one."""
        self.task = NodeTask(context, options, node, {_STEP: lambda _task: self._tick()}, NodeStatus(node.name, _STEP))
        self._writes = 0
        self._answer: Refused | bool = False
        """To the last write. False if none came."""

    def _tick(self) -> Outcome:
        task = self.task
        with task.journal.password_lease(str(task.node.endpoint), to_change_it=True) as is_free:
            if is_free:
                return self._look_and_change()
        late = finding("bmc.busy", "another command has been reading the BMC all this time")
        reason = "waiting for another command to log out"
        return task.timers.wait(Timer.READERS, reason, task.polling.power, task.deadlines.outage, late)

    def _look_and_change(self) -> Outcome:
        task, passwords = self.task, self.task.session.passwords
        try:
            tag = task.bmc.service_tag()
        except BmcError as error:
            # A BMC that was dead from the start is reported at once.
            if self._writes or isinstance(error, Busy):
                raise
            return Failed([as_finding(error)])
        if passwords.uses_the_new_one:
            if self.is_touched:
                task.journal.log(task.node.name, "password", "the BMC has the new password")
            return Done()
        if problem := self._reason_not_to(tag):
            return Failed([problem])
        assert task.session.login.new_password
        return self._write(task.session.login.new_password)

    def _reason_not_to(self, tag: str | None) -> Finding | None:
        if self.task.session.passwords.uses_the_factory_one:
            advice = "`rackctl up NODE` replaces it on a new node, and `rackctl accept NODE` on one in service."
            return replace(finding("node.skipped", "its BMC still has the factory's password"), advice=advice)
        if isinstance(self._answer, Refused):
            refusal = as_finding(self._answer)
            is_of_the_password = refusal.cause == "bmc.refused" and self._answer.status == 400
            return finding("bmc.password_not_changed", *refusal.evidence) if is_of_the_password else refusal
        if self._answer or self._writes >= _MOST_WRITES:
            what = "the BMC accepted the new password" if self._answer else f"{self._writes} tries got no answer"
            return finding("bmc.password_not_changed", f"{what}, and the old one is still in use")
        if tag is None:
            return finding("identity.unknown", "its service tag is blank, so rackctl writes nothing to it")
        return None if self.task.state.service_tag else record_tag(self.task, tag)

    def _write(self, password: Secret) -> Outcome:
        task = self.task
        task.log_intent("change the BMC's password")
        self.is_touched, self._writes = True, self._writes + 1
        try:
            replace_password(task.bmc, password)
            self._answer = True
        except Refused as error:
            self._answer = error
        return Wait(task.polling.power, "reading the password back")
