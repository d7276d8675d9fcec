"""Shows that a command runs on a site. The locks are on the site's folder, which outlasts the journal in a restore."""

import fcntl
import os
from contextlib import closing
from pathlib import Path

from provisioning.journal.leases import Leases, others_lock, set_lock
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError, working_in
from provisioning.model.holder import locked_by
from provisioning.model.permissions import UNFINISHED_RESTORE

_RUNNING, _RESTORING = 0, 1


class Presence:
    """A folder takes only read locks. So each side sets its own lock first, and then looks for the other's."""

    def __init__(self, site_folder: Path, *, restores: bool = False) -> None:
        with working_in(site_folder):
            self._descriptor = os.open(site_folder, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)
            set_lock(self._descriptor, fcntl.F_RDLCK, _RESTORING if restores else _RUNNING)
        if others_lock(self._descriptor, _RESTORING) is not None:
            self.close()
            raise RackctlError(f"`site restore` is running on {site_folder}. Wait for it to end.")
        if not restores and (site_folder / UNFINISHED_RESTORE).is_symlink():
            self.close()
            raise RackctlError(f"A restore of {site_folder} was interrupted. Run `rackctl site restore` again.")

    def is_alone(self) -> bool:
        return others_lock(self._descriptor, _RUNNING) is None

    def close(self) -> None:
        os.close(self._descriptor)


def a_lock_holder(state_folder: Path) -> str | None:
    """The words for some command that has a lease there. That also shows a command of the first release."""
    if not (path := state_folder / "leases.lock").exists():
        return None
    with working_in(state_folder), closing(Leases(path, Clock(), "", "")) as leases:
        place = leases.any_held_by_another()
        return None if place is None else locked_by(leases.holder(place))
