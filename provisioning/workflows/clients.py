"""Builds the MAAS and SSH clients from a site's settings."""

import threading

from provisioning.drivers.maas.api import Api
from provisioning.drivers.ssh.client import SshClient
from provisioning.model.errors import RackctlError
from provisioning.site.folder import Site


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
