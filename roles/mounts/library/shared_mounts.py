"""Mounts shared file systems through systemd. It never looks into one that is mounted, and forces no unmount."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.deadline import NoAnswer, within
from ansible.module_utils.mount_plan import Host, Mount, make_plan, mistakes, overlap, read_mount
from ansible.module_utils.mount_table import LISTED, mount_points
from ansible.module_utils.mount_units import HEADING, RETRY_TIMER, mount_unit, retry_units, settings_in, unit_name
from ansible.module_utils.reports import reported
from ansible.module_utils.text_files import make_folders, read_text, write_text

DOCUMENTATION = """
module: shared_mounts
short_description: Shared file systems as systemd's mount units
description: The options are the mounts role's. One that cannot be mounted is reported, and the others go on.
"""

_UNITS = Path("/etc/systemd/system")
_KINDS = (".mount", ".automount")
_SECONDS_TO_SPARE = 10


def _read_host(mounts: Sequence[Any]) -> Any:
    texts = (read_text(each) or "" for each in _UNITS.glob("*.mount"))
    ours = [Mount(*settings_in(text)) for text in texts if text.startswith(HEADING)]
    units = {each.path: [_UNITS / unit_name(each.path).replace(".mount", kind) for kind in _KINDS] for each in mounts}
    with_units = {path for path, files in units.items() if any(map(os.path.lexists, files))}
    return Host({each.path: each for each in ours}, mount_points(), with_units | mount_points("/etc/fstab"))


def _obstacle_at(path: str) -> str:
    if (real := os.path.realpath(path)) != path:
        return f"leads through a link to {real}. List that path"
    if Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        return "has files, which a mount would hide. Move them away, or choose another path"
    return ""


class Mounts:
    def __init__(self, module: Any) -> None:
        self._module, self._seconds, self._must_reload = module, module.params["timeout"], False
        self.done: list[str] = []
        self.troubles: list[str] = []

    def _systemctl(self, *arguments: str) -> bool:
        """systemd does the work, so giving up on it leaves no process of ours behind."""
        command = ["timeout", str(self._seconds + _SECONDS_TO_SPARE), "systemctl", *arguments]
        return not self._module.run_command(command, expand_user_and_vars=False)[0]

    def _reason(self, path: str, since: float) -> str:
        self._module.run_command(["journalctl", "--sync"])
        of_the_tools = ("--identifier=mount", "--identifier=umount", "--output=cat", "--lines=3", "--quiet")
        command = ["journalctl", f"--since=@{since:.6f}", f"_SYSTEMD_UNIT={unit_name(path)}", *of_the_tools]
        said = " ".join(self._module.run_command(command)[1].split()).rstrip(".")
        return said or f"no answer within {self._seconds} s"

    def _write(self, path: Path, text: str | None) -> None:
        if read_text(path) != text:
            self.done.append(f"{'write' if text else 'remove'} {path}")
            if not self._module.check_mode:
                write_text(path, text)
                self._must_reload |= path.parent == _UNITS

    def _reload(self) -> None:
        if self._must_reload:
            self._module.run_command(["systemctl", "daemon-reload"], check_rc=True)
        self._must_reload = False

    def _set_immutable(self, path: str, sign: str) -> None:
        """So that not even root fills the OS disk while the mount is missing. Not every file system can do it."""
        if path not in mount_points() and (chattr := self._module.get_bin_path("chattr")):
            self._module.run_command([chattr, f"{sign}i", path])

    def remove(self, path: str) -> bool:
        was_mounted, since = path in mount_points(), time.time()
        if not self._module.check_mode:
            # A plain stop would first end the services that work there.
            self._systemctl("stop", "--job-mode=ignore-dependencies", unit_name(path))
            if path in mount_points():
                self.troubles.append(f"{path} stays mounted ({self._reason(path, since)}). End what uses it, or reboot")
                return False
            self._systemctl("reset-failed", unit_name(path))
            self._systemctl("disable", "--no-reload", unit_name(path))
            self._set_immutable(path, "-")
            with suppress(OSError, NoAnswer):
                within(_SECONDS_TO_SPARE, Path(path).rmdir)
        self.done += [f"unmount {path}"] * was_mounted
        self._write(_UNITS / unit_name(path), None)
        return True

    def _prepare_folder(self, path: str) -> bool:
        try:
            if not (obstacle := within(_SECONDS_TO_SPARE, partial(_obstacle_at, path))) and not self._module.check_mode:
                within(_SECONDS_TO_SPARE, partial(make_folders, Path(path)))
                self._set_immutable(path, "+")
        except NoAnswer:
            obstacle = "is on a file system that does not answer"
        except OSError as error:
            obstacle = f"cannot be made: {error.strerror}"
        self.troubles += [f"{path} is not mounted, since it {obstacle}"] if obstacle else []
        return not obstacle

    def set_up(self, mounts: Sequence[Any], mounted: set[str]) -> None:
        ready = [each for each in mounts if each.path in mounted or self._prepare_folder(each.path)]
        for mount in ready:
            self._write(_UNITS / unit_name(mount.path), mount_unit(mount, self._seconds))
        self._reload()
        for name in (unit_name(each.path) for each in ready):
            if not (_UNITS / "remote-fs.target.wants" / name).exists():
                self.done.append(f"enable {name}")
                self._unless_checking("enable", "--no-reload", name)
        self._mount([each.path for each in ready if each.path not in mounted])

    def _unless_checking(self, *arguments: str) -> None:
        if not self._module.check_mode and not self._systemctl(*arguments):
            self._module.fail_json(msg=f"`systemctl {' '.join(arguments)}` failed. Run it on the node to see why.")

    def _mount(self, paths: Sequence[str]) -> None:
        """All at once, so that servers which are down cost one timeout together."""
        since = time.time()
        if paths and not self._module.check_mode:
            # A unit that has failed too often refuses to start.
            self._systemctl("reset-failed", *map(unit_name, paths))
            self._systemctl("start", *map(unit_name, paths))
        for path in paths:
            if self._module.check_mode or path in mount_points():
                self.done.append(f"mount {path}")
            else:
                reason = self._reason(path, since)
                self.troubles.append(f"{path} is not mounted ({reason}). Check its server. The node keeps trying")

    def keep_trying(self, paths: Sequence[str]) -> None:
        if not paths and (_UNITS / RETRY_TIMER).exists():
            self._unless_checking("disable", "--now", RETRY_TIMER)
        self._write(LISTED, "".join(f"{each}\n" for each in paths) or None)
        for name, text in retry_units(LISTED).items():
            self._write(_UNITS / name, text if paths else None)
        self._reload()
        if paths and not self._systemctl("is-active", RETRY_TIMER):
            self.done.append(f"start {RETRY_TIMER}")
            self._unless_checking("enable", "--now", RETRY_TIMER)


def main() -> None:
    required = {"required": True}
    entry = {"path": required, "source": required, "type": {}, "options": {"type": "list", "elements": "str"}}
    module = AnsibleModule(
        argument_spec={
            "file_systems": {"type": "list", "elements": "dict", "options": entry, "required": True},
            "timeout": {"type": "int", "required": True},
            "may_disrupt": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    wanted = [read_mount(each) for each in module.params["file_systems"]]
    if module.params["timeout"] < 1:
        module.fail_json(msg="mounts_timeout must be 1 or more.")
    if found := mistakes(wanted):
        module.fail_json(msg=f"No mount was changed. Fix mounts_file_systems: {'; '.join(found)}.")
    host, mounts = _read_host(wanted), Mounts(module)
    plan = make_plan(wanted, host, module.params["may_disrupt"])
    stuck = [path for path in plan.remove if not mounts.remove(path)]
    # The list comes first, so that a run that breaks off leaves no missing mount that the health check passes.
    mounts.keep_trying([each.path for each in wanted])
    free = [each for each in plan.set_up if not any(overlap(each.path, path) for path in stuck)]
    mounts.set_up(free, {*host.mounted} - {*plan.remove})
    said = reported(module, [*plan.troubles, *mounts.troubles], plan.left)
    module.exit_json(changed=bool(mounts.done), done=mounts.done, **said)


if __name__ == "__main__":
    main()
