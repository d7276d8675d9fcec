"""Turns flight-recorder dumps into summaries. It runs as a process of its own, and imports nothing of rackctl.

A pickle that names no class can still ask for any amount of memory or time, so this process has limits.
It reads a JSON list of paths, and prints a line of JSON for each.
"""

import base64
import gc
import json
import pickle
import resource
import signal
import sys
from array import array
from pathlib import Path
from typing import Any

_MOST_MEMORY = 2 * 2**30
_SECONDS_A_FILE = 120
_MOST_RANKS = 2**20
# In these, sizes and types must be the same on every rank.
_EVEN = ("all_reduce", "allreduce", "broadcast", "all_gather_base", "reduce_scatter_base", "all_gather_into")


class _PlainData(pickle.Unpickler):
    def find_class(self, _module: str, _name: str, /) -> Any:
        raise pickle.UnpicklingError("it names code, which no dump does")


def summary(path: str) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        is_pickle = file.peek(1)[:1] == b"\x80"
        dump = _PlainData(file).load() if is_pickle else json.load(file)
    groups: dict[str, dict[str, Any]] = {}
    is_waiting, newest = False, 0
    for entry in dump.get("entries") or ():
        is_done = entry.get("retired") or entry.get("state") == "completed"
        is_waiting |= not is_done
        newest = max(newest, at := int(entry.get("time_created_ns") or 0))
        if entry.get("is_p2p") or _name(entry).startswith(("send", "recv")):
            continue
        name, number = _text(entry["process_group"][0]), int(entry.get("collective_seq_id", entry.get("seq_id")))
        if (group := groups.get(name)) is None:
            group = groups[name] = {"waits_in": None, "last_finished": -1, "numbers": array("q"), "times": array("q")}
        group["numbers"].append(number)
        group["times"].append(at)
        if is_done:
            group["last_finished"] = max(number, group["last_finished"])
        elif group["waits_in"] is None:
            group["waits_in"] = number, _operation(entry)
    for group in groups.values():
        group["last_enqueued"] = max(group["numbers"])
        group["numbers"], group["times"] = (base64.b64encode(group[key]).decode() for key in ("numbers", "times"))
    return {
        "groups": groups,
        "members": {_text(name): _ranks(each["ranks"]) for name, each in (dump.get("pg_config") or {}).items()},
        "completed": [int(each["last_completed_collective"]) for each in (dump.get("pg_status") or {}).values()],
        "is_waiting": is_waiting,
        "newest": newest / 1e9 or Path(path).stat().st_mtime,
    }


def _text(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError
    return str(value)[:200]


def _name(entry: Any) -> str:
    return _text(entry.get("profiling_name", "")).rpartition(":")[2]


def _operation(entry: Any) -> str:
    name = _name(entry)
    if not any(each in name for each in _EVEN):
        return name
    sizes = [[int(each) for each in size[:8]] for size in (entry.get("input_sizes") or [])[:4]]
    return f"{name} of {sizes} {' '.join(map(_text, (entry.get('input_dtypes') or [])[:4]))}".strip()


def _ranks(written: Any) -> str:
    """As text, which is short, and the same for all the group's members."""
    if isinstance(written, str):
        return written[: _MOST_RANKS * 9]
    return json.dumps([int(each) for each in written[:_MOST_RANKS]])


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A dump is many small objects without a cycle, and collecting them costs more than loading them.
    gc.disable()
    for path in json.load(sys.stdin):
        signal.alarm(_SECONDS_A_FILE)
        try:
            line = json.dumps(summary(path))
        except Exception as error:
            is_plain = isinstance(error, pickle.UnpicklingError | OSError)
            line = json.dumps({"error": str(error)[:200] if is_plain else "it is damaged, or is no dump"})
        signal.alarm(0)
        print(line, flush=True)


if __name__ == "__main__":
    main()
