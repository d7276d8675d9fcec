"""`status`, `nodes`, `inventory` and `report`: show what the sheet and the journal say, and contact nothing."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioning.cli.invocation import ALL_WELL, NEW_FILE, Invocation, invoked, with_options
from provisioning.report import conditions, fleet
from provisioning.report.terminal import Document, Output

if TYPE_CHECKING:
    from provisioning.model.node import Node
    from provisioning.model.status import NodeStatus
    from provisioning.workflows.context import Context

REPORT_OPTIONS = with_options(
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where to write the report. Default: SITE/report.",
    ),
    click.option("--metrics", type=NEW_FILE, help="Write the Prometheus metrics to this file instead."),
)


@click.command()
@invoked(chooses=True)
def status(call: Invocation) -> int:
    """Show each node's state and findings, as last recorded.

    It contacts nothing, and works while another command runs.
    """
    from provisioning.workflows.fleet.status import read_statuses

    context = call.context()
    return call.finish(with_conditions(context, read_statuses(context, call.chosen(context))))


def with_conditions(context: Context, statuses: Sequence[NodeStatus]) -> Output:
    from provisioning.workflows.fleet.status import read_conditions

    names = {each.name for each in statuses}
    found = read_conditions(context, [node for node in context.site.nodes if node.name in names])
    return conditions.with_conditions(fleet.statuses(statuses), found, context.clock.now())


@click.command()
@invoked(chooses=True, takes_sheet=True)
def nodes(call: Invocation) -> int:
    """List the nodes that rackctl reads from the rack sheet."""
    return call.finish(fleet.sheet(call.chosen(call.context(call.site(needs_settings=False)))))


@click.command()
@click.option("--list", is_flag=True, expose_value=False, help="Print the whole inventory, which is the default.")
@click.option("--host", metavar="NODE", help="Print one node's variables.")
@invoked(chooses=True)
def inventory(call: Invocation, host: str | None) -> int:
    """Print the nodes as an Ansible dynamic inventory."""
    from provisioning.workflows.playbooks.inventory import read_inventory

    context = call.context()
    found = read_inventory(context, call.chosen(context))
    if host:
        click.echo(json.dumps(found.variables_of(host), indent=2))
    elif sys.stdout.isatty():
        click.echo(json.dumps(json.loads("".join(found.script_output())), indent=2))
    else:
        for piece in found.script_output():
            sys.stdout.write(piece)
        sys.stdout.flush()
    return ALL_WELL


@click.command()
@REPORT_OPTIONS
@invoked(chooses=True)
def report(call: Invocation, out: Path | None, metrics: Path | None) -> int:
    """Write an HTML overview, an acceptance CSV and Prometheus metrics.

    It contacts nothing, and replaces the files of the last report.
    """
    context = call.context()
    paths = write_report(context, call.chosen(context), out, metrics)
    return call.finish(Output(paths, [f"Wrote {path}" for path in paths.values()]))


def write_report(context: Context, nodes: Sequence[Node] | None, out: Path | None, metrics: Path | None) -> Document:
    """With no `nodes`, of the whole site."""
    from provisioning.report import exports
    from provisioning.workflows.fleet.overview import read_overview

    overview = read_overview(context, context.site.nodes if nodes is None else nodes)
    return exports.write_report(overview, out or context.site.folder / "report", metrics)
