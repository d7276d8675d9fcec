"""What it costs to plan a software rollout, and to configure only what has changed."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.ansible_cpu import RACKCTL, measure, stock, write_static_inventory
from benchmarks.measuring import rackctl
from provisioning.lab import remote
from provisioning.lab.spec import Spec

MOST_COST_OF_A_PLAN = 2
MOST_SHARES = {"one variable": 0.2, "no change": 0.03}


def plan_beside_health(site: Path, nodes: int, latency: float, rounds: int) -> bool:
    with remote.running(Spec(str(site), nodes, speed=1200, installed=True, latency=latency)):
        rackctl(site, "adopt", "--state", "pending", "--yes")
        rackctl(site, "configure", "--yes")
        (site / "group_vars/all.yml").write_text("nvidia_driver_version: 580.126.20\n")
        runs = [
            (rackctl(site, "health"), rackctl(site, "software", "plan"), rackctl(site, "status")) for _ in range(rounds)
        ]
    groups = runs[-1][1].document["plan"]["groups"]
    is_right = [(each["nodes"], each["roles"]) for each in groups] == [
        (f"gpu[001-{nodes:03}]", ["nvidia_driver", "dcgm_exporter"])
    ]
    health, plan, status = (statistics.median(run.seconds for run in each) for each in zip(*runs, strict=True))
    print(
        f"{nodes} nodes: health {health:.1f} s, software plan {plan:.1f} s, {plan / health:.2f} times as long", end=" "
    )
    print(f"(target {MOST_COST_OF_A_PLAN}); status {status:.2f} s. The plan is right: {is_right}", flush=True)
    return is_right and plan < MOST_COST_OF_A_PLAN * health


def changed_beside_stock(site: Path, nodes: int) -> bool:
    with remote.running(Spec(str(site), nodes=nodes, speed=600, containers=True)):
        measure([RACKCTL, "up", "--yes"], site)
        write_static_inventory(site)
        whole, _ = stock(site, nodes)
        costs, command = {}, [RACKCTL, "configure", "--changed", "--yes"]
        (site / "group_vars/all.yml").write_text("node_exporter_disabled_collectors: [loadavg]\n")
        costs["one variable"], _, changed = measure(command, site)
        costs["no change"], _, idle = measure(command, site)
    is_right = "Set the exporter's arguments" in changed and "Skip, up to date" in idle and "Configure:" not in idle
    print(f"{nodes} containers: stock Ansible's full run takes {whole:.1f} s of CPU. The work is right: {is_right}")
    for name, cpu in costs.items():
        print(f"configure --changed, {name}: {cpu:.1f} s, {cpu / whole:.1%} of that (target {MOST_SHARES[name]:.0%})")
    return is_right and all(cpu <= MOST_SHARES[name] * whole for name, cpu in costs.items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=511, help="0 leaves that part out")
    parser.add_argument("--containers", type=int, default=10, help="0 leaves that part out")
    parser.add_argument("--latency", type=float, default=0.2, help="seconds that a BMC takes for a request")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        met = [
            not options.nodes or plan_beside_health(Path(name, "lab"), options.nodes, options.latency, options.rounds),
            not options.containers or changed_beside_stock(Path(name, "containers"), options.containers),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
