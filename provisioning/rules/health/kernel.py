"""Judges a kernel log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provisioning.model.findings import Action, Finding, Severity, merge
from provisioning.model.readings.kernel import EventKind, KernelEvent, KernelLog
from provisioning.rules.causes import finding
from provisioning.rules.health import xids

_CAUSES = {
    EventKind.OFF_THE_BUS: "gpu.lost",
    EventKind.GPU_DID_NOT_START: "gpu.lost",
    EventKind.ADAPTER_DOWN: "nic.hung",
    EventKind.CRASH: "kernel.crashed",
    EventKind.FABRIC_MANAGER_FAILED: "fabric_manager.down",
    EventKind.PCIE_FATAL: "pcie.error",
    EventKind.MEMORY_UNCORRECTED: "memory.failed",
    EventKind.DRIVE_DOWN: "drive.failed",
    EventKind.OOM_KILL: "memory.oom_kill",
    EventKind.PEERMEM: "gpudirect.complains",
}
_LEFT_THE_BUS = 79
_CONSEQUENCE_SECONDS = 120
_MOST_ERRORS_QUOTED = 8


def judge_kernel(log: KernelLog, ignored: Sequence[str] = (), after_uptime: float = -1) -> list[Finding]:
    events = [each for each in log.events if each.last_uptime is None or each.last_uptime > after_uptime]
    unknown = [
        _quote(each)
        for each in events
        if each.kind is EventKind.OTHER_ERROR and not any(re.search(pattern, each.line) for pattern in ignored)
    ]
    if len(unknown) > _MOST_ERRORS_QUOTED:
        unknown[_MOST_ERRORS_QUOTED:] = [f"and {len(unknown) - _MOST_ERRORS_QUOTED} other kinds"]
    found = [*_nvidia(events), *_others(events)]
    found += [finding("kernel.error", *unknown)] if unknown else []
    found += [finding("check.unreadable", "the log has too many kinds of event")] if log.overflowed else []
    # Of two faults of one part, merging keeps the advice of the first.
    return list(merge(sorted(found, key=lambda each: (each.action is not Action.REPAIR, each.action is Action.NONE))))


def _quote(event: KernelEvent) -> str:
    return event.line + (f" ({event.count} times)" if event.count > 1 else "")


def _nvidia(events: Sequence[KernelEvent]) -> Iterator[Finding]:
    losses = [each for each in events if (each.kind, each.code) == (EventKind.XID, _LEFT_THE_BUS)]
    begun = {each.code for each in events if each.kind is EventKind.SXID and each.qualifier != "continued"}
    for event in events:
        if event.code is None or _is_withdrawn(event, events):
            continue
        if event.kind is EventKind.XID:
            yield _classed("gpu.xid", event, xids.classify_xid(event.code, event.qualifier))
        elif event.qualifier != "continued" or event.code not in begun:
            kind = xids.classify_sxid(event.code, event.qualifier)
            # A GPU that leaves the bus takes its links down on every switch, and those are not at fault.
            if kind is xids.RESET and (loss := next((each for each in losses if _follows(event, each)), None)):
                yield _classed("gpu.xid", replace(event, device=loss.device), kind)
            else:
                yield _classed("nvswitch.sxid", event, kind)


def _is_withdrawn(event: KernelEvent, events: Sequence[KernelEvent]) -> bool:
    return event.code == xids.RECOVERY_ACTION and any(
        (each.device, each.code, each.qualifier) == (event.device, event.code, "none")
        and (each.last_uptime or 0) > (event.last_uptime or float("inf"))
        for each in events
    )


def _follows(event: KernelEvent, loss: KernelEvent) -> bool:
    if event.last_uptime is None or loss.last_uptime is None:
        return True
    return abs(event.last_uptime - loss.last_uptime) <= _CONSEQUENCE_SECONDS


def _classed(cause: str, event: KernelEvent, kind: xids.ErrorClass) -> Finding:
    return Finding(cause, kind.severity, kind.action, event.device, (_quote(event),), kind.advice)


def _others(events: Sequence[KernelEvent]) -> Iterator[Finding]:
    with_xid = {each.device for each in events if (each.kind, each.code) == (EventKind.XID, _LEFT_THE_BUS)}
    for event in events:
        if event.kind is EventKind.NARROW_LINK:
            yield replace(finding("pcie.degraded", _quote(event), part=event.device), action=Action.REBOOT)
        elif event.kind is EventKind.CARRIER_LOST:
            yield finding("link.flapping", _quote(event), part=event.device, severity=Severity.WARNING)
        elif event.kind in _CAUSES and not (event.kind is EventKind.OFF_THE_BUS and event.device in with_xid):
            yield finding(_CAUSES[event.kind], _quote(event), part=event.device)
