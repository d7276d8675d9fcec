"""The audit step: is this the right server, and is it free to take? It writes only a password that is demanded."""

from provisioning.drivers.redfish.errors import BmcError, Dropped, PasswordChangeRequired, WrongServer
from provisioning.drivers.redfish.identity import tag_without_login
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.model.findings import Finding
from provisioning.model.hardware import Hardware
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.conformance import judge_against_profile
from provisioning.rules.ownership import in_use_by_power, record_conflict
from provisioning.rules.parts_inventory import inventory_of
from provisioning.workflows.bringup.bmc_setup import write_password
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Done, Failed, Held, Outcome
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.identity import record_sighting, record_tag
from provisioning.workflows.node.recording import forget_a_strangers_pin
from provisioning.workflows.node.scheduler import why_busy


def audit(task: BringUpTask) -> Outcome:
    try:
        task.bmc.service_tag()
        hardware = read_hardware(task.session)
    except PasswordChangeRequired as error:
        return _change_password_first(task) or Failed([as_finding(error)])
    except Dropped:
        # Something is there, and may answer the next time.
        raise
    except BmcError as error:
        if isinstance(error, WrongServer):
            forget_a_strangers_pin(task.journal, task.node)
        # Unlike an outage in the middle of the work, this is not waited out.
        return Failed([as_finding(error)])
    if problem := _identity_problem(task, hardware):
        return Failed([problem])
    if "nics" in hardware.unreadable:
        return Failed([finding("bmc.unreadable", f"cannot read the network ports: {hardware.unreadable['nics']}")])
    task.update(macs=list(hardware.ethernet_macs) or task.state.macs)
    if task.journal.parts.get(task.node.name) is None:
        task.journal.parts.set(task.node.name, inventory_of(task.node, hardware))
    if outcome := _check_maas(task) or _claim(task, hardware):
        return outcome
    # Parts and links are stale until the server has been through POST; its model is not.
    against_profile = judge_against_profile(task.node.name, hardware, task.profile)
    wrong_model = [each for each in against_profile if each.cause == "identity.wrong_model"]
    return Failed(wrong_model) if wrong_model else Done()


def _change_password_first(task: BringUpTask) -> Outcome | None:
    """Until then not even the power can be read. The change does not disturb the host."""
    tag = tag_without_login(task.session)
    if tag is None or not task.session.passwords.uses_the_factory_one:
        return None
    if duplicate := record_tag(task, tag):
        return Failed([duplicate])
    task.leave_alone_if_in_use([task.maas.named(task.node.name)])
    return write_password(task, on_demand=True)


def _identity_problem(task: BringUpTask, hardware: Hardware) -> Finding | None:
    if (tag := hardware.service_tag) is None:
        record_sighting(task, None, hardware.power)
        return finding("identity.unknown", "the BMC gives no service tag, so a swapped server could not be noticed")
    return record_sighting(task, tag, hardware.power)


def _check_maas(task: BringUpTask) -> Outcome | None:
    by_mac, by_name = task.machines(), task.maas.named(task.node.name)
    # With blank MACs, the name is all there is to go by.
    task.leave_alone_if_in_use(by_mac if task.state.macs else [by_name])
    conflict = record_conflict(task.node.name, task.state.service_tag, by_mac, by_name, task.state.former_tags)
    return Failed([conflict]) if conflict and task.state.macs else None


def _claim(task: BringUpTask, hardware: Hardware) -> Outcome | None:
    if task.state.claimed:
        return None
    in_use = in_use_by_power(hardware.power, found_running_before=task.state.found_running)
    if in_use and not task.state.maintenance.borrowed and task.node.name not in task.run.take_over:
        task.change(transitions.found_running)
        return Held([in_use])
    # --take-over does not overrule the scheduler.
    if in_use and (busy := why_busy(task.context.scheduler, task.node.name, assumes_idle=True)):
        return Held([in_use, busy])
    task.change(transitions.claimed)
    return None
