"""`rackctl health` against the lab, and as the verify step."""

import os
import socket

import pytest

from provisioning.checks.bmc import judge_cooling
from provisioning.checks.registry import CHECKS
from provisioning.drivers.redfish.inventory import read_vitals
from provisioning.journal.journal import Journal
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from tests.harness import rackctl, reference, wait_until
from tests.samples import gist

FAULTS = {
    "gpu.xid": "reboot",
    "gpu.hung": "reboot",
    "gpu.missing": "reboot",
    "gpu.failed": "repair",
    "nvlink.down": "reboot",
    "fabric_manager.down": "investigate",
    "pcie.degraded": "repair",
    "pcie.acs_on": "investigate",
    "nic.missing": "repair",
    "link.fabric_down": "repair",
    "zpool.degraded": "repair",
    "drive.hung": "reboot",
    "disk.full": "investigate",
    "clock.skewed": "investigate",
    "exporter.down": "investigate",
    "psu.input_lost": "repair",
    "thermal.overheating": "repair",
}


def fits(result):
    return {name: node["fit"] for name, node in result.nodes.items()}


def actions(result, name="gpu001"):
    return [each["action"] for each in result.nodes[name]["findings"] if each["severity"] == "fault"]


def reboot(lab, name="gpu001"):
    lab.server(name).history.posts += 1


def test_each_fault_is_named_and_nothing_else(start_lab):
    lab = start_lab(nodes=len(FAULTS) + 4, installed=True)
    assert lab.run("adopt", "--state", "pending", "--yes").status == 0
    assert lab.run("configure", "--yes").status == 0
    faulty = dict(zip(lab.floor.servers, FAULTS, strict=False))
    healthy, racing, blamed, unreachable = list(lab.floor.servers)[len(FAULTS) :]
    for name, fault in {
        **faulty,
        racing: "fan.full_speed",
        blamed: "quirk.job_xid",
        unreachable: "bmc.unreachable",
    }.items():
        lab.inject(name, fault)

    result = lab.run("health")

    assert result.status == 1
    assert fits(result) == dict.fromkeys(faulty, "no") | {
        healthy: "yes",
        racing: "yes",
        blamed: "yes",
        unreachable: "unknown",
    }
    assert {fault: (set(result.causes(name)), actions(result, name)[0]) for name, fault in faulty.items()} == {
        fault: ({fault}, action) for fault, action in FAULTS.items()
    }
    assert (result.nodes[healthy]["findings"], result.causes(racing, "warning")) == ([], ["fan.full_speed"])
    assert lab.run("status").states == result.states
    assert len(lab.tickets()) == len(FAULTS) + 1
    assert (lab.report()["violations"], [each.service.traffic.writes for each in lab.floor.bmcs.values()]) == (
        [],
        [[]] * len(result.nodes),
    )


def test_a_fault_that_returns_after_a_reboot_needs_repair_and_mending_starts_afresh(start_lab):
    lab = start_lab(installed=True)
    lab.run("adopt", "--state", "pending", "--yes")
    lab.inject("gpu001", "gpu.xid")
    assert actions(lab.run("health")) == actions(lab.run("health")) == ["reboot"]
    assert "not a hardware ticket" in next(lab.folder.glob(".rackctl/tickets/**/*.md")).read_text()
    reboot(lab)
    assert actions(lab.run("health")) == ["repair"]
    escalated = (lab.folder / ".rackctl/tickets/gpu001-2.md").read_text()
    assert ("For the vendor" in escalated, "`rackctl health gpu001 --mended`, which" in escalated) == (True, True)
    slot = lab.server().faults.pop("gpu.xid")
    reboot(lab)
    assert actions(lab.run("health")) == ["repair"]
    lab.inject("gpu001", "gpu.xid", slot)
    assert "Name the nodes" in lab.run("health", "--mended").json["error"]

    assert lab.run("health", "gpu001", "--mended").status == lab.run("health").status == 0

    assert [state for _, state, _ in lab.tickets()] == ["closed"] * 2
    reboot(lab)
    assert actions(lab.run("health")) == ["reboot"]
    with Journal(lab.folder / ".rackctl") as journal:
        kept = [(each.fit, each.checks) for each in journal.verdicts.history("gpu001")]
    assert kept == [("yes", 1), ("no", 2), ("no", 1), ("no", 1), ("yes", 2), ("no", 1)]


