"""Choosing nodes by profile, naming the operator, and a site that a Unix group shares."""

import os
import re
import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing
from pathlib import Path

import click
import pytest

from provisioning.journal import format_5
from provisioning.journal.journal import Journal, SiteLease
from provisioning.model.clock import Clock
from tests.harness import CHECKOUT, LabInThread, rackctl
from tests.paper_site import PaperSite

GROUP, ALICE, BOB, STRANGER = 61000, 61001, 61002, 61003


def test_nodes_are_chosen_by_their_profile(tmp_path):
    (tmp_path / "site.yml").write_text("default_profile: usual")
    (tmp_path / "nodes.csv").write_text(
        "name,bmc,rack,profile\na1,192.0.2.1,r1,\na2,192.0.2.2,r1,big\na3,192.0.2.3,r2,big"
    )
    (tmp_path / "profiles").mkdir()
    for name in ("usual", "big"):
        (tmp_path / f"profiles/{name}.yml").write_text("gpus: {count: 8}")

    def chosen(*arguments):
        return rackctl(*arguments, "--json", cwd=tmp_path)

    assert list(chosen("status", "--of-profile", "usual").nodes) == ["a1"]
    assert list(chosen("hold", "--of-profile", "BIG", "--rack", "r1", "--yes").nodes) == ["a2"]
    assert chosen("nodes", "--of-profile", "bog").json["error"].startswith("No node has the profile 'bog'.")
    asking = {"_RACKCTL_COMPLETE": "bash_complete", "COMP_WORDS": "rackctl up --of-profile ", "COMP_CWORD": "3"}
    assert rackctl(cwd=tmp_path, env=asking).out.split() == ["plain,big", "plain,usual"]


def test_events_and_locks_name_the_person_behind_sudo(tmp_path, monkeypatch):
    site = PaperSite(tmp_path, nodes=2)
    site.run("hold", "gpu001", "--reason", "cable", "--yes", env={"SUDO_USER": "alice"})
    [event] = site.run("why", "gpu001", "--offline").json["timeline"]
    assert (event["operator"], event["command"], event["text"]) == ("alice", "hold", "hold: cable")
    assert "alice (hold)  hold: cable" in rackctl("why", "gpu001", "--offline", cwd=tmp_path).out

    monkeypatch.setenv("SUDO_USER", "bob")
    with Journal(tmp_path / ".rackctl", command="bios apply") as journal:
        assert journal.lease(["gpu002"]) and journal.lease_site(SiteLease.FABRIC)
        env = {"SUDO_USER": "alice", "RACKCTL_BMC_PASSWORD": "unused"}
        by_bob = r" is locked by `bios apply`, which bob started (on [\d-]+ )?at \d\d:\d\d\."
        assert re.match("gpu002" + by_bob, site.run("firmware", "skip", "gpu002", "--yes", env=env).json["error"])
        assert re.match("The fabric" + by_bob, site.run("fabric", "forget", "--yes", env=env).json["error"])


def test_a_lock_from_another_day_gives_its_date(tmp_path):
    class LongAgo(Clock):
        def now(self):
            return 1_000_000_000 + 10 * 86400

    with Journal(tmp_path, LongAgo(), "watch") as first, Journal(tmp_path) as second:
        first.lease(["a"])
        assert re.fullmatch(r"on 2001-09-1\d at \d\d:\d\d", second.record("a").holder.started)
        first.end_lease("a")
        assert second.record("a").holder is None


def test_format_5_is_upgraded_with_its_events(tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as old:
        old.executescript((CHECKOUT / "tests/released/format-4/journal.sql").read_text())
        old.row_factory = sqlite3.Row
        format_5.upgrade(old)
        old.execute("PRAGMA user_version = 5")
        old.commit()
        before = [row["text"] for row in old.execute("SELECT text FROM events WHERE node = 'gpu001' ORDER BY id")]
    with Journal(tmp_path) as journal:
        journal.log("gpu001", "intent", "more")
        expected = [*((text, None) for text in before), ("more", journal.operator)]
        assert before and [(each.text, each.operator) for each in journal.events("gpu001")] == expected
        assert journal.password_log(60).notes() == {}


def test_a_group_that_the_host_lacks_is_refused(tmp_path):
    site = PaperSite(tmp_path, nodes=1)
    (tmp_path / "site.yml").write_text("group: no-such-group")
    assert "the group 'no-such-group', which this host lacks" in site.run("status").json["error"]


@pytest.fixture
def open_folder():
    """pytest's own folders are closed to other users."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to be two users")
    if not all(
        each.stat().st_mode & stat.S_IXOTH for of in (click, os, format_5) for each in Path(of.__file__).parents
    ):
        pytest.skip("needs a checkout and a Python that other users can read")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def test_two_members_of_a_group_share_a_site_that_is_closed_to_others(open_folder):
    with LabInThread(open_folder / "site", installed=True, outdated=True, speed=2400) as lab:
        site = lab.folder
        for path in [site, *site.rglob("*")]:
            os.chown(path, ALICE, GROUP if site / "lab" in (path, *path.parents) else ALICE)
            path.chmod(0o755 if path.is_dir() else 0o644)
        (outside := open_folder / "metrics").mkdir()
        os.chown(outside, BOB, BOB)
        own = set(site.rglob("*"))

        def run(user, *arguments, groups=(GROUP,)):
            first, env = [["tests.another_user:become", user, *groups]], {"SUDO_USER": "", "HOME": str(outside)}
            return rackctl(*arguments, "--site", site, "--json", first=first, env=env, cwd=site)

        assert run(ALICE, "adopt", "gpu001", "--yes").states == {"gpu001": "ready"}
        assert run(ALICE, "report").status == 0
        assert stat.S_IMODE((site / ".rackctl").stat().st_mode) == 0o700
        lab.edit(group=str(GROUP))
        assert "Only its owner can give" in run(BOB, "status").json["error"]
        assert run(ALICE, "status").status == 0

        assert run(BOB, "firmware", "plan").status == 0
        assert run(ALICE, "firmware", "plan").status == 0
        lab.inject("gpu001", "psu.failed")
        for user, *command in ((BOB, "health"), (ALICE, "triage"), (BOB, "triage"), (ALICE, "report")):
            assert run(user, *command).status in (0, 1)
        assert run(BOB, "tickets", "sync", "--yes").json["tickets"][0]["state"] == "open"
        assert run(BOB, "report", "--metrics", outside / "rackctl.prom").status == 0
        assert (outside / "rackctl.prom").stat().st_mode & 0o777 == 0o600
        story = run(BOB, "why", "gpu001", "--offline").json["timeline"]
        assert {f"uid {ALICE}", f"uid {BOB}"} <= {each["operator"] for each in story}
        assert run(ALICE, "site", "backup", "--out", "backup.tar.gz").status == 0
        assert run(BOB, "site", "restore", "backup.tar.gz", "--yes").status == 0
        assert run(ALICE, "hold", "gpu001", "--yes").states == {"gpu001": "held"}
        assert "you are not in it" in run(STRANGER, "status", groups=()).json["error"]

        # The WAL is there only while the journal is open.
        with Journal(site / ".rackctl", is_shared=True):
            written = {path: path.stat() for path in set(site.rglob("*")) - own}
        names = {path.name for path in written}
        assert {"journal.sqlite-wal", "evidence.json", "gpu001-1.md", "firmware-plan.yml", "debug.log"} <= names
        modes = {(of.st_gid, oct(stat.S_IMODE(of.st_mode))) for of in written.values()}
        assert modes == {(GROUP, "0o660"), (GROUP, "0o2770")}
