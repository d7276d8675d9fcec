"""The audit on BMCs that are unwell, and against a sheet and a profile."""

import signal

import pytest

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.inventory import read_evidence
from provisioning.lab import gpu_tools, xe9680
from provisioning.lab.components import COMPONENTS
from provisioning.lab.redfish.layout import CHASSIS
from tests.harness import finish, rackctl, spawn, wait_until
from tests.test_triage_captures import session_to

UNWELL = {
    "gpu001": ("bmc.hangs", "bmc.unreachable"),
    "gpu002": ("bmc.unreachable", "bmc.unreachable"),
    "gpu003": ("bmc.login_refused", "bmc.login_refused"),
    "gpu004": ("bmc.busy", "bmc.busy"),
    "gpu005": ("bmc.not_redfish", "bmc.not_redfish"),
    "gpu006": ("identity.mismatch", "identity.mismatch"),
    "gpu007": ("bmc.password_change_required", "bmc.password_change_required"),
}


def switch_on(lab):
    for server in lab.floor.servers.values():
        server.override = "BiosSetup"
        lab.do(server.power_on)
    wait_until(lambda: all(server.phase == "EnteredF2Setup" for server in lab.floor.servers.values()))


def test_each_unwell_bmc_gets_its_finding_and_the_rest_are_read(start_lab):
    faults = [(name, fault) for name, (fault, _) in UNWELL.items()]
    lab = start_lab(nodes=9, faults=[*faults, ("gpu008", "quirk.flaky")])

    result = lab.run("audit", "--timeout", 6)

    assert result.status == 1
    assert {name: result.causes(name) for name in result.nodes} == {
        **{name: [cause] for name, (_, cause) in UNWELL.items()},
        "gpu008": [],
        "gpu009": [],
    }
    assert [len(result.nodes[name]["gpus"]) for name in ("gpu008", "gpu009")] == [8, 8]
    assert [result.nodes["gpu001"][key] for key in ("nics", "gpus", "drives", "psus", "model")] == [None] * 5
    assert [name for name in UNWELL if result.causes(name, "fault")] == ["gpu006"]
    assert lab.bmc("gpu003").traffic.passwords_received == 1
    assert lab.report()["violations"] == []


def test_a_hanging_bmc_delays_no_other_and_ctrl_c_logs_out(start_lab):
    lab = start_lab(nodes=3, latency=0.05, faults=[("gpu001", "bmc.hangs")])
    lab.bmc("gpu003").latency = 1
    process = spawn("audit", "--json", "--timeout", 3000, "--site", lab.folder)
    wait_until(lambda: lab.bmc("gpu002").traffic.requests > 30 and not lab.bmc("gpu002").logins)
    wait_until(lambda: lab.bmc("gpu003").logins)

    process.send_signal(signal.SIGINT)
    result = finish(process)

    assert (result.status, list(result.json)) == (130, ["error"])
    assert lab.report()["violations"] == []


@pytest.mark.parametrize("idrac", [8, 9, 10])
def test_every_generation_gives_the_true_macs_and_the_one_live_port(start_lab, idrac):
    quirks = ("quirk.blank_macs", "quirk.always_link_up", "quirk.bluefield")
    lab = start_lab(idrac=idrac, nodes=len(quirks))
    for server, quirk in zip(lab.floor.servers.values(), quirks, strict=True):
        server.faults[quirk] = None
    switch_on(lab)
    for name, node in lab.run("audit").nodes.items():
        nics, build = node["nics"], lab.server(name).build
        assert len(nics) == 12
        assert all(nic["mac"] == build.mac(nic["id"]) for nic in nics)
        assert [nic["id"] for nic in nics if (nic["kind"], nic["link"]) == ("ethernet", "up")] == [build.cabled_port]
        installed = sorted(each["id"] for each in node["firmware"])
        assert installed == sorted(device for each in COMPONENTS.values() for device in each.devices)
        assert node["findings"] == []


