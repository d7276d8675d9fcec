"""Reads what a node has over SSH, and compares it with what the roles ask for. It runs no playbook."""

import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace

from provisioning.checks import system
from provisioning.drivers.ssh import software_commands
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, Severity
from provisioning.model.hardware import Power
from provisioning.model.host import Answers
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.rollout import LastChange, NodeDiff, PlannedChange, RolloutPlan
from provisioning.model.software import EVERYTHING, OWN_VALUE, Installed, RoleInputs, WantedPackage, digest_of
from provisioning.model.status import CONFIGURE, State
from provisioning.rules import lifecycle, software
from provisioning.rules.causes import finding
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.roles import changes_to
from provisioning.workflows.playbooks.runs import playbooks_of
from provisioning.workflows.playbooks.wanted import WantedSoftware

UPDATING_ROLE = "base"
_IDENTITY = {name: system.COMMANDS[name] for name in ("hostname", "service_tag")}
_SECONDS_TO_LIST_UPDATES = 600


def unreadable(error: ValueError) -> Finding:
    return finding("host.unreadable", str(error))


def package_changes(
    packages: Sequence[WantedPackage], installed: Installed, roles: Sequence[RoleInputs]
) -> Iterator[tuple[RoleInputs, PlannedChange]]:
    for package in packages:
        role = next(each for each in roles if each.role == package.role)
        if change := software.package_change(package, installed, role):
            yield role, change


def unlisted_changes(context: Context, plan: RolloutPlan) -> Iterator[str]:
    """A role that a node has no fingerprint of is planned as a whole, and brings each of its inputs."""
    if plan.kind != "software":
        return
    wanted, groups = WantedSoftware(context.site, playbooks_of(context.site)), plan.group_by_node
    for node in (each for each in context.site.nodes if each.name in groups):
        planned = {each.component for each in groups[node.name].changes}
        for role in wanted.roles(node, context.journal.record(node.name).state, fresh=False):
            yield from software.asked_for_by(role) if f"{role.name}: {EVERYTHING}" in planned else ()


class SoftwareReader:
    def __init__(self, context: Context, wanted: WantedSoftware, *, security_updates: bool) -> None:
        self._context, self._journal, self._wanted = context, context.journal, wanted
        self._lists_updates, self._lock = security_updates, threading.Lock()
        self._updates: dict[str, Future[Mapping[str, str]]] = {}
        self._made = context.journal.rollouts.last_changes(of_software=True)

    def diff(self, node: Node) -> NodeDiff:
        record = self._journal.record(node.name)
        if obstacle := _obstacle(record):
            return NodeDiff(node, obstacles=[obstacle])
        try:
            answers = self._ask(node, record, _IDENTITY | software_commands.VERSIONS)
            facts, state = system.parse(answers, _IDENTITY), record.state
            if stranger := system.wrong_machine(node.name, state.service_tag, facts, state.former_names):
                return NodeDiff(node, obstacles=[stranger])
            installed = software_commands.parse_versions(answers.outputs)
            updates = self._updates_for(node, record, installed) if self._lists_updates else {}
        except SshError as error:
            return NodeDiff(node, power=Power.OFF, obstacles=[as_finding(error)])
        except ValueError as error:
            return NodeDiff(node, obstacles=[unreadable(error)])
        return self._compared(node, record, installed, updates)

    def _ask(self, node: Node, record: Record, commands: Mapping[str, str], seconds: float | None = None) -> Answers:
        address, host_key = str(record.state.address_given(node.ip)), self._journal.host_keys.get(node.name)
        return self._context.ssh.run(address, host_key, commands, seconds, self._context.cancel)

    def _updates_for(self, node: Node, record: Record, installed: Installed) -> Mapping[str, str]:
        """It takes a download, so one node asks for all that have its packages. If that fails, the next does."""
        key, own = digest_of((node.profile, sorted(installed.versions.items()))), Future[Mapping[str, str]]()
        while True:
            with self._lock:
                shared = self._updates.setdefault(key, own)
            if shared is own:
                break
            if shared.exception() is None:
                return shared.result()
        try:
            answers = self._ask(node, record, software_commands.SECURITY_UPDATES, _SECONDS_TO_LIST_UPDATES)
            own.set_result(software_commands.parse_security_updates(answers.outputs))
        except BaseException as error:
            del self._updates[key]
            own.set_exception(error)
        return own.result()

    def _compared(self, node: Node, record: Record, installed: Installed, updates: Mapping[str, str]) -> NodeDiff:
        state, roles = record.state, self._wanted.roles(node, record.state, fresh=False)
        behind = software.roles_behind(roles, state.roles)
        of_packages = list(package_changes(self._wanted.packages(node, state, installed), installed, roles))
        security, held_back = software.security_changes(updates, installed)
        updating = [each for each in roles if security and each.role == UPDATING_ROLE]
        if security and not updating:
            raise RackctlError(f"Security updates are installed by the role {UPDATING_ROLE}. Add it to the playbook.")
        changes = [*(each for _, each in of_packages), *security, *changes_to(self._journal, behind, state.roles)]
        due = [each.name for each in roles if each in (*behind, *updating, *(role for role, _ in of_packages))]
        # What has failed in a rollout is out already, and what a role has deferred needs a drain.
        is_deferred = any(each.cause == "configure.deferred" for each in record.status.findings)
        is_out = bool(state.maintenance.failure or state.maintenance.drained)
        drains = is_out or is_deferred or any(each.activation == "reboot" for each in changes)
        profile, seen = self._context.site.profile_of(node), self._journal.versions.get(node.name)
        restored = {
            each.name
            for each in behind
            if state.maintenance.failure and self._journal.role_inputs.get(each.fingerprint)
        }
        return NodeDiff(
            node,
            (profile and profile.model) or (seen and seen.model) or "unknown",
            Power.ON,
            tuple(_with_undoing_marked(each, self._made.get(node.name), restored) for each in dict.fromkeys(changes)),
            reboots=int(drains and bool(due)),
            unfixable=held_back,
            roles=tuple(due),
            drains=drains,
        )


def _obstacle(record: Record) -> Finding | None:
    if not (record.state.claimed and lifecycle.runs_its_system(record)):
        found = finding("rollout.deferred", "rackctl has neither installed nor adopted it")
        return replace(found, severity=Severity.INFO, advice="`rackctl up` gives a new node the present software.")
    if record.status.step == CONFIGURE:
        return finding("rollout.deferred", "its last `configure` did not finish; run `rackctl configure NODE`")
    is_held = record.status.state is State.HELD
    return finding("rollout.deferred", "it is held, and the playbook passes over it") if is_held else None


def _with_undoing_marked(
    change: PlannedChange, made: LastChange | None, restored: Container[str | None]
) -> PlannedChange:
    """The `restored` roles have inputs that they have run with before. Only that tells a node's own values apart."""
    earlier = (each for each in (made.changes if made else ()) if each.component == change.component)
    is_other = change.to == OWN_VALUE and change.role in restored
    undoes = any(each.was == change.to and (is_other or each.to != change.to) for each in earlier)
    return change.model_copy(update={"undoes": undoes})


def read_software(
    context: Context,
    wanted: WantedSoftware,
    nodes: Sequence[Node],
    on_read: Callable[[], None],
    *,
    security_updates: bool,
) -> list[NodeDiff]:
    context.ssh.public_keys()
    reader = SoftwareReader(context, wanted, security_updates=security_updates)

    def read_one(node: Node) -> NodeDiff:
        try:
            return reader.diff(node)
        finally:
            on_read()

    return context.in_parallel(read_one, nodes)
