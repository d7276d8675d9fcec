"""The cabling plan as the tree of switches that Slurm wants, in which each node hangs on one switch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioning.model.fabric import Cabling
from provisioning.rules.fabric.graph import Graph, distances


@dataclass(frozen=True)
class Switch:
    name: str
    nodes: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()


def switch_tree(cabling: Cabling, nodes: Mapping[str, Sequence[str]]) -> list[Switch]:
    """`nodes` have their former names, which the plan may still use. Empty if the plan has none of them.

    A node has a leaf for each rail, so one switch here stands for all the real ones that the same nodes share.
    """
    groups: dict[frozenset[str], list[str]] = defaultdict(list)
    for name, leaves in _leaves(cabling, nodes).items():
        groups[leaves].append(name)
    if not any(groups):
        return []
    level = {real: Switch(f"leaves{at}", tuple(names)) for at, (real, names) in enumerate(groups.items(), 1)}
    tree, trunks = list(level.values()), Graph(cabling.links).trunks
    heights = distances({each for real in level for each in real}, trunks)
    for height in range(1, max(heights.values()) + 1):
        above: dict[frozenset[str], list[str]] = defaultdict(list)
        for real, switch in level.items():
            uplinks = frozenset(other for each in real for other in trunks[each] if heights[other] == height)
            above[uplinks].append(switch.name)
        if sum(map(bool, above)) < 2:
            break
        level = {
            real: Switch(f"tier{height + 1}-{at}", switches=tuple(below))
            for at, (real, below) in enumerate(above.items(), 1)
        }
        tree += level.values()
    # Slurm runs no job across switches that have none above them in common.
    return [*tree, Switch("top", switches=tuple(each.name for each in level.values()))]


def _leaves(cabling: Cabling, nodes: Mapping[str, Sequence[str]]) -> dict[str, frozenset[str]]:
    planned: dict[str, set[str]] = defaultdict(set)
    for host, switch in (each for each in cabling.links if each.a.is_host):
        planned[host.device.lower().partition(".")[0]].add(switch.device)
    return {
        name: frozenset(next((planned[key] for each in (name, *former) if (key := each.lower()) in planned), ()))
        for name, former in sorted(nodes.items())
    }
