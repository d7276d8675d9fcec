"""Whether a packet of each interface's full size reaches its gateway, and the default route is the profile's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.checks.base import Check, Inspection, Probe
from provisioning.checks.network import NETWORK_DIFFERS
from provisioning.checks.text import quoted
from provisioning.model.findings import FAULT, INVESTIGATE, WARNING, Cause, Finding
from provisioning.model.network import BOND

# fmt: off
NETWORK_MTU_TOO_SMALL = Cause("network.mtu_too_small", FAULT, INVESTIGATE,
    "Raise the MTU of the node's switch ports and of the gateway, or lower it in the profile and reimage the node.")
NETWORK_GATEWAY_UNREACHABLE = Cause("network.gateway_unreachable", FAULT, INVESTIGATE,
    "Check that the node's switch ports carry that VLAN, and that the subnet's gateway in MAAS is right.")
NETWORK_MTU_UNTESTED = Cause("network.mtu_untested", WARNING, INVESTIGATE,
    "Let the gateway answer pings from the nodes, or add gateways to health.skip in the profile.")
# fmt: on
_SMALL = 84
# Each route but the default one has a table of its own. A packet has 28 bytes of headers.
_COMMAND = (
    "command -v ping >/dev/null || exit 127; ip -4 route show default; "
    "ip -4 route show default table all | sed -n 's/.*via \\([^ ]*\\) dev \\([^ ]*\\).*/\\2 \\1/p' | sort -u | "
    "while read -r device gateway; do { mtu=$(cat /sys/class/net/$device/mtu); passes=0; "
    f"for size in $mtu {_SMALL}; do "
    "ping -n -q -c 1 -w 3 -i 0.3 -M do -s $((size - 28)) -I $device $gateway >/dev/null 2>&1 && passes=$size && break; "
    "done; echo gateway $gateway $device $mtu $passes $(ip neighbour show $gateway dev $device); } & done | sort; "
    "echo end"
)


@dataclass(frozen=True)
class Gateway:
    address: str
    device: str
    mtu: int
    largest_answered: int
    answers_arp: bool


@dataclass(frozen=True)
class Routes:
    default_device: str | None
    gateways: tuple[Gateway, ...]


def parse_routes(text: str) -> Routes:
    if not text.rstrip().endswith("end"):
        raise ValueError("it is cut short")
    default = re.search(r"^default .*?\bdev (\S+)", text, re.MULTILINE)
    gateways = (
        Gateway(quoted(address), quoted(device), int(mtu), int(passes), "lladdr" in rest and "FAILED" not in rest)
        for address, device, mtu, passes, rest in re.findall(r"(?m)^gateway (\S+) (\S+) (\d+) (\d+)(.*)", text)
    )
    return Routes(quoted(default[1]) if default else None, tuple(gateways))


def _rule(node: Inspection) -> Iterator[Finding]:
    if (routes := node.readings[ROUTES]) is None:
        return
    for each in (each for each in routes.gateways if each.largest_answered < each.mtu):
        way = f"the gateway {each.address} on {each.device}"
        if each.largest_answered:
            yield NETWORK_MTU_TOO_SMALL(f"{way} answers a small packet, and none of {each.mtu} bytes", part=each.device)
        elif each.answers_arp:
            yield NETWORK_MTU_UNTESTED(f"{way} is there, and answers no ping", part=each.device)
        else:
            yield NETWORK_GATEWAY_UNREACHABLE(f"{way} answers neither ping nor ARP", part=each.device)
    network = node.profile.network
    if not routes.gateways:
        yield NETWORK_MTU_UNTESTED("the node has no gateway")
    endings = [f".{each.id}" for each in network.vlans if each.default_route]
    for ending in endings or ([BOND] if network.bond and network.bond.default_route else []):
        if not (routes.default_device or "").endswith(ending):
            evidence = f"its default route is on {routes.default_device or 'no interface'}, against its profile"
            yield NETWORK_DIFFERS(evidence, part="default route")


_FAULTS = (NETWORK_MTU_TOO_SMALL, NETWORK_GATEWAY_UNREACHABLE)
ROUTES = Probe("gateways", "ping", _COMMAND, parse_routes, keeps=_FAULTS)
CHECK = Check(
    "gateways", "The MTU holds to each gateway", (ROUTES,), _rule, _FAULTS, lambda profile: profile.network.has_ethernet
)
