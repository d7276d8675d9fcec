"""The JSON of the lab's MAAS, with the keys that MAAS 3.4.10 has."""

import base64
import time
from collections.abc import Iterable
from typing import Any

from provisioning.lab.maas.addresses import Holder
from provisioning.lab.maas.networks import RACK_ID, IpRange, Networks, Subnet, Vlan
from provisioning.lab.maas.records import (
    KERNELS,
    STATUS_CODES,
    BlockDevice,
    Event,
    Interface,
    Link,
    Record,
    ScriptRun,
    Setup,
    Volume,
)

API = "/MAAS/api/2.0"
Body = dict[str, Any]
_TESTS = (
    "cpu_test",
    "memory_test",
    "storage_test",
    "network_test",
    "interface_test",
    "other_test",
    "testing",
    "commissioning",
)
_HARDWARE = {
    "system": ("vendor", "product", "family", "version", "sku", "serial"),
    "cpu": ("model",),
    "mainboard": ("vendor", "product", "serial", "version", "firmware_vendor", "firmware_date", "firmware_version"),
    "chassis": ("vendor", "type", "serial", "version"),
}


def _named(kind: str, name: str, **more: object) -> Body:
    return {"id": 0, "name": name, "resource_uri": f"{API}/{kind}/0/", **more}


def _node(system_id: str, hostname: str, kind: str, serial: str = "Unknown") -> Body:
    """What machines and controllers have in common."""
    hardware = {f"{part}_{key}": "Unknown" for part, keys in _HARDWARE.items() for key in keys}
    return {
        **{f"{test}_status": -1 for test in _TESTS},
        **{f"{test}_status_name": "Unknown" for test in _TESTS},
        **dict.fromkeys(f"current_{stage}_result_id" for stage in ("commissioning", "testing", "installation")),
        **dict.fromkeys(("hardware_uuid", "swap_size", "status_action")),
        **dict.fromkeys(("cpu_count", "cpu_speed", "memory", "node_type"), 0),
        **dict.fromkeys(("description", "osystem", "distro_series", "power_type"), ""),
        "system_id": system_id,
        "hostname": hostname,
        "fqdn": f"{hostname}.maas",
        "architecture": "amd64/generic",
        "node_type_name": "Machine",
        "power_state": "unknown",
        "tag_names": [],
        "ip_addresses": [],
        "interface_set": [],
        "hardware_info": hardware | {"system_serial": serial},
        "domain": _named("domains", "maas", authoritative=True, ttl=None, resource_record_count=0, is_default=True),
        "zone": _named("zones", "default", description=""),
        "resource_uri": f"{API}/{kind}/{system_id}/",
    }


def machine(record: Record, setup: Setup) -> Body:
    interfaces = [interface(record, each, setup) for each in record.interfaces]
    disks = [block_device(record, each) for each in record.disks]
    physical = [each | {"firmware_version": None} for each in disks]
    virtual = [virtual_device(record, record.array)] if record.array else []
    # Until it is deployed, a machine shows the address that it had while commissioning.
    address = record.address or next((each.leased for each in record.interfaces if each.leased), None)
    return _node(record.system_id, record.hostname, "machines", record.serial) | {
        **dict.fromkeys(
            ("sync_interval", "next_sync", "last_sync", "pod", "parent", "address_ttl", "virtualmachine_id")
        ),
        **dict.fromkeys(("ephemeral_deploy", "disable_ipv4", "enable_hw_sync"), False),
        **{key: [] for key in ("bcaches", "cache_sets", "volume_groups", "special_filesystems")},
        "raids": [{"system_id": record.system_id, "id": each["id"], "__incomplete__": True} for each in virtual],
        "virtualblockdevice_set": virtual,
        "status": STATUS_CODES[record.status],
        "status_name": record.status,
        "status_message": record.events[-1].type if record.events else None,
        "owner": record.owner,
        "owner_data": record.annotations,
        "workload_annotations": record.annotations,
        "locked": record.locked,
        "netboot": record.netboot,
        "power_type": record.power_type,
        "osystem": "ubuntu" if record.series else "",
        "distro_series": record.series,
        "hwe_kernel": record.kernel,
        "commissioning_status_name": _outcome(record.results.get("commissioning")),
        "min_hwe_kernel": "",
        "bios_boot_method": "uefi" if disks else None,
        "current_installation_result_id": record.installation_id,
        "ip_addresses": [address] if address else [],
        "default_gateways": {"ipv4": _default_gateway(record), "ipv6": {"gateway_ip": None, "link_id": None}},
        "interface_set": interfaces,
        "boot_interface": next((each for each in interfaces if each["mac_address"] == record.boot_mac), interfaces[0]),
        "blockdevice_set": physical + virtual,
        "physicalblockdevice_set": physical,
        "boot_disk": physical[record.disks.index(record.boot_disk)] if record.boot_disk else None,
        "storage": sum(each.size for each in record.disks) / 1e6,
        "numanode_set": [{"index": 0, "memory": 0, "cores": [], "hugepages_set": []}],
        "pool": _named("resourcepool", "default", description="Default pool"),
    }


