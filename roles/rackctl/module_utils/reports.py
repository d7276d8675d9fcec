"""How a module says what it left undone. rackctl turns a message that starts so into a warning on the node."""

from typing import Any


def deferred(module: Any, *actions: str) -> dict[str, Any]:
    """The part of a module's result that names what would have disturbed running jobs."""
    return {"deferred": bool(actions)} | _said(module, "Needs a drained node: ", actions)


def attention(module: Any, *troubles: str) -> dict[str, Any]:
    return _said(module, "Needs attention: ", troubles)


def _said(module: Any, prefix: str, texts: tuple[str, ...]) -> dict[str, Any]:
    if not texts:
        return {}
    module.warn(message := prefix + "; ".join(texts))
    return {"msg": message}
