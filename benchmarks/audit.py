"""Times `rackctl audit` beside sushy with a thread for each BMC, on copies of a captured R750.

Each side runs as a process of its own, start-up included, against the same lab. They take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provisioning.lab import remote
from provisioning.lab.spec import Spec

HERE = Path(__file__).resolve().parent
REFERENCE = Path(os.environ.get("RACKCTL_REFERENCE") or HERE.parent.parent / "shared")
TARGET = 6


def measure(command: list[str], site: Path) -> tuple[float, float, dict[str, list[str]]]:
    """Seconds, requests for each BMC, and the MACs that were found."""

    def requests() -> float:
        return statistics.mean(each["requests"] for each in remote.ask(site)["bmcs"].values())

    # sushy opens a connection for each request and loads the trust store for each, which makes it several times slower.
    no_trust_store = {name: value for name, value in os.environ.items() if not name.endswith("CA_BUNDLE")}
    no_trust_store |= {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": os.devnull}
    before, started = requests(), time.monotonic()
    output = subprocess.run(command, cwd=site, env=no_trust_store, check=True, capture_output=True).stdout
    seconds = time.monotonic() - started
    macs = {node["name"]: sorted(nic["mac"] for nic in node["nics"]) for node in json.loads(output)["nodes"]}
    return seconds, requests() - before, macs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bmcs", type=int, default=64)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tree", type=Path, default=REFERENCE / "redfish/trees/dell-r750-6.00.30.00.json")
    options = parser.parse_args()
    if not options.tree.exists():
        parser.error(f"{options.tree} is not there; name a captured tree with --tree")
    commands = {
        "rackctl": [sys.executable, "-m", "provisioning.cli", "audit", "--json"],
        "sushy": [sys.executable, str(HERE / "sushy_audit.py")],
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        remote.running(Spec(folder, options.bmcs, latency=options.latency, tree=str(options.tree.resolve()))),
    ):
        rounds = [{name: measure(each, Path(folder)) for name, each in commands.items()} for _ in range(options.rounds)]
    if any(each["rackctl"][2] != each["sushy"][2] for each in rounds):
        sys.exit("The two sides did not find the same MACs.")
    medians = {}
    for name in commands:
        seconds = [each[name][0] for each in rounds]
        medians[name] = statistics.median(seconds)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"{name:8} median {medians[name]:6.2f} s ({spread}), {rounds[0][name][1]:.0f} requests a BMC")
    ratio = medians["sushy"] / medians["rackctl"]
    print(f"{options.bmcs} BMCs at {options.latency} s a request: {ratio:.1f} times as fast; the target is {TARGET}.")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
