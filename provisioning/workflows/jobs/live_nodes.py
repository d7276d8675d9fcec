"""A running job's nodes, asked side by side. One that fails is noted, and is not waited for a second time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from provisioning.drivers.ssh.errors import SshError
from provisioning.drivers.training.live_node import LiveNode
from provisioning.model.names import fold
from provisioning.model.training import Job
from provisioning.workflows.context import Context
from provisioning.workflows.health.sweep import installed_address
from provisioning.workflows.jobs.evidence import nodes_named

Result = TypeVar("Result")


class LiveNodes:
    """They go by Slurm's names."""

    def __init__(self, context: Context, job: Job, seconds: float) -> None:
        context.ssh.public_keys()
        self._context, self._job, self._seconds = context, job, seconds
        self._troubles: dict[str, set[str]] = defaultdict(set)
        self._places: dict[str, tuple[str, str]] = {}
        for name in job.nodes:
            node = next(iter(nodes_named(context, [name])), None)
            if node and (address := installed_address(context.journal, node)):
                self._places[name] = node.name, address
            else:
                self.note(name, "no installed system of it is known" if node else "it is not in the site's sheet")

    @property
    def are_all_reached(self) -> bool:
        return len(self._places) == len(self._job.nodes)

    @property
    def problems(self) -> list[str]:
        return sorted(f"{fold(sorted(names))}: {trouble}" for trouble, names in self._troubles.items())

    def note(self, name: str, trouble: str) -> None:
        self._troubles[trouble].add(name)

    def ask(self, question: Callable[[LiveNode], Result], names: Iterable[str] | None = None) -> dict[str, Result]:
        def ask_one(name: str) -> Result | SshError:
            try:
                return question(self._node(name))
            except SshError as error:
                return error

        asked, answers = [each for each in (self._places if names is None else names) if each in self._places], {}
        for name, answer in zip(asked, self._context.in_parallel(ask_one, asked), strict=True):
            if isinstance(answer, SshError):
                self.note(name, str(answer))
                del self._places[name]
            else:
                answers[name] = answer
        return answers

    def _node(self, name: str) -> LiveNode:
        context, (own_name, address) = self._context, self._places[name]
        if (key := context.journal.host_keys.get(own_name)) is None:
            context.journal.host_keys.pin(own_name, key := context.ssh.presented_key(address))
        return LiveNode(context.ssh, address, key, self._job, name, self._seconds, context.cancel)
