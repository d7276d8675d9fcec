"""Kernel logs in any style of stamp, and Fabric Manager's log. Memory does not grow with their length."""

import re
from collections.abc import Iterable
from dataclasses import replace

from provisioning.drivers.parsers.spelling import PCI_ADDRESS, pci_address, plain, quoted
from provisioning.model.readings.kernel import EventKind, KernelEvent, KernelLog

_MOST_EVENTS = 5000
_MOST_OTHER_ERRORS = 200
_LOWEST_ERROR = 3
_LEVELS = ("emerg", "alert", "crit", "err", "warn", "notice", "info", "debug")
_STAMP = re.compile(
    r"""(?P<record>\d{1,3}),\d+,(?P<microseconds>\d{1,18}),[^;]{1,60};
    | (?:[\w.-]{1,64}:\ )?  # as pdsh and clush add it
      (?:<(?P<priority>\d{1,3})> | \w+\ *:(?P<level>[a-z]+)\ *:\ )?
      (?: \[\ *(?P<uptime>\d{1,10}\.\d{6})(?:\ <[\ \d.]+>)?\]
        | \[\ *\+\d+\.\d{6}\] | \[\w{3}\ ?\d\d?\ \d\d:\d\d\]
        | \[\w{2,4}\ \w{3}\ +\d\d?\ [\d:]{8}\ \d{4}\](?!\ \[(?:error|notice|warn)\])
        | \d{4}-\d\d-\d\dT[\d:]{8},\d{6}[+-]\d\d:?\d\d
      )
    | kern:\ +[a-z]+:\ \[[\dT:.Z-]{20,32}\]:
    | (?:.{0,40}?\d\d:\d\d:\d\d\S{0,20}\ (?:(?:UTC|[A-Z]{1,3}T)\ )?\S+\ )?kernel:
      (?:\ \[\ *(?P<logged_uptime>\d{1,10}\.\d{6})\])?""",
    re.VERBOSE,
)
_XID = re.compile(rf"\b(S?Xid) \((?:PCI:)?({PCI_ADDRESS})[^)]{{0,30}}\): (\d{{1,6}})\b(.*)")
_FABRIC_MANAGER = re.compile(rf"NVSwitch ((?:non-)?fatal) error (\d{{1,6}}) .{{0,60}}?bus id ({PCI_ADDRESS})")
_NAMES_A_GPU = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?({PCI_ADDRESS})")
_PATTERNS = {
    EventKind.GPU_DID_NOT_START: rf"NVRM: GPU ({PCI_ADDRESS}): RmInitAdapter failed"
    r"|NVRM: (?:RmInitAdapter failed|None of the NVIDIA devices)",
    EventKind.ADAPTER_DOWN: rf"mlx5_core ({PCI_ADDRESS}): .{{0,80}}(?:health compromised|Fatal error \d+ detected)",
    EventKind.CRASH: r"Kernel panic - ()|event severity: fatal|Remounting filesystem read-only",
    EventKind.FABRIC_MANAGER_FAILED: r"\[ERROR\] \[tid \d+\] .{0,200}(?:match with driver|failed to configure)()",
    EventKind.NARROW_LINK: rf"\b(?:mlx5_core|nvidia) ({PCI_ADDRESS}): .{{0,60}}PCIe bandwidth, limited by",
    EventKind.PCIE_FATAL: rf"({PCI_ADDRESS}): (?:AER: )?PCIe Bus Error: severity=Uncorrect\w+ \(Fatal\)",
    EventKind.MEMORY_UNCORRECTED: r"EDAC [\w ]{1,20}: \d+ UE ()|hardware memory (?:error|corruption)",
    EventKind.DRIVE_DOWN: r"nvme (nvme\d+): (?:Removing after probe failure|Disabling device after reset failure)",
    EventKind.OOM_KILL: r"[Oo]ut of memory: Kill(?:ed)? process()",
    EventKind.PEERMEM: r"nvidia-peermem .{0,60}ERROR detected invalid context()",
    EventKind.CARRIER_LOST: r"\b(ib\w{1,14}): [Ll]ost carrier",
}
_KNOWN = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}
WORDS = (
    *("xid", "nvrm", "limited by", "error", "edac", "failure", "out of memory", "carrier", "bug:", "oops", "panic"),
    *("compromised", "corruption", "blocked for", "read-only", "is down", "high temp"),
)
"""A line without one of these, in any letter case, matters only if its level says so."""
_SOUNDS_BAD = re.compile(
    r"\b(?:[Ee]rror(?! Record Serialization|s collector)|ERROR|BUG:|Oops|blocked for more than|controller is down"
    r"|High temperature|NVRM: .{0,200}(?:[Ff]ailed|mismatch))"
)


