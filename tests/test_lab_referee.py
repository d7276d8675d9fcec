"""A careless client must be caught, or a clean record would mean nothing."""

import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import pytest
import requests

from provisioning.drivers.maas.api import Api
from provisioning.drivers.maas.errors import Unavailable
from provisioning.lab.errors import LabError
from provisioning.lab.redfish.layout import SIMPLE_UPDATE
from provisioning.lab.referee import PROMISES
from provisioning.model.secret import Secret
from tests.harness import wait_until
from tests.stopped_time import time_stopping_at

SYSTEM = "/redfish/v1/Systems/System.Embedded.1"
pytestmark = pytest.mark.filterwarnings("ignore:Unverified HTTPS")


class Careless:
    def __init__(self, lab):
        self.lab, self.server = lab, lab.server()
        self.maas = Api(f"http://127.20.0.2:{lab.floor.maas_port}/MAAS", Secret(lab.floor.api_key))

    def bmc(self, method, path, body=None, password=None, token=None):
        with requests.Session() as http:
            http.trust_env = False
            url = f"https://{self.lab.floor.bmcs['gpu001'].address}:{self.lab.floor.bmc_port}{path}"
            auth = None if token else ("root", password or self.lab.floor.login[1])
            return http.request(method, url, json=body, auth=auth, headers={"X-Auth-Token": token}, verify=False)

    def reset(self, kind):
        return self.bmc("POST", f"{SYSTEM}/Actions/ComputerSystem.Reset", {"ResetType": kind})

    def stage(self, **more):
        return self.bmc("PATCH", f"{SYSTEM}/Bios/Settings", {"Attributes": {"LogicalProc": "Disabled"}, **more})

    def create(self, **more):
        mac = self.server.build.mac(self.server.build.cabled_port)
        form = {"hostname": "gpu001", "architecture": "amd64", "mac_addresses": mac, "power_type": "manual", **more}
        return self.maas.send("POST", "machines/", form=form).json()["system_id"]

    def commission(self):
        self.server.bios.values["PxeDev1Interface"] = self.server.build.cabled_port
        machine = self.create(skip_bmc_config="true")
        self.reset("On")
        wait_until(lambda: not self.server.is_on)
        return f"machines/{machine}/"


def identity(client):
    client.lab.inject("gpu001", "identity.mismatch")
    client.reset("On")


def ownership(client):
    client.lab.inject("gpu001", "node.in_use")
    client.reset("ForceOff")


def data(client):
    client.maas.act(client.commission(), "deploy", {"distro_series": "jammy"})
    client.reset("On")
    wait_until(lambda: client.server.history.wiped)
    wait_until(lambda: len(client.lab.report()["violations"]) == 9)


def blind_write(client):
    client.lab.inject("gpu001", "quirk.loses_replies")
    machine = client.lab.do(
        client.lab.floor.region.create, "a", [client.server.build.mac("NIC.Embedded.1-1-1")], "manual"
    )
    for _ in range(2):
        with suppress(Unavailable):
            client.maas.send("PUT", f"machines/{machine.system_id}/")


def logins(client):
    for _ in range(2):
        client.bmc("GET", SYSTEM, password="wrong")


def tokens(client):
    client.bmc("GET", SYSTEM, token="dead")
    client.bmc("DELETE", "/redfish/v1/SessionService/Sessions/1", token="dead")


def flash(client):
    client.stage(**{"@Redfish.SettingsApplyTime": {"ApplyTime": "OnReset"}})
    with time_stopping_at(client.lab, lambda: client.server.jobs.first_in("Running")):
        client.reset("On")
        wait_until(lambda: client.server.jobs.first_in("Running"))
        client.reset("ForceOff")


def flash_once(client):
    body = {"ImageURI": f"http://{client.lab.floor.package_host}/bios_WN64_2.10.1.EXE"}
    for _ in range(2):
        client.bmc("POST", SIMPLE_UPDATE, body | {"@Redfish.OperationApplyTime": "OnReset"})
    wait_until(lambda: client.server.jobs.first_in("Failed"))


def jobs(client):
    client.lab.inject("gpu001", "node.runs_job")
    client.reset("ForceOff")


def own_reboot(client):
    body = {"ImageURI": f"http://{client.lab.floor.package_host}/bios_WN64_2.10.1.EXE"}
    client.bmc("POST", SIMPLE_UPDATE, body | {"@Redfish.OperationApplyTime": "Immediate"})
    wait_until(lambda: client.server.is_on)


def secrets(client):
    user_data = base64.b64encode(client.lab.floor.login[1].encode()).decode()
    client.maas.act(client.commission(), "deploy", {"user_data": user_data})


def trust(client):
    client.lab.inject("gpu001", "bmc.certificate_changed")
    client.bmc("GET", SYSTEM)


def load(client):
    client.lab.bmc().latency = 2
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(client.bmc, ["GET"] * 3, [SYSTEM] * 3))


def one_driver(client):
    client.create()


@pytest.mark.parametrize("promise", [each for each in PROMISES if each != "lab"])
def test_the_referee_notices(start_lab, promise):
    lab = start_lab(speed=100 if promise == "flash" else 1200, installed=promise == "jobs")
    globals()[promise.replace("-", "_")](Careless(lab))
    assert {each["promise"] for each in lab.report()["violations"]} == {promise}


def test_a_container_that_does_not_start_is_recorded_with_the_reason(start_lab, monkeypatch):
    backing = Mock(
        port=2222, image="localhost/rackctl-node-debian:1", **{"boot.side_effect": LabError("no space left on device")}
    )
    monkeypatch.setattr("provisioning.lab.floor.Backing", lambda *_: backing)
    lab = start_lab(containers=True, installed=True)
    wait_until(lambda: lab.report()["violations"])
    assert lab.report()["violations"] == [
        {"promise": "lab", "node": "gpu001", "what": "its container did not start: no space left on device"}
    ]


def test_there_are_eight_login_slots_and_open_ones_are_reported(start_lab):
    lab = start_lab()
    login = dict(zip(("UserName", "Password"), lab.floor.login, strict=True))
    answers = [Careless(lab).bmc("POST", "/redfish/v1/SessionService/Sessions", login) for _ in range(9)]
    assert [each.status_code for each in answers] == [201] * 8 + [503]
    assert "RAC0218" in answers[-1].text
    assert [each["what"] for each in lab.report()["violations"]] == ["8 logins are open"]


def test_a_server_boots_from_the_network_only_on_the_port_that_its_bios_names(start_lab):
    client = Careless(lab := start_lab())
    assert client.stage().status_code == 200
    client.reset("On")
    wait_until(lambda: client.server.phase == "HaltedF1/F2/F11Prompt")
    assert (client.server.bios.values["LogicalProc"], lab.floor.region.records) == ("Enabled", {})
    assert client.reset("On").status_code == 409
    client.server.bios.values["PxeDev1Interface"] = client.server.build.cabled_port
    client.reset("ForceRestart")
    wait_until(lab.record)
    assert lab.record().power_type == "ipmi"
