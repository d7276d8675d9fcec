"""A QEMU machine whose NVMe drives, the OS disk among them, come up in another order at each boot."""

import hashlib
import os
import random
import socket
import subprocess
from pathlib import Path

from tests.harness import wait_until

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rackctl"
DRIVE_BYTES = 2 * 2**30


class Machine:
    def __init__(self, folder):
        self.folder, self._chance, self._qemu = folder, random.Random(3), None
        self._image = CACHE / f"system-{hashlib.sha256((HERE / 'build-system').read_bytes()).hexdigest()[:8]}"
        subprocess.run([HERE / "build-kernel", CACHE / "kernel"], check=True)
        subprocess.run([HERE / "build-system", CACHE / "kernel", self._image], check=True)
        self.key = Path(f"{self._image}.key")
        (folder / "drives").mkdir()

    def install_os(self):
        subprocess.run(["cp", "--sparse=always", self._image, self.folder / "drives/OS"], check=True)

    def fit(self, serial):
        with (self.folder / "drives" / serial).open("wb") as drive:
            drive.truncate(DRIVE_BYTES)

    def pull(self, serial):
        (self.folder / "drives" / serial).unlink()

    def power_on(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        drives = sorted((self.folder / "drives").iterdir())
        self._chance.shuffle(drives)
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-m", "4096", "-smp", "2", "-display", "none"),
            *("-kernel", CACHE / "kernel/vmlinuz", "-initrd", CACHE / "kernel/initrd"),
            *("-append", "root=LABEL=os rw console=ttyS0 mitigations=off", "-serial", f"file:{self.folder}/console"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            *("-device", "virtio-rng-pci"),
        ]
        for drive in drives:
            command += ["-drive", f"file={drive},format=raw,if=none,id={drive.name},cache=unsafe"]
            command += ["-device", f"nvme,drive={drive.name},serial={drive.name}"]
        self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(lambda: self._qemu.poll() is not None or self._ssh("true").returncode == 0, 600)
        self.run("systemctl is-system-running --wait || true")

    def cut_power(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def _ssh(self, script):
        options = ("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "ConnectTimeout=20", "LogLevel=error")
        command = ["ssh", "-F/dev/null", f"-i{self.key}", f"-p{self.port}", *(f"-o{each}" for each in options)]
        return subprocess.run([*command, "root@127.0.0.1", "sh -e"], input=script, capture_output=True, text=True)

    def run(self, script):
        done = self._ssh(script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()