def _outcome(runs: list[ScriptRun] | None) -> str:
    return "Pending" if runs is None else "Passed" if all(each.passed for each in runs) else "Failed"


def _default_gateway(record: Record) -> Body:
    link = record.gateway_link
    if link and link.subnet and any(link in each.links for each in record.interfaces):
        return {"gateway_ip": str(link.subnet.gateway), "link_id": link.id}
    return {"gateway_ip": None, "link_id": None}


def _use(volume: Volume) -> Body:
    own = {"fstype": volume.fstype, "label": "", "uuid": "", "mount_point": volume.mount_point, "mount_options": None}
    used_for = f"{volume.fstype} formatted filesystem" if volume.fstype else "Unused"
    return {"id": volume.id, "size": volume.size, "used_for": used_for, "filesystem": own if volume.fstype else None}


def partition(record: Record, disk: BlockDevice, volume: Volume) -> Body:
    return _use(volume) | {
        "device_id": disk.id,
        "system_id": record.system_id,
        "uuid": f"{disk.serial}-{volume.id}",
        "bootable": volume.bootable,
        "tags": [],
        "type": "partition",
        "path": f"/dev/disk/by-dname/{disk.name}-part{disk.partitions.index(volume) + 1}",
        "resource_uri": f"{API}/nodes/{record.system_id}/blockdevices/{disk.id}/partition/{volume.id}",
    }


def block_device(record: Record, disk: BlockDevice) -> Body:
    used = sum(each.size for each in disk.partitions)
    return {
        **vars(disk),
        **dict.fromkeys(("uuid", "filesystem", "storage_pool")),
        "system_id": record.system_id,
        "id_path": f"/dev/disk/by-id/nvme-{disk.model.replace(' ', '_')}_{disk.serial}",
        "path": f"/dev/disk/by-dname/{disk.name}",
        "type": "physical",
        "block_size": 512,
        "numa_node": 0,
        "tags": ["ssd"],
        "partitions": [partition(record, disk, each) for each in disk.partitions],
        "partition_table_type": "GPT" if used else None,
        "used_for": f"GPT partitioned with {len(disk.partitions)} partitions" if used else "Unused",
        "used_size": used,
        "available_size": disk.size - used,
        "resource_uri": f"{API}/nodes/{record.system_id}/blockdevices/{disk.id}/",
    }


def virtual_device(record: Record, array: Volume) -> Body:
    own = block_device(record, BlockDevice(array.id, "md0", "", "", array.size)) | _use(array)
    return own | dict.fromkeys(("model", "serial", "id_path", "numa_node")) | {"type": "virtual", "tags": []}


def raid(record: Record, array: Volume) -> Body:
    members = [
        partition(record, disk, each) for disk in record.disks for each in disk.partitions if each.fstype == "raid"
    ]
    return _named(f"nodes/{record.system_id}/raid", "md0", level="raid-1", uuid="", human_size="", size=array.size) | {
        "system_id": record.system_id,
        "devices": members,
        "spare_devices": [],
        "virtual_device": virtual_device(record, array),
    }


