"""The operations of the lab's MAAS on a machine's disks, with the refusals that MAAS 3.4.10 gives."""

from typing import Any

from provisioning.lab.maas import bodies
from provisioning.lab.maas.calls import OK, Call, serves
from provisioning.lab.maas.records import Volume
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.web import Response

_DISK = "nodes/{machine}/blockdevices/{disk}/"
_PARTITION = _DISK + "partition/{partition}"


def _require_ready(call: Call, action: str) -> None:
    call.region.require_ready(call.record, f"Cannot {action} because the machine is not Ready.")


@serves("POST", _DISK, "set_boot_disk")
def _set_boot_disk(call: Call) -> Any:
    disk = call.disk
    _require_ready(call, "set as boot disk")
    call.record.boot_disk = disk
    return OK


@serves("POST", "machines/{machine}/", "set_storage_layout")
def _set_layout(call: Call) -> Any:
    call.region.require_ready(call.record, "Cannot change the storage layout on a machine that is not Ready.")
    if (layout := call.field("storage_layout")) not in ("flat", "blank"):
        invalid = f"'{layout}' is not a valid storage_layout.  It should be one of: 'blank', 'flat'."
        raise refusal(400, {"storage_layout": [invalid if layout else "This field is required."]})
    call.region.lay_out(call.record, call.record.boot_disk if layout == "flat" else None)
    return call.machine()


@serves("DELETE", _DISK)
def _delete(call: Call) -> Any:
    record, disk = call.record, call.disk
    _require_ready(call, "delete block device")
    record.disks.remove(disk)
    record.boot_disk = next(iter(record.disks), None) if record.boot_disk is disk else record.boot_disk
    return Response(204)


@serves("POST", _DISK + "partitions/")
def _add_partition(call: Call) -> Any:
    disk = call.disk
    _require_ready(call, "create partition")
    free = disk.size - sum(each.size for each in disk.partitions)
    if not 0 < (size := int(call.field("size", str(free)))) <= free:
        raise refusal(400, {"size": ["Partition cannot be saved; not enough free space on the block device."]})
    disk.partitions.append(added := Volume(call.region.next_id(), size, call.flag("bootable")))
    return bodies.partition(call.record, disk, added)


def _volume(call: Call) -> Volume:
    of_the_disk = "partition" in call.path
    volumes = call.disk.partitions if of_the_disk else filter(None, [call.record.array])
    if volume := next(
        (each for each in volumes if str(each.id) == call.path.get("partition", call.path["disk"])), None
    ):
        return volume
    raise refusal(404, f"No {'Partition' if of_the_disk else 'BlockDevice'} matches the given query.")


def _body(call: Call, volume: Volume) -> Any:
    if volume is call.record.array:
        return bodies.virtual_device(call.record, volume)
    return bodies.partition(call.record, call.disk, volume)


@serves("POST", _DISK, "format")
@serves("POST", _PARTITION, "format")
def _format(call: Call) -> Any:
    volume = _volume(call)
    _require_ready(call, "format")
    volume.fstype, volume.mount_point = call.field("fstype"), None
    return _body(call, volume)


@serves("POST", _DISK, "mount")
@serves("POST", _PARTITION, "mount")
def _mount(call: Call) -> Any:
    volume = _volume(call)
    _require_ready(call, "mount")
    if volume.fstype is None:
        raise refusal(400, {"__all__": ["Cannot mount an unformatted partition or block device."]})
    volume.mount_point = call.field("mount_point")
    return _body(call, volume)


@serves("POST", "nodes/{machine}/raids/")
def _make_array(call: Call) -> Any:
    record, named = call.record, call.fields.get("partitions", [])
    _require_ready(call, "create RAID")
    members = [each for disk in record.disks for each in disk.partitions if str(each.id) in named and not each.fstype]
    if len(members) < 2 or call.field("level") != "raid-1":
        raise refusal(400, {"__all__": ["RAID level 1 must have at least 2 raid devices and any number of spares."]})
    for each in members:
        each.fstype = "raid"
    record.array = Volume(call.region.next_id(), min(each.size for each in members))
    return bodies.raid(record, record.array)


@serves("GET", "nodes/{machine}/raids/")
def _arrays(call: Call) -> Any:
    return [bodies.raid(call.record, each) for each in filter(None, [call.record.array])]
