"""Tickets as Markdown files in a folder. A ticket's file is named after its key, so filing twice is harmless."""

from pathlib import Path

from provisioning.model.errors import RackctlError
from provisioning.model.status import Ticket


class MarkdownFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, ticket: Ticket) -> Path:
        return self._folder / f"{ticket.key}.md"

    def deliver(self, ticket: Ticket) -> None:
        draft = self._folder / f".{ticket.key}.draft"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(f"---\nkey: {ticket.key}\nstate: {ticket.state}\n---\n{ticket.body}", encoding="utf-8")
            draft.replace(self.path(ticket))
        except OSError as error:
            raise RackctlError(
                f"Cannot write {self.path(ticket)}: {error.strerror}. The ticket stays queued: "
                "mend the folder and run `rackctl up` again."
            ) from None
