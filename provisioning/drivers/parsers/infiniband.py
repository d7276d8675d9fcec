"""A host's InfiniBand ports, from `ibstat`, `ibstatus`, or the files under /sys/class/infiniband."""

import re
from collections import defaultdict
from collections.abc import Mapping

from provisioning.drivers.parsers.spelling import NUMBER, quoted, whole
from provisioning.model.readings.devices import Port, Ports

IBSTAT_HEADING = r"^ *CA:? '([\w.-]{1,64})'"
IBSTATUS_HEADING = r"^ *Infiniband device '([\w.-]{1,64})' port (\d{1,3}) status"
_STATES = ("down", "init", "initializing", "armed", "active")


def parse_ibstat(text: str) -> Ports:
    pieces = re.split(IBSTAT_HEADING, text, flags=re.MULTILINE)
    ports = []
    for device, body in zip(pieces[1::2], pieces[2::2], strict=True):
        head, *rest = re.split(r"^[ \t]*Port (\d{1,3}):", body, flags=re.MULTILINE)
        adapter = _values(head)
        # An adapter that is cut off before its ports still counts, with nothing known.
        for number, lines in list(zip(rest[::2], rest[1::2], strict=True)) or [("1", "")]:
            ports.append(_port(device, number, adapter | _values(lines)))
    complaints = tuple(map(quoted, re.findall(r"ib(?:panic|warn): .*", text)))
    if not ports:
        raise ValueError(complaints[0] if complaints else "it lists no adapter")
    return Ports(tuple(ports), complaints)


def parse_ibstatus(text: str) -> Ports:
    pieces = re.split(IBSTATUS_HEADING, text, flags=re.MULTILINE)
    if len(pieces) == 1:
        raise ValueError("it lists no port")
    blocks = zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
    return Ports(tuple(_port(device, number, _values(body)) for device, number, body in blocks))


def parse_sysfs(text: str) -> Ports:
    """Lines of `path:value`, as grep prints them."""
    adapters: dict[str, dict[str, str]] = defaultdict(dict)
    ports: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for line in text.splitlines():
        path, _, value = line.removeprefix("/sys/class/infiniband/").partition(":")
        match path.split("/"):
            case [device, "device", "uevent"] if value.startswith("PCI_SLOT_NAME="):
                adapters[device]["address"] = value.partition("=")[2]
            case [device, name]:
                adapters[device][name.replace("_", " ")] = value
            case [device, "ports", number, name]:
                ports[device, number][name.replace("_", " ")] = value
            case [device, "ports", number, "counters", name]:
                ports[device, number][f"counter {name}"] = value
    if not ports and text.strip():
        raise ValueError("it lists no port")
    return Ports(tuple(_port(device, number, adapters[device] | own) for (device, number), own in ports.items()))


def _values(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.splitlines())
    return {key.strip().lower().replace("_", " "): value for key, _, value in pairs}


def _port(device: str, number: str, values: Mapping[str, str]) -> Port:
    def value(*keys: str) -> str | None:
        return next((re.sub(r"^\d+: ", "", quoted(values[key])) or None for key in keys if key in values), None)

    state, rate = (value("state") or "").lower(), re.match(NUMBER, value("rate") or "")
    counters = {key.removeprefix("counter "): whole(text) for key, text in values.items() if key.startswith("counter ")}
    return Port(
        quoted(device if number == "1" else f"{device}/{number}"),
        state.removesuffix("ializing") if state in _STATES else None,
        value("physical state", "phys state"),
        float(rate[0]) if rate else None,
        {"infiniband": "infiniband", "ib": "infiniband", "ethernet": "ethernet"}.get(
            (value("link layer") or "").lower()
        ),
        value("ca type", "hca type"),
        value("firmware version", "fw ver"),
        values.get("address"),
        {name: count for name, count in counters.items() if count is not None},
    )
