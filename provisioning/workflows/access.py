"""Builds the drivers' clients from a site's settings."""

import ssl
import threading

from provisioning.drivers.maas.api import Api
from provisioning.drivers.redfish.transport import Access
from provisioning.drivers.ssh import SshClient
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


def maas_api(site: Site, cancel: threading.Event) -> Api:
    maas = site.settings.maas
    if maas is None:
        raise RackctlError("site.yml has no 'maas' section. Add one with the url of your MAAS.")
    return Api(
        maas.url,
        maas.api_key.resolve(site.folder, "MAAS API key"),
        timeout=maas.timeout,
        requests_at_once=site.settings.limits.maas_requests,
        ca_file=site.existing_file(maas.ca_file, "maas.ca_file"),
        cancel=cancel,
    )


def ssh_client(site: Site) -> SshClient:
    ssh = site.settings.ssh
    return SshClient(ssh.user, ssh.port, site.existing_file(ssh.private_key, "ssh.private_key"), ssh.timeout)
