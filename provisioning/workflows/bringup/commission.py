"""The commission step: MAAS is told first, and then the server is booted from the network."""

from provisioning.model.maas import Machine, Status
from provisioning.rules.causes import finding
from provisioning.workflows.bringup.boot_failure import explain_failed_boot
from provisioning.workflows.bringup.node_walk import NodeWalk
from provisioning.workflows.engine.outcomes import Done, Outcome, Wait


def commission(walk: NodeWalk) -> Outcome:
    if walk.reached("installed"):
        return Done()
    machine = walk.machine()
    if not walk.reached("commissioning"):
        # The turn to power on comes first, because MAAS's own deadline starts with the request.
        if outcome := walk.turn_off() or walk.await_power_budget():
            return outcome
        if machine.status is not Status.COMMISSIONING:
            walk.announce("commission in MAAS")
            walk.maas.commission(machine.system_id)
            machine = walk.machine()
        if machine.status is not Status.COMMISSIONING:
            late = finding("maas.refused", f"{machine}, though it was told to commission")
            return walk.wait("asking MAAS to commission", walk.polling.maas, walk.deadlines.outage, late)
        walk.reach("commissioning")
    if machine.status is Status.COMMISSIONING and not walk.reached("booted to commission"):
        if outcome := walk.turn_on(walk.boot.method):
            return outcome
        walk.reach("booted to commission")
        walk.session.close()
    return _await_result(walk, machine)


def _await_result(walk: NodeWalk, machine: Machine) -> Outcome:
    if machine.status is Status.READY:
        return Done()
    summary = str(machine)
    if machine.status in (Status.COMMISSIONING, Status.TESTING):
        if not walk.overdue("commission", walk.deadlines.commission):
            return Wait(walk.polling.maas, machine.status_name.lower())
        summary += f" after {walk.deadlines.commission:g} s"
    stage = "testing" if machine.status is Status.FAILED_TESTING else "commissioning"
    return explain_failed_boot(
        walk, machine, "commission.failed", summary, lambda: walk.maas.failed_scripts(machine.system_id, stage)
    )
