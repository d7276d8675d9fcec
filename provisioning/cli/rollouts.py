"""`firmware`, `bios` and `software`: plan a rollout, run it and show it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from provisioning.cli.invocation import NEW_FILE, Invocation, invoked, is_a_number, with_options
from provisioning.model.errors import RackctlError
from provisioning.report.progress import counter, node_progress

if TYPE_CHECKING:
    from provisioning.model.rollout import KindName
    from provisioning.workflows.context import Context
    from provisioning.workflows.rollout.planning import RolloutRequest


def _share(_context: click.Context, _parameter: click.Parameter, given: str | None) -> str | None:
    from provisioning.model.rollout import checked_share

    try:
        return None if given is None else checked_share(given)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


_POLICY = with_options(
    click.option(
        "--max-unavailable",
        callback=_share,
        metavar="N|N%",
        help="Most nodes that may be out of service at once, counting those that are down for other reasons.",
    ),
    click.option("--max-per-rack", type=click.IntRange(1), metavar="N", help="Most nodes to drain in a rack at once."),
    click.option("--max-failures", callback=_share, metavar="N|N%", help="Halt when more nodes than this have failed."),
    click.option(
        "--canary",
        "canaries",
        type=click.IntRange(1),
        metavar="N",
        help="Nodes of each model and profile that get each change before the others do.",
    ),
    click.option(
        "--soak",
        type=click.FloatRange(0, 604800),
        callback=is_a_number,
        metavar="SECONDS",
        help="Seconds that a canary runs in production before it is rechecked and the waves start.",
    ),
)
_SAVED_PLAN = with_options(
    click.argument("plan_file", metavar="[PLAN]", required=False, type=NEW_FILE),
    click.option("--resume", is_flag=True, help="Continue the rollout that has begun, without reading a plan file."),
)
_OVERRIDES = with_options(
    click.option("--go-on", is_flag=True, help="Continue after a halt, and allow the change that caused it."),
    click.option(
        "--in-service",
        is_flag=True,
        help="Assume that nodes unknown to the scheduler are idle. Drain them yourself first.",
    ),
)


def _request_of(call: Invocation, kind: KindName, **given: Any) -> RolloutRequest:
    from provisioning.model.rollout import RolloutPolicy
    from provisioning.workflows.rollout.planning import RolloutRequest

    policy = {name: value for name in RolloutPolicy.model_fields if (value := given.pop(name)) is not None}
    return RolloutRequest(kind, policy=policy, plan_only=call.plan_only, **given)


def _run_rollout(call: Invocation, context: Context, request: RolloutRequest) -> int:
    from provisioning.report import rollouts
    from provisioning.workflows.rollout.apply import roll_out

    reading = partial(counter, "Reading BMCs")
    planned, status = roll_out(context, request, reading, lambda each: call.confirm(rollouts.plan(each)), node_progress)
    output = rollouts.status(status, planned.left_out) if status else rollouts.plan(planned)
    return call.finish(rollouts.after_rollback(output, planned.plan) if request.kind == "rollback" else output)


def _write_plan(call: Invocation, kind: KindName, reading: str, flags: dict[str, Any]) -> int:
    from provisioning.report import rollouts
    from provisioning.workflows.rollout.planning import plan_to_file

    context = call.context()
    request = _request_of(call, kind, nodes=call.chosen(context), **flags)
    return call.finish(rollouts.plan(*plan_to_file(context, request, partial(counter, reading))))


@click.group()
def firmware() -> None:
    """Roll firmware out in waves, or back."""


@firmware.command()
@click.option("--catalog", required=True, metavar="FILE|URL", help="Dell's Catalog.xml.gz.")
@click.option("--mirror", metavar="FOLDER|URL", help="Where the packages are. Default: where the catalogue says.")
@invoked(chooses=True)
def baseline(call: Invocation, catalog: str, mirror: str | None) -> int:
    """Print Dell's newest firmware for one node, to paste into its profile."""
    from provisioning.report import rollouts
    from provisioning.workflows.rollout.baseline import propose_baseline

    context = call.context()
    if len(chosen := call.chosen(context)) != 1:
        raise RackctlError("Name one node, with the hardware that is typical of its profile.")
    return call.finish(rollouts.baseline(*propose_baseline(context, chosen[0], catalog, mirror)))


