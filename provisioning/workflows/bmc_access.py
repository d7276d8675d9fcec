"""How a site's BMCs are reached. Apart from the other clients, whose libraries an audit need not load."""

import ssl
import threading

from provisioning.drivers.redfish.transport import Access
from provisioning.model.errors import RackctlError
from provisioning.model.protocols import CertificatePins
from provisioning.site.folder import Site


def bmc_access(site: Site, pins: CertificatePins, cancel: threading.Event, timeout: float | None = None) -> Access:
    settings = site.settings
    if ca_file := site.existing_file(settings.bmc.ca_file, "bmc.ca_file"):
        try:
            ssl.create_default_context(cafile=ca_file)
        except ssl.SSLError:
            raise RackctlError(f"{ca_file} holds no certificate. Set bmc.ca_file to a PEM file.") from None
    return Access(pins, timeout or settings.bmc.timeout, settings.limits.bmc_requests, ca_file, cancel)
