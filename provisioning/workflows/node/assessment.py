"""Turns one probe's answers and the node's history into a verdict. Every health check goes through here."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

from provisioning.checks import bmc, registry, system
from provisioning.checks.bandwidth import COLLECTIVE_UNDECIDED
from provisioning.checks.base import Inspection, Readings
from provisioning.checks.common import BOOT
from provisioning.checks.gpus import REPORT
from provisioning.checks.infiniband import PORTS, fabric_ports
from provisioning.checks.kernel import GPU_XID, MEMORY_FAILED
from provisioning.checks.pcie import BUS
from provisioning.checks.system import judge_host, wrong_machine
from provisioning.journal.verdicts import Verdicts
from provisioning.model.clock import Clock
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding, Findings, Severity, any_blocks, merge
from provisioning.model.host import Answers
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.model.software import SoftwareVersions
from provisioning.model.verdicts import HealthHistory, Observation, Source
from provisioning.rules.causes import CAUSES
from provisioning.rules.health.devices import Devices, devices_of, with_device
from provisioning.rules.health.history import (
    DEFERRED_LINKS,
    EVERY_CAUSE,
    OF_THE_BMC,
    all_latched,
    escalated,
    is_newest,
    observed,
    silenced,
    unchecked,
    until_mended,
)
from provisioning.site.settings import Health

_DAY = 86400
# Links and the fabric are down for a while after every boot.
SECONDS_TO_SETTLE = 600
_TOLD_ONLY_ONCE = (GPU_XID.id, MEMORY_FAILED.id)
# With one of these the node was not checked at all, and silence would make it healthy.
_NEVER_SILENT = ("ssh.", "host.", "identity.", "node.", "check.", "rackctl.")


@dataclass(frozen=True)
class Conclusion:
    findings: tuple[Finding, ...]
    """All that is held against the node, from every source."""
    history: HealthHistory
    is_new: bool
    """It comes from the newest probe of the host, and so belongs in the history."""


def observation(found: Iterable[Finding], began: float) -> Observation:
    """One that could not read everything clears no fault."""
    findings = tuple(found)
    is_partial = any(each.severity is Severity.UNKNOWN and each.cause != COLLECTIVE_UNDECIDED.id for each in findings)
    return Observation(findings, began, blind_to=EVERY_CAUSE if is_partial else ())


def unreached(why: Finding, began: float) -> Observation:
    """A fault stays while it cannot be looked for, as when the technician has switched the node off."""
    return Observation((why,), began, blind_to=EVERY_CAUSE)


def require_known_silences(settings: Health) -> None:
    for cause in (each.cause for each in settings.silences):
        if cause not in CAUSES:
            nearest = get_close_matches(cause, CAUSES, n=1, cutoff=0)[0]
            raise RackctlError(f"health.silences in site.yml: '{cause}' is not a cause. Did you mean '{nearest}'?")
        if cause.startswith(_NEVER_SILENT):
            raise RackctlError(
                f"health.silences in site.yml: {cause} means that something was not checked, so it cannot be "
                "silenced. Remove it; a profile's health.skip leaves a check out."
            )


def _versions_in(readings: Readings, profile: Profile) -> SoftwareVersions:
    report, ports = readings[REPORT], readings[PORTS]
    firmware = {each.firmware for each in fabric_ports(ports, profile, readings[BUS] or ())} if ports else ()
    return SoftwareVersions(report.driver if report else None, ", ".join(sorted(filter(None, firmware))) or None)


class Assessment:
    """One health check of one node, which begins as this is made. Nothing is stored before `record`."""

    def __init__(
        self,
        node: Node,
        profile: Profile,
        state: NodeState,
        settings: Health,
        verdicts: Verdicts | None,
        clock: Clock,
        *,
        mended: bool = False,
    ) -> None:
        self.node, self.profile, self.state, self._settings = node, profile, state, settings
        self._verdicts, self.clock, self._is_mended = verdicts, clock, mended
        self.began, self._at = clock.monotonic(), clock.now()
        self.checks = registry.checks_of(profile)
        self._probes, self.checks_bmc = registry.probes_of(self.checks), bmc.CHECK in self.checks
        racks = settings.defer_links
        self.defers_links = racks if isinstance(racks, bool) else (node.rack or "").lower() in map(str.lower, racks)
        self.stored = self._counters = self._stored_history()
        self.seen: dict[str, Observation] = {}
        """By source."""
        self.readings, self.clock_ahead = Readings(), 0.0
        self.was_reached = self.confirms_tag = False
        self._devices = Devices()

    def _stored_history(self) -> HealthHistory:
        return self._verdicts.health_history(self.node.name) if self._verdicts else HealthHistory()

    def add(self, source: str, seen: Observation) -> Self:
        found = tuple(with_device(each, self._devices) for each in seen.findings)
        self.seen[source] = replace(seen, findings=found, ended=seen.ended or self.clock.monotonic())
        return self

    def add_unreached(self, why: Finding) -> Self:
        return self.add(Source.HOST, unreached(why, self.began))

    def commands(self, without: Collection[str] = ()) -> dict[str, str]:
        return self._host_commands(without) | registry.commands(self._probes, self.profile)

    def _host_commands(self, without: Collection[str]) -> dict[str, str]:
        # Cloud-init matters to a new install. An adopted node may not have it.
        unasked = {*without, *([] if self.state.claimed and not self.state.was_ready else ["cloud_init"])}
        return {name: each for name, each in system.COMMANDS.items() if name not in unasked}

    def assess(self, answers: Answers, without: Collection[str] = ()) -> Self:
        """Judges the node's answers to `commands`."""
        name, how, history, self._at = self.node.name, self._settings, self.stored, self.clock.now()
        facts = system.parse(answers, self._host_commands(without))
        tag = self.state.service_tag or self.node.service_tag
        if stranger := wrong_machine(name, tag, facts, self.state.former_names):
            return self.add_unreached(stranger)
        readings = registry.read(self._probes, answers.outputs)
        if self._is_mended and (boot := readings[BOOT]):
            history = HealthHistory(boot.id, mended_at=self._at, mended_uptime=boot.uptime)
        skipped = sorted(each.name for each in registry.CHECKS if each not in self.checks)
        skipped += [DEFERRED_LINKS] if self.defers_links else []
        inspection = Inspection(
            readings,
            self.profile,
            history,
            self._at,
            how.quiet_period,
            self.defers_links,
            how.ignore_kernel_errors,
            self.state,
        )
        found = registry.judge(inspection)
        found += [*judge_host(name, facts, self.profile, self.state.os_serials), *unchecked(history, skipped)]
        blind = tuple(cause.id for probe in (*readings.unreadable, *readings.hung) for cause in probe.keeps)
        is_same_boot = (boot := readings[BOOT]) is not None and boot.id == self.stored.boot
        self._devices = devices_of(readings, facts.disks, self.stored.devices, is_same_boot=is_same_boot)
        devices = self._devices.to_keep(has_faults=any_blocks(found))
        versions = _versions_in(readings, self.profile)
        self._counters = replace(inspection.history, skipped=tuple(skipped), devices=devices, versions=versions)
        self.readings, self.clock_ahead, self.was_reached = readings, facts.clock_ahead_seconds or 0, True
        return self.add(Source.HOST, Observation(tuple(map(self._before_the_roles, found)), self.began, blind_to=blind))

    @property
    def has_gpu_processes(self) -> bool:
        return any(each.has_processes for each in report.gpus) if (report := self.readings[REPORT]) else False

    def count_as_mended(self, at: float) -> None:
        """For a repair that was recorded after this check had begun."""
        self._counters = replace(self._counters, mended_at=at)

    def _before_the_roles(self, found: Finding) -> Finding:
        if not (self.state.awaits_roles and found.cause.startswith("exporter.")):
            return found
        return replace(found, severity=Severity.WARNING, advice="`rackctl configure NODE` installs it.")

    def conclude(self, without: str | None = None) -> Conclusion:
        """Joins what was seen with what the journal has now, with earlier verdicts and with the site's silences."""
        history, now, host = self._stored_history(), self.clock.monotonic(), self.seen.get(Source.HOST)
        is_new = host is not None and is_newest(history, Source.HOST, host, now)
        if is_new and self.was_reached:
            history = replace(self._counters, latched_findings=self._not_mended(history), observed=history.observed)
        for source, seen in self.seen.items():
            history = observed(history, source, seen, now)
        # The next boot's log will be clean, and the part no better.
        told_once = [each for each in history.latched_findings.get(Source.HOST, ()) if each.cause in _TOLD_ONLY_ONCE]
        history = until_mended(history, told_once)
        counted = {source: of for source, of in history.latched_findings.items() if source != without}
        plain, boot = all_latched(counted, checks_bmc=self.checks_bmc), self.readings[BOOT]
        since = max(history.mended_at, self._at - self._settings.repeat_days * _DAY)
        earlier = self._verdicts.history(self.node.name, since) if self._verdicts and is_new else []
        found = escalated(plain, boot.id if boot and boot.uptime >= SECONDS_TO_SETTLE else None, earlier)
        history = until_mended(history, [each for each in found if each not in plain])
        silences = [each for each in self._settings.silences if not each.cause.startswith(_NEVER_SILENT)]
        return Conclusion(merge(silenced(found, silences, self.node.name, self._at)), history, is_new)

    def _not_mended(self, history: HealthHistory) -> Mapping[str, Findings]:
        """A BMC shows for itself whether a part was repaired, so `--mended` does not clear its faults."""
        latched = history.latched_findings
        if not self._is_mended or self.readings[BOOT] is None:
            return latched
        return {source: of for source, of in latched.items() if source in OF_THE_BMC and self.checks_bmc}

    def record(self, conclusion: Conclusion | None = None) -> Findings:
        """Call it in the transaction that reached the conclusion. Without one, it concludes now."""
        conclusion, boot = conclusion or self.conclude(), self.readings[BOOT]
        if self._verdicts:
            self._verdicts.set_health_history(self.node.name, conclusion.history)
        if self._verdicts and conclusion.is_new:
            boot_id = boot.id if boot else None
            self._verdicts.add(self.node.name, conclusion.findings, boot_id, self.state.service_tag, self._at)
        return conclusion.findings


def bmc_troubles(found: Iterable[Finding], began: float) -> Observation | None:
    """Those that a step met. They last until the BMC is read again, whatever a check over SSH shows."""
    of_the_bmc = (each for each in found if each.cause.startswith(("bmc.", "identity.")))
    troubles = [each for each in of_the_bmc if each.blocks and not each.is_from_check]
    return Observation(tuple(troubles), began, blind_to=EVERY_CAUSE) if troubles else None
