"""Requests to one BMC, through the `redfish` package: a few at once, each sent once, to no proxy or other host."""

import gc
import json
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http import client as http_client
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlsplit

import redfish
from redfish.rest.v1 import RetriesExhaustedError
from urllib3 import HTTPResponse
from urllib3.exceptions import HTTPError, IncompleteRead, ProtocolError

from provisioning.drivers.http import Adapter, Deadline, RequestFailed, bmc_tls, current_deadline
from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.refusals import MUST_CHANGE_PASSWORD, Message, messages_in
from provisioning.drivers.request_log import logged
from provisioning.model.node import Endpoint
from provisioning.model.protocols import CertificatePins, PasswordMemory
from provisioning.model.secret import Secret

TOKEN_HEADER = "X-Auth-Token"
LARGEST_REPLY = 32 * 2**20
DEEPEST_REPLY = 64
_LARGEST_FILE = 2 * 2**30
_SECONDS_FOR_THE_REST_OF_A_401 = 1
_HEADERS = {"Accept": "application/json", "OData-Version": "4.0"}
_DECODER = json.JSONDecoder(strict=False)


class TokenRefused(errors.Busy):
    """The request was not sent."""


class Tokens:
    """What a BMC has said of its tokens. A request with a dead one may count towards the block of this host's address.

    All threads that talk to the BMC share it. Each method takes the headers of a request.
    """

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._accepted: set[str] = set()

    def are_refused(self, headers: Mapping[str, str]) -> bool:
        return headers.get(TOKEN_HEADER) in self._refused

    def ever_worked(self, headers: Mapping[str, str]) -> bool:
        return headers.get(TOKEN_HEADER) in self._accepted

    def answered(self, headers: Mapping[str, str], status: int) -> None:
        if token := headers.get(TOKEN_HEADER):
            (self._refused if status == 401 else self._accepted).add(token)

    def revive(self, headers: Mapping[str, str]) -> None:
        self._refused.discard(headers.get(TOKEN_HEADER, ""))


@dataclass(frozen=True)
class BmcAccess:
    """How BMCs are reached."""

    pins: CertificatePins
    timeout: float = 60
    requests_at_once: int = 2
    ca_file: Path | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    passwords: PasswordMemory | None = None


@dataclass(frozen=True)
class Stream:
    """A body that is sent as it is read."""

    content_type: str
    length: int
    chunks: Iterable[bytes]
    timeout: float


@dataclass(frozen=True)
class Download:
    """Stands in place of a GET's body. A file that comes back is written as it arrives."""

    write: Callable[[bytes], object]
    timeout: float


@dataclass(frozen=True)
class Reply:
    status: int
    header: Callable[[str], str | None]
    content: bytes
    body: dict[str, Any] | None = field(init=False)

    def __post_init__(self) -> None:
        # Not a cached property, since in Python 3.11 all threads would queue for its one lock.
        object.__setattr__(self, "body", _parsed(self.content))

    @property
    def ok(self) -> bool:
        """A 200 may carry errors, and Dell also wraps success messages in `error`."""
        if not 200 <= self.status < 300:
            return False
        return "error" not in (self.body or {}) or (
            bool(self.messages) and all(each.severity in ("OK", "Informational") for each in self.messages)
        )

    @property
    def messages(self) -> list[Message]:
        return messages_in(self.body)

    @property
    def message_ids(self) -> frozenset[str]:
        return frozenset(each.id for each in self.messages)


def _parsed(content: bytes) -> dict[str, Any] | None:
    try:
        body = _DECODER.decode(content.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) and not _is_too_deep(body) else None


def _is_too_deep(body: dict[str, Any]) -> bool:
    level: list[Any] = [body]
    for _ in range(DEEPEST_REPLY):
        # The values in all these objects and arrays. A loop in Python would take as long as the parsing.
        level = gc.get_referents(*level)
    return any(isinstance(each, dict | list) for each in level)


