"""Reads fields of Redfish JSON, in which anything may be missing, null, blank or of another type."""

import math
import re
from datetime import datetime
from typing import Any

from provisioning.model.hardware import Health, Power

Resource = dict[str, Any]
_HEALTH = {"ok": Health.OK, "warning": Health.WARNING, "critical": Health.CRITICAL}
_POWER = {"On": Power.ON, "Off": Power.OFF, "PoweringOn": Power.CHANGING, "PoweringOff": Power.CHANGING}
_PLACEHOLDER = re.compile(
    r"N/?A|nil|null|none|unknown|not (available|specified|provided|present)|default string|to be filled by o\.e\.m\.|"
    r"0+|0123456789\w*|\$[A-Z_]+",
    re.IGNORECASE,
)


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(resource: Any, *keys: str) -> str | None:
    value = dig(resource, *keys)
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which no file or terminal accepts.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip() or None
    return str(value) if type(value) is int else None


def stated(resource: Any, *keys: str) -> str | None:
    """A model or serial number, unless it is what firmware says when it has none."""
    value = text(resource, *keys)
    return None if value is None or _PLACEHOLDER.fullmatch(value) else value


def number(resource: Any, *keys: str) -> float | None:
    value = dig(resource, *keys)
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None


def whole_number(resource: Any, *keys: str) -> int | None:
    value = number(resource, *keys)
    return None if value is None else int(value)


def objects(resource: Any, *keys: str) -> list[Resource]:
    value = dig(resource, *keys)
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def link(resource: Any, *keys: str) -> str | None:
    value = dig(resource, *keys)
    return next(iter(links(value)), None) if isinstance(value, list) else _uri(value)


def links(resource: Any, *keys: str) -> list[str]:
    value = dig(resource, *keys)
    found = map(_uri, value if isinstance(value, list) else [value])
    return list(dict.fromkeys(each for each in found if each is not None))


def _uri(value: Any) -> str | None:
    # iDRAC8 writes some links as bare strings.
    uri = value if isinstance(value, str) else text(value, "@odata.id")
    return uri.rstrip("/") if uri and "/" in uri else None


def same_uri(one: str | None, other: str | None) -> bool:
    """An iLO's links vary in letter case."""
    return one is not None and other is not None and one.lower() == other.lower()


def last_segment(uri: str | None) -> str:
    return (uri or "").rstrip("/").rpartition("/")[2]


def identifier(resource: Resource) -> str:
    return text(resource, "Id") or text(resource, "MemberId") or last_segment(link(resource))


def health(resource: Any, *keys: str) -> Health | None:
    return _HEALTH.get((text(resource, *(keys or ("Status", "Health"))) or "").lower())


def service_label(part: Resource) -> str | None:
    """What is printed beside its bay."""
    labels = (stated(part, key, "PartLocation", "ServiceLabel") for key in ("PhysicalLocation", "Location"))
    return next(filter(None, labels), None)


def is_absent(resource: Resource) -> bool:
    return text(resource, "Status", "State") == "Absent"


def power(system: Resource) -> Power | None:
    return _POWER.get(text(system, "PowerState") or "")


def moment(resource: Any, *keys: str) -> datetime | None:
    try:
        found = datetime.fromisoformat(text(resource, *keys) or "")
    except ValueError:
        return None
    return found if found.tzinfo else None
