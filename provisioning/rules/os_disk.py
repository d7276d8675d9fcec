"""Chooses the OS disk, or the two of a software mirror, and proves that the installer will touch no other."""

from collections.abc import Sequence

from provisioning.model.findings import Finding
from provisioning.model.maas import Disk, InstallerDisk, Machine
from provisioning.model.node_state import NodeState
from provisioning.model.profile import OsDisk, Profile
from provisioning.rules.causes import finding

EFI = "/boot/efi"


def _matching(disks: Sequence[Disk], rule: OsDisk) -> list[Disk]:
    return [disk for disk in disks if rule.describes(disk.model, disk.serial, disk.size_bytes)]


def choose_os_disks(disks: Sequence[Disk], rule: OsDisk) -> list[Disk] | Finding:
    chosen = sorted(_matching(disks, rule), key=lambda disk: disk.serial or "")
    listed = [f"found: {disk}" for disk in disks] or ["MAAS found no disk at all"]
    if len(chosen) < rule.count:
        lack = f"a software mirror needs two disks with {rule}" if chosen else f"no disk has {rule}"
        return finding("drive.os_disk_not_found", lack, *listed)
    if len(chosen) > rule.count:
        return finding("drive.os_disk_ambiguous", f"{len(chosen)} disks have {rule}", *listed)
    # The installer looks for its disk by serial, and RAID controllers have given all their volumes the same.
    for each in chosen:
        by_serial = each.serial or rule.software_mirror
        *handles, handle = (disk.serial if by_serial else disk.id_path for disk in (*disks, each))
        if handle is None or handles.count(handle) > 1:
            evidence = "the OS disk has no serial of its own for the installer to find"
            return finding("drive.os_disk_ambiguous", evidence, *listed)
    return chosen


def holds_data(disk: Disk, disks: Sequence[Disk], state: NodeState, profile: Profile) -> bool:
    """From what the node had before, which no edit of the profile changes, and failing that by size."""
    if disk.serial in state.os_serials:
        return False
    if disk.serial in state.data_serials:
        return True
    wanted, rule = profile.data_drives, profile.os_disk
    assert rule
    large = [each for each in disks if wanted is None or wanted.min_gb is None or wanted.includes(each.size_bytes)]
    # A system that we put on one disk has lost none, though its rule may now ask for two.
    old_count = 1 if state.os_disk_path and not state.second_os_serial else rule.count
    has_its_old_ones = sum(each.serial in state.os_serials for each in disks) >= old_count
    # Only the large disks beyond the profile's data drives are meant for the system.
    taken = max(1, min(len(_matching(large, rule)), rule.count))
    return disk in large and (has_its_old_ones or (wanted is not None and len(large) - taken < wanted.count))


def choose_safe_os_disks(
    disks: Sequence[Disk], state: NodeState, profile: Profile, *, may_wipe: bool
) -> list[Disk] | Finding:
    assert profile.os_disk
    chosen = choose_os_disks(disks, profile.os_disk)
    if isinstance(chosen, Finding) or may_wipe:
        return chosen
    with_data = [each for each in chosen if holds_data(each, disks, state, profile)]
    return data_drive_finding(with_data[0], profile.os_disk) if with_data else chosen


def data_drive_finding(disk: Disk, rule: OsDisk) -> Finding:
    return finding("drive.os_disk_holds_data", f"os_disk ({rule}) fits the data drive {disk}")


def is_laid_out(machine: Machine, disk_ids: Sequence[int]) -> bool:
    """Whether the first is the boot disk, and these hold `/` while no other disk holds anything."""
    mounted = {disk.id: disk.mount_points for disk in machine.disks if disk.mount_points}
    if machine.boot_disk_id != disk_ids[0] or list(mounted) != [disk_ids[0]]:
        return False
    if len(disk_ids) == 1:
        return "/" in mounted[disk_ids[0]]
    layouts = {disk.id: [each.file_system for each in disk.partitions] for disk in machine.disks if disk.partitions}
    arrays = [each.mount_points for each in machine.virtual_disks]
    return (layouts, mounted[disk_ids[0]], arrays) == ({each: ["fat32", "raid"] for each in disk_ids}, (EFI,), [("/",)])


def judge_installer(named: Sequence[InstallerDisk] | None, serials: Sequence[str], path: str | None) -> Finding | None:
    """`path` stands in for the serial of a single OS disk."""
    if not named:
        return finding("drive.data_at_risk", "the installer's configuration names no disk, so it would pick one itself")
    by_path = len(serials) < 2 and path is not None and [(each.serial, each.path) for each in named] == [(None, path)]
    if by_path or sorted(each.serial or "" for each in named) == sorted(serials):
        return None
    listed = [f"to be wiped: {each.model or 'no model'}, {each.serial or each.path}" for each in named]
    ours = " and ".join(serials) or path
    return finding("drive.data_at_risk", f"the installer must name the OS disk {ours} alone", *listed)