def parse(lines: Iterable[str]) -> KernelLog:
    reader = _Reader()
    for line in lines:
        reader.read(line)
    return KernelLog(tuple(reader.events.values()), reader.kernel_lines, reader.overflowed)


class _Reader:
    def __init__(self) -> None:
        self.events: dict[object, KernelEvent] = {}
        self.kernel_lines = 0
        self.overflowed = False
        self._other_errors = 0
        self._gpu_named_last: str | None = None

    def read(self, line: str) -> None:
        if not line.isascii() or "\x1b" in line:
            line = plain(line)
        stamp = _STAMP.match(line := line.lstrip())
        self.kernel_lines += stamp is not None or line.startswith(("NVRM: ", "Linux version "))
        level, lower = _level(stamp), line.lower()
        is_error = level is not None and level <= _LOWEST_ERROR
        if not (is_error or any(map(lower.__contains__, WORDS))):
            return
        message = line[stamp.end() :] if stamp else line
        if lower.count("xid (") > 1:
            # A paste can lose its line breaks.
            for piece in re.split(r"(?=\bS?Xid \()", message):
                if known := self._recognise(piece):
                    self._add(known, KernelEvent(*known, quoted(piece)))
        elif known := self._recognise(message):
            self._add(known, KernelEvent(*known, quoted(line), 1, _uptime(stamp)))
        elif is_error or "] [ERROR] [tid " in line or (stamp and level is None and _SOUNDS_BAD.search(message)):
            key = re.sub(r"\b[0-9a-fx]*\d[0-9a-fx]*\b|\d+", "0", quoted(message))
            self._other_errors += key not in self.events
            if key in self.events or self._other_errors <= _MOST_OTHER_ERRORS:
                self._add(key, KernelEvent(EventKind.OTHER_ERROR, None, None, "", quoted(line), 1, _uptime(stamp)))

    def _recognise(self, message: str) -> tuple[EventKind, str | None, int | None, str] | None:
        if xid := _XID.search(message):
            kind = EventKind.XID if xid[1] == "Xid" else EventKind.SXID
            return kind, pci_address(xid[2]), int(xid[3]), _qualifier(xid[4])
        if logged := _FABRIC_MANAGER.search(message):
            return EventKind.SXID, pci_address(logged[3]), int(logged[2]), logged[1].replace("-", "")
        # The address can be two lines before the words.
        if named := _NAMES_A_GPU.search(message):
            self._gpu_named_last = pci_address(named[1])
        if "NVRM" in message and "fallen off the bus" in message:
            return EventKind.OFF_THE_BUS, self._gpu_named_last, None, ""
        for kind, pattern in _KNOWN.items():
            if found := pattern.search(message):
                device = found[1] or None
                return kind, pci_address(device) if device and ":" in device else device, None, ""
        return None

    def _add(self, key: object, event: KernelEvent) -> None:
        if (before := self.events.get(key)) is None:
            self.overflowed |= len(self.events) >= _MOST_EVENTS
            if not self.overflowed:
                self.events[key] = event
        elif event.last_uptime is None or before.last_uptime is None or event.last_uptime > before.last_uptime:
            # The journal and the ring buffer both have a recent line, and it counts once.
            self.events[key] = replace(before, count=before.count + 1, last_uptime=event.last_uptime)


def _qualifier(rest: str) -> str:
    if action := re.search(r"recovery action changed from .{0,60} to \w+ \(([\w -]{1,40})\)", rest):
        return action[1].lower()
    if label := re.search(r"\b(Non-?fatal|Fatal)\b", rest):
        return label[1].lower().replace("-", "")
    return "continued" if re.match(r", (Severity|Data)\b", rest) else ""


def _level(stamp: re.Match[str] | None) -> int | None:
    if stamp and (number := stamp["record"] or stamp["priority"]):
        return int(number) % len(_LEVELS)
    return _LEVELS.index(stamp["level"]) if stamp and stamp["level"] in _LEVELS else None


def _uptime(stamp: re.Match[str] | None) -> float | None:
    if stamp and stamp["microseconds"]:
        return int(stamp["microseconds"]) / 1e6
    seconds = stamp and (stamp["uptime"] or stamp["logged_uptime"])
    return float(seconds) if seconds else None
