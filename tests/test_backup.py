"""`site backup` and `site restore`."""

import gzip
import io
import shutil
import signal
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace

import pytest

from provisioning.journal.journal import Journal
from provisioning.model.node import Node
from provisioning.model.node_state import (
    DueRemediation,
    Maintenance,
    NodeState,
    Progress,
    Record,
    Reprovision,
    Retirement,
    Wipe,
)
from provisioning.model.status import NodeStatus, State
from provisioning.model.triage import Remediation
from provisioning.rules import lifecycle, transitions
from provisioning.rules.restoring import called_off
from provisioning.site.folder import load_site
from provisioning.workflows.bringup.plan import PlannedAction, action_for
from provisioning.workflows.context import Context
from provisioning.workflows.node.state import change
from tests.harness import rackctl
from tests.paper_site import PaperSite
from tests.test_released_journal import site as released  # noqa: F401


def back_up(folder, archive, **how):
    result = rackctl("site", "backup", "--out", archive, "--site", folder, "--json", **how)
    assert result.status == 0, result.err
    return result.json


def restore(folder, archive, *flags, **how):
    return rackctl("site", "restore", archive, "--yes", "--site", folder, "--json", *flags, **how)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "logs")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    site = PaperSite(tmp_path / "site", nodes=2)
    with Journal(site.folder / ".rackctl") as journal:
        state = NodeState(service_tag="TAG0001", seen=True, claimed=True, was_ready=True)
        change(journal, "gpu001", lambda old: replace(old, state=state))
        journal.certificates.pin("192.0.2.1:443", "ab" * 32)
    site.fail("gpu001")
    return site


def test_a_backup_during_a_run_is_whole_and_has_no_secret(site, tmp_path):
    folder, archive = site.folder, tmp_path / "backup.tar.gz"
    (folder / "site.yml").write_text("bmc: {password: {file: group_vars/bmc}}\ncolumns: {bmc: Mgmt}")
    (folder / "nodes.csv").write_text(
        "name,Mgmt,rack,unit,password\ngpu001,192.0.2.1,r1,1,fact0ry\ngpu002,192.0.2.2,-,7,"
    )
    (folder / "group_vars").mkdir()
    (folder / ".rackctl/removed").mkdir()
    (folder / ".rackctl/removed/row.csv").write_text("gpu003,192.0.2.3,r1,13,fact0ry-too")
    for name, text in {"bmc": "s3cret-one", "all.yml": "a: 1", "leak.yml": "b: s3cret-one"}.items():
        (folder / "group_vars" / name).write_text(text)

    with Journal(folder / ".rackctl") as running, running.leasing(["gpu001"]):
        running.log("gpu001", "intent", "only in the WAL")
        with running.transaction():
            running.log("gpu001", "intent", "not committed")
            written = back_up(folder, archive)
        assert "locked by `rackctl`" in restore(folder, archive).json["error"]
    with Context(load_site(folder)):
        assert "another command running" in restore(folder, archive).json["error"]

    assert sorted(written["left_out"]) == ["group_vars/bmc", "group_vars/leak.yml", "nodes.csv"]
    unpacked = gzip.decompress(archive.read_bytes())
    assert [each for each in (b"s3cret-one", b"fact0ry", (folder / "token").read_bytes()) if each in unpacked] == []
    assert archive.stat().st_mode & 0o777 == 0o600
    elsewhere = tmp_path / "new/site"
    assert restore(elsewhere, archive).status == 0
    assert rackctl("nodes", "--json", cwd=elsewhere).json == site.run("nodes").json
    assert (elsewhere / "group_vars/all.yml").read_text() == "a: 1"
    assert (elsewhere / ".rackctl").stat().st_mode & 0o777 == 0o700
    with Journal(elsewhere / ".rackctl") as journal:
        assert [each.text for each in journal.events("gpu001") if each.source == "intent"] == ["only in the WAL"]
        assert journal.certificates.get("192.0.2.1:443") == "ab" * 32


def with_member(archive, name):
    result = io.BytesIO()
    with tarfile.open(archive) as old, tarfile.open(fileobj=result, mode="w:gz") as new:
        for member in old:
            new.addfile(member, old.extractfile(member))
        member = tarfile.TarInfo(name)
        member.size = 2000
        new.addfile(member, io.BytesIO(b"x" * 2000))
    return result.getvalue()


def test_a_damaged_or_foreign_archive_changes_nothing(site, tmp_path):
    back_up(site.folder, archive := tmp_path / "backup.tar.gz")
    (tmp_path / "other").mkdir()
    other = PaperSite(tmp_path / "other", nodes=1)
    (other.folder / "nodes.csv").write_text("name,bmc,service_tag\ngpu001,192.0.2.1,OTHER01")
    back_up(other.folder, tmp_path / "other.tar.gz")
    whole, before = archive.read_bytes(), contents(site.folder)
    cases = [
        (b"some text", "is not a rackctl backup"),
        (whole[:-600], "damaged"),
        (whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:], "damaged"),
        (with_member(archive, "site/../escaped"), "which no backup does"),
        (with_member(archive, "site/.rackctl/journal.sqlite"), "fails SQLite's check"),
        ((tmp_path / "other.tar.gz").read_bytes(), "a backup of another site"),
    ]
    for content, message in cases:
        archive.write_bytes(content)
        assert message in restore(site.folder, archive).json["error"]
    assert contents(site.folder) == before


DIES = """
import os, pathlib, signal
from provisioning.cli.main import main
rename = pathlib.Path.rename
def rename_and_die(self, target):
    rename(self, target)
    os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.rename = rename_and_die
main()
"""


