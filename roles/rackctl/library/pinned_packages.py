"""Installs packages at pinned versions. It is not ansible.builtin.apt because it must be able to say no."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ansible.module_utils.apt_system import Apt, AptError, WouldRemove
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.reports import deferred

DOCUMENTATION = """
module: pinned_packages
short_description: Add a signed repository, pin, install and hold, in one task
description: A node that has the packages makes no request, so a mirror that is down does not fail it.
options:
  name: {description: Names the files under /etc/apt., required: true}
  install: {description: Each package with its version. A version may end in *., type: dict, required: true}
  first: {description: "Packages to install in an earlier run of apt, such as a vendor's pins.", type: list}
  pin: {description: Patterns of further packages with the version that they get if they have it., type: dict}
  hold: {description: Patterns of the installed packages to hold., type: list}
  follow:
    description: >-
      Take every installed package that the repository has to its version there, except these. It is for a vendor with
      a repository for each release.
    type: list
  once: {description: "Write no pin, and remove no package. For updates.", type: bool, default: false}
  recommends: {description: Install recommended packages too., type: bool, default: false}
  repository:
    description: Its url, suite and the URL of its key, or a list of those to try in turn. With no url, none is added.
    type: dict
  defer:
    description: What to report in place of doing it. Each includes the one before it.
    choices: [nothing, finishing, replacing, installing]
    default: nothing
