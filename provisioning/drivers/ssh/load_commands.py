"""The commands of the burn-in's tests."""

import base64
import shlex
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

_MESSAGE_BYTES = 2**23
_SECONDS_TO_LISTEN = 5


@cache
def _stress_program() -> str:
    """In the command itself, so that nothing is copied to the node and a container needs no mount."""
    source = files("provisioning.node_programs").joinpath("stress.py").read_bytes()
    packed = base64.b64encode(zlib.compress(source)).decode()
    return f'import base64,zlib;exec(zlib.decompress(base64.b64decode("{packed}")))'


def stress(
    python: str, device: str, seconds: float, patience: float, port: int, hosts: Sequence[str] = (), index: int = 0
) -> str:
    """With hosts, only an all-reduce among them."""
    options = [f"--device={device}", f"--seconds={seconds:g}", f"--patience={patience:g}", f"--port={port}"]
    options += [f"--host-index={index}", "--hosts", *hosts] if hosts else []
    return shlex.join([*shlex.split(python), "-c", _stress_program(), *options])


def diagnostic(level: int) -> str:
    return f"$ROOT dcgmi diag --run {level} --json"


def rdma_write(port_name: str, gpu: str, seconds: float, tcp_port: int, *, by_dma_buf: bool) -> str:
    """From a GPU's memory through the adapter and back. The cable is tested by the groups."""
    device, _, number = port_name.partition("/")
    both = shlex.join(
        [
            *("ib_write_bw", "-d", device, "-i", number or "1", "-p", str(tcp_port), "-s", str(_MESSAGE_BYTES)),
            *("-D", str(max(round(seconds), 5)), "-F", "--report_gbits", f"--use_cuda_bus_id={gpu}"),
            *(["--use_cuda_dmabuf"] if by_dma_buf else []),
        ]
    )
    return f"{both} & server=$!; sleep {_SECONDS_TO_LISTEN}; {both} 127.0.0.1 || kill $server; wait"
