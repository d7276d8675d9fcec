"""Causes and evidence in words for somebody who does not know rackctl."""

import re

_PROBLEMS = {
    "cable.missing": "An internal cable is not detected",
    "drive.failed": "A drive has failed",
    "drive.hung": "A drive stops answering",
    "drive.missing": "A drive is not detected",
    "fabric_manager.not_ready": "The NVLink fabric does not come up",
    "fan.failed": "A fan has failed",
    "gpu.corrupts": "A GPU computes wrong results",
    "gpu.diagnostic_failed": "A GPU fails NVIDIA's DCGM diagnostic",
    "gpu.ecc_errors": "A GPU has uncorrectable memory errors",
    "gpu.failed": "A GPU has failed",
    "gpu.hung": "The GPUs stop answering",
    "gpu.lost": "A GPU has fallen off the PCIe bus",
    "gpu.missing": "A GPU is not detected",
    "gpu.needs_reset": "A GPU keeps asking for a reset",
    "gpu.overheating": "A GPU overheats",
    "gpu.power_brake": "A GPU is slowed by the power brake",
    "gpu.xid": "A GPU reports an Xid error",
    "hardware.fault": "The BMC reports a hardware fault",
    "kernel.crashed": "The operating system's kernel has crashed",
    "memory.failed": "A memory module has failed",
    "memory.missing": "Memory is not detected",
    "nic.hung": "A network adapter stops answering",
    "nic.missing": "A network adapter is not detected",
    "nvlink.degraded": "An NVLink runs below its speed",
    "nvlink.down": "An NVLink is down",
    "nvlink.no_peers": "The GPUs cannot find each other over NVLink",
    "nvswitch.sxid": "An NVSwitch reports an SXid error",
    "pcie.degraded": "A PCIe link runs below its width or speed",
    "pcie.error": "A PCIe device reports errors",
    "post.halted": "POST halts at a prompt",
    "psu.failed": "A power supply has failed",
    "zpool.degraded": "A drive has dropped out of its ZFS pool",
}
_WORDS = {
    **{each.lower(): each for each in ("BIOS", "BMC", "CPU", "GPU", "NVLink", "PCIe", "RDMA")},
    "psu": "power supply",
    "nic": "network adapter",
    "zpool": "ZFS pool",
}
_PHRASES = {
    r"^so [a-z0-9_]+\.[a-z0-9_]+: ": "as a result: ",
    r"\bthe profile says\b": "it should be",
    r"^this is new since the rollout$": "this is new since the change below",
}


def problem_of(cause: str) -> str:
    if known := _PROBLEMS.get(cause):
        return known
    part, _, what = cause.replace("_", " ").partition(".")
    said = f"{_WORDS.get(part, part)}: {what}"
    return said[0].upper() + said[1:]


def plainly(line: str) -> str:
    for pattern, words in _PHRASES.items():
        line = re.sub(pattern, words, line)
    return line
