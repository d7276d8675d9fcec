"""The front door of the lab's MAAS: URLs, OAuth and rights."""

import asyncio
import re
import time
from dataclasses import replace
from email.utils import formatdate
from urllib.parse import unquote

from provisioning.lab.maas import disk_operations, interface_operations, machine_operations, setup_operations  # noqa: F401
from provisioning.lab.maas.bodies import API
from provisioning.lab.maas.calls import OPERATIONS, Call, Operation, respond
from provisioning.lab.maas.refusals import refusal
from provisioning.lab.maas.region import Region
from provisioning.lab.referee import LostReplies
from provisioning.lab.server import Server
from provisioning.lab.web import Answer, Request, Response

_OAUTH_FIELDS = {"consumer_key", "token", "signature", "nonce", "timestamp"}
_OLDEST_SIGNATURE = 300


def _unauthorised(text: str) -> Answer:
    return Answer(Response(401, text.encode(), "text/html; charset=utf-8", {"WWW-Authenticate": 'OAuth realm="OAuth"'}))


class MaasApi:
    def __init__(self, region: Region, secrets: tuple[str, ...] = (), latency: float = 0) -> None:
        self._region, self._secrets, self._latency = region, secrets, latency
        self._nonces: set[str] = set()
        self._lost_replies: dict[str, LostReplies] = {}
        self.requests = 0
        self.writes: list[str] = []

    async def __call__(self, request: Request) -> Response | None:
        self.requests += 1
        await asyncio.sleep(self._latency)
        return None if self._region.setup.is_down else self.answer(request)

    def answer(self, request: Request) -> Response:
        try:
            response = self._dispatch(request)
        except Answer as answer:
            response = answer.response
        date = formatdate(time.time() + self._region.setup.clock_ahead, usegmt=True)
        return replace(response, headers={**response.headers, "Date": date})

    def _dispatch(self, request: Request) -> Response:
        path = request.path.removeprefix(f"{API}/")
        found = next(filter(None, (re.fullmatch(pattern, path) for pattern in OPERATIONS)), None)
        if found is None:
            raise refusal(404, f"Unknown API endpoint: {request.path}.")
        op = next(iter(request.query.get("op") or request.form.get("op", [])), None)
        user = None if path == "version/" else self._user(request)
        operation = OPERATIONS[found.re.pattern].get((request.method, op))
        if user is None and path not in ("version/", "machines/"):
            raise refusal(401, "Forbidden")
        if operation is None or (user is None and (request.method, path) == ("GET", "machines/")):
            raise refusal(400, f"Unrecognised signature: method={request.method} op={op}")
        fields = {
            name: values
            for name, values in (request.query if request.method == "GET" else request.form).items()
            if name != "op"
        }
        call = Call(self._region, user, found.groupdict(), fields, self._secrets)
        if request.method != "GET":
            return self._write(operation, call, f"{request.method} {path} {op or ''}".strip())
        if server := self._server_meant(call):
            self._replies_of(server).saw_read()
        return respond(operation, call)

    def _write(self, operation: Operation, call: Call, kind: str) -> Response:
        self.writes.append(kind)
        if "machine" in call.path and (not call.is_admin or (call.record.locked and not kind.endswith("lock"))):
            raise refusal(403, "")
        if (server := self._server_meant(call)) is None:
            return respond(operation, call)
        if server.is_someones:
            self._region.referee.record("ownership", server.name, f"{kind} went to a machine in use")
        loses = self._replies_of(server).saw_write(kind, may_lose="quirk.loses_replies" in server.faults)
        response = respond(operation, call)
        return Response(503, b"IP address checks failed after 2 retries.") if loses else response

    def _server_meant(self, call: Call) -> Server | None:
        if record := self._region.records.get(call.path.get("machine", "")):
            return record.server
        return self._region.servers_by_mac.get(call.field("mac_addresses") or call.field("mac_address"))

    def _replies_of(self, server: Server) -> LostReplies:
        return self._lost_replies.setdefault(server.name, LostReplies(self._region.referee, server.name))

    def _user(self, request: Request) -> str | None:
        """A missing or incomplete header is no error: it makes the caller anonymous."""
        header = request.headers.get("authorization", "")
        oauth = {name: unquote(value) for name, value in re.findall(r'oauth_(\w+)="([^"]*)"', header)}
        if not header.startswith("OAuth ") or not set(oauth) >= _OAUTH_FIELDS:
            return None
        keys = {tuple(key.split(":")[:2]): (key.split(":")[2], user) for key, user in self._region.setup.keys.items()}
        if oauth["consumer_key"] not in (consumer for consumer, _ in keys):
            raise _unauthorised("Authorization Error: Invalid API key.")
        if (oauth["consumer_key"], oauth["token"]) not in keys:
            raise _unauthorised(f"Authorization Error: 'Invalid access token: {oauth['token']}'")
        secret, user = keys[oauth["consumer_key"], oauth["token"]]
        now = int(time.time() + self._region.setup.clock_ahead)
        if now - int(oauth["timestamp"]) > _OLDEST_SIGNATURE:
            gap = (
                f"given {oauth['timestamp']} and now {now} has a greater difference than threshold {_OLDEST_SIGNATURE}"
            )
            raise _unauthorised(f"Authorization Error: 'Expired timestamp: {gap}'")
        if oauth["nonce"] in self._nonces:
            raise _unauthorised(f"Authorization Error: 'Nonce already used: {oauth['nonce']}'")
        self._nonces.add(oauth["nonce"])
        if oauth["signature"] != f"&{secret}":
            raise _unauthorised(f"Authorization Error: 'Invalid signature. Expected signature base string: &{secret}'")
        return user
