"""A login to one BMC. Reads are retried; writes are not."""

import base64
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import urlsplit

from provisioning.drivers.redfish import errors, refusals
from provisioning.drivers.redfish.fields import Resource, link, text
from provisioning.drivers.redfish.login import OpenLogin, Passwords, origin_of
from provisioning.drivers.redfish.refusals import MUST_CHANGE_PASSWORD, with_safe_messages
from provisioning.drivers.redfish.transport import TOKEN_HEADER, BmcAccess, Download, Reply, TokenRefused, Transport
from provisioning.model.errors import Cancelled
from provisioning.model.node import Endpoint
from provisioning.model.protocols import LoginLedger
from provisioning.model.secret import Login, Secret

SERVICE_ROOT = "/redfish/v1/"
_REDIRECTS = (301, 302, 303, 307, 308)
_NO_SESSION_SERVICE = (404, 405, 501)
_NO_FREE_SLOT = frozenset({"RAC0218", "SessionLimitExceeded"})
_DATA_NOT_READY = "SYS518"
# The gap after SYS518 can be near 20 s.
_LONGEST_PATIENCE = 30
_MOST_DROPS = 4
_SILENCES_BEFORE_GIVING_UP = 3
_MOST_USELESS_TOKENS = 2


class Session:
    def __init__(self, endpoint: Endpoint, login: Login, access: BmcAccess, ledger: LoginLedger | None = None) -> None:
        self.transport = Transport(endpoint, access, login.secrets)
        self.login, self._access, self._ledger = login, access, ledger
        self.passwords = Passwords(login, str(endpoint), access.passwords)
        self._gives_tokens = False
        self.may_be_restarting = False
        """An iDRAC that restarts can answer 401 to anything."""
        self._root: Resource | None = None
        self._credentials: dict[str, str] = {}
        self._open_login: OpenLogin | None = None
        self._useless_tokens = 0
        self._login_failure: errors.BmcError | None = None
        self._logging_in = threading.Lock()
        self._silences: list[errors.BmcError] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def root(self) -> Resource:
        """The service root, which needs no login."""
        if (root := self._root) is None:
            reply = self._patiently("GET", SERVICE_ROOT, None, {})
            if reply.status == 401 and (self.may_be_restarting or self._gives_tokens):
                raise errors.Busy(f"{self.transport.endpoint} answers HTTP 401 without a login, as when it restarts")
            if reply.status == 401 and reply.body:
                # Against the standard, but seen. Until the root is readable there is no session link to follow.
                self._credentials = self.basic_credentials()
                reply = self._send("GET", SERVICE_ROOT)
            root = self._root = self._checked_root(reply)
        return root

    def _checked_root(self, reply: Reply) -> Resource:
        where = f"{self.transport.endpoint}{SERVICE_ROOT}"
        if reply.status >= 500:
            raise errors.Busy(f"{where} answers {self._quote(reply)}")
        if reply.status == 400:
            raise errors.NotRedfish(
                f"{where} answers HTTP 400. An iDRAC does so for a host name that it does not know: "
                "use its IP address, or see its WebServer.1.HostHeaderCheck setting"
            )
        if not reply.ok or reply.body is None or not link(reply.body, "Systems"):
            raise errors.NotRedfish(
                f"{where} answers HTTP {reply.status} with no Redfish service root that has systems"
            )
        return reply.body

    def get(self, uri: str, *, patient: bool = True) -> Resource:
        reply = self._checked(f"GET {uri}", self._send("GET", uri, patient=patient))
        if reply.body is None or "error" in reply.body:
            raise errors.Malformed(f"GET {uri} did not return a JSON resource")
        return with_safe_messages(reply.body, self._secrets) if b'"Message"' in reply.content else reply.body

    @property
    def _secrets(self) -> list[Secret]:
        return [*self.login.secrets, *(Secret(each.removeprefix("Basic ")) for each in self._credentials.values())]

    def etag(self, uri: str) -> str | None:
        reply = self._checked(f"GET {uri}", self._send("GET", uri))
        return reply.header("ETag") or text(reply.body, "@odata.etag")

    def location(self, uri: str) -> str | None:
        """Where a finished job says that its result is."""
        return self._checked(f"GET {uri}", self._send("GET", uri)).header("Location")

    def download(self, uri: str, download: Download) -> None:
        """It is not repeated, since a part of the file may have been written."""
        self.write("GET", uri, download, {"Accept": "*/*"})

    def query(self, uri: str, body: Any) -> Resource:
        """A POST that only reads, and so may be repeated."""
        return self._checked(f"POST {uri}", self._send("POST", uri, body)).body or {}

    def write(self, method: str, uri: str, body: Any, headers: Mapping[str, str] | None = None) -> Reply:
        return self.write_with({**self.log_in(), **(headers or {})}, method, uri, body)

    def patch(self, resource: Resource, change: dict[str, Any]) -> Reply:
        uri = str(link(resource))
        try:
            return self.write("PATCH", uri, change)
        except errors.Refused as error:
            if error.status not in (412, 428):
                raise
            # Nothing was changed. Some BMCs insist on an ETag, and iDRAC10 can answer 412 once for no reason.
            etag = self.etag(uri)
            with refusals.following(error):
                return self.write("PATCH", uri, change, {"If-Match": etag} if etag else None)

    def write_with(self, headers: Mapping[str, str], method: str, uri: str, body: Any) -> Reply:
        reply = self.transport.send(method, uri, body, headers)
        if reply.status == 401 and not reply.message_ids & MUST_CHANGE_PASSWORD:
            raise errors.Busy(f"{method} {uri}: the login had ended")
        return self._checked(f"{method} {uri}", reply)

    def _checked(self, request: str, reply: Reply) -> Reply:
        # Dell calls some refusals informational, as it does a success.
        if reply.ok and not ("error" in (reply.body or {}) and refusals.names_its_cause(reply.message_ids)):
            return reply
        message = f"{request}: {self._quote(reply)}"
        if reply.message_ids & MUST_CHANGE_PASSWORD:
            raise errors.PasswordChangeRequired(message)
        if (reply.status >= 500 and reply.status != 501) or _DATA_NOT_READY in reply.message_ids:
            raise errors.Busy(message)
        raise errors.Refused(message, reply.status, reply.message_ids)

    def _quote(self, reply: Reply) -> str:
        return refusals.quote(reply.status, reply.messages, self._secrets)

    def _send(self, method: str, uri: str, body: Any = None, *, patient: bool = True) -> Reply:
        """A restart of the BMC ends every token. The password was good, so it may be used again."""
        has_lost_a_token = False
        while True:
            credentials = self.log_in()
            try:
                reply = self._patiently(method, uri, body, credentials, patient=patient)
            except TokenRefused:
                continue
            is_refused = reply.status == 401 and not reply.message_ids & MUST_CHANGE_PASSWORD
            if "Authorization" in credentials and reply.ok:
                self.passwords.accepted()
            if "Authorization" in credentials and is_refused:
                self._drop_refused(credentials)
            elif is_refused and not has_lost_a_token:
                has_lost_a_token = True
            else:
                return reply

    def _drop_dead_token(self) -> None:
        with self._logging_in:
            if not self.transport.tokens.are_refused(self._credentials):
                return
            has_worked = self.transport.tokens.ever_worked(self._credentials)
            self._useless_tokens = 0 if has_worked else self._useless_tokens + 1
            self._credentials, self._root = {}, None
            if self._useless_tokens >= _MOST_USELESS_TOKENS:
                self._login_failure = errors.Busy(f"{self.transport.endpoint} refuses the tokens that it gives")

    def _drop_refused(self, credentials: dict[str, str]) -> None:
        with self._logging_in:
            if self._credentials is credentials:
                self._credentials = {}
                try:
                    self.passwords.refused("HTTP 401")
                except errors.LoginRefused as error:
                    self._login_failure = error

    def _patiently(
        self, method: str, uri: str, body: Any, headers: Mapping[str, str], *, patient: bool = True
    ) -> Reply:
        """Repeats a request that is safe to repeat while the BMC says that it is not ready."""
        give_up = time.monotonic() + (min(self._access.timeout, _LONGEST_PATIENCE) if patient else 1)
        pause, drops, redirects = 0.1, 0, 0
        while True:
            try:
                reply = self._send_once(method, uri, body, headers)
            except errors.Dropped:
                drops += 1
                if drops >= _MOST_DROPS or (body and "Password" in body):
                    raise
                continue
            location = reply.header("Location") or ""
            if reply.status in _REDIRECTS and method == "GET" and redirects < 3 and self._is_this_bmc(location):
                uri, redirects = location, redirects + 1
                continue
            not_ready = reply.status in (429, 503) or _DATA_NOT_READY in reply.message_ids
            asked = reply.header("Retry-After") or ""
            wait = max(pause, int(asked)) if asked.isdecimal() else pause
            if not not_ready or reply.message_ids & _NO_FREE_SLOT or time.monotonic() + wait > give_up:
                if reply.status == 503 and patient:
                    self._silences.append(errors.Busy(f"{method} {uri}: {self._quote(reply)}"))
                return reply
            if self._access.cancel.wait(wait):
                raise Cancelled
            pause = min(pause * 2, 4)

    def _send_once(self, method: str, uri: str, body: Any, headers: Mapping[str, str]) -> Reply:
        if self._access.cancel.is_set():
            raise Cancelled
        # A BMC that stops answering halfway must not cost a timeout for each resource that is left.
        if len(silences := self._silences) >= _SILENCES_BEFORE_GIVING_UP:
            raise silences[-1]
        try:
            reply = self.transport.send(method, uri, body, headers)
        except errors.Unreachable as error:
            if not isinstance(error, errors.Dropped):
                self._silences.append(error)
            raise
        if reply.status != 503:
            self._silences = []
        return reply

    def _is_this_bmc(self, location: str) -> bool:
        with suppress(ValueError):
            parts = urlsplit(location)
            return bool(location) and (
                not parts.netloc or Endpoint.parse(f"{parts.scheme}://{parts.netloc}") == self.transport.endpoint
            )
        return False

    def log_in(self) -> dict[str, str]:
        """Returns the headers that prove the login."""
        if self.transport.tokens.are_refused(self._credentials):
            self._drop_dead_token()
        if self._login_failure is None and not self._credentials:
            sessions = link(self.root, "Links", "Sessions")
            with self._logging_in:
                if self._login_failure is None and not self._credentials:
                    self._log_in_once(sessions)
        if self._login_failure:
            raise self._login_failure
        # Another thread may just have dropped them, and a request without any counts as a failed login too.
        return self._credentials or self.log_in()

    def _log_in_once(self, sessions: str | None) -> None:
        try:
            self._credentials = (self._open_session(sessions) if sessions else None) or self.basic_credentials()
        except errors.BmcError as error:
            # Kept, so that parallel reads do not each try the password.
            self._login_failure = error
            raise

    def _open_session(self, sessions: str) -> dict[str, str] | None:
        body = {"UserName": self.login.user, "Password": self.passwords.next().value}
        reply = self._patiently("POST", sessions, body, {})
        if reply.status in _NO_SESSION_SERVICE and self._gives_tokens:
            raise errors.Busy(f"login: {self._quote(reply)}, as from a BMC that is restarting")
        if reply.status in _NO_SESSION_SERVICE:
            return None
        if reply.message_ids & _NO_FREE_SLOT:
            raise errors.Busy(f"no login slot is free: {self._quote(reply)}")
        token, earlier = reply.header(TOKEN_HEADER), self._open_login
        if token:
            # Before anything is written to the journal: with a full disk, the login must still be closed.
            uri = reply.header("Location") or link(reply.body)
            self._open_login = OpenLogin(uri, origin_of(reply.body)) if uri else None
            self._credentials = {TOKEN_HEADER: token}
            self.transport.tokens.revive(self._credentials)
        if token or reply.message_ids & MUST_CHANGE_PASSWORD:
            self.passwords.accepted()
        elif reply.status in (400, 401, 403):
            self.passwords.refused(self._quote(reply))
            return self._open_session(sessions)
        if not token:
            self._checked("login", reply)
            raise errors.Malformed("the login was accepted, but no token came back")
        self._gives_tokens = True
        self._close_left_over(earlier)
        return self._credentials

    def _close_left_over(self, earlier: OpenLogin | None) -> None:
        """That of a killed run, or one whose token was refused, which need not mean that it has ended."""
        if self._open_login is None:
            return
        if self._ledger:
            if left_open := self._ledger.left_open():
                earlier = OpenLogin(*left_open)
            self._ledger.opened(self._open_login.uri, self._open_login.origin)
        if earlier and earlier.uri != self._open_login.uri:
            earlier.close_from_another(self.transport, self._credentials, self.login.user)

    def basic_credentials(self) -> dict[str, str]:
        pair = f"{self.login.user}:{self.passwords.next().value}".encode()
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}

    @contextmanager
    def replacing_password(self, password: Secret) -> Iterator[None]:
        self.passwords.expect(password)
        try:
            yield
        except (errors.Refused, errors.PasswordChangeRequired):
            self.passwords.expect_no_change()
            raise
        finally:
            self.close()

    def rest(self) -> None:
        """Keeps the login but frees the sockets, and forgets every failure except a refused password."""
        self.transport.disconnect()
        if self._silences or not self._credentials:
            # No password goes to a BMC that may be restarting until its service root answers again.
            self._root = None
        self._silences = []
        if not isinstance(self._login_failure, errors.LoginRefused):
            self._login_failure = None

    def close(self) -> None:
        self._log_out()
        self._root = None
        self.rest()

    def _log_out(self) -> None:
        credentials, self._credentials = self._credentials, {}
        if credentials and self._open_login and self._open_login.log_out(self.transport, credentials):
            self._open_login = None
            if self._ledger:
                self._ledger.closed()
