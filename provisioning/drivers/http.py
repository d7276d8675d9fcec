"""HTTP for every driver: one adapter for `requests`, which sends each request once and under a deadline."""

import functools
import hashlib
import logging
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import requests
import urllib3
from requests.adapters import HTTPAdapter

from provisioning.model.errors import Cancelled

_CONNECT_SECONDS = 10
_WATCHDOG_SECONDS = 0.1
_LIBRARY_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)

# They log tokens and secret addresses. `request_log` writes the debug log instead.
for _library in ("redfish", "urllib3"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)


class RequestFailed(Exception):
    """No whole answer came. Unlike the library's, this message never quotes an address, which can be a secret."""

    def __init__(self, cause: BaseException, *, was_sent: bool) -> None:
        said = "no answer in time" if isinstance(cause, TimeoutError) else getattr(cause, "strerror", None)
        super().__init__(said or type(cause).__name__)
        self.cause, self.was_sent = cause, was_sent


class Deadline:
    """Bounds what its `with` block asks through an `Adapter`, from the handshake to the last byte of the answer.

    A socket's own timeout starts again with every byte that trickles in. So a watchdog thread shuts the socket when
    the time is up or `cancel` is set, and the block ends with `RequestFailed` or `Cancelled`.
    """

    def __init__(
        self, seconds: float, cancel: threading.Event | None = None, before_sending: Callable[[], None] = lambda: None
    ) -> None:
        self.ends_at, self._cancel, self.before_sending = time.monotonic() + seconds, cancel, before_sending
        self.was_sent = False
        self._stopped_by: Exception | None = None
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        _start_watchdog()
        _running.add(self)
        self._earlier_error = sys.exception()
        current_deadline.set(self)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        _running.discard(self)
        self.watch(None)
        if isinstance(error, (*_LIBRARY_ERRORS, ValueError)):
            self.raise_if_stopped()
            raise RequestFailed(self._cause_of(error), was_sent=self.was_sent) from None

    def _cause_of(self, error: BaseException) -> BaseException:
        while isinstance(error, _LIBRARY_ERRORS) and error.__context__ and error.__context__ is not self._earlier_error:
            error = error.__context__
        return error

    def raise_if_stopped(self) -> None:
        """Call it after reading a body: to one that ends with its connection, a shut socket looks like the end."""
        if isinstance(self._stopped_by, TimeoutError):
            raise RequestFailed(self._stopped_by, was_sent=self.was_sent) from None
        if self._stopped_by:
            raise self._stopped_by from None

    def watch(self, sock: socket.socket | None) -> None:
        with self._lock:
            self._socket = sock

    def stop_if_due(self) -> None:
        is_cancelled = self._cancel and self._cancel.is_set()
        if is_cancelled or time.monotonic() >= self.ends_at:
            with self._lock:
                self._stopped_by = Cancelled() if is_cancelled else TimeoutError()
                if self._socket:
                    _shut(self._socket)


def _shut(sock: socket.socket) -> None:
    """Its own thread may close it at any moment, and its descriptor may then become another socket's."""
    with suppress(OSError), socket.fromfd(sock.fileno(), sock.family, sock.type) as copy:
        if sock.fileno() >= 0:
            copy.shutdown(socket.SHUT_RDWR)


_running: set[Deadline] = set()
current_deadline: ContextVar[Deadline] = ContextVar("deadline")


@functools.cache
def _start_watchdog() -> None:
    def watch() -> None:
        while True:
            time.sleep(_WATCHDOG_SECONDS)
            for deadline in _running.copy():
                deadline.stop_if_due()

    threading.Thread(target=watch, name="http-watchdog", daemon=True).start()


