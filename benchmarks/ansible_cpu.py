"""The controller's CPU for each converged node: stock ansible-playbook, rackctl, and rackctl through two relays."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import yaml

from provisioning.lab import remote
from provisioning.lab.spec import Spec
from provisioning.site import bundled
from tests.relay_containers import install_ansible, running_relay

RACKCTL = bundled.program("rackctl")
TARGETS = {"rackctl": 0.8, "relays": 0.25}


def measure(command: list[str], site: Path, **environment: str) -> tuple[float, float, str]:
    """CPU seconds, wall seconds and output."""
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("cpu_of.py"), *command],
        cwd=site,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-4000:]}")
    return float(done.stdout), time.monotonic() - started, done.stderr


def stock(site: Path, nodes: int) -> tuple[float, float]:
    (site / "stock.cfg").write_text(f"[defaults]\nroles_path = {bundled.ROLES}\n")
    command = [bundled.program("ansible-playbook"), "--inventory=stock.json", str(bundled.SITE_PLAYBOOK)]
    cpu, wall, said = measure(command, site, ANSIBLE_CONFIG=str(site / "stock.cfg"))
    recaps = re.findall(r"ok=(\d+) +changed=0 .* skipped=(\d+)", said)
    if len(recaps) != nodes:
        sys.exit(f"The nodes were not converged:\n{said[-2000:]}")
    print(f"A converged node ran {recaps[0][0]} tasks and skipped {recaps[0][1]}.", flush=True)
    return cpu, wall


def configure(site: Path, relays: list[dict[str, object]]) -> tuple[float, float]:
    settings = yaml.safe_load((site / "site.yml").read_text())
    settings["ansible"] |= {"relays": relays, "relay_timeout": 120}
    (site / "site.yml").write_text(yaml.safe_dump(settings))
    cpu, wall, said = measure([RACKCTL, "configure", "--yes"], site)
    if "No task changed anything" not in said or "relay.lost" in said:
        sys.exit(f"The nodes were not converged, or a relay was lost:\n{said[-2000:]}")
    return cpu, wall


def write_static_inventory(site: Path) -> None:
    """So that the stock run is not charged for `rackctl inventory`."""
    listed = json.loads(subprocess.run([RACKCTL, "inventory"], cwd=site, capture_output=True, check=True).stdout)
    (site / "stock.json").write_text(json.dumps({"nodes": {"hosts": listed["_meta"]["hostvars"]}, "state_held": {}}))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds: dict[str, list[tuple[float, float]]] = {"stock": [], "rackctl": [], "relays": []}
    with ExitStack() as stack:
        site = (folder := Path(stack.enter_context(tempfile.TemporaryDirectory()))) / "site"
        stack.enter_context(remote.running(Spec(str(site), nodes=options.nodes, speed=600, containers=True)))
        cpu, wall, _ = measure([RACKCTL, "up", "--yes"], site)
        print(f"The first bring-up took {wall:.0f} s, and {cpu / options.nodes:.1f} s of CPU a node.", flush=True)
        write_static_inventory(site)
        ansible = install_ansible(folder / "ansible")
        relays = [stack.enter_context(running_relay(ansible, site / "lab/id_ed25519")).setting for _ in range(2)]
        for _ in range(options.rounds):
            rounds["stock"].append(stock(site, options.nodes))
            rounds["rackctl"].append(configure(site, []))
            rounds["relays"].append(configure(site, relays))
    each = {name: [cpu / options.nodes for cpu, _ in runs] for name, runs in rounds.items()}
    shares = {name: statistics.median(cpus) / statistics.median(each["stock"]) for name, cpus in each.items()}
    for name, cpus in each.items():
        cpu, wall = statistics.median(cpus), statistics.median(wall for _, wall in rounds[name])
        print(
            f"{name:8} {cpu:5.2f} s of CPU a node ({min(cpus):.2f} to {max(cpus):.2f}), {shares[name]:4.0%} of stock, "
            f"{wall:.0f} s in all. CPU minutes for 511 nodes: {cpu * 511 / 60:.0f}; for 2,048: {cpu * 2048 / 60:.0f}."
        )
    missed = [name for name, target in TARGETS.items() if shares[name] > target]
    print(f"Missed the target: {', '.join(missed)}" if missed else "Both targets are met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
