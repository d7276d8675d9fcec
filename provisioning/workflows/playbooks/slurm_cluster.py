"""What the slurm role is told of the site. Only the controller gets the list of nodes, so no node depends on it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.model.node import Node
from provisioning.model.profile import Profile
from provisioning.rules.fabric.switch_tree import switch_tree
from provisioning.site.ansible_files import VAULT
from provisioning.site.cabling import read_cabling
from provisioning.site.folder import Site
from provisioning.site.slurm_settings import SlurmProfile

GROUP = "slurm_nodes"
_KEY = "slurm_munge_key"
_CPU_COUNTS = ("sockets", "cores_per_socket", "threads_per_core")
# The kernel keeps some, and Slurm refuses a node that has less than it is said to.
_USABLE_MEMORY = 0.95


def offer_of(site: Site, node: Node) -> SlurmProfile | None:
    """None for a node that stays out of Slurm."""
    return site.settings.slurm.of_profile(site.profile_name(node)) if site.settings.slurm else None


def node_variables(site: Site, node: Node) -> dict[str, Any]:
    return {"rackctl_slurm_controller": site.settings.slurm_address} if offer_of(site, node) else {}


def controller_variables(site: Site, journal: Journal) -> dict[str, Any]:
    # Without a profile that is misspelt, its nodes would leave the cluster.
    if problems := list(_problems_with_profiles(site)):
        raise RackctlError.listing("Fix slurm in site.yml", problems)
    nodes = [_described(site, journal, node, offer) for node in site.nodes if (offer := offer_of(site, node))]
    fabric, switches = site.settings.fabric, []
    if plan := site.existing_file(fabric.cabling, "fabric.cabling"):
        cabling = read_cabling(plan, fabric.columns, site.warn)
        if cabling.bad_rows:
            site.warn(f"Slurm's topology lacks {len(cabling.bad_rows)} rows of {plan.name}. `rackctl doctor` says why.")
        switches = switch_tree(cabling, {each["name"]: each["former_names"] for each in nodes})
    assert site.settings.slurm
    return {
        "rackctl_slurm_controller": site.settings.slurm_address,
        "rackctl_slurm_cluster": {
            "partitions": list(dict.fromkeys(each.partition for each in site.settings.slurm.profiles.values())),
            "nodes": nodes,
            "switches": [asdict(each) for each in switches],
        },
    }


def _described(site: Site, journal: Journal, node: Node, offer: SlurmProfile) -> dict[str, Any]:
    state, profile = journal.record(node.name).state, site.profile_of(node) or Profile()
    return offer.model_dump() | {
        "name": node.name,
        "former_names": state.former_names,
        "address": state.address_given(node.ip),
        "memory_mib": offer.memory_mib or int((profile.memory_gib or 0) * 1024 * _USABLE_MEMORY),
        "gpus": profile.gpus.count if profile.gpus else 0,
    }


def problems_with_slurm(site: Site) -> Iterator[str]:
    """Found before an install, and not by the role after it."""
    yield from _problems_with_profiles(site)
    if site.settings.slurm and not _may_have_a_key(site):
        yield (
            f"Slurm needs {_KEY}. Make one: `head -c 128 /dev/urandom | base64 -w 0 | "
            f"ansible-vault encrypt_string --stdin-name {_KEY} >>group_vars/all.yml`."
        )


def _may_have_a_key(site: Site) -> bool:
    texts = (each.read_bytes() for each in site.folder.glob("*_vars/**/*") if each.is_file())
    return any(_KEY.encode() in each or each.startswith(VAULT.encode()) for each in texts)


def _problems_with_profiles(site: Site) -> Iterator[str]:
    files = {each.stem.lower() for each in site.folder.glob("profiles/*.y*ml")}
    in_use = {name.lower(): each for name, each in site.profiles.items()}
    for name, offer in site.settings.slurm.profiles.items() if site.settings.slurm else ():
        if name.lower() not in files:
            yield f"slurm.profiles has {name}, which is not in profiles/ (there: {', '.join(sorted(files))})."
        elif site.settings.slurm_host and name.lower() in in_use:
            if lacking := [each for each in _CPU_COUNTS if getattr(offer, each) is None]:
                yield f"slurm.profiles.{name} needs {', '.join(lacking)}. `lscpu` on such a node shows them."
            if not (offer.memory_mib or in_use[name.lower()].memory_gib):
                yield f"slurm.profiles.{name} needs memory_mib, since the profile has no memory_gib."
