"""The operations of the lab's MAAS on machines."""

import base64
import re
from contextlib import suppress
from typing import Any

import yaml

from provisioning.lab.maas import bodies
from provisioning.lab.maas.boots import installer_disks
from provisioning.lab.maas.calls import Call, serves
from provisioning.lab.maas.records import Record
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.web import Response

_ANONYMOUS_KEYS = (
    *("hostname", "fqdn", "domain", "zone", "architecture", "node_type", "system_id", "resource_uri"),
    *("power_type", "power_state", "status", "status_name", "status_action", "status_message"),
)


serves("GET", "machines/{machine}/")(Call.machine)


@serves("GET", "machines/")
def _list(call: Call) -> Any:
    filters, region = call.fields, call.region
    if unknown := set(filters) - {"mac_address", "hostname", "id", "system_id"}:
        raise refusal(400, {name: ["No such constraint."] for name in unknown})
    if not filters:
        region.referee.record("load", "MAAS", "the whole list of machines was fetched")
    if bad := [mac for mac in filters.get("mac_address", ()) if not re.fullmatch(r"(\w\w[:-]){5}\w\w", mac)]:
        raise refusal(400, {"mac_address": [f"'{bad[0]}' is not a valid MAC address."]})

    def passes(record: Record) -> bool:
        own = {"hostname": [record.hostname], "mac_address": [each.mac for each in record.interfaces]}
        return all(set(values) & set(own.get(name, [record.system_id])) for name, values in filters.items())

    return [call.machine(record) for record in region.records.values() if passes(record)]


@serves("POST", "machines/")
def _create(call: Call) -> Any:
    commission, architecture = call.field("commission", "true").lower(), call.field("architecture")
    if commission not in ("true", "false"):
        raise refusal(400, "Invalid commission: Value should be 'true' or 'false'")
    if architecture not in ("amd64", "amd64/generic"):
        invalid = f"'{architecture}/generic' is not a valid architecture.  It should be one of: 'amd64/generic'."
        raise refusal(400, {"architecture": [invalid if architecture else "This field is required."]})
    record = call.region.create(call.field("hostname"), call.fields.get("mac_addresses", []), call.field("power_type"))
    if commission == "true" and call.is_admin:
        _start_commissioning(call, record)
    body = call.machine(record)
    for key in () if call.user else ("zone", "domain"):
        del body[key]["resource_uri"]
    return body if call.user else {key: body[key] for key in _ANONYMOUS_KEYS}


@serves("PUT", "machines/{machine}/")
def _update(call: Call) -> Any:
    record = call.record
    if problems := call.region.hostname_problems(hostname := call.field("hostname", record.hostname), record):
        raise refusal(400, problems)
    record.hostname, record.power_type = hostname, call.field("power_type", record.power_type)
    return call.machine()


@serves("DELETE", "machines/{machine}/")
def _delete(call: Call) -> Any:
    call.region.delete(call.record)
    return Response(204)


@serves("POST", "machines/{machine}/", "commission")
def _commission(call: Call) -> Any:
    _start_commissioning(call, call.record)
    return call.machine()


def _start_commissioning(call: Call, record: Record) -> None:
    call.region.commission(
        record, call.user, configures_bmc=not call.flag("skip_bmc_config"), keeps_network=call.flag("skip_networking")
    )
    if record.configures_bmc or record.power_type != "manual":
        call.region.referee.record("one-driver", record.hostname, "it was commissioned with MAAS free to use its BMC")


@serves("POST", "machines/{machine}/", "override_failed_testing")
def _override_failed_testing(call: Call) -> Any:
    if call.record.status != "Failed testing":
        raise refusal(409, "Unable to override node status. Node is not in 'Failed testing' status.")
    call.region.move(call.record, "Ready", None)
    return call.machine()


@serves("POST", "machines/{machine}/", "abort")
def _abort(call: Call) -> Any:
    before = call.machine()
    call.region.abort(call.record)
    # The reply still shows the old status.
    return before | {"owner": call.record.owner}


@serves("POST", "machines/{machine}/", "deploy")
def _deploy(call: Call) -> Any:
    user_data = call.field("user_data")
    with suppress(ValueError):
        user_data = base64.b64decode(user_data, validate=True).decode()
    if any(secret in user_data for secret in call.secrets):
        call.region.referee.record("secrets", call.record.hostname, "its cloud-init data holds a secret")
    call.region.deploy(call.record, str(call.user), call.field("distro_series"), call.field("hwe_kernel"))
    # The reply does not have the automatic address yet.
    reply = call.machine()
    call.region.assign_addresses(call.record)
    server = call.record.server
    if server and call.region.setup.release < (3, 5) and "quirk.deploy_undone" in server.faults:
        del server.faults["quirk.deploy_undone"]
        call.region.undo_deployment(call.record)
    return reply


@serves("POST", "machines/{machine}/", "release")
def _release(call: Call) -> Any:
    call.region.release(call.record, erase=call.flag("erase"))
    return call.machine()


@serves("POST", "machines/{machine}/", "set_workload_annotations")
def _annotate(call: Call) -> Any:
    call.record.annotations |= {name: call.field(name) for name in call.fields}
    return call.machine()


@serves("POST", "machines/{machine}/", "lock")
def _lock(call: Call) -> Any:
    if call.record.locked:
        raise refusal(409, "Machine is already locked")
    if call.record.status not in ("Deployed", "Deploying"):
        raise refusal(409, "Can't lock, node is not deployed or deploying")
    call.record.locked = True
    return call.machine()


@serves("POST", "machines/{machine}/", "unlock")
def _unlock(call: Call) -> Any:
    if not call.record.locked:
        raise refusal(409, "Machine is not locked")
    call.record.locked = False
    return call.machine()


@serves("GET", "machines/{machine}/", "get_curtin_config")
def _installer_config(call: Call) -> Any:
    record = call.record
    if record.status not in ("Deploying", "Deployed", "Failed deployment"):
        raise refusal(400, f"Machine {record.hostname} is not in a deployment state.")
    record.installer_config_was_read = True
    return Response(200, yaml.safe_dump(bodies.installer_config(record, installer_disks(record))).encode())


@serves("GET", "events/", "query")
def _events(call: Call) -> Any:
    # Like MAAS, it ignores `system_id`.
    records = [
        each for each in call.region.records.values() if each.system_id in call.fields.get("id", [each.system_id])
    ]
    found = sorted(
        ((event.id, event, record) for record in records for event in record.events), key=lambda each: -each[0]
    )
    events = [bodies.event(record, event) for _, event, record in found[: int(call.field("limit", "100"))]]
    uri = f"{bodies.API}/events/?op=query"
    return {"count": len(events), "events": events, "next_uri": uri, "prev_uri": uri if events else None}


@serves("GET", "nodes/{machine}/results/current-{stage}/")
@serves("GET", "nodes/{machine}/results/current-{stage}/", "download")
def _results(call: Call) -> Any:
    stage = call.path["stage"]
    if stage not in call.record.results:
        known = "current-commissioning, current-testing, current-installation"
        raise refusal(400, f'Unknown id "current-{stage}" must be {known}, or the id number of a specific result.')
    runs = call.record.results[stage]
    return (
        Response(200, runs[0].output.encode(), "application/binary")
        if "filetype" in call.fields
        else bodies.script_set(call.record, stage, runs)
    )
