"""Takes a journal from format 5 to 6. Its earlier events name no operator."""

import sqlite3


def upgrade(journal: sqlite3.Connection) -> None:
    journal.execute("ALTER TABLE events ADD COLUMN operator TEXT")
    journal.execute("ALTER TABLE events ADD COLUMN command TEXT")
    journal.execute("CREATE TABLE password_notes (endpoint TEXT PRIMARY KEY, note TEXT NOT NULL)")
