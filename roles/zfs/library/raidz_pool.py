"""Finds, imports or creates the data pool. It never passes -f to a command that writes on a disk."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from ansible.module_utils import disk_choice
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.disk_choice import Refusal
from ansible.module_utils.pool_status import features_beyond, read_members
from ansible.module_utils.reports import reported

DOCUMENTATION = """
module: raidz_pool
short_description: A RAIDZ pool over the node's data drives, with its datasets
description: The options are the zfs role's. With may_disrupt false, no pool is created or moved.
"""

_BY_ID = Path("/dev/disk/by-id")
_FEATURE_SETS = (Path("/etc/zfs/compatibility.d"), Path("/usr/share/zfs/compatibility.d"))
_COLUMNS = "NAME,TYPE,SIZE,SERIAL,TRAN,FSTYPE,LABEL,UUID,PTTYPE,MOUNTPOINTS"


def _text(value: object) -> str:
    """YAML reads on and off as booleans."""
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _flags(flag: str, properties: dict[str, Any]) -> list[str]:
    return [word for name, value in properties.items() for word in (flag, f"{name}={_text(value)}")]


def _same(shown: str, wanted: str) -> bool:
    """`zfs get -p` gives sizes in bytes, and `posixacl` back as `posix`."""
    if wanted[:-1].replace(".", "", 1).isdigit() and wanted[-1].upper() in "KMGTP" and shown.isdigit():
        return int(shown) == int(float(wanted[:-1]) * 1024 ** ("KMGTP".index(wanted[-1].upper()) + 1))
    return shown == wanted or {shown, wanted} in ({"posix", "posixacl"}, {"0", "none"})


def _require_free(place: str, what: str, other_way: str = "change zfs_datasets") -> None:
    """OpenZFS mounts over files without a word."""
    if place.startswith("/") and (os.path.ismount(place) or any(files for _, _, files in os.walk(place))):
        raise Refusal(f"{place} is in use, and {what} would hide it. Move its files away, or {other_way}.")


class Pool:
    def __init__(self, module: Any) -> None:
        self._module, self._options, self._name = module, module.params, module.params["name"]
        self.done: list[str] = []
        self.left: list[str] = []
        self.troubles: list[str] = []

    def _read(self, *command: str) -> str:
        status, out, err = self._module.run_command(list(command), environ_update={"LC_ALL": "C"})
        if status:
            raise Refusal(f"`{' '.join(command)}` failed: {err.strip() or out.strip()}")
        return str(out)

    def _change(self, *command: str) -> None:
        if not self._module.check_mode:
            self._read(*command)
        self.done.append(" ".join(command))

    def _disks(self) -> list[Any]:
        if self._module.get_bin_path("udevadm"):
            self._module.run_command(["udevadm", "settle", "--timeout=60"])
        listed = self._read("lsblk", "--json", "--bytes", "--paths", "--output", _COLUMNS)
        return list(disk_choice.read_disks(json.loads(listed)))

    def converge(self) -> None:
        if not self._is_imported():
            self._import_or_create()
            if self._module.check_mode or self.left:
                return
        self._limit_features()
        self._set_up_datasets()
        self._replace_failed()
        if not self._module.check_mode:
            self._read_back()

    def _is_imported(self) -> bool:
        # A check has not installed or loaded ZFS.
        if self._module.check_mode and self._module.run_command(["sh", "-c", "zpool list"])[0]:
            return False
        return self._name in self._read("zpool", "list", "-H", "-o", "name").splitlines()

    def _import_or_create(self) -> None:
        options, disks = self._options, self._disks()
        if guid := disk_choice.pool_to_import(disks, self._name, options["guid"]):
            self._require_free_mountpoint()
            # -f only waives the check that the pool was exported, which a reinstalled system never did.
            self._change("zpool", "import", "-f", "-d", str(_BY_ID), guid)
            return
        chosen = disk_choice.for_a_new_pool(disks, options["drives"], options["min_gb"], options["serials"])
        names = self._blank_devices(chosen)
        self._require_free_mountpoint()
        if not options["may_disrupt"]:
            self.left.append(f"create the pool {self._name} on {', '.join(disk.path for disk in chosen)}")
            return
        self._change(
            *("zpool", "create", *_flags("-o", options["create_options"]), *_flags("-O", options["properties"])),
            *("-m", options["mountpoint"], self._name, f"raidz{options['parity']}", *names),
        )

    def _blank_devices(self, disks: list[Any]) -> list[str]:
        """lsblk tells what udev saw at some time. wipefs, which erases nothing without --all, reads the disk now."""
        links = {str(link): os.path.realpath(link) for link in _BY_ID.glob("*")}
        names = [disk_choice.stable_id(disk, links) for disk in disks]
        for disk, name in zip(disks, names, strict=True):
            if found := self._read("wipefs", "--no-act", "--noheadings", "--output", "TYPE", name).split():
                raise Refusal(f"No disk was written: {disk} holds {', '.join(dict.fromkeys(found))}.")
        return names

    def _require_free_mountpoint(self) -> None:
        _require_free(self._options["mountpoint"], "the pool", "set zfs_mountpoint")

    def _limit_features(self) -> None:
        """After a reimage `zpool status` suggests `zpool upgrade`, which would bar the way back to the older ZFS."""
        wanted = _text(self._options["create_options"].get("compatibility", "off"))
        if not (files := [folder / wanted for folder in _FEATURE_SETS if (folder / wanted).is_file()]):
            return
        shown = self._read("zpool", "get", "-H", "-o", "property,value", "all", self._name)
        may_be_set = "compatibility\toff" in shown.splitlines() and "readonly\ton" not in shown.splitlines()
        # A pool that is past the limit already would only get a lasting complaint in `zpool status`.
        if may_be_set and not features_beyond(files[0].read_text(), shown):
            self._change("zpool", "set", f"compatibility={wanted}", self._name)

    def _create(self, dataset: str, properties: dict[str, Any], existing: list[str]) -> None:
        parent = max((each for each in existing if dataset.startswith(f"{each}/")), key=len)
        # Its missing parents are made with it, so the highest of them covers the most.
        highest = dataset[len(parent) + 1 :].partition("/")[0]
        places = [f"{self._get(parent, 'mountpoint')['mountpoint']}/{highest}"]
        if "mountpoint" in properties:
            places = [*places[: f"{parent}/{highest}" != dataset], str(properties["mountpoint"])]
        for place in places:
            _require_free(place, dataset)
        self._change("zfs", "create", "-p", *_flags("-o", properties), dataset)

    def _set_up_datasets(self) -> None:
        self._set(self._name, self._options["properties"] | {"mountpoint": self._options["mountpoint"]})
        for name, properties in self._options["datasets"].items():
            rows = self._read("zfs", "list", "-H", "-d", "8", "-o", "name", self._name).splitlines()
            if f"{self._name}/{name}" not in rows:
                self._create(f"{self._name}/{name}", properties or {}, rows)
            elif properties:
                self._set(f"{self._name}/{name}", properties)
        for name in self._unmounted():
            _require_free(self._get(name, "mountpoint")["mountpoint"], name)
            self._change("zfs", "mount", name)

    def _get(self, dataset: str, *names: str) -> dict[str, str]:
        shown = self._read("zfs", "get", "-Hp", "-o", "property,value", ",".join(names), dataset)
        return dict(line.split("\t", 1) for line in shown.splitlines())

    def _set(self, dataset: str, properties: dict[str, Any]) -> None:
        shown = self._get(dataset, *properties)
        for name, value in properties.items():
            if _same(shown.get(name, ""), _text(value)):
                continue
            if name == "mountpoint" and not self._options["may_disrupt"]:
                self.left.append(f"move {dataset} from {shown[name]} to {value}")
                continue
            if name == "mountpoint":
                _require_free(str(value), dataset)
            self._change("zfs", "set", f"{name}={_text(value)}", dataset)

    def _unmounted(self) -> list[str]:
        ours = [self._name, *(f"{self._name}/{name}" for name in self._options["datasets"])]
        listed = self._read("zfs", "list", "-H", "-d", "8", "-o", "name,mounted,canmount,mountpoint", self._name)
        rows = (line.split("\t") for line in listed.splitlines())
        return [row[0] for row in rows if row[0] in ours and row[1:3] == ["no", "on"] and row[3].startswith("/")]

    def _members(self) -> list[Any]:
        return list(read_members(self._read("zpool", "status", self._name)))

    def _replace_failed(self) -> None:
        for serial in self._options["replace_with"]:
            new, members = disk_choice.by_serial(self._disks(), serial), self._members()
            places = (folder / member.name for member in members for folder in (_BY_ID, Path("/dev")))
            if new.pools and new.path in map(os.path.realpath, places):
                continue
            if not (failed := [member for member in members if member.has_failed]):
                raise Refusal(f"No member of {self._name} has failed, so {new} replaces none. Unset zfs_replace_with.")
            disk_choice.require_blank([new])
            self._change("zpool", "replace", self._name, failed[0].name, *self._blank_devices([new]))

    def _read_back(self) -> None:
        health = self._read("zpool", "list", "-H", "-o", "health", self._name).strip()
        if health not in ("ONLINE", "DEGRADED") or self._unmounted():
            raise Refusal(f"The pool {self._name} is {health} and cannot be used. See `zpool status {self._name}`.")
        if failed := [str(member) for member in self._members() if member.has_failed]:
            self.troubles.append(
                f"in the pool {self._name}, {' and '.join(failed)}. Once a new drive is in, run "
                "`rackctl configure NODE --tags zfs --var zfs_replace_with=SERIAL`"
            )


def main() -> None:
    serials = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        argument_spec={
            "name": {"required": True},
            "mountpoint": {"type": "path", "required": True},
            "drives": {"type": "int", "required": True},
            "min_gb": {"type": "float", "required": True},
            "parity": {"type": "int", "choices": [1, 2, 3], "required": True},
            "guid": {"default": ""},
            "serials": serials,
            "replace_with": serials,
            "create_options": {"type": "dict", "default": {}},
            "properties": {"type": "dict", "default": {}},
            "datasets": {"type": "dict", "default": {}},
            "may_disrupt": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    pool = Pool(module)
    # A run whose relay was lost may still be at work here.
    with Path("/run/lock/rackctl-pool").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            pool.converge()
        except Refusal as refusal:
            module.fail_json(msg=str(refusal), changed=bool(pool.done), done=pool.done)
    said = reported(module, pool.troubles, pool.left)
    module.exit_json(changed=bool(pool.done), done=pool.done, **said)


if __name__ == "__main__":
    main()
