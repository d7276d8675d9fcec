"""Compares the site's accounts with a host's, and says which commands make them agree. It does no I/O."""

import base64
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_NAME = re.compile(r"[a-z_][a-z0-9_.-]{0,31}")
_PATH = re.compile(r"(/[\w+@-][\w.+@-]*)+")
_KEY = re.compile(r"(?:^| )((?:sk-)?(?:ssh|ecdsa)-[\w.@-]+) +([A-Za-z0-9+/]+=*)(?: |$)")
_NOBODY = (65534, 65535)
# Days since 1970. Unlike a locked password, a date in the past also stops a login by key.
EXPIRED = "1"


class Refusal(Exception):
    pass


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    group: str
    groups: tuple[str, ...]
    ssh_keys: tuple[str, ...]
    sudo: bool
    comment: str
    shell: str
    home: str
    is_present: bool


@dataclass(frozen=True)
class Found:
    """An account as the host has it."""

    uid: int
    gid: int
    comment: str = ""
    home: str = ""
    shell: str = ""
    groups: frozenset[str] = frozenset()
    expires: str = ""
    is_local: bool = True
    processes: int = 0


@dataclass(frozen=True)
class Host:
    accounts: Mapping[str, Found]
    gids: Mapping[str, int]
    shells: Collection[str]
    logins: Collection[str]
    """Those through which Ansible came."""
    managed: Mapping[str, Sequence[str]]
    """The accounts that have been listed before, each with the groups that it was given."""


@dataclass
class Plan:
    commands: list[tuple[str, ...]] = field(default_factory=list)
    managed: dict[str, list[str]] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)


def read_account(given: Mapping[str, Any], home_folder: str) -> Account:
    name = given["name"]
    return Account(
        name,
        given["uid"],
        given.get("group") or name,
        tuple(dict.fromkeys(given.get("groups") or ())),
        tuple(key.strip() for key in given.get("ssh_keys") or ()),
        bool(given.get("sudo")),
        given.get("comment") or "",
        given.get("shell") or "/bin/bash",
        given.get("home") or f"{home_folder.rstrip('/')}/{name}",
        given.get("state") != "absent",
    )


def _is_public_key(line: str) -> bool:
    """A key is a row of fields that each begin with their length, so one that was cut short shows."""
    if not (line.isprintable() and (found := _KEY.search(line))) or line.startswith("#") or len(found[2]) % 4:
        return False
    blob, fields, at = base64.b64decode(found[2]), [], 0
    while at < len(blob):
        start, at = at + 4, at + 4 + int.from_bytes(blob[at : at + 4], "big")
        fields.append(blob[start:at])
    return at == len(blob) and len(fields) > 1 and fields[0] == found[1].encode()


def _mistakes_in_ids(kind: str, ids: Sequence[tuple[str, int]]) -> Iterator[str]:
    names: set[str] = set()
    owners: dict[int, str] = {}
    for name, number in ids:
        if not _NAME.fullmatch(name):
            yield f"{name!r} is no name. Use up to 32 small letters, digits and _.- with a letter first"
        if not 1000 <= number < 2**31 or number in _NOBODY:
            yield f"the {kind} {number} of {name} is the system's. Choose one from 1000 to 59999"
        if name in names:
            yield f"{name} is listed twice"
        elif owners.setdefault(number, name) != name:
            yield f"{owners[number]} and {name} have the same {kind}, {number}. Give each its own"
        names.add(name)


def _mistakes_in(account: Account) -> Iterator[str]:
    if ":" in account.comment or not account.comment.isprintable():
        yield f"the comment of {account.name} must be one line with no colon"
    for what, path in (("home", account.home), ("shell", account.shell)):
        if not _PATH.fullmatch(path):
            yield f"the {what} of {account.name} must be a plain path from /"
    for number, key in enumerate(account.ssh_keys, 1):
        # It is not quoted, since it may be a private key.
        if not _is_public_key(key):
            yield f"key {number} of {account.name} is not a whole public key. Give the one line of a .pub file"


