"""What the kernel and the tools for the bus, the adapters and the drives print on a lab server."""

import json
import time
import uuid
import zlib

from provisioning.lab import gpu_tools, xe9680
from provisioning.lab.server import Server


def boot(server: Server) -> str:
    boot_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{server.service_tag} {server.history.posts}")
    return f"{boot_id}\n{1000 + time.monotonic():.2f} 1234.56"


def kernel_log(server: Server) -> str:
    lines = [
        "<6>[    8.328180] pci 0000:02:00.0: 4.000 Gb/s available PCIe bandwidth, limited by 5.0 GT/s PCIe x1 link",
        "<4>[    9.104411] mlx5_core 0000:1a:00.0: mlx5_pcie_event:299:(pid 11): Detected insufficient power on the "
        "PCIe slot (27W).",
        f"<4>[   14.520387] NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  {gpu_tools.driver(server)}",
    ]
    if "nvlink.no_peers" in server.faults:
        complaint = "knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!"
        lines.append(f"<4>[   58.201133] NVRM: {complaint}")
    for fault, message in (
        ("gpu.xid", "119, pid=1, Timeout waiting for RPC from GSP0!"),
        ("gpu.xid_once", "119, pid=1, Timeout waiting for RPC from GSP0!"),
        ("quirk.job_xid", "31, pid=7"),
    ):
        if slot := server.faults.get(fault):
            lines.append(f"<4>[   61.548779] NVRM: Xid (PCI:{gpu_tools.address(slot)[:-2]}): {message}")
    return "\n".join(lines)


def adapter_address(slot: str) -> str:
    return f"0000:{xe9680.INFINIBAND_PORTS.index(slot) * 16 + 0x1A:02x}:00.0"


def adapters(server: Server) -> dict[str, tuple[str, str]]:
    """The name and address of each, by its slot."""
    return {
        slot: (f"mlx5_{index}", adapter_address(slot))
        for index, slot in enumerate(server.build.infiniband_ports)
        if slot != server.faults.get("nic.missing")
    }


def lspci(server: Server) -> str:
    def function(address: str, name: str, port: str = "Endpoint", bus: int = 0, width: int = 16, gt: int = 32) -> str:
        lines = [
            f"{address} {name}",
            *([f"\tBus: primary={address[5:7]}, secondary={bus:02x}, subordinate=ff"] * bool(bus)),
        ]
        lines += [
            f"\tCapabilities: [68] Express (v2) {port}, MSI 00",
            "\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x16, ASPM L1",
        ]
        lines.append(
            f"\t\tLnkSta:\tSpeed {gt}GT/s{' (downgraded)' * (gt < 32)}, Width x{width}{' (downgraded)' * (width < 16)}"
        )
        acs = "+" if gt < 32 or "pcie.acs_on" in server.faults else "-"
        return "\n".join([*lines, *([f"\t\tACSCtl:\tSrcValid{acs} TransBlk-"] * port.endswith("(Slot+)"))])

    bridge, down = "PCI bridge [0604]: Broadcom / LSI PEX890xx PCIe Gen 5 Switch [1000:c030]", "Downstream Port (Slot+)"
    nvswitch, ethernet = (
        "Bridge [0680]: NVIDIA Corporation Device [10de:22a3] (rev a1)",
        "Ethernet controller [0200]: Broadcom",
    )
    found = [function("0000:05:00.0", nvswitch, width=2) if server.build.gpus else function("0000:05:00.0", ethernet)]
    for index, (gpu, adapter) in enumerate(zip(server.build.gpus, server.build.infiniband_ports, strict=True)):
        bus, width = index * 16 + 0x15, 8 if server.faults.get("pcie.degraded") == gpu else 16
        found += [
            function(
                f"0000:{bus:02x}:01.0", "PCI bridge [0604]: Intel Corporation Device", "Root Port (Slot+)", bus + 1
            ),
            function(f"0000:{bus + 1:02x}:00.0", bridge, "Upstream Port", bus + 2),
            # The drive's port is slower and keeps ACS, as it should.
            function(f"0000:{bus + 2:02x}:00.0", bridge, down, bus + 3, 4, 16),
            function(f"0000:{bus + 2:02x}:01.0", bridge, down, bus + 4, width),
            function(f"0000:{bus + 2:02x}:02.0", bridge, down, bus + 5),
        ]
        if gpu in gpu_tools.present(server):
            found.append(
                function(
                    gpu_tools.address(gpu), "3D controller [0302]: NVIDIA Corporation Device [10de:2330]", width=width
                )
            )
        if adapter in adapters(server):
            found.append(
                function(adapters(server)[adapter][1], "Infiniband controller [0207]: Mellanox Technologies MT2910")
            )
    return "\n".join(found) + "\n"


