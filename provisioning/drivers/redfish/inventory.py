"""Reads a whole server, for an audit, a health check or triage. Writes nothing."""

from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from provisioning.drivers.redfish import parts
from provisioning.drivers.redfish.control import Control, boot_progress
from provisioning.drivers.redfish.fields import Resource, health, link, number, power, text
from provisioning.drivers.redfish.logs import read_log
from provisioning.drivers.redfish.network import NetworkReader
from provisioning.drivers.redfish.oem import dell
from provisioning.drivers.redfish.parts import read_cooling, read_drives, read_gpus, read_psus
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.redfish.tree import READ_FAILURES, Tree
from provisioning.model.hardware import Cooling, Hardware, Health, Link, Nic, NicKind, Power
from provisioning.model.names import natural_order
from provisioning.model.triage import Evidence

Sections = dict[str, Callable[[], Any]]


def read_hardware(session: Session) -> Hardware:
    """Raises a BmcError only if not even the system can be read. Any other gap is named in `unreadable`."""
    tree = Tree(session)
    with ThreadPoolExecutor(session.transport.access.requests_at_once) as pool:
        # The one read that need not wait for the system. If it fails, its section says so.
        pool.submit(parts.firmware_entries, tree)
        return _read_server(Server(tree), pool)


def read_vitals(session: Session) -> tuple[Hardware, Cooling]:
    """What is wrong now, in few requests. The parts are read only if the system is not well."""
    server = Server(Tree(session))
    system, cooling = server.system, read_cooling(server)
    # The health of a GPU baseboard that is a system of its own is not rolled up into the host's.
    if _health(system) is not Health.OK or any(_health(each) not in (Health.OK, None) for each in server.systems):
        return read_hardware(session), cooling
    faults = dell.current_faults(server.tree, server.manager()) if server.is_dell else None
    return Hardware(server.service_tag, power=power(system), health=Health.OK, faults=faults), cooling


def _read_server(server: Server, pool: ThreadPoolExecutor) -> Hardware:
    system, network = server.system, NetworkReader(server)
    reading = {name: pool.submit(read) for name, read in _sections(server, network).items()}
    # The ports' last requests need not wait for the other sections.
    ports, _ = _results({name: reading[name].result for name in ("nics", "neighbours")})
    if (nics := ports.get("nics")) and server.is_dell:
        nics = [dell.with_neighbour(nic, ports.get("neighbours", {})) for nic in nics]
        nics = tuple(pool.map(network.with_last_known_link, nics) if power(system) is Power.ON else nics)
    found, unreadable = _results({name: each.result for name, each in reading.items()})
    found.pop("neighbours", None)
    found["nics"] = nics
    if network.problem:
        unreadable["nics"] = network.problem
    for name in ("gpus", "dimms", "drives", "firmware"):
        if found.get(name):
            found[name] = tuple(sorted(found[name], key=lambda part: natural_order(part.id)))
    return Hardware(
        bios_version=text(system, "BiosVersion"),
        power=_power_throughout(server, nics or ()),
        health=_health(system),
        memory_gib=number(system, "MemorySummary", "TotalSystemMemoryGiB") or None,
        failing_subsystems=dell.failing_subsystems(system),
        board_serial=text(system, "SerialNumber") if server.is_dell else None,
        portless_adapters=tuple(network.portless_adapters),
        unreadable=unreadable,
        **found,
    )


def _power_throughout(server: Server, nics: Sequence[Nic]) -> Power | None:
    """A server that was switched off during the reading has lost its links, and no cable is to blame."""
    state, ports = power(server.system), [each for each in nics if each.kind is NicKind.ETHERNET]
    if state is Power.ON and ports and not any(each.link is Link.UP for each in ports) and (uri := link(server.system)):
        with suppress(*READ_FAILURES):
            return power(server.tree.session.get(uri))
    return state


def _sections(server: Server, network: NetworkReader) -> Sections:
    """The longest chains of requests start first, which keeps both connections busy to the end."""
    tree = server.tree
    return {
        "nics": network.read,
        "faults": lambda: dell.current_faults(tree, server.manager()) if server.is_dell else None,
        "drives": lambda: read_drives(server),
        "firmware": lambda: parts.firmware(server),
        "neighbours": lambda: dell.neighbours(tree, server.system, server.manager()) if server.is_dell else {},
        "gpus": lambda: read_gpus(server),
        "dimms": lambda: parts.dimms(server),
        "psus": lambda: read_psus(server),
        "bios": lambda: parts.bios(server),
        "bmc_version": lambda: text(server.manager(), "FirmwareVersion"),
        "service_tag": lambda: server.service_tag,
        "manufacturer": lambda: server.nameplate("Manufacturer"),
        "model": lambda: server.nameplate("Model"),
    }


def _health(system: Resource) -> Health | None:
    reported = (health(system), health(system, "Status", "HealthRollup"))
    return max(filter(None, reported), key=list(Health).index, default=None)


def _results(sections: Sections) -> tuple[dict[str, Any], dict[str, str]]:
    """What each section gave, and why the others could not be read."""
    found, unreadable = {}, {}
    for name, read in sections.items():
        try:
            found[name] = read()
        except READ_FAILURES as error:
            unreadable[name] = str(error)
    return found, unreadable


def read_evidence(control: Control, *, only: Container[str] | None = None) -> Evidence:
    """All that a BMC can tell about a failure, or `only` the named fields. A part that cannot be read is only a gap."""
    server = control.server()
    sections: Sections = {
        "log": lambda: read_log(server),
        "post": control.post_progress,
        "hardware": lambda: read_hardware(control.session),
        "cooling": lambda: read_cooling(server),
        "slots": lambda: dell.pci_slots(server.tree, server.system) if server.is_dell else {},
    }
    found, unreadable = _results({name: read for name, read in sections.items() if only is None or name in only})
    # Asking an iDRAC about POST takes a POST request, which a user who may only read is refused.
    found.setdefault("post", boot_progress(server.system))
    return Evidence(**found, gaps=tuple(f"BMC ({name}): {error}" for name, error in unreadable.items()))
