"""What nvidia-smi prints on a lab server. The layout is that of driver 590 on an H100, and the values are made up."""

import gzip
from collections.abc import Callable

from provisioning.lab import xe9680
from provisioning.lab.server import Server
from provisioning.lab.software import Software

VBIOS = "96.00.A5.00.01"
_LINKS = 18
_NOT_IN_MIG_MODE = "\nNvlink queries are not supported for Devices in MIG mode"
_REPORT = """\
GPU {address}
    Product Name : {model}
    Product Architecture : Hopper
    Display Mode : Requested functionality has been deprecated
    Persistence Mode : Enabled
    MIG Mode
        Current : {mig}
        Pending : {mig}
    Serial Number : {serial}
    VBIOS Version : {vbios}
    GPU Recovery Action : None
    PCI
        Bus Id : {address}
        GPU Link Info
            PCIe Generation
                Max : 5
                Current : 5
            Link Width
                Max : 16x
                Current : {width}x
        Replays Since Reset : 9
    Fan Speed : N/A
    Clocks Event Reasons
        Idle : {idle}
        SW Power Cap : Not Active
        HW Slowdown : Not Active
            HW Thermal Slowdown : Not Active
            HW Power Brake Slowdown : Not Active
        SW Thermal Slowdown : Not Active
    Utilization
        GPU : {use} %
    ECC Mode
        Current : Enabled
        Pending : Enabled
    ECC Errors
        Volatile
            SRAM Uncorrectable Parity : 0
            DRAM Correctable : 2
            DRAM Uncorrectable : 0
        Aggregate
            DRAM Uncorrectable : 1
            SRAM Threshold Exceeded : No
    Remapped Rows
        Uncorrectable Error : 1
        Pending : No
        Remapping Failure Occurred : {remap_failed}
    Temperature
        GPU Current Temp : 34 C
    Fabric
        State : Completed
        Status : Success
        CliqueId : 0
{unread}    Processes : None
"""
# A real report is about this long, and a sweep should cost what it really does.
_UNREAD = "    Clocks\n" + "".join(f"        {f'Domain {each}':<42} : 1980 MHz\n" for each in range(180))
_ALIGNED = "\n".join(
    f"{key:<50} : {value}" if value else key
    for key, _, value in (line.partition(" : ") for line in _REPORT.split("\n"))
)


def address(slot: str) -> str:
    return f"0000:{xe9680.GPUS.index(slot) * 16 + 0x19:02x}:00.0"


def driver(server: Server) -> str:
    return (server.system.software if server.system else Software()).driver


def present(server: Server) -> list[str]:
    return [slot for slot in server.build.gpus if slot != server.faults.get("gpu.missing")]


def _in_mig_mode(server: Server) -> str | None:
    return server.faults.get("quirk.mig_mode")


def report(server: Server) -> str:
    is_busy = "node.runs_job" in server.faults or "gpu.in_use" in server.faults
    blocks = [
        _ALIGNED.format(
            address=f"0000{address(slot).upper()}",
            model=xe9680.GPU_MODEL,
            serial=server.build.serial(slot),
            vbios=VBIOS,
            width=8 if server.faults.get("pcie.degraded") == slot else 16,
            idle="Not Active" if is_busy else "Active",
            use=100 * is_busy,
            remap_failed="Yes" if server.faults.get("gpu.failed") == slot else "No",
            mig="Enabled" if slot == _in_mig_mode(server) else "Disabled",
            unread=_UNREAD,
        )
        for slot in present(server)
    ]
    head = f"\n==============NVSMI LOG==============\n\nDriver Version : {driver(server)}\n"
    return f"{head}\nAttached GPUs : {len(blocks)}\n" + "\n".join(blocks)


def headings(server: Server) -> dict[str, str]:
    return {
        slot: f"GPU {index}: {xe9680.GPU_MODEL} (UUID: GPU-{server.build.serial(slot)})"
        for index, slot in enumerate(present(server))
    }


def nvlink_status(server: Server) -> str:
    def speed(slot: str, link: int) -> str:
        return "<inactive>" if (server.faults.get("nvlink.down"), 7) == (slot, link) else "26.562 GB/s"

    return _for_each_gpu(
        server, lambda slot: "".join(f"\n\t Link {link}: {speed(slot, link)}" for link in range(_LINKS))
    )


def _for_each_gpu(server: Server, links_of: Callable[[str], str]) -> str:
    return "\n".join(
        heading + (_NOT_IN_MIG_MODE if slot == _in_mig_mode(server) else links_of(slot))
        for slot, heading in headings(server).items()
    )


def nvlink_errors(server: Server) -> str:
    kinds = ("Replay", "Recovery", "CRC")
    counters = "".join(f"\n\t Link {link}: {kind} Errors: 0" for link in range(_LINKS) for kind in kinds)
    return _for_each_gpu(server, lambda _: counters)


def topology(server: Server) -> str:
    def path(*ends: str) -> str:
        return "SYS" if _in_mig_mode(server) in ends else f"NV{_LINKS - (server.faults.get('nvlink.down') in ends)}"

    slots = present(server)
    rows = [["", *(f"GPU{index}" for index in range(len(slots))), "NIC0", "CPU Affinity"]]
    for index, slot in enumerate(slots):
        cells = (" X " if other == slot else path(slot, other) for other in slots)
        rows.append([f"GPU{index}", *cells, "SYS", "0-55"])
    return "\x1b[4m" + "\n".join(map("\t".join, rows)) + "\n\nLegend:\n\n  X    = Self"


def metrics(server: Server) -> str:
    return "\n".join(
        f'DCGM_FI_DEV_SM_CLOCK{{gpu="{index}",UUID="GPU-{server.build.serial(slot)}"}} 1980'
        for index, slot in enumerate(present(server))
    )


def bug_report(server: Server, *, safe_mode: bool) -> tuple[int, bytes]:
    """The exit status and the file. A hung GPU holds it up until its deadline, unless it is in its safe mode."""
    if "node.runs_job" in server.faults and not safe_mode:
        server.referee.record("jobs", server.name, "nvidia-bug-report ran beside a job, and may have hung the node")
    hangs = "gpu.hung" in server.faults and not safe_mode
    text = f"Synthetic report of {server.name}\n" + ("" if hangs or safe_mode else report(server))
    return 124 if hangs else 0, gzip.compress(text.encode())
