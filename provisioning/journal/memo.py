"""What rackctl must remember about a node to go on after a crash."""

import json
from dataclasses import asdict, dataclass, field, fields


@dataclass(frozen=True)
class Memo:
    service_tag: str | None = None
    """The tag first seen at this node."""
    seen: bool = False
    claimed: bool = False
    """The machine was found unused, or was taken over."""
    found_running: bool = False
    """It was on at first sight, so it stays held even if it is off later."""
    was_ready: bool = False
    awaits_roles: bool = False
    """It was adopted, and the whole playbook has not run on it yet."""
    macs: list[str] = field(default_factory=list)
    boot_port: str | None = None
    boot_mac: str | None = None
    bios_job: str | None = None
    system_id: str | None = None
    deploy_requested: bool = False
    """A deployment of this machine in MAAS is ours."""
    installation_id: int | None = None
    os_disk_serial: str | None = None
    os_disk_path: str | None = None
    address: str | None = None
    attempt: dict[str, str] = field(default_factory=dict)
    """Intents and progress of the present attempt. Cleared when a failed node is retested."""

    def address_given(self, in_sheet: str | None) -> str | None:
        """Once a node has been ready, the sheet is how an operator says that it has moved."""
        return (in_sheet or self.address) if self.was_ready else (self.address or in_sheet)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Memo":
        known = {each.name for each in fields(cls)}
        return cls(**{key: value for key, value in json.loads(text).items() if key in known})
