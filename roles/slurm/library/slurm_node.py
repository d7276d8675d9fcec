"""Runs munge and slurmd on a node. The key and the unit change together or not at all, which tasks could not do."""

import re
import shutil
import socket
import tempfile
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.reports import attention, reported
from ansible.module_utils.slurm_files import HEADING
from ansible.module_utils.slurm_system import SETTINGS, SlurmError, System, comes_true, decoded_key, read_key, write_key
from ansible.module_utils.text_files import make_folders, read_text, write_text

DOCUMENTATION = """
module: slurm_node
short_description: Set munge's key, run slurmd, and see that the controller accepts it
options:
  name: {description: The node's name in Slurm., required: true}
  munge_key: {description: In base64., required: true}
  controller: {description: Its address., required: true}
  port: {description: The controller's., type: int, required: true}
  options: {description: The text of /etc/default/slurmd., required: true}
  unit: {description: The text of a drop-in for slurmd's unit., required: true}
  files: {description: The text of files in /etc/slurm by name., type: dict, required: true}
  may_disrupt: {description: Change them under a slurmd that runs., type: bool, required: true}
  is_in_service: {description: Report a missing controller, for which a new node waits., type: bool, required: true}
"""

_UNFINISHED = Path("/var/lib/slurm/rackctl-slurmd-unfinished")
_FETCHED_SETTINGS = Path("/run/slurm/conf")
_UNITS = ("munge", "slurmd")
_NOT_ACCEPTED = re.compile(r"\bState=\S*(UNKNOWN|NOT_RESPONDING|INVAL|\*)")
_SECONDS_TO_REGISTER = 90
_SECONDS_FOR_A_RESTART = 10


def _wanted_files(options: dict[str, Any]) -> dict[Path, str]:
    for name, text in options["files"].items():
        if not (re.fullmatch(r"\w[\w.-]*", str(name)) and isinstance(text, str)):
            raise SlurmError(f"slurm_node_files must give the text of each file by a plain name, and has {name!r}.")
    return {
        Path("/etc/default/slurmd"): options["options"],
        Path("/etc/systemd/system/slurmd.service.d/rackctl.conf"): options["unit"],
        **{SETTINGS / name: text for name, text in options["files"].items()},
    }


