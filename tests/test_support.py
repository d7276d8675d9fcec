"""`bmc support` and `bmc screenshot`: on the lab, on the captures' actions, and the node's script in a real shell."""

import base64
import gzip
import json
import os
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.oem.dell.jobs import parse_job
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.redfish.support import support_service, take_screenshot
from provisioning.drivers.redfish.transport import BmcAccess, Download
from provisioning.drivers.ssh import bug_report
from provisioning.journal.pins import CertificatesInMemory
from provisioning.lab.redfish import support
from provisioning.model.node import Endpoint
from provisioning.model.secret import Login, Secret
from provisioning.rules.foreign_jobs import open_jobs
from tests.fleet import adopted, ticket_text
from tests.harness import reference_json, spawn, wait_until
from tests.scripted_http import serving
from tests.test_redfish_writes import bmc

PNG = b"\x89PNG\r\n\x1a\n"
ACTIONS = "/redfish/v1/Managers/iDRAC.Embedded.1/Oem/Dell/DellLCService/Actions/DellLCService."


def capture(name):
    return {uri.rstrip("/"): body for uri, body in reference_json(f"redfish/trees/{name}.json").items()}


def said(message_id):
    return {"@Message.ExtendedInfo": [{"MessageId": f"IDRAC.2.9.{message_id}", "Severity": "Informational"}]}


@pytest.mark.parametrize("name", ["dell-r750-6.00.30.00", "dell-r750-7.10.30.00"])
def test_the_requests_are_those_of_dells_scripts_at_the_captures_targets(name):
    replies = iter(
        [
            (200, said("SRV104")),
            (200, said("SRV074")),
            (200, {"Interface": "REDFISH"}),
            (202, {}, {"Location": "/Jobs/JID_1"}),
            (200, {"ServerScreenShotFile": base64.encodebytes(PNG * 20).decode()}),
            (200, {"ServerScreenShotFile": "bm8gcGljdHVyZQ=="}),
        ]
    )
    with bmc(capture(name), lambda _: next(replies)) as (control, writes):
        service = support_service(control)
        assert (service.terms_are_accepted(), service.accept_terms(), service.terms_are_accepted()) == (
            False,
            None,
            True,
        )
        assert (service.start_collection(service.selectors()), take_screenshot(control)) == ("/Jobs/JID_1", PNG * 20)
        with pytest.raises(errors.Malformed, match="not a PNG"):
            take_screenshot(control)
    assert [(each.target.removeprefix(ACTIONS), json.loads(each.body)) for each in writes[:5]] == [
        ("SupportAssistGetEULAStatus", {}),
        ("SupportAssistAcceptEULA", {}),
        ("SupportAssistGetEULAStatus", {}),
        ("SupportAssistCollection", {"ShareType": "Local", "DataSelectorArrayIn": ["HWData", "TTYLogs"]}),
        ("ExportServerScreenShot", {"FileType": "ServerScreenShot"}),
    ]


def test_another_vendors_bmc_is_sent_nothing():
    with bmc(capture("hpe-dl380agen11-1.66"), None) as (control, writes), pytest.raises(errors.Unsupported):
        take_screenshot(control)
    assert writes == []


@pytest.mark.parametrize("kind", [{"JobType": "SACollectExportHealthData"}, {}])
def test_a_collection_holds_up_no_reboot(kind):
    job = parse_job({"Id": "JID_1", "Name": "SupportAssist Collection", "JobState": "Running", **kind})
    assert (job.collects_logs, job.writing, open_jobs([job])) == (True, False, [])