def test_a_killed_restore_loses_nothing_and_keeps_what_is_newer(site, tmp_path):
    folder = site.folder
    back_up(folder, archive := tmp_path / "backup.tar.gz")
    site.run("hold", "gpu002", "--reason", "since the backup", "--yes")
    (folder / ".rackctl/certificates/192.0.2.2:443").write_text("cd" * 32)
    (folder / "site.yml").write_text("broken: [")
    before = contents(folder)
    assert (restore(folder, archive, "--plan").json["files"], contents(folder)) == (["site.yml"], before)

    (script := tmp_path / "dies.py").write_text(DIES)
    assert restore(folder, archive, program=(script,)).status == -signal.SIGKILL
    assert "Run `rackctl site restore` again" in site.run("status").json["error"]
    assert restore(folder, archive).status == 0

    [kept] = [each.parent for each in folder.glob(".rackctl-replaced/*/site.yml")]
    assert contents(kept).items() >= {name: of for name, of in before.items() if name[0] in ".s"}.items()
    assert site.run("status").states == {"gpu001": "failed", "gpu002": "held"}
    assert (folder / ".rackctl/certificates/192.0.2.2:443").read_text() == "cd" * 32
    # Its fault may have been repaired since.
    assert site.sync().json["tickets"] == []


def test_the_journal_of_the_first_release_is_saved_as_it_is_and_restored(released, tmp_path):  # noqa: F811
    back_up(released, archive := tmp_path / "backup.tar.gz")
    with closing(sqlite3.connect(released / ".rackctl/journal.sqlite")) as journal:
        assert journal.execute("PRAGMA user_version").fetchone() == (4,)
    result = restore(new := tmp_path / "new", archive)
    assert ("drain" in result.json["called_off"]["gpu007"], bool(result.json["halted"])) == (True, True)
    assert "firmware-plan.yml" in result.json["files"]
    with Journal(released / ".rackctl") as then, Journal(new / ".rackctl") as now:
        assert [each.key for each in now.outbox.tickets()] == [each.key for each in then.outbox.tickets()]
        assert [each.state.service_tag for each in now.all_records()] == [
            each.state.service_tag for each in then.all_records()
        ]
        assert ([of for each in now.all_records() for of in called_off(each)], now.rollouts.present()) == ([], None)
        assert State.READY not in {each.status.state for each in now.all_records()}
        assert all(each.filing.id or each.filing.sent_at for each in now.outbox.tickets())
    tickets = contents(new / ".rackctl/tickets")
    shutil.rmtree(new / ".rackctl/tickets")
    rackctl("tickets", "sync", "--yes", cwd=new)
    assert tickets and not [each for each in contents(new / ".rackctl/tickets").values() if b"Reopened" in each]


WIPE = Reprovision(reinstalls=True, wipe=Wipe.ORDERED, progress=Progress.OUT_OF_SERVICE)


@pytest.mark.parametrize("step", ["prepare", "install", "verify"])
@pytest.mark.parametrize("was_ready", [True, False])
def test_no_order_and_no_claim_outlives_a_restore(step, was_ready):
    state = NodeState(
        seen=True,
        claimed=True,
        was_ready=was_ready,
        deploy_requested=True,
        reprovision=WIPE,
        drained=True,
        retirement=Retirement(1),
        maintenance=Maintenance(drained=True, borrowed=True),
        remediation_due=DueRemediation(Remediation.AC_CYCLE),
        data_serials=["DATA1"],
    )
    after = transitions.restored(Record(NodeStatus("gpu001", step, State.RUNNING), state))
    assert (called_off(after), lifecycle.may_run_jobs(after), after.state.data_serials) == ([], True, ["DATA1"])
    assert action_for(Node("gpu001", "192.0.2.1"), after) is (
        PlannedAction.VERIFY if was_ready else PlannedAction.START
    )


@pytest.mark.skips_waits
def test_a_restored_site_looks_at_the_world_first(start_lab, tmp_path):
    lab = start_lab(nodes=2, installed=True, outdated=True)
    lab.run("adopt", "gpu001", "--yes")
    with Journal(lab.folder / ".rackctl") as journal:
        # The backup is from when gpu002 was a blank node of ours.
        blank = Record(NodeStatus("gpu002", "prepare"), NodeState(seen=True, claimed=True))
        change(journal, "gpu002", lambda _: blank)
    assert lab.run("health", "gpu001", "--pick", "1").status == 0
    back_up(lab.folder, archive := tmp_path / "backup.tar.gz")
    assert restore(lab.folder, archive, "--plan").json["halted"] == []
    shutil.rmtree(lab.folder / ".rackctl")

    assert restore(lab.folder, archive, "--plan", "--go-on").json["halted"] == []
    assert restore(lab.folder, archive).json["called_off"] == {"gpu002": ["bring-up"]}

    lab.run("audit", "gpu001")
    status = lab.run("status")
    assert (status.status, status.states["gpu001"], status.causes("gpu001")) == (1, "pending", ["site.restored"])
    assert lab.run("health", "gpu001", "--pick", "1").status == 2
    assert lab.up("gpu002").states == {"gpu002": "held"}
    assert (lab.run("health", "gpu001").status, lab.run("status", "gpu001").states) == (0, {"gpu001": "ready"})
    with Journal(lab.folder / ".rackctl") as journal:
        assert [each.state.is_restored for each in journal.all_records()] == [False, True]
    lab.run("firmware", "plan", "gpu001")
    assert "restored from a backup" in lab.run("firmware", "apply", "--yes").json["error"]
    assert ([each.service.traffic.writes for each in lab.floor.bmcs.values()], lab.report()["violations"]) == (
        [[], []],
        [],
    )
