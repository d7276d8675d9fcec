"""The lab's iDRAC: what it does with a write."""

from dataclasses import replace
from typing import Any

from provisioning.lab import lifecycle_controller, xe9680
from provisioning.lab.redfish import erasing, job_queue, manager, network, settings, staging, support
from provisioning.lab.redfish.layout import (
    AC_CYCLE,
    CHASSIS,
    DELETE_JOBS,
    REMOTE_STATUS,
    RESET,
    SIMPLE_UPDATE,
    SYSTEM,
    UPLOAD,
    Generation,
)
from provisioning.lab.redfish.resources import BOOT_TARGETS, lookup_in
from provisioning.lab.redfish.service import SUCCESS, Lookup, RedfishService, error
from provisioning.lab.server import Server
from provisioning.lab.web import Request, Response, json_response

_WHILE_RESTARTING = (
    None,
    Response(500),
    error(401, "AccessDenied", "The credentials are missing or not valid."),
    error(404, "SYS403", "The resource is not found."),
    Response(200, b"<html>iDRAC is initializing</html>", "text/html"),
)
# It announces chunks, and none follows.
_CUT_OFF = Response(401, b"", "text/html", {"Transfer-Encoding": "chunked"})
_LOCKED_DOWN = error(
    400, "SYS406", "Unable to start the configuration operation because the System Lockdown mode is enabled."
)
# Assumed: power, the LED and the one-time boot target still work.
_IN_LOCKDOWN = (RESET, AC_CYCLE, manager.RESTART, CHASSIS, SYSTEM, f"{SYSTEM}/Settings")
_MINUTES_OFF_BEFORE_ON = 0.5