def test_a_download_is_not_held_in_memory_and_one_that_is_cut_off_fails():
    piece, sizes = bytes(2**20), []

    def answer(seen):
        def send(out):
            out.write(f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {40 * len(piece)}\r\n\r\n".encode())
            for _ in range(40 if seen.target == "/whole.zip" else 1):
                out.write(piece)

        return send if seen.target.endswith(".zip") else (200, {"Systems": {"@odata.id": "/Systems"}})

    with serving(answer) as (url, _):
        session = Session(Endpoint.parse(url), Login("root", Secret("x")), BmcAccess(CertificatesInMemory()))
        tracemalloc.start()
        try:
            session.download("/whole.zip", download := Download(lambda chunk: sizes.append(len(chunk)), 60))
            assert (sum(sizes), tracemalloc.get_traced_memory()[1] < 8 * 2**20) == (40 * len(piece), True)
        finally:
            tracemalloc.stop()
        with pytest.raises(errors.Dropped):
            session.download("/cut.zip", download)
        session.close()


@pytest.mark.parametrize(("ending", "status"), [("echo done", 0), ("exec sleep 60", 124)])
def test_the_nodes_script_prints_only_the_report_and_leaves_nothing(tmp_path, ending, status):
    content, scratch = bytes(range(256)), tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "content").write_bytes(content)
    tool = f'[ "$1" = --safe-mode ] && gzip <{tmp_path}/content >"$3.gz"; {ending}'
    for name, text in {"nvidia-bug-report.sh": tool, "sudo": 'shift; exec "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    script = bug_report.script(2 if status else 60, safe_mode=True).encode()
    env = {"PATH": f"{tmp_path}:{os.defpath}", "TMPDIR": str(scratch)}
    ran = subprocess.run(["/bin/sh", "-s"], input=script, capture_output=True, env=env, check=False)
    assert (ran.returncode, gzip.decompress(ran.stdout), list(scratch.iterdir())) == (status, content, [])


def collections(lab, name="gpu001"):
    return sum(support.COLLECT in each for each in lab.bmc(name).traffic.writes)


@pytest.mark.skips_waits
def test_the_terms_are_the_operators_to_accept_and_the_ticket_says_where_the_logs_are(start_lab):
    lab = adopted(start_lab, nodes=4)
    lab.edit(deadlines={"outage": 60})
    lab.inject("gpu001", "gpu.failed")
    lab.run("health", "gpu001")
    assert "`rackctl bmc support gpu001`" in ticket_text(lab, "gpu001-1")
    assert lab.run("bmc", "support", "gpu001", "--accept-dell-terms", "--plan").json["plan"] == {"gpu001": "collect"}
    refused = lab.run("bmc", "support", "gpu001", "--yes")
    assert (refused.status, refused.causes("gpu001"), lab.bmc().traffic.writes) == (
        1,
        ["support.terms_not_accepted"],
        [],
    )
    assert b"Product Name" in gzip.decompress(Path(refused.nodes["gpu001"]["bug_report"]).read_bytes())

    lab.server("gpu002").firmware["idrac"] = "7.10.30.00"
    lab.inject("gpu001", "quirk.loses_replies")
    lab.inject("gpu002", "node.runs_job")
    lab.do(lab.server("gpu003").power_off)
    lab.inject("gpu004", "bmc.collection_fails")
    result = lab.run("bmc", "support", "gpu[001-004]", "--yes", "--accept-dell-terms")
    whole, busy, off, failed = result.nodes.values()
    assert zipfile.ZipFile(whole["collection"]).namelist() == ["HWData.txt", "TTYLogs.txt", "GPULogs.txt"]
    assert (whole["findings"], collections(lab), "safe mode" in str(busy["findings"])) == ([], 1, True)
    assert (busy["selectors"], "does not offer the GPU logs" in str(busy["findings"])) == (["HWData", "TTYLogs"], True)
    assert (off["selectors"], off["bug_report"], "SRV018" in str(off["findings"])) == (
        ["HWData", "GPULogs"],
        None,
        True,
    )
    assert [result.causes(name) for name in result.nodes] == [[], [], [], ["support.failed"]]
    assert (result.status, failed["collection"], "SRV131" in str(failed["findings"])) == (1, None, True)
    ticket = ticket_text(lab, "gpu001-1")
    assert [os.path.relpath(whole[each], lab.folder) in ticket for each in ("collection", "bug_report")] == [True] * 2
    Path(whole["collection"]).unlink()
    lab.run("tickets", "sync", "--yes")
    assert [each in ticket_text(lab, "gpu001-1") for each in (".zip", ".log.gz", "`rackctl bmc support")] == [
        False,
        True,
        True,
    ]
    assert (list(lab.folder.rglob("*.partial")), lab.report()["violations"]) == ([], [])


def test_a_killed_command_leaves_its_job_to_the_next(start_lab, monkeypatch):
    lab, due = start_lab(), []
    monkeypatch.setattr(
        support.Support, "_finish", lambda *values, finish=support.Support._finish: due.append((finish, *values))
    )
    command = ("bmc", "support", "gpu001", "--yes", "--accept-dell-terms")
    process = spawn(*command, "--site", lab.folder)
    wait_until(lambda: due)
    process.kill()
    process.communicate()
    requests = collections(lab)
    lab.do(*due[0])
    result = lab.run(*command)
    assert (result.status, zipfile.is_zipfile(result.nodes["gpu001"]["collection"]), collections(lab)) == (
        0,
        True,
        requests,
    )
    assert lab.report()["violations"] == []


@pytest.mark.skips_waits
def test_a_node_that_fails_to_boot_has_its_console_saved_before_the_reset(start_lab):
    faults = [("gpu001", "post.halted"), ("gpu002", "post.halted"), ("gpu002", "bmc.no_screenshot")]
    lab = start_lab(nodes=2, faults=faults, speed=2400)
    assert set(lab.up().states.values()) == {"failed"}
    before, after = sorted(lab.folder.glob(".rackctl/evidence/gpu001/*/*.png"))
    assert (b"HaltedF1/F2Prompt" in before.read_bytes(), lab.server().history.ac_cycles) == (True, 1)
    ticket = ticket_text(lab, "gpu001-1")
    assert (str(after.relative_to(lab.folder)) in ticket, "| blinking |" in ticket) == (True, True)
    assert ("screenshot" in ticket_text(lab, "gpu002-1"), lab.server("gpu002").history.ac_cycles) == (False, 1)
    assert "LC081" in lab.run("triage").nodes["gpu002"]["unread"][0]

    lab.do(lab.server("gpu002").power_off)
    result = lab.run("bmc", "screenshot", "gpu[001-002]")
    assert Path(result.nodes["gpu001"]["file"]).read_bytes().startswith(PNG)
    assert (result.status, result.causes("gpu002"), lab.report()["violations"]) == (1, ["support.no_picture"], [])
