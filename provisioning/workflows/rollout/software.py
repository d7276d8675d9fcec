"""The kind of rollout that runs the roles: for drivers, kernels, packages, and any change of a role or a variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from provisioning.checks.base import has_gpus
from provisioning.drivers.ssh import errors as ssh
from provisioning.drivers.ssh import software_commands
from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.findings import merge
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState, SoftwarePhase
from provisioning.model.rollout import UNDER_WAY, Group, NodeDiff, RolloutNode, RolloutPlan, RolloutStage
from provisioning.model.software import OWN_VALUE, Installed, RoleInputs
from provisioning.rules import software, transitions
from provisioning.rules.causes import finding
from provisioning.rules.foreign_jobs import living_foreign_jobs
from provisioning.site.variables import mistakes_in_variables
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Halt, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.bmc_update.canaries import halts_of
from provisioning.workflows.node.bmc_update.job_queue import make_way
from provisioning.workflows.node.roles import REPORTED, changes_to, findings_of, selected_by, tags_for
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.playbooks.inventory import group_names
from provisioning.workflows.playbooks.runs import (
    FILES_CHANGED,
    PlaybookRuns,
    playbooks_of,
    require_readable,
    require_sound_variables,
    secrets_at_hand,
)
from provisioning.workflows.playbooks.wanted import WantedSoftware
from provisioning.workflows.rollout.software_plan import package_changes, read_software, unreadable

if TYPE_CHECKING:
    from provisioning.workflows.rollout.task import RolloutTask


def _is_outdated(
    journal: Journal, group: Group, own_values: str | None, roles: Sequence[RoleInputs], state: NodeState
) -> bool:
    """The roles run from the files as they are, so an edit would reach a node without having met a canary."""
    planned = [each for each in group.changes if each.role]
    whole = {each.role for each in planned if str(each) in map(software.as_a_whole, roles)}
    due = (each for each in changes_to(journal, roles, state.roles) if each.role not in whole)
    is_asked_for = all(software.is_still_asked_for(each, roles) for each in planned)
    is_the_same = own_values in (None, software.own_values(planned, roles))
    return not (is_asked_for and is_the_same and set(map(str, due)) <= set(map(str, planned)))


class SoftwareKind:
    profile_keys: frozenset[str] = frozenset()

    def diff(
        self, context: Context, nodes: Sequence[Node], on_read: Callable[[], None], *, security_updates: bool, **_: bool
    ) -> list[NodeDiff]:
        site = context.site
        require_sound_variables(site)
        wanted = WantedSoftware(site, playbooks := playbooks_of(site))
        if broken := [*mistakes_in_variables(site, group_names(site)).unreadable, *wanted.mistakes()]:
            raise RackctlError.listing("Fix these files", broken)
        require_readable(playbooks)
        return read_software(context, wanted, nodes, on_read, security_updates=security_updates)

    def add_to_plan(self, context: Context, plan: RolloutPlan, diffs: Sequence[NodeDiff]) -> RolloutPlan:
        halts, wanted, asked = (
            halts_of(context.journal),
            WantedSoftware(context.site, playbooks_of(context.site)),
            set[str](),
        )
        own_values = {}
        for diff in (each for each in diffs if any(change.to == OWN_VALUE for change in each.changes)):
            roles = wanted.roles(diff.node, context.journal.record(diff.node.name).state, fresh=False)
            own_values[diff.node.name] = software.own_values(diff.changes, roles)
        for node in (each.node for each in diffs if halts):
            state = context.journal.record(node.name).state
            asked.update(*map(software.asked_for_by, wanted.roles(node, state, fresh=False)))
            asked.update(map(software.as_planned, wanted.packages(node, state, Installed({}))))
        return plan.model_copy(update={"halted": tuple(sorted(asked & halts.keys())), "own_values": own_values})

    def prepare(self, context: Context, plan: RolloutPlan) -> Options:
        journal, groups, present = context.journal, plan.group_by_node, context.journal.rollouts.present()
        require_sound_variables(context.site)
        require_readable(playbooks := playbooks_of(context.site, secrets_at_hand(context)))
        runs, is_resumed = PlaybookRuns(context, playbooks), present is not None and present.plan == plan
        due = present.names(RolloutStage.WAITING, RolloutStage.DEFERRED) if present and is_resumed else groups
        states = {node: journal.record(node.name).state for node in context.site.nodes if node.name in due}
        outdated = [
            node.name
            for node, state in states.items()
            if _is_outdated(
                journal,
                groups[node.name],
                plan.own_values.get(node.name),
                runs.wanted.roles(node, state, fresh=False),
                state,
            )
        ]
        # Nodes that are under way must come to an end, or no other plan could begin.
        if outdated and not (present and is_resumed and present.names(*UNDER_WAY)):
            raise RackctlError(f"For {fold(outdated)}, {FILES_CHANGED}. Make a new one with `rackctl software plan`.")
        return Options(lambda _status: None, playbooks=runs)

    def updater(self, task: RolloutTask) -> SoftwareUpdater:
        return SoftwareUpdater(task)

    def cancel(self, _task: NodeTask) -> None:
        """Nothing waits for a reboot that the node's checks would not show."""