def ports(server: Server) -> str:
    server.link_losses += 3 * ("link.flapping" in server.faults)
    lines = []
    for slot, (name, address) in adapters(server).items():
        is_down = server.faults.get("link.fabric_down") == slot
        active = "2: INIT" if "fabric.no_subnet_manager" in server.faults else "4: ACTIVE"
        files = {
            "fw_ver": server.firmware["connectx"],
            "hca_type": "MT4129",
            "device/uevent": f"PCI_SLOT_NAME={address}",
            "ports/1/state": "1: DOWN" if is_down else active,
            "ports/1/phys_state": "2: Polling" if is_down else "5: LinkUp",
            "ports/1/rate": "10 Gb/sec (4X SDR)" if is_down else "400 Gb/sec (4X NDR)",
            "ports/1/link_layer": "InfiniBand" if server.port_modes_at_last_post[slot] == "IB" else "Ethernet",
            "ports/1/counters/link_downed": min(server.link_losses, 255) * (server.faults.get("link.flapping") == slot),
            "ports/1/counters/port_rcv_errors": 14,
        }
        lines += [f"{name}/{path}:{value}" for path, value in files.items()]
    return "\n".join(lines)


def zpool_status(server: Server) -> str:
    lost = {server.faults.get(fault) for fault in ("zpool.degraded", "drive.failed", "drive.missing")} - {None}
    state = "DEGRADED" if lost else "ONLINE"
    rows = [
        ("NAME", "STATE     READ WRITE CKSUM"),
        *((name, f"{state:<8}     0     0     0") for name in ("tank", "  raidz1-0")),
    ]
    for disk in (each for each in server.build.disks if not each.is_for_the_system):
        name, was = f"nvme-{disk.model.replace(' ', '_')}_{disk.serial}", ""
        if disk.slot in lost and disk.slot in server.faults_at_last_post.values():
            # A member that was not there when the pool was imported goes by its GUID.
            name, was = str(zlib.crc32(name.encode()) ** 2), f"  was /dev/disk/by-id/{name}-part1"
        rows.append((f"    {name}", f"{'UNAVAIL' if disk.slot in lost else 'ONLINE':<8}     0     0     0{was}"))
    table = "\n".join(f"\t{name:<52}  {rest}" for name, rest in rows)
    return f"  pool: tank\n state: {state}\nconfig:\n\n{table}\n\nerrors: No known data errors"


def mdstat(server: Server) -> str:
    system, lines = server.system, ["Personalities : [raid1] "]
    if system and system.mirror:
        members = {
            f"nvme{server.build.disks.index(disk)}n1p2[{at}]": disk.slot != server.faults.get("raid.degraded")
            for at, disk in enumerate((system.root, system.mirror))
            if disk in server.disks
        }
        listed = " ".join(name + "(F)" * (not works) for name, works in members.items())
        state = f"[2/{sum(members.values())}] [{'U' * sum(members.values()):_<2}]"
        lines += [f"md0 : active raid1 {listed}", f"      937034752 blocks super 1.2 {state}", "      "]
    return "\n".join([*lines, "unused devices: <none>"])


def smart(server: Server) -> str:
    log = {"critical_warning": 0, "available_spare": 100, "available_spare_threshold": 10, "media_errors": 0}
    # smartctl's compact JSON ends without a line break.
    return "".join(
        f"/dev/nvme{index} timed out\n"
        if server.faults.get("drive.hung") == disk.slot
        else json.dumps(
            {
                "smartctl": {"exit_status": 0},
                "device": {"name": f"/dev/nvme{index}"},
                "model_name": disk.model,
                "serial_number": disk.serial,
                "smart_status": {"passed": True},
                "nvme_smart_health_information_log": log,
            }
        )
        for index, disk in enumerate(server.disks)
    )


def df(server: Server) -> str:
    used = 98 if "disk.full" in server.faults else 12
    return (
        "Filesystem     Type     1024-blocks     Used   Available Capacity Mounted on\n"
        f"/dev/nvme3n1p2 ext4       459000000 {used * 4590000} {(100 - used) * 4590000}      {used}% /\n"
        "/dev/loop0     squashfs       65536    65536           0     100% /snap/core20/2318\n"
        "tank           zfs      25000000000      256 24999999744       1% /data"
    )


def units(server: Server) -> str:
    states = {"fabricmanager": "failed" if "fabric_manager.down" in server.faults else "active"}
    return "\n\n".join(
        f"Id=nvidia-{name}.service\nActiveState={states.get(name, 'active')}\nActiveEnterTimestampMonotonic={at}000000"
        for at, name in enumerate(("fabricmanager", "dcgm", "dcgm-exporter"), 40)
    )


def modules(server: Server) -> str:
    assert server.system
    return (
        f"/proc/sys/kernel/osrelease:{server.system.software.kernel}\n"
        "/proc/driver/nvidia/version:NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  "
        f"{gpu_tools.driver(server)}\n"
        "/sys/module/mlx5_core/version:25.10-1.7.1\n/sys/module/nvidia_peermem/initstate:live"
    )


CPU = "\n".join(f"processor\t: {each}\ncpu MHz\t\t: 2000.000" for each in range(224))
