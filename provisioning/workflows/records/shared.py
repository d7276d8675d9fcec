"""What renaming and retiring a node have in common."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from provisioning.journal.journal import Journal
from provisioning.model.errors import working_in
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.rollout import UNFINISHED
from provisioning.rules.lifecycle import Obstacle, Refusal
from provisioning.site.folder import Site
from provisioning.workflows.triage.archive import folder_of


def is_that_server(row: Node, state: NodeState) -> bool:
    """As far as the sheet and the journal can tell."""
    if row.service_tag and state.service_tag:
        return row.service_tag.upper() == state.service_tag.upper()
    return state.bmc in (None, str(row.endpoint))


def kept_by_the_rollout(journal: Journal, name: str) -> Refusal | None:
    """A running rollout has its plan in memory, names and all."""
    if (entry := journal.rollouts.node(name)) is None:
        return None
    if journal.rollout_is_running():
        return Refusal(Obstacle.ROLLOUT, "it is in the plan of a running rollout", "Wait for that to end, or stop it.")
    advice = "Finish that, or take the node out with `rackctl firmware skip NODE`."
    return Refusal(Obstacle.ROLLOUT, "a rollout still has to change it", advice) if entry.stage in UNFINISHED else None


def move_evidence(site: Site, old: str, new: str) -> None:
    if (folder := folder_of(site, old)).is_dir():
        move_into(folder_of(site, new), list(folder.iterdir()))
        with working_in(folder):
            folder.rmdir()


def move_into(folder: Path, paths: Iterable[Path]) -> None:
    with working_in(folder):
        for path in paths:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.move(path, folder / path.name)
