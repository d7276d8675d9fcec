"""Makes a new site, or a new role in a site, from the examples."""

import re
import shlex
from pathlib import Path

from provisioning.model.errors import RackctlError
from provisioning.site import bundled

_COPIED = ("site.yml", "nodes.csv", "cloud-init.yml.j2", "rackctl-watch.service", "profiles/*.yml", "group_vars/*.yml")
_NEW_ROLE = Path(__file__).with_name("new_role")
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


def create_role(site: Path, name: str) -> dict[str, bool]:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise RackctlError(f"'{name}' is no name for a role. Use small letters, digits and _, as in site_motd.")
    if not (site / "site.yml").exists():
        raise RackctlError(f"{site} holds no site. Make one with `rackctl init`, or name it with --site.")
    if (site / "roles" / name).exists() or (bundled.ROLES / name).exists():
        raise RackctlError(f"The site or rackctl has a role {name} already. Choose another name.")
    examples = {path.relative_to(_NEW_ROLE): path.read_text() for path in sorted(_NEW_ROLE.rglob("*.yml"))}
    files = {f"roles/{name}/{place}": text.replace(_NEW_ROLE.name, name) for place, text in examples.items()}
    return _write_missing(site, files)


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
