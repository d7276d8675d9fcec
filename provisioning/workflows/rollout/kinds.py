"""What a kind of rollout provides. Waves, drains, health checks, halts and tickets are the same for every kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from provisioning.model.node import Node
from provisioning.model.rollout import KindName, NodeDiff, RolloutNode, RolloutPlan
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Outcome
from provisioning.workflows.node.task import NodeTask, Options
from provisioning.workflows.rollout.firmware_and_bios import BiosKind, FirmwareKind
from provisioning.workflows.rollout.rollback import RollbackKind
from provisioning.workflows.rollout.software import SoftwareKind

if TYPE_CHECKING:
    from provisioning.workflows.rollout.task import RolloutTask


class RolloutKind(Protocol):
    profile_keys: frozenset[str]
    """A plan is out of date once one of these changes in a profile."""

    def diff(
        self,
        context: Context,
        nodes: Sequence[Node],
        on_read: Callable[[], None],
        *,
        allow_downgrade: bool,
        security_updates: bool,
    ) -> list[NodeDiff]:
        """Only reads."""

    def add_to_plan(self, context: Context, plan: RolloutPlan, diffs: Sequence[NodeDiff], /) -> RolloutPlan:
        """Stores what the changes are made from, so that a resumed rollout does not depend on the profiles."""

    def prepare(self, context: Context, plan: RolloutPlan, /) -> Options:
        """Fetches and checks what the tasks need, before the operator is asked."""

    def updater(self, task: RolloutTask) -> NodeUpdater: ...

    def cancel(self, task: NodeTask) -> Outcome | None:
        """Takes back what is staged on the node. None once nothing is, also if this kind never touched it."""


class NodeUpdater(Protocol):
    """Changes one node. It keeps its progress in the node's state, so that it can go on after a crash."""

    needs_load: bool
    """Whether the node must pass a short load before it is given back."""

    def check(self) -> Outcome | None:
        """Before the drain. None if the node can take the change."""

    def apply(self) -> Outcome:
        """Called until the change reads back. It calls `task.check_before_write` before each write."""

    def is_untouched(self) -> bool:
        """If so, a node that stops goes back to the scheduler, and does not count as a failure."""

    def has_staged(self) -> bool:
        """Whether a later reboot would still change the node."""

    def record(self, entry: RolloutNode) -> RolloutNode:
        """Called in the transaction that stores the node's progress. Returns the entry to store."""


KINDS: Mapping[KindName, RolloutKind] = {
    "firmware": FirmwareKind(),
    "bios": BiosKind(),
    "rollback": RollbackKind(),
    "software": SoftwareKind(),
}
