"""Software rollouts and `configure --changed` on lab nodes, whose playbook installs versions and applies no role."""

import json
import re
from functools import partial

import pytest
import yaml

from provisioning.model.node import Node
from provisioning.model.rollout import Group, RolloutPolicy
from provisioning.rules.waves import Availability, candidate, choose_canaries
from tests.fleet import ticket_text
from tests.rollouts import LOGGING_COMMANDS, assert_all_is_well, drained_over_time, in_service, stages
from tests.test_upkeep_crashes import run_until_it_survives

OLD, NEW, BREAKS_NVLINK, SLOW, RAISES_XID = "580.126.16", "580.126.20", "580.999.01", "580.999.02", "580.999.03"
HARMLESS = {"rackctl_disturbs_jobs": False}


def fleet(start_lab, nodes=2, **spec):
    lab = in_service(start_lab, nodes=nodes, outdated=False, **spec)
    lab.edit(rollout={"soak": 0})
    assert lab.run("configure", "--yes").status == 0
    return lab


def set_variables(lab, file="group_vars/all.yml", **variables):
    (lab.folder / file).write_text(yaml.safe_dump(variables))


def roll_out(lab, *planning, go_on=False):
    planned = lab.run("software", "plan", *planning)
    assert planned.status != 2, planned.out
    return lab.run("software", "apply", "--yes", *["--go-on"] * go_on)


def drivers(lab):
    return [each.system.software.driver for each in lab.floor.servers.values()]


def boots(lab):
    return [each.history.posts - 1 for each in lab.floor.servers.values()]


def behind(lab):
    return [each["behind"] for each in lab.run("status").nodes.values()]


def test_a_driver_a_kernel_and_security_updates_take_one_reboot_and_wait_for_the_job(start_lab):
    lab = fleet(start_lab, 3)
    lab.edit(scheduler={"commands": LOGGING_COMMANDS}, deadlines={"drain": 0.3})
    lab.inject("gpu003", "node.runs_job")
    set_variables(lab, nvidia_driver_version=NEW, boot_kernel_version="5.15.0-164-generic")
    assert behind(lab) == [["nvidia_driver", "boot_kernel", "dcgm_exporter"]] * 3

    plan = lab.run("software", "plan", "--security-updates").json["plan"]

    [group] = plan["groups"]
    assert {each["component"]: (each["from"], each["to"]) for each in group["changes"] if not each["role"]} == {
        **dict.fromkeys(("driver", "Fabric Manager"), (OLD, NEW)),
        **dict.fromkeys(("openssl", "libssl3"), ("3.0.2-0ubuntu1.19", "3.0.2-0ubuntu1.20")),
        "kernel": ("5.15.0-160-generic", "5.15.0-164-generic"),
    }
    assert "linux-generic" in plan["cannot_mend"][0]["reason"]
    assert not (lab.folder / "drains").exists()

    result = lab.run("software", "apply", "--yes")

    assert (result.status, list(stages(result).values())) == (1, ["done", "done", "deferred"]), result.out
    assert (drivers(lab), boots(lab), max(map(len, drained_over_time(lab.folder)))) == ([NEW, NEW, OLD], [1, 1, 0], 1)
    assert result.json["findings"][0]["evidence"] == [f"{OLD} is on gpu003", f"{NEW} is on gpu[001-002]"]
    assert lab.run("software", "plan", "--security-updates").json["plan"]["groups"] == [group | {"nodes": "gpu003"}]
    picked = lab.run("health", "--pick", "1").json
    assert (picked["driver"], sorted(picked["picked"] + picked["spares"])) == (NEW, ["gpu001", "gpu002"])
    assert f"1 with driver {OLD}" in lab.run("health", "--pick", "3").json["error"]
    assert_all_is_well(lab)


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        (BREAKS_NVLINK, "nvlink.down"),
        (SLOW, "software.slower"),
        pytest.param(RAISES_XID, "gpu.xid", marks=pytest.mark.slow),
    ],
)
def test_a_bad_driver_touches_the_canary_alone_and_the_tickets_commands_take_it_back(start_lab, driver, cause):
    lab = fleet(start_lab)
    lab.edit(deadlines={"read_back": 0.2})
    set_variables(lab, nvidia_driver_version=driver)

    halted = roll_out(lab)

    assert (stages(halted), halted.causes("gpu001")[0]) == ({"gpu001": "failed", "gpu002": "waiting"}, cause), (
        halted.out
    )
    assert (drivers(lab), lab.report()["drained"]) == ([driver, OLD], ["gpu001"])
    ticket = ticket_text(lab, lab.tickets()[0][0])
    for command in (["configure", "gpu002"], ["reimage", "gpu002"]):
        assert "has halted a rollout" in lab.run(*command, "--yes").json["error"]
    assert "--go-on" in roll_out(lab, "gpu002", "--max-unavailable", "2").json["error"]
    assert stages(roll_out(lab, "gpu001")) == {"gpu001": "failed"}
    way_back = ["rackctl software plan gpu001", "rackctl software apply"]
    assert re.findall("`(.*?)`", halted.json["way_back"]) == way_back
    assert all(f"`{each}`" in ticket.splitlines()[-1] for each in way_back)

    set_variables(lab)
    result = roll_out(lab, "gpu001")

    assert (result.status, stages(result), drivers(lab)) == (0, {"gpu001": "done"}, [OLD, OLD]), result.out
    assert (lab.run("status").states["gpu001"], behind(lab)) == ("ready", [[], []])
    assert {state for _, state, _ in lab.tickets()} == {"closed"}
    assert_all_is_well(lab)


