"""What a server does with a firmware package."""

from provisioning.lab import clock, lifecycle_controller
from provisioning.lab.components import COMPONENTS
from provisioning.lab.jobs import AWAITS_REBOOT, UNFINISHED, Job
from provisioning.lab.packages import Package
from provisioning.lab.server import Server

_KIND = "FirmwareUpdate"
_WITHOUT_THE_HOST = ("at once", "after an iDRAC restart")
_FAULTS = {
    "firmware.loses_gpu": ("gpu.missing", "Video.Slot.24-1"),
    "firmware.breaks_nvlink": ("nvlink.down", "Video.Slot.24-1"),
    "firmware.halts_post": ("post.halted", None),
}


def receive(server: Server, package: Package | tuple[str, str], *, at_once: bool) -> Job:
    """In place of a package, the message with which its job fails."""
    job = server.jobs.add(_KIND, "update:new", clock.FLASH, "Downloading")

    def unpack() -> None:
        if job.state != "Downloading":
            return
        if isinstance(package, tuple):
            job.fail(*package)
        elif package.component not in COMPONENTS:
            job.fail("RED097", "The firmware image is for a component that is not in the target system inventory.")
        else:
            _schedule(server, job, package, at_once=at_once)

    server.clock.after(0.5, unpack)
    return job


def roll_back(server: Server, key: str, device: str) -> Job:
    """One job for each adapter or device. The version shows once all have run."""
    job, component = server.jobs.add(_KIND, "update:new", clock.FLASH, "Downloading"), COMPONENTS[key]
    package, unit = Package(key, server.previous[key]), component.unit_of(device)

    def finish() -> None:
        server.rolled_back[key].add(unit)
        if server.rolled_back[key] >= set(map(component.unit_of, component.devices)):
            del server.rolled_back[key]
            server.history.flashes.append(f"{key} {package.version}")
            _finish(server, job, package)

    job.name, job.on_end = f"Firmware Rollback: {component.name} {unit}", finish
    if any(each is not job and each.name == job.name and each.state in UNFINISHED for each in server.jobs):
        server.referee.record("flash-once", server.name, f"{unit} was rolled back, though that was on its way")
        job.fail("RED014", "Job for this device is already present.")
    else:
        lifecycle_controller.schedule(server, job, lambda: _start(server, job, package, at_once=False))
    return job


def _schedule(server: Server, job: Job, package: Package, *, at_once: bool) -> None:
    component, what = COMPONENTS[package.component], f"{package.component} {package.version}"
    name = f"Firmware Update: {component.name}"
    is_queued = any(each.name == name and each.state in UNFINISHED for each in server.jobs)
    if is_queued or (server.firmware | server.flashed)[package.component] == package.version:
        server.referee.record("flash-once", server.name, f"{what} was sent, though it was there or on its way")
    if is_queued:
        job.fail("RED014", "Job for this device is already present.")
        return
    job.name = name
    job.on_start = lambda: server.history.flashes.append(what)
    job.on_end = lambda: _finish(server, job, package)
    lifecycle_controller.schedule(server, job, lambda: _start(server, job, package, at_once=at_once))


def _start(server: Server, job: Job, package: Package, *, at_once: bool) -> None:
    effect = COMPONENTS[package.component].takes_effect
    if effect in _WITHOUT_THE_HOST or (effect == "after POST" and "quirk.flashes_beside_host" in server.faults):
        server.run_job(job, lambda: None, beside_the_host=True)
    elif at_once:
        server.referee.record("own-reboot", server.name, f"the iDRAC rebooted it for {package.component}")
        server.restart()


def _finish(server: Server, job: Job, package: Package) -> None:
    key, flaws = package.component, {*server.faults, package.flaw}
    effect = COMPONENTS[key].takes_effect
    if "firmware.job_failed" in flaws:
        job.fail("SUP0520", f"Unable to update the {COMPONENTS[key].name} firmware to version {package.version}.")
        return
    job.message = ("RED001", "Job completed successfully.")
    if "firmware.not_applied" not in flaws:
        server.flashed[key] = package.version
    server.faults.pop(server.flaws.pop(key, ""), None)
    for flaw, (fault, part) in _FAULTS.items():
        server.faults |= {fault: part} if flaw in flaws else {}
        server.flaws |= {key: fault} if flaw == package.flaw else {}
    if key == "bios" and "quirk.flash_resets_bios" in flaws:
        server.bios.values["LogicalProc"] = "Enabled"
    if key == "bios" and "quirk.job_vanishes" in flaws:
        server.jobs.remove(job)
    if effect == "at once":
        server.activate(effect)
    elif effect == "after an iDRAC restart":
        # The job reads Completed while the old version still answers.
        server.clock.after(0.5, server.restart_bmc)
    elif effect == "after its own AC cycle":
        server.cycle_ac(then_on=True)
    elif effect == "after an AC cycle":
        job.state, job.message = "UserIntervention", None
    elif "quirk.flashes_beside_host" in flaws:
        job.state, job.message = "UserIntervention", AWAITS_REBOOT
