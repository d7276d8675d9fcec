"""Compares what the roles should put on a node with what it has, and a canary's speed with its own before."""

import re
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.rollout import PlannedChange
from provisioning.model.software import (
    EVERYTHING,
    NOT_RECORDED,
    OWN_VALUE,
    AppliedRoles,
    Installed,
    RecordedInputs,
    RoleInputs,
    WantedPackage,
    digest_of,
)
from provisioning.rules.causes import finding
from provisioning.rules.firmware import compare

_NONE, _ANY = "none", "installed"
# A new kernel needs its modules built and checked, which only the kernel role does.
_OF_THE_KERNEL = re.compile(r"linux-(image|headers|modules|generic|virtual|nvidia|hwe|tools)\b.*")
_SPEEDS = {
    "tflops": "the GPUs give {} TFLOP/s",
    "nvlink_gb_per_second": "NVLink carries {} GB/s",
    "rdma_gbit": "the adapters carry {} Gb/s",
}


def roles_behind(wanted: Iterable[RoleInputs], applied: AppliedRoles) -> list[RoleInputs]:
    return [each for each in wanted if each.name in applied.unfinished or differs(each, applied)]


def differs(role: RoleInputs, applied: AppliedRoles) -> bool:
    return applied.fingerprints.get(role.name) != role.fingerprint


def _change(component: str, was: str, to: str, *, disturbs: bool, **more: object) -> PlannedChange:
    activation = "reboot" if disturbs else "immediate"
    return PlannedChange.model_validate(
        {"component": component, "from": was, "to": to, "activation": activation} | more
    )


def input_changes(role: RoleInputs, applied: AppliedRoles, before: RecordedInputs | None) -> list[PlannedChange]:
    """A value that is one node's own is not shown by its digest, or no two nodes would share a canary."""

    def of_input(name: str, was: str, to: str) -> PlannedChange:
        return _change(f"{role.name}: {name}", was, to, disturbs=role.disturbs_jobs(name), role=role.name)

    if not differs(role, applied):
        return []
    if before is None:
        return [of_input(EVERYTHING, _NONE if applied.fingerprints else NOT_RECORDED, role.shared_fingerprint)]
    old, new = before.shared | before.own, role.digests
    changed = sorted(name for name in old | new if old.get(name) != new.get(name))
    return [of_input(name, _shown(before, name), _shown(role, name)) for name in changed]


def _shown(inputs: RoleInputs | RecordedInputs, name: str) -> str:
    return OWN_VALUE if name in inputs.own else inputs.shared.get(name, _NONE)


def asked_for_by(role: RoleInputs) -> set[str]:
    """In the words of a plan and of a halt."""
    each_input = (f"{role.name}: {name} {_shown(role, name)}" for name in role.digests)
    return {as_a_whole(role), *each_input}


def as_a_whole(role: RoleInputs) -> str:
    return f"{role.name}: {EVERYTHING} {role.shared_fingerprint}"


def is_still_asked_for(change: PlannedChange, roles: Iterable[RoleInputs]) -> bool:
    name = change.component.removeprefix(f"{change.role}: ")
    own = [each for each in roles if each.name == change.role]
    return any(str(change) == as_a_whole(each) or _shown(each, name) == change.to for each in own)


def own_values(changes: Iterable[PlannedChange], roles: Sequence[RoleInputs]) -> str | None:
    """A digest of those that the changes do not show."""
    unshown = {each.component for each in changes if each.to == OWN_VALUE}
    digests = {f"{role.name}: {name}": each for role in roles for name, each in role.own.items()}
    return digest_of([digests.get(each) for each in sorted(unshown)]) if unshown else None


def _plain(version: str) -> str:
    return re.sub(r"^\d+:", "", version).removesuffix("-*")


def as_planned(wanted: WantedPackage) -> str:
    return f"{wanted.name} {_plain(wanted.version).replace('*', '') or _ANY}"


def package_change(wanted: WantedPackage, installed: Installed, role: RoleInputs) -> PlannedChange | None:
    version = _plain(wanted.version)
    found = [_plain(each) for pattern in wanted.patterns for each in _versions(installed, pattern)]
    wrong = [each for each in found if not (fnmatchcase(each, version) or fnmatchcase(each, f"{version}-*"))]
    if found and not wrong:
        return None
    # The packager's revision is shown only if the role asks for one.
    was = sorted({each if "-" in version else each.partition("-")[0] for each in wrong})
    to = as_planned(wanted).removeprefix(f"{wanted.name} ")
    is_downgrade = any(compare(each, to) == 1 for each in was)
    disturbs = role.disturbs_jobs(wanted.name)
    return _change(wanted.name, ", ".join(was) or _NONE, to, disturbs=disturbs, downgrade=is_downgrade)


def _versions(installed: Installed, pattern: str) -> list[str]:
    if not re.search(r"[*?[]", pattern):
        return [installed.versions[pattern]] if pattern in installed.versions else []
    return [version for name, version in installed.versions.items() if fnmatchcase(name, pattern)]


def security_changes(updates: Mapping[str, str], installed: Installed) -> tuple[list[PlannedChange], list[Finding]]:
    """Also returns what is left out. Every update drains: a process keeps its old libraries until it ends."""
    fixed = sorted(each for each in updates if each in installed.held or _OF_THE_KERNEL.fullmatch(each))
    changes = [
        _change(name, installed.versions.get(name, _NONE), version, disturbs=True, is_security_update=True)
        for name, version in sorted(updates.items())
        if name not in fixed
    ]
    listed = ", ".join(f"{name} {updates[name]}" for name in fixed)
    return changes, [finding("software.held_back", f"{listed}; their roles' variables set these")] if fixed else []


def typical_speeds(speeds: Mapping[tuple[str, str | None], float]) -> dict[str, float]:
    """The median over the parts, since software slows them all."""
    kinds = {kind for kind, _ in speeds}
    return {kind: statistics.median(at for (of, _), at in speeds.items() if of == kind) for kind in sorted(kinds)}


def judge_speeds(before: Mapping[str, float], now: Mapping[str, float], most_slowdown: float) -> Iterator[Finding]:
    for kind, was in before.items():
        if kind not in now:
            yield finding("software.slower", f"{_SPEEDS[kind].format('an unknown number of')}, and {was:.0f} before")
        elif now[kind] < was * (1 - most_slowdown):
            said = _SPEEDS[kind].format(f"{now[kind]:.0f}")
            yield finding("software.slower", f"{said}, and {was:.0f} before: {1 - now[kind] / was:.0%} less")


def judge_drivers(drivers: Mapping[str, str]) -> Sequence[Finding]:
    """By node."""
    versions = sorted(set(drivers.values()))
    lines = (f"{each} is on {fold(name for name, own in drivers.items() if own == each)}" for each in versions)
    return [finding("software.mixed", *lines, part="driver")] if len(versions) > 1 else []
