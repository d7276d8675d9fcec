"""The lab's iDRAC: what it does with a write."""

from typing import Any

from provisioning.lab import bios
from provisioning.lab.redfish.layout import REMOTE_STATUS, RESET, SYSTEM, Generation
from provisioning.lab.redfish.resources import BOOT_TARGETS, lookup_in
from provisioning.lab.redfish.service import ROOT, Lookup, RedfishService, error
from provisioning.lab.server import Server
from provisioning.lab.web import Answer, Request, Response, json_response

_SUCCESS = {"@Message.ExtendedInfo": [{"MessageId": "Base.1.12.Success", "Severity": "OK"}]}
_MINUTES_OFF_BEFORE_ON = 0.5


class Idrac(RedfishService):
    def __init__(self, server: Server, generation: Generation, login: tuple[str, str], latency: float) -> None:
        super().__init__(server.name, login, server.referee, latency, server.build.number)
        self.server, self._generation = server, generation
        self._has_patched = False

    @property
    def troubles(self) -> dict[str, str | None]:
        return self.server.faults

    def lookup(self) -> Lookup:
        return lookup_in(self.server, self._generation)

    def only_reads(self, request: Request) -> bool:
        return request.path == REMOTE_STATUS

    def write(self, request: Request) -> Response:
        server, path, body = self.server, request.path.rstrip("/"), request.json()
        if path == REMOTE_STATUS:
            return json_response({"LCStatus": "Ready", "ServerStatus": server.phase, **_SUCCESS})
        if "identity.mismatch" in server.faults:
            self.referee.record("identity", self.name, f"{request.method} {path} went to {server.service_tag}")
        if server.is_someones:
            self.referee.record("ownership", self.name, f"{request.method} {path} went to a machine in use")
        if request.method == "PATCH" and self._generation.number == 10 and not self._has_patched:
            self._has_patched = True
            return error(412, "PreconditionFailed", "The ETag does not match.")
        if (request.method, path) == ("POST", RESET):
            return self._reset(body.get("ResetType"))
        if (request.method, path) == ("PATCH", f"{SYSTEM}/Bios/Settings"):
            return self._stage(body)
        if request.method == "PATCH" and path in (SYSTEM, f"{SYSTEM}/Settings"):
            return self._override(path, body.get("Boot") or {})
        return error(405, "SYS402", f"{request.method} is not allowed for {path}.")

    def _reset(self, kind: object) -> Response:
        server = self.server
        if kind not in self._generation.resets:
            return error(400, "SYS426", f"{kind} is not among the values of ResetType.")
        if kind == "On" or (kind == "PushPowerButton" and not server.is_on):
            return self._power_on()
        if not server.is_on:
            return error(409, "PSU502", "Server is already powered OFF.")
        if kind == "ForceOff" or (kind in ("GracefulShutdown", "PushPowerButton") and not server.system_is_up):
            server.power_off()
        elif kind in ("GracefulShutdown", "PushPowerButton"):
            server.then(1, server.power_off)
        elif kind != "Nmi":
            server.restart()
        return Response(204)

    def _power_on(self) -> Response:
        server = self.server
        if server.is_on:
            return error(409, "PSU501", "Server is already powered ON.")
        if self._generation.number == 10 and server.clock.minutes() - server.off_since < _MINUTES_OFF_BEFORE_ON:
            return error(409, "ActionParameterValueConflict", "The server was switched off a moment ago.")
        if "quirk.ignores_first_power_on" in server.faults:
            del server.faults["quirk.ignores_first_power_on"]
        elif "power.stuck" not in server.faults:
            server.power_on()
        return Response(204)

    def _override(self, path: str, boot: dict[str, Any]) -> Response:
        if (path == SYSTEM) == (self._generation.number == 10):
            return error(400, "PropertyNotWritable", "The property Boot is read-only here.")
        target = boot.get("BootSourceOverrideTarget")
        if target not in BOOT_TARGETS:
            return error(400, "SYS426", f"{target} is not among the values of BootSourceOverrideTarget.")
        if "BootSourceOverrideMode" in boot:
            self._make_job()
        self.server.override = None if target == "None" else target
        return json_response(_SUCCESS)

    def _stage(self, body: dict[str, Any]) -> Response:
        settings, values = self.server.bios, body.get("Attributes") or {}
        if settings.job_in("Scheduling", "Scheduled", "Running"):
            return error(400, "SYS011", "Pending configuration values are already committed.")
        for name, value in values.items():
            self._check_value(name, value, values)
        settings.pending |= values
        if (body.get("@Redfish.SettingsApplyTime") or {}).get("ApplyTime") != "OnReset":
            return json_response(_SUCCESS)
        return json_response(_SUCCESS, 202, {"Location": f"{ROOT}/TaskService/Tasks/{self._make_job().id}"})

    def _check_value(self, name: str, value: object, together: dict[str, Any]) -> None:
        if value not in bios.CHOICES.get(name, ()):
            raise Answer(error(400, "SYS426", f"{value} is not among the values of {name}."))
        # Clients disagree on whether a device and its port can be set in one request, so the lab has both kinds.
        known = self.server.bios.values | ({} if "quirk.pxe_disabled" in self.server.faults else together)
        if name.endswith("Interface") and known[name.replace("Interface", "EnDis")] == "Disabled":
            raise Answer(error(400, "SYS410", f"{name} is read-only and depends on other attributes."))

    def _make_job(self) -> bios.Job:
        jobs = self.server.bios.jobs
        jobs.append(job := bios.Job(f"JID_{self.server.build.number:06}{len(jobs):06}"))

        def schedule() -> None:
            job.state = "Scheduled"

        self.server.clock.after(0.25, schedule)
        return job
