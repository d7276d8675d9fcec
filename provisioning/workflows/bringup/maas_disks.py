"""Lays out a Ready machine's disks in MAAS, hides the others from the installer, and reads it all back."""

from collections.abc import Sequence

from provisioning.model.findings import Finding
from provisioning.model.maas import Disk, Machine
from provisioning.rules.causes import finding
from provisioning.rules.os_disk import EFI, choose_safe_os_disks, is_laid_out
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.engine.outcomes import Failed

_MIRROR_STEPS = 11


def lay_out(task: BringUpTask, machine: Machine) -> Failed | None:
    chosen = choose_safe_os_disks(machine.disks, task.state, task.profile, may_wipe=task.node.name in task.run.wipes)
    if isinstance(chosen, Finding):
        return Failed([chosen])
    known = {*task.state.data_serials, *(each.serial for each in machine.disks if each.serial)}
    task.update(
        os_disk_serial=chosen[0].serial,
        os_disk_path=chosen[0].id_path,
        second_os_serial=chosen[1].serial if len(chosen) > 1 else None,
        data_serials=sorted(known - {each.serial for each in chosen}),
    )
    if not _faults(machine, chosen):
        return None
    _write_storage(task, machine, chosen)
    faults = _faults(task.machine(), chosen)
    return Failed(faults) if faults else None


def _write_storage(task: BringUpTask, machine: Machine, chosen: Sequence[Disk]) -> None:
    storage, ids = task.maas.storage, [each.id for each in chosen]
    if not is_laid_out(machine, ids):
        task.log_intent(f"put / on {' and '.join(map(str, chosen))}")
        if len(chosen) == 1:
            storage.set_boot_disk(machine.system_id, chosen[0])
            storage.lay_out_boot_disk(machine.system_id)
        else:
            _make_mirror(task, machine, chosen)
    for other in (each for each in machine.disks if each.id not in ids):
        task.log_intent(f"hide from the installer {other}")
        storage.forget_disk(machine.system_id, other)


def _make_mirror(task: BringUpTask, machine: Machine, chosen: Sequence[Disk]) -> None:
    ids = [each.id for each in chosen]
    if not _is_half_made(machine, ids):
        task.maas.storage.set_boot_disk(machine.system_id, chosen[0])
        task.maas.storage.clear_layout(machine.system_id)
    for _ in range(_MIRROR_STEPS):
        if not _go_on_with_the_mirror(task, task.machine(), ids):
            return


def _is_half_made(machine: Machine, ids: Sequence[int]) -> bool:
    """As after a crash or a lost answer. MAAS's own layout has `/` on a partition, or on a volume of another kind."""
    used = {disk.id: [each.file_system for each in disk.partitions] for disk in machine.disks if disk.partitions}
    fits = all(each in ([None], ["fat32"], ["fat32", None], ["fat32", "raid"]) for each in used.values())
    return machine.boot_disk_id == ids[0] and set(used) <= set(ids) and fits and len(machine.virtual_disks) <= 1


def _go_on_with_the_mirror(task: BringUpTask, machine: Machine, ids: Sequence[int]) -> bool:
    """Makes the next write. False if none is left. Each drive gets an EFI partition, so that either can boot."""
    storage, system_id = task.maas.storage, machine.system_id
    disks = [disk for each in ids for disk in machine.disks if disk.id == each]
    disk = next((each for each in disks if len(each.partitions) < 2), None)
    if disk and not disk.partitions:
        storage.add_efi_partition(system_id, disk)
    elif disk and disk.partitions[0].file_system is None:
        storage.format_for_efi(system_id, disk, disk.partitions[0])
    elif disk:
        storage.add_partition_for_the_rest(system_id, disk)
    elif not disks[0].mount_points:
        storage.mount(system_id, disks[0], disks[0].partitions[0], EFI)
    elif not machine.virtual_disks:
        storage.make_mirror(system_id, [each.partitions[1] for each in disks])
    elif (array := machine.virtual_disks[0]).file_system is None:
        storage.format_for_linux(system_id, array)
    elif not array.mount_points:
        storage.mount(system_id, array, None, "/")
    else:
        return False
    return True


def _faults(machine: Machine, chosen: Sequence[Disk]) -> list[Finding]:
    faults, ids = [], [each.id for each in chosen]
    if not is_laid_out(machine, ids):
        mounts = [f"{', '.join(each.mount_points)} is on {each}" for each in machine.disks if each.mount_points]
        faults.append(finding("drive.os_misplaced", f"MAAS did not put / on {' and '.join(map(str, chosen))}", *mounts))
    if others := [f"MAAS still lists {each}" for each in machine.disks if each.id not in ids]:
        faults.append(finding("drive.data_at_risk", *others))
    return faults
