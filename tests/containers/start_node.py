"""Usage: start_node.py NAME KEY_FILE. Starts a node's container, and prints its SSH port on 127.0.0.1."""

import subprocess
import sys
from pathlib import Path

from provisioning.lab.containers.node import NodeContainer

if __name__ == "__main__":
    name, key = sys.argv[1:]
    if not Path(key).exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    print(NodeContainer(name).create("node", Path(f"{key}.pub").read_text()))
