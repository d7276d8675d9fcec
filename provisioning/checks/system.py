"""What every installed node is checked for: its identity, release, clock, disks and systemd units.

No profile can skip these, and the steps of `up` also ask for single facts, so they are not a `Check`.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioning.checks.gpus import GPU_MISSING
from provisioning.model.findings import FAULT, INVESTIGATE, REPAIR, UNKNOWN, WARNING, Cause, Finding
from provisioning.model.host import Answers, Output
from provisioning.model.profile import SERIES, Profile

# fmt: off
HOST_WRONG_MACHINE = Cause("host.wrong_machine", FAULT, INVESTIGATE,
    "Another machine answers at this address. Give it a different one.")
HOST_UNREADABLE = Cause("host.unreadable", UNKNOWN, INVESTIGATE,
    "Run the failed command on the node by hand, to see its error.")
OS_WRONG_RELEASE = Cause("os.wrong_release", FAULT, INVESTIGATE,
    "Check the image in MAAS, then run `rackctl reimage NODE`.")
OS_DIFFERS = Cause("os.differs", WARNING, INVESTIGATE,
    "Run `rackctl reimage NODE` to install it as its profile says, or give it a profile that fits.")
CLOUD_INIT_FAILED = Cause("cloud_init.failed", FAULT, INVESTIGATE,
    "Read /var/log/cloud-init-output.log on the node. To reinstall it, run `rackctl reimage NODE`.")
CLOCK_SKEWED = Cause("clock.skewed", FAULT, INVESTIGATE,
    "Check the BMC's clock, and that the node reaches its NTP server.")
CLOCK_CONTROLLER_SKEWED = Cause("clock.controller_skewed", WARNING, INVESTIGATE,
    "The node agrees with its NTP server or with most other nodes. Check the clock of the host that runs rackctl.")
SERVICE_FAILED = Cause("service.failed", WARNING, INVESTIGATE, "Run `systemctl status` for the unit on the node.")
DRIVE_OS_MISPLACED = Cause("drive.os_misplaced", FAULT, INVESTIGATE,
    "Look at the machine's storage in MAAS before using the node.")
DRIVE_MISSING = Cause("drive.missing", FAULT, REPAIR,
    "Reseat the drive and its backplane cable. If still missing, replace it.")
# fmt: on


@dataclass(frozen=True)
class HostDisk:
    name: str
    model: str | None
    serial: str | None
    size_bytes: int
    holds_root: bool
    wwn: str | None = None


@dataclass(frozen=True)
class HostFacts:
    hostname: str | None = None
    service_tag: str | None = None
    os_release: str | None = None
    cloud_init: str | None = None
    cloud_init_detail: str = ""
    disks: tuple[HostDisk, ...] | None = None
    bonds_and_vlans: tuple[str, ...] | None = None
    gpu_addresses: tuple[str, ...] | None = None
    clock_ahead_seconds: float | None = None
    clock_is_synchronised: bool | None = None
    failed_units: tuple[str, ...] | None = None
    unreadable: Mapping[str, str] = field(default_factory=dict)


COMMANDS = {
    "clock_ahead_seconds": "date +%s",
    # Only a witness, so a node that cannot say is not unknown.
    "clock_is_synchronised": "timedatectl show --property=NTPSynchronized --value",
    "hostname": "uname -n",
    "service_tag": "$ROOT cat /sys/class/dmi/id/product_serial",
    "os_release": "cat /etc/os-release",
    "cloud_init": "cloud-init status --long",
    "disks": "lsblk --json --bytes --output NAME,TYPE,SIZE,MODEL,SERIAL,WWN,MOUNTPOINT",
    "bonds_and_vlans": "cd /sys/class/net && grep -H . */uevent",
    # From sysfs, so that it needs neither lspci nor a driver.
    "gpu_addresses": "cd /sys/bus/pci/devices && grep . */vendor */class",
    "failed_units": "systemctl list-units --state=failed --no-legend --plain",
}


LARGEST_SKEW = 30
_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
_TIMED_OUT = (124, 137)


def _what_happened(output: Output | None) -> str:
    if output is None or output.status in _TIMED_OUT:
        return "did not finish"
    return f"exited with {output.status}: {' '.join(output.text.split())[:200]}"


def _text(output: Output) -> str:
    if output.status:
        raise ValueError
    return output.text.strip()


def _clock_ahead(stamp: int, answers: Answers) -> float:
    """The least skew that explains the stamp, which was taken at some moment between sending and receiving."""
    return stamp - min(max(stamp, answers.sent_at), answers.received_at)


def _os_release(text: str) -> str:
    values = dict(re.findall(r'^(\w+)="?([^"\n]*)"?$', text, re.MULTILINE))
    return f"{values['ID']} {values['VERSION_ID']}"


def _cloud_init(output: Output) -> str:
    """The exit status is no guide: newer versions exit with 2 after a mere warning."""
    return str(re.findall(r"^status: (.+)$", output.text, re.MULTILINE)[0].strip())


def parse_disks(text: str) -> tuple[HostDisk, ...]:
    devices = json.loads(text[text.index("{") :])["blockdevices"]
    return tuple(
        HostDisk(
            each["name"],
            _stripped(each.get("model")),
            _stripped(each.get("serial")),
            int(each["size"]),
            _holds_root(each),
            _stripped(each.get("wwn")),
        )
        for each in devices
        if each["type"] == "disk"
    )


def _stripped(value: str | None) -> str | None:
    return (value or "").strip() or None


def _holds_root(device: dict[str, Any]) -> bool:
    return device.get("mountpoint") == "/" or any(map(_holds_root, device.get("children", ())))


def _gpu_addresses(text: str) -> tuple[str, ...]:
    """NVSwitches are NVIDIA's too, but their class is that of a bridge."""
    values = {
        (address, kind): value for address, kind, value in re.findall(r"^(\S+)/(vendor|class):(\S+)$", text, re.M)
    }
    if not values:
        raise ValueError
    nvidia = [address for (address, kind), value in values.items() if (kind, value) == ("vendor", _NVIDIA)]
    return tuple(address for address in nvidia if values[address, "class"].startswith(_DISPLAY_CLASS))


