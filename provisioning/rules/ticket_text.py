"""Words the ticket for a failed node."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from provisioning.model.findings import Action, Finding, Severity
from provisioning.model.node import Node

_TEMPLATE = """\
# {{ title }}

{% if needs_hands %}
**For the data centre.** Check the service tag before touching the server.
{% else %}
**For the cluster's operators.** No part is known to be broken, so this is not a hardware ticket.
{% endif %}

| | |
|---|---|
| Node | {{ node.name }} |
| Rack, unit | {{ node.rack or "not in the sheet" }}, {{ node.unit or "not in the sheet" }} |
| Service tag | {{ service_tag or "unknown" }} |
| BMC | {{ node.bmc }} |
| Failed at | {{ step }} |
| May be powered off | {{ "yes, it is not in service" if ours else "ask first: it is not known to be unused" }} |
{% for finding in findings %}

## {{ finding.cause }}{{ " at " ~ finding.part if finding.part else "" }} ({{ finding.severity }})

{% for line in finding.evidence %}
- {{ line }}
{% endfor %}

{{ finding.advice | replace("NODE", node.name) | own_words }}
{% endfor %}

Afterwards, `rackctl up {{ node.name }}` retests the node, and closes this ticket if it passes.
"""


class _OwnWords(str):
    """Markdown that we wrote, as opposed to text from a sheet or a machine."""


def _as_text(value: object) -> str:
    if isinstance(value, _OwnWords):
        return value
    one_line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", str(value))
    # An underscore inside a word is no emphasis.
    return re.sub(r"[\\`*\[\]<>|&~]|^[#+=-]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line)


_JINJA = jinja2.Environment(finalize=_as_text, trim_blocks=True, keep_trailing_newline=True)
_JINJA.filters["own_words"] = _OwnWords
_TICKET = _JINJA.from_string(_TEMPLATE)


@dataclass(frozen=True)
class TicketText:
    cause: str
    title: str
    body: str


def word_ticket(
    node: Node, service_tag: str | None, step: str, findings: Sequence[Finding], *, ours: bool
) -> TicketText:
    """`findings` come worst first."""
    worst = findings[0]
    place = " ".join(filter(None, (node.rack, f"U{node.unit}" if node.unit else None)))
    title = f"{node.name}{f' ({place})' if place else ''}: {worst.cause}{f' at {worst.part}' if worst.part else ''}"
    body = _TICKET.render(
        title=title,
        node=node,
        service_tag=node.service_tag or service_tag,
        step=step,
        findings=[each for each in findings if each.severity is not Severity.INFO],
        needs_hands=any(each.severity is Severity.FAULT and each.action is Action.REPAIR for each in findings),
        ours=ours,
    )
    return TicketText(worst.cause, title, body)
