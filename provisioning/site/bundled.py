"""Finds what is installed with rackctl: roles, playbooks, the example site and Ansible's programs."""

import shutil
import sysconfig
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

ROLES = _ROOT / "roles"
SITE_PLAYBOOK = _ROOT / "playbooks" / "site.yml"
SERVICES_PLAYBOOK = _ROOT / "playbooks" / "services.yml"
EXAMPLE_SITE = _ROOT / "inventory"


def program(name: str) -> str:
    """The copy in rackctl's own environment, which need not be on the PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name) or name
