"""Pools, file systems and the drives' own health."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolMember:
    name: str
    state: str
    has_errors: bool
    line: str


@dataclass(frozen=True)
class Pool:
    name: str
    state: str | None
    members: tuple[PoolMember, ...]
    """The drives, without the groups that they form."""
    errors: str | None


@dataclass(frozen=True)
class FileSystem:
    source: str
    kind: str | None
    percent_used: int
    mount_point: str


@dataclass(frozen=True)
class Smart:
    device: str
    model: str | None = None
    serial: str | None = None
    passed: bool | None = None
    critical_warning: int | None = None
    spare: int | None = None
    spare_threshold: int | None = None
    percent_used: int | None = None
    media_errors: int | None = None
    complaint: str | None = None
    hung: bool = False
