"""`up` from end to end, on nodes that are good, odd or someone's."""

import json
import os
import pty
import signal
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from provisioning.lab import faults
from provisioning.lab.floor import static_address
from tests.harness import BIN, finish, rackctl, wait_until
from tests.stopped_time import time_stopping_at


def assert_installed_once(lab, *names):
    for name in names:
        history, record = lab.server(name).history, lab.record(name)
        assert (history.installs, history.wiped) == (1, {"BOSS"}), name
        assert (record.hostname, record.status, record.power_type, record.series) == (
            name,
            "Deployed",
            "manual",
            "jammy",
        )
    assert lab.report()["violations"] == []


@pytest.mark.parametrize(("idrac", "method"), [(9, "pxe"), (9, "http"), (8, "pxe"), (10, "pxe")])
def test_brings_nodes_to_ready_and_then_changes_nothing(start_lab, idrac, method):
    lab = start_lab(nodes=2, idrac=idrac)
    lab.edit("profiles/xe9680.yml", boot={"method": method})

    result = lab.up()

    assert result.status == 0, result.out
    assert [(each["step"], each["state"], each["findings"]) for each in result.json["nodes"]] == [
        ("ready", "ready", [])
    ] * 2
    assert_installed_once(lab, "gpu001", "gpu002")
    for server in lab.floor.servers.values():
        assert server.bios.network_port("PxeDev1" if method == "pxe" else "HttpDev1") == server.build.cabled_port
        assert (len(server.jobs), server.history.enlisted_itself, len(server.history.power_ons)) == (1, 0, 4)
    assert lab.record("gpu001").address == static_address(1)
    assert "neither applied nor rehearsed" in result.err
    assert (lab.folder / ".rackctl").stat().st_mode & 0o777 == 0o700
    before = lab.report()
    assert lab.up().json["nodes"] == lab.run("status").standing == result.json["nodes"]
    assert lab.report() == before


def test_no_quirk_stops_a_good_node(start_lab):
    # These need a second attempt, and have their own test.
    slow = ("quirk.needs_ac_cycle", "quirk.needs_bmc_restart", "quirk.mirror_down_once")
    names = {
        f"gpu{number:03}": quirk for number, quirk in enumerate((each for each in faults.QUIRKS if each not in slow), 1)
    }
    lab = start_lab(nodes=len(names), faults=list(names.items()))
    # Ten lost replies in a row are one outage, which a busy machine draws out.
    lab.edit(deadlines={"outage": 600})
    of = {quirk.removeprefix("quirk."): name for name, quirk in names.items()}
    enlisted_as = lab.record(of["self_enlisted"]).system_id

    result = lab.up()

    assert result.states == dict.fromkeys(names, "ready"), result.out
    assert_installed_once(lab, *names)
    assert len(lab.floor.region.records) == len(names)
    assert lab.record(of["self_enlisted"]).system_id == enlisted_as
    assert result.causes(of["self_enlisted"], "warning") == ["maas.self_enlisted"]
    assert len(lab.server(of["pxe_disabled"]).jobs) == 2
    assert len(lab.server(of["loses_replies"]).jobs) == 1


def test_holds_machines_that_may_be_someones(start_lab):
    lab = start_lab(nodes=2, faults=[("gpu001", "node.in_use"), ("gpu002", "node.in_use_in_maas")])

    held = lab.up()

    assert (held.status, set(held.states.values()), lab.tickets()) == (1, {"held"}, [])
    assert (held.causes("gpu001"), held.causes("gpu002")) == (["node.in_use"], ["node.in_use_in_maas"])
    lab.do(lab.server("gpu001").power_off)
    assert lab.up().states["gpu001"] == "held"
    assert lab.bmc("gpu001").traffic.writes == lab.bmc("gpu002").traffic.writes == lab.floor.maas.writes == []

    lab.repair("gpu001")
    lab.do(lab.server("gpu001").power_on)
    assert lab.up("--take-over", "gpu[001-002]").states == {"gpu001": "ready", "gpu002": "held"}
    assert_installed_once(lab, "gpu001")


def test_a_failed_node_that_somebody_then_deployed_is_held(start_lab):
    lab = start_lab(faults=[("gpu001", "install.failed")])
    assert lab.up().states == {"gpu001": "failed"}
    lab.inject("gpu001", "node.in_use_in_maas")
    result = lab.up()
    assert (result.states, result.causes("gpu001")) == ({"gpu001": "held"}, ["node.in_use_in_maas"])
    assert lab.report()["violations"] == []


