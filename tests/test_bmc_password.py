"""`bmc password`: the canary, crashes, refusals, and the other commands during a rotation."""

from contextlib import suppress

import pytest

from provisioning.drivers.redfish.errors import LoginRefused
from provisioning.drivers.redfish.login import Passwords
from provisioning.journal.journal import Journal
from provisioning.model.password_note import PasswordNote, mark_of, salt_for
from provisioning.model.secret import Login, Secret
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from tests.test_upkeep_crashes import run_until_it_survives

pytestmark = pytest.mark.skips_waits
NEW, NEWER = "second-Password-2", "third-Password-3"


def name_the_new(lab, password=NEW, file="new-password"):
    (lab.folder / file).write_text(password)
    lab.edit(bmc={"new_password": {"file": file}})


def rotate(lab, *nodes, **how):
    return lab.run("bmc", "password", *(nodes or ["--state", "pending"]), "--yes", **how)


def passwords(lab):
    return [each.service.login[1] for each in lab.floor.bmcs.values()]


def refusals(lab):
    return [each.service.traffic.passwords_refused for each in lab.floor.bmcs.values()]


def assert_nothing_leaked(lab, *results):
    kept = b"".join(path.read_bytes() for path in (lab.folder / ".rackctl").rglob("*") if path.is_file())
    said = "".join(each.out + each.err for each in results).encode()
    assert [each for each in (lab.floor.login[1], NEW, NEWER) if each.encode() in kept + said] == []
    assert lab.report()["violations"] == []


def test_two_rotations_beside_other_commands(start_lab):
    faults = [("gpu001", "node.runs_job"), ("gpu002", "quirk.loses_replies"), ("gpu003", "bmc.logins_outlive_password")]
    lab = start_lab(nodes=3, installed=True, faults=faults)
    old = lab.floor.login[1]
    assert "names no new password" in rotate(lab).json["error"]

    with Context(load_site(lab.folder)) as running:
        running.bmc_logins(running.site.nodes)

        def running_command_reads_all():
            for node in running.site.nodes:
                with running.reading_bmc(node) as bmc:
                    assert bmc.power() == "on"

        lab.edit(bmc={"new_password": {"env": "NEW_ONE"}})
        assert "cannot see a variable" in rotate(lab, env={"NEW_ONE": NEW}).json["error"]
        name_the_new(lab)
        plan = lab.run("bmc", "password", "gpu[001-002]", "--plan").json["plan"]
        assert (plan, passwords(lab)) == ({"gpu001": "canary", "gpu002": "change"}, [old] * 3)

        partly = rotate(lab, "gpu[001-002]")
        assert (partly.status, partly.json["old_password_needed_by"]) == (0, ["gpu003"])
        assert passwords(lab) == [NEW, NEW, old]
        assert lab.run("bmc", "power", "status").status == 0
        running_command_reads_all()
        assert rotate(lab).json["old_password_needed_by"] == []

        lab.edit(bmc={"password": {"file": "new-password"}})
        name_the_new(lab, NEWER, "newer-password")
        again = rotate(lab, "gpu003")
        assert (again.json["old_password_needed_by"], passwords(lab)) == (["gpu001", "gpu002"], [NEW, NEW, NEWER])
        running_command_reads_all()
        assert Secret(NEWER) in running.secrets

    assert refusals(lab) == [0, 0, 0]
    assert [each.history.power_ons for each in lab.floor.servers.values()] == [[], [], []]
    assert_nothing_leaked(lab, partly, again)


