"""Jobs and writes against real samples and captures, on a server that shares no code with the lab."""

import email
import hashlib
import json
import re
from contextlib import contextmanager, nullcontext

import pytest

from provisioning.drivers.redfish import errors, updates
from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.oem.dell import jobs as dell_jobs
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.redfish.settings import controllers_matching, replace_password, stage_mirror, stage_port_mode
from provisioning.drivers.redfish.transport import BmcAccess
from provisioning.journal.pins import CertificatesInMemory
from provisioning.lab.redfish.captured import load_tree
from provisioning.model.errors import RackctlError
from provisioning.model.hardware import NicKind
from provisioning.model.node import Endpoint
from provisioning.model.profile import Boot
from provisioning.model.secret import Login, Secret
from provisioning.rules.foreign_jobs import foreign_jobs
from provisioning.workflows.failures import as_finding
from provisioning.workflows.node.bmc_update.diff import Target, read_diff
from tests.harness import reference, reference_json
from tests.scripted_http import serving

MANAGER = "/redfish/v1/Managers/iDRAC.Embedded.1"
SYSTEM = "/redfish/v1/Systems/System.Embedded.1"
ACCEPTED = (202, {}, {"Location": "/redfish/v1/TaskService/Tasks/JID_1"})


def capture(name="dell-r750-7.10.30.00"):
    return load_tree(reference(f"redfish/trees/{name}.json"))


def refusal(*message_ids, status=400):
    said = [{"MessageId": f"IDRAC.2.9.{each}", "Message": "Its words."} for each in message_ids]
    return status, {"error": {"@Message.ExtendedInfo": said}}


def r750(reply=ACCEPTED):
    return bmc(capture(), lambda _: reply)


@contextmanager
def bmc(tree, reply):
    """Yields its control, and a list that holds the writes at the end."""
    writes = []

    def answer(seen):
        if "/Sessions" in seen.target:
            return 201, {}, {"X-Auth-Token": "token", "Location": "/redfish/v1/SessionService/Sessions/1"}
        if seen.method != "GET":
            writes.append(seen)
            return reply(seen)
        found = tree.get(seen.target.partition("?")[0].rstrip("/"))
        return (200, found) if found else (404, {})

    login = Login("root", Secret("the-sites"), Secret("the-factorys"))
    with (
        serving(answer) as (url, _),
        Session(Endpoint.parse(url), login, BmcAccess(CertificatesInMemory())) as session,
    ):
        yield Control(session, None), writes


def sample(name):
    return reference_json(f"redfish/samples/{name}.json")


def test_only_the_unfinished_work_in_real_queues_is_in_the_way():
    listed = [
        *sample("idrac9-jobs-expanded-firmware")["Members"],
        *sample("idrac9-jobs-expanded-reboot-running")["Members"],
        sample("idrac9-task-scheduled")["Oem"]["Dell"],
    ]
    jobs = list(map(dell_jobs.parse_job, listed))
    assert [(each.id, each.kind) for each in jobs if each.scheduled] == [
        ("JID_467762674724", "firmware"),
        ("JID_257309938313", "storage"),
    ]
    [other] = foreign_jobs(jobs, ["JID_257309938313"])
    assert (other.cause, "(Firmware Update: BIOS) is Scheduled" in other.evidence[0]) == ("bmc.foreign_job", True)
    assert not any(each.writing for each in jobs)


@pytest.mark.parametrize("name", ["LC068", "RAC0679"])
def test_a_real_refusal_is_quoted_and_not_sent_again(name):
    with r750((400, sample(f"idrac9-error-{name}"))) as (control, writes), pytest.raises(errors.Refused, match=name):
        control.stage_bios({"ErrPrompt": "Disabled"})
    assert len(writes) == 1


