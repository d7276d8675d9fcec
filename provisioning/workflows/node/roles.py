"""The part of a task that runs the playbooks on its node, and records which inputs each role got."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from provisioning.drivers.ansible.playbook import HostResult, Playbook
from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.rollout import PlannedChange
from provisioning.model.software import AppliedRoles, Installed, RecordedInputs, RoleInputs
from provisioning.model.status import State
from provisioning.rules import software, transitions
from provisioning.rules.causes import finding
from provisioning.workflows.engine.outcomes import Wait
from provisioning.workflows.playbooks.runs import Order, PlaybookRuns
from provisioning.workflows.playbooks.wanted import WantedSoftware

if TYPE_CHECKING:
    from provisioning.workflows.node.task import NodeTask

_DIGEST = re.compile(r" [0-9a-f]{10}$")
_LONGEST_POLL = 2
REPORTED = ("configure.deferred", "configure.attention")


def changes_to(journal: Journal, roles: Iterable[RoleInputs], applied: AppliedRoles) -> list[PlannedChange]:
    def before(role: RoleInputs) -> RecordedInputs | None:
        return journal.role_inputs.get(applied.fingerprints.get(role.name, ""))

    return [each for role in roles for each in software.input_changes(role, applied, before(role))]


def halted_software(
    journal: Journal,
    wanted: WantedSoftware,
    node: Node,
    roles: Sequence[RoleInputs],
    halts: Mapping[str, str],
    *,
    is_new: bool = False,
) -> list[Finding]:
    """The halted changes that these roles would make on the node, or on a system that `is_new`."""
    if not halts:
        return []
    state = journal.record(node.name).state
    applied = AppliedRoles() if is_new else state.roles
    behind = software.roles_behind(roles, applied)
    made = {*map(str, changes_to(journal, behind, applied)), *map(software.as_a_whole, behind)}
    made.update(*(software.asked_for_by(each) for each in behind if each.name not in applied.fingerprints))
    packages = wanted.packages(node, state, Installed({})) if behind else ()
    made.update(software.as_planned(each) for each in packages if any(each.role == role.role for role in behind))
    return [
        finding("software.halted", f"{_DIGEST.sub('', each)} has halted a rollout, since {halts[each]}")
        for each in sorted(made & halts.keys())
    ]


def refuse_halted_software(found: Mapping[str, Sequence[Finding]]) -> None:
    """By node."""
    if names := [name for name, each in found.items() if each]:
        first = found[names[0]][0]
        raise RackctlError(f"The roles are not run on {fold(names)}: {first.evidence[0]}. {first.advice}")


def selected_by(roles: Iterable[RoleInputs], tags: Mapping[int, Sequence[str]]) -> list[RoleInputs]:
    in_a_run = (each for each in roles if each.playbook in tags)
    return [each for each in in_a_run if not (given := tags[each.playbook]) or not set(given).isdisjoint(each.tags)]


def reached_by(roles: Sequence[RoleInputs], tags: Mapping[int, Sequence[str]]) -> list[RoleInputs]:
    """Those of which a part may run. Only Ansible knows what a tag selects that is no role's own."""
    selected, known = selected_by(roles, tags), {tag for each in roles for tag in each.tags}
    in_a_run = (each for each in roles if each.playbook in tags)
    return [each for each in in_a_run if each in selected or not (each.tags and known.issuperset(tags[each.playbook]))]


def tags_of(playbooks: Sequence[Playbook]) -> dict[int, tuple[str, ...]]:
    return {at: tuple(each.tags) for at, each in enumerate(playbooks)}


def tags_for(roles: Sequence[RoleInputs]) -> dict[int, tuple[str, ...]]:
    """A playbook runs whole if one of these roles has no tag there."""

    def tags_in(playbook: int) -> tuple[str, ...]:
        own = [each for each in roles if each.playbook == playbook]
        tags = (each.role if each.role in each.tags else each.tags[0] for each in own)
        return tuple(dict.fromkeys(tags)) if all(each.tags for each in own) else ()

    return {each.playbook: tags_in(each.playbook) for each in roles}


