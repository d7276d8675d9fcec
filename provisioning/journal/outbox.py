"""Tickets are recorded here first and delivered afterwards, so that a crash loses none and doubles none."""

import sqlite3

from provisioning.journal.database import Database
from provisioning.model.status import Ticket, TicketState


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def report(self, node: str, cause: str, title: str, body: str) -> None:
        """A node has one unclosed ticket. A new failure rewrites it."""
        with self._database.transaction():
            tickets = self._database.run("SELECT * FROM tickets WHERE node = ?", node)
            unclosed = next((row for row in tickets if row["state"] != TicketState.CLOSED), None)
            if unclosed is None:
                key = f"{node}-{len(tickets) + 1}"
                self._database.run(
                    "INSERT INTO tickets VALUES (?, ?, ?, ?, ?, ?, 0)",
                    key,
                    node,
                    TicketState.QUEUED,
                    cause,
                    title,
                    body,
                )
            elif (unclosed["title"], unclosed["body"]) != (title, body):
                self._database.run(
                    "UPDATE tickets SET cause = ?, title = ?, body = ?, delivered = 0 WHERE key = ?",
                    *(cause, title, body, unclosed["key"]),
                )

    def close(self, node: str) -> None:
        closed = TicketState.CLOSED
        self._database.run(
            "UPDATE tickets SET state = ?, delivered = 0 WHERE node = ? AND state != ?", closed, node, closed
        )

    def tickets(self) -> list[Ticket]:
        return [_ticket(row) for row in self._database.run("SELECT * FROM tickets ORDER BY node, rowid")]

    def undelivered(self, node: str) -> list[Ticket]:
        return [
            _ticket(row) for row in self._database.run("SELECT * FROM tickets WHERE node = ? AND NOT delivered", node)
        ]

    def mark_delivered(self, ticket: Ticket) -> None:
        self._database.run("UPDATE tickets SET delivered = 1, state = ? WHERE key = ?", ticket.state, ticket.key)


def _ticket(row: sqlite3.Row) -> Ticket:
    return Ticket(row["key"], TicketState(row["state"]), row["cause"], (row["node"],), row["title"], row["body"])
