#!/usr/bin/python3
"""An empty file system over FUSE, for a kernel without NFS. It is a helper for `mount`: SOURCE FOLDER [-o OPTIONS].

SOURCE is a file that says how the server behaves from then on: up, stale or hung. A hung one takes each request and
never answers it, so that even SIGKILL does not end the process that asked.
"""

import errno
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

LOOKUP, GETATTR, STATFS, INIT = 1, 3, 17, 26
NEEDS_NO_ANSWER = (2, 36, 42)
ANSWERS = {
    INIT: struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096),
    GETATTR: struct.pack("Q2I6Q10I", 0, 0, 0, 1, *[0] * 8, 0o40755, 2, *[0] * 5),
    STATFS: struct.pack("5Q10I", 100, 100, 100, 0, 0, 4096, 255, 4096, *[0] * 7),
}


def serve(device, state):
    while True:
        try:
            _, operation, number = struct.unpack_from("IIQ", os.read(device, 2**17))
        except OSError:
            return
        behaviour = "up" if operation == INIT else state.read_text().strip()
        if behaviour == "hung" or operation in NEEDS_NO_ANSWER:
            continue
        body = ANSWERS.get(operation, b"") * (behaviour == "up")
        error = errno.ESTALE if behaviour == "stale" else errno.ENOENT if operation == LOOKUP else errno.ENOSYS
        os.write(device, struct.pack("IiQ", 16 + len(body), 0 if body else -error, number) + body)


def main():
    state, folder = Path(sys.argv[1]), sys.argv[2]
    if not state.exists():
        sys.exit("access denied by server")
    if state.read_text().strip() == "hung":
        signal.pause()
    device = os.open("/dev/fuse", os.O_RDWR)
    flags = [each for each in sys.argv[-1].split(",") if each in ("ro", "nosuid", "nodev")]
    options = ",".join([f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other", *flags])
    subprocess.run(["mount", "-i", "-t", "fuse.filer", "-o", options, "filer", folder], pass_fds=[device], check=True)
    if not os.fork():
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        serve(device, state)


main()
