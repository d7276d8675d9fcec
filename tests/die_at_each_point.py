"""Runs rackctl, and kills it with SIGKILL at the first point at which no earlier run has died.

Usage: die_at_each_point.py POINTS_FILE ARGUMENTS...
The points lie before and after each change of step or phase, each remote write, each request to a tracker and each
ticket file.
"""

import os
import re
import signal
import sys
import threading
from pathlib import Path

from provisioning.cli.main import main
from provisioning.drivers.maas.api import Api
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.schedulers import commands
from provisioning.drivers.trackers.markdown import MarkdownFolder
from provisioning.drivers.trackers.web import Web
from provisioning.journal.names import Names
from provisioning.site import sheet_edits
from provisioning.workflows.bringup.task import BringUpTask
from provisioning.workflows.node.bmc_update.updates import BmcUpdates
from provisioning.workflows.playbooks.runs import Relays
from provisioning.workflows.rollout.software import SoftwareUpdater
from provisioning.workflows.rollout.task import RolloutTask
from provisioning.workflows.watch.task import ReturnTask

MOST_POINTS = 300
points = Path(sys.argv.pop(1))
passed = set(points.read_text().splitlines())
step = {"name": "", "round": ""}
lock = threading.Lock()


def reach(point):
    # The time that is written to a BMC's clock would make a new point of every run.
    point = re.sub(r"\d{4}-\d\d-\d\dT[\d:.+-]+", "TIME", point)
    with lock:
        if point not in passed:
            assert len(passed) < MOST_POINTS, f"the points do not repeat: {point}"
            with points.open("a") as file:
                file.write(point + "\n")
            os.kill(os.getpid(), signal.SIGKILL)


def watch(owner, method, name_of):
    original = getattr(owner, method)

    def watched(*arguments, **keywords):
        if name := name_of(*arguments, **keywords):
            reach(f"before {name}")
        result = original(*arguments, **keywords)
        if name:
            reach(f"after {name}")
        return result

    setattr(owner, method, watched)


def status_name(task, status):
    step["name"] = f"{status.step} {len(task.state.attempt)}"
    return f"{status.name} {status.step} {status.state}"


def return_step_name(_task, status):
    step["name"] = status.step
    return f"{status.name} {status.step} {status.state}"


def rollout_step_name(task, status):
    step["name"] = "software" if task.run.plan.kind == "software" else step["name"]
    return f"{status.name} {status.step} {status.state}"


def write_name(_session, _headers, method, uri, body):
    return f"{step['name']} {step['round']} {method} {uri} {body if isinstance(body, dict) else ''}"


def upkeep_name(updates, **changes):
    if changes.get("request"):
        step["round"] = changes["request"].change.key
    return "phase" in changes and f"{list(updates.progress.cycle)} {changes['phase']}"


watch(BringUpTask, "publish", status_name)
watch(RolloutTask, "publish", rollout_step_name)
watch(ReturnTask, "publish", return_step_name)
watch(SoftwareUpdater, "_move", lambda updater, phase: f"{updater._task.node.name} phase {phase}")
watch(Relays, "run", lambda _, _playbook, inventory: step["name"] == "software" and f"Ansible {list(inventory.hosts)}")
watch(BmcUpdates, "record", upkeep_name)
watch(Session, "write_with", write_name)
watch(commands, "output_of", lambda command, *_: command[0] in ("touch", "rm") and " ".join(command))
watch(Api, "send", lambda _, method, path, query=None, form=None: method != "GET" and f"{method} {path} {query}")
watch(Web, "send", lambda _, method, path, *_body, **_query: f"{method} {path}")
watch(MarkdownFolder, "deliver", lambda _, ticket: f"ticket {ticket.key} {ticket.state}")
watch(sheet_edits, "edit_sheet", lambda _site, changes, *_: f"sheet {changes}")
watch(Names, "move", lambda _, old, new: f"journal {old} {new}")
main()