class Node:
    def __init__(self, module: Any) -> None:
        self._module, self._options, self._system = module, module.params, System(module)
        self._key, self._restarted_at = decoded_key(module.params["munge_key"]), 0
        self._files = {path: text for path, text in _wanted_files(module.params).items() if text != read_text(path)}
        self.changes = [f"change {path}" for path in self._files]
        self.changes += ["change the munge key"] * (read_key() != self._key)
        self.changes += ["restart munge and slurmd"] * _UNFINISHED.exists()

    def may_run_jobs(self) -> bool:
        """A job outlives its slurmd. The slurmd that a package has just started is only looking for its settings."""
        has_settings = any((each / "slurm.conf").exists() for each in (SETTINGS, _FETCHED_SETTINGS))
        has_jobs = self._system.attempt("pgrep", "--exact", "slurmstepd")[0]
        return bool(has_jobs or (has_settings and self._system.is_running("slurmd")))

    def stray_settings(self) -> str | None:
        """It is not removed, since the folder may be shared, or this host the site's own controller."""
        text = read_text(SETTINGS / "slurm.conf")
        if text is None or text.startswith(HEADING) or "slurm.conf" in self._options["files"]:
            return None
        return f"{SETTINGS}/slurm.conf hides the controller's from users; remove it, or give it in slurm_node_files"

    def change(self) -> None:
        system = self._system
        system.make_user()
        make_folders(_UNFINISHED.parent)
        _UNFINISHED.touch()
        write_key(self._key)
        system.restart("munge")
        for path, text in self._files.items():
            if path.parent == SETTINGS and path.exists():
                self._module.backup_local(str(path))
            write_text(path, text, 0o755 if text.startswith("#!") else 0o644)
        system.run("systemctl", "daemon-reload")
        self._restart_slurmd()
        _UNFINISHED.unlink()

    def _restart_slurmd(self) -> None:
        self._restarted_at = int(time.time())
        # From 23.11 on, systemctl would wait until the controller has answered.
        self._system.restart("slurmd", "--no-block")

    def start(self) -> list[str]:
        """A slurmd that is activating waits for its controller."""
        system, is_check = self._system, self._module.check_mode
        disabled = [each for each in _UNITS if not system.is_enabled(each)]
        stopped = [each for each in _UNITS if system.state_of(each) in ("inactive", "failed") and not self.changes]
        if disabled and not is_check:
            system.run("systemctl", "enable", *disabled)
        if "munge" in stopped and not is_check:
            system.restart("munge")
        if "slurmd" in stopped and not is_check:
            self._restart_slurmd()
        return [*(f"enable {each}" for each in disabled), *(f"start {each}" for each in stopped)]

    def _ask(self) -> tuple[bool, str]:
        """It needs no file from the controller, which slurmd may not have got."""
        name, controller, port = (self._options[each] for each in ("name", "controller", "port"))
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f"ClusterName=any\nSlurmctldHost=controller({controller})\nSlurmctldPort={port}\n")
            file.flush()
            own = str(SETTINGS / "slurm.conf") if "slurm.conf" in self._options["files"] else file.name
            passed, said = self._system.attempt(
                "scontrol", "show", "node", name, SLURM_CONF=own, SLURM_TIME_FORMAT="%s"
            )
        return passed or f"Node {name} not found" in said, said

    def _has_registered(self) -> bool:
        said = self._ask()[1]
        started = re.search(r"SlurmdStartTime=(\d+)", said)
        is_this_slurmd = started is not None and int(started[1]) >= self._restarted_at
        is_refused = "INVAL" in said
        return is_this_slurmd and self._system.is_running("slurmd") and (is_refused or not _NOT_ACCEPTED.search(said))

    def why_not_joined(self) -> str | None:
        """Raises for what is wrong here, and returns what the controller lacks."""
        system, address = self._system, (self._options["controller"], self._options["port"])
        try:
            socket.create_connection(address, timeout=10).close()
        except OSError as error:
            return f"no slurmctld answers at {address[0]}:{address[1]} ({error.strerror or error})"
        if not comes_true(lambda: self._ask()[0], _SECONDS_FOR_A_RESTART):
            raise SlurmError(
                f"The controller refuses this node: {self._ask()[1][-300:]}. Both need the same slurm_munge_key and "
                f"the same time, and the controller must be no older than {system.run('slurmd', '-V')} here, "
                "nor more than two releases newer."
            )
        if "NodeName=" not in self._ask()[1]:
            return f"the controller has no node {self._options['name']}"
        if not comes_true(self._has_registered, _SECONDS_TO_REGISTER):
            raise SlurmError(f"slurmd does not register with the controller. Its log ends: {system.log_of('slurmd')}")
        if "INVAL" in (said := self._ask()[1]):
            reason = "".join(re.findall(r"Reason=(.*)", said))
            raise SlurmError(
                f"The node has less than the controller expects ({reason}). It has "
                f"{system.run('slurmd', '-C').splitlines()[0]}. Repair it, or correct slurm.profiles in site.yml "
                "and run `rackctl configure --services`."
            )
        return None


def _converge(module: Any) -> dict[str, Any]:
    node, options = Node(module), module.params
    if module.check_mode and not shutil.which("slurmd"):
        return {"changed": True}
    if node.changes and not options["may_disrupt"] and node.may_run_jobs():
        return {"changed": False, **reported(module, [*filter(None, [node.stray_settings()])], node.changes)}
    if node.changes and not module.check_mode:
        node.change()
    done = [*node.changes, *node.start()]
    lack = None if module.check_mode else node.why_not_joined()
    troubles = [node.stray_settings(), lack and options["is_in_service"] and f"{lack}; set the controller up first"]
    return {"changed": bool(done), "done": done, **attention(module, *filter(None, troubles))}


def main() -> None:
    kinds = {"port": "int", "files": "dict", "may_disrupt": "bool", "is_in_service": "bool"}
    names = ("name", "munge_key", "controller", "options", "unit", *kinds)
    spec = {name: {"type": kinds.get(name, "str"), "required": True, "no_log": name == "munge_key"} for name in names}
    module = AnsibleModule(argument_spec=spec, supports_check_mode=True)
    try:
        module.exit_json(**_converge(module))
    except SlurmError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
