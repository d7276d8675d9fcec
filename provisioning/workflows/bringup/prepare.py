"""The prepare step: set up the BMC, take the server through POST, judge it, and bring it to its profile."""

from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.model.findings import Finding, any_blocks
from provisioning.model.hardware import Hardware, Power
from provisioning.model.jobs import Post
from provisioning.model.maas import UNUSED, Machine, Status
from provisioning.model.node_state import Checkpoint
from provisioning.model.triage import Remediation
from provisioning.rules import transitions
from provisioning.rules.bmc_health import judge_health
from provisioning.rules.bond import members_to_keep
from provisioning.rules.boot_port import choose_boot_port
from provisioning.rules.causes import DRIFT, finding
from provisioning.rules.conformance import judge_hardware
from provisioning.rules.devices import with_port_modes_set
from provisioning.rules.parts_inventory import inventory_of, replaced
from provisioning.rules.rollout_report import halt_finding
from provisioning.workflows.bringup.bmc_setup import set_up_bmc
from provisioning.workflows.bringup.remediation import remediate
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.node.bmc_update.cycle import continue_cycle, start_cycle
from provisioning.workflows.node.bmc_update.diff import Target, read_diff
from provisioning.workflows.node.bmc_update.job_queue import make_way
from provisioning.workflows.node.case_notes import list_parts
from provisioning.workflows.node.recording import note_versions


def prepare(task: BringUpTask) -> Outcome:
    if outcome := _end_earlier_install(task) or remediate(task, Remediation.AC_CYCLE) or set_up_bmc(task):
        return outcome
    if outcome := continue_cycle(task) or _inspect(task):
        return outcome
    if _boots_its_system(task):
        return Done()
    if not task.reached(Checkpoint.MATCHES_PROFILE) and (outcome := _await_canary(task) or _bring_to_the_profile(task)):
        return outcome
    return task.power.turn_off() or Done()


def _boots_its_system(task: BringUpTask) -> bool:
    """A retest keeps a finished install as it is. A node that has been ready is here because of a new part."""
    return bool(task.reached(Checkpoint.KEEPS_ITS_SYSTEM)) and not task.state.was_ready


def _end_earlier_install(task: BringUpTask) -> Outcome | None:
    """Before any boot: while MAAS says Deploying, a boot that strays to PXE would start the installer."""
    if task.has_no_unfinished_install:
        return None
    machines = task.machines()
    task.leave_alone_if_in_use(machines)
    ours = next((each for each in machines if each.status not in UNUSED), None)
    if task.state.was_ready:
        (task.take_back if task.state.lost_network else task.reach)(Checkpoint.KEEPS_ITS_SYSTEM)
    elif ours is None:
        task.change(transitions.system_given_up)
        task.take_back(Checkpoint.KEEPS_ITS_SYSTEM)
    elif ours.status is Status.DEPLOYED:
        task.reach(Checkpoint.KEEPS_ITS_SYSTEM)
    else:
        return release(task, ours)
    task.has_no_unfinished_install = True
    return None


def release(task: BringUpTask, machine: Machine) -> Outcome:
    if machine.status is not Status.RELEASING:
        if task.maas.erases_on_release():
            return Failed([finding("maas.erases_on_release", f"{machine}, and must be released to be installed again")])
        if outcome := task.unlock(machine):
            return outcome
        task.log_intent("release in MAAS")
        task.maas.release(machine.system_id)
    return task.read_back(Timer.MAAS_RELEASE, "waiting for the release", f"{machine} after a release")


