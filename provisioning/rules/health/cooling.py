"""Judges the BMC's temperatures and fans."""

from collections.abc import Iterator

from provisioning.model.findings import Finding, Severity
from provisioning.model.hardware import Health
from provisioning.model.readings.devices import Cooling
from provisioning.rules.causes import finding

_FULL_PERCENT = 98


def judge_cooling(cooling: Cooling, full_rpm: float | None, *, is_idle: bool) -> Iterator[Finding]:
    is_hot = False
    for each in cooling.temperatures:
        passed = [limit for limit in (each.warning, each.critical) if limit and (each.celsius or 0) >= limit]
        if passed or each.health in (Health.WARNING, Health.CRITICAL):
            is_hot = True
            evidence = f"{each.name} reads {each.celsius} C" + (f"; its limit is {max(passed):g}" if passed else "")
            severity = None if each.critical in passed or each.health is Health.CRITICAL else Severity.WARNING
            yield finding("thermal.overheating", evidence, part=each.name, severity=severity)
    for fan in cooling.fans:
        if fan.health in (Health.WARNING, Health.CRITICAL):
            severity = Severity.WARNING if fan.health is Health.WARNING else None
            yield finding("fan.failed", f"{fan.name} is {fan.health}", part=fan.name, severity=severity)
    racing = [
        fan.name
        for fan in cooling.fans
        if (fan.percent or 0) >= _FULL_PERCENT or (full_rpm and (fan.rpm or 0) >= full_rpm)
    ]
    if racing and is_idle and not is_hot:
        yield finding("fan.full_speed", f"at full speed, with idle GPUs and nothing hot: {', '.join(racing)}")
    if not (cooling.temperatures and cooling.fans):
        yield finding("bmc.unreadable", "the BMC lists no temperature, or no fan", severity=Severity.WARNING)
