"""`configure`, `adopt` and a site's own playbook."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from roles.rackctl.module_utils.reports import reported
from tests.harness import BIN, rackctl


def own_playbook(lab, *tasks, **play):
    local = {"connection": "local", "gather_facts": False, "vars": {"ansible_python_interpreter": str(BIN / "python")}}
    (lab.folder / "own.yml").write_text(json.dumps([{"hosts": "all", **local, **play, "tasks": tasks}]))
    lab.edit(ansible={"site_playbook": "own.yml"})


def leave_a_file(name, content="x"):
    copy = {"dest": f"{{{{ playbook_dir }}}}/{name}-{{{{ inventory_hostname }}}}", "content": content}
    return {"name": f"Leave {name}", "ansible.builtin.copy": copy, "tags": [name]}


def fail_on(node):
    return {"name": "Mount home", "ansible.builtin.fail": {"msg": "no NFS"}, "when": f"inventory_hostname == '{node}'"}


def files(lab, name):
    return sorted(path.name.partition("-")[2] for path in lab.folder.glob(f"{name}-*"))


@pytest.fixture
def running(start_lab):
    lab = start_lab(nodes=2)
    assert lab.up().status == 0
    return lab


def test_the_sites_playbook_runs_after_ours_and_only_on_nodes_that_passed(start_lab):
    lab = start_lab(nodes=2, may_rehearse=True)
    own_playbook(
        lab,
        leave_a_file(
            "users", "{{ lookup('file', 'lab/rehearsed/' ~ inventory_hostname ~ '.json') | length }} {{ token }}"
        ),
    )
    (lab.folder / "host_vars").mkdir()
    (lab.folder / "host_vars/gpu002.yml").write_text("base_cpu_governor: fastest\n")
    (vault := lab.folder / "group_vars/all.yml").write_text("token: from-the-vault\n")
    (opener := lab.folder / "opener").write_text("opener")
    subprocess.run(
        [BIN / "ansible-vault", "encrypt", "--vault-password-file", opener, vault],
        input="",
        capture_output=True,
        check=True,
    )

    result = lab.up(env={"ANSIBLE_VAULT_PASSWORD_FILE": str(opener)})

    assert (result.states, files(lab, "users")) == ({"gpu001": "ready", "gpu002": "failed"}, ["gpu001"])
    assert (lab.folder / "users-gpu001").read_text().endswith(" from-the-vault")
    assert not any(
        b"from-the-vault" in path.read_bytes() for path in (lab.folder / ".rackctl").rglob("*") if path.is_file()
    )


def test_check_tags_and_a_second_run(running):
    lab, before = running, running.report()
    own_playbook(lab, leave_a_file("users"), leave_a_file("mounts"), hosts="gpu002")
    for secret in ("bmc-password", "maas-api-key"):
        (lab.folder / "lab" / secret).unlink()

    def changed(*arguments):
        result = lab.run("configure", *arguments)
        assert (result.status, set(result.states.values())) == (0, {"ready"}), result.out
        return [node["changed"] for node in result.json["nodes"]]

    assert changed("--check") == [[], ["Leave users", "Leave mounts"]]
    assert files(lab, "users") == []
    assert "The tags are: " in lab.run("configure", "--tags", "user", "--yes").json["error"]
    assert changed("--tags", "users", "--yes") == [[], ["Leave users"]]
    assert changed("--yes") == [[], ["Leave mounts"]]
    assert "No task changed anything" in rackctl("configure", "--yes", "--site", lab.folder).out
    assert lab.report() == before


def test_a_failed_task_is_named_and_up_leaves_the_node_to_configure(running):
    lab = running
    own_playbook(lab, fail_on("gpu002"))
    assert lab.run("configure", "--check").causes("gpu002") == ["configure.failed"]
    assert "-> failed on gpu002 in" in (lab.folder / ".rackctl/logs/debug.log").read_text()
    assert (lab.run("status").status, lab.tickets()) == (0, [])

    result = lab.run("configure", "--yes")

    assert (result.status, result.states) == (1, {"gpu001": "ready", "gpu002": "failed"})
    assert result.nodes["gpu002"]["findings"][0]["evidence"][0] == "the task 'Mount home' failed: no NFS"
    assert "ask first" in (lab.folder / ".rackctl/tickets/gpu002-1.md").read_text()
    own_playbook(lab, leave_a_file("users"))
    assert (lab.up().states["gpu002"], files(lab, "users")) == ("failed", [])
    lab.run("hold", "gpu001", "--yes")
    assert lab.run("configure", "--yes").states == {"gpu001": "held", "gpu002": "ready"}
    assert (files(lab, "users"), lab.tickets()) == (["gpu002"], [("gpu002-1", "closed", "configure.failed")])


@pytest.mark.parametrize("how", ["any_errors_fatal", "its own play", "hangs"])
def test_one_bad_node_costs_the_others_nothing(running, how):
    hang = fail_on("gpu002") | {"ansible.builtin.command": "sleep 300"}
    del hang["ansible.builtin.fail"]
    own_playbook(running, hang if how == "hangs" else fail_on("gpu002"), any_errors_fatal=how == "any_errors_fatal")
    [play] = json.loads((running.folder / "own.yml").read_text())
    plays = [play | {"hosts": "gpu002" if how == "its own play" else "all"}, play | {"tasks": [leave_a_file("users")]}]
    (running.folder / "own.yml").write_text(json.dumps(plays))
    running.edit(ansible={"batch_wait": 2}, deadlines={"configure": 50})
    result = running.run("configure", "--yes")
    assert (result.states, files(running, "users")) == ({"gpu001": "ready", "gpu002": "failed"}, ["gpu001"])
    assert "Mount home" in result.nodes["gpu002"]["findings"][0]["evidence"][0]


def test_a_failure_quotes_no_secret_and_other_tags_do_not_clear_it(running):
    quote = {"ansible.builtin.fail": {"msg": "{{ lookup('file', 'lab/bmc-password') }}"}}
    own_playbook(running, leave_a_file("users"), quote, hosts="state_ready")
    result = running.run("configure", "gpu001", "--yes")
    assert result.nodes["gpu001"]["findings"][0]["evidence"][0].endswith("failed: [redacted]")
    kept = b"".join(path.read_bytes() for path in (running.folder / ".rackctl").rglob("*") if path.is_file())
    assert running.floor.login[1].encode() not in kept
    assert running.run("configure", "gpu001", "--tags", "users", "--yes").states == {"gpu001": "failed"}


def test_a_node_that_has_moved_is_found_by_the_sheet_and_keeps_its_warnings(start_lab):
    lab = start_lab(faults=[("gpu001", "quirk.self_enlisted")])
    lab.up()
    lab.server().system.address = "127.20.9.9"
    lab.do(lab.floor.sshd.follow, lab.server())
    lab.replace_in_sheet("127.20.1.1", "127.20.9.9")
    result = lab.run("configure", "--yes")
    assert (result.states, result.causes("gpu001", "warning")) == ({"gpu001": "ready"}, ["maas.self_enlisted"])


def test_configure_touches_no_node_that_was_never_ready(start_lab):
    assert "has not reached the verify step" in start_lab().run("configure", "--yes").json["error"]


def test_adopt_takes_running_nodes_in_and_writes_nothing(start_lab):
    lab = start_lab(nodes=2, may_rehearse=True)
    assert lab.up().status == 0
    shutil.rmtree(lab.folder / ".rackctl")
    (lab.folder / "lab/rehearsed/gpu002.json").unlink()
    assert set(lab.up().states.values()) == {"held"}
    writes = len(lab.bmc().traffic.writes), len(lab.floor.maas.writes)

    adopted = lab.run("adopt", "--state", "held", "--yes")

    assert (adopted.status, set(adopted.states.values())) == (0, {"ready"})
    assert (adopted.causes("gpu001", "warning"), adopted.causes("gpu002", "warning")) == ([], ["exporter.down"])
    assert lab.up().json == lab.run("adopt", "gpu[001-002]", "--yes").json == adopted.json
    assert [node["findings"] for node in lab.run("configure", "--yes").json["nodes"]] == [[], []]
    assert (len(lab.bmc().traffic.writes), len(lab.floor.maas.writes)) == writes
    assert (lab.server().history.installs, lab.report()["violations"]) == (1, [])
    lab.inject("gpu002", "exporter.down")
    assert lab.run("configure", "gpu002", "--yes").causes("gpu002") == ["exporter.down"]


def test_an_adopted_node_with_a_fault_gets_a_ticket_and_is_never_reinstalled(running):
    lab = running
    shutil.rmtree(lab.folder / ".rackctl")
    lab.inject("gpu001", "gpu.missing")
    lab.server().system.hostname = "another-name"
    assert lab.run("adopt", "gpu001", "--yes").causes("gpu001") == ["gpu.missing"]
    assert lab.tickets() == [("gpu001-1", "open", "gpu.missing")]
    del lab.server().faults["gpu.missing"]
    assert (lab.up("gpu001").states, len(lab.server().history.power_ons)) == ({"gpu001": "ready"}, 4)


def test_what_is_not_this_running_server_is_not_adopted(running):
    lab = running
    shutil.rmtree(lab.folder / ".rackctl")

    def refused():
        result = lab.run("adopt", "gpu001", "--yes")
        assert (result.status, lab.run("status").states["gpu001"], lab.tickets()) == (1, "pending", [])
        return result.causes("gpu001")

    lab.server().system.release = "20.04"
    assert refused() == ["os.wrong_release"]
    lab.replace_in_sheet("127.20.1.1", lab.record("gpu002").address)
    assert refused() == ["host.wrong_machine"]
    lab.record().status = "Ready"
    assert refused() == ["node.not_running"]
    lab.record().status = "Deployed"
    lab.do(lab.server().power_off)
    assert refused() == ["node.not_running"]


def test_a_module_can_both_defer_and_ask_for_attention(running):
    said = reported(SimpleNamespace(warn=print), ["a drive has failed"], ["move the pool"])
    running.play_locally({"debug": {"msg": said["msg"]}})
    findings = running.run("configure", "gpu001", "--yes").nodes["gpu001"]["findings"]
    assert {each["cause"]: each["evidence"] for each in findings if each["cause"].startswith("configure.")} == {
        "configure.attention": ["a drive has failed"],
        "configure.deferred": ["move the pool"],
    }
