"""The operations on a Ready machine's disks. They change MAAS's records, and nothing on the disks."""

from collections.abc import Sequence

from provisioning.drivers.maas.api import Api
from provisioning.model.maas import Disk, Partition

_EFI_BYTES = 2**29


class Storage:
    def __init__(self, api: Api) -> None:
        self._api = api

    def set_boot_disk(self, system_id: str, disk: Disk) -> None:
        self._api.act(_path(system_id, disk), "set_boot_disk")

    def lay_out_boot_disk(self, system_id: str) -> None:
        """Without this, `/` stays on the disk that was the boot disk before."""
        self._api.act(f"machines/{system_id}/", "set_storage_layout", {"storage_layout": "flat"})

    def clear_layout(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "set_storage_layout", {"storage_layout": "blank"})

    def forget_disk(self, system_id: str, disk: Disk) -> None:
        """The installer wipes every disk that MAAS has a record of."""
        self._api.send("DELETE", _path(system_id, disk))

    def add_efi_partition(self, system_id: str, disk: Disk) -> None:
        form = {"size": str(_EFI_BYTES), "bootable": "true"}
        self._api.send("POST", f"{_path(system_id, disk)}partitions/", form=form)

    def add_partition_for_the_rest(self, system_id: str, disk: Disk) -> None:
        self._api.send("POST", f"{_path(system_id, disk)}partitions/", form={"bootable": "false"})

    def format_for_efi(self, system_id: str, disk: Disk, partition: Partition) -> None:
        self._api.act(_path(system_id, disk, partition), "format", {"fstype": "fat32", "label": "efi"})

    def format_for_linux(self, system_id: str, disk: Disk) -> None:
        self._api.act(_path(system_id, disk), "format", {"fstype": "ext4"})

    def mount(self, system_id: str, disk: Disk, partition: Partition | None, mount_point: str) -> None:
        self._api.act(_path(system_id, disk, partition), "mount", {"mount_point": mount_point})

    def make_mirror(self, system_id: str, partitions: Sequence[Partition]) -> None:
        members = [str(each.id) for each in partitions]
        self._api.send(
            "POST", f"nodes/{system_id}/raids/", form={"name": "md0", "level": "raid-1", "partitions": members}
        )


def _path(system_id: str, disk: Disk, partition: Partition | None = None) -> str:
    """A partition's has no final slash."""
    return f"nodes/{system_id}/blockdevices/{disk.id}/" + (f"partition/{partition.id}" if partition else "")
