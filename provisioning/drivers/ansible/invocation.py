"""The files, arguments and environment of a run, wherever it takes place."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from provisioning.drivers.ansible.events import ROLL_CALL
from provisioning.drivers.ansible.inventory import as_text
from provisioning.drivers.ansible.playbook import Playbook
from provisioning.model.secret import redact

# ansible-runner writes its whole environment to disk, so only variables that hold no secret are passed on.
_PASSED_ON = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|TZ|SSH_AUTH_SOCK|SSL_CERT_\w+|(ANSIBLE|AWX)_\w+")
_HOLDS_A_SECRET = re.compile(r"(PASS|PASSWORD|TOKEN|SECRET)$")
VARIABLE_FOLDERS = ("group_vars", "host_vars")
RUNNER_SETTINGS = {"pexpect_timeout": 0.2, "suppress_output_file": True}


def write_with_roll_call(playbook: PurePath, wrapper: Path) -> None:
    """Under any_errors_fatal, Ansible drops the other hosts in silence. Only one that reaches the end has passed."""
    task = {"name": ROLL_CALL, "ansible.builtin.debug": {"msg": "done"}, "tags": ["always"]}
    last_play = {"name": "Roll call", "hosts": "all", "gather_facts": False, "tasks": [task]}
    wrapper.write_text(json.dumps([{"import_playbook": str(playbook)}, last_play]))


def arguments(playbook: Playbook) -> list[str]:
    return [
        *(f"--tags={tag}" for tag in playbook.tags),
        *(["--check"] if playbook.check else []),
        *([f"--extra-vars={json.dumps(as_text(dict(playbook.variables)))}"] if playbook.variables else []),
    ]


def role_folders(playbook: Playbook) -> list[Path]:
    from_outside = filter(None, os.environ.get("ANSIBLE_ROLES_PATH", "").split(os.pathsep))
    return [playbook.site_folder / Path(each).expanduser() for each in ("roles", *from_outside, str(playbook.roles))]


def environment(inherited: Mapping[str, str], playbook: Playbook) -> dict[str, str]:
    def is_harmless(name: str, value: str) -> bool:
        holds_ours = name.startswith("ANSIBLE_") and redact(value, playbook.secrets) != value
        return bool(_PASSED_ON.fullmatch(name)) and not _HOLDS_A_SECRET.search(name) and not holds_ours

    defaults = {
        "LANG": "C.UTF-8",
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_TIMEOUT": "60",
        # Ansible otherwise looks for results a thousand times a second.
        "ANSIBLE_INTERNAL_POLL_INTERVAL": "0.02",
        # A task that hangs on one host must fail there before the whole batch runs out of time.
        "ANSIBLE_TASK_TIMEOUT": str(max(1, round(playbook.timeout / 2))),
    }
    return (defaults | {name: value for name, value in inherited.items() if is_harmless(name, value)}) | {
        "ANSIBLE_ROLES_PATH": os.pathsep.join(map(str, role_folders(playbook))),
        # ansible-runner turns this off unless told otherwise.
        "ANSIBLE_HOST_KEY_CHECKING": "true",
        "ANSIBLE_NOCOLOR": "true",
    }