def test_each_write_goes_where_the_capture_links():
    with r750((200, sample("idrac9-job-delete-ok"))) as (control, writes):
        control.delete_job(control.jobs()[0])
        control.clear_pending_bios()
        control.cycle_ac()
        updates.pull(control, "nfs://192.0.2.1/a.EXE")
        control.clock(["192.0.2.1"], "UTC").set()
        replace_password(control)
        with pytest.raises(errors.Unsupported, match="no NetworkLinkType"):
            stage_port_mode(control, "NIC.Slot.5-1", NicKind.INFINIBAND)
        assert [(each.id, each.has_volume) for each in controllers_matching(control.server(), "CPU*")] == [
            ("CPU.1", True)
        ]
    assert [
        (
            each.method,
            each.target.removeprefix("/redfish/v1/").replace(".Embedded.1", ""),
            list(json.loads(each.body or "{}")),
        )
        for each in writes
    ] == [
        ("DELETE", "Managers/iDRAC/Oem/Dell/Jobs/JID_229700026199", []),
        ("POST", "Systems/System/Bios/Settings/Actions/Oem/DellManager.ClearPending", []),
        ("POST", "Chassis/System/Actions/Oem/DellOemChassis.ExtendedReset", ["ResetType", "FinalPowerState"]),
        (
            "POST",
            "UpdateService/Actions/UpdateService.SimpleUpdate",
            ["ImageURI", "TransferProtocol", "@Redfish.OperationApplyTime"],
        ),
        (
            "POST",
            "Managers/iDRAC/Oem/Dell/DellTimeService/Actions/DellTimeService.ManageTime",
            ["GetRequest", "TimeData"],
        ),
        ("PATCH", "Managers/iDRAC/Oem/Dell/DellAttributes/iDRAC", ["Attributes"]),
        ("PATCH", "AccountService/Accounts/2", ["Password"]),
    ]
    assert not any("If-Match" in each.headers for each in writes)


def test_an_upload_is_what_a_mime_parser_expects_and_a_changed_file_is_never_completed(tmp_path):
    content = bytes(range(256)) * 4000
    (file := tmp_path / "package").write_bytes(content)
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    with r750() as (control, writes):
        assert updates.upload(control, file, 'a "b".EXE', checksum, 20) == "JID_1"
        file.write_bytes(content[::-1])
        with pytest.raises(RackctlError, match="has changed since"):
            updates.upload(control, file, "a.EXE", checksum, 20)
    whole, *cut = writes
    parameters, package = email.message_from_bytes(
        f"Content-Type: {whole.headers['Content-Type']}\r\n\r\n".encode() + whole.body
    ).get_payload()
    assert whole.target == "/redfish/v1/UpdateService/MultipartUpload"
    assert [each.get_param("name", header="Content-Disposition") for each in (parameters, package)] == [
        "UpdateParameters",
        "UpdateFile",
    ]
    assert json.loads(parameters.get_payload()) == {"Targets": [], "@Redfish.OperationApplyTime": "OnReset", "Oem": {}}
    assert (package.get_filename(), package.get_payload(decode=True)) == ("a__b_.EXE", content)
    assert all(len(each.body) < int(each.headers["Content-Length"]) for each in cut)


@pytest.mark.parametrize(
    ("state", "message_id", "expected"),
    [
        ("Scheduled", "JCP001", (True, False, False, None)),
        ("Scheduled", "PR30", (False, True, False, None)),
        ("New", "RED023", (False, False, True, None)),
        ("UserIntervention", "SUP0200", (False, False, False, "reboot")),
        ("UserIntervention", "SUP0545", (False, False, False, "ac_cycle")),
    ],
)
def test_what_a_job_waits_for_by_the_words_of_dells_registry(state, message_id, expected):
    said = {"MessageId": message_id, "Message": sample("idrac9-message-registry-2.9-trimmed")[message_id]["Message"]}
    job = dell_jobs.parse_job(sample("idrac9-task-scheduled")["Oem"]["Dell"] | said | {"JobState": state})
    assert (job.scheduled, job.is_dead, job.is_held, job.awaits) == expected


def test_the_queue_is_found_in_each_of_its_places_and_is_never_taken_for_empty():
    tree = capture()

    def listed():
        return [(each.uri.rpartition("/")[0], each.kind, each.finished, each.succeeded) for each in control.jobs()]

    with bmc(tree, None) as (control, _):
        queue = tree[MANAGER]["Links"]["Oem"]["Dell"].pop("Jobs")
        tree[MANAGER]["Oem"]["Dell"]["Jobs"] = queue
        assert listed() == [(f"{MANAGER}/Oem/Dell/Jobs", "bios", True, False)]
        del tree[queue["@odata.id"]]
        assert listed() == [("/redfish/v1/JobService/Jobs", "bios", True, False)]
        del tree["/redfish/v1/JobService/Jobs"]
        with pytest.raises(errors.Malformed, match="the job queue is not found"):
            listed()


