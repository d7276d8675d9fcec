"""The lab iDRAC's own settings: its account, its clock and NTP."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from provisioning.lab.redfish import support
from provisioning.lab.redfish.layout import (
    DELETE_JOBS,
    DELL_JOB_SERVICE,
    LIFECYCLE,
    MANAGER,
    REMOTE_STATUS,
    Generation,
    Resources,
    collection,
    link,
    resource,
)
from provisioning.lab.redfish.service import ROOT, SUCCESS, error
from provisioning.lab.web import Response, json_response

ATTRIBUTES = f"{MANAGER}/Oem/Dell/DellAttributes/iDRAC.Embedded.1"
ACCOUNTS = f"{ROOT}/AccountService/Accounts"
RESTART = f"{MANAGER}/Actions/Manager.Reset"
_TIME_SERVICE = f"{MANAGER}/Oem/Dell/DellTimeService"
SET_TIME = f"{_TIME_SERVICE}/Actions/DellTimeService.ManageTime"


def _factory_attributes() -> dict[str, Any]:
    servers = {f"NTPConfigGroup.1.NTP{place}": "" for place in (1, 2, 3)}
    return {"Time.1.Timezone": "CST6CDT", "NTPConfigGroup.1.NTPEnable": "Disabled", **servers}


@dataclass
class OwnSettings:
    attributes: dict[str, Any] = field(default_factory=_factory_attributes)
    seconds_ahead: float = 0
    is_locked_down: bool = False

    def change(self, values: dict[str, Any]) -> Response:
        if unknown := set(values) - set(self.attributes):
            return error(400, "SYS423", f"The attribute {min(unknown)} is not known.")
        self.attributes |= values
        return json_response(SUCCESS)

    def set_time(self, body: dict[str, Any]) -> Response:
        if self.attributes["NTPConfigGroup.1.NTPEnable"] == "Enabled":
            return error(400, "SWC0297", "The time cannot be set while NTP is enabled.")
        self.seconds_ahead = datetime.fromisoformat(body["TimeData"]).timestamp() - time.time()
        return json_response(SUCCESS)

    def resources(self, generation: Generation, version: str) -> Resources:
        extensions: dict[str, object] = {"DellLCService": link(LIFECYCLE)}
        queue = {"Jobs": link(generation.jobs)} if generation.jobs.startswith(MANAGER) else {}
        if generation.neighbours:
            extensions |= {
                **(queue if generation.number == 9 else {}),
                "DellJobService": link(DELL_JOB_SERVICE),
                "DellSwitchConnectionCollection": link(generation.neighbours),
                "DellAttributes": [link(ATTRIBUTES.replace("iDRAC.Embedded.1", "System.Embedded.1")), link(ATTRIBUTES)],
                "DellTimeService": link(_TIME_SERVICE),
            }
        zone = timezone(timedelta(hours=0 if self.attributes["Time.1.Timezone"] == "UTC" else -6))
        manager = resource(
            MANAGER,
            ManagerType="BMC",
            Model=generation.model,
            FirmwareVersion=version,
            DateTime=datetime.fromtimestamp(time.time() + self.seconds_ahead, zone).isoformat(timespec="seconds"),
            Actions={"#Manager.Reset": {"target": RESTART, "ResetType@Redfish.AllowableValues": ["GracefulRestart"]}},
            LogServices=link(f"{MANAGER}/LogServices"),
            Links={"Oem": {"Dell": extensions}},
            Oem={"Dell": queue if generation.number == 10 else {}},
        )
        manager |= resource(DELL_JOB_SERVICE, Actions={"#DellJobService.DeleteJobQueue": {"target": DELETE_JOBS}})
        status = {"#DellLCService.GetRemoteServicesAPIStatus": {"target": REMOTE_STATUS}}
        manager |= resource(LIFECYCLE, Actions=status | support.actions(generation, version))
        manager |= resource(_TIME_SERVICE, Actions={"#DellTimeService.ManageTime": {"target": SET_TIME}})
        lockdown = {"Lockdown.1.SystemLockdown": "Enabled" if self.is_locked_down else "Disabled"}
        manager |= resource(ATTRIBUTES, Attributes=self.attributes | lockdown | {"Users.2.Password": None})
        if generation.number == 9:
            # As in a capture, this older copy does not show a lockdown. An iDRAC10 has none.
            manager |= resource(f"{MANAGER}/Attributes", Attributes={"Lockdown.1.SystemLockdown": "Disabled"})
        return collection(f"{ROOT}/Managers", [manager])


def accounts() -> Resources:
    listed = (resource(f"{ACCOUNTS}/{slot}", UserName="root" if slot == 2 else "", Password=None) for slot in (1, 2, 3))
    return resource(f"{ROOT}/AccountService", Accounts=link(ACCOUNTS)) | collection(ACCOUNTS, listed)
