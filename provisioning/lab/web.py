"""Serves plain request handlers over HTTP and HTTPS."""

import asyncio
import json
import logging
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, unquote

from aiohttp import BodyPartReader, web

Fields = dict[str, list[str]]
_HEAD = 1024


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Mapping[str, str] = field(default_factory=dict)
    """By lower-case name."""
    content: bytes = b""
    form: Fields = field(default_factory=dict)
    part_heads: Mapping[str, bytes] = field(default_factory=dict)
    """The start of each part of an upload to a BMC. The rest is read and not kept."""

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> Fields:
        return parse_qs(self.target.partition("?")[2], keep_blank_values=True)

    def json(self) -> dict[str, Any]:
        try:
            body = json.loads(self.content)
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}


@dataclass(frozen=True)
class Response:
    status: int
    content: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(status, json.dumps(body).encode(), "application/json; charset=utf-8", headers or {})


class Answer(Exception):
    """Ends a handler early with this response."""

    def __init__(self, response: Response) -> None:
        self.response = response


Handler = Callable[[Request], Awaitable[Response | None]]
"""None drops the connection."""


class Listener:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        # A client that is killed must not leave its request counted as in progress.
        self._protocol = web.Server(
            self._serve, handler_cancellation=True, access_log=None, logger=logging.getLogger("lab")
        )
        self._server: asyncio.Server | None = None

    async def open(self, address: str, port: int, tls: ssl.SSLContext | None = None) -> int:
        self._server = await asyncio.get_running_loop().create_server(self._protocol, address, port, ssl=tls)
        return int(self._server.sockets[0].getsockname()[1])

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
        for connection in self._protocol.connections:
            if connection.transport:
                connection.transport.abort()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        form: Fields = {}
        content, heads = b"", {}
        if request.content_type == "multipart/form-data" and request.path.startswith("/redfish/"):
            heads = await _read_part_heads(request)
        elif request.content_type in ("application/x-www-form-urlencoded", "multipart/form-data"):
            for name, value in (await request.post()).items():
                # Like MAAS, this does not see parts that carry a file name.
                if isinstance(value, str):
                    form.setdefault(name, []).append(value)
        else:
            content = await request.read()
        headers = {name.lower(): value for name, value in request.headers.items()}
        response = await self._handler(Request(request.method, request.raw_path, headers, content, form, heads))
        if response is None:
            if request.transport:
                request.transport.abort()
            return web.Response()
        all_headers = {"Content-Type": response.content_type, **response.headers}
        return web.Response(status=response.status, body=response.content, headers=all_headers)


async def _read_part_heads(request: web.BaseRequest) -> dict[str, bytes]:
    heads = {}
    async for part in await request.multipart():
        if isinstance(part, BodyPartReader):
            head = b""
            while not part.at_eof():
                head += (await part.read_chunk(2**18))[: _HEAD - len(head)]
            heads[part.name or ""] = head
    return heads
