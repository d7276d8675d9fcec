"""Answers Ansible for a simulated node, which runs no module: it gives Ubuntu's facts, and calls all else unchanged."""

import json
import re
from pathlib import Path
from typing import Any

import asyncssh

from provisioning.lab.server import Server, System


def _facts(server: Server, system: System) -> dict[str, Any]:
    facts = {
        "distribution": "Ubuntu",
        "distribution_release": system.series,
        "distribution_version": system.release,
        "distribution_major_version": system.release.partition(".")[0],
        "os_family": "Debian",
        "system": "Linux",
        "architecture": "x86_64",
        "kernel": system.software.kernel,
        "service_mgr": "systemd",
        "pkg_mgr": "apt",
        **dict.fromkeys(("hostname", "nodename", "fqdn"), system.hostname),
        "default_ipv4": {"address": system.address, "macaddress": system.mac},
        "all_ipv4_addresses": [system.address],
        "product_name": server.build.model,
        "product_serial": server.service_tag,
        "processor_vcpus": 224,
        "memtotal_mb": 2048 * 1024,
    }
    return {f"ansible_{name}": each for name, each in facts.items()}


async def answer(process: asyncssh.SSHServerProcess[str], server: Server, system: System, uploads: Path) -> None:
    """`uploads` is the root of its SFTP server."""
    command = process.command or ""
    if said := re.search(r"BECOME-SUCCESS-\w+", command):
        process.stdout.write(f"{said[0]}\n")
    if scratch := re.search(r"echo (ansible-tmp-[\d.-]+)=", command):
        (uploads / scratch[1]).mkdir(mode=0o700, parents=True)
        process.stdout.write(f"{scratch[1]}=/{scratch[1]}\n")
    elif removed := re.search(r"rm -f -r /(ansible-tmp-[\d.-]+)", command):
        for path in (*(uploads / removed[1]).glob("*"), uploads / removed[1]):
            path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
    elif "python" in command:
        # Without pipelining, the module is in a file that the command names.
        named = re.search(r"AnsiballZ_(\w+)", command) or re.search(
            r"module_fqn='[\w.]*?(\w+)'", await process.stdin.read()
        )
        result: dict[str, Any] = {"changed": False, "rc": 0, "stdout": "", "stderr": "", "stat": {"exists": False}}
        result |= {"ansible_facts": _facts(server, system)} if named and named[1] == "setup" else {}
        process.stdout.write(json.dumps(result | {"msg": "This is a simulated node, and the module was not run."}))
    elif "echo ~" in command:
        process.stdout.write("/home/ubuntu\n")
    process.exit(0)
