"""Copies a journal that may be in use, in whatever format it has."""

import sqlite3
from contextlib import closing
from pathlib import Path

from provisioning.model.errors import RackctlError

JOURNAL = "journal.sqlite"
PINS = ("certificates", "known_hosts")


def copy_journal(source: Path, target: Path) -> None:
    """The copy is of one moment, and needs no WAL beside it. The source is not upgraded."""
    try:
        with closing(sqlite3.connect(source, timeout=30)) as journal, closing(sqlite3.connect(target)) as copy:
            journal.backup(copy)
            [problem] = copy.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        problem = str(error)
    if problem != "ok":
        raise RackctlError(
            f"Cannot copy the journal {source}: {problem}. Check the free space for temporary files; "
            "if the journal is damaged, restore it from a backup."
        )


def service_tags_in(path: Path) -> set[str]:
    with closing(sqlite3.connect(path)) as journal:
        [version] = journal.execute("PRAGMA user_version").fetchone()
        column = "memo" if version <= 4 else "node_state"
        rows = journal.execute(f"SELECT json_extract({column}, '$.service_tag') FROM nodes") if version else ()
        return {tag.upper() for [tag] in rows if tag}
