"""What the roles should put on a node, and what it has."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

EVERYTHING, NOT_RECORDED = "everything", "not recorded"
"""In a plan: the inputs of a role that a node has no fingerprint of, and what they were."""
OWN_VALUE = "the node's own"
"""In a plan, for a value that is set for one node."""


def digest_of(value: object) -> str:
    data = value if isinstance(value, bytes) else repr(value).encode()
    return hashlib.sha256(data).hexdigest()[:10]


@dataclass(frozen=True)
class RoleInputs:
    """All that decides what a role does on one node. A playbook's own tasks count as a role with the file's name."""

    name: str
    """With a number, if the playbooks have the role twice."""
    role: str
    playbook: int
    tags: tuple[str, ...] = ()
    """Each selects the whole role. With none, only its whole playbook runs it."""
    disturbing: tuple[str, ...] = ("*",)
    """Patterns of the variables, files and packages that may change only on a drained node."""
    shared: Mapping[str, str] = field(default_factory=dict)
    """A digest of each variable and file."""
    own: Mapping[str, str] = field(default_factory=dict)
    """The same, for the values that are set for this one node."""

    @property
    def digests(self) -> dict[str, str]:
        return {**self.shared, **self.own}

    @cached_property
    def shared_fingerprint(self) -> str:
        return digest_of(sorted(self.shared.items()))

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(sorted(self.digests.items())) if self.own else self.shared_fingerprint

    def disturbs_jobs(self, changed: str) -> bool:
        return any(fnmatchcase(changed, each) for each in self.disturbing)


@dataclass(frozen=True)
class AppliedRoles:
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Of each role's inputs, when it last ran to its end."""
    unfinished: list[str] = field(default_factory=list)
    """These must run again, whatever their inputs are by then."""


@dataclass(frozen=True)
class RecordedInputs:
    """What a fingerprint stands for. No value is kept."""

    shared: dict[str, str]
    own: dict[str, str]


@dataclass(frozen=True)
class WantedPackage:
    role: str
    name: str
    """As the plan shows it."""
    patterns: tuple[str, ...]
    """Of keys of `Installed.versions`."""
    version: str


@dataclass(frozen=True)
class Installed:
    versions: Mapping[str, str]
    """By package, by `module NAME` for what is loaded, and under `kernel`."""
    held: frozenset[str] = frozenset()
    first_kernel: str = ""
    """The one that it ran before the kernel role chose another."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Under Ansible's names."""
    is_booting: bool = False


@dataclass(frozen=True)
class SoftwareVersions:
    """Those that the nodes of one job should share."""

    driver: str | None = None
    adapter_firmware: str | None = None

    def __str__(self) -> str:
        return f"driver {self.driver or 'unknown'} and adapter firmware {self.adapter_firmware or 'unknown'}"