@firmware.command()
@click.option("--out", "plan_file", type=NEW_FILE, help="Write it here. Default: firmware-plan.yml in the site.")
@click.option("--allow-downgrade", is_flag=True, help="Also replace versions that are, or may be, newer.")
@_POLICY
@invoked(chooses=True)
def plan(call: Invocation, **flags: Any) -> int:
    """Compare firmware with the profile, and write a plan. Changes no node."""
    return _write_plan(call, "firmware", "Reading BMCs", flags)


@firmware.command("apply")
@_SAVED_PLAN
@_POLICY
@_OVERRIDES
@invoked(asks=True)
def apply_firmware(call: Invocation, **flags: Any) -> int:
    """Flash the firmware that a plan lists, a few nodes at a time.

    Each node is drained, flashed, rebooted, checked and resumed. After an interruption, run the same command again.
    PLAN is firmware-plan.yml in the site by default.
    """
    return _run_rollout(call, call.context(), _request_of(call, "firmware", **flags))


@firmware.command()
@_POLICY
@_OVERRIDES
@invoked(chooses=True, asks=True)
def rollback(call: Invocation, **flags: Any) -> int:
    """Take nodes back to the firmware and BIOS values from before their last rollout.

    It needs no change to the profile, and works after a halt. Each node is drained, changed, checked and resumed.
    """
    chosen = call.chosen(context := call.context(), must_be_named=True)
    # What they go back to has run in production.
    flags["soak"] = flags["soak"] or 0
    return _run_rollout(call, context, _request_of(call, "rollback", nodes=chosen, **flags))


@firmware.command()
@invoked(chooses=True)
def status(call: Invocation) -> int:
    """Show the progress of the site's rollout, of any kind. Contacts nothing."""
    from provisioning.report import rollouts
    from provisioning.workflows.rollout.status import read_rollout_status

    return call.finish(rollouts.status(read_rollout_status(context := call.context(), call.chosen(context)), {}))


@firmware.command()
@invoked(chooses=True, asks=True)
def skip(call: Invocation) -> int:
    """Take nodes out of the rollout, and delete the BMC jobs that it staged.

    A node that has failed, or was changed and not checked, stays drained until it passes `rackctl up`.
    """
    from provisioning.report import rollouts
    from provisioning.workflows.rollout import skip as workflow

    chosen = call.chosen(context := call.context(), must_be_named=True)
    call.confirm(rollouts.skip_plan([node.name for node in chosen]))
    with node_progress() as on_status:
        results = workflow.skip(context, chosen, on_status)
    return call.finish(rollouts.skipped(results))


@click.group()
def bios() -> None:
    """Compare BIOS settings with the profile, and set them."""


@bios.command()
@invoked(chooses=True)
def diff(call: Invocation) -> int:
    """Show the BIOS settings that differ from the profile. Changes nothing."""
    from provisioning.report import rollouts
    from provisioning.workflows.rollout.firmware_and_bios import read_bios

    chosen = call.chosen(context := call.context())
    with counter("Reading BMCs", len(chosen)) as on_read:
        readings = read_bios(context, chosen, on_read)
    return call.finish(rollouts.bios_differences(readings))


@bios.command("apply")
@_POLICY
@_OVERRIDES
@invoked(chooses=True, asks=True)
def apply_bios(call: Invocation, **flags: Any) -> int:
    """Set the profile's BIOS settings, a few nodes at a time.

    Each node is drained, rebooted, checked and resumed. After an interruption, run the same command again.
    """
    context = call.context()
    return _run_rollout(call, context, _request_of(call, "bios", nodes=call.chosen(context), **flags))


@click.group(commands=[status, skip])
def software() -> None:
    """Roll out drivers, kernels, packages and changes to roles in waves."""


@software.command("plan")
@click.option("--out", "plan_file", type=NEW_FILE, help="Write it here. Default: software-plan.yml in the site.")
@click.option("--security-updates", is_flag=True, help="Also install the distribution's security updates.")
@_POLICY
@invoked(chooses=True)
def plan_software(call: Invocation, **flags: Any) -> int:
    """Compare nodes with the roles and their variables, and write a plan. Changes no node."""
    return _write_plan(call, "software", "Reading nodes", flags)


@software.command("apply")
@_SAVED_PLAN
@_POLICY
@_OVERRIDES
@invoked(asks=True)
def apply_software(call: Invocation, **flags: Any) -> int:
    """Run the roles that a plan lists, a few nodes at a time.

    If the change could disturb a job, each node is drained, changed, rebooted once, checked, loaded and resumed.
    After an interruption, run the same command again. PLAN is software-plan.yml in the site by default.
    """
    return _run_rollout(call, call.context(), _request_of(call, "software", **flags))
