"""Gives IPoIB interfaces their addresses: now with `ip`, and at each boot through systemd-networkd.

It runs neither `netplan apply` nor `networkctl reload`, which can set up the Ethernet interfaces again too.
"""

import json
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.ipoib_plan import Link, Port, commands, mistakes, network_file, port_in
from ansible.module_utils.reports import reported
from ansible.module_utils.text_files import read_text, write_text

DOCUMENTATION = """
module: ipoib_addresses
short_description: Lasting addresses on IPoIB interfaces
options:
  ports: {description: "Each with its interface, address and mtu.", type: list, required: true}
  sysfs: {description: Where the kernel shows the interfaces., type: path, default: /sys}
  may_disrupt: {description: Whether an interface that is in use may lose its address or change its MTU., type: bool}
"""

_FOLDER = Path("/etc/systemd/network")
# The first file that matches wins, and netplan's begin with 10.
_STEM = "05-rackctl-ipoib-"
_LOADING = Path("/etc/modules-load.d/rackctl-ipoib.conf")
_ARPHRD_INFINIBAND = "32"


def _ip(module: Any, *arguments: str) -> str:
    status, out, err = module.run_command([module.get_bin_path("ip", required=True), *arguments])
    if status:
        module.fail_json(msg=f"`ip {' '.join(arguments)}` failed: {err.strip()}")
    return str(out)


def _links(module: Any) -> dict[str, Link]:
    def is_ipoib(name: str) -> bool:
        kind = read_text(Path(module.params["sysfs"], "class/net", name, "type")) or ""
        return kind.strip() == _ARPHRD_INFINIBAND

    return {
        each["ifname"]: Link(
            is_ipoib(each["ifname"]),
            "UP" in each["flags"],
            each["mtu"],
            tuple(f"{one['local']}/{one['prefixlen']}" for one in each["addr_info"] if one["scope"] != "link"),
        )
        for each in json.loads(_ip(module, "-json", "address", "show"))
    }


def _load_the_driver(module: Any) -> None:
    if not Path(module.params["sysfs"], "module/ib_ipoib").exists():
        if module.check_mode:
            module.exit_json(changed=True, done=["load ib_ipoib"], deferred=False)
        module.run_command([module.get_bin_path("modprobe", required=True), "ib_ipoib"], check_rc=True)
        # udev gives the interfaces their names.
        if udevadm := module.get_bin_path("udevadm"):
            module.run_command([udevadm, "settle", "--timeout=60"])


def _write(module: Any, path: Path, text: str | None) -> list[str]:
    if read_text(path) == text:
        return []
    if not module.check_mode:
        write_text(path, text)
    return [f"{'write' if text else 'remove'} {path}"]


def _converge(module: Any, before: dict[str, Any], wanted: dict[str, Any]) -> tuple[list[str], list[str], list[str]]:
    """Returns what was done, what was left, and what needs attention."""
    done, left, settled, links = [], [], [], _links(module)
    for name in before | wanted:
        needed, disturbs = commands(before.get(name), wanted.get(name), links.get(name))
        if disturbs and not module.params["may_disrupt"]:
            left.append(f"{'change' if name in wanted else 'remove'} IPoIB on {name}")
            continue
        for arguments in needed:
            done.append(" ".join(("ip", *arguments)))
            if not module.check_mode:
                _ip(module, *arguments)
        # Last, so that a run that breaks off still knows which address was ours.
        text = network_file(wanted[name]) if name in wanted else None
        done += _write(module, _FOLDER / f"{_STEM}{name}.network", text)
        settled += [wanted[name]] if name in wanted and not module.check_mode else []
    links = _links(module)
    troubles = [
        f"{each.interface} has the MTU {links[each.interface].mtu}, not {each.mtu}. See the subnet manager's partition"
        for each in settled
        if each.mtu not in (None, links[each.interface].mtu)
    ]
    return done, left, troubles


def main() -> None:
    port = {"interface": {"required": True}, "address": {"required": True}, "mtu": {"type": "int"}}
    module = AnsibleModule(
        argument_spec={
            "ports": {"type": "list", "elements": "dict", "options": port, "required": True},
            "sysfs": {"type": "path", "default": "/sys"},
            "may_disrupt": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    ports = [Port(**each) for each in module.params["ports"]]
    before = [port_in(each.read_text()) for each in sorted(_FOLDER.glob(f"{_STEM}*.network"))]
    if ports:
        _load_the_driver(module)
        if found := mistakes(ports, _links(module)):
            module.fail_json(msg=f"IPoIB was not changed. Fix the profile or the sheet: {'; '.join(found)}.")
    by_name = ({each.interface: each for each in listed} for listed in (before, ports))
    done, left, troubles = _converge(module, *by_name) if before or ports else ([], [], [])
    done += _write(module, _LOADING, "# Managed by rackctl.\nib_ipoib\n" if ports or left else None)
    module.exit_json(changed=bool(done), done=done, **reported(module, troubles, left))


if __name__ == "__main__":
    main()
