"""Renames or removes nodes in a CSV sheet, and leaves every other byte as it is.

The result is read as a sheet before it is saved, and must give the same nodes but for the change.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from provisioning.model.encoding import encoding_of
from provisioning.model.errors import RackctlError, working_in
from provisioning.model.node import Node
from provisioning.site.folder import Site
from provisioning.site.sheet import read_sheet

Changes = Mapping[str, str | None]
"""The new name by the old. None removes the row."""
_CELL = re.compile(r'(?<![^,;\t|\r\n\ufeff])[ "\u00a0]*([A-Za-z0-9-]+)[ "\u00a0\u200b]*(?![^,;\t|\r\n])')
_REST_OF_LINE = re.compile(r"[^\r\n]*(\r\n|\r|\n|$)")
# A name can be in other columns too, such as a label or the BMC's.
_PLACES_IN_A_ROW = (0, -1, 1)


class NotEditable(Exception):
    """Says why."""


def path_of(site: Site) -> Path:
    return site.path(site.settings.sheet).resolve()


def nodes_now(site: Site) -> dict[str, Node]:
    """The sheet may have changed since the command began."""
    return {node.name: node for node in _read(site, path_of(site))}


def why_not_editable(site: Site, changes: Changes) -> str | None:
    try:
        _edited(site, changes)
    except NotEditable as reason:
        return str(reason)
    return None


def edit_sheet(site: Site, changes: Changes, keep: Callable[[str], None] = lambda _rows: None) -> None:
    """All or nothing. `keep` is given the rows that go, before they do."""
    path, (before, after, removed) = path_of(site), _edited(site, changes)
    keep(removed)
    draft, own = path.with_name(f".{path.name}.draft"), path.stat()
    with working_in(path.parent):
        draft.unlink(missing_ok=True)
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(after)
                file.flush()
                os.fsync(file.fileno())
            for user, group in ((-1, own.st_gid), (own.st_uid, -1)):
                with suppress(PermissionError):
                    os.chown(draft, user, group)
            draft.chmod(own.st_mode)
            if path.read_bytes() != before:
                raise NotEditable("somebody has just saved it")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _read(site: Site, path: Path) -> tuple[Node, ...]:
    settings = site.settings
    return read_sheet(path, settings.columns, default_profile=settings.default_profile, further=site.network_columns)


def _nodes_in(site: Site, data: bytes) -> tuple[Node, ...] | None:
    # In memory, since a sheet may hold passwords.
    with os.fdopen(os.memfd_create("sheet"), "wb") as file, suppress(RackctlError):
        file.write(data)
        file.flush()
        return _read(site, Path(f"/proc/self/fd/{file.fileno()}"))
    return None


def _edited(site: Site, changes: Changes) -> tuple[bytes, bytes, str]:
    """The file as it is, the file as it should be, and the rows that go."""
    data = (path := path_of(site)).read_bytes()
    if data.startswith(b"PK\x03\x04"):
        raise NotEditable("it is a workbook, and saving it could lose its formulas and formats")
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise NotEditable("you may not write to it or to its folder")
    # As plain UTF-8, a byte order mark stays, and none is added.
    codec = (encoding_of(data) or "utf_8").removesuffix("_sig")
    if (text := data.decode(codec, "replace")).encode(codec, "replace") != data:
        raise NotEditable("its encoding would not be kept")
    kept = ((node, changes.get(node.name, node.name)) for node in _read(site, path))
    if not (wanted := tuple(replace(node, name=name) for node, name in kept if name)):
        raise NotEditable("that would leave it without a node, which no command accepts")
    for after, removed in _candidates(text, changes):
        if _nodes_in(site, after.encode(codec)) == wanted:
            return data, after.encode(codec), removed
    raise NotEditable("the name is part of a range, or its row takes several lines or gives other rows their rack")


def _candidates(text: str, changes: Changes) -> Iterator[tuple[str, str]]:
    cells: dict[str, list[tuple[int, int]]] = {name: [] for name in changes}
    for cell in _CELL.finditer(text):
        cells.get(cell[1], []).append(cell.span(1))
    for place in _PLACES_IN_A_ROW if all(cells.values()) else ():
        after, removed = text, ""
        chosen = ((spans[min(place, len(spans) - 1)], changes[name]) for name, spans in cells.items())
        for (start, end), new in sorted(chosen, key=lambda each: each[0], reverse=True):
            if new is None:
                start, end = _line_around(text, start)
                removed = text[start:end] + removed
            after = after[:start] + (new or "") + after[end:]
        yield after, removed


def _line_around(text: str, at: int) -> tuple[int, int]:
    """Nothing of a line that is only a part of its row."""
    start = max(text.rfind(sign, 0, at) for sign in "\r\n") + 1
    line = _REST_OF_LINE.match(text, start)
    assert line
    return (at, at) if text.count('"', 0, start) % 2 or line[0].count('"') % 2 else line.span()
