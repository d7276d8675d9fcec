"""A BIOS's own account of its attributes, and of the rules between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from provisioning.model.hardware import BiosValue


@dataclass(frozen=True)
class Attribute:
    kind: str
    """Enumeration, Integer, Boolean, String or Password."""
    choices: tuple[str, ...] = ()
    shown_as: Mapping[str, str] = field(default_factory=dict)
    """What the setup screen calls each choice."""
    read_only: bool = False
    immutable: bool = False
    least: int | None = None
    most: int | None = None
    """With `least`, the bounds of a number, or of a string's length."""
    pattern: str | None = None


@dataclass(frozen=True)
class Term:
    attribute: str
    comparison: str
    value: BiosValue
    joins_with_and: bool


class Effect(StrEnum):
    LOCKS = "locks"
    FORCES = "forces"
    NARROWS = "narrows"


@dataclass(frozen=True)
class Dependency:
    attribute: str
    effect: Effect
    values: tuple[BiosValue, ...]
    """The one that is forced, or those that are left."""
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Registry:
    attributes: Mapping[str, Attribute]
    dependencies: tuple[Dependency, ...] = ()
