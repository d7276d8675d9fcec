"""Runs a rollout, for the command line and the Ansible roles alike: plan, check, ask, apply."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace

from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.errors import RackctlError
from provisioning.model.names import fold, is_retired
from provisioning.model.rollout import UNDER_WAY, UNFINISHED, Rollout, RolloutNode, RolloutPlan, RolloutStage, names_in
from provisioning.model.software import OWN_VALUE
from provisioning.model.status import NodeStatus
from provisioning.rules.rollout_report import changes_of, way_back
from provisioning.site.plan_file import default_path, read_plan
from provisioning.workflows.context import Context
from provisioning.workflows.node.bmc_update.canaries import disproved_by, halts_of
from provisioning.workflows.node.locks import leasing_site, require_leases, site_is_locked
from provisioning.workflows.node.scheduler import needing_the_scheduler, require_visible_drains
from provisioning.workflows.node.task import Options
from provisioning.workflows.rollout import planning
from provisioning.workflows.rollout.budget import read_availability, refuse_without_budget
from provisioning.workflows.rollout.kinds import KINDS
from provisioning.workflows.rollout.planning import Planned, ReadProgress, RolloutRequest
from provisioning.workflows.rollout.software_plan import unlisted_changes
from provisioning.workflows.rollout.status import RolloutStatus, read_rollout_status
from provisioning.workflows.rollout.task import RolloutRun
from provisioning.workflows.rollout.wave_scheduler import WaveScheduler
from provisioning.workflows.tickets.filing import TicketFiler

_ANOTHER_IS_RUNNING = "The site's rollout is LOCKED. `rackctl firmware status` shows it."


def roll_out(
    context: Context,
    request: RolloutRequest,
    reading: ReadProgress = lambda _total: nullcontext(lambda: None),
    confirm: Callable[[Planned], object] = lambda _planned: None,
    progress: Callable[[], AbstractContextManager[Callable[[NodeStatus], None]]] = lambda: nullcontext(lambda _: None),
) -> tuple[Planned, RolloutStatus | None]:
    """`confirm` raises to stop. There is no status if only the plan was asked for, or there is nothing to do."""
    if plan := _saved_plan(context, request) if request.nodes is None else _interrupted_plan(context, request):
        planned = planning.from_earlier_plan(context, request, plan)
    else:
        planned = planning.make_plan(context, request, reading)
    if request.go_on and planned.plan.halted and not (request.plan_only or planned.plan.groups):
        confirm(planned)
        _release_halts(context, planned.plan)
    if request.plan_only or not planned.plan.groups:
        return planned, None
    _require_feasible(context, request, planned)
    options = KINDS[planned.plan.kind].prepare(context, planned.plan)
    confirm(planned)
    with progress() as on_status, closing(options.playbooks) if options.playbooks else nullcontext():
        return planned, _apply(context, request, planned, replace(options, on_status=on_status))


def _release_halts(context: Context, plan: RolloutPlan) -> None:
    """For changes that every node has by now, and that a new node would be refused."""
    with leasing_site(context, SiteLease.ROLLOUT, 0, _ANOTHER_IS_RUNNING), context.journal.transaction():
        _keep_halts(context.journal, released=set(plan.halted))
        if (present := context.journal.rollouts.present()) and present.plan.kind == plan.kind:
            context.journal.rollouts.go_on()


def _saved_plan(context: Context, request: RolloutRequest) -> RolloutPlan:
    if not request.resume:
        return read_plan(request.plan_file or default_path(context.site.folder, request.kind), request.kind)
    if request.plan_file or (present := context.journal.rollouts.present()) is None:
        raise RackctlError("--resume takes no PLAN, and needs a rollout that has begun. See `rackctl firmware status`.")
    return present.plan


def _interrupted_plan(context: Context, request: RolloutRequest) -> RolloutPlan | None:
    """The journal's plan, if it is unfinished and is what this choice of nodes asks for."""
    rollout, chosen = context.journal.rollouts.present(), {node.name for node in request.nodes or ()}
    if rollout is None or (plan := rollout.plan).kind != request.kind or _is_stale(context, plan):
        return None
    left_alone = (name for each in (*plan.left_out, *plan.cannot_mend) for name in names_in(each.nodes))
    known = {*plan.group_by_node, *names_in(plan.current), *left_alone}
    is_begun = rollout.names(*UNDER_WAY) or (rollout.halted and rollout.names(RolloutStage.WAITING))
    # A rollback that has halted is planned anew, with the node that failed.
    is_begun = rollout.names(*UNDER_WAY) if plan.kind == "rollback" else is_begun
    return plan if is_begun and set(rollout.names(*UNFINISHED)) <= chosen <= known else None


def _is_stale(context: Context, plan: RolloutPlan) -> bool:
    return plan.profiles != planning.digest_of_profiles(context, plan.kind, plan.groups)