def _all_groups(accounts: Sequence[Account], groups: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    named = {name for name, _ in groups}
    own = ((each.name, each.uid) for each in accounts if each.is_present and each.group == each.name)
    return [*groups, *dict(pair for pair in own if pair[0] not in named).items()]


def mistakes(accounts: Sequence[Account], groups: Sequence[tuple[str, int]]) -> list[str]:
    """Those that show without a host."""
    found = [*_mistakes_in_ids("uid", [(each.name, each.uid) for each in accounts])]
    found = found or [*_mistakes_in_ids("gid", _all_groups(accounts, groups))]
    return found or [mistake for each in accounts for mistake in _mistakes_in(each)]


def _clashes_of_ids(kind: str, wanted: Mapping[str, int], found: Mapping[str, int]) -> Iterator[str]:
    owners = {number: name for name, number in found.items()}
    for name, number in wanted.items():
        if found.get(name, number) != number:
            yield (
                f"{name} has the {kind} {found[name]} on this host, not {number}, and a new one would part it from "
                f"its files. List it with {found[name]}, or change it on the host with "
                f"`{'usermod' if kind == 'uid' else 'groupmod'} --{kind}` and `chown`"
            )
        elif name not in found and number in owners:
            yield f"the {kind} {number} of {name} belongs to {owners[number]} on this host. Choose another"


def _clashes(accounts: Sequence[Account], groups: Mapping[str, int], host: Host) -> Iterator[str]:
    uids = {each.name: each.uid for each in accounts if each.is_present or each.name in host.accounts}
    yield from _clashes_of_ids("uid", uids, {name: each.uid for name, each in host.accounts.items()})
    yield from _clashes_of_ids("gid", groups, host.gids)
    for account in accounts:
        name, found = account.name, host.accounts.get(account.name)
        if found and not found.is_local:
            yield f"{name} comes from a directory service, such as LDAP. Take it off the list"
        if not account.is_present:
            if name in host.logins:
                yield f"{name} is the login that rackctl uses, so it cannot be absent. Take it off the list"
        elif (gid := groups.get(account.group, host.gids.get(account.group))) is None:
            yield f"the primary group of {name}, {account.group!r}, does not exist. Add it to users_groups"
        elif found and found.uid == account.uid and found.gid != gid:
            yield (
                f"the primary group of {name} has the gid {found.gid} on this host, not {gid}. Name that one in "
                "`group`, or change it on the host with `usermod --gid`, which also changes the home folder's files"
            )


def _add(plan: Plan, account: Account, groups: Sequence[str]) -> None:
    plan.commands.append(
        (
            # The password * matches nothing, but unlike ! it does not count as a lock.
            *("useradd", "--no-create-home", "--no-log-init", "--password=*", f"--uid={account.uid}"),
            *(f"--gid={account.group}", f"--groups={','.join(groups)}", f"--comment={account.comment}"),
            *(f"--home-dir={account.home}", f"--shell={account.shell}", account.name),
        )
    )


def _leave_groups(plan: Plan, name: str, host: Host, kept: Collection[str] = ()) -> None:
    """A group that somebody else gave the account stays."""
    given = (each for each in host.managed.get(name, ()) if each in host.accounts[name].groups)
    plan.commands += [("gpasswd", f"--delete={name}", each) for each in given if each not in kept]


def _change(plan: Plan, account: Account, groups: Sequence[str], host: Host, may_disrupt: bool) -> None:
    name, found = account.name, host.accounts[account.name]
    new = [each for each in groups if each not in found.groups]
    flags = ["--append", f"--groups={','.join(new)}"] if new else []
    flags += [f"--comment={account.comment}"] if account.comment not in ("", found.comment) else []
    if name in host.logins:
        if (found.shell, found.home) != (account.shell, account.home):
            plan.troubles.append(f"rackctl logs in as {name}, so it keeps {found.shell} and {found.home}. List those")
    else:
        _leave_groups(plan, name, host, groups)
        flags += ["--expiredate="] if found.expires == EXPIRED else []
        flags += [f"--shell={account.shell}"] if found.shell != account.shell else []
        if found.home != account.home and may_disrupt and not found.processes:
            flags.append(f"--home={account.home}")
        elif found.home != account.home:
            plan.left.append(f"change the home of {name} from {found.home} to {account.home}")
    if flags:
        plan.commands.append(("usermod", *flags, name))


def _remove(plan: Plan, name: str, host: Host, *, delete: bool, may_disrupt: bool) -> None:
    found = host.accounts[name]
    # A job needs its account on every node that it may yet start a step on, even where it has no process.
    if delete and may_disrupt and not found.processes:
        plan.commands.append(("userdel", name))
        return
    plan.managed[name] = []
    if found.expires != EXPIRED:
        plan.commands.append(("usermod", f"--expiredate={EXPIRED}", name))
    _leave_groups(plan, name, host)
    if found.processes:
        plan.troubles.append(f"{name} is locked, but its processes still run. See `ps -u {name}`")
    if delete:
        plan.left.append(f"delete the account {name}, which is locked")


def make_plan(accounts: Sequence[Account], groups: Sequence[tuple[str, int]], host: Host, may_disrupt: bool) -> Plan:
    gids = dict(_all_groups(accounts, groups))
    if reasons := list(_clashes(accounts, gids, host)):
        raise Refusal("; ".join(reasons))
    plan = Plan([("groupadd", f"--gid={gid}", name) for name, gid in gids.items() if name not in host.gids])
    for account in (each for each in accounts if each.is_present):
        known = plan.managed[account.name] = [each for each in account.groups if each in gids or each in host.gids]
        # Such as `docker` on a service host, which is no reason to leave everybody else out.
        for group in (each for each in account.groups if each not in known):
            plan.troubles.append(f"{account.name} is not in {group!r}, which this host lacks. Add it to users_groups")
        if account.shell not in host.shells:
            plan.troubles.append(f"{account.name} cannot log in until {account.shell} is installed")
        if account.name in host.accounts:
            _change(plan, account, known, host, may_disrupt)
        else:
            _add(plan, account, known)
    absent = [each.name for each in accounts if not each.is_present]
    for name in dict.fromkeys([*absent, *host.managed]):
        if name in host.logins and name not in plan.managed:
            plan.managed[name] = list(host.managed[name])
        elif name in host.accounts and name not in plan.managed:
            _remove(plan, name, host, delete=name in absent, may_disrupt=may_disrupt)
    return plan