def test_counters_and_the_bmcs_word_carry_over_and_a_warning_goes_when_its_cause_does(start_lab):
    lab = start_lab(nodes=3, installed=True)
    lab.run("adopt", "--state", "pending", "--yes")
    for name, fault in zip(lab.floor.servers, ("link.flapping", "psu.failed", "fan.full_speed"), strict=True):
        lab.inject(name, fault)
    lab.run("health")
    lab.repair("gpu002", "gpu003")

    result = lab.run("configure", "--yes")

    assert [result.causes(name, "fault", "warning")[:1] for name in result.nodes] == [
        ["link.flapping"],
        ["psu.failed"],
        ["fan.full_speed"],
    ]
    assert lab.run("health", "gpu002", "--no-bmc").causes("gpu002") == ["psu.failed"]
    assert lab.run("health", "gpu[002-003]").status == 0
    assert [each["findings"] for each in lab.run("status", "gpu[002-003]").nodes.values()] == [[], []]


def test_a_missing_subnet_manager_is_one_finding_and_links_can_be_deferred(start_lab):
    lab = start_lab(nodes=2, faults=[(name, "fabric.no_subnet_manager") for name in ("gpu001", "gpu002")])
    assert set(lab.up().states.values()) == {"held"}

    result = lab.run("health")

    assert (result.status, set(fits(result).values()), lab.tickets()) == (1, {"unknown"}, [])
    assert result.out.count('"cause"') == 1
    assert "gpu[001-002]" in result.json["findings"][0]["evidence"][0]
    lab.inject("gpu002", "link.fabric_down")
    lab.edit(health={"defer_links": ["R01"]})
    deferred = lab.up()
    assert (set(deferred.states.values()), deferred.causes("gpu002", "warning")) == ({"ready"}, ["link.deferred"])
    assert lab.server().history.installs == 1


def test_up_stops_at_a_node_that_is_not_fit_and_does_not_probe_one_that_is_not_installed(start_lab):
    lab = start_lab(nodes=2, faults=[("gpu001", "fabric_manager.down"), ("gpu002", "post.halted")])
    result = lab.up()
    assert (result.nodes["gpu001"]["step"], result.causes("gpu001")) == ("verify", ["fabric_manager.down"])
    before = lab.run("status").standing
    assert lab.run("health").causes("gpu002") == ["post.halted", "node.not_installed"]
    assert lab.run("status").standing == before


def test_one_cause_on_too_many_nodes_is_the_sites(start_lab):
    lab = start_lab(nodes=6, installed=True)
    lab.run("adopt", "--state", "pending", "--yes")
    lab.edit("profiles/xe9680.yml", health={"link_gbit": 800})
    lab.inject("gpu006", "disk.full")

    result = lab.run("health")

    assert [(each["cause"], each["part"]) for each in result.json["findings"]] == [
        ("health.widespread", "link.degraded")
    ]
    assert list(fits(result).values()) == ["unknown"] * 5 + ["no"]
    assert set(lab.run("status").states.values()) == {"failed"}
    assert [cause for *_, cause in lab.tickets()] == ["disk.full", "health.widespread"]
    assert lab.run("health", "gpu001").json["findings"][0]["cause"] == "health.widespread"


def test_a_hardware_ticket_outlasts_the_node_being_switched_off(start_lab):
    lab = start_lab(installed=True)
    lab.run("adopt", "gpu001", "--yes")
    lab.inject("gpu001", "gpu.failed")
    lab.run("health")
    lab.do(lab.server().power_off)
    assert lab.run("health").causes("gpu001") == ["gpu.failed", "ssh.unreachable"]
    assert [cause for *_, cause in lab.tickets()] == ["gpu.failed"]


