"""The leads in a job's logs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from provisioning.model.training import FailureClass, JobEvidence, LogEvent, Symptom, Worker
from provisioning.rules.training.leads import Lead, few, ranks_in_words
from provisioning.rules.training.placement import Placement

_HARDWARE, _SOFTWARE, _UNKNOWN = FailureClass
# Each with its cause, its class, and whether it proves the rank that shows it. The first that a log has decides.
_OF_ITS_OWN = {
    Symptom.ECC: ("job.gpu_fault", _HARDWARE, True),
    Symptom.NODE_LOST: ("job.node_lost", _UNKNOWN, True),
    Symptom.HOST_OOM: ("job.host_oom", _SOFTWARE, True),
    Symptom.ASSERTION: ("job.error", _SOFTWARE, True),
    Symptom.GPU_OOM: ("job.gpu_oom", _SOFTWARE, True),
    Symptom.MISMATCH: ("job.mismatch", _SOFTWARE, True),
    Symptom.GPU_ERROR: ("job.gpu_error", _UNKNOWN, False),
    Symptom.STORAGE: ("job.storage_error", _UNKNOWN, True),
    Symptom.NAN: ("job.nan", _UNKNOWN, False),
    Symptom.PYTHON_ERROR: ("job.error", _SOFTWARE, True),
    Symptom.KILLED: ("job.rank_killed", _UNKNOWN, True),
    Symptom.CRASHED: ("job.rank_crashed", _UNKNOWN, True),
}
_VICTIMS = (Symptom.WAITED, Symptom.PEER_GONE)
Events = Mapping[Symptom, Sequence[LogEvent]]


def by_symptom(evidence: JobEvidence, placement: Placement) -> Events:
    """An error that the job outlived counts only if nothing else explains its end."""
    events = [each for each in evidence.events if not each.is_outlived]
    if events and all(each.symptom in (Symptom.EXITED, Symptom.ABORTED, Symptom.PEER_GONE) for each in events):
        events = evidence.events
    found = defaultdict(list)
    for each in events:
        found[each.symptom].append(replace(each, worker=placement.place(each.worker)))
    return dict(found)


def _lines(events: Sequence[LogEvent]) -> list[str]:
    first: dict[Worker, LogEvent] = {}
    for each in events:
        first.setdefault(each.worker, each)
    return few(f"{each.source}: {_whose(each.worker)}{each.line}" for each in first.values())


def _whose(worker: Worker) -> str:
    return f"{worker}: " if worker != Worker() else ""


def own_errors(events: Events, placement: Placement) -> Iterator[Lead]:
    """Those that do not come from waiting for another rank."""
    for symptom, (cause, failure_class, proves) in _OF_ITS_OWN.items():
        if not (shown := _without_aftermath(events.get(symptom, ()), events)):
            continue
        workers = [each.worker for each in shown]
        if symptom is Symptom.MISMATCH:
            yield _mismatch(shown)
        elif symptom is Symptom.NODE_LOST:
            ranks = [one for each in workers if each.host for one in placement.ranks_on(each.host)]
            yield Lead(cause, _lines(shown), [*ranks, *workers])
        elif symptom is Symptom.ECC or (proves and placement.are_few(workers)):
            yield Lead(cause, _lines(shown), workers, failure_class=failure_class)
        else:
            yield Lead(cause, _lines(shown), (), workers if placement.are_few(workers) else (), failure_class)


def _without_aftermath(shown: Sequence[LogEvent], events: Events) -> list[LogEvent]:
    """A rank that has lost its peer often raises further errors while it ends, or is killed."""
    if shown and shown[0].symptom not in (Symptom.PYTHON_ERROR, Symptom.KILLED, Symptom.CRASHED):
        return list(shown)
    first: dict[Worker, LogEvent] = {}
    for each in (one for symptom in _VICTIMS for one in events.get(symptom, ()) if one.worker.rank is not None):
        first.setdefault(each.worker, each)
    return [each for each in shown if each.worker not in first or _precedes(each, first[each.worker])]


def _precedes(one: LogEvent, other: LogEvent) -> bool:
    (file, _, line), (its_file, _, its_line) = (each.source.rpartition(":") for each in (one, other))
    return file == its_file and int(line) < int(its_line)


def _mismatch(shown: Sequence[LogEvent]) -> Lead:
    """Each message names two ranks, so it takes a third to tell which is the odd one."""
    running = {each.worker.rank: each.operation for each in shown if each.operation}
    running = {each.other.rank: each.other_operation for each in shown if each.other} | running
    culprits, suspects = minority({rank: each for rank, each in running.items() if rank is not None})
    return Lead("job.mismatch", _lines(shown), culprits, suspects, _SOFTWARE)


def minority(operations: Mapping[int, object]) -> tuple[list[Worker], list[Worker]]:
    """The culprits, or if no operation has a majority, the suspects."""
    counts = Counter(operations.values())
    if len(counts) < 2:
        return [], []
    usual, count = counts.most_common(1)[0]
    if count * 2 > len(operations):
        return [Worker(rank) for rank, each in operations.items() if each != usual], []
    return [], list(map(Worker, operations))


def unequal_timeouts(events: Events) -> Iterator[Lead]:
    """The lines do not name their group, so two groups can be at one number by chance. Hence only suspects."""
    at_number: dict[str, dict[int, LogEvent]] = defaultdict(dict)
    for each in events.get(Symptom.WAITED, ()):
        if each.operation and each.worker.rank is not None:
            at_number[each.operation[0]].setdefault(each.worker.rank, each)
    for waiting in at_number.values():
        if len({each.operation for each in waiting.values()}) > 1:
            odd, all_of_them = minority({rank: each.operation for rank, each in waiting.items()})
            lines = _lines(list({each.operation: each for each in waiting.values()}.values()))
            yield Lead("job.mismatch", lines, (), odd or all_of_them[:2], _SOFTWARE)


def waiting_ranks(events: Events) -> set[int]:
    ranks = (each.worker.rank for symptom in _VICTIMS for each in events.get(symptom, ()))
    return {each for each in ranks if each is not None}


def unkillable(events: Events, placement: Placement) -> Iterator[Lead]:
    """A rank that waits on its GPU can ignore a signal too, so only one that is alone in it is proven."""
    waiting = waiting_ranks(events)
    if stuck := [each for each in events.get(Symptom.UNKILLABLE, ()) if each.worker.rank not in waiting]:
        workers = placement.all(each.worker for each in stuck)
        is_alone = len(workers) == 1 and len(waiting) >= placement.world_size - 1 > 0
        suspects = workers if placement.are_few(workers) and not is_alone else ()
        yield Lead("job.rank_stuck" if is_alone else "job.hang", _lines(stuck), workers if is_alone else (), suspects)


def network_errors(events: Events, placement: Placement) -> Iterator[Lead]:
    if shown := events.get(Symptom.TRANSPORT):
        ends = (map(placement.place, filter(None, (each.worker, each.other))) for each in shown)
        pairs = {frozenset(end.host for end in pair if end.host) for pair in ends}
        shared = frozenset.intersection(*pairs)
        # One end that all the errors have in common is the likelier one.
        hosts = shared or {host for pair in pairs for host in pair if len(pairs) <= 4}
        yield Lead("job.transport_error", _lines(shown), (), [Worker(host=each) for each in sorted(hosts)])


def lone_aborts(events: Events, placement: Placement) -> Iterator[Lead]:
    """NCCL's watchdog aborts ranks that only waited, so an abort counts only if no such line can be its reason."""
    if any(each in events for each in (Symptom.WAITED, Symptom.DESYNC, Symptom.NCCL_ERROR, Symptom.TRANSPORT)):
        return
    unplaced = [each for each in events.get(Symptom.PEER_GONE, ()) if each.worker.rank is None]
    if any("NCCL" in each.line or "what():" in each.line for each in unplaced):
        return
    waiting = waiting_ranks(events)
    if shown := [each for each in events.get(Symptom.ABORTED, ()) if each.worker.rank not in waiting]:
        workers = placement.all(each.worker for each in shown)
        ranks = {each.rank for each in workers} - {None}
        is_alone = len(ranks) == 1 and len(waiting) >= placement.world_size - 1 > 0
        culprits = [each for each in workers if is_alone and each.rank is not None]
        suspects = workers if placement.are_few(workers) and not is_alone else ()
        yield Lead("job.rank_crashed", _lines(shown), culprits, suspects)


