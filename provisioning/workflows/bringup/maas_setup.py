"""Brings a MAAS to what site.yml and `up` ask of it, and reads that back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from provisioning.drivers.maas import configuration
from provisioning.drivers.maas.errors import Refused, Unavailable
from provisioning.model.errors import RackctlError
from provisioning.model.maas_setup import Change, Configuration, ImportImages, ServeDhcp, ServedVlans
from provisioning.rules import maas_readiness, maas_setup
from provisioning.workflows.bringup.preflight import patiently
from provisioning.workflows.context import Context

_ROUNDS = 3
_KEY = "maas"
Tell = Callable[[str], None]


@dataclass(frozen=True)
class Result:
    changes: Sequence[Change]
    problems: Sequence[str]
    """What still keeps `up` from working."""


def plan_setup(context: Context, *, overwrite: bool) -> list[Change]:
    planned = maas_setup.plan(_read(context), _wanted(context))
    changes = [each for each in planned if isinstance(each, Change)]
    if problems := [each for each in planned if isinstance(each, str)]:
        raise RackctlError.listing("Nothing was changed", problems)
    if not overwrite and (foreign := [f"{each.text}: {each.overwrites}" for each in changes if each.overwrites]):
        raise RackctlError.listing("Nothing was changed. Make site.yml agree with MAAS, or add --overwrite to", foreign)
    return changes


def set_up(context: Context, changes: Sequence[Change], tell: Tell) -> Result:
    """After an answer that is lost, what MAAS then shows decides what is sent again."""
    due, outage = list(changes), None
    for _ in range(_ROUNDS):
        outage = _apply(context, due, tell)
        maas = _read(context)
        _note_dhcp(context, maas, changes)
        left = {each.text: each for each in maas_setup.plan(maas, _wanted(context)) if isinstance(each, Change)}
        # An import can take a while to show.
        due = [left[each.text] for each in due if each.text in left and (outage or each.write != ImportImages())]
        if not (due and outage):
            break
    if due:
        why = f"MAAS does not answer ({outage})" if outage else "MAAS took these changes, and does not show them"
        raise RackctlError.listing(f"{why}. Run the command again, for", [each.text for each in due])
    installation, site = _await_images(context, maas, tell).installation, context.site
    systems, keys = [site.system_of(node) for node in site.nodes], context.ssh.public_keys()
    return Result(changes, maas_readiness.problems(installation, (), keys, systems))


def _apply(context: Context, changes: Sequence[Change], tell: Tell) -> Unavailable | None:
    for change in changes:
        tell(f"{change.text} ...")
        try:
            configuration.apply(context.maas_api, change.write)
        except Unavailable as error:
            return error
        except Refused as error:
            _note_dhcp(context, _read(context), changes)
            advice = "The changes before it are made. Correct site.yml or MAAS, and run the command again"
            raise RackctlError(f"{change.text}: MAAS refuses with {error}. {advice}.") from None
    return None


def _note_dhcp(context: Context, maas: Configuration, changes: Sequence[Change]) -> None:
    asked = {each.write.vlan.id for each in changes if isinstance(each.write, ServeDhcp)}
    if served := {each.id for each in maas.vlans if each.dhcp_on and each.id in asked}:
        context.journal.served_vlans.set(_KEY, ServedVlans(sorted({*_served_before(context), *served})))


def _await_images(context: Context, maas: Configuration, tell: Tell) -> Configuration:
    """Up to MAAS 3.4, also until a rack controller has them."""
    clock, series, settings = context.clock, _series(context), context.settings
    deadline, said = clock.monotonic() + settings.deadlines.images, None
    while (awaited := _awaited(maas, series)) and clock.monotonic() < deadline:
        if awaited != said:
            tell(f"Waiting for {', '.join(said := awaited)}. MAAS goes on with it if you interrupt.")
        clock.sleep(settings.polling.maas, context.cancel)
        maas = _read(context)
    return maas


def _awaited(maas: Configuration, series: Sequence[str]) -> list[str]:
    lacking = [f"ubuntu/{each}" for each in maas_setup.lacking_series(maas, series)]
    racks = [each.images for each in maas.installation.rack_controllers if each.connected]
    names = sorted({f"ubuntu/{each}" for each in (maas.installation.commissioning_series, *series)})
    return lacking or [name for name in names if racks and all(each is not None and name not in each for each in racks)]


def _series(context: Context) -> list[str]:
    return sorted({context.site.system_of(node).series for node in context.site.nodes})


def _served_before(context: Context) -> list[int]:
    return (context.journal.served_vlans.get(_KEY) or ServedVlans()).ids


def _read(context: Context) -> Configuration:
    api = context.maas_api
    if (found := patiently(api, lambda: configuration.read_configuration(api, _series(context)))) is None:
        raise RackctlError("The MAAS API key is not an administrator's. Use the key of one.")
    return found


def _wanted(context: Context) -> maas_setup.Wanted:
    site, maas = context.site, context.settings.maas
    assert maas
    settings = {"ntp_servers": " ".join(maas.ntp_servers), "upstream_dns": " ".join(map(str, maas.dns_servers))}
    # As a peer, so that MAAS's own proxy still keeps one copy of each package for all nodes.
    settings |= {"http_proxy": maas.proxy, "use_peer_proxy": "true", "enable_http_proxy": "true"} if maas.proxy else {}
    return maas_setup.Wanted(
        maas.subnets,
        {name: value for name, value in settings.items() if value},
        site.nodes,
        _series(context),
        context.ssh.public_keys(),
        context.settings.deadlines.install,
        _served_before(context),
    )
