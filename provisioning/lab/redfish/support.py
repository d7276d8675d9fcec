"""The lab iDRAC's SupportAssist collection and its screenshot."""

import base64
import io
import struct
import zipfile
import zlib
from typing import Any

from provisioning.lab import jobs
from provisioning.lab.redfish.layout import LIFECYCLE, Generation
from provisioning.lab.redfish.service import ROOT, error
from provisioning.lab.server import Server
from provisioning.lab.web import Response, json_response

_NAMES = ("SupportAssistGetEULAStatus", "SupportAssistAcceptEULA", "SupportAssistCollection", "ExportServerScreenShot")
TERMS, ACCEPT, COLLECT, SCREENSHOT = PATHS = tuple(f"{LIFECYCLE}/Actions/DellLCService.{name}" for name in _NAMES)
READS = (TERMS, SCREENSHOT)
FILE = f"{ROOT}/Dell/sacollect.zip"
_KIND = "SACollectExportHealthData"
# The example in Dell's Ansible collection took 6 minutes.
_MINUTES = 6
_THROUGH_POST = ("OutOfPOST", "EnteredF2Setup", "HaltedF1/F2/F11Prompt")


def _selectors(version: str) -> list[str]:
    """An R750 at 7.10 has no GPU logs. That they come with 7.20 is assumed."""
    has_gpu_logs = not version.startswith(("6.", "7.0", "7.1"))
    return ["DebugLogs", *["GPULogs"] * has_gpu_logs, "HWData", "OSAppData", "TTYLogs", "TelemetryReports"]


def actions(generation: Generation, version: str) -> dict[str, Any]:
    found: dict[str, Any] = {f"#DellLCService.{name}": {"target": at} for name, at in zip(_NAMES, PATHS, strict=True)}
    found["#DellLCService.SupportAssistCollection"]["DataSelectorArrayIn@Redfish.AllowableValues"] = _selectors(version)
    return found if generation.number > 8 else {}


def _said(message_id: str, message: str) -> dict[str, Any]:
    detail = {"MessageId": f"IDRAC.2.9.{message_id}", "Message": message, "Severity": "Informational"}
    return {"@Message.ExtendedInfo": [detail]}


class Support:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.terms_are_accepted = False
        self._file: bytes | None = None
        self._made_by: str | None = None

    def post(self, path: str, body: dict[str, Any], queue: str) -> Response:
        if path == SCREENSHOT:
            return self._screenshot(body)
        if path == COLLECT:
            return self._collect(body, queue)
        self.terms_are_accepted |= path == ACCEPT
        if self.terms_are_accepted:
            said = _said(
                "SRV074", "The SupportAssist End User License Agreement (EULA) is accepted by iDRAC user root."
            )
            return json_response(said | {"Interface": "REDFISH"})
        said = _said("SRV104", "The SupportAssist End User License Agreement (EULA) is not accepted.")
        return json_response(said | {"Interface": None})

    def _collect(self, body: dict[str, Any], queue: str) -> Response:
        server, wanted = self._server, body.get("DataSelectorArrayIn", ["HWData"])
        if body.get("ShareType") != "Local" or not set(wanted) <= set(_selectors(server.firmware["idrac"])):
            return error(400, "SYS426", "A value is not among those of ShareType or DataSelectorArrayIn.")
        if not self.terms_are_accepted:
            return error(400, "SRV085", "Unable to start the operation because the EULA is not accepted.")
        if server.jobs.first_in(jobs.COLLECTING):
            server.referee.record("blind-write", server.name, "a collection was requested while one was running")
            return error(400, "SRV003", "A SupportAssist job is already running on the server.")
        if "TTYLogs" in wanted and server.phase not in _THROUGH_POST:
            message_id, why = ("SRV019", "in POST") if server.is_on else ("SRV018", "powered off")
            return error(
                400, message_id, f"Unable to start the Storage Controller Log collection: the server is {why}."
            )
        job = server.jobs.add(_KIND, "SupportAssist Collection", _MINUTES, jobs.COLLECTING)
        self._file = self._made_by = None
        server.clock.after(_MINUTES, lambda: self._finish(job, wanted))
        return json_response(_said("SRV001", "The collection is started."), 202, {"Location": f"{queue}/{job.id}"})

    def _finish(self, job: jobs.Job, wanted: list[str]) -> None:
        if "bmc.collection_fails" in self._server.faults:
            job.fail("SRV131", "Unable to complete the SupportAssist operation because of an unknown error in iDRAC.")
            return
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for each in wanted:
                archive.writestr(f"{each}.txt", f"Synthetic {each} of {self._server.service_tag}\n")
        job.state, job.message = "Completed", ("SRV097", "The SupportAssist Collection is exported to the local path.")
        self._file, self._made_by = file.getvalue(), job.id

    def with_file(self, path: str, usual: Response) -> Response:
        """The finished job's reply leads to the file, which is no resource."""
        if self._file and path == FILE:
            return Response(200, self._file, "application/zip")
        is_the_job = self._made_by and path.endswith(f"/{self._made_by}")
        return Response(usual.status, usual.content, usual.content_type, {"Location": FILE}) if is_the_job else usual

    def _screenshot(self, body: dict[str, Any]) -> Response:
        if body.get("FileType") not in ("LastCrashScreenShot", "Preview", "ServerScreenShot"):
            return error(400, "SYS426", "The value is not among those of FileType.")
        if not self._server.is_on or "bmc.no_screenshot" in self._server.faults:
            return error(400, "LC081", "Unable to complete the Server Screen Shot export operation.")
        png = base64.b64encode(_png(self._server.phase)).decode()
        return json_response(_said("LC080", "The screen shot is exported.") | {"ServerScreenShotFile": png})


def _png(comment: str) -> bytes:
    """One black pixel. Its comment says what the server was doing."""
    chunks = (
        (b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)),
        (b"tEXt", b"Comment\0" + comment.encode()),
        (b"IDAT", zlib.compress(b"\0\0")),
        (b"IEND", b""),
    )
    framed = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
