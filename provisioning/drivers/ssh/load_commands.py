"""The commands of the burn-in's tests."""

import shlex
from collections.abc import Sequence

from provisioning.drivers.ssh.programs import packed
from provisioning.model.fabric import Port

_MESSAGE_BYTES = 2**23
_SECONDS_TO_LISTEN = 5
_TRIES_TO_CONNECT = 120


def stress(
    python: str, device: str, seconds: float, patience: float, port: int, hosts: Sequence[str] = (), index: int = 0
) -> str:
    """With hosts, only an all-reduce among them."""
    options = [f"--device={device}", f"--seconds={seconds:g}", f"--patience={patience:g}", f"--port={port}"]
    options += [f"--host-index={index}", "--hosts", *hosts] if hosts else []
    return shlex.join([*shlex.split(python), "-c", packed("stress.py"), *options])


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


def fabric_write(port: Port, adapter: str, seconds: int, tcp_port: int, server: str | None) -> str:
    """One side of a flow both ways between two hosts' memory. The side that is given a `server` waits for it.

    The adapter is found by its GUID, since the fabric may know it as HCA-1 and its host as mlx5_0.
    """
    find = f"device=$(ibv_devices 2>/dev/null | awk '$2 == \"{port.guid}\" {{print $1}}')"
    fall_back = f'[ -n "$device" ] || device={shlex.quote(adapter.partition("/")[0])}'
    options = ["-i", str(port.number), "-p", str(tcp_port), "-s", str(_MESSAGE_BYTES), "-D", str(seconds)]
    write = f'ib_write_bw -d "$device" {shlex.join([*options, "-b", "-F", "--report_gbits", *filter(None, [server])])}'
    if server:
        is_early = 'case $said in *"t connect to "*) sleep 1;; *) break;; esac'
        tries = f"for try in $(seq {_TRIES_TO_CONNECT}); do said=$({write} 2>&1); status=$?; {is_early}; done"
        write = f'{tries}; echo "$said"; exit $status'
    return f"{find}; {fall_back}; {write}"
