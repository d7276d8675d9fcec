"""Compares the versions that a node runs with those of its profile."""

from collections.abc import Iterator, Mapping, Sequence

from provisioning.model.findings import Finding
from provisioning.model.section import matches
from provisioning.rules.causes import finding


def judge_versions(what: str, found: Mapping[str, str | None], wanted: Sequence[str]) -> Iterator[Finding]:
    """`found` is by device."""
    for version in dict.fromkeys(found.values()) if wanted else ():
        if not any(matches(version, pattern) for pattern in wanted):
            devices = ", ".join(device for device, each in found.items() if each == version)
            evidence = (
                f"{devices} has {what} {version or 'of no known version'}; the profile says {' or '.join(wanted)}"
            )
            yield finding("version.differs", evidence, part=what)
