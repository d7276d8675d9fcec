"""Judges a server by all that its BMC shows, against its profile and its row in the sheet."""

import math
from collections.abc import Iterator, Sequence

from provisioning.model.findings import Finding
from provisioning.model.hardware import Drive, Hardware, NicKind, Power
from provisioning.model.node import Node
from provisioning.model.profile import Parts, Profile
from provisioning.model.section import matches
from provisioning.model.triage import Rule
from provisioning.rules.bios_values import judge_bios
from provisioning.rules.bmc_health import judge_health
from provisioning.rules.bond import judge_cables
from provisioning.rules.causes import finding
from provisioning.rules.census import counted, shortfall, slots_of
from provisioning.rules.firmware import judge_firmware

# Some BMCs report the total a little under the sum of the modules.
_MEMORY_TOLERANCE = 0.99


def judge_identity(node: Node, found: str | None, first_seen: str | None) -> list[Finding]:
    sources = ((node.service_tag, "the sheet says"), (first_seen, "the one first seen here is"))
    differing = [f"{source} {tag}" for tag, source in sources if tag and tag.upper() != (found or "").upper()]
    if not differing:
        return []
    if found is None:
        return [finding("identity.unknown", f"the BMC gives no service tag; {differing[0]}")]
    return [finding("identity.mismatch", f"the BMC at {node.bmc} holds the service tag {found}; {differing[0]}")]


def judge_against_profile(name: str, hardware: Hardware, profile: Profile) -> list[Finding]:
    if profile.model and hardware.model and not matches(hardware.model, profile.model):
        return [finding("identity.wrong_model", f"{name} is a {hardware.model}; the profile says {profile.model}")]
    return [
        *_counts(name, hardware, profile),
        *_memory(name, hardware, profile),
        *_gpu_models(hardware, profile),
        *(() if "bios" in hardware.unreadable else judge_bios(hardware.bios or {}, profile.bios)),
        *(() if "firmware" in hardware.unreadable else judge_firmware(hardware.firmware or (), profile.firmware)),
    ]


def _counts(name: str, hardware: Hardware, profile: Profile) -> Iterator[Finding]:
    def compare(
        section: str, cause: str, noun: str, ids: Sequence[str] | None, wanted: Parts | None
    ) -> Iterator[Finding]:
        if wanted is None or section in hardware.unreadable:
            return
        if ids is None:
            yield finding(
                "bmc.unreadable", f"the profile expects {counted(wanted.count, noun)}; the BMC has no such list"
            )
            return
        evidence = f"{name} has {counted(len(ids), noun)}; the profile says {wanted.count}"
        if len(ids) < wanted.count:
            yield from shortfall(cause, evidence, hardware, ids, wanted.slots, wanted.count - len(ids))
        elif len(ids) > wanted.count:
            yield finding("hardware.differs", evidence)

    ports = hardware.ports(NicKind.INFINIBAND)
    yield from compare("gpus", "gpu.missing", "GPU", slots_of(hardware.gpus), profile.gpus)
    yield from compare("nics", "nic.missing", "InfiniBand port", slots_of(ports), profile.infiniband_ports)
    yield from compare("psus", "psu.missing", "PSU", slots_of(hardware.psus), profile.psus)
    if (wanted := profile.data_drives) and wanted.min_gb:
        mirrored = _of_the_software_mirror(hardware, profile)
        # A drive that is present can report no size.
        others = (each for each in hardware.drives or () if each not in mirrored)
        data = hardware.drives and tuple(each for each in others if wanted.includes(each.size_bytes or math.inf))
        yield from compare("drives", "drive.missing", "data drive", slots_of(data), wanted)


def _of_the_software_mirror(hardware: Hardware, profile: Profile) -> list[Drive]:
    """They may be as large as the data drives."""
    if not ((rule := profile.os_disk) and rule.software_mirror):
        return []
    fitting = [each for each in hardware.drives or () if rule.describes(each.model, each.serial, each.size_bytes or 0)]
    return fitting if len(fitting) <= rule.count else []


def _memory(name: str, hardware: Hardware, profile: Profile) -> Iterator[Finding]:
    if profile.memory_gib is None:
        return
    sizes = [dimm.size_mib for dimm in hardware.dimms or ()]
    in_modules = sum(filter(None, sizes)) / 1024 if all(sizes) else None
    found = in_modules or hardware.memory_gib
    if not found:
        yield finding("bmc.unreadable", "the BMC gives no size of the memory")
        return
    evidence = f"{name} has {found:g} GiB of memory; the profile says {profile.memory_gib:g}"
    if found < profile.memory_gib * _MEMORY_TOLERANCE:
        yield from shortfall("memory.missing", evidence, hardware, (), (), 1)
    elif found > profile.memory_gib:
        yield finding("hardware.differs", evidence)


def _gpu_models(hardware: Hardware, profile: Profile) -> Iterator[Finding]:
    for gpu in hardware.gpus or ():
        if profile.gpus and gpu.model and not matches(gpu.model, profile.gpus.model):
            yield finding(
                "gpu.wrong_model", f"{gpu.slot} is a {gpu.model}; the profile says {profile.gpus.model}", part=gpu.slot
            )


def judge_hardware(
    node: Node, hardware: Hardware, profile: Profile | None, rules: Sequence[Rule] = ()
) -> list[Finding]:
    findings = judge_health(hardware, rules)
    if profile:
        findings += judge_against_profile(node.name, hardware, profile)
        if profile.boot and hardware.power is Power.ON:
            findings += judge_cables(node, hardware, profile.boot, profile.network.bond)
    return findings