def interface(record: Record, port: Interface, setup: Setup) -> Body:
    links = [
        {"id": link.id, "mode": link.mode}
        | ({"subnet": subnet(link.subnet)} if link.subnet else {})
        | ({"ip_address": link.ip} if link.ip else {})
        for link in port.links
    ]
    return {
        **dict.fromkeys(("vendor", "product", "firmware_version")),
        **dict.fromkeys(("interface_speed", "link_speed", "sriov_max_vf", "numa_node"), 0),
        "tags": [],
        "parents": list(port.parents),
        "children": [each.name for each in record.interfaces if port.name in each.parents],
        "id": port.id,
        "name": port.name,
        "mac_address": port.mac,
        "system_id": record.system_id,
        "type": port.kind,
        "enabled": True,
        "link_connected": True,
        "effective_mtu": port.params.get("mtu") or (port.vlan.mtu if port.vlan else 1500),
        "params": port.params,
        "links": links,
        "vlan": port.vlan and vlan(port.vlan),
        "discovered": [{"subnet": subnet(setup.networks.boot), "ip_address": port.leased}] if port.leased else None,
        "resource_uri": f"{API}/nodes/{record.system_id}/interfaces/{port.id}/",
    }


def vlan(of: Vlan) -> Body:
    return _named("vlans", str(of.vid or "untagged"), secondary_rack=None, space="undefined") | {
        **{key: getattr(of, key) for key in ("id", "vid", "mtu", "dhcp_on", "primary_rack", "external_dhcp")},
        "fabric": f"fabric-{of.fabric}",
        "fabric_id": of.fabric,
        "relay_vlan": of.relay and vlan(of.relay),
    }


def fabric(number: int, vlans: Iterable[Vlan]) -> Body:
    own = [vlan(each) for each in vlans if each.fabric == number]
    return _named("fabrics", f"fabric-{number}", id=number, class_type=None, vlans=own)


def subnet(of: Subnet) -> Body:
    return _named("subnets", str(of.network)) | {
        **dict.fromkeys(("allow_dns", "allow_proxy", "managed"), True),
        "id": of.id,
        "cidr": str(of.network),
        "vlan": vlan(of.vlan),
        "gateway_ip": of.gateway and str(of.gateway),
        "description": "",
        "space": "undefined",
        "rdns_mode": 2,
        "active_discovery": False,
        "dns_servers": of.dns_servers,
        "disabled_boot_architectures": [],
    }


def ip_range(networks: Networks, of: IpRange) -> Body:
    within = networks.subnet_of(of.first)
    own = {"id": of.id, "user": None, "comment": of.comment, "resource_uri": f"{API}/ipranges/{of.id}/"}
    return {
        "type": of.kind,
        "start_ip": str(of.first),
        "end_ip": str(of.last),
        "subnet": within and subnet(within),
        **own,
    }


def user(name: str, *, is_admin: bool) -> Body:
    own = {"email": f"{name}@example.com", "is_local": True, "resource_uri": f"{API}/users/{name}/"}
    return {"username": name, "is_superuser": is_admin, **own}


def boot_source() -> Body:
    blank = dict.fromkeys(("created", "updated", "keyring_filename", "keyring_data"), "")
    return {"id": 1, "url": "http://images.example.com/stable/", "resource_uri": f"{API}/boot-sources/1/", **blank}


def selection(number: int, series: str) -> Body:
    own = {"id": number, "boot_source_id": 1, "resource_uri": f"{API}/boot-sources/1/selections/{number}/"}
    return {"os": "ubuntu", "release": series, "arches": ["amd64"], "subarches": ["*"], "labels": ["*"], **own}


def held_address(ip: str, holder: Holder | None) -> Body:
    """Without a holder it is the rack's."""
    system_id, hostname = (holder[0].system_id, holder[0].hostname) if holder else (RACK_ID, RACK_ID)
    summary = {
        "system_id": system_id,
        "node_type": 0 if holder else 4,
        "fqdn": f"{hostname}.maas",
        "hostname": hostname,
        "is_container": False,
        "via": holder[1].name if holder else "eth0",
    }
    is_automatic = holder is not None and holder[2].mode == "auto"
    return {"ip": ip, "alloc_type": int(not is_automatic), "created": "", "updated": "", "node_summary": summary}


def boot_resource(setup: Setup, number: int) -> Body:
    series, kernel = setup.resources[number]
    platform = dict.fromkeys(("platform", "subarches", "supported_platforms"), "generic")
    own = {"id": number, "type": "Synced", "architecture": f"amd64/{kernel}", "last_deployed": None}
    return _named("boot-resources", f"ubuntu/{series}", **own, **platform)


