"""Compares the site's file systems with a host's, and says what to mount and unmount. It does no I/O."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_PATH = re.compile(r"(/\w[\w.-]*)+", re.ASCII)
_TYPE = re.compile(r"[a-z][\w.-]*", re.ASCII)
_NFS_SOURCE = re.compile(r"(\[[^]]+\]|[^:/]+):/.*")
_SECRET = re.compile(r"(pass|password2?|secret)=")
_OF_THE_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/root", "/run", "/sbin", "/sys", "/tmp")
_USUAL_OPTIONS = ("_netdev", "nosuid", "nodev")


@dataclass(frozen=True)
class Mount:
    path: str
    source: str
    type: str
    options: str


@dataclass(frozen=True)
class Host:
    ours: Mapping[str, Mount]
    """By path, as their units have them."""
    mounted: Collection[str]
    configured_by_others: Collection[str] = ()


@dataclass
class Plan:
    remove: list[str] = field(default_factory=list)
    """Each is unmounted first, if it is mounted."""
    set_up: list[Mount] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)


def read_mount(given: Mapping[str, Any]) -> Mount:
    options = ",".join([*_USUAL_OPTIONS, *(given.get("options") or ())])
    return Mount(given["path"].rstrip("/"), given["source"], given.get("type") or "nfs", options)


def overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _fits_a_unit(text: str) -> bool:
    return text.isprintable() and text == text.strip() and "\\" not in text and text[:1] not in ("", "-")


def _mistakes_in(mount: Mount) -> Iterator[str]:
    path = mount.path
    if not _PATH.fullmatch(path) or len(path) > 60:
        yield f"the path {path or '/'!r} must begin with /, and have up to 60 letters, digits and /_.-"
    elif any(overlap(path, each) for each in _OF_THE_SYSTEM):
        yield f"{path} is the system's. Choose a folder of its own, such as /shared"
    if not _TYPE.fullmatch(mount.type):
        yield f"the type of {path} must be one word, such as nfs or lustre"
    if not _fits_a_unit(mount.source):
        yield f"the source of {path} must be one line with no backslash"
    elif mount.type in ("nfs", "nfs4") and not _NFS_SOURCE.fullmatch(mount.source):
        yield f"the source of {path} must be SERVER:/FOLDER, or it must have another type than {mount.type}"
    # Options are not quoted, since they may hold a password.
    if not all(_fits_a_unit(each) and " " not in each for each in mount.options.split(",")):
        yield f"each option of {path} must be one word"
    if any(map(_SECRET.match, mount.options.split(","))):
        yield f"every user could read the password of {path}. Name a file, with credentials= or secretfile="


def mistakes(mounts: Sequence[Mount]) -> list[str]:
    if found := [mistake for each in mounts for mistake in _mistakes_in(each)]:
        return found
    pairs = ((one.path, other.path) for at, one in enumerate(mounts) for other in mounts[at + 1 :])
    return [f"{one} and {other} overlap. Give each a folder of its own" for one, other in pairs if overlap(one, other)]


def make_plan(mounts: Sequence[Mount], host: Host, may_disrupt: bool) -> Plan:
    plan, staying = Plan(), []
    for path in (path for path, each in host.ours.items() if each not in mounts):
        # A job may need it later, even if none has a file open there now.
        if path in host.mounted and not may_disrupt:
            staying.append(path)
            is_changed = any(each.path == path for each in mounts)
            plan.left.append(f"mount {path} again with its new settings" if is_changed else f"unmount {path}")
        else:
            plan.remove.append(path)
    for mount in mounts:
        if mount.path not in host.ours and (mount.path in host.mounted or mount.path in host.configured_by_others):
            plan.troubles.append(
                f"{mount.path} is left as somebody else set it up. To hand it over, drain the node, unmount it, and "
                "remove its unit or its line in /etc/fstab"
            )
        elif not any(overlap(mount.path, each) for each in staying):
            plan.set_up.append(mount)
    return plan
