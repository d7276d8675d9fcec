"""`site rename`: the sheet, the journal, the scheduler's name, MAAS, and crashes."""

import json
import shlex
import sqlite3
from dataclasses import replace

import openpyxl
import pytest

from provisioning.checks.system import HostFacts, wrong_machine
from provisioning.drivers.schedulers.base import SchedulerError
from provisioning.drivers.schedulers.renamed import WithFormerNames
from provisioning.drivers.schedulers.slurm import SlurmNode
from provisioning.journal.database import Database
from provisioning.journal.journal import Journal
from provisioning.journal.outbox import Locator
from provisioning.model.errors import RackctlError
from provisioning.model.rollout import Group, RolloutPlan
from provisioning.model.tickets import Ticket, TicketState
from provisioning.model.triage import TriageSnapshot
from provisioning.rules import transitions
from provisioning.site.folder import load_site
from provisioning.site.sheet_edits import NotEditable, edit_sheet
from provisioning.workflows.node.state import change
from provisioning.workflows.records.rename import pairs_of
from tests.fleet import adopted, drain_by_hand
from tests.harness import wait_until
from tests.paper_site import PaperSite
from tests.rollouts import assert_all_is_well
from tests.slurm import running_slurm
from tests.test_upkeep_crashes import run_until_it_survives

AS_SAVED = (
    "Rack sheet;;;\r\nLabel;Hostname;iDRAC IP;Notes\r\n"
    'gpu1;"gpu1";192.0.2.1;"Müller; see gpu1"\r\ngpu10; gpu10 ;192.0.2.10;€\r\ngpu2;gpu2;192.0.2.2;'
)


