"""Runs munge and slurmctld. It asks the controller before a change, since one to slurm.conf can end any job."""

import json
import shutil
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.reports import attention, reported
from ansible.module_utils.slurm_files import (
    HEADING,
    STATE_FOLDER,
    BadSetting,
    files_of,
    harmed_nodes,
    parse,
    wanted_config,
)
from ansible.module_utils.slurm_system import SETTINGS, SlurmError, System, decoded_key, read_key, write_key
from ansible.module_utils.slurmctld import Slurmctld
from ansible.module_utils.text_files import make_folders, read_text, write_text

DOCUMENTATION = """
module: slurm_controller
short_description: Set munge's key, write Slurm's files and run slurmctld
description: New nodes are drained before they are in a partition. Files that slurmctld refuses are put back.
options:
  cluster: {description: "Its partitions, nodes and switches, as the inventory has them.", type: dict, required: true}
  munge_key: {description: In base64., required: true}
  address: {description: Where the nodes find this host., required: true}
  port: {description: The controller's., type: int, required: true}
  version: {description: Slurm's., required: true}
  settings: {description: The site's own lines of slurm.conf., type: dict, required: true}
  partition_settings: {description: The same for each partition., type: dict, required: true}
  may_disrupt: {description: Take a controller that does not answer to have no jobs., type: bool, required: true}
"""

# rackctl resumes a node that has this reason once the node has passed verify.
_NEW = "rackctl:new"
_UNFINISHED = Path("/var/lib/slurm/rackctl-slurmctld-unfinished")
"""Holds the reasons for which new nodes are to be drained, until slurmctld runs on the new files."""
_UNITS = ("munge", "slurmctld")
_MOST_NAMED = 8
_UNFENCED = "a job can use GPUs that it was not given, since Slurm runs without cgroups; 22.05 and later have them"


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _write(files: Mapping[str, str | None]) -> None:
    for name, text in files.items():
        write_text(SETTINGS / name, text)


