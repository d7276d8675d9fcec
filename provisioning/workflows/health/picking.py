"""Chooses the nodes with the best record, from the journal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from provisioning.checks import gpus
from provisioning.checks.common import GPU_LOST
from provisioning.checks.gpus import GPU_DRIVER_DOWN, GPU_HUNG, GPU_MISSING
from provisioning.checks.kernel import GPU_NO_ADDRESS_SPACE
from provisioning.checks.registry import checks_of
from provisioning.model.errors import RackctlError
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.node_state import Record
from provisioning.model.profile import Profile
from provisioning.model.software import SoftwareVersions
from provisioning.model.status import State
from provisioning.rules import lifecycle
from provisioning.rules.health.history import best_first
from provisioning.rules.lifecycle import Operation
from provisioning.site.folder import Site
from provisioning.workflows.context import Context
from provisioning.workflows.node.scheduler import needing_the_scheduler

_WITHOUT_A_GPU = {each.id for each in (GPU_MISSING, GPU_LOST, GPU_NO_ADDRESS_SPACE, GPU_HUNG, GPU_DRIVER_DOWN)}


@dataclass(frozen=True)
class Pick:
    picked: Sequence[str]
    spares: Sequence[str]
    versions: SoftwareVersions
    others: Sequence[str]
    """Fit, but with another driver or adapter firmware."""


def pick(context: Context, nodes: Sequence[Node], count: int) -> Pick:
    with needing_the_scheduler():
        down = scheduler.down(fresh=True) if (scheduler := context.scheduler) else set()
    histories = {
        node.name: context.journal.verdicts.history(node.name)
        for node in nodes
        if node.name not in down and _can_train(context.site, node, context.journal.record(node.name))
    }
    within = context.settings.health.pick_within
    ranked = best_first(histories, context.clock.now(), within)
    if len(ranked) < count:
        raise RackctlError(
            f"Only {len(ranked)} of the {len(nodes)} nodes have GPUs, are in service and were found fit in the last "
            f"{within / 3600:g} hours, not {count}. Run `rackctl health`, or pick fewer."
        )
    alike: dict[SoftwareVersions, list[str]] = defaultdict(list)
    for name in ranked:
        alike[context.journal.verdicts.health_history(name).versions].append(name)
    # The largest set has the most spares.
    versions, names = max(alike.items(), key=lambda each: len(each[1]))
    if len(names) < count:
        raise RackctlError.listing(
            f"No {count} fit nodes have one driver and one adapter firmware. Finish the rollout, or pick fewer",
            (f"{len(of)} with {each}: {fold(of)}" for each, of in alike.items()),
        )
    return Pick(names[:count], names[count:], versions, [name for name in ranked if name not in names])


def _can_train(site: Site, node: Node, record: Record) -> bool:
    status = lifecycle.present_status(node, record)
    # A silence keeps a node in service, and gives it no GPU back.
    lacks_gpus = any(each.is_silenced and each.cause in _WITHOUT_A_GPU for each in status.findings)
    if lacks_gpus or gpus.CHECK not in checks_of(site.profile_of(node) or Profile()):
        return False
    if lifecycle.refusal(node, record, Operation.LOAD):
        return False
    if record.state.claimed:
        return status.state is State.READY and not lifecycle.is_unavailable(record)
    return not any(each.blocks and each.is_from_check for each in status.findings)
