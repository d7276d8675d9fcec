"""The operations on a Ready machine's network interfaces."""

from collections.abc import Sequence

from provisioning.drivers.maas.api import Api
from provisioning.model.maas import Interface
from provisioning.model.network import BOND, LACP, Bond

_LINK_CHECK_MS = "100"


class Interfaces:
    def __init__(self, api: Api) -> None:
        self._api = api

    def set_address(
        self, system_id: str, interface: Interface, subnet_id: int, ip: str | None, *, is_default_route: bool = False
    ) -> None:
        """Without `ip`, MAAS chooses one at the deploy."""
        form = {"mode": "STATIC", "ip_address": ip} if ip else {"mode": "AUTO"}
        # Without force, the address is added beside the one that is there.
        form |= {"subnet": str(subnet_id), "force": "true"}
        if is_default_route or any(each.is_default_route for each in interface.addresses):
            form["default_gateway"] = "true"
        self._api.act(f"nodes/{system_id}/interfaces/{interface.id}/", "link_subnet", form)

    def forget(self, system_id: str, interface: Interface) -> None:
        self._api.send("DELETE", f"nodes/{system_id}/interfaces/{interface.id}/")

    def move_to_vlan(self, system_id: str, port: Interface, vlan_id: int) -> None:
        self._api.send("PUT", f"nodes/{system_id}/interfaces/{port.id}/", form={"vlan": str(vlan_id)})

    def set_mtu(self, system_id: str, interface: Interface, mtu: int) -> None:
        self._api.send("PUT", f"nodes/{system_id}/interfaces/{interface.id}/", form={"mtu": str(mtu)})

    def make_bond(self, system_id: str, members: Sequence[Interface], bond: Bond, mtu: int | None) -> None:
        """It takes the MAC of the first member."""
        form: dict[str, str | list[str]] = {
            "name": BOND,
            "parents": [str(each.id) for each in members],
            "bond_mode": LACP,
            "bond_lacp_rate": bond.lacp_rate,
            "bond_xmit_hash_policy": bond.hash_policy,
            "bond_miimon": _LINK_CHECK_MS,
        }
        self._api.act(f"nodes/{system_id}/interfaces/", "create_bond", {**form, **_mtu(mtu)})

    def make_vlan(self, system_id: str, parent: Interface, vlan_id: int, mtu: int | None) -> None:
        """`vlan_id` is MAAS's own number, and not the tag."""
        form = {"parent": str(parent.id), "vlan": str(vlan_id), **_mtu(mtu)}
        self._api.act(f"nodes/{system_id}/interfaces/", "create_vlan", form)


def _mtu(mtu: int | None) -> dict[str, str]:
    return {"mtu": str(mtu)} if mtu else {}
