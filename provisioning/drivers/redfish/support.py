"""What a vendor's support asks for: the BMC's collection of logs, and a screenshot of the console."""

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.oem.dell import support as dell_support
from provisioning.drivers.redfish.oem.dell.support import (
    ANOTHER_IS_RUNNING,
    GPU_LOGS,
    HOST_IS_NOT_UP,
    STORAGE_LOGS,
    TERMS_NOT_ACCEPTED,
    is_partial,
)

__all__ = [
    "ANOTHER_IS_RUNNING",
    "GPU_LOGS",
    "HOST_IS_NOT_UP",
    "STORAGE_LOGS",
    "TERMS_NOT_ACCEPTED",
    "is_partial",
    "support_service",
    "take_screenshot",
]


def support_service(control: Control) -> dell_support.Service:
    """It checks the service tag, so get a new one for each write."""
    server = control.server()
    if not server.is_dell:
        raise errors.Unsupported("rackctl can get this only from an iDRAC")
    return dell_support.Service(server.tree, server.manager())


def take_screenshot(control: Control) -> bytes:
    return support_service(control).screenshot()
