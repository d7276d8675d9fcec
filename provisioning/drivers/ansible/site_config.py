"""The site's ansible.cfg: what it names on the controller, and what a relay can have without those files."""

import configparser
import io
import os
import subprocess
from pathlib import Path

from provisioning.model.errors import RackctlError
from provisioning.model.secret import Secret

# They name files on the controller.
LOCAL_KEYS = (
    *("inventory", "roles_path", "collections_path", "log_path"),
    *("private_key_file", "vault_password_file", "vault_identity_list"),
)
_SCRIPT_SECONDS = 120
_SYSTEM_COLLECTIONS = Path("/usr/share/ansible/collections")


class SiteConfig:
    def __init__(self, site: Path) -> None:
        places = (os.environ.get("ANSIBLE_CONFIG"), "ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
        named = (site / Path(place).expanduser() for place in filter(None, places))
        files = [file for file in named if os.access(file, os.R_OK) and file.is_file()]
        self._site, self._folder = site, files[0].parent if files else site
        self._parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",))
        try:
            if files:
                # Ansible takes bytes that are not UTF-8.
                self._parser.read_string(files[0].read_text("utf-8", "surrogateescape"), str(files[0]))
        except configparser.Error as error:
            # The library's own message quotes the line, which may hold a secret.
            line = getattr(error, "lineno", None) or getattr(error, "errors", [("?",)])[0][0]
            raise RackctlError(
                f"{files[0]}, line {line}: it is repeated, or is not a 'key = value' below a [section]. Fix it."
            ) from None

    def portable_text(self) -> str:
        copy, text = configparser.ConfigParser(interpolation=None), io.StringIO()
        for name in self._parser.sections():
            copy[name] = {key: value for key, value in self._parser[name].items() if key not in LOCAL_KEYS}
        copy.write(text)
        return text.getvalue()

    def vault_sources(self) -> list[tuple[str, Path]]:
        """Each vault id with the file or script that gives its password."""
        sources = []
        for key in ("vault_identity_list", "vault_password_file"):
            value, base = self._setting(f"ANSIBLE_{key.upper()}", key)
            for each in filter(None, map(str.strip, value.split(",") if key == "vault_identity_list" else [value])):
                label, _, source = (
                    each.partition("@") if "@" in each and key == "vault_identity_list" else ("", "", each)
                )
                sources.append((label or "default", base / _expanded(source)))
        return sources

    def collection_folders(self) -> list[Path]:
        """The site's own comes first, wherever its playbook lies."""
        value, base = self._setting("ANSIBLE_COLLECTIONS_PATH", "collections_path")
        named = [base / _expanded(each) for each in value.split(os.pathsep) if each]
        return [self._site / "collections", *(named or [self._home() / "collections", _SYSTEM_COLLECTIONS])]

    def _home(self) -> Path:
        value, base = self._setting("ANSIBLE_HOME", "home")
        return base / _expanded(value or "~/.ansible")

    def scratch_folder(self) -> Path:
        """Where Ansible packs modules and renders templates. It may not exist yet."""
        value, base = self._setting("ANSIBLE_LOCAL_TEMP", "local_tmp")
        return base / _expanded(value) if value else self._home() / "tmp"

    def _setting(self, variable: str, key: str) -> tuple[str, Path]:
        """The value, and the folder that a relative path in it starts from."""
        if outer := os.environ.get(variable):
            return outer, self._site
        return self._parser.get("defaults", key, fallback=""), self._folder


def _expanded(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser()


def vault_password(label: str, source: Path) -> Secret:
    try:
        if not os.access(source, os.X_OK):
            return Secret(source.read_text().strip())
        asked = ["--vault-id", label] if source.stem.endswith("-client") else []
        done = subprocess.run(
            [source, *asked], input="", capture_output=True, text=True, timeout=_SCRIPT_SECONDS, check=True
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        raise RackctlError(f"Cannot read the vault password from {source}. Try `ansible-vault view`.") from None
    return Secret(done.stdout.strip("\r\n"))


def decrypted(site: Path, file: Path) -> bytes:
    # Slow to import, and only a site with an encrypted file needs it.
    from ansible.errors import AnsibleError
    from ansible.parsing.vault import VaultLib, VaultSecret

    sources = SiteConfig(site).vault_sources()
    secrets = [(label, VaultSecret(vault_password(label, source).value.encode())) for label, source in sources]
    try:
        return bytes(VaultLib(secrets).decrypt(file.read_bytes()))
    except AnsibleError:
        raise RackctlError(f"Cannot decrypt {file}. Name its password file in ANSIBLE_VAULT_PASSWORD_FILE.") from None