def test_a_ready_node_is_never_reinstalled_and_a_lost_journal_reinstalls_nothing(start_lab):
    lab = start_lab()
    assert lab.up().status == 0
    (lab.folder / ".rackctl").rename(lab.folder / "kept")
    assert lab.up("--take-over", "gpu001").states == {"gpu001": "held"}
    (lab.folder / ".rackctl").rename(lab.folder / "second")
    (lab.folder / "kept").rename(lab.folder / ".rackctl")
    lab.do(lambda: lab.floor.region.release(lab.record(), erase=False))
    lab.up("--take-over", "gpu001")
    assert (lab.server().history.installs, lab.record().status) == (1, "Ready")


def test_shows_its_plan_and_asks(start_lab):
    lab = start_lab(nodes=2)
    planned, unanswered, declined = lab.run("up", "--plan"), lab.run("up"), lab.run("up", answer="n\n")
    assert (planned.status, planned.json["plan"]) == (0, {"gpu001": "start", "gpu002": "start"})
    assert (unanswered.status, declined.status) == (2, 2)
    assert "--yes" in unanswered.json["error"]
    assert "gpu[001-002]" in declined.err
    assert (lab.bmc().traffic.requests, lab.floor.maas.writes) == (0, [])
    assert lab.run("up", "gpu002", answer="y\n").states == {"gpu002": "ready"}
    assert lab.bmc("gpu001").traffic.requests == 0


def test_hold_stops_a_node_in_mid_run_and_release_lets_it_go_on(start_lab):
    lab = start_lab(nodes=2)
    assert lab.run("hold", "gpu002", "--reason", "wrong rack", "--yes").states == {"gpu002": "held"}
    with time_stopping_at(lab, lambda: lab.server().history.power_ons):
        process = lab.spawn_up()
        wait_until(lambda: lab.server().history.power_ons)
        assert lab.run("status").states == {"gpu001": "running", "gpu002": "held"}
        assert "gpu001 is locked by `up`" in lab.run("bmc", "power", "off", "gpu001", "--yes").err
        lab.run("hold", "gpu001", "--yes")

    stopped = finish(process)

    assert (stopped.status, set(stopped.states.values())) == (0, {"held"})
    assert "wrong rack" in stopped.nodes["gpu002"]["findings"][0]["evidence"][0]
    assert lab.bmc("gpu002").traffic.requests == 0
    assert set(lab.run("hold", "--state", "held", "--release", "--yes").states.values()) == {"pending"}
    assert set(lab.up().states.values()) == {"ready"}
    assert_installed_once(lab, "gpu001", "gpu002")


def hang_in_configure(playbook, pid_file):
    hang = {"ansible.builtin.shell": f"echo $$ > {pid_file}; sleep 3000"}
    playbook.write_text(json.dumps([{"hosts": "all", "connection": "local", "gather_facts": False, "tasks": [hang]}]))


def is_running(pid_file):
    return Path("/proc", pid_file.read_text().strip(), "cwd").exists()


def test_ansible_ends_with_a_run_that_is_killed(start_lab):
    lab = start_lab()
    hang_in_configure(lab.folder / "lab/playbook.yml", started := lab.folder / "started")
    process = lab.spawn_up()
    wait_until(lambda: started.exists() and started.read_text() and is_running(started))
    process.kill()
    assert finish(process).status == -signal.SIGKILL
    wait_until(lambda: not is_running(started), 30)


@pytest.mark.parametrize("step", ["prepare", "configure"])
def test_ctrl_c_logs_out_and_the_next_run_goes_on(start_lab, step):
    lab = start_lab(nodes=2)
    playbook = lab.folder / "lab/playbook.yml"
    usual, started = playbook.read_text(), lab.folder / "started"
    hang_in_configure(playbook, started)
    is_in_the_step = (lambda: lab.server().jobs) if step == "prepare" else started.exists
    with time_stopping_at(lab, is_in_the_step):
        process = lab.spawn_up()
        wait_until(is_in_the_step)

        process.send_signal(signal.SIGINT)

        assert finish(process).status == 130
    if step == "configure":
        wait_until(lambda: not is_running(started), 30)
    assert lab.report()["violations"] == []
    assert set(lab.run("status").states.values()) == {"pending"}
    playbook.write_text(usual)
    assert set(lab.up().states.values()) == {"ready"}
    assert_installed_once(lab, "gpu001", "gpu002")


