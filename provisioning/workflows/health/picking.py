"""Chooses the nodes with the best record, from the journal."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.node import Node
from provisioning.model.status import State
from provisioning.rules.health.history import best_first
from provisioning.site.folder import Site
from provisioning.workflows.schedulers import scheduler_of, unreachable


@dataclass(frozen=True)
class Pick:
    picked: Sequence[str]
    spares: Sequence[str]


def pick(site: Site, nodes: Sequence[Node], count: int) -> Pick:
    try:
        down = scheduler.down(fresh=True) if (scheduler := scheduler_of(site)) else set()
    except SchedulerError as error:
        raise unreachable(error) from None
    with Journal(site.state_folder) as journal:
        records = {node.name: journal.record(node.name) for node in nodes if node.name not in down}
        histories = {
            name: journal.verdicts.history(name)
            for name, each in records.items()
            if each.hold is None
            and not each.memo.absence.drained
            and (each.status.state is State.READY or not each.memo.claimed)
        }
    within = site.settings.health.pick_within
    ranked = best_first(histories, time.time(), within)
    if len(ranked) < count:
        raise RackctlError(
            f"Only {len(ranked)} of the {len(nodes)} nodes are in service and were found fit in the last "
            f"{within / 3600:g} hours, not {count}. Run `rackctl health`, or pick fewer."
        )
    return Pick(ranked[:count], ranked[count:])
