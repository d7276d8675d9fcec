"""`lspci`, with or without -D, -nn and -vv."""

import re
from dataclasses import replace

from provisioning.drivers.parsers.spelling import NUMBER, pci_address, quoted
from provisioning.model.readings.devices import PciFunction, PciKind, PciLink

HEADING = r"^ *((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) ([A-Za-z0-9][^:\n]{2,70}: .*)"
_KINDS = {
    PciKind.GPU: re.compile(r"(3D|VGA compatible) controller.*(NVIDIA|\b10de:)"),
    PciKind.NVSWITCH: re.compile(r"Bridge\b.*(NVIDIA|\b10de:)"),
    PciKind.INFINIBAND: re.compile(r"Infiniband controller(?!.*Virtual Function)"),
    PciKind.RDMA_ETHERNET: re.compile(r"Ethernet controller(?!.*Virtual Function).*(Mellanox|\b15b3:)"),
}


def parse(text: str) -> tuple[PciFunction, ...]:
    pieces = re.split(HEADING, text, flags=re.MULTILINE)
    functions, bridge_to_bus = {}, {}
    for spelled, name, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        address = pci_address(spelled)
        functions[address] = _function(address, name, body)
        if bus := re.search(r"Bus: primary=\w+, secondary=([0-9a-f]{2})", body):
            bridge_to_bus[address.partition(":")[0], bus[1]] = address
    if not functions:
        raise ValueError("it lists no PCI device")

    def parent(address: str) -> str | None:
        domain, bus, _ = address.split(":")
        bridge = bridge_to_bus.get((domain, bus))
        # Buses are numbered outward, so anything else is an unconfigured bridge, and could form a loop.
        return bridge if bridge and bridge.split(":")[1] < bus else None

    return tuple(replace(each, parent=parent(address)) for address, each in functions.items())


def _function(address: str, name: str, body: str) -> PciFunction:
    def link(label: str) -> PciLink | None:
        found = re.search(rf"{label}:.{{0,30}}Speed (?:({NUMBER})GT/s|unknown).{{0,30}}Width x(\d{{1,2}})[ ,\n]", body)
        return PciLink(float(found[1] or 0), int(found[2])) if found else None

    slot = re.search(r"Physical Slot: (\S{1,20})", body)
    return PciFunction(
        address,
        next((kind for kind, pattern in _KINDS.items() if pattern.match(name[:300])), PciKind.OTHER),
        quoted(name),
        answers="(rev ff)" not in name and "Unknown header type 7f" not in body,
        is_detailed=re.search(r"^[ \t]+(Control|Capabilities|LnkCap|LnkSta):", body, re.MULTILINE) is not None,
        faces_down=re.search(r"Express \(v\d\) (Root|Downstream) Port", body) is not None,
        capability=link("LnkCap"),
        link=link("LnkSta"),
        is_narrowed=re.search(r"LnkSta:.{0,60}Width x\d+ \(downgraded", body) is not None,
        acs=re.search(r"ACSCtl:.{0,80}(SrcValid|ReqRedir|CmpltRedir)\+", body) is not None,
        slot=slot[1] if slot else None,
    )