def own_roles(lab, **tasks):
    """They run on the controller, and each leaves a line in a log."""
    for name, more in tasks.items():
        log = {
            "shell": f"echo {name} {{{{ inventory_hostname }}}} >>{lab.folder}/log",
            "name": f"{{{{ {name}_value }}}}",
        }
        files = {
            "tasks/main": [log, *more],
            "defaults/main": {f"{name}_value": "a"},
            "meta/rackctl": {"disturbs_jobs": False},
        }
        for place, content in files.items():
            (path := lab.folder / f"roles/{name}/{place}.yml").parent.mkdir(parents=True)
            path.write_text(json.dumps(content))
    play = {"hosts": "all", "connection": "local", "gather_facts": False}
    (lab.folder / "play.yml").write_text(
        json.dumps([play | {"roles": [{"role": each, "tags": [each]} for each in tasks]}])
    )
    lab.edit(ansible={"playbook": "play.yml"}, rollout={"soak": 0})


def ran(lab):
    """Since the last call."""
    (log := lab.folder / "log").touch()
    lines = log.read_text().splitlines()
    log.unlink()
    return lines


def test_only_the_roles_and_nodes_that_are_behind_are_configured(start_lab):
    lab = in_service(start_lab, nodes=2, outdated=False)
    own_roles(lab, one=[], two=[{"fail": {}, "when": "two_value == 'bad'"}])
    (lab.folder / "host_vars").mkdir()
    assert behind(lab) == [None, None]
    assert (lab.run("configure", "--changed", "--yes").status, len(ran(lab)), behind(lab)) == (0, 4, [[], []])

    idle = lab.run("configure", "--changed")
    assert (idle.status, ran(lab), idle.states) == (0, [], {"gpu001": "ready", "gpu002": "ready"})

    set_variables(lab, "host_vars/gpu002.yml", two_value="bad")
    assert (lab.run("configure", "--changed", "--yes").causes("gpu002"), ran(lab)) == (
        ["configure.failed"],
        ["two gpu002"],
    )
    # With the old value back, the node still has half of the new one.
    set_variables(lab, "host_vars/gpu002.yml")
    assert behind(lab) == [[], ["two"]]
    assert (lab.run("configure", "--changed", "--yes").status, ran(lab), behind(lab)) == (0, ["two gpu002"], [[], []])