def _require_feasible(context: Context, request: RolloutRequest, planned: Planned) -> None:
    if context.journal.rollout_is_running():
        raise site_is_locked(context.journal, SiteLease.ROLLOUT, _ANOTHER_IS_RUNNING)
    plan, present, groups = planned.plan, context.journal.rollouts.present(), planned.plan.group_by_node
    profiles = {node.name: node.profile for node in context.site.nodes}
    changed = (name for name, group in groups.items() if profiles.get(name) != group.profile)
    if unknown := [name for name in changed if not is_retired(name)]:
        raise RackctlError(f"The sheet has no {fold(unknown)} with the plan's profile. Fix it, or make a new plan.")
    is_resumed = present and present.plan == plan
    if not is_resumed:
        _require_replaceable(context, present, plan, go_on=request.go_on)
    unfinished = present.names(*UNFINISHED) if present and is_resumed else groups
    if not (serving := [name for name in unfinished if groups[name].in_service and groups[name].drains]):
        return
    require_visible_drains(context.site)
    if not (context.scheduler or request.in_service):
        raise RackctlError(
            f"{fold(serving)} may be running jobs, and site.yml names no scheduler. "
            "Add one, or drain the nodes yourself and add --in-service."
        )
    # Nodes that are under way must be finished, whatever the budget is now.
    if not (present and present.names(*UNDER_WAY)):
        with needing_the_scheduler():
            refuse_without_budget(read_availability(context, planned.policy, plan), serving)


def _require_replaceable(context: Context, present: Rollout | None, plan: RolloutPlan, *, go_on: bool) -> None:
    if present and (busy := present.names(*UNDER_WAY)):
        group = "software" if present.plan.kind == "software" else "firmware"
        raise RackctlError(
            f"A rollout of another plan was interrupted with {fold(busy)} under way. Finish it with "
            f"`rackctl {group} apply --resume`, or give those nodes up with `rackctl {group} skip`."
        )
    if present and present.halted and not (go_on or plan.goes_back):
        halt = f"The last rollout halted, since {present.halted}. Once you know why, add --go-on."
        raise RackctlError(f"{halt} {way_back(present) or ''}".rstrip())
    if not go_on and (failed := _failed_before(context, plan)):
        raise RackctlError(f"The plan has {failed[0]}. Once you know why, add --go-on.")
    if _is_stale(context, plan):
        raise RackctlError(
            "A profile has changed since this plan was made. Make a new one with `rackctl firmware plan`."
        )


def _failed_before(context: Context, plan: RolloutPlan) -> list[str]:
    """The plan's changes that have failed before: in an earlier rollout, or on the new nodes that tried them."""
    journal, halted = context.journal, halts_of(context.journal)
    # A node's own values all have one name, so the earlier one would be taken for the one that failed.
    changes = (each for group in plan.groups for each in group.changes if not (each.undoes and each.to == OWN_VALUE))
    planned = {*map(str, changes), *(unlisted_changes(context, plan) if halted else ())}
    halts = [
        f"{change}, whose rollout halted, since {reason}" for change, reason in halted.items() if change in planned
    ]
    return halts + [
        f"{each}, after which {fold(failed)} failed in `up`"
        for profile, packages in plan.packages.items()
        for each in packages
        if str(each) in planned and (failed := disproved_by(journal.canaries, profile, each))
    ]


def _apply(context: Context, request: RolloutRequest, planned: Planned, options: Options) -> RolloutStatus:
    plan, executor, tickets = planned.plan, context.executor(), TicketFiler(context, lights=True)
    groups = plan.group_by_node
    context.bmc_logins(node for node in context.site.nodes if node.name in groups)
    needs_maas = context.settings.maas and not all(each.in_service for each in groups.values())
    on_end = tickets.after_failures(executor)
    options = replace(options, on_end=on_end, assumes_idle=request.in_service, rollout=plan.kind)
    run = RolloutRun(options, plan, planned.policy, context.maas if needs_maas else None)
    if any(each.in_service for each in groups.values()):
        context.ssh.public_keys()
    with leasing_site(context, SiteLease.ROLLOUT, 0, _ANOTHER_IS_RUNNING):
        _begin_or_resume(context, plan, go_on=request.go_on)
        executor.run([waves := WaveScheduler(context, executor, run)])
    status = read_rollout_status(context, context.site.nodes, waves.stalled)
    tickets.finish()
    return status


def _begin_or_resume(context: Context, plan: RolloutPlan, *, go_on: bool) -> None:
    journal = context.journal
    with journal.transaction():
        present = journal.rollouts.present()
        if present is None or present.plan != plan:
            _require_replaceable(context, present, plan, go_on=go_on)
            _keep_halts(journal, released=changes_of(plan) if go_on else set())
            journal.rollouts.begin(plan)
            return
        require_leases(journal, present.names(*UNDER_WAY))
        if go_on:
            _keep_halts(journal, released=changes_of(plan))
            journal.rollouts.go_on()
        for name in present.names(RolloutStage.DEFERRED):
            journal.rollouts.set_node(RolloutNode(name))


def _keep_halts(journal: Journal, released: set[str]) -> None:
    """--go-on releases only the changes of this plan. Those of another plan stay halted."""
    journal.rollouts.set_earlier_halts({key: why for key, why in halts_of(journal).items() if key not in released})
