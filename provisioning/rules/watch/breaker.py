"""The circuit breaker: so many faults at once are likelier one mistake than so many broken nodes."""

from collections.abc import Iterable, Set
from dataclasses import replace

from provisioning.model.watch import Breaker


def most_drains(count: int, share: float, fleet: int) -> int:
    return max(min(count, int(share * fleet)), 1)


def after_pass(breaker: Breaker, faulty: Set[str], seen: Set[str], now: float, window: float, most: int) -> Breaker:
    """`faulty` are the nodes in service that have a fault, among those `seen`. Too many are all held, not the rest."""
    drains = {name: at for name, at in breaker.drains.items() if now - at < window}
    approved = {name for name in breaker.approved if name in faulty or name not in seen}
    new = set(faulty) - approved
    trips = bool(new) and len(new | drains.keys()) > most
    tripped_at = breaker.tripped_at or (now if trips else None)
    held = sorted({*faulty, *(name for name in breaker.held if name not in seen)}) if tripped_at else ()
    return Breaker(drains, tripped_at, tuple(held), tuple(sorted(approved)))


def with_drains(breaker: Breaker, names: Iterable[str], now: float) -> Breaker:
    return replace(breaker, drains={**breaker.drains, **{name: now for name in names if name not in breaker.approved}})


def reset(breaker: Breaker, shown: Iterable[str]) -> Breaker:
    """The person who resets it has seen these nodes, and no others."""
    return Breaker(approved=tuple(sorted({*breaker.approved, *shown})))
