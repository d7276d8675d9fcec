"""Joins what different files know of one process: its rank, its host and its id."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from provisioning.model.training import JobEvidence, Worker

Value = TypeVar("Value")


class Placement:
    def __init__(self, evidence: JobEvidence, names: Mapping[str, str]) -> None:
        """`names` gives the node for each of its addresses."""
        self._names = names
        self._hosts: dict[int, set[str]] = defaultdict(set)
        self._processes: dict[int, list[Worker]] = defaultdict(list)
        for each in evidence.placed:
            if each.rank is not None and each.host:
                self._hosts[each.rank].add(self._name(each.host))
            if each.pid and each.rank is not None:
                self._processes[each.pid].append(each)
        ranks = [each.rank for each in (*evidence.placed, *(one.worker for one in evidence.events))]
        members = {id(each): each for dump in evidence.dumps.values() for each in dump.members.values() if each}
        highest = [*evidence.dumps, *map(max, members.values()), *(each for each in ranks if each is not None)]
        self.world_size = max(evidence.world_size or 0, max(highest, default=-1) + 1)
        """At least."""

    def _name(self, host: str) -> str:
        short = host if host[:1].isdigit() or ":" in host else host.partition(".")[0]
        return self._names.get(host) or self._names.get(short) or short

    def place(self, worker: Worker) -> Worker:
        """What two files disagree on is left open."""
        host, rank = worker.host and self._name(worker.host), worker.rank
        if rank is None and worker.pid:
            alike = (each for each in self._processes.get(worker.pid, ()) if self._may_be_on(each, host))
            rank = _only(each.rank for each in alike)
        host = host or (_only(self._hosts.get(rank, ())) if rank is not None else None)
        return Worker(rank, host, None if rank is not None else worker.pid)

    def _may_be_on(self, worker: Worker, host: str | None) -> bool:
        known = {self._name(worker.host)} if worker.host else self._hosts.get(worker.rank or 0, set())
        return host is None or not known or host in known

    def all(self, workers: Iterable[Worker]) -> list[Worker]:
        """Without repeats, and without a host that one of its ranks stands for."""
        placed = list(dict.fromkeys(map(self.place, workers)))
        hosts = {each.host for each in placed if each.rank is not None}
        left = (
            each
            for each in placed
            if each.rank is not None or (each != Worker() and (not each.host or each.host not in hosts))
        )
        return sorted(left, key=lambda each: (each.rank is None, each.rank or 0, each.host or ""))

    def ranks_on(self, host: str) -> list[Worker]:
        return [Worker(rank, host) for rank, hosts in self._hosts.items() if hosts == {self._name(host)}]

    def are_few(self, workers: Iterable[Worker]) -> bool:
        """What most ranks suffer is nobody's doing in particular."""
        count = len(placed := self.all(workers))
        return (
            count <= 1 or count * 2 <= self.world_size or (len({each.host for each in placed}) == 1 < len(self.hosts))
        )

    @property
    def hosts(self) -> set[str]:
        return {host for each in self._hosts.values() for host in each}


def _only(values: Iterable[Value]) -> Value | None:
    return next(iter(found)) if len(found := set(values)) == 1 else None