class _PlainSession:
    """Stands in for the library's own, which follows redirects with the token, keeps cookies and obeys proxies."""

    def __init__(self, origin: str, adapter: Adapter, tls: ssl.SSLContext, tokens: Tokens) -> None:
        self._origin, self._adapter, self._tls, self._tokens = origin, adapter, tls, tokens

    def request(self, method: str, url: str, *, data: Any, headers: Mapping[str, str], **_: Any) -> SimpleNamespace:
        path, body = url.removeprefix(self._origin), None if isinstance(data, Download) else data
        with self._adapter.open(method, self._origin, path, self._tls, body=body, headers=headers) as response:
            self._tokens.answered(headers, response.status)
            is_a_file = isinstance(data, Download) and response.status == 200
            content = _save(response, path, data) if is_a_file else _body_of(response, path)
        return SimpleNamespace(status_code=response.status, headers=response.headers, content=content)


def _save(response: HTTPResponse, path: str, download: Download) -> bytes:
    size = 0
    for chunk in response.stream(2**18, decode_content=False):
        if (size := size + len(chunk)) > _LARGEST_FILE:
            raise errors.Malformed(f"the file {path} is larger than {_LARGEST_FILE // 2**30} GiB")
        download.write(chunk)
    current_deadline.get().raise_if_stopped()
    return b""


def _body_of(response: HTTPResponse, path: str) -> bytes:
    deadline = current_deadline.get()
    if response.status == 401:
        # An iDRAC8 announces a body, sends none, and keeps the connection open.
        deadline.ends_at = time.monotonic() + _SECONDS_FOR_THE_REST_OF_A_401
    try:
        content = response.read(LARGEST_REPLY + 1, decode_content=False)
        if len(content) > LARGEST_REPLY:
            raise errors.Malformed(f"the answer for {path} is larger than {LARGEST_REPLY // 2**20} MiB")
        if response.length_remaining:
            raise IncompleteRead(len(content), response.length_remaining)
        deadline.raise_if_stopped()
    except (HTTPError, RequestFailed):
        # Only a 200 says nothing without its body, which may even hold an error.
        if response.status == 200:
            raise
        return b""
    return content