def only_victims(events: Events, evidence: JobEvidence, placement: Placement) -> Iterator[Lead]:
    """What is left when no rank shows a cause of its own."""
    if shown := events.get(Symptom.DESYNC):
        # The report blames the rank that did not join, even when another has made a call too many.
        lines = [*_lines(shown), "a rank that made one call too many would look the same"]
        # Every rank that waits prints one, so they are suspects only if they are as few as those that they blame.
        blamed = {each.worker for each in shown if "finished" in each.line}
        callers = {each.worker for each in shown} - blamed
        if len(callers) <= len(blamed):
            yield Lead("job.mismatch", lines, (), [*blamed, *callers], _SOFTWARE)
        else:
            yield Lead("job.hang", lines, (), list(blamed))
    if shown := events.get(Symptom.NCCL_ERROR):
        yield Lead("job.transport_error", _lines(shown))
    waiting = waiting_ranks(events)
    silent = [rank for rank in range(min(placement.world_size, 2**20)) if rank not in waiting]
    # A rank that waited may be killed before it says so, and a paste may lack it.
    suspects = list(map(Worker, silent)) if waiting and len(silent) * 2 < placement.world_size else []
    lacking = [f"no such line is from {ranks_in_words(silent)}"] if suspects else []
    # A monitored barrier names who did not come, by the rank within its group.
    suspects = [each.other for each in events.get(Symptom.WAITED, ()) if each.other and each.other.rank] or suspects
    if shown := next(filter(None, map(events.get, (*_VICTIMS, Symptom.ABORTED, Symptom.EXITED))), None):
        said = f"{ranks_in_words(waiting)} only waited, or lost a peer" if waiting else None
        cause = "job.hang" if Symptom.WAITED in events else "job.failed"
        yield Lead(cause, [*_lines(shown[:1]), *filter(None, [said]), *lacking], (), suspects)
    if evidence.silent and placement.are_few(evidence.silent):
        lines = few(
            f"{placement.place(who)} did not log what the others did: {line}" for who, line in evidence.silent.items()
        )
        yield Lead("job.hang" if events else "job.suspect", lines, (), list(evidence.silent))


def stopped_from_outside(events: Events) -> Iterator[Lead]:
    if shown := events.get(Symptom.STOPPED):
        yield Lead("job.stopped", _lines(shown))
