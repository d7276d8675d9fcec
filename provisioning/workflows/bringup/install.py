"""The install step: deploy, prove that only the OS disk will be wiped, boot, and wait for the new system."""

from provisioning.checks.system import judge_host
from provisioning.drivers.maas.errors import Refused
from provisioning.drivers.ssh import errors as ssh
from provisioning.model.findings import Finding, any_blocks
from provisioning.model.maas import Machine, Status
from provisioning.model.node_state import Checkpoint
from provisioning.model.profile import System
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import with_the_address
from provisioning.rules.maas_readiness import install_limit
from provisioning.rules.os_disk import judge_installer
from provisioning.workflows.bringup.boot_failure import events_of_this_try, failed_install, interrupted
from provisioning.workflows.bringup.maas_disks import lay_out
from provisioning.workflows.bringup.maas_interfaces import set_network
from provisioning.workflows.bringup.new_system import put_disk_first
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait
from provisioning.workflows.engine.timers import Timer
from provisioning.workflows.failures import as_finding

_CLOUD_INIT_ENDED = ("done", "degraded done", "error", "error - done", "disabled")
_POLLS_IN_THE_QUEUE = 10
_MOST_DEPLOYS = 3


def install(task: BringUpTask) -> Outcome:
    if not task.reached(Checkpoint.DEPLOYED) and (outcome := _deploy(task)):
        return outcome
    return _await_first_boot(task)


def _await_slot(task: BringUpTask) -> Wait | None:
    """A node in the queue asks nobody anything. It has a tick now and then only to notice a hold."""
    if (until := task.run.install_slots.take(task.node.name)) is None:
        return None
    return Wait(task.polling.maas * _POLLS_IN_THE_QUEUE, "waiting for its turn to install", until)


def _deploy(task: BringUpTask) -> Outcome | None:
    if task.run.install_slots.is_queued(task.node.name) and (queued := _await_slot(task)):
        return queued
    machine = task.machine()
    if machine.status in (Status.READY, Status.ALLOCATED) and not task.reached(Checkpoint.DEPLOYING):
        if outcome := _request(task, machine):
            return outcome
        machine = task.machine()
    if machine.status is Status.DEPLOYED:
        return _record_address(task, machine)
    if machine.status is Status.DEPLOYING:
        return _await_installer(task, machine)
    if machine.status is Status.READY and not any("Releas" in each for each in events_of_this_try(task, machine)):
        return _deploy_again(task, machine)
    if machine.status is not Status.FAILED_DEPLOYMENT:
        return interrupted(task, machine)
    limit = install_limit(task.installation)
    is_shorter = limit is not None and limit < task.deadlines.install
    ended_early = [f"MAAS ends an install after {limit} s, which is less than deadlines.install"] if is_shorter else []
    return failed_install(task, machine, [str(machine), *ended_early, *_about_the_first_boot(machine)])


def _await_installer(task: BringUpTask, machine: Machine) -> Outcome:
    task.run.install_slots.count(task.node.name)
    task.update(installation_id=machine.installation_id)
    task.run.installed.add(task.node.name)
    task.reach(Checkpoint.DEPLOYING)
    if not task.reached(Checkpoint.BOOTED_TO_INSTALL) and (outcome := _boot_installer(task, machine)):
        return outcome
    # The installer restarts the server by itself, so from here on its power is left alone.
    if not task.timers.overdue(Timer.INSTALL, task.deadlines.install):
        return Wait(task.polling.maas, "installing" if machine.netboot else "booting the new system")
    summary = f"{machine} after {task.deadlines.install:g} s"
    return failed_install(task, machine, [summary, *_about_the_first_boot(machine)])


def _about_the_first_boot(machine: Machine) -> list[str]:
    if machine.netboot:
        return []
    return [
        "the installer had finished, so the first boot failed: MAAS may have started an old system on a data drive, "
        "or the new one waits for a network port that is gone"
    ]


