"""The network that a profile gives its nodes."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from provisioning.model.section import Patterns, Section

BOND, LACP = "bond0", "802.3ad"
USUAL_MTU = 1500
Mtu = Annotated[int, Field(ge=1280, le=9216)]
Vid = Annotated[int, Field(ge=1, le=4094)]
Column = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
"""Of the sheet. It holds each node's address."""


class Bond(Section):
    ports: Patterns = Field(min_length=1)
    """Every Ethernet port that matches one is a member."""
    lacp_rate: Literal["fast", "slow"] = "fast"
    hash_policy: Literal["layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"] = "layer3+4"
    column: Column | None = None
    """For a bond beside the boot port. Without it, the boot port is a member and the bond gets the node's address."""
    default_route: bool = False


class Vlan(Section):
    id: Vid
    column: Column
    mtu: Mtu | None = None
    default_route: bool = False


class Ipoib(Section):
    interface: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,14}$")
    column: Column
    prefix: int = Field(ge=1, le=128)
    mtu: int | None = Field(default=None, ge=1280, le=65520)


class Network(Section):
    bond: Bond | None = None
    mtu: Mtu | None = None
    """Of the bond, or else of the boot port."""
    vlans: tuple[Vlan, ...] = ()
    ipoib: tuple[Ipoib, ...] = ()

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        ids, interfaces = [each.id for each in self.vlans], [each.interface for each in self.ipoib]
        for noun, values in (("column", self.columns), ("VLAN", ids), ("interface", interfaces)):
            if twice := [each for each, count in Counter(map(str, values)).items() if count > 1]:
                raise ValueError(f"the {noun} {twice[0]} is there twice")
        if sum(each.default_route for each in self.interfaces) > 1:
            raise ValueError("give default_route to only one")
        if large := [each for each in self.vlans if (each.mtu or 0) > (self.mtu or USUAL_MTU)]:
            raise ValueError(f"a VLAN's MTU cannot exceed that of its port; set network.mtu to {large[0].mtu}")
        return self

    @property
    def interfaces(self) -> list[Bond | Vlan]:
        return [self.bond, *self.vlans] if self.bond else [*self.vlans]

    @property
    def has_ethernet(self) -> bool:
        """Whether MAAS has more to set up than the boot port's address."""
        return bool(self.bond or self.vlans or self.mtu)

    @property
    def boots_from_the_bond(self) -> bool:
        return self.bond is not None and self.bond.column is None

    @property
    def ethernet_columns(self) -> list[str]:
        return [each.column for each in self.interfaces if each.column]

    @property
    def columns(self) -> list[str]:
        return [*self.ethernet_columns, *(each.column for each in self.ipoib)]


@dataclass(frozen=True)
class BondMember:
    """As the BMC showed it when all was well, which a port without link no longer does."""

    id: str
    mac: str
    switch: str | None = None
    switch_port: str | None = None