def parse(answers: Answers, asked: Iterable[str]) -> HostFacts:
    parsers: dict[str, Callable[[Output], Any]] = {
        "clock_ahead_seconds": lambda output: _clock_ahead(int(_text(output)), answers),
        "clock_is_synchronised": lambda output: (output.status, output.text.strip()) == (0, "yes"),
        "hostname": lambda output: _text(output).split(".")[0],
        # sudo may warn first that it cannot resolve the host name.
        "service_tag": lambda output: _text(output).splitlines()[-1].strip(),
        "os_release": lambda output: _os_release(_text(output)),
        "cloud_init": _cloud_init,
        "disks": lambda output: parse_disks(_text(output)),
        "bonds_and_vlans": lambda output: tuple(re.findall(r"(?m)^(\S+)/uevent:DEVTYPE=(?:bond|vlan)$", _text(output))),
        "gpu_addresses": lambda output: _gpu_addresses(_text(output)),
        "failed_units": lambda output: tuple(line.split()[0] for line in _text(output).splitlines()),
    }
    found, unreadable = {}, {}
    for name in asked:
        try:
            found[name] = parsers[name](answers.outputs[name])
        except (KeyError, ValueError, TypeError, IndexError, AttributeError):
            unreadable[name] = f"`{COMMANDS[name]}` {_what_happened(answers.outputs.get(name))}"
    detail = answers.outputs["cloud_init"].text if found.get("cloud_init") else ""
    return HostFacts(**found, cloud_init_detail=" ".join(detail.split())[:500], unreadable=unreadable)


