"""Reads the reports of NCCL's RAS, as text or JSON. Its hosts are addresses, and its ranks are a communicator's."""

import json
import re
from typing import Any

from provisioning.model.training import RasReport, Worker

SIGN = re.compile(r"(?m)^\s*Group +Comms +Nodes +Ranks|^#\d+-\d+ \([\da-f]+\) [A-Z]{5}")
_GROUP = re.compile(r"(?m)^ *(\d{1,6}) +\d+ +\d+ +[\d-]+ +(\d{1,7}) +(\d{1,7}) +[A-Z]")
_TOTAL = re.compile(r"\(total\) +\(total\)\n.* (\d{1,7}) *\n")
_SECTION = re.compile(r"(?m)^(?:#(\d{1,6})-\d+ \(([\da-f]+)\) )?([A-Z]{4,}) *\n((?: +\S.*\n?)*)")
_PROCESS = re.compile(r"[Pp]rocess (\d{1,9}) on node ([\w.:-]{1,64})")
_RANK = re.compile(r"Rank (\d{1,7}) [^-\n]{0,60}-- GPU \d+ managed by process (\d{1,9}) on node ([\w.:-]{1,64})")
_MISSING = re.compile(r"The missing ranks?: ([\d, ]+)")
_LAUNCHED = re.compile(r"launched up to operation (\d{1,18})")


def reports_in_text(text: str) -> list[RasReport]:
    pieces = re.split(r"(?m)^(?=Job summary)" if "Job summary" in text else r"(?m)^(?=Group +Comms)", text)
    return [_report(each) for each in pieces if SIGN.search(each)]


def _report(text: str) -> RasReport:
    sizes = {int(number): (int(size), int(ranks)) for number, size, ranks in _GROUP.findall(text)}
    total = int(found[1]) if (found := _TOTAL.search(text)) else max((ranks for _, ranks in sizes.values()), default=0)
    processes, ranks, counts, behind = list[Worker](), list[Worker](), list[str](), list[Worker]()
    for group, name, kind, body in _SECTION.findall(text):
        is_whole = bool(group) and sizes.get(int(group), (None,))[0] == total
        listed = [Worker(int(rank) if is_whole else None, host, int(pid)) for rank, pid, host in _RANK.findall(body)]
        if kind in ("INCOMPLETE", "DEAD") and not group:
            processes += [Worker(None, host, int(pid)) for pid, host in _PROCESS.findall(body)]
        elif kind == "INCOMPLETE" and is_whole:
            numbers = (int(each[:7]) for found in _MISSING.findall(body) for each in re.findall(r"\d+", found))
            ranks += listed or map(Worker, numbers)
        elif kind == "MISMATCH" and (launched := list(map(int, _LAUNCHED.findall(body)))):
            counts.append(f"{name} {launched}")
            # Only the minority is listed, and it may be the one that is ahead.
            behind += listed if len(launched) == 2 and launched[1] < launched[0] else []
    ranks, processes = list(dict.fromkeys(ranks)), list(dict.fromkeys(processes))
    if len(ranks) == len(processes) == 1:
        ranks, processes = [Worker(ranks[0].rank, processes[0].host, processes[0].pid)], []
    named = {(each.host, each.pid) for each in ranks}
    missing = (*ranks, *(each for each in processes if (each.host, each.pid) not in named))
    return RasReport(missing, tuple(sorted(counts)), tuple(behind))


def report_in_json(body: Any) -> RasReport:
    """Raises KeyError, TypeError or ValueError for another kind of document."""
    everyone = [rank for each in body["communicators"] for rank in (*each["ranks"], *each.get("missing_ranks", ()))]
    total = len({(str(each["host"]), str(each["pid"]), str(each.get("cuda_dev"))) for each in everyone})
    missing, counts, behind = dict[tuple[str, int], Worker](), list[str](), list[Worker]()
    for each in body["communicators"]:

        def worker(rank: Any, is_whole: bool = each["size"] >= total) -> Worker:
            return Worker(int(rank["rank"]) if is_whole else None, str(rank["host"])[:64], int(rank["pid"]))

        for lost in map(worker, each.get("missing_ranks", ())):
            if lost.rank is not None or (str(lost.host), lost.pid or 0) not in missing:
                missing[str(lost.host), lost.pid or 0] = lost
        launched = [(sum(map(int, rank["collective_counts"].values())), rank) for rank in each["ranks"]]
        if len(numbers := sorted({count for count, _ in launched})) > 1:
            counts.append(f"{each['hash']} {numbers}")
            lowest = [worker(rank) for count, rank in launched if count == numbers[0]]
            behind += lowest if len(lowest) * 2 <= len(launched) else []
    return RasReport(tuple(missing.values()), tuple(sorted(counts)), tuple(behind))


def launches_in(report: str) -> dict[str, int]:
    """How far each communicator's furthest rank is. The text tells that only of those whose ranks differ."""
    try:
        return {
            str(each["hash"]): max(sum(map(int, rank["collective_counts"].values())) for rank in each["ranks"])
            for each in json.loads(report)["communicators"]
            if each["ranks"]
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        counts = ((name, _LAUNCHED.findall(body)) for _, name, _, body in _SECTION.findall(report))
        return {name: max(map(int, launched)) for name, launched in counts if launched}
