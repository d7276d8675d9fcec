"""What `watch` keeps between its passes, and the pruning of old events and verdicts."""

from collections.abc import Iterable, Sequence

from provisioning.journal.database import Database, Documents
from provisioning.model.watch import Breaker, Heartbeat, WatchNotes

_SITE = ""


class WatchRecords:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.notes = Documents(database, WatchNotes, "watch_notes")
        self._breaker = Documents(database, Breaker, "breaker")
        self._heartbeat = Documents(database, Heartbeat, "watch")

    def notes_of(self, name: str) -> WatchNotes:
        return self.notes.get(name) or WatchNotes()

    def breaker(self) -> Breaker:
        return self._breaker.get(_SITE) or Breaker()

    def set_breaker(self, breaker: Breaker) -> None:
        self._breaker.set(_SITE, breaker)

    def heartbeat(self) -> Heartbeat | None:
        return self._heartbeat.get(_SITE)

    def set_heartbeat(self, heartbeat: Heartbeat) -> None:
        self._heartbeat.set(_SITE, heartbeat)

    def events_since(self, since: float, kind: str) -> list[tuple[float, str, str]]:
        """Each with its time, node and text."""
        statement = "SELECT at, node, text FROM events WHERE at >= ? AND kind = ? ORDER BY id"
        return [(row["at"], row["node"], row["text"]) for row in self._database.run(statement, since, kind)]

    def prune_events(self, before: float, kinds: Sequence[str]) -> None:
        marks = ", ".join("?" * len(kinds))
        self._database.run(f"DELETE FROM events WHERE at < ? AND kind IN ({marks})", before, *kinds)

    def prune_status_changes(self, name: str, places: Iterable[int]) -> None:
        """By their places in `Journal.status_changes`, which must be read in the same transaction."""
        rows = self._database.run("SELECT id FROM events WHERE node = ? AND kind = 'status' ORDER BY id", name)
        for place in places:
            self._database.run("DELETE FROM events WHERE id = ?", rows[place]["id"])

    def prune_verdicts(self, before: float) -> None:
        """Each node keeps its last."""
        newest = "SELECT max(id) FROM verdicts GROUP BY node"
        self._database.run(f"DELETE FROM verdicts WHERE last_at < ? AND id NOT IN ({newest})", before)
