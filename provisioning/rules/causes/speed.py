"""The patterns in a job's speed. Those with likely causes follow Imbue's account of training its 70B model."""

from provisioning.model.findings import INFO, INVESTIGATE, NONE, UNKNOWN, WARNING, Causes

_HEALTH, _EVENTS, _STACKS = "rackctl health NODE", "rackctl fabric events", "rackctl job stacks JOB"

LIKELY: dict[str, tuple[tuple[str, str], ...]] = {
    "speed.under_10_percent": (
        ("a dead switch", _EVENTS),
        ("a broken path from a GPU to its adapter", "rackctl burn-in NODE --only rdma"),
    ),
    "speed.about_30_percent": (("a host on which GPUDirect is off", _HEALTH),),
    "speed.60_to_80_percent": (("a bad link", _EVENTS), ("a bad adapter or a throttled CPU", _HEALTH)),
    "speed.slower": (("one slow GPU", "rackctl burn-in NODE --only stress"), ("a bad link", _EVENTS)),
    "speed.sinking": (("Python's garbage collection, out of step between the ranks", _STACKS),),
    "speed.frequent_dips": (("heat or power that throttles GPU clocks", _HEALTH),),
    "speed.random_dips": (("another load on a host", "clush -b -w NODE uptime"), ("the data loader", _STACKS)),
    "speed.noisy": (("a flapping link higher in the fabric", _EVENTS),),
}
"""Each likely cause, with the command that checks it."""
_MORE = {
    "speed.under_10_percent": " A burn-in needs drained nodes.",
    "speed.slower": " A burn-in needs drained nodes.",
    "speed.sinking": " To cure it, call gc.disable(), and gc.collect() at the same step on every rank.",
}


def _advice(cause: str) -> str:
    checks = "; or ".join(f"{what} (check: `{command}`)" for what, command in LIKELY[cause])
    return f"The likely cause is {checks}.{_MORE.get(cause, '')}"


# fmt: off
CAUSES: Causes = {cause: (WARNING, INVESTIGATE, _advice(cause)) for cause in LIKELY} | {
    "speed.regular_dips": (INFO, NONE, "Nothing. Checkpoints and evaluation do this."),
    "speed.recovered": (INFO, NONE, f"Nothing, unless it comes back. `{_EVENTS}` shows whether a link was failing."),
    "speed.steady": (INFO, NONE, "Nothing."),
    "speed.no_straggler": (INFO, NONE, "Nothing."),
    "speed.all_ranks_slower": (INFO, NONE, "Look at what they share: the batches, the code or the room's heat."),
    "speed.uneven_stages": (INFO, NONE, "Move layers out of that pipeline stage. Its nodes are not at fault."),
    "speed.too_few_steps": (UNKNOWN, INVESTIGATE, "Try again after more steps, or give the expected speed."),
}
# fmt: on
