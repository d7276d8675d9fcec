"""Finds the failures that share a cause. A finding stays with its shared cause until its node is retested."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioning.model.findings import Action, Finding, Severity, merge, with_symptoms
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.status import STEP_NAMES, NodeStatus, State
from provisioning.model.triage import TriageSnapshot
from provisioning.rules.boot_port import is_the_planned_port
from provisioning.rules.causes import finding
from provisioning.rules.health.fleet import WIDESPREAD, most_believed

SITE = "site"
_FEWEST = 3
_ALWAYS_OURS = ("maas.unreachable", "mirror.unreachable", "scheduler.unreachable")
_OURS_IF_SEVERAL = (
    *("bmc.login_refused", "bmc.password_change_required", "bmc.certificate_untrusted", "bios.invalid"),
    *("maas.erases_on_release", "firmware.unproven", "pxe.no_request", "ssh.key_refused", "ssh.unreachable"),
    *("clock.skewed", "configure.failed"),
)
_HIDE_THE_LINK = ("post.halted", "power.stuck")


@dataclass(frozen=True)
class Case:
    node: Node
    status: NodeStatus
    service_tag: str | None = None
    snapshot: TriageSnapshot = TriageSnapshot()  # noqa: RUF009

    @property
    def was_looked_at(self) -> bool:
        """Whether a fault that the BMC shows would be among its findings."""
        is_past_prepare = self.status.step not in STEP_NAMES[:2]
        if self.status.state is not State.FAILED:
            return is_past_prepare
        is_hidden = any(each.cause.startswith(("bmc.", "identity.", "ssh.")) for each in self.failures)
        return not is_hidden and (is_past_prepare or self.snapshot.bmc_answered)

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.status.findings if each.blocks and self.status.state is State.FAILED]

    def own(self, *causes: str) -> list[Finding]:
        return [each for each in self.failures if each.cause in causes and each.subject is None]

    def showing(self, *causes: str) -> list[Finding]:
        """Also what a shared cause has taken the place of."""
        return [each for each in with_symptoms(self.failures) if each.cause in causes]

    def parts_with(self, cause: str) -> set[str | None]:
        return {each.part for each in self.showing(cause)}


Swap = tuple[str, list[Finding], Finding]
"""A node, some of its findings, and the one that takes their place."""


def with_shared_causes(cases: Sequence[Case], most_removed: float) -> dict[str, tuple[Finding, ...]]:
    """The findings of every failed node."""
    by_name = {each.node.name: each for each in cases}
    searches: tuple[Callable[[Sequence[Case]], Iterator[Swap]], ...] = (
        _swapped_cables,
        _swapped_bmcs,
        _switches,
        _power_feeds,
        _hot_racks,
        lambda each: _silent_bmcs(each, most_removed),
        _our_side,
        lambda each: _too_many_unfit(each, most_removed),
        lambda each: _too_many_to_believe(each, most_removed),
    )
    for search in searches:
        for name, old, new in list(search(list(by_name.values()))):
            status = by_name[name].status
            findings = merge([new, *(each for each in status.findings if each not in old)])
            by_name[name] = replace(by_name[name], status=replace(status, findings=findings))
    return {name: each.status.findings for name, each in by_name.items() if each.status.state is State.FAILED}


def _shared(case: Case, symptoms: list[Finding], cause: str, where: str, line: str, part: str | None = None) -> Swap:
    new = finding(cause, line, *(each for symptom in symptoms for each in symptom.evidence), part=part)
    is_from_check = all(each.is_from_check for each in symptoms)
    return case.node.name, symptoms, replace(new, subject=where, symptoms=tuple(symptoms), is_from_check=is_from_check)


def _grouped(cases: Sequence[Case], key: Callable[[Node], str | None]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        if name := key(case.node):
            groups[name.lower()].append(case)
    return {str(key(members[0].node)): members for members in groups.values()}


def _rings(takes_the_place_of: Mapping[str, str]) -> Iterator[list[str]]:
    for first in takes_the_place_of:
        ring = [first]
        while (following := takes_the_place_of.get(ring[-1])) and following not in ring:
            ring.append(following)
        if following == first and len(ring) > 1:
            yield ring


def _swapped_cables(cases: Sequence[Case]) -> Iterator[Swap]:
    wrong = {each.node.name: each for each in cases if each.showing("link.miswired")}
    places: dict[str, str] = {}
    for name, case in wrong.items():
        switch, port = case.snapshot.plugged_into.get(str(case.showing("link.miswired")[0].part), (None, None))
        owners = [other for other, each in wrong.items() if is_the_planned_port(each.node, case.node, switch, port)]
        places |= {name: owners[0]} if len(owners) == 1 else {}
    for name, other, *rest in _rings(places):
        if symptoms := wrong[name].own("link.miswired"):
            line = f"{name} is plugged into the switch port of {other}"
            yield _shared(wrong[name], symptoms, "link.swapped", fold([name, other, *rest]), line, symptoms[0].part)


def _swapped_bmcs(cases: Sequence[Case]) -> Iterator[Swap]:
    signs = ("identity.mismatch", "bmc.certificate_changed")
    wrong = {each.node.name: each for each in cases if each.showing(*signs)}
    owners = {tag.upper(): name for name, each in wrong.items() if (tag := each.node.service_tag or each.service_tag)}
    tags = {name: (each.snapshot.announced_tag or "").upper() for name, each in wrong.items()}
    for name, other, *rest in _rings({name: owners[tag] for name, tag in tags.items() if tag in owners}):
        if symptoms := wrong[name].own(*signs):
            line = f"the BMC address of {name} leads to {other}, whose service tag is {tags[name]}"
            yield _shared(wrong[name], symptoms, "identity.swapped", fold([name, other, *rest]), line)


def _all_show(members: Sequence[Case], shows: Callable[[Case], bool], can_tell: Callable[[Case], bool]) -> bool:
    """One member that is known to be well clears what they share."""
    return sum(map(shows, members)) >= _FEWEST and not any(can_tell(each) and not shows(each) for each in members)


def _switches(cases: Sequence[Case]) -> Iterator[Swap]:
    def can_tell(case: Case) -> bool:
        return case.was_looked_at and not any(map(case.parts_with, _HIDE_THE_LINK))

    # Where the sheet names no switch, a rack is taken to have one.
    for switch, members in _grouped(cases, lambda node: node.switch or (node.rack and f"of {node.rack}")).items():
        if _all_show(members, lambda each: bool(each.parts_with("link.down")), can_tell):
            cause, line = "switch.down", f"no node on the switch {switch} has link"
            if any(each.snapshot.plugged_into for each in members if each.showing("link.down")):
                cause = "link.unknown"
                line += " on its boot port, but another port has: check boot.ports, then the switch"
            for case in (each for each in members if each.own("link.down")):
                yield _shared(case, case.own("link.down"), cause, f"switch {switch}", line)
        elif _all_show(members, lambda each: bool(each.parts_with("bond.member_down")), can_tell):
            line = f"every node on the switch {switch} has lost a member of its bond, so it or its partner is down"
            for case in (each for each in members if each.own("bond.member_down")):
                yield _shared(
                    case, case.own("bond.member_down"), "switch.down", f"switch {switch} or its partner", line
                )


def _power_feeds(cases: Sequence[Case]) -> Iterator[Swap]:
    for rack, members in _grouped(cases, lambda node: node.rack).items():
        dark = {slot for case in members for slot in case.parts_with("psu.input_lost")}
        feed = sorted(str(slot) for slot in dark if _all_have(members, "psu.input_lost", slot))
        for case in members:
            if symptoms := [each for each in case.own("psu.input_lost") if str(each.part) in feed]:
                line = f"every node in {rack} has no input power at {', '.join(feed)}"
                yield _shared(case, symptoms, "power.feed_lost", f"rack {rack}", line)


def _all_have(members: Sequence[Case], cause: str, part: str | None) -> bool:
    return _all_show(members, lambda each: part in each.parts_with(cause), lambda each: each.was_looked_at)


def _hot_racks(cases: Sequence[Case]) -> Iterator[Swap]:
    cause = "thermal.overheating"
    for rack, members in _grouped(cases, lambda node: node.rack).items():
        if _all_show(members, lambda each: bool(each.parts_with(cause)), lambda each: each.was_looked_at):
            line = f"every node in {rack} is too hot"
            for case in (each for each in members if each.own(cause)):
                yield _shared(case, case.own(cause), "rack.overheating", f"rack {rack}", line)


def _silent_bmcs(cases: Sequence[Case], most_removed: float) -> Iterator[Swap]:
    def is_silent(case: Case) -> bool:
        return bool(case.parts_with("bmc.unreachable"))

    def has_answered(case: Case) -> bool:
        return case.status.step != STEP_NAMES[0] or case.status.state in (State.FAILED, State.HELD)

    racks = _grouped(cases, lambda node: node.rack)
    is_widespread = sum(map(is_silent, cases)) > most_believed(len(cases), most_removed)
    in_one_rack = sum(any(map(is_silent, members)) for members in racks.values()) == 1
    is_ours = _all_show(cases, is_silent, has_answered) or (is_widespread and not in_one_rack)
    for case in cases:
        if not (symptoms := case.own("bmc.unreachable")):
            continue
        name, mates = case.node.name, next((members for members in racks.values() if case in members), [])
        if is_ours:
            yield _shared(case, symptoms, "network.bmcs_unreachable", SITE, "many BMCs stopped answering at once")
        elif _all_show(mates, is_silent, has_answered):
            rack = mates[0].node.rack
            yield _shared(case, symptoms, "rack.unreachable", f"rack {rack}", f"no BMC in {rack} answers")
        elif not case.snapshot.bmc_answered and any(has_answered(each) and not is_silent(each) for each in mates):
            line = "other BMCs in its rack have answered, so this one is dead, unplugged or at another address"
            yield name, symptoms, replace(symptoms[0], evidence=tuple(dict.fromkeys((*symptoms[0].evidence, line))))


def _our_side(cases: Sequence[Case]) -> Iterator[Swap]:
    for cause in (*_ALWAYS_OURS, *_OURS_IF_SEVERAL):
        if cause in _ALWAYS_OURS or sum(bool(each.parts_with(cause)) for each in cases) >= _FEWEST:
            for case in cases:
                yield from ((case.node.name, [each], replace(each, subject=SITE)) for each in case.own(cause))


def _too_many_unfit(cases: Sequence[Case], most_removed: float) -> Iterator[Swap]:
    """When a health check fails so many, the profile or the rule is as likely to be wrong as the hardware."""
    own: dict[str, list[Case]] = defaultdict(list)
    doubted: Counter[str | None] = Counter()
    for case in cases:
        checked = [each for each in case.failures if each.is_from_check]
        doubted.update({each.part for each in checked if each.cause == WIDESPREAD})
        for cause in {each.cause for each in checked if each.subject is None}:
            own[cause].append(case)
    for cause, members in own.items():
        if len(members) + doubted[cause] > (most := most_believed(len(cases), most_removed)):
            line = f"more than {most} nodes have {cause}"
            for case in members:
                yield _shared(case, case.own(cause), WIDESPREAD, f"{SITE} {cause}", line, cause)


def _too_many_to_believe(cases: Sequence[Case], most_removed: float) -> Iterator[Swap]:
    """When so many lack the same part, the profile or the sheet is likelier to be wrong than the hardware."""
    alike = defaultdict(list)
    for case in cases:
        for each in (one for found in case.failures for one in found.symptoms or [found]):
            if each.severity is Severity.FAULT and each.action is Action.REPAIR:
                alike[each.cause, each.part].append((case, each))
    for (cause, part), found in alike.items():
        own = [(case, each) for case, each in found if each in case.own(cause)]
        doubted = sum(any(one.cause == WIDESPREAD for one in case.failures) for case, _ in found)
        if len(own) + doubted > most_believed(len(cases), most_removed):
            line = f"too many nodes have {cause}{f' at {part}' if part else ''} for separate faults to be likely"
            for case, each in own:
                yield _shared(case, [each], WIDESPREAD, f"{SITE} {cause} {part or ''}".strip(), line, cause)
