"""`init` and `doctor`: make a site, and check it."""

from pathlib import Path

import click

from provisioning.cli.invocation import Invocation, invoked, timeout_option
from provisioning.model.errors import RackctlError
from provisioning.report import fleet
from provisioning.report.terminal import Output


@click.command()
@click.argument("new_folder", metavar="[FOLDER]", required=False, type=click.Path(path_type=Path))
@click.option("--role", metavar="NAME", help="Add an example role to an existing site instead, with its test.")
@invoked()
def init(call: Invocation, new_folder: Path | None, role: str | None) -> int:
    """Create a site: a folder with example settings and a rack sheet.

    No existing file is overwritten.
    """
    from provisioning.site.scaffold import create_role, create_site

    folder = new_folder or call.site_folder
    files = create_site(folder) if role is None else create_role(folder, role)
    lines = [f"{'Wrote' if written else 'Kept '} {folder / name}" for name, written in files.items()]
    of_a_site = "Put your servers in nodes.csv and your MAAS in site.yml. Then check them with `rackctl doctor`."
    lines += ["", f"Test it with `molecule test` in roles/{role}, and add it to your playbook." if role else of_a_site]
    new_files = [name for name, written in files.items() if written]
    return call.finish(Output({"site": str(folder.resolve()), "written": new_files}, lines))


@click.command()
@timeout_option("How long to wait for each request to a BMC.")
@invoked(chooses=True)
def doctor(call: Invocation, timeout: float | None) -> int:
    """Check that the site's files, MAAS and BMCs are ready for `up`.

    It says how to fix each problem. It logs in to each BMC once, and changes no node, BMC or MAAS.
    """
    from provisioning.workflows.fleet.doctor import Check, examine

    try:
        context = call.context(bmc_timeout=timeout)
    except RackctlError as error:
        return call.finish(fleet.doctor([Check("site files", [str(error)])]))
    return call.finish(fleet.doctor([Check("site files"), *examine(context, call.chosen(context))]))
