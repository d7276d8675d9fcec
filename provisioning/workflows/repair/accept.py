"""Records the changes that a review has shown, then prepares the node again and corrects its record in MAAS."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.settings import replace_password, replace_password_on_demand
from provisioning.journal.journal import Journal
from provisioning.model.hardware import Hardware
from provisioning.model.node import Node
from provisioning.model.status import NodeStatus
from provisioning.model.triage import TriageSnapshot
from provisioning.model.verdicts import HealthHistory, Source
from provisioning.rules import parts_inventory, transitions
from provisioning.rules.health.history import without_repairs, without_source
from provisioning.rules.triage.diagnosis import in_its_slot
from provisioning.workflows.bringup.plan import BringUpPlan, plan_bring_up
from provisioning.workflows.bringup.up import bring_up
from provisioning.workflows.context import Context
from provisioning.workflows.node.case_notes import list_parts
from provisioning.workflows.node.locks import leasing_all
from provisioning.workflows.node.passwords import require_passwords
from provisioning.workflows.node.scheduler import require_visible_drains
from provisioning.workflows.node.state import change, status_of
from provisioning.workflows.repair.reimage import awaiting_reimage, plan_reimage
from provisioning.workflows.repair.review import Review, review
from provisioning.workflows.tickets.filing import file_tickets

_MOST_REVIEWS = 3


@dataclass(frozen=True)
class Operator:
    """How `accept` asks its questions, and shows its progress between them."""

    confirm: Callable[[Sequence[Review]], None]
    """Raises unless these changes may be recorded."""
    wants_reimage: Callable[[BringUpPlan], bool] | None
    """None if no reimage may be offered."""
    progress: Callable[[], AbstractContextManager[Callable[[NodeStatus], None]]]


def accept(
    context: Context, nodes: Sequence[Node], operator: Operator, *, in_service: bool, plan_only: bool
) -> tuple[list[Review], list[NodeStatus]]:
    """Returns what had changed, and the status of each node that was prepared again or needs a reimage."""
    reviews = _review_and_record(context, nodes, operator)
    results: list[NodeStatus] = []
    if refitted := [each.node for each in reviews if each.needs_refit]:
        plan = replace(plan_bring_up(context, refitted), installs_nothing=True, in_service=in_service, are_named=True)
        with operator.progress() as on_status:
            results = bring_up(context, plan, on_status)
    cut_off = awaiting_reimage(context, nodes)
    if operator.wants_reimage and not plan_only and 0 < len(cut_off) <= context.settings.limits.reimages:
        plan = plan_reimage(context, cut_off, in_service=in_service)
        if operator.wants_reimage(plan):
            with operator.progress() as on_status:
                bring_up(context, plan, on_status)
    if (refitted or cut_off) and not plan_only:
        file_tickets(context, lights=True)
    skips = {of.name: [each for each in of.findings if each.cause == "node.skipped"] for of in results}
    statuses = [status_of(context.journal, node) for node in nodes if node in (*refitted, *cut_off)]
    found = {each.name: (*each.findings, *skips.get(each.name, ())) for each in statuses}
    return [replace(each, findings=[*each.findings, *found.get(each.node.name, ())]) for each in reviews], statuses


def _review_and_record(context: Context, nodes: Sequence[Node], operator: Operator) -> list[Review]:
    """A new certificate hides all other changes, since no password goes to it. So it may take several reviews."""
    seen: dict[str, Review] = {}
    for _ in range(_MOST_REVIEWS):
        reviews = review(context, nodes)
        if changed := [each for each in reviews if each.changes or each.needs_refit]:
            operator.confirm(reviews)
            _record(context, changed)
        for each in reviews:
            earlier = seen[each.node.name].changes if each.node.name in seen else ()
            seen[each.node.name] = replace(each, changes=list(dict.fromkeys((*earlier, *each.changes))))
        if not (nodes := [each.node for each in reviews if each.is_partial]):
            break
    return list(seen.values())


def _record(context: Context, reviews: Sequence[Review]) -> None:
    """Pins exactly what was shown, not whatever answers next."""
    if refitted := [each.node for each in reviews if each.needs_refit]:
        require_passwords(context.site, refitted)
        require_visible_drains(context.site)
    with leasing_all(context.journal, [each.node.name for each in reviews]):
        for each in reviews:
            _record_keys(context, each)
            if each.hardware:
                with context.journal.transaction():
                    _record_parts(context.journal, each, each.hardware, context.clock.now())


def _record_keys(context: Context, review: Review) -> None:
    """A new tag waits until the parts have been seen, so that the node stays stopped if the command ends here."""
    journal, node, in_the_sheet = context.journal, review.node, {str(each.endpoint) for each in context.site.nodes}
    for item in review.changes:
        if item.kind in (parts_inventory.CERTIFICATE, parts_inventory.HOST_KEY) or review.hardware:
            what = f"{item.kind} {item.part or ''}".strip()
            journal.log(node.name, "accepted", f"{what} {item.new} in place of {item.old}")
        if item.kind == parts_inventory.CERTIFICATE:
            journal.certificates.pin(str(node.endpoint), item.new)
        elif item.kind == parts_inventory.HOST_KEY:
            journal.host_keys.pin(node.name, item.new)
        elif item.kind == parts_inventory.ADDRESS and item.old not in in_the_sheet:
            journal.certificates.forget(item.old)
        elif item.kind == parts_inventory.PASSWORD and not review.needs_refit:
            _replace_password(context, review)


def _replace_password(context: Context, review: Review) -> None:
    """For a BMC that shows nothing until then, or that no refit is about to prepare."""
    node = review.node
    new_tags = (each.new for each in review.changes if each.kind == parts_inventory.SERVICE_TAG)
    tag = next(new_tags, node.service_tag or review.state.service_tag)
    context.journal.log(node.name, "intent", "replace the factory password")
    try:
        with context.leased_session(node) as session:
            (replace_password if review.hardware else replace_password_on_demand)(Control(session, tag))
    except BmcError as error:
        # The next review reads back which password it has.
        context.journal.log(node.name, "error", str(error))


def _record_parts(journal: Journal, review: Review, hardware: Hardware, now: float) -> None:
    node, name, kinds = review.node, review.node.name, {each.kind for each in review.changes}
    before = None if review.is_another_server else journal.parts.get(name)
    journal.parts.set(name, parts_inventory.inventory_of(node, hardware, before))
    if review.is_another_server:
        journal.part_lists.remove(name)
    list_parts(journal, name, hardware)
    _forget_repairs(journal, review, now)
    journal.verdicts.set_health_history(name, without_source(journal.verdicts.health_history(name), Source.PARTS))
    change(journal, name, transitions.parts_accepted)
    if kinds & {parts_inventory.BOARD, parts_inventory.SERVICE_TAG}:
        change(journal, name, transitions.board_replaced, hardware.service_tag)
        # The light was the old board's.
        journal.outbox.set_locator(name, None)
    if parts_inventory.SERVICE_TAG in kinds:
        journal.verdicts.set_health_history(name, HealthHistory(mended_at=now))
    change(journal, name, transitions.tag_read, node, hardware.service_tag)
    if review.is_another_server:
        journal.host_keys.forget(name)
        change(journal, name, transitions.server_replaced, keeps_maas_record=review.discards_record)
    if review.needs_refit:
        change(journal, name, transitions.refit_ordered, hardware.ethernet_macs, discards_record=review.discards_record)


def _forget_repairs(journal: Journal, review: Review, now: float) -> None:
    name, replaced = review.node.name, {each.part for each in review.changes if each.part}
    slots, history = (journal.snapshots.get(name) or TriageSnapshot()).slots, journal.verdicts.health_history(name)
    journal.verdicts.set_health_history(
        name, without_repairs(history, lambda of: in_its_slot(of, slots).part in replaced, now)
    )
