"""Which of the site's passwords a BMC has, without storing any of them."""

import hashlib
from dataclasses import dataclass
from itertools import count

from provisioning.model.secret import Login, Secret


def mark_of(password: Secret, salt: int) -> int:
    """One byte of a hash. It tells two known passwords apart, and every 256th guess at one fits it too."""
    return hashlib.sha256(f"rackctl {salt} {password.value}".encode(errors="surrogateescape")).digest()[0]


def salt_for(one: Secret, other: Secret) -> int:
    """The first that gives them different marks. A salt for each BMC would give away a byte for each."""
    assert one != other
    return next(salt for salt in count() if mark_of(one, salt) != mark_of(other, salt))


@dataclass(frozen=True)
class PasswordNote:
    salt: int = 0
    has: int | None = None
    """The mark of the password to send first. None for the factory's."""
    had: int | None = None
    """That of the one before it."""
    is_sure: bool = False
    """It cannot have the site's other password."""
    is_changing: bool = False
    """A new password may have been written, and no login has worked since."""

    def rank(self, password: Secret) -> int:
        """The likelier, the lower."""
        mark = mark_of(password, self.salt)
        return 0 if mark == self.has else 2 if mark == self.had else 1

    def has_the_new(self, login: Login) -> bool:
        """A note from an earlier rotation can fit both passwords by chance."""
        new = login.new_password
        return self.is_sure and new is not None and self.rank(new) == 0 and self.rank(login.password) != 0

    def has_replaced_all_of(self, login: Login) -> bool:
        return self.is_sure and all(self.rank(each) == 2 for each in login.site_passwords)

    def is_covered_by(self, login: Login) -> bool:
        """If not, the BMC may have a password that the site got after this login was read."""
        if self.is_changing and login.new_password is None:
            return False
        return self.has is None or any(self.rank(each) == 0 for each in login.site_passwords)
