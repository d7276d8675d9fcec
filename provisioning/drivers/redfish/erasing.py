"""Has drives erase themselves. Each request makes a job of the BMC."""

from collections.abc import Iterator

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.control import Control, job_named_in
from provisioning.drivers.redfish.fields import Resource, last_segment, link, links, text
from provisioning.drivers.redfish.oem.dell import storage as dell_storage
from provisioning.drivers.redfish.parts import parse_drive
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import Tree
from provisioning.model.erasure import ErasableDrive, EraseRequest

_SECURE_ERASE = "Drive.SecureErase"


def erasable_drives(server: Server) -> list[ErasableDrive]:
    """Every drive that the BMC shows, with the next request that its erasure takes."""
    if not server.takes_changes:
        raise errors.Unsupported("rackctl erases drives only through an iDRAC")
    controllers = server.tree.members(server.system, "Storage") or []
    return [each for controller in controllers for each in _drives_of(server.tree, controller)]


def _drives_of(tree: Tree, controller: Resource) -> Iterator[ErasableDrive]:
    drives = tree.linked(controller, "Drives")
    # A drive that is passed through is listed as a volume too.
    volumes = [each for each in tree.members(controller, "Volumes") or [] if text(each, "VolumeType") != "RawDevice"]
    own_targets = [text(each, "Actions", f"#{_SECURE_ERASE}", "target") for each in drives]
    for_all = dell_storage.decommission_target(controller) if volumes or not all(own_targets) else None
    for drive, own_target in zip(drives, own_targets, strict=True):
        found, request = parse_drive(drive), None
        if dell_storage.cannot_erase_itself(drive):
            pass
        elif for_all:
            request = EraseRequest(dell_storage.DECOMMISSION, for_all)
        elif own_target and (volume := next((link(each) for each in volumes if _is_on(each, found.id)), None)):
            request = EraseRequest("the deletion of its volume", volume, deletes_volume=True)
        elif own_target:
            request = EraseRequest(_SECURE_ERASE, own_target)
        yield ErasableDrive(found.id, found.serial, found.model, found.size_bytes, request)


def _is_on(volume: Resource, drive_id: str) -> bool:
    drives = links(volume, "Links", "Drives")
    return not drives or drive_id in map(last_segment, drives)


def send_erase(control: Control, request: EraseRequest) -> str | None:
    """Returns the job's id, if the reply names it."""
    control.server()
    if request.deletes_volume:
        return job_named_in(control.session.write("DELETE", request.uri, None))
    # With any other apply time, a decommission restarts the host by itself.
    body = {} if request.method == _SECURE_ERASE else {"@Redfish.OperationApplyTime": "OnReset"}
    return job_named_in(control.session.write("POST", request.uri, body))
