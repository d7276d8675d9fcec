"""Chooses the kernel that GRUB boots, which otherwise is the newest."""

import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: default_kernel
short_description: Make an installed kernel GRUB's default
options:
  version: {description: As `uname -r` prints it., required: true}
  is_first: {description: Remember it as the kernel that the node had first., type: bool, default: false}
"""

_MENU = Path("/boot/grub/grub.cfg")
_SETTING = Path("/etc/default/grub.d/99-rackctl-kernel.cfg")
_FIRST = Path("/var/lib/rackctl/first-kernel")


def entry_of(version: str, menu: str) -> str | None:
    """By its id, which unlike its title or its place stays when other kernels come and go."""
    entry = re.search(rf"^\s*menuentry .*'(gnulinux-{re.escape(version)}-advanced-[\w/.-]+)'", menu, re.MULTILINE)
    submenu = re.search(r"^submenu .*'(gnulinux-advanced-[\w/.-]+)'", menu, re.MULTILINE)
    return ">".join(each[1] for each in (submenu, entry) if each) if entry else None


def _menu() -> str:
    return _MENU.read_text(errors="replace") if _MENU.exists() else ""


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o755, exist_ok=True)
    (scratch := path.with_suffix(".part")).write_text(text)
    scratch.chmod(0o644)
    scratch.replace(path)


def main() -> None:
    options = {"version": {"required": True}, "is_first": {"type": "bool", "default": False}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    version = module.params["version"]
    if (entry := entry_of(version, _menu())) is None:
        module.fail_json(msg=f"{_MENU} has no entry for {version}. Run `update-grub` on the node, and see why.")
    setting, in_the_menu = f"# Managed by rackctl.\nGRUB_DEFAULT='{entry}'\n", f'set default="{entry}"'
    is_set = _SETTING.exists() and _SETTING.read_text() == setting and in_the_menu in _menu()
    if module.params["is_first"] and not module.check_mode:
        _write(_FIRST, f"{version}\n")
    if not (is_set or module.check_mode):
        _write(_SETTING, setting)
        module.run_command([module.get_bin_path("update-grub", required=True)], check_rc=True)
        if in_the_menu not in _menu():
            module.fail_json(msg=f"A file after {_SETTING} sets GRUB_DEFAULT too. Remove that line.")
    module.exit_json(changed=not is_set or module.params["is_first"])


if __name__ == "__main__":
    main()
