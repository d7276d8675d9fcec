"""A node's installed system, over SSH."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from provisioning.checks import system
from provisioning.checks.system import HostFacts, wrong_machine
from provisioning.model.findings import Finding
from provisioning.model.host import Answers, Output
from provisioning.model.verdicts import Source
from provisioning.rules import lifecycle, transitions
from provisioning.workflows.engine.outcomes import Failed, Halt
from provisioning.workflows.node.assessment import Assessment, bmc_troubles
from provisioning.workflows.node.bmc_check import check_bmc
from provisioning.workflows.node.recording import begin_assessment

if TYPE_CHECKING:
    from provisioning.workflows.node.task import NodeTask


class Host:
    def __init__(self, task: NodeTask) -> None:
        self._task = task

    def _ask(self, commands: Mapping[str, str], seconds: float | None = None, address: str | None = None) -> Answers:
        task = self._task
        address = str(address or task.state.address_given(task.node.ip))
        return task.context.ssh.run(address, task.journal.host_keys.get(task.node.name), commands, seconds)

    def run_until_cancelled(self, commands: Mapping[str, str], seconds: float) -> Mapping[str, Output]:
        """For long commands that may be cut off at any point."""
        task = self._task
        address, host_key = str(task.state.address_given(task.node.ip)), task.journal.host_keys.get(task.node.name)
        return task.context.ssh.run(address, host_key, commands, seconds, task.context.cancel).outputs

    def run(self, commands: Mapping[str, str], seconds: float | None = None) -> Mapping[str, Output]:
        return self._ask(commands, seconds).outputs

    def probe(self, *names: str, address: str | None = None) -> tuple[HostFacts, str]:
        """The named facts and the host key. Stops the node if another machine answers."""
        asked = {name: system.COMMANDS[name] for name in ("hostname", "service_tag", *names)}
        facts = system.parse(answers := self._ask(asked, address=address), asked)
        name, state = self._task.node.name, self._task.state
        if stranger := wrong_machine(name, state.service_tag, facts, state.former_names):
            raise Halt(Failed([stranger]))
        return facts, answers.host_key

    def examine(self, *, asks_bmc: bool, mended: bool = False) -> Assessment:
        """Runs the health checks. If the BMC is not asked, what it last said stands."""
        task = self._task
        assessment = begin_assessment(task.context, task.node, mended=mended)
        assessment.assess(self._ask(assessment.commands()))
        if asks_bmc and assessment.was_reached and assessment.checks_bmc:
            check_bmc(assessment, task.session, task.site)
        return assessment

    def record_verdict(self, assessment: Assessment) -> tuple[Finding, ...]:
        """Returns all that the checks now hold against the node."""
        task = self._task
        with task.journal.transaction():
            verdict = assessment.record()
            if assessment.confirms_tag and task.state.service_tag:
                task.change(transitions.tag_read, task.node, task.state.service_tag)
        return verdict

    def take_verdict(self, assessment: Assessment) -> None:
        """Stores it, and puts it in place of the task's earlier notes from the checks."""
        task, verdict = self._task, self.record_verdict(assessment)
        task.notes = list(lifecycle.after_check(task.state, task.notes, verdict, clears_steps=False))

    def store_bmc_troubles(self, failed: Failed, began: float) -> Failed:
        task = self._task
        if (seen := bmc_troubles(failed.findings, began)) is None:
            return failed
        self.take_verdict(begin_assessment(task.context, task.node).add(Source.BMC, seen))
        # They have stopped the step, even if a silence sets them aside in the verdict.
        return Failed([*(each for each in task.notes if each.blocks), *failed.findings])