@pytest.mark.parametrize(
    ("fault", "cause", "has"),
    [
        ("bmc.strict_passwords", "bmc.password_not_changed", "old"),
        ("bmc.ignores_password", "bmc.password_not_changed", "old"),
        ("bmc.cuts_password", "bmc.login_refused", None),
    ],
)
def test_a_failed_canary_stops_the_rest(start_lab, fault, cause, has):
    lab = start_lab(nodes=3, faults=[("gpu001", "bmc.unreachable"), ("gpu002", fault)])
    name_the_new(lab)
    result = rotate(lab)
    assert [result.causes(name) for name in result.nodes] == [["bmc.unreachable"], [cause], ["node.skipped"]]
    assert (result.status, result.nodes["gpu002"]["password"], lab.bmc("gpu003").traffic.requests) == (1, has, 0)
    assert (len(lab.bmc("gpu002").traffic.writes), len(result.json["old_password_needed_by"])) == (1, 3)
    assert_nothing_leaked(lab, result)
    if has is None:
        assert next(iter(lab.run("bmc", "password", "gpu[001-003]", "--plan").json["plan"])) == "gpu002"


def test_no_crash_leaves_a_password_unknown(start_lab, tmp_path):
    lab = start_lab(nodes=1)
    name_the_new(lab)
    result = run_until_it_survives(lab, tmp_path / "points", "bmc", "password", "gpu001")
    assert (result.status, result.json["old_password_needed_by"], passwords(lab)) == (0, [], [NEW])
    assert ((tmp_path / "points").read_text().count("PATCH"), refusals(lab)) == (2, [1])
    assert_nothing_leaked(lab, result)


def test_a_password_waits_for_the_commands_that_are_logged_in(start_lab):
    lab = start_lab(nodes=1)
    name_the_new(lab)
    with Context(load_site(lab.folder)) as running, running.reading_session(running.site.nodes[0]):
        assert (rotate(lab).causes("gpu001"), lab.bmc().traffic.requests) == (["bmc.busy"], 0)


FACTORY, OLD, FRESH = Secret("factory"), Secret("old"), Secret("new")
ALL_THREE = Login("root", OLD, FACTORY, new_password=FRESH)


@pytest.fixture
def memory(tmp_path):
    with Journal(tmp_path) as journal:
        yield journal.password_log(window=-1)


def tried_until(actual, memory, login=ALL_THREE):
    """By one command."""
    choice, tried = Passwords(login, "bmc", memory), []
    with suppress(LoginRefused):
        while actual not in tried:
            tried.append(choice.next())
            choice.accepted() if tried[-1] == actual else choice.refused("401")
    return tried


def test_with_three_passwords_a_command_tries_two_and_the_next_finds_the_third(memory):
    assert [tried_until(FRESH, memory) for _ in range(3)] == [[FACTORY, OLD], [FRESH], [FRESH]]
    # A new board.
    assert tried_until(FACTORY, memory) == [FRESH, FACTORY]


def test_a_password_that_is_known_to_be_replaced_is_not_sent(memory):
    assert tried_until(FRESH, memory, Login("root", OLD, new_password=FRESH)) == [OLD, FRESH]
    assert tried_until(FRESH, memory, Login("root", OLD)) == []
    assert tried_until(FRESH, memory, Login("root", FRESH)) == [FRESH]


def test_a_new_bmc_gets_the_new_password_only_once_a_canary_has_it(memory):
    assert Passwords(ALL_THREE, "another", memory).in_place_of_the_factory_one() == OLD
    tried_until(FRESH, memory, Login("root", OLD, new_password=FRESH))
    assert Passwords(ALL_THREE, "another", memory).in_place_of_the_factory_one() == FRESH


def test_a_new_password_with_the_mark_of_the_old_one_is_told_apart(memory):
    twin = next(each for each in map(Secret, map(str, range(9999))) if mark_of(each, 0) == mark_of(OLD, 0))
    login = Login("root", OLD, new_password=twin)
    memory.set_note("bmc", PasswordNote(0, mark_of(OLD, 0), is_sure=True))
    assert (memory.note("bmc").has_the_new(login), salt_for(OLD, twin) > 0) == (False, True)
    assert [tried_until(twin, memory, login) for _ in range(2)] == [[OLD, twin], [twin]]
