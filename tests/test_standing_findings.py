"""A finding stands, in every view, until the check that raised it passes on a newer observation."""

from dataclasses import replace

import pytest

from provisioning.journal.journal import Journal
from provisioning.model.status import NodeStatus, State
from provisioning.workflows.node.state import change
from tests.fleet import adopted, assert_shown_everywhere, edit_sheet, log_the_roles, stopped_at_the_bmc, ticket_text
from tests.harness import finish, spawn, wait_until
from tests.rollouts import PROFILE, in_service

FAR_OFF = {"nodes": "gpu001", "reason": "a part is on order", "until": "2999-01-01"}


def ticket_states(lab):
    return [state for _, state, _ in lab.tickets()]


def test_the_biggest_outage_is_shown_everywhere_and_filed_once(start_lab):
    lab = adopted(start_lab, nodes=8)
    broken = list(lab.floor.servers)[:5]
    for name in broken:
        lab.inject(name, "gpu.failed")

    result = lab.run("health")

    assert [(each["cause"], each["part"]) for each in result.json["findings"]] == [("health.widespread", "gpu.failed")]
    assert result.states == lab.run("status").states
    assert_shown_everywhere(lab, "gpu005", "failed", "health.widespread")
    assert list(lab.run("triage").nodes) == list(lab.run("status", "--cause", "gpu.failed").nodes) == broken
    for again in (("health", "gpu001"), ("up", "--yes"), ("configure", "--yes"), ("health",)):
        lab.run(*again)
        [ticket] = lab.run("tickets", "list").json["tickets"]
        assert (ticket["state"], ticket["route"], ticket["nodes"]) == ("open", "us", broken), again
    lab.repair(*broken)
    assert (lab.up().status, ticket_states(lab)) == (0, ["closed"])


def test_a_lost_subnet_manager_shows_on_nodes_in_service(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "fabric.no_subnet_manager")
    lab.run("health")
    assert_shown_everywhere(lab, "gpu001", "held", "fabric.no_subnet_manager")
    lab.repair("gpu001")
    assert (lab.run("health").states, lab.tickets()) == ({"gpu001": "ready"}, [])


@pytest.mark.parametrize("first", [("health",), ("audit",), ("triage", "gpu001")], ids=lambda each: each[0])
@pytest.mark.parametrize("fault", ["bmc.unreachable", "bmc.login_refused", "bmc.certificate_changed"])
def test_only_the_bmc_ends_a_trouble_of_the_bmc(start_lab, fault, first):
    lab = adopted(start_lab)
    lab.inject("gpu001", fault)
    assert lab.run(*first).status == 1
    for blind in (("health", "--no-bmc"), ("configure", "--yes"), ("health", "gpu001", "--mended", "--no-bmc")):
        assert (lab.run(*blind).causes("gpu001"), ticket_states(lab)) == ([fault], ["open"]), blind
    lab.repair("gpu001")
    lab.run("accept", "gpu001", "--yes")
    wait_until(lambda: lab.run("health").status == 0)
    assert ticket_states(lab) == ["closed"]


def test_a_bmc_that_dies_before_a_retest_is_not_cleared_over_ssh(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "disk.full")
    lab.run("health")
    lab.repair("gpu001")
    lab.inject("gpu001", "bmc.unreachable")
    assert set(lab.up().causes("gpu001")) == {"disk.full", "bmc.unreachable"}
    assert (lab.run("configure", "--yes").causes("gpu001"), ticket_states(lab)) == (["bmc.unreachable"], ["open"])


