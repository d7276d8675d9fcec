"""What the BMC itself shows to be broken. Needs no profile."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from provisioning.model.findings import Finding, Severity
from provisioning.model.hardware import Fault, Hardware, Health, NicKind, Power
from provisioning.rules.causes import finding

_MESSAGES = {
    "psu.input_lost": ("PSU0003", "PWR2310", "SWC5018"),
    "psu.failed": ("PSU0001", "PSU0002", "PSU0006", "PSU0031", "PWR1006"),
    "psu.redundancy_lost": ("RDU0012", "RDU0013"),
    "drive.failed": ("PDR1001", "PDR3", "PDR64", "PCI3019"),
    "drive.missing": ("PDR1016",),
    "drive.failure_predicted": ("PDR1002", "PDR16"),
    "memory.failed": ("MEM0001",),
    "pcie.degraded": ("UEFI006[67]", "UEFI0080", "PCI1318", "PCI1320", "PCI136[02]"),
    "cable.missing": ("HWC200[135]", "HWC2011", "HWC7014", "HWC9006", "CBL000[1-4]", "UEFI0343", "UEFI0282"),
    "gpu.failed": ("HWC905[12]",),
    "thermal.overheating": ("TMP012[01]", "TMP020[23]", "TMP0306"),
    "fan.failed": ("FAN0001", "FAN0029"),
    "post.halted": ("PST0208",),
    "chassis.opened": ("SEC003[1-3]",),
}
# The registry calls these warnings, but a node with one cannot do its work.
_ALWAYS_FAULTS = ("psu.input_lost", "pcie.degraded", "cable.missing", "post.halted")
_NOT_HARDWARE = ("SEL", "Intrusion", "Licensing", "TempStatistics")
_SECTIONS = {"nics": "network ports", "dimms": "memory", "bmc_version": "BMC's version", "faults": "fault list"}


def judge_health(hardware: Hardware) -> list[Finding]:
    broken = [*_parts(hardware), *map(_listed_fault, hardware.faults or ())]
    if any(each.cause.startswith("psu.") and each.blocks for each in broken):
        broken = [each for each in broken if each.cause != "psu.redundancy_lost"]
    return [*broken, *_overall(hardware, broken), *_gaps(hardware)]


def _parts(hardware: Hardware) -> Iterator[Finding]:
    for psu in hardware.psus or ():
        if psu.input_lost:
            yield finding("psu.input_lost", f"{psu.name} has no input power", part=psu.id)
        else:
            yield from _unhealthy("psu.failed", psu.id, psu.health, psu.serial)
    for drive in hardware.drives or ():
        if drive.failure_predicted and drive.health is not Health.CRITICAL:
            yield finding("drive.failure_predicted", f"{drive.id} predicts its own failure", part=drive.id)
        else:
            yield from _unhealthy("drive.failed", drive.id, drive.health, drive.serial)
    for gpu in hardware.gpus or ():
        yield from _unhealthy("gpu.failed", gpu.id, gpu.health, gpu.serial)
    for dimm in hardware.dimms or ():
        yield from _unhealthy("memory.failed", dimm.id, dimm.health, dimm.serial)


def _unhealthy(cause: str, part: str, health: Health | None, serial: str | None) -> Iterator[Finding]:
    if health in (Health.WARNING, Health.CRITICAL):
        evidence = f"the health of {part} is {health}" + (f" (serial {serial})" if serial else "")
        yield finding(cause, evidence, part=part, severity=Severity.WARNING if health is Health.WARNING else None)


def _listed_fault(fault: Fault) -> Finding:
    known = (cause for cause, ids in _MESSAGES.items() if any(fnmatchcase(fault.message_id, each) for each in ids))
    cause = next(known, "hardware.fault")
    mild = fault.health in (Health.OK, Health.WARNING) and cause not in _ALWAYS_FAULTS
    evidence = f"{fault.message_id}: {fault.message}"
    return finding(cause, evidence, part=fault.part, severity=Severity.WARNING if mild else None)


def _overall(hardware: Hardware, broken: list[Finding]) -> Iterator[Finding]:
    """Critical health that no part explains. An opened lid or an old log entry is enough to cause it."""
    if hardware.health is not Health.CRITICAL or any(each.blocks for each in broken):
        return
    serious = [name for name in hardware.failing_subsystems if name not in _NOT_HARDWARE]
    if serious:
        yield finding("hardware.fault", f"the BMC reports an error in: {', '.join(serious)}")
    elif hardware.failing_subsystems and not broken:
        evidence = f"health is critical only because of: {', '.join(hardware.failing_subsystems)}"
        yield finding("hardware.health_unexplained", evidence, severity=Severity.WARNING)
    elif not hardware.failing_subsystems and not any(each.health is Health.CRITICAL for each in hardware.faults or ()):
        yield finding("hardware.health_unexplained", "health is critical, but no part or listed fault says why")


def _gaps(hardware: Hardware) -> Iterator[Finding]:
    for section, reason in hardware.unreadable.items():
        # Many ports have no LLDP view at all, so its absence never decides anything.
        severity = Severity.WARNING if section == "neighbours" else None
        yield finding(
            "bmc.unreadable", f"cannot read the {_SECTIONS.get(section, section)}: {reason}", severity=severity
        )
    for nic in hardware.nics or ():
        if nic.mac is None and nic.kind is NicKind.ETHERNET:
            yield finding("nic.mac_unknown", f"the BMC gives no MAC for {nic.id}", part=nic.id)
    if hardware.power is Power.OFF:
        yield finding("inventory.stale", "the server is off, so the BMC shows what it saw at the last boot")
