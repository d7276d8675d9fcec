"""A rollout's plan as a file to review."""

from collections import Counter
from pathlib import Path

import yaml

from provisioning.model.errors import RackctlError
from provisioning.model.names import expand, fold
from provisioning.model.permissions import undo_sharing_outside
from provisioning.model.rollout import KindName, RolloutPlan
from provisioning.site import strict_yaml
from provisioning.site.text_file import read_text

_HEADING = "# A rackctl {kind} plan."
_EXPLANATION = f"""{_HEADING} `rackctl {{kind}} apply` runs it. You may delete nodes from the groups.
# The canaries go first. Each number under waves is the size of a wave, which takes the nodes that are idle by then.
"""


def default_path(folder: Path, kind: KindName) -> Path:
    return folder / f"{kind}-plan.yml"


def _drop_if_empty(entry: dict[str, object], *keys: str) -> None:
    for key in (each for each in keys if not entry[each]):
        del entry[key]


def write_plan(path: Path, plan: RolloutPlan) -> None:
    if path.exists() and not read_text(path).startswith(_HEADING.format(kind=plan.kind)):
        raise RackctlError(f"{path} exists, and is not a plan. Name another file with --out.")
    document = plan.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"values"})
    for entry in (each for listed in document["packages"].values() for each in listed):
        _drop_if_empty(entry, "ids")
    for group in document["groups"]:
        _drop_if_empty(group, "roles")
        for change in group["changes"]:
            _drop_if_empty(change, "is_security_update", "undoes")
    _drop_if_empty(document, "halted")
    scratch = path.with_name(f".{path.name}.part")
    text = yaml.safe_dump(document, sort_keys=False, width=120, allow_unicode=True)
    scratch.write_text(_EXPLANATION.format(kind=plan.kind) + text, "utf-8")
    undo_sharing_outside(scratch)
    scratch.replace(path)


def read_plan(path: Path, kind: KindName) -> RolloutPlan:
    if not path.exists():
        raise RackctlError(f"There is no plan at {path}. Make one with `rackctl {kind} plan`.")
    plan = strict_yaml.load(path, RolloutPlan)
    listed = [name for group in plan.groups for name in expand(group.nodes)]
    if twice := [name for name, times in Counter(listed).items() if times > 1]:
        raise RackctlError(f"{path} has {fold(twice)} in two groups. Keep one.")
    if plan.kind != kind:
        raise RackctlError(f"{path} is not a {kind} plan. Make one with `rackctl {kind} plan`.")
    return plan
