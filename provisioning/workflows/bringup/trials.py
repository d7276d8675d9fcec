"""Lets one new node try a package before the others get it, so that a bad one harms two nodes and not a rack."""

import threading
from collections import defaultdict
from collections.abc import Collection

from provisioning.journal.rollouts import Rollouts
from provisioning.model.names import fold
from provisioning.rules.causes import finding
from provisioning.workflows.engine.outcomes import Failed, Outcome, Wait

_MOST_FAILURES = 2


class PackageTrials:
    def __init__(self, record: Rollouts) -> None:
        self._record = record
        self._tried_by: dict[tuple[str, str], str] = {}
        self._failed_on: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def enter(self, name: str, profile: str, flashes: Collection[str], seconds: float) -> Outcome | None:
        """None once this node may have them all."""
        with self._lock:
            new = [(profile, each) for each in sorted(set(flashes) - self._record.proven(profile))]
            for key in new:
                if len(self._failed_on[key]) >= _MOST_FAILURES:
                    evidence = (
                        f"{fold(self._failed_on[key])} failed after the attempt to {key[1]}, and no node has passed"
                    )
                    return Failed([finding("firmware.unproven", evidence)])
                if self._tried_by.get(key, name) != name:
                    return Wait(seconds, f"waiting for {self._tried_by[key]} to try the firmware")
            self._tried_by |= dict.fromkeys(new, name)
            return None

    def leave(self, name: str, failed_after: Collection[str] = ()) -> None:
        with self._lock:
            for key in [key for key, holder in self._tried_by.items() if holder == name]:
                del self._tried_by[key]
                if key[1] in failed_after:
                    self._failed_on[key].add(name)
