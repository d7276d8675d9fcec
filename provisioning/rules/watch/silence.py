"""Tells a node that has died from one that is booting, and from a network that is down."""

from collections import defaultdict
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, replace

from provisioning.model.hardware import Power
from provisioning.model.jobs import Post
from provisioning.model.node import Node
from provisioning.model.node_state import PowerOrder
from provisioning.model.watch import WatchNotes

_FEWEST_TO_SHARE = 3


@dataclass(frozen=True)
class Sighting:
    """What one pass saw of a node, beside its findings. The BMC is asked only if the host is silent."""

    answers: bool = False
    is_silent: bool = False
    """Neither is true of a host that answers with the wrong key, or refuses ours."""
    is_settling: bool = False
    """It has just booted, and fails a check."""
    gpus_are_in_use: bool = False
    """By a process. A GPU that has hung can show a full load without one."""
    boot: str | None = None
    power: Power | None = None
    post: Post | None = None
    bmc_is_silent: bool = False
    is_restarted_by_scheduler: bool = False
    is_stopped_by_scheduler: bool = False

    @property
    def is_off(self) -> bool:
        return self.power is Power.OFF


def is_off_on_purpose(seen: Sighting, order: PowerOrder | None) -> bool:
    is_ordered = order is not None and order.leaves_it_off and seen.power is not Power.ON
    return seen.is_silent and (is_ordered or seen.is_stopped_by_scheduler)


def noted(notes: WatchNotes, seen: Sighting, order: PowerOrder | None, now: float, boot_seconds: float) -> WatchNotes:
    was_told_to_boot = order is not None and not order.leaves_it_off and now - order.at < boot_seconds
    is_in_post = seen.power is Power.ON and seen.post in (Post.RUNNING, Post.APPLYING)
    shows_a_boot = seen.is_settling or (
        seen.is_silent and (was_told_to_boot or is_in_post or seen.is_restarted_by_scheduler)
    )
    # Between POST and sshd nothing shows the boot, so it is remembered.
    may_still_boot = notes.booting_since is not None and seen.is_silent and not seen.is_off
    return replace(
        notes,
        silent_since=(notes.silent_since or now) if seen.is_silent else None,
        booting_since=(notes.booting_since or now) if shows_a_boot or may_still_boot else None,
        off_since=(notes.off_since or now) if seen.is_off else None,
    )


def is_booting(notes: WatchNotes, seen: Sighting, now: float, boot_seconds: float) -> bool:
    """For no longer than one boot may take, so that a node which reboots again and again is judged too."""
    return notes.booting_since is not None and now - notes.booting_since < boot_seconds and seen.post is not Post.HALTED


def cut_off(nodes: Sequence[Node], silent: Set[str], answering: Set[str], off: Collection[str], fleet: int) -> set[str]:
    """The silent nodes whose silence may be the network's. A BMC that says Off needs no other node as a witness."""
    if len(silent) > max(fleet / 2, 1):
        return set(silent)
    doubted = set() if answering else {name for name in silent if name not in off}
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for node in nodes:
        for kind, shared in (("rack", node.rack), ("switch", node.switch)):
            if shared:
                groups[kind, shared.lower()].add(node.name)
    for members in groups.values():
        if len(members & silent) >= _FEWEST_TO_SHARE and members.isdisjoint(answering):
            doubted |= members & silent
    return doubted
