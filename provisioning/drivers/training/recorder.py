"""Reads PyTorch's flight-recorder dumps, as pickles or JSON, in processes that have limits."""

import base64
import json
import os
import re
import subprocess
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from provisioning.model.training import Collective, Dump, GroupState

_READER = Path(__file__).with_name("dump_reader.py")
_FILES_A_PROCESS = 16
_MOST_PROCESSES = 4


def read_dumps(ranks: Mapping[Path, int]) -> dict[Path, Dump | str]:
    """A text says why a file could not be read."""
    paths = list(ranks)
    count = max(1, min(len(paths) // _FILES_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES))

    def read_share(at: int) -> dict[Path, Dump | str]:
        return {path: _parse(body, ranks[path]) for path, body in _summaries(paths[at::count])}

    with ThreadPoolExecutor(count) as pool:
        return {path: dump for share in pool.map(read_share, range(count)) for path, dump in share.items()}


def _summaries(paths: Sequence[Path]) -> Iterator[tuple[Path, Any]]:
    """A file that ends the reader costs only itself."""
    while paths:
        done, command = 0, [sys.executable, "-I", "-S", str(_READER)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as reader:
            assert reader.stdin and reader.stdout
            with reader.stdin:
                reader.stdin.write(json.dumps(list(map(str, paths))).encode())
            for line in (each for each in reader.stdout if each.endswith(b"\n")):
                yield paths[done], json.loads(line)
                done += 1
        if done < len(paths):
            yield paths[done], {"error": "reading it took too much time or memory"}
        paths = paths[done + 1 :]


def _parse(body: Any, rank: int) -> Dump | str:
    if "error" in body:
        return str(body["error"])
    groups = {
        name: GroupState(
            each["waits_in"] and Collective(*each["waits_in"]),
            each["last_enqueued"],
            each["last_finished"],
            *(array("q", base64.b64decode(each[key])) for key in ("numbers", "times")),
        )
        for name, each in body["groups"].items()
    }
    members = {name: _ranks(each) for name, each in body["members"].items()}
    return Dump(rank, members, groups, body["is_waiting"], frozenset(body["completed"]), body["newest"])


@lru_cache(4096)
def _ranks(written: str) -> tuple[int, ...]:
    """Each member's dump lists the group, and all of them share one copy."""
    return tuple(map(int, re.findall(r"\d{1,7}", written)))
