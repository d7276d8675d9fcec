"""A BMC that serves a captured tree. A capture holds no writes, so each one is refused and counted."""

import json
from pathlib import Path
from urllib.parse import unquote

from provisioning.lab.errors import LabError
from provisioning.lab.redfish.service import ROOT, Lookup, RedfishService, Resource, error
from provisioning.lab.referee import Referee
from provisioning.lab.web import Request, Response

Tree = dict[str, Resource]


def load_tree(path: Path) -> Tree:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError) as problem:
        raise LabError(f"Cannot read {path}: {problem}. A tree is one JSON object of URI: body.") from None
    listed = found.items() if isinstance(found, dict) else ()
    tree = {unquote(uri).rstrip("/"): body for uri, body in listed if isinstance(body, dict)}
    if ROOT not in tree:
        raise LabError(f"{path} has no {ROOT}. A tree is one JSON object of URI: body.")
    return tree


class CapturedBmc(RedfishService):
    def __init__(self, name: str, tree: Tree, login: tuple[str, str], referee: Referee, latency: float) -> None:
        super().__init__(name, login, referee, latency)
        self.tree = tree
        self._troubles: set[str] = set()

    @property
    def troubles(self) -> set[str]:
        return self._troubles

    def lookup(self) -> Lookup:
        return lambda uri: self.tree.get(unquote(uri))

    def write(self, request: Request) -> Response:
        return error(405, "SYS402", "A captured tree cannot be changed.")
