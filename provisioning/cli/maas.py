"""`maas setup`."""

import click

from provisioning.cli.invocation import Invocation, invoked, tell


@click.group()
def maas() -> None:
    """Set up a new MAAS for `up`."""


@maas.command()
@click.option("--overwrite", is_flag=True, help="Also change ranges and DHCP settings that somebody else has made.")
@invoked(asks=True)
def setup(call: Invocation, overwrite: bool) -> int:
    """Give MAAS the subnets, DHCP, images, SSH key and settings that the site needs.

    They come from the `maas` section of site.yml, the sheet and the profiles. It deletes nothing, touches no
    machine, and changes nothing the second time.
    """
    from provisioning.report import maas_setup as report
    from provisioning.workflows.bringup.maas_setup import plan_setup, set_up

    context = call.context()
    changes = plan_setup(context, overwrite=overwrite)
    if changes or call.plan_only:
        call.confirm(report.plan(changes))
    done = set_up(context, changes, tell)
    return call.finish(report.result(done.changes, done.problems))
