"""The leads in a look at a running job: process states, stacks, and NCCL's RAS."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from provisioning.model.training import FailureClass, JobEvidence, RasReport, Stack, Worker
from provisioning.rules.training.leads import Lead, few
from provisioning.rules.training.placement import Placement

_COMMUNICATES = re.compile(
    r"distributed_c10d\.py|c10d_logger\.py|_functional_collectives\.py|^synchronize \(torch/cuda"
)
_LOADS_DATA = re.compile(r"torch/utils/data/|torchdata/")
_TOP_FRAMES = 3


def stopped_processes(evidence: JobEvidence, placement: Placement, *, others_wait: bool) -> Iterator[Lead]:
    """Any process is in the state D for a moment now and then. Of several listings of one, the last counts."""
    last, times = {each.worker: each for each in evidence.processes}.values(), Counter(evidence.processes)
    for state, words in (("T", "is stopped"), ("D", "is stuck in the kernel")):
        found = [each for each in last if each.state == state]
        workers = [each.worker for each in found]
        if not found or len(found) * 2 > max(len(last), 2):
            continue
        lines = few(f"{placement.place(each.worker)} {words}: {each.line}" for each in found)
        stands = any(times[each] > 1 or each.worker.pid in evidence.refused_stacks for each in found)
        is_lasting = state == "T" or others_wait or stands
        yield Lead("job.rank_stopped", lines, workers) if is_lasting else Lead("job.suspect", lines, (), workers)


def folded(stacks: Sequence[Stack], placement: Placement) -> list[tuple[tuple[str, ...], list[Worker]]]:
    """Equal stacks together, the rarest first. Of several of one process, the last counts."""
    alike = defaultdict(list)
    for worker, frames in {placement.place(each.worker): each.frames for each in stacks}.items():
        alike[frames].append(worker)
    return sorted(alike.items(), key=lambda each: len(each[1]))


def odd_stacks(evidence: JobEvidence, placement: Placement) -> Iterator[Lead]:
    """Pipeline stages differ by design, so a rank is odd only if it does not communicate while most do."""
    groups = folded(evidence.stacks, placement)
    total = sum(len(workers) for _, workers in groups)
    others = [each for each in groups if not any(map(_COMMUNICATES.search, each[0][:_TOP_FRAMES]))]
    # A rank can also wait for its GPU in any line that reads a tensor.
    odd = others if len(others) < len(groups) else groups[:-1]
    count = sum(len(workers) for _, workers in odd)
    if not odd or count * 2 > total or (len(others) == len(groups) and count * 4 > total):
        return
    workers = [worker for _, of in odd for worker in of]
    lines = few(f"{worker} is in {' < '.join(frames[:_TOP_FRAMES])}" for frames, of in odd for worker in of)
    lines.append(f"{total - count} other ranks are elsewhere, most in {groups[-1][0][0]}")
    if all(any(map(_LOADS_DATA.search, frames)) for frames, _ in odd):
        yield Lead("job.data_loader", lines, workers, (), FailureClass.SOFTWARE)
    else:
        yield Lead("job.suspect", lines, (), workers)


def missing_in_ras(reports: Sequence[RasReport], placement: Placement) -> Iterator[Lead]:
    if missing := reports[-1].missing if reports else ():
        lines = few(f"{placement.place(each)} does not answer NCCL's RAS" for each in missing)
        yield Lead("job.rank_stuck", lines, missing)


def standing_counts(reports: Sequence[RasReport]) -> Iterator[Lead]:
    """Unequal counts are normal in a busy job. Only those that stand still are a hang."""
    for before, after in list(pairwise(reports))[-1:]:
        if same := set(before.counts) & set(after.counts):
            lines = few(f"two RAS reports have the same unequal counts: {each}" for each in sorted(same))
            yield Lead("job.hang", lines, (), after.behind)
