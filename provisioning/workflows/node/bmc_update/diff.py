"""Reads what a server has, and says what must change. Writes nothing."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from provisioning.drivers.redfish import errors, parts
from provisioning.drivers.redfish.bios_registry import read_registry
from provisioning.drivers.redfish.control import Control, ac_cycle_request
from provisioning.drivers.redfish.network import NetworkReader
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.settings import controllers_matching
from provisioning.drivers.redfish.updates import previous_versions
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.changes import Change, Flash, SetBios, UpdateOrder
from provisioning.model.findings import Finding, any_blocks
from provisioning.model.hardware import BiosValue, Hardware, Nic
from provisioning.model.profile import Boot, Profile, needs_tls
from provisioning.rules import firmware
from provisioning.rules.bios_values import check_bios, differing, is_about_a_locked_value, judge_bios
from provisioning.rules.boot_port import boot_order, boot_order_values, boot_values
from provisioning.rules.causes import finding
from provisioning.rules.devices import mirror_change, port_mode_changes

BOOT_ORDER = "boot order"


@dataclass(frozen=True)
class Target:
    firmware: Sequence[FirmwareVersion] = ()
    downgrades: Container[str] = ()
    """The baseline entries that may replace a newer version."""
    bios: Mapping[str, str] = field(default_factory=dict)
    boot: Boot | None = None
    boot_port: str | None = None
    devices_of: Profile | None = None
    """Its port modes and its mirror."""
    goes_back: bool = False
    """A version without a package is taken from the earlier ones that the BMC has kept."""


@dataclass
class Diff:
    changes: list[Change] = field(default_factory=list)
    """In the order in which they are made."""
    findings: list[Finding] = field(default_factory=list)
    downgrades: list[Flash] = field(default_factory=list)
    """Left out of the changes."""
    bios_drift: dict[str, tuple[BiosValue, str]] = field(default_factory=dict)
    """What each value is, and what it should be."""
    devices: dict[str, int] = field(default_factory=dict)
    """How many devices each of the target's packages is for."""
    takes_changes: bool = True

    @property
    def problems(self) -> list[Finding]:
        return [each for each in self.findings if each.blocks]

    @property
    def flashes(self) -> list[Flash]:
        return [each for each in self.changes if isinstance(each, Flash)]


def read_diff(control: Control, target: Target, just_read: Hardware | None = None) -> Diff:
    server, seen = control.server(), just_read or Hardware()
    diff = Diff(takes_changes=server.takes_changes)
    if target.firmware:
        _diff_firmware(diff, server, target, seen)
    if target.bios or target.boot:
        _diff_bios(diff, server, target, seen.bios or parts.bios(server) or {})
    if target.devices_of and server.takes_changes:
        _diff_devices(diff, server, target.devices_of, seen)
    if server.takes_changes and (diff.changes or diff.bios_drift):
        _diff_lockdown(diff, server)
    diff.changes.sort(key=lambda each: each.order)
    return diff


def _diff_lockdown(diff: Diff, server: Server) -> None:
    if server.is_locked_down():
        # Lockdown makes nearly every value read-only, which is no fault of the profile's.
        diff.findings = [each for each in diff.findings if not is_about_a_locked_value(each)]
        diff.findings.append(finding("bmc.locked_down", "the iDRAC's system lockdown is on, so nothing can be changed"))


def _diff_firmware(diff: Diff, server: Server, target: Target, seen: Hardware) -> None:
    installed = seen.firmware or parts.firmware(server)
    if installed == ():
        raise errors.Busy("the BMC's list of firmware is empty")
    installed = installed or ()
    diff.devices = {Flash.key_of(each): sum(map(each.covers, installed)) for each in target.firmware}
    diff.findings += firmware.judge_firmware(installed, target.firmware)
    diff.findings += firmware.judge_overlaps(installed, target.firmware)
    kept = previous_versions(server) if target.goes_back else ()
    for flash in firmware.flashes_for(installed, target.firmware, kept):
        if any(each.version is None for each in flash.devices):
            raise errors.Busy(f"the BMC gives no version of {flash.wanted.component}")
        is_barred = flash.may_downgrade and str(flash.wanted) not in target.downgrades
        # A newer iDRAC, which comes first, may offer it.
        is_due = not is_barred and not any(each.order is UpdateOrder.BMC for each in diff.changes)
        if flash.activation == "ac_cycle" and is_due and ac_cycle_request(server) is None:
            evidence = f"{flash.wanted} needs an AC cycle, which this BMC does not offer; update the iDRAC first"
            diff.findings.append(finding("bmc.unsupported", evidence, part=flash.wanted.component))
        diff.downgrades += [flash] if is_barred else []
        diff.changes += [] if is_barred else [flash]


def _diff_bios(diff: Diff, server: Server, target: Target, present: Mapping[str, BiosValue]) -> None:
    wanted, order = dict(target.bios), boot_order_values(present, target.boot) if target.boot else {}
    if target.boot and target.boot_port:
        if (for_boot := boot_values(present, target.boot, target.boot_port)) is None:
            evidence = "this BIOS lacks Dell's settings for the boot port"
            diff.findings.append(finding("bios.boot_port_not_set", evidence, part=target.boot_port))
        intended = {**present, **wanted}
        wanted = {name: each for name, each in (for_boot or {}).items() if not needs_tls(name, intended)} | wanted
    diff.findings += judge_bios(present, wanted)
    diff.bios_drift = {name: (present.get(name), value) for name, value in differing(present, wanted).items()}
    if order:
        diff.bios_drift[BOOT_ORDER] = ",".join(boot_order(present)), ",".join(order.values())
    if not diff.bios_drift:
        return
    checked = check_bios(
        {**present, **dict.fromkeys(order.keys() & present.keys(), "")}, wanted | order, read_registry(server)
    )
    if isinstance(checked, SetBios):
        diff.changes.append(checked)
    elif not any(map(firmware.is_of_the_bios, diff.flashes)):
        # Otherwise the new BIOS may know what this one does not.
        diff.findings += checked


def _diff_devices(diff: Diff, server: Server, profile: Profile, seen: Hardware) -> None:
    if profile.port_modes:
        diff.changes += port_mode_changes(seen.nics or _nics(server), profile.port_modes)
    if profile.os_mirror:
        change = mirror_change(controllers_matching(server, profile.os_mirror), profile)
        diff.findings += [change] if isinstance(change, Finding) else []
        diff.changes += [] if change is None or isinstance(change, Finding) else [change]


def _nics(server: Server) -> Sequence[Nic]:
    reader = NetworkReader(server)
    nics = reader.read()
    if reader.problem:
        raise errors.Busy(f"cannot read the network ports: {reader.problem}")
    return nics or ()


def obstacles(diff: Diff) -> list[Finding]:
    """For a command whose only job is these changes."""
    found = diff.problems + list(map(firmware.judge_downgrade, diff.downgrades))
    if diff.changes and not diff.takes_changes and not any_blocks(found):
        found.append(finding("bmc.unsupported", "firmware and BIOS values are written only to Dell's iDRAC"))
    return found
