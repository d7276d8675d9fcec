"""Reads or changes the power of nodes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from provisioning.drivers.maas.errors import MaasError
from provisioning.drivers.maas.machines import Machines
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.maas import UNUSED, Machine, Status
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.node_state import PowerOrder
from provisioning.model.status import NodeStatus, State
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.ownership import claim_to
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.identity import record_sighting
from provisioning.workflows.node.locks import require_leases
from provisioning.workflows.node.scheduler import require_idle, why_busy
from provisioning.workflows.node.task import NodeTask, Options, Steps

_WAY_OFF = {"off": "ForceOff", "cycle": "ForceOff", "shutdown": "GracefulShutdown", "reboot": "GracefulShutdown"}
_ENDS_ON = ("on", "cycle", "reboot")


@dataclass(frozen=True)
class PowerResult:
    name: str
    power: Power | None
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class PowerChange:
    action: str
    boot_from: str | None = None
    in_service: bool = False
    """--in-service: the operator has drained the nodes."""

    @property
    def interrupts_unasked(self) -> bool:
        return self.action in _WAY_OFF and not self.in_service


def read_power(context: Context, nodes: Sequence[Node]) -> list[PowerResult]:
    def read_one(node: Node) -> PowerResult:
        try:
            with context.reading_bmc(node) as bmc:
                return PowerResult(node.name, bmc.power())
        except BmcError as error:
            return PowerResult(node.name, None, [as_finding(error)])

    context.bmc_logins(nodes)
    return context.in_parallel(read_one, nodes)


def check_power_change(context: Context, nodes: Sequence[Node], change: PowerChange) -> None:
    if change.boot_from and change.action not in _ENDS_ON:
        raise RackctlError("--boot only works with on, cycle and reboot. Leave it out.")
    records = [context.journal.record(node.name) for node in nodes]
    if (in_use := [each.status.name for each in records if lifecycle.has_system(each)]) and change.interrupts_unasked:
        raise RackctlError(f"{fold(in_use)} may be running jobs. Drain them, then add --in-service.")
    if change.action in _WAY_OFF:
        require_idle(context, (each.status.name for each in records if lifecycle.may_run_jobs(each)), drained=False)


def change_power(
    context: Context, nodes: Sequence[Node], change: PowerChange, on_status: Callable[[NodeStatus], None]
) -> list[PowerResult]:
    context.bmc_logins(nodes)
    require_leases(context.journal, [node.name for node in nodes])
    check_power_change(context, nodes, change)
    options, steps = Options(on_status, assumes_idle=change.in_service), _steps(change, _maas_if_usable(context))
    tasks = [NodeTask(context, options, node, steps, NodeStatus(node.name, "identify")) for node in nodes]
    context.executor().run(tasks)
    end = Power.ON if change.action in _ENDS_ON else Power.OFF
    return [
        PowerResult(task.node.name, end if task.status.state is State.READY else None, task.status.findings)
        for task in tasks
    ]


def _maas_if_usable(context: Context) -> Machines | None:
    """Power must work without MAAS too."""
    try:
        return context.maas
    except RackctlError:
        return None


def _steps(change: PowerChange, maas: Machines | None) -> Steps[NodeTask]:
    steps: dict[str, Callable[[NodeTask], Outcome]] = {"identify": lambda task: _identify(task, change, maas)}
    if change.action in _WAY_OFF:
        steps["power off"] = lambda task: task.power.turn_off(_WAY_OFF[change.action]) or Done()
    if change.action in _ENDS_ON:
        steps["power on"] = lambda task: task.power.turn_on(change.boot_from) or Done()
    return steps


def _identify(task: NodeTask, change: PowerChange, maas: Machines | None) -> Outcome:
    """A BMC that does not answer at all is reported at once."""
    machines = None
    try:
        tag, power = task.bmc.service_tag(), task.bmc.power()
        if duplicate := record_sighting(task, tag, power):
            return Failed([duplicate])
        with suppress(MaasError):
            if maas:
                machines = maas.with_any_mac(task.state.macs or read_hardware(task.session).ethernet_macs)
    except BmcError as error:
        return Failed([as_finding(error)])
    if change.interrupts_unasked and power is not Power.OFF and (reason := _why_in_use(task, machines)):
        return Failed([finding("node.may_run_jobs", reason)])
    # The journal may be older than the machine's system, so only MAAS can confirm that it is blank.
    is_blank = machines is not None and all(each.status in UNUSED for each in machines)
    may_cut_a_job = change.action in _WAY_OFF and not is_blank
    if may_cut_a_job and (busy := why_busy(task.context.scheduler, task.node.name, assumes_idle=True)):
        return Failed([busy])
    if change.action in _ENDS_ON and (reason := _why_installing(task, machines)):
        return Failed([finding("node.installing", reason)])
    task.change(transitions.power_ordered, PowerOrder(task.context.clock.now(), change.action not in _ENDS_ON))
    return Done()


def _why_in_use(task: NodeTask, machines: Sequence[Machine] | None) -> str | None:
    for machine in machines or ():
        is_ours = (claim := claim_to(machine, task.state)) is not None and claim.is_of(machine)
        if machine.status is Status.DEPLOYED or not (machine.status in UNUSED or is_ours):
            return str(machine)
    return "it was running when it was first seen" if task.state.found_running and not task.state.claimed else None


def _why_installing(task: NodeTask, machines: Sequence[Machine] | None) -> str | None:
    if machines is None and task.state.deploy_requested and not task.state.address:
        return "its install has not ended, and MAAS cannot be asked about it"
    return next((str(each) for each in machines or () if each.status is Status.DEPLOYING and each.netboot), None)
