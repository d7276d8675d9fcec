"""Makes a new site from the example."""

import shlex
from pathlib import Path

from provisioning.model.errors import RackctlError
from provisioning.site import bundled

_COPIED = ("site.yml", "nodes.csv", "cloud-init.yml.j2", "rackctl-watch.service", "profiles/*.yml", "group_vars/*.yml")
_IGNORED = """\
.rackctl/
report/
# A rack sheet can hold BMC passwords. Remove these lines once yours has none.
nodes*.csv
nodes*.xlsx
"""


def create_site(folder: Path) -> dict[str, bool]:
    """Returns each file of a site, and whether it was written. A file that is already there is kept."""
    if (folder / "site.yml").exists():
        raise RackctlError(f"{folder} already holds a site. Edit it, or name another folder.")
    examples = [path for pattern in _COPIED for path in sorted(bundled.EXAMPLE_SITE.glob(pattern))]
    files = {str(path.relative_to(bundled.EXAMPLE_SITE)): path.read_text() for path in examples}
    return _write_missing(folder, files | {".gitignore": _IGNORED}) | add_ansible_files(folder)


def add_ansible_files(folder: Path) -> dict[str, bool]:
    """The dynamic inventory and the ansible.cfg that names it."""
    hosts = (
        "#!/bin/sh\n"
        "# Ansible's view of this site.\n"
        f"rackctl=$(command -v rackctl || echo {shlex.quote(bundled.program('rackctl'))})\n"
        'exec "$rackctl" inventory --site "$(dirname "$0")" "$@"\n'
    )
    config = (
        f"[defaults]\ninventory = hosts\nroles_path = roles:{bundled.ROLES}\ninternal_poll_interval = 0.02\n\n"
        "[connection]\npipelining = true\n"
    )
    written = _write_missing(folder, {"hosts": hosts, "ansible.cfg": config})
    if written["hosts"]:
        (folder / "hosts").chmod(0o755)
    return written


def _write_missing(folder: Path, files: dict[str, str]) -> dict[str, bool]:
    written = {name: not (folder / name).exists() for name in files}
    for name, text in files.items():
        if written[name]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return written
