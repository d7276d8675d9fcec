"""One node's bring-up: what its steps share, and how its progress is recorded."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.ssh import probe as host_probe
from provisioning.drivers.ssh.client import SshClient
from provisioning.model.errors import RackctlError
from provisioning.model.host import HostFacts
from provisioning.model.maas import Installation, Machine
from provisioning.model.node import Node
from provisioning.model.profile import Boot, OsDisk
from provisioning.model.status import NodeStatus, State
from provisioning.rules.causes import finding
from provisioning.rules.host import wrong_machine
from provisioning.rules.ownership import in_use_in_maas
from provisioning.site.cloud_init import CloudInitTemplate
from provisioning.workflows.bmc_walk import BmcRun, BmcWalk
from provisioning.workflows.bringup.playbook_runs import PlaybookRuns
from provisioning.workflows.engine.outcomes import Failed, Halt, Held, Outcome
from provisioning.workflows.engine.slots import Slots
from provisioning.workflows.engine.walk import Steps
from provisioning.workflows.tickets import deliver_tickets, queue_ticket


@dataclass(frozen=True)
class BringUpRun(BmcRun):
    maas: Machines
    installation: Installation
    ssh: SshClient
    cloud_init: CloudInitTemplate
    install_slots: Slots
    playbook_runs: PlaybookRuns
    take_over: frozenset[str]


class NodeWalk(BmcWalk):
    def __init__(self, run: BringUpRun, node: Node, steps: Steps, start: NodeStatus) -> None:
        super().__init__(run, node, steps, start)
        self.run, self.maas = run, run.maas
        self.profile = run.site.profiles[str(node.profile)]
        assert self.profile.boot and self.profile.os_disk, "checked before the run"
        self.boot: Boot = self.profile.boot
        self.os_disk: OsDisk = self.profile.os_disk
        self.record_settled = False
        """MAAS was found to hold no unfinished install. Not in the journal, so that each run looks once."""

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        held = self.journal.record(self.node.name).hold is not None
        if held and not self.run.playbook_runs.has_started(self.node.name):
            return Held([])
        return super().attempt(step)

    def publish(self, status: NodeStatus) -> None:
        # An operator's hold is kept apart from the status, so that a released node goes on where it was.
        if status.state is not State.HELD or any(each.blocks for each in status.findings):
            with self.journal.transaction():
                self.journal.set_status(status)
                if status.state is State.READY:
                    self.remember(was_ready=True, attempt={})
                queue_ticket(self.journal, self.node, self.memo, status)
        if status.state is not State.RUNNING:
            # A ticket that cannot be written stays queued, and the end of the run says so.
            with suppress(RackctlError):
                deliver_tickets(self.run.site, self.journal, self.node.name)
        super().publish(status)

    def let_go(self) -> None:
        self.run.install_slots.give_back(self.node.name)
        self.run.playbook_runs.leave(self.node.name)
        super().let_go()

    def reached(self, milestone: str) -> str | None:
        return self.memo.attempt.get(milestone)

    def reach(self, milestone: str, value: str | None = "yes") -> None:
        """Records progress within this attempt. None takes it back."""
        attempt = {key: each for key, each in (self.memo.attempt | {milestone: value}).items() if each}
        self.remember(attempt=attempt)

    def leave_alone_if_in_use(self, machines: Iterable[Machine | None]) -> None:
        for machine in machines:
            if machine and (in_use := in_use_in_maas(machine, self.run.installation.user, self.deployment)):
                raise Halt(Held([in_use]))

    def check_before_write(self) -> None:
        """Somebody can take the machine in MAAS at any time, and its MACs may have been blank at the audit."""
        self.leave_alone_if_in_use(self.maas.with_any_mac(self.memo.macs))

    def machine(self) -> Machine:
        """The node's record as it is now. Stops the node if the record is gone, or has become someone's."""
        machine = self.maas.get(str(self.memo.system_id))
        if machine is None:
            raise Halt(Failed([finding("maas.refused", f"the record {self.memo.system_id} was deleted from MAAS")]))
        self.leave_alone_if_in_use([machine])
        return machine

    def probe(self, *names: str) -> tuple[HostFacts, str]:
        """The named facts and the host key. Stops the node if another machine answers."""
        asked = {name: host_probe.COMMANDS[name] for name in ("hostname", "service_tag", *names)}
        answers = self.run.ssh.run(str(self.memo.address), self.journal.host_keys.get(self.node.name), asked)
        facts = host_probe.parse(answers, asked)
        if stranger := wrong_machine(self.node.name, self.memo.service_tag, facts):
            raise Halt(Failed([stranger]))
        return facts, answers.host_key