@pytest.mark.parametrize(
    "replies",
    [
        [refusal("STOR060")],
        [refusal("GeneralError", "STOR060")],
        [refusal("STOR060", status=200)],
        [refusal("SYS405"), refusal("STOR060")],
    ],
)
def test_the_telling_refusal_of_a_volume_comes_first(replies):
    left = iter(replies)
    with bmc(capture(), lambda _: next(left)) as (control, writes), pytest.raises(errors.Refused) as raised:
        stage_mirror(control, *controllers_matching(control.server(), "CPU*"))
    found = as_finding(raised.value)
    assert re.search(r"IDRAC\.2\.9\.(\w+)", found.evidence[0])[1] == "STOR060"
    assert ("resetconfig" in found.advice, len(writes)) == (True, len(replies))


@pytest.mark.parametrize(("uri", "written"), [("", "None"), ("https://192.0.2.1/boot.efi", None)])
def test_http_boot_turns_tls_off_in_a_real_bios_unless_its_boot_file_needs_it(uri, written):
    tree = capture("dell-r750-6.00.30.00")
    tree[f"{SYSTEM}/Bios"]["Attributes"] |= {
        "HttpDev1EnDis": "Disabled",
        "HttpDev1TlsMode": "OneWay",
        "HttpDev1Uri": uri,
    }
    with bmc(tree, None) as (control, _):
        diff = read_diff(control, Target(boot=Boot(ports=["NIC.*"], method="http"), boot_port="NIC.Slot.5-1"))
    [change] = diff.changes
    assert (change.values["HttpDev1EnDis"], change.values.get("HttpDev1TlsMode")) == ("Enabled", written)


def test_a_real_lockdown_is_named_and_the_profile_is_not_blamed():
    with r750() as (control, writes):
        diff = read_diff(control, Target(bios={"SysProfile": "PerfOptimized"}))
    assert ([each.cause for each in diff.problems], writes) == (["bmc.locked_down"], [])


@pytest.mark.parametrize(("source", "is_taken"), [("pxe", True), ("disk", False)])
def test_a_supermicro_shows_pxe_back_under_another_name(source, is_taken):
    tree = capture("supermicro-sys821getnhr-11.01.01")

    def reply(seen):
        tree[seen.target]["Boot"] |= {"BootSourceOverrideTarget": "UefiBootNext", "BootSourceOverrideEnabled": "Once"}
        return 200, {}

    expected = nullcontext() if is_taken else pytest.raises(errors.Refused, match="does not read back")
    with bmc(tree, reply) as (control, writes), expected:
        control.boot_once_from(source)
    assert len(writes) == 1


def test_an_ami_takes_the_override_in_its_settings_with_the_etag_and_the_mode():
    tree, system = capture("gigabyte-h262z63-12.84.13"), "/redfish/v1/Systems/Self"
    settings = {"@odata.id": f"{system}/SD", "@odata.etag": '"7"', "Boot": dict(tree[system]["Boot"])}
    tree[f"{system}/SD"] = settings
    tree[system]["@Redfish.Settings"] = {"SettingsObject": {"@odata.id": f"{system}/SD"}}

    def reply(seen):
        boot = json.loads(seen.body)["Boot"]
        if seen.target == system or "BootSourceOverrideMode" not in boot:
            return 400, {}
        if seen.headers["If-Match"] != '"7"':
            return 428, {}
        settings["Boot"] |= boot
        return 200, {}

    with bmc(tree, reply) as (control, _):
        control.boot_once_from("pxe")
    assert [settings["Boot"][f"BootSourceOverride{each}"] for each in ("Target", "Mode")] == ["Pxe", "Legacy"]


def test_a_rollback_names_a_previous_entry_of_the_capture_as_dells_script_does():
    with r750() as (control, writes):
        kept = updates.previous_versions(control.server())
        assert updates.roll_back(control, kept[0]) == "JID_1"

    assert {each.device: each.version for each in kept} == {
        "BIOS.Setup.1-1": "1.6.5",
        "iDRAC.Embedded.1-1": "6.00.30.00",
    }
    inventory = "/redfish/v1/UpdateService/FirmwareInventory"
    assert [json.loads(each.body) for each in writes] == [
        {"ImageURI": f"{inventory}/Previous-159-1.6.5__BIOS.Setup.1-1"}
    ]
