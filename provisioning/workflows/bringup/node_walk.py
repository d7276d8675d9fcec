"""One node's bring-up: its progress within an attempt, and its record in MAAS."""

from collections.abc import Iterable
from dataclasses import dataclass

from provisioning.drivers.maas.machines import Machines
from provisioning.model.maas import Installation, Machine
from provisioning.model.node import Node
from provisioning.model.profile import Boot, OsDisk
from provisioning.model.status import NodeStatus
from provisioning.rules.causes import finding
from provisioning.rules.ownership import in_use_in_maas
from provisioning.site.cloud_init import CloudInitTemplate
from provisioning.workflows.engine.outcomes import Failed, Halt, Held
from provisioning.workflows.engine.slots import Slots
from provisioning.workflows.engine.walk import Steps
from provisioning.workflows.walks.bmc import BmcRun, BmcWalk
from provisioning.workflows.walks.host import HostRun, HostWalk


@dataclass(frozen=True)
class BringUpRun(HostRun, BmcRun):
    maas: Machines
    installation: Installation
    cloud_init: CloudInitTemplate
    install_slots: Slots
    take_over: frozenset[str]


class NodeWalk(HostWalk, BmcWalk):
    def __init__(self, run: BringUpRun, node: Node, steps: Steps, start: NodeStatus) -> None:
        super().__init__(run, node, steps, start)
        self.run, self.maas = run, run.maas
        assert self.profile.boot and self.profile.os_disk, "checked before the run"
        self.boot: Boot = self.profile.boot
        self.os_disk: OsDisk = self.profile.os_disk
        self.record_settled = False
        """MAAS was found to hold no unfinished install. Not in the journal, so that each run looks once."""

    def let_go(self) -> None:
        self.run.install_slots.give_back(self.node.name)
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
