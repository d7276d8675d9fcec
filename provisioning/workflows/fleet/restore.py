"""Restores a site from a backup. The journal is changed in a scratch folder, before anything is replaced."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from provisioning.journal.copies import JOURNAL, PINS, copy_journal
from provisioning.journal.journal import Journal
from provisioning.journal.presence import Presence, a_lock_holder
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError, working_in
from provisioning.model.names import is_retired
from provisioning.model.node_state import Record
from provisioning.model.permissions import STATE_FOLDER, UNFINISHED_RESTORE
from provisioning.model.tickets import Filing
from provisioning.model.watch import Breaker
from provisioning.rules import transitions
from provisioning.rules.lifecycle import restored_finding
from provisioning.rules.restoring import called_off, changes_wanted_by
from provisioning.site.archive import PLAIN_SHEET, SITE, Manifest, damaged, unpack_archive
from provisioning.site.folder import Site, load_site
from provisioning.site.own_files import files_under
from provisioning.site.replacing import files_that_differ, last_state_folder, replace_site
from provisioning.site.sharing import apply_group, group_id
from provisioning.workflows.node.bmc_update.canaries import halts_of
from provisioning.workflows.node.state import change

_COMMAND = "site restore"
_MAY_HAVE_HALTED = "the site was restored from a backup, which cannot know of a later halt"


@dataclass(frozen=True)
class Restore:
    folder: Path
    manifest: Manifest
    files: Sequence[Path]
    """The site's own files that are missing, or differ from the backup's."""
    called_off: Mapping[str, Sequence[str]]
    """What the backup had under way, by node."""
    halted: Sequence[str]
    """The changes that count as halted only because the backup cannot know."""
    replaced_are_in: Path | None = None
    """None until it is done."""


def restore(
    folder: Path, archive: Path, confirm: Callable[[Restore], object], *, plan_only: bool, go_on: bool
) -> Restore:
    """`confirm` raises to stop."""
    clock = Clock()
    with ExitStack() as stack:
        if has_the_site := folder.is_dir() and not plan_only:
            stack.enter_context(_alone_on(folder))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rackctl-")))
        manifest = unpack_archive(archive, scratch)
        with working_in(scratch):
            site = _unpacked_site(archive, scratch, folder)
            later = stack.enter_context(_present_journal(folder, scratch / "later"))
            _require_same_site(archive, manifest, folder, later)
            with _unpacked_journal(archive, site, clock) as journal, journal.transaction():
                under_way = {each.status.name: called_off(each) for each in _present_records(journal)}
                halted = _doubt_the_rollouts(site, journal, later, go_on=go_on)
                _doubt_the_rest(journal, manifest)
                _stop_watch(journal, later, clock.now())
                if later:
                    _keep_what_is_newer(site, journal, later)
            _keep_newer_pins(last_state_folder(folder), site.state_folder)
            files = files_that_differ(site.folder, folder)
        confirm(plan := Restore(folder, manifest, files, {name: of for name, of in under_way.items() if of}, halted))
        with working_in(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if not has_the_site:
                stack.enter_context(_alone_on(folder))
            apply_group(restored := replace(site, folder=folder))
            kept = replace_site(site.folder, folder, files, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(clock.now())))
            apply_group(restored)
            (folder / UNFINISHED_RESTORE).unlink()
    return replace(plan, replaced_are_in=kept)


@contextmanager
def _alone_on(folder: Path) -> Iterator[None]:
    with closing(Presence(folder, restores=True)) as presence:
        if (locked := a_lock_holder(folder / STATE_FOLDER)) or not presence.is_alone():
            what = f"is {locked}" if locked else "has another command running on it"
            raise RackctlError(f"The site {what}. Stop that, or wait for it to end. Nothing was changed.")
        yield


def _unpacked_site(archive: Path, scratch: Path, folder: Path) -> Site:
    if not ((scratch / SITE / "site.yml").is_file() and (scratch / PLAIN_SHEET).is_file()):
        raise damaged(archive, "it lacks site.yml or the sheet")
    site = load_site(scratch / SITE, sheet=scratch / PLAIN_SHEET)
    if site.settings.group:
        group_id(site.settings.group)
    sheet, sheet_there = site.path(site.settings.sheet), replace(site, folder=folder).path(site.settings.sheet)
    if site.folder in sheet.resolve().parents and not (sheet.exists() or sheet_there.exists()):
        sheet.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scratch / PLAIN_SHEET, sheet)
    return site


@contextmanager
def _unpacked_journal(archive: Path, site: Site, clock: Clock) -> Iterator[Journal]:
    if (path := site.state_folder / JOURNAL).exists():
        try:
            copy_journal(path, site.folder.parent / JOURNAL)
        except RackctlError:
            raise damaged(archive, "its journal fails SQLite's check") from None
    with Journal(site.state_folder, clock, _COMMAND) as journal:
        yield journal


@contextmanager
def _present_journal(folder: Path, scratch: Path) -> Iterator[Journal | None]:
    """A copy of the one that is to be replaced. None if it is lost or damaged."""
    with ExitStack() as stack:
        readable = None
        if (path := last_state_folder(folder) / JOURNAL).exists():
            scratch.mkdir()
            with suppress(RackctlError):
                copy_journal(path, scratch / JOURNAL)
                journal = stack.enter_context(Journal(scratch))
                # Whatever cannot be read shows now.
                _ = journal.all_records(), halts_of(journal), journal.password_log(0).notes()
                journal.watch.heartbeat()
                readable = journal
        yield readable


def _require_same_site(archive: Path, manifest: Manifest, folder: Path, later: Journal | None) -> None:
    tags = {tag.upper() for each in (later.all_records() if later else ()) if (tag := each.state.service_tag)}
    if tags and manifest.service_tags and tags.isdisjoint(manifest.service_tags):
        raise RackctlError(
            f"{archive} is a backup of another site, {manifest.site}: it has none of the servers of {folder}. "
            "Name this site's backup, or restore it into an empty folder with --site."
        )


def _present_records(journal: Journal) -> list[Record]:
    """A retired server's is only history."""
    return [each for each in journal.all_records() if not is_retired(each.status.name)]