def test_silences_and_picking(start_lab):
    lab = start_lab(nodes=6, installed=True)
    assert "Run `rackctl health`" in lab.run("health", "--pick", 1).json["error"]
    lab.run("adopt", "--state", "pending", "--yes")
    for name, fault in {"gpu001": "disk.full", "gpu002": "disk.full", "gpu003": "fan.full_speed"}.items():
        lab.inject(name, fault)
    silence = {"cause": "disk.full", "reason": "being cleaned", "until": "2999-01-01"}
    lab.edit(health={"silences": [silence | {"nodes": "gpu001"}, silence | {"nodes": "gpu002", "until": "2020-01-01"}]})
    lab.run("hold", "gpu006", "--yes")

    result = lab.run("health")

    assert list(result.states.values()) == ["ready", "failed", "ready", "ready", "ready", "held"]
    assert "being cleaned" in result.nodes["gpu001"]["findings"][0]["evidence"][-1]
    picked = rackctl("health", "--pick", 3, "--site", lab.folder)
    assert (picked.status, picked.out, picked.err) == (0, "gpu[001,004-005]\n", "1 spare is left: gpu003\n")
    assert "Only 4 of the 6" in lab.run("health", "--pick", 5).json["error"]
    for wrong, said in (
        ({"cause": "disk.ful"}, "Did you mean 'disk.full'"),
        ({"cause": "ssh.unreachable"}, "cannot be silenced"),
        ({"until": "soon"}, "2027-01-31"),
    ):
        lab.edit(health={"silences": [silence | {"nodes": "gpu001"} | wrong]})
        assert said in lab.run("health").json["error"]


def test_a_site_that_adopted_nothing_pins_at_first_sight(start_lab):
    lab = start_lab(installed=True)
    assert lab.run("health").status == 0
    lab.inject("gpu001", "ssh.host_key_changed")
    wait_until(lambda: lab.run("health").causes("gpu001") == ["ssh.host_key_changed"])


@pytest.mark.parametrize("tree", ["dell-r750-6.00.30.00", "dell-r750-7.10.30.00", "supermicro-sys821getnhr-11.01.01"])
def test_the_cooling_of_real_bmcs(start_lab, tree):
    lab = start_lab(tree=str(reference(f"redfish/trees/{tree}.json")))
    site = load_site(lab.folder)
    with Context(site) as context, context.reading_session(site.nodes[0]) as session:
        _, cooling = read_vitals(session)
    assert (len(cooling.fans), all(each.rpm for each in cooling.fans)) == (6, True)
    assert any(each.critical == 42 and 15 < each.celsius < 30 for each in cooling.temperatures)
    assert {each.percent for each in cooling.fans} == {45 if "7.10" in tree else None}
    assert gist(judge_cooling(cooling, None, is_idle=True)) == gist(judge_cooling(cooling, 2000, is_idle=False)) == []
    assert [each.cause for each in judge_cooling(cooling, 2000, is_idle=True)] == ["fan.full_speed"]


def test_local_runs_the_tools_of_this_machine(tmp_path):
    (tools := tmp_path / "bin").mkdir()
    report = reference("hosts/samples/nvidia-smi-text/h100x8-535.183.01.txt")
    (tools / "nvidia-smi").write_text(f"#!/bin/sh\nexec cat '{report}'\n")
    (tools / "nvidia-smi").chmod(0o755)
    skipped = [each.name for each in CHECKS if each.name != "gpus"]
    (tmp_path / "profile.yml").write_text(f"gpus: {{count: 8}}\nhealth: {{skip: {skipped}}}")
    (tmp_path / "a file").touch()

    def check(state, *more):
        env = {"PATH": f"{tools}:{os.environ['PATH']}", "XDG_STATE_HOME": str(tmp_path / state)}
        return rackctl("health", "--local", "--profile", "profile.yml", *more, cwd=tmp_path, env=env)

    result, name = check("state"), socket.gethostname().partition(".")[0]

    assert (result.status, result.out.splitlines()[0]) == (1, f"{name} fit: no gpu.power_brake")
    with Journal(tmp_path / "state/rackctl") as journal:
        assert journal.verdicts.last(name).fit == "no"
    assert {"gpu.power_brake", "health.no_history"} <= set(check("a file", "--json").causes(name, "fault", "warning"))
