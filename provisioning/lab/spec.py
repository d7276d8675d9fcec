"""What a lab is to be like."""

from dataclasses import dataclass, field

MOST_NODES = 4000
MOST_REHEARSED_NODES = 50
MOST_CONTAINERS = 32
MOST_ON_A_FABRIC = 1024
NODES_IN_A_RACK = 8
MAAS_VERSIONS = {"3.4": "3.4.10", "3.7": "3.7.3"}


@dataclass(frozen=True)
class Spec:
    folder: str
    nodes: int = 8
    seed: int = 1
    speed: float = 120
    latency: float = 0.0
    faulty: int = 0
    """How many nodes get a physical fault, drawn by the seed."""
    mixed: bool = False
    """Those faults are of every kind that triage names, some two to a node and some shared."""
    idrac: int = 9
    maas: str = "3.4"
    tree: str | None = None
    """With a captured tree, every node is a BMC that serves it, and there is no MAAS."""
    containers: bool = False
    """Back each installed node with a real container, and apply the real roles."""
    installed: bool = False
    """The servers are running already, to be adopted."""
    outdated: bool = False
    """The profile asks for newer firmware and other BIOS values than the servers have."""
    fabric: bool = False
    """An InfiniBand fabric on ibsim joins the servers."""
    bonded: bool = False
    """Each server has two cables, and the profile a bond with a tagged VLAN."""
    new_maas: bool = False
    """MAAS is as just installed, and site.yml says what `maas setup` makes of it."""
    heads: int = 0
    """How many of the nodes, the last ones, are head nodes."""
    may_rehearse: bool = True
    """Otherwise configure is only a timed wait, which takes far less processor time."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Node and fault."""

    def is_a_head(self, number: int) -> bool:
        return number > self.nodes - self.heads

    def name(self, number: int) -> str:
        if self.is_a_head(number):
            return f"head{number - self.nodes + self.heads:02}"
        return f"gpu{number:0{max(3, len(str(self.nodes)))}}"

    @property
    def rehearses(self) -> bool:
        return self.may_rehearse and self.nodes <= MOST_REHEARSED_NODES and not (self.containers or self.installed)
