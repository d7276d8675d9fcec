"""A rollout: its plan, its limits, and how far each of its nodes has come."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, ValidationError

from provisioning.model.baseline import FirmwareVersion
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.names import expand
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.section import Section
from provisioning.model.software import NOT_RECORDED
from provisioning.model.tickets import VersionChange

KindName = Literal["firmware", "bios", "rollback", "software"]


def checked_share(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,6}|(100|[0-9]{1,2}(\.[0-9]{1,3})?)%", text):
        raise ValueError("write a number of nodes, such as 4, or a share, such as 5%")
    return text


def share_of(text: str, total: int) -> int:
    """A share is rounded down, but not to none."""
    if not text.endswith("%"):
        return int(text)
    percent = float(text[:-1])
    return max(int(total * percent / 100), 1 if percent else 0)


Share = Annotated[str, AfterValidator(checked_share)]


class RolloutPolicy(Section):
    canaries: PositiveInt = 1
    soak: float = Field(default=1800, ge=0, le=7 * 86400)
    max_unavailable: Share = "5%"
    max_per_rack: PositiveInt = 2
    max_failures: Share = "2"

    def with_settings(self, settings: Mapping[str, object]) -> "RolloutPolicy":
        given = {name: str(value) for name, value in settings.items()}
        try:
            return RolloutPolicy.model_validate(self.model_dump() | given)
        except ValidationError as error:
            problems = (f"{each['loc'][0]}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors())
            keys = ", ".join(RolloutPolicy.model_fields)
            raise RackctlError.listing(f"Fix the rollout's settings, whose keys are {keys}", problems) from None


class PlannedChange(Section):
    component: str
    was: str = Field(alias="from")
    to: str
    activation: str = "reboot"
    downgrade: bool = False
    adapter: bool = False
    role: str | None = None
    """For a change of one of its variables or files. `was` and `to` are then digests."""
    is_security_update: bool = False
    undoes: bool = False
    """The node had this before the last rollout that changed it."""

    def __str__(self) -> str:
        return f"{self.component} {self.to}"


@dataclass(frozen=True)
class NodeDiff:
    """How one node differs from what it should have, in the terms that all kinds of rollout share."""

    node: Node
    model: str = ""
    power: Power | None = None
    changes: tuple[PlannedChange, ...] = ()
    reboots: int = 0
    ac_cycles: int = 0
    packages: Sequence[FirmwareVersion] = ()
    obstacles: Sequence[Finding] = ()
    """They keep the node out of the rollout."""
    unfixable: Sequence[Finding] = ()
    """Differences that the rollout cannot remove."""
    roles: tuple[str, ...] = ()
    drains: bool = True


class Group(Section):
    """Nodes that are alike, and need the same changes."""

    nodes: str
    model: str
    profile: str
    in_service: bool
    reboots: int = 0
    ac_cycles: int = 0
    changes: tuple[PlannedChange, ...] = ()
    roles: tuple[str, ...] = ()
    """Those that a software rollout runs."""
    drains: bool = True
    """If not, its nodes go on running jobs."""


@dataclass(frozen=True)
class LastChange:
    """What the last rollout that reached a node set out to change there."""

    changes: tuple[VersionChange, ...]
    packages: tuple[FirmwareVersion, ...] = ()
    """A change that is none of these is a BIOS value, or software."""


class LeftOut(Section):
    nodes: str
    reason: str


class RolloutPlan(Section):
    format: Literal["1"]
    kind: KindName
    made: str
    profiles: str
    """A digest of what the profiles asked for."""
    pace: RolloutPolicy = RolloutPolicy()
    canaries: str | None = None
    waves: tuple[int, ...] = ()
    groups: tuple[Group, ...] = ()
    packages: dict[str, tuple[FirmwareVersion, ...]] = Field(default_factory=dict)
    values: dict[str, Profile] = Field(default_factory=dict)
    """The BIOS values, by profile like the packages."""
    current: str | None = None
    off: str | None = None
    left_out: tuple[LeftOut, ...] = ()
    cannot_mend: tuple[LeftOut, ...] = ()
    """Differences from the profile for which there is no package, or no device."""
    halted: tuple[str, ...] = ()
    """Changes that have halted a rollout, and that the site's variables and roles still ask for."""
    own_values: dict[str, str] = Field(default_factory=dict)
    """By node, a digest of the new values that are set for it alone."""

    @property
    def goes_back(self) -> bool:
        """Roles that failed halfway go back by running again, with no change."""
        changes = [change for each in self.groups for change in each.changes if change.was != NOT_RECORDED]
        return (
            self.kind == "rollback" or any(each.undoes for each in changes) or (self.kind == "software" and not changes)
        )

    @property
    def group_by_node(self) -> dict[str, Group]:
        return {name: group for group in self.groups for name in expand(group.nodes)}


def names_in(folded: str | None) -> list[str]:
    return expand(folded) if folded else []


class RolloutStage(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    SOAKING = "soaking"
    DONE = "done"
    FAILED = "failed"
    DEFERRED = "deferred"
    SKIPPED = "skipped"


UNDER_WAY = (RolloutStage.WORKING, RolloutStage.SOAKING)
UNFINISHED = (RolloutStage.WAITING, RolloutStage.DEFERRED, *UNDER_WAY)
CANARY_WAVE = 0
BEFORE_THE_CHANGE = ("", "check", "drain")


@dataclass(frozen=True)
class RolloutNode:
    name: str
    stage: RolloutStage = RolloutStage.WAITING
    wave: int | None = None
    step: str = ""
    detail: str = ""
    findings: tuple[Finding, ...] = ()
    since: float = 0
    """When it came to this stage."""
    lacks: tuple[str, ...] | None = None
    """The packages that did not read back, if it failed in its change and could be read."""
    is_untried: bool = False
    """The change has passed it over, so it proves nothing as a canary."""


@dataclass(frozen=True)
class Rollout:
    plan: RolloutPlan
    nodes: tuple[RolloutNode, ...]
    halted: str | None = None
    """Why it has stopped until an operator passes --go-on."""
    failures_accepted: int = 0

    def names(self, *stages: RolloutStage) -> list[str]:
        return [each.name for each in self.nodes if each.stage in stages]

    def changes_made(self) -> dict[str, LastChange]:
        """By node, for those on which the change has begun. Going back is no change to go back from."""
        groups, made = self.plan.group_by_node, {}
        for each in self.nodes:
            has_begun = each.stage in (RolloutStage.DONE, RolloutStage.FAILED) or each.step not in BEFORE_THE_CHANGE
            group = groups[each.name]
            if has_begun and (changes := [one for one in group.changes if not one.undoes]):
                packages = (one for one in self.plan.packages.get(group.profile, ()) if str(one) in map(str, changes))
                versions = (VersionChange(one.component, one.was, one.to) for one in changes)
                made[each.name] = LastChange(tuple(versions), tuple(packages))
        return made
