"""Takes a node out of service for a reimage, or after a swap. Every check comes before anything is lost."""

from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.drivers.ssh import install_commands
from provisioning.drivers.ssh.errors import SshError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Hardware, Power
from provisioning.model.maas import UNUSED, Disk, Machine
from provisioning.model.node_state import Progress, Reprovision
from provisioning.model.secret import redact
from provisioning.model.triage import Evidence
from provisioning.rules import lifecycle, transitions
from provisioning.rules.causes import finding
from provisioning.rules.foreign_jobs import living_foreign_jobs
from provisioning.rules.maas_network import judge_before_release, judge_replaced_ports, set_up_by_hand
from provisioning.rules.os_disk import data_drive_finding, holds_data
from provisioning.rules.ownership import record_conflict
from provisioning.rules.triage.diagnosis import shown_by_the_bmc
from provisioning.workflows.bringup.prepare import release
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Failed, Halt, Outcome
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding
from provisioning.workflows.triage.archive import extend_timeline, save_files

_SECONDS_TO_EXPORT = 300


def take_out_of_service(task: BringUpTask) -> Outcome | None:
    if (reprovision := task.state.reprovision) is None or reprovision.is_out_of_service:
        return None
    if not task.may_be_taken_out:
        if _has_logs_to_save(reprovision) and (refusal := _reason_not_to(task)):
            return refusal
        if reprovision.discards_record and (refusal := _spare_its_network(task)):
            return refusal
        task.may_be_taken_out = True
    return _stop(task, reprovision) or _part_from_the_record(task, task.state.reprovision or reprovision)


def _has_logs_to_save(reprovision: Reprovision) -> bool:
    return reprovision.reinstalls and reprovision.progress is not Progress.LOGS_SAVED


def _old_record(task: BringUpTask) -> Machine | None:
    return task.maas.get(task.state.system_id) if task.state.system_id else None


def _spare_its_network(task: BringUpTask) -> Failed | None:
    """A record with a bond or VLANs is not deleted. It stays once somebody has given it the new MACs."""
    old = task.without_ours(whole) if (whole := _old_record(task)) else None
    # A server that is new in this place has no claim to the one address of the server before it.
    ip = task.node.ip or (old.address(None) if old and not task.state.was_ready else None)
    if old is None or task.resets_network or not set_up_by_hand(old, ip):
        return None
    if replaced := judge_replaced_ports(old, ip, task.state.macs):
        return Failed([replaced])
    task.change(transitions.reprovision_progressed, discards_record=False)
    return None


def _reason_not_to(task: BringUpTask) -> Failed | None:
    state, name = task.state, task.node.name
    try:
        task.bmc.service_tag()
        evidence = Evidence(read_hardware(task.session), post=task.bmc.post_progress())
        found = living_foreign_jobs(task.bmc.jobs(), state.bmc_update.job_ids)
    except BmcError as error:
        return Failed([as_finding(error)])
    assert evidence.hardware
    macs = evidence.hardware.ethernet_macs or state.macs
    if state.boot_mac and state.boot_mac not in macs:
        return Failed([finding("identity.changed", f"it no longer has the MAC {state.boot_mac} that it booted from")])
    machines = task.maas.with_any_mac(macs)
    task.leave_alone_if_in_use(machines)
    if conflict := record_conflict(name, state.service_tag, machines, task.maas.named(name), state.former_tags):
        found.append(conflict)
    if any(each.status not in UNUSED for each in machines) and task.maas.erases_on_release():
        found.append(finding("maas.erases_on_release", f"{machines[0]}, and must be released to be installed again"))
    network, subnets = task.profile.network, task.installation.subnets
    for machine in [] if task.resets_network else map(task.without_ours, machines):
        found += filter(None, [judge_before_release(machine, task.node.ip, network, macs, subnets)])
    found += [] if name in task.run.wipes else _data_drives_that_fit(task, evidence.hardware)
    if evidence.hardware.power is Power.ON:
        found += shown_by_the_bmc(task.node, task.profile, evidence, task.site.settings.triage.rules)
    if not found:
        task.update(macs=list(macs))
    return Failed(found) if found else None


