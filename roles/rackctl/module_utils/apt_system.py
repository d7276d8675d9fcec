"""apt and dpkg on the node, through their commands."""

import re
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LOCK_SECONDS = 300
_PROGRESS = re.compile(
    r"\(?Reading|Building|Get:|Hit:|Ign:|Fetched|Selecting|Preparing|Unpacking|Setting up|Processing"
)
_ENVIRONMENT = {
    "LC_ALL": "C",
    "DEBIAN_FRONTEND": "noninteractive",
    # Ubuntu's needrestart would otherwise restart services under running jobs.
    "NEEDRESTART_SUSPEND": "1",
}


class AptError(Exception):
    pass


class WouldRemove(AptError):
    pass


@dataclass(frozen=True)
class Package:
    version: str
    is_held: bool
    is_configured: bool


class Apt:
    def __init__(self, module: Any) -> None:
        self._module = module

    def _run(self, *command: str) -> str:
        give_up = time.monotonic() + _LOCK_SECONDS
        while True:
            status, out, err = self._module.run_command(list(command), environ_update=_ENVIRONMENT)
            if not status:
                return str(out)
            if not re.search(r"Could not get lock|lock was locked", err) or time.monotonic() > give_up:
                said = "\n".join(line for line in (out + err).splitlines() if not _PROGRESS.match(line))
                kind = WouldRemove if "remove is disabled" in err else AptError
                raise kind(f"`{command[0]}` failed: {said[-3000:]}")
            time.sleep(2)

    def installed(self) -> dict[str, Package]:
        listed = self._run("dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Abbrev}\\n")
        rows = (row for line in listed.splitlines() if len(row := line.split()) == 3)
        return {
            name: Package(version, state[0] == "h", state[1] in "itW")
            for name, version, state in rows
            if state[1] not in "nc"
        }

    def offered(self, names: Iterable[str], url: str = "") -> list[tuple[str, str]]:
        """Each package and version that the repositories have, or the one at this URL."""
        place = rf" *\w+:{re.escape(url.partition(':')[2].rstrip('/'))}/? " if url else ""
        listed = self._run("apt-cache", "madison", *names)
        return re.findall(rf"^\s*(\S+) \|\s*(\S+) \|{place}", listed, re.MULTILINE)

    def download(self, url: str) -> bytes:
        """Through apt's own proxy, which may be a node's only way out."""
        with tempfile.TemporaryDirectory() as folder:
            self._run("/usr/lib/apt/apt-helper", "download-file", url, f"{folder}/file")
            return Path(folder, "file").read_bytes()

    def update(self, only: Path | None = None) -> None:
        alone = [f"-oDir::Etc::SourceList={only}", "-oDir::Etc::SourceParts=-", "--no-list-cleanup"] if only else []
        self._run("apt-get", "update", "--quiet", "--error-on=any", "-oAcquire::Retries=3", *alone)

    def has_unknown_signer(self, listing: Path) -> bool:
        try:
            self.update(only=listing)
        except AptError as error:
            return "NO_PUBKEY" in str(error)
        return False

    def finish_interrupted(self) -> None:
        self._run("dpkg", "--configure", "--pending", "--force-confdef", "--force-confold")

    def install(self, wanted: Iterable[str], *, recommends: bool, may_remove: bool) -> None:
        self._run(
            *("apt-get", "install", "--quiet", "--yes", "--allow-downgrades", "-oAcquire::Retries=3"),
            *("-oDpkg::Options::=--force-confdef", "-oDpkg::Options::=--force-confold", "-oDpkg::Use-Pty=0"),
            "--install-recommends" if recommends else "--no-install-recommends",
            *(() if may_remove else ("--no-remove",)),
            *("--", *wanted),
        )

    def mark(self, how: str, names: list[str]) -> None:
        if names:
            self._run("apt-mark", how, *names)
