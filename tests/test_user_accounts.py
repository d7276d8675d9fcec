"""What the users role decides. Its Molecule scenario runs the real commands."""

import base64
from dataclasses import replace

import pytest

from roles.users.module_utils.account_plan import EXPIRED, Found, Host, Refusal, make_plan, mistakes, read_account

KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()
TRAINER = {"name": "trainer", "uid": 2001}
LOGIN = {"name": "ubuntu", "uid": 1000}
HOST = Host(
    accounts={
        "ubuntu": Found(1000, 1000, "", "/home/ubuntu", "/bin/bash", frozenset({"sudo"})),
        "trainer": Found(2001, 2001, "", "/home/trainer", "/bin/bash", frozenset({"docker", "video"})),
        "remote": Found(5000, 5000, is_local=False),
    },
    gids={"ubuntu": 1000, "trainer": 2001, "docker": 999, "video": 44, "sudo": 27, "remote": 5000},
    shells={"/bin/bash", "/bin/sh"},
    logins={"ubuntu"},
    managed={"trainer": ["docker"], "ubuntu": ["sudo"]},
)
BUSY = replace(HOST, accounts={**HOST.accounts, "trainer": replace(HOST.accounts["trainer"], processes=3)})
LOCK = [("usermod", "--expiredate=1", "trainer"), ("gpasswd", "--delete=trainer", "docker")]


def read(listed):
    return [read_account(each, "/home") for each in listed]


def plan(*listed, groups=(), host=HOST, may_disrupt=False):
    return make_plan(read(listed), groups, host, may_disrupt)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"name": "Trainer"}, "is no name"),
        ({"name": "a,b"}, "is no name"),
        ({"name": "trainer\n"}, "is no name"),
        ({"name": "--system"}, "is no name"),
        ({"name": "ubuntu"}, "ubuntu is listed twice"),
        ({"uid": 0}, "is the system's"),
        ({"uid": 65534}, "is the system's"),
        ({"uid": 1000}, "ubuntu and trainer have the same uid, 1000"),
        ({"uid": 3000}, "research and trainer have the same gid, 3000"),
        ({"comment": "a:b"}, "no colon"),
        ({"home": "/home/../etc"}, "plain path"),
        ({"shell": "bash"}, "plain path"),
        ({"ssh_keys": [KEY, KEY[:-4]]}, "key 2 of trainer is not a whole public key"),
        ({"ssh_keys": [f"{KEY}\n{KEY}"]}, "key 1"),
        ({"ssh_keys": [KEY.replace("ssh-ed25519", "ssh-rsa")]}, "key 1"),
        ({"ssh_keys": ["~/.ssh/id_ed25519.pub"]}, "key 1"),
    ],
)
def test_a_mistake_in_the_list_is_named(change, saying):
    [found] = mistakes(read([LOGIN, TRAINER | change]), [("research", 3000)])
    assert saying in found
    assert not any(key in found for key in change.get("ssh_keys", ()))


def test_a_key_may_have_options_a_comment_and_a_line_end():
    keys = [KEY, f"{KEY} laptop of é\r\n", f'from="192.0.2.0/24",no-pty {KEY}']
    assert mistakes(read([TRAINER | {"ssh_keys": keys}]), []) == []


@pytest.mark.parametrize(
    ("listed", "groups", "saying"),
    [
        (TRAINER | {"uid": 2005}, [], "trainer has the uid 2001 on this host, not 2005"),
        (TRAINER | {"uid": 2005, "state": "absent"}, [], "trainer has the uid 2001"),
        ({"name": "first", "uid": 1000}, [], "the uid 1000 of first belongs to ubuntu"),
        (TRAINER, [("docker", 3000)], "docker has the gid 999 on this host"),
        (TRAINER, [("research", 5000)], "the gid 5000 of research belongs to remote"),
        (TRAINER | {"group": "video"}, [], "primary group of trainer has the gid 2001"),
        (TRAINER | {"group": "reserch"}, [], "'reserch', does not exist"),
        ({"name": "remote", "uid": 5000}, [], "directory service"),
        (LOGIN | {"state": "absent"}, [], "the login that rackctl uses"),
    ],
)
def test_a_clash_with_the_host_is_refused(listed, groups, saying):
    with pytest.raises(Refusal, match=saying):
        plan(listed, groups=groups, may_disrupt=True)


def test_an_account_that_leaves_the_list_is_locked_and_keeps_the_groups_that_others_gave_it():
    made = plan(may_disrupt=True)
    assert (made.commands, made.left, made.managed) == (LOCK, [], {"trainer": [], "ubuntu": ["sudo"]})


@pytest.mark.parametrize(("host", "may_disrupt"), [(HOST, False), (BUSY, True)])
def test_an_absent_account_is_only_locked_while_a_job_may_need_it(host, may_disrupt):
    made = plan(TRAINER | {"state": "absent"}, host=host, may_disrupt=may_disrupt)
    assert (made.commands, made.left) == (LOCK, ["delete the account trainer, which is locked"])
    assert bool(made.troubles) == (host is BUSY)


def test_an_absent_account_is_deleted_without_its_files_on_a_drained_node():
    assert plan(TRAINER | {"state": "absent"}, may_disrupt=True).commands == [("userdel", "trainer")]


def test_an_account_that_returns_is_unlocked():
    host = replace(HOST, accounts={"trainer": replace(HOST.accounts["trainer"], expires=EXPIRED)})
    assert plan(TRAINER | {"groups": ["docker"]}, host=host).commands == [("usermod", "--expiredate=", "trainer")]


def test_a_new_home_waits_for_a_drain():
    moved = TRAINER | {"groups": ["docker"], "home": "/shared/trainer"}
    assert (plan(moved).commands, len(plan(moved).left)) == ([], 1)
    assert plan(moved, may_disrupt=True).commands == [("usermod", "--home=/shared/trainer", "trainer")]


def test_nothing_is_taken_from_the_login_that_rackctl_uses():
    made = plan(TRAINER | {"groups": ["docker"]}, LOGIN | {"shell": "/bin/sh", "home": "/gone"}, may_disrupt=True)
    assert made.commands == []
    assert made.troubles == ["rackctl logs in as ubuntu, so it keeps /bin/bash and /home/ubuntu. List those"]


def test_a_group_that_the_host_lacks_is_a_warning():
    made = plan(TRAINER | {"groups": ["docker", "render"]})
    assert (made.commands, len(made.troubles)) == ([], 1)
