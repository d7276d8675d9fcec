"""Plans the reinstall of nodes that may be in service. `bring_up` carries it out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from provisioning.checks import system
from provisioning.checks.system import HostFacts, wrong_machine
from provisioning.drivers.maas.errors import MaasError
from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.ssh import install_commands
from provisioning.drivers.ssh.client import SshClient
from provisioning.drivers.ssh.errors import SshError
from provisioning.journal.journal import Journal
from provisioning.model.erasure import DriveErasure
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.node_state import Record, Reprovision, Wipe
from provisioning.model.status import State
from provisioning.rules import lifecycle
from provisioning.rules.reimage import OldNode, choose_disk, choose_network, goes_back_to_jammy, judge_pool_for_jammy
from provisioning.workflows.bringup.plan import BringUpPlan, Resources, plan_bring_up
from provisioning.workflows.context import Context
from provisioning.workflows.node.locks import nothing_to_do
from provisioning.workflows.node.scheduler import needing_the_scheduler

_DAY = 86400
_FACTS = ("hostname", "service_tag", "os_release", "disks", "bonds_and_vlans")
Choice = TypeVar("Choice")


def plan_reimage(
    context: Context,
    nodes: Sequence[Node],
    *,
    wipe_data: bool = False,
    firmware: bool = False,
    reset_network: bool = False,
    in_service: bool = False,
    many: bool = False,
) -> BringUpPlan:
    if len(nodes) > (most := context.settings.limits.reimages) and not many:
        raise RackctlError(f"You chose {len(nodes)} nodes, but limits.reimages is {most}. To allow more, add --many.")
    without = [node.name for node in nodes if not ((profile := context.site.profile_of(node)) and profile.data_drives)]
    if wipe_data and without:
        raise RackctlError(
            f"The profile of {fold(without)} does not say which drives hold data. Add data_drives to it."
        )
    states = {node.name: context.journal.record(node.name).state for node in nodes}
    wipe = Wipe.ORDERED if wipe_data else Wipe.NONE
    order = Reprovision(reinstalls=True, wipe=wipe, flashes=firmware, resets_network=reset_network)
    # The same command again goes on with its unfinished nodes, and leaves those alone that it has finished.
    unfinished = filter(None, (each.reprovision for each in states.values()))
    earlier = [each.ordered_at for each in unfinished if each.ordered_at and each.options == order.options]
    order = replace(order, ordered_at=max(earlier, default=context.clock.now()))
    plan = replace(plan_bring_up(context, nodes, reimage=order), in_service=in_service, are_named=True)
    recent = (name for name, state in states.items() if context.clock.now() - (state.last_reimage or 0) < _DAY)
    if again := [name for name in recent if name in plan.worked_on]:
        plan = replace(plan, cautions=[*plan.cautions, f"{fold(again)} was already reimaged within the last day."])
    if plan.resources is None:
        raise nothing_to_do("reimaged", plan.refusals)
    return _with_disks_and_networks(context, plan, plan.resources, order)


def _with_disks_and_networks(
    context: Context, plan: BringUpPlan, resources: Resources, order: Reprovision
) -> BringUpPlan:
    assert resources.maas
    subnets, nodes = resources.maas.installation.subnets, [node for node in plan.nodes if node.name in plan.installs]
    look = partial(_look_at, context.journal, context.ssh, context.maas)
    seen = list(zip(nodes, context.in_parallel(look, nodes), strict=True))
    profiles = context.site.profiles
    disks = {node.name: choose_disk(old, profiles[str(node.profile)], may_wipe=order.wipes_data) for node, old in seen}
    networks = {
        node.name: choose_network(old, node, profiles[str(node.profile)].network, subnets, resets=order.resets_network)
        for node, old in seen
    }
    kept = [] if order.wipes_data else seen
    going_back = {node.name: old for node, old in kept if goes_back_to_jammy(old, profiles[str(node.profile)])}
    return replace(
        plan,
        cautions=[*plan.cautions, *_require_pools_for_jammy(going_back)],
        os_disks=_unless_refused(disks, "Change os_disk in the profile, so that it matches the OS disk and no other"),
        networks=_unless_refused(
            networks, "Correct MAAS or the sheet, or add --reset-network to give up what was set by hand"
        ),
    )


def _require_pools_for_jammy(nodes: Mapping[str, OldNode]) -> list[str]:
    """Returns a caution for those that cannot say. A failed import writes nothing, so they may try."""
    _unless_refused(
        {name: judge_pool_for_jammy(old) for name, old in nodes.items()},
        'Keep `system: {release: "24.04"}` in the profile, or copy the data away and add --wipe-data',
    )
    if not (unread := [name for name, old in nodes.items() if old.pool_features is None]):
        return []
    return [
        f"The pool of {fold(unread)} could not be read. If it has features of ZFS 2.2, Ubuntu 22.04 cannot import it. "
        "The data then stays, until a reimage to 24.04."
    ]


def _unless_refused(choices: Mapping[str, Choice | Finding], advice: str) -> dict[str, Choice]:
    found = {name: each for name, each in choices.items() if isinstance(each, Finding)}
    if wrong := [f"{name}: {each.cause}: {'; '.join(each.evidence)}" for name, each in found.items()]:
        raise RackctlError.listing(f"Nothing was changed. {advice}", wrong)
    return {name: each for name, each in choices.items() if not isinstance(each, Finding)}


def _look_at(journal: Journal, ssh: SshClient, maas: Machines, node: Node) -> OldNode:
    state = journal.record(node.name).state
    try:
        machine = maas.get(state.system_id) if state.system_id else None
    except MaasError as error:
        raise RackctlError(f"MAAS does not say which disks and network {node.name} has: {error}. Try again.") from None
    return _with_what_its_system_says(journal, ssh, node, OldNode(state, HostFacts(), machine))


def _with_what_its_system_says(journal: Journal, ssh: SshClient, node: Node, old: OldNode) -> OldNode:
    """Nothing if it does not answer, or if another machine does."""
    state, key = old.state, journal.host_keys.get(node.name)
    if key is None or state.address is None or state.lost_network:
        return old
    asked = {name: system.COMMANDS[name] for name in _FACTS}
    try:
        answers = ssh.run(str(state.address_given(node.ip)), key, asked | {"pool": install_commands.POOL_PROPERTIES})
    except SshError:
        return old
    if wrong_machine(node.name, state.service_tag, facts := system.parse(answers, asked), state.former_names):
        return old
    return replace(old, facts=facts, pool_features=install_commands.parse_active_features(answers.outputs.get("pool")))


def running_jobs(context: Context, plan: BringUpPlan) -> dict[str, str]:
    """The jobs that each node's reimage would wait for."""
    if (scheduler := context.new_scheduler()) is None:
        return {}
    names = [name for name in plan.worked_on if lifecycle.may_run_jobs(context.journal.record(name))]
    with needing_the_scheduler():
        scheduled = {name: scheduler.state_of(name, fresh=False) for name in names}
    return {name: each.busy_with for name, each in scheduled.items() if each and each.busy_with}


def wiped_drives(context: Context, plan: BringUpPlan) -> dict[str, list[DriveErasure]]:
    """A node that was skipped shows nothing of an earlier wipe."""
    states = {node.name: context.journal.record(node.name).state for node in plan.nodes}
    since = (plan.reimage and plan.reimage.ordered_at) or 0
    return {name: [one for one in each.wiped_drives if (one.at or 0) >= since] for name, each in states.items()}


def awaiting_reimage(context: Context, nodes: Sequence[Node]) -> list[Node]:
    """Those that have lost their network, or whose reimage was interrupted. One that wipes is left to `reimage`."""

    def awaits(record: Record) -> bool:
        reprovision, status = record.state.reprovision, record.status
        was_interrupted = (
            reprovision and reprovision.reinstalls and not reprovision.wipes_data and status.state is State.PENDING
        )
        return bool(was_interrupted) or any(each.cause == "node.needs_reimage" for each in status.findings)

    return [node for node in nodes if awaits(context.journal.record(node.name))]
