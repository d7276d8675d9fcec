"""The erase that `reimage --wipe-data` asks for. The new system does it, so MAAS is never allowed to erase anything."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from provisioning.checks.system import HostDisk
from provisioning.drivers.ssh import install_commands, sanitize_commands
from provisioning.drivers.ssh.sanitize_commands import Sanitize
from provisioning.model.erasure import DriveErasure, EraseState
from provisioning.model.host import Output
from provisioning.model.node_state import Wipe
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Failed, Halt, Outcome, Wait
from provisioning.workflows.engine.timers import Timer

_NOT_SANITIZED = "drive.not_sanitized"
_WIPE = "signatures wiped, blocks discarded if supported"


def erase_data_drives(task: BringUpTask) -> Outcome | None:
    wanted, reprovision = task.profile.data_drives, task.state.reprovision
    is_ordered = reprovision and reprovision.wipe in (Wipe.ORDERED, Wipe.ORDERED_AGAIN)
    if not (wanted and is_ordered and task.node.name in task.run.wipes):
        return None
    disks = task.host.probe("disks")[0].disks or ()
    data = [each for each in disks if not each.holds_root and wanted.includes(each.size_bytes)]
    serials = {each.serial for each in data if each.serial}
    os_disks = task.profile.os_disk.count if task.profile.os_disk else 1
    if sum(each.holds_root for each in disks) != os_disks or not len(data) == len(serials) == wanted.count:
        evidence = f"no drive was erased: Linux shows {len(data)} data drives with {len(serials)} serials"
        return Failed([finding("drive.not_wiped", f"{evidence}, and the profile says {wanted.count}")])
    task.drain.require_no_jobs()
    logs, lacks_tool = _read_logs(task, data)
    known = {each.serial: each for each in task.state.wiped_drives if each.state is not EraseState.NOT_ERASED}
    if due := [each for each in data if each.serial not in known]:
        reasons = {each.name: lacks_tool or _why_not_sanitized(each, logs[each.name], disks) for each in due}
        known |= {each.serial: each for each in _erase(task, due, logs, reasons)}
        task.update(wiped_drives=[known[each.serial] for each in data])
        logs, _ = _read_logs(task, data)
    drives = [_read_back(task, known[each.serial], logs[each.name]) for each in data]
    task.update(wiped_drives=drives)
    return _wait_for(task, [each for each in drives if each.state is EraseState.SENT]) or _conclude(task, drives)


def _said(output: Output | None) -> str:
    return " ".join(output.text.split())[-200:] if output else "no answer"


def _has_failed(output: Output | None) -> bool:
    return output is None or bool(output.status)


def _read_logs(task: BringUpTask, data: Sequence[HostDisk]) -> tuple[dict[str, Sanitize | None], str | None]:
    """With the reason, if there is no tool. It waits out a sanitize that is running, whoever began it."""
    logs: dict[str, Sanitize | None] = dict.fromkeys(each.name for each in data)
    if not (names := [name for name in logs if name.startswith("nvme")]):
        return logs, None
    if _has_failed(installed := task.host.run({"nvme": sanitize_commands.INSTALL}, task.deadlines.ssh).get("nvme")):
        return logs, f"nvme-cli could not be installed: {_said(installed)}"
    outputs = task.host.run({name: sanitize_commands.read(name) for name in names})
    logs |= {name: sanitize_commands.parse(outputs.get(name)) for name in names}
    if wait := _wait_for(task, [each for each in data if (log := logs[each.name]) and log.is_running]):
        raise Halt(wait)
    return logs, None


def _wait_for(task: BringUpTask, drives: Sequence[HostDisk | DriveErasure]) -> Wait | Failed | None:
    deadline = task.deadlines.erase
    evidence = [f"{each.serial}: its sanitize has not shown its end after {deadline:g} s" for each in drives]
    late = finding("drive.not_wiped", *evidence)
    return task.timers.wait(Timer.ERASE, "sanitizing drives", task.polling.ssh, deadline, late) if drives else None


def _why_not_sanitized(disk: HostDisk, log: Sanitize | None, disks: Sequence[HostDisk]) -> str | None:
    # A sanitize takes every namespace of its drive.
    if twin := next((each for each in disks if each.serial == disk.serial and each is not disk), None):
        return f"a sanitize would also erase {twin.name}"
    if log is None:
        return "it does not answer as an NVMe drive"
    if log.action is None:
        return "it has neither crypto erase nor block erase"
    return "its sanitize log cannot be read" if log.status is None else None


def _erase(
    task: BringUpTask, due: Sequence[HostDisk], logs: Mapping[str, Sanitize | None], reasons: Mapping[str, str | None]
) -> list[DriveErasure]:
    """The wipe comes first: it refuses a drive that is in use, and is what remains if the sanitize is refused."""
    task.log_intent(f"erase the data drives {', '.join(sorted(str(each.serial) for each in due))}")
    stuck = {name for name, log in logs.items() if log and log.has_failed and not reasons.get(name)}
    commands = {each.name: install_commands.erase(each.name, str(each.serial)) for each in due}
    wipes = task.host.run({name: each for name, each in commands.items() if name not in stuck}, task.deadlines.ssh)
    wiped = {name for name in commands if not _has_failed(wipes.get(name))}
    actions = {name: str(log.action) for name in wiped | stuck if (log := logs[name]) and not reasons.get(name)}
    starts = task.host.run(
        {
            each.name: sanitize_commands.start(each.name, str(each.serial), actions[each.name])
            for each in due
            if each.name in actions
        },
        task.deadlines.ssh,
    )

    def result(disk: HostDisk) -> DriveErasure:
        name, drive = disk.name, DriveErasure(disk.name, disk.serial, disk.model, at=task.context.clock.now())
        if name in actions and not _has_failed(starts.get(name)):
            return replace(drive, state=EraseState.SENT, method=f"NVMe sanitize, {actions[name]}")
        why = f"it refused the sanitize: {_said(starts.get(name))}" if name in actions else reasons[name]
        if name in wiped:
            return replace(drive, state=EraseState.WIPED, method=_WIPE, detail=str(why))
        return replace(drive, state=EraseState.NOT_ERASED, detail=str(why) if name in stuck else _said(wipes.get(name)))

    return list(map(result, due))


def _read_back(task: BringUpTask, drive: DriveErasure, log: Sanitize | None) -> DriveErasure:
    if drive.state is not EraseState.SENT or log is None or log.status is None:
        return drive
    drive = replace(drive, at=task.context.clock.now())
    if log.has_succeeded:
        return replace(drive, state=EraseState.SANITIZED, detail="its sanitize log says that it succeeded")
    return replace(drive, state=EraseState.NOT_ERASED, detail="its sanitize log does not say that it succeeded")


def _conclude(task: BringUpTask, drives: Sequence[DriveErasure]) -> Failed | None:
    def those(state: EraseState) -> list[str]:
        return [f"{each.serial}: {each.detail}" for each in drives if each.state is state]

    if left := those(EraseState.NOT_ERASED):
        return Failed([finding("drive.not_wiped", *left)])
    task.drop_notes(lambda old: old.cause == _NOT_SANITIZED)
    if only_wiped := those(EraseState.WIPED):
        task.note(finding(_NOT_SANITIZED, *only_wiped))
    with task.journal.transaction():
        for each in drives:
            task.journal.log(task.node.name, "erased", f"{each.serial}: {each.state} ({each.method}); {each.detail}")
        task.change(transitions.reprovision_progressed, wipe=Wipe.DONE)
    return None
