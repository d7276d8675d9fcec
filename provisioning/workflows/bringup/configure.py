"""The configure step: the site's playbook, run on batches of nodes."""

from provisioning.rules.causes import finding
from provisioning.workflows.bringup.node_walk import NodeWalk
from provisioning.workflows.engine.outcomes import Done, Failed, Outcome, Wait

_LONGEST_POLL = 2


def configure(walk: NodeWalk) -> Outcome:
    runs, name = walk.run.playbook_runs, walk.node.name
    if not runs.has_joined(name):
        # A resumed run may come days later, when the machine is someone's or another has its address.
        walk.machine()
        walk.probe()
    if (ended := runs.result(name)) is None:
        return Wait(min(walk.polling.ssh, _LONGEST_POLL), runs.current_task(name))
    result, log = ended
    if result.succeeded:
        return Done()
    what = f"the task '{result.task}' failed: {result.message}" if result.task else result.message
    shown_log = log.relative_to(walk.run.site.folder)
    return Failed([finding("ssh.unreachable" if result.unreachable else "configure.failed", what, f"log: {shown_log}")])
