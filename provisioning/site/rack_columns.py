"""The columns of a rack sheet: what people call them, and how their cells are read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from ipaddress import ip_address

from provisioning.model.names import normal_mac
from provisioning.model.node import CABLE_COLUMNS, Endpoint, is_ipv4
from provisioning.model.secret import Secret
from provisioning.site.sheet_columns import Fits, Vocabulary, Wording, spelling

_LONGEST = 255
_AS_TEXT = "format the column as text and type it again"
_MAY_BE_A_NUMBER = ("rack", "unit", "switch_port", "profile")
looks_like_a_tag = re.compile(r"(?i)(?=.*\d)(?=.*[a-z])[a-z\d]{7}").fullmatch
looks_like_an_address = re.compile(
    r"(?i)(https?://)?(\d{1,3}(\.\d{1,3}){2}\.(\d{1,3}|\[[\d ,:/-]+\])|\[?(?=.*::|(.*:){7})[\da-f:]{3,}\]?)(:\d+)?/?\d*"
).fullmatch
_looks_like_a_unit = re.compile(r"(?i)(R?U)?\s*\d[\d.,E+RU \u2013-]*|\[[\d ,:/-]+\]").fullmatch
_is_meant_as_an_address = re.compile(r"(?i)\d+\.\d|[\da-f]*:|dhcp$").match
_looks_like_a_port = re.compile(r"(?i)[a-z-]* ?\d+(/(\d+|\[[\d ,:/-]+\]))+|(swp|ethernet) ?\d+").fullmatch

_SERVER = "(dell|host|node|server|system|machine|device|chassis|computer)"
_BMC = r"(dell|hpe?)?(bmc|i?drac\d*|ipmi|ilo\d?|xcc|c?imc|oobm?|outofband|lightsout|redfish)"
_ADDRESS = "((static)?(ip|ipv4)(address|addr)?|address|addr)"
_NUMBER = "(number|num|no|nr|id)"
_SERIAL = f"(serial{_NUMBER}?|sn)"
_TAG = f"((service|serv|svc)tags?{_NUMBER}?)"
_PASSWORD = "(password|passwd|pass|pwd|pw)"
# A management or leaf switch may be the BMC's or the fabric's, and not that of the boot cable.
_SWITCH = "((tor|topofrack)(switch)?|(boot|pxe|access|ethernet|eth|network)?switch)"
_OF_SOMETHING_ELSE = "asset|vlan|cable|switch|pdu|psu|gpu|nic|hca|disk|drive|board|rfid|order|rack|old|prev|former"


def _wording(column: str, pattern: str, fits: Fits | None = None) -> Wording:
    return Wording(column, f"({pattern})(required|mandatory|optional|static)?", fits)


RACK_SHEET = Vocabulary(
    {
        "name": ("name", "hostname", "node", "nodename"),
        "bmc": ("bmc", "bmcip", "bmcaddress", "bmcipaddress", "idrac", "idracip", "idracaddress", "idracipaddress"),
        "service_tag": ("servicetag", "svctag"),
        "rack": ("rack",),
        "unit": ("unit", "rackunit", "u", "ru"),
        "profile": ("profile",),
        "ip": ("ip", "ipaddress", "hostip"),
        "switch": ("switch",),
        "switch_port": ("switchport",),
        "password": ("password", "bmcpassword", "idracpassword"),
    },
    second_choices={"host": "name", "server": "name", "servername": "name", "oobip": "bmc", "ipmiip": "bmc"},
    wordings=(
        _wording("name", f"({_SERVER}|os|short)?hostnames?|{_SERVER}?names?"),
        _wording("name", "machine|device|node|host|server"),
        _wording("bmc", f"{_BMC}{{1,2}}(mgmt|management)?{_ADDRESS}|{_ADDRESS}(of)?{_BMC}"),
        _wording("bmc", f"{_BMC}{{1,2}}(mgmt|management|host|hostname|name|dnsname|fqdn|url|endpoint)?"),
        _wording("service_tag", f"{_SERVER}*({_TAG}(or)?{_SERIAL}?|{_SERIAL}(or)?({_TAG}|tag)|tag{_SERIAL})|delltag"),
        # On a Dell order, the serial number is another number than the service tag.
        _wording("service_tag", f"(?!.*({_OF_SOMETHING_ELSE})).*tag.*|{_SERVER}?st", looks_like_a_tag),
        _wording("service_tag", f"(?!.*({_OF_SOMETHING_ELSE})).*seri[ae].*|{_SERVER}?sn", looks_like_a_tag),
        _wording("rack", "(rack|cabinet|cab)(name)?"),
        _wording("rack", f"(rack|cabinet|cab)({_NUMBER}|label|code)"),
        _wording(
            "unit",
            f"(rack|cabinet)?(start|starting|lowest|bottom|base)?(r?u|unit)(position|pos|location|slot|start|lowest|{_NUMBER})?"
            "|(rack|cabinet)(position|pos|slot|elevation|location)(r?u)?|(position|pos|elevation)(inrack|r?u)",
            _looks_like_a_unit,
        ),
        _wording("unit", "position|elevation", _looks_like_a_unit),
        _wording("profile", f"({_SERVER}|hardware|hw|rackctl)?profile(name)?"),
        _wording(
            "ip",
            f"({_SERVER}|os|static|primary|boot|pxe|provisioning){{1,2}}{_ADDRESS}|(ip|ipv4)(address|addr)?({_SERVER}|os)?",
            _is_meant_as_an_address,
        ),
        _wording("switch", f"{_SWITCH}(mac|macaddress|chassisid)"),
        _wording("switch", f"{_SWITCH}(name|hostname)?"),
        _wording("switch_port", f"({_SWITCH}|sw)(port|interface)({_NUMBER}|name)?|port(on)?switch"),
        _wording("switch_port", f"(boot|pxe)?port{_NUMBER}?", _looks_like_a_port),
        # A root or admin password alone may be that of the system.
        _wording(
            "password",
            f"(factory|default|initial)*({_BMC}+(factory|default|initial|root|admin)*)?{_PASSWORD}({_BMC}|factory|default)?",
        ),
    ),
    most_rows=20_000,
    other_tabs=r"(\w+ )?(switches|pdus?|routers|firewalls|consoles)|network(ing)?( (gear|devices|equipment))?",
    dialects={
        # NetBox.
        "oobip": {
            **dict.fromkeys(("serialnumber", "serial"), "service_tag"),
            **dict.fromkeys(("ipv4address", "primaryipv4", "primaryip4", "primaryip"), "ip"),
            **dict.fromkeys(("position", "positionu"), "unit"),
        },
        **{each: {"port": "switch_port"} for each in ("switch", "switchname", "torswitch", "tor")},
    },
    shapes={"service_tag": looks_like_a_tag, "ip": looks_like_an_address},
)
COLUMNS = tuple(RACK_SHEET.spellings)
_CABLE_KINDS = {
    each: kind for pair in CABLE_COLUMNS for each, kind in zip(pair, ("switch", "switch_port"), strict=True)
}


def with_columns(further: Iterable[str]) -> Vocabulary:
    """These are known only by their own names."""
    return replace(RACK_SHEET, spellings={**RACK_SHEET.spellings, **{each: (spelling(each),) for each in further}})


def kind_of(column: str) -> str:
    """The usual column whose cells are read alike."""
    return column if column in COLUMNS else _CABLE_KINDS.get(column, "ip")


def read_cell(column: str, cell: str, kind: str | None) -> object:
    """Raises ValueError with the reason."""
    if kind == "a formula with no value":
        raise ValueError("its formula was never calculated; open the workbook in a spreadsheet and save it")
    if kind and not (kind == "a number" and column in _MAY_BE_A_NUMBER):
        raise ValueError(f"a spreadsheet turned it into {kind}; {_AS_TEXT}")
    if len(cell) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST} characters")
    if "\r" in cell or "\n" in cell:
        raise ValueError("it has a line break")
    return _READERS.get(column, str)(cell)


def _name(cell: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?", cell):
        raise ValueError("a host name has up to 63 letters, digits and inner hyphens, and no domain")
    if re.fullmatch(r"\d+(-\d+){3}|\d+", cell):
        raise ValueError("it would be taken for an address; put a letter in it")
    return cell


def _without_prefix(cell: str) -> str:
    if "/" not in cell:
        return cell
    found = re.fullmatch(r"(\d+(?:\.\d+){3})/(?:[12]?\d|3[0-2])|([\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]+)/\d{1,3}", cell)
    return (found[1] or found[2]) if found else cell


def _bmc(cell: str) -> str:
    if cell.lower() in ("tbd", "tba", "tbc", "dhcp", "none", "unknown", "pending"):
        raise ValueError("it is a placeholder, not an address; fill it in, or start the row with #")
    Endpoint.parse(_without_prefix(cell))
    return _without_prefix(cell)


def _no_number(cell: str) -> str:
    if re.fullmatch(r"(?i)\d+([.,]\d+)?E[+-]\d+|\d+[.,]\d+(E\d+)?", cell):
        raise ValueError(f"a spreadsheet turned it into a number; {_AS_TEXT}")
    return cell


@cache
def _unit(cell: str) -> int:
    if span := re.fullmatch(r"(?:R?U)?(\d{1,2})\s*[-\u2013]\s*(?:R?U)?(\d{1,2})", cell, re.IGNORECASE):
        return min(int(span[1]), int(span[2]))
    found = re.fullmatch(r"(?:R?U)?\s*(\d{1,3})(?:[.,]0+)?\s*U?", cell, re.IGNORECASE)
    if not found:
        raise ValueError("a unit is a whole number, the lowest that the server takes up")
    return int(found[1])


def _ip(cell: str) -> str | None:
    if cell.lower() == "dhcp":
        return None
    try:
        return cell if is_ipv4(cell) else str(ip_address(_without_prefix(cell)))
    except ValueError:
        raise ValueError("it is not an IP address") from None


def _switch_port(cell: str) -> str:
    if re.fullmatch(r"\d{1,2}-[A-Z][a-z]{2}(-\d\d)?|[A-Z][a-z]{2}-\d\d|\d{1,2}/\d{1,2}/\d{4}|\d{4}-\d\d-\d\d", cell):
        raise ValueError(f"a spreadsheet turned it into a date; {_AS_TEXT}")
    return cell


_READERS: dict[str, Callable[[str], object]] = {
    "name": _name,
    "bmc": _bmc,
    "service_tag": lambda cell: _no_number(cell).upper(),
    "unit": _unit,
    "ip": _ip,
    "switch": lambda cell: normal_mac(cell) or (_no_number(cell) if "E" in cell.upper() else cell),
    "switch_port": _switch_port,
    "password": Secret,
}