@pytest.mark.parametrize(
    ("fault", "file", "setting", "undone"),
    [
        ("gpu.failed", "site.yml", {"silences": [FAR_OFF | {"cause": "gpu.failed"}]}, {"silences": []}),
        ("bmc.unreachable", "site.yml", {"silences": [FAR_OFF | {"cause": "bmc.unreachable"}]}, {"silences": []}),
        ("link.fabric_down", "site.yml", {"defer_links": True}, {"defer_links": False}),
        ("disk.full", PROFILE, {"skip": ["disk_space"]}, {"skip": []}),
        ("psu.failed", PROFILE, {"skip": ["bmc"]}, {"skip": []}),
    ],
)
def test_setting_a_fault_aside_is_no_pass(start_lab, fault, file, setting, undone):
    lab = adopted(start_lab)
    lab.inject("gpu001", fault)
    lab.run("health")
    lab.edit(file, health=setting)
    for command in (("health",), ("triage", "gpu001"), ("health",)):
        assert (lab.run(*command).states, ticket_states(lab)) == ({"gpu001": "ready"}, ["open"]), command
    assert "has not passed its check" in ticket_text(lab, "gpu001-1")
    lab.edit(file, health=undone)
    assert (lab.run("health").causes("gpu001"), ticket_states(lab)) == ([fault], ["open"])
    lab.repair("gpu001")
    assert (lab.run("health").status, ticket_states(lab)) == (0, ["closed"])


def test_a_person_may_close_the_ticket_of_a_silenced_fault(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "disk.full")
    lab.run("health")
    lab.edit(health={"silences": [FAR_OFF | {"cause": "disk.full"}]})
    lab.run("health")
    (lab.folder / ".rackctl/tickets/gpu001-1.md").unlink()
    lab.run("health")
    lab.edit(health={"silences": []})
    lab.run("health")
    assert ticket_states(lab) == ["closed", "open"]


def test_an_older_sweep_neither_erases_a_newer_fault_nor_brings_back_a_mended_one(start_lab):
    lab = adopted(start_lab)
    with stopped_at_the_bmc(lab, "gpu001", "health") as older:
        lab.inject("gpu001", "gpu.failed")
        assert lab.run("health", "--no-bmc").status == 1
    assert (older[0].causes("gpu001"), ticket_states(lab)) == (["gpu.failed"], ["open"])
    assert_shown_everywhere(lab, "gpu001", "failed", "gpu.failed")
    with stopped_at_the_bmc(lab, "gpu001", "health"):
        lab.repair("gpu001")
        assert lab.run("health", "--no-bmc").status == 0
    assert (lab.run("status").status, ticket_states(lab)) == (0, ["closed"])


@pytest.mark.parametrize("command", [("audit",), ("triage", "gpu001")], ids=lambda each: each[0])
def test_what_only_the_inventory_shows_stands_until_it_is_read_again(start_lab, command):
    lab = adopted(start_lab)
    lab.inject("gpu001", "link.miswired")
    assert (lab.run("health").status, lab.run(*command).causes("gpu001")) == (0, ["link.miswired"])
    assert_shown_everywhere(lab, "gpu001", "failed", "link.miswired")
    assert (lab.run("health").causes("gpu001"), ticket_states(lab)) == (["link.miswired"], ["open"])
    lab.repair("gpu001")
    assert (lab.run("health").status, ticket_states(lab)) == (0, ["closed"])


def test_a_failed_playbook_and_a_fault_do_not_hide_each_other(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "gpu.failed")
    lab.run("health")
    lab.play_locally({"fail": {"msg": "no NFS"}})
    assert set(lab.run("configure", "--yes").causes("gpu001")) == {"gpu.failed", "configure.failed"}
    lab.repair("gpu001")
    result = lab.run("health")
    assert (result.states, result.causes("gpu001")) == ({"gpu001": "failed"}, ["configure.failed"])
    assert lab.run("why", "gpu001", "--offline").json["retest"][0] == "rackctl configure gpu001"


def test_a_retest_that_stops_early_disproves_no_broken_part(start_lab):
    lab = start_lab(speed=2400, faults=[("gpu001", "psu.failed")])
    lab.up()
    lab.inject("gpu001", "bmc.unreachable")
    assert lab.up().causes("gpu001") == ["psu.failed", "bmc.unreachable"]
    lab.repair("gpu001")
    assert (lab.up().status, set(ticket_states(lab))) == (0, {"closed"})