def test_a_harmless_change_goes_out_beside_jobs_and_one_that_a_role_defers_gets_a_drain(start_lab):
    lab = in_service(start_lab, nodes=2, outdated=False)
    waits = {
        "debug": {"msg": "Needs a drained node: restart it"},
        "when": "two_value == 'c' and not rackctl_may_disrupt",
    }
    own_roles(lab, one=[], two=[waits])
    lab.run("configure", "--yes")
    lab.edit(scheduler={"commands": LOGGING_COMMANDS})
    lab.inject("gpu002", "node.runs_job")
    ran(lab)
    set_variables(lab, two_value="b")
    lab.run("software", "plan")
    set_variables(lab, two_value="b", one_value="b")
    assert "have changed since the plan was made" in lab.run("software", "apply", "--yes").json["error"]
    set_variables(lab, two_value="b")

    result = lab.run("software", "apply", "--yes")

    assert (result.status, [each["wave"] for each in result.nodes.values()]) == (0, [0, 1]), result.out
    assert (ran(lab), boots(lab), (lab.folder / "drains").exists()) == (["two gpu001", "two gpu002"], [0, 0], False)

    set_variables(lab, two_value="c")
    deferred = roll_out(lab, "gpu001")
    assert (deferred.status, deferred.causes("gpu001"), behind(lab)[0]) == (1, ["software.unfinished"], ["two"])
    assert (roll_out(lab, "gpu001").status, boots(lab), behind(lab)[0]) == (0, [1, 0], [])
    assert lab.run("status").nodes["gpu001"]["findings"] == []
    assert_all_is_well(lab)


def test_a_role_that_fails_on_the_canary_goes_back_by_running_again(start_lab):
    lab = in_service(start_lab, nodes=2, outdated=False)
    own_roles(lab, one=[{"fail": {}, "when": "one_value == 'bad'", "tags": ["part"]}])
    lab.run("configure", "gpu001", "--yes")
    set_variables(lab, one_value="bad")
    assert (roll_out(lab, "gpu001").causes("gpu001"), lab.report()["drained"]) == (["configure.failed"], ["gpu001"])
    # The other node has no fingerprints, so its plan does not name the variable.
    assert "one: one_value" in roll_out(lab, "gpu002").json["error"]
    assert "has halted a rollout" in lab.run("configure", "gpu002", "--tags", "part", "--yes").json["error"]
    assert "has left it half changed" in lab.run("bios", "apply", "gpu001", "--yes", "--go-on").out
    assert "| one: one_value | as it was | changed |" in ticket_text(lab, "gpu001-1").replace("\\", "")

    set_variables(lab)

    assert (roll_out(lab, "gpu001").status, lab.run("status").states["gpu001"], behind(lab)[0]) == (0, "ready", [])
    assert_all_is_well(lab)


def test_a_canary_that_the_playbook_passes_over_does_not_count(start_lab):
    lab = in_service(start_lab, nodes=2, outdated=False)
    own_roles(lab, one=[])
    [play] = json.loads((lab.folder / "play.yml").read_text())
    tasks = [{"debug": {"msg": "Needs a drained node: every role"}}, {"meta": "end_host"}]
    spare = {"block": tasks, "when": "inventory_hostname == 'gpu001'", "tags": ["always"]}
    (lab.folder / "play.yml").write_text(json.dumps([play | {"pre_tasks": [spare], "vars": HARMLESS}]))

    result = roll_out(lab)

    assert (ran(lab), [each["wave"] for each in result.nodes.values()]) == (["one gpu002"], [0, 0]), result.out


def test_a_canary_beside_jobs_proves_nothing_for_the_nodes_that_are_drained():
    group = Group(nodes="", model="m", profile="p", in_service=True, roles=("docker",))
    beside_jobs = candidate(Node("a", ""), group.model_copy(update={"drains": False}))
    fleet = Availability(RolloutPolicy(), 1, set(), lambda _name: False)
    assert [each.name for each in choose_canaries([beside_jobs, candidate(Node("b", ""), group)], fleet)] == ["b"]


@pytest.mark.slow
def test_a_nodes_own_value_is_held_to_the_plan_and_goes_back_like_any_other(start_lab):
    lab = fleet(start_lab, 1)
    lab.edit(deadlines={"read_back": 0.2})
    (lab.folder / "host_vars").mkdir(exist_ok=True)
    pin = partial(set_variables, lab, "host_vars/gpu001.yml")
    pin(nvidia_driver_version=OLD)
    lab.run("configure", "--yes")
    pin(nvidia_driver_version=NEW)
    lab.run("software", "plan")
    pin(nvidia_driver_version=BREAKS_NVLINK)
    assert "have changed since the plan was made" in lab.run("software", "apply", "--yes").json["error"]
    assert stages(roll_out(lab)) == {"gpu001": "failed"}

    pin(nvidia_driver_version=OLD)

    assert (roll_out(lab).status, drivers(lab)) == (0, [OLD])
    pin(nvidia_driver_version=BREAKS_NVLINK)
    assert "whose rollout halted" in roll_out(lab).json["error"]


