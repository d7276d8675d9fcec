"""Whether a MAAS can install nodes: problems stop the run, cautions do not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from provisioning.model.maas import Installation, Subnet, version_of
from provisioning.model.node import Node
from provisioning.model.profile import System
from provisioning.rules.maas_network import boot_subnets, holds_a_bmc, subnet_of

_OLDEST = (3, 3, 0)
# The first releases of these lines that skip their power steps for machines with manual power.
_MANUAL_POWER_MENDED = {(3, 6): (3, 6, 5), (3, 7): (3, 7, 3)}
_LIMITS_DEPLOYMENTS = (3, 6)
# MAAS refuses a signature that is 300 s old.
_LARGEST_SKEW = 240
_NOTABLE_SKEW = 30


def problems(
    maas: Installation, installs: Sequence[Node], our_keys: frozenset[str], systems: Iterable[System]
) -> list[str]:
    found = []
    if (version := version_of(maas.version)) and version < _OLDEST:
        found.append(f"MAAS {maas.version} is too old. Upgrade it to 3.3 or later.")
    if abs(maas.clock_ahead_seconds or 0) > _LARGEST_SKEW:
        found.append(_skew(maas))
    if not maas.is_admin:
        return [*found, f"The API key is of '{maas.user}', who is no administrator. Use an administrator's key."]
    if not maas.ssh_keys & our_keys:
        state = "none of this host's SSH keys" if maas.ssh_keys else "no SSH key"
        found.append(f"The MAAS user '{maas.user}' has {state}. Run `rackctl maas setup`.")
    return [
        *found,
        *_racks(maas),
        *missing_images(maas, systems),
        *_dhcp(maas, installs),
    ]


def missing_images(maas: Installation, systems: Iterable[System]) -> list[str]:
    for_installs = (_image(maas, each.series, each.kernel, "the install") for each in dict.fromkeys(systems))
    return [*_image(maas, maas.commissioning_series, None, "commissioning"), *chain.from_iterable(for_installs)]


def cautions(maas: Installation, installs: Sequence[Node], install_deadline: float) -> list[str]:
    found = []
    version = version_of(maas.version)
    if version and version < (mended := _MANUAL_POWER_MENDED.get((version[0], version[1]), version)):
        found.append(
            f"MAAS {maas.version} can fail deployments with manual power. Upgrade to {'.'.join(map(str, mended))}."
        )
    if abs(maas.clock_ahead_seconds or 0) > _NOTABLE_SKEW:
        found.append(_skew(maas))
    if maas.erases_on_release:
        found.append("MAAS erases disks on release, so a failed install will not be tried again. Turn that off.")
    if (limit := install_limit(maas)) and install_deadline > limit:
        found.append(
            f"deadlines.install is {install_deadline:g} s, but MAAS fails an install after {limit} s, twice its "
            f"node_timeout. Run `maas PROFILE maas set-config name=node_timeout value={-(-install_deadline // 120):g}`."
        )
    return [*found, *_dhcp_for_bmcs_alone(maas, installs)]


def install_limit(maas: Installation) -> int | None:
    """In seconds from the request. Older versions set none for a machine with manual power."""
    return maas.node_timeout_minutes * 120 if (version_of(maas.version) or ()) >= _LIMITS_DEPLOYMENTS else None


def _skew(maas: Installation) -> str:
    return f"The clocks of MAAS and this host are {abs(maas.clock_ahead_seconds or 0):.0f} s apart. Set up NTP on both."


def _racks(maas: Installation) -> Iterator[str]:
    connected = [rack for rack in maas.rack_controllers if rack.connected]
    if not connected:
        yield "No rack controller is connected. Start one, and see its state under Controllers."
    elif all(rack.dead_services for rack in connected):
        yield f"On {connected[0].hostname}, {', '.join(connected[0].dead_services)} is dead. Restart that controller."


def _image(maas: Installation, series: str, kernel: str | None, purpose: str) -> Iterator[str]:
    name = f"ubuntu/{series}"
    listed = [each for each in maas.images if each.name == name]
    if kernel:
        usable = [each for each in listed if each.kernel == kernel]
    else:
        # MAAS's default is the series' first kernel, such as ga-22.04.
        usable = [each for each in listed if each.kernel.startswith("ga-") and each.kernel.count("-") == 1] or listed
    racks = [rack for rack in maas.rack_controllers if rack.connected]
    if not listed:
        yield f"The image {name} (amd64), needed for {purpose}, is not imported. Run `rackctl maas setup`."
    elif not usable:
        offered = ", ".join(sorted({each.kernel for each in listed}))
        yield (
            f"MAAS lacks the kernel '{kernel}' for {name}. As maas.kernel in site.yml, or as system.kernel in the "
            f"profile, write one of: {offered}."
        )
    elif not any(each.is_complete for each in usable):
        yield f"The image {name}, needed for {purpose}, is not fully downloaded. Wait for the import, under Images."
    elif racks and all(rack.images is not None and name not in rack.images for rack in racks):
        yield f"The image {name} has not reached a rack controller. Wait for the sync."


def _dhcp(maas: Installation, installs: Sequence[Node]) -> Iterator[str]:
    served = [each for each in boot_subnets(maas.subnets, installs) if each.network.version == 4]
    if not served:
        yield (
            "DHCP is off on every VLAN. In site.yml, give the subnet that the nodes boot from a dynamic_range, and run "
            "`rackctl maas setup`."
        )
        return
    # A node with an address in the sheet boots on the VLAN of that address, and any other on one of those served.
    subnets = (subnet_of(maas.subnets, node.ip) for node in installs if node.ip)
    by_vlan = Counter(each.vlan_id for each in subnets if each and each.dhcp_on)
    needs = [([each for each in maas.subnets if each.vlan_id == vlan], count) for vlan, count in by_vlan.items()]
    if not all(node.ip for node in installs):
        needs.append((served, len(installs)))
    for subnets_there, count in needs:
        if (size := _leases(subnets_there)) < count:
            networks = ", ".join(str(each.network) for each in subnets_there)
            yield (
                f"The dynamic ranges of {networks} hold {size} addresses, and {count} nodes may commission at once. "
                "Widen a range, or bring up fewer nodes at a time."
            )


def _leases(subnets: Sequence[Subnet]) -> int:
    return sum(each.size for subnet in subnets if subnet.network.version == 4 for each in subnet.dynamic_ranges)


def _dhcp_for_bmcs_alone(maas: Installation, installs: Sequence[Node]) -> Iterator[str]:
    """Without addresses in the sheet, nothing tells on which VLAN the nodes boot. Some sites have only one."""
    served = [each for each in boot_subnets(maas.subnets, installs) if each.network.version == 4]
    unserved = [str(each.network) for each in maas.subnets if not each.dhcp_on and each.network.version == 4]
    is_guess = not any(node.ip for node in installs)
    if is_guess and served and unserved and any(holds_a_bmc(each, installs) for each in served):
        yield (
            f"MAAS serves DHCP only on the BMCs' network, and not on {', '.join(unserved)}. "
            "If the nodes boot from one of those, turn DHCP on for its VLAN."
        )
