"""A site as the first release left it, with what that release printed for it."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioning.checks.bandwidth import speed_missed
from provisioning.checks.stress import NVLINK_SLOW
from provisioning.journal.database import Documents, dump
from provisioning.journal.journal import Journal
from provisioning.lab import flashing, jobs
from provisioning.lab.packages import Package
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.changes import Flash, MakeMirror, SetBios, SetPortMode, UpdateOrder
from provisioning.model.hardware import NicKind
from provisioning.model.jobs import JobKind
from provisioning.model.node_state import Checkpoint, DueRemediation, Phase, Progress, Request, SentChange, Wipe
from provisioning.model.triage import Remediation
from provisioning.rules.causes import finding
from provisioning.rules.lifecycle import retest_commands
from tests.harness import rackctl, wait_until
from tests.rollouts import USUAL_FLASHES, assert_all_is_well, flashes, stages

FROZEN = Path(__file__).parent / "released/format-4"
STATE = json.loads((FROZEN / "state.json").read_text())
# The release showed nothing on a node that an interrupted rollout had, and had no group `slurm_nodes`.
NOW_SHOWN = {"status": [".nodes.7.findings"], "why-gpu008": [".findings"], "inventory": [".all.children"]}
REWORDED = {
    "firmware-status": [".nodes.0.findings.0.advice", ".nodes.1.findings.0.advice"],
    "status": [".nodes.4.findings.0.advice"],
    "why-gpu005": [".findings.0.advice", ".next"],
    "why-gpu007": [".next"],
}
OUTPUTS = json.loads((FROZEN / "outputs.json").read_text())


@pytest.fixture
def site(tmp_path):
    folder = shutil.copytree(FROZEN / "site", tmp_path / "site")
    for name, text in STATE.items():
        (folder / ".rackctl" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / ".rackctl" / name).write_text(text)
    with closing(sqlite3.connect(folder / ".rackctl/journal.sqlite")) as journal:
        journal.executescript((FROZEN / "journal.sql").read_text())
    return folder


def run(site, *command):
    result = rackctl(*command, "--site", site, "--json")
    return result.status, json.loads(result.out.replace(str(site), "SITE"))


def differences(then, now, path=""):
    """Keys may be added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [each for key in then for each in differences(then[key], now.get(key, "gone"), f"{path}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [
            each for at, pair in enumerate(zip(then, now, strict=True)) for each in differences(*pair, f"{path}.{at}")
        ]
    return [] if then == now else [path]


@pytest.mark.parametrize("view", OUTPUTS)
def test_each_view_says_what_the_release_said(site, view):
    then = OUTPUTS[view]
    status, document = run(site, *then["command"])
    expected = [*REWORDED.get(view, []), *NOW_SHOWN.get(view, [])]
    assert (status, differences(then["json"], document)) == (then["status"], expected)


def query(site, statement, *values):
    with closing(sqlite3.connect(site / ".rackctl/journal.sqlite")) as journal, journal:
        return journal.execute(statement, values).fetchall()


def test_the_upgrade_keeps_all_that_the_release_stored(site):
    then = {name: json.loads(state) for name, state in query(site, "SELECT name, memo FROM nodes")}
    assert run(site, "tickets", "sync", "--plan")[1]["changes"].keys() <= {"gpu004-1"}
    now = {name: json.loads(state) for name, state in query(site, "SELECT name, node_state FROM nodes")}
    for state in now.values():
        state |= {"absence": state["maintenance"], "cures": state["remediations"]}
    assert {each.split(".")[2] for each in differences(then, now)} == {"attempt", "upkeep", "renewal", "cure_due"}
    assert [name for name, state in now.items() if state["drained"]] == ["gpu007"]
    assert {name: (site / ".rackctl" / name).read_text() for name in STATE} == STATE


def test_an_upgraded_journal_has_the_tables_of_a_new_one_and_every_document_is_read(site, tmp_path):
    columns = "SELECT m.name, c.* FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c ORDER BY 1, 2"
    [[stored]] = query(site, "SELECT count(*) FROM documents")
    with Journal(tmp_path / ".rackctl"), Journal(site / ".rackctl") as journal:
        assert query(site, columns) == query(tmp_path, columns)
        assert sum(len(each.all()) for each in vars(journal).values() if isinstance(each, Documents)) == stored


def test_the_fabrics_records_of_the_release_are_read_whole(site):
    """The frozen site has no fabric. These two were written with the release's types, with every field set."""
    then = json.loads((FROZEN / "fabric.json").read_text())
    for kind, body in then.items():
        query(site, "INSERT INTO documents VALUES ('any', ?, ?)", kind, json.dumps(body))
    with Journal(site / ".rackctl") as journal:
        now = [*journal.fabric_issues.all(), *journal.fabric_history.all()]
    assert differences(list(then.values()), [json.loads(dump(type(each), each)) for each in now]) == []


def upgraded(site, **stored):
    """The state of gpu007, if the release had also stored these keys."""
    query(site, "UPDATE nodes SET memo = json_patch(memo, ?) WHERE name = 'gpu007'", json.dumps(stored))
    with Journal(site / ".rackctl") as journal:
        return journal.record("gpu007").state


def test_the_changes_that_the_release_sent_are_known_by_their_keys(site):
    package = FirmwareVersion(component="System ROM", version="U46 v1.44")
    changes = {
        "flash System ROM U46 v1.44": Flash(package, (), "reboot", UpdateOrder.SHARED_REBOOT, may_downgrade=False),
        "set ErrPrompt=Disabled, Order=a,b": SetBios({"ErrPrompt": "Disabled", "Order": "a,b"}),
        "put NIC.Slot.31-1 in infiniband mode": SetPortMode("NIC.Slot.31-1", NicKind.INFINIBAND),
        "make a mirror on BOSS.SL.12-1": MakeMirror(SimpleNamespace(id="BOSS.SL.12-1")),
    }
    flash, keys = next(iter(changes)), [each.key for each in changes.values()]
    upkeep = {
        "sent": list(changes),
        "round": {text: each.job_kind for text, each in changes.items()},
        "jobs": {"JID_1": flash},
        "devices": {flash: 8},
        "request": {"change": flash, "job_kind": "firmware", "jobs_before": ["JID_0"], "devices": 8},
        "phase": "read back",
        "failure": [finding("firmware.job_failed", "RED007").to_json()],
    }
    update, sent = upgraded(site, upkeep=upkeep).bmc_update, SentChange(keys[0], flash, JobKind.FIRMWARE, 8)
    assert (update.sent, list(update.cycle), update.phase) == (keys, keys, Phase.READ_BACK)
    assert (update.change_of("JID_1"), update.request) == (sent, Request(sent, ["JID_0"]))
    assert update.failure == (finding("firmware.job_failed", "RED007"),)


def test_each_checkpoint_of_the_release_is_kept(site):
    later = ("installed", "booted to commission", "deploying", "booted to install", "deployed", "waking", "awake")
    reached = upgraded(site, attempt=dict.fromkeys(later, "yes")).attempt
    assert set(Checkpoint) - reached.keys() == {Checkpoint.COMMISSIONED_TO_NEW, Checkpoint.DEPLOYS_UNDONE}


@pytest.mark.parametrize("due", ["ac cycle", "sent"])
def test_a_remediation_that_the_release_sent_is_not_due_again(site, due):
    state = upgraded(site, cures=["retry", "ac cycle"], cure_due=due)
    assert state.remediation_due == DueRemediation(Remediation.AC_CYCLE, is_sent=due == "sent")


@pytest.mark.parametrize(
    ("renewal", "progress", "wipe"),
    [
        ({"has_begun": False, "logs_are_saved": False, "is_withdrawn": False}, Progress.ORDERED, Wipe.NONE),
        ({"logs_are_saved": False, "is_withdrawn": False}, Progress.BEGUN, Wipe.NONE),
        ({"is_withdrawn": False, "wipes_data": True}, Progress.LOGS_SAVED, Wipe.ORDERED),
        ({"wipes_data": True, "is_wiped": True}, Progress.OUT_OF_SERVICE, Wipe.DONE),
    ],
)
def test_a_reimage_of_the_release_keeps_its_progress(site, renewal, progress, wipe):
    reimage = upgraded(site, renewal=renewal).reprovision
    assert (reimage.reinstalls, reimage.progress, reimage.wipe) == (True, progress, wipe)


def test_each_finding_of_the_release_belongs_to_its_check(site):
    run(site, "status")
    with Journal(site / ".rackctl") as journal:
        latched_findings = {
            name: journal.verdicts.health_history(name).latched_findings for name in ("gpu003", "gpu004")
        }
    sources = {
        name: {(source, each.cause) for source, found in of.items() for each in found}
        for name, of in latched_findings.items()
    }
    assert sources == {"gpu003": {("host", "gpu.failed")}, "gpu004": {("bmc", "bmc.unreachable")}}


def test_a_burn_in_finding_of_the_release_keeps_its_retest_and_its_peers_speed(site):
    advice = "Reboot. Afterwards, `rackctl burn-in NODE` retests it."
    slow = finding("nvlink.slow", "200 GB/s; its peers reach 470").to_json() | {"advice": advice}
    episode = {"count": 4, "began": 1, "last_at": 2, "is_fault": True}
    stored = json.dumps({"standing": {"stress": [slow]}, "spells": {"mlx5_0 link.flapping": episode}})
    query(site, "UPDATE watches SET watch = json_patch(watch, ?) WHERE node = 'gpu003'", stored)
    query(
        site,
        "UPDATE nodes SET findings = json_insert(findings, '$[#]', json(?)) WHERE name = 'gpu003'",
        json.dumps(slow),
    )
    with Journal(site / ".rackctl") as journal:
        history, record = journal.verdicts.health_history("gpu003"), journal.record("gpu003")
    assert speed_missed(history.latched_findings["stress"], NVLINK_SLOW) == 470
    assert history.error_episodes["mlx5_0 link.flapping"].is_fault
    assert "rackctl burn-in NODE" in retest_commands(record)


def test_commands_keep_off_the_nodes_that_the_release_was_working_on(site):
    error = run(site, "configure", "gpu[005-008]", "--plan")[1]["error"]
    reasons = ("gpu005: held by an operator", "gpu[006-007]: its bring-up has not", "gpu008: it is part of an")
    assert [each for each in reasons if each not in error] == []


def lab_as_the_release_left_it(start_lab):
    """The same seed gives the same servers. Their certificates and host keys are new, so no pin is restored."""
    lab = start_lab(nodes=8, installed=True, outdated=True, speed=2400)
    for each in ("profiles/xe9680.yml", "firmware-plan.yml"):
        shutil.copyfile(FROZEN / "site" / each, lab.folder / each)
    (lab.folder / ".rackctl").mkdir(exist_ok=True)
    [port] = set(re.findall(r"127\.10\.0\.\d:(\d+)", (FROZEN / "site/nodes.csv").read_text()))
    with closing(sqlite3.connect(lab.folder / ".rackctl/journal.sqlite")) as journal:
        journal.executescript((FROZEN / "journal.sql").read_text().replace(f":{port}", f":{lab.floor.bmc_port}"))
    stored = {name: json.loads(memo) for name, memo in query(lab.folder, "SELECT name, memo FROM nodes")}
    region, machines = lab.floor.region, {name: lab.record(name) for name in stored}
    region.records.clear()
    for name in (each for each in stored if stored[each]["system_id"]):
        machine = region.records[stored[name]["system_id"]] = machines[name]
        machine.system_id, machine.installation_id = stored[name]["system_id"], stored[name]["installation_id"]
        lab.server(name).bios.values |= {"ErrPrompt": "Disabled", "LogicalProc": "Disabled"}
    for name in ("gpu007", "gpu008"):
        (lab.folder / "lab/drained" / name).touch()
    return lab


def test_the_rollout_that_the_release_was_killed_in_runs_to_the_end(start_lab):
    lab = lab_as_the_release_left_it(start_lab)
    canary = lab.server("gpu008")
    canary.jobs.add(jobs.BIOS, "Configure: BIOS.Setup.1-1", 0, "Completed")
    packages = (Package("bios", "2.10.1"), Package("connectx", "28.43.10.14"))
    staged = [lab.do(partial(flashing.receive, canary, each, at_once=False)) for each in packages]
    wait_until(lambda: {each.state for each in staged} == {"Scheduled"})
    lab.do(canary.restart)

    result = lab.run("firmware", "apply", "--yes")

    assert stages(result) == {"gpu001": "done", "gpu008": "done"}
    assert flashes(lab) == {"gpu001": USUAL_FLASHES, "gpu008": USUAL_FLASHES}
    assert lab.run("status", "gpu[001,008]").states == {"gpu001": "ready", "gpu008": "ready"}
    assert lab.run("firmware", "rollback", "gpu008", "--yes", "--max-unavailable", "8").status == 0
    assert (canary.firmware["bios"], canary.firmware["connectx"]) == ("2.7.4", "28.39.10.02")
    assert_all_is_well(lab, drained=["gpu007"])


def test_the_reimage_that_the_release_was_killed_in_runs_to_the_end(start_lab):
    lab = lab_as_the_release_left_it(start_lab)
    server, machine, region = lab.server("gpu007"), lab.record("gpu007"), lab.floor.region
    lab.do(server.power_off)
    lab.do(partial(region.release, machine, erase=False))
    lab.do(partial(region.commission, machine, "admin", configures_bmc=False, keeps_network=False))
    old_system = server.system

    result = lab.run("reimage", "gpu007", "--yes")

    assert (result.states, machine.status) == ({"gpu007": "ready"}, "Deployed")
    assert server.system is not old_system
    # One boot to commission and one to install: it went on where it was, and did not begin again.
    assert (len(server.history.power_ons), flashes(lab)) == (2, {})
    assert_all_is_well(lab, drained=["gpu008"])
