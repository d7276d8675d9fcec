"""Loads every GPU of this host, and checks each result. It prints one line of JSON for each thing that it learns."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing.connection import wait
from typing import Any, Callable  # noqa: UP035

MARK = "rackctl-stress"
_SHARE_OF_FREE_MEMORY = 0.9
_PRODUCTS_IN_A_BATCH = 8
_ROWS_CHECKED_ON_THE_CPU = 16
_ODD = 0x2545F4914F6CDD1D
_SIZES = {
    "cuda": {"side": 8192, "chunk_bytes": 2**30, "message_bytes": 2**32},
    "cpu": {"side": 256, "chunk_bytes": 2**22, "message_bytes": 2**22},
}


def say(event: str, **values: object) -> None:
    os.write(1, f"\n{MARK} {json.dumps({'event': event, **values})}\n".encode())


def _open(options: argparse.Namespace, index: int) -> tuple[Any, Any, Callable[[], None]]:
    """Only in a child: CUDA does not survive a fork."""
    import torch

    torch.set_num_threads(1)
    if options.device == "cpu":
        return torch, torch.device("cpu"), lambda: None
    torch.cuda.set_device(index)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return torch, torch.device("cuda", index), torch.cuda.synchronize


def load_device(options: argparse.Namespace, index: int) -> None:
    torch, device, synchronize = _open(options, index)
    side, chunk_words = _SIZES[options.device]["side"], _SIZES[options.device]["chunk_bytes"] // 8
    kind = torch.bfloat16 if options.device == "cuda" else torch.float32
    torch.manual_seed(index)
    left, right = (torch.randn(side, side, device=device).to(kind) for _ in range(2))
    first = torch.matmul(left, right)
    wrong_products = _count_inexact(torch, left, right, first)
    products = [torch.empty_like(first) for _ in range(_PRODUCTS_IN_A_BATCH)]

    def pattern(number: int) -> Any:
        return torch.arange(number * chunk_words, (number + 1) * chunk_words, device=device).mul_(_ODD)

    # Three chunks are left free for comparing.
    free = torch.cuda.mem_get_info()[0] * _SHARE_OF_FREE_MEMORY // (chunk_words * 8) - 3 if device.type == "cuda" else 4
    chunks = [pattern(number) for number in range(int(free))]
    batches, busy, wrong_words = 0, 0.0, 0
    for is_inverted in (False, True):
        # Each bit holds both values while the GPU is hot.
        end = time.monotonic() + options.seconds / 2
        while True:
            synchronize()
            began = time.perf_counter()
            for product in products:
                torch.matmul(left, right, out=product)
            synchronize()
            batches, busy = batches + 1, busy + time.perf_counter() - began
            # The same inputs give the same bits, so any difference is corruption.
            wrong_products += sum(int((each != first).sum()) for each in products if not torch.equal(each, first))
            if time.monotonic() >= end:
                break
        for number, chunk in enumerate(chunks):
            expected = pattern(number).bitwise_not_() if is_inverted else pattern(number)
            wrong_words += 0 if torch.equal(chunk, expected) else int(torch.count_nonzero(chunk != expected))
            chunk.copy_(expected.bitwise_not_())
    tflops = 2 * side**3 * _PRODUCTS_IN_A_BATCH * batches / busy / 1e12
    gib = len(chunks) * chunk_words * 8 / 2**30
    say("device", index=index, tflops=tflops, wrong_products=wrong_products, wrong_words=wrong_words, gib=gib)


def _count_inexact(torch: Any, left: Any, right: Any, product: Any) -> int:
    """Catches a GPU that is wrong every time: against its other units in full, and against the CPU in part."""

    def count(found: Any, exact: Any) -> int:
        return int((~torch.isclose(found.to(exact.dtype), exact, rtol=2**-7, atol=0.05)).sum())

    rows = slice(None, None, len(left) // _ROWS_CHECKED_ON_THE_CPU)
    on_the_cpu = left[rows].cpu().double() @ right.cpu().double()
    return count(product, left.float() @ right.float()) + count(product[rows].cpu(), on_the_cpu)


def all_reduce(options: argparse.Namespace, index: int) -> None:
    torch, device, synchronize = _open(options, index)
    import torch.distributed as collectives

    ranks, size = len(options.hosts) * options.devices, _SIZES[options.device]["message_bytes"]
    rank, leader = options.host_index * options.devices + index, options.hosts[0]
    if leader.startswith("127."):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    collectives.init_process_group(
        "nccl" if options.device == "cuda" else "gloo",
        init_method=f"tcp://{f'[{leader}]' if ':' in leader else leader}:{options.port}",
        timeout=timedelta(seconds=options.patience),
        world_size=ranks,
        rank=rank,
    )
    # Whole numbers this small add up exactly in any order.
    torch.manual_seed(0)
    base = torch.randint(0, 16, (2**16,)).float().to(device).repeat(size // 4 // 2**16)
    expected, values = base * (ranks * (ranks + 1) // 2), torch.empty_like(base)
    times: list[float] = []
    wrong, end = 0, time.monotonic() + options.seconds
    while True:
        torch.mul(base, rank + 1, out=values)
        # This also lines the ranks up, and they all come to the same decision.
        tally = torch.tensor([wrong, len(times) > 2 and time.monotonic() >= end], device=device, dtype=torch.int64)
        collectives.all_reduce(tally)
        if int(tally[1]):
            break
        synchronize()
        began = time.perf_counter()
        collectives.all_reduce(values)
        synchronize()
        times.append(time.perf_counter() - began)
        wrong += 0 if torch.equal(values, expected) else int(torch.count_nonzero(values != expected))
    # Bus bandwidth, as nccl-tests define it. The first run also sets the connections up.
    speed = size * len(times[1:]) / sum(times[1:]) * 2 * (ranks - 1) / ranks / 1e9
    if index == 0:
        say("all_reduce", speed=speed, wrong=int(tally[0]), bytes=size)
    collectives.destroy_process_group()


def _report_failure(work: Callable[[argparse.Namespace, int], None], options: argparse.Namespace, index: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        work(options, index)
    except Exception as error:
        say("failed", index=index, during=work.__name__, error=f"{type(error).__name__}: {error}"[:500])
        sys.exit(1)


def _on_each_device(work: Callable[[argparse.Namespace, int], None], options: argparse.Namespace) -> bool:
    forking = multiprocessing.get_context("fork")
    workers = [
        forking.Process(target=_report_failure, args=(work, options, index), daemon=True)
        for index in range(options.devices)
    ]
    for each in workers:
        each.start()
    while running := [each for each in workers if each.exitcode is None]:
        # The other ranks would wait for one that has died.
        if work is all_reduce and any(each.exitcode for each in workers):
            return False
        wait([each.sentinel for each in running])
    return not any(each.exitcode for each in workers)


def _count_devices(kind: str) -> int:
    import torch

    if kind == "cuda":
        torch.cuda.init()
    return int(torch.cuda.device_count()) if kind == "cuda" else 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(_SIZES), default="cuda")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--patience", type=float, default=300, help="seconds to wait for the other ranks")
    parser.add_argument("--port", type=int, default=29500)
    parser.add_argument("--hosts", nargs="+", help="run only an all-reduce, among these addresses")
    parser.add_argument("--host-index", type=int, default=0, help="which of them this one is")
    options = parser.parse_args()
    # As a container's first process it would ignore the signal. Exiting ends the workers too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            options.devices = child.submit(_count_devices, options.device).result()
    except Exception as error:
        sys.exit(f"PyTorch cannot be used here: {error}")
    is_alone = not options.hosts
    say("start", loaded=options.devices if is_alone else 0, reduces=not is_alone or options.devices > 1)
    if is_alone:
        if not _on_each_device(load_device, options):
            sys.exit(1)
        options.hosts, options.seconds = ["127.0.0.1"], options.seconds / 10
    if not is_alone or options.devices > 1:
        sys.exit(not _on_each_device(all_reduce, options))


if __name__ == "__main__":
    main()