def _data_drives_that_fit(task: BringUpTask, hardware: Hardware) -> list[Finding]:
    """MAAS has no record of the data drives, so with the system down only the BMC shows a rule that fits one."""
    rule, state = task.profile.os_disk, task.state
    assert rule
    disks = [Disk(0, each.id, each.model, each.serial, None, each.size_bytes or 0) for each in hardware.drives or ()]
    fitting = (each for each in disks if each.size_bytes and rule.describes(each.model, each.serial, each.size_bytes))
    return [data_drive_finding(each, rule) for each in fitting if holds_data(each, disks, state, task.profile)][:1]


def _stop(task: BringUpTask, reprovision: Reprovision) -> Outcome | None:
    """A new node that only had a part swapped is left to the audit, which decides whether it is ours."""
    if not (task.state.was_ready or reprovision.reinstalls):
        return None
    is_on, record = task.bmc.power() is not Power.OFF, task.record
    if lifecycle.may_run_jobs(record) and not task.is_stopping:
        assumes_idle = task.options.assumes_idle or not (is_on and lifecycle.may_be_in_service(record))
        if outcome := task.drain.await_idle(fresh=False, assumes_idle=assumes_idle):
            task.session.close()
            return outcome
    task.check_before_write()
    task.is_stopping = True
    if not reprovision.has_begun:
        with task.journal.transaction():
            task.change(transitions.reprovision_begun)
            task.is_recorded = True
            task.publish(task.status)
    if _has_logs_to_save(reprovision):
        _save_and_export(task, is_on=is_on)
        task.change(transitions.reprovision_progressed, progress=Progress.LOGS_SAVED)
    return task.power.shut_down()


def _save_and_export(task: BringUpTask, *, is_on: bool) -> None:
    name = task.node.name
    if not is_on or task.state.lost_network or task.journal.host_keys.get(name) is None:
        return
    try:
        task.host.probe()
        secrets = task.context.secrets
        logs = {f"{log}.log": redact(each.text, secrets) for log, each in task.host.run(install_commands.LOGS).items()}
        task.journal.log(name, "saved", f"saved the logs in {save_files(task.site, name, 'reimage', logs).name}")
        task.log_intent("export the pools")
        task.change(transitions.reprovision_progressed, pools_are_exported=True)
        exported = task.host.run({"export": install_commands.EXPORT_POOLS}, _SECONDS_TO_EXPORT).get("export")
        if exported is None or exported.status:
            said = exported.text[-300:] if exported else ""
            task.note(finding("node.not_saved", f"the pool was not exported: {said}"))
    except SshError as error:
        task.note(finding("node.not_saved", f"no log was saved, and no pool exported: {error}"))
    except Halt as stranger:
        assert isinstance(stranger.outcome, Failed)
        task.note(finding("node.not_saved", *stranger.outcome.findings[0].evidence))


def _part_from_the_record(task: BringUpTask, reprovision: Reprovision) -> Outcome | None:
    if reprovision.discards_record and (old := _old_record(task)):
        task.leave_alone_if_in_use([old])
        extend_timeline(task.journal, task.node.name, Evidence(maas_events=tuple(task.maas.events(old.system_id))))
        if outcome := task.unlock(old):
            return outcome
        task.log_intent(f"delete the MAAS record {old.system_id}, whose MACs are gone")
        task.maas.delete(old.system_id)
        return task.read_back(Timer.MAAS_DELETE, "reading the deletion back", f"{old}, though it was deleted")
    if reprovision.reinstalls:
        machines = task.machines()
        task.leave_alone_if_in_use(machines)
        if ours := next((each for each in machines if each.status not in UNUSED), None):
            return _release_by_hand(task, ours)
    if reprovision.reinstalls:
        task.journal.host_keys.forget(task.node.name)
    task.change(transitions.taken_out_of_service)
    return None


def _release_by_hand(task: BringUpTask, machine: Machine) -> Outcome:
    """With any other kind of power, a release would have MAAS drive the BMC."""
    if machine.power_type == "manual":
        return release(task, machine)
    if outcome := task.unlock(machine):
        return outcome
    task.log_intent(f"set the power of {machine.system_id} to manual")
    task.maas.adopt(machine.system_id, machine.hostname)
    if_late = f"{machine}, and its power does not become manual"
    return task.read_back(Timer.MAAS_RECORD, "reading the MAAS record back", if_late)
