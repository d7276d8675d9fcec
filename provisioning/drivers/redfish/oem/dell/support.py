"""An iDRAC's SupportAssist collection, and the screenshot of its console."""

import base64
import binascii
from collections.abc import Sequence

from provisioning.drivers.redfish import errors, refusals
from provisioning.drivers.redfish.fields import Resource, dig, link, text
from provisioning.drivers.redfish.oem import dell
from provisioning.drivers.redfish.tree import Tree
from provisioning.model.jobs import Job

# The operating system's data needs Dell's agent on the host, which nvidia-bug-report does not.
HARDWARE, STORAGE_LOGS, GPU_LOGS = SELECTORS = ("HWData", "TTYLogs", "GPULogs")
TERMS_NOT_ACCEPTED = frozenset({"SRV085", "SRV104"})
HOST_IS_NOT_UP = frozenset({"SRV018", "SRV019", "SRV044", "SRV045", "SRV046", "SYS138", "SYS139"})
ANOTHER_IS_RUNNING = "SRV003"
_TERMS_ACCEPTED = frozenset({"SRV074", "SRV095", "SRV153"})
_PARTLY_DONE = "SRV089"
_PNG = b"\x89PNG\r\n\x1a\n"


class Service:
    def __init__(self, tree: Tree, manager: Resource | None) -> None:
        found = dell.own_links(manager, "DellLCService")
        self._session, self._actions = tree.session, dig(tree.get(found[0]), "Actions") if found else None

    def _target(self, name: str) -> str:
        if (target := link(dig(self._actions, f"#DellLCService.{name}", "target"))) is None:
            raise errors.Unsupported(f"the iDRAC does not offer {name}")
        return target

    def selectors(self) -> tuple[str, ...]:
        """Those that it offers. With none, it collects the hardware's data."""
        self._target("SupportAssistCollection")
        key = "DataSelectorArrayIn@Redfish.AllowableValues"
        offered = dig(self._actions, "#DellLCService.SupportAssistCollection", key)
        return tuple(each for each in SELECTORS if isinstance(offered, list) and each in offered)

    def terms_are_accepted(self) -> bool | None:
        """None if it does not tell. A collection is then refused if they are not."""
        try:
            answer = self._session.query(self._target("SupportAssistGetEULAStatus"), {})
        except errors.Unsupported:
            return None
        except errors.Refused as error:
            if error.message_ids & TERMS_NOT_ACCEPTED:
                return False
            raise
        said = {each.id for each in refusals.messages_in(answer)}
        if said & TERMS_NOT_ACCEPTED:
            return False
        return True if said & _TERMS_ACCEPTED or text(answer, "Interface") else None

    def accept_terms(self) -> None:
        self._session.write("POST", self._target("SupportAssistAcceptEULA"), {})

    def start_collection(self, selectors: Sequence[str]) -> str | None:
        """Returns the link to its job. The filter for personal data is left off, since it drops the storage logs."""
        body = {"ShareType": "Local", **({"DataSelectorArrayIn": list(selectors)} if selectors else {})}
        return self._session.write("POST", self._target("SupportAssistCollection"), body).header("Location")

    def screenshot(self) -> bytes:
        answer = self._session.query(self._target("ExportServerScreenShot"), {"FileType": "ServerScreenShot"})
        try:
            png = base64.b64decode(text(answer, "ServerScreenShotFile") or "")
        except (binascii.Error, ValueError):
            png = b""
        if not png.startswith(_PNG):
            raise errors.Malformed("the iDRAC's screenshot is not a PNG file")
        return png


def is_partial(job: Job) -> bool:
    return not job.succeeded or job.message.startswith(_PARTLY_DONE)
