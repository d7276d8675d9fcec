"""Puts a newly installed system first in the boot order."""

from provisioning.drivers.ssh import install_commands
from provisioning.model.host import Output
from provisioning.rules.causes import finding
from provisioning.workflows.bringup.task import BringUpTask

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