class Transport:
    def __init__(self, endpoint: Endpoint, access: BmcAccess, secrets: Sequence[Secret] = ()) -> None:
        self.endpoint, self.access, self._secrets = endpoint, access, secrets
        self.tokens = Tokens()
        self._lanes = threading.BoundedSemaphore(access.requests_at_once)
        self._adapter = Adapter(access.requests_at_once, None if access.ca_file else self._check_pin)
        self._url = f"{endpoint.scheme}://{endpoint}"
        # Its login() knows nothing of lockouts or restarts, so `Session` logs in.
        self._client = redfish.redfish_client(self._url, max_retry=0, check_connectivity=False)
        # This attribute is private, so pyproject.toml bounds the library's version.
        self._client._session = _PlainSession(self._url, self._adapter, bmc_tls(access.ca_file), self.tokens)

    def _check_pin(self, shown: str) -> None:
        if (pinned := self.access.pins.pin_or_get(str(self.endpoint), shown)) != shown:
            raise errors.CertificateChanged(f"{self.endpoint} shows the certificate {shown}, but {pinned} is pinned")

    def send(
        self, method: str, uri: str, body: Any = None, headers: Mapping[str, str] | None = None, timeout: float = 0
    ) -> Reply:
        """Only a read is cut short by Ctrl-C: the answer to a write, a login above all, is needed."""
        target, all_headers = local_path(uri), {**_HEADERS, **(headers or {})}
        timeout = body.timeout if isinstance(body, Stream | Download) else timeout or self.access.timeout

        def require_a_live_token() -> None:
            """Another thread can get a 401 while this one waits for its lane, or shakes hands."""
            if self.tokens.are_refused(all_headers):
                raise TokenRefused(f"{self.endpoint}: the login had ended")

        request = f"BMC {self.endpoint} {method} {target}"
        with self._lanes, logged(request, self._secrets_in(body, all_headers)) as outcome:
            require_a_live_token()
            try:
                with Deadline(timeout, self.access.cancel if method == "GET" else None, require_a_live_token):
                    reply = self._ask(method, target, body, all_headers)
            except RequestFailed as failure:
                raise self._explain(failure, f"{method} {target}", timeout) from None
            if reply.status == 401 and reply.message_ids & MUST_CHANGE_PASSWORD:
                # The login lives, and holds a slot until it is logged out.
                self.tokens.revive(all_headers)
            outcome.answered(reply.status, "" if reply.ok else reply.content.decode(errors="replace"))
            return reply

    def _ask(self, method: str, target: str, body: Any, headers: dict[str, str]) -> Reply:
        if isinstance(body, Stream):
            headers |= {"Content-Type": body.content_type, "Content-Length": str(body.length)}
        if isinstance(body, Stream | Download):
            # The library would hold the whole file in memory, twice.
            data = body.chunks if isinstance(body, Stream) else body
            sent = self._client._session.request(method, self._url + target, data=data, headers=headers)
            return Reply(sent.status_code, sent.headers.get, sent.content)
        try:
            answer = getattr(self._client, method.lower())(
                target, headers=headers, **({} if body is None else {"body": body})
            )
            return Reply(answer.status, answer.getheader, answer.read)
        except RetriesExhaustedError as wrapped:
            error = wrapped.__cause__ or wrapped
        # Outside the handler, so that the error keeps its own chain of causes.
        raise error

    def _secrets_in(self, body: Any, headers: Mapping[str, str]) -> Iterator[Secret]:
        """A BMC can quote whatever it has been sent."""
        yield from self._secrets
        yield from (Secret(headers[each].split()[-1]) for each in (TOKEN_HEADER, "Authorization") if headers.get(each))
        if isinstance(body, dict):
            yield from (Secret(str(value)) for key, value in body.items() if "Password" in key)

    def _explain(self, failure: RequestFailed, request: str, timeout: float) -> errors.BmcError:
        where, cause = self.endpoint, failure.cause
        if isinstance(cause, TimeoutError):
            what = f"{request} got no answer within {timeout:g} s" if failure.was_sent else "connecting timed out"
            return errors.Unreachable(f"{where}: {what}")
        if isinstance(cause, ssl.SSLCertVerificationError):
            return errors.CertificateUntrusted(f"the certificate of {where} is refused: {cause.verify_message}")
        if isinstance(cause, ssl.SSLError) and not (isinstance(cause, ssl.SSLEOFError) or failure.was_sent):
            return errors.NotRedfish(f"{where} does not speak TLS ({cause.reason})")
        broke = (OSError, http_client.IncompleteRead, ProtocolError) if failure.was_sent else ConnectionResetError
        if isinstance(cause, broke):
            return errors.Dropped(f"{where}: the connection broke during {request}")
        if isinstance(cause, OSError):
            return errors.Unreachable(f"{where}: {failure}")
        return errors.NotRedfish(f"{where} does not answer {request} in HTTP")

    def disconnect(self) -> None:
        """Closes the sockets. The next request opens a new one."""
        self._adapter.close()


def local_path(uri: str) -> str:
    """A link or Location as a path on this BMC. Its host is dropped, so a token never travels elsewhere."""
    try:
        # A # starts a fragment only before a JSON pointer. Elsewhere it is part of an id that was not escaped.
        parts = urlsplit(re.sub("#(?!/)", "%23", uri))
    except ValueError:
        raise errors.Malformed(f"{uri!r} is not a link") from None
    path = "/" + parts.path.lstrip("/") + (f"?{parts.query}" if parts.query else "")
    return quote(path, safe="/?:@!$&'()*+,;=%~", errors="replace")
