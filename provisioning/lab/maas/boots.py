"""What a server does when it boots from the lab's MAAS."""

from provisioning.lab import clock, xe9680
from provisioning.lab.maas.records import BlockDevice, Link, Record, ScriptRun
from provisioning.lab.maas.region import Region
from provisioning.lab.server import RELEASES, NetworkDevice, Server, System

_NO_MIRROR = (
    "E: Failed to fetch http://mirror.example.com/ubuntu/pool/main/l/linux-meta/linux-generic_5.15.0_amd64.deb  "
    "Could not connect to mirror.example.com:80 (192.0.2.80), connection timed out"
)
_COMPLAINTS = {
    "mirror.unreachable": _NO_MIRROR,
    "quirk.mirror_down_once": _NO_MIRROR,
    "clock.skewed": "E: Release file for http://mirror.example.com/ubuntu/dists/jammy-updates/InRelease is not valid "
    "yet (invalid for another 41min 7s). Updates for this repository will not be applied.",
    "install.failed": "An error occured handling 'nvme0n1': OSError - [Errno 5] Input/output error",
}
_CANNOT_OPEN, _DISK_FAILING = 2, 8
"""Exit statuses of smartctl."""
USB_NIC = "idrac"
# As in a real log, the reason is far from the end.
_TRACEBACK = [
    *(f'  File "/curtin/curtin/util.py", line {line}, in subp' for line in range(270, 290)),
    "curtin: Installation failed with exception: Unexpected error while running command.",
]


def boot_from_maas(region: Region, server: Server, mac: str) -> bool:
    """False if the server is left to boot from its disk."""
    if not (region.setup.networks.boot.vlan.dhcp_on and region.setup.rack_connected):
        return False
    record = region.records_by_mac.get(mac)
    if record:
        _move_to_the_boot_vlan(region, record, mac)
    if record and record.status in ("Deploying", "Deployed") and not record.netboot:
        # A boot that is sent to the local disk logs no event.
        return False
    if record:
        region.log(record, "Performing PXE boot")
    if record is None or record.status == "New":
        server.then(1, lambda: _enlist(region, server, mac))
    elif record.status == "Commissioning":
        server.then(clock.COMMISSIONING - 1, lambda: _commission(region, server, mac))
    elif record.status == "Deploying":
        _start_installer(region, server, record)
    else:
        server.then(1, server.power_off)
    return True


def _move_to_the_boot_vlan(region: Region, record: Record, mac: str) -> None:
    port, record.boot_mac = next(each for each in record.interfaces if each.mac == mac), mac
    boot = region.setup.networks.boot.vlan
    if port.vlan is not boot and not (port.vlan and port.vlan.relay):
        port.vlan, port.links = boot, []


def enlist_unasked(region: Region, server: Server, mac: str) -> Record:
    server.history.enlisted_itself += 1
    others = (each for each in map(server.build.mac, xe9680.ETHERNET_PORTS) if each not in region.records_by_mac)
    record = region.records_by_mac.get(mac) or region.create("", [mac, *others], "ipmi")
    record.power_type = "ipmi"
    return record


def _enlist(region: Region, server: Server, mac: str) -> None:
    record = enlist_unasked(region, server, mac)
    if record.status == "New":
        record.is_enlisting = True
        region.move(record, "Commissioning", None)

    def finish() -> None:
        if record.status == "Commissioning" and record.owner is None:
            take_inventory(region, server, record, mac)
            record.is_enlisting = False
            region.move(record, "New", None)
        server.power_off()

    server.then(clock.COMMISSIONING, finish)


def _commission(region: Region, server: Server, mac: str) -> None:
    record = region.records_by_mac.get(mac)
    if record is None or record.status != "Commissioning":
        server.power_off()
        return
    server.history.commissionings += 1
    passed = "commission.failed" not in server.faults
    output = "ok\n" if passed else "lshw: segmentation fault\n"
    record.results["commissioning"] = [ScriptRun(region.next_id(), "50-maas-01-commissioning", passed, output)]
    if not passed:
        record.owner = None
        region.fail(record, "Failed commissioning", "Commissioning failed.")
        return
    if record.configures_bmc:
        record.power_type = "ipmi"
    take_inventory(region, server, record, mac)
    record.status = "Testing"
    server.then(1, lambda: _finish_tests(region, server, record))


def _test_disk(region: Region, server: Server, disk: BlockDevice) -> ScriptRun:
    slot = next(each.slot for each in server.disks if each.serial == disk.serial)
    if server.faults.get("drive.fails_smart") == slot:
        code = _DISK_FAILING
    elif "commission.test_failed" in server.faults:
        code = _CANNOT_OPEN
    else:
        return ScriptRun(region.next_id(), "smartctl-validate", True, "SUCCESS: SMART validation has PASSED\n", disk)
    output = f"FAILURE: SMART tests have FAILED for: /dev/{disk.name}\nThe test exited with return code {code}!\n"
    return ScriptRun(region.next_id(), "smartctl-validate", False, output, disk)


def _finish_tests(region: Region, server: Server, record: Record) -> None:
    record.results["testing"] = [_test_disk(region, server, disk) for disk in record.disks]
    if record.status == "Testing" and all(each.passed for each in record.results["testing"]):
        region.move(record, "New" if record.is_enlisting else "Ready", None)
        record.is_enlisting = False
    elif record.status == "Testing":
        region.fail(record, "Failed testing", "Testing failed.")
    # Ready is reported before the server is off.
    server.then(0.5, server.power_off)


