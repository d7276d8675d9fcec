"""The files of one `bmc support`. Each is written under another name until it is whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioning.model.errors import working_in
from provisioning.workflows.context import Context
from provisioning.workflows.node.case_notes import add_to_notes, notes_of
from provisioning.workflows.triage.archive import drop_older, folder_of, new_folder

_UNFINISHED = "support.partial"


class SupportFiles:
    """For the holder of the node's lease."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name
        self.unfinished = folder_of(context.site, name) / _UNFINISHED
        self._folder: Path | None = None

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """What is not kept by the end of the block is deleted."""
        with working_in(self.unfinished):
            self.unfinished.parent.mkdir(parents=True, exist_ok=True)
            file = self.unfinished.open("wb")

        def write(chunk: bytes) -> None:
            with working_in(self.unfinished):
                file.write(chunk)
                file.flush()

        try:
            yield write
        finally:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                self.unfinished.unlink()

    def keep(self, file_name: str) -> Path:
        """The node's tickets name it in place of an earlier one of its kind."""
        site, journal = self._context.site, self._context.journal
        folder = self._folder = self._folder or new_folder(site, self._name, "support")
        with working_in(folder):
            path = self.unfinished.rename(folder / file_name)
        drop_older(folder)
        with journal.transaction():
            earlier = notes_of(journal, self._name).support_files
            others = (each for each in earlier if not each.endswith(path.suffix))
            files = (*others, f"{folder.name}/{file_name}")
            add_to_notes(journal, self._name, support_files=files, collected_at=self._context.clock.now())
        return path