def boot_resource_sets(setup: Setup, number: int) -> Body:
    is_complete = setup.resources[number][0] not in setup.downloading
    return {"20240101": {"version": "20240101", "label": "stable", "size": 2048, "complete": is_complete, "files": {}}}


def rack_controller(setup: Setup) -> Body:
    state = "running" if setup.rack_connected else "dead"
    services = [{"name": name, "status": state, "status_info": ""} for name in ("rackd", "dhcpd", "tftp", "http")]
    own = {"node_type": 2, "node_type_name": "Rack controller", "version": setup.version, "service_set": services}
    link = Link(1, "static", setup.networks.boot, setup.networks.rack_address)
    port = Interface(1, "eth0", "52:54:00:00:00:01", [link], vlan=setup.networks.boot.vlan)
    ports = [interface(Record(RACK_ID, RACK_ID, "", [port], None), port, setup)]
    return _node(RACK_ID, RACK_ID, "rackcontrollers") | own | {"interface_set": ports}


def rack_images(setup: Setup) -> Body:
    """From 3.5 on it asks no rack, and repeats the region's list."""
    asks_the_rack = setup.release < (3, 5)
    listed = [each for each in setup.rack_images if each not in setup.downloading] if asks_the_rack else setup.images
    images = [{"name": f"ubuntu/{each}", "architecture": "amd64", "subarches": list(KERNELS[each])} for each in listed]
    connected = setup.rack_connected or not asks_the_rack
    return {
        "images": images if connected else [],
        "connected": connected,
        "status": "synced" if connected else "unknown",
    }


def event(record: Record, happened: Event) -> Body:
    created = time.strftime("%a, %d %b. %Y %H:%M:%S", time.gmtime(happened.at))
    said = {key: getattr(happened, key) for key in ("id", "type", "description", "level")}
    return {"username": "unknown", "node": record.system_id, "hostname": record.hostname, "created": created, **said}


def _script_result(run: ScriptRun) -> Body:
    output = base64.b64encode(run.output.encode()).decode()
    disk = run.disk and {key: getattr(run.disk, key) for key in ("id", "name", "model", "serial")}
    return {
        **dict.fromkeys(
            ("created", "updated", "started", "ended", "starttime", "endtime", "script_id", "script_revision_id")
        ),
        **dict.fromkeys(("runtime", "estimated_runtime", "stderr", "result"), ""),
        "id": run.id,
        "name": run.name,
        "status": 2 if run.passed else 3,
        "status_name": "Passed" if run.passed else "Failed",
        "exit_status": int(not run.passed),
        "parameters": {"storage": {"type": "storage", "value": disk}} if disk else {},
        "suppressed": False,
        "output": output,
        "stdout": output,
    }


def script_set(record: Record, stage: str, runs: list[ScriptRun]) -> Body:
    run = next((each for each in runs if not each.passed), runs[0])
    return {
        **dict.fromkeys(("last_ping", "started", "ended")),
        "id": run.id,
        "system_id": record.system_id,
        "type": 0,
        "type_name": stage.capitalize(),
        "runtime": "",
        # The set says Aborted where one of its scripts has Failed.
        "status": 2 if run.passed else 5,
        "status_name": "Passed" if run.passed else "Aborted",
        "results": list(map(_script_result, runs)),
        "resource_uri": f"{API}/nodes/{record.system_id}/results/{run.id}/",
    }


def installer_config(record: Record, disks: list[BlockDevice]) -> Body:
    config: list[Body] = [
        {
            "id": disk.name,
            "name": disk.name,
            "model": disk.model,
            "serial": disk.serial,
            "type": "disk",
            "wipe": "superblock",
        }
        | ({"grub_device": True, "ptable": "gpt"} if disk in record.root_disks else {})
        for disk in disks
    ]
    parts = {disk.name: f"{disk.name}-part2" for disk in record.root_disks}
    config += [{"id": part, "type": "partition", "device": name, "number": 2} for name, part in parts.items()]
    if record.array:
        config.append({"id": "md0", "name": "md0", "type": "raid", "raidlevel": 1, "devices": list(parts.values())})
    for root in ["md0"] if record.array else parts.values():
        config += [
            {"id": f"{root}_format", "type": "format", "volume": root, "fstype": "ext4"},
            {"id": f"{root}_mount", "type": "mount", "device": f"{root}_format", "path": "/"},
        ]
    return {"storage": {"version": 1, "config": config}}
