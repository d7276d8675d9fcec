"""Who may log in with which key, and who may use sudo.

The keys are kept under /etc, since a home folder may be on a file server that is down, or that root cannot write to.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ansible.module_utils.account_plan import Refusal
from ansible.module_utils.text_files import read_text, write_text

_KEYS = Path("/etc/ssh/rackctl-keys")
_SSHD = Path("/etc/ssh/sshd_config.d/60-rackctl-users.conf")
_SSHD_AS_LOADED = Path("/var/lib/rackctl/sshd-users.conf")
_SUDOERS = Path("/etc/sudoers.d/rackctl-users")
_HEADING = "# Managed by rackctl."


def _lines(path: Path) -> list[str]:
    return [line for line in (read_text(path) or "").splitlines() if line != _HEADING]


def _text(lines: Sequence[str]) -> str | None:
    return "".join(f"{line}\n" for line in dict.fromkeys([_HEADING, *lines])) if lines else None


def _sudo_rule(name: str) -> str:
    return f'"{name}" ALL=(ALL:ALL) NOPASSWD: ALL'


class Access:
    def __init__(self, module: Any, accounts: Sequence[Any], logins: Collection[str]) -> None:
        self._module, self._accounts, self._logins = module, accounts, logins
        self.done: list[str] = []
        self.troubles: list[str] = []

    def converge(self) -> None:
        names = self._write_keys()
        self._write_sudoers()
        self._point_sshd_at_the_keys(names)

    def _run(self, *command: str) -> str:
        status, out, err = self._module.run_command(list(command), environ_update={"LC_ALL": "C"})
        if status:
            raise Refusal(f"`{' '.join(command)}` failed: {err.strip() or out.strip()}")
        return str(out)

    def _differs(self, path: Path, text: str | None) -> bool:
        if read_text(path) == text:
            return False
        self.done.append(f"{'write' if text else 'remove'} {path}")
        return not self._module.check_mode

    def _keep_for_the_login(self, name: str, what: str, path: Path) -> None:
        self.troubles.append(f"rackctl logs in as {name}, so it keeps {what} that is no longer listed. See {path}")

    def _write_keys(self) -> list[str]:
        """Returns the accounts that have keys."""
        keys: dict[str, list[str]] = {each.name: [] for each in _KEYS.glob("[!.]*")}
        keys |= {each.name: [*each.ssh_keys] for each in self._accounts}
        for name, listed in keys.items():
            if name in self._logins and (dropped := [each for each in _lines(_KEYS / name) if each not in listed]):
                self._keep_for_the_login(name, "a key", _KEYS / name)
                listed += dropped
            if self._differs(_KEYS / name, _text(listed)):
                write_text(_KEYS / name, _text(listed))
        return sorted(name for name, listed in keys.items() if listed)

    def _write_sudoers(self) -> None:
        names = [each.name for each in self._accounts if each.sudo]
        for name in self._logins:
            if name not in names and _sudo_rule(name) in _lines(_SUDOERS):
                self._keep_for_the_login(name, "a right to sudo", _SUDOERS)
                names.append(name)
        if not self._differs(_SUDOERS, text := _text([_sudo_rule(name) for name in sorted(names)])):
            return
        if text:
            # One bad file there would end sudo for rackctl too.
            write_text(draft := Path(self._module.tmpdir, "sudoers"), text, 0o440)
            self._run(self._module.get_bin_path("visudo", required=True), "--check", f"--file={draft}")
        write_text(_SUDOERS, text, 0o440)

    def _sshd_settings(self, user: str | None = None) -> dict[str, str]:
        connection = ("-C", f"user={user},host=localhost,addr=127.0.0.1") if user else ()
        shown = self._run(self._module.get_bin_path("sshd", required=True), "-T", *connection)
        return {line.partition(" ")[0]: line.partition(" ")[2] for line in shown.splitlines()}

    def _key_files(self, user: str | None = None) -> list[str]:
        return self._sshd_settings(user).get("authorizedkeysfile", "").split()

    def _point_sshd_at_the_keys(self, names: Sequence[str]) -> None:
        text, ours = None, f"{_KEYS}/%u"
        if names:
            # Ours come first, so that a login does not wait for a file server.
            text = _text(
                [f"Match User {','.join(names)}", f"  AuthorizedKeysFile {' '.join([ours, *self._key_files()])}"]
            )
        if self._differs(_SSHD, text):
            before, of_the_logins = read_text(_SSHD), {name: {*self._key_files(name)} - {ours} for name in self._logins}
            write_text(_SSHD, text)
            try:
                if locked_out := [name for name, had in of_the_logins.items() if not had <= {*self._key_files(name)}]:
                    raise Refusal(f"sshd has its own key files for rackctl's login. List no keys for {locked_out[0]}")
            except Refusal:
                write_text(_SSHD, before)
                raise
        if self._module.check_mode:
            return
        if names and ours not in self._key_files(names[0]):
            raise Refusal(f"sshd does not use {_SSHD}. Begin sshd_config with `Include {_SSHD.parent}/*.conf`")
        if read_text(_SSHD_AS_LOADED) != text:
            # Both keep every session. Behind ssh.socket, as on Ubuntu 24.04, some versions of sshd die of a reload.
            has_socket = not self._module.run_command(["systemctl", "is-active", "--quiet", "ssh.socket"])[0]
            self._run("systemctl", "try-restart" if has_socket else "try-reload-or-restart", "ssh.service")
            write_text(_SSHD_AS_LOADED, text)
            self.done.append("reload sshd")
