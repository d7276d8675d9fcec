"""Keeps factory passwords and old ones from staying on BMCs unnoticed, and live ones out of git."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from provisioning.drivers.redfish.session import Session
from provisioning.journal.logins import PasswordLog
from provisioning.model.errors import RackctlError
from provisioning.model.findings import Finding
from provisioning.model.names import fold
from provisioning.model.node import Node
from provisioning.model.password_note import PasswordNote
from provisioning.rules.causes import finding
from provisioning.site.folder import Site
from provisioning.workflows.context import Context


def require_passwords(site: Site, nodes: Sequence[Node]) -> None:
    """For a command that is to leave BMCs with the site's password."""
    if lacking := [name for name, login in site.bmc_logins(nodes).items() if login.lacks_site_password]:
        raise RackctlError(
            f"{site.settings.bmc.password.env} is not set, so the factory password would stay on {fold(lacking)}. "
            "Set it to the site's BMC password, or keep the factory's with `replace_password: false` "
            "under bmc in site.yml."
        )
    if not site.settings.bmc.replace_password and (problem := passwords_open_to_git(site, None)):
        raise RackctlError(problem)


def passwords_open_to_git(site: Site, log: PasswordLog | None) -> str | None:
    """A password in the sheet is live until the `log` says that the site's has replaced it."""
    sheet = site.path(site.settings.sheet)
    live = [node.name for node in site.nodes if node.password and not (log and log.was_replaced(str(node.endpoint)))]
    if not (live and _is_open_to_git(sheet)):
        return None
    return (
        f"{sheet} has the live BMC passwords of {fold(live)}, and git does not ignore it. Add it to .gitignore. "
        "If it is tracked, also run `git rm --cached` on it, and change the passwords that were committed."
    )


def hide_from_git(path: Path) -> Path | None:
    """For a file with passwords that rackctl writes. Returns the .gitignore, if it had to add to it."""
    if not _is_open_to_git(path):
        return None
    pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.name)
    with (ignore := path.with_name(".gitignore")).open("a", encoding="utf-8") as file:
        file.write(f"\n/{pattern}\n")
    return ignore


def _is_open_to_git(path: Path) -> bool:
    if not shutil.which("git"):
        return False
    # It exits with 1 only in a repository, for a file that is tracked or would be.
    command = ["git", "check-ignore", "--quiet", "--", path.name]
    return subprocess.run(command, cwd=path.parent, capture_output=True, check=False).returncode == 1


def factory_password_finding(session: Session, site: Site) -> list[Finding]:
    """For a session that has logged in."""
    is_factory = session.login.lacks_site_password or session.passwords.uses_the_factory_one
    if not (is_factory and site.has_settings_file):
        return []
    return [finding("bmc.factory_password", "the BMC still has its factory password")]


def password_notes(context: Context, nodes: Sequence[Node]) -> dict[str, PasswordNote]:
    notes = context.journal.password_log(context.settings.limits.login_window).notes()
    return {node.name: notes.get(str(node.endpoint), PasswordNote()) for node in nodes}


def may_have_the_old_password(context: Context) -> list[str]:
    """During a rotation: every node of the sheet whose BMC was not last seen with another."""
    nodes = context.site.nodes
    logins, notes = context.bmc_logins(nodes), password_notes(context, nodes)

    def needs_it(name: str) -> bool:
        note, login = notes[name], logins[name]
        if note.is_sure and note.has is None:
            # An `up` that began before the rotation would give it the old one.
            return context.journal.record(name).is_driven
        return login.new_password is not None and not note.has_the_new(login)

    return list(filter(needs_it, notes))


def rotation_advice(old_is_needed_by: Sequence[str]) -> str:
    if old_is_needed_by:
        names = fold(old_is_needed_by)
        return f"Keep both passwords in site.yml: {names} may have the old one. Run `rackctl bmc password {names}`."
    return (
        "No BMC has the old password any more. "
        "In site.yml, make bmc.password name the new one, and remove bmc.new_password."
    )
