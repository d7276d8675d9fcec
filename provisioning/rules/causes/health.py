"""The causes of `health`, `burn-in` and `watch` that belong to no one check. A check's own are in its module."""

from provisioning.model.findings import FAULT, INFO, INVESTIGATE, NONE, REBOOT, RETRY, UNKNOWN, WARNING, Causes

# fmt: off
CAUSES: Causes = {
    "burn_in.not_run": (UNKNOWN, INVESTIGATE, "Fix the reason above, and run `rackctl burn-in NODE` again."),
    "health.widespread": (UNKNOWN, INVESTIGATE,
        "So many nodes fail alike that none gets a hardware ticket. Look for a shared cause, and check the profile. "
        "health.most_removed in site.yml sets the limit."),
    "health.no_history": (WARNING, INVESTIGATE,
        "Fix the error above. Until then, rackctl cannot tell that a counter has grown or a fault has come back."),
    "node.not_installed": (UNKNOWN, INVESTIGATE, "Run `rackctl up NODE`, or `rackctl adopt NODE` if it runs Ubuntu."),
    "node.unresponsive": (FAULT, REBOOT,
        "Look at the console, then reboot the node. If it stays silent, cycle its AC power."),
    "node.needs_accept": (UNKNOWN, INVESTIGATE,
        "If this is the part that should have been replaced, run `rackctl accept NODE`."),
    "node.load_failed": (UNKNOWN, INVESTIGATE,
        "Fix the reason above, and run `rackctl resume NODE`. With --no-load --mended, it goes back untested."),
    "node.drained": (INFO, NONE, "To give it jobs again, run `rackctl resume NODE`."),
    "site.restored": (UNKNOWN, RETRY, "Run `rackctl health NODE`, which changes nothing on it."),
    "rdma.no_perftest": (UNKNOWN, INVESTIGATE,
        "These nodes' links were not tested, and are not to blame. Install perftest and the libraries that it needs."),
}
# fmt: on
