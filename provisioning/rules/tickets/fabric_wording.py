"""Words the ticket of an issue of the fabric."""

import re
import shlex
from collections.abc import Mapping

from provisioning.model.cables import FabricIssue, FoundBy, IssueStage
from provisioning.model.fabric import End
from provisioning.model.node import Node
from provisioning.model.tickets import Route, Ticket
from provisioning.rules.causes import CAUSES
from provisioning.rules.tickets.wording import (
    DEFAULT_FOR_THE_FABRIC,
    OwnWords,
    TicketText,
    Wording,
    as_text,
    digest,
    fault_values,
)

_MOST_CABLES = 32
_OF_FACTS = "facts:"
_IN_USE = "It may be carrying traffic, so ask the operators before you unplug it."
_STATES = {
    IssueStage.DISABLED: "Its port is disabled, so it may be unplugged. It stays dark until the operators enable it.",
    IssueStage.ENABLED: "Its port is enabled again, and the link has not come up yet.",
    IssueStage.WATCHED: "Its port is enabled again, and is being watched. Leave it alone.",
}


def word_issue(wording: Wording, issue: FabricIssue, route: Route, nodes: Mapping[str, Node]) -> TicketText:
    """`nodes` are by their names in lower case."""
    faults, links = issue.faults, () if route is Route.US else issue.links[:_MOST_CABLES]
    state = _STATES.get(issue.stage) or (f"It was not disabled, because {issue.note}. " if issue.note else "") + _IN_USE
    steps = [*dict.fromkeys(each.advice for each in faults)]
    values = {
        "title": f"InfiniBand: {faults[0].cause}" + (f" at {faults[0].part}" if faults[0].part else ""),
        "route": route.value,
        "cause": faults[0].cause,
        "cables": [[_place(end, nodes) for end in link] for link in links],
        "state": state,
        "steps": [*(["Find both ends above, and check their labels."] if links else []), *map(_with_commands, steps)],
        "faults": [fault_values(each, each.evidence) for each in faults],
        "retest": OwnWords(f"`rackctl fabric {_retest(issue)}`"),
    }
    # Facts only, so that reworded advice is no news. Of a step, only the ports that it names count.
    ports = re.findall(r"[\w.:-]*\d\w*", " ".join(steps))
    causes = sorted({each.cause for each in faults})
    facts = (causes, values["cables"], ports, issue.stage in _STATES and str(issue.stage))
    return wording.render(["fabric.md.j2", DEFAULT_FOR_THE_FABRIC], values, _OF_FACTS + digest(facts))


def is_news(text: TicketText, ticket: Ticket) -> bool:
    if ticket.gist.startswith(_OF_FACTS):
        return text.gist != ticket.gist

    # The first release's gist covered its advice too. So compare what a technician acts on: the cables and their state.
    def outline(of: TicketText | Ticket) -> object:
        return of.title, re.findall(r"(?m)^\|.*", of.body), [each in of.body for each in _STATES.values()]

    return outline(text) != outline(ticket)


def _with_commands(advice: str) -> str:
    """A cause's own advice is Markdown. Other advice names ports, which are text from the plan or the fabric."""
    return OwnWords(advice) if any(advice == usual for _, _, usual in CAUSES.values()) else advice


def _place(end: End, nodes: Mapping[str, Node]) -> str:
    if not end.is_host:
        return f"switch {end.device}, port {end.port}"
    node = nodes.get(end.device.lower())
    where = node and ", ".join(filter(None, (node.rack, f"U{node.unit}" if node.unit else None, node.service_tag)))
    return f"{end.device}{f' ({where})' if where else ''}, adapter {end.port}"


def _retest(issue: FabricIssue) -> str:
    if issue.stage is IssueStage.UNTOUCHED:
        return "check" if issue.by_source.get(FoundBy.CHECK) else "burn-in" if issue.links else "events --apply"
    end = str(issue.links[0].b)
    return f"repaired {shlex.quote(end) if as_text(end) == end else 'THIS-TICKETS-KEY'}"
