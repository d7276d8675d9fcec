"""The verify step: ask the node itself, over SSH."""

from provisioning.drivers.ssh.probe import COMMANDS
from provisioning.model.findings import any_blocks
from provisioning.rules.host import judge_host
from provisioning.workflows.bringup.node_walk import NodeWalk
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome


def verify(walk: NodeWalk) -> Outcome:
    facts, _ = walk.probe(*COMMANDS)
    findings = judge_host(walk.node.name, facts, walk.profile, walk.memo.os_disk_serial)
    if any_blocks(findings):
        return Failed(findings)
    walk.note(*findings)
    return Done()
