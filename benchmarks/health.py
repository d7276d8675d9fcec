"""A health sweep of a large lab, a pass of `watch` beside it, and the same probe as Ansible tasks on containers."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import yaml

from benchmarks.measuring import rackctl
from provisioning.lab import remote
from provisioning.lab.containers.node import NodeContainer
from provisioning.lab.spec import Spec
from provisioning.model.clock import Clock
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.site import bundled
from provisioning.site.settings import Health
from provisioning.workflows.node.assessment import Assessment

MOST_SECONDS = 60
LEAST_SPEED_UP = 5
MOST_COST_OF_A_PASS = 1.2
FAULTS = ("gpu.xid", "nvlink.down", "link.fabric_down", "zpool.degraded", "psu.failed")


def sweep(folder: Path, nodes: int, latency: float) -> bool:
    spec = Spec(str(folder), nodes, installed=True, latency=latency)
    faulty = {spec.name(number): FAULTS[number // 10 % len(FAULTS)] for number in range(10, nodes + 1, 10)}
    with remote.running(spec):
        rackctl(folder, "adopt", "--state", "pending", "--yes")
        for name, fault in faulty.items():
            remote.ask(folder, "inject", nodes=[name], fault=fault, part=None)
        run = rackctl(folder, "health")
        document, mib, seconds = run.document, run.mebibytes, run.seconds
        violations = remote.ask(folder)["violations"]
    is_right = {each["name"]: each["detail"] for each in document["nodes"] if each["fit"] != "yes"} == faulty
    counts = dict(Counter(each["fit"] for each in document["nodes"]))
    print(f"{nodes} lab nodes and their BMCs: {seconds:.1f} s (target {MOST_SECONDS}), {mib:.0f} MiB, {counts}")
    print(f"The unfit are exactly those with a fault: {is_right}. Violations: {len(violations)}", flush=True)
    return seconds < MOST_SECONDS and is_right and not violations


def pass_of_watch(folder: Path, nodes: int, latency: float, rounds: int) -> bool:
    with remote.running(Spec(str(folder), nodes, installed=True, latency=latency)):
        rackctl(folder, "adopt", "--state", "pending", "--yes")
        runs = [(rackctl(folder, "health"), rackctl(folder, "watch", "--once", "--act")) for _ in range(rounds)]
    is_quiet = all(each["fit"] == "yes" for pair in runs for run in pair for each in run.document["nodes"])
    health, watch = (
        [statistics.median(getattr(run, key) for run in side) for key in ("seconds", "cpu")]
        for side in zip(*runs, strict=True)
    )
    print(f"{nodes} healthy nodes: health {health[0]:.1f} s, a pass of watch {watch[0]:.1f} s,", end=" ")
    print(f"{watch[0] / health[0]:.2f} times as long and {watch[1] / health[1]:.2f} times the CPU", end=" ")
    print(f"(target {MOST_COST_OF_A_PASS}). All are fit: {is_quiet}", flush=True)
    return is_quiet and all(ours <= MOST_COST_OF_A_PASS * theirs for ours, theirs in zip(watch, health, strict=True))


def write_ansible_files(folder: Path, addresses: list[str], port: int) -> int:
    """With pipelining, shared connections, a fork for each node and no facts: Ansible at its fastest."""
    commands = Assessment(Node("any", ""), Profile(), NodeState(), Health(), None, Clock()).commands()
    tasks = [
        {"name": name, "shell": f"{{% raw %}}{each}{{% endraw %}}", "failed_when": False}
        for name, each in commands.items()
    ]
    environment = {"LIMIT": "30", "ROOT": "sudo -n timeout -k 1 30"}
    play = {"hosts": "all", "gather_facts": False, "environment": environment, "tasks": tasks}
    (folder / "probe.yml").write_text(yaml.safe_dump([play], width=10_000))
    (folder / "hosts.ini").write_text("".join(f"{each} ansible_port={port}\n" for each in addresses))
    (folder / "ansible.cfg").write_text(
        f"[defaults]\nforks={len(addresses)}\nremote_user=ubuntu\nprivate_key_file=key\ninventory=hosts.ini\n"
        "interpreter_python=/usr/bin/python3\nhost_key_checking=false\n[ssh_connection]\npipelining=true\n"
        "ssh_args=-o ControlMaster=auto -o ControlPersist=5s -o UserKnownHostsFile=/dev/null\n"
    )
    return len(commands)


def against_ansible(folder: Path, nodes: int, rounds: int) -> bool:
    folder.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    addresses, port = [f"127.0.1.{number}" for number in range(1, nodes + 1)], None
    with ExitStack() as stack:
        for number, address in enumerate(addresses):
            container = NodeContainer(f"rackctl-bench-{uuid.uuid4().hex[:8]}")
            stack.callback(container.remove)
            port = container.create(f"n{number}", (folder / "key.pub").read_text(), address, port)
        assert port
        (folder / "site.yml").write_text(f"ssh: {{port: {port}, private_key: key}}\n")
        rows = (f"n{number},{address}:9,{address}\n" for number, address in enumerate(addresses))
        (folder / "nodes.csv").write_text("name,bmc,ip\n" + "".join(rows))
        count, ours, theirs = write_ansible_files(folder, addresses, port), [], []
        for _ in range(rounds):
            started = time.monotonic()
            document = rackctl(folder, "health", "--no-bmc").document
            ours.append(time.monotonic() - started)
            if "ssh." in json.dumps([each["cause"] for node in document["nodes"] for each in node["findings"]]):
                sys.exit(f"A container was not reached: {document}")
            started = time.monotonic()
            subprocess.run(
                [bundled.program("ansible-playbook"), "probe.yml"],
                cwd=folder,
                input=b"",
                capture_output=True,
                check=True,
            )
            theirs.append(time.monotonic() - started)
    we, they = statistics.median(ours), statistics.median(theirs)
    print(f"{count} commands on {nodes} containers: rackctl {we:.2f} s, Ansible {they:.1f} s,", end=" ")
    print(f"{they / we:.1f} times as fast (target {LEAST_SPEED_UP})", flush=True)
    return they / we >= LEAST_SPEED_UP


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=511)
    parser.add_argument("--latency", type=float, default=0.2, help="seconds that a BMC takes for a request")
    parser.add_argument("--containers", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        met = [
            sweep(Path(name, "lab"), options.nodes, options.latency),
            pass_of_watch(Path(name, "watched"), options.nodes, options.latency, options.rounds),
            against_ansible(Path(name, "containers"), options.containers, options.rounds),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