def wrong_machine(name: str, service_tag: str | None, facts: HostFacts, former: Collection[str] = ()) -> Finding | None:
    """The tag decides where it is known, since an adopted or renamed node may have another host name."""
    if facts.service_tag and service_tag:
        evidence = f"the machine that answers is {facts.service_tag}, not {service_tag}"
        return None if facts.service_tag.upper() == service_tag.upper() else HOST_WRONG_MACHINE(evidence)
    if facts.hostname and facts.hostname.lower() not in map(str.lower, (name, *former)):
        return HOST_WRONG_MACHINE(f"the machine that answers calls itself {facts.hostname}, not {name}")
    return None


def judge_host(name: str, facts: HostFacts, profile: Profile, os_serials: Collection[str] = ()) -> list[Finding]:
    """Judges the facts that were asked for. One that could not be read is unknown, never good."""
    found = [HOST_UNREADABLE(reason) for reason in facts.unreadable.values()]
    if facts.os_release not in (None, wanted := f"ubuntu {profile.system.release}"):
        # An edit of the profile must not take a fleet out of service before its reimage.
        cause = OS_DIFFERS if facts.os_release in (f"ubuntu {each}" for each in SERIES) else OS_WRONG_RELEASE
        found.append(cause(f"{name} runs {facts.os_release}, not {wanted}"))
    if facts.cloud_init not in (None, "done", "degraded done"):
        found.append(CLOUD_INIT_FAILED(facts.cloud_init_detail))
    if abs(facts.clock_ahead_seconds or 0) > LARGEST_SKEW:
        skewed = CLOCK_SKEWED(f"its clock is {facts.clock_ahead_seconds:+.0f} s from the controller's")
        found.append(as_the_controllers(skewed) if facts.clock_is_synchronised else skewed)
    if facts.gpu_addresses is not None and profile.gpus and len(facts.gpu_addresses) < profile.gpus.count:
        evidence = f"Linux sees {len(facts.gpu_addresses)} GPUs on the PCI bus; the profile says {profile.gpus.count}"
        found.append(GPU_MISSING(evidence, f"present: {', '.join(facts.gpu_addresses) or 'none'}"))
    found += [SERVICE_FAILED(f"{unit} has failed", part=unit) for unit in facts.failed_units or ()]
    return [*found, *_disks(facts, profile, os_serials)]


def as_the_controllers(found: Finding) -> Finding:
    """For a node whose clock agrees with its time server, or with most other nodes."""
    return CLOCK_CONTROLLER_SKEWED(*found.evidence) if found.cause == CLOCK_SKEWED.id else found


def _disks(facts: HostFacts, profile: Profile, os_serials: Collection[str]) -> Iterator[Finding]:
    if facts.disks is None:
        return
    root, rule = [disk for disk in facts.disks if disk.holds_root], profile.os_disk

    def is_an_os_disk(disk: HostDisk) -> bool:
        # lsblk and MAAS can spell one disk's serial differently, so the profile's rule is a second witness.
        return disk.serial in os_serials or bool(rule and rule.describes(disk.model, disk.serial, disk.size_bytes))

    most = max(len(os_serials), rule.count if rule else 1)
    if (os_serials or rule) and not (0 < len(root) <= most and all(map(is_an_os_disk, root))):
        where = "; ".join(f"{disk.model}, serial {disk.serial}" for disk in root) or "no disk"
        yield DRIVE_OS_MISPLACED(f"/ is on {where}, not on the OS disk ({' and '.join(os_serials) or rule})")
    elif wanted := profile.data_drives:
        others = (disk for disk in facts.disks if not disk.holds_root and disk.serial not in os_serials)
        data = [disk for disk in others if wanted.includes(disk.size_bytes)]
        if len(data) < wanted.count:
            yield DRIVE_MISSING(f"Linux sees {len(data)} data drives; the profile says {wanted.count}")
