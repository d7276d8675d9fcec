"""Replaces a BMC's factory password with the site's."""

from provisioning.drivers.redfish import dell, errors
from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.fields import text

# No link can be followed until the password is changed. The factory's user is in the second slot.
_WHILE_FORCED = "/redfish/v1/Managers/iDRAC.Embedded.1/Oem/Dell/DellAttributes/iDRAC.Embedded.1"


def replace_password(control: Control) -> None:
    """The next login reads it back."""
    session, tree = control.session, control.server().tree
    accounts = tree.members(tree.follow(tree.root, "AccountService"), "Accounts") or []
    account = next((each for each in accounts if text(each, "UserName") == session.login.user), None)
    if account is None:
        raise errors.Refused(f"the BMC lists no account of its own called '{session.login.user}'", 404)
    with session.replacing_password():
        control.patch(account, {"Password": session.login.password.value})


def replace_password_on_demand(control: Control) -> None:
    """For an iDRAC that answers nothing else until then."""
    session = control.session
    control.require_tag(dell.tag_without_login(session.root))
    if session.login.user != "root":
        raise errors.Unsupported(
            "until its password is changed, only the account of the factory's user 'root' is known"
        )
    proof = session.basic_credentials()
    with session.replacing_password():
        session.write_with(
            proof, "PATCH", _WHILE_FORCED, {"Attributes": {"Users.2.Password": session.login.password.value}}
        )
