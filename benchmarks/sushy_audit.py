"""Reads with sushy, as it comes, what `rackctl audit` reads. Run it in a lab's site folder."""

import csv
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sushy


def read(row: dict[str, str]) -> dict[str, object]:
    login = sushy.auth.SessionAuth("root", Path("lab/bmc-password").read_text())
    root = sushy.Sushy(f"https://{row['bmc']}/redfish/v1", auth=login, verify=False)
    try:
        system = root.get_system()
        chassis, manager = system.chassis[0], system.managers[0]
        macs = {each.mac_address for each in system.ethernet_interfaces.get_members()}
        links = []
        for adapter in chassis.network_adapters.get_members():
            macs |= {each.ethernet.mac_address for each in adapter.network_device_functions.get_members()}
            links += [each.link_status for each in adapter.network_ports.get_members()]
        return {
            "name": row["name"],
            "versions": [system.sku, system.bios_version, manager.firmware_version],
            "nics": [{"mac": mac.lower()} for mac in macs],
            "links": list(map(str, links)),
            "processors": [each.model for each in system.processors.get_members()],
            "memory_gib": system.memory_summary.size_gib,
            "drives": [drive.serial_number for each in system.storage.get_members() for drive in each.drives],
            "psus": [each.name for each in chassis.power.power_supplies],
            "firmware": [each.version for each in root.get_update_service().firmware_inventory.get_members()],
            "bios": system.bios.attributes,
        }
    finally:
        login.close()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = list(csv.DictReader(Path("nodes.csv").read_text().splitlines()))
    with ThreadPoolExecutor(len(rows)) as pool:
        print(json.dumps({"nodes": list(pool.map(read, rows))}))
