"""Writes the ordinary site folder through which the product reaches a lab."""

import csv
import json
import os
import shutil
from pathlib import Path
from typing import Any

import yaml

from provisioning.lab import clock, packages, scheduler, software, xe9680
from provisioning.lab.containers.image import system_title
from provisioning.lab.errors import LabError
from provisioning.lab.fabric.simulator import WAY_IN
from provisioning.lab.floor import HOSTS, LEASES, MAAS_ADDRESS, STORAGE, STORAGE_VLAN, Floor, static_address
from provisioning.lab.spec import MOST_REHEARSED_NODES, NODES_IN_A_RACK

_HEADING = "# The site of a rackctl lab. Starting a lab here again replaces this file and the journal.\n"
_PLAYBOOKS = Path(__file__).parent / "playbooks"
_REAL_DEADLINES = {
    "power": 300,
    "post": 1800,
    "bios_job": 2700,
    "flash": 5400,
    "commission": 2400,
    "install": 3600,
    "ssh": 1200,
    "outage": 600,
    "rejoin": 900,
    "erase": 7200,
    "support": 3600,
    "images": 3600,
}
_REAL_POLLING = {"power": 5, "bmc": 20, "maas": 30, "ssh": 10, "scheduler": 30}
_REAL_WATCH = {"interval": 300, "silent_for": 120, "off_for": 900}
# Simulated time can be sped up, but the processor cannot.
_SHORTEST_DEADLINE = 45
_SHORTEST_POLL = 0.1
_SHORTEST_BATCH = 5
_SHORTEST_WAIT = 0.5
_REHEARSED = (
    "Roles were rehearsed, not applied: their arguments were validated and their templates rendered for each node."
)
_WAITED = (
    f"Roles were neither applied nor rehearsed: past {MOST_REHEARSED_NODES} nodes, or with --installed, "
    "configure is only a timed wait."
)
_APPLIED = (
    "The real roles were applied to {system} containers: base, docker and node_exporter with the real programs. "
    "A container cannot take infiniband, nvidia_driver, dcgm_exporter or zfs as a server would, since it has no "
    "hardware and loads no module: they ran on stand-ins for NVIDIA's packages and the devices, and on zfs-fuse."
)
_VARIABLES_HEADING = "# Written by the lab for its containers.\n"


def require_free(folder: Path) -> None:
    """A lab takes an empty folder or an earlier lab's, and never a real site."""
    if folder.exists() and any(each.name != "lab" for each in folder.iterdir()) and not _is_a_labs(folder):
        raise LabError(f"{folder} is not empty, and is not a lab's site. Name a new folder with --site.")


def _is_a_labs(folder: Path) -> bool:
    try:
        settings, sheet = (folder / "site.yml").read_text(), (folder / "nodes.csv").read_text()
    except (OSError, ValueError):
        return False
    return settings.startswith(_HEADING) and all(",127.10." in row for row in sheet.splitlines()[1:])


