"""Moves all that the journal has of a node to another name."""

import json
import re
from collections.abc import Iterator
from typing import Any

from provisioning.journal.database import Database
from provisioning.model.names import expand, fold

# They call a device what the cabling plan and its adapter call it.
_OF_THE_FABRIC = ("fabric_case", "fabric_memory")
_OF_THE_SITE = ""


class Names:
    def __init__(self, database: Database) -> None:
        self._database = database

    def former(self) -> dict[str, list[str]]:
        """By the present name, for the nodes that have any."""
        statement = "SELECT name, json_extract(node_state, '$.former_names') AS former FROM nodes WHERE former <> '[]'"
        return {row["name"]: json.loads(row["former"]) for row in self._database.run(statement)}

    def move(self, old: str, new: str) -> None:
        """Under both leases, which stay with the names, and that of the tickets. `old` is left as if never seen."""
        with self._database.transaction():
            self._move_record(old, new)
            for table in self._tables_by_node():
                others = f"AND kind NOT IN {_OF_THE_FABRIC}" if table == "documents" else ""
                self._database.run(f"UPDATE OR REPLACE {table} SET node = ? WHERE node = ? {others}", new, old)
            self._rename_in_documents(old, new)
            self._rename_in_tickets(old, new)
            self._rename_in_the_rollout(old, new)

    def _columns(self, table: str) -> list[str]:
        return [row["name"] for row in self._database.run("SELECT name FROM pragma_table_info(?)", table)]

    def _tables_by_node(self) -> Iterator[str]:
        tables = self._database.run("SELECT name FROM sqlite_master WHERE type = 'table'")
        return (row["name"] for row in tables if "node" in self._columns(row["name"]))

    def _move_record(self, old: str, new: str) -> None:
        run, columns = self._database.run, ", ".join(set(self._columns("nodes")) - {"id", "name"})
        run("INSERT OR IGNORE INTO nodes (name) VALUES (?), (?)", old, new)
        run(f"UPDATE nodes SET ({columns}) = (SELECT {columns} FROM nodes WHERE name = ?) WHERE name = ?", old, new)
        run("INSERT OR REPLACE INTO nodes (id, name) SELECT id, name FROM nodes WHERE name = ?", old)

    def _rename_in_documents(self, old: str, new: str) -> None:
        for row in self._database.run("SELECT rowid, * FROM documents WHERE node IN (?, ?)", new, _OF_THE_SITE):
            if row["kind"] not in _OF_THE_FABRIC:
                rename = _in_lists_and_keys if row["node"] == _OF_THE_SITE else _in_its_own
                body = json.dumps(rename(json.loads(row["body"]), old, new))
                self._database.run("UPDATE documents SET body = ? WHERE rowid = ?", body, row["rowid"])

    def _rename_in_tickets(self, old: str, new: str) -> None:
        """Each keeps its key, which people and trackers know it by."""
        for row in self._database.run("SELECT key, ticket FROM outbox WHERE instr(ticket, ?)", f'"{old}"'):
            if old in (ticket := json.loads(row["ticket"]))["nodes"]:
                ticket["nodes"] = [new if each == old else each for each in ticket["nodes"]]
                ticket["subject"] = new if ticket["subject"] == old else ticket["subject"]
                statement = "UPDATE outbox SET subject = ?, ticket = ? WHERE key = ?"
                self._database.run(statement, ticket["subject"], json.dumps(ticket), row["key"])

    def _rename_in_the_rollout(self, old: str, new: str) -> None:
        for row in self._database.run("SELECT plan FROM rollout"):
            plan = json.loads(row["plan"])
            listed = (each for key in ("groups", "left_out", "cannot_mend") for each in plan.get(key, ()))
            places = [*((plan, key) for key in ("canaries", "current", "off")), *((each, "nodes") for each in listed)]
            for holder, key in places:
                if holder.get(key) and old in (names := expand(holder[key])):
                    holder[key] = fold(new if each == old else each for each in names)
            self._database.run("UPDATE rollout SET plan = ?", json.dumps(plan))


def _in_its_own(document: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """A node's document may repeat its name, or point into its folder of evidence."""
    renamed = document | {key: new for key in ("name", "node") if document.get(key) == old}
    folder = re.compile(rf'(?<=[/"]evidence/){re.escape(old)}(?=[/"])')
    return dict(json.loads(folder.sub(new, json.dumps(renamed))))


def _in_lists_and_keys(document: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """A document of the whole site lists nodes, or has something for each."""

    def renamed(field: Any) -> Any:
        if isinstance(field, dict):
            return {new if key == old else key: each for key, each in field.items()}
        return [new if each == old else each for each in field] if isinstance(field, list) else field

    return {key: renamed(field) for key, field in document.items()}
