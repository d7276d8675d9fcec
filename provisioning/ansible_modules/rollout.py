"""What the modules of the bios and firmware roles do: plan a rollout, run it, and answer for each node."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.rollout import KindName, RolloutPlan, RolloutStage
from provisioning.report import debug_log
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.fleet.status import named
from provisioning.workflows.rollout.apply import roll_out
from provisioning.workflows.rollout.planning import RolloutRequest

ARGUMENTS = {
    "site": {"type": "path", "required": True},
    "nodes": {"type": "list", "elements": "str", "required": True},
    "pace": {"type": "dict", "default": {}},
    "go_on": {"type": "bool", "default": False},
    "in_service": {"type": "bool", "default": False},
}


def run(module: Any, kind: KindName) -> None:
    # So that a run which Ansible ends still logs out of every BMC.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    debug_log.start([f"the {kind} role"]).site = Path(module.params["site"])
    try:
        with Context(load_site(Path(module.params["site"]), warn=module.warn), command="ansible-playbook") as context:
            result = _roll_out(context, kind, module.params, check=module.check_mode)
        for warning in result["fleet"]:
            module.warn(warning)
        module.exit_json(**result)
    except RackctlError as error:
        module.fail_json(msg=str(error))


def _roll_out(context: Context, kind: KindName, given: Mapping[str, Any], *, check: bool) -> dict[str, Any]:
    nodes, policy = named(context.site, given["nodes"]), context.settings.rollout.with_settings(given["pace"])
    flags = {name: bool(given.get(name)) for name in ("allow_downgrade", "go_on", "in_service")}
    request = RolloutRequest(kind, nodes, policy.model_dump(), None, plan_only=check, **flags)
    planned, status = roll_out(context, request)
    plan, findings = planned.plan, dict(planned.left_out)
    changed, warnings = set(plan.group_by_node), [f"{each.nodes}: {each.reason}" for each in plan.cannot_mend]
    if status:
        findings |= {each.name: each.findings for each in status.nodes}
        changed = {each.name for each in status.nodes if each.stage in (RolloutStage.DONE, RolloutStage.FAILED)}
        warnings += [*map(_in_words, status.findings), *context.notices]
    answers = {
        node.name: {
            "changed": node.name in changed,
            "problems": [_in_words(each) for each in findings.get(node.name, ()) if each.blocks],
        }
        for node in nodes
    }
    return {"changed": bool(changed), "nodes": answers, "diff": _diff(plan), "fleet": warnings}


def _in_words(found: Finding) -> str:
    return f"{found.cause}: {'; '.join(found.evidence)}. {found.advice}"


def _diff(plan: RolloutPlan) -> list[dict[str, str]]:
    return [
        {
            "before_header": group.nodes,
            "after_header": group.nodes,
            "before": "".join(f"{each.component}: {each.was}\n" for each in group.changes),
            "after": "".join(f"{each.component}: {each.to}\n" for each in group.changes),
        }
        for group in plan.groups
    ]