"""

_APT = Path("/etc/apt")
_SHAPES = {
    "name": r"[a-z0-9_-]+",
    "package": r"[a-z0-9*][a-z0-9+.*-]*",
    "version": r"[\w:.+~-]*\*?",
    "URL": r"(https?|file):[^\s\]#]+",
    "suite": r"[\w./ -]+",
}


class Installation:
    def __init__(self, module: Any) -> None:
        self._module, self._apt, self._options = module, Apt(module), module.params
        self._wanted = {name: str(version) for name, version in self._options["install"].items()}
        pins = self._wanted | {pattern: str(version) for pattern, version in self._options["pin"].items()}
        self._pins = {pattern: version for pattern, version in pins.items() if version != "*"}
        self._is_pinned = not self._options["once"]
        key = self._options["repository"].get("key", "")
        self._keys: list[str] = key if isinstance(key, list) and key else [key or ""]
        self._stem = f"rackctl-{self._options['name']}"
        self.done: list[str] = []

    def check_values(self) -> None:
        repository = self._options["repository"]
        values = {
            "name": [self._options["name"]],
            "package": [*self._wanted, *self._pins, *self._options["first"], *self._options["hold"]],
            "version": self._pins.values(),
            "URL": [repository["url"], *self._keys] if repository.get("url") else [],
            "suite": [repository["suite"]] if repository.get("url") else [],
        }
        for kind, texts in values.items():
            for text in texts:
                if not text or not re.fullmatch(_SHAPES[kind], text):
                    raise AptError(f"{text!r} is not a valid {kind}. Mend the role's variable.")

    def run(self) -> list[str]:
        """Returns what was deferred."""
        installed, defer = self._apt.installed(), self._options["defer"]
        everything = dict.fromkeys(self._options["first"], "*") | self._wanted
        missing = {
            name: version
            for name, version in everything.items()
            if not (
                name in installed and installed[name].is_configured and fnmatchcase(installed[name].version, version)
            )
        }
        actions = [
            f"replace {name} {installed[name].version} with {version}"
            if name in installed
            else f"install {name} {version}".removesuffix(" *")
            for name, version in missing.items()
        ]
        # Finishing an install that broke off runs its scripts, which may restart anything.
        finishes = not all(each.is_configured for each in installed.values())
        replaces = finishes or missing.keys() & installed.keys()
        if missing and {"nothing": False, "finishing": finishes, "replacing": replaces, "installing": True}[defer]:
            return actions
        self._add_repository(is_needed=bool(missing) and not self._module.check_mode)
        if self._is_pinned:
            self._write_pins()
        try:
            if missing and not self._module.check_mode:
                self._install(installed)
            self.done += actions
        except WouldRemove:
            return [f"{', '.join(actions)}, for which apt would remove other packages"]
        finally:
            self._hold(self._apt.installed() if missing else installed)
        return []

    def _add_repository(self, *, is_needed: bool) -> None:
        repository, listing = self._options["repository"], _APT / "sources.list.d" / f"{self._stem}.list"
        if not repository.get("url") or _is_listed_elsewhere(repository["url"], listing):
            if listing.exists():
                self._write(listing, None)
            return None
        heading, failures = listing.read_text().partition("\n")[0] if listing.exists() else "", []
        in_use = [each for each in self._keys if heading.endswith(f" {each}")]
        others = [each for each in self._keys if each not in in_use]
        # The vendor may have gone over to another of its keys since.
        if is_needed and in_use and others and self._apt.has_unknown_signer(listing):
            in_use = []
        for key in in_use + others:
            try:
                return self._list_with_key(listing, key)
            except AptError as error:
                failures.append(str(error))
        raise AptError("\n".join([*failures, "If the vendor has a new key, name it in the role's key variable."]))

    def _list_with_key(self, listing: Path, key: str) -> None:
        # The key is fetched again only if its address changes, so a server cannot swap it unnoticed.
        repository, heading = self._options["repository"], f"# Managed by rackctl. The key is from {key}\n"
        before = listing.read_text() if listing.exists() else None
        keys = [path for path in _key_files(self._stem) if path.exists() and f"={path}]" in (before or "")]
        if not (keys and before and before.startswith(heading)):
            keys = [self._fetch_key(key)]
        text = f"{heading}deb [signed-by={keys[0]}] {repository['url']} {repository['suite']}\n"
        if self._write(listing, text) and not self._module.check_mode:
            try:
                self._apt.update(only=listing)
            except AptError:
                # A source that does not work would fail every later `apt update` on the node.
                listing.unlink()
                raise

    def _fetch_key(self, url: str) -> Path:
        armoured, binary = _key_files(self._stem)
        self.done.append(f"fetch {url}")
        if self._module.check_mode:
            return armoured
        key = self._apt.download(url)
        path = armoured if b"-----BEGIN PGP" in key else binary
        path.parent.mkdir(mode=0o755, exist_ok=True)
        path.write_bytes(key)
        path.chmod(0o644)
        return path

    def _write_pins(self) -> None:
        # Above 1000, a pin also takes a package back to an older version.
        text = "".join(
            f"Package: {name}\nPin: version {version}\nPin-Priority: 1001\n\n" for name, version in self._pins.items()
        )
        self._write(_APT / "preferences.d" / self._stem, f"# Managed by rackctl.\n{text}" if text else None)

    def _write(self, path: Path, text: str | None) -> bool:
        if text == (path.read_text() if path.exists() else None):
            return False
        self.done.append(f"{'write' if text else 'remove'} {path}")
        if self._module.check_mode:
            return True
        if text is None:
            path.unlink()
        else:
            path.write_text(text)
            path.chmod(0o644)
        return True

    def _install(self, installed: dict[str, Any]) -> None:
        apt, stale_lists = self._apt, ""
        try:
            apt.update()
        except AptError as error:
            # Somebody else's broken repository matters only if the install fails.
            stale_lists = f" Before that, {error}"
        may_remove = self._is_pinned and self._options["defer"] in ("nothing", "finishing")
        how = {"recommends": self._options["recommends"], "may_remove": may_remove}
        try:
            self._require_offered(installed)
            if not all(package.is_configured for package in installed.values()):
                # A module may not build until its compiler is there. The installs below try again, and say why not.
                with suppress(AptError):
                    apt.finish_interrupted()
            apt.mark(
                "unhold", [name for name in _matching(installed, self._options["hold"]) if installed[name].is_held]
            )
            if self._options["first"]:
                apt.install(self._options["first"], **how)
            wanted = self._followers(installed) | self._family(installed) | self._wanted
            apt.install((name if version == "*" else f"{name}={version}" for name, version in wanted.items()), **how)
        except AptError as error:
            raise type(error)(f"{error}{stale_lists}") from None

    def _require_offered(self, installed: dict[str, Any]) -> None:
        """Before anything changes, so that a missing Fabric Manager does not leave a new driver alone."""
        pinned = {name: version for name, version in self._wanted.items() if version != "*"}
        offered = self._apt.offered(pinned) if pinned else []
        for name, version in pinned.items():
            versions = [each for package, each in offered if package == name]
            versions += [installed[name].version] if name in installed else []
            if not any(fnmatchcase(each, version) for each in versions):
                raise AptError(
                    f"No repository has {name} {version} (there: {', '.join(dict.fromkeys(versions[:12])) or 'none'}). "
                    "Mend the role's version or repository."
                )

    def _family(self, installed: dict[str, Any]) -> dict[str, str]:
        """apt leaves a dependency alone if it is new enough, which on the way back would mix two versions."""
        names = _matching(installed, self._pins)
        return {
            name: version
            for name, offered in (self._apt.offered(names) if names else ())
            for pattern, version in self._pins.items()
            if fnmatchcase(name, pattern) and fnmatchcase(offered, version)
        }

    def _followers(self, installed: dict[str, Any]) -> dict[str, str]:
        """apt takes no dependency back to an older version by itself."""
        url, kept = self._options["repository"].get("url"), self._options["follow"]
        if kept is None or not url or self._wanted.keys().isdisjoint(installed):
            return {}
        names = [name for name in installed if name not in kept]
        # The newest comes first.
        return dict(reversed(self._apt.offered(names, url)))

    def _hold(self, installed: dict[str, Any]) -> None:
        loose = [name for name in _matching(installed, self._options["hold"]) if not installed[name].is_held]
        self.done += [f"hold {name}" for name in loose]
        if not self._module.check_mode:
            self._apt.mark("hold", loose)


def _matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _key_files(stem: str) -> tuple[Path, Path]:
    return _APT / "keyrings" / f"{stem}.asc", _APT / "keyrings" / f"{stem}.gpg"


def _is_listed_elsewhere(url: str, ours: Path) -> bool:
    """apt refuses to run at all if one repository is listed with two keys, whatever the scheme."""
    place = re.escape(url.partition(":")[2].rstrip("/"))
    files = [_APT / "sources.list", *_APT.glob("sources.list.d/*.list"), *_APT.glob("sources.list.d/*.sources")]
    texts = (file.read_text(errors="replace") for file in files if file != ours and file.exists())
    return any(re.search(rf"^\s*(deb|URIs:)\s[^#\n]*:{place}/?(\s|$)", text, re.MULTILINE) for text in texts)


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        argument_spec={
            "name": {"required": True},
            "install": {"type": "dict", "required": True},
            "first": names,
            "pin": {"type": "dict", "default": {}},
            "hold": names,
            "follow": {"type": "list", "elements": "str"},
            "once": {"type": "bool", "default": False},
            "recommends": {"type": "bool", "default": False},
            "repository": {"type": "dict", "default": {}},
            "defer": {"choices": ["nothing", "finishing", "replacing", "installing"], "default": "nothing"},
        },
        supports_check_mode=True,
    )
    installation = Installation(module)
    try:
        installation.check_values()
        left = installation.run()
    except AptError as error:
        module.fail_json(msg=str(error), changed=bool(installation.done))
    module.exit_json(changed=bool(installation.done), done=installation.done, **deferred(module, *left))


if __name__ == "__main__":
    main()
