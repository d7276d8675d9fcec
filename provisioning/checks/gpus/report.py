"""`nvidia-smi -q` as text or XML. Both are flattened to paths such as `ecc mode/current`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import ParseError, XMLPullParser

from provisioning.checks.text import PCI_ADDRESS, first_line, pci_address, quoted, whole


@dataclass(frozen=True)
class GpuState:
    address: str
    """Empty in a fragment that does not name its GPU."""
    model: str | None = None
    architecture: str | None = None
    serial: str | None = None
    vbios: str | None = None
    persistence: bool | None = None
    in_mig_mode: bool = False
    ecc: bool | None = None
    uncorrected: int | None = None
    """ECC errors since the driver was loaded."""
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    worn_out: tuple[str, ...] = ()
    """The flags that mean a return to the vendor."""
    wants_reset: tuple[str, ...] = ()
    throttles: frozenset[str] = frozenset()
    """Of hw_slowdown, hw_thermal, power_brake and sw_thermal."""
    temperature: int | None = None
    width: int | None = None
    max_width: int | None = None
    max_generation: int | None = None
    fabric_state: str | None = None
    fabric_status: str | None = None
    fabric_troubles: tuple[str, ...] = ()
    is_busy: bool = False
    has_processes: bool = False
    errors: Mapping[str, str] = field(default_factory=dict)
    """The fields that have an error in place of a value."""
    lacks: tuple[str, ...] = ()
    """What a whole report would have had."""


@dataclass(frozen=True)
class GpuReport:
    gpus: tuple[GpuState, ...] = ()
    driver: str | None = None
    attached: int | None = None
    lost: Mapping[str, str] = field(default_factory=dict)
    driver_error: str | None = None

    @property
    def is_busy(self) -> bool:
        return any(each.is_busy for each in self.gpus)


Fields = dict[str, str]
DRIVER_ERRORS = r"NVIDIA-SMI has failed|Failed to initialize NVML|^No devices were found"
LOST = rf"Unable to determine the device handle for (?:GPU\d{{1,2}}: |GPU ?|gpu )?({PCI_ADDRESS})"
ERROR_VALUES = re.compile(
    r"Unknown Error|GPU is lost|GPU requires reset|ERR!|Insufficient Permissions|not in ready state"
)
_HEADING = re.compile(rf"GPU ({PCI_ADDRESS})")
_XML_PREFIXES = re.compile(r"^clocks (?:event|throttle) reason ")
_DEEPEST = 8
_THROTTLES = {
    "hw slowdown": "hw_slowdown",
    "hw thermal slowdown": "hw_thermal",
    "hw power brake slowdown": "power_brake",
    "sw thermal slowdown": "sw_thermal",
}
_REASONS = ("clocks event reasons/", "clocks throttle reasons/")
_WORN_OUT = ("sram threshold exceeded", "unrepairable memory")
_WANTS_RESET = (
    *("reset required", "drain and reset recommended", "channel repair pending", "tpc repair pending"),
    *("pending page blacklist", "pending blacklist", "pending retirement"),
)
_NO_VALUE = ("N/A", "[N/A]", "Not Supported", "Requested functionality has been deprecated", "")


def parse(text: str) -> GpuReport:
    head, gpus = _from_xml(text) if "<nvidia_smi_log" in text else _from_text(text)
    lost = {pci_address(each[1]): quoted(each[0]) for each in re.finditer(rf"{LOST}.*", text)}
    driver_error = first_line(DRIVER_ERRORS, text)
    if not (gpus or lost or driver_error or "attached gpus" in head):
        raise ValueError("it names no GPU")
    states = tuple(_gpu(address, fields) for address, fields in gpus.items())
    return GpuReport(states, head.get("driver version"), whole(head.get("attached gpus")), lost, driver_error)


def _from_text(text: str) -> tuple[Fields, dict[str, Fields]]:
    head: Fields = {}
    gpus: dict[str, Fields] = {}
    fields = head
    above: list[tuple[int, str]] = []
    for line in text.splitlines():
        if not (stripped := line.strip()):
            continue
        if heading := _HEADING.fullmatch(stripped):
            fields, above = gpus.setdefault(pci_address(heading[1]), {}), []
            continue
        indent = len(line) - len(line.lstrip())
        while above and (above[-1][0] >= indent or len(above) > _DEEPEST or fields is head):
            above.pop()
        key, _, value = stripped.partition(":")
        path = (f"{above[-1][1]}/" if above else "") + key.rstrip().lower()
        fields[path] = value.strip()
        above.append((indent, path))
    return head, gpus


def _from_xml(text: str) -> tuple[Fields, dict[str, Fields]]:
    """Gives what precedes any damage. The document type is cut off, so no entity is ever expanded."""
    head: Fields = {}
    gpus: dict[str, Fields] = {}
    fields = head
    path: list[str] = []
    parser: Any = XMLPullParser(("start", "end"))
    with suppress(ParseError, UnicodeError):
        parser.feed(text[text.index("<nvidia_smi_log") :])
        for event, element in parser.read_events():
            if event == "start":
                path.append(_XML_PREFIXES.sub("", element.tag.replace("_", " ").lower()))
                if path[1:] == ["gpu"] and re.fullmatch(PCI_ADDRESS, address := element.get("id", "")):
                    fields = gpus.setdefault(pci_address(address), {})
                continue
            if len(path) < _DEEPEST:
                into, start = (head, 1) if len(path) == 2 else (fields, 2)
                into["/".join(path[start:])] = (element.text or "").strip()
            path.pop()
    return head, gpus


def _gpu(address: str, fields: Mapping[str, str]) -> GpuState:
    errors = {path: quoted(text) for path, text in fields.items() if ERROR_VALUES.search(text)}

    def value(*paths: str) -> str | None:
        found = (fields[path] for path in paths if path in fields and path not in errors)
        return next((quoted(each) for each in found if each not in _NO_VALUE), None)

    def flag(*paths: str) -> bool | None:
        return {"Yes": True, "Enabled": True, "No": False, "Disabled": False}.get(value(*paths) or "")

    raised = [path.rpartition("/")[2] for path, text in fields.items() if text == "Yes"]
    reasons = {path.rpartition("/")[2]: text for path, text in fields.items() if path.startswith(_REASONS)}
    recovery = value("gpu recovery action")
    link, xml_link = "pci/gpu link info/", "pci/pci gpu link info/"
    needed = {
        "the ECC mode": "ecc mode/current" in fields or "ecc mode/current ecc" in fields,
        "the ECC errors": "ecc errors" in fields,
        "the throttle reasons": "hw slowdown" in reasons,
        "the end of its report": "processes" in fields,
    }
    return GpuState(
        address,
        model=value("product name"),
        architecture=value("product architecture"),
        serial=value("serial number", "serial"),
        vbios=value("vbios version"),
        persistence=flag("persistence mode"),
        in_mig_mode=bool(flag("mig mode/current", "mig mode/current mig")),
        ecc=flag("ecc mode/current", "ecc mode/current ecc"),
        uncorrected=_uncorrected(fields),
        remap_pending=flag("remapped rows/pending", "remapped rows/remapped row pending"),
        remap_failed=flag("remapped rows/remapping failure occurred", "remapped rows/remapped row failure"),
        worn_out=tuple(each for each in raised if each in _WORN_OUT),
        wants_reset=(
            *(each for each in raised if each in _WANTS_RESET),
            *([f"the recovery action {recovery}"] if recovery not in (None, "None") else []),
        ),
        throttles=frozenset(ours for theirs, ours in _THROTTLES.items() if reasons.get(theirs) == "Active"),
        temperature=whole(value("temperature/gpu current temp", "temperature/gpu temp")),
        width=whole(value(f"{link}link width/current", f"{xml_link}link widths/current link width")),
        max_width=whole(value(f"{link}link width/max", f"{xml_link}link widths/max link width")),
        max_generation=whole(value(f"{link}pcie generation/max", f"{xml_link}pcie gen/max link gen")),
        fabric_state=value("fabric/state"),
        fabric_status=value("fabric/status"),
        fabric_troubles=tuple(
            f"{path.rpartition('/')[2]} {quoted(text)}"
            for path, text in fields.items()
            if path.startswith("fabric/health/") and text in ("Unhealthy", "Degraded", "Limited Capacity")
        ),
        is_busy=any(path.startswith("processes/") for path in fields)
        or bool(whole(value("utilization/gpu", "utilization/gpu util"))),
        has_processes=any(path.startswith("processes/") for path in fields),
        errors=errors,
        lacks=tuple(what for what, is_there in needed.items() if not is_there),
    )


def _uncorrected(fields: Mapping[str, str]) -> int | None:
    counts = [
        whole(text)
        for path, text in fields.items()
        if path.startswith("ecc errors/volatile/") and ("uncorrectable" in path or path.endswith("double bit/total"))
    ]
    return sum(filter(None, counts)) if any(each is not None for each in counts) else None
