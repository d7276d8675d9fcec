"""A backup's file: a gzipped tar with a manifest, and the site's files under `site/`."""

import gzip
import io
import os
import shutil
import tarfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ConfigDict, ValidationError

from provisioning.model.errors import RackctlError, working_in
from provisioning.model.permissions import private_mode

SITE, PLAIN_SHEET = PurePosixPath("site"), PurePosixPath("sheet-without-passwords.csv")
_MANIFEST = "rackctl-backup.json"
_FORMAT = 1
_LARGEST_MANIFEST = 2**22
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = _FORMAT
    made: float
    operator: str
    site: str
    service_tags: tuple[str, ...]
    """They tell one site from another."""
    left_out: dict[str, str]
    """The reason, by file."""


def write_archive(path: Path, manifest: Manifest, files: Mapping[PurePosixPath, Path]) -> None:
    """It appears under its name only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with (
            working_in(path.parent),
            os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, private_mode(draft)), "wb") as file,
        ):
            with tarfile.open(path.name, "w:gz", file, compresslevel=6) as archive:
                _add_all(archive, manifest, files)
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _add_all(archive: tarfile.TarFile, manifest: Manifest, files: Mapping[PurePosixPath, Path]) -> None:
    text, head = manifest.model_dump_json(indent=1).encode(), tarfile.TarInfo(_MANIFEST)
    head.size, head.mtime, head.mode = len(text), manifest.made, 0o600
    archive.addfile(head, io.BytesIO(text))
    for name, source in files.items():
        # A running command may have pruned it since it was listed.
        with suppress(FileNotFoundError), source.open("rb") as content:
            found, member = os.fstat(content.fileno()), tarfile.TarInfo(str(name))
            member.size, member.mtime, member.mode = found.st_size, int(found.st_mtime), found.st_mode & 0o777
            archive.addfile(member, content)


def unpack_archive(path: Path, folder: Path) -> Manifest:
    if not path.is_file():
        raise RackctlError(f"There is no file {path}. Name one that `rackctl site backup` wrote.")
    manifest = None
    try:
        with working_in(folder), path.open("rb") as file, gzip.open(file) as stream:
            try:
                with tarfile.open(fileobj=stream, mode="r|") as archive:
                    for member in archive:
                        if manifest is None:
                            manifest = _manifest(path, archive, member)
                        else:
                            _unpack(path, archive, member, folder)
                # gzip compares its checksum only at the very end.
                while stream.read(2**20):
                    pass
            except _DAMAGE as error:
                raise (damaged(path, str(error)) if manifest else _foreign(path)) from None
    except ValidationError:
        raise damaged(path, "its manifest cannot be read") from None
    if manifest is None:
        raise _foreign(path)
    return manifest


def damaged(path: Path, why: str) -> RackctlError:
    return RackctlError(
        f"{path} is damaged: {why.rstrip('.')}. Nothing was changed. Use another copy, or an older backup."
    )


def _foreign(path: Path) -> RackctlError:
    return RackctlError(
        f"{path} is not a rackctl backup, or its start is damaged. Name a file that `rackctl site backup` wrote."
    )


def _manifest(path: Path, archive: tarfile.TarFile, member: tarfile.TarInfo) -> Manifest:
    content = archive.extractfile(member) if member.name == _MANIFEST and member.isfile() else None
    if content is None:
        raise _foreign(path)
    manifest = Manifest.model_validate_json(content.read(_LARGEST_MANIFEST))
    if manifest.format > _FORMAT:
        raise RackctlError(f"A newer rackctl wrote {path}. Upgrade rackctl.")
    return manifest


def _unpack(path: Path, archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    name = PurePosixPath(member.name)
    is_ours = name == PLAIN_SHEET or (SITE in name.parents and ".." not in name.parts)
    if (content := archive.extractfile(member) if is_ours and member.isfile() else None) is None:
        raise damaged(path, f"it holds {member.name!r}, which no backup does")
    (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)
    target.chmod(member.mode & 0o777 | 0o600)
    os.utime(target, (member.mtime, member.mtime))