class Idrac(RedfishService):
    def __init__(self, server: Server, generation: Generation, login: tuple[str, str], latency: float) -> None:
        super().__init__(server.name, login, server.referee, latency, server.build.number)
        self.server, self._as_built = server, generation
        self.own, self.support = manager.OwnSettings(), support.Support(server)
        self._has_patched, self._restarts_seen = False, 0
        server.firmware["idrac"] = generation.version

    @property
    def must_change_password(self) -> bool:
        return super().must_change_password or "quirk.forced_password_change" in self.troubles

    @property
    def troubles(self) -> dict[str, str | None]:
        return self.server.faults

    @property
    def _generation(self) -> Generation:
        has_moved = "quirk.only_job_service" in self.troubles
        return replace(self._as_built, jobs=job_queue.STANDARD_QUEUE) if has_moved else self._as_built

    def lookup(self) -> Lookup:
        lifecycle_controller.leave_a_dead_job(self.server)
        self.own.is_locked_down = "bmc.locked_down" in self.troubles
        usual = lookup_in(self.server, self._generation, self.own)
        return job_queue.with_job_service(usual) if "quirk.only_job_service" in self.troubles else usual

    def as_from_the_factory(self) -> None:
        self.own = manager.OwnSettings(seconds_ahead=-86400)
        self.support = support.Support(self.server)
        self.login = (self.login[0], self.server.build.factory_password)
        self.logins.clear()

    def only_reads(self, request: Request) -> bool:
        return request.path in (REMOTE_STATUS, *support.READS)

    def answer(self, request: Request) -> Response | None:
        if self._restarts_seen != self.server.bmc_restarts:
            self._restarts_seen = self.server.bmc_restarts
            self.logins.clear()
        if self.server.bmc_is_restarting:
            if "authorization" in request.headers:
                self.referee.record("logins", self.name, "a password was sent while the iDRAC was restarting")
            return _WHILE_RESTARTING[self.traffic.requests % len(_WHILE_RESTARTING)]
        if request.method == "POST" and request.path.endswith("/Sessions"):
            self.server.log.note("login")
        token = request.headers.get("x-auth-token")
        if self._generation.number == 8 and token and token not in self.logins:
            return _CUT_OFF
        response = super().answer(request)
        is_read = response and request.method == "GET" and response.status in (200, 404)
        return self.support.with_file(request.path, response) if response and is_read else response

    def write(self, request: Request) -> Response:
        server, path = self.server, request.path.rstrip("/")
        if path == REMOTE_STATUS:
            status = {"LCStatus": lifecycle_controller.status(server), "ServerStatus": server.phase}
            return json_response(status | SUCCESS)
        if path in support.READS:
            return self.support.post(path, request.json(), self._generation.jobs)
        if "identity.mismatch" in server.faults or "identity.swapped" in server.swapped_with or not server.service_tag:
            self.referee.record("identity", self.name, f"{request.method} {path} went to {server.service_tag}")
        # A BMC that has the site's password is the site's to give another, whoever uses the host.
        is_rotation = path.startswith(manager.ACCOUNTS) and self.login[1] != server.build.factory_password
        if server.is_someones and not (self.must_change_password or is_rotation or path in support.PATHS):
            self.referee.record("ownership", self.name, f"{request.method} {path} went to a machine in use")
        if request.method == "PATCH" and self._generation.number == 10 and not self._has_patched:
            self._has_patched = True
            return error(412, "PreconditionFailed", "The ETag does not match.")
        if "node.runs_job" in server.faults and path in (UPLOAD, SIMPLE_UPDATE, settings.BIOS_SETTINGS):
            self.referee.record("jobs", self.name, f"{request.method} {path} went to a node that runs a job")
        if "bmc.locked_down" in server.faults and path not in _IN_LOCKDOWN:
            return _LOCKED_DOWN
        handle = {"POST": self._post, "PATCH": self._patch, "DELETE": self._delete}.get(request.method)
        response = handle(path, request) if handle else None
        return response or error(405, "SYS402", f"{request.method} is not allowed for {path}.")

    def _post(self, path: str, request: Request) -> Response | None:
        server, body, is_old = self.server, request.json(), self._generation.number == 8
        if path == RESET:
            return self._reset(body.get("ResetType"))
        if path in support.PATHS and not is_old:
            return self.support.post(path, body, self._generation.jobs)
        if path == manager.RESTART:
            if job := server.jobs.first_in("Running"):
                self.referee.record("flash", self.name, f"the iDRAC was restarted while {job.id} was running")
            server.restart_bmc()
            return Response(204)
        if path == DELETE_JOBS and not is_old:
            return job_queue.delete_by_action(server, str(body.get("JobID")))
        if path == UPLOAD and not is_old:
            return staging.take_upload(server, request)
        if path == SIMPLE_UPDATE:
            return staging.fetch_package(server, body)
        if path == f"{SYSTEM}/Storage/{xe9680.BOOT_CARD}/Volumes":
            return staging.stage_mirror(server, body, drives_are_links=not is_old)
        if path.endswith(erasing.SECURE_ERASE):
            return erasing.secure_erase(server, path.split("/")[-3])
        if path == erasing.DECOMMISSION:
            return erasing.decommission(server, body)
        if path == settings.CLEAR_PENDING:
            server.bios.pending.clear()
            return json_response(SUCCESS)
        if path == AC_CYCLE and server.is_on:
            return error(409, "PSU507", "Unable to perform the Virtual AC power-cycle: the server is powered on.")
        if path == AC_CYCLE:
            server.cycle_ac(then_on=body.get("FinalPowerState") != "Off")
            return Response(204)
        return self.own.set_time(body) if path == manager.SET_TIME else None

    def _patch(self, path: str, request: Request) -> Response | None:
        body = request.json()
        values = body.get("Attributes") or {}
        if path == settings.BIOS_SETTINGS:
            return staging.stage_bios(self.server, body, self._generation)
        if path == CHASSIS:
            self.server.locator_is_on = body.get("LocationIndicatorActive", body.get("IndicatorLED") == "Blinking")
            return json_response(SUCCESS)
        if path in (SYSTEM, f"{SYSTEM}/Settings"):
            return self._override(path, body.get("Boot") or {})
        if network.ATTRIBUTES in path and path.endswith("/Settings"):
            return staging.stage_port_mode(self.server, path.split("/")[-2], body)
        if path == f"{manager.ACCOUNTS}/2":
            return self._change_password(body["Password"])
        if path == manager.ATTRIBUTES and "Users.2.Password" in values:
            return self._change_password(values["Users.2.Password"])
        return self.own.change(values) if path == manager.ATTRIBUTES else None

    def _delete(self, path: str, _request: Request) -> Response | None:
        if path == erasing.MIRROR and self.server.has_mirror:
            return erasing.delete_mirror(self.server)
        queue, _, job_id = path.rpartition("/")
        # Whether the standard job service deletes a job is unverified, so the lab's does not.
        is_dells = queue == self._generation.jobs != job_queue.STANDARD_QUEUE
        return job_queue.delete_job(self.server, job_id) if is_dells else None

    def _change_password(self, password: str) -> Response:
        if password == self.login[1] or len(password) > 40:
            return error(400, "SYS409", f"The value {password} is refused.")
        if "bmc.strict_passwords" in self.troubles and len(password) < 24:
            return error(400, "SYS409", f"The value {password} does not meet the password policy.")
        if "bmc.ignores_password" in self.troubles:
            return json_response(SUCCESS)
        self.login = (self.login[0], password[:8] if "bmc.cuts_password" in self.troubles else password)
        self.server.faults.pop("quirk.forced_password_change", None)
        if "bmc.logins_outlive_password" not in self.troubles:
            self.logins.clear()
        return json_response(SUCCESS)

    def _reset(self, kind: object) -> Response:
        server = self.server
        if kind not in self._generation.resets:
            return error(400, "SYS426", f"{kind} is not among the values of ResetType.")
        if kind == "On" or (kind == "PushPowerButton" and not server.is_on):
            return self._power_on()
        if not server.is_on:
            return error(409, "PSU502", "Server is already powered OFF.")
        if kind == "ForceOff" or (kind in ("GracefulShutdown", "PushPowerButton") and not server.system_is_up):
            server.history.hard_stops += server.system_is_up
            server.power_off()
        elif kind in ("GracefulShutdown", "PushPowerButton"):
            if not {"quirk.ignores_shutdown", "node.frozen"} & server.faults.keys():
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
        elif "power.stuck" not in server.faults and "quirk.needs_bmc_restart" not in server.faults:
            server.power_on()
        return Response(204)

    def _override(self, path: str, boot: dict[str, Any]) -> Response:
        if (path == SYSTEM) == (self._generation.number == 10):
            return error(400, "PropertyNotWritable", "The property Boot is read-only here.")
        target = boot.get("BootSourceOverrideTarget")
        if target not in BOOT_TARGETS:
            return error(400, "SYS426", f"{target} is not among the values of BootSourceOverrideTarget.")
        if "BootSourceOverrideMode" in boot:
            staging.bios_job(self.server)
        self.server.override = None if target == "None" else target
        return json_response(SUCCESS)
