"""The entry point: the command groups, and how errors and signals become exit statuses."""

import atexit
import gc
import io
import json
import logging
import resource
import sys
from contextlib import suppress
from typing import NoReturn

import click

from provisioning.cli import (
    audit,
    bmc,
    fabric,
    health,
    init,
    job,
    lab,
    maas,
    reimage,
    rollouts,
    site,
    status,
    tickets,
    triage,
    up,
    watch,
)
from provisioning.cli.invocation import CANNOT_RUN, INTERRUPTED, JSON, SITE, VERBOSE, tell
from provisioning.cli.stopping import stop_cleanly
from provisioning.lab.errors import LabError
from provisioning.model.errors import RackctlError
from provisioning.report import debug_log

_log = logging.getLogger(__name__)
_SECTIONS: dict[str, tuple[click.Command, ...]] = {
    "Start": (init.init, init.doctor, maas.maas, lab.demo, lab.lab),
    "Know the fleet (changes no server)": (
        status.nodes,
        audit.audit,
        status.status,
        triage.why,
        status.report,
        status.inventory,
        audit.profile,
    ),
    "Bring up a rack": (up.up, up.hold, up.adopt, up.configure, bmc.bmc),
    "Repair": (watch.watch, watch.drain, watch.resume, triage.triage, tickets.tickets, reimage.accept, reimage.reimage),
    "Keep the records": (site.site,),
    "Roll out": (rollouts.bios, rollouts.firmware, rollouts.software),
    "Prove": (health.health, health.burn_in, health.explain, fabric.fabric),
    "Training jobs": (job.job,),
}


class _Sections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<9}", each.get_short_help_str(limit=66)) for each in commands])


@click.group(
    cls=_Sections,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@SITE
@JSON
@VERBOSE
@click.version_option(package_name="rackctl")
def rackctl(**_shared: object) -> None:
    """Take GPU servers from a rack sheet to verified Ubuntu nodes.

    Exit status: 0 all is well, 1 a node has a fault or could not be checked, 2 the command could not run,
    130 interrupted. NODES are host ranges, such as 'gpu[001-064]'.
    """


def main() -> NoReturn:
    _allow_more_open_files()
    _collect_garbage_less_often()
    # Each thread that waits for the interpreter wakes this often. With hundreds, the usual 5 ms costs real time.
    sys.setswitchinterval(0.05)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    stop_cleanly()
    log = debug_log.start(sys.argv[1:])
    try:
        exit_status = rackctl.main(prog_name="rackctl", standalone_mode=False, obj=log)
    except (KeyboardInterrupt, click.Abort):
        _end(INTERRUPTED, "Interrupted. Run the same command again to continue.")
    except click.exceptions.NoArgsIsHelpError as error:
        _end(CANNOT_RUN, error.format_message())
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        _end(CANNOT_RUN, f"{error.format_message()} See `{context.command_path if context else 'rackctl'} --help`.")
    except (RackctlError, LabError) as error:
        _end(CANNOT_RUN, str(error))
    except OSError as error:
        _end(CANNOT_RUN, f"{error.filename or 'A system call'}: {error.strerror or error}. Fix that, and try again.")
    except Exception as error:
        _end(CANNOT_RUN, log.save_crash(error))
    # A command that contacted nothing and had no error leaves no line.
    if log.recent:
        _log.debug("exit status %d", exit_status or 0)
    sys.exit(exit_status or 0)


def _end(exit_status: int, message: str) -> NoReturn:
    _log.debug("exit status %d: %s", exit_status, message)
    with suppress(OSError):
        if "--json" in sys.argv:
            print(json.dumps({"error": message}))
        tell(message)
    sys.exit(exit_status)


def _allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 16384)), hard))


def _collect_garbage_less_often() -> None:
    """Imports make many objects and hardly any garbage, and what is left at the end goes with the process."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
