"""Reads which packages, modules and kernel a node has, and which security updates it lacks. It changes nothing."""

import re
import shlex
from collections.abc import Mapping

from provisioning.checks.text import quoted
from provisioning.model.host import Output
from provisioning.model.software import Installed

VERSIONS = {
    "packages": r"dpkg-query --show --showformat='${Package} ${Version} ${db:Status-Abbrev}\n'",
    "loaded_modules": "grep -sH . /sys/module/*/version; true",
    "kernels": "uname -r && { cat /var/lib/rackctl/first-kernel 2>/dev/null || true; }",
    "distribution": '. /etc/os-release && echo "$ID $VERSION_ID $VERSION_CODENAME"',
    "system_state": "systemctl is-system-running; true",
}
# The node's own lists are old, and stay as they are. Without the other pockets, apt offers each fix as it was released.
_LIST_UPDATES = "; ".join(
    [
        "set -e",
        "lists=$(mktemp -d)",
        'trap "rm -rf $lists" EXIT',
        'chmod 755 "$lists"',
        'apart="-oDir::State::Lists=$lists -oDir::Cache::pkgcache= -oDir::Cache::srcpkgcache="',
        "apt-get $apart update -qq --error-on=any",
        'ls "$lists" | grep -q -e -security_ || { echo apt has no source of security updates; exit 1; }',
        'find "$lists" -maxdepth 1 -type f ! -name "*-security_*" -delete',
        "apt $apart list --upgradable",
    ]
)
SECURITY_UPDATES = {"security_updates": f"$ROOT sh -c {shlex.quote(_LIST_UPDATES)}"}


def _text(outputs: Mapping[str, Output], name: str) -> str:
    what = name.replace("_", " ")
    if (output := outputs.get(name)) is None:
        raise ValueError(f"the connection ended before it had listed its {what}")
    if output.status:
        raise ValueError(f"listing its {what} ended with {output.status}: {quoted(output.text[-300:])}")
    return output.text


def parse_versions(outputs: Mapping[str, Output]) -> Installed:
    """Raises ValueError. A package that is only unpacked or half configured is not installed."""
    rows = re.findall(r"^(\S+) (\S+) (\w)[itW]", _text(outputs, "packages"), re.MULTILINE)
    modules = re.findall(r"/module/(\w+)/version:(\S+)", _text(outputs, "loaded_modules"))
    kernels, system = _text(outputs, "kernels").split(), _text(outputs, "distribution").split()
    if not (rows and kernels and len(system) == 3):
        raise ValueError("it lists no package, kernel or distribution")
    versions = {name: version for name, version, _ in rows} | {f"module {name}": version for name, version in modules}
    facts = dict(zip(("distribution", "distribution_version", "distribution_release"), system, strict=True))
    return Installed(
        versions | {"kernel": kernels[0]},
        frozenset(name for name, _, wish in rows if wish == "h"),
        "".join(kernels[1:2]),
        facts | {"distribution": system[0].capitalize(), "kernel": kernels[0]},
        _text(outputs, "system_state").strip() in ("initializing", "starting"),
    )


def parse_security_updates(outputs: Mapping[str, Output]) -> dict[str, str]:
    """Raises ValueError. The new version, by package."""
    line = r"^([a-z0-9][a-z0-9+.-]*)/\S+ (\S+) \S+ \[upgradable from: "
    return dict(re.findall(line, _text(outputs, "security_updates"), re.MULTILINE))
