"""`bmc`: act on BMCs directly."""

from pathlib import Path

import click

from provisioning.cli.invocation import NEW_FILE, Invocation, invoked, timeout_option
from provisioning.report import bmc as report
from provisioning.report import plans
from provisioning.report.progress import counter, node_progress


@click.group()
def bmc() -> None:
    """Find BMCs, control power, clear job queues, or collect logs."""


@bmc.command()
@click.option(
    "--leases", multiple=True, type=click.Path(path_type=Path), help="Search the addresses in this DHCP lease file."
)
@click.option("--range", "ranges", multiple=True, metavar="ADDRESSES", help="Search 192.0.2.0/24, or 192.0.2.[1-64].")
@click.option("--port", type=click.IntRange(1, 65535), help="The BMCs' HTTPS port. Default: the sheet's, else 443.")
@click.option("--out", type=NEW_FILE, help="Write the sheet, with the addresses filled in, to this new file.")
@timeout_option("How long to wait for each address. Default: 5.")
@invoked(chooses=True, takes_sheet=True)
def locate(
    call: Invocation,
    leases: tuple[Path, ...],
    ranges: tuple[str, ...],
    port: int | None,
    out: Path | None,
    timeout: float | None,
) -> int:
    """Find the BMC address of each service tag in the sheet.

    The sheet needs only the columns name and service_tag. Each address gets one request, and no password.
    """
    from provisioning.workflows.bmc import locate as workflow

    context = call.context(call.site(needs_settings=False, needs_bmc=False, with_profiles=False), timeout or 5)
    chosen, addresses = call.chosen(context), workflow.candidates(context, leases, ranges)
    with counter("Asking addresses", len(addresses)) as on_done:
        search = workflow.locate(context, chosen, addresses, port, out, on_done)
    return call.finish(report.located(search))


@bmc.command()
@click.option("--out", type=NEW_FILE, help="The new file to write. Default: NODE-bmc.json.")
@invoked(chooses=True, takes_sheet=True)
def capture(call: Invocation, out: Path | None) -> int:
    """Save one BMC's Redfish data, without secrets, for a bug report."""
    from provisioning.workflows.bmc import capture as workflow

    context = call.context(call.site(needs_settings=False, with_profiles=False))
    node = call.only_node(context)
    path = out or Path(f"{node.name}-bmc.json")
    with counter("Reading resources, which takes an iDRAC about 5 minutes", None) as on_read:
        result = workflow.capture(context, node, path, on_read)
    return call.finish(report.captured(result, path))


@bmc.command()
@click.argument("action", type=click.Choice(["status", "on", "off", "cycle", "shutdown", "reboot"]), metavar="ACTION")
@click.option("--boot", type=click.Choice(["pxe", "http", "setup", "disk"]), help="Boot from this source, once.")
@click.option("--in-service", is_flag=True, help="Allow stopping installed nodes. Drain them yourself first.")
@invoked(chooses=True, asks=True)
def power(call: Invocation, action: str, boot: str | None, in_service: bool) -> int:
    """Show or change the power state of nodes.

    ACTION is status, on, off, cycle, shutdown or reboot. `off` and `cycle` cut the power at once; `shutdown` and
    `reboot` ask the operating system to stop.
    """
    from provisioning.workflows.bmc import power as workflow

    context = call.context()
    chosen = call.chosen(context, must_be_named=action != "status")
    if action == "status":
        return call.finish(report.power(workflow.read_power(context, chosen)))
    workflow.check_power_change(context, chosen, change := workflow.PowerChange(action, boot, in_service))
    call.confirm(plans.actions({node.name: action for node in chosen}, *([f"Boots once from {boot}."] if boot else [])))
    with node_progress() as on_status:
        results = workflow.change_power(context, chosen, change, on_status)
    return call.finish(report.power(results))


@bmc.command()
@invoked(chooses=True, asks=True)
def password(call: Invocation) -> int:
    """Change the BMCs' password, one canary first.

    Name the new password as bmc.new_password in site.yml, and keep bmc.password until this command says that no BMC
    has the old one. Jobs on the hosts run on.
    """
    from provisioning.workflows.bmc.password import plan_rotation, rotate

    context = call.context()
    plan = plan_rotation(context, call.chosen(context, must_be_named=True))
    call.confirm(report.rotation_plan(plan))
    with node_progress() as on_status:
        result = rotate(context, plan, on_status)
    return call.finish(report.rotation(result))


@bmc.command()
@click.option("--clear", is_flag=True, help="Delete jobs that can never run, and others' that have not started.")
@invoked(chooses=True, asks=True)
def jobs(call: Invocation, clear: bool) -> int:
    """List each BMC's unfinished jobs and staged BIOS values."""
    from provisioning.workflows.bmc.jobs import clear_queues, read_queues

    context = call.context()
    queues = read_queues(context, call.chosen(context, must_be_named=clear))
    if clear and any(each.foreign or each.has_loose_values for each in queues):
        call.confirm(report.clearing_plan(queues))
        queues = clear_queues(context, queues)
    return call.finish(report.job_queues(queues))


@bmc.command()
@click.option("--accept-dell-terms", is_flag=True, help="Accept Dell's SupportAssist terms. --yes does not imply it.")
@invoked(chooses=True, asks=True)
def support(call: Invocation, accept_dell_terms: bool) -> int:
    """Collect the logs that the vendor's support asks for.

    It saves Dell's SupportAssist collection with the GPU logs, and nvidia-bug-report if the node answers. Nothing is
    sent to the vendor, and no job is stopped.
    """
    from provisioning.workflows.bmc.support import collect_for_support

    context = call.context()
    chosen = call.chosen(context, must_be_named=True)
    call.confirm(report.support_plan([node.name for node in chosen], accepts_terms=accept_dell_terms))
    with node_progress() as on_status:
        results = collect_for_support(context, chosen, on_status, accepts_terms=accept_dell_terms)
    return call.finish(report.collected(results))


@bmc.command()
@invoked(chooses=True)
def screenshot(call: Invocation) -> int:
    """Save what each node's console shows, as a PNG file."""
    from provisioning.workflows.bmc.screenshot import save_screenshots

    context = call.context()
    chosen = call.chosen(context, must_be_named=True)
    with counter("Taking screenshots", len(chosen)) as on_done:
        results = save_screenshots(context, chosen, on_done)
    return call.finish(report.screenshots(results))