def write_site(floor: Floor) -> None:
    folder = Path(floor.spec.folder)
    require_free(folder)
    for stale in (".rackctl", "report", "lab/rehearsed"):
        shutil.rmtree(folder / stale, ignore_errors=True)
    for each in ("lab/rehearsed", "lab/tasks", "lab/files", "profiles", "group_vars"):
        (folder / each).mkdir(parents=True, exist_ok=True)
    write_private(folder / "lab/bmc-password", floor.login[1])
    write_private(folder / "lab/maas-api-key", floor.api_key)
    write_private(folder / "lab/id_ed25519", floor.ssh_key.export_private_key().decode())
    shutil.copyfile(_PLAYBOOKS / ("rehearse.yml" if floor.spec.rehearses else "wait.yml"), folder / "lab/playbook.yml")
    shutil.copyfile(_PLAYBOOKS / "tasks/install.yml", folder / "lab/tasks/install.yml")
    (folder / "lab/files/variables.json").write_text(json.dumps(software.VARIABLES))
    (folder / "lab/settings.yml").write_text(
        yaml.safe_dump({"lab_configure_seconds": clock.CONFIGURE * 60 / floor.spec.speed})
    )
    (folder / "site.yml").write_text(_HEADING + yaml.safe_dump(_settings(floor), sort_keys=False, width=120))
    profiles = {"xe9680": _profile(floor)} | ({"head": _HEAD} if floor.spec.heads else {})
    for name, profile in profiles.items():
        whole = profile | ({"network": _NETWORK} if floor.spec.bonded else {})
        (folder / f"profiles/{name}.yml").write_text(yaml.safe_dump(whole, sort_keys=False, default_flow_style=None))
    _write_container_variables(floor, folder)
    rows = [_row(floor, number, name) for number, name in enumerate(floor.bmcs, 1)]
    with (folder / "nodes.csv").open("w", newline="") as sheet:
        writer = csv.DictWriter(sheet, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    if floor.fabric:
        (folder / "cabling.csv").write_text(floor.fabric.wiring.plan())
    (folder / "lab/dhcpd.leases").write_text("".join(_lease(floor, name) for name in floor.servers))


def _lease(floor: Floor, name: str) -> str:
    named = f'client-hostname "idrac-{floor.servers[name].service_tag}";'
    return f"lease {floor.bmcs[name].address} {{\n  ends never;\n  binding state active;\n  {named}\n}}\n"


def _write_container_variables(floor: Floor, folder: Path) -> None:
    for stale in folder.glob("*_vars/*.yml"):
        if stale.read_bytes().startswith(_VARIABLES_HEADING.encode()):
            stale.unlink()
    if floor.backing:
        fitting = (Path(__file__).parent / "containers/group_vars.yml").read_text()
        (folder / "group_vars/nodes.yml").write_text(_VARIABLES_HEADING + fitting)
        (folder / "host_vars").mkdir(exist_ok=True)
        # The probe asks the simulated server about its hardware. Ansible goes to the container.
        for name in floor.servers:
            (folder / f"host_vars/{name}.yml").write_text(f"{_VARIABLES_HEADING}ansible_port: {floor.backing.port}\n")


def write_private(path: Path, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)


def _row(floor: Floor, number: int, name: str) -> dict[str, object]:
    rack, place = divmod(number - 1, NODES_IN_A_RACK)
    row: dict[str, object] = {"name": name, "bmc": f"{floor.bmcs[name].address}:{floor.bmc_port}"}
    row |= {"rack": f"r{rack + 1:02}", "unit": place * 6 + 1}
    if server := floor.servers.get(name):
        # Every second node leaves its address to MAAS.
        ip = static_address(number) if number % 2 or floor.spec.installed else ""
        row |= {
            "service_tag": server.build.service_tag,
            "ip": ip,
            "switch": server.build.switch,
            "switch_port": server.build.switch_port,
        }
        if floor.spec.bonded:
            row |= {"switch_2": server.build.second_switch, "switch_port_2": server.build.switch_port}
            row["storage_ip"] = STORAGE[256 + number]
        if floor.spec.is_a_head(number):
            row["profile"] = "head"
        if floor.bmcs[name].service.login != floor.login:
            row["password"] = server.build.factory_password
    return row


def _settings(floor: Floor) -> dict[str, Any]:
    speed = floor.spec.speed
    bmc = {"bmc": {"user": floor.login[0], "password": {"file": "lab/bmc-password"}}}
    if floor.spec.tree:
        return bmc
    settings: dict[str, Any] = bmc | {
        "default_profile": "xe9680",
        "maas": {"url": f"http://{MAAS_ADDRESS}:{floor.maas_port}/MAAS", "api_key": {"file": "lab/maas-api-key"}},
        "ssh": {"port": floor.sshd.port, "private_key": "lab/id_ed25519"},
        "ansible": {
            "playbook": "lab/playbook.yml",
            "forks": 4,
            "batch_wait": round(max(30 / speed, min(floor.spec.nodes / 10, 3)), 3),
            "notice": _REHEARSED if floor.spec.rehearses else _WAITED,
        },
        "limits": dict.fromkeys(("power_on_window", "login_window"), round(60 / speed, 4)),
        "scheduler": {"commands": scheduler.COMMANDS},
        "triage": {"batch_wait": round(max(90 / speed, _SHORTEST_BATCH), 2)},
        "rollout": {"soak": round(1800 / speed, 2)},
        "watch": {name: round(max(real / speed, _SHORTEST_WAIT), 2) for name, real in _REAL_WATCH.items()},
        "deadlines": {name: round(max(real / speed, _SHORTEST_DEADLINE)) for name, real in _REAL_DEADLINES.items()},
        "polling": {name: round(max(real / speed, _SHORTEST_POLL), 3) for name, real in _REAL_POLLING.items()},
    }
    settings["deadlines"]["read_back"] = round(max(600 / speed, 3))
    if floor.spec.new_maas:
        boot = {"cidr": str(HOSTS), "gateway": str(HOSTS[1]), "dynamic_range": list(map(str, LEASES))}
        tagged = {"cidr": str(STORAGE), "gateway": str(STORAGE[1]), "vlan": STORAGE_VLAN, "mtu": 9000}
        servers = {"ntp_servers": [MAAS_ADDRESS], "dns_servers": [str(HOSTS[1])]}
        settings["maas"] |= {"subnets": [boot, *[tagged] * floor.spec.bonded], **servers}
    if floor.fabric:
        watch = round(1800 / speed, 2)
        settings["fabric"] = {"cabling": "cabling.csv", "via": f"lab/fabric/{WAY_IN}", "watch": watch}
    if floor.backing:
        system = system_title(floor.backing.image)
        settings["ansible"] = {"batch_wait": 20, "notice": _APPLIED.format(system=system)}
        settings["deadlines"]["ssh"] = _REAL_DEADLINES["ssh"]
    return settings


def _profile(floor: Floor) -> dict[str, Any]:
    newer = packages.write_packages(Path(floor.spec.folder), floor.package_host)
    if not floor.spec.outdated:
        return _PROFILE
    values = _PROFILE["bios"] | {"ErrPrompt": "Disabled", "LogicalProc": "Disabled"}
    return _PROFILE | {"bios": values, "firmware": [newer[key] for key in ("bios", "connectx", "idrac")]}


def _slots(ids: tuple[str, ...], **more: object) -> dict[str, object]:
    return {"count": len(ids), **more, "slots": list(ids)}


_PROFILE: dict[str, Any] = {
    "model": xe9680.MODEL,
    "gpus": _slots(xe9680.GPUS, model="*H100*"),
    "infiniband_ports": _slots(xe9680.INFINIBAND_PORTS),
    "data_drives": _slots(xe9680.DATA_DRIVES, min_gb=3000),
    "psus": _slots(xe9680.PSUS),
    "memory_gib": 2048,
    "port_modes": {"Slot.3[2-9]-*": "infiniband"},
    "boot": {"method": "pxe", "ports": ["NIC.Integrated.*", "NIC.Embedded.*"]},
    "os_disk": {"model": "*BOSS*", "max_gb": 1000},
    "bios": {"BootMode": "Uefi", "SysProfile": "PerfOptimized"},
    "health": {"driver": "580.*", "nvlinks": 18, "pcie_generation": 5, "pcie_width": 16, "link_gbit": 400},
    "burn_in": {"tflops": 400, "nvlink_gb_per_second": 460, "rdma_gbit": 380},
}
_HEAD: dict[str, Any] = {
    "model": xe9680.HEAD_MODEL,
    **{parts: {"count": 0} for parts in ("gpus", "infiniband_ports", "data_drives")},
    **{key: _PROFILE[key] for key in ("psus", "boot", "bios")},
    "os_disk": {"max_gb": 1000, "software_mirror": True},
}
_NETWORK = {
    "bond": {"ports": ["NIC.Integrated.*"]},
    "mtu": 9000,
    "vlans": [{"id": STORAGE_VLAN, "column": "storage_ip"}],
}