def test_keeps_to_the_limits(start_lab):
    lab = start_lab(nodes=3)
    lab.edit(limits={"installs": 1, "power_ons_per_rack": 1, "power_on_window": 1.5})
    process, most_installs = lab.spawn_up(), set()

    def watch():
        most_installs.add(lab.do(lambda: sum(each.status == "Deploying" for each in lab.floor.region.records.values())))
        return process.poll() is not None

    wait_until(watch, 300)
    assert set(finish(process).states.values()) == {"ready"}
    assert max(most_installs) == 1
    times = sorted(at for server in lab.floor.servers.values() for at in server.history.power_ons)
    # One window is allowed for the way from the permission to the BMC.
    assert sum(later - earlier for earlier, later in pairwise(times)) >= (len(times) - 2) * 1.5


def test_rides_out_a_restart_of_maas(start_lab):
    lab = start_lab()
    process = lab.spawn_up()
    wait_until(lambda: lab.server().history.commissionings)
    lab.floor.region.setup.is_down, asked = True, lab.floor.maas.requests
    wait_until(lambda: lab.floor.maas.requests > asked + 5)
    lab.floor.region.setup.is_down = False
    assert finish(process).states == {"gpu001": "ready"}
    assert_installed_once(lab, "gpu001")


def test_secrets_reach_no_file_or_output_and_text_stays_text(start_lab):
    lab = start_lab(nodes=2, faults=[("gpu002", "psu.failed")])
    password, key = lab.floor.login[1], lab.floor.api_key
    for name in ("bmc-password", "maas-api-key"):
        (lab.folder / "lab" / name).unlink()
    lab.edit(bmc={"password": {"env": "MY_BMC"}}, maas={"api_key": {"env": "ANSIBLE_LOOKING_NAME"}})
    lab.replace_in_sheet("r01", "{{ 7*7 }} <b>|\x1b[2J")
    spy = {"content": "{{ rackctl_rack }} {{ lookup('pipe', 'env') }}", "dest": str(lab.folder / "seen")}
    play = {"hosts": "all", "connection": "local", "gather_facts": False, "tasks": [{"ansible.builtin.copy": spy}]}
    with (lab.folder / "lab/playbook.yml").open("a") as playbook:
        playbook.write(f"- {json.dumps(play)}\n")

    result = lab.up(env={"MY_BMC": password, "ANSIBLE_LOOKING_NAME": key})

    assert result.states == {"gpu001": "ready", "gpu002": "failed"}, result.out
    written = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    assert [
        each for each in (password, *key.split(":")) if each.encode() in written or each in result.out + result.err
    ] == []
    assert (lab.folder / "seen").read_text().startswith("{{ 7*7 }} <b>|")
    ticket = (lab.folder / ".rackctl/tickets/gpu002-1.md").read_text()
    assert r"| gpu002 | {{ 7\*7 }} \<b\>\| \[2J, 7 |" in ticket
    assert "\x1b" not in ticket + rackctl("tickets", "list", "--site", lab.folder).out


def test_progress_is_live_on_a_terminal(start_lab):
    lab = start_lab(nodes=2, speed=600)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [BIN / "rackctl", "up", "-y", "--site", lab.folder], stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # noqa: PTH123
            while True:
                screen += terminal.read(65536)
    assert process.returncode == 0
    assert b"\x1b[2K" in screen
    assert b"running" in screen
    assert b"2 ready." in screen


def test_a_machine_that_somebody_takes_in_mid_run_is_left_alone(start_lab):
    lab = start_lab()
    with time_stopping_at(lab, lambda: lab.server().is_on):
        process = lab.spawn_up()
        wait_until(lambda: lab.server().is_on)
        lab.inject("gpu001", "node.in_use_in_maas")
    assert (finish(process).states, lab.report()["violations"]) == ({"gpu001": "held"}, [])


def test_a_running_machine_is_remembered_even_if_it_fails_for_another_reason(start_lab):
    lab = start_lab(faults=[("gpu001", "node.in_use")])
    clash = lab.do(lab.floor.region.create, "gpu001", ["02:00:00:00:00:99"], "manual")
    assert lab.up().causes("gpu001") == ["maas.record_conflict"]
    lab.do(lab.floor.region.delete, clash)
    lab.do(lab.server().power_off)
    assert (lab.up().states, lab.report()["violations"]) == ({"gpu001": "held"}, [])
