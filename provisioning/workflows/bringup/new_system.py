"""What is done once on a newly installed system: its boot order, and the erase that `reimage --wipe-data` asks for."""

from provisioning.drivers.ssh import install_commands
from provisioning.model.host import Output
from provisioning.model.node_state import Wipe
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Failed

_NETWORK_FIRST = "boot.network_first"


def put_disk_first(task: BringUpTask) -> None:
    """The installer leaves the network first, and MAAS's loader then starts the first system it finds on any disk.

    A node that boots that way usually works, so a failure here is only a warning.
    """
    task.drop_notes(lambda old: old.cause == _NETWORK_FIRST)
    if task.boot.order and task.boot.order[0].upper().startswith("NIC"):
        return
    entries = install_commands.parse_boot_entries(output := _run(task, install_commands.BOOT_ENTRIES))
    if entries and entries.own and entries.order[0] not in entries.own:
        first = entries.own[0]
        task.log_intent(f"put the boot entry {first} first")
        order = [first, *(each for each in entries.order if each != first)]
        entries = install_commands.parse_boot_entries(output := _run(task, install_commands.set_boot_order(order)))
    if entries is None:
        said = " ".join(output.text.split())[-200:] if output else "no answer"
        task.note(finding(_NETWORK_FIRST, f"efibootmgr failed: {said}"))
    elif entries.order[0] not in entries.own:
        own = ", ".join(entries.own) or "missing"
        task.note(
            finding(_NETWORK_FIRST, f"the boot order is {','.join(entries.order)}, and the system's entry is {own}")
        )


def _run(task: BringUpTask, command: str) -> Output | None:
    return task.host.run({"boot_entries": command}).get("boot_entries")


def erase_data_drives(task: BringUpTask) -> Failed | None:
    """From the new system, so that MAAS is never allowed to erase anything."""
    wanted, reprovision = task.profile.data_drives, task.state.reprovision
    is_ordered = reprovision and reprovision.wipe in (Wipe.ORDERED, Wipe.ORDERED_AGAIN)
    if not (wanted and is_ordered and task.node.name in task.run.wipes):
        return None
    disks = task.host.probe("disks")[0].disks or ()
    data = [each for each in disks if not each.holds_root and each.size_bytes >= wanted.min_gb * 1e9]
    serials = {each.serial for each in data if each.serial}
    if sum(each.holds_root for each in disks) != 1 or not len(data) == len(serials) == wanted.count:
        evidence = f"no drive was erased: Linux shows {len(data)} data drives with {len(serials)} serials"
        return Failed([finding("drive.not_wiped", f"{evidence}, and the profile says {wanted.count}")])
    task.drain.require_no_jobs()
    task.log_intent(f"erase the data drives {', '.join(sorted(serials))}")
    commands = {each.name: install_commands.erase(each.name, str(each.serial)) for each in data}
    outputs = task.host.run(commands, task.deadlines.ssh)
    left = [
        f"{each.serial}: {outputs[each.name].text[-200:] if each.name in outputs else 'no answer'}"
        for each in data
        if each.name not in outputs or outputs[each.name].status
    ]
    if left:
        return Failed([finding("drive.not_wiped", *left)])
    task.change(transitions.reprovision_progressed, wipe=Wipe.DONE)
    return None
