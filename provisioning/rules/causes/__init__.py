"""Every cause that a finding can have, with its usual severity, its action and the advice."""

from provisioning.checks import registry
from provisioning.model.findings import Cause, Finding, Severity
from provisioning.rules.causes import bring_up, fabric, health, server, speed, training

CAUSES = server.CAUSES | bring_up.CAUSES | health.CAUSES | fabric.CAUSES | training.CAUSES | speed.CAUSES
CAUSES |= {each.id: (each.severity, each.action, each.advice) for each in registry.CAUSES}
DRIFT = ("bios.differs", "firmware.differs")


def finding(cause: str, *evidence: str, part: str | None = None, severity: Severity | None = None) -> Finding:
    return Cause(cause, *CAUSES[cause])(*evidence, part=part, severity=severity)
