"""Made-up files of a training job, in the formats of the real ones."""

import pickle

_START = 1_800_000_000 * 10**9
_RANKS_A_NODE = 8
WATCHDOG = (
    "[rank{rank}]:[E817 17:40:34.000000000 ProcessGroupNCCL.cpp:632] [Rank {rank}] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=1000, OpType=ALLREDUCE, NumelIn=4096, NumelOut=4096, Timeout(ms)=600000) "
    "ran for 600012 milliseconds before timing out.\n"
)


def write_dumps(folder, ranks, entries, late):
    """Each rank works in its node's group and the whole job's by turns. The `late` one misses the last collective."""
    folder.mkdir(parents=True, exist_ok=True)
    everyone = str(list(range(ranks)))
    for node in range((ranks + _RANKS_A_NODE - 1) // _RANKS_A_NODE):
        members = list(range(node * _RANKS_A_NODE, min((node + 1) * _RANKS_A_NODE, ranks)))
        groups = [(str(node + 1), "TENSOR_MODEL_PARALLEL_GROUP"), ("0", "default_pg")]
        listed = [_entry(at, groups[at % 2], is_done=at < entries - 1) for at in range(entries)]
        config = {
            name: {"name": name, "desc": about, "ranks": of}
            for (name, about), of in zip(groups, (str(members), everyone), strict=True)
        }
        waiting, behind = (pickle.dumps(_dump(config, each), protocol=2) for each in (listed, listed[:-1]))
        for rank in members:
            (folder / f"rank_{rank}").write_bytes(behind if rank == late else waiting)


def _dump(config, entries):
    last = {(each["pg_id"], each["retired"]): each["collective_seq_id"] for each in entries}
    status = {
        str(group): {
            "last_enqueued_collective": last.get((group, False), last[group, True]),
            "last_started_collective": -1,
            "last_completed_collective": last[group, True],
        }
        for group in (0, 1)
    }
    return {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries}


def _entry(at, group, *, is_done):
    return {
        "record_id": at,
        "pg_id": int(group[0] != "0"),
        "process_group": group,
        "thread_name": "python3",
        "thread_id": "23456244340032",
        "collective_seq_id": at // 2 + 1,
        "p2p_seq_id": 0,
        "op_id": at // 2 + 1,
        "profiling_name": "nccl:all_reduce",
        "time_created_ns": _START + at * 10**7,
        "input_sizes": [[4096]],
        "input_dtypes": ["BFloat16"],
        "output_sizes": [[4096]],
        "output_dtypes": ["BFloat16"],
        "state": "completed" if is_done else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": None,
        "retired": is_done,
        "timeout_ms": 600000,
        "is_p2p": False,
    }


def write_log(path, ranks, size, late):
    """Every rank logs each step, until the log has `size` bytes. Then all but the `late` one time out."""
    with path.open("w") as log:
        step = 0
        while log.tell() < size:
            step += 1
            line = f"2027-01-12 02:15:33,120 INFO step: {step}  loss:  2.{step % 9973:04}  tps: 5,856  mfu: 34.29%\n"
            log.writelines(f"{rank // _RANKS_A_NODE}: [rank{rank}]:{line}" for rank in range(ranks))
        log.writelines(
            f"{rank // _RANKS_A_NODE}: {WATCHDOG.format(rank=rank)}" for rank in range(ranks) if rank != late
        )
    return step