@pytest.mark.slow
def test_an_edit_to_another_role_does_not_fail_a_node_that_is_being_changed(start_lab):
    lab = in_service(start_lab, outdated=False)
    edits = {"shell": f"echo 'two_value: b' >{lab.folder}/group_vars/rack_r01.yml", "when": "one_value == 'b'"}
    own_roles(lab, one=[edits], two=[])
    (lab.folder / "roles/one/meta/rackctl.yml").unlink()
    # Or `one` would count as using the variable that it writes.
    (tasks := lab.folder / "roles/one/tasks/main.yml").write_text(tasks.read_text().replace("two_v", "two_''v"))
    lab.run("configure", "--yes")
    ran(lab)
    set_variables(lab, one_value="b")

    result = roll_out(lab)

    assert (result.status, ran(lab), boots(lab), behind(lab)) == (0, ["one gpu001"], [1], [["two"]]), result.out
    assert_all_is_well(lab)


def test_an_edit_during_a_rollout_reaches_no_further_node(start_lab):
    lab = in_service(start_lab, nodes=2, outdated=False)
    edits = {"shell": f"echo 'one_value: c' >{lab.folder}/group_vars/rack_r01.yml", "when": "one_value == 'b'"}
    own_roles(lab, one=[edits])
    lab.run("configure", "--yes")
    ran(lab)
    set_variables(lab, one_value="b")

    result = roll_out(lab)

    assert (result.status, ran(lab), stages(result)["gpu002"], behind(lab)) == (
        1,
        ["one gpu001"],
        "deferred",
        [["one"]] * 2,
    )
    assert (result.causes("gpu001"), "changed since the plan was made" in result.out) == (["software.unfinished"], True)
    assert_all_is_well(lab)


def test_a_halted_change_that_every_node_has_can_be_released(start_lab):
    lab = fleet(start_lab, 1)
    lab.edit(deadlines={"read_back": 0.2})
    set_variables(lab, nvidia_driver_version=BREAKS_NVLINK)
    roll_out(lab)
    lab.repair("gpu001")
    lab.run("software", "skip", "gpu001", "--yes")
    assert f"driver {BREAKS_NVLINK}" in lab.run("software", "plan").json["plan"]["halted"]
    assert lab.run("reimage", "gpu001", "--plan").status == 2

    assert lab.run("software", "apply", "--yes", "--go-on").status == 0

    assert lab.run("reimage", "gpu001", "--plan").status == 0


@pytest.mark.slow
def test_killed_at_every_point_it_ends_the_same_within_its_budget(start_lab, tmp_path):
    lab = fleet(start_lab)
    lab.edit(scheduler={"commands": LOGGING_COMMANDS})
    set_variables(lab, nvidia_driver_version=NEW)
    lab.run("software", "plan")

    result = run_until_it_survives(lab, tmp_path / "points", "software", "apply")

    assert (result.status, set(stages(result).values()), behind(lab)) == (0, {"done"}, [[], []]), result.out
    assert (drivers(lab), boots(lab), max(map(len, drained_over_time(lab.folder)))) == ([NEW, NEW], [1, 1], 1)
    passed = (tmp_path / "points").read_text()
    assert [passed.count(each) for each in ("phase", "Ansible", " load ")] == [16, 4, 4]
    assert_all_is_well(lab)


def test_a_sites_playbook_gets_facts_from_a_simulated_node_and_its_templates_are_rendered(start_lab):
    lab = in_service(start_lab, outdated=False)
    copy = {"copy": {"dest": "/etc/own", "content": "{{ ansible_facts.hostname }} {{ greeting }}"}}
    check = {"assert": {"that": "ansible_facts.distribution_release == 'jammy'"}}
    (lab.folder / "own.yml").write_text(json.dumps([{"hosts": "nodes", "become": True, "tasks": [check, copy]}]))
    lab.edit(ansible={"site_playbook": "own.yml"})

    assert "'greeting' is undefined" in lab.run("configure", "--yes").out
    assert lab.run("configure", "--yes", "--var", "greeting=hello").states == {"gpu001": "ready"}
    assert list((lab.folder / "lab/uploads").iterdir()) == []
