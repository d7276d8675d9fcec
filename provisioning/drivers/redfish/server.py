"""Finds the host among a BMC's systems, with its chassis, its manager and its service tag."""

from collections.abc import Iterator

from provisioning.drivers.redfish import dell, errors
from provisioning.drivers.redfish.fields import Resource, link, links, text
from provisioning.drivers.redfish.tree import Tree


class Server:
    def __init__(self, tree: Tree, system_uri: str | None = None) -> None:
        self.tree = tree
        self.systems = [tree.get(system_uri)] if system_uri else tree.members(tree.root, "Systems") or []
        self.system = _host_among(self.systems)

    @property
    def is_dell(self) -> bool:
        return dell.made(self.tree.root, self.system)

    @property
    def service_tag(self) -> str | None:
        return text(self.system, "SKU" if self.is_dell else "SerialNumber")

    def manager(self) -> Resource | None:
        if manager := self.tree.follow(self.system, "Links", "ManagedBy"):
            return manager
        managers = self.tree.members(self.tree.root, "Managers") or []
        return min(managers, key=lambda each: text(each, "ManagerType") != "BMC", default=None)

    def chassis_with(self, *keys: str) -> Resource | None:
        """The first chassis that has one of these links. The host's own are asked first."""
        return next((each for each in self._chassis() if any(link(each, key) for key in keys)), None)

    def _chassis(self) -> Iterator[Resource]:
        own = links(self.system, "Links", "Chassis")
        yield from map(self.tree.get, own)
        yield from (self.tree.get(uri) for uri in self.tree.member_links(self.tree.root, "Chassis") if uri not in own)


def _host_among(systems: list[Resource]) -> Resource:
    """A GPU baseboard or a DPU can be a system of its own. The host is the one with most of a host's links."""
    if not systems:
        raise errors.Malformed("the BMC lists no computer system")

    def likeness(system: Resource) -> tuple[bool, int]:
        parts = sum(bool(system.get(key)) for key in ("Bios", "Boot", "EthernetInterfaces", "Storage", "BiosVersion"))
        return text(system, "SystemType") not in ("DPU", "Virtual"), parts

    return max(systems, key=likeness)
