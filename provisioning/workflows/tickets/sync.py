"""Queues, files, updates, reopens and closes tickets. One command does so at a time."""

import threading
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace

from provisioning.drivers.trackers.base import TrackerError, Unanswered
from provisioning.drivers.trackers.webhook import send_digest
from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.errors import RackctlError
from provisioning.model.tickets import PAST_TENSE, Filing, Ticket, TicketState
from provisioning.rules.tickets.wording import Wording
from provisioning.site.folder import Site
from provisioning.workflows.context import Context
from provisioning.workflows.node.locks import leasing_site
from provisioning.workflows.tickets.delivery import Delivery, destination_of, is_delivered
from provisioning.workflows.tickets.locators import locator_changes, set_locators
from provisioning.workflows.tickets.lookup import look_up_parts
from provisioning.workflows.tickets.queueing import Queueing, drained_and_idle, queue_issues, wording_of
from provisioning.workflows.tickets.trackers import webhook_of
from provisioning.workflows.triage.correlation import share_causes
from provisioning.workflows.triage.settings import require_known_causes

_LONGEST_WAIT = 600


@dataclass(frozen=True)
class Synced:
    tickets: Sequence[Ticket]
    changes: Mapping[str, str]
    """By key: file, update, reopen or close."""
    undelivered: Sequence[str] = ()
    problems: Sequence[str] = ()
    locators: Mapping[str, bool] = field(default_factory=dict)

    @property
    def summary(self) -> str | None:
        counts = [f"{count} {PAST_TENSE[change]}" for change, count in Counter(self.changes.values()).items()]
        counts += [f"{len(self.undelivered)} waiting"] if self.undelivered else []
        return f"Tickets: {', '.join(counts)}." if counts else None


class _Undo(Exception):
    pass


def require_sound_settings(site: Site) -> None:
    require_known_causes(site)
    wording_of(site)


def _leasing_tickets(context: Context) -> AbstractContextManager[Journal]:
    if_taken = "The tickets are still LOCKED. Run `rackctl tickets sync` after it."
    return leasing_site(context, SiteLease.TICKETS, _LONGEST_WAIT, if_taken)


def _queue(
    context: Context, wording: Wording, idle: set[str], refile: Sequence[str], unsettled: Container[str] = ()
) -> None:
    site, journal = context.site, context.journal
    with journal.transaction():
        share_causes(site, journal)
        Queueing(context, wording, idle, unsettled).run()
        queue_issues(context, wording)
        by_key = {each.key: each for each in journal.outbox.tickets()}
        for key in refile:
            if key not in by_key:
                raise RackctlError(f"There is no ticket '{key}'. `rackctl tickets list` has the keys.")
            if tracker := by_key[key].filing.tracker:
                journal.outbox.save(replace(by_key[key], filing=Filing.lost_in(tracker)))


def plan_sync(context: Context, refile: Sequence[str] = ()) -> Synced:
    """Asks no tracker, so it cannot foresee what will be reopened."""
    site = context.site
    require_known_causes(site)
    wording = wording_of(site)
    with _leasing_tickets(context) as journal, suppress(_Undo):
        idle = drained_and_idle(context)
        with journal.transaction():
            _queue(context, wording, idle, refile)
            tickets, locators = journal.outbox.tickets(), locator_changes(site, journal)
            raise _Undo
    changes = {each.key: _owed(site, each) for each in tickets if not is_delivered(site, each)}
    return Synced(tickets, changes, list(changes), list(wording.problems), locators)


def _owed(site: Site, ticket: Ticket) -> str:
    is_new = not (ticket.filing.id if destination_of(site, ticket) else ticket.in_file)
    return "close" if ticket.is_closed else "file" if is_new else "update"


def sync_tickets(
    context: Context,
    delivery: Delivery,
    *,
    lights: bool,
    asks_bmcs: bool = True,
    refile: Sequence[str] = (),
    unsettled: Container[str] = (),
) -> Synced:
    """A tracker that fails is a problem in the result, and its tickets wait in the outbox.

    The `unsettled` nodes get no ticket yet, since this command is still to triage or retest them.
    """
    site = context.site
    require_known_causes(site)
    wording = wording_of(site)
    with _leasing_tickets(context) as journal:
        share_causes(site, journal)
        if asks_bmcs:
            look_up_parts(context, unsettled)
        problems = set_locators(context, unsettled) if lights else []
        _queue(context, wording, drained_and_idle(context), refile, unsettled)
        before = {each.key: each for each in journal.outbox.tickets()}
        delivery.run()
        problems += [*wording.problems, *delivery.problems, *_announce(site, journal, context.cancel)]
        tickets = journal.outbox.tickets()
    changes = {
        each.key: "reopen" if is_reopened else _owed(site, before[each.key])
        for each in tickets
        if is_delivered(site, each)
        and ((is_reopened := each.revision > before[each.key].revision) or not is_delivered(site, before[each.key]))
    }
    return Synced(tickets, changes, [each.key for each in tickets if not is_delivered(site, each)], problems)


def _announce(site: Site, journal: Journal, cancel: threading.Event) -> list[str]:
    """A webhook cannot be asked what it got, so a digest that may have arrived is not sent again."""
    reference, outbox = site.settings.tickets.webhook, journal.outbox
    due = [each for each in outbox.tickets() if each.state is not each.announced and is_delivered(site, each)]
    news = [each for each in due if (each.announced, each.state) != (TicketState.QUEUED, TicketState.CLOSED)]

    def record(tickets: Sequence[Ticket]) -> None:
        with journal.transaction():
            for each in tickets:
                outbox.save(each)

    try:
        web = webhook_of(site, reference, cancel) if reference and news else None
        record([replace(each, announced=each.state) for each in due])
        if web:
            send_digest(web, site.folder.name, news)
    except Unanswered as error:
        return [f"The digest may not have reached the webhook, and is not sent again: {error}."]
    except (TrackerError, RackctlError) as error:
        record(due)
        return [f"The digest was not sent, and goes with the next run: {str(error).rstrip('.')}."]
    return []
