"""What a reimage would erase, keep and lose. It is worked out before the node is drained or released."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provisioning.checks.system import HostDisk, HostFacts
from provisioning.model.findings import Finding
from provisioning.model.maas import Disk, Machine, Subnet
from provisioning.model.network import Network
from provisioning.model.node import Node
from provisioning.model.node_state import NodeState
from provisioning.model.profile import Profile
from provisioning.rules.causes import finding
from provisioning.rules.maas_network import (
    described,
    is_in,
    judge_before_release,
    names_on_the_bond,
    set_up_by_hand,
    without_ours,
)
from provisioning.rules.os_disk import choose_safe_os_disks

# The file openzfs-2.1-linux of compatibility.d.
_FEATURES_OF_JAMMY = """
    allocation_classes async_destroy bookmark_v2 bookmark_written bookmarks device_rebuild device_removal draid edonr
    embedded_data empty_bpobj enabled_txg encryption extensible_dataset filesystem_limits hole_birth large_blocks
    large_dnode livelist log_spacemap lz4_compress multi_vdev_crash_dump obsolete_counts project_quota redacted_datasets
    redaction_bookmarks resilver_defer sha512 skein spacemap_histogram spacemap_v2 userobj_accounting zpool_checkpoint
    zstd_compress
"""


@dataclass(frozen=True)
class OldNode:
    state: NodeState
    facts: HostFacts
    """Empty if its system does not answer."""
    machine: Machine | None
    pool_features: Sequence[tuple[str, str]] | None = None
    """The active ones, each with its pool. None if they could not be read."""


@dataclass(frozen=True)
class DiskChoice:
    erased: Sequence[Disk] = ()
    """Empty if no list of the disks is to be had before the commissioning. The install makes the same check again."""
    data_serials: Sequence[str] = ()


@dataclass(frozen=True)
class NetworkChoice:
    kept: str = ""
    lost: str = ""


def choose_disk(old: OldNode, profile: Profile, *, may_wipe: bool) -> DiskChoice | Finding:
    state = old.state
    # The record of a failed install may lack the very disk that has been fitted since.
    in_maas = old.machine.disks if old.machine and state.address else ()
    if not (disks := [*map(_as_disk, old.facts.disks or ())] or in_maas):
        return DiskChoice()
    if state.address:
        state = _with_the_root(state, [each for each in disks if "/" in each.mount_points])
    if isinstance(chosen := choose_safe_os_disks(disks, state, profile, may_wipe=may_wipe), Finding):
        return chosen
    of_a_system = {*(each.serial for each in chosen), *state.os_serials}
    return DiskChoice(chosen, [each.serial for each in disks if each.serial and each.serial not in of_a_system])


def _with_the_root(state: NodeState, root: Sequence[Disk]) -> NodeState:
    """lsblk and MAAS can spell a serial differently, and nobody noted it when the node was adopted."""
    if len(root) == 2:
        return replace(state, os_disk_serial=root[0].serial, second_os_serial=root[1].serial)
    # A drive that has dropped out of its mirror is no data drive.
    is_known = len(root) != 1 or root[0].serial in state.os_serials
    return state if is_known else replace(state, os_disk_serial=root[0].serial, second_os_serial=None)


def _as_disk(seen: HostDisk) -> Disk:
    mount_points = ("/",) if seen.holds_root else ()
    return Disk(0, seen.name, seen.model, seen.serial, f"/dev/{seen.name}", seen.size_bytes, mount_points)


def goes_back_to_jammy(old: OldNode, profile: Profile) -> bool:
    in_maas = old.machine and old.machine.series == "noble"
    runs_noble = old.facts.os_release == "ubuntu 24.04" if old.facts.os_release else in_maas
    return bool(runs_noble) and profile.system.series == "jammy"


def judge_pool_for_jammy(old: OldNode) -> Finding | None:
    known = _FEATURES_OF_JAMMY.split()
    if not (new := [f"{feature} on {pool}" for pool, feature in old.pool_features or () if feature not in known]):
        return None
    return finding("zpool.too_new", f"Ubuntu 22.04 cannot import a pool with {', '.join(new)}")


def choose_network(
    old: OldNode, node: Node, network: Network, subnets: Sequence[Subnet], *, resets: bool
) -> NetworkChoice | Finding:
    machine = old.machine and without_ours(old.machine, node, old.state, network)
    in_maas = described(set_up_by_hand(machine, node.ip)) if machine else ""
    known = {each.name for each in old.machine.interfaces} if old.machine else set()
    only_on_the_node = sorted(set(old.facts.bonds_and_vlans or ()) - known - names_on_the_bond(network))
    if resets:
        return NetworkChoice(lost=", ".join(filter(None, [in_maas, *only_on_the_node])))
    # On a system that rackctl installed they came after the install, and can come the same way again.
    if only_on_the_node and not old.state.deploy_requested:
        return finding("network.not_kept", f"its system has {', '.join(only_on_the_node)}, which MAAS does not know")
    trouble = machine and judge_before_release(machine, node.ip, network, old.state.macs, subnets)
    # What rackctl built goes if the profile no longer has it, unless it is kept with the rest.
    built = (each for each in (old.machine.interfaces if old.machine and not in_maas else ()) if each.parents)
    given_up = described([each for each in built if not is_in(each, network)])
    return trouble or NetworkChoice(in_maas, ", ".join(filter(None, [given_up, *only_on_the_node])))
