"""Takes each ticket to its tracker and its file. What may have arrived is looked for before it is sent again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from provisioning.drivers.trackers.base import Refused, Throttled, Tracker, TrackerError, Unanswered
from provisioning.drivers.trackers.markdown import MarkdownFolder
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.tickets import Filing, Ticket, TicketState
from provisioning.site.folder import Site
from provisioning.site.settings import Tracker as TrackerSettings
from provisioning.workflows.context import Context
from provisioning.workflows.tickets.trackers import tracker_of

_LONGEST_WAIT = 60
_MOST_WAITS = 5
_SILENCES_BEFORE_GIVING_UP = 3


class _Waits(Exception):
    """The ticket stays as it is for a later run."""


def destination_of(site: Site, ticket: Ticket) -> TrackerSettings | None:
    """A ticket stays with its tracker for as long as the site has that one."""
    settings = site.settings.tickets
    own = next((each for each in settings.trackers if each.name == ticket.filing.tracker), None)
    return own or (None if ticket.is_closed or not ticket.still_shows else settings.tracker_for(ticket.route))


def is_delivered(site: Site, ticket: Ticket) -> bool:
    tracker, filing = destination_of(site, ticket), ticket.filing
    in_tracker = tracker is None or (filing.id and (filing.tracker, filing.revision) == (tracker.name, ticket.revision))
    return bool(in_tracker) and ticket.in_file == ticket.revision


class Delivery:
    def __init__(self, context: Context, most: int | None = None) -> None:
        self._context, self._site, self._cancel = context, context.site, context.cancel
        self._outbox = context.journal.outbox
        self._clock, self._most = context.clock, most or context.settings.tickets.most_per_run
        self._folder = MarkdownFolder(context.site.path(context.settings.tickets.folder))
        self._trackers: dict[str, Tracker] = {}
        self._given_up: set[str] = set()
        self._silences: list[str] = []
        self._ticket: Ticket
        self.problems: dict[str, None] = {}

    def run(self) -> None:
        self._given_up, self._silences, self.problems = set(), [], {}
        due = [each for each in self._outbox.tickets() if not (each.is_closed and is_delivered(self._site, each))]
        # Under the cap, those that stand for many nodes go first.
        for self._ticket in sorted(due, key=lambda each: (-len(each.nodes), not each.is_known)):
            if self._awaits_a_check():
                continue
            if (settings := destination_of(self._site, self._ticket)) is None:
                self._to_its_file_alone()
                continue
            if settings.name not in self._given_up:
                self._to_its_tracker(settings)
            self._write_file()

    def _awaits_a_check(self) -> bool:
        """On a backup's word alone, no ticket is filed or reopened."""
        ticket, in_the_sheet = self._ticket, {node.name for node in self._site.nodes}
        records = self._context.journal.records([name for name in ticket.nodes if name in in_the_sheet])
        awaits = not (ticket.is_closed or ticket.case) and {each.state.is_restored for each in records} == {True}
        if awaits and not is_delivered(self._site, ticket):
            problem = f"{ticket.key} comes from a backup, and waits until `health` or `up` has checked its nodes."
            self.problems[problem] = None
        return awaits

    def _save(self, **changes: Any) -> None:
        self._ticket = self._outbox.save(replace(self._ticket, **changes))

    def _write_file(self, state: TicketState | None = None) -> None:
        ticket = replace(self._ticket, state=state or self._ticket.state)
        if ticket.in_file != ticket.revision or state:
            self._folder.deliver(ticket)
            self._save(state=ticket.state, in_file=ticket.revision)

    def _to_its_file_alone(self) -> None:
        ticket = self._ticket
        if ticket.state is TicketState.OPEN and ticket.in_file == ticket.revision and not self._folder.is_open(ticket):
            self._answer_its_closing()
        is_new = ticket.state is TicketState.QUEUED and not self._site.settings.tickets.tracker_for(ticket.route)
        self._write_file(TicketState.OPEN if is_new else None)

    def _answer_its_closing(self) -> None:
        """By a person."""
        if (ticket := self._ticket).case or ticket.still_shows:
            news = "Reopened: no retest has passed yet. The description ends with the command that closes it."
            self._save(news=news, revision=ticket.revision + 1)
        elif ticket.is_silenced or not any(node.name in ticket.nodes for node in self._site.nodes):
            # With no time of closing, it is no repair in the node's history.
            self._save(state=TicketState.CLOSED, news="", revision=ticket.revision + 1)

    def _to_its_tracker(self, settings: TrackerSettings) -> None:
        name, key = settings.name, self._ticket.key
        try:
            if name not in self._trackers:
                self._trackers[name] = tracker_of(self._site, settings, self._cancel)
            self._patiently(self._trackers[name], settings)
            return
        except _Waits as reason:
            self.problems[str(reason)] = None
            return
        except (RackctlError, TrackerError) as error:
            failure = error
        self._silences += [name] if isinstance(failure, Unanswered) else []
        if isinstance(failure, Refused) and failure.status in (404, 410) and self._ticket.filing.id:
            advice = f"If it was deleted there, `rackctl tickets sync --refile {key}` files it anew."
        else:
            advice = "Nothing is lost: fix that, and run `rackctl tickets sync`."
        self.problems[f"{key} is not up to date in {name}: {str(failure).rstrip('.')}. {advice}"] = None
        # One issue can be locked, or have been moved out of our reach.
        for_all = (401,) if self._ticket.filing.id else (401, 403)
        is_only_this_one = (isinstance(failure, Refused) and failure.status not in for_all) or (
            isinstance(failure, Unanswered) and self._silences.count(name) < _SILENCES_BEFORE_GIVING_UP
        )
        self._given_up |= set() if is_only_this_one else {name}

    def _patiently(self, tracker: Tracker, settings: TrackerSettings) -> None:
        for _ in range(_MOST_WAITS):
            if (seconds := self._outbox.paused_until(settings.name) - self._clock.now()) > _LONGEST_WAIT:
                break
            self._clock.sleep(seconds, self._cancel)
            try:
                with _doubting_our_access(tracker):
                    return self._bring_in_line(tracker, settings)
            except Throttled as error:
                self._outbox.pause(settings.name, self._clock.now() + error.seconds)
        self._given_up.add(settings.name)
        until = time.strftime("%H:%M:%S", time.localtime(self._outbox.paused_until(settings.name)))
        raise _Waits(f"{settings.name} asks for a pause until {until}. Run `rackctl tickets sync` after that.")

    def _bring_in_line(self, tracker: Tracker, settings: TrackerSettings) -> None:
        is_in_step = self._ticket.filing.revision == self._ticket.revision
        if self._ticket.filing.tracker != settings.name or self._ticket.filing.id is None:
            self._file(tracker, settings)
        elif is_in_step and not self._ticket.is_closed and not tracker.is_open(self._ticket.filing.id):
            self._answer_its_closing()
        if (issue := self._ticket.filing.id) and self._ticket.filing.revision != self._ticket.revision:
            self._revise(tracker, issue)

    def _file(self, tracker: Tracker, settings: TrackerSettings) -> None:
        if self._ticket.filing.tracker not in ("", settings.name):
            # It may be the same tracker, under a new address.
            self._save(filing=Filing.lost_in(settings.name))
        if (filing := self._ticket.filing).sent_at:
            if self._recover(tracker):
                return
            if (seconds := filing.sent_at + settings.search_lag - self._clock.now()) > 0:
                raise _Waits(self._unknown(settings, seconds))
            self._save(filing=Filing())
        if self._ticket.is_closed or not self._ticket.still_shows:
            return
        if self._context.new_tickets >= self._most:
            raise _Waits(
                f"The cap of {self._most} new tickets a run is reached, and the rest stay queued. If `rackctl triage` "
                "shows no shared cause, run `rackctl tickets sync` again, or with --most."
            )
        self._create(tracker, settings)

    def _create(self, tracker: Tracker, settings: TrackerSettings) -> None:
        self._save(filing=Filing(settings.name, sent_at=self._clock.now(), revision=self._ticket.revision))
        self._context.new_tickets += 1
        try:
            filed = tracker.create(self._ticket)
        except Unanswered as error:
            if not self._recover(tracker):
                raise Unanswered(f"{error}. {self._unknown(settings, settings.search_lag)}") from None
            return
        except (TrackerError, Cancelled):
            self._context.new_tickets -= 1
            self._save(filing=Filing())
            raise
        self._record(filed.id, filed.url)

    def _unknown(self, settings: TrackerSettings, seconds: float) -> str:
        return (
            f"{self._ticket.key} may have reached {settings.name}, which does not show it yet. `rackctl tickets sync` "
            f"looks again, and sends it anew only after {seconds:.0f} s."
        )

    def _recover(self, tracker: Tracker) -> bool:
        if filed := tracker.find(self._ticket):
            self._record(filed.id, filed.url)
        else:
            _require_access(tracker)
        return filed is not None

    def _record(self, issue: str, url: str) -> None:
        filing = replace(self._ticket.filing, id=issue, url=url, sent_at=None)
        self._save(filing=filing, in_file=0, state=TicketState.CLOSED if self._ticket.is_closed else TicketState.OPEN)

    def _revise(self, tracker: Tracker, issue: str) -> None:
        """The state goes first, since some trackers let nobody edit a closed issue."""
        ticket = self._ticket
        if not ticket.is_closed and ticket.still_shows:
            _set_state(tracker, issue, is_open=True)
            tracker.update(issue, ticket)
        marker = f"{ticket.marker}r{ticket.revision}x"
        if ticket.news and not tracker.has_comment(issue, marker):
            tracker.comment(issue, ticket.news, marker)
        if ticket.is_closed:
            _set_state(tracker, issue, is_open=False)
        self._save(filing=replace(ticket.filing, revision=ticket.revision))


def _require_access(tracker: Tracker) -> None:
    """Trackers hide what a token may not see, so only with access does an empty search or a 404 mean anything."""
    try:
        tracker.check_access()
    except Refused as error:
        raise Refused(f"{error}; check its url, project and token in site.yml", 401) from None


@contextmanager
def _doubting_our_access(tracker: Tracker) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status == 404:
            _require_access(tracker)
        raise


def _set_state(tracker: Tracker, issue: str, *, is_open: bool) -> None:
    if tracker.is_open(issue) != is_open:
        tracker.set_open(issue, is_open=is_open)
        if tracker.is_open(issue) != is_open:
            raise Refused(f"it was told to {'reopen' if is_open else 'close'} it, and did not; check its workflow")
