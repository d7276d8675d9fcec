"""The prepare step: take the server through POST once, judge it, and make its cabled port the boot port."""

from provisioning.drivers.redfish.inventory import read_hardware
from provisioning.model.findings import any_blocks
from provisioning.model.hardware import Post, Power
from provisioning.model.maas import UNUSED, Machine, Status
from provisioning.rules.bmc_health import judge_health
from provisioning.rules.boot_port import choose_boot_port
from provisioning.rules.causes import finding
from provisioning.workflows.audit import judge_hardware
from provisioning.workflows.bringup.boot_settings import set_boot_port
from provisioning.workflows.bringup.node_walk import NodeWalk
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait

_POST_CLOCK = "waiting for POST"


def prepare(walk: NodeWalk) -> Outcome:
    if outcome := _end_earlier_install(walk) or _inspect(walk):
        return outcome
    return Done() if walk.reached("installed") else set_boot_port(walk) or Done()


def _end_earlier_install(walk: NodeWalk) -> Outcome | None:
    """Before any boot: while MAAS says Deploying, a boot that strays to PXE would start the installer."""
    if walk.record_settled:
        return None
    machines = walk.maas.with_any_mac(walk.memo.macs)
    walk.leave_alone_if_in_use(machines)
    ours = next((each for each in machines if each.status not in UNUSED), None)
    if ours is None:
        walk.remember(deploy_requested=False, installation_id=None, address=None)
        walk.reach("installed", None)
    elif ours.status is Status.DEPLOYED:
        walk.reach("installed")
    else:
        return _release(walk, ours)
    walk.record_settled = True
    return None


def _release(walk: NodeWalk, machine: Machine) -> Outcome:
    if machine.status is not Status.RELEASING:
        if walk.maas.erases_on_release():
            return Failed([finding("maas.erases_on_release", f"{machine}, and must be released to be installed again")])
        walk.announce("release in MAAS")
        walk.maas.release(machine.system_id)
    late = finding("maas.refused", f"{machine} after a release")
    return walk.wait("waiting for the release", walk.polling.power, walk.deadlines.outage, late)


def _inspect(walk: NodeWalk) -> Outcome | None:
    if walk.reached("inspected"):
        return None
    stopped = _get_through_post(walk)
    if isinstance(stopped, Wait):
        return stopped
    hardware = read_hardware(walk.session)
    if isinstance(stopped, Failed):
        return Failed([*judge_health(hardware), *stopped.findings])
    findings = judge_hardware(walk.node, hardware, walk.profile)
    if hardware.power is not Power.ON:
        findings.append(finding("power.stuck", "the server went off while it was being read"))
    port = choose_boot_port(walk.node, hardware, walk.boot).port
    if any_blocks(findings) or port is None:
        return Failed(findings)
    walk.note(*findings)
    if not walk.reached("installed"):
        walk.remember(macs=list(hardware.ethernet_macs), boot_port=port.id, boot_mac=port.mac)
    walk.reach("inspected")
    return None


def _get_through_post(walk: NodeWalk) -> Outcome | None:
    """A blank server is sent to its BIOS setup, since left alone it would reach PXE and enlist itself."""
    installed = walk.reached("installed")
    if not walk.reached("post"):
        if walk.bmc.power() is Power.ON:
            progress = walk.bmc.post_progress()
            if progress is None or progress[0] is Post.FINISHED:
                return None
        if not installed and (outcome := walk.turn_off()):
            return outcome
        walk.reach("post")
    if outcome := walk.turn_on(None if installed else "setup"):
        return outcome
    progress = walk.bmc.post_progress()
    if progress is None:
        # This BMC cannot tell, so POST is given a third of its deadline.
        return None if walk.overdue(_POST_CLOCK, walk.deadlines.post / 3) else Wait(walk.polling.bmc, _POST_CLOCK)
    state, said = progress
    if state is Post.HALTED:
        return Failed([finding("post.halted", f"the BMC says {said}")])
    late = finding("post.halted", f"the BMC still says {said} after {walk.deadlines.post:g} s")
    return None if state is Post.FINISHED else walk.wait(_POST_CLOCK, walk.polling.bmc, walk.deadlines.post, late)
