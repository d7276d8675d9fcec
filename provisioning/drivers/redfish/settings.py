"""Changes one setting: the BMC's password, an adapter's port mode, the boot card's mirror or the locator LED."""

from provisioning.drivers.redfish import errors
from provisioning.drivers.redfish.control import Control, job_named_in
from provisioning.drivers.redfish.fields import Resource, identifier, link, links, text
from provisioning.drivers.redfish.oem import dell
from provisioning.drivers.redfish.oem.dell import manager as dell_manager
from provisioning.drivers.redfish.parts import parse_drive
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.session import Session
from provisioning.model.hardware import Controller, NicKind
from provisioning.model.names import spellings
from provisioning.model.secret import Secret
from provisioning.model.section import matches

_LINK_TYPES = {NicKind.INFINIBAND: "IB", NicKind.ETHERNET: "Ethernet"}


def replace_password(control: Control, password: Secret | None = None) -> None:
    """Without a `password`, the site's replaces the factory's. The next login reads it back."""
    session, tree = control.session, control.server().tree
    accounts = tree.members(tree.follow(tree.root, "AccountService"), "Accounts") or []
    account = next((each for each in accounts if text(each, "UserName") == session.login.user), None)
    if account is None:
        raise errors.Refused(f"the BMC lists no account of its own called '{session.login.user}'", 404)
    password = password or session.passwords.in_place_of_the_factory_one()
    with session.replacing_password(password):
        session.patch(account, {"Password": password.value})


def can_replace_password_on_demand(session: Session) -> bool:
    """Nothing is written before the service tag is checked, and until then no login can read it."""
    is_factory_login = session.passwords.uses_the_factory_one and session.login.user == dell_manager.FACTORY_USER
    return is_factory_login and dell.tag_without_login(session.root) is not None


def replace_password_on_demand(control: Control) -> None:
    """For an iDRAC that answers nothing else until then."""
    session = control.session
    control.require_tag(dell.tag_without_login(session.root))
    if session.login.user != dell_manager.FACTORY_USER:
        raise errors.Unsupported(
            "until its password is changed, only the account of the factory's user 'root' is known"
        )
    password = session.passwords.in_place_of_the_factory_one()
    proof, change = session.basic_credentials(), {dell_manager.FACTORY_PASSWORD_ATTRIBUTE: password.value}
    with session.replacing_password(password):
        session.write_with(proof, "PATCH", dell_manager.ATTRIBUTES_URI, {"Attributes": change})


def stage_port_mode(control: Control, port: str, mode: NicKind) -> str | None:
    """Returns the id of the job for the next boot, as `stage_mirror` does."""
    server = control.server()
    tree, holder = server.tree, server.chassis_with("NetworkAdapters") or server.system
    adapters = [
        each for each in tree.members(holder, "NetworkAdapters") or [] if port.startswith(f"{identifier(each)}-")
    ]
    functions = (function for each in adapters for function in tree.members(each, "NetworkDeviceFunctions") or [])
    function = next((each for each in functions if identifier(each) in spellings(port)), None)
    present = function and dell.network_attributes(tree, function)
    settings = tree.follow(present, "@Redfish.Settings", "SettingsObject")
    if settings is None or text(present, "Attributes", "NetworkLinkType") is None:
        raise errors.Unsupported(f"{port} has no NetworkLinkType that the BMC can set")
    return control.stage(settings, {"NetworkLinkType": _LINK_TYPES[mode]})


def controllers_matching(server: Server, pattern: str) -> list[Controller]:
    found = []
    for each in server.tree.members(server.system, "Storage") or []:
        volumes = link(each, "Volumes")
        if volumes and (matches(identifier(each), pattern) or matches(text(each, "Name"), pattern)):
            drives = server.tree.linked(each, "Drives")
            has_volume = bool(server.tree.member_links(each, "Volumes"))
            found.append(
                Controller(identifier(each), has_volume, tuple(map(parse_drive, drives)), volumes, tuple(links(drives)))
            )
    return found


def stage_mirror(control: Control, controller: Controller) -> str | None:
    control.server()
    volume = {"Name": "os", "RAIDType": "RAID1", "@Redfish.OperationApplyTime": "OnReset"}
    drives = {"Drives": [{"@odata.id": each} for each in controller.drive_uris]}
    # Older iDRACs want the drives outside Links.
    return job_named_in(control.create(controller.volumes_uri, volume | {"Links": drives}, volume | drives))


def set_locator(control: Control, *, blinking: bool) -> None:
    server = control.server()
    holders = (server.tree.follow(server.system, "Links", "Chassis"), server.system)
    holder = next((each for each in holders if each and _blinks(each) is not None), None)
    if holder is None:
        raise errors.Unsupported("the BMC offers no locator LED")
    if _blinks(holder) == blinking:
        return
    if isinstance(holder.get("LocationIndicatorActive"), bool):
        control.session.patch(holder, {"LocationIndicatorActive": blinking})
    else:
        # A Dell's LED is Lit when it is at rest.
        control.session.patch(holder, {"IndicatorLED": "Blinking" if blinking else "Lit" if server.is_dell else "Off"})
    if _blinks(control.session.get(str(link(holder)))) != blinking:
        raise errors.Refused("the locator LED does not read back as it was set", 200)


def _blinks(holder: Resource) -> bool | None:
    active, older = holder.get("LocationIndicatorActive"), text(holder, "IndicatorLED")
    if isinstance(active, bool):
        return active
    return None if older is None else older == "Blinking"