class Controller:
    def __init__(self, module: Any) -> None:
        self._options, self._system = module.params, System(module)
        self._slurmctld, self._key = Slurmctld(self._system), decoded_key(module.params["munge_key"])
        text = read_text(SETTINGS / "slurm.conf")
        if text is not None and not text.startswith(HEADING):
            raise SlurmError(
                f"{SETTINGS}/slurm.conf is not rackctl's, so it was left alone. To join that cluster, take the role "
                "'slurm' from this host and name it as slurm.controller in site.yml."
            )
        self.exists, self.present = text is not None, parse(text or "")
        self.wanted = wanted_config(self._options, socket.gethostname().partition(".")[0], self.present)
        self._files = files_of(self.wanted, self._options["cluster"]["switches"])
        self._files_before, self._key_before = {name: read_text(SETTINGS / name) for name in self._files}, read_key()
        self.changes = [f"change {name}" for name, each in self._files.items() if each != self._files_before[name]]
        self.changes += ["change the munge key"] * (self._key_before != self._key)
        self._was_cut_short = _UNFINISHED.exists()
        self.changes += ["restart munge and slurmctld"] * self._was_cut_short

    def start(self, *, is_check: bool) -> list[str]:
        """On the files that it has, so that it can be asked. The new ones may be what makes it start."""
        system = self._system
        stopped = [each for each in _UNITS if not system.is_running(each)]
        try:
            if "munge" in stopped and not is_check:
                system.restart("munge")
            if "slurmctld" in stopped and not is_check:
                self._slurmctld.restart()
        except SlurmError:
            if not self.changes:
                raise
        return [f"start {each}" for each in stopped]

    def enable(self, *, is_check: bool) -> list[str]:
        if (disabled := [each for each in _UNITS if not self._system.is_enabled(each)]) and not is_check:
            self._system.run("systemctl", "enable", *disabled)
        return [f"enable {each}" for each in disabled]

    def obstacles(self) -> Iterator[str]:
        if not (self.exists and self.changes):
            return
        harms = harmed_nodes(self.present, self.wanted, key_changes=self._key_before != self._key)
        if not self._slurmctld.answers():
            removed = [
                f"remove the partition {each}" for each in self.present.partitions.keys() - self.wanted.partitions
            ]
            if (risks := [*harms, *removed]) and not self._options["may_disrupt"]:
                yield (
                    f"{', '.join(risks)}, while slurmctld does not say which jobs run; "
                    "if none does, add --var rackctl_may_disrupt=true"
                )
            return
        safe = self._slurmctld.drained_and_idle()
        for what, names in harms.items():
            if in_use := [each for each in names if each not in safe]:
                yield f"{what}, for which {_named(in_use)} must be drained and idle"
        # A restart also forgets a partition that somebody made with scontrol, and ends its jobs.
        for name in sorted(self._slurmctld.partitions_with_jobs() - self.wanted.partitions.keys()):
            yield f"remove the partition {name}, for which its jobs must end or move"

    def _reasons_for_new_nodes(self, *, answers: bool) -> dict[str, str]:
        """A renamed node takes its drain along, so that nobody's is lost."""
        states, members = self._slurmctld.nodes() if answers else {}, self.present.members
        reasons, earlier = {}, json.loads(read_text(_UNFINISHED) or "{}")
        for node in self._options["cluster"]["nodes"]:
            if (name := node["name"]) in self.wanted.nodes and name not in members:
                former = (states[each].reason for each in node["former_names"] if each in states)
                reasons[name] = earlier.get(name) or next(filter(None, former), _NEW)
        return reasons

    def change(self) -> None:
        slurmctld, answers = self._slurmctld, self.exists and self._slurmctld.answers()
        reasons, states = self._reasons_for_new_nodes(answers=answers), slurmctld.partition_states() if answers else {}
        self._system.make_user()
        make_folders(Path(STATE_FOLDER))
        shutil.chown(STATE_FOLDER, "slurm", "slurm")
        write_text(_UNFINISHED, json.dumps(reasons))
        try:
            self._run_on(self._key, self._files | {"slurm.conf": self.wanted.on_the_way(reasons, states).text()})
        except SlurmError as error:
            raise SlurmError(f"{error} {self._put_back(states)}") from None
        slurmctld.drain(reasons)
        _write(self._files)
        slurmctld.reconfigure()
        _UNFINISHED.unlink()

    def _run_on(self, key: bytes, files: Mapping[str, str | None]) -> None:
        if key != read_key() or self._was_cut_short:
            write_key(key)
            self._system.restart("munge")
        _write(files)
        self._slurmctld.restart()

    def _put_back(self, states: Mapping[str, str]) -> str:
        if not (self.exists and self._key_before):
            _write(self._files_before)
            return "Correct slurm_settings or site.yml."
        try:
            before = self._files_before | {"slurm.conf": self.present.on_the_way((), states).text()}
            self._run_on(self._key_before, before)
        except SlurmError:
            return "It does not start on its earlier files either."
        finally:
            _write(self._files_before)
        return "It runs on its earlier files again. Correct slurm_settings or site.yml."


def _converge(module: Any) -> dict[str, Any]:
    controller, is_check = Controller(module), module.check_mode
    if not controller.wanted.nodes:
        trouble = "no node has an address yet, and slurmctld does not start without one: run `rackctl up`"
        return {"changed": False, **attention(module, trouble)}
    if is_check and not shutil.which("slurmctld"):
        return {"changed": True}
    done = controller.start(is_check=is_check) if controller.exists else []
    if obstacles := list(controller.obstacles()):
        return {
            "changed": bool(done),
            **reported(module, [_UNFENCED] * (not controller.present.fences_gpus), obstacles),
        }
    if controller.changes and not is_check:
        controller.change()
    done += [*controller.changes, *controller.enable(is_check=is_check)]
    return {
        "changed": bool(done),
        "done": done,
        **attention(module, *[_UNFENCED] * (not controller.wanted.fences_gpus)),
    }


def main() -> None:
    kinds = dict.fromkeys(("cluster", "settings", "partition_settings"), "dict") | {
        "port": "int",
        "may_disrupt": "bool",
    }
    names = ("munge_key", "address", "version", *kinds)
    spec = {name: {"type": kinds.get(name, "str"), "required": True, "no_log": name == "munge_key"} for name in names}
    module = AnsibleModule(argument_spec=spec, supports_check_mode=True)
    try:
        module.exit_json(**_converge(module))
    except (SlurmError, BadSetting) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