@functools.cache
def _guarded(plain: Any) -> Any:
    """One of urllib3's classes of connection (plain, TLS or SOCKS), put under the current deadline."""

    class Connection(plain):  # type: ignore[misc]
        timeout: float | None
        _deadline: Deadline | None = None

        def __init__(self, *args: Any, check_pin: Callable[[str], None] | None, **options: Any) -> None:
            super().__init__(*args, **options)
            self._check_pin = check_pin

        def _new_conn(self) -> socket.socket:
            # The watchdog has no socket to shut until this has connected.
            deadline, usual = current_deadline.get(), self.timeout
            self.timeout = max(min(deadline.ends_at - time.monotonic(), _CONNECT_SECONDS), 0.001)
            sock: socket.socket = super()._new_conn()
            self.timeout = usual
            sock.settimeout(usual)
            # TLS takes the descriptor away from this object, so the handshake is watched through a copy.
            deadline.watch(self._connecting.enter_context(sock.dup()))
            return sock

        def connect(self) -> None:
            with ExitStack() as self._connecting:
                super().connect()
            if self._check_pin and isinstance(self.sock, ssl.SSLSocket):
                self._check_pin(hashlib.sha256(self.sock.getpeercert(binary_form=True) or b"").hexdigest())
                self.is_verified = True

        def request(self, *args: Any, **options: Any) -> None:
            if self._deadline:
                # The request before this one has given the connection back, and may not have ended yet.
                self._deadline.watch(None)
            self._deadline = deadline = current_deadline.get()
            if self.sock is None:
                self.connect()
            deadline.watch(self.sock)
            deadline.stop_if_due()
            deadline.raise_if_stopped()
            deadline.before_sending()
            deadline.was_sent = True
            super().request(*args, **options)

        def getresponse(self) -> Any:
            response = super().getresponse()
            # Headers that were cut off parse like whole ones.
            current_deadline.get().raise_if_stopped()
            return response

    return Connection


@functools.cache
def bmc_tls(ca_file: Path | None) -> ssl.SSLContext:
    """One for all connections, since each new one would load the certificates again. Without a CA, pin instead."""
    if ca_file:
        return ssl.create_default_context(cafile=ca_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    # Python's own list lacks the RSA key exchange to which old BMCs can be limited.
    context.set_ciphers("DEFAULT")
    return context


class Adapter(HTTPAdapter):
    """Use it inside a `Deadline`. `check_pin` gets each connection's SHA-256 fingerprint before a byte is sent."""

    def __init__(self, connections: int, check_pin: Callable[[str], None] | None = None) -> None:
        super().__init__(pool_maxsize=connections, max_retries=0)
        self._check_pin = check_pin
        self._direct: dict[str, Any] = {}

    def _guard(self, pool: Any) -> Any:
        pool.ConnectionCls, pool.conn_kw["check_pin"] = _guarded(type(pool).ConnectionCls), self._check_pin
        return pool

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        return self._guard(super().get_connection_with_tls_context(*args, **options))

    def open(self, method: str, origin: str, path: str, tls: ssl.SSLContext, **options: Any) -> urllib3.HTTPResponse:
        """Sends a request with no proxy, cookie or redirect, and so without the time that `requests` spends on them."""
        if (pool := self._direct.get(origin)) is None:
            settings = {"ssl_context": tls, "cert_reqs": tls.verify_mode}
            pool = self._direct[origin] = self._guard(self.poolmanager.connection_from_url(origin, settings))
        response: urllib3.HTTPResponse = pool.urlopen(
            method, path, retries=False, redirect=False, assert_same_host=False, preload_content=False, **options
        )
        return response

    def close(self) -> None:
        """The next request opens a new connection. urllib3 alone would leave the sockets to the garbage collector."""
        super().close()
        while self._direct:
            self._direct.popitem()[1].close()


def new_session(*, uses_environment: bool, connections: int = 1) -> requests.Session:
    """The environment can name a proxy and a bundle of certificates."""
    session, adapter = requests.Session(), Adapter(connections)
    session.trust_env = uses_environment
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter)
    return session


def fetch(
    session: requests.Session, method: str, url: str, seconds: float, cancel: threading.Event, **options: Any
) -> requests.Response:
    """Follows no redirect. Only a read is cut short by Ctrl-C: the answer to a write is needed."""
    with Deadline(seconds, cancel if method == "GET" else None) as deadline:
        response = session.request(method, url, allow_redirects=False, **options)
        deadline.raise_if_stopped()
        return response
