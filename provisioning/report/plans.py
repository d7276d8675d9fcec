"""The plans that `up`, `adopt`, `configure` and `reimage` show before they ask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from provisioning.model.names import fold
from provisioning.model.status import NodeStatus
from provisioning.report.fleet import statuses
from provisioning.report.terminal import Output, grouped, table, values_of

if TYPE_CHECKING:
    from provisioning.workflows.bringup.configure import ConfigureRequest
    from provisioning.workflows.bringup.plan import BringUpPlan

# Any other action is shown by its name.
_ACTIONS = {
    "start": "Bring up",
    "verify": "Only verify",
    "refit": "Prepare again",
    "on": "Power on",
    "off": "Power off",
    "cycle": "Power cycle",
    "ready": "Skip, already ready",
    "up to date": "Skip, up to date",
    "drained": "Skip, drained by somebody else",
    "in service": "Skip, already in service",
    "known": "Skip, already managed by rackctl",
    "held": "Skip, on hold",
    "driven": "Skip, locked by another command",
    "not ready": "Skip, needs `rackctl up`",
    "left to reimage": "Skip, needs `rackctl reimage`",
    "left to configure": "Skip, needs `rackctl configure`",
    "left to site rename": "Skip, needs `rackctl site rename`",
    "left to site retire": "Skip, needs `rackctl site retire`",
    "left to accept": "Skip, needs `rackctl accept`",
    "left to rollout": "Skip, in an unfinished rollout",
}


def actions(planned: Mapping[str, str], *more_lines: str) -> Output:
    groups = grouped(planned.items()).items()
    rows = [(f"{_ACTIONS.get(action) or action.capitalize()}:", len(names), fold(names)) for action, names in groups]
    return Output({"plan": planned}, [*table(rows), *more_lines])


def configure(
    planned: Mapping[str, str], request: ConfigureRequest, roles: Mapping[str, Sequence[str]] | None = None
) -> Output:
    lines = [f"Only tasks with the tags: {', '.join(request.tags)}"] if request.tags else []
    lines += [f"With {name}={text}" for name, text in request.variables.items()]
    lines += ["The roles may reboot these nodes, and restart their drivers and Docker."] if request.in_service else []
    alike = grouped((name, ", ".join(each)) for name, each in (roles or {}).items() if each)
    output = actions(planned, *(f"Changed for {fold(names)}: {each}" for each, names in alike.items()), *lines)
    output.document.update({} if roles is None else {"roles": roles})
    return output


def bring_up(plan: BringUpPlan, found: Sequence[NodeStatus] = ()) -> Output:
    lines = [f"Will be locked in MAAS, so that nobody releases them by hand: {fold(plan.locks)}"] if plan.locks else []
    lines += [] if plan.resources or plan.locks else ["There is nothing to do."]
    if kept := set(plan.worked_on).difference(plan.installs):
        lines.append(f"The installed system stays, and is switched on if it is off: {fold(kept)}")
    if plan.resources and plan.installs:
        lines += [f"Will be rebooted, set up as in the profile, and given {each}" for each in _systems(plan)]
        if factory := [name for name, login in plan.resources.logins.items() if login.factory_password]:
            lines.append(f"The site's BMC password replaces the factory's on: {fold(factory)}")
        lines.append(
            "Installing erases the OS disk. A new node that is powered on, or in use in MAAS, is held instead."
        )
        if taken := plan.take_over.intersection(plan.installs):
            lines.append(f"Taken over even if running, which erases the OS disk: {fold(taken)}")
    return _with_flashes_and_cautions(plan, found, lines)


def reimage(plan: BringUpPlan, running: Mapping[str, str], found: Sequence[NodeStatus] = ()) -> Output:
    assert plan.reimage
    unknown = "what matches os_disk when MAAS commissions it, unless that has held data"
    lines = [
        f"To be erased on {name}: {' and '.join(map(str, each.erased)) or unknown}"
        for name, each in plan.os_disks.items()
    ]
    lines.append("Lost: all that is on the OS disk, such as /home, /etc and /var, and the SSH host key.")
    if plan.reimage.wipes_data:
        lines.append("ALSO LOST: the pool, and all else on the data drives. Nothing can bring it back.")
    else:
        lines.append("Kept: the data drives. Their pool is exported, and imported again.")
    lines += [f"Will be given {each}" for each in _systems(plan)]
    for name, network in plan.networks.items():
        lines += [f"Kept on {name}, as MAAS has it: {network.kept}"] if network.kept else []
        lines += [f"ALSO LOST on {name}: {network.lost}"] if network.lost else []
    lines.append(
        "rackctl drains each node, saves its logs, shuts it down, installs, configures, verifies and resumes it."
    )
    lines += [f"Waits for {jobs}: {fold(names)}" for jobs, names in grouped(running.items()).items()]
    lines += [] if plan.reimage.flashes else ["No firmware is flashed; --firmware would flash the profile's versions."]
    output = _with_flashes_and_cautions(plan, found, lines)
    erased = {
        name: [values_of(one, "model size_bytes serial") for one in each.erased] for name, each in plan.os_disks.items()
    }
    output.document["erases"] = {
        name: disks[0] | {"mirrored_with": next(iter(disks[1:]), None)} if disks else None
        for name, disks in erased.items()
    }
    output.document["networks"] = {name: asdict(each) for name, each in plan.networks.items()}
    return output


def _systems(plan: BringUpPlan) -> list[str]:
    alike = grouped((name, each.release) for name, each in plan.installs.items())
    return [f"Ubuntu {release}: {fold(names)}" for release, names in alike.items()]


def _with_flashes_and_cautions(plan: BringUpPlan, found: Sequence[NodeStatus], lines: Sequence[str]) -> Output:
    packages = grouped((name, ", ".join(map(str, of))) for name, of in plan.flashes.items() if of)
    flashes = (f"Flashed on {fold(names)}, where older: {listed}" for listed, names in packages.items())
    output = actions(plan.actions, *lines, *flashes, *(f"Caution: {each}" for each in plan.cautions))
    return Output(statuses(found).document | output.document, output.lines)