class Roles:
    def __init__(self, task: NodeTask) -> None:
        self._task, self._name = task, task.node.name
        self._all: Sequence[RoleInputs] = ()
        self._selected: Sequence[RoleInputs] = ()
        self.changed_tasks: tuple[str, ...] = ()
        self.ran_all = False

    @property
    def runs(self) -> PlaybookRuns:
        assert self._task.options.playbooks
        return self._task.options.playbooks

    def wanted(self) -> list[RoleInputs]:
        return self.runs.wanted.roles(self._task.node, self._task.state)

    def start(
        self,
        wanted: Sequence[RoleInputs],
        tags: Mapping[int, tuple[str, ...]],
        *,
        may_disrupt: bool,
        variables: Mapping[str, Any] | None = None,
        stops_at_an_edit: bool = False,
    ) -> None:
        self._all, self._selected = wanted, selected_by(wanted, tags)
        self.ran_all = tags == dict.fromkeys(range(len(self.runs.playbooks)), ()) or len(self._selected) == len(wanted)
        if not self.runs.playbooks[0].check:
            self._task.change(transitions.roles_begun, [each.name for each in self._selected])
        self.runs.orders[self._name] = Order(
            tags,
            may_disrupt,
            variables or {},
            lambda: stops_at_an_edit and selected_by(self.wanted(), tags) != self._selected,
        )

    def result(self) -> HostResult | Wait:
        task = self._task
        if (result := self.runs.result(self._name)) is None:
            return Wait(min(task.polling.ssh, _LONGEST_POLL), self.runs.current_task(self._name))
        self.changed_tasks = result.changed
        said = f"passed, with {len(result.changed)} changes" if result.succeeded else findings_of(result)[0].evidence[0]
        with task.journal.transaction():
            task.journal.log(self._name, "ansible", said)
            if not self.runs.playbooks[0].check:
                self._record(result)
        return result

    def _record(self, result: HostResult) -> None:
        """A role has its inputs if it ran to its end, left nothing undone, and its files did not change meanwhile."""
        task, now, known = self._task, self.wanted(), {each.role for each in self._all}
        # A tag can also select a part of a role.
        differing = [each for each in self._all if software.differs(each, task.state.roles)]
        task.change(transitions.roles_begun, [each.name for each in differing if each.role in result.roles])
        deferred = {each.role for each in result.reports if each.is_deferred}
        undone = {each.role for each in result.reports} & {each.role for each in differing}
        undone |= deferred if deferred <= known else known
        # The playbook passes over a node that is held.
        if result.succeeded and self.runs.states[self._name] is not State.HELD:
            done = [each for each in self._selected if each in now and each.role not in undone]
            for each in done:
                task.journal.role_inputs.set(each.fingerprint, RecordedInputs(dict(each.shared), dict(each.own)))
            fingerprints = {each.name: each.fingerprint for each in done}
            task.change(transitions.roles_finished, fingerprints, {each.name for each in self._all})

    def outdates(self, old: Finding, result: HostResult) -> bool:
        """What a role reported stands until that role has run again."""
        has_run = old.part in result.roles or (result.succeeded and self.ran_all)
        return old.cause == "relay.lost" or (old.cause in REPORTED and has_run)


def findings_of(result: HostResult) -> list[Finding]:
    found = [
        finding("configure.deferred" if each.is_deferred else "configure.attention", each.text, part=each.role)
        for each in result.reports
    ]
    found += [finding("relay.lost", each) for each in result.relay_troubles]
    if result.succeeded:
        return found
    what = f"the task '{result.task}' failed: {result.message}" if result.task else result.message
    cause = "ssh.unreachable" if result.unreachable else "configure.failed"
    return [finding(cause, what, *([f"log: {result.log}"] if result.log else [])), *found]
