"""How an iDRAC erases drives."""

from provisioning.drivers.redfish.fields import Resource, text
from provisioning.drivers.redfish.oem import dell

DECOMMISSION = "ControllerDrivesDecommission"


def decommission_target(controller: Resource) -> str | None:
    """It erases every drive of a boot card or an HBA, and deletes their volume."""
    return dell.oem_action(controller, f"DellStorage.{DECOMMISSION}")


def cannot_erase_itself(drive: Resource) -> bool:
    """The action is offered on such a drive too. Older firmware does not say."""
    said = (
        text(drive, "Oem", "Dell", kind, "CryptographicEraseCapable") for kind in ("DellPCIeSSD", "DellPhysicalDisk")
    )
    return any(each and each.lower() != "capable" for each in said)