def site_with(folder, data):
    (folder / "site.yml").write_text("columns: {name: Hostname}")
    (folder / "nodes.csv").write_bytes(data)
    return load_site(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_sheet_keeps_every_other_byte(tmp_path, encoding):
    site, sheet, removed = site_with(tmp_path, AS_SAVED.encode(encoding)), tmp_path / "nodes.csv", []
    sheet.rename(linked := tmp_path / "real.csv")
    sheet.symlink_to(linked)
    linked.chmod(0o640)
    edit_sheet(site, {"gpu1": "a1", "gpu2": "a2"})
    renamed = AS_SAVED.replace('"gpu1"', '"a1"').replace(";gpu2;", ";a2;")
    assert (linked.read_bytes(), linked.stat().st_mode & 0o777) == (renamed.encode(encoding), 0o640)
    edit_sheet(site, {"gpu10": None}, removed.append)
    assert removed == ["gpu10; gpu10 ;192.0.2.10;€\r\n"]
    assert (sheet.is_symlink(), linked.read_bytes()) == (True, renamed.replace(removed[0], "").encode(encoding))


@pytest.mark.parametrize(
    ("rows", "new"),
    [
        ("gpu[1-2],192.0.2.[1-2],,,\n", "a1"),
        ("gpu1,192.0.2.1,,,\n", None),
        ('gpu1,192.0.2.1,,,"two lines\nof plain words"\ngpu2,192.0.2.2,,,\n', None),
        ("gpu1,192.0.2.1,r1,1,\ngpu2,192.0.2.2,,7,\n", None),
    ],
    ids=["a range", "the last node", "a row of two lines", "a merged rack"],
)
def test_a_sheet_that_would_suffer_is_left_alone(tmp_path, rows, new):
    site = site_with(tmp_path, data := f"Hostname,bmc,rack,unit,notes\n{rows}".encode())
    with pytest.raises(NotEditable):
        edit_sheet(site, {"gpu1": new})
    assert (tmp_path / "nodes.csv").read_bytes() == data


def test_names_are_paired_as_they_are_written():
    assert pairs_of("gpu[9,1-2]", "a[1-3]") == {"gpu9": "a1", "gpu1": "a2", "gpu2": "a3"}
    for old, new in (("g[1-2]", "a1"), ("g[1-2]", "g[2-3]"), ("g1", "G1"), ("g1", "a_b"), ("g1", "../x"), ("g1", "")):
        with pytest.raises(RackctlError):
            pairs_of(old, new)


def test_every_table_names_nodes_in_a_way_that_a_rename_finds(tmp_path):
    """A new table needs a column `node`, its own code in `Names.move`, or to hold no node's name."""
    moved_by_own_code = {"nodes", "outbox", "rollout"}
    without_nodes = {"power_ons", "logins", "replaced_passwords", "refused_logins", "tracker_pauses", "halted_changes"}
    without_nodes |= {"password_notes"}
    database = Database(tmp_path / "journal.sqlite")
    tables = {row["name"] for row in database.run("SELECT name FROM sqlite_master WHERE type = 'table'")}
    by_node = {each for each in tables if database.run("SELECT 1 FROM pragma_table_info(?) WHERE name = 'node'", each)}
    database.close()
    assert tables - by_node - without_nodes == moved_by_own_code


def test_the_journal_keeps_nothing_under_the_old_name(tmp_path):
    def dump():
        return [line for line in raw.iterdump() if line.startswith("INSERT")]

    with Journal(tmp_path) as journal:
        raw = sqlite3.connect(tmp_path / "journal.sqlite", isolation_level=None)
        for name in ("oldname", "other"):
            change(journal, name, transitions.held, "why")
            journal.verdicts.add(name, (), "boot", "TAG", 1)
            journal.snapshots.set(name, TriageSnapshot(folder=f".rackctl/evidence/{name}"))
            journal.outbox.set_locator(name, Locator.LIT)
            raw.execute("INSERT INTO canaries VALUES ('p', 'bios', ?, 0)", [name])
            later = {"node": name, "files": [f".rackctl/evidence/{name}/1-support/bundle.zip"]}
            raw.execute("INSERT INTO documents VALUES (?, 'of a later release', ?)", [name, json.dumps(later)])
        of_the_site = {"held": ["oldname", "other"], "at": {"oldname": 1}}
        raw.execute("INSERT INTO documents VALUES ('', 'of the site', ?)", [json.dumps(of_the_site)])
        group = Group(nodes="oldname,other", model="m", profile="p", in_service=True)
        plan = RolloutPlan(format="1", kind="bios", made="", profiles="", groups=(group,), canaries="oldname")
        journal.rollouts.begin(plan)
        key = journal.outbox.add(Ticket("", TicketState.OPEN, "c", ("oldname",), "", "", "oldname")).key
        journal.outbox.add(Ticket("", TicketState.OPEN, "c", ("oldname", "other"), "", "", "rack 1"))
        change(journal, "newname", transitions.held, None)
        before, record = dump(), journal.record("oldname")

        journal.names.move("oldname", "newname")

        after = [line.replace(key, "KEY") for line in dump()]
        raw.close()
        assert [line.split()[2] for line in after if "oldname" in line] == ['"nodes"']
        assert sum("newname" in line for line in after) == sum("oldname" in line for line in before)
        assert journal.record("oldname") == replace(journal.record("never"), status=journal.record("oldname").status)
        assert journal.record("newname") == replace(record, status=replace(record.status, name="newname"))
        assert set(journal.rollouts.present().plan.group_by_node) == {"newname", "other"}


class PaperSlurm:
    def __init__(self, jobs=(), **states):
        self.nodes, self.jobs = {name: SlurmNode(state, "none") for name, state in states.items()}, jobs

    def state_of(self, name, *, fresh):
        return self.nodes[name].state_of(["job 7"] * (name in self.jobs)) if name in self.nodes else None

    def down(self, *, fresh):
        return {name for name, each in self.nodes.items() if each.is_unavailable}

    def drain(self, name, reason):
        self.nodes[name] = SlurmNode(f"{self.nodes[name].state}+drain", f"rackctl:{reason}")

    def resume(self, name):
        self.nodes[name] = SlurmNode(self.nodes[name].state.removesuffix("+drain"), "none")


@pytest.mark.parametrize(
    "states",
    [
        {"old": "idle"},
        {"new": "idle"},
        {"old": "idle", "new": "idle+not_responding"},
        {"old": "idle+not_responding", "new": "idle"},
    ],
)
def test_the_scheduler_is_asked_and_told_under_whichever_name_it_has(states):
    for busy in states:
        slurm = PaperSlurm([busy], **states)
        scheduler = WithFormerNames(slurm, {"new": ["old"]}, {"new"})
        seen = scheduler.state_of("new", fresh=True)
        assert (seen.busy_with, seen.takes_jobs, "new" in scheduler.down(fresh=True)) == ("job 7", True, False)
        scheduler.drain("new", "repair")
        assert all(each.is_out for each in slurm.nodes.values()) and "new" in scheduler.down(fresh=True)
        scheduler.resume("new")
        assert not any(each.is_out for each in slurm.nodes.values())


def test_a_former_name_that_another_node_has_makes_both_count_as_busy():
    scheduler = WithFormerNames(PaperSlurm(old="idle"), {"new": ["old"]}, {"new", "old"})
    for name in ("old", "new"):
        with pytest.raises(SchedulerError, match="site rename old new --forget"):
            scheduler.state_of(name, fresh=True)


def test_a_former_host_name_passes_only_for_that_node_and_never_against_the_tag():
    assert wrong_machine("new", None, HostFacts("OLD"), ["old"]) is None
    assert wrong_machine("new", None, HostFacts("other"), ["old"])
    assert wrong_machine("new", "TAG1", HostFacts("old", "TAG2"), ["old"])


def test_a_workbook_is_left_to_its_author_and_both_names_wait(tmp_path):
    def save(name):
        book = openpyxl.Workbook()
        for row in (("name", "bmc"), (name, "192.0.2.1"), ("gpu002", "192.0.2.2")):
            book.active.append(row)
        book.save(tmp_path / "nodes.xlsx")
        return (tmp_path / "nodes.xlsx").read_bytes()

    site, saved = PaperSite(tmp_path), save("gpu001")
    (tmp_path / "site.yml").write_text("sheet: nodes.xlsx")
    site.fail("gpu001")
    site.sync()
    assert "already has a gpu002" in site.run("site", "rename", "gpu001", "gpu002", "--yes").err
    first = site.run("site", "rename", "gpu001", "a1", "--yes")
    assert (first.status, first.causes("gpu001")) == (1, ["site.sheet_not_changed"])
    assert (tmp_path / "nodes.xlsx").read_bytes() == saved
    save("a1")
    assert site.run("status").causes("a1") == ["site.change_unfinished"]
    assert site.run("site", "rename", "gpu001", "a1", "--yes").status == 0
    assert site.run("status").causes("a1") == ["psu.failed"]
    [ticket] = site.run("tickets", "list").json["tickets"]
    assert (ticket["key"], ticket["state"], ticket["nodes"], ticket["title"][:2]) == ("gpu001-1", "open", ["a1"], "a1")


@pytest.mark.skips_waits
def test_killed_around_every_write_it_keeps_all_and_still_sees_the_job(start_lab, tmp_path):
    lab = adopted(start_lab, nodes=2)
    state, rename = lab.folder / ".rackctl", ("site", "rename", "gpu001", "a1")
    assert (lab.up().status, lab.record().locked) == (0, True)
    for path in (lab.folder / "host_vars/gpu001.yml", state / "evidence/gpu001/1-triage/evidence.json"):
        path.parent.mkdir(parents=True)
        path.write_text("{}")
    key, story = (state / "known_hosts/gpu001").read_text(), lab.run("why", "gpu001", "--offline").json["timeline"]
    lab.inject("gpu001", "node.runs_job")
    assert "--live" in lab.run(*rename, "--yes").json["error"]
    assert (lab.run(*rename, "--live", "--plan").json, lab.record().hostname) == ({"plan": {"gpu001": "a1"}}, "gpu001")

    result = run_until_it_survives(lab, tmp_path / "points", *rename, "--live")

    assert (result.status, result.nodes["a1"]["renamed"], (tmp_path / "points").read_text().count("\n")) == (
        0,
        True,
        10,
    )
    assert (lab.record().hostname, lab.record().locked, lab.bmc().traffic.writes) == ("a1", True, [])
    assert (state / "known_hosts/a1").read_text() == key.replace("gpu001", "a1")
    assert [path for path in lab.folder.rglob("gpu001*") if "lab" not in path.relative_to(lab.folder).parts] == []
    assert (lab.folder / "host_vars/a1.yml").exists() and (state / "evidence/a1/1-triage/evidence.json").exists()
    assert all(each in lab.run("why", "a1", "--offline").json["timeline"] for each in story[:1] + story[-1:])
    assert (lab.run(*rename).status, lab.run("health").states) == (0, {"a1": "ready", "gpu002": "ready"})
    assert (lab.run("watch", "--once", "--act").status, lab.report()["drained"]) == (0, [])
    assert "is busy" in lab.run("bmc", "power", "off", "a1", "--in-service", "--yes").json["error"]
    assert "still has jobs" in lab.run(*rename, "--forget", "--yes").json["error"]
    drain_by_hand(lab, "gpu002")
    assert "--forget" in lab.run("site", "rename", "gpu002", "gpu001", "--yes").json["error"]
    lab.repair("gpu001")
    assert lab.run(*rename, "--forget", "--yes").status == 0
    assert lab.run("site", "rename", "gpu002", "gpu001", "--yes").status == 0
    assert_all_is_well(lab, drained=["gpu002"])


@pytest.mark.slow
def test_slurm_is_asked_and_told_under_the_old_name(start_lab):
    lab = adopted(start_lab, nodes=2)
    with running_slurm("gpu001", "gpu002") as slurm:
        lab.edit(scheduler={"commands": None, "slurm": True, "via": shlex.join(slurm.via)})
        job = slurm.start_job("gpu001")
        assert lab.run("site", "rename", "gpu001", "a1", "--live", "--yes").status == 0
        assert lab.run("drain", "a1", "--reason", "fan", "--yes").status == 0
        assert slurm.state("gpu001").startswith("draining,rackctl:")
        assert (lab.run("resume", "a1", "--yes").status, slurm.state("gpu001").endswith(",none")) == (0, True)
        waiting = lab.run("site", "retire", "a1", "--in-service", "--yes")
        assert (f"Waits for job {job}" in waiting.err, waiting.causes("a1")) == (True, ["node.not_withdrawn"])
        assert (slurm.state("gpu001"), lab.server().system_is_up) == ("draining,rackctl:retired", True)
        slurm.end_jobs()
        wait_until(lambda: slurm.state("gpu001") == "drained,rackctl:retired", every=0.3)
        assert (lab.run("site", "retire", "a1", "--yes").status, lab.server().is_on) == (0, False)
