"""A node's findings over time: how long each lasts, when one becomes a repair, and which nodes have the best record."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from provisioning.checks.infiniband import LINK_FAULTS
from provisioning.checks.registry import CHECKS
from provisioning.model.findings import REBOOT, REPAIR, Action, Finding, Findings, Retest, Severity, merge
from provisioning.model.verdicts import Fit, HealthHistory, Observation, Silence, Source, Verdict

_HOUR = 3600
_CAME_BACK = "A reboot did not fix it. Have the part reseated or replaced, then run `rackctl health NODE --mended`."
REBOOTED_SINCE = "has been rebooted since"
EVERY_CAUSE = ("",)
OF_THE_BMC = (Source.BMC, Source.AUDIT, Source.TRIAGE)
_THEN_MENDED = "Then run `rackctl health NODE --mended`."
DEFERRED_LINKS = "links"
"""Counts among the skipped checks while health.defer_links is set."""
_FAULTS_OF = {each.name: each.faults for each in CHECKS} | {DEFERRED_LINKS: LINK_FAULTS}


def escalated(found: Iterable[Finding], boot: str | None, earlier: Sequence[Verdict]) -> list[Finding]:
    """A fault that a reboot should have cleared, and that another boot had too, needs repair."""
    seen = {
        (each.cause, each.part): verdict.last_at
        for verdict in earlier
        if boot and verdict.boot and verdict.boot != boot
        for each in verdict.findings
        if each.severity is Severity.FAULT
    }

    def judged(each: Finding) -> Finding:
        before = seen.get((each.cause, each.part))
        if before is None or (each.severity, each.action) != (Severity.FAULT, REBOOT):
            return each
        evidence = f"it had this on {time.strftime('%Y-%m-%d', time.gmtime(before))} too, and {REBOOTED_SINCE}"
        return replace(
            each, action=REPAIR, evidence=(*each.evidence, evidence), advice=_CAME_BACK, retest=Retest.MENDED
        )

    return list(map(judged, found))


def silenced(found: Iterable[Finding], silences: Sequence[Silence], name: str, now: float) -> list[Finding]:
    def judged(each: Finding) -> Finding:
        for silence in silences:
            if (silence.cause, silence.part or each.part) == (each.cause, each.part) and silence.covers(name, now):
                why = f"silenced until {silence.until:%Y-%m-%d %H:%M} UTC: {silence.reason}"
                return each if each.is_silenced else set_aside(each, why)
        return each

    return list(map(judged, found))


def best_first(histories: Mapping[str, Sequence[Verdict]], now: float, fresh_for: float) -> list[str]:
    """The nodes whose last verdict is a recent yes. Those of equal merit keep their order, which keeps racks whole."""

    def demerit(name: str) -> tuple[bool, int, int]:
        verdicts = histories[name]
        failures = [at for at, each in enumerate(verdicts) if each.fit is Fit.NO]
        clean = verdicts[failures[-1] + 1 :] if failures else verdicts
        since = next(each.first_at for each in clean if each.fit is Fit.YES)
        warned = any(each.severity is Severity.WARNING for each in verdicts[-1].findings)
        return warned, -int((now - since) / _HOUR), len(failures)

    last = {name: verdicts[-1] for name, verdicts in histories.items() if verdicts}
    fit = [name for name, each in last.items() if each.fit is Fit.YES and now - each.last_at <= fresh_for]
    return sorted(fit, key=demerit)


def _last_period(history: HealthHistory, source: str, now: float) -> tuple[float, float]:
    began, ended = history.observed.get(source, (-math.inf, -math.inf))
    # The clock starts again with each boot of the controller.
    return (began, ended) if ended <= now else (-math.inf, -math.inf)


def is_newest(history: HealthHistory, source: str, seen: Observation, now: float) -> bool:
    return _last_period(history, source, now)[1] <= seen.began


def observed(history: HealthHistory, source: str, seen: Observation, now: float) -> HealthHistory:
    """Of two observations that overlap, neither is the newer, so what either found is kept."""
    began, ended = _last_period(history, source, now)
    if seen.ended < began:
        return history
    overlaps = seen.began < ended
    renewed = {(each.cause, each.part) for each in seen.findings if each.blocks}
    kept = [
        each
        for each in history.latched_findings.get(source, ())
        if (each.cause, each.part) not in renewed
        and ((overlaps and each.blocks) or (_is_fault(each) and each.cause.startswith(seen.blind_to)))
    ]
    period = (max(began, seen.began), max(ended, seen.ended))
    latched_findings = {**history.latched_findings, source: merge([*seen.findings, *kept])}
    return replace(history, latched_findings=latched_findings, observed={**history.observed, source: period})


def _is_fault(found: Finding) -> bool:
    return found.severity is Severity.FAULT or found.is_silenced


def unchecked(history: HealthHistory, skipped: Collection[str]) -> list[Finding]:
    """The host's faults whose check has been switched off since. They no longer block, and they have not passed."""

    def raised_by(checks: Iterable[str]) -> set[str]:
        return {cause.id for check in checks for cause in _FAULTS_OF.get(check, ())}

    still, newly = raised_by(skipped), raised_by(set(skipped) - set(history.skipped))
    return [
        each if each.is_silenced else set_aside(each, "its check is now switched off")
        for each in history.latched_findings.get(Source.HOST, ())
        if _is_fault(each) and each.cause in (still if each.is_silenced else newly)
    ]


def set_aside(found: Finding, why: str) -> Finding:
    evidence = (*found.evidence, f"a {found.severity}, {why}")
    return replace(found, severity=Severity.INFO, action=Action.NONE, evidence=evidence, is_silenced=found.blocks)


def all_latched(by_source: Mapping[str, Findings], *, checks_bmc: bool) -> tuple[Finding, ...]:
    found: list[Finding] = []
    for source, of in by_source.items():
        if checks_bmc or source not in OF_THE_BMC:
            found += of
        else:
            found += [set_aside(each, "and the profile skips the BMC") for each in of if each.blocks]
    return merge(found)


def until_mended(history: HealthHistory, found: Sequence[Finding]) -> HealthHistory:
    repairs = [
        each if each.retest else replace(each, advice=f"{each.advice} {_THEN_MENDED}", retest=Retest.MENDED)
        for each in found
        if each.action is Action.REPAIR
    ]
    if not repairs:
        return history
    # The first evidence is kept, so that it does not grow with each check.
    kept = {(each.cause, each.part): each for each in (*repairs, *history.latched_findings.get(Source.REPAIRS, ()))}
    # They go first, since the first of two alike gives the advice.
    others = {source: of for source, of in history.latched_findings.items() if source != Source.REPAIRS}
    return replace(history, latched_findings={Source.REPAIRS: tuple(kept.values()), **others})


def without_repairs(history: HealthHistory, is_replaced: Callable[[Finding], bool], now: float) -> HealthHistory:
    before = history.latched_findings.get(Source.REPAIRS, ())
    left = tuple(each for each in before if not is_replaced(each))
    latched = {**history.latched_findings, Source.REPAIRS: left}
    return history if left == before else replace(history, latched_findings=latched, mended_at=now)


def without_source(history: HealthHistory, source: str) -> HealthHistory:
    return replace(history, latched_findings={key: of for key, of in history.latched_findings.items() if key != source})
