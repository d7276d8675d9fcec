"""The journal's SQLite file: its tables, its format number, and how records are stored in it."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from provisioning.journal import format_5, format_6
from provisioning.model.errors import RackctlError

Stored = TypeVar("Stored")
FIRST_RELEASED, VERSION = 4, 6
# Each takes a journal from that format to the next. One that has been released never changes.
_UPGRADES = {4: format_5.upgrade, 5: format_6.upgrade}
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_SCHEMA = (
    """CREATE TABLE nodes (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, step TEXT NOT NULL DEFAULT 'audit',
        state TEXT NOT NULL DEFAULT 'pending', detail TEXT NOT NULL DEFAULT '', findings TEXT NOT NULL DEFAULT '[]',
        node_state TEXT NOT NULL DEFAULT '{}', hold TEXT, updated REAL)""",
    "CREATE INDEX nodes_by_tag ON nodes (json_extract(node_state, '$.service_tag'))",
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL,
        operator TEXT, command TEXT)""",
    "CREATE INDEX events_by_node ON events (node, id)",
    "CREATE TABLE documents (node TEXT NOT NULL, kind TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (node, kind))",
    """CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY, node TEXT NOT NULL, findings TEXT NOT NULL, boot TEXT, service_tag TEXT,
        first_at REAL NOT NULL, last_at REAL NOT NULL, checks INTEGER NOT NULL)""",
    "CREATE INDEX verdicts_by_node ON verdicts (node, id)",
    "CREATE TABLE power_ons (rack TEXT NOT NULL, at REAL NOT NULL)",
    "CREATE TABLE logins (endpoint TEXT PRIMARY KEY, uri TEXT NOT NULL, origin TEXT NOT NULL)",
    "CREATE TABLE replaced_passwords (endpoint TEXT PRIMARY KEY)",
    "CREATE TABLE password_notes (endpoint TEXT PRIMARY KEY, note TEXT NOT NULL)",
    "CREATE TABLE refused_logins (endpoint TEXT NOT NULL, at REAL NOT NULL)",
    "CREATE TABLE rollout (plan TEXT NOT NULL, halted TEXT, failures_accepted INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE halted_changes (change TEXT PRIMARY KEY, reason TEXT NOT NULL)",
    """CREATE TABLE canaries (
        profile TEXT NOT NULL, package TEXT NOT NULL, node TEXT NOT NULL, passed INTEGER NOT NULL,
        PRIMARY KEY (profile, package, node))""",
    "CREATE TABLE outbox (key TEXT PRIMARY KEY, subject TEXT NOT NULL, ticket TEXT NOT NULL)",
    "CREATE TABLE tracker_pauses (tracker TEXT PRIMARY KEY, until REAL NOT NULL)",
    "CREATE TABLE locators (node TEXT PRIMARY KEY, state TEXT NOT NULL)",
)


def dump(kind: Any, record: object) -> str:
    """Through `json`, which unlike pydantic's writer takes any text that a server can send."""
    return json.dumps(_adapter(kind).dump_python(record, mode="json"))


class Database:
    """Threads share one connection under a lock. SQLite's own locks order the processes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._explained():
            self._connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
            if self._version() < VERSION:
                self._bring_up_to_date()
            # An intent must be on disk before its action, even if the controller then loses power.
            self._connection.execute("PRAGMA synchronous = FULL")

    def _version(self) -> int:
        """0 for a new file."""
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise RackctlError(
                f"{self._path} has format {version}, and this rackctl reads up to {VERSION}. Upgrade rackctl."
            )
        if 0 < version < FIRST_RELEASED:
            raise RackctlError(
                f"{self._path} has format {version}, from before the first release, and this rackctl reads formats "
                f"{FIRST_RELEASED} to {VERSION}. Move the file away, and take in running nodes with `rackctl adopt`."
            )
        return version

    def _bring_up_to_date(self) -> None:
        self._connection.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            if version := self._version():
                for each in range(version, VERSION):
                    _UPGRADES[each](self._connection)
            else:
                for statement in _SCHEMA:
                    self._connection.execute(statement)
            self._connection.execute(f"PRAGMA user_version = {VERSION}")

    def run(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    def load(self, kind: type[Stored], text: str, owner: str) -> Stored:
        """An unknown key is an error. Dropping one could make a node in service look new, and so free to reboot."""
        try:
            record: Stored = _adapter(kind).validate_python(json.loads(text), extra="forbid")
        except ValidationError as error:
            first = error.errors()[0]
            what = "is unknown" if first["type"] == "unexpected_keyword_argument" else f"is wrong ({first['msg']})"
            problem = f"the key '{'.'.join(map(str, first['loc']))}' {what}"
        except ValueError:
            problem = "it is not JSON"
        else:
            return record
        raise RackctlError(
            f"Cannot read the record of {owner} in {self._path}: {problem}. "
            "If a newer rackctl wrote it, upgrade rackctl. Otherwise restore the journal from a backup."
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner transaction is part of the outer one."""
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise RackctlError(
                f"Cannot use the journal {self._path}: {error}. Check the disk's free space and the file's owner; "
                "if the file is damaged, restore it from a backup."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._connection.close()


class Documents(Generic[Stored]):
    """One record of a type for each node, or for each case of the fabric. The name is part of the format."""

    def __init__(self, database: Database, kind: type[Stored], name: str) -> None:
        self._database, self._kind, self._name = database, kind, name

    def get(self, node: str) -> Stored | None:
        rows = self._database.run("SELECT body FROM documents WHERE node = ? AND kind = ?", node, self._name)
        return self._database.load(self._kind, rows[0]["body"], node) if rows else None

    def all(self) -> list[Stored]:
        return list(self.by_node().values())

    def by_node(self) -> dict[str, Stored]:
        rows = self._database.run("SELECT node, body FROM documents WHERE kind = ? ORDER BY node", self._name)
        return {row["node"]: self._database.load(self._kind, row["body"], row["node"]) for row in rows}

    def set(self, node: str, document: Stored) -> None:
        body = dump(self._kind, document)
        self._database.run("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", node, self._name, body)

    def remove(self, node: str) -> None:
        self._database.run("DELETE FROM documents WHERE node = ? AND kind = ?", node, self._name)

    def clear(self) -> None:
        self._database.run("DELETE FROM documents WHERE kind = ?", self._name)
