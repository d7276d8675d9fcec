"""Deletes old events, verdicts, logs and evidence. Tickets, replaced parts and each node's outages are kept."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from provisioning.model.errors import working_in
from provisioning.model.tickets import Route
from provisioning.model.watch import EVENT
from provisioning.rules.overview import needless_changes
from provisioning.workflows.context import Context
from provisioning.workflows.tickets.delivery import is_delivered

_DAY = 86400
_PASSING_EVENTS = ("intent", "error", "ansible", "triage", "cure", "saved", "burn-in", "hold", "fabric", EVENT)


def prune(context: Context) -> None:
    """A node with an open ticket keeps its evidence."""
    journal, settings, now = context.journal, context.settings, context.clock.now()
    before = now - settings.watch.keep_days * _DAY
    with journal.transaction():
        journal.watch.prune_events(before, _PASSING_EVENTS)
        # The checks look this far back for a fault that has returned.
        journal.watch.prune_verdicts(min(before, now - settings.health.repeat_days * _DAY))
        for node in context.site.nodes:
            journal.watch.prune_status_changes(node.name, needless_changes(journal.status_changes(node.name), before))
        in_use = {each for record in journal.all_records() for each in record.state.roles.fingerprints.values()}
        for fingerprint in journal.role_inputs.by_node().keys() - in_use:
            journal.role_inputs.remove(fingerprint)
        for job in journal.jobs.all():
            if job.ended_at and job.ended_at < before:
                journal.jobs.remove(job.id)
        for each in (tickets := journal.outbox.tickets()):
            is_old = each.is_closed and (each.closed_at or now) < before and is_delivered(context.site, each)
            if is_old and each.route is Route.US and each.body:
                # Its Markdown file keeps the text.
                journal.outbox.save(replace(each, body=""))
    ticketed, folder = (
        {name for each in tickets if not each.is_closed for name in each.nodes},
        context.site.state_folder,
    )
    with working_in(folder):
        _remove_older([*folder.glob("logs/ansible-*"), *folder.glob("jobs/*/*")], before)
        _remove_older((each for each in folder.glob("evidence/*/*") if each.parent.name not in ticketed), before)


def _remove_older(paths: Iterable[Path], before: float) -> None:
    for path in [each for each in paths if each.lstat().st_mtime < before]:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
