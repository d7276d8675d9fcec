"""Judges a rollout: what its nodes wait for, when it halts, which changes stay halted, and mixed firmware."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.profile import Profile
from provisioning.model.rollout import (
    CANARY_WAVE,
    UNDER_WAY,
    Rollout,
    RolloutNode,
    RolloutPlan,
    RolloutPolicy,
    RolloutStage,
    names_in,
    share_of,
)
from provisioning.model.tickets import FailedChange, VersionChange
from provisioning.rules.causes import finding

_AFTER_THE_CHANGE = ("verify", "resume", "soak")


def reason_to_halt(rollout: Rollout, failed: RolloutNode, policy: RolloutPolicy) -> str | None:
    """The rollout has this failure in it already."""
    if failed.wave == CANARY_WAVE:
        return f"the canary {failed.name} failed"
    names, allowed = rollout.names(RolloutStage.FAILED), share_of(policy.max_failures, len(rollout.nodes))
    if len(names) - rollout.failures_accepted > allowed:
        return f"more than {allowed} nodes failed: {fold(names)}"
    return None


def failed_change(plan: RolloutPlan, entry: RolloutNode, retry: str, undo: Sequence[str]) -> FailedChange:
    """A retest alone would fail again on a node that the change has broken, and so would the same change."""
    group = plan.group_by_node[entry.name]
    files = {str(each): each.package for each in plan.packages.get(group.profile, ())}
    changes = tuple(VersionChange(each.component, each.was, each.to, files.get(str(each))) for each in group.changes)
    skip, is_canary = "`rackctl firmware skip NODE` and then `rackctl up NODE`", entry.wave == CANARY_WAVE
    if not (changes and entry.step in _AFTER_THE_CHANGE):
        return FailedChange(changes, is_canary, f"To try it again: {retry}. To give the change up: {skip}.")
    way_out = (
        "The change is in effect. To undo it, put what the node had before into its profile, and run "
        f"{' and then '.join(f'`{each}`' for each in undo)}. If the fault had another cause and is repaired: {skip}."
    )
    return FailedChange(changes, is_canary, way_out, tuple(undo))


def explained(rollout: Rollout, *, is_running: bool, stalled: str | None = None) -> list[RolloutNode]:
    """With a reason on each node that has not ended."""
    canaries = [each.name for each in rollout.nodes if each.wave == CANARY_WAVE and each.stage in UNDER_WAY]
    apply = f"rackctl {rollout.plan.kind} apply"

    def explain(entry: RolloutNode) -> RolloutNode:
        if entry.stage is RolloutStage.WAITING and is_running and not rollout.halted:
            awaited = f"the canaries {fold(canaries)}" if canaries else "its turn"
            return replace(entry, detail=f"waiting for {awaited}")
        if entry.stage is RolloutStage.WAITING:
            why = f"halted, since {rollout.halted}" if rollout.halted else stalled or "the rollout is not running"
            fix = f"Find out why it halted, then run `{apply} --go-on`."
            advice = fix if rollout.halted else f"To continue, run `{apply}`."
            return replace(entry, detail=why, findings=(replace(finding("rollout.unfinished", why), advice=advice),))
        if entry.stage in UNDER_WAY and not is_running:
            why = f"interrupted while {entry.detail or f'at {entry.step}'}"
            found = replace(finding("rollout.unfinished", why), advice=f"To continue, run `{apply}`.")
            return replace(entry, detail=why, findings=(*entry.findings, found))
        return entry

    return list(map(explain, rollout.nodes))


def judge_adapters(rollout: Rollout, profile_by_node: Mapping[str, str | None]) -> Iterator[Finding]:
    groups = rollout.plan.group_by_node
    # A node that fails after its changes were read back has them all the same.
    changed = {each.name for each in rollout.nodes if each.stage is RolloutStage.DONE or each.step in _AFTER_THE_CHANGE}
    halfway = {each.name for each in rollout.nodes if each.step == "change" and each.lacks is None}
    lacks = {each.name: each.lacks for each in rollout.nodes if each.lacks is not None}
    adapters = {(each.profile, str(change)) for each in groups.values() for change in each.changes if change.adapter}
    read = {*groups, *names_in(rollout.plan.current)}
    for profile, adapter in sorted(adapters):
        fleet = {name for name, own in profile_by_node.items() if own == profile}
        unchanged = (fleet & set(groups)) - changed
        due = {name for name in unchanged if adapter in lacks.get(name, map(str, groups[name].changes))}
        new, old, unread = (fleet & read) - due, due - halfway, (fleet - read) | (due & halfway)
        if new and (old or unread):
            others = [f"{what} {fold(names)}" for what, names in (("not on", old), ("not read on", unread)) if names]
            yield finding("firmware.mixed", f"{adapter} is on {fold(new)}", *others, part=adapter)


def changes_of(plan: RolloutPlan, names: Collection[str] = ()) -> set[str]:
    """Those of the named nodes, or of all."""
    groups = plan.group_by_node
    return {str(change) for name in names or groups for change in groups[name].changes}


def halted_changes(present: Rollout | None, earlier: Mapping[str, str]) -> dict[str, str]:
    """Each with the reason."""
    if present is None or present.halted is None:
        return dict(earlier)
    return {**earlier, **dict.fromkeys(changes_of(present.plan, present.names(RolloutStage.FAILED)), present.halted)}


def halted_in(profile: Profile, halted: Mapping[str, str]) -> list[str]:
    wanted = [*map(str, profile.firmware), *(f"{name} {value}" for name, value in profile.bios.items())]
    return [each for each in wanted if each in halted]


def without_halted(profile: Profile, halted: Mapping[str, str]) -> Profile:
    if not halted:
        return profile
    packages = tuple(each for each in profile.firmware if str(each) not in halted)
    values = {name: value for name, value in profile.bios.items() if f"{name} {value}" not in halted}
    return profile.model_copy(update={"firmware": packages, "bios": values})


def halt_finding(change: str, reason: str) -> Finding:
    return finding("rollout.halted", f"{change} is left out: its rollout halted, since {reason}", part=change)
