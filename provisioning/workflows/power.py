"""Reads or changes the power of nodes on an operator's word."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.session import Session
from provisioning.journal.journal import Journal, Record
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus, State
from provisioning.site.folder import Site
from provisioning.workflows.bmc_access import bmc_access
from provisioning.workflows.bmc_walk import BmcRun, BmcWalk
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome
from provisioning.workflows.engine.scheduler import in_parallel, run_to_the_end
from provisioning.workflows.engine.walk import Steps
from provisioning.workflows.failures import as_finding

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
    """The operator vouches that the nodes in service run no jobs."""


def read_power(site: Site, nodes: Sequence[Node]) -> list[PowerResult]:
    cancel, logins = threading.Event(), site.bmc_logins(nodes)
    with Journal(site.state_folder) as journal:
        access = bmc_access(site, journal.certificates, cancel)

        def read_one(node: Node) -> PowerResult:
            tag = node.service_tag or journal.record(node.name).memo.service_tag
            try:
                with Session(node.endpoint, logins[node.name], access) as session:
                    return PowerResult(node.name, Control(session, tag).power())
            except BmcError as error:
                return PowerResult(node.name, None, [as_finding(error)])

        return in_parallel(read_one, nodes, site.settings.limits.workers, cancel)


def check_power_change(site: Site, nodes: Sequence[Node], change: PowerChange) -> None:
    if change.boot_from and change.action not in _ENDS_ON:
        raise RackctlError("--boot goes with on, cycle and reboot. Leave it out.")
    with Journal(site.state_folder) as journal:
        _refuse_if_unsafe([journal.record(node.name) for node in nodes], change)


def _refuse_if_unsafe(records: Sequence[Record], change: PowerChange) -> None:
    in_service = [each.status.name for each in records if _may_run_jobs(each)]
    if in_service and change.action in _WAY_OFF and not change.in_service:
        raise RackctlError(f"{fold(in_service)} may be running jobs. Drain them, then add --in-service.")
    installing = [each.status.name for each in records if each.memo.deploy_requested and not each.memo.address]
    if installing and change.action in _ENDS_ON:
        raise RackctlError(
            f"{fold(installing)} would boot into the installer without the check that it spares the data disks. "
            "Run `rackctl up` instead."
        )


def _may_run_jobs(record: Record) -> bool:
    return record.memo.was_ready or record.hold is not None or record.status.state is State.HELD


def change_power(
    site: Site, nodes: Sequence[Node], change: PowerChange, on_status: Callable[[NodeStatus], None]
) -> list[PowerResult]:
    names, logins = [node.name for node in nodes], site.bmc_logins(nodes)
    with Journal(site.state_folder) as journal:
        if driven := set(names) - set(journal.lease(names)):
            raise RackctlError(f"Another command is driving {fold(driven)}. Wait for it, or `rackctl hold` them.")
        _refuse_if_unsafe([journal.record(name) for name in names], change)
        run = BmcRun(site, journal, bmc_access(site, journal.certificates, threading.Event()), logins, on_status)
        walks = [BmcWalk(run, node, _steps(change), NodeStatus(node.name, "identify")) for node in nodes]
        run_to_the_end(walks, site.settings.limits.workers, run.cancel)
    end = Power.ON if change.action in _ENDS_ON else Power.OFF
    return [
        PowerResult(walk.node.name, end if walk.status.state is State.READY else None, walk.status.findings)
        for walk in walks
    ]


def _steps(change: PowerChange) -> Steps:
    steps: dict[str, Callable[[BmcWalk], Outcome]] = {"identify": _identify}
    if change.action in _WAY_OFF:
        steps["power off"] = lambda walk: walk.turn_off(_WAY_OFF[change.action]) or Done()
    if change.action in _ENDS_ON:
        steps["power on"] = lambda walk: walk.turn_on(change.boot_from) or Done()
    return steps


def _identify(walk: BmcWalk) -> Outcome:
    """A BMC that does not answer at all is reported at once."""
    try:
        tag = walk.bmc.service_tag()
    except BmcError as error:
        return Failed([as_finding(error)])
    walk.remember(service_tag=tag)
    return Done()
