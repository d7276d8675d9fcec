"""The leads in the flight recorder: who the others wait for, and who keeps arriving last."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from statistics import median

from provisioning.model.training import Collective, Dump, FailureClass, GroupState, Straggler, Worker
from provisioning.rules.training.from_logs import minority
from provisioning.rules.training.leads import Lead, few, ranks_in_words

_STALE_SECONDS = 3600
_LATE_NS, _FEWEST_LATE, _TIMES_THE_NEXT, _LEAST_SHARE = 5_000_000, 10, 5, 0.03
Dumps = Mapping[int, Dump]


def of_this_attempt(dumps: Dumps) -> dict[int, Dump]:
    """Each attempt writes over the dumps, so a rank that wrote none leaves its old one."""
    usual = (
        median(each.newest for each in dumps.values() if each.groups)
        if any(each.groups for each in dumps.values())
        else 0
    )
    return {rank: each for rank, each in dumps.items() if not each.groups or each.newest > usual - _STALE_SECONDS}


def _groups(dumps: Dumps) -> dict[str, dict[int, GroupState]]:
    found: dict[str, dict[int, GroupState]] = defaultdict(dict)
    for dump in dumps.values():
        for name, state in dump.groups.items():
            found[name][dump.rank] = state
    return found


def stalls(dumps: Dumps, world_size: int, excused: Collection[int]) -> Iterator[Lead]:
    """The `excused` ranks are known to have waited or to have written a dump, so that they lack one proves nothing."""
    listed = {name: ranks for dump in dumps.values() for name, ranks in dump.members.items() if ranks}
    behind, idle, odd, unsure = (dict[Worker, str]() for _ in range(4))
    stuck: list[str] = []
    for name, states in _groups(dumps).items():
        # Even a healthy rank's last entry may not be retired yet, though another has finished it.
        waiting = {rank: each.waits_in for rank, each in states.items() if each.waits_in}
        finished = max(each.last_finished for each in states.values())
        if not waiting or (furthest := max(each.number for each in waiting.values())) <= finished:
            continue
        ahead = {rank: each for rank, each in waiting.items() if each.number == furthest}
        where = f"the group {name} has {ranks_in_words(ahead)} waiting in {_told(next(iter(ahead.values())))}"
        stuck.append(where)
        members = [each for each in listed.get(name) or states if each in dumps]
        if len(late := waiting.keys() - ahead.keys()) * 2 <= len(members):
            behind |= {Worker(rank): f"{where}, and rank {rank} is still in {_told(waiting[rank])}" for rank in late}
        absent = [each for each in members if _has_not_come(dumps[each], states.get(each), furthest)]
        if len(absent) * 2 <= len(members):
            idle |= {Worker(rank): f"{where}, and rank {rank} has not called it" for rank in absent}
        else:
            unsure |= dict.fromkeys(map(Worker, ahead), f"{where}, which most of the group never called")
        culprits, suspects = minority({rank: each.operation for rank, each in ahead.items()})
        for into, workers in ((odd, culprits), (unsure, suspects)):
            into |= {
                each: f"{each} calls {_told(ahead[each.rank or 0])} in the group {name}, unlike others"
                for each in workers
            }
    for cause, found, failure_class in (
        ("job.mismatch", odd, FailureClass.SOFTWARE),
        ("job.gpu_stalled", behind, FailureClass.UNKNOWN),
        ("job.rank_stuck", idle, FailureClass.UNKNOWN),
    ):
        if found:
            yield Lead(cause, few(found.values()), list(found), (), failure_class)
    if unsure and not (odd or behind or idle):
        yield Lead("job.mismatch", few(unsure.values()), (), list(unsure), FailureClass.SOFTWARE)
    lacking = [rank for rank in range(min(world_size, 2**20)) if rank not in dumps and rank not in excused]
    if stuck and lacking and len(lacking) < len(dumps):
        evidence = [f"there is no dump of {ranks_in_words(lacking)}, while {len(dumps)} ranks wrote one", *few(stuck)]
        # A launcher kills the ranks beside the first that fails, often before they have written theirs.
        is_explained = odd or behind or idle or unsure or len(lacking) * 4 > max(world_size, 4)
        workers = list(map(Worker, lacking))
        yield Lead("job.hang", evidence, (), workers) if is_explained else Lead("job.rank_stuck", evidence, workers)
    elif stuck:
        yield Lead("job.hang", few(stuck))


def absent_at_a_timeout(dumps: Dumps, timed_out: Collection[int], waiting: Collection[int]) -> Iterator[Lead]:
    """Gloo retires a collective that has timed out, so only the log tells that it did not finish."""
    groups = _groups(dumps)
    furthest = {name: max(each.last_enqueued for each in states.values()) for name, states in groups.items()}
    late = {
        name: {rank for rank, each in states.items() if each.last_enqueued < furthest[name]}
        for name, states in groups.items()
    }
    # A rank that is ahead in any group may have waited there, and been killed before it said so.
    ahead = {rank for name, states in groups.items() if late[name] for rank in states.keys() - late[name]}
    absent = {
        Worker(rank): f"others timed out in number {furthest[name]} of the group {name}, which rank {rank} never called"
        for name, states in groups.items()
        if len(late[name]) * 2 <= len(states) and any(each in timed_out for each in states.keys() - late[name])
        for rank in sorted(late[name] - ahead)
        if rank not in waiting and not dumps[rank].is_waiting
    }
    if absent:
        yield Lead("job.rank_stuck", few(absent.values()), list(absent))


def _has_not_come(dump: Dump, state: GroupState | None, number: int) -> bool:
    """A rank that is late in one group and waits in another is a victim."""
    has_come = state.last_enqueued >= number if state else number in dump.completed
    return not (has_come or dump.is_waiting)


def _told(collective: Collective) -> str:
    return f"{collective.operation} (number {collective.number})"


def late_arrivals(dumps: Dumps) -> list[Straggler]:
    """By how long the last rank's call trails the one before it. This needs clocks that agree."""
    trailing, times = Counter[int](), Counter[int]()
    for states in (each for each in _groups(dumps).values() if len(each) > 1):
        last: dict[int, tuple[int, int, int]] = {}
        for rank, state in states.items():
            for number, at in zip(state.numbers, state.enqueued_at, strict=True):
                latest, whose, before = last.get(number) or (0, rank, 0)
                if at > before:
                    last[number] = (at, rank, latest) if at > latest else (latest, whose, at)
        # The first calls differ by how long each rank took to start.
        for latest, whose, before in (last[number] for number in sorted(last)[2:]):
            if before and latest - before >= _LATE_NS:
                trailing[whose] += latest - before
                times[whose] += 1
    (rank, total), (_, next_total) = [*trailing.most_common(2), (0, 0), (0, 0)][:2]
    if times[rank] < _FEWEST_LATE or total < next_total * _TIMES_THE_NEXT:
        return []
    calls = [at for state in dumps[rank].groups.values() for at in (state.enqueued_at[0], state.enqueued_at[-1])]
    if total < (max(calls) - min(calls)) * _LEAST_SHARE:
        return []
    said = f"rank {rank} came last to {times[rank]} collectives, and kept the others waiting for {total / 1e9:.2f} s"
    return [Straggler(Worker(rank), (f"{said}; for no other rank is that more than {next_total / 1e9:.2f} s",))]
