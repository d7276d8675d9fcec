"""The enlist and commission steps, which give a node one Ready machine in MAAS, with manual power."""

from provisioning.model.maas import Machine, Status
from provisioning.model.node_state import Checkpoint
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import judge_mixture, set_up_by_hand
from provisioning.rules.ownership import record_conflict
from provisioning.workflows.bringup.boot_failure import failed_commissioning, interrupted
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer


def enlist(task: BringUpTask) -> Outcome:
    if task.reached(Checkpoint.KEEPS_ITS_SYSTEM):
        return Done()
    # From here on, most of the time goes in waiting for MAAS, which needs no login slot.
    task.session.close()
    name, mac = task.node.name, str(task.state.boot_mac)
    found = task.machines()
    task.leave_alone_if_in_use(found)
    if conflict := record_conflict(name, task.state.service_tag, found, task.maas.named(name), task.state.former_tags):
        return Failed([conflict])
    if not found:
        task.log_intent(f"create a MAAS record with {mac}")
        task.maas.create(name, mac)
    elif found[0].interface(mac) is None:
        return Failed([finding("maas.record_conflict", f"{found[0]}, but lacks the boot port's MAC {mac}")])
    elif _needs_renaming(task, found[0]) and (outcome := task.unlock(found[0])):
        return outcome
    elif not _put_right(task, found[0]):
        task.update(system_id=found[0].system_id)
        return Done()
    if_late = f"the record of {name} does not read back as it was written"
    return task.read_back(Timer.MAAS_RECORD, "reading the MAAS record back", if_late)


def _needs_renaming(task: BringUpTask, machine: Machine) -> bool:
    return (machine.hostname, machine.power_type) != (task.node.name, "manual")


def _put_right(task: BringUpTask, machine: Machine) -> bool:
    """Makes one change to a record that enlisted itself or is left from an earlier attempt. False if none is needed."""
    if _needs_renaming(task, machine):
        if machine.power_type == "ipmi":
            task.note(finding("maas.self_enlisted", f"MAAS knew it as {machine.hostname}, with IPMI power"))
        task.log_intent(f"adopt the MAAS record {machine.system_id}")
        task.maas.adopt(machine.system_id, task.node.name)
    elif machine.status in (Status.COMMISSIONING, Status.TESTING):
        task.log_intent("abort a commissioning that is not ours")
        task.maas.abort(machine.system_id)
    elif machine.status is Status.FAILED_TESTING:
        # MAAS commissions no machine in this state. The tests run again with the commissioning.
        task.log_intent("clear the failed tests")
        task.maas.override_failed_testing(machine.system_id)
    else:
        return False
    return True


def commission(task: BringUpTask) -> Outcome:
    if task.reached(Checkpoint.KEEPS_ITS_SYSTEM):
        return Done()
    machine = task.machine()
    if not task.reached(Checkpoint.COMMISSIONING):
        # The rack's power limit comes first, because MAAS's own deadline starts with the request.
        if outcome := task.power.turn_off() or task.power.await_power_budget():
            return outcome
        if machine.status is not Status.COMMISSIONING:
            by_hand = task.without_ours(machine)
            keep_network = not task.resets_network and bool(set_up_by_hand(by_hand, task.node.ip))
            if keep_network and (mixture := judge_mixture(by_hand, task.node.ip, task.profile.network)):
                return Failed([mixture])
            task.log_intent("commission in MAAS" + (", keeping its network" if keep_network else ""))
            task.maas.commission(machine.system_id, keep_network=keep_network)
            machine = task.machine()
        if machine.status is not Status.COMMISSIONING:
            if_late = f"{machine}, though it was told to commission"
            return task.read_back(Timer.MAAS_RECORD, "asking MAAS to commission", if_late)
        task.reach(Checkpoint.COMMISSIONING)
    if machine.status is Status.COMMISSIONING and not task.reached(Checkpoint.BOOTED_TO_COMMISSION):
        if outcome := task.power.turn_on(task.boot.method):
            return outcome
        task.reach(Checkpoint.BOOTED_TO_COMMISSION)
        task.session.close()
    return _await_result(task, machine)


def _await_result(task: BringUpTask, machine: Machine) -> Outcome:
    if machine.status is Status.READY:
        return Done()
    if machine.status is Status.NEW:
        return _once_more(task, machine) if machine.passed_commissioning else interrupted(task, machine)
    summary = str(machine)
    if machine.status in (Status.COMMISSIONING, Status.TESTING):
        if not task.timers.overdue(Timer.COMMISSION, task.deadlines.commission):
            return Wait(task.polling.maas, machine.status_name.lower())
        summary += f" after {task.deadlines.commission:g} s"
    return failed_commissioning(task, machine, summary)


def _once_more(task: BringUpTask, machine: Machine) -> Outcome:
    """After an enlistment that was cut short, the first commissioning ends in New, and the second in Ready."""
    if task.reached(Checkpoint.COMMISSIONED_TO_NEW):
        return Failed([finding("maas.refused", f"{machine}, though it has passed its commissioning twice")])
    with task.journal.transaction():
        task.reach(Checkpoint.COMMISSIONED_TO_NEW)
        task.take_back(Checkpoint.COMMISSIONING, Checkpoint.BOOTED_TO_COMMISSION)
    task.timers.stop(Timer.COMMISSION)
    return Wait(0, "commissioning once more")
