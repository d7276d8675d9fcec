"""Finds and parses the registry in which a BIOS describes its attributes."""

from collections.abc import Mapping
from typing import Any

from provisioning.drivers.redfish.fields import Resource, dig, last_segment, objects, text, whole_number
from provisioning.drivers.redfish.parts import bios_values
from provisioning.drivers.redfish.server import Server
from provisioning.model.bios import Attribute, Dependency, Effect, Registry, Term
from provisioning.model.hardware import BiosValue

_EFFECTS = {"ReadOnly": Effect.LOCKS, "GrayOut": Effect.LOCKS, "CurrentValue": Effect.FORCES, "Value": Effect.NARROWS}


def read_registry(server: Server) -> Registry | None:
    """None if the BMC offers none."""
    tree = server.tree
    bios = tree.follow(server.system, "Bios")
    # The version in the BIOS's name for its registry is not the one under which it is listed.
    family = (text(bios, "AttributeRegistry") or "BiosAttributeRegistry").partition(".")[0]
    for uri in tree.member_links(tree.root, "Registries"):
        if last_segment(uri).startswith(family):
            for place in objects(tree.get(uri), "Location"):
                if file := text(place, "Uri"):
                    return parse_registry(tree.get(file), bios_values(bios) or {})
    return None


def parse_registry(document: Resource, present: Mapping[str, BiosValue]) -> Registry:
    attributes = {
        name: _attribute(each, present.get(name))
        for each in objects(document, "RegistryEntries", "Attributes")
        if (name := text(each, "AttributeName"))
    }
    listed = (_dependency(dig(each, "Dependency")) for each in objects(document, "RegistryEntries", "Dependencies"))
    return Registry(attributes, tuple(filter(None, listed)))


def _attribute(entry: Resource, present: BiosValue) -> Attribute:
    names = {text(each, "ValueName") or "": text(each, "ValueDisplayName") or "" for each in objects(entry, "Value")}
    if present not in names and present in names.values():
        # Supermicro's values are the display names.
        names = {each: each for each in names.values()}
    bounds = ("LowerBound", "UpperBound") if text(entry, "Type") == "Integer" else ("MinLength", "MaxLength")
    return Attribute(
        kind=text(entry, "Type") or "String",
        choices=tuple(names),
        shown_as=names,
        read_only=entry.get("ReadOnly") is True,
        immutable=entry.get("Immutable") is True,
        least=whole_number(entry, bounds[0]),
        most=whole_number(entry, bounds[1]),
        pattern=text(entry, "ValueExpression"),
    )


def _dependency(entry: Any) -> Dependency | None:
    name, effect = text(entry, "MapToAttribute"), _EFFECTS.get(text(entry, "MapToProperty") or "")
    becomes, terms = dig(entry, "MapToValue"), objects(entry, "MapFrom")
    # Supermicro writes brackets as several joins in one term. Such a rule is left to the BMC.
    is_plain = all(
        text(each, "MapFromProperty") == "CurrentValue" and text(each, "MapTerms") in (None, "AND", "OR")
        for each in terms
    )
    if not (name and effect and terms and is_plain) or (effect is Effect.LOCKS and becomes is not True):
        return None
    values = (
        [text(each, "ValueName") for each in objects(entry, "MapToValue")] if effect is Effect.NARROWS else [becomes]
    )
    return Dependency(name, effect, tuple(values), tuple(map(_term, terms)))


def _term(term: Resource) -> Term:
    """Dell writes no joins, and means OR: it compares one attribute with several values."""
    comparison, is_and = text(term, "MapFromCondition") or "", text(term, "MapTerms") == "AND"
    return Term(text(term, "MapFromAttribute") or "", comparison, term.get("MapFromValue"), is_and)
