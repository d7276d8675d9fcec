"""`health`, `burn-in` and `explain`: check that nodes are fit to train."""

import os
import sys
from pathlib import Path

import click

from provisioning.cli.invocation import Invocation, invoked, tell, timeout_option
from provisioning.model.errors import RackctlError
from provisioning.model.names import fold
from provisioning.report.progress import counter, node_progress
from provisioning.report.terminal import Output

_PROFILE = click.option(
    "--profile", "profile_file", type=click.Path(path_type=Path), metavar="FILE", help="Compare with this profile."
)


@click.command()
@click.option("--local", is_flag=True, help="Check the machine you are on, without SSH or its BMC. Needs no site.")
@_PROFILE
@click.option(
    "--pick", type=click.IntRange(1), metavar="N", help="Only print the N healthiest nodes, from past checks."
)
@click.option("--mended", is_flag=True, help="Forget the earlier faults of these nodes, which you have had repaired.")
@click.option("--no-bmc", is_flag=True, help="Do not contact the BMCs. Faults that they reported earlier still count.")
@timeout_option("How long to wait for each command on a node, and each request to a BMC.")
@invoked(chooses=True)
def health(
    call: Invocation,
    local: bool,
    profile_file: Path | None,
    pick: int | None,
    mended: bool,
    no_bmc: bool,
    timeout: float | None,
) -> int:
    """Check whether each node is fit to run training jobs.

    The answer is yes, no or unknown. It changes nothing on a node, but records the result, and opens or closes the
    node's ticket.
    """
    from provisioning.report import health as report

    if pick and (local or mended or no_bmc or timeout):
        raise RackctlError("--pick only reads earlier results. Run the check first, then --pick with no other flag.")
    if profile_file and not local:
        raise RackctlError("--profile only works with --local. A site's nodes have their profiles in the sheet.")
    if local and call.has_selection:
        raise RackctlError("--local checks only this machine. Do not name any nodes.")
    if local:
        from provisioning.workflows.health.local import check_this_host

        result = check_this_host(call.folder, profile_file, timeout, call.tell_once, mended=mended)
        return call.finish(report.local_verdict(result))
    if pick:
        return _pick(call, pick)
    from provisioning.workflows.health.sweep import check_health

    context = call.context(bmc_timeout=timeout)
    chosen = call.chosen(context, must_be_named=mended)
    with counter("Checking nodes", len(chosen)) as on_done:
        result = check_health(context, chosen, timeout, asks_bmc=not no_bmc, mended=mended, on_done=on_done)
    return call.finish(report.verdicts(result))


def _pick(call: Invocation, count: int) -> int:
    from provisioning.workflows.health.picking import pick

    context = call.context()
    result = pick(context, call.chosen(context), count)
    names, spares = fold(result.picked), len(result.spares)
    tell(f"{spares} spare{' is' if spares == 1 else 's are'} left" + (f": {fold(result.spares)}" if spares else "."))
    if result.others:
        tell(f"These have {result.versions}. Left out for other versions: {fold(result.others)}")
    document = {"host_range": names, "picked": result.picked, "spares": result.spares, **vars(result.versions)}
    return call.finish(Output(document, [names]))


@click.command("burn-in")
@click.option(
    "--only", multiple=True, type=click.Choice(["stress", "dcgm", "rdma", "group"]), help="Run just this test."
)
@invoked(chooses=True, asks=True)
def burn_in(call: Invocation, only: tuple[str, ...]) -> int:
    """Stress-test new or drained nodes, to find faulty and slow ones."""
    from provisioning.report import health as report
    from provisioning.workflows.health import burn_in as workflow

    context = call.context()
    plan = workflow.plan_burn_in(context, call.chosen(context, must_be_named=True), only)
    call.confirm(report.burn_in_plan(plan))
    with node_progress() as on_status:
        result = workflow.burn_in(context, plan, on_status)
    return call.finish(report.verdicts(result))


@click.command()
@click.argument("file", default="-")
@_PROFILE
@invoked(site=False)
def explain(call: Invocation, file: str, profile_file: Path | None) -> int:
    """Find the faults in a saved log, or in a diagnostic tool's output.

    It reads FILE or standard input. It recognises the logs of the kernel, Fabric Manager and NCCL, and the output of
    nvidia-smi, ibstat, lspci, zpool status, smartctl (as JSON), dcgmi diag, nccl-tests, ib_write_bw and a few more.
    """
    from provisioning.report import health as report
    from provisioning.site.folder import load_profile
    from provisioning.workflows.health import explain as workflow

    profile = load_profile(profile_file) if profile_file else None
    if file == "-" and (sys.stdin is None or sys.stdin.isatty()):
        tell("Paste the output, then press Ctrl-D.")
    with click.open_file(file if file != "-" or sys.stdin else os.devnull, "rb") as stream:
        result = workflow.explain(stream, "Standard input" if file == "-" else file, profile)
    return call.finish(report.explanation(result))
