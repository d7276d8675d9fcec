"""Files the tickets of a command: at its end, and during a long one soon after each failure."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from provisioning.model.errors import traceback_of
from provisioning.model.node import Node
from provisioning.model.status import State
from provisioning.workflows.context import Context
from provisioning.workflows.engine.executor import Executor
from provisioning.workflows.node.task import NodeTask
from provisioning.workflows.tickets.delivery import Delivery
from provisioning.workflows.tickets.sync import Synced, sync_tickets


class TicketFiler:
    def __init__(self, context: Context, *, lights: bool, asks_bmcs: bool = True) -> None:
        """Only a command that writes to BMCs anyway sets their locator `lights`."""
        self._context, self._lights, self._delivery = context, lights, Delivery(context)
        self._asks_bmcs = asks_bmcs
        self._changes: dict[str, str] = {}
        # One at work and one waiting is enough. More would only hold workers while a tracker is slow.
        self._syncs = threading.Semaphore(2)
        self.unsettled: set[str] = set()
        """The nodes whose failure, if they have one, is not final yet."""

    def _sync(self) -> Synced:
        synced = sync_tickets(
            self._context, self._delivery, lights=self._lights, asks_bmcs=self._asks_bmcs, unsettled=self.unsettled
        )
        # One that this command has filed and then updated was filed.
        news = synced.changes.items()
        self._changes |= {key: each for key, each in news if each != "update" or key not in self._changes}
        return replace(synced, changes=self._changes)

    def file_meanwhile(self) -> None:
        """A problem with tickets must not stop the nodes. `finish` meets it again, and reports it."""
        if self._syncs.acquire(blocking=False):
            try:
                self._sync()
            except Exception as error:
                logging.getLogger(__name__).debug(traceback_of(error))
            self._syncs.release()

    def finish(self) -> None:
        self.unsettled.clear()
        synced, folder = self._sync(), self._context.site.path(self._context.settings.tickets.folder)
        self._context.notices += [f"{synced.summary} They are in {folder}."] if synced.summary else []
        self._context.notices += synced.problems

    def after_failures(self, executor: Executor) -> Callable[[NodeTask], None]:
        """To be called at the end of each task, by a command that does not triage."""
        failures = Failures(self._context, executor, lambda _nodes: self.file_meanwhile())
        return lambda task: failures.add(task.node) if task.status.state is State.FAILED else None


class Failures:
    """Gathers the nodes that fail within `triage.batch_wait` of the first, so that a shared cause can show."""

    def __init__(self, context: Context, executor: Executor, handle: Callable[[list[Node]], None]) -> None:
        self._seconds, self._executor, self._handle = context.settings.triage.batch_wait, executor, handle
        self.nodes: list[Node] = []
        self._lock = threading.Lock()

    def add(self, node: Node) -> None:
        with self._lock:
            if not self.nodes:
                self._executor.call_later(self._seconds, self.handle_now)
            self.nodes.append(node)

    def handle_now(self) -> None:
        with self._lock:
            nodes, self.nodes = self.nodes, []
        if nodes:
            self._handle(nodes)


def file_tickets(context: Context, *, lights: bool, asks_bmcs: bool = True) -> None:
    TicketFiler(context, lights=lights, asks_bmcs=asks_bmcs).finish()
