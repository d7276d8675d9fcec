"""Saves a site in one file, while other commands run."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from provisioning.journal.copies import JOURNAL, copy_journal, service_tags_in
from provisioning.journal.operator import present_operator
from provisioning.model.errors import RackctlError, working_in
from provisioning.model.permissions import STATE_FOLDER
from provisioning.site.archive import PLAIN_SHEET, SITE, Manifest, write_archive
from provisioning.site.own_files import files_under, own_files, sheet_without_passwords
from provisioning.site.text_file import require_new
from provisioning.workflows.context import Context

# The rows and host_vars that `site retire` has removed may hold passwords.
_LEFT_OUT = ("logs", "jobs", "packages", "removed")


@dataclass(frozen=True)
class Backup:
    path: Path
    files: int
    left_out: Mapping[str, str]


def back_up(context: Context, out: Path | None) -> Backup:
    """It leaves the journal in its format, so that a backup can precede an upgrade."""
    site, now = context.site, context.clock.now()
    path = out or Path(f"rackctl-{site.folder.name}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(now))}.tar.gz")
    require_new(path)
    with working_in(site.folder), tempfile.TemporaryDirectory(prefix="rackctl-") as scratch:
        own, tags = own_files(site), {node.service_tag.upper() for node in site.nodes if node.service_tag}
        if "site.yml" in own.left_out:
            raise RackctlError(
                "site.yml holds one of the site's secrets, which a backup must not. Name it by a file instead."
            )
        files = {PLAIN_SHEET: Path(scratch, PLAIN_SHEET)}
        files[PLAIN_SHEET].write_text(sheet_without_passwords(site), "utf-8")
        # The journal comes first, so that the pins and tickets that it knows of are there.
        if (site.state_folder / JOURNAL).exists():
            copy_journal(site.state_folder / JOURNAL, copy := Path(scratch, JOURNAL))
            files[SITE / STATE_FOLDER / JOURNAL] = copy
            tags |= service_tags_in(copy)
        files |= {
            SITE / each.relative_to(site.folder): each for each in (*own.kept, *_beside_the_journal(site.state_folder))
        }
        manifest = Manifest(
            made=now,
            operator=present_operator(),
            site=str(site.folder),
            service_tags=tuple(sorted(tags)),
            left_out=own.left_out,
        )
        write_archive(path, manifest, files)
    return Backup(path.absolute(), len(files), own.left_out)


def _beside_the_journal(folder: Path) -> Iterator[Path]:
    """The pins, the tickets and the evidence. A name that begins with a dot is a draft."""
    for top in sorted(folder.glob("*")):
        if top.is_dir() and top.name not in _LEFT_OUT:
            yield from (each for each in files_under(top) if not each.name.startswith("."))
