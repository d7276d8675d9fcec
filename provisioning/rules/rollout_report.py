"""Judges a rollout: what its nodes wait for, when it halts, which changes stay halted, and mixed firmware."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.profile import Profile
from provisioning.model.rollout import (
    CANARY_WAVE,
    UNDER_WAY,
    Group,
    KindName,
    PlannedChange,
    Rollout,
    RolloutNode,
    RolloutPlan,
    RolloutPolicy,
    RolloutStage,
    names_in,
    share_of,
)
from provisioning.model.software import NOT_RECORDED
from provisioning.model.tickets import FailedChange, VersionChange
from provisioning.rules.causes import finding

_AFTER_THE_CHANGE = ("verify", "load", "resume", "soak")
_ROLLBACK = "rackctl firmware rollback NODE"


@dataclass(frozen=True)
class Commands:
    """Those that messages name, for one kind of rollout."""

    go_on: str
    retry: tuple[str, ...]
    undo: tuple[str, ...] = (_ROLLBACK,)
    before_undo: str = ""
    skip: str = "rackctl firmware skip NODE"

    @property
    def way_back(self) -> str:
        return f"{self.before_undo}{', and ' * bool(self.before_undo)}run {_in_turn(self.undo)}"


COMMANDS: Mapping[KindName, Commands] = {
    "firmware": Commands("rackctl firmware apply", ("rackctl firmware plan NODE", "rackctl firmware apply --go-on")),
    "bios": Commands("rackctl bios apply", ("rackctl bios apply NODE --go-on",)),
    "rollback": Commands("rackctl firmware apply --resume", (_ROLLBACK,), ()),
    "software": Commands(
        "rackctl software apply",
        ("rackctl software plan NODE", "rackctl software apply --go-on"),
        ("rackctl software plan NODE", "rackctl software apply"),
        "put the variables and roles back as they were",
        "rackctl software skip NODE",
    ),
}


def _in_turn(commands: Sequence[str]) -> str:
    return " and then ".join(f"`{each}`" for each in commands)


def _commands_for(plan: RolloutPlan, names: Collection[str]) -> Commands:
    """Nothing goes back from going back, or from a security update: a distribution soon drops the older package."""
    groups = plan.group_by_node
    can_be_undone = any(not (each.undoes or each.is_security_update) for name in names for each in groups[name].changes)
    return COMMANDS[plan.kind] if can_be_undone else replace(COMMANDS[plan.kind], undo=())


def way_back(rollout: Rollout) -> str | None:
    """For all the nodes that the rollout has changed."""
    changed = rollout.changes_made()
    commands = _commands_for(rollout.plan, changed)
    return f"To go back, {commands.way_back}.".replace("NODE", shlex.quote(fold(changed))) if commands.undo else None


def reason_to_halt(rollout: Rollout, failed: RolloutNode, policy: RolloutPolicy) -> str | None:
    """The rollout has this failure in it already."""
    if failed.wave == CANARY_WAVE:
        return f"the canary {failed.name} failed"
    names, allowed = rollout.names(RolloutStage.FAILED), share_of(policy.max_failures, len(rollout.nodes))
    if len(names) - rollout.failures_accepted > allowed:
        return f"more than {allowed} nodes failed: {fold(names)}"
    return None


def failed_change(plan: RolloutPlan, entry: RolloutNode) -> FailedChange:
    """A retest alone would fail again on a node that the change has broken, and so would the same change."""
    group, commands = plan.group_by_node[entry.name], _commands_for(plan, [entry.name])
    files = {str(each): each.package for each in plan.packages.get(group.profile, ())}
    # A digest could give a short secret away, so none goes into a ticket.
    changes = tuple(
        VersionChange(
            each.component, *(("as it was", "changed") if each.role else (each.was, each.to)), files.get(str(each))
        )
        for each in _suspects(group)
    )
    skip, is_canary = _in_turn([commands.skip, "rackctl up NODE"]), entry.wave == CANARY_WAVE
    if not (commands.undo and entry.step in _AFTER_THE_CHANGE):
        give_up = commands.way_back if commands.undo else f"run {skip}"
        return FailedChange(
            changes, is_canary, f"To try it again, run {_in_turn(commands.retry)}. To give the change up, {give_up}."
        )
    way_out = (
        f"The change is in effect. To undo it, {commands.way_back}. "
        f"If the fault had another cause and is repaired, run {skip}."
    )
    return FailedChange(changes, is_canary, way_out, commands.undo, commands.before_undo)


def _suspects(group: Group) -> Sequence[PlannedChange]:
    """A role whose last run was not recorded may well change nothing."""
    return [each for each in group.changes if each.was != NOT_RECORDED] or group.changes


def explained(rollout: Rollout, *, is_running: bool, stalled: str | None = None) -> list[RolloutNode]:
    """With a reason on each node that has not ended."""
    canaries = [each.name for each in rollout.nodes if each.wave == CANARY_WAVE and each.stage in UNDER_WAY]
    apply = COMMANDS[rollout.plan.kind].go_on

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


def changes_of(plan: RolloutPlan) -> set[str]:
    return {*plan.halted, *(str(change) for group in plan.groups for change in group.changes)}


def halted_changes(present: Rollout | None, earlier: Mapping[str, str]) -> dict[str, str]:
    """Each with the reason. A node that still fails after going back says nothing against what it had before."""
    if present is None or present.halted is None:
        return dict(earlier)
    groups = present.plan.group_by_node
    failed = (each for name in present.names(RolloutStage.FAILED) for each in _suspects(groups[name]))
    return {**earlier, **{str(each): present.halted for each in failed if not each.undoes}}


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
