"""Captures a running job: its ranks' states and stacks, NCCL's RAS, and the flight recorder's dumps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioning.drivers.training.captured_files import CapturedFiles
from provisioning.drivers.training.live_node import LiveNode
from provisioning.drivers.training.ras import launches_in
from provisioning.drivers.training.recorder import read_dumps
from provisioning.model.errors import RackctlError
from provisioning.model.live_job import NodeLook, RankLook
from provisioning.model.training import Dump, Job, Worker
from provisioning.rules.training import movement
from provisioning.rules.training.leads import ranks_in_words
from provisioning.workflows.context import Context
from provisioning.workflows.jobs.live_nodes import LiveNodes
from provisioning.workflows.jobs.outdated import last_logged_step, note_step

INTERVAL = 5.0
_LONGEST_LOOK = 40.0
_NODES_TRIED = 3
Looks = Mapping[str, NodeLook]


@dataclass(frozen=True)
class Capture:
    is_moving: bool
    """False if a rank is stopped, or nothing shows that the job is at work."""
    problems: tuple[str, ...]
    """What could not be captured, and why."""
    folder: Path
    ranks: tuple[RankLook, ...] = ()
    """As they were last seen."""
    sign: str = ""
    """What shows that it is moving."""


def capture(
    context: Context, job: Job, folder: Path, interval: float = INTERVAL, timeout: float | None = None
) -> Capture:
    """Its files go into `folder/live`, in place of an earlier capture's. `timeout` bounds one question to a node."""
    nodes = LiveNodes(context, job, timeout or min(context.settings.jobs.timeout, _LONGEST_LOOK))
    try:
        files = CapturedFiles(folder / "live")
        note_step(files.folder, last_logged_step(context, job))
        return _Capturing(context, nodes, files, interval).run()
    except OSError as error:
        raise RackctlError(f"The capture cannot be saved in {folder}: {error.strerror}. Mend that first.") from None


class _Capturing:
    def __init__(self, context: Context, nodes: LiveNodes, files: CapturedFiles, interval: float) -> None:
        self._context, self._nodes, self._files, self._interval = context, nodes, files, interval
        self._reports: list[str] = []

    def run(self) -> Capture:
        first = self._look()
        if _ranks(first):
            self._context.clock.sleep(self._interval, self._context.cancel)
        second = self._look()
        last, both = {**first, **second}, [*_ranks(first), *_ranks(second)]
        ranks = _ranks(last)
        is_stopped = any(each.is_stopped for each in ranks)
        sign = "" if is_stopped else self._sign_in(both) or self._sign_in_the_recorder(last)
        self._files.add_states(both)
        if sign:
            self._files.add_stacks_at_work(ranks)
        else:
            self._files.add_stacks(ranks)
            self._files.add_ras(self._reports)
            self._save_dumps(last)
        return Capture(bool(sign), self._problems(last), self._files.folder, tuple(ranks), sign)

    def _look(self) -> Looks:
        looks = self._nodes.ask(LiveNode.look)
        # One node answers for the whole job, and each question is passed on to all of its processes.
        for name in [name for name, each in looks.items() if each.has_ras][:_NODES_TRIED]:
            if report := self._nodes.ask(LiveNode.ras_report, [name]).get(name):
                self._reports.append(report)
                break
            self._nodes.note(name, "NCCL's RAS did not answer")
        return looks

    def _sign_in(self, looks: Sequence[RankLook]) -> str:
        if len(self._reports) == 2 and movement.have_risen(*map(launches_in, self._reports)):
            return "the counts in NCCL's RAS rose"
        has_moved = movement.stacks_have_moved(stack for each in looks for stack in each.stacks)
        return "most ranks' stacks moved on" if has_moved else ""

    def _sign_in_the_recorder(self, looks: Looks) -> str:
        """It comes last and asks only a few nodes, since a dump stays in the job's folder."""
        few = [name for name, each in looks.items() if each.has_recorder][:_NODES_TRIED]
        if not (before := self._sequence_numbers(few)):
            return ""
        self._context.clock.sleep(self._interval, self._context.cancel)
        return "the flight recorder's numbers rose" if movement.have_risen(before, self._sequence_numbers(few)) else ""

    def _sequence_numbers(self, names: Sequence[str]) -> dict[tuple[int, str], int]:
        paths = {path: rank for rank, path in self._fetch_dumps(names).items() if path}
        dumps = read_dumps(paths).values()
        for path in paths:
            path.unlink()
        return movement.sequence_numbers(each for each in dumps if isinstance(each, Dump))

    def _fetch_dumps(self, names: Sequence[str]) -> dict[int, Path | None]:
        """None for a rank that is known to have none."""
        fetched: dict[int, Path | None] = {}

        def fetch(node: LiveNode) -> None:
            for rank, dump in node.dumps():
                fetched[rank] = self._files.add_dump(Worker(rank, node.name), dump) if dump else None

        self._nodes.ask(fetch, names)
        return fetched

    def _save_dumps(self, looks: Looks) -> None:
        fetched = self._fetch_dumps([name for name, each in looks.items() if each.has_recorder])
        if any(fetched.values()):
            seen = {each.worker.rank or 0 for each in _ranks(looks)}
            unseen = () if self._nodes.are_all_reached else _absent(_ranks(looks))
            for rank in {*seen, *unseen} - fetched.keys():
                self._files.excuse_dump(rank)

    def _problems(self, looks: Looks) -> tuple[str, ...]:
        for name, look in looks.items():
            if not look.ranks:
                self._nodes.note(name, "no Python process of the job has a rank")
            elif not look.has_py_spy:
                self._nodes.note(name, "py-spy is not installed, so there are no stacks")
            for each in (each for each in look.ranks if look.has_py_spy and each.complaint):
                self._nodes.note(name, f"a rank has no stack: {each.complaint}")
            for pid in look.stuck:
                self._nodes.note(name, f"process {pid} of the job's owner is stuck in the kernel, and cannot be read")
        absent = _absent(_ranks(looks)) if self._nodes.are_all_reached else ()
        return (*self._nodes.problems, *([f"no node has a process of {ranks_in_words(absent)}"] if absent else []))


def _ranks(looks: Looks) -> list[RankLook]:
    return sorted((rank for each in looks.values() for rank in each.ranks), key=lambda each: each.worker.rank or 0)


def _absent(ranks: Sequence[RankLook]) -> set[int]:
    return set(range(max((each.world_size for each in ranks), default=0))) - {each.worker.rank for each in ranks}