def test_a_fault_is_recorded_while_a_rollout_waits_for_the_nodes_job(start_lab):
    lab = in_service(start_lab, faults=[("gpu001", "node.runs_job")])
    lab.run("firmware", "plan")
    process = spawn("firmware", "apply", "--yes", "--site", lab.folder)
    wait_until(lambda: lab.floor.scheduler.drained())
    lab.inject("gpu001", "gpu.failed")
    lab.run("health")
    process.terminate()
    finish(process)
    assert_shown_everywhere(lab, "gpu001", "failed", "gpu.failed")


def test_health_and_triage_keep_off_the_bmc_of_a_node_that_is_being_changed(start_lab):
    lab = adopted(start_lab)
    with Journal(lab.folder / ".rackctl") as journal, journal.leasing(["gpu001"]):
        change(journal, "gpu001", lambda old: replace(old, status=NodeStatus("gpu001", "verify", State.RUNNING)))
        requests, health = lab.bmc().traffic.requests, lab.run("health")
        assert (health.status, health.nodes["gpu001"]["fit"]) == (1, "unknown")
        [unread] = lab.run("triage", "gpu001").nodes["gpu001"]["unread"]
        assert unread.startswith(f"all: it is locked by `rackctl`, which {journal.operator} started ")
    assert (lab.bmc().traffic.requests, lab.tickets()) == (requests, [])


def test_pick_offers_only_nodes_with_all_their_gpus(start_lab):
    lab = adopted(start_lab, nodes=3)
    (lab.folder / "profiles/storage.yml").write_text("gpus: {count: 0}\ninfiniband_ports: {count: 0}\n")
    edit_sheet(lab, lambda rows: [row.update(profile="storage" * (name == "gpu002")) for name, row in rows.items()])
    lab.inject("gpu001", "gpu.missing")
    lab.edit(health={"silences": [FAR_OFF | {"cause": "gpu.missing"}]})
    assert lab.run("health", "--no-bmc").status == 0
    assert (
        lab.run("health", "--pick", 1).json.items()
        >= {"host_range": "gpu003", "picked": ["gpu003"], "spares": []}.items()
    )


def test_a_refit_does_not_pass_for_the_playbook_that_failed(start_lab):
    lab = adopted(start_lab)
    lab.play_locally({"fail": {"msg": "no NFS"}})
    lab.run("configure", "--yes")
    lab.do(lab.floor.swap, "gpu001", "board")
    edit_sheet(lab, lambda rows: rows["gpu001"].update(password=lab.floor.label("gpu001")["password"]))
    assert (lab.run("accept", "gpu001", "--yes").causes("gpu001"), ticket_states(lab)) == (
        ["configure.failed"],
        ["open"],
    )
    log_the_roles(lab)
    assert (lab.run("configure", "--yes").states, ticket_states(lab)) == ({"gpu001": "ready"}, ["closed"])


def test_a_node_that_was_off_for_its_configure_is_brought_back_by_the_advice(start_lab):
    lab = in_service(start_lab, nodes=2)
    lab.run("bmc", "power", "off", "gpu001", "--yes", "--in-service")
    assert lab.run("configure", "gpu001", "--yes").causes("gpu001") == ["ssh.unreachable"]
    assert lab.run("why", "gpu001", "--offline").json["retest"] == ["rackctl up gpu001", "rackctl configure gpu001"]

    switched_on = lab.run("up", "gpu001", "--yes")
    assert (switched_on.status, switched_on.causes("gpu001")) == (1, ["configure.failed"])
    assert lab.run("configure", "gpu001", "--yes").states == {"gpu001": "ready"}


def test_a_silenced_fault_is_not_signed_for(start_lab):
    lab = adopted(start_lab)
    lab.inject("gpu001", "gpu.failed")
    lab.edit(health={"silences": [FAR_OFF | {"cause": "gpu.failed"}]})
    lab.run("health")
    lab.run("report")
    assert ",undecided,ready,ready,gpu.failed," in (lab.folder / "report/acceptance.csv").read_text()
