"""What the burn-in's tests print on a lab server. They end at once, and their speeds are assumptions."""

import json
import re
from collections.abc import Mapping

from provisioning.lab import gpu_tools, system_tools
from provisioning.lab.server import Server

# By the fault: the test, the status, and the message's id, severity and words. The JSON prints a warning as Fail.
_DCGM_MESSAGES = {
    "gpu.diagnostic_failed": ("targeted_power", "Fail", 63, 4, "Max power did not reach the target"),
    "gpu.diagnostic_incomplete": ("memory", "Pass", 56, 4, "Couldn't allocate at least 75.0% of GPU memory"),
    "quirk.dcgm_warns": ("software", "Fail", 28, 5, "Found CUDA performance-limiting environment variable"),
}
_WITHOUT_CUDA = """\
ib_write_bw: unrecognized option '--use_cuda_bus_id={gpu}'
 Invalid Command or flag.
 Please check command line and run again.

Usage:
  ib_write_bw            start a server and wait for connection"""


def stress(server: Server, command: str, by_address: Mapping[str, Server]) -> tuple[int, str]:
    def lines(*events: Mapping[str, object]) -> str:
        return "\n".join(f"rackctl-stress {json.dumps(each)}" for each in events)

    if "node.runs_job" in server.faults:
        server.referee.record("jobs", server.name, "it was put under load while it ran a job")
    if "node.lacks_pytorch" in server.faults:
        return 1, "PyTorch cannot be used here: No module named 'torch'"
    hosts = command.partition(" --hosts ")[2].split()
    start = {"event": "start", "loaded": 0 if hosts else len(gpu_tools.present(server)), "reduces": True}
    faults = {fault for host in hosts if host in by_address for fault in by_address[host].faults}
    if "collective.failed" in faults or not all(host in by_address for host in hosts):
        return 1, lines(
            start, {"event": "failed", "index": 0, "error": "DistBackendError: NCCL error: remote process exited"}
        )
    share = 0.9 if "driver.slow" in server.faults else 1
    devices = [
        {
            "event": "device",
            "index": index,
            "tflops": 410 if server.faults.get("gpu.slow") == slot else (650 + 3 * index) * share,
            "wrong_products": 3 * (server.faults.get("gpu.corrupts") == slot),
            "wrong_words": 0,
        }
        for index, slot in enumerate(() if hosts else gpu_tools.present(server))
    ]
    speed = 190 if "collective.slow" in faults else 370 if hosts else 470
    return 0, lines(start, *devices, {"event": "all_reduce", "speed": speed, "wrong": 0, "bytes": 2**32})


def diagnostic(server: Server) -> tuple[int, str]:
    tests, has_failed = [], False
    for fault, (name, status, error_id, severity, words) in _DCGM_MESSAGES.items():
        warning = {"error_id": error_id, "error_severity": severity, "warning": words}
        results = [
            {"entity_group": "GPU", "entity_id": index, "status": "Pass"}
            | ({"status": status, "warnings": [warning]} if slot == server.faults.get(fault) else {})
            for index, slot in enumerate(gpu_tools.present(server))
        ]
        tests.append({"name": name, "results": results})
        has_failed |= fault in server.faults and status == "Fail"
    report = {"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    return 226 if has_failed else 0, json.dumps(report, indent=1)


def rdma_write(server: Server, command: str) -> tuple[int, str]:
    device, gpu = re.findall(r"-d (\S+) .*?--use_cuda_bus_id=(\S+)", command)[0]
    if "rdma.no_cuda" in server.faults:
        return 0, _WITHOUT_CUDA.format(gpu=gpu)
    slot, address = next((slot, at) for slot, (name, at) in system_tools.adapters(server).items() if name == device)
    shares_a_switch = gpu[:6] == address[:6]
    gbit = 388.1 if shares_a_switch and server.faults.get("rdma.slow") != slot else 120.4
    return 0, _bandwidth(gbit)


def fabric_write(server: Server, command: str) -> tuple[int, str]:
    """Both ways together. Nothing crosses the fabric, and its counters stay as they are."""
    if "node.runs_job" in server.faults:
        server.referee.record("jobs", server.name, "it was put under load while it ran a job")
    if "rdma.no_perftest" in server.faults:
        return 127, "ib_write_bw: error while loading shared libraries: libcuda.so.1: cannot open shared object file"
    device = re.findall(r"\|\| device=(\w+)", command)[0]
    slot = next((slot for slot, (name, _) in system_tools.adapters(server).items() if name == device), None)
    if slot is None:
        return 1, f"IB device {device} not found"
    return 0, _bandwidth(120.4 if server.faults.get("rdma.slow") == slot else 388.1)


def _bandwidth(gbit: float) -> str:
    return (
        " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"
        f" 8388608    173500           0.00               {gbit}  \t\t   0.005783"
    )
