"""Reads the accounts and groups that a host has."""

import grp
import os
import pwd
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.account_plan import Found, Host


def _rows(path: str) -> dict[str, list[str]]:
    rows = (line.split(":") for line in Path(path).read_text(errors="replace").splitlines())
    return {row[0]: row for row in rows}


def _looked_up(look_up: Callable[[Any], Any], keys: Iterable[object]) -> Iterator[Any]:
    for key in keys:
        with suppress(KeyError, ValueError):
            yield look_up(key)


def _processes_by_uid() -> Counter[int]:
    counted: Counter[int] = Counter()
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            text = status.read_text(errors="replace")
            if "\nState:\tZ" not in text:
                counted[int(text.partition("\nUid:")[2].split()[0])] += 1
    return counted


def read_host(
    accounts: Sequence[Any],
    groups: Sequence[tuple[str, int]],
    logins: Collection[str],
    managed: Mapping[str, Sequence[str]],
) -> Any:
    """Each name and id is asked for by itself, since a directory service does not list its entries."""
    local, shadow, processes = _rows("/etc/passwd"), _rows("/etc/shadow"), _processes_by_uid()
    names, uids = [each.name for each in accounts], [each.uid for each in accounts]
    members = {name: row[3].split(",") for name, row in _rows("/etc/group").items() if len(row) == 4 and row[3]}
    found = {
        each.pw_name: Found(
            *(each.pw_uid, each.pw_gid, each.pw_gecos, each.pw_dir, each.pw_shell),
            frozenset(group for group, listed in members.items() if each.pw_name in listed),
            "".join(shadow.get(each.pw_name, [])[7:8]),
            each.pw_name in local,
            processes[each.pw_uid],
        )
        for each in (*_looked_up(pwd.getpwuid, uids), *_looked_up(pwd.getpwnam, [*names, *managed]))
    }
    named = {*(name for name, _ in groups), *(name for each in accounts for name in (each.group, *each.groups))}
    by_id = _looked_up(grp.getgrgid, [*uids, *(gid for _, gid in groups)])
    gids = {each.gr_name: each.gr_gid for each in (*by_id, *_looked_up(grp.getgrnam, named))}
    shells = {shell for shell in {each.shell for each in accounts} if os.access(shell, os.X_OK)}
    return Host(found, gids, shells, logins, managed)
