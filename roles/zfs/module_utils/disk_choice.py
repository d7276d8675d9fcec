"""Decides from lsblk's JSON which disks a pool may have. It reads and writes nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_OS_FOLDERS = {"/", "/boot", "/boot/efi", "/usr", "/var", "/etc", "[SWAP]"}
_NOT_A_DRIVE = re.compile(r"(zd|zram|ram|rbd|nbd|drbd|pmem)\d")
_NOT_INSIDE = ("usb", "iscsi", "fc")


class Refusal(Exception):
    pass


@dataclass(frozen=True)
class Disk:
    path: str
    size: int
    serial: str
    is_local: bool
    os_mounts: tuple[str, ...]
    contents: tuple[str, ...]
    """All that shows it to be in use. A blank disk has none."""
    pools: frozenset[tuple[str, str]]
    """The name and GUID of each pool whose label it has."""

    def __str__(self) -> str:
        return f"{self.path} (serial {self.serial})" if self.serial else self.path


def _stack(device: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The device and all that is built on it: partitions, md, LVM, encryption."""
    yield device
    for child in device.get("children", ()):
        yield from _stack(child)


def _mounts(device: Mapping[str, Any]) -> list[str]:
    return [each for each in device.get("mountpoints", [device.get("mountpoint")]) if each]


def _bytes(size: int | str) -> int:
    number, unit = re.findall(r"^([\d.]+)([BKMGTP]?)$", str(size))[0]
    return int(float(number) * 1024 ** "BKMGTP".index(unit or "B"))


def _contents(disk: Mapping[str, Any]) -> Iterator[str]:
    for device in _stack(disk):
        holds = [device["fstype"]] if device.get("fstype") else []
        holds += [f"mounted at {place}" for place in _mounts(device)]
        if device is not disk:
            yield f"{device['type']} {device['name']}" + (f" ({', '.join(holds)})" if holds else "")
        else:
            yield from holds
            if device.get("pttype") and not device.get("children"):
                yield f"a {device['pttype']} partition table"


def read_disks(lsblk: Mapping[str, Any]) -> list[Disk]:
    return [
        Disk(
            path=each["name"] if each["name"].startswith("/") else f"/dev/{each['name']}",
            size=_bytes(each["size"] or 0),
            serial=(each.get("serial") or "").strip(),
            is_local=each.get("tran") not in _NOT_INSIDE,
            os_mounts=tuple(sorted({place for device in _stack(each) for place in _mounts(device)} & _OS_FOLDERS)),
            contents=tuple(dict.fromkeys(_contents(each))),
            pools=frozenset(
                (device.get("label") or "", device.get("uuid") or "")
                for device in _stack(each)
                if device.get("fstype") == "zfs_member"
            ),
        )
        for each in lsblk["blockdevices"]
        if each["type"] == "disk" and not _NOT_A_DRIVE.match(each["name"].removeprefix("/dev/"))
    ]


def require_blank(disks: Sequence[Disk]) -> None:
    objections = [
        f"{disk} holds the OS ({', '.join(disk.os_mounts)})"
        if disk.os_mounts
        else f"{disk} holds the ZFS pool {min(disk.pools)[0]}"
        if disk.pools
        else f"{disk} holds {', '.join(disk.contents)}"
        for disk in disks
        if disk.contents
    ]
    if objections:
        raise Refusal(
            f"No disk was written: {'; '.join(objections)}. "
            "If nobody needs what is on a data disk, clear it with `wipefs --all`, its partitions first."
        )


def by_serial(disks: Sequence[Disk], serial: str) -> Disk:
    found = [disk for disk in disks if disk.serial and disk.serial.lower() == serial.strip().lower()]
    if len(found) != 1:
        raise Refusal(f"{len(found)} disks have the serial {serial}. The node has: {', '.join(map(str, disks))}.")
    return found[0]


def for_a_new_pool(disks: Sequence[Disk], count: int, min_gb: float, serials: Sequence[str] = ()) -> list[Disk]:
    """All of the node's data drives or none: RAIDZ cannot be widened later."""
    large = [disk for disk in disks if disk.is_local and disk.size and disk.size >= min_gb * 1e9]
    chosen = list(dict.fromkeys(by_serial(disks, each) for each in serials)) or [
        disk for disk in large if not disk.os_mounts
    ]
    require_blank(chosen)
    if len(chosen) != count:
        passed_over = "".join(f" {disk} holds the OS." for disk in large if disk.os_mounts)
        remedy = "Have the missing ones repaired" if len(chosen) < count else "Name the pool's in zfs_serials"
        raise Refusal(
            f"No pool was made: it needs {count} data drives of {min_gb:g} GB or more, but the node has "
            f"{len(chosen)} ({', '.join(map(str, chosen)) or 'none'}).{passed_over} {remedy}, or mend the profile."
        )
    return sorted(chosen, key=lambda disk: disk.serial)


def pool_to_import(disks: Sequence[Disk], name: str, guid: str = "") -> str | None:
    """The GUID of the pool that an earlier system left on the disks, if there is one."""
    holders: dict[str, list[Disk]] = {}
    for disk in disks:
        for label, found in disk.pools:
            if label == name and disk.is_local:
                holders.setdefault(found, []).append(disk)
    listed = "; ".join(f"{found} on {', '.join(map(str, each))}" for found, each in holders.items())
    if guid and guid not in holders:
        raise Refusal(
            f"No disk has the pool {name} with the GUID {guid} (there: {listed or 'none'}). Mend zfs_pool_guid."
        )
    if not guid and len(holders) > 1:
        raise Refusal(f"Several pools are called {name}: {listed}. Give the GUID of this node's in zfs_pool_guid.")
    return guid or next(iter(holders), None)


def stable_id(disk: Disk, links: Mapping[str, str]) -> str:
    """Of the disk's names under /dev/disk/by-id, the shortest with the serial that a technician can read."""
    own = [link for link, target in links.items() if target == disk.path]
    if not own:
        raise Refusal(f"{disk} has no name under /dev/disk/by-id, and {disk.path} may be another disk after a reboot.")
    return min(own, key=lambda link: (not (disk.serial and disk.serial in link), len(link), link))
