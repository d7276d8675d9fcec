"""What to do about a cause: what rackctl tries first, whose job it is then, and the steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from provisioning.model.findings import Action, Finding, Severity
from provisioning.model.tickets import Route
from provisioning.model.triage import Remediation


@dataclass(frozen=True)
class Remedy:
    route: Route
    steps: tuple[str, ...] = ()
    """With none, the finding's advice is the one step."""
    is_inside: bool = False
    """The server must be off, and its cords out."""


_HANDS, _VENDOR, _US = Route.HANDS, Route.VENDOR, Route.US
_REPLACE = "If the fault remains, replace it, and write the new part's serial number in this ticket."
_RESEAT = Remedy(_VENDOR, ("Reseat {part}, and any cable on it.", _REPLACE), is_inside=True)
_NO_ONE_PART = Remedy(
    _VENDOR,
    (
        "The faulty part is not known. Look up the parts listed below in the iDRAC's inventory.",
        "Reseat them, and the cables, backplane, riser or baseboard that they share. Do not replace parts on a guess.",
    ),
    is_inside=True,
)
_REPLACE_DRIVE = (
    "At the front, pull {part}, and check its serial. If that differs, put it back and stop. Leave the others in.",
    "Fit the new drive, and write its serial number in this ticket.",
    "Give the old drive to the operators: it holds data.",
)
_NO_BAY = Remedy(
    _VENDOR,
    (
        "The drive's bay is not known. Do not pull a drive before the operators have told you which.",
        "Replace that drive, and write the new one's serial number in this ticket.",
        _REPLACE_DRIVE[-1],
    ),
)
_RESEAT_CABLE = (
    "At the rear, find the Ethernet cable listed under Cables.",
    "Push both ends in until they click.",
    "If neither end lights up, replace the cable.",
)
_MOVE_CABLE = (
    "At the rear, find each Ethernet cable listed under Cables.",
    "Move its switch end to the port that the table gives. Do not unplug any other cable.",
    "Check that both ends light up.",
)

# fmt: off
_REMEDIES = {
    "link.down": Remedy(_HANDS, _RESEAT_CABLE),
    "bond.member_down": Remedy(_HANDS, (*_RESEAT_CABLE, "Do not unplug any other cable: the server is using it.")),
    "raid.degraded": Remedy(_VENDOR, _REPLACE_DRIVE),
    "link.miswired": Remedy(_HANDS, _MOVE_CABLE),
    "link.swapped": Remedy(_HANDS, _MOVE_CABLE),
    "switch.down": Remedy(_HANDS, ("Check that the switch has power, and note its lights.",
        "If it is on, tell the operators that its ports have no link. Do not touch the servers' cables.")),
    "power.feed_lost": Remedy(_HANDS, ("Find the rack's PDU that feeds the power supplies listed below.",
        "Check its breakers and its feed. Do not touch the other PDU: the servers are running on it.")),
    "rack.overheating": Remedy(_HANDS, ("Measure the air temperature at the front of the rack.",
        "Check the cooling of the aisle, and the rack's blanking panels.")),
    "identity.swapped": Remedy(_HANDS, ("Read the pull-out service tag of each server above.",
        "If the tags are as listed, the BMCs have each other's addresses. Set the listed address on each front "
        "panel, in the iDRAC settings, or in DHCP.",
        "If the servers are in each other's places, do not move them. Tell the operators, who correct their records.")),
    "psu.input_lost": Remedy(_HANDS, ("At the rear, find {part}, whose light is off.",
        "Plug in both ends of its cord, and check the outlet. Do not touch other cords.",
        "Check that its light is green.")),
    "psu.missing": Remedy(_HANDS, ("At the rear, push {part} in until it latches, and plug in its cord.",)),
    "psu.failed": Remedy(_VENDOR, ("At the rear, pull {part} and push it back in. Leave the others in.", _REPLACE)),
    "drive.missing": Remedy(_HANDS, ("At the front, pull {part} and push it back in. Leave the others in.",
        "If its light stays off, tell the operators, who call the vendor.")),
    "drive.failed": Remedy(_VENDOR, _REPLACE_DRIVE),
    "zpool.degraded": Remedy(_VENDOR, _REPLACE_DRIVE),
    "gpu.failed": Remedy(_VENDOR, ("Replace {part}, or the GPU baseboard if it cannot be replaced alone.",
        "Write the new part's serial number in this ticket."), is_inside=True),
    "thermal.overheating": Remedy(_HANDS, ("Check that nothing blocks the front or the rear.",
        "Check the blanking panels, and measure the air temperature at the front.")),
    "cable.missing": Remedy(_VENDOR, ("Connect or reseat both ends of the internal cable: {part}.", _REPLACE), True),
    "post.halted": Remedy(_VENDOR, ("Read the message on the console, and copy it into this ticket.",
        "Run the built-in diagnostics (F10), and repair the parts that they report.")),
    "hardware.fault": Remedy(_VENDOR),
    **dict.fromkeys(("gpu.missing", "nic.missing", "memory.failed", "memory.missing", "pcie.degraded", "fan.failed"),
        _RESEAT),
    **dict.fromkeys(("link.fabric_down", "link.disabled", "link.degraded", "link.flapping", "link.errors",
        "link.overheating", "link.wrong_rail"),
        Remedy(_HANDS)),
    "bmc.unreachable": Remedy(_US, ("Check the BMC's address in the sheet against DHCP.",
        "Ask the data centre to check the lights of its BMC port and power supplies, and to hold the i button for 16 "
        "seconds, which restarts an iDRAC.",
        "If it has link and power but still does not answer, open a case with the vendor.")),
}
_CURES = {
    Remediation.AC_CYCLE: ("post.halted", "pcie.degraded"),
    Remediation.BMC_RESET: ("bmc.unreadable", "bmc.lifecycle_busy", "nic.mac_unknown", "power.stuck"),
    Remediation.RETRY: ("mirror.unreachable", "commission.failed", "install.failed"),
}
# fmt: on


def remedy_for(found: Finding, site_routes: Mapping[str, Route] | None = None, *, has_slot: bool = True) -> Remedy:
    """Unless it `has_slot`, the part has only a name that Linux gave it."""
    needs_repair = found.action is Action.REPAIR
    remedy = _REMEDIES.get(found.cause) or Remedy(_VENDOR if needs_repair else _US)
    # What could not be read, or may pass with a reboot, sends nobody to the rack.
    if remedy.route is not _US and (found.severity is not Severity.FAULT or found.action is Action.REBOOT):
        remedy = Remedy(_US)
    elif found.part is None and any("{part}" in step for step in remedy.steps):
        remedy = _NO_ONE_PART
    elif not has_slot and remedy.steps == _REPLACE_DRIVE:
        remedy = _NO_BAY
    route = (site_routes or {}).get(found.cause) or (site_routes or {}).get(found.cause.partition(".")[0])
    return Remedy(route or remedy.route, remedy.steps, remedy.is_inside)


def cures_of(cause: str) -> list[Remediation]:
    return [cure for cure, causes in _CURES.items() if cause in causes]


def next_remediation(findings: Iterable[Finding], tried: Sequence[str], most_tries: int) -> Remediation | None:
    """Only if every failure may be cured: a node that needs a technician anyway is left as it is."""
    causes = {each.cause for each in findings if each.blocks}
    if not causes.issubset(cause for cured in _CURES.values() for cause in cured):
        return None
    return next((cure for cure, of in _CURES.items() if causes & set(of) and tried.count(cure) < most_tries), None)