def _deploy_again(task: BringUpTask, machine: Machine) -> Outcome:
    """MAAS 3.3 and 3.4 can overwrite a new deployment with the machine as a power query had read it."""
    undone = task.reached(Checkpoint.DEPLOYS_UNDONE) + 1
    with task.journal.transaction():
        task.change(transitions.deploy_refused)
        task.reach(Checkpoint.DEPLOYS_UNDONE, undone)
        task.take_back(Checkpoint.DEPLOYING, Checkpoint.BOOTED_TO_INSTALL)
        task.journal.log(task.node.name, "error", "MAAS undid the deployment")
    task.timers.stop(Timer.INSTALL)
    if undone >= _MOST_DEPLOYS:
        return Failed([finding("maas.deploy_undone", f"{machine}, after {undone} deployments that it had accepted")])
    return Wait(task.polling.maas, "deploying once more")


def _request(task: BringUpTask, machine: Machine) -> Outcome | None:
    if failed := lay_out(task, machine) or set_network(task, machine):
        return failed
    if queued := _await_slot(task):
        return queued
    # MAAS says Ready before the server has switched itself off, and a power-on in between would be lost.
    if outcome := task.power.turn_off() or task.power.await_power_budget():
        return outcome
    task.change(transitions.deploy_requested)
    task.journal.host_keys.forget(task.node.name)
    task.log_intent("deploy in MAAS")
    system = task.site.system_of(task.node)
    try:
        task.maas.deploy(machine.system_id, task.run.cloud_init.render(task.node), system.series, system.kernel)
    except Refused as error:
        # Unlike a 409, which can answer the repeat of a request that worked, this started nothing.
        if error.status != 409:
            task.change(transitions.deploy_refused)
        raise
    return None


def _another_system(machine: Machine, system: System) -> Finding | None:
    """MAAS drops a name that it does not understand, and takes its default."""
    if machine.series == system.series and system.kernel in (None, machine.kernel):
        return None
    asked = f"{system.series} with the kernel {system.kernel}" if system.kernel else system.series
    offered = f"{machine.series} with {machine.kernel}"
    return finding("maas.refused", f"it was asked for {asked}, and would install {offered}")


def _boot_installer(task: BringUpTask, machine: Machine) -> Outcome | None:
    """The proof is made in the same tick as the power-on, every time."""
    if machine.netboot:
        named = task.maas.installer_disks(machine.system_id)
        danger = judge_installer(named, task.state.os_serials, task.state.os_disk_path)
        if wrong := danger or _another_system(machine, task.site.system_of(task.node)):
            # Left Deploying, it would be wiped by whoever next pressed its power button.
            task.log_intent("abort the deployment")
            task.maas.abort(machine.system_id)
            return Failed([wrong])
        if outcome := task.power.turn_on(task.boot.method):
            return outcome
    task.reach(Checkpoint.BOOTED_TO_INSTALL)
    task.session.close()
    return None


def _record_address(task: BringUpTask, machine: Machine) -> Outcome | None:
    task.run.install_slots.give_back(task.node.name)
    task.session.close()
    ip = task.node.ip
    address = ip if ip and with_the_address(machine, ip) else machine.address(task.state.boot_mac)
    if address is None:
        return Failed([finding("node.needs_reimage", f"{machine}, with no address; give it one in the sheet")])
    task.change(transitions.installed, address)
    task.reach(Checkpoint.DEPLOYED)
    return None


def _await_first_boot(task: BringUpTask) -> Outcome:
    """Deployed comes before SSH is up, and before cloud-init has run."""
    reason = "waiting for SSH and cloud-init"
    try:
        facts, host_key = task.host.probe("cloud_init", "os_release", "disks")
    except (ssh.Unreachable, ssh.KeyRefused) as error:
        return task.timers.wait(Timer.SSH, reason, task.polling.ssh, task.deadlines.ssh, as_finding(error))
    findings = judge_host(task.node.name, facts, task.profile, task.state.os_serials)
    if facts.cloud_init not in _CLOUD_INIT_ENDED or facts.unreadable:
        is_late = task.timers.overdue(Timer.SSH, task.deadlines.ssh)
        return Failed(findings) if is_late else Wait(task.polling.ssh, reason)
    task.journal.host_keys.pin(task.node.name, host_key)
    if any_blocks(findings):
        return Failed(findings)
    put_disk_first(task)
    return Done()
