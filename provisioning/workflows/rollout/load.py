"""The short load after a change of software. A canary also gets it before, and must not have become slower."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from provisioning.model.findings import Finding, Severity, any_blocks
from provisioning.model.host import Output
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.software import judge_speeds, typical_speeds
from provisioning.workflows.engine.outcomes import Failed, Halt
from provisioning.workflows.health.single_node_tests import (
    Result,
    add_results,
    can_be_loaded,
    judge_alone,
    run_rdma,
    run_short_load,
)
from provisioning.workflows.node.assessment import Assessment
from provisioning.workflows.node.recording import begin_assessment

if TYPE_CHECKING:
    from provisioning.workflows.rollout.task import RolloutTask


class Load:
    def __init__(self, task: RolloutTask) -> None:
        self._task, self._settings = task, task.context.settings

    def measure_before(self, node: Assessment) -> None:
        """What the test finds now is held against the node, and not against the change."""
        task = self._task
        is_sound = not any_blocks(node.conclude().findings)
        if task.is_canary and task.is_untouched and is_sound and self._applies_to(node):
            results, speeds = self._run(node, with_rdma=True)
            self._record(results, node)
            task.change(transitions.rollout_progressed, speeds_before=speeds)

    def run_after(self, node: Assessment) -> list[Finding]:
        """Returns what no health check will show. The tests' own findings are stored for those checks."""
        before = self._task.state.maintenance.speeds_before or {}
        if not self._applies_to(node):
            return []
        most, with_rdma = self._settings.software.max_slowdown, "rdma_gbit" in before
        results, speeds = self._run(node, with_rdma=with_rdma)
        if any(judge_speeds(before, speeds, most)) and not any(any_blocks(each.findings) for each in results.values()):
            # One slow run can be chance.
            results, again = self._run(node, with_rdma=with_rdma)
            speeds |= {kind: max(each, speeds.get(kind, 0)) for kind, each in again.items()}
        self._record(results, node)
        unknown = (one for each in results.values() for one in each.findings if one.severity is Severity.UNKNOWN)
        return [*judge_speeds(before, speeds, most), *unknown]

    def _applies_to(self, node: Assessment) -> bool:
        return bool(self._settings.software.load_seconds) and can_be_loaded(node)

    def _run(self, node: Assessment, *, with_rdma: bool) -> tuple[dict[str, Result], dict[str, float]]:
        """The adapters are only timed: many nodes lack a perftest that can reach a GPU."""
        task, full, seconds = self._task, self._settings.burn_in, self._settings.software.load_seconds

        def run_there(commands: Mapping[str, str], seconds: float) -> Mapping[str, Output]:
            task.check_before_write()
            return task.host.run_until_cancelled(commands, seconds)

        if node.has_gpu_processes:
            raise Halt(
                Failed([finding("node.runs_jobs", "its GPUs are in use, though the scheduler has no job there")])
            )
        task.log_intent("put it under load")
        results = run_short_load(full, seconds, node, run_there)
        speeds = {key: at for each in results.values() for key, at in each.speeds.items()}
        if with_rdma:
            speeds |= run_rdma(full.model_copy(update={"seconds": seconds}), node, run_there).speeds
        return results, typical_speeds(speeds)

    def _record(self, results: Mapping[str, Result], node: Assessment) -> None:
        judge_alone(results, node)
        add_results(tested := begin_assessment(self._task.context, self._task.node), results, node.began)
        self._task.host.record_verdict(tested)