def _inspect(task: BringUpTask) -> Outcome | None:
    if task.reached(Checkpoint.INSPECTED):
        return None
    stopped = _get_through_post(task)
    if isinstance(stopped, Wait):
        return stopped
    as_read, rules = read_hardware(task.session), task.site.settings.triage.rules
    note_versions(task.context, task.node.name, as_read, task.profile)
    if isinstance(stopped, Failed):
        return Failed([*judge_health(as_read, rules), *stopped.findings])
    hardware = with_port_modes_set(as_read, task.profile.port_modes)
    findings = judge_hardware(task.node, hardware, task.profile, rules)
    changed = _lost_boot_mac(task, hardware)
    if hardware.power is not Power.ON:
        # A server whose MAC is new to MAAS enlists itself, and then goes off.
        findings.append(changed or finding("power.stuck", "the server went off while it was being read"))
    port = choose_boot_port(task.node, hardware, task.boot).port
    if any_blocks(findings) or port is None:
        return Failed(findings)
    task.note(*(each for each in findings if each.cause not in DRIFT or _boots_its_system(task)))
    if not task.reached(Checkpoint.KEEPS_ITS_SYSTEM) or task.state.boot_mac in (None, port.mac):
        task.update(macs=list(hardware.ethernet_macs), boot_port=port.id, boot_mac=port.mac)
    elif changed:
        return Failed([changed])
    task.update(bond_members=members_to_keep(hardware, task.profile.network.bond))
    _note_parts(task, as_read)
    task.reach(Checkpoint.INSPECTED)
    task.just_read = as_read
    return None


def _lost_boot_mac(task: BringUpTask, hardware: Hardware) -> Finding | None:
    mac, macs = task.state.boot_mac, hardware.ethernet_macs
    if not (task.reached(Checkpoint.KEEPS_ITS_SYSTEM) and mac and macs) or mac in macs:
        return None
    return finding("identity.changed", f"its system was installed for the MAC {mac}, which is gone")


def _note_parts(task: BringUpTask, hardware: Hardware) -> None:
    name, before = task.node.name, task.journal.parts.get(task.node.name)
    with task.journal.transaction():
        task.journal.parts.set(name, now := inventory_of(task.node, hardware, before))
        list_parts(task.journal, name, hardware)
        for change in replaced(before or now, now, hardware):
            task.journal.log(name, "part", f"{change.part or change.kind} is {change.new}, and was {change.old}")


def _get_through_post(task: BringUpTask) -> Outcome | None:
    installed = _boots_its_system(task)
    if not task.reached(Checkpoint.BOOTED_TO_INSPECT):
        if outcome := make_way(task, task.bmc.jobs()):
            return outcome
        if task.bmc.power() is Power.ON:
            progress = task.bmc.post_progress()
            if progress is None or progress[0] is Post.FINISHED:
                return None
        if not installed and (outcome := task.power.turn_off()):
            return outcome
        task.reach(Checkpoint.BOOTED_TO_INSPECT)
    return task.power.turn_on(None if installed else task.updates.boots_to) or task.power.await_post()


def _bring_to_the_profile(task: BringUpTask) -> Outcome | None:
    diff, task.just_read = read_diff(task.bmc, task.updates.target(), task.just_read), None
    name, profile, canaries = task.node.name, str(task.node.profile), task.run.canaries
    if diff.takes_changes and diff.problems:
        return Failed(diff.problems)
    if diff.takes_changes and diff.changes:
        task.untried = [each.wanted for each in diff.flashes]
        return canaries.enter(name, profile, task.untried, task.polling.bmc) or start_cycle(task, diff)
    task.note(*(each for each in diff.findings if not each.blocks), *_left_as_it_is(task))
    task.journal.canaries.forgive(name)
    task.journal.canaries.record(profile, task.updates.sent_packages, name, passed=True)
    canaries.leave(name)
    task.reach(Checkpoint.MATCHES_PROFILE)
    return None


def _left_as_it_is(task: BringUpTask) -> list[Finding]:
    """How the server differs from those parts of its profile that this command may not change."""
    target, profile = task.updates.target(), task.profile
    if (tuple(target.firmware), target.bios) == (profile.firmware, profile.bios):
        return []
    diff = read_diff(task.bmc, Target(profile.firmware, bios=profile.bios))
    needed = {str(each.wanted) for each in diff.flashes}
    needed |= {f"{name} {to}" for name, (_, to) in diff.bios_drift.items()}
    halts = [halt_finding(change, reason) for change, reason in task.halted.items() if change in needed]
    return [*(each for each in diff.findings if each.cause in DRIFT and not each.blocks), *halts]


def _await_canary(task: BringUpTask) -> Outcome | None:
    """Asks nothing of the BMC meanwhile."""
    outcome = task.run.canaries.enter(task.node.name, str(task.node.profile), task.untried, task.polling.bmc)
    if outcome:
        task.session.close()
    return outcome
