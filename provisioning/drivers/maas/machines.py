"""The operations on machines. rackctl drives power itself, so MAAS gets manual power and never touches a BMC."""

import base64
from calendar import timegm
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from email.utils import parsedate
from typing import Any

import yaml

from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.errors import Refused, Unavailable
from provisioning.drivers.maas.interfaces import Interfaces
from provisioning.drivers.maas.storage import Storage
from provisioning.model.maas import Address, Disk, InstallerDisk, Interface, Machine, Partition, ScriptFailure, Status
from provisioning.model.names import normal_mac
from provisioning.model.secret import without_url_logins
from provisioning.model.triage import Entry

_LOG_LINES = 12
_MARK = "rackctl"


@contextmanager
def expected_shape(what: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, yaml.YAMLError) as error:
        raise Unavailable(f"{what} is not in the form that MAAS 3.4 gives ({type(error).__name__})") from None


class Machines:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.storage, self.network = Storage(api), Interfaces(api)

    def get(self, system_id: str) -> Machine | None:
        try:
            return parse_machine(self._api.read(f"machines/{system_id}/"))
        except Refused as error:
            if error.status == 404 and "No Machine matches" in str(error):
                return None
            raise

    def with_any_mac(self, macs: Sequence[str]) -> list[Machine]:
        """The filter does not normalise, and an empty one would fetch every machine."""
        wanted = [mac for mac in map(normal_mac, macs) if mac]
        return [parse_machine(each) for each in self._api.read("machines/", {"mac_address": wanted})] if wanted else []

    def named(self, hostname: str) -> Machine | None:
        return next((parse_machine(each) for each in self._api.read("machines/", {"hostname": hostname})), None)

    def create(self, hostname: str, mac: str) -> None:
        form = {"hostname": hostname, "architecture": "amd64/generic", "mac_addresses": mac, "power_type": "manual"}
        self._api.send("POST", "machines/", form=form | {"commission": "false"})

    def adopt(self, system_id: str, hostname: str) -> None:
        self._api.send("PUT", f"machines/{system_id}/", form={"hostname": hostname, "power_type": "manual"})

    def rename(self, system_id: str, hostname: str) -> None:
        """MAAS refuses it while the machine is locked."""
        self._api.send("PUT", f"machines/{system_id}/", form={"hostname": hostname})

    def our_user(self) -> str:
        with expected_shape("the API key's user"):
            return str(self._api.read("users/", {"op": "whoami"})["username"])

    def commission(self, system_id: str, *, keep_network: bool = False) -> None:
        # MAAS does not remember these flags.
        form = {"skip_bmc_config": "true"} | ({"skip_networking": "true"} if keep_network else {})
        self._api.act(f"machines/{system_id}/", "commission", form)

    def abort(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "abort")

    def override_failed_testing(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "override_failed_testing")

    def erases_on_release(self) -> bool:
        return self._api.read("maas/", {"op": "get_config", "name": "enable_disk_erasing_on_release"}) is not False

    def release(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "release")

    def mark(self, system_id: str) -> None:
        """MAAS does not say who has locked a machine. A release removes the mark."""
        self._api.act(f"machines/{system_id}/", "set_workload_annotations", {_MARK: "locks this machine"})

    def lock(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "lock")

    def unlock(self, system_id: str) -> None:
        self._api.act(f"machines/{system_id}/", "unlock")

    def deploy(self, system_id: str, user_data: str, series: str, kernel: str | None) -> None:
        form = {"distro_series": series, "user_data": base64.b64encode(user_data.encode()).decode()}
        self._api.act(f"machines/{system_id}/", "deploy", form | ({"hwe_kernel": kernel} if kernel else {}))

    def installer_disks(self, system_id: str) -> list[InstallerDisk] | None:
        """None if the configuration leaves the choice of disk to the installer. It holds a token: never log it."""
        text = self._api.send("GET", f"machines/{system_id}/", query={"op": "get_curtin_config"}).text
        with expected_shape("the installer's configuration"):
            storage = yaml.load(text, Loader=yaml.BaseLoader).get("storage")
            if not storage:
                return None
            disks = [each for each in storage["config"] if each["type"] == "disk"]
            return [InstallerDisk(each.get("serial"), each.get("path"), each.get("model")) for each in disks]

    def delete(self, system_id: str) -> None:
        """Only the record goes: nothing is erased, and with manual power nothing is switched."""
        self._api.send("DELETE", f"machines/{system_id}/")

    def events(self, system_id: str, limit: int = 200) -> list[Entry]:
        """Oldest first."""
        # With `system_id=` in place of `id=`, MAAS returns every machine's events.
        answer = self._api.read("events/", {"op": "query", "id": system_id, "limit": str(limit)})
        with expected_shape("the list of events"):
            return [
                Entry(_moment(each["created"]), "MAAS", f"{each['type']} {each['description']}".strip())
                for each in reversed(answer["events"])
            ]

    def recent_events(self, system_id: str) -> list[str]:
        return [each.text for each in self.events(system_id, 8)]

    def failed_scripts(self, system_id: str, stage: str) -> list[ScriptFailure]:
        """The status of the set is no guide: it can say Aborted where a script has Failed."""
        answer = self._api.read(f"nodes/{system_id}/results/current-{stage}/", {"include_output": "1"})
        with expected_shape("the script results"):
            failed = (each for each in answer["results"] if each["status_name"].startswith(("Failed", "Timed out")))
            return list(map(_parse_failure, failed))

    def installation_log(self, machine: Machine, last: int = _LOG_LINES) -> list[str]:
        """A released machine has none, though newer versions still serve that of its last install."""
        if machine.installation_id is None:
            return []
        query = {"op": "download", "filetype": "txt"}
        answer = self._api.send("GET", f"nodes/{machine.system_id}/results/current-installation/", query=query)
        return _lines(answer.content)[-last:]


