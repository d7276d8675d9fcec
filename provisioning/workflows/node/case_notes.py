"""Keeps what a node's tickets will need: its parts while they are there, and what is gathered after a failure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from provisioning.journal.journal import Journal
from provisioning.model.hardware import Hardware
from provisioning.model.parts import PartList
from provisioning.model.tickets import CaseNotes
from provisioning.rules.tickets.parts import after_reading


def list_parts(journal: Journal, name: str, hardware: Hardware, slots: Mapping[str, str] | None = None) -> None:
    with journal.transaction():
        journal.part_lists.set(name, after_reading(journal.part_lists.get(name) or PartList(), hardware, slots or {}))


def notes_of(journal: Journal, name: str) -> CaseNotes:
    return journal.case_notes.get(name) or CaseNotes()


def add_to_notes(journal: Journal, name: str, **changes: Any) -> None:
    with journal.transaction():
        journal.case_notes.set(name, replace(notes_of(journal, name), **changes))
