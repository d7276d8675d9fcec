"""The output of `watch`, `drain` and `resume`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from provisioning.model.names import fold
from provisioning.report import plans
from provisioning.report.terminal import Document, Output, grouped, iso_time, table

if TYPE_CHECKING:
    from provisioning.model.watch import Breaker, Decision
    from provisioning.workflows.watch.by_hand import HandPlan
    from provisioning.workflows.watch.loop import Watched

_PARTIES = {"rackctl": "rackctl", "jobs": "its jobs"}
_WOULD = {"forget": "forget its drain", "power on": "switch it on", "resume": "test and resume it", "drain": "drain it"}


def _heading(decision: Decision, *, acts: bool) -> str:
    if decision.action == "wait":
        return f"waits for {_PARTIES.get(decision.waits_for) or f'the {decision.waits_for}'}"
    what = _WOULD.get(decision.action) or f"try: {decision.remediation or 'restart'}"
    return f"{'will' if acts else 'would'} {what}"


def _decision_lines(watched: Watched) -> list[str]:
    groups = grouped(
        (name, (_heading(of, acts=watched.acts), of.why)) for name, of in sorted(watched.decisions.items())
    )
    return [f"{fold(names)}: {heading} ({why})" for (heading, why), names in groups.items()]


def _event_lines(watched: Watched) -> list[str]:
    return [
        f"{fold(names)}: {text}" for text, names in grouped((name, text) for _, name, text in watched.events).items()
    ]


def _breaker_json(breaker: Breaker) -> Document:
    return {"tripped_at": breaker.tripped_at and iso_time(breaker.tripped_at), "held": list(breaker.held)}


def _alarms(watched: Watched) -> list[str]:
    tripped = "The circuit breaker has tripped, so no node is drained. `rackctl watch --reset-breaker` resets it."
    return [*([tripped] if watched.breaker.tripped_at else []), *watched.problems]


def one_pass(statuses: Output, watched: Watched) -> Output:
    for node in statuses.document["nodes"]:
        of = watched.decisions.get(node["name"])
        node["watch"] = of and {key: getattr(of, key) for key in ("action", "remediation", "waits_for", "why")}
    events = [{"at": iso_time(at), "node": name, "text": text} for at, name, text in watched.events]
    summary = {"acts": watched.acts, "events": events, "problems": watched.problems, "jobs": watched.job_news}
    document = statuses.document | {"watch": summary | {"breaker": _breaker_json(watched.breaker)}}
    news = [*watched.job_news, *_event_lines(watched), *watched.ticket_news]
    lines = [*news, *_decision_lines(watched), *_alarms(watched)]
    would_act = not watched.acts and any(each.action != "wait" for each in watched.decisions.values())
    lines += ["No node was changed. Add --act to do this."] if would_act else []
    has_problems = statuses.has_problems or bool(_alarms(watched))
    return Output(document, [*statuses.lines, *([""] if lines else []), *lines], has_problems)


class Log:
    """The lines of a `watch` that keeps running. What was true in the pass before is not said again."""

    def __init__(self) -> None:
        self._said: list[str] | None = None

    def lines(self, watched: Watched) -> list[str]:
        how = "and acting on what it finds" if watched.acts else "without changing any. Add --act to let it act"
        first = [f"Watching {len(watched.nodes)} nodes, {how}."] if self._said is None else []
        standing = [*_decision_lines(watched), *_alarms(watched)]
        news = [
            *_event_lines(watched),
            *watched.ticket_news,
            *(each for each in standing if each not in (self._said or ())),
        ]
        news += ["Nothing waits any more."] if self._said and not standing else []
        self._said = standing
        return [with_the_time(line) for line in (*first, *news)]


def with_the_time(line: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}"


def breaker_plan(breaker: Breaker) -> Output:
    if breaker.tripped_at is None:
        return Output({"breaker": _breaker_json(breaker)}, ["The circuit breaker has not tripped."])
    lines = [f"The circuit breaker tripped at {time.strftime('%Y-%m-%d %H:%M', time.localtime(breaker.tripped_at))}."]
    if breaker.held:
        lines.append(f"After the reset, `watch` drains those of these that still have a fault: {fold(breaker.held)}")
        lines.append("To keep a node in service, silence its cause or put it on hold first.")
    return Output({"breaker": _breaker_json(breaker)}, lines)


def breaker_reset(breaker: Breaker) -> Output:
    return replace(breaker_plan(breaker), lines=["The circuit breaker is reset."])


def drain_plan(plan: HandPlan) -> Output:
    busy = {name: jobs for name, jobs in plan.busy.items() if plan.actions[name] == "drain"}
    running = (f"Goes on running {jobs}: {fold(names)}" for jobs, names in grouped(busy.items()).items())
    return plans.actions(plan.actions, *running, *_refusals(plan))


def resume_plan(plan: HandPlan, *, loads: bool) -> Output:
    steps = f"switched on if it is off, checked, {'put under a short load, ' if loads else ''}and resumed if it passes"
    return plans.actions(plan.actions, *([f"Each is {steps}."] if plan.names("resume") else []), *_refusals(plan))


def _refusals(plan: HandPlan) -> list[str]:
    groups = grouped((name, each.reason) for name, each in plan.refusals.items())
    return table([(f"{fold(names)}:", reason) for reason, names in groups.items()])