def test_a_bluefield_and_a_port_of_two_spellings_boot_and_a_wrong_cable_is_still_seen(start_lab):
    lab = start_lab(nodes=4, faults=[("gpu003", "link.miswired"), ("gpu004", "link.down")])
    for name, server in lab.floor.servers.items():
        server.faults["quirk.bluefield" if name in ("gpu001", "gpu004") else "quirk.both_spellings"] = None

    result = lab.up()

    assert result.states == {"gpu001": "ready", "gpu002": "ready", "gpu003": "failed", "gpu004": "failed"}, result.out
    assert (result.causes("gpu003"), result.causes("gpu004")) == (["link.miswired"], ["link.unknown"])
    [heard] = [nic for nic in lab.run("audit", "gpu002").nodes["gpu002"]["nics"] if nic["switch"]]
    build = lab.server("gpu002").build
    assert (heard["id"], heard["switch"], heard["switch_port"]) == (build.cabled_port, build.switch, build.switch_port)
    assert lab.report()["violations"] == []


def test_a_server_that_goes_off_while_it_is_read_has_no_cable_fault(start_lab):
    lab = start_lab(installed=True)
    service, answer = lab.bmc(), lab.bmc().answer

    def switching_off(request):
        if "EthernetInterfaces" in request.path or "NetworkAdapters" in request.path:
            lab.server().power_off()
        return answer(request)

    service.answer = switching_off
    result = lab.run("audit")

    assert (result.causes("gpu001"), result.nodes["gpu001"]["power"]) == ([], "off")


def test_an_idrac10_shows_supplies_heat_and_slots_in_its_newer_resources(start_lab):
    lab = start_lab(idrac=10)
    lab.inject("gpu001", "psu.input_lost", "PSU.Slot.4")
    lab.inject("gpu001", "thermal.overheating")
    assert [lab.bmc().lookup()(f"{CHASSIS}/{older}") for older in ("Power", "Thermal")] == [None, None]
    with session_to(lab) as session:
        evidence = read_evidence(Control(session, None))
    assert [(psu.id, psu.input_lost) for psu in evidence.hardware.psus] == [(each, "4" in each) for each in xe9680.PSUS]
    assert [(each.celsius, each.critical) for each in evidence.cooling.temperatures] == [(47, 42)]
    assert len(evidence.cooling.fans) == 16
    gpus = {gpu_tools.address(slot).lower()[-12:]: slot for slot in xe9680.GPUS}
    adapters = {address: slot for address, slot in evidence.slots.items() if address not in gpus}
    assert evidence.slots == gpus | adapters
    assert (len(adapters), adapters["0000:1a:00.0"]) == (8, "InfiniBand.Slot.32-1")


def test_a_server_that_is_off_is_not_blamed_for_its_links(start_lab):
    result = start_lab().run("audit")
    assert (result.status, result.causes("gpu001", "info", "warning")) == (0, ["inventory.stale"])


def test_compares_with_the_profile_and_the_sheet(start_lab):
    lab = start_lab(nodes=5)
    lab.inject("gpu001", "gpu.missing", "Video.Slot.23-1")
    lab.inject("gpu002", "link.miswired")
    lab.server("gpu003").bios.values["SysProfile"] = "PerfPerWattOptimizedDapc"
    lab.edit("profiles/xe9680.yml", firmware=[{"component": "BIOS", "version": "2.7.4"}])
    switch_on(lab)

    found = {name: node["findings"] for name, node in lab.run("audit").nodes.items()}

    assert {name: [(each["cause"], each["part"]) for each in findings] for name, findings in found.items()} == {
        "gpu001": [("gpu.missing", "Video.Slot.23-1")],
        "gpu002": [("link.miswired", lab.server("gpu002").build.cabled_port)],
        "gpu003": [("bios.differs", "SysProfile")],
        "gpu004": [],
        "gpu005": [],
    }
    text = rackctl("audit", "--site", lab.folder).out
    assert "gpu001 has 7 GPUs; the other 4 have 8" in text
    assert "gpu001 has 7 GPUs; the profile says 8" in text
    assert "gpu[002-005]" in text


def test_a_password_in_the_sheet_can_stay_and_is_never_shown(start_lab):
    lab = start_lab()
    password = lab.floor.login[1]
    (lab.folder / "lab/bmc-password").unlink()
    lab.edit(bmc={"replace_password": False})
    header, row = (lab.folder / "nodes.csv").read_text().splitlines()
    (lab.folder / "nodes.csv").write_text(f"{header},password\n{row},{password}\n")
    results = [lab.run(command) for command in ("audit", "nodes", "inventory")]
    assert [result.status for result in results] == [0, 0, 0]
    assert all(password not in result.out + result.err for result in results)
