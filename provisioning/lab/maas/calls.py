"""A request to the lab's MAAS, and the table of its operations. Others than rackctl's get 400 or 404."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from provisioning.lab.maas import bodies
from provisioning.lab.maas.records import BlockDevice, Interface, Record
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.maas.region import Region
from provisioning.lab.web import Fields, Response, json_response

OK = Response(200, b"OK")


@dataclass(frozen=True)
class Call:
    region: Region
    user: str | None
    path: dict[str, str]
    fields: Fields
    """From the query for a GET and from the form otherwise, never from both."""
    secrets: tuple[str, ...]

    def field(self, name: str, default: str = "") -> str:
        return self.fields.get(name, [default])[-1]

    def flag(self, name: str) -> bool:
        """`0` and `no` mean true."""
        return self.field(name, "false").lower() not in ("false", "")

    @property
    def is_admin(self) -> bool:
        return self.user in self.region.setup.admins

    @property
    def record(self) -> Record:
        if self.path["machine"] not in self.region.records:
            raise refusal(404, "No Machine matches the given query.")
        return self.region.records[self.path["machine"]]

    @property
    def disk(self) -> BlockDevice:
        if disk := next((each for each in self.record.disks if str(each.id) == self.path["disk"]), None):
            return disk
        raise refusal(404, "No BlockDevice matches the given query.")

    @property
    def interface(self) -> Interface:
        if port := next((each for each in self.record.interfaces if str(each.id) == self.path["interface"]), None):
            return port
        raise refusal(404, "No Interface matches the given query.")

    def machine(self, record: Record | None = None) -> bodies.Body:
        return bodies.machine(record or self.record, self.region.setup)


Operation = Callable[[Call], Any]
"""Returns a Response, or else the JSON body of a 200."""
OPERATIONS: dict[str, dict[tuple[str, str | None], Operation]] = {}


def serves(method: str, path: str, op: str | None = None) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        OPERATIONS.setdefault(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path), {})[method, op] = operation
        return operation

    return register


def respond(operation: Operation, call: Call) -> Response:
    result = operation(call)
    return result if isinstance(result, Response) else json_response(result)
