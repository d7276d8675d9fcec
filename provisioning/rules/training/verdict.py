"""Weighs the leads against each other, and says who is behind a job's failure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.training import FailureClass, JobEvidence, JobVerdict, Symptom, Worker
from provisioning.rules.causes import finding
from provisioning.rules.training import from_dumps, from_logs, from_processes
from provisioning.rules.training.leads import Lead, few
from provisioning.rules.training.placement import Placement

NO_FAILURES = ("job.suspect", "job.straggler", "job.stopped")


def judge_job(evidence: JobEvidence, names: Mapping[str, str] | None = None) -> JobVerdict:
    """`names` gives the node for each of its addresses."""
    placement = Placement(evidence, names or {})
    leads = _leads(evidence, placement)
    notes = [finding("job.file_unreadable", *few(evidence.unread))] if evidence.unread else []
    if evidence.attempts > 1:
        later = ", and the last has not failed" if evidence.has_gone_on else ""
        notes.append(finding("job.restarted", f"the logs hold {evidence.attempts} attempts{later}"))
    if not (leads or evidence.kinds):
        notes.insert(0, finding("job.not_understood", "nothing in these files is known to be from a training job"))
    if not leads:
        return JobVerdict(findings=tuple(notes), last_step=evidence.last_step)
    first, *others = leads
    # Other proofs stand beside the first. Where that names nobody, a later lead may.
    agreeing = [
        each for each in others if each.culprits and each.cause in ("job.gpu_fault", "job.node_lost", "job.gpu_stalled")
    ]
    agreeing = (
        [each for each in others if each.cause == "job.rank_stuck"] if first.cause == "job.gpu_stalled" else agreeing
    )
    culprits = placement.all(worker for each in (first, *agreeing) for worker in each.culprits)
    shown = [first, *(each for each in others if each in agreeing or _bears_out(each, culprits, first, placement))]
    suspected = (worker for each in shown for worker in (*each.suspects, *each.culprits))
    suspects = [each for each in placement.all(suspected) if not _is_among(each, culprits)]
    lines = tuple(dict.fromkeys(line for each in shown for line in each.evidence))
    # The stack can tell why a rank is late.
    cause = next((each for each in shown if each.cause == "job.data_loader" and first.cause == "job.rank_stuck"), first)
    found = about(finding(cause.cause, *lines), culprits or suspects)
    error = None if first.cause in NO_FAILURES else first.evidence[0]
    culprits, suspects = ([each for each in of if each.rank is not None or each.host] for of in (culprits, suspects))
    return JobVerdict(cause.failure_class, tuple(culprits), tuple(suspects), (found, *notes), error, evidence.last_step)


def _leads(evidence: JobEvidence, placement: Placement) -> list[Lead]:
    """The surest first."""
    events, dumps = from_logs.by_symptom(evidence, placement), from_dumps.of_this_attempt(evidence.dumps)
    excused = {*from_logs.waiting_ranks(events), *evidence.unread_ranks}
    stalls = list(from_dumps.stalls(dumps, placement.world_size, excused))
    if not stalls:
        timed_out = {each.worker.rank for each in events.get(Symptom.WAITED, ()) if each.worker.rank is not None}
        stalls = list(from_dumps.absent_at_a_timeout(dumps, timed_out, excused))
    others_wait = bool(stalls) or Symptom.WAITED in events
    proofs = [
        *from_processes.stopped_processes(evidence, placement, others_wait=others_wait),
        *stalls,
        *from_processes.missing_in_ras(evidence.ras, placement),
        *from_logs.unkillable(events, placement),
        *from_processes.odd_stacks(evidence, placement),
    ]
    leads = [
        *from_logs.own_errors(events, placement),
        *(each for each in proofs if each.culprits),
        *from_logs.network_errors(events, placement),
        *from_logs.unequal_timeouts(events),
        *(each for each in proofs if not each.culprits and each.cause == "job.mismatch"),
        *from_logs.lone_aborts(events, placement),
        *from_logs.only_victims(events, evidence, placement),
        *(each for each in proofs if not each.culprits and each.cause != "job.mismatch"),
        *from_processes.standing_counts(evidence.ras),
    ]
    if not (failures := [each for each in leads if each.cause not in NO_FAILURES]):
        slow = evidence.stragglers or from_dumps.late_arrivals(dumps)
        failures = [Lead("job.straggler", each.evidence, [each.worker]) for each in slow]
    return [*failures, *(each for each in leads if each.cause in NO_FAILURES), *from_logs.stopped_from_outside(events)]


def _bears_out(lead: Lead, culprits: Sequence[Worker], first: Lead, placement: Placement) -> bool:
    """With culprits, only what points at them is shown. Without, whatever points at somebody."""
    named = placement.all((*lead.culprits, *lead.suspects))
    if culprits:
        return bool(named) and all(_is_among(each, culprits) for each in named)
    return bool(named) and first.failure_class is FailureClass.UNKNOWN and not first.suspects


def _is_among(worker: Worker, others: Sequence[Worker]) -> bool:
    if worker.rank is None:
        return worker in others or (worker.host is not None and any(each.host == worker.host for each in others))
    return any(each.rank == worker.rank for each in others)


def about(found: Finding, workers: Sequence[Worker]) -> Finding:
    hosts = sorted({each.host for each in workers if each.host})
    part = ", ".join(map(str, workers[:3])) + (f" and {len(workers) - 3} more" if len(workers) > 3 else "")
    return replace(
        found, part=part or None, advice=found.advice.replace("NODE", fold(hosts)) if hosts else found.advice
    )
