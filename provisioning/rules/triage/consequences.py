"""Tells a cause from what follows from it, so that no ticket names a sound part."""

import re
from collections.abc import Sequence
from dataclasses import replace

from provisioning.model.findings import Finding, Severity

UNDECIDED = (
    "pxe.no_request",
    "commission.failed",
    "install.failed",
    "ssh.unreachable",
    "power.stuck",
    "hardware.health_unexplained",
)
"""They say where a node stopped, and not why."""

NO_BOOT = ("pxe.no_request", "commission.failed", "install.failed", "ssh.unreachable", "node.unresponsive")
_NO_NETWORK = (*NO_BOOT, "mirror.unreachable")
_NO_POWER = ("power.stuck", "gpu.power_brake", "cpu.capped")
_MISSING = ("drive.missing", "gpu.missing", "nic.missing")
_EXPLAINS = {
    "link.down": (*_NO_NETWORK, "bond.member_down"),
    "link.miswired": _NO_NETWORK,
    "link.swapped": _NO_NETWORK,
    "switch.down": (*_NO_NETWORK, "bond.member_down"),
    "post.halted": NO_BOOT,
    "bios.http_boot_refused": ("pxe.no_request",),
    "psu.failed": _NO_POWER,
    "psu.input_lost": _NO_POWER,
    "power.feed_lost": _NO_POWER,
    "memory.failed": ("post.halted", "memory.missing", *NO_BOOT),
    "cable.missing": ("post.halted", "power.stuck", *NO_BOOT),
    "pcie.degraded": ("post.halted",),
    "fan.failed": ("thermal.overheating",),
    "thermal.overheating": ("gpu.overheating", "cpu.capped"),
    "drive.failed": ("zpool.degraded", "raid.degraded"),
}
_EXPLAINS_AT_ITS_PART = {"drive.failed": ("drive.missing",), "pcie.degraded": _MISSING}
_LOWER_THE_HEALTH = (
    "psu.failed",
    "psu.input_lost",
    "memory.failed",
    "cable.missing",
    "pcie.degraded",
    "fan.failed",
    "thermal.overheating",
)
_CABLES = {
    **dict.fromkeys(("drive.missing", "zpool.degraded"), r"\bBP|backplane|\bSAS|NVMe"),
    "drive.os_disk_not_found": "BOSS",
    "gpu.missing": "GPU|riser",
    "nic.missing": "riser|OCP",
}
_SEVERAL = 3


def without_consequences(findings: Sequence[Finding]) -> list[Finding]:
    """A consequence becomes a line of its cause's evidence."""
    found = _together_if_several(findings)
    for effect in [each for each in found if each.blocks]:
        causes = [each for each in found if each.severity is Severity.FAULT and _explains(each, effect)]
        own = next((each for each in found if (each.cause, each.part) == (effect.cause, effect.part)), None)
        if causes and own:
            lines = (*causes[0].evidence, *(f"so {own.cause}: {line}" for line in own.evidence[:2]))
            found[found.index(causes[0])] = replace(causes[0], evidence=tuple(dict.fromkeys(lines)))
            found.remove(own)
    return found


def _explains(cause: Finding, effect: Finding) -> bool:
    if effect.cause == "hardware.health_unexplained":
        return cause.cause in _LOWER_THE_HEALTH
    if cause.cause == "cable.missing" and effect.cause in (*_MISSING, "zpool.degraded", "drive.os_disk_not_found"):
        return effect.cause in _behind(cause) and (effect.part is None or effect.cause not in _MISSING)
    if {cause.cause, effect.cause} == {"drive.missing", "zpool.degraded"}:
        # The one that names the drive stands.
        return cause.part is not None and (cause.cause == "drive.missing" or effect.part is None)
    at_its_part = effect.cause in _EXPLAINS_AT_ITS_PART.get(cause.cause, ()) and effect.part in (cause.part, None)
    return effect.cause in _EXPLAINS.get(cause.cause, ()) or (at_its_part and not effect.is_of_several)


def _behind(cable: Finding) -> list[str]:
    """Going by the BMC's name for the cable. One with no telling name may lead anywhere."""
    named = [cause for cause, words in _CABLES.items() if re.search(words, cable.part or "", re.IGNORECASE)]
    return named or list(_MISSING)


def _together_if_several(findings: Sequence[Finding]) -> list[Finding]:
    """Parts do not vanish in threes. Their cable, backplane or baseboard does."""
    found = list(findings)
    cut_off = {cause for each in found if each.cause == "cable.missing" for cause in _behind(each)}
    for cause in _MISSING:
        gone = [each for each in found if each.cause == cause and each.part and each.severity is Severity.FAULT]
        if len(gone) >= (2 if cause in cut_off else _SEVERAL):
            line = f"{', '.join(str(each.part) for each in gone)} are all gone, so suspect what they share"
            found = [each for each in found if each not in gone]
            found.append(replace(gone[0], part=None, evidence=(gone[0].evidence[0], line), is_of_several=True))
    return found
