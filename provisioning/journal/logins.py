"""BMC logins: which are open, which BMCs have the site's password, and when each refused one. It holds no password."""

from provisioning.journal.database import Database, dump
from provisioning.model.clock import Clock
from provisioning.model.password_note import PasswordNote

_SAFE_REFUSALS = 2


class PasswordLog:
    def __init__(self, database: Database, clock: Clock, window: float) -> None:
        """An iDRAC blocks a host that fails three times within the window."""
        self._database, self._clock, self._window = database, clock, window

    def was_replaced(self, endpoint: str) -> bool:
        return bool(self._database.run("SELECT 1 FROM replaced_passwords WHERE endpoint = ?", endpoint))

    def set_replaced(self, endpoint: str, replaced: bool) -> None:
        if replaced and not self.was_replaced(endpoint):
            self._database.run("INSERT OR IGNORE INTO replaced_passwords VALUES (?)", endpoint)
        elif not replaced:
            self._database.run("DELETE FROM replaced_passwords WHERE endpoint = ?", endpoint)

    def note(self, endpoint: str) -> PasswordNote | None:
        """None until the site's first rotation."""
        rows = self._database.run("SELECT note FROM password_notes WHERE endpoint = ?", endpoint)
        return self._database.load(PasswordNote, rows[0]["note"], endpoint) if rows else None

    def notes(self) -> dict[str, PasswordNote]:
        rows = self._database.run("SELECT * FROM password_notes")
        return {row["endpoint"]: self._database.load(PasswordNote, row["note"], row["endpoint"]) for row in rows}

    def set_note(self, endpoint: str, note: PasswordNote) -> None:
        self._database.run("INSERT OR REPLACE INTO password_notes VALUES (?, ?)", endpoint, dump(PasswordNote, note))

    def forget(self, endpoint: str) -> None:
        """The next BMC at that address may have any password."""
        self.set_replaced(endpoint, False)
        self._database.run("DELETE FROM password_notes WHERE endpoint = ?", endpoint)

    def count_refusal(self, endpoint: str) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM refused_logins WHERE at < ?", self._clock.now() - self._window)
            self._database.run("INSERT INTO refused_logins VALUES (?, ?)", endpoint, self._clock.now())

    def seconds_until_safe(self, endpoint: str) -> float:
        now = self._clock.now()
        recent = self._database.run(
            "SELECT at FROM refused_logins WHERE endpoint = ? AND at BETWEEN ? AND ? ORDER BY at DESC",
            *(endpoint, now - self._window, now),
        )
        return float(recent[_SAFE_REFUSALS - 1]["at"] + self._window - now) if len(recent) >= _SAFE_REFUSALS else 0


class OpenLogin:
    def __init__(self, database: Database, endpoint: str) -> None:
        self._database, self._endpoint = database, endpoint

    def left_open(self) -> tuple[str, str] | None:
        rows = self._database.run("SELECT uri, origin FROM logins WHERE endpoint = ?", self._endpoint)
        return (rows[0]["uri"], rows[0]["origin"]) if rows else None

    def opened(self, uri: str, origin: str) -> None:
        self._database.run("INSERT OR REPLACE INTO logins VALUES (?, ?, ?)", self._endpoint, uri, origin)

    def closed(self) -> None:
        self._database.run("DELETE FROM logins WHERE endpoint = ?", self._endpoint)
