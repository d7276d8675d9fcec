"""The two ends of a login: which password to send, and how to log out."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.fields import Resource, text
from provisioning.drivers.redfish.transport import Transport
from provisioning.model.errors import RackctlError
from provisioning.model.password_note import PasswordNote, mark_of, salt_for
from provisioning.model.protocols import PasswordMemory
from provisioning.model.secret import Login, Secret

_LOGOUT_SECONDS = 20
_LOGOUT_ATTEMPTS = 6


class Passwords:
    """Chooses among a BMC's possible passwords, so that none is refused twice and no third failure follows."""

    def __init__(self, login: Login, endpoint: str, memory: PasswordMemory | None) -> None:
        self._login, self._endpoint, self._memory = login, endpoint, memory
        self._note = memory.note(endpoint) if memory else None
        self._untried = self._two_likeliest()
        self._factory_was_refused = False

    def _two_likeliest(self) -> list[Secret]:
        login, note = self._login, self._note or PasswordNote()
        sites = sorted(login.site_passwords, key=note.rank)
        if login.factory_password is None:
            return sites
        was_replaced = self._memory is not None and self._memory.was_replaced(self._endpoint)
        if login.new_password and (note.is_changing or (was_replaced and not note.is_sure)):
            return sites
        return [sites[0], login.factory_password] if was_replaced else [login.factory_password, sites[0]]

    @property
    def uses_the_factory_one(self) -> bool:
        return self._untried[:1] == [self._login.factory_password]

    @property
    def uses_the_new_one(self) -> bool:
        return self._untried[:1] == [self._login.new_password]

    def in_place_of_the_factory_one(self) -> Secret:
        """During a rotation, the new password once a canary has passed with it."""
        login = self._login
        if login.new_password and self._memory and any(of.has_the_new(login) for of in self._memory.notes().values()):
            return login.new_password
        return login.password

    def next(self) -> Secret:
        if self._login.lacks_site_password and self._memory and self._memory.was_replaced(self._endpoint):
            raise RackctlError(
                f"The BMC at {self._endpoint} has the site's password. Set the variable that bmc.password names."
            )
        if self._note and self._note.has_replaced_all_of(self._login):
            raise errors.LoginRefused(
                "no password was sent, since `bmc password` has replaced the only one that this command can read; "
                "name the new one as bmc.new_password in site.yml"
            )
        if self._memory and (seconds := self._memory.seconds_until_safe(self._endpoint)):
            raise errors.Busy(f"two logins were just refused, and for {seconds:.0f} s a third could block this host")
        return self._untried[0]

    def refused(self, answer: str) -> None:
        """Raises LoginRefused if no password is left."""
        login, note, was_factory = self._login, self._note or PasswordNote(), self.uses_the_factory_one
        self._factory_was_refused |= was_factory
        refused, self._untried = self._untried[:1], self._untried[1:]
        others = [] if was_factory else [each for each in login.site_passwords if each not in refused]
        if self._memory:
            self._memory.count_refusal(self._endpoint)
        # The next command begins with one that this command did not get to.
        self._remember(replaced=was_factory or bool(others and self._factory_was_refused))
        if others and refused:
            self._set_note(others[0], refused[0], is_changing=note.is_changing)
        elif was_factory and self._note and note.has is None:
            self._store(replace(note, is_sure=False))
        if not self._untried:
            both = ", with the site's old and new passwords" if login.new_password else ""
            both = ", with the site's password and the factory's" if self._factory_was_refused else both
            raise errors.LoginRefused(f"the login of '{login.user}' was refused{both}: {answer}")

    def accepted(self) -> None:
        self._remember(replaced=not self.uses_the_factory_one)
        if self._untried:
            self._set_note(None if self.uses_the_factory_one else self._untried[0], is_sure=True)

    def expect(self, password: Secret) -> None:
        """Goes on disk before the change, so that whatever happens to it, one of two known passwords works."""
        present = self._untried[0]
        self._untried, self._factory_was_refused = [password, present], False
        self._remember(replaced=not self.uses_the_factory_one)
        if self._login.factory_password in self._untried:
            self._set_note(None if self.uses_the_factory_one else password, is_sure=True)
        else:
            self._set_note(password, present, is_changing=True)

    def expect_no_change(self) -> None:
        self.expect(self._untried[1])

    def _remember(self, *, replaced: bool) -> None:
        if self._memory and self._login.factory_password:
            self._memory.set_replaced(self._endpoint, replaced)

    def _set_note(
        self, has: Secret | None, had: Secret | None = None, *, is_sure: bool = False, is_changing: bool = False
    ) -> None:
        login, before = self._login, self._note or PasswordNote()
        if not (login.new_password or self._note):
            return
        salt = salt_for(login.password, login.new_password) if login.new_password else before.salt
        mark = mark_of(has, salt) if has else None
        is_the_same = (before.salt, before.has) == (salt, mark) and (before.is_sure or has == login.new_password)
        kept = before.had if is_the_same else None
        self._store(PasswordNote(salt, mark, mark_of(had, salt) if had else kept, is_sure, is_changing))

    def _store(self, note: PasswordNote) -> None:
        if self._memory and note != self._note:
            self._memory.set_note(self._endpoint, note)
        self._note = note


def origin_of(login: Resource | None) -> str:
    """When and from where a login was made. iDRAC9 6.x gives no time."""
    return " ".join(filter(None, (text(login, "CreatedTime"), text(login, "ClientOriginIPAddress"))))


@dataclass(frozen=True)
class OpenLogin:
    """It is closed with its own token, or with that of the next login if its own is lost or refused."""

    uri: str
    origin: str

    def log_out(self, transport: Transport, credentials: Mapping[str, str]) -> bool:
        """Whether the BMC has answered. Nothing is sent with a token that it has refused."""
        timeout = min(transport.access.timeout, _LOGOUT_SECONDS)
        for attempt in range(_LOGOUT_ATTEMPTS):
            try:
                if transport.send("DELETE", self.uri, None, credentials, timeout).status < 500:
                    return True
            except errors.Dropped:
                pass
            except errors.BmcError:
                return False
            time.sleep(0.1 * 2**attempt)
        return False

    def close_from_another(self, transport: Transport, credentials: Mapping[str, str], user: str) -> None:
        """Login numbers are reused after a restart, so the user and the origin must match too."""
        with suppress(errors.BmcError):
            found = transport.send("GET", self.uri, None, credentials).body
            if self.origin and (text(found, "UserName"), origin_of(found)) == (user, self.origin):
                transport.send("DELETE", self.uri, None, credentials)