def _doubt_the_rollouts(site: Site, journal: Journal, later: Journal | None, *, go_on: bool) -> list[str]:
    """Any change that a profile asks for may have failed its canary since, unless the later journal would know."""
    halts = halts_of(journal) | (halts_of(later) if later else {})
    is_known = go_on or (later is not None and later.continues(journal))
    in_doubt = [] if is_known else sorted(changes_wanted_by(site.profiles.values()) - halts.keys())
    journal.rollouts.set_earlier_halts(halts | dict.fromkeys(in_doubt, _MAY_HAVE_HALTED))
    journal.rollouts.forget()
    return in_doubt


def _doubt_the_rest(journal: Journal, manifest: Manifest) -> None:
    made = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(manifest.made))
    for name in (each.status.name for each in _present_records(journal)):
        journal.log(name, "restored", f"restored from the backup of {made}")
        change(journal, name, transitions.restored)
        if last := journal.verdicts.last(name):
            found = (*last.findings, restored_finding())
            journal.verdicts.add(name, found, last.boot, last.service_tag, last.last_at)
            # Those are times of the old controller's monotonic clock.
            journal.verdicts.set_health_history(name, replace(journal.verdicts.health_history(name), observed={}))
    for ticket in journal.outbox.tickets():
        # It may have been sent since, so the tracker is searched for it first.
        filing = ticket.filing if ticket.filing.id else Filing.lost_in(ticket.filing.tracker)
        journal.outbox.save(replace(ticket, filing=filing, announced=ticket.state))
    passwords = journal.password_log(0)
    for endpoint, note in passwords.notes().items():
        passwords.set_note(endpoint, replace(note, is_sure=False))
    journal.forget_open_logins()


def _stop_watch(journal: Journal, later: Journal | None, now: float) -> None:
    """Its breaker may have tripped since, and a fault in the backup may have been repaired since."""
    journal.watch.notes.clear()
    journal.scheduler_readings.clear()
    if heartbeat := journal.watch.heartbeat() or (later and later.watch.heartbeat()):
        journal.watch.set_heartbeat(replace(heartbeat, decisions={}, problems=()))
        journal.watch.set_breaker(Breaker(tripped_at=now))


def _keep_what_is_newer(site: Site, journal: Journal, later: Journal) -> None:
    """Only what makes rackctl more careful: holds, the drives that have held data, and each BMC's password."""
    ours, theirs = journal.password_log(0), later.password_log(0)
    for endpoint, note in theirs.notes().items():
        ours.set_note(endpoint, note)
    for node in site.nodes:
        if theirs.was_replaced(str(node.endpoint)):
            ours.set_replaced(str(node.endpoint), replaced=True)
        if (record := later.record(node.name)).hold is not None:
            change(journal, node.name, transitions.held, record.hold)
        serials = {*record.state.data_serials, *journal.record(node.name).state.data_serials}
        change(journal, node.name, transitions.progressed, data_serials=sorted(serials))


def _keep_newer_pins(later: Path, unpacked: Path) -> None:
    """Or whatever answers next at those addresses would be trusted."""
    for pin in (each for kind in PINS for each in files_under(later / kind) if not each.name.startswith(".")):
        if not (target := unpacked / pin.relative_to(later)).exists():
            shutil.copy(pin, target)
