"""`lab` and `demo`: start, break, repair and stop simulated servers, or run `up` on some."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from provisioning.cli.invocation import NEW_FILE, Command, Invocation, invoked, tell, with_options
from provisioning.lab import remote
from provisioning.lab.spec import MAAS_VERSIONS, MOST_CONTAINERS, MOST_NODES, MOST_ON_A_FABRIC, Spec
from provisioning.model.errors import RackctlError
from provisioning.model.names import expand
from provisioning.report import lab as report
from provisioning.report.progress import node_progress
from provisioning.report.terminal import Document, Output, table

_NODES_WITH_CONTAINERS = 5


def _lab_options(nodes: int) -> Callable[[Command], Command]:
    def or_default(context: click.Context, _option: click.Parameter, given: int | None) -> int:
        return given or (_NODES_WITH_CONTAINERS if context.params["containers"] else nodes)

    how_many = f"How many servers. Default: {nodes}, or {_NODES_WITH_CONTAINERS} with --containers."
    containers = "Give each node a container, and run the Ansible roles in it. Needs root and Podman."
    speed = "How many times faster than real servers."
    return with_options(
        click.option("--nodes", type=click.IntRange(1, MOST_NODES), callback=or_default, help=how_many),
        click.option("--containers", is_flag=True, is_eager=True, help=containers),
        click.option("--seed", type=int, default=1, show_default=True, help="Random seed for the parts and faults."),
        click.option("--speed", type=click.FloatRange(1, 5000), default=Spec.speed, show_default=True, help=speed),
        click.option("--latency", type=click.FloatRange(0, 120), default=0.0, help="Seconds that each request takes."),
    )


def _checked(spec: Spec) -> Spec:
    if spec.containers and (spec.tree or spec.nodes > MOST_CONTAINERS):
        raise RackctlError(f"--containers allows at most {MOST_CONTAINERS} --nodes, and no --tree.")
    if spec.installed and (spec.containers or spec.tree):
        raise RackctlError("--installed cannot be combined with --containers or --tree. Leave one out.")
    if (spec.new_maas or spec.bonded) and (spec.installed or spec.tree):
        raise RackctlError("--new-maas and --bonded need new servers. Leave out --installed and --tree.")
    if spec.heads > (0 if spec.tree else spec.nodes):
        raise RackctlError("--heads is higher than the number of simulated servers. Lower it, or leave out --tree.")
    if spec.fabric and (spec.tree or spec.nodes > MOST_ON_A_FABRIC):
        raise RackctlError(f"--fabric allows at most {MOST_ON_A_FABRIC} --nodes, and no --tree.")
    if spec.containers:
        tell("The containers' image is built at its first use, which takes a few minutes.")
    return spec


def _show(call: Invocation, state: Document) -> int:
    """Only `lab status` fails for an earlier unsafe action."""
    return call.finish(replace(report.lab(state), has_problems=False))


@click.group()
def lab() -> None:
    """Run simulated servers, iDRACs and MAAS to practise on."""


@lab.command()
@_lab_options(nodes=8)
@click.option("--faulty", type=click.IntRange(0), default=0, help="How many nodes get a hardware fault.")
@click.option("--mixed", is_flag=True, help="Let --faulty use all kinds of fault, also double and rack-wide ones.")
@click.option(
    "--fault", "chosen_faults", multiple=True, metavar="NODES=FAULT", help="Give nodes a fault from `lab faults`."
)
@click.option("--installed", is_flag=True, help="Start with servers that already run Ubuntu, to practise `adopt`.")
@click.option("--outdated", is_flag=True, help="Start with old firmware and BIOS values, to practise rollouts.")
@click.option("--bonded", is_flag=True, help="Give each server two cables, and its profile a bond and a VLAN.")
@click.option("--new-maas", is_flag=True, help="Start with a MAAS that is not set up, to practise `maas setup`.")
@click.option(
    "--heads", type=click.IntRange(0), default=0, help="How many of the nodes have no GPUs and no InfiniBand."
)
@click.option("--fabric", is_flag=True, help="Add an InfiniBand fabric. Needs ibsim and OpenSM.")
@click.option("--idrac", type=click.Choice([8, 9, 10]), default=9, show_default=True, help="The iDRACs' generation.")
@click.option("--maas", type=click.Choice(MAAS_VERSIONS), default=Spec.maas, show_default=True, help="MAAS's version.")
@click.option(
    "--tree", type=click.Path(exists=True, dir_okay=False, resolve_path=True), help="Replay this `bmc capture` file."
)
@invoked()
def start(call: Invocation, chosen_faults: tuple[str, ...], **values: Any) -> int:
    """Start a lab in the background, and create a site for it."""
    from provisioning.site.scaffold import add_ansible_files

    if bad := [each for each in chosen_faults if "=" not in each]:
        raise RackctlError(f"--fault takes NODES=FAULT, such as gpu003=link.down, not '{bad[0]}'.")
    pairs = [(name, each.partition("=")[2]) for each in chosen_faults for name in expand(each.partition("=")[0])]
    folder = call.site_folder
    spec = _checked(Spec(str(folder), faults=pairs, **values))
    if spec.faulty > (0 if spec.tree else spec.nodes - spec.heads):
        raise RackctlError(
            "--faulty is higher than the number of simulated GPU servers. Lower it, or leave out --tree."
        )
    if spec.mixed and (spec.idrac == 8 or spec.installed):
        raise RackctlError("--mixed needs new servers with LLDP. Leave out --installed and --idrac 8.")
    process = remote.start(spec)
    add_ansible_files(folder)
    first = (
        "audit" if spec.tree else "adopt --state pending" if spec.installed else "maas setup" if spec.new_maas else "up"
    )
    lines = [
        f"The lab is running as process {process.pid}.",
        f"Try:  rackctl {first} --site {folder}",
        f"End:  rackctl lab stop --site {folder}",
    ]
    document = {"site": str(folder), "pid": process.pid, "injected": remote.ask(folder)["injected"]}
    return call.finish(Output(document, lines))


@lab.command()
@invoked()
def status(call: Invocation) -> int:
    """Show the servers, their faults, and any unsafe action on them."""
    return call.finish(report.lab(remote.ask(call.site_folder)))


@lab.command()
@invoked()
def stop(call: Invocation) -> int:
    """Stop the lab. Its site folder is kept."""
    return _show(call, remote.stop(call.site_folder))


@lab.group()
def container() -> None:
    """Start or remove one container that stands in for a node, as Molecule does."""


@container.command("start")
@click.argument("name")
@click.option("--key", required=True, type=NEW_FILE, help="The private SSH key to accept. It is made if it is missing.")
@invoked(site=False)
def start_container(call: Invocation, name: str, key: Path) -> int:
    """Start a container with systemd and SSH, in place of any of that name. Needs root and Podman."""
    from provisioning.lab.containers.node import start_alone

    port = start_alone(name, key)
    login = {"instance": name, "address": "127.0.0.1", "port": port, "user": "ubuntu", "identity_file": str(key)}
    return call.finish(Output(login, [f"ssh -i {shlex.quote(str(key))} -p {port} ubuntu@127.0.0.1"]))


@container.command("remove")
@click.argument("name")
@invoked(site=False)
def remove_container(call: Invocation, name: str) -> int:
    """Remove a container that `lab container start` made."""
    from provisioning.lab.containers.node import alone

    alone(name).remove()
    return call.finish(Output({"removed": name}, [f"Removed {name}."]))


@lab.command("faults")
@invoked(site=False)
def list_faults(call: Invocation) -> int:
    """List the faults that can be injected."""
    from provisioning.lab import faults

    effects = {name: kind.effect for name, kind in faults.KINDS.items()}
    return call.finish(Output({"faults": effects}, table(list(effects.items()))))


@lab.command()
@click.argument("names", metavar="NODES")
@click.argument("fault")
@click.option("--part", help="The part to break, such as PSU.Slot.2. Default: a random one.")
@invoked()
def inject(call: Invocation, names: str, fault: str, part: str | None) -> int:
    """Give nodes a fault from `lab faults`."""
    return _show(call, remote.ask(call.site_folder, "inject", nodes=expand(names), fault=fault, part=part))


@lab.command()
@click.argument("names", metavar="[NODES]", required=False)
@invoked()
def repair(call: Invocation, names: str | None) -> int:
    """Remove the faults of these nodes, or of all nodes."""
    nodes = expand(names) if names else list(remote.ask(call.site_folder)["injected"])
    return _show(call, remote.ask(call.site_folder, "repair", nodes=nodes))


@lab.command()
@click.argument("names", metavar="NODES")
@click.argument("part")
@click.option(
    "--tag", type=click.Choice(["restored", "new", "blank"]), default="restored", help="A new board's service tag."
)
@click.option("--moves", is_flag=True, help="Give a new board's BMC a different address.")
@invoked()
def swap(call: Invocation, names: str, part: str, tag: str, moves: bool) -> int:
    """Replace a part. PART is board, nic, or a drive's slot."""
    state = remote.ask(call.site_folder, "swap", nodes=expand(names), part=part, tag=tag, moves=moves)
    rows = [(name, *label.values()) for name, label in state["labels"].items()]
    lines = ["For the sheet:", *table([("name", "bmc", "service_tag", "password"), *rows])] if part == "board" else []
    return call.finish(Output(state, [*lines, f"Swapped. Next: rackctl accept '{names}'"]))