def take_inventory(region: Region, server: Server, record: Record, boot_mac: str) -> None:
    """Brings back deleted disks, and resets the layout and the addresses."""
    record.serial, record.boot_mac = server.service_tag, boot_mac
    known = {disk.serial: disk.id for disk in record.disks}
    boot_serial = record.boot_disk.serial if record.boot_disk else None
    found = [
        BlockDevice(known.get(disk.serial) or region.next_id(), f"nvme{index}n1", disk.model, disk.serial, disk.size)
        for index, disk in enumerate(server.disks)
    ]
    record.disks = sorted(found, key=lambda disk: disk.id)
    record.boot_disk = next((disk for disk in record.disks if disk.serial == boot_serial), record.disks[0])
    region.lay_out(record, record.boot_disk)
    if not record.keeps_network:
        _reset_network(region, server, record, boot_mac)


def _reset_network(region: Region, server: Server, record: Record, boot_mac: str) -> None:
    record.interfaces = [each for each in record.interfaces if each.kind == "physical"]
    usb_mac = f"{boot_mac[:-2]}ee"
    for mac in [*map(server.build.mac, xe9680.ETHERNET_PORTS), *[usb_mac] * ("quirk.usb_nic" in server.faults)]:
        if mac not in region.records_by_mac:
            region.add_interface(record, mac)
    networks, mode = region.setup.networks, region.setup.boot_link_mode
    first_lease = networks.ranges_of("dynamic", networks.boot)[0].first
    for index, interface in enumerate(record.interfaces):
        boots = interface.mac == boot_mac
        interface.name, interface.params = USB_NIC if interface.mac == usb_mac else f"eno{index + 1}", {}
        interface.vlan = networks.boot.vlan if boots else networks.uncabled
        is_linked = boots and mode != "link_up"
        interface.links = [
            Link(region.next_id(), mode, networks.boot) if is_linked else Link(region.next_id(), "link_up")
        ]
        interface.leased = str(first_lease + server.build.number) if boots else None


def installer_disks(record: Record) -> list[BlockDevice]:
    """Every disk that MAAS has a record of."""
    server = record.server
    if server is None or "drive.data_at_risk" not in server.faults:
        return record.disks
    extra = next(disk for disk in server.disks if not disk.is_for_the_system)
    return [*record.disks, BlockDevice(0, "extra", extra.model, extra.serial, extra.size)]


def network_devices(record: Record) -> list[NetworkDevice]:
    """As the installer sets them up."""
    found, used = [], {name for each in record.interfaces for name in each.parents}
    for each in (each for each in record.interfaces if each.name in used or any(one.ip for one in each.links)):
        mtu = int(str(each.params.get("mtu") or (each.vlan.mtu if each.vlan else 1500)))
        device = NetworkDevice(each.name, each.kind, each.mac, mtu, each.parents, each.vlan.vid if each.vlan else 0)
        for link in (one for one in each.links if one.ip and one.subnet):
            assert link.subnet
            device.address, device.gateway = link.ip, str(link.subnet.gateway or "") or None
            device.has_the_default_route = link is record.gateway_link
        found.append(device)
    return found


def _start_installer(region: Region, server: Server, record: Record) -> None:
    if not record.installer_config_was_read:
        region.referee.record("data", server.name, "the installer was booted without a look at its configuration")
    record.installer_config_was_read = False
    server.history.installs += 1
    named = {disk.serial for disk in installer_disks(record)}
    for disk in (each for each in server.disks if each.serial in named):
        server.history.wiped.add(disk.slot)
        if not disk.is_for_the_system:
            region.referee.record("data", server.name, f"the installer wiped the data disk {disk.slot}")
    server.system = None
    server.faults.pop("quirk.bond_in_netplan", None)
    installation = record.installation_id

    def finish() -> None:
        if record.status == "Deploying" and record.installation_id == installation:
            _finish_install(region, server, record)

    server.then(clock.INSTALL, finish)


def _finish_install(region: Region, server: Server, record: Record) -> None:
    root = [disk for disk in server.disks if any(disk.serial == each.serial for each in record.root_disks)]
    complaints = [words for fault, words in _COMPLAINTS.items() if fault in server.faults]
    server.faults.pop("quirk.mirror_down_once", None)
    failed = not root or len(root) < len(record.root_disks) or bool(complaints)
    log = "\n".join(["curtin: Installation started.", *complaints, *(_TRACEBACK if failed else ["Finished."]), ""])
    record.results["installation"] = [ScriptRun(region.next_id(), "/tmp/install.log", not failed, log)]
    if failed:
        region.fail(
            record, "Failed deployment", "Installation failed (refer to the installation log for more information)."
        )
        return

    def report_deployed() -> None:
        # The BMC's USB device is gone by now, and cloud-init waits for it.
        if record.status == "Deploying" and not any(each.name == USB_NIC for each in record.interfaces):
            region.move(record, "Deployed", record.owner)

    keys = tuple(region.setup.ssh_keys)
    server.system = System(record.hostname, RELEASES[record.series], root[0], record.address, keys, report_deployed)
    server.system.mac = server.build.mac(server.build.cabled_port)
    server.system.mirror, server.system.devices = next(iter(root[1:]), None), network_devices(record)
    # The installer puts first the entry that it was booted from.
    server.bios.order.sort(key=lambda option: option == xe9680.BOOT_CARD)
    record.netboot = False
    region.log(record, "Rebooting")
    server.restart()
