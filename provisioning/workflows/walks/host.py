"""A walk that is recorded as the node's status, and can ask the installed system about itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from provisioning.drivers.ssh import probe as host_probe
from provisioning.drivers.ssh.client import SshClient
from provisioning.model.errors import RackctlError
from provisioning.model.host import HostFacts
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.status import NodeStatus, State
from provisioning.rules.host import wrong_machine
from provisioning.workflows.engine.outcomes import Failed, Halt, Held, Outcome
from provisioning.workflows.engine.walk import Steps
from provisioning.workflows.playbook_runs import PlaybookRuns
from provisioning.workflows.tickets import deliver_tickets, queue_ticket
from provisioning.workflows.walks.leased import LeasedWalk, Run


@dataclass(frozen=True)
class HostRun(Run):
    ssh: SshClient
    playbook_runs: PlaybookRuns


class HostWalk(LeasedWalk):
    def __init__(self, run: HostRun, node: Node, steps: Steps, start: NodeStatus) -> None:
        super().__init__(run, node, steps, start)
        self._ssh, self.playbook_runs = run.ssh, run.playbook_runs
        self.profile = run.site.profile_of(node) or Profile()
        self.changed_tasks: tuple[str, ...] = ()

    @property
    def is_recorded(self) -> bool:
        return True

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        held = self.journal.record(self.node.name).hold is not None
        if held and not self.playbook_runs.has_started(self.node.name):
            return Held([])
        return super().attempt(step)

    def publish(self, status: NodeStatus) -> None:
        # An operator's hold is kept apart from the status, so that a released node goes on where it was.
        by_operator = status.state is State.HELD and not any(each.blocks for each in status.findings)
        if self.is_recorded and not by_operator:
            with self.journal.transaction():
                self.journal.set_status(status)
                if status.state is State.READY:
                    self.remember(was_ready=True, attempt={})
                queue_ticket(self.journal, self.node, self.memo, status)
        if status.state is not State.RUNNING:
            # A ticket that cannot be written stays queued, and the end of the run says so.
            with suppress(RackctlError):
                deliver_tickets(self.site, self.journal, self.node.name)
        super().publish(status)

    def let_go(self) -> None:
        self.playbook_runs.leave(self.node.name)
        super().let_go()

    def probe(self, *names: str, address: str | None = None) -> tuple[HostFacts, str]:
        """The named facts and the host key. Stops the node if another machine answers."""
        asked = {name: host_probe.COMMANDS[name] for name in ("hostname", "service_tag", *names)}
        answers = self._ssh.run(
            str(address or self.memo.address_given(self.node.ip)), self.journal.host_keys.get(self.node.name), asked
        )
        facts = host_probe.parse(answers, asked)
        if stranger := wrong_machine(self.node.name, self.memo.service_tag, facts):
            raise Halt(Failed([stranger]))
        return facts, answers.host_key