class SoftwareUpdater:
    """The roles install all and reboot nothing. After one reboot, those that had to wait for it run again."""

    def __init__(self, task: RolloutTask) -> None:
        self._task, self._roles, self._group = task, task.roles, task.group
        self.needs_load = task.group.drains
        # The nodes of a wave share a run of Ansible.
        self._roles.runs.expect([task.node.name] if self._phase is None else [])

    @property
    def _phase(self) -> SoftwarePhase | None:
        return self._task.state.maintenance.software_phase

    def _is_outdated(self, roles: Sequence[RoleInputs]) -> bool:
        """Once the change has begun, it is finished in spite of an edit to a role that it does not run."""
        task = self._task
        if not self.is_untouched():
            roles = selected_by(roles, tags_for([each for each in roles if each.name in self._group.roles]))
        return _is_outdated(task.journal, self._group, task.run.plan.own_values.get(task.node.name), roles, task.state)

    def _wanted(self) -> list[RoleInputs]:
        if self._is_outdated(roles := self._roles.wanted()):
            found = finding("rollout.deferred" if self.is_untouched() else "software.not_applied", FILES_CHANGED)
            raise Halt(Failed([replace(found, advice="Make a new plan with `rackctl software plan`.")]))
        return roles

    def _goes_on_working(self) -> bool:
        """An edit of the site's files is no reason to fail, and so to drain, a node that runs jobs."""
        return not self._group.drains and self._is_outdated(self._roles.wanted())

    def check(self) -> Outcome | None:
        if not self.is_untouched():
            return None
        self._wanted()
        others = living_foreign_jobs(self._task.bmc.jobs(), ()) if self._group.reboots else ()
        return Failed(others) if others else None

    def apply(self) -> Outcome:
        task = self._task
        match self._phase:
            case None if not self._group.roles:
                return Done()
            case None:
                self._wanted()
                task.check_before_write()
                task.host.probe()
                with task.journal.transaction():
                    task.log_intent(f"run the roles {', '.join(self._group.roles)}")
                    task.change(transitions.roles_begun, self._group.roles)
                    return self._move(SoftwarePhase.INSTALL)
            case SoftwarePhase.INSTALL:
                return self._run_roles() or self._move(
                    SoftwarePhase.STOP if self._group.reboots else SoftwarePhase.FINISH
                )
            case SoftwarePhase.STOP:
                return make_way(task, task.bmc.jobs()) or task.power.shut_down() or self._move(SoftwarePhase.START)
            case SoftwarePhase.START:
                return task.power.turn_on("disk") or task.power.await_post() or self._move(SoftwarePhase.FINISH)
        return self._finish()

    def _move(self, phase: SoftwarePhase) -> Wait:
        self._task.timers.stop_all()
        self._task.change(transitions.rollout_progressed, software_phase=phase, is_changed=True)
        return Wait(0, "running the roles" if phase in (SoftwarePhase.INSTALL, SoftwarePhase.FINISH) else "rebooting")

    def _installed(self) -> Installed:
        self._task.host.probe()
        try:
            return software_commands.parse_versions(self._task.host.run(software_commands.VERSIONS))
        except ValueError as error:
            raise Halt(Failed([unreadable(error)])) from None

    def _updates_due(self, installed: Installed) -> dict[str, str]:
        """Only where the package is still as the plan found it, so that none is taken back."""
        updates = (each for each in self._group.changes if each.is_security_update)
        return {
            each.component: each.to for each in updates if installed.versions.get(each.component, each.was) == each.was
        }

    def _run_roles(self) -> Outcome | None:
        """Those of the plan that have not run to their end."""
        task, roles = self._task, self._roles
        if not roles.runs.has_joined(task.node.name):
            if self._goes_on_working():
                return None
            wanted = self._wanted()
            if not (
                due := [
                    each for each in software.roles_behind(wanted, task.state.roles) if each.name in self._group.roles
                ]
            ):
                return None
            task.check_before_write()
            updates = self._updates_due(self._installed())
            variables = {"rackctl_may_reboot": False, **({"base_updates": updates} if updates else {})}
            roles.start(
                wanted, tags_for(due), may_disrupt=self._group.drains, variables=variables, stops_at_an_edit=True
            )
            # It can be an hour, and the BMC has few login slots.
            task.session.close()
        if isinstance(result := roles.result(), Wait):
            return result
        kept = [each for each in task.record.status.findings if not roles.outdates(each, result)]
        task.change(transitions.diagnosed, merge([*kept, *(each for each in findings_of(result) if not each.blocks)]))
        was_not_run = result.message == FILES_CHANGED and not self._group.drains
        return None if result.succeeded or was_not_run else Failed(findings_of(result)[:1])

    def _finish(self) -> Outcome:
        task = self._task
        if self._group.reboots:
            has_joined = self._roles.runs.has_joined(task.node.name)
            if outcome := (None if has_joined else self._await_the_system()) or self._run_roles():
                return outcome
        if self._goes_on_working() or (self._unfinished() and not self._group.drains):
            return Done()
        if left := [*self._not_read_back(), *self._unfinished()]:
            return Failed([finding("software.not_applied", *left)])
        task.change(transitions.roles_applied, is_whole=not task.state.roles.unfinished)
        return Done()

    def _await_the_system(self) -> Outcome | None:
        task = self._task
        try:
            is_booting = self._installed().is_booting
        except ssh.Unreachable as error:
            return task.timers.wait(
                Timer.SSH, "waiting for SSH", task.polling.ssh, task.deadlines.ssh, as_finding(error)
            )
        if is_booting and not task.timers.overdue(Timer.HEALTH, task.deadlines.ssh):
            return Wait(task.polling.ssh, "waiting for its services")
        return None

    def _not_read_back(self) -> Iterator[str]:
        task, wanted, installed = self._task, self._wanted(), self._installed()
        packages = self._roles.runs.wanted.packages(task.node, task.state, installed)
        for role, each in package_changes(packages, installed, wanted):
            if role.name in self._group.roles:
                yield f"{each.component} is {each.was}, not {each.to}"
        yield from (f"{name} was not updated to {version}" for name, version in self._updates_due(installed).items())

    def _unfinished(self) -> list[str]:
        """The roles, and what they have said."""
        record = self._task.record
        names = [each for each in self._group.roles if each in record.state.roles.unfinished]
        said = (line for each in record.status.findings if each.cause in REPORTED for line in each.evidence)
        return [f"left unfinished: {', '.join(names)}", *said] if names else []

    def _was_passed_over(self) -> bool:
        """For an edit, or by the playbook as a whole, which leaves some nodes alone until they are drained."""
        roles, found = self._roles.wanted(), self._task.record.status.findings
        deferred_by = {each.part for each in found if each.cause == "configure.deferred"}
        return self._is_outdated(roles) or not deferred_by <= {each.role for each in roles}

    def is_untouched(self) -> bool:
        return self._phase is None

    def has_staged(self) -> bool:
        return False

    def record(self, entry: RolloutNode) -> RolloutNode:
        if entry.stage in (RolloutStage.SOAKING, RolloutStage.DONE) and self._unfinished():
            entry = replace(entry, is_untried=self._was_passed_over())
        if entry.stage is not RolloutStage.DONE:
            return entry
        task, left = self._task, self._unfinished()
        found = [finding("software.unfinished", *left)] if left else []
        is_compared = not self.needs_load or task.state.maintenance.speeds_before or not has_gpus(task.profile)
        if task.is_canary and not (is_compared or task.run.plan.goes_back):
            found.append(finding("software.not_compared", "the canary's speed before the change is not known"))
        return replace(entry, findings=(*entry.findings, *found))
