"""The short load before a node is given back. Some nodes pass every idle check, and fail under load."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from provisioning.checks import gpus
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.findings import Finding, Retest, Severity, any_blocks
from provisioning.model.host import Output
from provisioning.model.verdicts import Source
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.watch.decisions import LOAD_FAILED
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.failures import as_finding
from provisioning.workflows.health.single_node_tests import (
    TESTS,
    Result,
    add_results,
    can_be_loaded,
    judge_alone,
    run_short_load,
)
from provisioning.workflows.node.assessment import Assessment, observation
from provisioning.workflows.node.recording import begin_assessment
from provisioning.workflows.watch.task import ReturnTask

_SECONDS_THAT_A_PASS_HOLDS = 3600


def may_clear(task: ReturnTask, found: Finding) -> bool:
    """A test that the node has failed is run again only after a repair, or when an operator asks."""
    return found.cause == LOAD_FAILED or (found.retest is Retest.BURN_IN and task.may_retest)


def put_under_load(task: ReturnTask) -> Outcome:
    before, began = task.assessment, task.context.clock.monotonic()
    assert before
    latched = task.journal.verdicts.health_history(task.node.name).latched_findings
    failed_tests = [test for test in TESTS if any_blocks(latched.get(test, ()))]
    report = before.readings[gpus.REPORT]
    if not (can_be_loaded(before) and (task.context.settings.watch.load_seconds or failed_tests)):
        # No load could ever clear a failed one.
        _record(task, begin_assessment(task.context, task.node), {}, [], began)
        return Done()
    if not task.order.loads or _has_just_passed(task):
        return Done()
    if why_not := task.why_in_use() or (report and report.is_busy and "its GPUs are in use"):
        if not task.order.is_by_hand:
            return Failed([finding("node.runs_jobs", why_not)])
        task.context.notices.append(f"{task.node.name} was not put under load, since {why_not}.")
        return Done()
    task.log_intent("put it under load")
    results, troubles = {}, list[Finding]()
    after = begin_assessment(task.context, task.node)
    try:
        results = _run_tests(task, before, failed_tests)
        after = task.host.examine(asks_bmc=task.options.uses_bmc)
        troubles += (each for seen in after.seen.values() for each in seen.findings if each.blocks)
    except SshError as error:
        troubles.append(as_finding(error))
    troubles += (one for each in results.values() for one in each.findings if one.severity is Severity.UNKNOWN)
    _record(task, after, results, troubles, began)
    return Failed([]) if any_blocks(task.notes) else Done()


def _has_just_passed(task: ReturnTask) -> bool:
    """And something else then kept it from being resumed."""
    loaded_at = task.state.fault_drain.loaded_at if task.state.fault_drain else None
    is_recent = loaded_at is not None and 0 <= task.context.clock.now() - loaded_at < _SECONDS_THAT_A_PASS_HOLDS
    return is_recent and not any_blocks(task.notes)


def _run_tests(task: ReturnTask, node: Assessment, failed_tests: Sequence[str]) -> dict[str, Result]:
    """One that it has failed runs in full, since a shorter run would prove less than that failure did."""
    settings = task.context.settings

    def run_there(commands: Mapping[str, str], seconds: float) -> Mapping[str, Output]:
        task.require_drained_and_idle()
        return task.host.run_until_cancelled(commands, seconds)

    results = {test: TESTS[test](settings.burn_in, node, run_there) for test in failed_tests}
    results = results or run_short_load(settings.burn_in, settings.watch.load_seconds, node, run_there)
    judge_alone(results, node)
    return results


def _record(
    task: ReturnTask, after: Assessment, results: dict[str, Result], troubles: Sequence[Finding], began: float
) -> None:
    """What shows only under load would pass with the next idle check, so it is kept as a failed load."""
    add_results(after, results, began)
    lines = [f"{each.cause}: {each.evidence[0]}" for each in troubles]
    failed = [replace(finding(LOAD_FAILED, *lines), retest=Retest.RESUME)] if lines else []
    with task.journal.transaction():
        task.take_verdict(after.add(Source.LOAD, observation(failed, began)))
        if drain := task.state.fault_drain:
            task.change(
                transitions.fault_drain_progressed,
                may_retest=False,
                failed_loads=drain.failed_loads + bool(failed),
                loaded_at=None if any_blocks(task.notes) else task.context.clock.now(),
            )
        for test, result in results.items():
            task.journal.log(
                task.node.name, "burn-in", f"{test} {'failed' if any_blocks(result.findings) else 'passed'}"
            )
