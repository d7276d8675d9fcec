"""The report: its page in a real browser, its acceptance sheet and its metrics."""

import csv
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from provisioning.journal.journal import Journal
from provisioning.model.status import STEP_NAMES, NodeStatus, State
from provisioning.model.triage import ObservedVersions
from provisioning.rules import transitions
from provisioning.rules.causes import finding
from provisioning.rules.overview import Outage, Service, Span, first_attempt, mean_time_between_failures, service_of
from provisioning.workflows.node.state import change
from tests.browser import opened
from tests.paper_site import PaperSite

HISTORY = [
    *((0, "audit", "running"), (5, "prepare", "running"), (7, "prepare", "running"), (9, "prepare", "failed")),
    *((50, "audit", "running"), (100, "ready", "ready"), (120, "configure", "running"), (130, "ready", "ready")),
    *((400, "verify", "failed"), (410, "verify", "failed"), (900, "ready", "ready")),
]


def test_the_first_attempt_and_the_time_in_service():
    assert first_attempt(HISTORY) == [Span("audit", 0, 5), Span("prepare", 5, 9)]
    assert (service := service_of(HISTORY, 1000)) == Service(100, 400, (Outage(400, 900),))
    assert [mean_time_between_failures(each) for each in ([service, Service(1, 600)], [Service(1, 600)])] == [
        1000,
        None,
    ]


def site_of_511(folder):
    site = PaperSite(folder)
    rows = (f"gpu{at + 1:03},bmc{at}.example.com,TAG{at:04},r{at // 8 + 1:02},{at % 8 * 6 + 1}" for at in range(511))
    (folder / "nodes.csv").write_text("\n".join(["name,bmc,service_tag,rack,unit", *rows]))
    with Journal(folder / ".rackctl") as journal, journal.transaction():
        for name in (f"gpu{number:03}" for number in range(1, 511)):
            for step in STEP_NAMES:
                change(
                    journal,
                    name,
                    transitions.moved,
                    NodeStatus(name, step, State.READY if step == "ready" else State.RUNNING),
                )
            drift = (finding("firmware.differs", "BIOS is 1.3.6; the profile says 2.7.4"),) * (name == "gpu100")
            journal.versions.set(name, ObservedVersions(1, "XE9680", "1.3.6" if drift else "2.7.4", "7.20", drift))
    for event in (site.fail, site.mend, site.fail):
        event("gpu017")
        site.sync()
    site.fail("gpu300", "gpu.missing", "Video.Slot.21-1", "nothing is detected")
    site.sync()
    return site


def test_511_nodes_in_a_browser(tmp_path):
    result = site_of_511(tmp_path).run("report")
    with opened(tmp_path / "report/report.html") as (page, noise):
        counts = [page.locator(f".floor {each}").count() for each in (".rack", ".ready", ".failed", ".pending")]
        assert (counts, page.locator("svg a").count()) == ([64, 508, 2, 1], 510)
        low, high = (page.locator(f".floor a[href='#node-{name}']").bounding_box() for name in ("gpu001", "gpu008"))
        assert (low["x"] == high["x"], low["y"] >= high["y"] + 6 * high["height"], high["height"] > 10) == (True,) * 3
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        words = {"causes": "gpu.missing", "drift": "the profile says 2.7.4: gpu100", "offenders": "gpu017"}
        words |= {"tickets": "gpu017-2", "reliability": "3 failures in"}
        assert {key: each for key, each in words.items() if each not in page.inner_text(f"#{key}")} == {}

        assert not page.is_visible("#node-gpu300")
        page.click(".floor a[href='#node-gpu300']")
        assert (page.is_visible("#node-gpu300"), "nothing is detected" in page.inner_text("#node-gpu300")) == (
            True,
            True,
        )
        page.click("#node-gpu300 .close")
        assert (page.is_visible("#node-gpu300"), noise) == (False, [])

    with Path(result.json["acceptance"]).open(newline="") as sheet:
        rows = {each["service_tag"]: each for each in csv.DictReader(sheet)}
    shown = [(rows[tag]["verdict"], rows[tag]["parts"]) for tag in ("TAG0000", "TAG0299", "TAG0510")]
    assert (len(rows), shown) == (511, [("accepted", ""), ("failed", "Video.Slot.21-1"), ("undecided", "")])
    families = text_string_to_metric_families((tmp_path / "report/rackctl.prom").read_text())
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    wanted = {("rackctl_nodes", "ready"): 508, ("rackctl_open_tickets", "vendor"): 2, ("rackctl_service_failures",): 3}
    assert {key: values[key] for key in wanted} == wanted


def test_a_site_where_nothing_has_happened_and_nodes_have_no_place(tmp_path):
    site = PaperSite(tmp_path)
    (tmp_path / "nodes.csv").write_text("name,bmc,rack\ngpu1,192.0.2.1,-\ngpu2,192.0.2.2,r1")
    assert site.run("report", "--out", tmp_path / "a/b", "--metrics", tmp_path / "site.prom").status == 0
    assert sorted(each.name for each in (tmp_path / "a/b").iterdir()) == ["acceptance.csv", "report.html"]
    assert (tmp_path / "a/b/report.html").read_text().count('class="server pending"') == 2