@lab.command()
@click.argument("action", type=click.Choice(["pull", "plug", "swap", "errors", "flap"]))
@click.argument("end")
@click.option("--with", "other", metavar="END", help="For swap: the cable end to exchange it with.")
@invoked()
def cable(call: Invocation, action: str, end: str, other: str | None) -> int:
    """Pull, plug in, swap or damage an InfiniBand cable.

    END is one end of the cable, such as leaf000:5. `plug` puts it back where the cabling plan has it.
    """
    remote.ask(call.site_folder, "cable", action=action, end=end, other=other)
    return call.finish(Output({"action": action, "end": end}, [f"Done: {action} at {end}."]))


@click.command()
@_lab_options(nodes=20)
@invoked()
def demo(call: Invocation, **values: Any) -> int:
    """Try rackctl on simulated servers, a tenth of them faulty.

    It runs `up`, and keeps the site with its tickets and report in --site, or else in ./demo-site.
    """
    from provisioning.report.exports import write_report
    from provisioning.site.folder import load_site
    from provisioning.site.scaffold import add_ansible_files
    from provisioning.workflows.bringup.plan import plan_bring_up
    from provisioning.workflows.bringup.up import bring_up
    from provisioning.workflows.fleet.overview import read_overview

    folder = click.get_current_context().obj.site = (call.folder or Path("demo-site")).resolve()
    spec = _checked(Spec(str(folder), faulty=(values["nodes"] + 5) // 10, **values))
    tell(f"Starting {spec.nodes} simulated XE9680s, {spec.faulty} of them faulty, at {spec.speed:g} times real speed.")
    with remote.running(spec):
        add_ansible_files(folder)
        context = call.context(site := load_site(folder))
        with node_progress() as on_status:
            found = bring_up(context, plan_bring_up(context, site.nodes), on_status)
        state = remote.ask(folder)
    overview, notice = read_overview(context, site.nodes), site.settings.ansible.notice
    status = call.finish(report.demo(found, overview.open_tickets, state, notice))
    tell(notice, f"The site is in {folder}, with its tickets in {site.settings.tickets.folder}.")
    tell(f"Open {write_report(overview, folder / 'report')['page']} to see the racks.")
    return status
