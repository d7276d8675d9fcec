"""Stores what a command saw of a node that it does not drive, and brings the node's status in line."""

from provisioning.journal.journal import Journal
from provisioning.model.hardware import Hardware
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.model.triage import ObservedVersions
from provisioning.model.verdicts import Observation
from provisioning.rules import transitions
from provisioning.rules.causes import DRIFT
from provisioning.rules.conformance import judge_against_profile
from provisioning.rules.lifecycle import Operation
from provisioning.workflows.context import Context
from provisioning.workflows.node.assessment import Assessment
from provisioning.workflows.node.state import change, refusal_of


def begin_assessment(context: Context, node: Node, *, mended: bool = False) -> Assessment:
    site, journal = context.site, context.journal
    state, profile = journal.record(node.name).state, site.profile_of(node) or Profile()
    return Assessment(node, profile, state, site.settings.health, journal.verdicts, context.clock, mended=mended)


def record_observation(context: Context, node: Node, source: str, seen: Observation) -> None:
    """For a command that has not just probed the host."""
    journal = context.journal
    with journal.transaction():
        if not refusal_of(journal, node, Operation.RECORD_CHECK):
            verdict = begin_assessment(context, node).add(source, seen).record()
            change(journal, node.name, transitions.checked, verdict, reached_host=False)


def note_versions(context: Context, name: str, hardware: Hardware, profile: Profile | None) -> None:
    if hardware.bios_version or hardware.bmc_version:
        drift = tuple(
            each for each in judge_against_profile(name, hardware, profile or Profile()) if each.cause in DRIFT
        )
        seen = ObservedVersions(context.clock.now(), hardware.model, hardware.bios_version, hardware.bmc_version, drift)
        context.journal.versions.set(name, seen)


def forget_a_strangers_pin(journal: Journal, node: Node) -> None:
    """Until the right server has been seen at an address, the pin there would only stop it once it is."""
    if journal.record(node.name).state.service_tag is None:
        journal.certificates.forget(str(node.endpoint))