def _lines(log: bytes) -> list[str]:
    lines = (without_url_logins(line.strip())[:300] for line in log.decode(errors="replace").splitlines())
    return [line for line in lines if line and "token" not in line.lower()]


def _parse_failure(body: Any) -> ScriptFailure:
    log = tuple(_lines(base64.b64decode(body.get("output") or "")))
    tested = ((body.get("parameters") or {}).get("storage") or {}).get("value")
    # The value is the word "all" until the script has been set up for each drive.
    if not isinstance(tested, dict):
        return ScriptFailure(body["name"], body["status_name"], log)
    model, serial, path = (tested.get(key) or None for key in ("model", "serial", "id_path"))
    return ScriptFailure(body["name"], body["status_name"], log, Disk(0, tested["name"], model, serial, path, 0))


def _moment(written: str) -> float | None:
    """MAAS gives no zone. It runs in UTC unless its host is set otherwise."""
    parts = parsedate(written.replace(".", ""))
    return timegm(parts) if parts else None


def parse_machine(body: Any) -> Machine:
    with expected_shape("a machine"):
        serial = (body.get("hardware_info") or {}).get("system_serial")
        # From 3.6.5 and 3.7.3 a release leaves the installation's id. It empties the system's name on every version.
        is_released = not body["osystem"]
        default_routes = {each["link_id"] for each in body["default_gateways"].values()}
        return Machine(
            system_id=body["system_id"],
            hostname=body["hostname"],
            status=Status(body["status"]) if body["status"] in list(Status) else Status.OTHER,
            status_name=body["status_name"],
            owner=body["owner"],
            locked=body["locked"],
            power_type=body["power_type"],
            netboot=body["netboot"],
            installation_id=None if is_released else body["current_installation_result_id"],
            series=None if is_released else body["distro_series"] or body["osystem"],
            kernel=body["hwe_kernel"] or None,
            passed_commissioning=body["commissioning_status_name"] == "Passed",
            service_tag=None if serial == "Unknown" else serial,
            boot_disk_id=(body["boot_disk"] or {}).get("id"),
            disks=tuple(map(_parse_disk, body["physicalblockdevice_set"])),
            interfaces=tuple(_parse_interface(each, default_routes) for each in body["interface_set"]),
            boot_interface_id=(body["boot_interface"] or {}).get("id"),
            has_our_mark=_MARK in (body.get("workload_annotations") or {}),
            virtual_disks=tuple(map(_parse_disk, body["virtualblockdevice_set"])),
        )


def _parse_disk(body: Any) -> Disk:
    filesystems = [each["filesystem"] for each in (body, *body["partitions"]) if each["filesystem"]]
    mount_points = tuple(each["mount_point"] for each in filesystems if each["mount_point"])
    model, serial, path = (body[key] or None for key in ("model", "serial", "id_path"))
    partitions = tuple(_parse_partition(each) for each in sorted(body["partitions"], key=lambda each: each["id"]))
    own = _parse_partition(body).file_system
    return Disk(body["id"], body["name"], model, serial, path, body["size"], mount_points, partitions, own)


def _parse_partition(body: Any) -> Partition:
    file_system = body["filesystem"] or {}
    return Partition(body["id"], file_system.get("fstype"), file_system.get("mount_point") or None)


def _parse_interface(body: Any, default_routes: Container[int]) -> Interface:
    params, options = body["params"] or {}, ("bond_mode", "bond_lacp_rate", "bond_xmit_hash_policy")
    return Interface(
        id=body["id"],
        # A VLAN, bond or bridge repeats the MAC of its parent.
        mac=normal_mac(body["mac_address"]) if body["type"] == "physical" else None,
        addresses=tuple(
            Address(
                each["mode"], each.get("ip_address"), (each.get("subnet") or {}).get("id"), each["id"] in default_routes
            )
            for each in body["links"]
            if each["mode"] != "link_up"
        ),
        name=body["name"],
        kind=body["type"],
        product=body["product"],
        vlan_id=(body["vlan"] or {}).get("id"),
        mtu=params.get("mtu"),
        parents=tuple(body["parents"]),
        bond_options=tuple(map(params.get, options)) if body["type"] == "bond" else (),
    )
