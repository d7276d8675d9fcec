"""The part of a task that changes its server through the BMC's jobs. `cycle` has the steps."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioning.drivers.package_store import checked_file
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.changes import Flash
from provisioning.model.errors import RackctlError
from provisioning.model.jobs import Job
from provisioning.model.node_state import BmcUpdate
from provisioning.workflows.context import Context
from provisioning.workflows.engine.executor import in_parallel
from provisioning.workflows.engine.limits import Slots
from provisioning.workflows.engine.outcomes import Outcome
from provisioning.workflows.engine.timers import Key
from provisioning.workflows.node.bmc_update.diff import Diff, Target

if TYPE_CHECKING:
    from provisioning.workflows.node.task import NodeTask

PackageFiles = Mapping[FirmwareVersion, Path | None]
_DOWNLOADS_AT_ONCE = 4
_POLLS_FOR_A_JOB_TO_APPEAR = 6


def fetch_packages(context: Context, baseline: Iterable[FirmwareVersion]) -> PackageFiles:
    """Every package is checked before the first node is touched. It is remembered for a rollback."""
    site, wanted = context.site, [each for each in dict.fromkeys(baseline) if each.package]
    for each in wanted:
        if site.settings.bmc.firmware_transfer == "pull" and each.scheme is None:
            raise RackctlError(f"bmc.firmware_transfer is pull, and the package of {each} is a file. Give its URL.")
    # Not the context's event: one bad package stops the other downloads, and `doctor` still goes on.
    downloads, stop = site.state_folder / "packages", threading.Event()
    files = in_parallel(lambda each: checked_file(each, site.folder, downloads, stop), wanted, _DOWNLOADS_AT_ONCE, stop)
    for name, profile in site.profiles.items():
        for each in (each for each in profile.firmware if each in wanted):
            context.journal.rollouts.keep_package(name, each)
    return dict(zip(wanted, files, strict=True))


@dataclass(frozen=True)
class Uploads:
    packages: PackageFiles
    slots: Slots


class BmcUpdates:
    def __init__(self, task: NodeTask) -> None:
        self._task, self.uploads = task, task.options.uploads or Uploads({}, Slots(0))
        self.target: Callable[[], Target] = Target
        """What the server should have. It is asked anew each time, since a halt elsewhere can change it."""
        self.boots_to: str | None = "setup"
        """A blank server is sent to its BIOS setup, since left alone it would reach PXE and enlist itself."""
        self.diff: Diff | None = None
        """What the present cycle was planned from, or what was read back after the last."""
        self.broken_requests: list[str] = []
        """The error of each request that has broken off since the last one that made a job."""
        self.is_held_by_its_setup = False
        """The BMC has refused a request because its Lifecycle Controller was in use."""

    @property
    def progress(self) -> BmcUpdate:
        return self._task.state.bmc_update

    def record(self, **changes: Any) -> None:
        self._task.update(bmc_update=replace(self.progress, **changes))

    @property
    def sent_packages(self) -> list[FirmwareVersion]:
        return [each for each in self.target().firmware if Flash.key_of(each) in self.progress.sent]

    @property
    def bmc_may_restart(self) -> bool:
        is_expected = self.progress.flashes or self.progress.dead_jobs or self._task.state.remediation_due
        return bool((self._task.options.uploads or self._task.options.remediates) and is_expected)

    def give_back_slot(self) -> None:
        self.uploads.slots.give_back(self._task.node.name)

    def has_waited_for_a_job(self, timer: Key) -> bool:
        """A new job can be missing from the queue for a moment."""
        return self._task.timers.overdue(timer, self._task.polling.bmc * _POLLS_FOR_A_JOB_TO_APPEAR)

    def stop_host(self) -> Outcome | None:
        """One that boots its own system is shut down in order."""
        return self._task.power.turn_off() if self.boots_to else self._task.power.shut_down()

    def own_jobs(self, jobs: Iterable[Job]) -> list[Job]:
        """Those of the present cycle, except the ones that it has given up as dead."""
        return [each for each in jobs if each.id in self.progress.jobs and each.id not in self.progress.dead_jobs]
