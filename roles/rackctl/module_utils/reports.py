"""How a module says what it left undone. rackctl turns a message that starts so into a warning on the node."""

from collections.abc import Sequence
from typing import Any


def deferred(module: Any, *actions: str) -> dict[str, Any]:
    """The part of a module's result that names what would have disturbed running jobs."""
    return {"deferred": bool(actions)} | _said(module, "Needs a drained node: ", actions)


def attention(module: Any, *troubles: str) -> dict[str, Any]:
    return _said(module, "Needs attention: ", troubles)


def reported(module: Any, troubles: Sequence[str], actions: Sequence[str]) -> dict[str, Any]:
    """For a module that may have both, each on a line of its one message."""
    parts = attention(module, *troubles), deferred(module, *actions)
    lines = [each["msg"] for each in parts if "msg" in each]
    return parts[1] | ({"msg": "\n".join(lines)} if lines else {})


def _said(module: Any, prefix: str, texts: tuple[str, ...]) -> dict[str, Any]:
    if not texts:
        return {}
    module.warn(message := prefix + "; ".join(texts))
    return {"msg": message}
