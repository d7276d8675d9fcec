"""Sets up all accounts in one task. ansible.builtin.user needs a trip for each, and would change an id in use."""

import json
import os
import pwd
from pathlib import Path
from typing import Any

from ansible.module_utils.account_access import Access
from ansible.module_utils.account_plan import Refusal, make_plan, mistakes, read_account
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.home_folders import make_homes
from ansible.module_utils.host_accounts import read_host
from ansible.module_utils.reports import reported
from ansible.module_utils.text_files import read_text, write_text

DOCUMENTATION = """
module: local_accounts
short_description: Accounts and groups with fixed ids, SSH keys and sudo
description: The options are the users role's. It deletes no file of a user's, and takes nothing from `login`.
"""

_MANAGED = Path("/var/lib/rackctl/users.json")


def _remember(managed: dict[str, list[str]]) -> None:
    if (text := json.dumps(managed, sort_keys=True)) != read_text(_MANAGED):
        write_text(_MANAGED, text)


def _carry_out(module: Any, plan: Any, before: dict[str, list[str]]) -> None:
    # First, so that a run that breaks off leaves nothing that a later one would not take back.
    _remember({name: sorted({*before.get(name, ()), *plan.managed.get(name, ())}) for name in before | plan.managed})
    for program, *arguments in plan.commands:
        command = [module.get_bin_path(program, required=True), *arguments]
        status, out, err = module.run_command(command, expand_user_and_vars=False)
        if status:
            raise Refusal(f"`{program}` failed for {arguments[-1]}: {err.strip() or out.strip()}")
    _remember({name: sorted(groups) for name, groups in plan.managed.items()})


def _homes(accounts: list[Any]) -> list[tuple[str, int, int]]:
    """As the host has them, since a change of one may have been deferred."""
    names = {each.name for each in accounts}
    return [(each.pw_dir, each.pw_uid, each.pw_gid) for each in pwd.getpwall() if each.pw_name in names]


def _planned(module: Any, logins: set[str], managed: dict[str, list[str]]) -> tuple[list[Any], Any]:
    options = module.params
    accounts = [read_account(each, options["home_folder"]) for each in options["accounts"]]
    groups = [(each["name"], each["gid"]) for each in options["groups"]]
    if found := mistakes(accounts, groups):
        raise Refusal("; ".join(found))
    plan = make_plan(accounts, groups, read_host(accounts, groups, logins, managed), options["may_disrupt"])
    return [each for each in accounts if each.is_present], plan


def _arguments() -> dict[str, Any]:
    texts: dict[str, Any] = {"type": "list", "elements": "str"}
    number = {"type": "int", "required": True}
    account = {
        **{"name": {"required": True}, "uid": number, "groups": texts, "sudo": {"type": "bool"}},
        # Somebody may paste a private key.
        "ssh_keys": texts | {"no_log": True},
        **{name: {"type": "str"} for name in ("group", "comment", "shell", "home")},
        "state": {"choices": ["present", "absent"]},
    }
    return {
        "accounts": {"type": "list", "elements": "dict", "options": account, "required": True},
        "groups": {"type": "list", "elements": "dict", "options": {"name": {"required": True}, "gid": number}},
        "home_folder": {"required": True},
        "login": {"default": ""},
        "may_disrupt": {"type": "bool", "default": False},
    }


def main() -> None:
    module = AnsibleModule(argument_spec=_arguments(), supports_check_mode=True)
    logins = {module.params["login"], os.environ.get("SUDO_USER", "")} - {""}
    managed = json.loads(read_text(_MANAGED) or "{}")
    try:
        present, plan = _planned(module, logins, managed)
    except Refusal as refusal:
        module.fail_json(msg=f"No account was changed. Fix users_accounts or users_groups: {refusal}.")
    access = Access(module, present, logins)
    try:
        if not module.check_mode:
            _carry_out(module, plan, managed)
        access.converge()
    except Refusal as refusal:
        module.fail_json(msg=f"{refusal}.", changed=bool(plan.commands or access.done))
    made, troubles = make_homes(_homes(present), module.check_mode)
    done = [*(" ".join(each) for each in plan.commands), *access.done, *made]
    said = reported(module, [*plan.troubles, *access.troubles, *troubles], plan.left)
    module.exit_json(changed=bool(done), done=done, **said)


if __name__ == "__main__":
    main()
