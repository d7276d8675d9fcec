"""Saves what the consoles of nodes show. It changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError, Malformed, Refused, Unsupported
from provisioning.drivers.redfish.support import take_screenshot
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.node import Node
from provisioning.rules.causes import finding
from provisioning.workflows.context import Context
from provisioning.workflows.failures import as_finding
from provisioning.workflows.triage.archive import save_screenshot


@dataclass(frozen=True)
class Screenshot:
    name: str
    file: Path | None
    findings: Sequence[Finding] = ()


def save_screenshots(context: Context, nodes: Sequence[Node], on_done: Callable[[], None]) -> list[Screenshot]:
    def save_one(node: Node) -> Screenshot:
        try:
            with context.reading_bmc(node) as bmc:
                taken = _take(bmc)
        except BmcError as error:
            taken = as_finding(error)
        on_done()
        if isinstance(taken, Finding):
            return Screenshot(node.name, None, [taken])
        return Screenshot(node.name, save_screenshot(context.site, node.name, "screenshot", taken))

    context.bmc_logins(nodes)
    return context.in_parallel(save_one, nodes)


def _take(bmc: Control) -> bytes | Finding:
    try:
        return take_screenshot(bmc)
    except Unsupported as error:
        return finding("support.unsupported", str(error))
    except (Refused, Malformed) as error:
        if bmc.power() is not Power.OFF:
            raise
        return finding("support.no_picture", "the server is off", str(error))
